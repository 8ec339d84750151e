"""Fetching the samples of many matches."""

import numpy as np

from bench import harness
from bench.harness import connect, report
from bench.memory import measured
from bench.tables import DATA, STORAGE, create_table, one_row, read_ecg

SAMPLES = 650_000
SLICES = 5_000
POINTS = 256

# PostgreSQL's slices all cost the same, so the later cases time only this many of them.
NATIVE_SLICES = 250


def create_records(rows: int, storage: str, expression: str, element: str) -> None:
    """Each row is one recording, turned round by a different number of samples."""
    record = read_ecg("119") if DATA.is_dir() else harness.ecg_like(1, SAMPLES)
    with connect() as db:
        create_table(db, "loaded", ((key, np.roll(record, key)) for key in range(rows)))
        db.execute(
            f"""
            DROP TABLE IF EXISTS recordings, wanted;
            CREATE UNLOGGED TABLE recordings (id integer PRIMARY KEY, samples {element}[]);
            ALTER TABLE recordings ALTER samples SET {STORAGE[storage]};
            INSERT INTO recordings SELECT id::integer, {expression} || '{{}}' FROM loaded;
            SELECT setseed(0);
            CREATE TABLE wanted AS
                SELECT n, floor(random() * {rows})::integer AS id, a, a + {POINTS - 1} AS b
                FROM (SELECT n, ceil(random() * {SAMPLES - POINTS})::integer
                      FROM generate_series(1, {SLICES}) AS n) AS starts (n, a)
            """.encode()
        )


def fetch(expression: str, count: int = SLICES, order: str = "n") -> str:
    """Sums a hash of each slice. The subqueries fix the order in which the rows are visited."""
    return f"""
        SELECT sum(hash_array({expression}))
        FROM (SELECT *, (SELECT samples FROM recordings WHERE id = wanted.id)
              FROM wanted WHERE n <= {count} ORDER BY {order}) AS matches"""


OURS = "series_slice(samples, a, b)"
NATIVE = "samples[a:b]"


def compare(work: str, native_count: int = NATIVE_SLICES) -> None:
    with connect() as db:
        expected: list[object] = []
        native = harness.timed(lambda: expected.extend(one_row(db, fetch(NATIVE, native_count))))
        assert list(one_row(db, fetch(OURS, native_count))) == expected
        ours = harness.median_ms(lambda: one_row(db, fetch(OURS)), 3)
    native *= SLICES / native_count
    report(work, f"{ours:.0f} ms", f"{NATIVE}: {native:.0f} ms, {native / ours:.1f} times as long")


def slices() -> None:
    """5,000 slices of 256 samples, at random places in rows of 650,000."""
    create_records(1, "pglz", "samples", "real")
    compare("one row, pglz", SLICES)
    for work, rows, storage, expression, element in [
        ("12 rows in mixed order, pglz", 12, "pglz", "samples", "real"),
        ("12 rows in mixed order, lz4", 12, "lz4", "samples", "real"),
        ("12 rows in mixed order, uncompressed", 12, "external", "samples", "real"),
        (
            "one row with NULLs, uncompressed",
            1,
            "external",
            "array_replace(samples, 900, NULL)",
            "real",
        ),
        ("one numeric[] row, pglz", 1, "pglz", "samples::numeric[]", "numeric"),
    ]:
        create_records(rows, storage, expression, element)
        compare(work)


def slices_memory() -> None:
    """The same slices from 48 rows with pglz, which take 125 MB when they are decompressed."""
    create_records(48, "pglz", "samples", "real")
    sums = set()
    for work, order, work_mem in [
        ("in mixed order", "n", "4MB"),
        ("in mixed order, with a work_mem of 256 MB", "n", "256MB"),
        ("in order of row", "id", "4MB"),
    ]:
        with measured(work) as db:
            db.execute(f"SET work_mem = '{work_mem}'".encode())
            sums.add(one_row(db, fetch(OURS, order=order)))
    assert len(sums) == 1
