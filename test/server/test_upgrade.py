"""What users stored with each release gives the same answers under this one."""

import re
import subprocess

import psycopg
import pytest
import released
from cluster import NO_GPU, Cluster
from indexes import agree, create_indexed, search_sql

import gpusdtw
from bench.tables import PROJECT, one_row

ROLES = ["analyst", "guest"]
UPDATE = "ALTER EXTENSION gpusdtw UPDATE"

# The databases of the fixture `upgraded`.
UPDATED_STAGES = ["updated", "restored_from_old_dump", "restored_from_new_dump"]
STAGES = ["not_updated", *UPDATED_STAGES]

# Each object of the extension, without any OID. The privileges in force come last.
CATALOG = """
    SELECT pg_describe_object(d.classid, d.objid, 0),
           obj_description(d.objid, d.classid::regclass::text),
           CASE WHEN p.prokind <> 'a' THEN pg_get_functiondef(p.oid) END,
           pg_get_function_arguments(p.oid), p.proparallel,
           to_jsonb(a) - 'aggsortop' - 'aggtranstype', a.aggsortop::regoperator, a.aggtranstype::regtype,
           pg_get_viewdef(r.oid), r.reloptions,
           t.typbasetype::regtype, t.typnotnull, t.typdefault, t.typstorage,
           ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE contypid = t.oid ORDER BY 1),
           o.oprcode::regprocedure, o.oprcom::regoperator, o.oprnegate::regoperator, o.oprrest, o.oprjoin,
           c.castfunc::regprocedure, c.castcontext, c.castmethod,
           coalesce(p.proowner, r.relowner, t.typowner, o.oprowner)::regrole,
           i.initprivs::text,
           coalesce(p.proacl, r.relacl, t.typacl)::text
    FROM pg_depend d
    JOIN pg_extension e ON e.oid = d.refobjid AND extname = 'gpusdtw' AND deptype = 'e'
    LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (d.classid, d.objid)
    LEFT JOIN pg_aggregate a ON a.aggfnoid = p.oid
    LEFT JOIN pg_class r ON (r.tableoid, r.oid) = (d.classid, d.objid)
    LEFT JOIN pg_type t ON (t.tableoid, t.oid) = (d.classid, d.objid)
    LEFT JOIN pg_operator o ON (o.tableoid, o.oid) = (d.classid, d.objid)
    LEFT JOIN pg_cast c ON (c.tableoid, c.oid) = (d.classid, d.objid)
    LEFT JOIN pg_init_privs i ON (i.classoid, i.objoid, i.objsubid) = (d.classid, d.objid, 0)
    ORDER BY 1
"""


WRAPPERS = "SELECT proname FROM pg_proc WHERE proname LIKE 'gpusdtw\\_0\\_%' ORDER BY 1"


def execute(cluster, database, *statements):
    """Returns the notices, each as its message, detail and hint."""
    notices = []
    with cluster.connect(dbname=database) as db:
        db.add_notice_handler(
            lambda it: notices.append((it.message_primary, it.message_detail, it.message_hint))
        )
        for statement in statements:
            db.execute(statement)
    return notices


def create_database(cluster, name, *statements, template="template0"):
    execute(cluster, "postgres", f"CREATE DATABASE {name} TEMPLATE {template}")
    return execute(cluster, name, *statements)


def dump(cluster, database):
    file = cluster.root / f"{database}.dump"
    cluster.as_server("pg_dump", *cluster.address(), "-Fc", "-f", file, database)
    return file


def restore(cluster, database, *arguments):
    cluster.as_server("pg_restore", *cluster.address(), "-1", "-d", database, *arguments)


def outcomes(cluster, database, role):
    with cluster.connect(dbname=database, role=role) as db:
        return released.outcomes(db, cluster.release, database != "not_updated")


def catalog(cluster, database):
    with cluster.connect(dbname=database) as db:
        return db.execute(CATALOG).fetchall()


def catalog_version(cluster, database):
    with cluster.connect(dbname=database) as db:
        return one_row(db, "SELECT extversion FROM pg_extension WHERE extname = 'gpusdtw'")[0]


@pytest.fixture(scope="module")
def old():
    with Cluster(NO_GPU, source=released.build(released.LATEST)) as cluster:
        yield cluster


@pytest.fixture(scope="module", params=released.COMMITS)
def upgraded(request):
    """A cluster that was filled under a release, and then got this version."""
    with Cluster(NO_GPU, source=released.build(request.param)) as cluster:
        cluster.release = request.param
        cluster.create_released = f"CREATE EXTENSION gpusdtw VERSION '{cluster.release}'"
        create_database(cluster, "not_updated")
        with cluster.connect(dbname="not_updated") as db:
            released.populate(db, cluster.release)
        cluster.expected = {role: outcomes(cluster, "not_updated", role) for role in ROLES}
        old_dump = dump(cluster, "not_updated")
        create_database(
            cluster, "unused", 'CREATE SCHEMA "a b"', 'CREATE EXTENSION gpusdtw SCHEMA "a b"'
        )

        cluster.install()
        cluster.notices = create_database(cluster, "updated", UPDATE, template="not_updated")

        create_database(cluster, "restored_from_old_dump", cluster.create_released)
        restore(cluster, "restored_from_old_dump", old_dump)
        execute(cluster, "restored_from_old_dump", UPDATE)

        create_database(cluster, "restored_from_new_dump")
        restore(cluster, "restored_from_new_dump", dump(cluster, "updated"))

        create_database(cluster, "fresh", "CREATE EXTENSION gpusdtw")
        yield cluster


def test_the_views_hold_every_released_function(upgraded):
    with upgraded.connect(dbname="not_updated") as db:
        functions = db.execute(released.PUBLIC_FUNCTIONS).fetchall()
        held = db.execute("""
            SELECT refobjid::regprocedure::text FROM pg_depend
            WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_proc'::regclass
        """).fetchall()
    assert functions
    assert set(functions) - set(held) == set()


def test_the_release_gave_rows_to_one_role_and_refused_the_other(upgraded):
    found = upgraded.expected["analyst"]
    assert [name for name, it in found.items() if it == released.DENIED or not it[1]] == []
    allowed = {name for name, it in upgraded.expected["guest"].items() if it != released.DENIED}
    stored = {"signals", "oddities", "centroids", "refreshed", "pictured", "operator", "gpusdtw_devices"}  # fmt: skip
    assert allowed == stored | {f"view_{name}" for name in stored}


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("stage", STAGES)
def test_results_and_privileges_are_those_of_the_release(upgraded, stage, role):
    assert (catalog_version(upgraded, stage) == upgraded.release) == (stage == "not_updated")
    assert outcomes(upgraded, stage, role) == upgraded.expected[role]


@pytest.mark.parametrize("stage", STAGES)
def test_stored_results_equal_those_computed_now(upgraded, stage):
    with upgraded.connect(dbname=stage) as db, db.transaction(force_rollback=True):
        stored = db.execute("TABLE view_refreshed").fetchall()
        db.execute("REFRESH MATERIALIZED VIEW refreshed")
        assert db.execute("TABLE view_refreshed").fetchall() == stored

        saved = one_row(db, "TABLE saved")
        named = """SELECT sdtw_agg(id, samples, '{0,3,6,0}', '{"normalization": "zscore"}') FROM signals"""
        assert one_row(db, "TABLE bare_aggregate" if stage == "not_updated" else named) == saved

        pictures = db.execute("TABLE view_pictured").fetchall()
        db.execute("UPDATE pictured SET picture = DEFAULT")
        assert db.execute("TABLE view_pictured").fetchall() == pictures

        packed = one_row(db, "TABLE packed")
        assert one_row(db, "UPDATE packed SET bytes = DEFAULT RETURNING *") == packed

        db.execute("CREATE EXTENSION amcheck")
        for index in ("by_distance", "by_picture", "by_bytes"):
            db.execute("SELECT bt_index_check(%s, heapallindexed => true)", [index])

        db.execute("SET enable_seqscan = off")
        key = "dtw_distance(samples[:20], '{0,1,0}', metric => 'manhattan')"
        for row, distance in db.execute(f"SELECT id, {key} FROM signals").fetchall():
            lookup = f"SELECT id FROM signals WHERE {key} = '{distance!r}'"
            assert "by_distance" in str(db.execute(f"EXPLAIN {lookup}").fetchall())
            assert db.execute(lookup).fetchall() == [(row,)]


def test_the_update_brings_the_index(upgraded):
    with upgraded.connect(dbname="updated") as db:
        create_indexed(db, "packed_readings", 100, "TEMP")
        assert agree(db, search_sql("packed_readings")) == (100, 0)


@pytest.mark.parametrize("upgraded", ["0.2.0"], indirect=True)
@pytest.mark.parametrize("stage", STAGES)
def test_a_progress_table_loses_and_repeats_no_alert(upgraded, stage):
    rest = "SELECT key, end_at::text FROM view_sdtw_watch"
    with upgraded.connect(dbname=stage) as db, db.transaction(force_rollback=True):
        before = db.execute("SELECT key, end_at FROM alerts").fetchall()
        after = db.execute(rest).fetchall()
        assert db.execute(rest).fetchall() == []
        db.execute("DELETE FROM progress")
        assert before and after
        assert sorted(before + after) == sorted(db.execute(rest).fetchall())


@pytest.mark.parametrize("upgraded", ["0.2.0"], indirect=True)
@pytest.mark.parametrize("stage", STAGES)
def test_a_progress_table_gains_open_gaps_and_serves_a_view_and_a_call(upgraded, stage):
    """The view passes max_gap => 'infinity', and after the update a call does not."""
    call = "SELECT start_at::date::text FROM " + released.WATCH % "flush => true"
    add = "INSERT INTO readings (id, at, value) SELECT 1, %s::timestamp + n * interval '1 day', value FROM unnest(%s) WITH ORDINALITY AS v (value, n)"
    with upgraded.connect(dbname=stage) as db, db.transaction(force_rollback=True):
        db.execute("ALTER TABLE progress OWNER TO guest")
        with pytest.raises(psycopg.errors.InsufficientPrivilege) as error, db.transaction():
            db.execute("SET LOCAL ROLE analyst; TABLE view_sdtw_watch")
        db.execute(error.value.diag.message_hint.split("run: ")[1])
        db.execute("SET LOCAL ROLE analyst")
        assert db.execute("TABLE view_sdtw_watch").fetchall()

        db.execute(add, ["2030-01-01", [99] * 20])
        assert db.execute(call).fetchall() == []
        db.execute(add, ["2029-01-01", [0, 3, 6, 0, *[99] * 20]])
        found = {it for (it,) in db.execute(call)}
        assert found == (set() if stage == "not_updated" else {"2029-01-02"})


def test_the_update_lists_what_holds_a_wrapper_and_how_to_drop_it(upgraded):
    *wrappers, aggregate = upgraded.notices
    assert "sdtw_agg" in aggregate[0]
    assert aggregate[1] == "It is used by view public.bare_aggregate, view public.view_sdtw_agg."
    listed = " ".join(detail for _, detail, _ in wrappers)
    for user in ("view public.view_sdtw_search", "materialized view public.refreshed",
                 "function public.parsed_body", "index public.by_picture", "table public.pictured"):  # fmt: skip
        assert user in listed
    with upgraded.connect(dbname="updated") as db, db.transaction(force_rollback=True):
        assert sorted(it[0].split()[:1] for it in wrappers) == [
            [name] for (name,) in db.execute(WRAPPERS)
        ]
        for _, _, hint in wrappers:
            db.execute(hint.split("run: ")[1] + " CASCADE")
        assert db.execute(WRAPPERS).fetchall() == []


@pytest.mark.parametrize("stage", UPDATED_STAGES)
def test_one_grant_or_revoke_covers_the_wrappers(upgraded, stage):
    with upgraded.connect(dbname=stage) as db, db.transaction(force_rollback=True):
        db.execute("REVOKE EXECUTE ON FUNCTION sdtw_search FROM analyst")
        db.execute("GRANT EXECUTE ON FUNCTION sdtw_search TO guest; SET ROLE analyst")
        assert released.outcome(db, "TABLE view_sdtw_search") == released.DENIED
        db.execute("SET ROLE guest")
        found = released.outcome(db, "TABLE view_sdtw_search")
        assert found == upgraded.expected["analyst"]["view_sdtw_search"]


def test_views_outlast_other_defaults_arguments_and_result_types(upgraded):
    """The update, as it would be if sql/extension also changed a default and the arguments of every search."""
    (script,) = upgraded.root.glob(f"**/extension/gpusdtw--{released.LATEST}--*.sql")
    changed = script.read_text()
    for pattern, replacement in {
        r"normalization text DEFAULT NULL": "normalization text DEFAULT 'none'",
        r"(warping text DEFAULT 'free')": r"\1, seed bigint DEFAULT NULL",
    }.items():
        changed, count = re.subn(pattern, replacement, changed)
        assert count > 0
    script.with_name(f"gpusdtw--{released.LATEST}--9.0.sql").write_text(changed)
    create_database(upgraded, "changed", UPDATE + " TO '9.0'", template="not_updated")

    found, expected = outcomes(upgraded, "changed", "analyst"), upgraded.expected["analyst"]
    with upgraded.connect(dbname="changed") as db:
        bare = released.outcome(db, released.STATEMENTS["sdtw_search_samples"])
    assert all(new != old for new, old in zip(bare, expected["sdtw_search_samples"], strict=True))
    views = [name for name in expected if name.startswith("view_")]
    assert [found[name] for name in views] == [expected[name] for name in views]


@pytest.mark.parametrize("upgraded", ["0.2.0"], indirect=True)
def test_stored_times_survive_a_dump_under_other_settings(upgraded):
    times = ["0001-02-03", "2024-01-02 03:04:05.6", "2024-01-02 03:04:05+00", "1e-07", "-infinity"]
    create_database(
        upgraded,
        "with_times",
        "CREATE EXTENSION gpusdtw",
        f"CREATE TABLE kept AS SELECT unnest(ARRAY{times}::series_time[]) AS at",
        "CREATE UNIQUE INDEX ON kept (at)",
        "ALTER DATABASE with_times SET timezone = 'Asia/Kolkata'",
    )
    create_database(
        upgraded,
        "with_restored_times",
        "ALTER DATABASE with_restored_times SET datestyle = 'SQL, DMY'",
    )
    restore(upgraded, "with_restored_times", dump(upgraded, "with_times"))
    with upgraded.connect(dbname="with_restored_times", timezone="America/New_York") as db:
        assert [time for (time,) in db.execute("TABLE kept")] == times


def test_an_updated_catalog_equals_a_fresh_one(upgraded):
    assert execute(upgraded, "unused", UPDATE) == []
    create_database(
        upgraded, "unused_fresh", 'CREATE SCHEMA "a b"', 'CREATE EXTENSION gpusdtw SCHEMA "a b"'
    )
    assert catalog(upgraded, "unused") == catalog(upgraded, "unused_fresh") != []
    with upgraded.connect(dbname="unused") as db:
        assert db.execute(WRAPPERS).fetchall() == []


def test_a_wrapper_needs_no_search_path(upgraded):
    create_database(
        upgraded,
        "elsewhere",
        'CREATE SCHEMA "a b"',
        upgraded.create_released + ' SCHEMA "a b"',
        """CREATE VIEW found AS SELECT * FROM "a b".sdtw_match('{0,2}', '{5,7}')""",
        UPDATE,
    )
    with upgraded.connect(dbname="elsewhere", search_path="") as db:
        assert one_row(db, "TABLE public.found") == (0, 1, 2)


def test_the_update_leaves_a_users_overloads_alone(upgraded):
    create_database(
        upgraded,
        "overloaded",
        upgraded.create_released,
        "CREATE FUNCTION dtw_distance(a integer, b integer) RETURNS integer RETURN abs(a - b)",
        UPDATE,
    )
    assert catalog(upgraded, "overloaded") == catalog(upgraded, "fresh")
    with upgraded.connect(dbname="overloaded") as db:
        assert one_row(db, "SELECT dtw_distance(1, 4)") == (3,)


@pytest.mark.parametrize("upgraded", ["0.2.0"], indirect=True)
def test_the_update_replaces_no_function_of_a_users(upgraded):
    taken = "ALTER EXTENSION gpusdtw DROP FUNCTION series_trim"
    with pytest.raises(psycopg.Error, match=r"series_trim.* is not a member of extension"):
        create_database(upgraded, "taken", upgraded.create_released, taken, UPDATE)


@pytest.mark.parametrize("stage", UPDATED_STAGES)
def test_a_used_catalog_differs_from_a_fresh_one_only_in_its_grants(upgraded, stage):
    used, fresh = catalog(upgraded, stage), catalog(upgraded, "fresh")
    assert [row[:-1] for row in used] == [row[:-1] for row in fresh]
    assert [row[-1] for row in used] != [row[-1] for row in fresh]


@pytest.mark.parametrize("function", ["sdtw_match", "dtw_path"])
def test_a_function_keeps_what_its_user_altered(upgraded, function):
    described = f"""
        SELECT proowner::regrole::text, procost, prorows, prosupport::text, proacl::text, proconfig
        FROM pg_proc WHERE proname = '{function}'
    """
    create_database(
        upgraded,
        function,
        upgraded.create_released,
        f'CREATE ROLE "owner of {function}"',
        f'ALTER FUNCTION {function} OWNER TO "owner of {function}"',
        f"ALTER FUNCTION {function} COST 7 ROWS 3 SET work_mem = '9MB'",
        f"GRANT EXECUTE ON FUNCTION {function} TO analyst WITH GRANT OPTION",
        "ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO guest",
    )
    with upgraded.connect(dbname=function) as db:
        before = one_row(db, described)
        db.execute(UPDATE)
        assert one_row(db, described) == before


@pytest.mark.parametrize("upgraded", ["0.1.0"], indirect=True)
def test_the_aggregate_for_numeric_times_has_the_access_of_that_for_floats(upgraded):
    described = """
        SELECT proname, proowner, coalesce(proacl, acldefault('f', proowner))::text FROM pg_proc
        WHERE proname LIKE 'series_agg%%' AND %s::regtype = ANY (proargtypes[:pronargs - 3]) ORDER BY 1
    """
    create_database(
        upgraded,
        "aggregated",
        upgraded.create_released,
        "ALTER AGGREGATE series_agg(float8, float8, float8) OWNER TO analyst",
        "ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC",
        UPDATE,
    )
    with upgraded.connect(dbname="aggregated", role="guest") as db:
        numeric, floats = (db.execute(described, [it]).fetchall() for it in ("numeric", "float8"))
        assert numeric == floats != []
        assert one_row(db, "SELECT series_agg(1.0, 1, 1)") == ([1],)


def test_a_session_that_outlives_the_installation_is_told_to_reconnect():
    search = "SELECT * FROM sdtw_search('{1,2}', 'large', 1, normalization => 'none')"
    aggregate = "SELECT sdtw_agg(id, samples, '{1,2}') FROM large"
    with Cluster(NO_GPU, "gpusdtw.max_cores = 4", released.build(released.LATEST)) as cluster:
        with cluster.connect(parallel_setup_cost=0, min_parallel_table_scan_size=0) as db:
            db.execute("""
                CREATE TABLE large (id integer, samples real[]);
                ALTER TABLE large ALTER samples SET STORAGE EXTERNAL;
                INSERT INTO large SELECT n, array_fill(n, '{100000}') FROM generate_series(1, 100) n
            """)
            assert one_row(db, search) == ("1", 1, 1, 1)
            install = ["make", "-s", "-C", PROJECT, "install", f"DESTDIR={cluster.root}"]
            subprocess.run(install, check=True)

            db.execute("SET parallel_leader_participation = off")
            with pytest.raises(psycopg.errors.FeatureNotSupported, match="Reconnect") as error:
                db.execute(search)
            assert f"this session runs gpusdtw {released.LATEST}" in str(error.value)

            # These workers get no request, so it is the old library that refuses what they send.
            with pytest.raises(psycopg.errors.FeatureNotSupported, match=gpusdtw.__version__):
                db.execute(aggregate)
        with cluster.connect() as db:
            assert one_row(db, search) == ("1", 1, 1, 1)


def search_shard(coordinator, coordinator_database, shard, shard_database):
    execute(
        shard,
        shard_database,
        "CREATE TABLE IF NOT EXISTS part AS SELECT 'a' AS id, '{9,1,2,9}'::timeseries AS samples",
    )
    with (
        coordinator.connect(dbname=coordinator_database) as db,
        db.transaction(force_rollback=True),
    ):
        db.execute(f"""
            CREATE EXTENSION postgres_fdw;
            CREATE SERVER east FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                host '{shard.root}', port '5432', dbname '{shard_database}', extensions 'gpusdtw');
            CREATE USER MAPPING FOR CURRENT_USER SERVER east OPTIONS (user 'postgres');
            CREATE FOREIGN TABLE far (id text, samples timeseries) SERVER east OPTIONS (table_name 'part')
        """)
        return one_row(db, "SELECT * FROM sdtw_search('{1,2}', 'far', 1, normalization => 'none')")


def test_a_shard_of_the_release_is_named_with_its_version(upgraded, old):
    with pytest.raises(psycopg.errors.FeatureNotSupported) as error:
        search_shard(upgraded, "fresh", old, "postgres")
    assert error.value.diag.message_primary == (
        f"the shard runs gpusdtw {released.LATEST}, "
        f"but the coordinator runs gpusdtw {catalog_version(upgraded, 'fresh')}"
    )
    assert 'foreign server "east"' in error.value.diag.context


def test_a_coordinator_of_the_release_is_told_both_versions(upgraded, old):
    with pytest.raises(psycopg.errors.FeatureNotSupported) as error:
        search_shard(old, "postgres", upgraded, "fresh")
    assert error.value.diag.message_primary == (
        f"the shard runs gpusdtw {catalog_version(upgraded, 'fresh')}, "
        f"but the coordinator runs gpusdtw {released.LATEST}"
    )


def test_the_python_package_asks_for_the_update(upgraded):
    with upgraded.connect(dbname="not_updated") as db:
        message = f"{upgraded.release}.*{UPDATE}"
        with pytest.raises(gpusdtw.ExtensionError, match=message):
            gpusdtw.connect(db).distance([0], [3])
    with upgraded.connect(dbname="updated") as db:
        assert gpusdtw.connect(db).distance([0], [3]) == 3
    with (
        upgraded.connect(dbname="template1") as db,
        pytest.raises(gpusdtw.ExtensionError, match="CREATE EXTENSION gpusdtw"),
    ):
        gpusdtw.connect(db).distance([0], [3])


@pytest.mark.parametrize(
    ("coordinator", "shard"), [("updated", "not_updated"), ("not_updated", "updated")]
)
def test_servers_with_one_library_may_update_their_catalogs_in_any_order(
    upgraded, coordinator, shard
):
    assert search_shard(upgraded, coordinator, upgraded, shard) == ("a", 0, 2, 3)
