"""series_time and typed arguments behave as PostgreSQL's own types do, under any zone and DateStyle."""

import datetime
import decimal
import itertools
import uuid

import psycopg
import pytest
from calls import search_samples

from bench.tables import one_row

SESSIONS = [
    ("UTC", "ISO, MDY", "postgres"),
    ("America/New_York", "SQL, DMY", "sql_standard"),
    ("Asia/Kolkata", "German", "iso_8601"),
    ("Pacific/Auckland", "Postgres, YMD", "postgres_verbose"),
]

# Each list is in order, and spelled as 0.2.0 printed it. New York's clocks skipped 02:30 on 10 March.
TIMES = {
    "timestamptz": ["-infinity", "4714-11-24 00:00:00+00 BC", "0001-02-03 04:05:06+00", "2024-03-09 05:00:00+00", "2024-03-09 05:00:00.000001+00", "2024-11-03 05:30:00+00", "2024-11-03 06:10:00+00", "294276-12-31 23:59:59.999999+00", "infinity"],
    "timestamp": ["-infinity", "0044-03-15 12:00:00 BC", "2024-03-09 00:00:00", "2024-03-09 05:00:00", "2024-03-10 02:30:00", "2024-03-10 03:10:00", "2024-03-10 03:30:00", "294276-12-31 23:59:59", "infinity"],
    "date": ["-infinity", "0044-03-15 BC", "1999-12-31", "2024-01-02", "2024-02-01", "2024-03-09", "5874897-12-31", "infinity"],
    "smallint": ["-5", "1", "127", "1006"],
    "integer": ["-20240102", "1", "127", "1006", "20240102"],
    "bigint": [str(-(2**63)), "9", str(2**62), str(2**62 + 1)],
    "real": ["-Infinity", "-0", "1e-07", "0.1", "1e+20", "Infinity", "NaN"],
    "float8": ["-1e+300", "0.1", "0.30000000000000004", "9", "10", "Infinity", "NaN"],
    "numeric": ["-Infinity", "0.10", "1700000000.00000000001", "1700000000.00000000002", "1" + "0" * 30, "NaN"],
}  # fmt: skip
OPERATORS = ["=", "<>", "<", "<=", ">", ">="]


@pytest.fixture(params=SESSIONS, ids=lambda it: it[0])
def db(cluster, request):
    zone, dates, intervals = request.param
    with cluster.connect(
        "cpu", timezone=zone, datestyle=dates, intervalstyle=intervals, jit="off"
    ) as db:
        yield db


def found_times(db, kind, name="found"):
    """A table of each time as its own type, beside the series_time that a search returned for it."""
    db.execute(f"DROP TABLE IF EXISTS pg_temp.source, pg_temp.{name}")
    db.execute(
        f"CREATE TEMP TABLE source AS SELECT at::{kind}, n::real AS value FROM unnest(%s::text[]) WITH ORDINALITY AS t (at, n)",
        [TIMES[kind]],
    )
    db.execute(f"""
        CREATE TEMP TABLE {name} AS
        SELECT at, start_at FROM source JOIN sdtw_search_samples('{{0}}', 'source', 'value', k => 99, normalization => 'none')
            ON start_pos = value ORDER BY md5(value::text)
    """)


def column(db, statement, *values):
    return [value for (value,) in db.execute(statement, values or None)]


def test_it_prints_casts_sorts_and_compares_as_its_column_does(db):
    for kind, times in TIMES.items():
        found_times(db, kind)
        assert column(db, "SELECT start_at FROM found ORDER BY start_at") == times
        assert column(db, "SELECT start_at::text FROM found ORDER BY at") == times
        assert one_row(db, "SELECT min(start_at), max(start_at) FROM found") == (
            times[0],
            times[-1],
        )
        casts = (
            f"SELECT start_at::{kind} = at AND at::series_time::text = start_at::text FROM found"
        )
        assert column(db, casts) == [True] * len(times)

        # The timestamptz of the last timestamp and date may be out of range.
        sides = [("a.start_at", "b.start_at"), ("a.start_at", "b.start_at::text")]
        sides += [("a.at", "b.start_at"), ("a.start_at", "b.at")] * (kind != "date")
        agreements = " AND ".join(
            f"({first} {it} {second}) = (a.at {it} b.at)"
            for it in OPERATORS
            for first, second in sides
        )
        assert one_row(db, f"SELECT bool_and({agreements}) FROM found a, found b") == (True,), kind


def test_a_time_with_no_zone_takes_the_sessions(db):
    for kind in ("timestamptz", "timestamp", "date"):
        found_times(db, kind, f"of_{kind}")
    for first, second in itertools.permutations(["timestamptz", "timestamp", "date"], 2):
        pairs = f"of_{first} a JOIN of_{second} b"
        agreements = " AND ".join(
            f"(a.start_at {it} b.start_at) = (a.at {it} b.at)" for it in OPERATORS
        )
        assert one_row(db, f"SELECT bool_and({agreements}) FROM {pairs} ON true") == (True,)
        expected = one_row(db, f"SELECT count(*) FROM {pairs} ON a.at = b.at")
        for method, node in [("hashjoin", "Hash Join"), ("mergejoin", "Merge Join")]:
            with db.transaction(force_rollback=True):
                db.execute(
                    f"SET enable_nestloop = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_{method} = on"
                )
                statement = f"SELECT count(*) FROM {pairs} USING (start_at)"
                assert node in str(column(db, f"EXPLAIN {statement}"))
                assert one_row(db, statement) == expected


@pytest.mark.parametrize("kind", ["timestamptz", "timestamp"])
def test_a_dashboards_conditions(db, kind):
    db.execute(f"""
        CREATE TEMP TABLE readings (at {kind} PRIMARY KEY, value real);
        INSERT INTO readings SELECT timestamptz '2026-09-26 13:30Z' + n * interval '1 minute', (n = 1)::integer * 5
            FROM generate_series(-2000, 2000) AS n;
        ANALYZE readings;
        CREATE TEMP VIEW m AS SELECT * FROM sdtw_search_samples('{{0,5,0}}', 'readings', k => 1)
    """)
    for condition, holds in {
        "start_at BETWEEN '2026-09-26T00:00:00Z' AND '2026-09-27T00:00:00Z'": True,
        "start_at BETWEEN '2026-09-25T00:00:00Z' AND '2026-09-26T00:00:00Z'": False,
        "start_at = '2026-09-26T15:30:00+02:00'": True,
        "start_at > timestamptz '2026-09-27 13:29Z' - interval '24 hours'": True,
        "start_at > timestamptz '2026-09-27 13:30Z' - interval '24 hours'": False,
        "start_at BETWEEN date '2026-09-26' AND date '2026-09-28'": True,
        "date_trunc('day', start_at) = date_trunc('day', timestamptz '2026-09-26 13:30Z')": True,
        "end_at - start_at = interval '2 minutes'": True,
        "start_at < 'infinity'": True,
        "start_at::time = timestamptz '2026-09-26 13:30Z'::time": True,
    }.items():
        assert one_row(db, f"SELECT count(*) FROM m WHERE {condition}") == (holds,), condition

    moment = datetime.datetime(2026, 9, 26, 13, 30, tzinfo=datetime.UTC)
    for given in (moment, moment.isoformat()):
        assert column(db, "SELECT start_at = %s FROM m", given) == [True]
    join = (
        "SELECT value FROM m JOIN readings r ON r.at BETWEEN m.start_at AND m.end_at ORDER BY r.at"
    )
    assert column(db, join) == [0, 5, 0]
    assert "Index Cond" in str(column(db, f"EXPLAIN {join}"))


@pytest.mark.parametrize("form", ["text", "binary"])
def test_a_copy_survives_other_settings(db, cluster, form):
    times = [time for some in TIMES.values() for time in some]
    db.execute("CREATE TEMP TABLE kept AS SELECT unnest(%s::text[])::series_time AS at", [times])
    with db.cursor().copy(f"COPY kept TO STDOUT (FORMAT {form})") as copy:
        data = b"".join(copy)
    with cluster.connect(
        timezone="Asia/Kathmandu", datestyle="SQL, DMY", extra_float_digits=-5
    ) as other:
        other.execute("CREATE TEMP TABLE kept (at series_time); CREATE INDEX ON kept (at)")
        with other.cursor().copy(f"COPY kept FROM STDIN (FORMAT {form})") as copy:
            copy.write(data)
        other.execute("ANALYZE kept")
        assert column(other, "TABLE kept") == times


@pytest.mark.parametrize("method", ["sort", "hashagg"])
def test_equal_times_form_one_group(cpu, method):
    cpu.execute(f"SET timezone = 'Asia/Kolkata'; SET enable_{method} = off")
    groups = [
        ["0", "-0", "0.00"],
        ["1000", "1e3", " 1000.0 "],
        ["1000.000000000000000000001"],
        ["2024-01-02", "2024-01-02T00:00", "2024-01-01 18:30Z", "January 2, 2024"],
        ["infinity", "Infinity"],
    ]
    statement = (
        "SELECT count(*) FROM unnest(%s::text[]::series_time[]) AS at GROUP BY at ORDER BY at"
    )
    assert column(cpu, statement, list(itertools.chain(*groups))) == list(map(len, groups))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("SELECT '5'::series_time < '2024-01-01'", "only one is a number"),
        ("SELECT '5'::series_time < now()", "is a number, not a date"),
        ("SELECT '2024-01-01'::series_time < 5", "invalid input syntax"),
        ("SELECT ''::series_time", "invalid input syntax"),
        ("SELECT 'soon'::series_time", "invalid input syntax"),
        ("SELECT now()::timestamp < 5", "operator does not exist"),
        ("CREATE TEMP TABLE t AS SELECT '2024-01-01'::series_time AS at; CREATE INDEX ON t USING hash (at)", "B-tree"),
    ],
)  # fmt: skip
def test_mistakes_are_errors(cpu, statement, message):
    with pytest.raises(psycopg.Error, match=message):
        cpu.execute(statement)


def chosen_times(db, arguments, *values):
    """The values of the rows that the arguments choose."""
    statement = f"SELECT distance FROM sdtw_search_samples('{{0}}', 'readings', 'value', 'at', k => 99, normalization => 'none', {arguments})"
    return column(db, statement, *values)


@pytest.mark.parametrize("kind", ["timestamptz", "timestamp"])
def test_typed_arguments_choose_the_rows_that_sql_does(db, kind):
    db.execute(f"""
        CREATE TEMP TABLE readings AS
        SELECT id, (timestamptz '2024-02-01 00:00Z' + n * interval '1 hour')::{kind} AS at, (100 * id + n)::real AS value
        FROM generate_series(1, 3) AS id, generate_series(0, 47) AS n
    """)
    for bound in ("timestamptz '2024-02-02 03:00Z'", "timestamp '2024-02-02 03:00'", "date '2024-02-02'",
                  "'2024-02-02 03:00Z'::series_time", "'2024-02-02 03:00'::series_time", "'2024-02-02 03:00'"):  # fmt: skip
        for argument, operator in [("since", ">="), ("until", "<")]:
            expected = column(
                db, f"SELECT value FROM readings WHERE id < 3 AND at {operator} {bound} ORDER BY 1"
            )
            assert chosen_times(db, f"{argument} => {bound}, keys => ARRAY[1, 2]") == expected != []

    origin = datetime.datetime(2024, 2, 1, 0, 30, tzinfo=datetime.UTC)
    hours = datetime.timedelta(hours=2)
    found = chosen_times(
        db, "keys => %s, step => %s, origin => %s, max_gap => %s", [2], hours, origin, 2 * hours
    )
    assert found == [200.5 + n for n in range(0, 48, 2)]


def test_a_parameter_of_a_call_can_be_used_again_as_text(cpu):
    cpu.execute("""
        CREATE TEMP TABLE readings AS
        SELECT id::text, date '2024-01-01' + n AS at, (10 * id + n)::real AS value
        FROM generate_series(1, 2) AS id, generate_series(0, 3) AS n;
        PREPARE dashboard AS
        SELECT distance FROM sdtw_search_samples('{0}', 'readings', k => 9, normalization => 'none', since => $1, keys => $2)
        WHERE start_at > $1 AND end_at::date < $1::date + 3 AND key = ANY ($2)
    """)
    assert column(cpu, "EXECUTE dashboard('2024-01-01', '{2}')") == [21, 22]


@pytest.mark.parametrize(
    ("rates", "rate"), [(", rate real DEFAULT 1", None), (", rate real DEFAULT 7", 1), ("", 1)]
)
def test_the_only_number_beside_chunks_and_their_rate_is_the_time(cpu, rates, rate):
    cpu.execute(f"CREATE TEMP TABLE t (at integer, samples real[]{rates})")
    cpu.execute("INSERT INTO t VALUES (10, '{9,0}'), (12, '{5,0}')")
    statement = "SELECT key, end_at::integer FROM sdtw_search_samples('{0,5,0}', 't', rate => %s)"
    assert cpu.execute(statement, [rate]).fetchall() == [(None, 13)]


def test_numbers_and_keys_of_any_type(cpu):
    key = uuid.uuid4()
    cpu.execute(
        "CREATE TEMP TABLE readings AS SELECT %s AS id, at, at::real AS value FROM generate_series(1, 9) AS at",
        [key],
    )
    for since, until in [(3, 6), (2.5, 5.5), (decimal.Decimal("3.0"), "6")]:
        for keys in ([key], [str(key)], f"{{{key}}}"):
            assert chosen_times(
                cpu, "since => %s, until => %s, keys => %s", since, until, keys
            ) == [3, 4, 5]
    assert search_samples(
        cpu, [4, 5], "readings", k=1, normalization="none", step=1, max_gap=float("inf")
    ) == [(str(key), 0, 4, 5, "4", "5")]


@pytest.mark.parametrize(
    ("columns", "named", "message"),
    [
        ("id text, at date, value real", "", None),
        ("id integer, at date, value real, PRIMARY KEY (id, at)", "", None),
        ("id text, at integer, value real, PRIMARY KEY (id, at)", "", None),
        ("id text, at integer, value real", ", 'value'", None),
        ("id text, at integer, value real", ", time_column => 'at'", None),
        ("id integer, at date, value real", ", key_column => 'id'", None),
        ("id integer, at date, value real", "", "value_column.*: id, value"),
        ("id text, at date, value real, seen date", "", "time_column: at, seen"),
        ("id text, at text, value real", "", "no column that could be its time_column"),
        ("id text, at date, value real", ", rate => 5", "no column that could be its value_column"),
        ("id text, at date, value real", ", 'value', rate => 5", "rate applies only to chunks"),
        ("id text, at date, value real", ", 'value', value_columns => '{value}'", "does not apply"),
        ("id text, at date, value real", ", value_columns => '{}'", "a column for each channel"),
        ("id text, at date, value real", ", value_columns => '{value,NULL}'", "a column for each channel"),
    ],
)  # fmt: skip
def test_a_column_that_is_not_named_is_the_only_one_that_could_serve(cpu, columns, named, message):
    cpu.execute(f"CREATE TEMP TABLE t ({columns})")
    cpu.execute("INSERT INTO t (id, at, value) VALUES ('7', '20240101', 0), ('7', '20240102', 5)")
    statement = f"SELECT key, distance, replace(end_at::text, '-', '') FROM sdtw_search_samples('{{0,5}}', 't'{named})"
    if message is None:
        assert cpu.execute(statement).fetchall() == [("7", 0, "20240102")]
    else:
        with pytest.raises(psycopg.Error, match=message):
            cpu.execute(statement)
