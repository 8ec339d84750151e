"""sdtw_watch: small cases, its progress table, and the rows that it reads."""

import psycopg
import pytest
from calls import PEAK, near, reading_by, search_samples, watch

from bench.sensors import rows_read
from bench.tables import last_search, one_row


@pytest.fixture
def device():
    return "cpu"


@pytest.fixture(autouse=True)
def progress(db):
    db.execute("CREATE TEMP TABLE progress (key text PRIMARY KEY, done_at text)")


@pytest.fixture(params=["sensor, at", None], ids=["indexed", "unindexed"])
def readings(request, db):
    db.execute("CREATE TEMP TABLE readings (sensor text, at integer, value float8)")
    if request.param:
        db.execute(f"CREATE INDEX ON readings ({request.param})")


def add(db, values, first=1, sensor="a"):
    db.execute(
        "INSERT INTO readings SELECT %s, n + %s - 1, value FROM unnest(%s::float8[]) WITH ORDINALITY AS v (value, n)",
        [sensor, first, [None if it is None else float(it) for it in values]],
    )


def peaks(db, **options):
    return watch(db, PEAK, 5, "none", **options)


def done_at(db):
    return dict(db.execute("SELECT key, done_at FROM progress").fetchall())


@pytest.mark.parametrize(
    ("query", "series", "limit", "alerts"),
    [
        ([0, 5, 0], [0, 5, 5, 5, 5, 5, 5, 0, 9, 0, 4, 0], 1, [(1, 10, 12)]),
        ([4, 6, 4, 6], [5, 0, 3, 8, 9], 4.8, [(4.79583, 1, 4)]),
        ([1, 1, 5, 5], [1, 5], 0, [(0, 1, 2)]),
        ([1, 1, 1, 5, 5], [1, 5], float("inf"), []),
        # The match 1 @ 1-3 ends first, and gives way to a better one that contains position 3.
        ([0, 5, 0], [0, 4, 0, 5, 0, 4, 0], 1, [(0, 3, 5)]),
        ([0, 5, 0], [0, 4, 0, 0, 5, 0], 1, [(1, 1, 3), (0, 4, 6)]),
        # The match 0 @ 2-2 is better, but does not contain position 1.
        ([0, 0], [1, 0, 0, 9], 1.5, [(1, 1, 2), (0, 3, 3)]),
        ([7, 7], [7] * 3, 0, [(0, 1, 1), (0, 2, 2), (0, 3, 3)]),
        ([0, 0, 5], [0, 0, 5], 0, [(0, 1, 3)]),
    ],
)
def test_known_answers(db, readings, query, series, limit, alerts):
    add(db, series)
    expected = [("a", float(distance), str(start), str(end)) for distance, start, end in alerts]
    assert watch(db, query, limit, "NONE", flush=True) == near(expected)


def test_the_grid_of_a_search(db, readings):
    db.execute("INSERT INTO readings VALUES ('a', -15, 1), ('a', -6, 3), ('a', 15, 8)")
    assert watch(db, [2, 4, 6, 8], 0, "none", step="10", flush=True) == [("a", 0, "-10", "20")]
    assert done_at(db) == {"a": "20"}


@pytest.mark.parametrize("normalization", ["none", "sliding", "window", "shape"])
def test_an_alert_has_the_bits_of_a_search(db, readings, normalization):
    db.execute(
        "INSERT INTO readings SELECT 'a', n, sin(n * n / 900.0) FROM generate_series(1, 300) n"
    )
    (query,) = one_row(db, "SELECT array_agg(value + at % 3 / 9.0 ORDER BY at) FROM readings WHERE at BETWEEN 30 AND 99")  # fmt: skip
    warping = "free" if normalization in ("window", "shape") else "limited"
    (match,) = search_samples(
        db, query, "readings", k=1, normalization=normalization, warping=warping
    )
    assert watch(db, query, match[1], normalization) == [("a", match[1], *match[4:])]
    assert last_search(db)["rows"] == 1


@pytest.mark.parametrize("normalization", ["sliding", "window", "shape"])
def test_a_counter_keeps_its_shape(db, readings, notices, normalization):
    add(db, [100_000_001, 100_000_003, 100_000_002])
    assert watch(db, [1, 3, 2], 1e-5, normalization, flush=True) == near([("a", 0.0, "1", "3")])
    assert notices == []


def test_the_notices_of_a_search(db, readings, notices):
    add(db, [100_000_001, 100_000_003, 100_000_002])
    watch(db, [1, 3, 2], 1, "none", max_gap="0", flush=True)
    assert [(severity, "step is 1." in more) for severity, _, more in notices] == [("NOTICE", True)]


def test_flush_releases_only_the_chosen_series(db, readings):
    for sensor in "ab":
        add(db, PEAK, sensor=sensor)
    assert peaks(db) == []
    assert done_at(db) == {"a": None, "b": None}
    assert peaks(db, keys=["b"], flush=True) == [("b", 0, "1", "3")]
    assert done_at(db) == {"a": None, "b": "3"}

    add(db, [50, 0, *PEAK], first=4, sensor="b")
    assert peaks(db, flush=True) == [("a", 0, "1", "3"), ("b", 0, "6", "8")]
    assert peaks(db, flush=True, until="2") == []
    assert done_at(db) == {"a": "3", "b": "8"}


def test_late_rows_in_a_bridged_hole_start_no_match_unless_until_waits_for_them(db, readings):
    db.execute("CREATE TEMP TABLE patient (LIKE progress INCLUDING ALL)")
    add(db, [99] * 4)
    add(db, [99] * 20, first=8)
    assert peaks(db) == peaks(db, progress="patient", until="5") == []
    add(db, PEAK, first=5)
    assert peaks(db) == []
    assert peaks(db, progress="patient", until="20") == [("a", 0, "5", "7")]


@pytest.mark.parametrize(
    "change",
    [
        {"query": [0, 50, 1]},
        {"query": [0, 50, 0, 0]},
        {"normalization": "window"},
        {"metric": "manhattan"},
        {"penalty": 1},
        {"step": "2"},
        {"origin": "1"},
        {"max_gap": "7"},
        {"key_column": "other"},
        {"source": "alike"},
    ],
    ids=lambda it: next(iter(it)),
)
def test_a_progress_table_serves_one_standing_query(db, change):
    db.execute("""
        CREATE TEMP TABLE readings AS SELECT 'a' AS sensor, 'a' AS other, n AS at, 50 * (n = 6)::integer AS value
        FROM generate_series(0, 90, 3) n;
        CREATE TEMP VIEW alike AS TABLE readings
    """)
    call = {"query": PEAK, "max_distance": 5, "normalization": "none", "step": "3", "key_column": "sensor"}  # fmt: skip
    assert len(watch(db, **call)) == 1
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="another standing") as error:
        watch(db, **call | change)
    assert next(iter(change)) in error.value.diag.message_detail
    db.execute(error.value.diag.message_hint.split("run: ")[1])
    assert watch(db, **call | change) == []
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="another standing"):
        watch(db, **call)


def test_what_may_change_between_calls(db, readings):
    add(db, [*PEAK, 99, 0, 49, 0])
    assert watch(db, PEAK, 0.1, None, until="5", flush=True) == near([("a", 0.0, "1", "3")])
    db.execute("ALTER TABLE readings RENAME TO renamed")
    spelled_out = {"radius": 0, "metric": "Euclidean", "key_column": "sensor"}
    free = {"since": "2", "keys": ["a"], "flush": True}
    found = watch(db, PEAK, 0.2, "SHAPE", "renamed", **spelled_out, **free)
    assert [it[2:] for it in found] == [("5", "7")]


def test_late_rows_feed_interpolation(db, readings):
    db.execute("INSERT INTO progress VALUES ('a', '3')")
    add(db, [50, 0], first=5)
    add(db, [-50], first=3)
    assert peaks(db, step="1", flush=True) == [("a", 0, "4", "6")]


def test_the_user_may_move_the_progress(db, readings):
    add(db, [*PEAK, 99, *PEAK])
    db.execute("INSERT INTO progress VALUES ('a', '1'), ('retired', '7')")
    assert peaks(db, flush=True) == [("a", 0, "5", "7")]
    db.execute("DELETE FROM progress WHERE key = 'a'")
    assert peaks(db, flush=True, since="1", until="5") == [("a", 0, "1", "3")]
    assert done_at(db) == {"a": "4", "retired": "7"}


def test_a_limit_spends_the_alerts_that_it_drops(db, readings):
    add(db, [*PEAK, 99, *PEAK, *[99] * 9])
    statement = "SELECT start_at FROM sdtw_watch('{0,50,0}', 'readings', 'value', 'at', 'progress', 5, 'none') LIMIT 1"
    assert one_row(db, statement) == ("1",)
    assert peaks(db, flush=True) == []


def test_progress_does_not_depend_on_the_sessions_settings(db):
    db.execute("""
        CREATE TEMP TABLE readings AS
            SELECT '2024-03-04'::date AS day, '2024-03-04 00:00+00'::timestamptz + n * interval '1.5 s' AS at, value
            FROM unnest('{0,50,0}'::real[]) WITH ORDINALITY AS v (value, n);
        SET datestyle = 'SQL, DMY'; SET timezone = 'Asia/Kathmandu'
    """)
    assert len(peaks(db, flush=True)) == 1
    assert done_at(db) == {"2024-03-04": "2024-03-04 00:00:04.5+00"}
    db.execute("SET datestyle = 'SQL, MDY'; SET timezone = 'America/Lima'")
    assert peaks(db, flush=True) == []


SESSIONS = [
    "SET datestyle = 'SQL, DMY'; SET timezone = 'Asia/Kolkata'; SET extra_float_digits = -15;"
    "SET intervalstyle = sql_standard; SET bytea_output = escape",
    "SET datestyle = 'German, YMD'; SET timezone = 'America/Lima'; SET intervalstyle = iso_8601",
    "RESET ALL",
]


@pytest.mark.parametrize(
    ("key_type", "keys"),
    [
        ("float8", ["0.1", "0.10000000000000002", "NaN"]),
        ("date", ["2024-03-04", "2024-04-03", "0004-03-02 BC"]),
        ("timestamptz", ["2024-03-04 01:00+00", "1800-01-01 00:00+00"]),
        ("interval", ["-1 day +2 hours", "-1 day -2 hours"]),
        ("bytea", ["\\x00ff", "\\x"]),
    ],
)
def test_a_series_is_known_again_in_any_session(db, key_type, keys):
    db.execute(f"""
        CREATE TEMP TABLE series AS SELECT NULL::{key_type} AS sensor;
        CREATE TEMP TABLE readings (sensor {key_type}, at float8, value real);
        CREATE INDEX ON readings (sensor, at)
    """)
    db.execute(f"INSERT INTO series SELECT unnest(%s::text[])::{key_type}", [keys])
    for number, settings in enumerate(SESSIONS):
        times = [1e9 + (3 * number + it) / 7 for it in range(3)]
        db.execute(
            "INSERT INTO readings SELECT * FROM series, unnest(%s::float8[], %s::real[])",
            [times, PEAK],
        )
        db.execute(settings)
        found = [(float(start), float(end)) for *_, start, end in peaks(db, flush=True)]
        assert found == [(times[0], times[2])] * (len(keys) + 1)
    assert len(done_at(db)) == len(keys) + 1


def test_a_grid_that_is_finer_than_its_float_times(db):
    db.execute("CREATE TEMP TABLE readings (at real PRIMARY KEY, value real)")
    alerts = []
    for time in range(2**25, 2**25 + 40, 4):
        db.execute("INSERT INTO readings VALUES (%s, 7)", [time])
        alerts += watch(db, [7, 7, 7, 7, 7], 0, "none", step="1")
    assert len(alerts + watch(db, [7, 7, 7, 7, 7], 0, "none", step="1", flush=True)) == 37 // 3


@pytest.mark.parametrize("is_indexed", [True, False])
@pytest.mark.parametrize(
    ("columns", "values", "keys"),
    [
        ("", [""], [None]),
        ("sensor integer,", ["10,", "9,", "-1,"], ["-1", "10", "9"]),
        ("sensor varchar(9),", ["'',", "'it''s; --',"], ["", "it's; --"]),
        ("sensor integer[],", ["'{1,NULL}'::integer[],", "'{2}'::integer[],"], ["{1,NULL}", "{2}"]),
        ("site text COLLATE \"POSIX\", sensor information_schema.cardinal_number,", ["'a b', 2,", "'a b', 1,", "'c', 1,"], ['("a b",1)', '("a b",2)', "(c,1)"]),
    ],
)  # fmt: skip
def test_kinds_of_key(db, columns, values, keys, is_indexed):
    names = "".join(f"{it.split()[0]}, " for it in columns.split(",")[:-1])
    primary_key = f"{names} at" if is_indexed else f"at, {names}".rstrip(", ")
    is_indexed |= not columns
    db.execute(
        f"CREATE TEMP TABLE readings ({columns} at integer, value real, PRIMARY KEY ({primary_key}))"
    )
    for first in (0, 3):
        for key in values:
            db.execute(f"INSERT INTO readings SELECT {key} {first} + n, 50 * (n = 2)::integer FROM generate_series(1, 3) n")  # fmt: skip
        alerts = [(key, 0, str(first + 1), str(first + 3)) for key in keys]
        if first > 0 and columns and "[]" not in columns:
            assert peaks(db, flush=True, keys=[keys[1], keys[1], None]) == [alerts.pop(1)]
        with reading_by(db, is_indexed):
            assert peaks(db, flush=True) == alerts
    assert done_at(db) == {key or "": "6" for key in keys}


@pytest.mark.parametrize("index", ["sensor, at", "value"])
def test_a_key_that_changes_its_spelling_keeps_its_progress(db, index):
    db.execute(f"CREATE TEMP TABLE readings (sensor numeric, at integer, value real); CREATE INDEX ON readings ({index})")  # fmt: skip
    add(db, PEAK, sensor=1)
    assert len(peaks(db, flush=True)) == 1
    db.execute("UPDATE readings SET sensor = 1.00")
    assert peaks(db, flush=True) == []
    assert done_at(db) == {"1": "3"}


def test_no_key_and_the_empty_key_cannot_share_a_row(db, readings):
    add(db, PEAK, sensor=None)
    add(db, PEAK, first=4, sensor="")
    for keys in (None, [""], ["", None]):
        with pytest.raises(psycopg.errors.DataException, match="would share a row"):
            peaks(db, keys=keys)
    assert peaks(db, keys=[""], since="4", flush=True) == [("", 0, "4", "6")]


@pytest.mark.parametrize(
    ("definition", "detail"),
    [
        ("TABLE wrong (key text PRIMARY KEY)", 'no column "done_at"'),
        ("TABLE wrong (sensor text PRIMARY KEY, done_at text)", 'no column "key"'),
        ("TABLE wrong (key integer PRIMARY KEY, done_at text)", "integer, not text"),
        ("TABLE wrong (key text PRIMARY KEY, done_at timestamp)", "time zone, not text"),
        ("TABLE wrong (key text PRIMARY KEY, done_at text NOT NULL)", "does not allow NULL"),
        ("TABLE wrong (key text, done_at text)", "primary key"),
        ("TABLE wrong (key text, done_at text, n integer, PRIMARY KEY (key, n))", "primary key"),
        ("TABLE wrong (key text PRIMARY KEY DEFERRABLE, done_at text)", "DEFERRABLE"),
        ("TABLE wrong (key text PRIMARY KEY, done_at text, gpusdtw_state text)", "text, not jsonb"),
        ("VIEW wrong AS TABLE progress", "not a table"),
    ],
)
def test_a_progress_table_of_the_wrong_shape(db, definition, detail):
    db.execute(f"CREATE TEMP TABLE readings (at integer, value real); CREATE TEMP {definition}")
    with pytest.raises(psycopg.errors.WrongObjectType, match=detail) as error:
        peaks(db, progress="wrong")
    create = error.value.diag.message_hint.split(": ")[1]
    db.execute("DROP TABLE progress CASCADE")
    with db.transaction(force_rollback=True):
        db.execute(create)
        assert peaks(db) == []


def test_a_progress_table_may_have_more_columns_in_any_order(db, readings):
    db.execute(
        """CREATE TEMP TABLE "Odd one" (note text DEFAULT 'new', done_at text, key text PRIMARY KEY)"""
    )
    add(db, PEAK)
    assert len(peaks(db, progress='"Odd one"', flush=True)) == 1
    assert one_row(db, 'TABLE "Odd one"')[:3] == ("new", "3", "a")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ("INSERT INTO progress VALUES ('1', 'soon')", {}, '(?s)"soon".*progress with key "1"'),
        ("INSERT INTO progress VALUES ('one', '1')", {}, '(?s)"one".*progress with key "one"'),
        ("INSERT INTO progress VALUES ('1', 'Infinity')", {"step": "1"}, "no point on the grid"),
        ("INSERT INTO progress VALUES ('1', '1'), ('01', '2')", {}, "of the same series"),
        *(
            ("ALTER TABLE progress ADD gpusdtw_state jsonb;"
             f"INSERT INTO progress VALUES ('1', '1', '{state}')", {}, "(?s)Set it to NULL.*progress with key")
            for state in ["7", "[]", '{"open": {"a": 1}}', '{"open": [1]}', '{"open": [{"after": 1}]}']
        ),
        ("CREATE FUNCTION pg_temp.skip() RETURNS trigger AS 'BEGIN RETURN NULL; END' LANGUAGE plpgsql;"
         "CREATE TRIGGER skip BEFORE INSERT ON progress FOR EACH ROW EXECUTE FUNCTION pg_temp.skip()", {}, "did not take"),
        ("SET default_transaction_read_only = on", {}, "read-only transaction"),
        ("", {"normalization": "ZScore"}, "needs the whole series"),
        ("", {"normalization": "windows"}, "one of: none, sliding, window, shape"),
        ("", {"normalization": None, "width": 2}, "width applies only"),
        ("", {"max_distance": None}, "max_distance must not be NULL"),
        ("", {"max_distance": float("nan")}, "zero or more"),
        ("", {"progress": None}, "progress must not be NULL"),
        ("", {"radius": 1}, "radius applies only"),
        ("", {"normalization": "window", "width": 2}, "width applies only"),
        ("", {"origin": "0"}, "origin applies only"),
        ("", {"keys": ["one"]}, "keys, which is read as integer"),
        ("", {"query": [[1, 2], [3, 4]]}, "has 2 channels"),
        ("", {"query": []}, "is empty"),
    ],
)  # fmt: skip
def test_bad_input(db, change, options, message):
    db.execute("CREATE TEMP TABLE readings (sensor integer, at float8, value real); CREATE INDEX ON readings (sensor, at)")  # fmt: skip
    add(db, PEAK, sensor=1)
    db.execute(change)
    with pytest.raises(psycopg.Error, match=message):
        watch(db, **{"query": PEAK, "max_distance": 5, "normalization": "none", **options})


def test_a_null_query_or_source_changes_nothing(db, readings):
    add(db, PEAK)
    assert peaks(db, source=None, flush=True) == []
    statement = "SELECT * FROM sdtw_watch(NULL, 'readings', 'value', 'at', 'progress', 5, 'none', flush => true)"
    assert db.execute(statement).fetchall() == []
    assert done_at(db) == {}


SENSORS = 5
HISTORY = 1000
PARTITIONS = """
    PARTITION BY RANGE (at);
    CREATE TEMP TABLE early PARTITION OF stored FOR VALUES FROM (MINVALUE) TO (500);
    CREATE TEMP TABLE late PARTITION OF stored DEFAULT
"""

BY_SENSOR = """
    PARTITION BY HASH (sensor);
    CREATE TEMP TABLE early PARTITION OF stored FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TEMP TABLE late PARTITION OF stored FOR VALUES WITH (MODULUS 2, REMAINDER 1)
"""


def add_level_rows(db, sensors, first, last, value=99):
    db.execute(f"""
        INSERT INTO stored SELECT sensor, at, {value}
        FROM generate_series({first}, {last}) AS at, unnest('{set(sensors)}'::integer[]) AS sensor
    """)


def count_reads(db, **options):
    with db.transaction():
        before = rows_read(db, "stored|early|late")
        watch(db, PEAK, 0.1, **options)
        return rows_read(db, "stored|early|late") - before


@pytest.mark.parametrize(
    ("storage", "index", "options"),
    [
        ("", "sensor, at", {"normalization": "none"}),
        ("", "sensor, at DESC", {"normalization": "window", "step": "1"}),
        ("", "sensor, at", {"normalization": "sliding", "keys": ["0", "1", "2", "3", "4", "77"]}),
        (PARTITIONS, "sensor, at", {"normalization": "sliding", "step": "1", "until": "9999"}),
        (BY_SENSOR, "sensor, at", {"normalization": "window"}),
    ],
    ids=["table", "descending", "keys", "by time", "by sensor"],
)
def test_a_call_reads_only_the_new_rows_and_the_overlap(db, storage, index, options):
    db.execute(f"""
        CREATE TEMP TABLE stored (sensor integer NOT NULL, at integer, value real) {storage};
        CREATE INDEX ON stored (at);
        CREATE INDEX ON stored ({index});
        CREATE TEMP VIEW readings AS SELECT sensor, at, 2 * value AS value FROM stored WHERE at > 0
    """)
    add_level_rows(db, range(SENSORS), 1, 100)
    add_level_rows(db, range(1, SENSORS), 101, HISTORY)
    db.execute("ANALYZE stored")
    assert count_reads(db, **options) >= (SENSORS - 1) * HISTORY

    # Sensor 0 has long been silent, and 77 is new.
    add_level_rows(db, [*range(1, SENSORS), 77], HISTORY + 1, HISTORY + 20)
    overlap = 12 + 15 * ("step" not in options)  # the default gap judges by 15 earlier steps
    assert SENSORS * 20 <= count_reads(db, **options) <= (SENSORS + 1) * (20 + overlap)
    assert int(done_at(db)["77"]) > HISTORY


def test_a_sensor_that_sends_only_nulls_is_not_read_again(db):
    db.execute("""
        CREATE TEMP TABLE stored (sensor integer, at integer, value real, PRIMARY KEY (sensor, at));
        CREATE TEMP VIEW readings AS TABLE stored;
        INSERT INTO stored VALUES (1, 1, 0), (1, 2, 50), (1, 3, 0)
    """)
    add_level_rows(db, [1, 2], 4, HISTORY, "NULL")
    assert peaks(db, step="1") == [("1", 0, "1", "3")]
    assert count_reads(db, normalization="none", step="1") < 10


def test_without_an_index_a_call_reads_the_table_once_and_says_so(db, notices):
    db.execute("""
        CREATE TEMP TABLE stored (sensor integer, at integer, value real);
        CREATE TEMP VIEW readings AS TABLE stored;
        INSERT INTO progress SELECT n, 1000 FROM generate_series(0, 99) n
    """)
    add_level_rows(db, range(100), 1, 1000)
    assert count_reads(db, normalization="none") == 100_000
    ((severity, message, more),) = notices
    assert (severity, "100000 rows" in message, "(sensor, at)" in more) == ("NOTICE", True, True)
