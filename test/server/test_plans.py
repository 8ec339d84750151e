"""The planner's nodes: when they are used, and the ways in which a plan can be run."""

import concurrent.futures

import psycopg
import pytest
from calls import with_peak
from cluster import wait_until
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
        "SELECT key::integer FROM dtw_search('{0,50,0}', 'peaks', 2 + 2 * (2 IN (SELECT n))::integer + 6 * (4 IN (SELECT n))::integer) WHERE distance >= n",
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


@pytest.mark.parametrize("k", ["", ", 30"])
@pytest.mark.parametrize("rest", ["LIMIT x % 5 + 1", "ORDER BY distance LIMIT x % 5 + 1"])
def test_and_for_all_limits_of_a_lateral_subquery(cpu, k, rest):
    statement = f"""
        SELECT x, distance FROM generate_series(1, 50) x,
            LATERAL (SELECT * FROM dtw_search('{{0,50,0}}', 'peaks'{k}) {rest}) m"""
    assert outcome(cpu, statement) == [(x, n) for x in range(1, 51) for n in range(x % 5 + 1)]
    assert find_node(cpu, statement, "Custom Scan", "ANALYZE,")["Rows Searched"] == 40


WITHIN = "SELECT id, samples <~~> '{{0,50,0}}' FROM {} e WHERE samples <~~> '{{0,50,0}}' < 30"


@pytest.mark.parametrize("table", ["peaks", "ranged_peaks"])
@pytest.mark.parametrize(
    ("rest", "bound", "rows"),
    [
        ("ORDER BY 1", ["distance < 30"], first(30)),
        ("AND id > 3 ORDER BY 2 LIMIT 5", ["nearest 5", "distance < 30"], first(5, 4)),
        ("AND samples <~~> '{0,50,0}' > 3 ORDER BY 2 LIMIT 5", ["distance < 30"], first(5, 4)),
        ("AND id IN (SELECT id + 25 FROM peaks) ORDER BY 2", ["distance < 30"], first(5, 25)),
    ],
)
def test_a_bound_on_the_distance_of_whole_series(cpu, table, rest, bound, rows):
    statement = f"{WITHIN.format(table)} {rest}"
    nodes = plan_nodes(cpu, statement)
    assert bound in [node.get("Bound") for node in nodes]
    assert not any("dtw" in node.get("Filter", "") for node in nodes if "Relation Name" in node)
    assert outcome(cpu, statement) == rows


def test_a_policy_on_the_distance_still_hides_rows_from_other_conditions(cpu):
    with cpu.transaction(force_rollback=True):
        cpu.execute("""
            ALTER TABLE peaks ENABLE ROW LEVEL SECURITY;
            CREATE POLICY near ON peaks USING (samples <~~> '{0,50,0}' < 3);
            SET ROLE pg_read_all_data
        """)
        assert outcome(cpu, "SELECT count(*) FROM peaks") == [(3,)]
        assert outcome(cpu, "SELECT count(*) FROM peaks WHERE 1 / (id - 7) < 9") == [(3,)]


@pytest.mark.parametrize("bad", ["{{1,2},{3,4}}", "{1,2e20}", "{1,1e300}"])
@pytest.mark.parametrize("select", [MATCHES, WITHIN], ids=["matches", "within"])
def test_a_statement_that_stops_early(db, select, bad):
    """The bad row is the 21st, so it is in a batch with earlier ones."""
    db.execute(f"""
        CREATE TEMP TABLE mixed AS
            SELECT n AS id, CASE n WHEN 20 THEN '{bad}' ELSE ARRAY[0, 50 + n, 0]::float8[] END AS samples
            FROM generate_series(0, 99) n
    """)
    select = select.format("mixed")
    assert find_node(db, select) is not None
    db.execute(f"DO $$ DECLARE r record; BEGIN {select} INTO r; ASSERT r.id = 0; END $$")
    assert last_search(db)["rows"] == 1
    cut = f"WITH m AS MATERIALIZED ({select}) SELECT * FROM m LIMIT "
    assert find_node(db, cut + "3", options="ANALYZE,")["Rows Searched"] == 9
    assert outcome(db, cut + "20") == first(20)
    assert outcome(db, cut + "21") == plain_outcome(db, cut + "21")
    assert "series" in outcome(db, cut + "21")


@pytest.mark.parametrize(
    "statement",
    [
        WITHIN.format("peaks") + " FOR UPDATE",
        "DECLARE updatable CURSOR FOR " + WITHIN.format("peaks"),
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


FOUND = "dtw_search('{0,50,0}', 'peaks', 5) WITH ORDINALITY m"
NEAR = "SELECT id FROM peaks ORDER BY samples <~~> '{0,50,0}' LIMIT"


@pytest.mark.parametrize(
    ("statement", "rows"),
    [
        (
            f"UPDATE tally SET hits = hits + ordinality FROM {FOUND} WHERE id = distance RETURNING id, hits",
            [(0, 1), (1, 102), (3, 104), (4, 5)],
        ),
        (
            f"DELETE FROM tally WHERE id IN (SELECT distance FROM {FOUND}) RETURNING id, hits",
            [(0, 0), (1, 100), (3, 100), (4, 0)],
        ),
        (
            f"SELECT hits, m.key FROM tally JOIN {FOUND} ON id = distance FOR UPDATE OF tally",
            [(0, "0"), (0, "4"), (100, "1"), (100, "3")],
        ),
        (
            f"SELECT hits, m.key FROM tally LEFT JOIN {FOUND} ON id = 2 * distance + 1 WHERE id < 4 FOR UPDATE OF tally",
            [(0, None), (100, "0"), (100, "1"), (100, None)],
        ),
        (
            "UPDATE tally SET hits = hits + distance FROM dtw_search('{0,50,0}', 'peaks', 5) WHERE id = distance RETURNING id, hits",
            [(0, 0), (1, 101), (3, 103), (4, 4)],
        ),
        (
            f"DELETE FROM tally WHERE id IN ({NEAR} 5) RETURNING id, hits",
            [(0, 0), (1, 100), (3, 100), (4, 0)],
        ),
        (
            f"UPDATE tally SET hits = hits + ({NEAR} 1 OFFSET tally.id) WHERE id < 5 RETURNING id, hits",
            [(0, 0), (0, 100), (1, 101), (3, 103), (4, 4)],
        ),
    ],
)
def test_rows_that_another_transaction_changes(cluster, cpu, statement, rows):
    """The statement waits for rows 1 to 3. By then they have 100 hits, and row 2 has the id 0."""
    cpu.execute("""
        DROP TABLE IF EXISTS tally;
        CREATE TABLE tally AS SELECT n AS id, 0 AS hits FROM generate_series(0, 9) n
    """)
    assert find_node(cpu, statement, "Custom Scan") is not None
    with cluster.connect() as other, concurrent.futures.ThreadPoolExecutor() as pool:
        with other.transaction():
            other.execute("UPDATE tally SET hits = 100, id = id % 2 * id WHERE id IN (1, 2, 3)")
            waiting = pool.submit(outcome, cpu, statement)
            blockers = f"SELECT pg_blocking_pids({cpu.info.backend_pid})"
            wait_until(lambda: one_row(other, blockers)[0])
        assert sorted(waiting.result(), key=repr) == sorted(rows, key=repr)


def test_an_index_on_the_distance_is_still_used(cpu):
    with cpu.transaction(force_rollback=True):
        cpu.execute("CREATE INDEX ON peaks ((samples <~~> '{0,50,0}'))")
        nodes = plan_nodes(cpu, NEAREST.format("peaks") + " ORDER BY 2 LIMIT 3")
        assert [node["Node Type"] for node in nodes] == ["Limit", "Index Scan"]
        join = NEAREST.format("peaks") + " JOIN generate_series(1, 9) id USING (id)"
        assert find_node(cpu, join + " ORDER BY 2 LIMIT 3") is None


def test_unless_most_partitions_would_be_sorted(cpu):
    """The planner then merges sorted partitions, as TimescaleDB does with compressed chunks."""
    statement = NEAREST.format("ranged_peaks") + " WHERE id > 16 ORDER BY 2 LIMIT 5"
    with cpu.transaction(force_rollback=True):
        cpu.execute("CREATE INDEX ON low_peaks ((samples <~~> '{0,50,0}'))")
        assert find_node(cpu, statement)["Bound"] == ["nearest 5"]
        assert outcome(cpu, statement) == first(5, 17)
        cpu.execute("CREATE INDEX ON high_peaks ((samples <~~> '{0,50,0}'))")
        assert find_node(cpu, statement) is None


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


@both_statements
@pytest.mark.parametrize("table", ["many_peaks", "ranged_peaks"])
def test_a_join_to_a_table_that_workers_could_sort(cpu, long_rows, select, table):
    join = f"(SELECT id, t.samples FROM {table} t JOIN peaks USING (id) WHERE id > 1)"
    statement = select.format(join) + " ORDER BY 2 LIMIT 3"
    assert find_node(cpu, statement)["Bound"] == ["nearest 3"]
    assert outcome(cpu, statement) == first(3, 2)


@pytest.fixture(scope="module")
def toasted_peaks(cluster):
    """The planner alone would offer no parallel scan of this heap of 1.3 MB."""
    with cluster.connect() as db:
        db.execute("""
            CREATE TABLE toasted_peaks (id integer, samples real[], filler character(200));
            ALTER TABLE toasted_peaks ALTER samples SET STORAGE external, ALTER filler SET STORAGE plain;
            INSERT INTO toasted_peaks
                SELECT n, ARRAY[0, 50 + n]::real[] || array_fill(0::real, '{2000}'), ''
                FROM generate_series(4999, 0, -1) n;
            ANALYZE toasted_peaks
        """)


@both_statements
def test_workers_divide_a_small_heap_of_toasted_rows(cpu, toasted_peaks, select):
    join = "(SELECT t.* FROM toasted_peaks t LEFT JOIN peaks p USING (id) WHERE p.id IS NULL)"
    for table, start in [("toasted_peaks", 0), (join, 40)]:
        statement = select.format(table) + " ORDER BY 2 LIMIT 3"
        nodes = plan_nodes(cpu, statement)
        (scan,) = [node for node in nodes if node.get("Relation Name") == "toasted_peaks"]
        assert scan["Parallel Aware"]
        assert outcome(cpu, statement) == first(3, start)
        assert last_search(cpu)["rows"] == 5000 - start


@pytest.mark.parametrize(("table", "rows"), [("toasted_peaks", 5000), ("many_peaks", 10000)])
def test_workers_search_within_a_distance(cpu, toasted_peaks, long_rows, table, rows):
    statement = WITHIN.format(table) + " ORDER BY 1"
    assert find_node(cpu, statement)["Parallel Aware"]
    assert outcome(cpu, statement) == first(30)
    assert last_search(cpu)["rows"] == rows


def test_workers_search_for_a_missing_k(cpu, long_rows):
    select = "SELECT key::integer, distance FROM dtw_search('{0,50,0}', 'many_peaks', key_column => 'id')"
    statement = f"{select} WHERE key LIKE '%00' LIMIT 12"
    assert outcome(cpu, statement) == [(n, n) for n in range(100, 1300, 100)]
    assert outcome(cpu, f"{select} WHERE key = '7000'") == first(1, 7000)
    assert last_search(cpu)["rows"] == 1


def test_a_statement_that_is_not_batched_keeps_to_its_workers(cpu, toasted_peaks):
    cpu.execute("SET max_parallel_workers_per_gather = 1; SET parallel_setup_cost = 0")
    nearest = NEAREST.format("toasted_peaks")
    assert find_node(cpu, f"{nearest} ORDER BY 2 LIMIT 3", "Gather")["Workers Planned"] == 2
    assert find_node(cpu, f"{nearest} ORDER BY 2 DESC LIMIT 3", "Gather Merge") is None
    each_in_itself = "SELECT count(*) FROM toasted_peaks, sdtw_match(samples, samples)"
    assert find_node(cpu, each_in_itself) is None
    assert find_node(cpu, each_in_itself, "Gather")["Workers Planned"] == 1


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


@both_statements
def test_an_error_in_mid_scan_leaves_the_connection_fit(db, long_rows, select):
    """The search has rows in hand when its child fails."""
    failing = "(SELECT id, samples[:9000] FROM long_peaks WHERE 1 / (id - 7) < 9 OFFSET 0)"
    statement = select.format(failing) + " ORDER BY 2 LIMIT 3"
    assert find_node(db, statement) is not None
    db.execute(f"""
        DO $$ BEGIN FOR n IN 1..3 LOOP
            BEGIN PERFORM * FROM ({statement}) s; RAISE 'no error';
            EXCEPTION WHEN division_by_zero THEN END;
        END LOOP; END $$
    """)
    left = "SELECT name FROM pg_backend_memory_contexts WHERE name ~ '^gpusdtw (row|search|found)'"
    assert outcome(db, left) == []
    assert outcome(db, select.format("peaks") + " ORDER BY 2 LIMIT 3") == first(3)


def test_the_released_declarations(cluster, cpu):
    """Before the extension is updated, and afterwards in views that were made before."""
    statements = [
        MATCHES.format("peaks") + " ORDER BY 2 LIMIT 3",
        NEAREST.format("peaks") + " ORDER BY 2 LIMIT 3",
        "SELECT key::integer, distance FROM dtw_search('{0,50,0}', 'peaks', 30) LIMIT 3",
        "SELECT key::integer, distance FROM sdtw_search('{0,50,0}', 'peaks', 30, normalization => 'none') LIMIT 3",
    ]
    cpu.execute("CREATE DATABASE released_plans TEMPLATE template0")
    with cluster.connect("cpu", dbname="released_plans") as db:
        db.execute("""
            CREATE EXTENSION gpusdtw VERSION '0.1.0';
            CREATE TABLE peaks AS
                SELECT n AS id, ARRAY[0, 50 + n, 0]::real[] AS samples FROM generate_series(0, 39) n
        """)
        for number, statement in enumerate(statements):
            db.execute(f"CREATE VIEW view_{number} AS {statement}")
    for change in ["SELECT", "ALTER EXTENSION gpusdtw UPDATE"]:
        with cluster.connect("cpu", dbname="released_plans") as db:
            db.execute(change)
            for number in range(len(statements)):
                assert find_node(db, f"TABLE view_{number}", "Custom Scan")["Bound"] == [
                    "nearest 3"
                ]
                assert outcome(db, f"TABLE view_{number}") == first(3)
    cpu.execute("DROP DATABASE released_plans (FORCE)")
