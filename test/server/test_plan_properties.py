"""Random statements return the same rows with the planner's nodes as without.

Those whose search has no k return what the same statement does with an unlimited one.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from cluster import NO_GPU, Cluster
from plans import (
    BATCHED,
    FUNCTION,
    find_node,
    literal,
    outcome,
    plain_outcome,
    plan_nodes,
    without_nodes,
)

from bench.tables import create_table, one_row

# Small whole numbers make many ties. Rows 900 and up are bad, and hidden from the reader.
SCHEMA = """
    DROP SCHEMA IF EXISTS random_plans CASCADE;
    CREATE SCHEMA random_plans;
    SET search_path = random_plans, public;
    SELECT setseed(0.5);
    CREATE TABLE people (person integer PRIMARY KEY, name text, age integer);
    INSERT INTO people SELECT n, 'name ' || n % 5, nullif(n * 7 % 90, 14) FROM generate_series(1, 9) n;
    CREATE TABLE notes (id integer, at integer);
    INSERT INTO notes SELECT n * 2 % 45, n % 11 FROM generate_series(1, 30) n;
    CREATE TABLE plain (id integer PRIMARY KEY, person integer, samples real[]);
    INSERT INTO plain
        SELECT n, nullif(n % 12, 0), ARRAY(
            SELECT CASE WHEN n % 9 > 0 OR i % 7 > 0 THEN floor(random() * 4) END
            FROM generate_series(1, CASE WHEN n % 15 = 0 THEN 700 ELSE n % 23 END) i)
        FROM generate_series(1, 60) n;
    UPDATE plain SET samples = NULL WHERE id % 17 = 0;
    INSERT INTO plain SELECT id + 100, 3, samples FROM plain WHERE id <= 12;
    CREATE TABLE parted (id integer, person integer, samples float8[]) PARTITION BY HASH (id);
    CREATE TABLE part0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE part1 (samples float8[], person integer, id integer);
    ALTER TABLE part1 ALTER samples SET STORAGE external;
    ALTER TABLE parted ATTACH PARTITION part1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO parted SELECT * FROM plain;
    CREATE TABLE guarded AS SELECT * FROM plain
        UNION ALL VALUES (900, 1, '{{1,2},{3,4}}'::real[]), (901, 2, '{1,2,3e20}'), (902, 3, '{{{1}}}');
    CREATE TABLE examples AS SELECT id, samples FROM plain WHERE id IN (3, 4, 6);
    CREATE TABLE readings AS
        SELECT id, at, value FROM plain, unnest(samples[:30]) WITH ORDINALITY AS s (value, at);
    CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM guarded WHERE id < 900;
    CREATE VIEW stacked AS SELECT * FROM plain WHERE id < 30 UNION ALL SELECT * FROM plain WHERE id >= 40;
    ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
    CREATE POLICY good ON guarded USING (id < 900 AND person IN (SELECT person FROM people));
    DO $$ BEGIN CREATE ROLE plan_reader; EXCEPTION WHEN duplicate_object THEN END $$;
    GRANT USAGE ON SCHEMA random_plans TO plan_reader;
    GRANT SELECT ON ALL TABLES IN SCHEMA random_plans TO plan_reader;
    ANALYZE people, notes, plain, parted, guarded;
    SET ROLE plan_reader;
    SET client_min_messages = error;
    SET jit = off
"""

JOINS = [
    "{table} e",
    "{table} e JOIN people p USING (person)",
    "{table} e LEFT JOIN people p ON p.person = e.person AND p.age > 20",
    "people p LEFT JOIN {table} e ON p.person = e.person AND e.id % 3 > 0",
    "{table} e FULL JOIN people p USING (person)",
    "(SELECT id, person, coalesce(samples, '{{1,3}}') AS samples FROM {table}) e RIGHT JOIN people p USING (person)",
    "{table} e LEFT JOIN (SELECT person, 5 AS age, name FROM people) p USING (person)",
]
ROW_CONDITIONS = [
    "e.id % 4 > 0",
    "e.id < 6",
    "e.id = (SELECT 7)",
    "e.id IN (SELECT id FROM notes)",
    "NOT EXISTS (SELECT FROM notes WHERE notes.id = e.id)",
    "current_user = 'plan_reader'",
    "current_user = 'nobody'",
]
DISTANCE_CONDITIONS = [
    "{d} <= 1",
    "{d} < 1",
    "2 >= {d}",
    "1.5::real > {d}",
    "{d} <= (SELECT 1.2)",
    "{d} <= (SELECT NULL::float8)",
    "{d} < 'NaN'",
    "{d} < 0",
    "{d} > 0",
    "{d} BETWEEN 0.5 AND 2",
    "{d} = 1",
]
MATCH_CONDITIONS = [
    "m.start_pos > 2",
    "m.end_pos - m.start_pos >= e.id % 3",
    "m.distance <= e.id / 20.0",
    "m.start_pos = e.person",
    "m.end_pos IN (SELECT at FROM notes)",
    "(m.distance < 1 OR e.id < 9)",
]
# Conditions on a search function's rows: those that bound the distance, and the others.
UPPER_BOUNDS = [
    *[it.format(d="m.distance") for it in DISTANCE_CONDITIONS if it != "{d} > 0"],
    "(m.distance < 1 AND m.key < '3' OR m.distance < 2 AND m.key >= '3')",
    "((SELECT false) OR m.distance < 1.5)",
]
OTHER_CONDITIONS = [
    "m.distance > 1",
    "((SELECT true) OR m.distance < 1)",
    "m.key = '7'",
    "m.key = '07'",
    "(m.key = '7' OR m.key IN ((SELECT '8'), (SELECT '9')) OR m.key = '15')",
    "m.key IN ('15', '30', 'none', NULL)",
    "(m.key = '3' OR m.key = ANY (ARRAY(SELECT at::text FROM notes)))",
    "m.key = ANY (NULL::text[])",
    "m.key::integer = 45",
    "m.key::bigint IN (2, 101, 10000000000)",
    "m.key LIKE '1%'",
    "length(m::text) % 2 = 0",
    "random() < 2",
    "current_user = 'plan_reader'",
    "m.key IN (SELECT id::text FROM notes)",
    "m.key IN (VALUES ('15'), ('30'), ('45'))",
    "m.key NOT IN (SELECT id::text FROM notes)",
    "NOT EXISTS (SELECT FROM notes WHERE id::text = m.key)",
    "EXISTS (SELECT FROM notes n LEFT JOIN people p ON p.person = n.at WHERE n.id::text = m.key"
    " AND n.id IN (SELECT id FROM guarded))",
]
# What a statement may do with the rows of a subquery, whose first column is `d`.
OUTER_QUERIES = [
    *["{}"] * 6,
    "SELECT * FROM ({}) s (d) WHERE d > 1",
    "SELECT * FROM ({}) s (d, key) WHERE key::text LIKE '%1%' AND d < 3",
    "SELECT * FROM (SELECT * FROM ({}) s (d) ORDER BY 1) t WHERE d >= 2",
    "SELECT * FROM (({0}) UNION ALL ({0})) s (d) WHERE d > 1",
    "SELECT * FROM (({0}) UNION ALL ({0}) ORDER BY 1) s (d) WHERE d > 1",
    "SELECT * FROM (({0}) UNION ({0})) s (d) WHERE d > 1",
    "WITH s (d) AS ({}) SELECT * FROM s JOIN people ON person > d",
    "SELECT person FROM people WHERE EXISTS (SELECT FROM ({}) s (d) WHERE d > person / 3.0)",
]
MATCH_JOINS = [
    *[", {call} m"] * 6,
    " CROSS JOIN LATERAL {call} m LEFT JOIN notes n ON n.id = e.id",
    " CROSS JOIN LATERAL {call} m LEFT JOIN notes n ON n.id = e.id AND n.at < m.end_pos",
    " CROSS JOIN LATERAL {call} m JOIN notes n ON n.id = e.id AND n.at >= m.start_pos",
    " LEFT JOIN LATERAL {call} m ON true",
    " LEFT JOIN LATERAL {call} m ON m.distance < 1",
    ", LATERAL (SELECT * FROM {call} ORDER BY distance, end_pos LIMIT 2) m",
]
SERIES = [*["e.samples"] * 4, "e.samples[2:]", "series_fill(e.samples)", "e.samples::integer[]"]
NORMALIZATIONS = [
    *["normalization => 'none'"] * 3,
    "normalization => 'none', warping => 'limited', metric => 'manhattan'",
    "normalization => 'zscore', penalty => 0.5",
    "normalization => 'sliding'",
    "normalization => 'window', radius => 1",
    "normalization => 'shape'",
]
COUNTS = ["", ", k => 1", ", k => 3", ", k => 50", ", per_row => 2", ", max_distance => 1.5"]
LABELLED = ["'plain'", "'readings', value_column => 'value', time_column => 'at'"]
PAIR_OPTIONS = ["", ", radius => 2", ", normalization => 'zscore'", ", 1, 'none', 'manhattan', 0.5"]
ODD_QUERIES = ["NULL::real[]", "'{}'", "'{1,NULL}'", "'{0,0}'", "'{1e20}'", "'{1e-20}'"]
PLANNER_SETTINGS = [
    *[{}] * 4,
    {"enable_hashjoin": "off", "enable_nestloop": "off"},
    {"enable_hashjoin": "off", "enable_mergejoin": "off", "enable_material": "off"},
    {"join_collapse_limit": 1, "from_collapse_limit": 1},
    {"geqo_threshold": 2},
    {"enable_partitionwise_join": "on", "enable_partitionwise_aggregate": "on"},
]
CHEAP_WORKERS = {
    "parallel_setup_cost": 0,
    "parallel_tuple_cost": 0,
    "min_parallel_table_scan_size": 0,
}


@dataclass
class Statement:
    """Its first column is what it is sorted by, if `order` is not empty."""

    select: str
    order: str = ""
    limit: str = ""

    def __str__(self):
        return f"{self.select} {self.order} {self.limit}"


class Generator:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def sometimes(self, chance, choices):
        return [self.pick(choices)] if self.random.random() < chance else []

    def query(self):
        if self.random.random() < 0.05:
            return self.pick(ODD_QUERIES)
        points = literal(self.random.integers(0, 4, self.random.integers(2, 7)))
        return self.pick([points, points, f"(SELECT {points}::real[])"])

    def table(self):
        return self.pick(["plain", "plain", "parted", "guarded", "barrier", "stacked"])

    def limit(self):
        count = self.pick([0, 1, 2, 5, 5, 12, 70, 1000, "(SELECT 3)", "(NULL)"])
        offset = self.pick(["", "", "OFFSET 3", "OFFSET (SELECT 20)", "OFFSET NULL"])
        ties = f"{offset} FETCH FIRST {4 if count == '(NULL)' else count} ROWS WITH TIES"
        return self.pick(["", ties, *[f"LIMIT {count} {offset}"] * 4])

    def around(self, distance, key, columns, rest, conditions):
        """Puts a select list, grouping, ORDER BY and LIMIT around a FROM clause."""
        rest += f" WHERE {' AND '.join(conditions)}" if conditions else ""
        select = self.pick(
            [
                *[f"SELECT {distance}, {key}, {columns} FROM {rest}"] * 10,
                f"SELECT DISTINCT {distance}, 1 FROM {rest}",
                f"SELECT min({distance}), {key}, count(*) FROM {rest} GROUP BY 2",
                f"SELECT max({distance}), count(*) FROM {rest}",
                f"SELECT {distance}, {key}, count(*) OVER () FROM {rest}",
                f"SELECT {distance}, rank() OVER (ORDER BY {distance} DESC) FROM {rest}",
                f"SELECT {distance}, generate_series(1, length({key}::text) - 1) FROM {rest}",
            ]
        )
        order = self.pick(["", *["1"] * 5, "1, 2", "1, 2 DESC", "1 DESC", "1 NULLS FIRST"])
        return Statement(select, f"ORDER BY {order}", self.limit()) if order else Statement(select)

    def matches(self):
        options = self.pick(NORMALIZATIONS) + self.pick(COUNTS)
        call = f"sdtw_match({self.query()}, {self.pick(SERIES)}, {options})"
        join = self.pick(JOINS)
        columns = ["m.*", "e.*, m.end_pos", "series_slice(e.samples, m.start_pos, m.end_pos)"]
        return self.around(
            "m.distance",
            "e.id",
            self.pick(columns + ["p.age, p.name, m.start_pos", "m"] * ("people" in join)),
            join.format(table=self.table()) + self.pick(MATCH_JOINS).format(call=call),
            self.sometimes(0.4, ROW_CONDITIONS)
            + [it.format(d="m.distance") for it in self.sometimes(0.4, DISTANCE_CONDITIONS)]
            + self.sometimes(0.2, MATCH_CONDITIONS),
        )

    def nearest(self):
        a, b = self.random.permutation([self.query(), self.pick(SERIES)])
        distance = self.pick([f"{a} <~~> {b}", f"dtw_distance({a}, {b}{self.pick(PAIR_OPTIONS)})"])
        join = self.pick(JOINS)
        columns = ["e.*", "e", "1", distance, f"-({distance})"]
        return self.around(
            distance,
            "e.id",
            self.pick(columns + ["p.age, p.name"] * ("people" in join)),
            join.format(table=self.table()),
            self.sometimes(0.5, ROW_CONDITIONS)
            + [it.format(d=distance) for it in self.sometimes(0.5, DISTANCE_CONDITIONS)],
        )

    def function(self):
        source = f"'{self.table()}', key_column => 'id'"
        k = self.pick(["", ", k => 4", ", k => 300", ", max_distance => 2"])
        call = self.pick(
            [
                f"sdtw_search({self.query()}, {source}{k}, {self.pick(NORMALIZATIONS)})",
                f"dtw_search({self.query()}, {source}{k})",
                f"dtw_search_batch('part1', {source}{k}, query_key_column => 'person')",
            ]
        )
        return self.around(
            "m.distance",
            "m.key",
            self.pick(["m.*", "m", "to_json(m)::text"]),
            call + self.pick([" m", " m", " WITH ORDINALITY m", " m JOIN notes ON id::text = key"]),
            [it.format(d="m.distance") for it in self.sometimes(0.4, DISTANCE_CONDITIONS)],
        )

    def without_k(self):
        """A statement, and one that names k and has the same meaning."""
        mode = self.pick(NORMALIZATIONS)
        call = self.pick(
            [
                f"sdtw_search({self.query()}, '{self.table()}', key_column => 'id', {mode}",
                f"dtw_search({self.query()}, '{self.table()}', key_column => 'id'",
                f"sdtw_label('examples', {self.pick(LABELLED)}, key_column => 'id'",
                f"sdtw_search_samples({self.query()}, 'readings', 'value', 'at', 'id', {mode}",
            ]
        )
        numbered = self.pick(["", "", "", "WITH ORDINALITY"])
        bounds = self.sometimes(0.3, UPPER_BOUNDS)
        conditions = bounds + self.sometimes(0.6, OTHER_CONDITIONS)
        conditions += self.sometimes(0.2, OTHER_CONDITIONS)
        where = f"WHERE {' AND '.join(self.random.permutation(conditions))}" if conditions else ""
        written = f"{call}{self.pick(['', '', ', k => (SELECT NULL::integer)'])}) {numbered} m"
        statement = self.around("m.distance", "m.key", "m::text", "<rows>", [])
        if not statement.order and statement.select.endswith("m::text FROM <rows>"):
            statement.limit = self.pick(["", "LIMIT 25", "LIMIT 4 OFFSET 9", "LIMIT ALL"])

        # The conditions are tested on the numbered rows, since an IN may change their order.
        columns = ["key", "distance"] + ["start_pos", "end_pos"] * call.startswith("sdtw")
        columns += ["start_at", "end_at"] * ("samples" in call or "label" in call)
        columns = ["query_key"] * ("label" in call) + columns + ["ordinality"] * bool(numbered)
        every = f"{call}, k => 2147483647) WITH ORDINALITY"
        is_limited = (
            statement.limit
            and statement.select.endswith("m::text FROM <rows>")
            and "1 DESC" not in statement.order
        )
        best = f"""(
            SELECT m.* FROM (SELECT ordinality AS place, {", ".join(columns)} FROM {every}) e,
                LATERAL (SELECT {", ".join(columns)}) m
            {where} ORDER BY place LIMIT {"ALL" if bounds or is_limited else 10}) m"""
        outer = self.pick(OUTER_QUERIES)
        if statement.limit and statement.order and outer != "{}":
            statement.order += ", 2" + ", 3" * ("m::text" in statement.select)
        return [
            Statement(statement.select.replace("<rows>", rows), statement.order, statement.limit)
            for rows in (f"{written} {where}", best)
        ] + [outer]

    def statement(self):
        return self.pick([self.matches, self.matches, self.nearest, self.function])()


def bag(rows):
    return Counter(repr(row) for row in rows)


def check(db, statement, reference=None):
    reference = reference or statement
    text = str(statement)
    found, expected = outcome(db, text), plain_outcome(db, str(reference))
    if isinstance(expected, str) or isinstance(found, str):
        assert any(query in text for query in ODD_QUERIES), (text, found, expected)
        # Without the nodes, a bad query is an error even if a later join drops every row.
        assert found == expected or (found == [] and "query" in expected), text
        return
    sorted_columns = statement.order.count(",") + 1 if statement.order else 0
    assert [row[:sorted_columns] for row in found] == [row[:sorted_columns] for row in expected], (
        text
    )
    if bag(found) != bag(expected):
        # LIMIT and OFFSET may choose other rows among those that tie.
        assert "LIMIT" in statement.limit or "OFFSET" in statement.limit, text
        assert not bag(found) - bag(plain_outcome(db, reference.select)), text


def check_statements(db, seeds):
    db.execute(SCHEMA)
    uses = Counter()
    for seed in seeds:
        generator = Generator(seed)
        statement = generator.statement()
        settings = generator.pick(PLANNER_SETTINGS) | (CHEAP_WORKERS if seed % 10 == 1 else {})
        db.execute("".join(f"SET {name} = {value};" for name, value in settings.items()))
        check(db, statement)
        db.execute("".join(f"RESET {name};" for name in settings))
        if seed % 4 == 0 and not isinstance(outcome(db, f"EXPLAIN {statement}"), str):
            for node in plan_nodes(db, statement, "VERBOSE,"):
                uses[node.get("Custom Plan Provider"), node.get("Bound") == ["none"]] += 1
    assert all(uses[name, unbounded] for name in (BATCHED, FUNCTION) for unbounded in (True, False))


def test_same_rows(cpu):
    check_statements(cpu, range(300))


def check_missing_k(db, seeds):
    db.execute(SCHEMA)
    for seed in seeds:
        written, unlimited, outer = Generator(seed).without_k()
        if outer != "{}":
            written, unlimited = (Statement(outer.format(it)) for it in (written, unlimited))
        check(db, written, unlimited)
        with without_nodes(db):
            check(db, written, unlimited)


def test_a_missing_k_is_an_unlimited_one(cpu):
    check_missing_k(cpu, range(60))


@pytest.mark.long
def test_a_missing_k_in_many_statements(cpu):
    check_missing_k(cpu, range(60, 1200))


@pytest.fixture(scope="module")
def crowded_cluster():
    """It has other extensions that hook the planner and the executor."""
    settings = """
        shared_preload_libraries = 'pg_stat_statements, auto_explain'
        auto_explain.log_min_duration = 0
        auto_explain.log_analyze = on"""
    with Cluster(NO_GPU, settings) as cluster:
        yield cluster


def test_same_rows_beside_pg_stat_statements(crowded_cluster):
    with crowded_cluster.connect("cpu") as db:
        db.execute("CREATE EXTENSION pg_stat_statements")
        check_statements(db, range(60))
        db.execute("RESET ROLE; SELECT pg_stat_statements_reset()")
        db.execute("SELECT id FROM plain ORDER BY samples <~~> '{1}' LIMIT 3")
        assert one_row(db, "SELECT rows FROM pg_stat_statements WHERE query ~ '<~~>'") == (3,)
    assert BATCHED in crowded_cluster.log()


def test_same_rows_beside_pgvector(crowded_cluster):
    with crowded_cluster.connect("cpu") as db:
        if outcome(db, "SELECT FROM pg_available_extensions WHERE name = 'vector'") == []:
            pytest.skip("pgvector is not installed; scripts/conda-postgres makes a server with it")
        db.execute("""
            CREATE EXTENSION vector;
            CREATE TABLE peaks AS
                SELECT n AS id, ARRAY[0, 50 + n, 0]::real[] AS samples FROM generate_series(0, 39) n;
            CREATE INDEX ON peaks USING hnsw ((samples::vector(3)) vector_l2_ops);
            SET enable_seqscan = off
        """)
        close = "(SELECT * FROM peaks ORDER BY samples::vector(3) <-> '[0,60,0]' LIMIT 5) e"
        for select in [
            f"SELECT id, distance FROM {close}, sdtw_match('{{0,50,0}}', samples, 1, 'none')",
            f"SELECT id, samples <~~> '{{0,50,0}}' FROM {close}",
        ]:
            statement = f"{select} ORDER BY 2 LIMIT 3"
            assert find_node(db, statement) and find_node(db, statement, "Index Scan")
            assert outcome(db, statement) == [(8, 8), (9, 9), (10, 10)]
        db.execute("RESET enable_seqscan")
        check_statements(db, range(60))


@pytest.mark.long
def test_same_rows_in_many_statements(cpu):
    check_statements(cpu, range(300, 4000))


@pytest.mark.long
def test_same_rows_on_the_gpu(gpu):
    check_statements(gpu, range(160))


@pytest.mark.long
@pytest.mark.parametrize("cores", [1, 4])
@pytest.mark.parametrize(("rows", "length"), [(60, 100_000), (25_000, 200)])
def test_same_rows_over_many_batches(cpu, cores, rows, length):
    """The rows repeat, so ties lie in different batches and workers. Most of the last have gaps."""
    walks = np.random.default_rng(rows).integers(-1, 2, (rows // 5, length)).cumsum(axis=1)
    create_table(cpu, "repeated", ((f"{n:05}", walks[n % len(walks)]) for n in range(rows)))
    cpu.execute(f"""
        UPDATE repeated SET samples[5] = NULL WHERE id::integer > 10 AND id::integer % 7 > 0 AND id > '{rows // 2:05}';
        ANALYZE repeated; SET gpusdtw.max_cores = {cores}; SET work_mem = '64kB'
    """)
    query = literal(walks[3, 50:80])
    matches = "SELECT m.distance, id, m.end_pos FROM repeated, sdtw_match({}, samples, {}) m"
    selects = [
        matches.format(query, options) + condition
        for options in ["30, 'none'", "2, 'window'", "3, 'sliding', warping => 'limited'"]
        for condition in ["", " WHERE m.distance < 3"]
    ]
    selects.append(f"SELECT samples <~~> {query}, id, samples[1] FROM repeated")
    for select in selects:
        every = plain_outcome(cpu, f"{select} ORDER BY 1, 2 DESC, 3")
        assert outcome(cpu, f"{select} ORDER BY 1, 2 DESC, 3") == every
        for limit in (7, rows - 2):
            assert outcome(cpu, f"{select} ORDER BY 1, 2 DESC, 3 LIMIT {limit}") == every[:limit]
            found = outcome(cpu, f"{select} ORDER BY 1 LIMIT {limit}")
            assert [row[0] for row in found] == [row[0] for row in every[:limit]]
            assert not bag(found) - bag(every)
