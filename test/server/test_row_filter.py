"""keys, since and until choose the rows of a table of samples, as a WHERE clause would."""

import psycopg
import pytest
from calls import search_samples

from bench.tables import one_row


@pytest.fixture
def device():
    return "cpu"


def rows_of(db, source="readings", **options):
    """The key and the time of every row that is searched."""
    matches = search_samples(db, [0], source, normalization="none", k=10_000, **options)
    return {(row[0], row[4]) for row in matches}


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("text", ["a", "') OR true --", "$1", "", 'b,"c"', None]),
        ("varchar(3)", ["a", "abc", "ab"]),
        ("char(3)", ["a  ", "abc", "ab "]),
        ('text COLLATE "C"', ["a", "A", "b"]),
        ("bigint", ["1", "-1", "9007199254740993", None]),
        ("real", ["0.1", "0.2", "NaN"]),
        ("timestamptz", ["2024-01-01 00:00:00+00", "2024-01-02 00:00:00+00"]),
        ("pg_temp.site", ["north", "south"]),
        ("pg_temp.checked_site", ["north", "south"]),
        ("pg_temp.pair", ["(1,2)", "(1,)", "(,)", None]),
    ],
)
def test_every_key_that_is_returned_chooses_its_series(db, kind, keys):
    db.execute(f"""
        CREATE TYPE pg_temp.site AS ENUM ('north', 'south');
        CREATE DOMAIN pg_temp.checked_site AS pg_temp.site NOT NULL;
        CREATE TYPE pg_temp.pair AS (a integer, b integer);
        CREATE TEMP TABLE readings (source {kind}, at integer DEFAULT 1, value real DEFAULT 0);
        SET timezone = 'Asia/Tokyo'
    """)
    db.cursor().executemany("INSERT INTO readings VALUES (%s)", [(key,) for key in keys])
    for chosen in [[], keys, keys[1:], keys[:1] * 2, *([key] for key in keys)]:
        assert rows_of(db, keys=chosen) == {(key, "1") for key in chosen}


def test_keys_of_several_columns(db):
    db.execute("""
        CREATE TEMP TABLE readings (site text, unit integer, at integer, value real, PRIMARY KEY (site, unit, at));
        INSERT INTO readings SELECT site, unit, 1, 0 FROM unnest('{a,"b c"}'::text[]) site, generate_series(1, 2) unit
    """)
    for keys in [[], ["(a,1)"], ["(a,1)", '("b c",2)', "(a,1)"]]:
        assert rows_of(db, keys=[*keys, "(z,1)", "(a,)", None]) == {(key, "1") for key in keys}
    with pytest.raises(psycopg.DataError, match="keys"):
        rows_of(db, keys=["a"])


@pytest.mark.parametrize(
    ("kind", "times"),
    [
        ("smallint", ["-1", "0", "1", "2"]),
        ("bigint", [str(2**62 + n) for n in range(4)]),
        ("numeric", [f"1700000000.00000000{n}" for n in range(1, 5)]),
        ("real", ["0.1", "0.7", "0.9", "1.1"]),
        ("pg_temp.positive", ["1", "2", "3", "4"]),
        ("date", [f"2024-01-0{n}" for n in range(1, 5)]),
        ("timestamptz", [f"2024-01-01 00:00:00.00000{n}+00" for n in range(1, 5)]),
    ],
)
def test_since_is_inclusive_and_until_is_not(db, kind, times):
    db.execute(f"""
        CREATE DOMAIN pg_temp.positive AS integer CHECK (VALUE > 0);
        CREATE TEMP TABLE readings (at {kind}, value real DEFAULT 0)
    """)
    db.cursor().executemany("INSERT INTO readings VALUES (%s)", [(at,) for at in [*times, None]])
    for since, until in [(1, 3), (1, None), (None, 2), (2, 2), (3, 1)]:
        bounds = {"since": since and times[since], "until": until and times[until]}
        assert rows_of(db, **bounds) == {(None, time) for time in times[since:until]}


def test_positions_and_normalization_are_of_the_chosen_rows(db):
    db.execute("""
        CREATE TEMP VIEW readings AS SELECT n % 3 AS id, n AS at, sin(n) * n AS value FROM generate_series(1, 300) n;
        CREATE TEMP VIEW chosen AS SELECT * FROM readings WHERE id = 1 AND at >= 100 AND at < 200
    """)
    for options in [{"normalization": "zscore"}, {"normalization": "sliding", "step": "2"}]:
        expected = search_samples(db, [1, 5, 2], "chosen", **options)
        assert len(expected) == 10
        options |= {"keys": ["1"], "since": "100", "until": "200"}
        assert search_samples(db, [1, 5, 2], "readings", **options) == expected


def rows_read(db, **options):
    count = "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables WHERE relname ~ '^readings'"
    with db.transaction():
        (before,) = one_row(db, count)
        rows = rows_of(db, **options)
        return len(rows), one_row(db, count)[0] - before


FILL = """
    INSERT INTO readings SELECT n % 20, '2024-01-01'::date + n / 20, 0 FROM generate_series(0, 19999) n;
    ANALYZE readings
"""
WEEK = {"since": "2024-02-01", "until": "2024-02-08"}


@pytest.mark.parametrize("key_type", ["integer", "varchar(9)"])
def test_an_index_finds_the_rows(db, key_type):
    db.execute(
        f"CREATE TEMP TABLE readings (id {key_type}, at timestamptz, value real, PRIMARY KEY (id, at)); {FILL}"
    )
    assert rows_read(db, keys=["7"], **WEEK) == (7, 7)


def test_other_partitions_are_not_read(db):
    db.execute(f"""
        CREATE TEMP TABLE readings (id integer, at timestamptz, value real) PARTITION BY LIST (id);
        CREATE TEMP TABLE readings_rest PARTITION OF readings DEFAULT;
        CREATE TEMP TABLE readings_7 PARTITION OF readings FOR VALUES IN (7) PARTITION BY RANGE (at);
        CREATE TEMP TABLE readings_7_rest PARTITION OF readings_7 DEFAULT;
        CREATE TEMP TABLE readings_7_week PARTITION OF readings_7 FOR VALUES FROM ('2024-02-01') TO ('2024-02-08');
        {FILL}
    """)
    assert rows_read(db, keys=["7"], **WEEK) == (7, 7)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ("1 AS id,", {"keys": ["1) OR (true"]}, "keys, which is read as integer"),
        ("", {"since": "1 OR true"}, "since, which is read as integer"),
        ("", {"until": "1e10"}, "until, which is read as integer"),
        ("", {"keys": ["1"]}, "has no key"),
        ("ARRAY[1] AS id,", {"keys": ["{1}"]}, "casts the column to text"),
    ],
)
def test_a_choice_that_does_not_fit_the_columns_is_refused(db, columns, options, message):
    db.execute(f"CREATE TEMP VIEW readings AS SELECT {columns} 1 AS at, 1 AS value")
    with pytest.raises(psycopg.Error, match=message):
        rows_of(db, **options)
