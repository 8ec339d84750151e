"""Pruned searches, beside version 0.1.0, which computes every cell and must give the same rows."""

import contextlib
import functools
import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bench import harness, released
from bench.gpu_search import empty_cache
from bench.harness import CORES, Matches, Signal, connect, report
from bench.heartbeats import RECORDS
from bench.tables import DATA, Connection, create_table, last_search, read_ecg

POINTS = 256
LENGTH = 100_000
NORMALIZATIONS = ["none", "zscore", "sliding"]

# Queries come from every third record, and tables from the others.
QUERY_RECORDS = RECORDS[::3]
TABLE_RECORDS = [record for record in RECORDS if record not in QUERY_RECORDS]

Statement = tuple[str, list[list[float]]]


class Times(NamedTuple):
    """In ms: what the client waited, the backend's CPU time, and the time in kernels."""

    wall: float
    cpu: float
    kernel: float


Pairs = list[tuple[Times, Times]]


def why_not_run(benchmark: Callable[[], None]) -> str | None:
    if benchmark in ON_REAL_RECORDS and not DATA.is_dir():
        return "the public data sets are missing"
    if benchmark.__module__ == __name__ and released.checkout("optimized") is None:
        return released.WHY_MISSING
    return None


@functools.cache
def record(key: int) -> Signal:
    return read_ecg(TABLE_RECORDS[key])


def stretch(key: int) -> Signal:
    """The first 48 do not overlap. Later ones repeat the records, with noise of two ADC units."""
    turn, samples = key // len(TABLE_RECORDS), record(key % len(TABLE_RECORDS))
    if (turn + 1) * LENGTH <= len(samples):
        return samples[turn * LENGTH : (turn + 1) * LENGTH]
    random = np.random.default_rng(key)
    start = random.integers(len(samples) - LENGTH)
    return samples[start : start + LENGTH] + (2 * random.standard_normal(LENGTH, "f")).round()


def noise(key: int, length: int = LENGTH) -> Signal:
    return np.random.default_rng([key, length]).standard_normal(length, np.float32)


def constant(key: int, length: int = LENGTH) -> Signal:
    return np.full(length, 1, np.float32)


def ramp(key: int, length: int = LENGTH) -> Signal:
    return np.arange(key, key + length, dtype=np.float32)


def walk(key: int, length: int = LENGTH) -> Signal:
    return noise(key, length).cumsum()


def hosts() -> list[str]:
    return [released.host(), os.environ["PGHOST"]]


@functools.cache
def table(row: Callable[[int], Signal], rows: int) -> str:
    """Loads it into both clusters on first use, and returns its name."""
    name = f"{row.__name__}_{rows}"
    if row in (record, stretch):
        for key in range(len(TABLE_RECORDS)):
            record(key)  # once, before the loaders fork
    for host in hosts():
        harness.load_table(name, row, rows, host=host)
    return name


@functools.cache
def ecg_queries() -> list[Signal]:
    random = np.random.default_rng(1)
    return [
        samples[start : start + POINTS]
        for samples in map(read_ecg, QUERY_RECORDS)
        for start in random.integers(len(samples) - POINTS, size=5)
    ]


def searches(
    queries: Sequence[Signal], source: str, normalization: str = "zscore", k: int = 10
) -> list[Statement]:
    options = f"k => {k}, normalization => '{normalization}'"
    statement = f"SELECT * FROM sdtw_search(%b::float8[], '{source}', {options})"
    return [(statement, [query.tolist()]) for query in queries]


@contextlib.contextmanager
def both(device: str, cores: int = CORES) -> Iterator[list[Connection]]:
    """Connections to version 0.1.0 and to this one."""
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(connect(device, cores, host)) for host in hosts()]


def run(db: Connection, statement: Statement) -> tuple[Times, Matches]:
    cursor = db.cursor(binary=True)
    began = harness.cpu_ms(db)
    wall = harness.timed(lambda: cursor.execute(statement[0].encode(), statement[1]))
    cpu = harness.cpu_ms(db) - began
    return Times(wall, cpu, last_search(db)["kernel_ms"]), cursor.fetchall()


def compare(
    dbs: Sequence[Connection],
    statements: Sequence[Statement],
    repeats: int = 1,
    before: Callable[[Connection], None] = lambda db: None,
) -> Pairs:
    """Each statement's median times on two connections, which take turns, after a warm-up."""
    for db in dbs:
        run(db, statements[-1])
    pairs = []
    for statement in statements:
        times, rows = [], []
        for db in list(dbs) * repeats:
            before(db)
            elapsed, found = run(db, statement)
            times.append(elapsed)
            rows.append(found)
        assert rows[0] and all(found == rows[0] for found in rows), statement[0]
        old, new = (Times(*np.median(times[side::2], axis=0)) for side in (0, 1))
        pairs.append((old, new))
    return pairs


def report_pairs(work: str, pairs: Pairs, clock: str = "wall", other: str = "0.1.0") -> None:
    """The geometric means, and the least speed-up and the longest time of any statement."""
    old, new = ([getattr(pair[side], clock) for pair in pairs] for side in (0, 1))
    old_mean, new_mean = statistics.geometric_mean(old), statistics.geometric_mean(new)
    report(
        work,
        f"{new_mean:.1f} ms",
        f"{other}: {old_mean:.1f} ms; {old_mean / new_mean:.2f} times as fast; "
        f"at worst {min(np.divide(old, new)):.2f} times, and {max(new):.1f} ms",
    )


def pruned_one_core() -> None:
    """20 queries in eight other ECG records, stored uncompressed; the CPU time of one core."""
    source = table(record, len(TABLE_RECORDS))
    with both("cpu", 1) as dbs:
        for normalization in NORMALIZATIONS:
            pairs = compare(dbs, searches(ecg_queries(), source, normalization))
            report_pairs(f"'{normalization}'", pairs, "cpu")


def compare_awkward(device: str, cores: int, rows: int, clock: str) -> None:
    kinds = [noise, constant, ramp, walk]
    queries = [kind(0, POINTS) for kind in kinds]
    with both(device, cores) as dbs:
        for kind in kinds:
            for normalization in NORMALIZATIONS:
                pairs = compare(dbs, searches(queries, table(kind, rows), normalization), 7)
                report_pairs(f"{kind.__name__}, '{normalization}'", pairs, clock)


def awkward_one_core() -> None:
    """Noise, constants, ramps and random walks: a query of each kind in 1,000,000 samples."""
    compare_awkward("cpu", 1, 10, "cpu")


def awkward_on_gpu() -> None:
    """The same in 100,000,000 samples, cached on the GPU."""
    compare_awkward("gpu", CORES, 1000, "wall")


def limited() -> None:
    """Limited warping beside free, for a 256-point query in noise, where nothing can be pruned."""
    for device, rows in [("cpu", 40)] + ([("gpu", 1000)] if harness.gpu_name() else []):
        ((free, query),) = searches([noise(0, POINTS)], table(noise, rows))
        statements = [(free, query), (free.replace("k =>", "warping => 'limited', k =>"), query)]
        with connect(device, 1) as db:
            times = [[run(db, each)[0].kernel for each in statements] for _ in range(7)]
        free_ms, limited_ms = np.median(times, axis=0)
        report(
            f"{device}, one reader, {rows * LENGTH:,} samples, the time in kernels",
            f"{limited_ms:.1f} ms",
            f"{free_ms / limited_ms:.0%} of free warping's rate",
        )


def pruned_cached() -> None:
    """20 queries in 10,000 rows of 100,000 samples from other ECG records, searched before."""
    source = table(stretch, 10_000)
    with both("gpu") as dbs, both("gpu", 1) as single_readers:
        for normalization in NORMALIZATIONS:
            statements = searches(ecg_queries(), source, normalization)
            report_pairs(f"'{normalization}'", compare(dbs, statements))
            pairs = compare(single_readers, statements)
            assert all(last_search(db)["readers"] == 1 for db in single_readers)
            report_pairs("  with one reader", pairs)
            report_pairs("  with one reader, the time in kernels", pairs, "kernel")


def pruned_first() -> None:
    """The same table's first search, from shared buffers."""
    statements = searches(ecg_queries(), table(stretch, 10_000))
    with both("auto") as dbs:
        report_pairs("'zscore'", compare(dbs, statements, before=empty_cache))
        assert all(last_search(db)["cache_hits"] == 0 for db in dbs)


def pruned_paper() -> None:
    """512 queries of 2,000 points in 100,000 samples: the sDTW paper's data, and random walks."""
    with both("auto") as dbs:
        for db in dbs:
            db.execute("""
                CREATE TABLE cbf_queries AS
                    SELECT id, series_cbf(2000, id) AS samples FROM generate_series(1, 512) AS id;
                CREATE TABLE cbf_reference AS SELECT 0 AS id, series_cbf(100000, 0) AS samples
            """)
            create_table(db, "walk_queries", ((key, walk(key, 2000)) for key in range(512)))
            create_table(db, "walk_reference", [(0, walk(0))])
        for work, data in [("cylinder-bell-funnel", "cbf"), ("random walks", "walk")]:
            statement = f"SELECT * FROM sdtw_search_batch('{data}_queries', '{data}_reference')"
            pairs = compare(dbs, [(statement, [])], 7)
            report_pairs(work, pairs)
            report_pairs("  the time in kernels", pairs, "kernel")


def pruned_many() -> None:
    """k = 10,000 for 20 queries, in 4,000,000 samples of other ECG records."""
    statements = searches(ecg_queries(), table(stretch, 40), k=10_000)
    with both("gpu") as dbs, connect("cpu") as cpu:
        report_pairs("on the GPU", compare(dbs, statements))
        pairs = compare([cpu, dbs[1]], statements[::5])
        report_pairs("four of them, beside this version on the CPU", pairs, other=f"{CORES} cores")


ON_REAL_RECORDS = [pruned_one_core, pruned_cached, pruned_first, pruned_many]
