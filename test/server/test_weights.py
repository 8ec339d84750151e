"""weights, min_deviation and min_similarity, alone and together, in every way to search."""

import json
import re

import numpy as np
import psycopg
import pytest
import reference
from calls import near, search
from plans import BATCHED, find_node

from bench.tables import create_table, last_search, one_row

MODES = ["shape", "none", "window", "zscore", "shape", "sliding"]
SEEDS = [pytest.param(seed, marks=[pytest.mark.long] * (seed >= 18)) for seed in range(240)]


def wander(random, *shape):
    """Its loudness changes every 20 samples, in each channel apart."""
    loudness = random.choice([0.05, 1, 3], size=(*shape[:-1], shape[-1] // 20 + 1))
    noise = random.normal(size=shape) * loudness.repeat(20, axis=-1)[..., : shape[-1]]
    return (noise.cumsum(axis=-1) / 4 + noise).astype("f4")


def array(values):
    return "'" + str(np.asarray(values, float).tolist()).translate(str.maketrans("[]", "{}")) + "'"


def named(options):
    return "".join(
        f", {name} => {array(value) if isinstance(value, list) else repr(value)}"
        for name, value in options.items()
    )


def random_case(seed):
    """The bits of a seed's round choose the options, so that windows meet every combination."""
    random = np.random.default_rng(seed)
    mode, channels = MODES[seed % 6], int(random.integers(1, 5))
    chosen = seed // 2 % 7 + 1 if mode in ("shape", "window") else 1
    length = int(random.integers(257, 280) if seed % 12 == 4 else random.integers(4, 22))
    options = {"normalization": mode, "penalty": float(random.choice([0, 0.3])), "k": 4}
    weights = np.ones(channels)
    if chosen & 1:
        weights = random.choice([0, 0, 0.01, 0.5, 1, 7], size=channels)
        weights[random.integers(channels)] = random.choice([0.2, 3])
        options["weights"] = weights.tolist()
    if chosen & 2:
        options["min_deviation"] = 2.9 if length > 256 else 1.3
    if chosen & 4:
        options |= {"min_similarity": 0.2, "k": None}
    else:
        options["metric"] = str(random.choice(["euclidean", "manhattan"]))
    if options.get("metric") == "manhattan" and np.count_nonzero(weights) == 1 and seed % 2 == 1:
        options["penalty"] = 0.3  # without one, two starts can tie exactly, and rounding chooses
    if mode in ("none", "sliding") and seed % 4 == 1:
        options["warping"] = "limited"
    query = wander(random, channels, length)
    rows = [(key, wander(random, channels, length + 45)) for key in range(3)]
    rows[0][1][:, 9 : 9 + length] += 3 * query
    rows[1][1][:, 20 : 20 + length] = (query + rows[1][1][:, :length] / 5) / 50
    rows[2][1][random.integers(channels), 30] = np.nan
    for _, values in [(None, query), *rows]:
        values[weights == 0, 1::3] = np.nan
    return query, rows, options


@pytest.mark.parametrize("seed", SEEDS)
def test_they_are_near_float64(db, seed):
    query, rows, options = random_case(seed)
    create_table(db, "cases", rows)
    expected = reference.search(query, rows, **options)
    assert search(db, query, "cases", **options) == near(expected)
    assert expected or seed >= 18


ROWS = "'pump_rows', value_columns => '{a,b,c}'"


def store_layouts(db, rows):
    """Three channels as arrays, as readings, and in two chunks."""
    length = rows[0][1].shape[1]
    create_table(db, "pumps", rows)
    db.execute(f"""
        DROP TABLE IF EXISTS pump_chunks;
        CREATE VIEW pump_rows AS SELECT id, at, samples[1][at] a, samples[2][at] b, samples[3][at] c
            FROM pumps, generate_series(1, {length}) at;
        CREATE TABLE pump_chunks (id text, at integer, samples real[]);
        ALTER TABLE pump_chunks ALTER samples SET STORAGE EXTERNAL;
        INSERT INTO pump_chunks SELECT id, at, samples[:][at:at + {length // 2 - 1}]
            FROM pumps, generate_series(1, {length}, {length // 2}) at
    """)


@pytest.fixture
def pumps(db):
    """The second channel is half gaps."""
    random = np.random.default_rng(1)
    rows = [(key, wander(random, 3, 1400)) for key in range(2)]
    for _, values in rows:
        values[1, 1::2] = np.nan
    store_layouts(db, rows)
    return rows


@pytest.mark.parametrize(
    "options",
    [
        {"weights": [0.5, 0.0, 3.0], "min_deviation": 2.5, "min_similarity": 0.3},
        {"weights": [0.0, 0.0, 2.0], "normalization": "sliding", "warping": "limited", "k": 5},
    ],
    ids=["shape", "sliding"],
)
def test_every_way_to_ask_gives_the_same_bits(db, device, pumps, options):
    query = pumps[0][1][:, 680:712]
    create_table(db, "shapes", [("q", query), ("r", query[:, :20])])
    expected = search(db, query, "pumps", **options)
    assert len(expected) >= 3
    points, rest, columns = array(query), named(options), "key, distance, start_pos, end_pos"
    chunks = f"{columns} FROM sdtw_search_samples({points}, 'pump_chunks', 'samples', 'at', 'id', rate => 1{rest})"
    joined = f"id, m.* FROM pumps, sdtw_match({points}, samples{rest}) m ORDER BY distance LIMIT {len(expected)}"
    for statement in [
        f"* FROM sdtw_search({points}, 'pumps'{rest})",
        f"{columns} FROM sdtw_search_batch('shapes', 'pumps'{rest}) WHERE query_key = 'q'",
        f"{columns} FROM sdtw_search_samples({points}, {ROWS}, time_column => 'at'{rest})",
        f"* FROM sdtw_matches((SELECT sdtw_agg(id, samples, {points}, '{json.dumps(options)}') FROM pumps))",
        joined,
        chunks,
        chunks,
    ]:
        assert db.execute(f"SELECT {statement}").fetchall() == expected, statement
    assert last_search(db)["cache_hits"] == (4 if device == "gpu" else 0)
    assert find_node(db, f"SELECT {joined}", BATCHED)


@pytest.mark.parametrize("mode", ["shape", "zscore"])
def test_a_cached_row_serves_any_weights(db, device, pumps, mode):
    """Weights of 0 and 1 give the bits of a table that has only those channels."""
    query = wander(np.random.default_rng(2), 3, 24)
    for turn, kept in enumerate([[2], [0, 2], [0]]):
        create_table(db, "narrow", [(key, values[kept]) for key, values in pumps])
        weights = [float(channel in kept) for channel in range(3)]
        found = search(db, query, "pumps", normalization=mode, weights=weights)
        assert last_search(db)["cache_hits"] == (2 if device == "gpu" and turn > 0 else 0)
        assert found == search(db, query[kept], "narrow", normalization=mode)


def test_the_similarity_counts_as_k(cpu):
    create_table(cpu, "cases", [(1, [0, 5, 0] * 12 + [1, 2, 3])])
    statement = "SELECT * FROM sdtw_search('{0,5,0}', 'cases', min_similarity => 0.99)"
    counts = [len(cpu.execute(statement + rest).fetchall()) for rest in ("", " LIMIT 50")]
    assert counts == [12, 12]


def alerts(db, query, source, options, until=(61, 130, None)):
    """Of a new standing query, whose last call flushes."""
    db.execute(
        "DROP TABLE IF EXISTS progress; CREATE TABLE progress (key text PRIMARY KEY, done_at text)"
    )
    statement = f"""
        SELECT key, distance, start_at::integer, end_at::integer FROM sdtw_watch({array(query)}, {source},
            time_column => 'at', key_column => 'id', progress => 'progress', until => %s::text, flush => %s{named(options)})
    """
    return sorted(row for it in until for row in db.execute(statement, (it, it is None)))


@pytest.mark.parametrize("device", ["cpu"])
@pytest.mark.parametrize(
    "options",
    [
        {"min_deviation": 1.5, "min_similarity": 0.9},
        {"normalization": "none", "max_distance": 9},
        {"normalization": "sliding", "max_distance": 3.5},
    ],
    ids=["shape", "none", "sliding"],
)
def test_a_standing_query_alerts_as_the_reference_matches(db, options):
    """The copies are far apart, so the rules of an alert and of a search agree."""
    random = np.random.default_rng(5)
    query = (4 * random.normal(size=(3, 20))).astype("f4")
    values = (random.normal(size=(3, 200)) / 4).astype("f4")
    for start, gain in [(10, 1), (50, 1), (90, 1), (150, 0.2)]:
        values[:, start : start + 20] = gain * (query + values[:, start : start + 20])
    values[0] = query[0] = np.nan
    values[0, 5:140:7] = 1e30
    store_layouts(db, [(0, values)])
    options = {**options, "weights": [0.0, 0.5, 3.0]}
    warping = {"warping": "limited"} if "max_distance" in options else {}
    found = reference.search(query, [(0, values)], **options, **warping)
    assert len(found) >= 3
    chunks = "'pump_chunks', 'samples', rate => 1"
    for source in (ROWS, f"{ROWS}, step => 1", chunks):
        assert alerts(db, query, source, options) == near(sorted(found)), source


@pytest.mark.parametrize("device", ["cpu"])
def test_a_silent_metric_of_weight_0_holds_no_alert_back(db, notices):
    values = np.full((3, 100), 9.0)
    values[0, 10:13], values[0, 50], values[1, 1:], values[2, 11] = [0, 5, 0], 9e13, np.nan, 1e20
    store_layouts(db, [(0, values)])
    options = {"normalization": "none", "max_distance": 1, "weights": [4.0, 0.0, 0.0]}
    source = f"{ROWS}, step => 1, max_gap => 1000"
    assert alerts(db, [[0, 5, 0]] * 3, source, options, until=[99]) == [("0", 0, 11, 13)]
    assert [it[1] for it in notices if it[0] == "WARNING"] == [
        'the series with key "0" has a value that is out of range, at 51'
    ]


@pytest.mark.parametrize("device", ["cpu"])
def test_a_progress_table_keeps_its_weights_and_deviation(db, pumps):
    query = pumps[0][1][:, :8:2]
    alerts(db, query, ROWS, {"max_distance": 1}, until=[20])
    statement = f"SELECT sdtw_watch({array(query)}, {ROWS}, time_column => 'at', key_column => 'id', progress => 'progress', until => 30"
    db.execute(f"{statement}, min_similarity => 0.9, weights => '{{1,1,1}}', min_deviation => 0)")
    for name, value in [("weights", "'{1,0,1}'"), ("min_deviation", 1)]:
        with pytest.raises(psycopg.Error) as caught:
            db.execute(f"{statement}, min_similarity => 0.9, {name} => {value})")
        assert name in f"{caught.value.diag.message_primary} {caught.value.diag.message_detail}"


def test_a_dead_channel_of_weight_0_needs_no_notice(db, notices):
    db.execute("""
        CREATE TEMP TABLE t AS SELECT 1 id, 0 at, '{{1,2},{NaN,NaN},{NaN,NaN}}'::real[] samples;
        CREATE TEMP TABLE r AS SELECT at, at a, NULL::real b, NULL::real c FROM generate_series(1, 2) at
    """)
    for call in (
        "sdtw_search(%s, 't', key_column => 'id', weights => %s)",
        "sdtw_search_samples(%s, 't', 'samples', 'at', 'id', rate => 1, weights => %s)",
        "sdtw_search_samples(%s, 'r', time_column => 'at', value_columns => '{a,b,c}', weights => %s)",
    ):
        statement = f"SELECT count(*) FROM {call}"
        assert one_row(db, statement, "{{1,2},{1,2},{1,2}}", "{1,0,0}") == (1,) and not notices
        assert one_row(db, statement, "{{1,2},{1,2},{1,2}}", "{1,0,1}") == (0,)
        assert notices.pop()[1].startswith("channel 3 of a series is all gaps")
    notices.clear()
    call = "dtw_motifs('r', 1, time_column => 'at', value_columns => '{a,b}', key_column => 'c', weights => '{1,0}')"
    assert one_row(db, f"SELECT count(*) FROM {call}") == (1,) and not notices


def test_at_radius_0_the_similarity_is_the_correlation(cpu):
    random = np.random.default_rng(3)
    queries = [(str(length), wander(random, length)) for length in (12, 40)]
    rows = [(key, wander(random, 40)) for key in range(60)]
    create_table(cpu, "shapes", queries)
    create_table(cpu, "cases", rows)
    expected = {
        (name, str(key))
        for name, query in queries
        for key, values in rows
        for window in np.lib.stride_tricks.sliding_window_view(values, len(query))
        if np.corrcoef(query, window)[0, 1] >= 0.4
    }
    found = cpu.execute(
        "SELECT query_key, key FROM sdtw_search_batch('shapes', 'cases', radius => 0, min_similarity => 0.4)"
    )
    assert set(found) == expected and {name for name, _ in expected} == {"12", "40"}


def test_a_matchs_own_similarity_keeps_it(cpu):
    random = np.random.default_rng(4)
    query, series = wander(random, 7).tolist(), wander(random, 300).tolist()
    call = "sdtw_match(%(query)s, %(series)s, weights => '{0.3}', min_similarity => "
    statement = f"""
        SELECT (SELECT max(distance) FROM {call} 1 - m.distance ^ 2 / (2 * 7 * 0.3))) = distance
        FROM {call} 0) AS m
    """
    kept = [it for (it,) in cpu.execute(statement, {"query": query, "series": series})]
    assert len(kept) > 20 and all(kept)


def test_the_stricter_of_two_thresholds_applies(cpu):
    """The windows' correlations with the query are 1, 0.98 and 0.87."""
    statement = "SELECT count(*) FROM sdtw_match('{0,1,2}', '{0,1,2,NaN,0,1,3,NaN,0,0,2}', min_similarity => %s, max_distance => %s)"
    limits = [(0.5, None), (0.9, 9), (0.5, 0.5), (1, 9), (0.5, 0)]
    assert [one_row(cpu, statement, *it)[0] for it in limits] == [3, 2, 2, 1, 1]


@pytest.mark.parametrize(("level", "height"), [(0, 1e-3), (1e9, 1e-3), (1e12, 64), (1e-3, 1e-11)])
def test_the_deviation_is_in_the_stored_units_where_a_level_is_taken_off(cpu, level, height):
    wave = np.tile([-1.0, 1], 20)
    series = (level + height * np.concatenate([wave / 4, wave])).tolist()
    statement = "SELECT start_pos FROM sdtw_match(%s, %s, min_deviation => %s)"
    for share, expected in [(0.995, [(41,)]), (1.01, [])]:
        assert (
            cpu.execute(statement, (wave.tolist(), series, share * height)).fetchall() == expected
        )


def test_a_tiny_channel_that_is_scaled_up_is_still_quiet(cpu):
    statement = "SELECT count(*) FROM sdtw_match('{0,5,0}', '{0,9e-60,0}', min_deviation => %s)"
    assert [one_row(cpu, statement, least) for least in (0, 1e-12)] == [(1,), (0,)]


def test_the_picture_has_the_weighted_path_and_a_channel_that_takes_part(cpu):
    query, series = wander(np.random.default_rng(4), 2, 3, 20).astype(float)
    query[0] = series[0] = np.nan
    statement = "SELECT sdtw_svg(%s, %s, 1, 20, radius => 5, weights => %s)"

    def ties(weights):
        (svg,) = one_row(cpu, statement, query.tolist(), series.tolist(), weights)
        assert "nan" not in svg
        ends = np.array(re.findall(r"L([\d.]+) ", re.search('"#ccc".*', svg)[0]), float)
        return np.rint((ends - 20) / 40).astype(int).tolist()

    def expected(weights):
        pair = (reference.normalize(it[1:], "zscore") for it in (query, series))
        _, path = reference.best_path(*pair, 2, 0, 5, weights[1:])
        return [min(j for i, j in path if i == point) - 1 for point in range(1, 21)]

    choices = [[0.0, 9.0, 1.0], [0.0, 1.0, 9.0]]
    assert [ties(it) for it in choices] == [expected(it) for it in choices]
    assert expected(choices[0]) != expected(choices[1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("weights => '{1}'", "the query has 2 channels, but weights has 1"),
        ("weights => '{}'", "one for each channel"),
        ("weights => '{1,NULL}'", "one for each channel"),
        ("weights => '{{1},{1}}'", "one for each channel"),
        ("weights => '{0,0}'", "must not all be 0"),
        *((f"weights => '{{1,{it}}}'", "weight 2 is out of range") for it in (-1, "NaN", "Infinity", 1e10, 1e-10)),
        ("weights => '{1,1e9}', normalization => 'none'", "count with their weights"),
        ("weights => '{1e9,1}', normalization => 'none'", "count with their weights"),
        ("min_deviation => -1", "zero or more"),
        ("min_deviation => 'NaN'", "zero or more"),
        ("min_deviation => 1e-13", "at least 1e-12"),
        ("min_deviation => 0, normalization => 'none'", "min_deviation applies only to"),
        *((f"min_similarity => '{it}'", "between -1 and 1") for it in (90, -1.1, "NaN")),
        ("min_similarity => 0.9, normalization => 'zscore'", "min_similarity applies only to norm"),
        ("min_similarity => 0.9, metric => 'manhattan'", "pass max_distance instead"),
    ],
)  # fmt: skip
def test_a_bad_argument_is_an_error(cpu, arguments, message):
    with pytest.raises(psycopg.DataError, match=message):
        cpu.execute(
            f"SELECT sdtw_match('{{{{1,1e12}},{{1,2}}}}', '{{{{1,2}},{{1,1e12}}}}', {arguments})"
        )


@pytest.mark.parametrize("weights", ["1", '"{1}"', '{"a": 1}', "[null]", "[[1]]", '["1"]'])
def test_the_aggregate_takes_only_an_array_of_numbers(cpu, weights):
    with pytest.raises(psycopg.DataError, match="must be an array of numbers"):
        cpu.execute(
            f"""SELECT sdtw_agg(1, '{{1,2}}'::real[], '{{1,2}}', '{{"weights": {weights}}}')"""
        )
