"""Parallel readers, and the service's threads."""

import concurrent.futures
import re

import numpy as np
import psycopg
import pytest
from calls import PEAK, label, search, search_peaks, with_peak

from bench.tables import create_table, last_search, one_row

ROWS = 30
LENGTH = 300_000
EXPECTED = [(str(n), n, 1000 * n + 1, 1000 * n + 3) for n in range(ROWS)]


@pytest.fixture(scope="module", autouse=True)
def tables(cluster):
    with cluster.connect() as db:
        create_table(
            db, "toasted", ((n, with_peak(LENGTH, 1000 * n + 1, 50 + n)) for n in range(ROWS))
        )
        db.execute("""
            CREATE TABLE parted (LIKE toasted INCLUDING STORAGE) PARTITION BY HASH (id);
            CREATE TABLE part0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE part1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
            INSERT INTO parted TABLE toasted;
            CREATE VIEW filtered AS SELECT * FROM toasted WHERE id <> 'none';
            CREATE TABLE inline AS
                SELECT id, array_fill(1000::real, '{200}') || ARRAY[0, 50 + id / 1024.0, 0]::real[] AS samples
                FROM generate_series(0, 44999) id
        """)
        assert one_row(db, "SELECT pg_relation_size('toasted')") == (8192,)


@pytest.mark.parametrize(
    ("device", "source"),
    [
        *(("cpu", source) for source in ("toasted", "parted", "filtered")),
        ("gpu", "toasted"),
        *(pytest.param("gpu", source, marks=pytest.mark.long) for source in ("parted", "filtered")),
    ],
)
def test_workers_share_a_heap_of_one_page(db, source):
    db.execute("SET parallel_leader_participation = off")
    assert search_peaks(db, source, k=100) == EXPECTED
    assert last_search(db)["rows"] == ROWS

    # One worker may finish before the next has started.
    for _ in range(20):
        db.execute("VACUUM FULL toasted, parted")  # so that the cache has none of their rows
        assert search_peaks(db, source) == EXPECTED
        if last_search(db)["readers"] > 1:
            return
    pytest.fail("no two workers shared the rows")


def test_a_cached_table_is_read_without_workers(gpu):
    """A few new rows are fetched by the backend; many are left to workers."""
    gpu.execute("CREATE TABLE growing (LIKE toasted INCLUDING STORAGE)")
    gpu.execute("LOAD 'auto_explain'")
    gpu.execute("SET auto_explain.log_min_duration = 0; SET auto_explain.log_analyze = on")
    gpu.execute("SET auto_explain.log_nested_statements = on; SET auto_explain.log_level = notice")
    plans = []
    gpu.add_notice_handler(lambda notice: plans.append(notice.message_primary))

    for first, end, has_workers in [
        (0, 16, True),
        (16, 16, False),
        (16, 18, False),
        (18, 30, True),
    ]:
        gpu.execute(
            f"INSERT INTO growing SELECT * FROM toasted WHERE id::int >= {first} AND id::int < {end}"
        )
        plans.clear()
        assert search_peaks(gpu, "growing") == EXPECTED[:end]
        (launched,) = re.findall(r"Workers Launched: (\d+)", str(plans))
        assert (launched != "0") == has_workers
        assert (last_search(gpu)["rows"], last_search(gpu)["cache_hits"]) == (end, first)


def test_workers_read_when_custom_plans_are_forced(cpu):
    cpu.execute("SET plan_cache_mode = force_custom_plan")
    assert any(
        search_peaks(cpu, "toasted") == EXPECTED and last_search(cpu)["readers"] > 1
        for _ in range(20)
    )


def test_an_error_in_a_large_table_names_the_relation(cpu):
    cpu.execute("SET parallel_leader_participation = off")
    with pytest.raises(psycopg.errors.ArraySubscriptError) as error:
        search(cpu, [[0, 1], [1, 0]], "toasted")
    assert "parallel worker" in error.value.diag.context
    assert "reading public.toasted" in error.value.diag.context
    assert "SELECT" not in error.value.diag.context


@pytest.mark.parametrize(
    "select",
    [
        "SELECT * FROM toasted ORDER BY id LIMIT 100",
        "SELECT id, samples || '{}'::real[] AS samples FROM toasted",
        "SELECT * FROM toasted WHERE random() < 2",
        "SELECT * FROM toasted WHERE id >= (SELECT min(id) FROM parted)",
        "SELECT * FROM toasted WHERE id NOT IN (SELECT 'no' || id FROM part0)",
        "SELECT * FROM part0 UNION ALL SELECT * FROM part1",
    ],
)
def test_each_row_of_a_large_view_is_searched_once(cpu, select):
    cpu.execute(f"CREATE TEMP VIEW large AS {select}")
    assert search_peaks(cpu, "large", k=100) == EXPECTED
    assert last_search(cpu)["rows"] == ROWS


def test_workers_share_inline_rows(db):
    expected = [(str(n), n / 1024, 201, 203) for n in range(10)]
    assert any(
        search_peaks(db, "inline", k=10) == expected and last_search(db)["readers"] > 1
        for _ in range(5)
    )
    assert last_search(db)["rows"] == 45000


@pytest.fixture(scope="module")
def bent_sine(cluster):
    """Rows of noise, each with a copy of it. Every three share a copy, and later ones are worse."""
    query = np.sin(np.arange(64) / 5)

    def row(n):
        samples = np.random.default_rng(n).normal(size=2 * LENGTH).astype(np.float32)
        samples[1000 * n : 1000 * n + 64] = query + 0.02 * (1 + n // 3) * (np.arange(64) == 30)
        return samples

    with cluster.connect() as db:
        create_table(db, "bent", ((f"sensor {n:02}", row(n)) for n in reversed(range(ROWS))))
    return query


@pytest.mark.parametrize("cores", [1, pytest.param(2, marks=pytest.mark.long), 3, 8])
def test_readers_that_share_a_cutoff_keep_the_tie_for_last_place(cpu, bent_sine, cores):
    cpu.execute(f"SET gpusdtw.max_cores = {cores}")
    for workers in (1, 4):
        cpu.execute(f"SET max_parallel_workers = {workers}")
        found = search(cpu, bent_sine, "bent", k=10, normalization="window")
        assert [(key, start) for key, _, start, _ in found] == [
            (f"sensor {n:02}", 1000 * n + 1) for n in range(10)
        ]
        assert last_search(cpu)["rows"] == ROWS


def test_workers_let_queries_compete(cpu, bent_sine):
    """The copies are found only by the longer scale of one query."""
    shorter = np.interp(np.linspace(0, 63, 54), range(64), bent_sine)
    create_table(cpu, "rivals", [("other", -shorter), ("sine", shorter)])
    cpu.execute("SET parallel_leader_participation = off")
    found = label(cpu, "rivals", "bent", k=10, max_scale=1.2, max_distance=0.1)
    assert [(name, key, start, end) for name, key, _, start, end, *_ in found] == [
        ("sine", f"sensor {n:02}", 1000 * n + 1, 1000 * n + 64) for n in range(10)
    ]


def test_progress_counts_the_batches_that_a_reader_keeps(cluster_without_gpu):
    """With one core, the service has none to add. The view is read between the rows."""
    with cluster_without_gpu.connect("auto", **{"gpusdtw.max_cores": 1}) as db:
        db.execute("""
            CREATE TEMP TABLE seen (rows_done bigint, cells_done float8);
            CREATE FUNCTION pg_temp.watched(id int) RETURNS real[] LANGUAGE sql AS $$
                INSERT INTO seen SELECT rows_done, cells_done FROM gpusdtw_progress;
                SELECT array_agg(random()::real) FROM generate_series(1, 300000)
            $$
        """)
        db.execute("SELECT count(*) FROM gpusdtw_devices")  # starts the service
        db.execute(
            "SELECT sdtw_agg(id, pg_temp.watched(id), %s::real[]) FROM generate_series(1, 4) id",
            [list(range(100))],
        )
        assert one_row(db, "SELECT max(rows_done), max(cells_done) FROM seen") == (2, 6e7)


def test_matches_that_outgrow_the_workers_memory(cpu):
    cpu.execute("SET work_mem = '64kB'")
    found = search(cpu, PEAK, "inline", normalization="none", metric="manhattan", per_row=1)
    assert found == [(str(n), n / 1024, 201, 203) for n in range(45000)]
    assert last_search(cpu)["readers"] == 1


@pytest.mark.parametrize(
    "setting", ["gpusdtw.max_cores = 1", "max_parallel_workers_per_gather = 0"]
)
def test_settings_that_forbid_workers(cpu, setting):
    cpu.execute(f"SET {setting}")
    assert search_peaks(cpu, "toasted") == EXPECTED
    assert last_search(cpu)["readers"] == 1


def test_the_sessions_planner_settings_are_left_alone(cpu):
    settings = "SELECT name, setting FROM pg_settings WHERE name ~ 'parallel|jit'"
    before = cpu.execute(settings).fetchall()
    with cpu.transaction():
        search_peaks(cpu, "toasted")
        assert cpu.execute(settings).fetchall() == before


def test_sdtw_agg_in_a_parallel_plan(db):
    db.execute("SET parallel_setup_cost = 0")
    statement = """
        SELECT sdtw_agg(id, samples, '{0,50,0}', '{"k": 3, "normalization": "none"}')
        FROM inline WHERE id % 10 = 7
    """
    assert "Partial Aggregate" in str(db.execute("EXPLAIN " + statement).fetchall())
    assert [match["key"] for match in one_row(db, statement)[0]] == ["7", "17", "27"]


def test_groups_that_take_turns_at_the_service(db, device):
    db.execute(
        "SET enable_sort = off; SET work_mem = '1GB'; SET max_parallel_workers_per_gather = 0"
    )
    found = db.execute("""
        SELECT id::int % 3, sdtw_agg(id, samples, '{0,50,0}', '{"max_distance": 500, "normalization": "none"}')
        FROM toasted GROUP BY 1
    """).fetchall()
    assert {group: [int(match["key"]) for match in matches] for group, matches in found} == {
        group: list(range(group, ROWS, 3)) for group in range(3)
    }
    assert last_search(db)["device"] == device


def test_many_connections_at_once(cluster, device):
    def client(_):
        with cluster.connect(device) as db:
            return search_peaks(db, "part0", k=100)

    with cluster.connect() as db:
        keys = {key for (key,) in db.execute("SELECT id FROM part0")}
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        assert list(threads.map(client, range(8))) == [[m for m in EXPECTED if m[0] in keys]] * 8


def test_auto_chooses_by_size(cluster):
    with cluster.connect("auto") as db:
        assert one_row(db, "SELECT count(*) FROM gpusdtw_devices WHERE usable") == (2,)
        db.execute("SELECT sdtw_match('{1,2}', '{1,2,3}')")
        assert last_search(db)["device"] == "cpu"
        assert search_peaks(db, "toasted") == EXPECTED
        assert last_search(db)["device"] == "gpu"


def test_with_no_gpu(cluster_without_gpu):
    with cluster_without_gpu.connect() as db:
        create_table(db, "huge", [(1, with_peak(5_000_000, 2_500_000, 51))])
        assert search_peaks(db, "huge") == [("1", 1, 2_500_000, 2_500_002)]
        assert last_search(db)["device"] == "cpu"
        assert cluster_without_gpu.service_pid() is not None
        (problem,) = one_row(db, "SELECT problem FROM gpusdtw_devices WHERE NOT usable")

        db.execute("SET gpusdtw.device = gpu")
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="no GPU") as error:
            search_peaks(db, "huge")
        assert problem in error.value.diag.message_detail
