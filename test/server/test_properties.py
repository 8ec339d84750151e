"""Seeded cases against the plain reference, and the edges of batches."""

import numpy as np
import psycopg
import pytest
import reference
from calls import (
    CALLS,
    call,
    create_walks,
    gpu_in_long_tests,
    near,
    search,
    search_peaks,
    with_peak,
)
from cluster import LONG

from bench.tables import create_table, last_search, one_row

PRIVATE_BATCH = 1 << 18
STAGED_BATCH = (1 << 22) - 3


def random_rows(random, draw):
    rows = []
    for _ in range(random.integers(1, 12)):
        values = draw(random.integers(1, 60)).astype(np.float32)
        values[random.random(len(values)) < random.choice([0, 0.1])] = np.nan
        rows.append((random.integers(15), values))
    return rows


def test_whole_numbers_give_the_references_bits(db):
    """Float32 is exact on these, and they tie everywhere, in keys too."""
    for seed in range(80):
        random = np.random.default_rng(seed)
        rows = random_rows(random, lambda length, random=random: random.integers(4, size=length))
        query = random.integers(4, size=random.integers(1, 9))
        options = {
            "normalization": "none",
            "metric": ["euclidean", "manhattan"][seed % 2],
            "penalty": [0, 0, 0.5][seed % 3],
            "k": [None, 1, 3, 20][random.integers(4)],
            "per_row": [None, None, 1, 2][random.integers(4)],
            "max_distance": [None, None, 1.0, 2**0.5][random.integers(4)],
        }
        create_table(db, "cases", rows)
        assert search(db, query, "cases", **options) == reference.search(query, rows, **options), (
            seed
        )


@pytest.mark.parametrize("normalization", ["none", "zscore", "sliding", "window", "shape"])
def test_each_mode_is_near_float64(db, normalization):
    for seed in range(8):
        random = np.random.default_rng(seed)
        channels = [1, 1, 3, 64][seed % 4]
        level = 0 if normalization == "none" else 1e4
        rows = [
            (key, level * key + random.normal(size=(channels, 70 + 450 * (key == 0 and seed == 0))))
            for key in range(3)
        ]
        rows[1][1][-1, 20] = np.nan
        query = random.normal(size=(channels, random.integers(5, 25)))
        options = {
            "k": 3,
            "normalization": normalization,
            "penalty": seed % 3 / 4,
            "metric": ["euclidean", "manhattan"][seed // 4],
        }
        if seed % 2 and normalization in ("sliding", "window", "shape"):
            options["width" if normalization == "sliding" else "radius"] = 3 + 4 * seed
        create_table(db, "cases", rows)
        expected = near(reference.search(query, rows, **options))

        # The second time, the GPU has the larger rows in its cache.
        assert (
            search(db, query, "cases", **options)
            == expected
            == search(db, query, "cases", **options)
        )


@pytest.mark.parametrize("normalization", ["sliding", "window", "shape"])
def test_a_batch_of_queries_of_several_lengths(db, normalization):
    create_walks(db, "walks", 3, 2000)
    queries = [
        (n, np.random.default_rng(n).normal(size=size))
        for n, size in enumerate([40, 40, 90, 17, 300])
    ]
    create_table(db, "shapes", queries)
    found = db.execute(
        f"SELECT * FROM sdtw_search_batch('shapes', 'walks', 2, normalization => '{normalization}')"
    )
    assert found.fetchall() == [
        (str(n), *match)
        for n, query in queries
        for match in search(db, query, "walks", k=2, normalization=normalization)
    ]


def test_a_cached_row_with_other_channels_is_an_error(gpu):
    create_table(gpu, "pairs", [(1, np.ones((2, 2000)))])
    assert len(search(gpu, [[1], [2]], "pairs", k=1)) == 1
    with pytest.raises(psycopg.errors.ArraySubscriptError, match="has 2 channels"):
        search(gpu, [1], "pairs")


@pytest.mark.parametrize(("keys", "length"), [(3, 9000), (4000, 6)])
def test_samples_in_any_order_are_the_same_series(db, keys, length):
    """With so little work_mem, every key's samples are spilled in several pieces."""
    create_walks(db, "walks", keys, length)
    db.execute("""
        CREATE TEMP TABLE shuffled AS SELECT id, 10 * at AS at, value FROM walks_samples ORDER BY md5(id || at);
        SET work_mem = '64kB'
    """)
    found = db.execute(
        "SELECT * FROM sdtw_search_samples('{1,3,2,5}', 'shuffled', 'value', 'at', k => 2000, normalization => 'none')"
    )
    assert found.fetchall() == [
        (*match, str(10 * match[2]), str(10 * match[3]))
        for match in search(db, [1, 3, 2, 5], "walks", k=2000, normalization="none")
    ]


def test_filter_and_resample_agree_with_numpy(cpu):
    for seed in range(20):
        random = np.random.default_rng(seed)
        values, weights = (random.normal(size=random.integers(2, 30)) for _ in range(2))
        padded = np.pad(values, (len(weights) // 2, (len(weights) - 1) // 2), "edge")
        places = np.linspace(0, len(values) - 1, 2 + 3 * seed)
        filtered, resampled = one_row(
            cpu,
            "SELECT series_filter(%s, %s), series_resample(%s, %s)",
            values.tolist(),
            weights.tolist(),
            values.tolist(),
            len(places),
        )
        assert filtered == pytest.approx(np.convolve(padded, weights, "valid"), abs=1e-5)
        assert resampled == pytest.approx(np.interp(places, range(len(values)), values), abs=1e-5)


@pytest.mark.parametrize(
    ("edge", "cores"),
    [
        (PRIVATE_BATCH, 1),
        (PRIVATE_BATCH, 4),
        pytest.param(STAGED_BATCH, 1, marks=pytest.mark.long),
        (STAGED_BATCH, 4),
    ],
)
def test_rows_on_both_sides_of_a_batchs_size(db, edge, cores):
    lengths = [edge - 10, 10, 10, edge - 9, edge + 1]
    create_table(
        db, "edges", [(n, with_peak(size, size - 2, 54 - n)) for n, size in enumerate(lengths)]
    )
    db.execute(f"SET gpusdtw.max_cores = {cores}")
    expected = [(str(n), 4 - n, size - 2, size) for n, size in reversed(list(enumerate(lengths)))]
    assert search_peaks(db, "edges", k=10) == expected
    assert last_search(db)["samples"] == sum(lengths)


def test_ties_across_batches_go_by_key(db):
    db.execute("""
        CREATE TEMP TABLE flat AS
        SELECT (id * 7919) % 140000 AS id, '{1,1,1}'::real[] AS samples FROM generate_series(1, 140000) id
    """)
    assert [match[::2] for match in search(db, [5], "flat", k=5, normalization="none")] == [
        ("0", 1), ("0", 2), ("0", 3), ("1", 1), ("1", 2),
    ]  # fmt: skip


@gpu_in_long_tests
def test_more_queries_than_one_request_holds(db):
    count = 17000
    db.execute(f"""
        CREATE TEMP TABLE many AS SELECT id, ARRAY[id % 100] FROM generate_series(1, {count}) id;
        CREATE TEMP TABLE ramp AS SELECT array_agg(v) FROM generate_series(0, 99) v
    """)
    found = db.execute(
        "SELECT query_key, start_pos FROM sdtw_search_batch('many', 'ramp', normalization => 'none')"
    ).fetchall()
    assert found == sorted((str(n), n % 100 + 1) for n in range(1, count + 1))


@gpu_in_long_tests
@pytest.mark.parametrize(("k", "work_mem"), [(2, "4MB"), (1000, "64kB")])
def test_long_queries_in_a_small_table_are_searched_while_more_are_read(db, notices, k, work_mem):
    """These fill three requests. With little work_mem, each must wait for the one before."""
    points, levels = 62_500, range(44)
    db.execute(f"""
        SET work_mem = '{work_mem}';
        CREATE TEMP TABLE long_queries AS
            SELECT id::text, CASE WHEN id <> 20 THEN array_fill(id::real, '{{{points}}}') END
            FROM generate_series(0, {levels[-1]}) id;
        CREATE TEMP TABLE two_levels AS VALUES ('low', '{{-1}}'::real[]), ('high', '{{64}}')
    """)
    found = db.execute(f"""
        SELECT * FROM sdtw_search_batch(
            'long_queries', 'two_levels', {k}, normalization => 'none', metric => 'manhattan')
    """).fetchall()
    assert sorted(found) == sorted(
        (str(level), key, points * abs(level - value), 1, 1)
        for level in levels
        for key, value in [("low", -1), ("high", 64)]
        if level != 20
    )
    assert [severity for severity, message, _ in notices if "20" in message] == ["WARNING"]


def test_results_past_work_mem(db):
    create_table(db, "ramps", [(n, np.arange(n, 30000, 3)) for n in range(3)])
    db.execute("SET work_mem = '64kB'")
    expected = [(str(value % 3), value, value // 3 + 1, value // 3 + 1) for value in range(30000)]
    assert (
        search(db, [0], "ramps", normalization="none", metric="manhattan", k=20000)
        == expected[:20000]
    )
    assert (
        search(db, [0], "ramps", normalization="none", metric="manhattan", max_distance=1e9)
        == expected
    )


@pytest.mark.parametrize("name", CALLS)
def test_equal_bits_on_every_device(cluster, cpu, name):
    """The work is just enough for `auto` to choose the GPU, which by then has cached the rows."""
    create_walks(cpu, "walks", 4, 40000)
    create_walks(cpu, "shapes", 3, 130, seed=2)
    cpu.execute("SET gpusdtw.max_cores = 1")
    expected = call(cpu, name, "walks", "shapes")
    assert expected
    for device in ("cpu", "gpu", "gpu", "auto") if LONG else ("cpu", "gpu", "auto"):
        with cluster.connect(device, **{"gpusdtw.verify": device == "auto"}) as db:
            assert call(db, name, "walks", "shapes") == expected


@pytest.mark.parametrize("keys", ["abcdef", "fedcba", "ccbdba"])
@pytest.mark.parametrize("k", [1, 3])
@gpu_in_long_tests
def test_tied_windows_go_by_key_across_batches(db, device, keys, k):
    """A row's only perfect matches are its last two windows, so later rows must also be searched."""
    length = PRIVATE_BATCH // 2 if device == "cpu" else STAGED_BATCH // 3
    rows = [
        (key, np.append(np.full(length - n, np.nan), np.ones(40))) for n, key in enumerate(keys)
    ]
    create_table(db, "tied_windows", rows)
    expected = sorted(
        (key, 0, len(values) - back - 19, len(values) - back)
        for key, values in rows
        for back in (0, 20)
    )
    db.execute("SET gpusdtw.max_cores = 1")
    assert search(db, np.ones(20), "tied_windows", k=k, normalization="window") == expected[:k]
