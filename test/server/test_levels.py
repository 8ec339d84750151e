"""Series whose levels are far above their changes give the answers of float64, with no warning."""

from unittest.mock import ANY

import numpy as np
import pytest
import reference
from calls import near, search, search_samples, watch
from cluster import LONG
from test_profiles import AllPairs, pairs, profile

from bench.tables import last_search, one_row

COUNTER = [5000000004, 5000000004, 5000000001, 5000000009]
JUMP = [0, 40, 10, 90, 20, 70, 30, 80, 5, 60, 15, 50, 100000001, 100000003, 100000002, 100000000]
LEVELS = [0, 1e8, 5e9, -3e10]
MODES = [
    {"normalization": "none"},
    {"normalization": "none", "warping": "limited", "metric": "manhattan", "penalty": 0.5},
    {"normalization": "window", "radius": 1},
    {"normalization": "shape"},
    {"normalization": "sliding"},
    {"normalization": "sliding", "warping": "limited", "width": 5},
]


@pytest.fixture
def device():
    return "cpu"


@pytest.fixture(autouse=True)
def unrounded(monkeypatch):
    monkeypatch.setattr(reference, "as_channels", lambda it, _=None: np.array(it, float, ndmin=2))


def store(db, rows, element="float8", name="t"):
    db.execute(f"CREATE TEMP TABLE {name} (id text PRIMARY KEY, samples {element}[])")
    db.execute(f"ALTER TABLE {name} ALTER samples SET STORAGE EXTERNAL")
    for key, values in rows:
        text = np.array(np.asarray(values, float), str).tolist()
        db.execute(f"INSERT INTO {name} VALUES (%s, %s::text[]::numeric[])", (key, text))


def jumping(random, length, levels=LEVELS):
    """Noise around levels that change at random, and often."""
    runs = np.repeat(
        random.permutation(levels * length), random.integers(2, 20, len(levels) * length)
    )
    return runs[:length] + random.normal(size=length) * 3


@pytest.mark.parametrize("element", ["float8", "bigint", "numeric"])
def test_the_smallest_cases(db, notices, element):
    def first(query, series, options):
        call = f"sdtw_match(%s::{element}[], %s::{element}[], {options})"
        return one_row(db, f"SELECT * FROM {call}", query, series)

    raw = "normalization => 'none'"
    assert first(COUNTER[2:], COUNTER, raw) == (0, 3, 4)
    assert first([-it for it in COUNTER[2:]], [-it for it in COUNTER], raw) == (0, 3, 4)
    assert first(COUNTER[3:], [0, *COUNTER], raw) == (0, 5, 5)
    assert first([5000000000], COUNTER, raw) == (1, 3, 3)
    for name in ("window", "shape"):
        assert first([1, 3, 2, 0], JUMP, f"normalization => '{name}', radius => 0") == (0, 13, 16)
    distances = f"SELECT dtw_distance(a, b), b <~~> a FROM (SELECT %s::{element}[], %s::{element}[]) v (a, b)"
    assert one_row(db, distances, COUNTER[2:], COUNTER[1:]) == (3, 3)
    assert one_row(db, distances, COUNTER[2:3], COUNTER[3:]) == (8, 8)
    assert notices == []


@pytest.mark.parametrize("seed", range(102 if LONG else len(MODES)))
def test_every_layout_agrees_with_float64(db, notices, seed):
    random = np.random.default_rng(seed)
    options = MODES[seed % len(MODES)] | {"k": 4}
    rows = [(key, jumping(random, 70)) for key in "ab"]
    rows[1][1][random.integers(70)] = np.nan
    level = 0 if options["normalization"] != "none" else 5e9
    query = level + random.normal(size=6) * 3
    # Windows that hold one jump all look alike, so the best are planted.
    for at, own_level in zip([3, 22, 40, 60], LEVELS, strict=True):
        planted = query + random.normal(size=6) * (at + 20) / 500
        rows[at % 3 % 2][1][at : at + 6] = planted + (0 if level else own_level)
    store(db, rows)
    size = random.integers(1, 9)
    db.execute(f"""
        CREATE TEMP VIEW readings AS SELECT id, at, value FROM t, unnest(samples) WITH ORDINALITY s (value, at);
        CREATE TEMP VIEW chunks AS SELECT id, at, samples[at:at + {size - 1}] AS value FROM t, generate_series(1, 70, {size}) at
    """)

    found = search(db, query, "t", **options)
    expected = near(reference.search(query, rows, **options))

    # Beside a jump, sliding z-scores are so nearly equal that two starts may tie.
    if options["normalization"] == "sliding":
        expected = [(key, distance, ANY, end) for key, distance, _, end in expected]
    assert found == expected
    assert [row[:4] for row in search_samples(db, query, "readings", **options)] == found
    assert [row[:4] for row in search_samples(db, query, "chunks", rate="1", **options)] == found

    # Neither the other queries nor the other rows change a bit.
    queries = [("1", query), ("2", 1e8 + query[:4] - level), ("3", np.arange(9.0))]
    store(db, queries, name="queries")
    named = "".join(f", {name} => %({name})s" for name in options)
    batch = db.execute(f"SELECT * FROM sdtw_search_batch('queries', 't'{named})", options)
    assert batch.fetchall() == [
        (key, *row) for key, each in queries for row in search(db, each, "t", **options)
    ]
    joined = f"SELECT id, m.* FROM t, sdtw_match(%(query)s::float8[], samples{named}) m ORDER BY 2, 1 LIMIT 4"
    assert db.execute(joined, options | {"query": query.tolist()}).fetchall() == found
    assert notices == []


@pytest.mark.parametrize("normalization", ["none", "window", "sliding"])
def test_each_channel_has_its_own_level(db, notices, normalization):
    random = np.random.default_rng(1)
    series = np.array(
        [jumping(random, 60, [1e9]), jumping(random, 60, [0, 1e8]), np.sin(range(60))]
    )
    series[1, 28:40] = -1e8 + random.normal(size=12)
    query = series[:, 31:37] + random.normal(size=(3, 6)) / 4
    store(db, [("a", series)])
    expected = reference.search(query, [("a", series)], 1, normalization)
    assert search(db, query, "t", k=1, normalization=normalization) == near(expected)

    ((key, distance, *span),) = reference.search(query[1:], [("a", series[1:])], 1, normalization)
    query[0, 2] = np.nan
    found = search(db, query, "t", k=1, normalization=normalization, weights="{0,4,4}")
    assert found == near([(key, 2 * distance, *span)])
    assert notices == []


@pytest.mark.parametrize("scales", [{}, {"min_scale": 0.5, "max_scale": 2}])
def test_each_match_is_the_best_window_that_is_left(db, notices, scales):
    series, query = jumping(np.random.default_rng(2), 150), np.array([1, 3, 2, 0, 7, 4])
    store(db, [("a", series)])
    left = {}
    for length in {round(6 * 2 ** (i / 4)) for i in (range(-4, 5) if scales else [0])}:
        points = reference.zscore(np.interp(np.linspace(0, 5, length), range(6), query))
        weight = (6 / length) ** 0.5 * (1 + abs(np.log2(length / 6)) / 2)
        for start in range(151 - length):
            window = reference.zscore(series[start : start + length])
            left[start + 1, start + length] = weight * np.linalg.norm(window - points)
    for _, distance, start, end in search(db, query, "t", k=99, radius=0, **scales):
        assert [(left[start, end], min(left.values()))] == near([(distance, distance)])
        left = {span: it for span, it in left.items() if span[1] < start or span[0] > end}
    assert left == {}
    assert notices == []


def test_a_sliding_query_may_jump_too(db, notices):
    series = jumping(np.random.default_rng(3), 80)
    store(db, [("a", series)])
    options = {"k": 1, "normalization": "sliding", "width": 4}
    expected = reference.search(series[10:50], [("a", series)], **options)
    assert search(db, series[10:50], "t", **options) == near(expected)
    assert notices == []


@pytest.mark.parametrize("device", ["gpu"])
def test_the_cache_changes_no_answer(db, notices):
    plain = np.random.default_rng(4).normal(size=600).cumsum()
    store(
        db,
        [("jump", [*plain, *JUMP]), ("plain", plain[::-1]), ("wide", [*plain * 1e7, 5000000002])],
    )
    for _ in range(2):
        assert search(db, [1, 3, 2, 0], "t", k=1, radius=0) == [("jump", 0, 613, 616)]
    assert last_search(db)["cache_hits"] == 2
    assert search(db, [5000000001], "t", k=1, normalization="none") == [("wide", 1, 601, 601)]
    assert notices == []


@pytest.mark.parametrize("device", ["gpu"])
def test_values_that_are_close_by_chance_keep_no_series_from_the_cache(db):
    pressure = 1013 + np.random.default_rng(6).uniform(size=600) / 5
    pressure[300:303] = 1013.1 + np.array([0, 2e-4, 1e-4])
    store(db, [("a", pressure)])
    for _ in range(2):
        assert search(db, pressure[290:310], "t", k=1)[0][2:] == (291, 310)
    assert last_search(db)["cache_hits"] == 1


@pytest.mark.parametrize(("length", "level"), [(3, 0), (4, 0), (4, 1.001e8), (5, 1.001e8), (9, 0)])
def test_a_short_run_at_another_level_is_found_wherever_it_lies(db, notices, length, level):
    query = np.array([1, 3, 2, 0, 3, 1, 0, 2, 3][:length])
    noise = level + np.random.default_rng(7).uniform(0, 90 + level / 10, size=40)
    store(db, [(f"{at:02}", np.insert(noise, at, 1e8 + query)) for at in range(41)])
    expected = [(f"{at:02}", at + 1, at + length) for at in range(41)]
    options = {"radius": 0, "max_distance": 1e-4}
    assert sorted((it[0], *it[2:]) for it in search(db, query, "t", **options)) == expected
    for size in (1, 3, 7):
        db.execute(f"""
            CREATE OR REPLACE TEMP VIEW chunks AS SELECT id, at, samples[at:at + {size - 1}] AS value
            FROM t, generate_series(1, {40 + length}, {size}) at
        """)
        found = search_samples(db, query, "chunks", rate="1", **options)
        assert sorted((it[0], *it[2:4]) for it in found) == expected
    assert notices == []


def test_parallel_workers_change_no_answer(db, notices):
    db.execute(f"""
        BEGIN; SET LOCAL parallel_setup_cost = 0; SET LOCAL parallel_tuple_cost = 0;
        SET LOCAL min_parallel_table_scan_size = 0; SET LOCAL parallel_leader_participation = off;
        CREATE TABLE counters AS SELECT id, ARRAY{COUNTER} || (5000000000 + id) AS samples FROM generate_series(1, 999) id
    """)
    call = """SELECT sdtw_agg(id, samples, '{5000000009,5000000077}', '{"k": 1, "normalization": "none"}') FROM counters"""
    assert "Gather" in str(db.execute(f"EXPLAIN {call}").fetchall())
    assert one_row(db, call) == ([{"key": "77", "distance": 0, "start_pos": 4, "end_pos": 5}],)
    db.execute("ROLLBACK")
    assert notices == []


def test_a_real_array_is_compared_as_it_was_stored(db, notices):
    store(db, [("a", COUNTER)], "real")
    assert search(db, COUNTER[2:], "t", k=1, normalization="none") == [("a", 0, 1, 1)]
    assert [message for _, message, _ in notices] == [
        "the query is rounded to float32, as the series were when they were stored"
    ]


def test_whole_series(db, notices):
    random = np.random.default_rng(5)
    rows = [(key, 5e9 + random.normal(size=12).cumsum()) for key in "abcd"] + [
        ("e", np.arange(9.0))
    ]
    query = 5e9 + random.normal(size=10)
    store(db, rows)
    expected = sorted(
        ((key, reference.align(query, it)[0]) for key, it in rows), key=lambda it: it[1]
    )
    found = db.execute("SELECT * FROM dtw_search(%s, 't')", [query.tolist()]).fetchall()
    assert found == near(expected)
    ordered = "SELECT id, samples <~~> %s FROM t ORDER BY 2 LIMIT 5"
    assert db.execute(ordered, [query.tolist()]).fetchall() == found
    path = db.execute("SELECT * FROM dtw_path(%s, %s)", [query.tolist(), rows[0][1].tolist()])
    assert path.fetchall() == reference.align(query, rows[0][1])[1]
    labels = db.execute("SELECT query_key, label, distance FROM dtw_classify('t', 't', 'id')")
    assert labels.fetchall() == [(key, key, 0) for key in "abcde"]
    assert notices == []


def test_clusters_are_right_though_a_real_cannot_hold_their_centroids(db, notices):
    store(
        db,
        [(key, 5e9 + np.array(it)) for key, it in {"a": [0, 4], "b": [0, 6], "c": [9, 0]}.items()],
    )
    found = db.execute("SELECT keys, distances, centroid FROM dtw_kmeans('t', 2) ORDER BY 1")
    assert found.fetchall() == [(["a", "b"], [1, 1], [5e9] * 2), (["c"], [0], [5e9] * 2)]
    assert ["a centroid" in message for _, message, _ in notices] == [True]


@pytest.mark.parametrize("seed", range(24 if LONG else 4))
def test_profiles(db, notices, seed):
    random = np.random.default_rng(seed)
    options = {"radius": seed // 2 % 2, "normalization": ["window", "none"][seed % 2]}
    options |= {"min_deviation": 0.7, "exclusion": int(random.integers(12))}
    rows = [(key, jumping(random, 60, [5e9] if seed % 2 else LEVELS)) for key in "ab"]
    rows[1][1][random.integers(60, size=2)] = [np.nan, 0]
    store(db, rows)
    found = profile(db, rows[0][1].tolist(), 5, **options)
    AllPairs(rows[:1], None, 5, **options).check_profile("a", found)
    expected = AllPairs(rows, None, 5, **options)
    expected.check_discords(pairs(db, "discords", "t", 5, k=30, **options), 30)
    expected.check_motifs(pairs(db, "motifs", "t", 5, k=30, **options), 30)
    assert notices == []


@pytest.mark.parametrize("seed", range(24 if LONG else 2))
def test_profiles_of_each_series_and_channel(db, notices, seed):
    """No one level suits two series, two channels, or the channel that takes no part."""
    random = np.random.default_rng(seed)
    options = {"radius": seed // 2 % 2, "normalization": ["window", "none"][seed % 2]}
    options |= {"min_deviation": 0.7, "weights": [4.0, 0.0, 1.0]}

    def draw(*levels):
        choices = [[levels[0]], LEVELS, [levels[1]]] if seed % 2 else [LEVELS] * 3
        values = np.array([jumping(random, 60, choice) for choice in choices])
        values[random.integers(3), random.integers(60)] = np.nan
        return values

    rows, good = ([("a", draw(5e9, -3e10)), ("b", draw(1e8, 5e9))] for _ in range(2))
    store(db, rows)
    store(db, good, name="good")
    for others, more in [([None] * 2, {}), ([[row] for row in good], {"reference": "good"})]:
        found = pairs(db, "discords", "t", 5, k=30, each_series=True, **options, **more)
        for row, theirs in zip(rows, others, strict=True):
            own = [pair for pair in found if pair[0] == row[0]]
            AllPairs([row], theirs, 5, **options).check_discords(own, 30)
    assert notices == []


def test_a_reference_serves_two_series_of_its_key_at_different_levels(db):
    db.execute("""
        CREATE TEMP TABLE t (id, samples) AS
        VALUES (1, '{5000000001,5000000004}'::float8[]), (1, '{5000000021,5000000030}');
        CREATE TEMP TABLE good (id, samples) AS VALUES (1, '{5000000512,5000001024}'::float8[])
    """)
    found = pairs(db, "discords", "t", 2, key_column="id", reference="good", each_series=True)
    assert sorted(row[-1] for row in found) == pytest.approx(np.hypot([491, 511], [994, 1020]))


@pytest.mark.parametrize(
    ("query", "values", "mode", "span"),
    [
        (COUNTER[2:], COUNTER, "none", ("3", "4")),
        ([5e9, 5e9], [*COUNTER, 5e9, 5e9], "none", ("5", "5")),
        ([1, 3, 2, 0], JUMP, "window", ("13", "16")),
    ],
)
def test_alerts(db, notices, query, values, mode, span):
    db.execute("CREATE TEMP TABLE progress (key text PRIMARY KEY, done_at text)")
    db.execute(f"""
        CREATE TEMP TABLE readings AS
        SELECT at, value::float8 FROM unnest(ARRAY{values}) WITH ORDINALITY s (value, at)
    """)
    first = watch(db, query, 0.01, mode, flush=True)[0]
    assert (first[1], *first[-2:]) == (0, *span)
    assert notices == []


@pytest.mark.parametrize("normalization", ["none", "window"])
def test_a_picture_shows_the_match(db, notices, normalization):
    def picture(level):
        query, series = (
            level + np.array([1, 3, 2, 0]),
            level + np.array([*[-level] * 9, 9, 4, 7, 1, 3, 2, 0]),
        )
        call = "SELECT sdtw_svg(%s, %s, 13, 16, NULL, %s)"
        return one_row(db, call, query.tolist(), series.tolist(), normalization)

    assert picture(5e9) == picture(0.0)
    assert notices == []


def test_float64_bytes_keep_the_shape(db, notices):
    written = one_row(db, "SELECT series_to_bytes(%s::bigint[], 'float64')", COUNTER)
    assert written == (np.array(COUNTER, float).tobytes(),)
    assert notices == []
