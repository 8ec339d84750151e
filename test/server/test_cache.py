"""The cache is used, and never changes what a caller sees."""

import concurrent.futures
import threading

import pytest
from calls import search_peaks, with_peak
from cluster import EMULATOR, Cluster, wait_until

from bench.tables import create_table, last_search, one_row

LENGTH = 3000


def set_peak(key, height):
    return f"UPDATE peaks SET samples[11] = {height} WHERE id = '{key}'"


def seen(db):
    """Each row's peak, by a search. A plain SELECT must agree."""
    found = {match[0]: match[1] + 50 for match in search_peaks(db, "peaks")}
    assert found == dict(db.execute("SELECT id, samples[11] FROM peaks").fetchall())
    return found


def hits(db):
    return last_search(db)["cache_hits"]


def cache(db):
    return one_row(
        db, "SELECT cache_bytes, cache_rows FROM gpusdtw_devices WHERE device = 'gpu' AND usable"
    )


@pytest.fixture
def warm(gpu):
    create_table(
        gpu, "peaks", [(key, with_peak(LENGTH, 10, 50 + n)) for n, key in enumerate("abc")]
    )
    assert (seen(gpu), hits(gpu)) == ({"a": 50, "b": 51, "c": 52}, 0)
    assert (seen(gpu), hits(gpu)) == ({"a": 50, "b": 51, "c": 52}, 3)
    return gpu


REFILL = f"INSERT INTO peaks SELECT 'a', array_fill(1000, '{{9}}') || '{{0,%s,0}}' || array_fill(1000, '{{{LENGTH - 12}}}')"


@pytest.mark.parametrize(
    ("change", "expected", "expected_hits"),
    [
        ([set_peak("b", 70)], {"a": 50, "b": 70, "c": 52}, 2),
        (["UPDATE peaks SET id = 'z' WHERE id = 'a'"], {"z": 50, "b": 51, "c": 52}, 3),
        (["DELETE FROM peaks WHERE id = 'a'", "VACUUM peaks"], {"b": 51, "c": 52}, 2),
        (["TRUNCATE peaks", REFILL % 60], {"a": 60}, 0),
        (["VACUUM FULL peaks"], {"a": 50, "b": 51, "c": 52}, 0),
        (["VACUUM FREEZE peaks"], {"a": 50, "b": 51, "c": 52}, 3),
        (["ALTER TABLE peaks ALTER samples TYPE smallint[]"], {"a": 50, "b": 51, "c": 52}, 0),
        (
            [
                "ALTER TABLE peaks RENAME TO old",
                "CREATE TABLE peaks (LIKE old INCLUDING ALL)",
                "DROP TABLE old",
                REFILL % 61,
            ],
            {"a": 61},
            0,
        ),
    ],
)
def test_changes(warm, change, expected, expected_hits):
    for statement in change:
        warm.execute(statement)
    assert (seen(warm), hits(warm)) == (expected, expected_hits)


def test_rollback_and_two_truncates(warm):
    with warm.transaction(force_rollback=True):
        warm.execute(set_peak("a", 90))
        assert seen(warm)["a"] == 90
        for height in (60, 61):
            warm.execute("TRUNCATE peaks")
            warm.execute(REFILL % height)
            assert seen(warm) == {"a": height}
    assert (seen(warm), hits(warm)) == ({"a": 50, "b": 51, "c": 52}, 3)


def test_each_snapshot_sees_its_own_rows(cluster, warm):
    with cluster.connect("gpu") as old, cluster.connect("gpu") as writer:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        before = seen(old)

        writer.execute(f"BEGIN; {set_peak('a', 70)}; DELETE FROM peaks WHERE id = 'c'")
        assert seen(writer) == {"a": 70, "b": 51}
        assert seen(warm) == before

        writer.execute("COMMIT")
        writer.execute("VACUUM peaks")
        assert (seen(warm), hits(warm)) == ({"a": 70, "b": 51}, 2)
        assert (seen(old), hits(old)) == (before, 3)


def test_under_concurrent_writers(cluster, warm):
    done = threading.Event()

    def write(key):
        with cluster.connect() as db:
            for turn in range(10**6):
                with db.transaction(force_rollback=turn % 3 == 0):
                    db.execute(set_peak(key, 50 + turn % 40))
                if turn % 20 == 0:
                    db.execute("VACUUM peaks")
                if done.wait(0.002):
                    return

    with concurrent.futures.ThreadPoolExecutor() as threads:
        writers = [threads.submit(write, key) for key in "ab"]
        states = set()
        try:
            while len(states) < 60 and not any(writer.done() for writer in writers):
                warm.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
                states.add(str(sorted(seen(warm).items())))
                assert hits(warm) > 0
                warm.execute("COMMIT")
        finally:
            done.set()
        assert [writer.result() for writer in writers] == [None, None]


def test_sdtw_agg_and_sdtw_match_use_it(warm):
    warm.execute("SELECT sdtw_agg(id, samples, '{1,2}') FROM peaks WHERE id <> 'b'")
    assert hits(warm) == 2
    warm.execute("SELECT sdtw_match('{1,2}', samples) FROM peaks WHERE id = 'b'")
    assert hits(warm) == 1


def test_eviction(cluster):
    expected = [(str(n), n / 8, 10, 12) for n in range(200)]
    with cluster.configured("gpusdtw.cache_size", "1MB"), cluster.connect("gpu") as db:
        for table in ("first", "second"):
            create_table(db, table, [(n, with_peak(LENGTH, 10, 50 + n / 8)) for n in range(200)])
        for table in ("first", "second", "first"):
            assert (search_peaks(db, table), hits(db)) == (expected, 0)

            # The table is larger than the cache, and a part of it stays.
            assert search_peaks(db, table) == expected
            assert 60 <= hits(db) == cache(db)[1] < 200
            assert cache(db)[0] <= 1 << 20

    with cluster.configured("gpusdtw.cache_size", "0"), cluster.connect("gpu") as db:
        assert (search_peaks(db, "first"), hits(db), cache(db)) == (expected, 0, (0, 0))


def use_oids(db, last):
    """Uses up OIDs until the counter has given out `last`."""
    db.execute(f"""
        DO $$ DECLARE object oid; BEGIN
            LOOP object := lo_create(0); PERFORM lo_unlink(object); EXIT WHEN object = {last}; END LOOP;
        END $$
    """)


def restart_at_oid(cluster, oid):
    cluster.control("stop")
    cluster.as_server("pg_resetwal", "-o", str(oid), cluster.root / "data")
    cluster.control("start")


@pytest.mark.parametrize("last_oid", [2**32 - 50, 19_900])
def test_a_value_number_that_is_given_out_again(last_oid):
    """The value is cached before or after the OID counter wraps, and then the counter comes to it."""
    with Cluster(EMULATOR) as cluster:
        with cluster.connect() as db:
            create_table(db, "peaks", [])
            use_oids(db, 20_000)
            db.execute(REFILL % 60)
            (toast,) = one_row(
                db, "SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = 'peaks'"
            )
        restart_at_oid(cluster, 2**32 - 100)

        with cluster.connect("gpu") as db:
            use_oids(db, last_oid)
            assert (seen(db), seen(db), hits(db)) == ({"a": 60}, {"a": 60}, 1)
            db.execute("DELETE FROM peaks")
            db.execute("VACUUM peaks")
            use_oids(db, 20_000)
            db.execute(REFILL % 61)
            assert one_row(db, f"SELECT DISTINCT chunk_id FROM {toast}") == (20_001,)
            assert seen(db) == {"a": 61}


def test_the_cache_is_emptied_before_the_oid_counter_wraps():
    with Cluster(EMULATOR) as cluster:
        restart_at_oid(cluster, 0xF0000000 - 100)
        with cluster.connect("gpu") as db:
            create_table(db, "peaks", [("a", with_peak(LENGTH, 10, 60))])
            assert (seen(db), cache(db)[1]) == ({"a": 60}, 1)
            service = cluster.service_pid()
            use_oids(db, 0xF0000000)
            wait_until(lambda: cluster.service_pid() not in (service, None))
            assert cache(db) == (0, 0)
