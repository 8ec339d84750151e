"""What users stored with the released version gives the same answers under this one."""

import subprocess

import psycopg
import pytest
import released
from cluster import NO_GPU, Cluster

from bench.tables import PROJECT, one_row

ROLES = ["analyst", "guest"]
CREATE_RELEASED = f"CREATE EXTENSION gpusdtw VERSION '{released.VERSION}'"
UPDATE = "ALTER EXTENSION gpusdtw UPDATE"

# The databases of the fixture `upgraded`.
UPDATED_STAGES = ["updated", "restored_from_old_dump", "restored_from_new_dump"]
STAGES = ["not_updated", *UPDATED_STAGES]

# Each object of the extension, without any OID. The privileges in force come last.
CATALOG = """
    SELECT pg_describe_object(d.classid, d.objid, 0),
           obj_description(d.objid, d.classid::regclass::text),
           CASE WHEN p.prokind <> 'a' THEN pg_get_functiondef(p.oid) END,
           pg_get_function_arguments(p.oid), p.proparallel, to_jsonb(a),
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


def execute(cluster, database, *statements):
    with cluster.connect(dbname=database) as db:
        for statement in statements:
            db.execute(statement)


def create_database(cluster, name, *statements, template="template0"):
    execute(cluster, "postgres", f"CREATE DATABASE {name} TEMPLATE {template}")
    execute(cluster, name, *statements)


def dump(cluster, database):
    file = cluster.root / f"{database}.dump"
    cluster.as_server("pg_dump", *cluster.address(), "-Fc", "-f", file, database)
    return file


def restore(cluster, database, *arguments):
    cluster.as_server("pg_restore", *cluster.address(), "-1", "-d", database, *arguments)


def outcomes(cluster, database, role):
    with cluster.connect(dbname=database, role=role) as db:
        return released.outcomes(db)


def catalog(cluster, database):
    with cluster.connect(dbname=database) as db:
        return db.execute(CATALOG).fetchall()


def catalog_version(cluster, database):
    with cluster.connect(dbname=database) as db:
        return one_row(db, "SELECT extversion FROM pg_extension WHERE extname = 'gpusdtw'")[0]


@pytest.fixture(scope="module")
def old():
    with Cluster(NO_GPU, source=released.build()) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def upgraded():
    """A cluster that was filled under the released version, and then got this one."""
    with Cluster(NO_GPU, source=released.build()) as cluster:
        create_database(cluster, "not_updated", "CREATE EXTENSION gpusdtw")
        with cluster.connect(dbname="not_updated") as db:
            released.populate(db)
        cluster.expected = {role: outcomes(cluster, "not_updated", role) for role in ROLES}
        cluster.old_dump = dump(cluster, "not_updated")
        create_database(
            cluster, "unused", 'CREATE SCHEMA "a b"', 'CREATE EXTENSION gpusdtw SCHEMA "a b"'
        )

        cluster.install()
        create_database(cluster, "updated", UPDATE, template="not_updated")

        create_database(cluster, "restored_from_old_dump", CREATE_RELEASED)
        restore(cluster, "restored_from_old_dump", cluster.old_dump)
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
    for found in upgraded.expected["analyst"]:
        assert [name for name, it in found.items() if it == released.DENIED or not it[1]] == []
    for found in upgraded.expected["guest"]:
        allowed = {name for name, it in found.items() if it != released.DENIED}
        assert allowed == {"signals", "oddities", "centroids", "refreshed", "operator", "gpusdtw_devices"}  # fmt: skip


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("stage", STAGES)
def test_results_and_privileges_are_those_of_the_release(upgraded, stage, role):
    assert (catalog_version(upgraded, stage) == released.VERSION) == (stage == "not_updated")
    through_views, as_text = outcomes(upgraded, stage, role)
    assert through_views == upgraded.expected[role][0]
    assert as_text == upgraded.expected[role][1]


@pytest.mark.parametrize("stage", STAGES)
def test_stored_results_equal_those_computed_now(upgraded, stage):
    with upgraded.connect(dbname=stage) as db, db.transaction(force_rollback=True):
        stored = db.execute("TABLE view_refreshed").fetchall()
        db.execute("REFRESH MATERIALIZED VIEW refreshed")
        assert db.execute("TABLE view_refreshed").fetchall() == stored

        same = "SELECT sdtw_agg(id, samples, '{0,3,6,0}') = (TABLE saved) FROM signals"
        assert one_row(db, same)[0]

        db.execute("SET enable_seqscan = off")
        key = "dtw_distance(samples[:20], '{0,1,0}', metric => 'manhattan')"
        for row, distance in db.execute(f"SELECT id, {key} FROM signals").fetchall():
            lookup = f"SELECT id FROM signals WHERE {key} = '{distance!r}'"
            assert "by_distance" in str(db.execute(f"EXPLAIN {lookup}").fetchall())
            assert db.execute(lookup).fetchall() == [(row,)]


def test_an_old_dump_without_privileges_needs_no_extra_steps(upgraded):
    create_database(upgraded, "restored_directly")
    restore(upgraded, "restored_directly", "--no-privileges", upgraded.old_dump)
    assert outcomes(upgraded, "restored_directly", "postgres") == upgraded.expected["analyst"]


def test_an_updated_catalog_equals_a_fresh_one(upgraded):
    execute(upgraded, "unused", UPDATE)
    create_database(
        upgraded, "unused_fresh", 'CREATE SCHEMA "a b"', 'CREATE EXTENSION gpusdtw SCHEMA "a b"'
    )
    assert catalog(upgraded, "unused") == catalog(upgraded, "unused_fresh") != []


@pytest.mark.parametrize("stage", UPDATED_STAGES)
def test_a_used_catalog_differs_from_a_fresh_one_only_in_its_grants(upgraded, stage):
    used, fresh = catalog(upgraded, stage), catalog(upgraded, "fresh")
    assert [row[:-1] for row in used] == [row[:-1] for row in fresh]
    assert [row[-1] for row in used] != [row[-1] for row in fresh]


def test_a_function_that_gains_arguments_keeps_what_its_user_altered(upgraded):
    described = """
        SELECT proowner::regrole::text, procost, prorows, prosupport::text, proacl::text
        FROM pg_proc WHERE proname = 'sdtw_match'
    """
    create_database(
        upgraded,
        "altered",
        CREATE_RELEASED,
        'CREATE ROLE "new owner"',
        'ALTER FUNCTION sdtw_match OWNER TO "new owner"',
        "ALTER FUNCTION sdtw_match COST 7 ROWS 3",
        "GRANT EXECUTE ON FUNCTION sdtw_match TO analyst WITH GRANT OPTION",
        "ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO guest",
    )
    with upgraded.connect(dbname="altered") as db:
        before = one_row(db, described)
        db.execute(UPDATE)
        assert one_row(db, described) == before


def test_the_aggregate_for_numeric_times_has_the_access_of_that_for_floats(upgraded):
    described = """
        SELECT proname, proowner, coalesce(proacl, acldefault('f', proowner))::text FROM pg_proc
        WHERE proname LIKE 'series_agg%%' AND %s::regtype = ANY (proargtypes[:pronargs - 3]) ORDER BY 1
    """
    create_database(
        upgraded,
        "aggregated",
        CREATE_RELEASED,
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
    with Cluster(NO_GPU, "gpusdtw.max_cores = 4", released.build()) as cluster:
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
            assert f"this session runs gpusdtw {released.VERSION}" in str(error.value)

            # These workers get no request, so it is the old library that refuses what they send.
            with pytest.raises(psycopg.Error, match="malformed matches"):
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
        f"the shard runs gpusdtw {released.VERSION}, "
        f"but the coordinator runs gpusdtw {catalog_version(upgraded, 'fresh')}"
    )
    assert 'foreign server "east"' in error.value.diag.context


def test_a_coordinator_of_the_release_is_told_both_versions(upgraded, old):
    with pytest.raises(psycopg.errors.FeatureNotSupported) as error:
        search_shard(old, "postgres", upgraded, "fresh")
    assert error.value.diag.message_primary == (
        f'foreign server "east": the shard runs gpusdtw {catalog_version(upgraded, "fresh")}, '
        f"but the coordinator runs gpusdtw {released.VERSION}"
    )


@pytest.mark.parametrize(
    ("coordinator", "shard"), [("updated", "not_updated"), ("not_updated", "updated")]
)
def test_servers_with_one_library_may_update_their_catalogs_in_any_order(
    upgraded, coordinator, shard
):
    assert search_shard(upgraded, coordinator, upgraded, shard) == ("a", 0, 2, 3)
