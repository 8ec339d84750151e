"""Fetching the samples of many matches."""

import numpy as np

from bench import harness
from bench.harness import connect, report
from bench.tables import DATA, STORAGE, create_table, one_row, read_ecg

SAMPLES = 650_000
SLICES = 5_000
POINTS = 256

# PostgreSQL's slices all cost the same, so only this many of them are timed.
NATIVE_SLICES = 250


def create_records(rows: int, storage: str) -> None:
    """Each row is one recording, turned round by a different number of samples."""
    record = read_ecg("119") if DATA.is_dir() else harness.ecg_like(1, SAMPLES)
    with connect() as db:
        create_table(db, "loaded", ((key, np.roll(record, key)) for key in range(rows)))
        db.execute(
            f"""
            DROP TABLE IF EXISTS recordings, wanted;
            CREATE UNLOGGED TABLE recordings (id integer PRIMARY KEY, samples real[]);
            ALTER TABLE recordings ALTER samples SET {STORAGE[storage]};
            INSERT INTO recordings SELECT id::integer, samples || '{{}}' FROM loaded;
            SELECT setseed(0);
            CREATE TABLE wanted AS
                SELECT n, floor(random() * {rows})::integer AS id, a, a + {POINTS - 1} AS b
                FROM (SELECT n, ceil(random() * {SAMPLES - POINTS})::integer
                      FROM generate_series(1, {SLICES}) AS n) AS starts (n, a)
            """.encode()
        )


def fetch(expression: str, count: int = SLICES) -> str:
    """Sums a hash of each slice. The subqueries fix the order in which the rows are visited."""
    return f"""
        SELECT sum(hash_array({expression}))
        FROM (SELECT *, (SELECT samples FROM recordings WHERE id = wanted.id)
              FROM wanted WHERE n <= {count} ORDER BY n) AS matches"""


OURS = "series_slice(samples, a, b)"
NATIVE = "samples[a:b]"


def compare(work: str) -> None:
    with connect() as db:
        expected: list[object] = []
        native = harness.timed(lambda: expected.extend(one_row(db, fetch(NATIVE, NATIVE_SLICES))))
        assert list(one_row(db, fetch(OURS, NATIVE_SLICES))) == expected
        ours = harness.median_ms(lambda: one_row(db, fetch(OURS)), 3)
    native *= SLICES / NATIVE_SLICES
    report(work, f"{ours:.0f} ms", f"{NATIVE}: {native:.0f} ms, {native / ours:.1f} times as long")


def slices() -> None:
    """5,000 slices of 256 samples, at random places in 12 rows of 650,000, in mixed order."""
    for storage in STORAGE:
        create_records(12, storage)
        compare(storage)
