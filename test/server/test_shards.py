"""A table partitioned over real servers answers as one table would, and fails by name."""

import concurrent.futures
import contextlib
import os
import re
import signal
import subprocess

import numpy as np
import psycopg
import pytest
from calls import CALLS, call, create_views, create_walks, label, search
from cluster import EMULATOR, NO_GPU, REAL_GPU, Cluster, wait_until
from plans import FUNCTION, find_node, literal

from bench.tables import PROJECT, last_search, one_row

SHIPPED = ["sdtw_search", "sdtw_search unbounded", "sliding", "limited", "window", "shape", "shape batch",
           "sdtw_search_batch", "dtw_search", "dtw_search_batch", "dtw_classify", "sdtw_label", "scales", "weights", "paths"]  # fmt: skip


@pytest.fixture(scope="module")
def shards():
    """The first searches on a GPU."""
    with contextlib.ExitStack() as stack:
        libraries = [None if REAL_GPU else EMULATOR, NO_GPU, NO_GPU]
        yield [stack.enter_context(Cluster(each, "log_statement = all")) for each in libraries]


def attach(db, number, shard, database="postgres"):
    db.execute(f"""
        CREATE SERVER s{number} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
            host '{shard.root}', port '5432', dbname '{database}', extensions 'gpusdtw', async_capable 'true');
        CREATE USER MAPPING FOR PUBLIC SERVER s{number} OPTIONS (user 'postgres', password_required 'false');
        CREATE FOREIGN TABLE p{number} PARTITION OF spread FOR VALUES IN ({number})
            SERVER s{number} OPTIONS (schema_name 'public', table_name 'part')
    """)


PART = "CREATE TABLE part (id text, samples timeseries, shard integer)"


@pytest.fixture
def db(cluster_without_gpu, shards):
    """`spread` has the rows of `single` on two shards and in a local partition; the third shard is empty."""
    for shard in shards:
        with shard.connect() as remote:
            remote.execute(f"DROP TABLE IF EXISTS part CASCADE; {PART}")
    with cluster_without_gpu.connect() as db:
        db.execute("""
            CREATE EXTENSION postgres_fdw;
            CREATE TABLE spread (id text, samples timeseries, shard integer) PARTITION BY LIST (shard);
            CREATE TABLE nested PARTITION OF spread DEFAULT PARTITION BY HASH (id);
            CREATE TABLE here PARTITION OF nested FOR VALUES WITH (MODULUS 1, REMAINDER 0)
        """)
        for number, shard in enumerate(shards):
            attach(db, number, shard)
        db.execute("ALTER SERVER s0 OPTIONS (options '-c gpusdtw.device=gpu')")
        create_walks(db, "single", 12, 1000)
        create_walks(db, "shapes", 2, 30, seed=2)
        db.execute("INSERT INTO spread SELECT *, (ARRAY[0, 1, 9])[id::integer % 3 + 1] FROM single")
        create_views(db, "spread")
        db.notices = []
        db.add_notice_handler(
            lambda it: db.notices.append(f"{it.message_primary}. {it.message_hint}")
        )
        yield db
    with cluster_without_gpu.connect() as db:
        db.execute("DROP TABLE spread CASCADE; DROP EXTENSION postgres_fdw CASCADE")


def pulls(db):
    return [notice for notice in db.notices if notice.startswith("pulling")]


def aggregates_run(shard):
    return shard.log().count("gpusdtw_shard(")


def test_rows_with_gaps_are_counted_over_all_shards(db):
    db.execute("INSERT INTO spread SELECT 'gap', '{1,2,NaN}', unnest('{0,1,1,9}'::integer[])")
    assert len(call(db, "dtw_search", "spread", "shapes")) == 10
    assert [it.split(".")[0] for it in db.notices if "series" in it] == [
        "4 series are left out, because they have gaps"
    ]
    assert pulls(db) == []


def test_every_function_gives_the_answers_of_one_table(db, shards):
    db.execute("ANALYZE p2")
    for name in CALLS:
        before = [aggregates_run(shard) for shard in shards]
        assert call(db, name, "spread", "shapes") == call(db, name, "single", "shapes")
        after = [aggregates_run(shard) for shard in shards]
        assert np.subtract(after, before).tolist() == [name in SHIPPED] * 3, name
    assert not [notice for notice in db.notices if "shard" in notice or "pulling" in notice]
    search(db, [1, 2], "spread")
    assert [last_search(db)[column] for column in ("device", "rows")] == ["gpu", 12]


def test_series_that_are_too_short_are_noticed_once_over_all_shards(db):
    assert search(db, range(1001), "spread") == []
    assert sum("no series is long enough" in notice for notice in db.notices) == 1
    db.execute("INSERT INTO spread VALUES ('long', series_cbf(1001, 1), 1)")
    assert len(search(db, range(1001), "spread")) == 1
    assert sum("no series is long enough" in notice for notice in db.notices) == 1


def test_a_shard_reports_the_share_of_windows_that_it_aligned(db):
    query = literal(np.random.default_rng(7).normal(size=300).cumsum())
    db.execute("CREATE TEMP TABLE copied AS TABLE p1; SET gpusdtw.max_cores = 1")
    shares = [
        find_node(db, f"SELECT * FROM sdtw_search({query}, '{source}', 1)", FUNCTION, "ANALYZE,")
        for source in ("p1", "copied")
    ]
    assert 0 < shares[0]["Aligned Share"] == shares[1]["Aligned Share"] < 1
    assert pulls(db) == []


def test_ties_across_shards_go_by_key(db):
    db.execute("""
        DELETE FROM spread;
        INSERT INTO spread SELECT nullif(n, 0), '{1,1}', (ARRAY[0, 1, 9])[n % 3 + 1] FROM generate_series(0, 99) n
    """)
    keys = [*sorted(str(n) for n in range(1, 100)), None]
    for k in (5, 200):
        assert (
            search(db, [1], "spread", k=k, normalization="none")
            == [(key, 0, at, at) for key in keys for at in (1, 2)][:k]
        )
        found = db.execute(f"SELECT key FROM dtw_search('{{1}}', 'spread', {k})").fetchall()
        assert found == [(key,) for key in keys[:k]]


def test_a_foreign_table_alone_is_a_shard_even_with_no_key(db, shards):
    db.execute(
        "CREATE FOREIGN TABLE bare (samples timeseries) SERVER s1 OPTIONS (table_name 'part')"
    )
    before = aggregates_run(shards[1])
    bare, keyed = (search(db, [1, 3], source, normalization="zscore") for source in ("bare", "p1"))
    assert bare == [(None, *match[1:]) for match in keyed]
    assert aggregates_run(shards[1]) == before + 2


def test_a_view_of_one_foreign_table_is_searched_there(db, shards):
    db.execute("""
        CREATE VIEW remote AS SELECT id, samples FROM p1 WHERE id <> '1';
        CREATE TEMP VIEW same AS SELECT * FROM single WHERE id::integer % 3 = 1 AND id <> '1'
    """)
    before = aggregates_run(shards[1])
    assert call(db, "sdtw_search", "remote", "shapes") == call(db, "sdtw_search", "same", "shapes")
    assert aggregates_run(shards[1]) > before


def test_keys_come_from_a_shard_of_another_encoding(db, shards):
    with shards[2].connect() as remote:
        remote.execute("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    with shards[2].connect(dbname="latin") as remote:
        remote.execute(
            f"CREATE EXTENSION gpusdtw; {PART}; INSERT INTO part VALUES ('é', '{{777}}')"
        )
    attach(db, 3, shards[2], "latin")
    assert one_row(db, "SELECT * FROM dtw_search('{777}', 'spread', 1)") == ("é", 0)


def test_a_server_without_the_options_is_searched_with_a_notice(db):
    db.execute(
        "ALTER SERVER s1 OPTIONS (DROP extensions); ALTER SERVER s0 OPTIONS (DROP async_capable)"
    )
    assert call(db, "sdtw_search_batch", "spread", "shapes") == call(
        db, "sdtw_search_batch", "single", "shapes"
    )
    (notice,) = pulls(db)
    assert "ALTER SERVER s1 OPTIONS (ADD extensions 'gpusdtw')" in notice
    assert any("async_capable" in notice for notice in db.notices)


def test_the_notices_command_keeps_other_extensions(db):
    db.execute("ALTER SERVER s1 OPTIONS (SET extensions 'plpgsql')")
    expected = search(db, [1, 2], "spread")
    (notice,) = pulls(db)
    assert notice.endswith("(SET extensions 'gpusdtw, plpgsql').")
    db.execute(notice.split("run: ")[1].rstrip("."))
    assert (search(db, [1, 2], "spread"), pulls(db)) == (expected, [notice])


def test_a_shard_with_too_many_matches_to_send(db):
    db.execute("""
        DELETE FROM spread;
        INSERT INTO spread VALUES (repeat('k', 100000), array_fill(0, '{1500}'), 1), ('b', '{0}', 0)
    """)
    assert one_row(db, "SELECT count(*) FROM sdtw_search('{1}', 'spread', max_distance => 1)") == (
        1501,
    )
    assert len(pulls(db)) == 1


@pytest.fixture
def reader(db):
    db.execute("CREATE ROLE visitor; GRANT SELECT ON shapes TO visitor")

    def call_as_reader(name):
        with db.transaction():
            db.execute("SET LOCAL ROLE visitor")
            return call(db, name, "spread", "shapes")

    yield call_as_reader
    db.execute("DROP OWNED BY visitor; DROP ROLE visitor")


@pytest.mark.parametrize("name", ["sdtw_search", "dtw_search_batch"])
def test_the_parents_privileges_and_policies_hold(db, reader, name):
    everything = call(db, name, "single", "shapes")
    db.execute("GRANT SELECT ON p0, p1, p2, here TO visitor")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        reader(name)

    for change, is_pulled in [
        ("GRANT SELECT (id, samples) ON spread TO visitor", True),
        ("GRANT SELECT ON spread TO visitor", False),
        ("CREATE SCHEMA closed; ALTER FOREIGN TABLE p0 SET SCHEMA closed", True),
        ("ALTER FOREIGN TABLE closed.p0 SET SCHEMA public; DROP SCHEMA closed", False),
        ("REVOKE SELECT ON p1 FROM visitor", True),
        ("GRANT SELECT ON p1 TO visitor; ALTER TABLE here ENABLE ROW LEVEL SECURITY", True),
    ]:
        db.notices.clear()
        db.execute(change)
        assert (reader(name), len(pulls(db))) == (everything, is_pulled), change

    db.execute("""
        ALTER TABLE here DISABLE ROW LEVEL SECURITY;
        ALTER TABLE spread ENABLE ROW LEVEL SECURITY;
        CREATE POLICY late_rows ON spread USING (id::integer > 7);
        DELETE FROM single WHERE id::integer <= 7
    """)
    assert reader(name) == call(db, name, "single", "shapes") != everything


TIMED = {
    "readings": "id text, at timestamptz, a real, b float8",
    "chunks": "id text, at timestamptz, samples real[], rate integer",
}


@pytest.fixture
def timed(db, shards):
    """`readings` and `chunks` are spread by key. `one_readings` and `one_chunks` have their rows."""
    db.execute("""
        SET timezone = 'Europe/Berlin'; SET datestyle = 'SQL, DMY';
        CREATE TEMP TABLE one_readings AS
            SELECT nullif(id, '0') AS id, '2024-03-20'::timestamptz + (n + n / 400 * 50) * interval '1 hour' AS at,
                   a, nullif(samples[1001 - n], samples[500])::float8 / 3 AS b
            FROM single, unnest(samples) WITH ORDINALITY AS s (a, n) WHERE id::integer < 6 ORDER BY a;
        CREATE TEMP TABLE one_chunks AS
            SELECT nullif(id, '0') AS id, '2024-03-31'::timestamptz + (n - n / 700 * 20) * interval '1 s' / 4 AS at,
                   samples[n:n + 49]::real[], 4 AS rate
            FROM single, generate_series(1, 1000, 50) AS n WHERE id::integer < 6 AND n <> 301 ORDER BY -n
    """)
    for name, columns in TIMED.items():
        db.execute(f"""
            CREATE TABLE {name} ({columns}) PARTITION BY LIST (id);
            CREATE TABLE {name}_here PARTITION OF {name} DEFAULT PARTITION BY RANGE (at);
            CREATE TABLE {name}_early PARTITION OF {name}_here FOR VALUES FROM (MINVALUE) TO ('2024-03-31 00:01');
            CREATE TABLE {name}_late PARTITION OF {name}_here DEFAULT
        """)
        for number, keys in enumerate(["NULL, '1'", "'2', '3'", "'none'"]):
            with shards[number].connect() as remote:
                remote.execute(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({columns})")
            db.execute(f"""
                CREATE FOREIGN TABLE {name}_{number} PARTITION OF {name} FOR VALUES IN ({keys})
                    SERVER s{number} OPTIONS (table_name '{name}', batch_size '1000')
            """)
        db.execute(f"INSERT INTO {name} TABLE one_{name}")
    yield db
    db.execute("DROP TABLE readings, chunks CASCADE")


def search_timed(db, source, options, channels=1):
    query = np.random.default_rng(3).normal(size=(channels, 20)).cumsum(axis=1).squeeze()
    statement = f"SELECT m::text FROM sdtw_search_samples(%s::float8[], '{source}', key_column => 'id', {options}) m"
    db.notices.clear()
    return db.execute(statement, [query.tolist()]).fetchall(), db.notices.copy()


def test_readings_and_chunks_are_searched_on_their_shards(timed, shards):
    for table, options, channels in [
        ("readings", "value_column => 'b', per_row => 2", 1),
        ("readings", "value_columns => '{b,a}', k => 30, max_gap => 'infinity'", 2),
        ("readings", "value_column => 'a', step => '2 h', origin => '01/04/2024 01:00'", 1),
        ("readings", "value_column => 'a', keys => '{NULL,2,5}', since => '02/04/2024'", 1),
        ("chunks", "k => 30", 1),
        ("chunks", "weights => '{0.3}', min_deviation => 1, min_similarity => 0.6", 1),
        ("chunks", "k => 30, min_scale => 0.7, max_scale => 1.5", 1),
        ("chunks", "rate => '4', since => '31/03/2024 00:00:40', until => '31/03/2024 00:04'", 1),
        ("chunks", "step => '1 s', normalization => 'sliding'", 1),
    ]:
        before = [aggregates_run(shard) for shard in shards]
        found = search_timed(timed, table, options, channels)
        assert np.subtract([aggregates_run(shard) for shard in shards], before).tolist() == [1] * 3
        assert found == search_timed(timed, f"one_{table}", options, channels), options
        assert len(found[0]) >= 10
    assert one_row(timed, "SHOW timezone") == ("Europe/Berlin",)
    options = {"value_column": "a", "key_column": "id", "per_row": 20}
    before = aggregates_run(shards[1])
    found = label(timed, "shapes", "readings", **options)
    assert aggregates_run(shards[1]) == before + 1 and {it[0] for it in found} == {"0", "1"}
    assert found == label(timed, "shapes", "one_readings", **options)


def test_a_missing_k_is_supplied_on_the_shards(timed, shards):
    for function, source, whole in [
        ("sdtw_search('{1,5,2,0}', '%s', key_column => 'id'%s)", "spread", "single"),
        ("sdtw_search_samples('{1,5,2,0}', '%s', 'b', 'at', 'id'%s)", "readings", "one_readings"),
        ("sdtw_search_samples('{1,5,2,0}', '%s', key_column => 'id'%s)", "chunks", "one_chunks"),
    ]:
        for rest, limit in [("", 30), ("WHERE end_pos % 9 = 0", 12), ("WHERE key = '3'", 10)]:
            before = aggregates_run(shards[1])
            expected, found = (
                timed.execute(
                    f"SELECT m::text FROM {function % it} m {rest} LIMIT {limit}"
                ).fetchall()
                for it in [(whole, ", k => 99999"), (source, "")]
            )
            assert (found, len(found)) == (expected, limit)
            assert aggregates_run(shards[1]) > before
        assert last_search(timed)["rows"] == 1
    assert pulls(timed) == []


def test_a_notice_about_times_is_given_once_for_all_shards(timed):
    timed.execute("""
        UPDATE one_readings SET b = NULL;
        DELETE FROM readings; INSERT INTO readings TABLE one_readings
    """)
    for options, channels, words in [
        ("value_column => 'a', max_gap => '1 minute'", 1, "max_gap is shorter than every step"),
        ("value_columns => '{a,b}'", 2, "no row has a value in each"),
    ]:
        matches, notices = search_timed(timed, "readings", options, channels)
        assert (matches, notices) == search_timed(timed, "one_readings", options, channels)
        assert sum(words in notice for notice in notices) == 1
    timed.execute("INSERT INTO readings VALUES ('2', '2030-01-01', 1, 1)")
    (notice,) = search_timed(timed, "readings", "value_columns => '{a,b}'", 2)[1]
    assert notice.startswith("channel 2 of a series is all gaps")


def test_series_that_are_cut_between_shards_are_pulled(timed, shards):
    options = "value_column => 'a'"
    timed.execute("CREATE TEMP VIEW one_shard AS SELECT * FROM one_readings WHERE id IN ('2', '3')")
    expected, _ = search_timed(timed, "one_shard", options)
    timed.execute("""
        ALTER TABLE readings DETACH PARTITION readings_1;
        CREATE VIEW over_shard AS TABLE readings_1
    """)
    for division, is_shipped in [
        ("LIST (upper(id))", True),
        ("RANGE (at)", False),
        ("RANGE (id, at)", False),
        ("LIST ((id || a::integer))", False),
    ]:
        bounds = "IN ('x')" if "LIST" in division else "FROM (MINVALUE{0}) TO (MAXVALUE{1})"
        bounds = bounds.format(*(", MINVALUE", ", MAXVALUE") if "," in division else ("", ""))
        with timed.transaction(force_rollback=True):
            timed.execute(f"""
                CREATE TABLE divided (LIKE readings) PARTITION BY {division};
                CREATE TABLE rest PARTITION OF divided DEFAULT;
                ALTER TABLE divided ATTACH PARTITION readings_1 FOR VALUES {bounds}
            """)
            before = aggregates_run(shards[1])
            assert search_timed(timed, "divided", options)[0] == expected
            assert (aggregates_run(shards[1]) - before, len(pulls(timed))) == (
                is_shipped,
                not is_shipped,
            )
    before = aggregates_run(shards[1])
    assert search_timed(timed, "over_shard", options) == (expected, [])
    assert aggregates_run(shards[1]) == before + 1

    timed.execute("ALTER SERVER s1 OPTIONS (DROP extensions)")
    assert (search_timed(timed, "readings_1", options)[0], len(pulls(timed))) == (expected, 1)


def test_a_shard_caches_its_chunks(timed):
    rows = "SELECT '1', to_timestamp(n * 1000), series_cbf(1000, n), 1 FROM generate_series(1, 3) n"
    timed.execute(f"""
        DELETE FROM chunks; DELETE FROM one_chunks;
        INSERT INTO chunks {rows}; INSERT INTO one_chunks {rows}
    """)
    expected = search_timed(timed, "one_chunks", "k => 3")
    assert [search_timed(timed, "chunks", "k => 3") for _ in range(2)] == [expected] * 2
    assert [last_search(timed)[column] for column in ("device", "cache_hits")] == ["gpu", 3]


def test_the_parents_policies_hold_for_readings(timed, reader):
    timed.execute("""
        GRANT SELECT ON readings, readings_0, readings_1, readings_2, readings_here, one_readings TO visitor;
        ALTER TABLE readings ENABLE ROW LEVEL SECURITY;
        CREATE POLICY one_key ON readings USING (id = '2')
    """)
    with timed.transaction():
        timed.execute("SET LOCAL ROLE visitor")
        expected, _ = search_timed(timed, "one_readings", "value_column => 'a', keys => '{2}'")
        assert search_timed(timed, "readings", "value_column => 'a'")[0] == expected
    assert len(pulls(timed)) == 1


def test_a_timed_shard_with_too_many_matches_to_send(timed):
    timed.execute("""
        DELETE FROM chunks;
        INSERT INTO chunks VALUES (repeat('k', 100000), now(), array_fill(0, '{1500}'), 1), ('2', now(), '{0}', 1)
    """)
    search = "sdtw_search_samples('{1}', 'chunks', max_distance => 1, normalization => 'none')"
    assert one_row(timed, f"SELECT count(end_at) FROM {search}") == (1501,)
    assert len(pulls(timed)) == 1


def named_servers(error):
    return re.findall(r'^foreign server "(.*)"$', error.diag.context, re.MULTILINE)


def searching_pids(shard):
    with shard.connect() as remote:
        return remote.execute("""
            SELECT pid FROM pg_stat_activity
            WHERE application_name = 'postgres_fdw' AND state = 'active' AND query LIKE 'FETCH%'
        """).fetchall()


@pytest.fixture
def blocked(db, shards):
    """The shards that have rows, each of which now takes a minute to read."""
    for shard in shards[:2]:
        with shard.connect() as remote:
            remote.execute("""
                ALTER TABLE part RENAME TO stored;
                CREATE VIEW part AS SELECT * FROM stored WHERE pg_sleep(60 + 0 * shard) IS NOT NULL
            """)
    yield shards[:2]
    for shard in shards[:2]:
        with shard.connect() as remote:
            remote.execute("DROP TABLE stored CASCADE")


def test_shards_work_at_the_same_time_until_a_cancel_reaches_them(db, blocked):
    with concurrent.futures.ThreadPoolExecutor() as threads:
        running = threads.submit(search, db, [1, 2], "spread")
        wait_until(lambda: all(map(searching_pids, blocked)))
        db.cancel()
        assert isinstance(running.exception(), psycopg.errors.QueryCanceled)
    wait_until(lambda: not any(map(searching_pids, blocked)))


@pytest.mark.parametrize(
    "option", ["ADD fetch_size '100'", "DROP async_capable", "DROP extensions"]
)
def test_a_shard_that_is_killed_in_mid_search_is_named(db, blocked, option):
    db.execute(f"DROP FOREIGN TABLE p0; ALTER SERVER s1 OPTIONS ({option})")
    victim = blocked[1]
    victim.may_crash = True
    with concurrent.futures.ThreadPoolExecutor() as threads:
        running = threads.submit(search, db, [1, 2], "spread")
        ((pid,),) = wait_until(lambda: searching_pids(victim))
        os.kill(pid, signal.SIGKILL)
        assert named_servers(running.exception()) == ["s1"]
    victim.control("restart", "-m", "immediate")


def test_a_shard_that_is_down_or_has_a_bad_row_is_named(db, shards):
    db.execute("INSERT INTO spread VALUES ('big', '{3e19}', 1)")
    with pytest.raises(psycopg.errors.NumericValueOutOfRange, match='with key "big"') as bad_row:
        search(db, [1], "spread", normalization="none")
    assert named_servers(bad_row.value) == ["s1"]

    db.execute(
        "CREATE VIEW over_all AS TABLE spread; ALTER FOREIGN TABLE p2 OPTIONS (SET table_name 'lost')"
    )
    for source, estimates in [("over_all", "off"), ("spread", "off"), ("spread", "on")]:
        with pytest.raises(psycopg.errors.UndefinedTable, match='server "s2"'), db.transaction():
            db.execute(f"ALTER SERVER s2 OPTIONS (use_remote_estimate '{estimates}')")
            search(db, [1], source)

    shards[2].control("stop")
    try:
        for name in CALLS:
            with pytest.raises(psycopg.OperationalError, match='server "s2"'):
                call(db, name, "spread", "shapes")
    finally:
        shards[2].control("start")


def test_the_demo():
    demo = [
        PROJECT / "scripts/shards",
        "3",
        "psql",
        "-XAt",
        "-f",
        PROJECT / "scripts/demo_shards.sql",
    ]
    lines = subprocess.run(demo, capture_output=True, text=True, check=True).stdout.splitlines()
    assert "17|0|5001|5256" in lines
    assert lines[-1] == "3|60|6000000"
