"""sdtw_watch gives each incident once, whoever calls it and however a call ends."""

import concurrent.futures
import json
import os
import signal

import numpy as np
import psycopg
import pytest
from calls import watch
from cluster import NO_GPU, Cluster, wait_until
from test_manual import check_page, examples

from bench import sensors
from bench.tables import PROJECT, one_row

SHAPE = sensors.incident(np.linspace(0, 1, 120)).tolist()
MODES = ["3, 'window', radius => 12", "4, 'sliding'"]
GUIDE = "docs/guides/alerts.md"


def plant(cluster):
    """Returns a day's 50 incidents. Reading row 5,000 of `gated` waits for advisory lock 1."""
    with cluster.connect() as db:
        db.execute("CREATE DATABASE plant")
    with cluster.connect("cpu", dbname="plant") as db:
        planted = sensors.plant_incidents(db, days=1)
        db.execute("""
            CREATE EXTENSION gpusdtw;
            CREATE TABLE readings AS SELECT *, row_number() OVER () AS number FROM ragged;
            CREATE INDEX ON readings (sensor, at);
            CREATE FUNCTION gate(value real) RETURNS real STABLE LANGUAGE plpgsql
                AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN value; END';
            CREATE VIEW gated AS
                SELECT sensor, at, CASE number WHEN 5000 THEN gate(value) ELSE value END AS value FROM readings;
            CREATE TABLE progress (key text PRIMARY KEY, done_at text);
            CREATE TABLE alerts (key text, start_at float8, end_at float8)
        """)
    return planted


@pytest.fixture(scope="module")
def planted(cluster):
    yield plant(cluster)
    with cluster.connect() as db:
        db.execute("DROP DATABASE plant WITH (FORCE)")


@pytest.fixture
def callers(cluster, planted):
    with cluster.connect(dbname="plant") as first, cluster.connect(dbname="plant") as second:
        first.execute("TRUNCATE progress, alerts")
        yield first, second


def store_alerts(db, mode=MODES[0], until=None, flush=False, condition="true"):
    db.execute(
        f"""
        INSERT INTO alerts SELECT key, start_at::float8, end_at::float8
        FROM sdtw_watch(%s::float8[], 'gated', 'value', 'at', 'progress', {mode}, step => '60', max_gap => '1200',
                        until => %s::text, flush => %s)
        WHERE {condition}
        """,
        [SHAPE, until, flush],
    )


def check_one_alert_each(db, planted):
    alerts = db.execute("SELECT * FROM alerts ORDER BY key::integer, start_at").fetchall()
    assert len(alerts) == len(planted) == 50
    for (key, start, end), (sensor, first, last) in zip(alerts, planted, strict=True):
        assert key == sensor
        assert min(end, last) - max(start, first) >= (max(end, last) - min(start, first)) / 2


def wait_for_lock(db, pid):
    wait_until(lambda: one_row(db, "SELECT pg_blocking_pids(%s)", pid)[0])


@pytest.mark.parametrize("mode", MODES)
def test_two_callers_at_once_give_one_alert_for_each_incident(callers, planted, mode):
    def call_through_the_day(db, seconds):
        for until in range(0, sensors.DAY, seconds):
            store_alerts(db, mode, until)
        store_alerts(db, mode)

    with concurrent.futures.ThreadPoolExecutor() as threads:
        list(threads.map(call_through_the_day, callers, [5000, 7000]))
    store_alerts(callers[0], mode, flush=True)
    check_one_alert_each(callers[0], planted)


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read", "serializable"])
@pytest.mark.parametrize("is_rolled_back", [False, True])
def test_calls_take_turns(callers, planted, isolation, is_rolled_back):
    first, second = callers
    second.execute(f"SET default_transaction_isolation = '{isolation}'")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        with first.transaction(force_rollback=is_rolled_back):
            store_alerts(first, until=sensors.DAY // 2)
            assert one_row(second, "SELECT count(*) FROM progress") == (0,)
            waiting = threads.submit(store_alerts, second, flush=True)
            wait_for_lock(first, second.info.backend_pid)
        if isolation != "read committed" and not is_rolled_back:
            assert isinstance(waiting.exception(), psycopg.errors.SerializationFailure)
            store_alerts(second, flush=True)
        else:
            waiting.result()
    check_one_alert_each(first, planted)


def test_a_caller_with_older_rows_than_the_progress_repeats_no_alert(callers, planted):
    """The second takes its snapshot, and then waits while the first adds rows and searches them."""
    first, second = callers
    first.execute(f"""
        CREATE TEMP TABLE afternoon AS SELECT * FROM readings WHERE at >= {sensors.DAY // 2};
        DELETE FROM readings WHERE at >= {sensors.DAY // 2}
    """)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        with first.transaction():
            first.execute("INSERT INTO readings TABLE afternoon")
            store_alerts(first)
            waiting = threads.submit(store_alerts, second, flush=True)
            wait_for_lock(first, second.info.backend_pid)
        waiting.result()
    store_alerts(first, flush=True)
    check_one_alert_each(first, planted)


def test_a_restored_dump_goes_on_where_it_stopped(cluster, callers, planted):
    db, _ = callers
    store_alerts(db, until=sensors.DAY // 2)
    assert 0 < one_row(db, "SELECT count(*) FROM alerts")[0] < len(planted)
    dump = cluster.root / "progress.dump"
    cluster.as_server("pg_dump", *cluster.address(), "-Fc", "-t", "progress", "-f", dump, "plant")
    db.execute("DROP TABLE progress")
    cluster.as_server("pg_restore", *cluster.address(), "--exit-on-error", "-d", "plant", dump)
    store_alerts(db, flush=True)
    check_one_alert_each(db, planted)


def end_in_mid_call(admin, victim, end, condition):
    pid = victim.info.backend_pid
    admin.execute("SELECT pg_advisory_lock(1), pg_advisory_lock(2)")
    if condition != "true":
        admin.execute("SELECT pg_advisory_unlock(1)")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        running = threads.submit(store_alerts, victim, flush=True, condition=condition)
        wait_for_lock(admin, pid)
        end(pid)
        assert isinstance(running.exception(), psycopg.OperationalError)


# The second stops after the progress is written, and some of the alerts are stored.
STOPS = ["true", "CASE key WHEN '5' THEN pg_advisory_xact_lock_shared(2) IS NOT NULL ELSE true END"]


@pytest.mark.parametrize("condition", STOPS, ids=["reading", "storing"])
def test_a_backend_that_is_ended_in_mid_call_loses_no_alert(callers, planted, condition):
    admin, victim = callers
    store_alerts(admin, until=10_000)
    end_in_mid_call(
        admin,
        victim,
        lambda pid: admin.execute("SELECT pg_terminate_backend(%s)", [pid]),
        condition,
    )
    store_alerts(admin, flush=True)
    check_one_alert_each(admin, planted)


@pytest.mark.long
def test_a_crash_in_mid_call_loses_no_alert():
    with Cluster(NO_GPU) as cluster:
        cluster.may_crash = True
        planted = plant(cluster)
        with cluster.connect(dbname="plant") as admin, cluster.connect(dbname="plant") as victim:
            store_alerts(admin, until=sensors.DAY // 2)
            end_in_mid_call(admin, victim, lambda pid: os.kill(pid, signal.SIGKILL), STOPS[1])
        wait_until(lambda: cluster.log().count("ready to accept connections") == 2)
        with cluster.connect(dbname="plant") as db:
            store_alerts(db, flush=True)
            check_one_alert_each(db, planted)


def test_the_privileges_on_the_progress(callers):
    owner, guest = callers
    owner.execute("CREATE ROLE guest; GRANT ALL ON gated, alerts TO guest")
    try:
        guest.execute("SET ROLE guest")
        for granted in ["SELECT, INSERT", "SELECT, UPDATE", "INSERT, UPDATE"]:
            owner.execute(f"GRANT {granted} ON progress TO guest")
            with pytest.raises(psycopg.errors.InsufficientPrivilege, match="progress"):
                store_alerts(guest, until=0)
            owner.execute("REVOKE ALL ON progress FROM guest")
        owner.execute("GRANT SELECT, INSERT, UPDATE ON progress TO guest")
        store_alerts(guest, until=1000)
        assert one_row(owner, "SELECT count(*) FROM progress") == (25,)
    finally:
        owner.execute("DROP OWNED BY guest; DROP ROLE guest")


@pytest.mark.parametrize(
    ("length", "normalization", "options"),
    [(30_000, "none", {}), (30_000, "window", {"radius": 9000}), (3, "sliding", {"width": 90_000})],
)
def test_scoring_can_be_cancelled(cpu, length, normalization, options):
    """Two rows are read, and each of these would then take many seconds."""
    cpu.execute("""
        CREATE TEMP TABLE readings AS VALUES (0, 1e12 + 0.1), (200000, 1e12 + 9);
        ALTER TABLE readings RENAME column1 TO at;
        ALTER TABLE readings RENAME column2 TO value;
        CREATE TEMP TABLE progress (key text PRIMARY KEY, done_at text);
        SET statement_timeout = 150
    """)
    with pytest.raises(psycopg.errors.QueryCanceled):
        watch(
            cpu,
            np.arange(length),
            np.inf,
            normalization,
            step="1",
            max_gap="1e6",
            flush=True,
            **options,
        )


def add_surge(db):
    """For a new sensor, which is still reporting."""
    db.execute("""
        INSERT INTO readings
        SELECT 'east', date_trunc('minute', now()) - (59 - minute) * interval '1 minute', coalesce(points[minute - 9], 0)
        FROM generate_series(0, 59) AS minute, shapes
    """)


def check_announcement(db, seconds):
    (notice,) = db.notifies(timeout=seconds, stop_after=1)
    assert json.loads(notice.payload)["sensor"] == "east"
    assert db.execute("SELECT sensor FROM alerts ORDER BY 1").fetchall() == [("east",), ("north",), ("south",)]  # fmt: skip


def test_the_guide_up_to_its_schedule(cluster):
    """This needs no pg_cron."""
    check_page(cluster, GUIDE, blocks=list(examples(GUIDE))[:-1])
    with cluster.connect(dbname="manual") as listener, cluster.connect(dbname="manual") as db:
        listener.execute("LISTEN alerts")
        add_surge(db)
        db.execute("CALL flush_silent_sensors()")
        assert one_row(db, "SELECT count(*) FROM surge_progress") == (2,)
        db.execute("CALL watch_for_surges()")
        check_announcement(listener, 30)


@pytest.fixture
def scheduled(cpu):
    """A cluster with the guide's settings, in which the whole guide has run."""
    if not one_row(cpu, "SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_cron'")[0]:
        pytest.skip("this PostgreSQL has no pg_cron, so only the rest of the guide is tested")
    settings = (PROJECT / GUIDE).read_text().split("```ini\n")[1].split("```")[0]
    with Cluster(NO_GPU, settings.replace("'plant'", "'manual'")) as cluster:
        check_page(cluster, GUIDE)
        yield cluster


def test_pg_cron_runs_the_guides_jobs(scheduled):
    """So as not to wait for their minute, they run as the server starts."""
    with scheduled.connect(dbname="manual") as db:
        db.execute("SELECT cron.alter_job(jobid, schedule => '@reboot') FROM cron.job")
        add_surge(db)
    scheduled.control("restart")
    with scheduled.connect(dbname="manual") as db:
        finished = (
            "SELECT count(DISTINCT jobid) FROM cron.job_run_details WHERE status = 'succeeded'"
        )
        wait_until(lambda: one_row(db, finished) == (2,))
        assert one_row(db, "SELECT count(*) FROM alerts WHERE sensor = 'east'") == (1,)


@pytest.mark.long
def test_an_alert_is_announced_on_schedule(scheduled):
    with scheduled.connect(dbname="manual") as listener, scheduled.connect(dbname="manual") as db:
        listener.execute("LISTEN alerts")
        add_surge(db)
        check_announcement(listener, 150)
