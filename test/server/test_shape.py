"""'shape', the default search: its definition, its pruning, and what it says of short series."""

import re

import numpy as np
import pytest
import reference
from calls import create_walks, gpu_in_long_tests, near, search, search_samples, watch
from cluster import LONG, REAL_GPU, wait_until
from plans import BATCHED, FUNCTION, find_node, literal, without_nodes

import gpusdtw
from bench.tables import DATA, create_table, last_search, one_row, read_rows, read_ucr

QUICK_LENGTHS = [255, 256, 257, 512, 513, 1025]
EDGES = [256 * multiple + side for multiple in [*range(1, 17), 33] for side in (-1, 0, 1)]
LENGTHS = [
    pytest.param(length, marks=[] if length in QUICK_LENGTHS else pytest.mark.long)
    for length in [*EDGES, 20_000, 65_536]
]


def wander(random, *shape):
    return (random.normal(size=shape).cumsum(axis=-1) / 4 + random.normal(size=shape)).astype("f4")


@pytest.mark.parametrize("length", LENGTHS)
def test_it_is_near_float64(db, length):
    random = np.random.default_rng(length)
    channels = 1 + (length % 5 == 0)
    query = wander(random, channels, length)
    rows = [(key, 100 * key + wander(random, channels, length + 60)) for key in range(3)]
    rows[1][1][-1, 17] = np.nan
    rows += [("fits", wander(random, channels, length)), ("short", query[:, 1:])]
    options = {
        "k": 5,
        "metric": ["euclidean", "manhattan"][length // 256 % 2],
        "penalty": [0, 0.25][length % 2],
        "radius": [None, None, 0, 23][length // 3 % 4],
    }
    create_table(db, "cases", rows)
    expected = reference.search(query, rows, normalization="shape", **options)
    assert len(expected) == 4
    assert search(db, query, "cases", **options) == near(expected)


def test_up_to_256_points_it_is_window(db):
    (_, walk), *_ = create_walks(db, "walks", 2, 1500)
    for length, is_same in [(1, True), (40, True), (256, True), (257, False)]:
        found = search(db, -walk[:length], "walks", normalization="Shape")
        assert found == search(db, -walk[:length], "walks")
        assert (found == search(db, -walk[:length], "walks", normalization="window")) == is_same


def test_the_samples_after_the_last_block_belong_to_the_match(db):
    """Of 515 samples, 171 blocks of three hold the first 513."""
    query = wander(np.random.default_rng(1), 515)
    rows = [(key, np.append(query[:514], last)) for key, last in [("any", 1e6), ("gap", np.nan)]]
    create_table(db, "cases", [*rows, ("twice", np.append(query[:513], query))])
    assert search(db, query, "cases") == [("any", 0, 1, 515), ("twice", 0, 1, 515)]


@gpu_in_long_tests
def test_every_way_to_ask_gives_the_same_bits(db):
    create_walks(db, "walks", 3, 2500)
    query = wander(np.random.default_rng(1), 601)
    create_table(db, "shapes", [("q", query), ("r", query[:100])])
    expected = search(db, query, "walks", k=4)
    assert len(expected) == 4
    assert [it[:4] for it in search_samples(db, query, "walks_samples", k=4)] == expected
    points = literal(query)
    for rest in [
        "key, distance, start_pos, end_pos FROM sdtw_search_batch('shapes', 'walks', 4) WHERE query_key = 'q'",
        f"id, m.* FROM walks, sdtw_match({points}, samples, 4) m ORDER BY distance LIMIT 4",
        f"""* FROM sdtw_matches((SELECT sdtw_agg(id, samples, {points}, '{{"k": 4}}') FROM walks))""",
    ]:
        assert db.execute(f"SELECT {rest}").fetchall() == expected, rest


# Real signals. Short series are laid end to end, so that they hold long excerpts.


def from_files(*patterns):
    paths = [path for pattern in patterns for path in sorted(DATA.glob(pattern))]
    return [series.samples for path in paths for series in gpusdtw.read(path)]


def read_nanopore(path):
    first = 3 if "reference" in path.name else 1
    return np.array([value for row in read_rows(path) for value in row[first:]], float)


SIGNALS = {
    "ecg": lambda: [
        np.loadtxt(path, max_rows=None if LONG else 20_000)
        for path in sorted(DATA.glob("ecg/*.csv.gz"))
    ],
    "nanopore": lambda: [read_nanopore(path) for path in sorted(DATA.glob("nanopore/*.csv.gz"))],
    "sensors": lambda: [
        np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)
        for path in sorted(DATA.glob("sensors/*.csv"))
    ],
    "ucr": lambda: [
        read_ucr(path.name.removesuffix(".tsv.gz"))[1].ravel()
        for path in sorted(DATA.glob("ucr/*_TRAIN.tsv.gz"))
    ],
    "motions": lambda: [np.hstack(from_files("multivariate/*.ts.gz"))],
    "formats": lambda: from_files("formats/*.hea", "formats/*.?df", "formats/*.slow5"),
}


@gpu_in_long_tests
@pytest.mark.parametrize("kind", SIGNALS)
def test_an_excerpt_with_any_offset_and_gain_finds_itself(db, device, public_data, kind):
    most = 20_000 if device == "gpu" and not REAL_GPU else None
    random = np.random.default_rng(1)
    searched = set()
    for number, values in enumerate(SIGNALS[kind]()):
        signal = reference.as_channels(values)[:, :most]
        create_table(db, "signal", [(number, signal)])
        for length in [16, 64, 256, 257, 1000, 4096]:
            gaps = np.append(0, np.isnan(signal).any(axis=0).cumsum())
            starts = np.flatnonzero(gaps[length:] == gaps[:-length])
            if len(starts) == 0:
                continue
            start = random.choice(starts)
            excerpt = signal[:, start : start + length]
            gain, offset = 10 ** random.uniform(-6, 6), random.choice([0, -3, 100, 1e7])
            query = gain * (excerpt + offset * excerpt.std(axis=1, keepdims=True))
            ((_, distance, first, last),) = search(db, query, "signal", k=1)
            searched.add(length)

            case = number, length, gain, offset
            assert distance < 1e-3 * length**0.5, case
            # Related genes, generated waves and flat stretches repeat, so an earlier copy may win.
            if kind in ("nanopore", "formats"):
                (cost,) = reference.shape_costs(excerpt, signal[:, first - 1 : last], 2, 0, length // 20)  # fmt: skip
                assert cost < 1e-6 * length, case
            else:
                assert (first, last) == (start + 1, start + length), case
    assert {16, 4096} <= searched


# Pruning


def awkward_signal(random, length):
    """Stretches of a beat that repeats exactly, of noise, of constants, of ramps and of steps."""
    beat = np.round(50 * np.sin(np.arange(random.integers(40, 400)) / 9) ** 9)
    makers = [
        lambda count: np.resize(beat, count),
        lambda count: np.resize(beat, count) + random.normal(size=count),
        lambda count: random.normal(size=count).cumsum(),
        lambda count: random.normal(size=count),
        lambda count: np.zeros(count),
        lambda count: np.arange(count) / 8,
        lambda count: np.repeat(random.integers(3, size=count), 37)[:count],
    ]
    counts = random.integers(100, length // 3, size=30)
    levels = random.choice([0, 0, 0, 1000, 1e6], size=30)
    stretches = zip(random.choice(makers, 30), counts, levels, strict=True)
    signal = np.concatenate([make(count) + level for make, count, level in stretches])[:length]
    signal[random.integers(len(signal), size=2)] = 1e9
    return signal.astype("f4")


@gpu_in_long_tests
@pytest.mark.parametrize("normalization", ["window", "shape"])
def test_pruning_changes_no_bit(db, device, normalization):
    shares = []
    for seed in range(200 if LONG and device == "cpu" else 24):
        random = np.random.default_rng(seed)
        channels = random.choice([1, 1, 1, 2])
        length = random.choice([9, 33, 64, 150, 256, 300, 600 if normalization == "window" else 1500])  # fmt: skip
        rows = [np.array([awkward_signal(random, 4000) for _ in range(channels)]) for _ in range(3)]
        start = random.integers(rows[0].shape[1] - length)
        query = rows[0][:, start : start + length] + random.choice([0, 0.5]) * random.normal(size=length)  # fmt: skip
        rows[1][-1, random.integers(3000, size=3)] = np.nan
        create_table(db, "cases", enumerate([*rows, rows[0]]))

        options = {
            "normalization": normalization,
            "metric": random.choice(["euclidean", "manhattan"]),
            "penalty": random.choice([0, 0, 0.3]),
            "radius": [None, None, 0, 3, 20][random.integers(5)],
        }
        db.execute("SET gpusdtw.enable_pruning = off")
        tied = search(db, query, "cases", k=4, **options)[-1][1]
        options |= [{"k": 1}, {"k": 7}, {"per_row": 2}, {"max_distance": tied}][seed % 4]
        expected = search(db, query, "cases", **options)
        db.execute("SET gpusdtw.enable_pruning = on")
        assert search(db, query, "cases", **options) == expected != [], seed

        named = "".join(f", {name} => '{it}'" for name, it in options.items() if it is not None)
        points = str(query.tolist()).replace("[", "{").replace("]", "}")
        shares.append(aligned_share(db, f"SELECT * FROM sdtw_search('{points}', 'cases'{named})"))
    assert np.median(shares) < 0.5


def aligned_share(db, statement, name=FUNCTION):
    return find_node(db, statement, name, "ANALYZE,").get("Aligned Share")


@gpu_in_long_tests
@pytest.mark.parametrize("name", [FUNCTION, BATCHED])
def test_explain_shows_the_share_of_windows_aligned(db, device, name):
    """The rows are long enough for the service to search them."""
    create_walks(db, "walks", 2, 300_000 if device == "cpu" else 10_000)
    query = literal(np.random.default_rng(7).normal(size=300).cumsum())
    statement = {
        FUNCTION: f"SELECT * FROM sdtw_search({query}, 'walks', 1%s)",
        BATCHED: f"SELECT * FROM walks, sdtw_match({query}, samples, 1%s) ORDER BY distance LIMIT 1",
    }[name]
    assert 0 < aligned_share(db, statement % "", name) < 0.5
    assert aligned_share(db, statement % ", normalization => 'none'", name) is None
    db.execute("SET gpusdtw.enable_pruning = off")
    assert aligned_share(db, statement % ", radius => 0", name) == 1


# Series that are too short

TOO_LONG = [
    "SELECT * FROM sdtw_search(%s, 'brief')",
    "SELECT * FROM sdtw_search(%s, 'brief', normalization => 'window')",
    "SELECT * FROM sdtw_search_samples(%s, 'brief_samples', 'value', 'at')",
    "SELECT * FROM sdtw_match(%s, '{1,2,3}')",
    "SELECT * FROM brief, sdtw_match(%s, samples) ORDER BY distance LIMIT 1",
    "SELECT * FROM sdtw_matches((SELECT sdtw_agg(id, samples, %s) FROM brief))",
]


@pytest.fixture
def brief(db):
    db.execute("""
        DROP TABLE IF EXISTS brief CASCADE;
        CREATE TABLE brief AS SELECT id, (ARRAY[1, 2, 3])[:id % 4] AS samples FROM generate_series(1, 2000) id;
        CREATE VIEW brief_samples AS SELECT id, at, value FROM brief, unnest(samples) WITH ORDINALITY AS s (value, at)
    """)


def lengths_noticed(notices):
    """Of the window and of the longest series, in each notice since the last call."""
    found = [re.findall(r"\d+", message + more) for _, message, more in notices]
    assert all(it[0] == "NOTICE" and "no series is long enough" in it[1] for it in notices)
    notices.clear()
    return [tuple(map(int, numbers)) for numbers in found]


@pytest.mark.parametrize("device", ["cpu"])
@pytest.mark.parametrize("in_workers", [False, True])
def test_a_search_says_once_that_no_series_holds_a_window(db, brief, notices, in_workers):
    if in_workers:
        db.execute("""
            SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
            SET min_parallel_table_scan_size = 0; SET parallel_leader_participation = off
        """)
    for statement in TOO_LONG:
        assert db.execute(statement % "'{1,2,3,4}'").fetchall() == []
        assert lengths_noticed(notices) == [(4, 3)], statement
        assert db.execute(statement % "'{1,2,3}'").fetchall() != []
        assert notices == [], statement
    assert ("Gather" in str(db.execute("EXPLAIN " + TOO_LONG[-1] % "'{1}'").fetchall())) == in_workers  # fmt: skip


@pytest.mark.parametrize("device", ["cpu"])
def test_a_call_for_each_row_or_group_does_not_repeat_it(db, brief, notices):
    with without_nodes(db):
        db.execute("SELECT * FROM brief, sdtw_match('{1,2,3,4}', samples)")
    assert len(lengths_noticed(notices)) == 1
    db.execute("SELECT sdtw_agg(id, samples, '{1,2,3,4}') FROM brief GROUP BY id")
    assert len(lengths_noticed(notices)) == 1


def test_a_batch_says_it_of_its_longest_query(db, brief, notices):
    create_table(db, "shapes", [(length, range(length)) for length in (5, 2, 4)])
    notices.clear()
    assert one_row(db, "SELECT query_key FROM sdtw_search_batch('shapes', 'brief')") == ("2",)
    assert lengths_noticed(notices) == [(5, 3)]


@pytest.mark.parametrize("device", ["cpu"])
def test_an_empty_table_and_a_standing_query_get_no_notice(db, brief, notices):
    db.execute("CREATE TEMP TABLE progress (key text PRIMARY KEY, done_at text)")
    assert watch(db, [1, 2, 3, 4], 9, None, "brief_samples", flush=True) == []
    db.execute("DELETE FROM brief")
    assert search(db, [1, 2, 3, 4], "brief") == []
    assert notices == []


@pytest.mark.parametrize("device", ["cpu"])
def test_the_workers_of_a_search_report_their_windows_and_lengths(db, notices):
    create_walks(db, "many_walks", 250, 40_000)
    notices.clear()

    def is_noticed_once_with_workers():
        assert search(db, range(40_001), "many_walks") == []
        assert lengths_noticed(notices) == [(40_001, 40_000)]
        return last_search(db)["readers"] > 1

    def has_a_share_with_workers():
        statement = "SELECT * FROM sdtw_search(series_cbf(256, 1), 'many_walks', 1)"
        assert 0 < aligned_share(db, statement) < 0.5
        return last_search(db)["readers"] > 1

    wait_until(is_noticed_once_with_workers)
    wait_until(has_a_share_with_workers)
    db.execute("DROP TABLE many_walks CASCADE")


# Standing queries and pictures


@pytest.mark.parametrize("level", [0, 1e12])
def test_a_standing_query_reports_each_long_occurrence_once(cpu, level):
    random = np.random.default_rng(1)
    query, series = np.round(8 * wander(random, 515)), np.round(8 * wander(random, 3000))
    for start in (300, 1901):
        series[start : start + 515] = 2 * query + random.integers(3, size=515)
    expected = sorted(reference.search(query, [("a", series)], k=2), key=lambda match: match[2])
    assert [match[2] for match in expected] == [301, 1902]

    cpu.execute("""
        CREATE TEMP TABLE progress (key text PRIMARY KEY, done_at text);
        CREATE TEMP TABLE readings (sensor text, at integer, value float8)
    """)
    alerts = []
    for first in range(0, 3000, 250):
        cpu.execute(
            "INSERT INTO readings SELECT 'a', %s + n, value FROM unnest(%s::float8[]) WITH ORDINALITY AS v (value, n)",
            [first, (level + series[first : first + 250].astype(float)).tolist()],
        )
        alerts += cpu.execute(
            "SELECT key, distance, start_at::text::integer, end_at::text::integer "
            "FROM sdtw_watch(%s::float8[], 'readings', 'value', 'at', 'progress', 3)",
            [query.tolist()],
        ).fetchall()
    assert alerts == near(expected)


def test_a_picture_ties_the_middles_of_the_aligned_blocks(cpu):
    random = np.random.default_rng(1)
    query = wander(random, 515)
    series = np.interp(np.arange(515) + 20 * np.sin(np.arange(515) / 164), range(515), query)
    blocks = (reference.normalize(reference.block_means(reference.as_channels(it), 3), "zscore") for it in (query, series))  # fmt: skip
    _, path = reference.best_path(*blocks, 2, 0, 25 // 3)
    partners = {point - 1: sample - 1 for point, sample in reversed(path)}

    (svg,) = one_row(cpu, "SELECT sdtw_svg(%s::float8[], %s::float8[], 1, 515)", query.tolist(), series.tolist())  # fmt: skip
    ties = np.array(re.findall(r"M([\d.]+) [\d.]+L([\d.]+)", re.search(r' d="(.*?)"', svg)[1]), float)  # fmt: skip
    points, samples = np.round((ties - ties[0]) / (ties[-1] - ties[0]) * 170).astype(int).T
    assert samples.tolist() == [partners[point] for point in points]
    assert max(points - samples) > 3
