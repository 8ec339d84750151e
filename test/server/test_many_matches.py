"""Searches whose matches k does not limit."""

import numpy as np
import pytest

from bench.tables import copy_rows, create_table, last_search

# So many queries that a job is sure of its memory only with 1,024 samples.
QUERIES = 4096
ROWS = 7
LENGTH = 600


def search_levels(db, rows, options):
    """Query n is the one point n, so it matches each sample of that value."""
    create_table(db, "level_queries", ((n, [n]) for n in range(QUERIES)))
    create_table(db, "levels", enumerate(rows))
    statement = f"""
        SELECT * FROM sdtw_search_batch('level_queries', 'levels', normalization => 'none', {options})
    """
    found = db.execute(statement).fetchall()
    assert (last_search(db)["rows"], last_search(db)["samples"]) == (ROWS, ROWS * LENGTH)
    return sorted(found)


@pytest.mark.parametrize("zeros", [0, 1023, 1024, 1025, ROWS * LENGTH])
def test_every_match_is_returned_however_many_one_query_has(cpu, zeros):
    rows = np.random.default_rng(zeros).integers(1, 2 * QUERIES, ROWS * LENGTH)
    rows[:zeros] = 0
    rows = rows.reshape(ROWS, LENGTH)
    expected = sorted(
        (str(value), str(row), 0, at + 1, at + 1)
        for (row, at), value in np.ndenumerate(rows)
        if value < QUERIES
    )
    assert search_levels(cpu, rows, "max_distance => 0") == expected


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.long)])
def test_a_crowded_batch_of_cached_and_new_rows(db):
    """Two queries may have 16,384 matches each before the batch of 2,200,000 samples is split."""
    rows = np.full((11, 200_000), 1000)
    rows[:, ::125] = 0
    rows[:, 7] = 1
    expected = sorted(
        (str(rows[row, at]), str(row), 0, at + 1, at + 1) for row, at in np.argwhere(rows < 2)
    )
    create_table(db, "level_queries", [(0, [0]), (1, [1])])
    create_table(db, "levels", enumerate(rows[:5]))
    statement = """
        SELECT * FROM sdtw_search_batch('level_queries', 'levels', normalization => 'none', max_distance => 0)
    """
    db.execute(statement.replace("max_distance => 0", "k => 1"))
    copy_rows(db, "levels", enumerate(rows[5:], 5))
    assert sorted(db.execute(statement).fetchall()) == expected
    assert last_search(db)["rows"] == len(rows)
