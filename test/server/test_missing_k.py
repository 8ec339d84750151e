"""A search with no k, whose SELECT chooses among all its matches."""

import pytest
from plans import FUNCTION, find_node, outcome

from bench.tables import last_search

# Series n has 30 peaks, and peak p of it is at the distance 20 p + n from the query.
SERIES, PEAKS = 20, 30
ARRAYS = "sdtw_search('{0,50,0}', 'ridges', normalization => 'none'%s)"
READINGS = "sdtw_search_samples('{0,50,0}', 'ridge_readings', 'value', 'at', 'id', normalization => 'none'%s)"


def distances(db, statement):
    rows = outcome(db, statement)
    return rows if isinstance(rows, str) else [row[0] for row in rows]


@pytest.fixture(scope="module", autouse=True)
def tables(cluster):
    """Gaps keep the peaks apart."""
    with cluster.connect() as db:
        db.execute(f"""
            CREATE TABLE ridge_readings AS
                SELECT id, p * 4 + i AS at, (ARRAY[0, 50 + p * {SERIES} + id, 0, NULL])[i]::real AS value
                FROM generate_series(0, {SERIES - 1}) id, generate_series(0, {PEAKS - 1}) p,
                    generate_series(1, 4) i;
            CREATE TABLE ridges (id integer PRIMARY KEY, samples real[]);
            INSERT INTO ridges SELECT id, array_agg(value ORDER BY at) FROM ridge_readings GROUP BY id;
            CREATE TABLE summits AS SELECT id, ARRAY[0, 50 + id, 0] AS samples FROM generate_series(0, 599) id;
            CREATE FUNCTION page_size() RETURNS integer LANGUAGE plpgsql AS 'BEGIN RETURN 200; END';
            ANALYZE ridges, summits
        """)


WHOLE = "dtw_search('{0,50,0}', 'summits')"
EVEN = "key::integer % 2 = 0"


@pytest.fixture(params=["on", "off"])
def either(cluster, request):
    with cluster.connect("cpu", **{"gpusdtw.enable_nodes": request.param}) as db:
        yield db


STATEMENTS = {
    f"{WHOLE}": range(10),
    f"{WHOLE} LIMIT 50": range(50),
    f"{WHOLE} LIMIT ALL": range(600),
    f"{WHOLE} ORDER BY distance LIMIT 5 OFFSET 20": range(20, 25),
    f"{WHOLE} WITH ORDINALITY ORDER BY ordinality LIMIT 15": range(15),
    f"{WHOLE} ORDER BY distance LIMIT page_size()": range(200),
    f"{WHOLE} ORDER BY distance DESC LIMIT 50": range(9, -1, -1),
    f"{WHOLE} WHERE distance < 30": range(30),
    f"{WHOLE} WHERE distance < 30 ORDER BY distance DESC LIMIT 2": [29, 28],
    f"{WHOLE} WHERE (distance < 30) IS TRUE": range(30),
    f"{WHOLE} WHERE distance IN {tuple(range(0, 600, 40))}": range(0, 600, 40),
    f"{WHOLE} WHERE distance < ANY (ARRAY(SELECT id FROM ridges))": range(19),
    f"{WHOLE} WHERE distance > ALL ('{{5,30}}')": range(31, 41),
    f"{WHOLE} WHERE key = ANY ('{{{{21,22}},{{23,24}}}}') OR key = '77'": [21, 22, 23, 24, 77],
    f"{WHOLE} WHERE distance > 30": range(31, 41),
    f"{WHOLE} WHERE key = '77'": [77],
    f"{WHOLE} WHERE key LIKE '%00' LIMIT 50": range(100, 600, 100),
    f"{WHOLE} WHERE key IN (SELECT id::text FROM summits WHERE id > 500)": range(501, 511),
    "dtw_search('{0,50,0}', 'summits', NULL, max_distance => NULL) LIMIT 50": range(50),
    "dtw_search('{0,50,0}', 'summits', (SELECT 12)) WHERE distance > 5 LIMIT 50": range(6, 12),
    "dtw_search('{0,50,0}', 'summits', max_distance => (SELECT 12)) LIMIT 50": range(13),
    # Nothing outside its own SELECT reaches in.
    f"{WHOLE}, (SELECT 1) s LIMIT 50": range(10),
    f"(SELECT * FROM {WHOLE}) s LIMIT 50": range(10),
    f"(SELECT * FROM {WHOLE}) s WHERE distance < 30 AND {EVEN}": range(0, 10, 2),
    f"(SELECT * FROM {WHOLE} ORDER BY distance) s WHERE {EVEN}": range(0, 10, 2),
    f"(SELECT * FROM {WHOLE} WHERE {EVEN}) s WHERE distance > 11": range(12, 20, 2),
    f"(SELECT *, (SELECT key) AS name FROM {WHOLE} ORDER BY 2) s WHERE name LIKE '1%'": [1],
    f"(SELECT key FROM {WHOLE} ORDER BY 1) a JOIN (SELECT key, distance FROM {WHOLE} WHERE {EVEN} ORDER BY 1) b"
    " USING (key) WHERE a.key::integer % 2 = 0 ORDER BY 1": range(0, 10, 2),
    f"((SELECT * FROM {WHOLE} WHERE {EVEN}) UNION (SELECT * FROM {WHOLE})) s WHERE distance > 8"
    " ORDER BY 1": [9, 10, 12, 14, 16, 18],
    # An EXISTS is a SELECT too, however the planner runs it.
    **{
        f"(SELECT id AS distance FROM summits WHERE id % 200 = 199) s WHERE {test} ORDER BY 1": rows
        for exists in [
            f"EXISTS (SELECT FROM {WHOLE} WHERE key = s.distance::text AND distance < 400)"
        ]
        for test, rows in [
            (exists, [199, 399]),
            (f"NOT {exists}", [599]),
            (f"(distance < 0 OR {exists})", [199, 399]),
        ]
    },
    f"(SELECT id AS distance FROM summits) s WHERE distance < 0 OR EXISTS"
    f" (SELECT FROM {WHOLE} m WHERE m.distance = s.distance + 0.0) ORDER BY 1": range(600),
    f"(SELECT id AS distance FROM summits) s WHERE EXISTS (SELECT FROM {WHOLE} WHERE key = s.distance::text"
    " AND key IN (SELECT (id * 100)::text FROM ridges) AND s.distance IN (SELECT 300 UNION SELECT 400))"
    " ORDER BY 1": [300, 400],
    f"(SELECT id AS distance FROM summits) s WHERE distance IN (SELECT distance FROM {WHOLE})"
    " ORDER BY 1": range(10),
}


def test_the_select_chooses(either):
    for rest, expected in STATEMENTS.items():
        assert distances(either, f"SELECT distance FROM {rest}") == list(expected), rest


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        (f"{WHOLE} LIMIT 50", range(50)),
        (
            f"(SELECT * FROM {WHOLE} WHERE {EVEN} ORDER BY 2) s WHERE distance > 11",
            [12, 14, 16, 18],
        ),
    ],
)
def test_before_the_library_is_loaded(cluster, rest, expected):
    with cluster.connect() as db:
        assert distances(db, f"SELECT distance FROM {rest}") == list(expected)


@pytest.mark.parametrize("call", [ARRAYS, READINGS], ids=["arrays", "readings"])
def test_subsequences(db, call):
    """Worse matches than the peaks are at a distance of 50 or more."""
    select = f"SELECT distance FROM {call % ''}"
    assert distances(db, f"{select} LIMIT 45") == list(range(45))
    assert distances(db, f"{select} WHERE distance < 30") == list(range(30))
    found = distances(db, f"{select} WHERE key = '7'")
    assert (len(found), found[:3], last_search(db)["rows"]) == (10, [7, 27, 47], 1)
    assert distances(db, f"{select} WHERE key IN ('7', '9') AND distance < 30") == [7, 9, 27, 29]


def test_a_condition_narrows_the_argument_keys(cpu):
    select = "SELECT distance FROM " + READINGS % ", keys => '{1,2}'"
    assert distances(cpu, f"{select} WHERE key IN ('2', '3') LIMIT 2") == [2, 22]
    assert distances(cpu, f"{select} WHERE key = '3'") == []


@pytest.mark.parametrize("mode", ["force_custom_plan", "force_generic_plan"])
def test_prepared_statements(either, mode):
    either.execute(f"""
        SET plan_cache_mode = {mode};
        PREPARE page (integer, integer) AS
            SELECT distance FROM dtw_search('{{0,50,0}}', 'summits', $1) LIMIT $2;
        PREPARE choice (float8, text) AS SELECT distance FROM {WHOLE}
            WHERE ($1 IS NULL OR distance < $1) AND CASE WHEN $2 IS NULL THEN true ELSE key = $2 END
    """)
    for call, count in [("NULL, 50", 50), ("NULL, 3", 3), ("20, 50", 20), ("NULL, NULL", 600)]:
        assert distances(either, f"EXECUTE page({call})") == list(range(count))
    assert distances(either, "EXECUTE choice(30, NULL)") == list(range(30))
    assert distances(either, "EXECUTE choice(NULL, NULL)") == list(range(10))
    assert distances(either, "EXECUTE choice(NULL, '77')") == [77]


def test_functions_and_views(either):
    with either.transaction(force_rollback=True):
        either.execute(f"""
            CREATE VIEW even WITH (security_barrier) AS SELECT * FROM {WHOLE} WHERE {EVEN};
            CREATE FUNCTION inlined(most float8) RETURNS SETOF float8 STABLE LANGUAGE sql
                AS $$ SELECT distance FROM {WHOLE} WHERE distance >= most ORDER BY 1 $$;
            CREATE FUNCTION procedural(n integer) RETURNS SETOF float8 LANGUAGE plpgsql AS $$
                DECLARE d float8;
                BEGIN FOR d IN SELECT distance FROM {WHOLE} LIMIT n LOOP RETURN NEXT d; END LOOP; END $$;
            CREATE TABLE kept (distance float8);
            INSERT INTO kept SELECT distance FROM {WHOLE} WHERE distance < 30
        """)
        assert distances(either, "SELECT distance FROM even WHERE key > '4'") == [6, 8]
        assert distances(either, "SELECT d FROM inlined(20) d WHERE d > 27") == [28, 29]
        counts = "SELECT (SELECT count(*) FROM procedural(n)) FROM generate_series(5, 45, 5) n"
        assert distances(either, counts) == list(range(5, 50, 5))
        assert distances(either, "TABLE kept") == list(range(30))


def test_a_function_with_settings_of_its_own(cpu):
    with cpu.transaction(force_rollback=True):
        cpu.execute("ALTER FUNCTION dtw_search SET work_mem = '1MB' SECURITY DEFINER")
        statement = f"SELECT distance FROM {WHOLE} WHERE key LIKE '%0' LIMIT 30"
        assert distances(cpu, statement) == list(range(0, 300, 10))
        assert "source => 'summits'" in find_node(cpu, statement, FUNCTION)["Options"]


def test_a_cursor_searches_further_in_its_own_snapshot(cpu):
    with cpu.transaction(force_rollback=True):
        cpu.execute(f"""
            DECLARE found CURSOR FOR SELECT distance FROM {WHOLE} WHERE key LIKE '%0' AND key <> '0'
        """)
        assert distances(cpu, "FETCH 2 FROM found") == [10, 20]
        cpu.execute("DELETE FROM summits")
        assert distances(cpu, "FETCH BACKWARD 1 FROM found") == [10]
        assert distances(cpu, "FETCH ALL FROM found") == list(range(20, 110, 10))
        assert distances(cpu, "FETCH BACKWARD 3 FROM found") == [100, 90, 80]
        assert distances(cpu, "FETCH ALL FROM found") == [90, 100]


def test_volatile_expressions_are_evaluated_once(cpu):
    """The condition runs once for each match, and the argument once for all the searches."""
    cpu.execute("CREATE TEMP SEQUENCE tests; CREATE TEMP SEQUENCE calls START 50")
    call = "dtw_search(ARRAY[0, nextval('calls'), 0], 'summits')"
    statement = f"SELECT distance FROM {call} WHERE nextval('tests') % 30 = 0"
    assert distances(cpu, statement) == list(range(29, 300, 30))
    assert outcome(cpu, "SELECT currval('tests'), currval('calls')") == [(300, 50)]


@pytest.mark.parametrize("device", ["cpu"])
def test_a_further_search_repeats_no_warning(db, notices):
    db.execute("CREATE TEMP VIEW holed AS TABLE summits UNION ALL SELECT -1, '{0,NULL,0}'")
    statement = "SELECT distance FROM dtw_search('{0,50,0}', 'holed') WHERE distance > 590"
    assert distances(db, statement) == list(range(591, 600))
    assert [message for _, message, _ in notices] == ["1 series is left out, because it has a gap"]
    assert find_node(db, statement, FUNCTION, "ANALYZE,")["Rows Searched"] > 600


def test_a_hidden_row_reaches_no_condition(cpu):
    with cpu.transaction(force_rollback=True):
        cpu.execute("""
            ALTER TABLE summits ENABLE ROW LEVEL SECURITY;
            CREATE POLICY odd ON summits USING (id % 2 = 1);
            SET ROLE pg_read_all_data
        """)
        select = f"SELECT distance FROM {WHOLE} WHERE"
        assert distances(cpu, f"{select} 1 / (key::integer % 2) = 1") == list(range(1, 20, 2))
        assert distances(cpu, f"{select} key IN ('76', '77')") == [77]


@pytest.mark.parametrize(
    ("columns", "value", "key", "rows_read"),
    [
        ("a smallint", "id", "7", 1),
        ("a text", "'it''s {' || id || '\\'", "it''s {7\\", 1),
        ("a character(3)", "id", "7  ", 1),
        ("a numeric(4, 1)", "id", "7.0", 1),
        ("a timestamptz", "to_timestamp(id)", "1970-01-01 00:00:07+00", 1),
        ("a uuid", "md5(id::text)::uuid", "8f14e45f-ceea-167a-5a36-dedd4bea2543", 1),
        ("a text, b integer", "'x y', id", '("x y",7)', 1),
        ("a integer[]", "ARRAY[id]", "{7}", 20),
    ],
)
def test_keys_of_any_type(cpu, columns, value, key, rows_read):
    names = ", ".join(column.split()[0] for column in columns.replace("4, 1", "").split(","))
    cpu.execute(f"""
        SET timezone = 'Asia/Tokyo'; SET datestyle = 'German';
        CREATE TEMP TABLE keyed ({columns}, samples real[], PRIMARY KEY ({names}));
        INSERT INTO keyed SELECT {value}, samples FROM summits WHERE id < 20
    """)
    select = "SELECT distance FROM dtw_search('{0,50,0}', 'keyed', series_column => 'samples')"
    assert distances(cpu, f"{select} WHERE key IN ('{key}', 'no key', '99999')") == [7]
    assert last_search(cpu)["rows"] == rows_read


def test_an_integer_may_have_several_texts(cpu):
    cpu.execute("CREATE TEMP VIEW padded AS SELECT '0' || id AS id, samples FROM summits")
    for source, rows_read in [("summits", 1), ("padded", 600)]:
        select = f"SELECT distance FROM dtw_search('{{0,50,0}}', '{source}')"
        assert distances(cpu, f"{select} WHERE key::integer = 77") == [77]
        assert last_search(cpu)["rows"] == rows_read


@pytest.mark.parametrize(
    ("rest", "expected", "most_rows"),
    [
        ("WHERE key = x::text", lambda x: [x], 30),
        ("WHERE distance < x * 10", lambda x: range(x * 10), 3 * 600),
        ("LIMIT x * 10", lambda x: range(x * 10), 4 * 600),
    ],
)
def test_rescans(cpu, rest, expected, most_rows):
    statement = f"SELECT ARRAY(SELECT distance FROM {WHOLE} {rest}) FROM generate_series(1, 30) x"
    assert distances(cpu, statement) == [list(expected(x)) for x in range(1, 31)]
    assert find_node(cpu, statement, FUNCTION, "ANALYZE,")["Rows Searched"] <= most_rows
