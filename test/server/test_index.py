"""A gpusdtw index changes where a search's rows come from, and nothing else."""

import concurrent.futures
import itertools
import random
import struct
import time

import psycopg
import pytest
from cluster import wait_until
from indexes import (
    COLUMNS,
    RANGE_PAGES,
    ROWS,
    USUAL,
    agree,
    check,
    create_indexed,
    digest,
    origins,
    search_sql,
    without_index,
)
from psycopg import errors

from bench.tables import one_row

BY_SENSOR = "time_column => 'at', key_column => 'sensor'"


@pytest.fixture(scope="module")
def home(cluster):
    """A database of its own, where no other test's snapshot holds VACUUM back."""
    with cluster.connect() as db:
        db.execute("CREATE DATABASE indexed")
        db.execute("CREATE ROLE index_reader")
    with cluster.connect(dbname="indexed") as db:
        db.execute("CREATE EXTENSION gpusdtw")
        create_indexed(db, "still")
    return lambda **settings: cluster.connect("cpu", dbname="indexed", **settings)


@pytest.fixture
def db(home):
    with home() as db:
        yield db


def count(db, table, condition="true"):
    return one_row(db, f"SELECT count(*) FROM {table} WHERE {condition}")[0]


def own_scans(db, index):
    """By this process, in a transaction."""
    return one_row(db, "SELECT pg_stat_get_xact_numscans(%s::regclass)", index)[0]


@pytest.mark.parametrize(
    ("arguments", "condition"),
    [
        (USUAL, "true"),
        (f"value_column => 'other', {BY_SENSOR}", "true"),
        (f"{USUAL}, keys => '{{2,5,99}}'", "sensor IN (2, 5)"),
        (f"{USUAL}, since => '100', until => '14000'", "at >= 100 AND at < 14000"),
        (f"{USUAL}, since => '14990'", "at >= 14990"),
        (f"{USUAL}, step => '21'", "true"),
    ],
)
def test_a_vacuumed_table_is_read_from_its_index(db, arguments, condition):
    assert check(db, "still_packed")[1] > 2 * RANGE_PAGES
    assert agree(db, search_sql("still", arguments)) == (count(db, "still", condition), 0)


@pytest.mark.parametrize("names", ["value,other", "other,value", "value,value"])
def test_channels(db, names):
    arguments = f"value_columns => '{{{names}}}', {BY_SENSOR}"
    assert agree(db, search_sql("still", arguments, "{{1,0,1},{0,1,0}}")) == (ROWS, 0)


def test_what_the_index_lacks_is_read_from_the_table(db):
    db.execute("CREATE OR REPLACE VIEW some_still AS SELECT * FROM still WHERE sensor > 0")
    assert agree(db, search_sql("some_still")) == (0, count(db, "some_still"))
    assert agree(db, search_sql("still", f"value_column => 'note', {BY_SENSOR}")) == (0, ROWS)
    db.execute("SET gpusdtw.enable_index = off")
    assert origins(db, search_sql("still")) == (0, ROWS)


@pytest.mark.parametrize(
    "call",
    [
        "dtw_motifs('still'::regclass, 16",
        "dtw_discords('still'::regclass, 16",
        "sdtw_label('shapes', 'still', k => 9",
    ],
)
def test_profiles_and_labels_use_it(db, call):
    db.execute("CREATE TEMP TABLE shapes (id integer PRIMARY KEY, samples real[])")
    db.execute("INSERT INTO shapes VALUES (1, '{0,1,2,3}'), (2, '{3,1,0,2}')")
    statement = f"SELECT * FROM {call}, {USUAL}, until => '1000')"
    expected = without_index(db, statement)
    with db.transaction():
        before = own_scans(db, "still_packed")
        assert digest(db, statement) == expected
        assert expected[0] > 0
        assert own_scans(db, "still_packed") == before + 1


@pytest.mark.parametrize("has_b_tree", [False, True])
def test_a_standing_query_leaves_it_for_a_b_tree_once_that_can_skip_rows(db, has_b_tree):
    create_indexed(db, "watched", 700)
    if has_b_tree:
        db.execute("CREATE INDEX ON watched (sensor, at)")
    db.execute("CREATE TEMP TABLE done (key text PRIMARY KEY, done_at text)")
    statement = f"""SELECT * FROM sdtw_watch('{{1,0,-1}}', 'watched', {USUAL}, progress => 'done',
        max_distance => 1, normalization => 'none')"""
    for is_first in (True, False):
        with db.transaction(force_rollback=True):
            expected = without_index(db, statement)
        with db.transaction():
            before = own_scans(db, "watched_packed")
            assert digest(db, statement) == expected
            assert expected[0] > 0
            assert own_scans(db, "watched_packed") - before == (is_first or not has_b_tree)
        if is_first:
            db.execute("INSERT INTO watched SELECT * FROM still WHERE at BETWEEN 701 AND 1400")
            db.execute("VACUUM watched")


def test_floats_with_steps_that_are_even_for_a_while(db):
    """Those have a loop of their own, which a column of doubles does not take."""
    chance = random.Random(0)
    steps = chance.choices([-9, 0, 1, 7, 10**15], [1, 1, 4, 4, 1], k=60)
    times = [*itertools.accumulate(step for step in steps for _ in range(chance.randrange(70)))]
    times += range(2**63 - 40, 2**63)
    db.execute(
        """CREATE TEMP TABLE stepped AS SELECT 1 AS sensor, at, sin(n)::real AS value,
            sin(n)::real::float8 AS other FROM unnest(%s::bigint[]) WITH ORDINALITY AS t (at, n)""",
        [times],
    )
    narrow, wide = (
        search_sql("stepped", f"value_column => '{name}', {BY_SENSOR}", "{1,0}", "k => 9999")
        for name in ("value", "other")
    )
    assert digest(db, narrow) == digest(db, wide)
    assert digest(db, wide)[0] > 100


@pytest.mark.parametrize(
    ("key", "at", "since", "value"),
    [
        ("('é' || n % 3)::text", "'2024-01-01'::timestamptz + n * interval '1.5 s'", "2024-01-01 00:01", "real"),
        ("repeat('ab', 5000) || n % 3", "'1999-12-01'::date + n", "2000-01-02", "smallint"),
        ("md5((n % 3)::text)::uuid", "(n - 100)::smallint", "-7", "integer"),
        ("round(n % 3, n % 2)", "(n - 100) / 7.0", "-1.5", "numeric"),
        ("(n % 3 - 1)::smallint", "((n - 100) / 4.0)::real", "-0", "bigint"),
        ("n % 2 = 0", "((n - 100) / 3.0)::float8", "-1.5", "float8"),
        ("(n % 3)::text::name", "(n / 9)::integer", "5", "real"),
    ],
)  # fmt: skip
def test_types_and_nulls(db, key, at, since, value):
    db.execute(
        f"""DROP TABLE IF EXISTS typed;
        CREATE TABLE typed AS SELECT CASE WHEN n % 11 > 0 THEN {key} END AS sensor,
            CASE WHEN n > 1 THEN {at} END AS at, nullif(n * n % 17, 4)::{value} AS value
        FROM generate_series(1, 400) AS n;
        CREATE INDEX typed_packed ON typed USING gpusdtw (sensor, at) INCLUDE (value)"""
    )
    db.execute("VACUUM typed")
    assert check(db, "typed_packed")[0] == 400
    for bound, condition in [("since", ">="), ("until", "<")]:
        statement = search_sql("typed", f"{USUAL}, {bound} => '{since}'", "{1,2}")
        assert agree(db, statement) == (count(db, "typed", f"at {condition} '{since}'"), 0)
    chosen = "keys => ARRAY[NULL, (SELECT sensor::text FROM typed LIMIT 1)]"
    assert agree(db, search_sql("typed", f"{USUAL}, since => '{since}', {chosen}", "{1,2}"))[0] > 0
    with pytest.raises(errors.NullValueNotAllowed, match="no time"):
        db.execute(search_sql("typed"))


def test_a_key_of_several_columns_or_of_none(db):
    db.execute(
        """CREATE TABLE sites AS SELECT 'site ' || n % 2 AS site, n % 3 AS sensor, n AS at,
            sin(n) AS value FROM generate_series(1, 600) AS n;
        ALTER TABLE sites ADD PRIMARY KEY (site, sensor, at);
        CREATE INDEX ON sites USING gpusdtw (sensor, site, at) INCLUDE (value);
        CREATE TABLE keyless AS SELECT at, value FROM sites;
        CREATE INDEX ON keyless USING gpusdtw (at) INCLUDE (value);
        SET enable_indexscan = off; SET enable_bitmapscan = off"""
    )
    db.execute("VACUUM sites, keyless")
    columns = "value_column => 'value', time_column => 'at'"
    assert agree(db, search_sql("sites", columns)) == (600, 0)
    assert agree(db, search_sql("sites", USUAL)) == (600, 0)
    assert agree(db, search_sql("keyless", columns)) == (600, 0)
    chosen = """keys => ARRAY['("site 0",1)', '("site 1",2)']"""
    assert agree(db, search_sql("sites", f"{columns}, {chosen}")) == (200, 0)


@pytest.mark.parametrize(
    "row",
    [
        "'a', 0, 1e400",
        "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n), 0, 1",
    ],
)
def test_packing_skips_a_page_on_which_vacuum_could_fail(db, row):
    db.execute(
        f"""DROP TABLE IF EXISTS awkward;
        CREATE TABLE awkward AS SELECT 'a' AS sensor, n AS at, n % 5 + 0.5 AS value
        FROM generate_series(1, 1000) AS n;
        INSERT INTO awkward VALUES ({row});
        CREATE INDEX awkward_packed ON awkward USING gpusdtw (sensor, at) INCLUDE (value)"""
    )
    db.execute("VACUUM awkward")
    rows, packed, pages = check(db, "awkward_packed")
    assert packed == pages - 1
    size = "SELECT pg_relation_size('awkward_packed')"
    before = one_row(db, size)
    db.execute("VACUUM awkward")
    assert one_row(db, size) == before
    assert agree(db, search_sql("awkward", f"{USUAL}, since => '1'")) == (rows, 1000 - rows)


def test_each_kind_of_change_and_the_vacuum_after_it(db):
    create_indexed(db, "changing", 7000)
    statement = search_sql("changing")
    for change in [
        "UPDATE changing SET note = 1 WHERE at = 5",
        "UPDATE changing SET value = 9 WHERE at = 6",
        "DELETE FROM changing WHERE at BETWEEN 100 AND 140",
        "INSERT INTO changing VALUES (1, -5, 1, 1)",
        "DELETE FROM changing WHERE at > 6500",
        "INSERT INTO changing SELECT 1, n, 1, 1 FROM generate_series(8000, 8500) n",
    ]:
        db.execute(change)
        assert agree(db, statement)[1] > 0
        db.execute("VACUUM (INDEX_CLEANUP off) changing")
        agree(db, statement)
        db.execute("VACUUM (INDEX_CLEANUP on) changing")
        assert agree(db, statement)[0] == check(db, "changing_packed")[0] > 6000


def test_dead_rows_that_vacuum_leaves_cost_only_their_pages(db):
    create_indexed(db, "holed", 7000)
    statement = search_sql("holed")
    db.execute("DELETE FROM holed WHERE at IN (1, 3000, 3011, 6000)")
    db.execute("VACUUM holed")
    rows, packed, pages = check(db, "holed_packed")
    assert packed == pages - 4
    assert agree(db, statement) == (rows, 6996 - rows)

    # A range is skipped for its times, but a hole in it may have any.
    db.execute("UPDATE holed SET at = 9000 WHERE at = 2")
    assert agree(db, search_sql("holed", f"{USUAL}, since => '9000'", "{1}"))[1] == 1
    db.execute("VACUUM (INDEX_CLEANUP on) holed")
    assert agree(db, statement) == (6996, 0)


@pytest.mark.parametrize(
    "command",
    [
        "REINDEX INDEX rebuilt_packed",
        "REINDEX INDEX CONCURRENTLY rebuilt_packed",
        "VACUUM FULL rebuilt",
        "CREATE INDEX by_value ON rebuilt (value); CLUSTER rebuilt USING by_value",
        "TRUNCATE rebuilt; INSERT INTO rebuilt SELECT * FROM still LIMIT 300",
        "ALTER TABLE rebuilt SET UNLOGGED",
        "ALTER TABLE rebuilt ALTER value TYPE numeric, DROP note, ADD later integer DEFAULT 1",
    ],
)
def test_rebuilding(db, command):
    create_indexed(db, "rebuilt", 300)
    db.execute(command)
    assert sum(agree(db, search_sql("rebuilt"))) == 300
    if not command.startswith("REINDEX"):
        db.execute("VACUUM rebuilt")
    assert agree(db, search_sql("rebuilt")) == (300, 0)


def test_partitions_with_and_without_an_index(db):
    db.execute(
        f"""CREATE TABLE parted ({COLUMNS}) PARTITION BY RANGE (at);
        CREATE TABLE early (note integer, other float8, value real, at bigint, sensor integer);
        ALTER TABLE parted ATTACH PARTITION early FOR VALUES FROM (0) TO (300);
        CREATE TABLE late PARTITION OF parted DEFAULT;
        INSERT INTO parted SELECT * FROM still WHERE at < 1000;
        CREATE INDEX ON early USING gpusdtw (sensor, at) INCLUDE (value);
        GRANT SELECT (sensor, at, value) ON parted TO index_reader"""
    )
    db.execute("VACUUM parted")
    assert agree(db, search_sql("parted")) == (299, 700)
    db.execute("CREATE INDEX parted_packed ON parted USING gpusdtw (sensor, at) INCLUDE (value)")
    assert check(db, "parted_packed")[0] == 999
    db.execute("SET ROLE index_reader")
    assert agree(db, search_sql("parted")) == (999, 0)
    assert agree(db, search_sql("parted", f"{USUAL}, since => '500'")) == (500, 0)


def test_the_check_covers_child_tables_as_a_hypertable_has(db):
    create_indexed(db, "elder", 110)
    db.execute(
        """CREATE TABLE heir () INHERITS (elder); CREATE TABLE bare_heir () INHERITS (elder);
        INSERT INTO heir SELECT * FROM still WHERE at BETWEEN 201 AND 250;
        INSERT INTO bare_heir SELECT * FROM still WHERE at = 300;
        CREATE INDEX ON heir USING gpusdtw (sensor, at) INCLUDE (value, other)"""
    )
    db.execute("VACUUM heir")
    rows, packed, pages = check(db, "elder_packed")
    assert (rows, pages - packed) == agree(db, search_sql("elder")) == (160, 1)


def test_workers_share_the_keys(db):
    """With the planner's estimate raised, a table that is worth one worker stands for a large one."""
    create_indexed(db, "shared", 24_000)
    db.execute("ANALYZE shared")
    db.execute("INSERT INTO shared VALUES (NULL, 1, 1, 1), (3, 0, 1, 1)")
    db.execute("UPDATE pg_class SET reltuples = 1e8 WHERE relname = 'shared'")
    db.execute("SET parallel_leader_participation = off; SET work_mem = '64MB'")
    for more in ["", ", keys => '{1,2,3,NULL}', since => '50'", ", step => '21'"]:
        with db.transaction():
            before = own_scans(db, "shared_packed")
            packed, rest = agree(db, search_sql("shared", USUAL + more))
            assert packed > rest > 0
            assert own_scans(db, "shared_packed") == before


def test_a_b_tree_serves_where_it_reads_less(db):
    create_indexed(db, "both_ways", 7000)
    db.execute("CREATE INDEX ON both_ways (sensor, at); ANALYZE both_ways")
    db.execute("DELETE FROM both_ways WHERE at = 6999")
    narrow = search_sql("both_ways", f"{USUAL}, keys => '{{1}}', since => '6900'")
    assert agree(db, narrow) == (0, count(db, "both_ways", "sensor = 1 AND at >= 6900"))
    assert agree(db, search_sql("both_ways"))[0] > 0


def test_the_planner_picks_it_for_nothing_else(db):
    db.execute("SET enable_seqscan = off")
    for rest in ["WHERE sensor = 1", "WHERE sensor IS NULL", "ORDER BY sensor, at", ""]:
        plan = db.execute(f"EXPLAIN SELECT sensor, value FROM still {rest}").fetchall()
        assert "still_packed" not in str(plan)


def test_privileges_and_row_level_security(db):
    create_indexed(db, "guarded", 700)
    statement = search_sql("guarded")

    def as_reader(grant):
        db.execute(f"RESET ROLE; {grant}; SET ROLE index_reader")

    for grant in ["SELECT 1", "GRANT SELECT (sensor, at, other) ON guarded TO index_reader"]:
        as_reader(grant)
        for refused in [statement, "SELECT gpusdtw_check_index('guarded_packed')"]:
            with pytest.raises(errors.InsufficientPrivilege):
                db.execute(refused)
    as_reader("GRANT SELECT (value) ON guarded TO index_reader")
    assert agree(db, statement) == (700, 0)
    as_reader(
        """GRANT SELECT ON guarded TO index_reader; ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
        CREATE POLICY one_sensor ON guarded USING (sensor = 3)"""
    )
    assert agree(db, statement) == (0, 100)
    with pytest.raises(errors.InsufficientPrivilege):
        check(db, "guarded_packed")
    db.execute("RESET ROLE")
    assert agree(db, statement) == (700, 0)


def test_write_skew_fails_under_serializable(home, db):
    create_indexed(db, "skewed", 300)
    with home() as other:
        for session in (db, other):
            session.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
            assert origins(session, search_sql("skewed")) == (300, 0)
        db.execute("INSERT INTO skewed VALUES (1, 400, 1, 1); COMMIT")
        with pytest.raises(errors.SerializationFailure):
            other.execute("INSERT INTO skewed VALUES (1, 401, 1, 1); COMMIT")


def create_with_room_on_page_0(db, name, rows):
    create_indexed(db, name, rows)
    db.execute(f"DELETE FROM {name} WHERE at <= 5")
    db.execute(f"VACUUM (INDEX_CLEANUP on) {name}")


def slip_in_a_row(home, table):
    """The updates make page 0 worth pruning. From PostgreSQL 19 on, a SELECT then sets its bit."""
    with home() as db:
        added = f"INSERT INTO {table} VALUES (1, 99999, 1, 1, 0) RETURNING ctid::text"
        assert one_row(db, added)[0].startswith("(0,")
        db.execute(f"UPDATE {table} SET note = 1 WHERE ctid < '(1,0)'")


def assert_finds_that_row(db, table, rows):
    assert count(db, table) == rows
    assert sum(agree(db, search_sql(table))) == rows
    assert sum(agree(db, search_sql(table, f"{USUAL}, since => '99999'", "{1}"))) == 1


def test_a_row_that_arrives_while_vacuum_packs_its_page(home, db):
    create_with_room_on_page_0(db, "raced", 1100)
    db.execute("DELETE FROM raced WHERE at = 1100")
    packing = """SELECT count(*) FROM pg_stat_progress_vacuum JOIN pg_stat_activity USING (pid)
        WHERE relid = 'raced'::regclass AND phase = 'cleaning up indexes'
        AND wait_event = 'VacuumDelay'"""
    with (
        home(vacuum_cost_delay=10, vacuum_cost_limit=1) as slow,
        concurrent.futures.ThreadPoolExecutor() as threads,
    ):
        vacuum = threads.submit(slow.execute, "VACUUM (INDEX_CLEANUP on) raced")
        wait_until(lambda: vacuum.done() or one_row(db, packing)[0])
        time.sleep(0.1)
        slip_in_a_row(home, "raced")
        count(db, "raced")
        vacuum.result()
    assert_finds_that_row(db, "raced", 1095)
    db.execute("VACUUM raced")
    assert agree(db, search_sql("raced")) == (1095, 0)


@pytest.mark.parametrize(
    "build",
    [
        "CREATE INDEX CONCURRENTLY busy_packed ON busy USING gpusdtw (sensor, at) INCLUDE (value)",
        "REINDEX INDEX CONCURRENTLY busy_packed",
    ],
)
def test_a_concurrent_build_sees_the_rows_that_did_not_reach_it(home, db, build):
    create_with_room_on_page_0(db, "busy", 7000)
    if build.startswith("CREATE"):
        db.execute("DROP INDEX busy_packed")
    progress = "FROM pg_stat_progress_create_index WHERE relid = 'busy'::regclass"
    with concurrent.futures.ThreadPoolExecutor() as threads, home() as first, home() as second:

        def wait_for_lock(kind):
            wait_until(lambda: count(db, "pg_locks", f"locktype = '{kind}' AND NOT granted"))

        def wait_for_phase(words):
            wait_until(lambda: words in str(db.execute(f"SELECT phase {progress}").fetchall()))

        first.execute("BEGIN; LOCK busy IN ROW EXCLUSIVE MODE")
        building = threads.submit(lambda: home().execute(build).connection.close())
        wait_for_phase("before build")

        # The index is built, and this keeps it from being marked as ready for inserts.
        second.execute("BEGIN; SELECT FROM pg_index WHERE NOT indisready FOR UPDATE")
        first.execute("COMMIT; BEGIN")
        wait_for_lock("transactionid")
        slip_in_a_row(home, "busy")
        db.execute("DELETE FROM busy WHERE at = 6999")
        first.execute("LOCK busy IN ROW EXCLUSIVE MODE")
        second.execute("COMMIT")
        wait_for_phase("before validation")
        count(db, "busy")
        first.execute("COMMIT")
        building.result()
    assert check(db, "busy_packed")[0] > 6900
    assert_finds_that_row(db, "busy", 6995)
    db.execute("VACUUM (INDEX_CLEANUP on) busy")
    assert agree(db, search_sql("busy")) == (6995, 0)


def test_a_build_keeps_to_its_memory_and_can_be_cancelled(db):
    db.execute(
        """CREATE UNLOGGED TABLE many_keys AS
        SELECT n AS sensor, n AS at, 1::real AS value FROM generate_series(1, 100000) AS n"""
    )
    db.execute("VACUUM many_keys")
    build = "CREATE INDEX many_packed ON many_keys USING gpusdtw (sensor, at) INCLUDE (value)"
    with pytest.raises(errors.QueryCanceled):
        db.execute(f"SET LOCAL statement_timeout = 2; {build}")
    hints = []
    db.add_notice_handler(lambda it: hints.append(it.message_hint))
    db.execute(f"SET maintenance_work_mem = '1MB'; {build}")
    assert hints == ["Raise maintenance_work_mem, and VACUUM the table."]
    assert 0 < check(db, "many_packed")[0] < 100000


@pytest.mark.parametrize(
    ("definition", "reason"),
    [
        ("(sensor, at) INCLUDE (value) WHERE at > 0", "cannot be partial"),
        ("((sensor + 1), at) INCLUDE (value)", "cannot hold an expression"),
        ("(sensor, at)", "needs the columns of values in INCLUDE"),
        ("(at, label) INCLUDE (value)", 'as its time, but column "label" is of type text'),
        ("(sensor, at) INCLUDE (samples)", r'values, but column "samples" is of type real\[\]'),
        ("(sensor, at) INCLUDE (value) WITH (fillfactor = 50)", "has no storage parameters"),
        ("(sensor, at DESC) INCLUDE (value)", "does not support ASC/DESC"),
    ],
)
def test_refusals(db, definition, reason):
    for name, kind in [("plain", ""), ("empty_parent", "PARTITION BY RANGE (at)")]:
        db.execute(f"CREATE TEMP TABLE {name} ({COLUMNS}, label text, samples real[]) {kind}")
        with pytest.raises(errors.FeatureNotSupported, match=reason):
            db.execute(f"CREATE INDEX ON {name} USING gpusdtw {definition}")


def test_only_its_own_kind_of_index_is_checked(db):
    for name in ["still", "pg_class_oid_index"]:
        with pytest.raises(errors.WrongObjectType):
            check(db, name)


def test_the_pages_of_format_1(db):
    """Stored indexes have these bytes, so a change to them needs a new format number."""
    db.execute(
        """CREATE TABLE pinned (sensor text, at integer, value real);
        INSERT INTO pinned VALUES ('ab', 100, 1), ('ab', 110, NULL), ('ab', 120, 2), ('ab', 129, 3);
        CREATE INDEX pinned_packed ON pinned USING gpusdtw (sensor, at) INCLUDE (value);
        CREATE EXTENSION pageinspect"""
    )
    db.execute("VACUUM pinned")

    def times(*changes):
        return [bytes([2 * change if change >= 0 else -2 * change - 1]) for change in changes]

    values = [struct.pack("f", value) for value in (1, float("nan"), 2, 3)]
    rows = zip([b"\xc8\1", *times(10, 0, -1)], values, strict=True)
    run = b"\0" + b"".join(at + value for at, value in rows)
    key_size, row_count, run_size = times(3, 4, len(run))
    extent = struct.pack("I", 9) + key_size + b"ab" + row_count + run_size + run
    entry = struct.pack("8Q4I2q", 1, *[0] * 7, 1, 2, len(extent), 0, 100, 129)
    for block, (generation, payload) in enumerate(
        [(0, struct.pack("2I", 1, 1)), (0, entry), (1, extent)]
    ):
        (page,) = one_row(db, "SELECT get_raw_page('pinned_packed', %s)", block)
        contents = struct.pack("3I", 0x57544401 + block, 0, generation) + payload
        assert page[28 : struct.unpack_from("H", page, 12)[0]] == contents
        covered = struct.pack("I", block) + contents
        assert struct.unpack_from("I", page, 24)[0] == crc32c(covered)


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


@pytest.fixture
def overwrite(cluster, db):
    """Changes the file of a temporary relation, whose pages are not in shared buffers."""
    db.execute("SET temp_buffers = 100; SET ignore_checksum_failure = on")
    create_indexed(db, "fragile", 2000, "TEMP")

    def change(name, offset, make):
        path = cluster.root / "data" / one_row(db, "SELECT pg_relation_filepath(%s)", name)[0]
        # Reading the table pushes every other page out to its file.
        for _ in range(8):
            count(db, "fragile")
        with path.open("r+b") as file:
            whole = file.read()
            file.seek(offset)
            file.write(make(whole))

    return change


@pytest.mark.parametrize(
    ("offset", "make"),
    [
        (40, lambda whole: b"\2"),
        (8192 + 41, lambda whole: b"\1"),
        (2 * 8192 + 44, lambda whole: b"\xff\xff"),
        (3 * 8192 + 5000, lambda whole: bytes([whole[3 * 8192 + 5000] ^ 1])),
        (3 * 8192 + 12, lambda whole: struct.pack("H", 30)),
        (3 * 8192, lambda whole: bytes(8192)),
        (3 * 8192, lambda whole: whole[2 * 8192 : 3 * 8192]),
    ],
)
def test_a_damaged_page_is_an_error(db, overwrite, offset, make):
    overwrite("fragile_packed", offset, make)
    for statement in [search_sql("fragile"), "SELECT gpusdtw_check_index('fragile_packed')"]:
        with pytest.raises(errors.IndexCorrupted, match="is damaged"):
            db.execute(statement)
    db.execute("REINDEX INDEX fragile_packed")
    assert agree(db, search_sql("fragile")) == (2000, 0)


def test_the_check_finds_a_row_that_differs(db, overwrite):
    value = struct.pack("d", one_row(db, "SELECT other FROM fragile WHERE at = 1")[0])
    overwrite("fragile", 0, lambda whole: whole[:8192].replace(value, bytes(8)))
    with pytest.raises(psycopg.errors.IndexCorrupted, match="differ from those on pages 0 to"):
        check(db, "fragile_packed")
