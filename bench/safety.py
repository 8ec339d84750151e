"""How soon a cancel takes effect, and whether memory stays flat."""

import concurrent.futures
import time

import psycopg

from bench import harness
from bench.harness import connect, ecg_table, megabytes, report
from bench.tables import Connection, one_row

QUERY = "series_cbf(65536, 1)"
FREE = "normalization => 'zscore'"

# Each runs for at least a second, on the table {0}.
STATEMENTS = {
    "sdtw_search, zscore": f"SELECT * FROM sdtw_search({QUERY}, '{{0}}', {FREE})",
    "sdtw_search, sliding": f"SELECT * FROM sdtw_search({QUERY}, '{{0}}', normalization => 'sliding')",
    "sdtw_search, window": f"SELECT * FROM sdtw_search({QUERY}, '{{0}}', normalization => 'window')",
    "sdtw_search, every match": f"SELECT count(*) FROM sdtw_search(ARRAY[1], '{{0}}', max_distance => 9, {FREE})",
    "sdtw_search_batch": f"SELECT * FROM sdtw_search_batch('cancel_queries', '{{0}}', {FREE})",
    "sdtw_search_samples": f"SELECT * FROM sdtw_search_samples({QUERY}, 'cancel_samples', 'value', 'at', {FREE})",
    "sdtw_match": f"SELECT sdtw_match({QUERY}, samples, {FREE}) FROM {{0}}",
    "sdtw_agg": f"SELECT sdtw_agg(id, samples, {QUERY}, jsonb_build_object('normalization', 'zscore')) FROM {{0}}",
    "dtw_distance": f"SELECT dtw_distance({QUERY}, samples) FROM {{0}}",
    "dtw_path": f"SELECT dtw_path({QUERY}, samples) FROM {{0}}",
    "dtw_search": f"SELECT * FROM dtw_search({QUERY}, '{{0}}')",
    "dtw_classify": "SELECT * FROM dtw_classify('cancel_queries', '{0}', 'id')",
    "dtw_kmeans": "SELECT size FROM dtw_kmeans('cancel_queries', 3)",
    "dtw_average": "SELECT dtw_average(samples) FROM {0}",
    "epsilon_join": "SELECT count(*) FROM epsilon_join('cancel_points', 9)",
    "epsilon_counts": "SELECT count(*) FROM epsilon_counts('cancel_points', 9)",
    "series_agg": "SELECT series_agg(at, value, 1) FROM cancel_samples",
    "series_smooth": "SELECT sum(cardinality(series_smooth(samples, 65536 - n))) FROM {0}, generate_series(1, 99) n",
    "series_filter": f"SELECT series_filter(samples, {QUERY}) FROM {{0}}",
    "series_znorm": "SELECT sum(cardinality(series_znorm(samples))) FROM {0}, generate_series(1, 99)",
    "series_resample": "SELECT cardinality(series_resample(samples, 130000000)) FROM {0}",
    "series_cbf": "SELECT cardinality(series_cbf(130000000, 1))",
}


def time_cancel(db: Connection, statement: str, delay: float) -> float:
    with concurrent.futures.ThreadPoolExecutor() as threads:
        running = threads.submit(db.execute, statement.encode())
        time.sleep(delay)
        began = time.perf_counter()
        db.cancel()
        assert isinstance(running.exception(), psycopg.errors.QueryCanceled), statement
        return 1000 * (time.perf_counter() - began)


def cancel() -> None:
    """The longest wait after a cancel at three moments, in 4 rows of 10,000,000 samples."""
    table = ecg_table(4, 10_000_000)
    with connect() as db:
        db.execute(
            f"""
            CREATE TABLE cancel_queries AS SELECT n, series_cbf(2000, n) FROM generate_series(1, 500) n;
            CREATE TABLE cancel_points AS SELECT n, series_cbf(8, n) FROM generate_series(1, 500000) n;
            CREATE VIEW cancel_samples AS
                SELECT generate_series(1, 10000000) AS at, unnest(samples) AS value FROM {table}
        """.encode()
        )
    for cores in (1, harness.CORES):
        with connect("cpu", cores) as db:
            waits = {
                name: max(
                    time_cancel(db, statement.format(table), delay) for delay in (0.03, 0.2, 0.6)
                )
                for name, statement in STATEMENTS.items()
            }
        slowest = max(waits, key=lambda name: waits[name])
        report(f"{len(waits)} calls, max_cores = {cores}", f"{waits[slowest]:.0f} ms", slowest)


def leaks() -> None:
    """Private memory after 10,000 and after 100,000 searches, each its own statement."""
    table = ecg_table(2, 1000)
    query, options = harness.new_query(8), "k => 1, normalization => 'zscore'"
    with connect("gpu" if harness.gpu_name() else "cpu") as db:
        processes = {"backend": db.info.backend_pid, "service": harness.service_pid()}
        expected = harness.search(db, query, table, options)
        sizes = []
        for count in (10_000, 90_000):
            for _ in range(count):
                assert harness.search(db, query, table, options) == expected
            sizes.append({name: megabytes(pid) for name, pid in processes.items()})
        (device,) = one_row(db, "SELECT device FROM gpusdtw_last_search()")
    for name in processes:
        report(
            f"{name}, searching on the {device}",
            f"{sizes[1][name]:.1f} MB",
            f"from {sizes[0][name]:.1f} MB",
        )
