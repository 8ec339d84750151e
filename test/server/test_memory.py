"""Many matches and many series take the memory that the manual states, and the service gives it back."""

import concurrent.futures

import psycopg
import pytest
from calls import create_walks
from cluster import EMULATOR, REAL_GPU, Cluster, wait_until

from bench.harness import megabytes
from bench.tables import one_row

JSONB_BYTES = (1 << 28) - 1


@pytest.fixture
def alone(cluster):
    with cluster.connect("cpu", **{"gpusdtw.max_cores": 1}) as db:
        db.execute("SELECT series_cbf(1, 1)")
        yield db


def growth(db, statement):
    """The statement's row, and the bytes by which it raised the backend's peak."""
    before = megabytes(db.info.backend_pid, "VmHWM")
    row = one_row(db, statement)
    return row, (megabytes(db.info.backend_pid, "VmHWM") - before) * 2**20


def every_sample(key, count, options=""):
    """An aggregate whose row has `count` matches."""
    return f"""sdtw_agg({key}, series_resample('{{0}}', {count}), '{{0}}', '{{"max_distance": 1{options}}}')"""


@pytest.mark.parametrize("count", [0, 1, 2, 31, 32, 33, 1000])
def test_the_aggregate_has_the_bytes_that_postgresql_would_give_it(cpu, count):
    cpu.execute(f"""
        CREATE TEMP TABLE keyed AS SELECT nullif(repeat('é', n % 4) || n, '4') AS id, series_cbf(40, n) AS samples
        FROM generate_series(1, {count}) n;
        CREATE TEMP TABLE results (found jsonb, expected jsonb);
        ALTER TABLE results ALTER found SET STORAGE EXTERNAL, ALTER expected SET STORAGE EXTERNAL;
        INSERT INTO results SELECT
            (SELECT sdtw_agg(id, samples, '{{1,3,2}}', '{{"per_row": 1}}') FROM keyed),
            (SELECT coalesce(jsonb_agg(m), '[]') FROM sdtw_search('{{1,3,2}}', 'keyed', per_row => 1) m)
    """)
    checks = "found::text = expected::text, found -> -1 IS NOT DISTINCT FROM expected -> -1, pg_column_size(found) = pg_column_size(expected)"
    assert one_row(cpu, f"SELECT {checks} FROM results") == (True, True, True)


@pytest.mark.parametrize(
    "call",
    [
        "sdtw_search(ARRAY[n, 2], 'few', normalization => 'none')",
        "sdtw_search_samples(ARRAY[n, 2], 'few_samples', 'value', 'at', normalization => 'none')",
        "sdtw_match(ARRAY[n, 2], '{1,2,3}', 1, 'none')",
        "dtw_search(ARRAY[n, 2], 'few', 1)",
        "sdtw_path(ARRAY[n, 2], '{1,2,3}', 1, 2)",
        "dtw_path(ARRAY[n, 2], '{1,2,3}')",
        "dtw_kmeans('few', least(n, 2))",
        "dtw_discords('few', 4, least(n, 1))",
        "series_profile(ARRAY[n, 2, 3, 5, 1, 7, 2, 0], 4)",
    ],
)
def test_repeated_calls_in_one_statement_keep_nothing(alone, call):
    create_walks(alone, "pg_temp.few", 2, 12)
    alone.execute("""
        CREATE FUNCTION pg_temp.bytes_held() RETURNS numeric LANGUAGE sql AS
            'SELECT sum(used_bytes) FROM pg_backend_memory_contexts'
    """)
    held = alone.execute(f"""
        SELECT pg_temp.bytes_held()
        FROM generate_series(1, 600) n, LATERAL (SELECT count(*) FROM {call}) AS found
        WHERE n % 200 + count = count
    """).fetchall()
    assert len(held) == 3 and held[2][0] - held[1][0] < 200 * 50


def test_the_aggregate_and_its_rows_take_a_few_hundred_bytes_a_match(alone):
    count = 200_000
    row, used = growth(
        alone, f"SELECT count(*) FROM sdtw_matches((SELECT {every_sample(1, count)}))"
    )
    assert row == (count,) and used < 400 * count


@pytest.mark.parametrize("options", ["", ', "k": 300'])
def test_matches_that_jsonb_cannot_hold_are_refused(alone, options):
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="Call sdtw_search on a view"):
        alone.execute(f"""SELECT {every_sample("repeat('k', 1000000)", 300, options)}""")


def test_they_are_refused_before_the_next_row_is_read(alone):
    """That row would divide by zero."""
    aggregate = every_sample("repeat('k', 1000)", "300000 / n")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="256 MB"):
        alone.execute(f"SELECT {aggregate} FROM generate_series(1, 0, -1) n")


@pytest.mark.long
def test_the_most_matches_that_jsonb_holds(alone):
    """A match takes 92 bytes, or 100 if its position has two of numeric's 4-digit groups."""
    count, size = 0, 4
    while size <= JSONB_BYTES:
        count += 1
        size += 92 if count < 10_000 or count % 10_000 == 0 else 100
    fitting = count - 1
    assert one_row(alone, f"SELECT jsonb_array_length({every_sample(1, fitting)})") == (fitting,)
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="256 MB"):
        alone.execute(f"SELECT {every_sample(1, count)}")


def test_clustering_keeps_no_cost_for_each_pair_of_a_series_and_a_centroid(alone):
    count = 20_000
    alone.execute(f"""
        CREATE TEMP VIEW members AS SELECT n AS id, series_cbf(4, n) AS centroid FROM generate_series(1, {count}) n;
        CREATE TEMP VIEW centres AS SELECT centroid FROM members LIMIT 200
    """)
    call = "dtw_kmeans('members', 200, max_iterations => 0, initial => 'centres')"
    row, used = growth(alone, f"SELECT sum(size) FROM {call}")
    assert row == (count,) and used < count * (16 + 250) + 8 * 2**20


@pytest.mark.long
def test_the_service_gives_its_memory_back():
    def search(device):
        with cluster.connect(device, **{"gpusdtw.max_cores": 4}) as db:
            series = "series_resample('{0}', 3000000) || '{1,2}'"
            return one_row(db, f"SELECT * FROM sdtw_match('{{1,2}}', {series}, 1, 'none')")

    with Cluster(None if REAL_GPU else EMULATOR) as cluster, cluster.connect() as watcher:
        staging = "SELECT sum(staging_bytes) FROM gpusdtw_devices"
        assert search("gpu") == (0, 3_000_001, 3_000_002)
        pid = cluster.service_pid()
        before = megabytes(pid, "RssAnon")
        with concurrent.futures.ThreadPoolExecutor(8) as clients:
            assert set(clients.map(search, ["cpu"] * 8)) == {(0, 3_000_001, 3_000_002)}
        assert one_row(watcher, staging)[0] > 0

        wait_until(lambda: one_row(watcher, staging) == (0,), 90)
        wait_until(lambda: megabytes(pid, "RssAnon") < before + 5, 90)
        assert search("gpu") == (0, 3_000_001, 3_000_002) and cluster.service_pid() == pid
