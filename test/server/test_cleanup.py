"""However a search ends, nothing of it stays in the backend or the service."""

import concurrent.futures
import contextlib
import os
import signal
from pathlib import Path

import psycopg
import pytest
from calls import BY_FAMILY, call, create_walks
from cluster import EMULATOR, Cluster, wait_until

from bench.tables import one_row

ENDINGS = {
    "cancel": "SELECT pg_cancel_backend({pid})",
    "terminate": "SELECT pg_terminate_backend({pid})",
    "drop database": "DROP DATABASE doomed WITH (FORCE)",
}


@pytest.fixture(scope="module")
def own():
    with Cluster(EMULATOR) as cluster:
        with cluster.connect() as db:
            create_walks(db, "walks", 4, 400_000)
            create_walks(db, "shapes", 1, 200)
            db.execute("CREATE TABLE tiny AS TABLE shapes")
        yield cluster


def holdings(pid):
    """The sockets and staging buffers that a process has open, and those that it has mapped."""
    links = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.append(os.readlink(descriptor))
    return (
        sum(link.startswith("socket:") for link in links),
        sum("memfd:gpusdtw" in link for link in links),
        "memfd:gpusdtw" in Path(f"/proc/{pid}/maps").read_text(),
    )


def check_service_is_idle(cluster, watcher):
    """Only its listening socket is left, and the two buffers that one search needs, to lend again."""
    wait_until(lambda: holdings(cluster.service_pid())[0] == 1)
    assert holdings(cluster.service_pid())[1] <= 2

    # A slab that was still held would stay.
    with cluster.configured("gpusdtw.cache_size", "0"), cluster.connect("gpu") as db:
        db.execute("SELECT sdtw_match('{1}', '{1}')")
        assert one_row(watcher, "SELECT sum(cache_bytes) FROM gpusdtw_devices") == (0,)


def start_search(threads, db, watcher, name):
    running = threads.submit(call, db, name, "walks", "shapes")
    wait_until(lambda: one_row(watcher, "SELECT sum(cells_running) FROM gpusdtw_progress")[0])
    return running


def check_ending(own, name, ending):
    with own.connect(dbname="template1") as admin:
        if ending == "drop database":
            admin.execute("CREATE DATABASE doomed TEMPLATE postgres")
        database = "doomed" if ending == "drop database" else "postgres"
        with own.connect() as watcher, own.connect("gpu", dbname=database) as db:
            pid = db.info.backend_pid
            before = holdings(pid)
            with concurrent.futures.ThreadPoolExecutor() as threads:
                running = start_search(threads, db, watcher, name)
                admin.execute(ENDINGS[ending].format(pid=pid))
                assert isinstance(running.exception(), psycopg.OperationalError)
            if ending == "cancel":
                db.execute("SELECT 1")
                assert holdings(pid) == before
            check_service_is_idle(own, watcher)


@pytest.mark.parametrize("name", BY_FAMILY)
@pytest.mark.parametrize(
    "ending", ["cancel", "terminate", pytest.param("drop database", marks=pytest.mark.long)]
)
def test_after_another_session_ends_it(own, name, ending):
    check_ending(own, name, ending)


def test_after_its_database_is_dropped(own):
    """That terminates the backend too, so only the long tests try it on every function."""
    check_ending(own, "sdtw_search", "drop database")


@pytest.mark.parametrize("name", BY_FAMILY)
def test_after_a_timeout_in_a_subtransaction(own, name):
    with own.connect("gpu") as db, db.transaction():
        before = holdings(db.info.backend_pid)
        with pytest.raises(psycopg.errors.QueryCanceled), db.transaction():
            db.execute("SET LOCAL statement_timeout = 100")
            call(db, name, "walks", "shapes")
        assert holdings(db.info.backend_pid) == before
        check_service_is_idle(own, db)


def test_after_errors_in_subtransactions(own):
    with own.connect("gpu") as db, db.transaction():
        before = holdings(db.info.backend_pid)
        for _ in range(20):
            with pytest.raises(psycopg.errors.DivisionByZero), db.transaction():
                db.execute(
                    "SELECT sdtw_agg(1 / (3 - n), samples, '{1}') FROM tiny, generate_series(1, 3) n"
                )
            assert holdings(db.info.backend_pid) == before
            wait_until(lambda: holdings(own.service_pid())[0] == 1)
        check_service_is_idle(own, db)


@pytest.mark.parametrize(
    "ending", ["smart", "fast", "immediate", "backend crash", "postmaster killed"]
)
def test_no_service_outlives_its_server(ending):
    with Cluster(EMULATOR) as cluster:
        with cluster.connect("gpu") as db:
            db.execute("SELECT sdtw_match('{1}', '{1}')")
            service = cluster.service_pid()
            assert service is not None
            cluster.may_crash = True
            if ending == "backend crash":
                os.kill(db.info.backend_pid, signal.SIGKILL)
        if ending == "postmaster killed":
            os.kill(
                int((cluster.root / "data/postmaster.pid").read_text().split()[0]), signal.SIGKILL
            )
        elif ending != "backend crash":
            cluster.control("stop", "-m", ending)
        wait_until(lambda: cluster.service_pid() is None)
