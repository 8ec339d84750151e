"""Searches of whole tables on the GPU."""

import concurrent.futures
import functools
import statistics
import time

import numpy as np

from bench import harness
from bench.harness import breakdown, connect, ecg_table, report, time_search
from bench.tables import Connection, last_search, one_row

PAPER_CELLS = 512 * 2000 * 100_000


def paper() -> None:
    """The sDTW paper's workload: 512 queries of 2,000 points in 100,000 samples."""
    statement = "SELECT * FROM sdtw_search_batch('paper_queries', 'paper_reference')"
    with connect() as db, connect("cpu") as cpu:
        db.execute("""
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


def check_against_cpu(db: Connection, table: str, points: int) -> None:
    query = harness.new_query(points)
    with connect("cpu") as cpu:
        assert harness.search(db, query, table) == harness.search(cpu, query, table)


def cached() -> None:
    """10,000 rows of 100,000 samples, searched before; a new 256-point query each time."""
    table = ecg_table(10_000, 100_000)
    with connect() as db:
        elapsed = time_search(db, table, 256, 15)
        report("k = 10", f"{elapsed:.1f} ms", f"{256e3 / elapsed:.0f} GCUPS; {breakdown(db)}")
        check_against_cpu(db, table, 256)


def empty_cache(db: Connection) -> None:
    for change in ("SET gpusdtw.cache_size = 0", "RESET gpusdtw.cache_size"):
        db.execute(f"ALTER SYSTEM {change}".encode())
        db.execute("SELECT pg_reload_conf()")
        time.sleep(0.1)
        db.execute(
            "SET gpusdtw.device = gpu; SELECT sdtw_match('{1}', '{1}'); RESET gpusdtw.device"
        )


def first() -> None:
    """The same table's first search, from shared buffers."""
    for storage in ("external", "lz4", "pglz"):
        table = ecg_table(10_000, 100_000, storage)
        with connect() as db:
            time_search(db, table, 256, 1)
            times = []
            for _ in range(3):
                empty_cache(db)
                times.append(
                    harness.timed(
                        functools.partial(harness.search, db, harness.new_query(256), table)
                    )
                )
                assert last_search(db)["cache_hits"] == 0
            report(storage, f"{statistics.median(times):.0f} ms", breakdown(db))


def short_rows() -> None:
    """1,000,000 rows of 256 samples, and a 64-point query."""
    table = ecg_table(1_000_000, 256)
    with connect() as db:
        report("k = 10", f"{time_search(db, table, 64):.1f} ms", breakdown(db))
        check_against_cpu(db, table, 64)


def searches_a_second(table: str, connections: int, seconds: float = 2) -> float:
    def client(db: Connection) -> int:
        count = 0
        while time.perf_counter() < began + seconds:
            assert harness.search(db, query, table) == expected
            count += 1
        return count

    query = harness.new_query(256)
    clients = [connect() for _ in range(connections)]
    with concurrent.futures.ThreadPoolExecutor(connections) as threads:
        expected, *_ = threads.map(lambda db: harness.search(db, query, table), clients)
        began = time.perf_counter()
        count = sum(threads.map(client, clients))
    rate = count / (time.perf_counter() - began)
    for db in clients:
        db.close()
    return rate


def users() -> None:
    """Connections that search the cached table at once."""
    table = ecg_table(10_000, 100_000)
    alone = searches_a_second(table, 1)
    together = searches_a_second(table, 32)
    report("1 connection", f"{alone:.1f} /s")
    report("32 connections, in all", f"{together:.1f} /s", f"{together / alone:.0%} of that")

    small = ecg_table(10, 100_000)
    with connect("gpu") as db, connect() as other, concurrent.futures.ThreadPoolExecutor() as pool:
        report("a search of 1,000,000 samples, alone", f"{time_search(db, small, 256):.1f} ms")
        long = pool.submit(
            harness.timed, lambda: harness.search(other, harness.new_query(8192), table)
        )
        time.sleep(0.1)
        beside = time_search(db, small, 256)
        assert not long.done()
        report(
            "the same, beside a long search",
            f"{beside:.1f} ms",
            f"which took {long.result():.0f} ms",
        )
