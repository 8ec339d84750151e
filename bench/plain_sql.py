"""Plain SQL beside the search functions, on a view of the same rows."""

import functools

import numpy as np

from bench import harness, signals
from bench.harness import CORES, Matches, Signal, connect, report
from bench.tables import Connection, create_table, last_search

PEOPLE = 100
LIMIT = 20
JOIN = "{table} e JOIN people p USING (person)"
MATCH = "sdtw_match(%(query)b::float8[], e.samples, k => {k}, normalization => 'none') m"
SEARCH = "SELECT distance FROM sdtw_search(%(query)b::float8[], '{table}_older', key_column => 'id'"

# Each statement, and the call that does the same work. The first column is the distance.
MATCHES = {
    "sdtw_match, LIMIT 20": (
        f"SELECT m.distance, m.start_pos, e.id, p.name FROM {JOIN}, {MATCH.format(k=LIMIT)}"
        f" WHERE p.age > 25 ORDER BY m.distance LIMIT {LIMIT}",
        f"{SEARCH}, k => {LIMIT}, normalization => 'none')",
    ),
    "sdtw_match, WHERE distance": (
        f"SELECT m.distance, m.start_pos, e.id, p.name FROM {JOIN}, {MATCH.format(k=LIMIT)}"
        " WHERE p.age > 25 AND m.distance <= %(within)s",
        f"{SEARCH}, per_row => {LIMIT}, max_distance => %(within)s, normalization => 'none')",
    ),
}
DISTANCE = "samples <~~> %(query)b::float8[]"
WHOLE = (
    f"SELECT distance FROM dtw_search(%(query)b::float8[], '{{view}}', {LIMIT}, key_column => 'id')"
)
JOINED_NEAREST = {
    "ORDER BY <~~>, with a join": (
        f"SELECT {DISTANCE}, e.id, p.name FROM {JOIN} WHERE p.age > 25 ORDER BY 1 LIMIT {LIMIT}",
        WHOLE.format(view="{table}_older"),
    )
}

# The function returns no samples, so the statement that holds them does not send them either.
NEAREST = JOINED_NEAREST | {
    title: (
        f"SELECT {DISTANCE}, {columns} FROM {{table}} WHERE person > 25 ORDER BY 1 LIMIT {LIMIT}",
        WHOLE.format(view="{table}_some"),
    )
    for title, columns in [
        ("ORDER BY <~~>", "id"),
        ("ORDER BY <~~>, every column held", "id, person, pg_column_size(samples)"),
    ]
}


def piece(key: int, length: int) -> Signal:
    """Of one of 48 recordings. A second turn through them starts a sample later."""
    samples = signals.ecg(key % 48)
    start = key // 48 * (length + 1) % (len(samples) - length)
    return samples[start : start + length]


@functools.cache
def table(rows: int, length: int) -> str:
    """Loads it on first use, with two views of three quarters of its rows."""
    name = f"plain_{rows}_{length}"
    signals.ecg(0)  # reads the records once, before the loaders fork
    row = signals.ecg if length == signals.LENGTH else functools.partial(piece, length=length)
    harness.load_table("loaded", row, rows)
    with connect() as db:
        create_table(db, name, [])
        db.execute(
            f"""
            CREATE TABLE IF NOT EXISTS people (person integer PRIMARY KEY, name text, age integer);
            INSERT INTO people SELECT n, 'Person ' || n, n FROM generate_series(1, {PEOPLE}) n
                ON CONFLICT DO NOTHING;
            ALTER TABLE {name} SET UNLOGGED, ADD person integer;
            INSERT INTO {name} SELECT id, samples, id::integer % {PEOPLE} + 1 FROM loaded;
            DROP TABLE loaded;
            CREATE VIEW {name}_older AS
                SELECT id, samples FROM {JOIN.format(table=name)} WHERE age > 25;
            CREATE VIEW {name}_some AS SELECT id, samples FROM {name} WHERE person > 25
            """.encode()
        )
        db.execute(f"VACUUM (FREEZE, ANALYZE) {name}, people".encode())
    return name


def run(db: Connection, statement: str, values: dict[str, object]) -> tuple[float, list[float]]:
    """Its time and its distances. Each run is planned anew."""
    found: Matches = []
    elapsed = harness.timed(
        lambda: found.extend(db.execute(statement.encode(), values, prepare=False))
    )
    return elapsed, sorted(row[0] for row in found)


def compare(
    db: Connection, name: str, points: int, work: dict[str, tuple[str, str]], count: int = 3
) -> None:
    """The two take turns, and each has its best of three runs for each query."""
    bounds: dict[int, float] = {}
    for title, statements in work.items():
        times = []
        for number, query in enumerate(signals.queries(signals.ecg, 256)[::4][:count]):
            values = {"query": query[:points].tolist(), "within": bounds.get(number)}
            runs = [run(db, text.format(table=name), values) for text in statements * 3]
            assert all(distances == runs[0][1] for _, distances in runs)
            assert len(runs[0][1]) >= LIMIT
            bounds[number] = runs[0][1][-1]
            times.append([min(elapsed for elapsed, _ in runs[side::2]) for side in (0, 1)])
        run(db, statements[0].format(table=name), values)
        search = last_search(db)
        plain, function = np.exp(np.log(times).mean(axis=0))
        worst = max(a / b for a, b in times)
        report(
            f"{name.removeprefix('plain_').replace('_', ' x ')}: {title}",
            f"{plain:.1f} ms",
            f"function: {function:.1f} ms; ratio {plain / function:.2f}, at worst {worst:.2f}"
            f" ({search['samples']:.1e} samples, {search['cache_hits'] / search['rows']:.0%} cached,"
            f" {search['readers']} readers)",
        )


def compare_all(device: str, long_rows: int) -> None:
    with connect(device) as db:
        compare(db, table(long_rows, signals.LENGTH), 256, MATCHES)
        compare(db, table(long_rows * 10, 1024), 256, NEAREST)
        compare(db, table(1_000_000, 64), 32, MATCHES, 2)
        compare(db, table(1_000_000, 64), 64, NEAREST, 2)


def plain() -> None:
    """Long rows and a million short ones, on all cores."""
    compare_all("cpu", 50 * max(CORES, 4))


def plain_on_gpu() -> None:
    """A billion samples that the GPU has cached, and a million short rows."""
    compare_all("gpu", 13_334)


def missing_k() -> None:
    """LIMIT and WHERE beside the arguments that they stand for, in CPU time on one core."""
    name = harness.ecg_table(100, 100_000)
    search = f"SELECT * FROM sdtw_search(%(query)b::float8[], '{name}'"
    one_key = f"SELECT * FROM sdtw_search(%(query)b::float8[], 'one_of_{name}'"
    pairs = {
        "LIMIT 50": (f"{search}) LIMIT 50", f"{search}, k => 50)"),
        "WHERE distance <": (
            f"{search}) WHERE distance < %(within)s",
            f"{search}, max_distance => %(within)s)",
        ),
        "WHERE key =": (f"{search}) WHERE key = '7'", f"{one_key}, k => 10)"),
        "WHERE start_pos < a tenth, LIMIT 50": (
            f"{search}) WHERE start_pos < 10000 LIMIT 50",
            f"{search}, k => 50)",
        ),
    }
    with connect("cpu", cores=1) as db:

        def measure(statement: str, values: dict[str, object]) -> tuple[float, Matches]:
            began = harness.cpu_ms(db)
            found = db.execute(statement.encode(), values, prepare=False).fetchall()
            return harness.cpu_ms(db) - began, found

        db.execute(
            f"CREATE TEMP VIEW one_of_{name} AS SELECT * FROM {name} WHERE id = '7'".encode()
        )
        queries = [harness.ecg_like((1 << 30) + seed, 256).tolist() for seed in range(3)]
        cases: list[dict[str, object]] = [
            {
                "query": query,
                "within": measure(f"{search}, k => 50)", {"query": query})[1][-1][1] + 1e-9,
            }
            for query in queries
        ]
        for title, statements in pairs.items():
            times = []
            for values in cases:
                runs = [measure(text, values) for text in statements * 5]
                assert "start_pos" in title or all(found == runs[0][1] for _, found in runs)
                times.append([min(elapsed for elapsed, _ in runs[side::2]) for side in (0, 1)])
            chosen, named = np.exp(np.log(times).mean(axis=0))
            report(
                title,
                f"{chosen:.1f} ms",
                f"argument: {named:.1f} ms; ratio {chosen / named:.2f},"
                f" at worst {max(a / b for a, b in times):.2f}",
            )
