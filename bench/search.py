"""sdtw_search on real ECG and on other kinds of signal: a geometric mean over queries, and the worst.

GPUSDTW_BASELINE names the socket directory of a second throwaway server, such as one with another
build. It gets the same tables and statements, in turns with this one, and must give the same rows.
GPUSDTW_BENCH_SCALE multiplies the rows of each table, and GPUSDTW_BENCH_QUERIES replaces the 20 queries.
"""

import contextlib
import functools
import os
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bench import harness, reference, signals
from bench.harness import CORES, Matches, Signal, connect, report
from bench.signals import LENGTH, Kind, constant, ecg, noise, ramp, sensor, walk
from bench.tables import Connection, last_search, one_row

BASELINE = os.environ.get("GPUSDTW_BASELINE")
SCALE = float(os.environ.get("GPUSDTW_BENCH_SCALE", 1))
QUERIES = int(os.environ.get("GPUSDTW_BENCH_QUERIES", 20))

POINTS = 256
OTHER_NORMALIZATIONS = ["none", "zscore", "sliding"]

# A quick search runs again, so that its median is steady.
MOST_REPEATS = 5
ENOUGH_MS = 40


class Table(NamedTuple):
    kind: Kind
    full_rows: int
    length: int = LENGTH

    @property
    def rows(self) -> int:
        return max(1, round(self.full_rows * SCALE))

    @property
    def name(self) -> str:
        return f"{self.kind.__name__}_{self.rows}_{self.length}"


class Work(NamedTuple):
    table: Table
    queries: Sequence[Signal]
    normalization: str = "window"
    k: int = 10

    def run(self, db: Connection, query: Signal) -> Matches:
        options = f"k => {self.k}, normalization => '{self.normalization}'"
        return harness.search(db, query, self.table.name, options)


BILLION = Table(ecg, 10_000)
RECORDS = Table(ecg, 8, 650_000)


def work_on(table: Table, points: int = POINTS, normalization: str = "window") -> Work:
    return Work(table, signals.queries(table.kind, points, QUERIES), normalization)


def load(table: Table, host: str | None = None) -> str:
    """A server that outlives a run keeps the table for the next one. Returns its name."""
    with connect(host=host) as db:
        db.execute("CREATE EXTENSION IF NOT EXISTS gpusdtw")
        exists = one_row(db, "SELECT to_regclass(%s)", table.name) != (None,)
        if exists and one_row(db, f"SELECT count(*) FROM {table.name}") == (table.rows,):
            return table.name
    table.kind(0)  # reads any records once, before the loaders fork
    row = functools.partial(table.kind, length=table.length)
    elapsed = harness.timed(lambda: harness.load_table(table.name, row, table.rows, host=host))
    report(f"(loaded {table.name}{' into the baseline' if host else ''})", f"{elapsed / 1e3:.1f} s")
    return table.name


def check_in_float64(work: Work, query: Signal, found: Matches) -> None:
    best = found[:10]
    windows = [work.table.kind(int(key), work.table.length)[a - 1 : b] for key, _, a, b in best]
    expected = reference.window_distances(query, np.array(windows), work.normalization)
    np.testing.assert_allclose([match[1] for match in best], expected, rtol=1e-4, atol=1e-3)


def time_query(
    db: Connection, work: Work, query: Signal, before: Callable[[Connection], None] | None
) -> tuple[float, Matches]:
    """On one core it is the backend's CPU time, which other load on the machine disturbs less."""
    settings = "SELECT current_setting('gpusdtw.device'), current_setting('gpusdtw.max_cores')"
    on_one_core = one_row(db, settings) == ("cpu", "1")

    def clock() -> float:
        return harness.cpu_ms(db) if on_one_core else 1000 * time.perf_counter()

    times: list[float] = []
    while len(times) < MOST_REPEATS and sum(times) < ENOUGH_MS:
        if before is not None:
            before(db)
        began = clock()
        found = work.run(db, query)
        times.append(clock() - began)
    return statistics.median(times), found


def measure(
    title: str,
    work: Work,
    db: Connection,
    others: dict[str, Connection],
    before: Callable[[Connection], None] | None = None,
) -> None:
    """Reports the times of `db` beside those of the others, which take turns with it."""
    dbs = [db, *others.values()]
    found, *_ = [work.run(each, work.queries[0]) for each in dbs]
    if work.normalization in ("window", "shape"):
        check_in_float64(work, work.queries[0], found)

    rows, searches = [], []
    for number, query in enumerate(work.queries):
        times, answers = zip(*(time_query(each, work, query, before) for each in dbs), strict=True)
        assert answers[0] and all(answer == answers[0] for answer in answers), (title, number)
        rows.append(times)
        searches.append(last_search(db))

    ours, *theirs = np.array(rows).T
    mean, last = statistics.geometric_mean(ours), searches[-1]
    report(
        title,
        f"{mean:.1f} ms",
        f"worst {ours.max():.1f} (query {ours.argmax()}); {last['readers']} readers, "
        f"{last['cache_hits'] / last['rows']:.0%} cached, "
        f"median in kernels {statistics.median(each['kernel_ms'] for each in searches):.1f}",
    )
    for name, other in zip(others, theirs, strict=True):
        other_mean, gains = statistics.geometric_mean(other), other / ours
        report(
            f"  {name}",
            f"{other_mean:.1f} ms",
            f"worst {other.max():.1f}; speed-up {other_mean / mean:.2f}, "
            f"least {gains.min():.2f} (query {gains.argmin()})",
        )


def beside_baseline(
    work: Work, device: str, cores: int = CORES, before: Callable[[Connection], None] | None = None
) -> None:
    title = f"{work.table.name}, {len(work.queries[0])} points, '{work.normalization}'"
    load(work.table)
    with contextlib.ExitStack() as stack:
        others = {}
        if BASELINE:
            load(work.table, BASELINE)
            others["the baseline"] = stack.enter_context(connect(device, cores, BASELINE))
        measure(title, work, stack.enter_context(connect(device, cores)), others, before)


def awkward(device: str, cores: int, rows: int) -> None:
    """Most of the queries are unlike the table, so that its windows tie or nearly tie."""
    count = max(1, (QUERIES - 2) // 3)
    queries = [
        query for kind in (ecg, noise, walk) for query in signals.queries(kind, POINTS, count)
    ]
    queries += [constant(0, POINTS), ramp(0, POINTS)]
    for kind in (noise, constant, ramp):
        beside_baseline(Work(Table(kind, rows), queries), device, cores)


def empty_cache(db: Connection) -> None:
    for change in ("SET gpusdtw.cache_size = 0", "RESET gpusdtw.cache_size"):
        db.execute(f"ALTER SYSTEM {change}".encode())
        db.execute("SELECT pg_reload_conf()")
        time.sleep(0.1)
        db.execute("SELECT sdtw_match('{1}', '{1}', normalization => 'none')")


def gpu_256() -> None:
    """256 points in 10^9 ECG samples, cached on the GPU."""
    beside_baseline(work_on(BILLION), "gpu")


def gpu_64() -> None:
    """64 points in the same."""
    beside_baseline(work_on(BILLION, 64), "gpu")


def gpu_shape() -> None:
    """1,024 and 4,096 points in the same, under 'shape'. The CPU checks a query of each."""
    load(BILLION)
    with connect("gpu") as db, connect("cpu") as cpu:
        for points in (1024, 4096):
            work = work_on(BILLION, points, "shape")
            measure(f"{BILLION.name}, {points} points, 'shape'", work, db, {})
            assert work.run(db, work.queries[0]) == work.run(cpu, work.queries[0])


def gpu_others() -> None:
    """256 points in the same, under the other normalizations."""
    for normalization in OTHER_NORMALIZATIONS:
        beside_baseline(work_on(BILLION, POINTS, normalization), "gpu")


def gpu_first() -> None:
    """The first search of the same, from shared buffers, for a quarter of the queries."""
    work = work_on(BILLION)
    beside_baseline(work._replace(queries=work.queries[::4]), "gpu", before=empty_cache)


def gpu_many() -> None:
    """k = 10,000 in 4,000,000 ECG samples, for a quarter of the queries."""
    for normalization in ("window", "zscore"):
        work = work_on(Table(ecg, 40), POINTS, normalization)
        beside_baseline(work._replace(queries=work.queries[::4], k=10_000), "gpu")


def gpu_walk() -> None:
    """256 points in 10^8 cached samples of random walks."""
    beside_baseline(work_on(Table(walk, 1000)), "gpu")


def gpu_sensor() -> None:
    """The same for a slow, noisy sensor."""
    beside_baseline(work_on(Table(sensor, 1000)), "gpu")


def gpu_awkward() -> None:
    """Queries of five kinds in 30,000,000 cached samples of noise, of constants and of ramps."""
    awkward("gpu", CORES, 300)


def cores_default() -> None:
    """256 points in 10^9 ECG samples, on all cores, with PostgreSQL's default number of workers."""
    beside_baseline(work_on(BILLION), "cpu")


def cores_all() -> None:
    """The same with a worker for each core, and a fifth of its queries beside one core."""
    with connect("cpu") as db, connect("cpu", 1) as one_core:
        if int(one_row(db, "SHOW max_worker_processes")[0]) <= CORES:
            raise harness.Skipped(f"max_worker_processes is not above {CORES}")
        db.execute(f"SET max_parallel_workers = {CORES}".encode())
        work = work_on(BILLION)
        measure(load(BILLION), work, db, {})
        measure("a fifth", work._replace(queries=work.queries[::5]), db, {"one core": one_core})


def cores_short_rows() -> None:
    """64 points in 200,000 ECG rows of 256 samples, on all cores beside one."""
    work = work_on(Table(ecg, 200_000, 256), 64)
    with connect("cpu") as db, connect("cpu", 1) as one_core:
        measure(load(work.table), work, db, {"one core": one_core})


def core_256() -> None:
    """256 points in eight ECG records, 5,200,000 samples stored uncompressed, on one core."""
    beside_baseline(work_on(RECORDS), "cpu", 1)


def core_64() -> None:
    """64 points in the same."""
    beside_baseline(work_on(RECORDS, 64), "cpu", 1)


def core_1024() -> None:
    """1,024 points in the same, under 'window'."""
    beside_baseline(work_on(RECORDS, 1024), "cpu", 1)


def core_others() -> None:
    """256 points in the same, under the other normalizations."""
    for normalization in OTHER_NORMALIZATIONS:
        beside_baseline(work_on(RECORDS, POINTS, normalization), "cpu", 1)


def core_walk() -> None:
    """256 points in 5,000,000 samples of random walks, on one core."""
    beside_baseline(work_on(Table(walk, 50)), "cpu", 1)


def core_sensor() -> None:
    """The same in 2,000,000 samples of a slow, noisy sensor."""
    beside_baseline(work_on(Table(sensor, 20)), "cpu", 1)


def core_awkward() -> None:
    """Queries of five kinds in 300,000 samples of noise, of constants and of ramps, on one core."""
    awkward("cpu", 1, 3)


def unpruned() -> None:
    """256 points in 1,200,000 ECG samples on one core, beside gpusdtw.enable_pruning = off."""
    table = Table(ecg, 12)
    with connect("cpu", 1) as db, connect("cpu", 1) as dense:
        dense.execute("LOAD 'gpusdtw'; SET gpusdtw.enable_pruning = off")
        for normalization in ["window", *OTHER_NORMALIZATIONS]:
            work = work_on(table, POINTS, normalization)
            measure(f"{load(table)}, '{normalization}'", work, db, {"without pruning": dense})
