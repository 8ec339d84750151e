"""Tables of readings give the same rows with and without workers, and with little memory."""

import re

import psycopg
import pytest
from calls import search, search_samples, watch

from bench.tables import last_search, one_row

SENSORS = 6
TIMES = 5000
QUERY = [0, 3, 1, 4, 1, 5, 9, 2]


@pytest.fixture(scope="module", autouse=True)
def tables(cluster):
    """Few rows, which the fill factor spreads over enough pages for two workers."""
    with cluster.connect() as db:
        db.execute(f"""
            CREATE SCHEMA many; SET search_path = many;
            CREATE UNLOGGED TABLE plain (sensor integer, at bigint, value real, note text) WITH (fillfactor = 10);
            INSERT INTO plain
                SELECT sensor, 1000 * n + n * n % 17, sin(n * n + sensor), repeat('-', 70)
                FROM generate_series(1, {TIMES}) n, generate_series(1, {SENSORS}) sensor ORDER BY n;
            CREATE TABLE arrays AS SELECT sensor, array_agg(value ORDER BY at) AS samples FROM plain GROUP BY sensor;

            CREATE TABLE parted (LIKE plain) PARTITION BY RANGE (at);
            CREATE UNLOGGED TABLE early PARTITION OF parted FOR VALUES FROM (0) TO (2000000) WITH (fillfactor = 10);
            CREATE UNLOGGED TABLE late PARTITION OF parted DEFAULT WITH (fillfactor = 10);
            INSERT INTO parted TABLE plain;

            CREATE TABLE inherited (LIKE plain);
            CREATE UNLOGGED TABLE child (note text, value real, at bigint, sensor integer) WITH (fillfactor = 10);
            ALTER TABLE child INHERIT inherited;
            INSERT INTO inherited SELECT * FROM plain WHERE at % 100 = 0;
            INSERT INTO child SELECT note, value, at, sensor FROM plain WHERE at % 100 > 0 ORDER BY value;
            ANALYZE plain, parted, inherited, child
        """)
        yield
        db.execute("DROP SCHEMA many CASCADE")


@pytest.fixture
def db(cluster):
    with cluster.connect("cpu", search_path="many,public") as db:
        yield db


def found(db, source, **options):
    return search_samples(db, QUERY, source, **{"key_column": "sensor", **options})


def by_workers(db, run):
    """Checks that workers read every row, and then that nothing changes without them."""
    plans = []
    db.add_notice_handler(lambda notice: plans.append(notice.message_primary))
    with db.transaction(force_rollback=True):
        db.execute("""
            RESET ROLE; LOAD 'auto_explain';
            SET auto_explain.log_min_duration = 0; SET auto_explain.log_analyze = on; SET auto_explain.log_timing = off;
            SET auto_explain.log_nested_statements = on; SET auto_explain.log_level = notice;
            SET parallel_leader_participation = off
        """)
        rows = run()
    assert re.search(r"Workers Launched: [1-9].*\n.*gpusdtw Readings", "\n".join(plans))
    for setting in ("work_mem = DEFAULT", "max_parallel_workers_per_gather = 0"):
        with db.transaction(force_rollback=True):
            db.execute(f"SET {setting}")
            assert run() == rows
    assert rows
    return rows


def time_of(position):
    return str(1000 * position + position**2 % 17)


def expected(db, source="arrays"):
    matches = search(db, QUERY, source, key_column="sensor")
    return [(*it, time_of(it[2]), time_of(it[3])) for it in matches]


@pytest.mark.parametrize("source", ["plain", "parted", "inherited"])
def test_workers_find_what_arrays_give_with_no_temporary_file(db, source):
    db.execute("SET temp_file_limit = 0")
    assert by_workers(db, lambda: found(db, source)) == expected(db)


@pytest.mark.parametrize(
    ("key", "time", "options"),
    [
        ("nullif(sensor, 2)::text", "at::numeric / 8", {}),
        ("ROW(sensor, note)::text", "-at::float8", {"step": "2500"}),
        ("round(sensor, (at % 3)::integer)", "(at / 3000)::integer", {}),
        ("sensor", "to_timestamp(at)", {"keys": ["2", "5"], "since": "1970-01-03Z"}),
    ],
)
def test_keys_and_times_of_any_type(db, key, time, options):
    db.execute(f"CREATE TEMP VIEW cast_ AS SELECT {key} AS sensor, {time} AS at, value FROM plain")
    by_workers(db, lambda: found(db, "cast_", **options))


@pytest.mark.parametrize("kind", ["smallint", "integer", "bigint"])
@pytest.mark.parametrize(
    "time", ["3 * n - 900", "3 * n + n % 2 - 900", "n * abs(n - 400) / 30 + n"]
)
def test_every_row_keeps_its_time(db, kind, time):
    db.execute(f"""
        CREATE TEMP TABLE timed AS
            SELECT ({time})::{kind} AS at, row_number() OVER (ORDER BY {time}) AS value
            FROM generate_series(1, 600) n ORDER BY 2
    """)
    rows = search_samples(db, [0], "timed", k=600, normalization="none")
    times = db.execute("SELECT value, at::text FROM timed ORDER BY value").fetchall()
    assert [(row[2], row[4]) for row in rows] == times


@pytest.mark.parametrize("work_mem", ["4MB", "64kB"])
@pytest.mark.parametrize(
    "time",
    [
        "7 * n",
        "n / 40",
        "n + n / 9000 * 1000",
        "CASE n WHEN 1 THEN -9223372036854775807 WHEN 2 THEN 9223372036854775807 ELSE n * n END",
        "1.002::float8 ^ (n - 9000)",
        "1e20 + n % 5000",
    ],
)
def test_rows_in_any_order_are_sorted_by_time_and_then_value(db, time, work_mem):
    """With the least work_mem, the series is too long to be copied for its sort."""
    db.execute(f"""
        CREATE TEMP TABLE mixed AS SELECT {time} AS at, n * 7919 % 20011 AS value
            FROM generate_series(1, 20000) n ORDER BY md5(n::text);
        SET work_mem = '{work_mem}'
    """)
    rows = search_samples(db, [0], "mixed", k=300, normalization="none")
    places = "SELECT value, row_number() OVER (ORDER BY at, value), at::text AS shown FROM mixed ORDER BY value LIMIT 300"
    assert [row[2::2] for row in rows] == [row[1:] for row in db.execute(places)]


@pytest.mark.parametrize(("times", "file_limit"), [(157_000, 0), (200_000, -1)])
def test_only_the_runs_that_outgrow_memory_go_to_a_file(db, times, file_limit):
    """A row takes 9 bytes. The limit is 4 MB, and the sort of the keys has 1 MB more."""
    db.execute(f"""
        CREATE TEMP TABLE long AS SELECT n % 3 AS sensor, n / 3 AS at, n::float8 AS value
            FROM generate_series(0, {3 * times - 1}) n;
        SET work_mem = '64kB'; SET temp_file_limit = {file_limit}
    """)
    for at in (0, times - 2):
        query = [3 * at + 1, 3 * at + 4]
        rows = search_samples(db, query, "long", key_column="sensor", k=1, normalization="none")
        assert rows == [("1", 0, at + 1, at + 2, str(at), str(at + 1))]
        assert last_search(db)["samples"] == 3 * times


def test_columns_and_standing_queries(db):
    db.execute("""
        CREATE TEMP VIEW pairs AS SELECT sensor, at, value, nullif(at % 5, 0) AS other FROM plain;
        CREATE TEMP TABLE progress (key text PRIMARY KEY, done_at text)
    """)
    pairs = "SELECT * FROM sdtw_search_samples(%s::float8[], 'pairs', time_column => 'at', value_columns => '{value,other}', step => '2000')"
    by_workers(db, lambda: db.execute(pairs, [[QUERY, QUERY]]).fetchall())
    best = expected(db)[0]
    alerts = by_workers(
        db, lambda: watch(db, QUERY, best[1], "shape", "plain", key_column="sensor")
    )
    assert alerts == [(*best[:2], *best[4:])]


def test_grants_and_row_level_security(db):
    with db.transaction(force_rollback=True):
        db.execute("""
            CREATE ROLE auditor; GRANT USAGE ON SCHEMA many TO auditor; GRANT SELECT (sensor, at) ON parted TO auditor;
            ALTER TABLE parted ENABLE ROW LEVEL SECURITY; CREATE POLICY odd ON parted USING (sensor % 2 = 1);
            CREATE VIEW odd AS SELECT * FROM arrays WHERE sensor % 2 = 1
        """)

        def as_auditor():
            db.execute("SET ROLE auditor")
            return found(db, "parted")

        with pytest.raises(psycopg.errors.InsufficientPrivilege), db.transaction():
            as_auditor()
        db.execute("GRANT SELECT (value) ON parted TO auditor")
        assert by_workers(db, as_auditor) == expected(db, "odd") != expected(db)


def test_workers_see_the_callers_snapshot(cluster, db):
    with db.transaction(force_rollback=True), cluster.connect() as writer:
        db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        db.execute("DELETE FROM plain WHERE sensor = 1; DELETE FROM arrays WHERE sensor = 1")
        writer.execute(
            "INSERT INTO many.plain SELECT 0, at, value FROM unnest(%s) WITH ORDINALITY AS s (value, at)",
            [QUERY],
        )
        try:
            assert by_workers(db, lambda: found(db, "plain")) == expected(db)
        finally:
            writer.execute("DELETE FROM many.plain WHERE sensor = 0")


def test_a_bad_row_is_named_and_a_worker_can_be_cancelled(db):
    db.execute("""
        SET parallel_leader_participation = off;
        CREATE TEMP VIEW timeless AS SELECT sensor, nullif(at + sensor / 6, 1002) AS at, value FROM plain;
        CREATE TEMP VIEW slow AS SELECT sensor, at, value FROM plain WHERE pg_sleep(value + 2) IS NOT NULL
    """)
    with pytest.raises(psycopg.errors.NullValueNotAllowed, match='key "6" has a sample with no'):
        found(db, "timeless")
    db.execute("SET statement_timeout = 100")
    with pytest.raises(psycopg.errors.QueryCanceled):
        found(db, "slow")


def test_a_few_rows_from_an_index_take_no_workers(db):
    with db.transaction(force_rollback=True):
        db.execute("CREATE INDEX ON plain (at); SET parallel_leader_participation = off")
        before = one_row(db, "SELECT pg_stat_get_xact_tuples_fetched('plain_at_idx'::regclass)")[0]
        assert found(db, "plain", until="50000")
        after = one_row(db, "SELECT pg_stat_get_xact_tuples_fetched('plain_at_idx'::regclass)")[0]
        assert after - before >= last_search(db)["samples"] == 49 * SENSORS


def test_rows_and_marks_spill_when_memory_is_short(db):
    """Each series of (site, unit) has the values 0, site and unit, at times that are far apart."""
    db.execute("""
        CREATE TEMP TABLE short (site integer, unit integer, at bigint, value real, PRIMARY KEY (site, unit, at));
        INSERT INTO short SELECT site, unit, n * n * 1e15, (ARRAY[0, site, unit])[n]
            FROM generate_series(1, 3) n, generate_series(1, 150) site, generate_series(1, 150) unit ORDER BY n;
        SET work_mem = '64kB'
    """)
    options = {"k": 1, "normalization": "none"}
    for site, unit in [(1, 2), (149, 150)]:
        assert search_samples(db, [0, site, unit], "short", **options) == [
            (f"({site},{unit})", 0, 1, 3, str(10**15), str(9 * 10**15))
        ]
    db.execute("SET temp_file_limit = 0")
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded):
        search_samples(db, [0, 1, 2], "short", **options)
