"""Long searches end when they are cancelled, and leave nothing running."""

import concurrent.futures

import psycopg
import pytest
from calls import ALL_CALLS, BACKEND_CALLS, BY_FAMILY, call, create_walks
from cluster import REAL_GPU, wait_until

from bench.tables import last_search, one_row


@pytest.fixture(scope="module", autouse=True)
def slow_work(cluster):
    with cluster.connect() as db:
        create_walks(db, "long_rows", 10 if REAL_GPU else 2, 10_000_000 if REAL_GPU else 3_000_000)
        create_walks(db, "long_queries", 2, 65536)
        create_walks(db, "emulated_queries", 2, 512)


def queries_for(device):
    """The emulator would take a minute over one launch for the longest query."""
    return "emulated_queries" if device == "gpu" and not REAL_GPU else "long_queries"


def progress(db):
    return db.execute("SELECT pid, device, cells_running FROM gpusdtw_progress").fetchall()


def check_timeout(cluster, name, device, cores):
    with cluster.connect(device, statement_timeout=200, **{"gpusdtw.max_cores": cores}) as db:
        with pytest.raises(psycopg.errors.QueryCanceled):
            call(db, name, "long_rows", queries_for(device))
        db.execute("RESET statement_timeout")
        wait_until(lambda: progress(db) == [])
        assert one_row(db, "SELECT * FROM sdtw_match('{1,2}', '{3,4}')") == (0, 1, 2)


@pytest.mark.parametrize("name", ALL_CALLS)
def test_statement_timeout_on_one_core(cluster, name):
    check_timeout(cluster, name, "cpu", 1)


@pytest.mark.parametrize("name", [*BY_FAMILY, *BACKEND_CALLS])
def test_statement_timeout_with_the_service(cluster, name, device):
    check_timeout(cluster, name, device, 4)


@pytest.mark.parametrize("function", ["pg_cancel_backend", "pg_terminate_backend"])
def test_progress_shows_a_search_until_it_is_stopped(cluster, db, device, function):
    pid = db.info.backend_pid
    with cluster.connect() as watcher, concurrent.futures.ThreadPoolExecutor() as threads:
        running = threads.submit(call, db, "sdtw_search_batch", "long_rows", queries_for(device))
        wait_until(
            lambda: any(row[:2] == (pid, device) and row[2] > 0 for row in progress(watcher))
        )

        watcher.execute("SET ROLE pg_signal_backend")
        assert progress(watcher) == []
        watcher.execute("RESET ROLE")

        watcher.execute(f"SELECT {function}({pid})")
        assert isinstance(running.exception(), psycopg.OperationalError)
        wait_until(lambda: progress(watcher) == [])


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT sdtw_svg(samples[:65536], samples, 1, 3000000, NULL, 'zscore') FROM long_rows",
        "SELECT dtw_path(samples, samples) FROM long_rows",
        "SELECT series_sparkline(samples, n) FROM long_rows, generate_series(1, 999) n",
        "SELECT sum(cardinality(series_from_bytes(series_to_bytes(samples)))) FROM long_rows, generate_series(1, 999)",
        "SELECT sum(cardinality(series_smooth(samples, 65536 - n))) FROM long_rows, generate_series(1, 999) n",
        "SELECT sum(cardinality(series_fill(samples, n))) FROM long_rows, generate_series(1, 999) n",
        "SELECT sum(cardinality(series_trim(samples))) FROM long_rows, generate_series(1, 999)",
        "SELECT sum(cardinality(series_slice(samples, n, 3000000))) FROM long_rows, generate_series(1, 9999) n",
        "SELECT series_filter(l.samples, q.samples) FROM long_rows l, long_queries q",
        "SELECT cardinality(series_resample('{1,2}', 130000000 + n)) FROM generate_series(1, 99) n",
        "SELECT cardinality(series_cbf(130000000, n)) FROM generate_series(1, 99) n",
        "SELECT series_agg(n, n, 1) FROM (SELECT generate_series(1, 100000000)) AS s (n)",
    ],
)
def test_the_other_functions_time_out(cluster, statement):
    with cluster.connect(statement_timeout=100) as db, pytest.raises(psycopg.errors.QueryCanceled):
        db.execute(statement)


@pytest.mark.parametrize(
    "failure", [psycopg.errors.QueryCanceled, psycopg.errors.NumericValueOutOfRange]
)
def test_a_failed_cursor_does_not_disturb_the_next_search(db, device, failure):
    query = f"(SELECT samples FROM {queries_for(device)} LIMIT 1)"
    series = "samples" if failure is psycopg.errors.QueryCanceled else "samples || 1e20::real"
    with db.transaction():
        db.execute(
            f"""DECLARE c CURSOR FOR SELECT sdtw_agg(id, {series}, {query}, '{{"normalization": "none"}}') FROM long_rows"""
        )
        with pytest.raises(failure), db.transaction():
            if failure is psycopg.errors.QueryCanceled:
                db.execute("SET LOCAL statement_timeout = 300")
            db.execute("FETCH c")
        wait_until(lambda: all(row[2] == 0 for row in progress(db)))
        assert one_row(
            db,
            "SELECT * FROM sdtw_match('{1,2}', array_fill(0, '{2000000}') || '{1,2}', 1, 'none')",
        ) == (0, 2000001, 2000002)
        assert last_search(db)["device"] == device
