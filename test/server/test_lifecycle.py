"""Stored series and views over the functions survive what administrators do to a database."""

import os
import shutil

import psycopg
import pytest
from calls import CALLS, call, create_walks
from cluster import EMULATOR, NO_GPU, Cluster
from indexes import agree, check, create_indexed, digest, search_sql

from bench.tables import one_row

# The pg_config of a later major version, to upgrade to.
NEWER = os.environ.get("GPUSDTW_TEST_UPGRADE_TO")


def populate(db):
    """Returns what `contents` should give from then on."""
    create_walks(db, "walks", 4, 3000)
    create_walks(db, "shapes", 2, 30, seed=2)
    db.execute("""
        CREATE TABLE stored (id integer PRIMARY KEY, samples timeseries);
        INSERT INTO stored SELECT id::integer, samples FROM walks;
        INSERT INTO stored VALUES (7, '{{1e-45,NULL},{NaN,-Infinity}}'), (8, '[0:1]={-0,3.4e38}'), (9, NULL);
        CREATE INDEX ON stored (series_znorm(samples[1:3]))
    """)
    create_indexed(db, "readings", 300)
    for number, statement in enumerate(CALLS.values()):
        db.execute(
            f"CREATE VIEW view_{number} AS {statement.format(source='walks', queries='shapes')}"
        )
    return contents(db)


def contents(db):
    views = [db.execute(f"TABLE view_{number}").fetchall() for number in range(len(CALLS))]
    assert all(views)
    stored = "SELECT id, pg_typeof(samples)::text, array_send(samples) FROM stored ORDER BY id"
    return views, db.execute(stored).fetchall(), digest(db, search_sql("readings"))


def assert_index_serves(db):
    assert agree(db, search_sql("readings")) == (300, 0)
    assert check(db, "readings_packed")[0] == 300


@pytest.fixture
def origin():
    with Cluster(EMULATOR) as cluster:
        with cluster.connect() as db:
            cluster.expected = populate(db)
        yield cluster


def test_dump_and_restore(origin):
    dump = origin.root / "dump"
    origin.as_server("pg_dump", *origin.address(), "-Fc", "-f", dump, "postgres")
    origin.as_server("createdb", *origin.address(), "restored")
    origin.as_server("pg_restore", *origin.address(), "--exit-on-error", "-d", "restored", dump)
    with origin.connect("gpu", dbname="restored") as db:
        assert contents(db) == origin.expected
        db.execute("VACUUM readings")
        assert_index_serves(db)


def test_binary_copy(origin):
    with origin.connect() as db:
        db.execute(f"""
            COPY stored TO '{origin.root}/copy' (FORMAT binary);
            TRUNCATE stored;
            COPY stored FROM '{origin.root}/copy' (FORMAT binary)
        """)
        assert contents(db) == origin.expected


def test_hot_standby_and_read_only_transactions(origin):
    with origin.connect("gpu", default_transaction_read_only="on") as db:
        assert contents(db) == origin.expected

    with Cluster(EMULATOR) as standby:
        standby.control("stop")
        settings = (standby.root / "data/postgresql.conf").read_text()
        shutil.rmtree(standby.root / "data")
        standby.as_server(
            "pg_basebackup",
            *origin.address(),
            "-R",
            "-N",
            "-c",
            "fast",
            "-D",
            standby.root / "data",
        )
        (standby.root / "data/postgresql.conf").write_text(settings)
        standby.control("start")
        for device in ("cpu", "gpu", "gpu"):
            with standby.connect(device) as db:
                assert one_row(db, "SELECT pg_is_in_recovery()") == (True,)
                assert contents(db) == origin.expected
                assert_index_serves(db)
        assert standby.service_pid() not in (None, origin.service_pid())


def test_any_schema(origin):
    with origin.connect() as db:
        answers = {name: call(db, name, "walks", "shapes") for name in CALLS}
        db.execute('CREATE SCHEMA "Odd one"; DROP EXTENSION gpusdtw CASCADE')
        db.execute('CREATE EXTENSION gpusdtw SCHEMA "Odd one"')
        with pytest.raises(psycopg.errors.UndefinedFunction):
            call(db, "sdtw_search", "walks", "shapes")
        db.execute('SET search_path = public, "Odd one"')
        assert {name: call(db, name, "walks", "shapes") for name in CALLS} == answers


@pytest.mark.skipif(NEWER is None, reason="GPUSDTW_TEST_UPGRADE_TO names no later PostgreSQL")
def test_pg_upgrade(origin):
    def programs(cluster):
        return next(path.parent for path in cluster.root.rglob("pg_ctl") if not path.is_symlink())

    origin.control("stop")
    with Cluster(NO_GPU, PG_CONFIG=NEWER) as newer:
        with newer.connect() as db:
            db.execute("DROP EXTENSION gpusdtw")
        newer.control("stop")
        newer.as_server("sh", "-c", 'cd "$0" && exec "$@"', newer.root, programs(newer) / "pg_upgrade", "--no-sync", "-U", "postgres",
            "-b", programs(origin), "-d", origin.root / "data", "-D", newer.root / "data")  # fmt: skip
        newer.control("start")
        with newer.connect() as db:
            assert_index_serves(db)
            assert contents(db) == origin.expected
