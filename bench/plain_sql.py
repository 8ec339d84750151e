"""Plain SQL beside the search functions, on a view of the same rows."""

import functools
import statistics
from collections.abc import Callable

import numpy as np

from bench import harness, pruning
from bench.harness import CORES, Matches, Signal, connect, report
from bench.tables import DATA, Connection, create_table, last_search, one_row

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


def recording(key: int) -> Signal:
    return pruning.stretch(key) if DATA.is_dir() else harness.ecg_like(key, pruning.LENGTH)


def piece(key: int, length: int) -> Signal:
    """Of one of 48 recordings. A second turn through them starts a sample later."""
    samples = recording(key % 48)
    start = key // 48 * (length + 1) % (len(samples) - length)
    return samples[start : start + length]


@functools.cache
def table(rows: int, length: int) -> str:
    """Loads it on first use, with two views of three quarters of its rows."""
    name = f"plain_{rows}_{length}"
    for key in range(48):
        recording(key)  # once, before the loaders fork
    row = recording if length == pruning.LENGTH else functools.partial(piece, length=length)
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


def queries(points: int, count: int) -> list[Signal]:
    if DATA.is_dir():
        return [query[:points] for query in pruning.ecg_queries()[::4][:count]]
    return [harness.ecg_like(1_000_000 + seed, points) for seed in range(count)]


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
        for number, query in enumerate(queries(points, count)):
            values = {"query": query.tolist(), "within": bounds.get(number)}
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


def compare_long_rows(device: str, cores: int, rows: int) -> None:
    with connect(device, cores) as db:
        compare(db, table(rows, pruning.LENGTH), pruning.POINTS, MATCHES)
        compare(db, table(rows * 10, 1024), pruning.POINTS, NEAREST)


def compare_short_rows(device: str, cores: int) -> None:
    with connect(device, cores) as db:
        compare(db, table(1_000_000, 64), 32, MATCHES, 2)
        compare(db, table(1_000_000, 64), 64, NEAREST, 2)


def plain_long() -> None:
    """Long rows, on one core and on all."""
    for cores in sorted({1, CORES}):
        print(f"  max_cores = {cores}")
        compare_long_rows("cpu", cores, 50 * max(CORES, 4))


def plain_short() -> None:
    """A million short rows, on one core and on all."""
    for cores in sorted({1, CORES}):
        print(f"  max_cores = {cores}")
        compare_short_rows("cpu", cores)


def plain_on_gpu() -> None:
    """A billion samples that the GPU has cached, and a million short rows."""
    compare_long_rows("gpu", CORES, 13_334)
    with connect("gpu", CORES) as db:
        compare(db, table(13_334, pruning.LENGTH), 16, JOINED_NEAREST, 1)
    compare_short_rows("gpu", CORES)


def with_and_without_nodes(work: str, measure: Callable[[Connection], float], unit: str) -> None:
    with connect("cpu", 1) as db, connect("cpu", 1) as plain:
        plain.execute("SET gpusdtw.enable_nodes = off")
        report(work, f"{measure(db):.1f} {unit}", f"without the nodes: {measure(plain):.1f} {unit}")


def plain_gain() -> None:
    """What the nodes save, on one core."""
    long_rows, short_rows = table(48, pruning.LENGTH), table(50_000, 64)
    large_k = f"{SEARCH}, k => 100000, normalization => 'none') LIMIT {LIMIT}"
    for work, statement, name, points in [
        ("sdtw_match, 48 long rows", MATCHES["sdtw_match, LIMIT 20"][0], long_rows, 256),
        ("sdtw_match, 50,000 short rows", MATCHES["sdtw_match, LIMIT 20"][0], short_rows, 32),
        ("ORDER BY <~~>, the same rows", NEAREST["ORDER BY <~~>"][0], short_rows, 64),
        ("k => 100000 under LIMIT 20, 48 long rows", large_k, long_rows, 256),
    ]:
        values: dict[str, object] = {"query": queries(points, 1)[0].tolist()}
        measure = functools.partial(best_ms, statement=statement.format(table=name), values=values)
        with_and_without_nodes(work, measure, "ms")


def best_ms(db: Connection, statement: str, values: dict[str, object]) -> float:
    return min(run(db, statement, values)[0] for _ in range(2))


def plain_planning() -> None:
    """Planning a join of four catalogs with ORDER BY and LIMIT, which does not use gpusdtw."""
    statement = """
        EXPLAIN (SUMMARY, FORMAT json) SELECT relname, attname, typname, nspname
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
        JOIN pg_namespace n ON n.oid = relnamespace ORDER BY lower(attname) LIMIT 5"""
    with connect() as loaded, connect() as bare:
        loaded.execute("LOAD 'gpusdtw'")
        runs = [
            [1000 * one_row(db, statement)[0][0]["Planning Time"] for db in (loaded, bare)]
            for _ in range(1000)
        ]
    with_library, without = (statistics.median(side) for side in zip(*runs, strict=True))
    report("with the library loaded", f"{with_library:.0f} µs", f"without it: {without:.0f} µs")
