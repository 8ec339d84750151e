"""Series in memory wherever the Python package takes a table. Each transaction is read-only."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import psycopg
import pytest
import reference
from cluster import NO_GPU, Cluster
from numpy.testing import assert_allclose, assert_array_equal

import gpusdtw
from gpusdtw import InputError, Notice, passed

pytestmark = pytest.mark.filterwarnings("error::gpusdtw.Notice")

WALKS = np.random.default_rng(1).normal(size=(12, 40)).cumsum(axis=1).astype(np.float32)
RAGGED = [walk[: 40 - number] for number, walk in enumerate(WALKS)]
PADDED = np.array([[*walk, *[np.nan] * (40 - len(walk))] for walk in RAGGED])[:, :, None]
PEAK = [0, 5, 0]
HOURS = pd.date_range("2024-03-31", periods=6, freq="h", tz="Europe/Berlin")
RAW = {"normalization": "none"}


def rows(frame):
    return list(frame.itertuples(index=False, name=None))


def plain_dtw(a, b, radius=None):
    a, b = np.atleast_2d(a).astype(float), np.atleast_2d(b).astype(float)
    costs = np.full((a.shape[1] + 1, b.shape[1] + 1), np.inf)
    costs[0, 0] = 0
    for i, j in np.ndindex(a.shape[1], b.shape[1]):
        if radius is None or abs(i - j) <= radius:
            before = min(costs[i, j], costs[i, j + 1], costs[i + 1, j])
            costs[i + 1, j + 1] = before + ((a[:, i] - b[:, j]) ** 2).sum()
    return costs[-1, -1] ** 0.5


@pytest.fixture(scope="module")
def reader(client_address):
    with psycopg.connect(client_address) as connection:
        connection.read_only = True
        yield gpusdtw.connect(connection)


@pytest.mark.parametrize(
    ("make", "series"),
    [
        (lambda: WALKS, WALKS),
        (WALKS.tolist, WALKS),
        (lambda: tuple(WALKS), WALKS),
        (lambda: iter(WALKS), WALKS),
        (lambda: WALKS[:, None, :], WALKS),
        (lambda: WALKS[:, :, None], WALKS),
        (lambda: np.asfortranarray(WALKS.astype(">f8")), WALKS),
        (lambda: pd.DataFrame(WALKS), WALKS),
        (lambda: pd.DataFrame(WALKS).astype("Float64"), WALKS),
        (lambda: RAGGED, RAGGED),
        (lambda: [walk.tolist() for walk in RAGGED], RAGGED),
        (lambda: np.array(RAGGED, object), RAGGED),
        (lambda: dict(enumerate(RAGGED)), RAGGED),
        (lambda: pd.Series(RAGGED), RAGGED),
        (lambda: [pd.Series(walk) for walk in RAGGED], RAGGED),
        (lambda: pd.DataFrame({"id": range(12), "samples": RAGGED}), RAGGED),
        (lambda: PADDED, RAGGED),
        (lambda: list(PADDED), RAGGED),
        (lambda: WALKS[0], WALKS[:1]),
        (WALKS[0].tolist, WALKS[:1]),
        (lambda: pd.Series(WALKS[0], range(100, 140)), WALKS[:1]),
        (lambda: PADDED[5], RAGGED[5:6]),
    ],
)
def test_each_kind_of_array(reader, make, series):
    query = WALKS[7, 10:18] + 0.1
    found = reader.search(query, make(), k=3, **RAW)
    expected = reference.search(query, list(enumerate(series)), k=3, **RAW)
    assert rows(found) == [
        (int(key), pytest.approx(cost, abs=1e-3), start, end) for key, cost, start, end in expected
    ]
    for samples, (key, _, start, end) in zip(reader.samples(found), rows(found), strict=True):
        assert_array_equal(samples, series[key][start - 1 : end])
    expected = [[plain_dtw(one, PEAK)] for one in series]
    assert_allclose(reader.distances(make(), [PEAK]), expected, rtol=1e-4)


def test_every_method_answers_as_for_a_table(client, reader):
    queries = {"b": WALKS[3, 5:15], "a": WALKS[4, :9]}
    client.load("t", dict(enumerate(RAGGED)))
    assert client.load("padded", PADDED, quiet=True).samples == sum(map(len, RAGGED))
    client.load("q", queries)
    client.load("p", WALKS[:, :2], quiet=True)
    for call in (
        lambda t, q: reader.search(WALKS[2, 3:20], t),
        lambda t, q: reader.search_batch(q, t, k=2),
        lambda t, q: reader.search_batch(queries, "t", k=2),
        lambda t, q: reader.nearest(PADDED[3], t, k=3),
        lambda t, q: reader.nearest_batch(q, t, k=2),
        lambda t, q: reader.motifs(t, 8),
        lambda t, q: reader.discords(t, 8),
        lambda t, q: reader.discords(t, 8, reference=q),
        lambda t, q: reader.discords("t", 8, reference=q, key_column="id"),
    ):
        expected, found = call("t", "q"), call(PADDED, queries)
        pd.testing.assert_frame_equal(found, expected)
        for other in (False, True):
            ours, theirs = (reader.samples(each, other=other) for each in (found, expected))
            assert [one.tolist() for one in ours] == [one.tolist() for one in theirs]
    pd.testing.assert_frame_equal(reader.kmeans(PADDED, 3), reader.kmeans("t", 3))
    assert_array_equal(reader.average(PADDED), reader.average("t"))
    for join in (reader.epsilon_join, reader.epsilon_counts):
        assert sorted(rows(join(WALKS[:, :2], 1))) == sorted(rows(join("p", 1))) != []


def test_distances(reader):
    X, Y = WALKS[:11, :12], WALKS[:, 20:32]
    for radius in (None, 1):
        expected = [[plain_dtw(a, b, radius) for b in Y] for a in X]
        assert_allclose(reader.distances(X, Y, radius=radius), expected, rtol=1e-4)
    assert reader.distances({"b": [0], "a": [3]}).tolist() == [[0, 3], [3, 0]]
    assert reader.distances(pd.DataFrame([[0, 0], [3, 4]])).tolist() == [[0, 5], [5, 0]]
    channels = WALKS[:, :6].reshape(4, 3, 6)
    expected = [[plain_dtw(a, b) for b in channels] for a in channels]
    assert_allclose(reader.distances(channels), expected, rtol=1e-4)
    with pytest.warns(Notice):
        matrix = reader.distances([[0], [1, None, 1], []], [[2, pd.NA], [3]])
    assert_array_equal(matrix, [[np.nan, 3], [np.nan] * 2, [np.nan] * 2])


def test_labels_clusters_and_points(reader):
    X, queries = [[0, 4], [0, 6], [9, 0]], [[8, 0], [0, 4]]
    frame = pd.DataFrame({"samples": X, "kind": [7, 7, 8]})
    for source, labels in ((X, np.array([7, 7, 8])), (X, {2: 8, 1: None, 0: 7}), (frame, "kind")):
        assert rows(reader.classify(queries, source, labels)) == [(0, 8, 1, 1), (1, 7, 1, 0)]
    found = reader.kmeans(dict(zip("abc", X, strict=True)), 2, initial=queries)
    assert found["keys"].tolist() == [["c"], ["a", "b"]]
    assert reader.kmeans(X, 2, initial=found[::-1])["keys"].tolist() == [[0, 1], [2]]
    many = np.arange(12.0)[:, None, None].repeat(2, axis=1)
    assert reader.kmeans(many, 12, initial=many)["keys"].tolist() == [[key] for key in range(12)]
    points = pd.DataFrame(X, ["a", "b", "c"], ["x", "y"])
    assert rows(reader.epsilon_join(points, 2)) == [("a", "b", 2)]
    assert rows(reader.epsilon_join(points, 1, queries[:1])) == [("c", 0, 1)]
    assert rows(reader.epsilon_join(np.array([[1], [5], [2]]), 1)) == [(0, 2, 1)]


def test_channels_and_large_values(reader):
    one = np.array([[9, 0, 5], [1, 1, 1]])
    for source in (one, [one], [one, []]):
        found = reader.search([[0, 5], [1, 1]], source, k=1, **RAW)
        assert rows(found) == [(0, 0, 2, 3)]
        assert reader.samples(found)[0].tolist() == [[0, 5], [1, 1]]
    counter = 10**12 + np.array([0, 40, 10, 90, 1, 3, 2, 0])
    assert rows(reader.search([1, 3, 2, 0], counter, k=1).round(2)) == [(0, 0, 5, 8, 1)]


@pytest.mark.parametrize(
    "index",
    [
        HOURS,
        HOURS.tz_localize(None).as_unit("s"),
        pd.period_range("2024-01", periods=6, freq="M"),
        pd.to_timedelta(range(6), "s"),
        pd.Index([date(2024, 1, day) for day in range(1, 7)]),
        pd.Index(np.arange(6) / 4),
        pd.Index(range(-60, 0, 10), name="t"),
    ],
)
def test_a_time_index_gives_times(reader, index):
    series = pd.Series([9, 9, *PEAK, 9], index)
    assert reader.distance(series[::-1], series.to_numpy(), **RAW) == 0
    for given in (series, series.to_frame(), series[::-1]):
        assert rows(reader.match(PEAK, given, **RAW)) == [(0, 3, 5, index[2], index[4])]
    assert reader.match(PEAK, series + 1, max_distance=0, **RAW)["end_at"].empty
    assert rows(reader.profile([0, 5], 2, series, **RAW)) == [(1, 0, 3, index[2])]

    if isinstance(index, pd.PeriodIndex | pd.TimedeltaIndex):
        index = index.to_timestamp() if index.dtype.kind != "m" else index.total_seconds()
    start, end = (pd.Timestamp(at) if isinstance(at, date) else at for at in index[[2, 4]])
    found = reader.search(PEAK, series[::-1], k=1, **RAW)
    assert rows(found) == [(0, 0, 3, 5, start, end)]
    assert str(found["start_at"][0]) == str(start)
    assert reader.samples(found)[0].tolist() == PEAK
    assert rows(reader.search_batch([PEAK], series, **RAW)) == [(0, 0, 0, 3, 5, start, end)]


def test_gaps_that_the_options_allow_for_give_no_warning(reader):
    named = {"value_columns": ["v", "w"], "k": 1, **RAW}
    dead = pd.DataFrame({"v": [9, 9, *PEAK, 9], "w": np.nan}, HOURS)
    assert reader.search([PEAK] * 2, dead, weights=[1, 0], **named)["start_pos"].tolist() == [3]
    with pytest.warns(Notice, match="channel 2 of a series is all gaps"):
        assert reader.search([PEAK] * 2, dead.reset_index(drop=True), weights=[1, 2], **named).empty

    in_turns = pd.DataFrame({"v": [1, None] * 3, "w": [None, 2] * 3}, HOURS)
    found = reader.search([[1, 1], [2, 2]], in_turns, step="2 hours", origin=HOURS[0], **named)
    assert found["distance"].tolist() == [0]


def test_each_series_comes_in_numeric_order(reader):
    found = reader.discords(WALKS, 5, k=2, each_series=True)
    assert found["key"].tolist() == sorted([*range(12)] * 2)
    assert (found["distance"][::2].to_numpy() >= found["distance"][1::2]).all()
    assert_array_equal(reader.samples(found)[4], WALKS[2, found["start_pos"][4] - 1 :][:5])


def test_readings_in_memory(client, reader):
    minutes = pd.to_datetime([0, 1, 2, 3, 200_000, 200_001], unit="m")
    found = reader.search(PEAK, pd.Series([9, 9, 0, 5, 0, 9], minutes), k=1, **RAW)
    assert rows(found) == [(0, 5, 3, 3, minutes[2], minutes[2])]

    values = [9, 9, *PEAK, 9]
    frame = pd.DataFrame(
        {"s": ["a"] * 6 + ["b"] * 6, "t": HOURS.append(HOURS), "v": values * 2, "w": 1}
    )
    named = {"key_column": "s", "time_column": "t", "keys": ["b"], "since": HOURS[1], "k": 1, **RAW}
    found = reader.search_samples([PEAK, [1] * 3], frame, value_columns=["v", "w"], **named)
    assert rows(found) == [("b", 0, 2, 4, HOURS[2], HOURS[4])]
    assert reader.samples(found)[0].tolist() == [PEAK, [1] * 3]
    assert len(reader.plot(found).axes) == 2

    series, good = pd.Series(values, HOURS), [9, 9, 0, 5, 1, 9]
    client.load("t", {1: series}, one_per_row=True, quiet=True)
    client.load("good", {1: pd.Series(good, HOURS)}, one_per_row=True, quiet=True)
    options = {"k": 1, "step": timedelta(hours=1), **RAW}
    for source, known in (("t", good), (series, good), (series, "good"), (values, "good")):
        found = reader.discords(source, 5, reference=known, **options)
        assert found["distance"].tolist() == [1]
        start = found["start_pos"][0]
        assert reader.samples(found)[0].tolist() == values[start - 1 : start + 4]
        assert reader.samples(found, other=True)[0].tolist() == good[start - 1 : start + 4]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda db: db.search(PEAK, []), "no series"),
        (lambda db: db.search(PEAK, 5), "neither the name of a table"),
        (lambda db: db.search(PEAK, None), "neither the name of a table"),
        (lambda db: db.search(PEAK, [["a"]]), "not an array of numbers"),
        (lambda db: db.search(PEAK, {1: PEAK, "1": PEAK}), "2 series have the key 1"),
        (lambda db: db.search(PEAK, [PEAK, [PEAK, PEAK]]), "1 or 2 channels"),
        (lambda db: db.search(PEAK, WALKS, step=1), "step applies only to series with times"),
        (lambda db: db.motifs(WALKS, 3, since=1), "since applies only to series with times"),
        (lambda db: db.search(PEAK, WALKS, key_column="id"), "not used with an array"),
        (lambda db: db.search(PEAK, pd.Series(PEAK, HOURS[[0, 1, 1]])), "repeats"),
        (lambda db: db.search(PEAK, pd.Series(PEAK, HOURS[:3]), rate=1), "table of chunks"),
        (lambda db: db.kmeans(np.zeros((4, 9, 2)), 2), r"transpose\(0, 2, 1\)"),
        (lambda db: db.classify(WALKS, WALKS), "Pass their labels"),
        (lambda db: db.classify(WALKS, WALKS, [1]), "12 series, but 1 labels"),
        (lambda db: db.watch(PEAK, WALKS, "p", max_distance=1), "follows a table"),
        (lambda db: db.epsilon_join(PEAK, 1), "rows of a matrix"),
        (lambda db: db.distances(WALKS, "t"), "nearest_batch"),
        (lambda db: db.distances(WALKS, k=1), "no argument k"),
    ],
)
def test_what_cannot_be_used_is_named(reader, call, message):
    with pytest.raises(gpusdtw.Error, match=message):
        call(reader)


def test_too_much_for_one_call(reader, monkeypatch):
    monkeypatch.setattr(passed, "MAX_ROW_BYTES", WALKS.size * 12)
    with pytest.raises(InputError, match="Load them into a table"):
        reader.distances(WALKS)


def test_passed_rows_end_with_their_statement(cpu):
    rows = "(SELECT gpusdtw_rows(r) FROM (SELECT n, {} FROM generate_series(1, {}) n) r)"
    arrays = rows.format("array_fill(n, '{100}')", 500)
    cpu.execute("SET work_mem = '64kB'")
    with cpu.transaction():
        nearest = f"SELECT * FROM dtw_search('{{7}}', {arrays}, 1)"
        assert cpu.execute(nearest).fetchall() == [("7", 0)]
        (gone,) = cpu.execute(f"SELECT {arrays}::oid").fetchone()
        for statement, message in (
            (f"SELECT dtw_search('{{}}', {arrays})", "query"),
            (f"SELECT dtw_search('{{7}}', {gone})", "does not exist"),
            (f"SELECT dtw_search('{{7}}', {rows.format('n', 1)})", "not a numeric array"),
            (f"SELECT dtw_search('{{7}}', {rows.format('n', 0)})", "at least one row"),
            (f"SELECT sdtw_search_samples('{{7}}', {arrays})", "a column for each channel"),
            (f"SELECT sdtw_watch('{{7}}', {arrays}, NULL, NULL, 'pg_am', 1)", "needs a table"),
            ("SELECT gpusdtw_rows(ROW(1))", "needs a key and a series"),
            ("SELECT gpusdtw_rows(NULL::record)", "must not be NULL"),
            (
                "SELECT gpusdtw_rows(CASE n WHEN 1 THEN ROW(1, 1) ELSE ROW(1, 1.5) END) FROM generate_series(1, 2) n",
                "same columns",
            ),
        ):
            with pytest.raises(psycopg.Error, match=message), cpu.transaction():
                cpu.execute(statement)
        assert cpu.execute(nearest).fetchall() == [("7", 0)]


def test_on_a_standby():
    with Cluster(NO_GPU) as standby:
        (standby.root / "data/standby.signal").touch()
        standby.control("restart")
        with standby.connect() as connection:
            db = gpusdtw.connect(connection)
            assert rows(db.sql("SELECT pg_is_in_recovery()")) == [(True,)]
            assert rows(db.search_batch([PEAK], {"a": [9, *PEAK]}, **RAW)) == [(0, "a", 0, 2, 4)]
            assert db.average([[0, 4, 0], [0, 6, 0]]).tolist() == PEAK
