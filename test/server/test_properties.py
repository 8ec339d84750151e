"""Seeded cases against the plain reference, and the edges of batches."""

import numpy as np
import pytest
import reference
from calls import CALLS, call, create_walks, near, search, search_peaks, with_peak

from bench.tables import create_table, last_search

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


def test_zscore_is_near_float64(db):
    for seed in range(20):
        random = np.random.default_rng(seed)
        rows = [(key, 1e4 * key + random.normal(size=200).astype(np.float32)) for key in range(3)]
        query = random.normal(size=random.integers(5, 30))
        create_table(db, "cases", rows)
        expected = reference.search(query, rows, k=3)
        assert search(db, query, "cases", k=3) == near(expected)


@pytest.mark.parametrize("edge", [PRIVATE_BATCH, STAGED_BATCH])
@pytest.mark.parametrize("cores", [1, 4])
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
    create_walks(cpu, "walks", 6, 40000)
    create_walks(cpu, "shapes", 3, 130, seed=2)
    cpu.execute("SET gpusdtw.max_cores = 1")
    expected = call(cpu, name, "walks", "shapes")
    assert len(expected) >= 6
    for device in ("cpu", "gpu", "gpu", "auto"):
        with cluster.connect(device, **{"gpusdtw.verify": device == "auto"}) as db:
            assert call(db, name, "walks", "shapes") == expected
