"""Whatever writers, VACUUM and crashes do, a search finds the same with the index as without it."""

import concurrent.futures
import contextlib
import os
import random
import signal
import time

import psycopg
import pytest
from cluster import LONG, NO_GPU, Cluster, wait_until
from indexes import ROWS, USUAL, agree, check, create_indexed, digest, search_sql, without_index
from psycopg import errors

from bench.tables import one_row

KILLS = int(os.environ.get("GPUSDTW_TEST_KILLS", 2))
STEPS = 600 if LONG else 30
SETTINGS = "max_prepared_transactions = 8\nhot_standby_feedback = on\nwal_keep_size = 1GB"
SETTINGS += "\nwal_retrieve_retry_interval = 20ms\ndeadlock_timeout = 20ms"

VACUUMS = ["INDEX_CLEANUP on"] * 4 + [
    "INDEX_CLEANUP off",
    "INDEX_CLEANUP off, FREEZE",
    "INDEX_CLEANUP auto",
    "FREEZE, DISABLE_PAGE_SKIPPING",
    "TRUNCATE off",
    "ANALYZE",
    "PARALLEL 2",
]
REBUILDS = ["VACUUM FULL live", "REINDEX INDEX live_packed", "REINDEX TABLE CONCURRENTLY live"]
CONFLICTS = (errors.DeadlockDetected, errors.LockNotAvailable, errors.SerializationFailure)


@pytest.fixture(scope="module")
def primary():
    with Cluster(NO_GPU, SETTINGS) as cluster:
        yield cluster


def create_live(db):
    create_indexed(db, "live")
    db.execute("CREATE UNIQUE INDEX ON live (at)")


def change(chance):
    """Few rows, so that most ranges stay packed. Freed space draws new rows into old ranges."""
    at = chance.choice([chance.randrange(ROWS), ROWS + chance.randrange(-60, 60)])
    rows = f"at BETWEEN {at} AND {at + chance.choice([0, 3, 40])}"
    new = f"SELECT n % 7, n, {chance.random()}, 0, 0 FROM generate_series({at}, {at + 20}) n"
    return chance.choice(
        [
            f"INSERT INTO live {new} ON CONFLICT DO NOTHING",
            f"INSERT INTO live {new} ON CONFLICT (at) DO UPDATE SET value = excluded.value",
            f"INSERT INTO live VALUES (1, {-chance.getrandbits(40)}, 1, 1, 0)",
            f"UPDATE live SET value = value + 1 WHERE {rows}",
            f"UPDATE live SET sensor = (sensor + 1) % 7 WHERE {rows}",
            f"UPDATE live SET note = note + 1 WHERE {rows}",
            f"DELETE FROM live WHERE {rows}",
            f"DELETE FROM live WHERE at > {ROWS - 50}",
            f"SELECT FROM live WHERE {rows} FOR UPDATE",
        ]
    )


def any_search(chance):
    since = chance.randrange(ROWS)
    more = ["", "", f", since => '{since}'", f", until => '{since}'", ", keys => '{1,4}'"]
    return search_sql("live", USUAL + chance.choice(more))


def any_vacuum(chance):
    return f"VACUUM ({chance.choice(VACUUMS)}) live"


@pytest.mark.parametrize("seed", range(3 if LONG else 1))
def test_a_seeded_history(primary, seed):
    """One thread takes turns among the connections, so a failure can be repeated."""
    chance = random.Random(seed)
    served = 0
    with contextlib.ExitStack() as stack:
        db, *others = [stack.enter_context(primary.connect(lock_timeout=5)) for _ in range(4)]
        create_live(db)
        ends = {}
        for step in range(STEPS):
            other = chance.choice(others)
            with contextlib.suppress(CONFLICTS):
                if other in ends:
                    end, statement, expected = ends.pop(other)
                    try:
                        assert not statement or digest(other, statement) == expected
                    finally:
                        other.execute(end)
                elif chance.random() < 0.4:
                    name = f"'step {step}'"
                    statement = any_search(chance)
                    other.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
                    ends[other] = ("ROLLBACK", None, None)
                    if chance.random() < 0.6:
                        other.execute(change(chance))
                    end = chance.choice(["COMMIT", "ROLLBACK"])
                    ends[other] = (end, statement, without_index(other, statement))
                    if chance.random() < 0.3:
                        other.execute(f"PREPARE TRANSACTION {name}")
                        ends[other] = (f"{end} PREPARED {name}", None, None)
                else:
                    other.execute(change(chance))
            with contextlib.suppress(CONFLICTS):
                if chance.random() < 0.05 and not ends:
                    db.execute(chance.choice(REBUILDS[:2]))
                if chance.random() < 0.7:
                    db.execute(any_vacuum(chance))
            served += agree(db, any_search(chance))[0] > 0
        for other, (end, _, _) in ends.items():
            other.execute(end)
        db.execute("VACUUM (INDEX_CLEANUP on) live")
        check(db, "live_packed")
    assert served > STEPS / 3


def write(db, chance):
    with db.transaction(force_rollback=chance.random() < 0.2):
        db.execute(change(chance))
    time.sleep(chance.random() / 50)


def maintain(db, chance):
    db.execute(chance.choice(REBUILDS[1:]) if chance.random() < 0.1 else any_vacuum(chance))


def compare(db, chance):
    with db.transaction():
        db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        return agree(db, any_search(chance))[0] > 0


def repeat(db, work, seed, is_over):
    chance = random.Random(seed)
    results = []
    with db:
        while not is_over():
            with contextlib.suppress(CONFLICTS):
                results.append(work(db, chance))
    return results


def test_searches_race_with_writers_and_vacuum(primary):
    with primary.connect() as db, concurrent.futures.ThreadPoolExecutor(4) as threads:
        create_live(db)
        over = []
        others = [
            threads.submit(repeat, primary.connect(), work, seed, lambda: over)
            for seed, work in enumerate([write, write, maintain])
        ]
        chance = random.Random(0)
        try:
            served = sum(compare(db, chance) for _ in range(STEPS // 3))

            # The writers may have kept every range withdrawn so far.
            served = served or wait_until(lambda: compare(db, chance))
        finally:
            over.append(True)
        assert all(other.result() for other in others)
        assert served > 0
        check(db, "live_packed")


def follow(standby, primary):
    data = standby.root / "data"
    settings = (data / "postgresql.conf").read_text()
    standby.control("stop", "-m", "immediate")
    standby.as_server("rm", "-r", data)
    standby.as_server("pg_basebackup", *primary.address(), "-D", data, "-R", "-N", "-c", "fast")
    (data / "postgresql.conf").write_text(settings)
    standby.control("start")


def reconnect(cluster):
    with contextlib.suppress(psycopg.OperationalError):
        return cluster.connect()


def test_the_server_is_killed_or_stopped_while_a_standby_follows(primary):
    def build(db, chance):
        db.execute("REINDEX INDEX live_packed" if chance.random() < 0.3 else any_vacuum(chance))

    chance = random.Random(1)
    primary.may_crash = True
    with primary.connect() as db:
        create_live(db)
        create_indexed(db, "fleeting", 100, "UNLOGGED")
    served = 0
    with Cluster(NO_GPU, SETTINGS) as standby, concurrent.futures.ThreadPoolExecutor(3) as threads:
        follow(standby, primary)
        for kill in range(KILLS):
            sessions = [primary.connect() for _ in range(3)]
            victim = chance.choice(sessions).info.backend_pid
            running = [
                threads.submit(repeat, db, work, chance.random(), lambda: False)
                for db, work in zip(sessions, [write, write, build], strict=True)
            ]
            try:
                with standby.connect() as db, contextlib.suppress(CONFLICTS):
                    db.execute("SET lock_timeout = 200")
                    compare(db, chance)
                time.sleep(chance.random() / 10)
            finally:
                os.kill(victim, signal.SIGKILL)
            assert all(isinstance(it.exception(), psycopg.OperationalError) for it in running)
            wait_until(lambda done=kill: primary.log().count("redo starts") > done)
            with wait_until(lambda: reconnect(primary)) as db, standby.connect() as copy:
                check(db, "live_packed")
                agree(db, search_sql("live"))
                db.execute(any_vacuum(chance))
                end = one_row(db, "SELECT pg_logical_emit_message(true, '', '')::text")[0]
                replayed = f"SELECT pg_last_wal_replay_lsn() >= '{end}'"
                wait_until(lambda it=replayed, copy=copy: one_row(copy, it)[0])
                served += check(copy, "live_packed")[0] > 0
                expected = without_index(db, search_sql("live"))
                assert digest(db, search_sql("live")) == expected
                assert digest(copy, search_sql("live")) == expected
    assert served >= KILLS / 2
    with primary.connect() as db:
        db.execute("INSERT INTO fleeting SELECT * FROM live LIMIT 50")
        db.execute("VACUUM fleeting")
        assert check(db, "fleeting_packed")[0] == 50
