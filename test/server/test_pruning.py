"""A search that skips cells returns the bits of one that computes them all."""

import numpy as np
import psycopg
import pytest
from cluster import REAL_GPU, wait_until

from bench.tables import create_table, last_search, one_row

LENGTH = 300_000

# A real GPU prunes only in hundreds of millions of samples.
WAYS = [("cpu", 1), ("cpu", 4)] + ([] if REAL_GPU else [("gpu", 4)])


def beats(seed, length):
    """Spikes of varying height and spacing, in noise."""
    random = np.random.default_rng(seed)
    spikes = np.zeros(length)
    places = random.integers(200, 300, length // 300 + 1).cumsum() - 170
    spikes[places] = random.uniform(80, 120, len(places))
    return (np.convolve(spikes, np.hanning(15), "same") + random.normal(0, 1, length)).round()


def search(db, options, source="beats"):
    statement = f"SELECT * FROM sdtw_search((SELECT samples FROM beat), '{source}', {options})"
    return db.execute(statement).fetchall()


def share(db):
    return one_row(db, "SELECT gpusdtw_last_computed_share()")[0]


def search_every_cell(cluster, options, source="beats"):
    with cluster.connect("cpu", **{"gpusdtw.enable_pruning": "off"}) as db:
        rows = search(db, options, source)
        assert share(db) == 1
    assert rows != []
    return rows


@pytest.fixture(scope="module", autouse=True)
def tables(cluster):
    with cluster.connect() as db:
        create_table(db, "beats", ((seed, beats(seed, LENGTH)) for seed in range(2)))
        create_table(db, "beat", [(0, beats(9, 128))])


@pytest.mark.parametrize(
    "options",
    [
        "k => 10, normalization => 'none'",
        "k => 10, normalization => 'zscore', per_row => 3",
        "k => 10, normalization => 'sliding', width => 500",
    ],
)
@pytest.mark.parametrize(("device", "cores"), WAYS)
def test_pruned_rows_are_those_of_every_cell(cluster, device, cores, options):
    with cluster.connect(device, **{"gpusdtw.max_cores": cores}) as db:
        assert search(db, options) == search_every_cell(cluster, options)
        assert last_search(db)["device"] == device
        assert 0 < share(db) < 0.9


def test_pruning_resumes_after_rows_where_it_failed(cluster, cpu):
    """Each row is a batch. Nothing in the noise is near enough to give a useful bound."""
    noise = np.random.default_rng(1).normal(500, 1, (4, LENGTH // 2))
    rows = list(enumerate([*noise, *(beats(seed, LENGTH // 2) for seed in range(12))]))
    create_table(cpu, "noise_first", rows)
    cpu.execute("SET gpusdtw.max_cores = 1")
    options = "normalization => 'none'"
    assert search(cpu, options, "noise_first") == search_every_cell(cluster, options, "noise_first")
    assert 0.25 < share(cpu) < 0.8


def test_a_shard_reports_its_share(cluster, cpu):
    cpu.execute("SET gpusdtw.max_cores = 1")
    search(cpu, "normalization => 'none'")
    expected = share(cpu)
    with cpu.transaction(force_rollback=True):
        cpu.execute(f"""
            CREATE EXTENSION IF NOT EXISTS postgres_fdw;
            CREATE SERVER itself FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                host '{cluster.root}', port '5432', dbname 'postgres', extensions 'gpusdtw',
                options '-c gpusdtw.device=cpu -c gpusdtw.max_cores=1');
            CREATE USER MAPPING FOR CURRENT_USER SERVER itself OPTIONS (user 'postgres');
            CREATE FOREIGN TABLE far_beats (id text, samples real[]) SERVER itself OPTIONS (table_name 'beats')
        """)
        search(cpu, "normalization => 'none'", "far_beats")
        assert share(cpu) == expected < 0.9


def test_the_share_is_1_without_pruning_and_null_for_other_work(cpu):
    assert share(cpu) is None
    cpu.execute("SELECT sdtw_match('{1,2}', '{3,4,5}', 1, 'none')")
    assert share(cpu) == 1
    cpu.execute("SELECT sdtw_match('{1,2}', '{3,4,5}', 1, 'window')")
    assert share(cpu) is None


@pytest.mark.parametrize(("device", "cores"), WAYS)
def test_a_pruned_search_times_out(cluster, device, cores):
    batch = "SELECT count(*) FROM sdtw_search_batch('copies', 'beats', 1, normalization => 'none')"
    copies = "CREATE OR REPLACE TEMP VIEW copies AS SELECT n AS id, samples FROM beat, generate_series(1, {}) n"
    with cluster.connect(device, **{"gpusdtw.max_cores": cores}) as db:
        db.execute(copies.format(2))
        db.execute(batch)
        assert share(db) < 0.9

        db.execute(copies.format(5000))
        db.execute("SET statement_timeout = 300")
        with pytest.raises(psycopg.errors.QueryCanceled):
            db.execute(batch)
        db.execute("RESET statement_timeout")
        wait_until(lambda: db.execute("TABLE gpusdtw_progress").fetchall() == [])
