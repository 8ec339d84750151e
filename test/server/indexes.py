"""Tables of readings with a gpusdtw index, and searches with the index on and off."""

from bench.tables import one_row

RANGE_PAGES = 512

# With this, few rows fill several ranges, and there is room for HOT updates.
SPARSE = "WITH (fillfactor = 10, autovacuum_enabled = false)"
COLUMNS = "sensor integer, at bigint, value real, other float8, note integer"
ROWS = 15_000

# Every row is in some match, or moves one.
EVERYTHING = "k => 1000000, normalization => 'none', max_gap => 'infinity'"
USUAL = "value_column => 'value', time_column => 'at', key_column => 'sensor'"


def create_indexed(db, name, rows=ROWS, kind="", columns=COLUMNS):
    db.execute(f"DROP TABLE IF EXISTS {name}; CREATE {kind} TABLE {name} ({columns}) {SPARSE}")
    db.execute(
        f"INSERT INTO {name} SELECT n % 7, n, sin(n), cos(n), 0 FROM generate_series(1, {rows}) n"
    )
    db.execute(f"VACUUM {name}")
    db.execute(
        f"CREATE INDEX {name}_packed ON {name} USING gpusdtw (sensor, at) INCLUDE (value, other)"
    )


def search_sql(table, arguments=USUAL, query="{1,0,-1,0,1,0,-1,0}", options=EVERYTHING):
    return f"SELECT * FROM sdtw_search_samples('{query}', '{table}', {arguments}, {options})"


def digest(db, statement):
    return one_row(
        db, f"SELECT count(*), sum(hashtextextended(found::text, 0)) FROM ({statement}) AS found"
    )


def origins(db, statement):
    """How many rows came from an index, and how many from the table."""
    plan = one_row(db, f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}")[0][0]["Plan"]
    while "Function" not in plan:
        plan = plan["Plans"][0]
    return plan.get("Index Rows", 0), plan.get("Table Rows", 0)


def without_index(db, statement):
    db.execute("SET gpusdtw.enable_index = off")
    expected = digest(db, statement)
    db.execute("RESET gpusdtw.enable_index")
    return expected


def agree(db, statement):
    """Returns the origins of its rows. Others may write only if `db` keeps one snapshot."""
    assert digest(db, statement) == without_index(db, statement), statement
    return origins(db, statement)


def check(db, index):
    return one_row(db, "SELECT * FROM gpusdtw_check_index(%s)", index)
