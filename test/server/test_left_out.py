"""A search says what it left out for its gaps."""

import numpy as np
import pytest
from calls import create_walks

from bench.tables import copy_rows, create_table, last_search


def assert_one_warning(notices, count):
    ((severity, message, hint),) = notices
    assert severity == "WARNING"
    assert message.startswith(f"{count} series") and "left out" in message
    assert "series_trim" in hint and "series_fill" in hint
    notices.clear()


@pytest.mark.parametrize("normalization", ["none", "zscore"])
@pytest.mark.parametrize(
    ("element", "gap"),
    [
        ("real", "NaN"),
        ("real", "NULL"),
        ("float8", "-Infinity"),
        ("numeric", "NaN"),
        ("int", "NULL"),
    ],
)
def test_each_search_warns_once(db, notices, element, gap, normalization):
    db.execute(f"""
        CREATE TEMP TABLE t (id integer, samples {element}[]);
        INSERT INTO t VALUES (1, '{{1,2,{gap}}}'), (2, '{{7,8,9}}'), (3, NULL), (4, '{{}}');
        CREATE TEMP TABLE q AS SELECT n, ARRAY[1, 2] AS samples FROM generate_series(1, 2) n
    """)
    for call in [
        "key FROM dtw_search('{1,2}', 't'",
        "key FROM dtw_search_batch('q', 't'",
        "label FROM dtw_classify('q', 't', 'id'",
    ]:
        found = db.execute(f"SELECT DISTINCT {call}, normalization => '{normalization}')")
        assert found.fetchall() == [("2",)]
        assert_one_warning(notices, 1)

    db.execute("SELECT sdtw_search('{1,2}', 't', normalization => 'none')")
    db.execute("DELETE FROM t WHERE id = 1; SELECT dtw_search('{1,2}', 't')")
    assert notices == []


@pytest.mark.parametrize("device", ["cpu"])
def test_a_source_that_is_read_for_several_requests_is_counted_once(db, notices):
    db.execute("""
        CREATE TEMP TABLE t (id, samples) AS VALUES (1, '{1,NaN}'::real[]), (2, '{7}');
        CREATE TEMP TABLE q AS SELECT n, ARRAY[n] AS samples FROM generate_series(1, 70000) n;
        SELECT count(*) FROM dtw_search_batch('q', 't')
    """)
    assert last_search(db)["rows"] > 2
    assert_one_warning(notices, 1)


@pytest.mark.parametrize("device", ["cpu"])
def test_the_counts_of_workers_add_up(db, notices):
    rows = [(n, np.append(np.zeros(300_000), np.nan if n % 3 == 0 else n)) for n in range(30)]
    create_table(db, "padded", rows)
    notices.clear()
    db.execute("SET parallel_leader_participation = off")
    for _ in range(20):
        assert db.execute("SELECT * FROM dtw_search('{0,1}', 'padded', 1)").fetchall() == [("1", 0)]
        assert_one_warning(notices, 10)
        if last_search(db)["readers"] > 1:
            return
    pytest.fail("no two workers shared the rows")


@pytest.mark.parametrize("device", ["gpu"])
def test_rows_that_another_search_has_cached_are_counted(db, notices):
    create_walks(db, "warm", 3, 1000)
    copy_rows(db, "warm", [(n, np.append(np.arange(1000), np.nan)) for n in (3, 4)])
    notices.clear()
    for _ in range(2):
        db.execute("SELECT sdtw_search('{1,2}', 'warm', normalization => 'none')")
    assert last_search(db)["cache_hits"] == 5
    for _ in range(2):
        assert len(db.execute("SELECT dtw_search('{1,2}', 'warm')").fetchall()) == 3
        assert_one_warning(notices, 2)
    assert last_search(db)["cache_hits"] == 3


def test_a_channel_that_is_all_gaps_is_named(db, notices):
    db.execute("""
        CREATE TEMP TABLE t (id integer PRIMARY KEY, samples real[], at float8, rate float8);
        ALTER TABLE t ALTER samples SET STORAGE EXTERNAL;
        INSERT INTO t SELECT 1, ARRAY[array_fill(1, '{1500}'), array_fill(NULL::real, '{1500}')], 0, 1;
        INSERT INTO t VALUES (2, '{{1,2},{3,NaN}}', 0, 1), (3, '{{NaN},{NaN}}', 0, 1);
    """)
    arrays = "sdtw_search('{{1},{3}}', 't', 1, normalization => 'none')"
    chunks = "sdtw_search_samples('{{1},{3}}', 't', 'samples', 'at', 'id', k => 1, rate => 'rate', normalization => 'none')"
    for call in (arrays, arrays, arrays, chunks):
        assert db.execute(f"SELECT key, distance FROM {call}").fetchall() == [("2", 0)]
        ((severity, message, hint),) = notices
        assert severity == "NOTICE" and message.startswith("channel 2 of a series is all gaps")
        assert "weights" in hint
        notices.clear()

    db.execute("UPDATE t SET samples[2][1500] = 7 WHERE id = 1")
    db.execute(f"SELECT FROM {arrays}, {chunks}")
    assert notices == []
