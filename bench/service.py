"""What the service adds to the GPU's kernels: batches of queries, many users, and the choice of device."""

import concurrent.futures
import contextlib
import functools
import time

import numpy as np

from bench import harness, search, signals
from bench.harness import breakdown, connect, report
from bench.tables import Connection, one_row

PAPER_CELLS = 512 * 2000 * 100_000


def paper() -> None:
    """The sDTW paper's workload: 512 queries of 2,000 points in 100,000 samples."""
    statement = "SELECT * FROM sdtw_search_batch('paper_queries', 'paper_reference', normalization => 'zscore')"
    with connect() as db, connect("cpu") as cpu:
        db.execute("""
            DROP TABLE IF EXISTS paper_queries, paper_reference;
            CREATE TABLE paper_queries AS
                SELECT id, series_cbf(2000, id) AS samples FROM generate_series(1, 512) AS id;
            CREATE TABLE paper_reference AS SELECT 0 AS id, series_cbf(100000, 0) AS samples
        """)
        elapsed = harness.median_ms(lambda: db.execute(statement).fetchall(), 15)
        report(
            "with offsets",
            f"{elapsed:.1f} ms",
            f"{PAPER_CELLS / elapsed / 1e6:.0f} GCUPS; {breakdown(db)}",
        )
        found = db.execute(statement).fetchall()
        assert found == cpu.execute(statement).fetchall()
        query, series = one_row(db, "SELECT series_cbf(2000, 1), series_cbf(100000, 0)")
        harness.check_distance(np.array(query, np.float32), np.array(series, np.float32), found[0])


def searches_a_second(work: search.Work, connections: int, seconds: float = 2) -> float:
    def client(db: Connection) -> int:
        count = 0
        while time.perf_counter() < began + seconds:
            number = count % len(work.queries)
            assert work.run(db, work.queries[number]) == expected[number]
            count += 1
        return count

    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(connect()) for _ in range(connections)]
        expected = [work.run(clients[0], query) for query in work.queries]
        with concurrent.futures.ThreadPoolExecutor(connections) as threads:
            list(threads.map(lambda db: work.run(db, work.queries[0]), clients))
            began = time.perf_counter()
            return sum(threads.map(client, clients)) / (time.perf_counter() - began)


def users() -> None:
    """Connections that search 10^9 cached ECG samples at once."""
    large, small = search.work_on(search.BILLION), search.work_on(search.Table(signals.ecg, 10))
    search.load(large.table)
    search.load(small.table)
    alone, together = searches_a_second(large, 1), searches_a_second(large, 32)
    report("1 connection", f"{alone:.1f} /s")
    report("32 connections, in all", f"{together:.1f} /s", f"{together / alone:.0%} of that")

    long_search = large._replace(normalization="zscore").run
    with connect("gpu") as db, connect() as other, concurrent.futures.ThreadPoolExecutor() as pool:
        small_search = functools.partial(small.run, db, small.queries[0])
        report("a search of 1,000,000 samples, alone", f"{harness.median_ms(small_search):.1f} ms")
        long = pool.submit(harness.timed, lambda: long_search(other, signals.noise(0, 8192)))
        time.sleep(0.1)
        beside = harness.median_ms(small_search)
        assert not long.done()
        report(
            "the same, beside a long search",
            f"{beside:.1f} ms",
            f"which took {long.result():.0f} ms",
        )


def auto() -> None:
    """`auto` beside `cpu` and `gpu`, for 256 points in ECG tables of growing size."""
    sizes = [(1, 1000), (1, 10_000), (1, 100_000), (10, 100_000), (100, 100_000)]
    with connect() as db, connect("cpu") as cpu, connect("gpu") as gpu:
        for rows, length in sizes:
            work = search.work_on(search.Table(signals.ecg, rows, length))
            search.measure(search.load(work.table), work, db, {"cpu": cpu, "gpu": gpu})
