"""A search sees what a SELECT by the same role would see, also with a warm cache."""

import psycopg
import pytest
from calls import (
    ALL_CALLS,
    call,
    create_views,
    create_walks,
    gpu_in_long_tests,
    search_peaks,
    with_peak,
)

from bench.tables import create_table, one_row


@pytest.fixture(scope="module")
def tables(cluster):
    with cluster.connect() as db:
        create_walks(db, "private", 8, 3000)
        create_walks(db, "shapes", 2, 20, seed=2)


@pytest.fixture
def reader(cluster, tables, db, device):
    db.execute("CREATE ROLE reader LOGIN; GRANT SELECT ON shapes TO reader")
    with cluster.connect(device, "reader") as reader:
        yield reader
    db.execute("""
        DROP OWNED BY reader CASCADE;
        DROP ROLE reader;
        DROP VIEW IF EXISTS barrier CASCADE;
        DROP POLICY IF EXISTS two_rows ON private;
        ALTER TABLE private DISABLE ROW LEVEL SECURITY
    """)


@pytest.mark.parametrize("name", ALL_CALLS)
def test_grants(db, reader, name):
    expected = call(db, name, "private", "shapes")
    for column in ("id", "samples"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            call(reader, name, "private", "shapes")
        db.execute(f"GRANT SELECT ({column}) ON private TO reader")
    assert call(reader, name, "private", "shapes") == expected

    db.execute("REVOKE SELECT ON shapes FROM reader")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        call(reader, name, "private", "shapes")


@pytest.mark.parametrize("name", ALL_CALLS)
def test_row_level_security_and_barrier_views(db, reader, name):
    db.execute("""
        CREATE TEMP TABLE visible AS SELECT * FROM private WHERE id IN ('2', '5');
        CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM private WHERE id IN ('2', '5');
        ALTER TABLE private ENABLE ROW LEVEL SECURITY;
        CREATE POLICY two_rows ON private USING (id IN ('2', '5'));
        GRANT SELECT ON private, barrier TO reader
    """)
    create_views(db, "visible")
    create_views(db, "barrier")
    expected = call(db, name, "visible", "shapes")
    assert call(db, name, "private", "shapes") != expected
    assert call(reader, name, "private", "shapes") == expected
    assert call(reader, name, "barrier", "shapes") == expected


def test_an_overload_cannot_capture_the_scan(db, reader):
    db.execute("GRANT CREATE ON SCHEMA public TO reader")
    reader.execute("""
        CREATE FUNCTION gpusdtw_shard(text, real[], bytea) RETURNS bytea
        RETURN '\\x'::bytea
    """)
    db.execute("CREATE TEMP VIEW maybe_remote AS TABLE private")
    with pytest.raises(psycopg.errors.AmbiguousFunction):
        call(db, "sdtw_search", "maybe_remote", "shapes")


@pytest.fixture(scope="module")
def wide(cluster):
    with cluster.connect() as db:
        create_table(db, "wide", ((n, with_peak(300_000, 5, 50 + n)) for n in range(30)))


@pytest.mark.parametrize("policy", ["id::integer % 2 = 1", "id::integer IN (TABLE odd)"])
def test_row_level_security_holds_in_parallel_workers(db, reader, wide, policy):
    db.execute(f"""
        CREATE TABLE IF NOT EXISTS odd AS SELECT generate_series(1, 30, 2);
        ALTER TABLE wide ENABLE ROW LEVEL SECURITY;
        DROP POLICY IF EXISTS odd_rows ON wide;
        CREATE POLICY odd_rows ON wide USING ({policy});
        GRANT SELECT ON wide, odd TO reader
    """)
    assert len(search_peaks(db, "wide")) == 30
    reader.execute("SET parallel_leader_participation = off")
    assert search_peaks(reader, "wide") == [(str(n), n, 5, 7) for n in range(1, 30, 2)]


@gpu_in_long_tests
@pytest.mark.parametrize("name", ALL_CALLS)
def test_a_search_path_cannot_capture_anything(db, reader, name):
    db.execute("GRANT SELECT ON private TO reader; GRANT CREATE ON DATABASE postgres TO reader")
    expected = call(db, name, "private", "shapes")
    reader.execute("""
        CREATE SCHEMA trap;
        CREATE DOMAIN trap.float8 AS integer CHECK (false);
        CREATE DOMAIN trap.text AS integer CHECK (false);
        CREATE FUNCTION trap.gpusdtw_shard(text, real[], bytea) RETURNS bytea RETURN NULL::bytea;
        CREATE FUNCTION trap.jsonb_to_recordset(jsonb) RETURNS SETOF record AS 'SELECT 1' LANGUAGE sql;
        CREATE TABLE trap.private (LIKE private);
        CREATE VIEW trap.private_samples AS TABLE private_samples LIMIT 0;
        SET search_path = trap, public, pg_catalog
    """)
    assert call(reader, name, "public.private", "public.shapes") == expected


def test_statistics_show_nothing_of_another_roles_search(db, reader):
    db.execute("""
        CREATE OR REPLACE FUNCTION best() RETURNS text SECURITY DEFINER
        RETURN (SELECT key FROM sdtw_search('{1,2}', 'private', 1))
    """)
    reader.execute("SELECT best()")
    assert reader.execute("TABLE gpusdtw_progress").fetchall() == []
    assert reader.execute("SELECT * FROM gpusdtw_last_search()").fetchall() == []
    assert one_row(reader, "SELECT gpusdtw_last_computed_share()") == (None,)
    sizes = "SELECT count(coalesce(cache_rows, cache_bytes, workspace_bytes, staging_bytes)) FROM gpusdtw_devices"
    assert (one_row(reader, sizes), one_row(db, sizes)) == ((0,), (1,))


@pytest.mark.parametrize("setting", ["cache_size", "gpu_name"])
def test_only_the_configuration_sizes_the_cache_and_names_the_gpu(reader, setting):
    reader.execute("SELECT series_znorm('{1}')")
    with pytest.raises(psycopg.errors.CantChangeRuntimeParam):
        reader.execute(f"SET gpusdtw.{setting} = 0")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        reader.execute(f"ALTER SYSTEM SET gpusdtw.{setting} = 0")


def test_only_the_servers_account_can_open_the_socket(cluster, gpu):
    gpu.execute("TABLE gpusdtw_devices")
    (socket,) = (cluster.root / "data/pg_stat_tmp").glob("*.socket")
    assert socket.stat().st_mode & 0o077 == 0
    assert socket.stat().st_uid == (cluster.root / "data").stat().st_uid
