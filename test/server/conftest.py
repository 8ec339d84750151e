import contextlib
import os
import subprocess
import tempfile

import pytest
from cluster import EMULATOR, NO_GPU, REAL_GPU, Cluster
from pooler import pooled

import gpusdtw
from bench.tables import DATA, PROJECT

# More cores than the machine may have, so that every machine tests workers and threads.
SETTINGS = "gpusdtw.max_cores = 4"

# With this set, the Python package reaches a SQL_ASCII database through pgbouncer.
POOLED = "GPUSDTW_TEST_POOLED" in os.environ


@pytest.fixture(scope="session", autouse=True)
def template():
    """Every cluster is a copy of this one."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([PROJECT / "scripts/cluster", "template", folder], check=True)
        os.environ["CLUSTER_TEMPLATE"] = folder
        yield


@pytest.fixture(scope="session")
def shared_clusters():
    return []


@pytest.fixture(scope="session")
def cluster(shared_clusters):
    with Cluster(None if REAL_GPU else EMULATOR, SETTINGS) as cluster:
        shared_clusters.append(cluster)
        yield cluster


@pytest.fixture(scope="session")
def cluster_without_gpu(shared_clusters):
    with Cluster(NO_GPU, SETTINGS) as cluster:
        shared_clusters.append(cluster)
        yield cluster


@pytest.fixture(scope="module", autouse=True)
def no_tables_left(shared_clusters):
    """Which files share a cluster varies from run to run, so none may meet another's tables."""
    yield
    for cluster in shared_clusters:
        with cluster.connect() as db:
            tables = db.execute("""
                SELECT string_agg(quote_ident(tablename), ', ') FROM pg_tables WHERE schemaname = 'public'
            """).fetchone()[0]
            if tables:
                db.execute(f"DROP TABLE {tables} CASCADE")


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.param


@pytest.fixture
def db(cluster, device):
    with cluster.connect(device) as db:
        yield db


@pytest.fixture
def gpu(cluster):
    with cluster.connect("gpu") as db:
        yield db


@pytest.fixture
def cpu(cluster):
    with cluster.connect("cpu") as db:
        yield db


@pytest.fixture(scope="session")
def client_address(cluster):
    """Of a database that has none of the other tests' tables in the schema public."""
    with cluster.connect() as db:
        db.execute("CREATE DATABASE client" + " ENCODING SQL_ASCII TEMPLATE template0" * POOLED)
        db.execute("ALTER DATABASE client SET search_path = client, public")
        db.execute("ALTER DATABASE client SET gpusdtw.device = cpu")
    with cluster.connect(dbname="client") as db:
        db.execute("CREATE EXTENSION gpusdtw")
        direct = db.info.dsn
    with pooled(cluster, "client") if POOLED else contextlib.nullcontext(direct) as address:
        yield address


@pytest.fixture
def client(client_address):
    """The Python package, in an empty schema."""
    with gpusdtw.connect(client_address, progress=False) as db:
        db.connection.execute("DROP SCHEMA IF EXISTS client CASCADE; CREATE SCHEMA client")
        yield db


@pytest.fixture
def notices(db):
    """The (severity, message, detail and hint) that `db` has received."""
    received = []
    db.add_notice_handler(
        lambda it: received.append(
            (it.severity, it.message_primary, f"{it.message_detail} {it.message_hint}")
        )
    )
    return received


@pytest.fixture(scope="session")
def public_data():
    if not DATA.is_dir():
        pytest.skip("the public data sets are missing; GPUSDTW_DATA names their folder")
