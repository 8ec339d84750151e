"""series_slice against PostgreSQL's own slices, for every way that an array can be stored."""

import psycopg
import pytest

from bench.tables import STORAGE, one_row

LENGTH = 5120

# Each row is asked for many times, between other rows, and some slices pass the ends.
RANGES = f"""
    SELECT n % 3 AS id, n * 7919 % {LENGTH + 100} - 50 AS a, n * n * 31 % 700 - 20 AS length
    FROM generate_series(1, 45) AS n
    UNION ALL VALUES (0, 1, {LENGTH}), (1, {LENGTH}, 1), (2, 256, 257)
"""


def create_rows(db, element, storage, channels, has_nulls):
    """They compress, but not so well that they stay in their table."""
    value = "abs(hashint4(at + 9999 * (id + 3 * channel))) % 50"
    if has_nulls:
        value = f"nullif({value}, 7)"
    gathered = "array_agg(samples ORDER BY channel)" if channels else "min(samples)"
    db.execute(f"""
        CREATE TEMP TABLE signals (id integer, samples {element}[]);
        ALTER TABLE signals ALTER samples SET {STORAGE[storage]};
        INSERT INTO signals SELECT id, {gathered} FROM (
            SELECT id, channel, array_agg(({value})::{element} ORDER BY at) AS samples
            FROM generate_series(0, 2) AS id, generate_series(1, {channels or 1}) AS channel,
                 generate_series(1, {LENGTH}) AS at
            GROUP BY id, channel) AS channels
        GROUP BY id
    """)


@pytest.mark.parametrize("has_nulls", [False, True])
@pytest.mark.parametrize("channels", [None, 3])
@pytest.mark.parametrize(
    ("element", "storage"),
    [
        ("real", "external"),
        ("real", "pglz"),
        ("smallint", "external"),
        ("bigint", "lz4"),
        ("float8", "external"),
        ("numeric", "external"),
        ("numeric", "pglz"),
    ],
)
def test_stored_arrays(cpu, element, storage, channels, has_nulls):
    create_rows(cpu, element, storage, channels, has_nulls)
    assert one_row(cpu, "SELECT pg_column_compression(samples) FROM signals LIMIT 1") == (
        None if storage == "external" else storage,
    )
    native = f"samples{'[:]' if channels else ''}[a:a + length - 1]"
    rows = cpu.execute(f"""
        SELECT {native}::text, series_slice(samples, a, a + length - 1)::text,
               series_slice(samples || '{{}}', a, a + length - 1)::text
        FROM (SELECT *, (SELECT samples FROM signals WHERE id = r.id) FROM ({RANGES}) AS r) AS rows
    """).fetchall()
    assert len(rows) == 48
    for expected, stored, in_memory in rows:
        assert stored == in_memory == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("'[-3:0]={1,2,3,4}'::integer[], 2, 3", "{2,3}"),
        ("'[0:1][7:9]={{1,2,3},{4,NULL,6}}'::real[], 2, 9", "{{2,3},{NULL,6}}"),
        ("'{1,2}'::timeseries, -2147483648, 2147483647", "{1,2}"),
        ("'{1,2}'::real[], 2147483647, -2147483648", "{}"),
        ("'{}'::real[], 1, 1", "{}"),
        ("'{a,bcdef,NULL,g}'::text[], 2, 4", "{bcdef,NULL,g}"),
        ("'{01:00+02,03:00+04}'::timetz[], 2, 2", "{03:00:00+04}"),
        ("'{1}'::real[], NULL, 1", None),
    ],
)
def test_small_cases(cpu, arguments, expected):
    assert one_row(cpu, f"SELECT series_slice({arguments})::text") == (expected,)


def test_three_dimensions_are_refused(cpu):
    with pytest.raises(psycopg.errors.ArraySubscriptError, match="3 dimensions"):
        cpu.execute("SELECT series_slice('{{{1}}}'::real[], 1, 1)")


def test_more_rows_than_are_kept(cpu):
    """Each takes 24 MB, so two are kept at a time."""
    cpu.execute("""
        CREATE TEMP TABLE signals (id integer, samples bigint[] COMPRESSION lz4);
        INSERT INTO signals SELECT id, array_fill(id::bigint, '{3000000}') FROM generate_series(1, 4) AS id
    """)
    order = [1, 1, 2, 2, 1, 3, 3, 1, 2, 2, 4, 4, 3, 3, 1, 1]
    found = cpu.execute(
        """SELECT series_slice((SELECT samples FROM signals WHERE id = wanted), 2999999, 3000001)
           FROM unnest(%s::integer[]) AS wanted""",
        [order],
    ).fetchall()
    assert found == [([key, key],) for key in order]


def test_a_loop_sees_changes_to_its_row_and_its_variable(cpu):
    create_rows(cpu, "real", "pglz", None, False)
    cpu.execute("""
        DO $$
        DECLARE
            stored record;
            copy real[];
        BEGIN
            FOR n IN 1..9 LOOP
                UPDATE signals SET samples[100] = n WHERE id = 0;
                SELECT samples INTO stored FROM signals WHERE id = 0;
                copy := stored.samples;
                FOR again IN 1..3 LOOP
                    ASSERT series_slice(stored.samples, 100, 100) = ARRAY[n]::real[];
                    ASSERT series_slice(copy, 100, 100) = ARRAY[n + again - 1]::real[];
                    copy[100] := n + again;
                END LOOP;
            END LOOP;
        END $$
    """)
