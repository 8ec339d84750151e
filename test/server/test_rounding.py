"""Values whose shape float32 cannot hold are levelled, or there is a warning."""

import numpy as np
import pytest
import reference
from calls import near, search

from bench.tables import last_search, one_row

RANDOM = np.random.default_rng(14)
WALK = RANDOM.integers(-3, 4, 600).cumsum().astype(float)
COUNTER = RANDOM.integers(1, 9, 3000).cumsum().astype(float)

# The means of a stuck sensor's readings, which differ only by the noise of float64.
STUCK = np.array([np.full(count, 20.1).cumsum()[-1] / count for count in range(1, 3600, 30)])
LOST = "rounding to float32 loses the shape of "


def store(db, element, *rows):
    db.execute(f"CREATE TEMP TABLE t (id integer PRIMARY KEY, samples {element}[])")
    db.execute("ALTER TABLE t ALTER samples SET STORAGE EXTERNAL")
    for key, values in enumerate(rows):
        db.execute(
            f"INSERT INTO t VALUES (%s, %s::text[]::{element}[])",
            (key, [f"{value:.17g}" for value in values]),
        )


def messages(notices):
    return [message for _, message, _ in notices]


@pytest.fixture
def device():
    return "cpu"


@pytest.mark.parametrize("element", ["float8", "integer", "bigint", "numeric"])
def test_znorm_of_each_type_with_channels_and_gaps(db, notices, element):
    rows = "{{100000001,NULL,100000003,100000002},{-200000001,-200000003,-200000002,NULL}}"
    db.execute(f"CREATE TEMP TABLE t AS SELECT '{rows}'::{element}[] AS s")
    (found,) = one_row(db, "SELECT series_znorm(s) FROM t")
    z = 1.5**0.5
    np.testing.assert_allclose(found, [[-z, np.nan, z, 0], [z, -z, 0, np.nan]], atol=1e-6)
    assert notices == []


def test_znorm_keeps_the_shape_at_every_level_and_scale(db):
    levels = [(48.85, 1e-7), (1.7e9, 1), (1.7e9, 1e-3), (-1.7e15, 1), (0, 1e-46), (0, 1e-300)]
    for level, scale in levels:
        values = level + WALK * scale
        (found,) = one_row(db, "SELECT series_znorm(%s)", values.tolist())
        assert found == pytest.approx(reference.zscore((values - level) / scale), abs=1e-5)


@pytest.mark.parametrize(
    "values",
    [
        WALK / 7,
        293.15 + WALK / 100,
        101325.37 + WALK,
        np.sin(np.linspace(0, 4 * np.pi, 20001)),
        np.repeat([0.1, 0.3, 0.1 + 0.2, 0.7], 50),
        np.full(9, 100000001.0),
        np.array([0.1 + 0.2, 0.3, 0.3]),
        STUCK,
        np.concatenate([STUCK, STUCK + 5, STUCK]),
        *(1 - np.exp(-np.arange(1000) / time) for time in (2, 5, 20, 50)),
        2 + np.tanh(np.arange(-400, 400) / 20),
        1 + np.exp(-(np.linspace(-6, 6, 500) ** 2)),
    ],
)
def test_ordinary_values_keep_the_bits_of_float32(db, notices, values):
    same = "SELECT series_znorm(s) = series_znorm(s::real[]), series_smooth(s, 1) = s::real[] FROM (SELECT %s::float8[]) AS v (s)"
    assert one_row(db, same, values.tolist()) == (True, True)
    assert notices == []


@pytest.mark.parametrize("device", ["cpu", "gpu"])
@pytest.mark.parametrize("normalization", ["zscore", "sliding", "window", "shape"])
def test_searches_agree_with_those_of_the_values_without_their_level(db, notices, normalization):
    query = WALK[100:112] + RANDOM.integers(0, 2, 12)
    expected = near(reference.search(query, [(0, WALK)], 1, normalization))
    store(db, "bigint", WALK + 1e12)
    assert search(db, query + 1e9, "t", k=1, normalization=normalization) == expected

    db.execute(
        "CREATE TEMP VIEW v AS SELECT id, at, value FROM t, unnest(samples) WITH ORDINALITY s (value, at)"
    )
    for call in [
        "SELECT '0', m.* FROM t, sdtw_match(%s, samples, 1, %s) m",
        "SELECT key, distance, start_pos, end_pos FROM sdtw_search_samples(%s, 'v', 'value', 'at', k => 1, normalization => %s)",
        "SELECT * FROM sdtw_matches((SELECT sdtw_agg(id, samples, %s, jsonb_build_object('k', 1, 'normalization', %s::text)) FROM t))",
    ]:
        assert db.execute(call, ((query + 1e9).tolist(), normalization)).fetchall() == expected
    assert notices == []


@pytest.mark.parametrize(
    "call",
    [
        "dtw_distance(a.samples, b.samples, normalization => 'zscore') FROM t a, t b WHERE a.id < b.id",
        "p.* FROM t a, t b, dtw_path(a.samples, b.samples, normalization => 'zscore') p WHERE a.id < b.id",
        "* FROM dtw_search_batch('t', 't', 2, normalization => 'zscore')",
        "* FROM dtw_kmeans('t', 1, normalization => 'zscore')",
        """dtw_average(samples, '{"normalization": "zscore"}') FROM t""",
        "series_sparkline(samples) FROM t ORDER BY id",
        "p.* FROM t, sdtw_path(samples[2:8], samples, 3, 9, radius => 2) p",
        "sdtw_svg(samples[3:9], samples, 3, 9) FROM t ORDER BY id",
        "sdtw_svg(samples[3:9], samples, 3, 9, NULL, 'zscore') FROM t ORDER BY id",
    ],
)
def test_a_level_changes_nothing_that_normalizes(db, notices, call):
    store(db, "float8", WALK[:40] - WALK[:40].min(), WALK[50:80] - WALK[50:80].min())
    expected = db.execute(f"SELECT {call}").fetchall()
    db.execute("UPDATE t SET samples = ARRAY(SELECT unnest(samples) + 1e10)")
    assert db.execute(f"SELECT {call}").fetchall() == expected
    assert notices == []


def test_a_long_counter_keeps_its_steps(db, notices):
    store(db, "integer", 1e8 + COUNTER)
    found = search(db, COUNTER[2000:2012], "t", k=1, normalization="window")
    assert found == near([("0", 0.0, 2001, 2012)])
    assert notices == []


def test_averaging_a_stuck_sensor_loses_nothing(db, notices):
    (found,) = one_row(db, "SELECT series_agg(n, 20.1, 7) FROM generate_series(1, 20) n")
    assert found == pytest.approx([20.1] * 4)
    assert notices == []


@pytest.mark.parametrize("zeros", [[0], [len(COUNTER)], range(0, len(COUNTER), 19)])
def test_so_does_a_counter_that_is_reset(db, notices, zeros):
    counter = np.insert(1e8 + COUNTER, zeros, 0)
    store(db, "integer", counter)
    start = int(np.flatnonzero(counter == 1e8 + COUNTER[1997])[0])
    found = search(db, COUNTER[1997:2009], "t", k=1, normalization="window")
    assert found == near([("0", 0.0, start + 1, start + 12)])
    assert notices == []


@pytest.mark.parametrize(
    ("call", "subject"),
    [
        ("series_smooth(samples, 3) FROM t WHERE id = 0", "the series"),
        ("series_filter(samples, '{1,-1}') FROM t WHERE id = 0", "the series"),
        ("series_resample(samples, 9) FROM t WHERE id = 0", "the series"),
        ("series_to_bytes(samples) FROM t WHERE id = 0", "the series"),
        ("series_agg(n, 1e8 + n, 1) FROM generate_series(1, 3) n", "the series"),
        (f"series_from_bytes('\\x{(1e9 + WALK).tobytes().hex()}', 'float64')", "the series"),
        (
            "(samples || 0::float8) <~~> (samples || 1::float8) FROM t WHERE id = 0",
            "the pair of series",
        ),
        ("sdtw_match(samples || 0::float8, '{1}', 1, 'none') FROM t WHERE id = 0", "the query"),
        ("dtw_discords('t', 5)", "2 series"),
        ("dtw_kmeans('t', 2)", "2 series"),
        ("dtw_average(samples) FROM t", "2 series"),
    ],
    ids=lambda text: text[:30],
)
def test_one_warning_where_the_level_must_stay(db, notices, call, subject):
    store(db, "float8", 1e9 + WALK[:50], WALK[:50], 1e8 + WALK[:50])
    db.execute(f"SELECT {call}")
    assert [it[:2] for it in notices] == [("WARNING", LOST + subject)]


@pytest.mark.parametrize("device", ["gpu"])
def test_the_cache_serves_no_row_that_depends_on_the_normalization(db, notices):
    store(db, "float8", 1e9 + WALK, WALK[::-1])
    for _ in range(2):
        found = search(db, WALK[100:130], "t", k=1, normalization="window")
        assert found == near([("0", 0.0, 101, 130)])
        assert search(db, [1e9], "t", k=1, normalization="none")[0][:2] == ("0", min(abs(WALK)))
    assert last_search(db)["cache_hits"] == 1
    assert notices == []


@pytest.mark.parametrize("device", ["cpu", "gpu"])
@pytest.mark.parametrize(
    "call",
    [
        "dtw_distance('{3e-25,4e-25}', '{0,0}')",
        "dtw_distance('{0,0}', '{3e-25,4e-25}')",
        "dtw_distance('{1e-50}', '{0}', metric => 'manhattan')",
        "dtw_distance('{1,3e-25}', '{1,0}')",
        "dtw_path('{0,0}', '{3e-25,4e-25}')",
        "dtw_search('{0,0}', 't')",
        "sdtw_search('{0,0}', 't', normalization => 'none')",
    ],
)
def test_a_distance_that_underflows_names_the_range(db, notices, call):
    store(db, "real", WALK * 1e-25, WALK * 2e-25, WALK)
    search(db, [1, 2], "t", normalization="zscore")
    db.execute(f"SELECT {call}")
    assert messages(notices) == ["a distance below 1e-18 is out of range, and may be returned as 0"]


def test_small_distances_that_are_right_give_no_warning(db, notices):
    found = one_row(
        db,
        """SELECT '{3e-17,4e-17}' <~~> '{0,0}'::real[], '{1,1e-25}' <~~> '{1,1,1e-25}'::real[],
                  '{0}' <~~> '{0}'::real[], dtw_distance('{3e-25,4e-25}', '{0,0}', metric => 'manhattan')""",
    )
    assert found == pytest.approx((5e-17, 0, 0, 7e-25), rel=1e-6, abs=0)
    assert notices == []
