"""The planner's nodes: when they are used, and the ways in which a plan can be run."""

import psycopg
import pytest
from calls import with_peak
from cluster import EMULATOR, Cluster
from plans import find_node, outcome, plain_outcome, plan_nodes, without_nodes

from bench.tables import create_table, last_search, one_row

# Row n is at the distance n from the peak, both as a whole and at positions 1 to 3.
MATCH = "sdtw_match('{0,50,0}', e.samples, k => 1, normalization => 'none') m"
MATCHES = f"SELECT e.id, m.distance FROM {{}} e, {MATCH.replace('{', '{{').replace('}', '}}')}"
NEAREST = "SELECT id, samples <~~> '{{0,50,0}}' FROM {} e"
both_statements = pytest.mark.parametrize("select", [MATCHES, NEAREST], ids=["matches", "nearest"])


def first(count, start=0):
    return [(n, n) for n in range(start, start + count)]


@pytest.fixture(scope="module", autouse=True)
def tables(cluster):
    with cluster.connect() as db:
        db.execute("""
            CREATE TABLE peaks (id integer PRIMARY KEY, samples real[]);
            INSERT INTO peaks SELECT n, ARRAY[0, 50 + n, 0] FROM generate_series(39, 0, -1) n;
            CREATE TABLE ranged_peaks (LIKE peaks) PARTITION BY RANGE (id);
            CREATE TABLE low_peaks PARTITION OF ranged_peaks FOR VALUES FROM (0) TO (20);
            CREATE TABLE high_peaks PARTITION OF ranged_peaks FOR VALUES FROM (20) TO (40);
            INSERT INTO ranged_peaks TABLE peaks;
            ANALYZE peaks, ranged_peaks
        """)


@both_statements
@pytest.mark.parametrize("table", ["peaks", "ranged_peaks"])
def test_first_statement_of_a_connection(cluster, select, table):
    statement = select.format(table) + " ORDER BY 2 LIMIT 3"
    with cluster.connect() as db:
        assert find_node(db, statement)["Bound"] == ["nearest 3"]
    with cluster.connect() as db:
        assert outcome(db, statement) == first(3)
        assert last_search(db)["rows"] == 40
        with without_nodes(db):
            assert find_node(db, statement) is None


def test_generic_plans(db):
    db.execute("""
        SET plan_cache_mode = force_generic_plan;
        PREPARE matches (float8[], float8, bigint, integer) AS
            SELECT e.id, m.distance FROM ranged_peaks e, sdtw_match($1, e.samples, 1, 'none') m
            WHERE m.distance <= $2 AND e.id >= $4 ORDER BY 2 LIMIT $3;
        PREPARE nearest (float8[], float8, bigint, integer) AS
            SELECT id, $1 <~~> samples FROM ranged_peaks WHERE id >= $4 ORDER BY 2 LIMIT $3
    """)
    for name in ("matches", "nearest"):
        assert outcome(db, f"EXECUTE {name}('{{0,50,0}}', 99, 2, 0)") == first(2)
        assert outcome(db, f"EXECUTE {name}('{{0,50,0}}', 99, NULL, 25)") == first(15, 25)
        assert outcome(db, f"EXECUTE {name}('{{0,57,0}}', 99, 1, 0)") == [(7, 0)]
        pruned = f"EXECUTE {name}('{{0,50,0}}', 99, 2, 25)"
        assert find_node(db, pruned)["Bound"][0] == "nearest $3"
        assert find_node(db, pruned, "Append")["Subplans Removed"] == 1
    assert outcome(db, "EXECUTE matches('{0,50,0}', 4, 30, 0)") == first(5)


@both_statements
@pytest.mark.parametrize("kind", ["NO SCROLL CURSOR", "SCROLL CURSOR", "CURSOR WITH HOLD"])
def test_cursors(db, select, kind):
    declare = f"DECLARE found {kind} FOR {select.format('peaks')} ORDER BY 2 LIMIT 9"
    assert find_node(db, declare) is not None
    with db.transaction():
        db.execute(declare)
        assert outcome(db, "FETCH 2 FROM found") == first(2)
        assert outcome(db, select.format("high_peaks") + " ORDER BY 2 LIMIT 1") == first(1, 20)
        assert outcome(db, "FETCH 2 FROM found") == first(2, 2)
        if kind.startswith("SCROLL"):
            assert outcome(db, "FETCH ABSOLUTE 2 FROM found") == first(1, 1)
    if "HOLD" in kind:
        assert outcome(db, "FETCH ALL FROM found") == first(5, 4)


def test_a_cursor_without_an_order(cpu):
    declare = f"DECLARE found SCROLL CURSOR FOR {MATCHES.format('peaks')} WHERE m.distance < 3"
    assert find_node(cpu, declare)["Bound"] == ["distance < 3"]
    with cpu.transaction():
        cpu.execute(declare)
        assert [outcome(cpu, "FETCH found")[0] for _ in range(3)] == first(3)[::-1]
        assert outcome(cpu, "FETCH BACKWARD 2 FROM found") == first(2, 1)


@pytest.mark.parametrize(
    "inner",
    [
        "SELECT id FROM peaks, sdtw_match(ARRAY[0, 50 + n, 0], samples, 1, 'none') WHERE id >= n ORDER BY distance LIMIT n",
        "SELECT id FROM peaks WHERE id >= n ORDER BY samples <~~> '{0,50,0}' LIMIT n",
        "SELECT key::integer FROM sdtw_search('{0,50,0}', 'peaks', 30, normalization => 'none', per_row => 1) OFFSET n LIMIT n",
        "SELECT key::integer FROM dtw_search('{0,50,0}', 'peaks', 30) WHERE distance >= n AND distance < 2 * n",
        "SELECT key::integer FROM dtw_search(ARRAY[0, 50 + n, 0], 'peaks', 30) WHERE key::integer >= n LIMIT n",
    ],
)
def test_subqueries_that_are_run_again(db, inner):
    statement = f"SELECT ARRAY({inner}) FROM unnest('{{1,4,4,2}}'::integer[]) n"
    assert find_node(db, statement, "Custom Scan") is not None
    assert outcome(db, statement) == [(list(range(n, 2 * n)),) for n in (1, 4, 4, 2)]


def test_a_cursor_on_a_function_still_goes_backward(cpu):
    """It does so without SCROLL, and from a temporary file."""
    cpu.execute("""
        SET work_mem = '64kB';
        CREATE TEMP TABLE ramp AS SELECT n AS id, ARRAY[n] AS samples FROM generate_series(1, 3000) n
    """)
    select = "SELECT distance, ordinality FROM dtw_search('{0}', 'ramp', 9999) WITH ORDINALITY"
    assert outcome(cpu, select + " ORDER BY 1, 2 LIMIT 2900") == first(2900, 1)
    with cpu.transaction():
        cpu.execute(f"DECLARE found CURSOR FOR {select}; MOVE ALL IN found")
        assert outcome(cpu, "FETCH BACKWARD 2 FROM found") == [(3000, 3000), (2999, 2999)]
        assert outcome(cpu, "FETCH BACKWARD ALL FROM found") == first(2998, 1)[::-1]
        assert outcome(cpu, "FETCH found") == [(1, 1)]


def test_a_function_is_called_once_for_all_rescans(cpu):
    statement = """
        SELECT (SELECT distance FROM dtw_search('{0,50,0}', 'peaks', 30) WHERE key = n::text)
        FROM generate_series(1, 5) n"""
    node = find_node(cpu, statement, "Custom Scan", "ANALYZE,")
    assert (node["Actual Loops"], node["Rows Searched"]) == (5, 40)


@pytest.mark.parametrize(
    "statement",
    [
        MATCHES.format("peaks") + " ORDER BY 2 LIMIT 3 FOR UPDATE OF e",
        NEAREST.format("peaks") + " ORDER BY 2 LIMIT 3 FOR SHARE",
        MATCHES.format("peaks") + " LIMIT 3",
        MATCHES.format("peaks") + " ORDER BY e.id LIMIT 3",
        MATCHES.format("peaks") + " WHERE m.distance < random()",
        MATCHES.format("peaks") + ", generate_series(1, 500) n WHERE n + e.id > m.end_pos",
        NEAREST.format("peaks") + " ORDER BY 2 DESC LIMIT 3",
        NEAREST.format("peaks") + " ORDER BY 2 LIMIT random() * 3",
        "SELECT * FROM peaks, sdtw_match(ARRAY[random()], samples) ORDER BY distance LIMIT 3",
        "SELECT * FROM peaks, sdtw_match(samples[:2], samples) ORDER BY distance LIMIT 3",
        "SELECT * FROM peaks ORDER BY samples <~~> ARRAY[id] LIMIT 3",
        f"UPDATE peaks SET id = 1 FROM peaks e, {MATCH} WHERE e.id = peaks.id AND distance < 0",
    ],
)
def test_statements_that_are_left_alone(cpu, statement):
    assert find_node(cpu, statement) is None


def test_an_index_on_the_distance_is_still_used(cpu):
    with cpu.transaction(force_rollback=True):
        cpu.execute("CREATE INDEX ON peaks ((samples <~~> '{0,50,0}'))")
        nodes = plan_nodes(cpu, NEAREST.format("peaks") + " ORDER BY 2 LIMIT 3")
        assert [node["Node Type"] for node in nodes] == ["Limit", "Index Scan"]


@pytest.mark.parametrize(
    "bad", ["{{{1}}}", "{{1,2},{3,4}}", "{1,2e20}", "{1,1e300}", "{NaN,2e20}", "{}", "{1e-30}"]
)
def test_a_bad_row_has_the_same_outcome(db, bad):
    db.execute(f"""
        CREATE TEMP TABLE mixed AS SELECT id, samples::float8[] FROM peaks WHERE id < 3;
        INSERT INTO mixed VALUES (9, '{bad}')
    """)
    reverse = "SELECT id, dtw_distance('{{0,50,0}}', samples) FROM {} e"
    for select in (MATCHES, NEAREST, reverse):
        statement = select.format("mixed") + " ORDER BY 2 LIMIT 9"
        assert find_node(db, statement) is not None
        assert outcome(db, statement) == plain_outcome(db, statement)
        assert outcome(db, select.format("mixed") + " WHERE id < 9 ORDER BY 2 LIMIT 9") == first(3)


@pytest.mark.parametrize(
    ("function", "statement"),
    [
        ("sdtw_match", MATCHES.format("peaks")),
        ("dtw_operator", NEAREST.format("peaks") + " ORDER BY 2 LIMIT 1"),
        ("dtw_search", "SELECT * FROM dtw_search('{1}', 'peaks')"),
    ],
)
def test_the_privilege_to_execute(cpu, function, statement):
    with cpu.transaction(force_rollback=True):
        cpu.execute(f"REVOKE ALL ON FUNCTION {function} FROM PUBLIC; SET ROLE pg_read_all_data")
        assert outcome(cpu, statement) == f"42501 permission denied for function {function}"


@both_statements
def test_every_tie_reaches_a_second_sort_key(db, select):
    db.execute("""
        CREATE TEMP TABLE twins AS
            SELECT n AS id, ARRAY[0, 50 + n % 3, 0] AS samples FROM generate_series(1, 300) n
    """)
    select = select.format("twins")
    assert outcome(db, select + " ORDER BY 2, 1 DESC LIMIT 2") == [(300, 0), (297, 0)]
    assert len(outcome(db, select + " ORDER BY 2 FETCH FIRST 101 ROWS WITH TIES")) == 200


@both_statements
def test_wide_rows_spill_and_are_not_all_held(cpu, select):
    """The rows have 90 MB in all, which is more than a search holds at once."""
    cpu.execute("SET work_mem = '64kB'")
    wide = (
        "(SELECT *, repeat(id::text, 100000) AS wide FROM peaks, generate_series(1, 13) OFFSET 0)"
    )
    select = select.format(wide).replace(" FROM", ", wide = repeat(e.id::text, 100000) FROM", 1)
    found = outcome(cpu, select + " ORDER BY 2 LIMIT 500")
    assert found == [(n // 13, n // 13, True) for n in range(500)]


LONG_ROWS = 20


@pytest.fixture(scope="module")
def long_rows(cluster):
    """Two tables of over 16 MB: one has a heap of one page, and the other has no TOAST data."""
    with cluster.connect() as db:
        create_table(db, "few", ((n, with_peak(250_000, 1, 50 + n)) for n in range(LONG_ROWS)))
        db.execute("""
            ALTER TABLE few ADD number integer;
            UPDATE few SET number = id::integer;
            CREATE VIEW long_peaks AS SELECT number AS id, samples FROM few;
            CREATE TABLE many_peaks AS
                SELECT n AS id, ARRAY[0, 50 + n, 0]::real[] AS samples, repeat('x', 1800) AS filler
                FROM generate_series(0, 9999) n;
            ANALYZE few, many_peaks
        """)


@pytest.mark.parametrize(
    ("select", "table", "rows"),
    [
        (MATCHES, "long_peaks", LONG_ROWS),
        (MATCHES, "many_peaks", 10000),
        (NEAREST, "many_peaks", 10000),
    ],
)
def test_parallel_readers(cpu, long_rows, select, table, rows):
    statement = select.format(table) + " ORDER BY 2 LIMIT 5"
    assert find_node(cpu, statement)["Parallel Aware"]
    for setting in ["parallel_leader_participation = on", "parallel_leader_participation = off"]:
        cpu.execute(f"SET {setting}")
        assert outcome(cpu, statement) == first(5)
        assert last_search(cpu)["rows"] == rows
    cpu.execute(f"PREPARE planned AS {statement}")
    assert find_node(cpu, "EXECUTE planned", "Gather", "ANALYZE,")["Workers Launched"] > 0
    cpu.execute("SET gpusdtw.max_cores = 1")
    assert find_node(cpu, "EXECUTE planned", "Gather", "ANALYZE,")["Workers Launched"] == 0
    assert outcome(cpu, "EXECUTE planned") == first(5)
    assert find_node(cpu, statement, "Gather") is None


def test_parallel_readers_that_are_run_again(cpu, long_rows):
    cpu.execute("SET enable_material = off; SET enable_memoize = off")
    inner = MATCHES.format("long_peaks") + " WHERE m.distance < 2 OFFSET 0"
    statement = f"SELECT n, id FROM generate_series(1, 3) n LEFT JOIN ({inner}) s ON id < n"
    assert find_node(cpu, statement, "Gather", "ANALYZE,")["Actual Loops"] == 3
    assert sorted(outcome(cpu, statement)) == [(1, 0), (2, 0), (2, 1), (3, 0), (3, 1)]


def test_a_cached_table_is_read_without_workers(gpu, long_rows):
    statement = MATCHES.format("long_peaks") + " ORDER BY 2 LIMIT 5"
    gpu.execute("VACUUM FULL few")
    assert find_node(gpu, statement, "Gather", "ANALYZE,")["Workers Launched"] > 0
    gather, node, _ = plan_nodes(gpu, statement, "ANALYZE,")[2:]
    assert (gather["Workers Launched"], node["Cache Hits"]) == (0, LONG_ROWS)
    assert outcome(gpu, statement) == first(5)


def test_an_error_in_a_worker(cpu, long_rows):
    cpu.execute("SET parallel_leader_participation = off")
    statement = MATCHES.format("long_peaks").replace("{0,50,0}", "{{1},{2}}")
    with pytest.raises(psycopg.errors.ArraySubscriptError, match="but the query has 2"):
        cpu.execute(statement)


@pytest.mark.long
def test_beside_other_extensions():
    """pgvector joins in where it is installed."""
    preloaded = "shared_preload_libraries = 'pg_stat_statements, auto_explain'"
    explaining = "auto_explain.log_min_duration = 0\nauto_explain.log_analyze = on"
    with Cluster(EMULATOR, f"{preloaded}\n{explaining}") as cluster, cluster.connect() as db:
        db.execute("""
            CREATE EXTENSION pg_stat_statements;
            CREATE TABLE peaks AS
                SELECT n AS id, ARRAY[0, 50 + n, 0]::real[] AS samples FROM generate_series(0, 39) n
        """)
        source = "peaks"
        if one_row(db, "SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'")[0]:
            db.execute("CREATE EXTENSION vector; SET enable_seqscan = off")
            db.execute("CREATE INDEX ON peaks USING hnsw ((samples::vector(3)) vector_l2_ops)")
            source = "(SELECT * FROM peaks ORDER BY samples::vector(3) <-> '[0,0,0]' LIMIT 9)"
        for select in (MATCHES, NEAREST):
            assert outcome(db, select.format(source) + " ORDER BY 2 LIMIT 3") == first(3)
        counted = "SELECT sum(rows) FROM pg_stat_statements WHERE query ~ 'sdtw_match|<~~>'"
        assert one_row(db, counted) == (6,)
        assert cluster.log().count("gpusdtw Batched Search") == 2
