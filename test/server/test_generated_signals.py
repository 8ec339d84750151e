"""What test_real_data.py covers besides its published answers, on signals that need no files."""

import functools

import numpy as np
import pytest
import reference
from calls import near, search

from bench.tables import create_table, one_row

BEAT = 24


def heartbeats(seed, count):
    """Whole numbers, as from an ADC: spikes of varying width and height on a drifting baseline."""
    random = np.random.default_rng(seed)
    beats = [
        random.uniform(200, 400) * np.exp(-(np.linspace(-6, 6, random.integers(20, 30)) ** 2))
        for _ in range(count)
    ]
    spikes = np.concatenate(beats)
    return (1000 + spikes + random.normal(0, 2, len(spikes)).cumsum()).round().astype(np.float32)


RECORDS = [(key, heartbeats(key, 15)) for key in range(3)]
EXAMPLE = heartbeats(9, 2)[:BEAT]


@functools.cache
def best_beats(normalization):
    return reference.search(EXAMPLE, RECORDS, k=4, normalization=normalization)


@pytest.mark.parametrize("normalization", ["none", "zscore", "sliding", "window", "shape"])
def test_beats_are_the_references(db, normalization):
    create_table(db, "beats", RECORDS)
    found = search(db, EXAMPLE, "beats", k=4, normalization=normalization)
    assert found == near(best_beats(normalization))


@pytest.mark.parametrize("storage", ["pglz", "lz4"])
@pytest.mark.parametrize("normalization", ["none", "window"])
def test_an_excerpt_is_found_in_long_compressed_records(db, storage, normalization):
    records = [(key, heartbeats(key, 2000)) for key in range(3)]
    create_table(db, "beats", records, storage)
    assert one_row(db, "SELECT DISTINCT pg_column_compression(samples) FROM beats") == (storage,)
    found = search(db, records[1][1][40_000:40_100], "beats", k=1, normalization=normalization)
    assert found == near([("1", 0.0, 40_001, 40_100)])


def test_reads_in_other_units_map_to_their_strands(db):
    """A read dwells on each level of a stretch of its strand for one or two events."""
    random = np.random.default_rng(1)
    strands = [(sign, random.normal(90, 12, 400).astype(np.float32)) for sign in "+-"]
    reads = []
    for key in range(4):
        levels = strands[key % 2][1][90 * key :][:30].repeat(random.integers(1, 3, 30))
        reads.append((key, (5 * levels + random.normal(200, 5, len(levels))).astype(np.float32)))
    create_table(db, "strands", strands)
    create_table(db, "reads", reads)
    found = db.execute(
        "SELECT * FROM sdtw_search_batch('reads', 'strands', normalization => 'zscore', metric => 'manhattan')"
    ).fetchall()
    assert [row[1] for row in found] == list("+-+-")
    assert found == near(
        (str(key), *reference.search(read, strands, 1, "zscore", "manhattan")[0])
        for key, read in reads
    )
