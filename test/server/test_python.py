"""The Python package and its command, against a server."""

import io
import os
import signal
import threading
import uuid
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import psycopg
import pytest
import reference
from cluster import wait_until
from numpy.testing import assert_allclose, assert_array_equal
from psycopg.rows import dict_row

import gpusdtw
from gpusdtw import InputError, Notice, Series, command, loader, progress

pytestmark = pytest.mark.filterwarnings("error::gpusdtw.Notice")

WALKS = np.random.default_rng(1).normal(size=(12, 300)).cumsum(axis=1).astype(np.float32)
PEAK = [0, 5, 0]


def rows(frame):
    return list(frame.itertuples(index=False, name=None))


def stored(client, table="t"):
    return client.connection.execute(f"TABLE {table} ORDER BY 1, 2").fetchall()


def test_from_arrays_to_a_picture(client, tmp_path):
    query = 3 * WALKS[7, 100:120] + 100
    walks = {key: WALKS[key, :150] for key in (7, 11)}
    client.load("walks", {str(key): walk for key, walk in walks.items()})
    found = client.search(query, "walks", k=3)
    expected = reference.search(query, list(walks.items()), k=3)
    assert rows(found.drop(columns="similarity")) == [
        (int(key), pytest.approx(cost, abs=1e-3), start, end) for key, cost, start, end in expected
    ]
    assert found["key"].dtype == np.int64

    for samples, (key, _, start, end, _) in zip(
        client.samples(found[::-1]), rows(found[::-1]), strict=True
    ):
        assert_array_equal(samples, WALKS[key, start - 1 : end])
    match, over = client.plot(found.head(1), tmp_path / "found.png").axes[0].lines
    assert match.get_xdata().tolist() == list(range(101, 121))
    assert_allclose(over.get_xydata(), match.get_xydata(), atol=1e-4)
    assert (tmp_path / "found.png").read_bytes().startswith(b"\x89PNG")


def test_the_table_widens_to_fit_later_series(client, monkeypatch):
    monkeypatch.setattr(loader, "BATCH_SERIES", 1)
    counter, noon = [1e12, 1e12 + 2, 1e12 + 1], datetime(2024, 1, 1, 12)
    series = [
        Series(1, np.ma.array([1, 2], mask=[0, 0]), started_at=noon),
        Series(1 << 40, counter, rate=2, units=["mV"], label="x"),
        Series("007", [], started_at=noon.replace(tzinfo=UTC)),
    ]
    client.sql("SET timezone = 'Asia/Tokyo'")
    assert client.load("t", series).samples == 5
    assert stored(client) == [
        ("007", [], noon.replace(tzinfo=UTC), None, None, None),
        ("1", [1, 2], noon.replace(hour=3, tzinfo=UTC), None, None, None),
        (str(1 << 40), counter, None, 2, ["mV"], "x"),
    ]
    assert rows(
        client.sql(
            "SELECT attstorage::text FROM pg_attribute WHERE attrelid = 't'::regclass AND attname = 'samples'"
        )
    ) == [("e",)]


@pytest.mark.parametrize(
    ("values", "type_name"),
    [
        ([0.1, 0.7, None, np.inf], "real[]"),
        ([0.1] * 3, "real[]"),
        (np.random.default_rng(1).normal(size=70_000).cumsum(), "real[]"),
        ([100000001, 100000003, np.inf, 100000002], "double precision[]"),
        (1e9 + np.random.default_rng(1).integers(20, size=70_000).cumsum(), "double precision[]"),
        ([[1, 2, 3], [48.1000001, 48.1000003, 48.1000002]], "double precision[]"),
        (
            [0, 40, 10, 90, 20, 70, 30, 80, 5, 60, 15, 50, *(1e8 + np.array([1, 3, 2, 0]))],
            "double precision[]",
        ),
        ([*range(500), *(1e6 + np.array([0.01, 0.03, 0.02, 0, 0.01])), 9e9], "double precision[]"),
        (np.sin(np.arange(70_000) / 3000), "real[]"),
        ([1e300, 1], "double precision[]"),
        ([1e-50, 3e-50], "double precision[]"),
    ],
)
def test_what_float32_would_flatten_is_stored_as_float8(client, values, type_name):
    assert client.load("t", {1: values}).columns == {"id": "integer", "samples": type_name}
    exact = np.array(values, np.float32 if type_name == "real[]" else float)
    assert_array_equal(client.sql("SELECT samples::float8[] FROM t")["samples"][0], exact)


def test_a_load_is_one_transaction_and_overwrites_only_if_asked(client):
    client.load("t", {1: [1]})
    with pytest.raises(InputError, match=r"exists.*--replace"):
        client.load("t", {2: [2]})
    with pytest.raises(InputError, match="'b' is not an array of numbers"):
        client.load("t", {"a": np.zeros(100_000), "b": ["x"]}, if_exists="replace")
    with pytest.raises(InputError, match="no series"):
        client.load("t", {}, if_exists="replace")
    with pytest.raises(InputError, match=r"one key.*\(1\)"):
        client.load("t", {2: [2], 1: [3]}, if_exists="append")
    with pytest.raises(InputError, match='ALTER "id" TYPE text'):
        client.load("t", {"a": [2]}, if_exists="append")
    client.load("t", {2: [2]}, if_exists="append")
    assert stored(client) == [(1, [1]), (2, [2])]
    client.load("client.t", {3: [3]}, if_exists="replace")
    assert stored(client) == [(3, [3])]


def test_a_generator_may_refill_one_array(client):
    def refilled(array):
        for number in range(3):
            array[:] = number
            yield array

    client.load("t", refilled(np.zeros(1)))
    assert stored(client) == [(0, [0]), (1, [1]), (2, [2])]


def test_a_borrowed_connection_keeps_its_transaction(client):
    connection = client.connection
    connection.autocommit, connection.row_factory = False, dict_row
    connection.execute("SELECT")
    with gpusdtw.connect(connection) as db:
        db.load("t", {1: PEAK})
        with pytest.raises(psycopg.DataError):
            db.search(PEAK, "t", normalization="none", k=2.5)
        assert rows(db.search(PEAK, "t", normalization="none")) == [(1, 0, 1, 3)]
    connection.rollback()
    assert connection.execute("SELECT to_regclass('t')").fetchall() == [{"to_regclass": None}]


def test_names_and_keys_stay_text(client):
    name, key = 'A.b "; DROP %s {} $1', "'); $\\frac$ %s"
    client.load(name, {key: [9, *PEAK]})
    found = client.search(PEAK, name, k=1, normalization="none")
    assert rows(found) == [(key, 0, 2, 4)]
    figure = client.plot(found, io.BytesIO())
    assert figure.axes[0].get_title("left") == f"{key} from 2: distance 0"


@pytest.mark.parametrize(
    ("columns", "key"),
    [
        ("a uuid", uuid.UUID(int=5)),
        ("a date", date(2024, 2, 1)),
        ("a timestamptz", datetime(2024, 2, 1, tzinfo=UTC)),
        ("a bigint", (1 << 60) + 1),
        ("a char(3)", "abc"),
        ("a integer, b text", (7, 'a "b",\\')),
    ],
)
def test_a_key_has_its_own_type(client, columns, key):
    fields = key if isinstance(key, tuple) else (key,)
    client.sql(
        f"CREATE TABLE t ({columns}, s timeseries, PRIMARY KEY ({', '.join('ab'[: len(fields)])}))"
    )
    client.sql(f"INSERT INTO t VALUES ({'%s, ' * len(fields)} '[0:3]={{NULL,0,5,0}}')", fields)
    client.sql("SET datestyle = 'SQL, DMY'")
    found = client.search(PEAK, "t", normalization="none")
    assert rows(found) == [(key, 0, 2, 4)]
    assert client.samples(found)[0].tolist() == PEAK


def test_readings_one_to_a_row(client):
    at = pd.date_range("2024-01-01", periods=5, freq="h", tz="UTC")
    frame = pd.DataFrame(
        {"sensor": [1] * 5 + [2] * 5, "time": at.append(at), "v": [9, *PEAK, 9, 0, 4, 0, None, 9]}
    )
    assert client.load("t", frame, one_per_row=True, quiet=True).rows == 10
    found = client.search_samples(PEAK, "t", k=2, normalization="none")
    assert rows(found) == [(1, 0, 2, 4, at[1], at[3]), (2, 1, 1, 3, at[0], at[2])]
    assert [samples.tolist() for samples in client.samples(found)] == [PEAK, [0, 4, 0]]

    found = client.search_samples(
        PEAK, "t", k=1, normalization="none", step=timedelta(hours=1), keys=[2], until=at[4]
    )
    assert rows(found) == [(2, 1, 1, 3, at[0], at[2])]
    assert client.plot(found).axes[0].lines[0].get_ydata().tolist() == [0, 4, 0]


def test_the_samples_of_a_match_that_starts_among_equal_times(client):
    client.sql(
        "CREATE TABLE t (at, value) AS VALUES (0, 9), (1, -7), (1, 0), (2, 5), (3, 0), (3, 8)"
    )
    assert (
        client.samples(client.search_samples(PEAK, "t", k=1, normalization="none"))[0].tolist()
        == PEAK
    )


def test_a_standing_query(client):
    client.load(
        "t",
        pd.DataFrame({"time": range(9), "v": [9, *PEAK, 9, 9, 9, 9, 9]}),
        one_per_row=True,
        quiet=True,
    )
    client.sql("CREATE TABLE done (key text PRIMARY KEY, done_at text)")
    found = client.watch(PEAK, "t", "done", max_distance=1, normalization="none")
    assert rows(found) == [(0, 0, 1, 3)]
    assert client.plot(found).axes[0].lines[0].get_xydata().tolist() == [[1, 0], [2, 5], [3, 0]]
    assert client.watch(PEAK, "t", "done", max_distance=1, normalization="none", flush=True).empty


REPEATING = [2, 8, 2, 4, 6, 5, 0, 0, 8, 7, 8, 5]


def test_profiles_and_motifs(client):
    assert rows(client.profile([1, 2, 4, None, 2, 4, 8], 3).round(3)) == [(1, 0, 5), (5, 0, 1)]
    assert rows(client.profile([1, 2], 2, [9, 1, 5], normalization="none")) == [(1, 3, 2)]
    client.load("t", {7: REPEATING})
    found = client.motifs("t", 3, k=2, normalization="none")
    assert rows(found.round(3)) == [(7, 4, 7, 10, 3.606), (7, 1, 7, 7, 10.198)]
    assert [line.get_ydata().tolist() for line in client.plot(found).axes[0].lines] == [
        [4, 6, 5],
        [7, 8, 5],
    ]


@pytest.mark.parametrize("step", [None, timedelta(days=1)])
def test_discords_among_readings(client, step):
    days = pd.date_range("2024-01-01", periods=6)
    for table, values in (("t", [0, 1, 9, 1, 0, 0]), ("good", [5, 5, 5, 1, 8, 1])):
        client.load(table, {table: pd.Series(values, days)}, one_per_row=True, quiet=True)
    found = client.discords("t", 3, k=1, reference="good", normalization="none", step=step)
    assert rows(found.round({"distance": 3})) == [("t", 4, days[3], "good", 2, days[1], 6.481)]
    assert client.samples(found)[0].tolist() == [1, 0, 0]
    assert client.samples(found, other=True)[0].tolist() == [5, 5, 1]


def test_batches_and_single_arrays(client):
    client.load("t", WALKS, quiet=True)
    found = client.search_batch({10: WALKS[3, 5:25], 2: WALKS[4, 50:60]}, "t", normalization="none")
    assert rows(found) == [(2, 4, 0, 51, 60), (10, 3, 0, 6, 25)]
    assert_array_equal(client.samples(found, other=True)[1], WALKS[3, 5:25])
    found = client.match([[0, 5], [1, 1]], [[9, 0, 5], [1, 1, 1]], normalization="none")
    assert rows(found) == [(0, 2, 3)]
    assert client.samples(found)[0].tolist() == [[0, 5], [1, 1]]
    assert len(client.plot(found).axes) == 2
    assert client.samples(client.search(PEAK, "t", normalization="none", max_distance=0)) == []


def test_whole_series_and_points(client):
    client.sql(
        "CREATE TABLE t (id, label, samples) AS VALUES (1, 7, ARRAY[0,4]), (2, 7, '{0,6}'), (10, 8, '{9,0}')"
    )
    client.sql("ALTER TABLE t ADD PRIMARY KEY (id)")
    assert client.distance([0, 3], [4, 3, 6]) == 5
    assert np.isnan(client.distance([0, None], [1]))
    assert rows(client.path([1, 2], [1, 1, 2])) == [(1, 1), (1, 2), (2, 3)]
    assert rows(client.nearest([9, 1], "t", k=1)) == [(10, 1)]
    found = client.nearest_batch("t", "t")
    assert rows(found) == [(1, 1, 0), (2, 2, 0), (10, 10, 0)]
    assert client.samples(found, other=True)[2].tolist() == [9, 0]
    assert rows(client.classify({"q": [8, 0]}, "t")) == [("q", 8, 1, 1)]
    assert client.average([[0, 4, 0], [0, 0, 6, 0], [0, 5, 0]], radius=np.int64(2)).tolist() == PEAK
    clusters = client.kmeans("t", 2).sort_values("size")
    assert (clusters["keys"].tolist(), clusters["centroid"].iloc[1].tolist()) == (
        [[10], [1, 2]],
        [0, 5],
    )
    assert rows(client.epsilon_join("t", 2)) == [(1, 2, 2)]
    client.load("u", {"near": [9, 1]})
    assert rows(client.epsilon_join("t", 1, "u")) == [(10, "near", 1)]
    assert sorted(rows(client.epsilon_counts("t", 2))) == [(1, 1), (2, 1), (10, 0)]


def test_notices_become_warnings_at_the_line_of_the_call(client):
    client.load("t", {1: [1, 2, None], 2: [7, 8, 9]})
    with pytest.warns(Notice, match="series_trim") as warned:
        client.nearest([1, 2], "t")
    assert warned[0].filename == __file__


@pytest.fixture
def keyboard():
    """A program that a shell starts in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_long_work_shows_progress_and_ctrl_c_cancels_it(cluster, client, keyboard, monkeypatch):
    noise = np.random.default_rng(1).normal(size=2_000_000).astype(np.float32)
    client.load("t", noise.reshape(4, -1), quiet=True)
    screen = io.StringIO()
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0.1)

    def press_ctrl_c():
        wait_until(lambda: "sdtw_search: 00:0" in screen.getvalue())
        os.kill(os.getpid(), signal.SIGINT)

    db = gpusdtw.connect(client.connection, progress=True)
    threading.Thread(target=press_ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        db.search(noise[:60_000] + 1, "t", normalization="zscore")
    assert "canceling statement due to user request" in cluster.log()
    assert db.distance([0], [3]) == 3


def test_ctrl_c_in_a_load_leaves_the_table_as_it_was(client, keyboard):
    def interrupted():
        yield from np.zeros((3, 50_000))
        signal.raise_signal(signal.SIGINT)

    client.load("t", {1: PEAK})
    with pytest.raises(KeyboardInterrupt):
        client.load("t", interrupted(), if_exists="replace")
    assert stored(client) == [(1, PEAK)]


@pytest.fixture
def run(client, client_address, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        return command.main([*line.split(), "--dsn", client_address]), *capsys.readouterr()

    return run


def test_the_command(run, tmp_path):
    (tmp_path / "1.csv").write_text("t;a;b\n1;9;1\n2;0;1\n3;5;1\n4;0;1\n")
    (tmp_path / "2.csv").write_text("t;a;b\n1;0;1\n2;4;1\n3;0;1\n")
    status, _, message = run("load 1.csv 2.csv --table t")
    assert status == 1
    assert message.startswith("gpusdtw: 1.csv: columns 'a', 'b' all hold numbers")
    assert run("load 1.csv 2.csv --table t --column a") == (
        0,
        'Loaded 7 samples in 2 rows into "t" (id integer, samples real[], channels text[])\n',
        "1.csv: header: line 1; layout: times; key: the name of the source; time: column 't'; "
        "values: column 'a'; left out: column 'b'\n",
    )
    search = "search 1.csv --column a --start 2 --normalization none -k 2 --table"
    assert run(f"{search} t --csv")[1] == "key,distance,start_pos,end_pos\n1,0.0,2,4\n2,1.0,1,3\n"
    assert run("load 1.csv 2.csv --table u --column a --one-per-row")[0] == 0
    assert run(f"{search} u --plot found.svg")[1].splitlines()[::2] == [
        " key | distance | start_pos | end_pos | start_at | end_at",
        "   1 |        0 |         2 |       4 |        2 |      4",
    ]
    assert "<svg" in (tmp_path / "found.svg").read_text()
    assert run(f"{search} missing")[0] == 1


def test_discords_of_each_series_with_channels(client, run):
    fleet = {1: [[0, 0, 0, 0, 3], [1, 1, 1, 1, 5]], 2: [[7, 9, 7, 7], [0, 0, 0, 0]]}
    assert rows(client.profile(fleet[1], 1, normalization="none"))[-1] == (5, 5, 1)
    assert client.discords(np.array(fleet[1]), 1, k=1, weights=[4, 0])["distance"].tolist() == [6]
    client.load("t", fleet)
    for source in ("t", fleet):
        found = client.discords(source, 1, k=1, weights=np.array([4, 0]), each_series=True)
        assert rows(found[["key", "start_pos", "distance"]]) == [(1, 5, 6), (2, 2, 4)]
    assert [axis.lines[0].get_ydata().tolist() for axis in client.plot(found).axes] == [[3], [9]]
    output = run("discords --table t --length 1 -k 1 --weights 4,0 --each-series --csv")[1]
    assert [line.split(",")[-1] for line in output.split()[1:]] == ["6.0", "4.0"]


def test_the_commands_for_motifs_and_discords(client, run, tmp_path):
    client.load("t", {7: REPEATING})
    client.load("good", {1: REPEATING[:-1]})
    options = "--table t --length 3 -k 1 --normalization none --csv"
    assert run(f"motifs {options} --plot pair.png")[1].split()[1].startswith("7,4,7,10,3.605")
    assert (tmp_path / "pair.png").exists()
    assert run(f"discords {options} --reference good")[1].split()[1].startswith("7,10,1,9,3.316")
