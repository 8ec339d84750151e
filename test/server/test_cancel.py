"""Long searches end when they are cancelled, and leave nothing running."""

import concurrent.futures

import psycopg
import pytest
from calls import CALLS, call, create_walks
from cluster import REAL_GPU, wait_until

from bench.tables import one_row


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


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(("device", "cores"), [("cpu", 1), ("cpu", 4), ("gpu", 4)])
def test_statement_timeout(cluster, name, device, cores):
    with cluster.connect(device, statement_timeout=200, **{"gpusdtw.max_cores": cores}) as db:
        with pytest.raises(psycopg.errors.QueryCanceled):
            call(db, name, "long_rows", queries_for(device))
        db.execute("RESET statement_timeout")
        wait_until(lambda: progress(db) == [])
        assert one_row(db, "SELECT * FROM sdtw_match('{1,2}', '{3,4}')") == (0, 1, 2)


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
