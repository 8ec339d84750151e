"""Tables of readings with a gpusdtw index: what it saves a search, and what it costs."""

import concurrent.futures
import functools
import itertools
import statistics
from collections.abc import Callable, Iterable

import numpy as np

from bench import harness
from bench.harness import CORES, Matches, connect, report
from bench.layouts import START, on_one_core, scaled, search_samples, with_all_cores
from bench.tables import Connection, one_row

INDEX = "USING gpusdtw (sensor, at) INCLUDE (value)"
B_TREE = "(sensor, at) INCLUDE (value)"
UNVACUUMED = "WITH (autovacuum_enabled = false)"
PARTITIONS = 16
MINUTES_IN_WEEK = 7 * 24 * 60


def run(db: Connection, statement: str) -> None:
    db.execute(statement.encode())


def readings_sql(sensors: int, first: int, end: int) -> str:
    """Each sensor reports every minute. The rows are counted from 0, in order of time."""
    return f"""
        SELECT (n % {sensors})::integer AS sensor, {START} + n / {sensors} * interval '1 min' AS at,
               (sin(n / {sensors} / 40::float8 + n % {sensors}) + random() / 4)::real AS value
        FROM (SELECT generate_series({first}, {end - 1}::bigint) AS n) AS numbers"""


def searcher(db: Connection, table: str, options: str = "") -> Callable[[], Matches]:
    """For a 256-point excerpt of sensor 7, which it must find, beside the next nine matches."""
    period = f"at >= {START} + interval '500 min' AND at < {START} + interval '756 min'"
    excerpt = f"SELECT array_agg(value ORDER BY at) FROM {table} WHERE sensor = 7 AND {period}"
    query = np.array(one_row(db, excerpt)[0], np.float32)

    def find() -> Matches:
        found = search_samples(db, query, table, f"k => 10{options}")
        assert found[0][:2] == ("7", 0)
        return found

    return find


def cpu_ms_of(db: Connection, statement: str) -> float:
    began = harness.cpu_ms(db)
    run(db, statement)
    return harness.cpu_ms(db) - began


def report_size(db: Connection, indexes: str, tables: str) -> None:
    total = "SELECT sum(pg_relation_size(oid))::float8 FROM pg_class WHERE relname LIKE %s"
    ours, theirs = (one_row(db, total, pattern)[0] for pattern in (indexes, tables))
    report("the index's size", f"{ours / theirs:.1%}", f"{ours / 2**20:.0f} of {theirs / 2**20:.0f} MB")


def index_core() -> None:
    """10,000,000 readings of 100 sensors, in processor time on one core."""
    rows = scaled(10_000_000, 100_000)
    with with_all_cores(cores=1) as db:
        run(db, "SET max_parallel_maintenance_workers = 0; DROP TABLE IF EXISTS packed")
        run(db, f"CREATE UNLOGGED TABLE packed {UNVACUUMED} AS {readings_sql(100, 0, rows)}")
        run(db, "VACUUM ANALYZE packed")
        find = searcher(db, "packed")
        expected = find()
        without = on_one_core(db, find)
        with db.transaction(force_rollback=True):
            b_tree = cpu_ms_of(db, f"CREATE INDEX ON packed {B_TREE}")
        built = cpu_ms_of(db, f"CREATE INDEX packed_index ON packed {INDEX}")
        report("building the index", f"{built:.0f} ms", f"a B-tree: {b_tree:.0f} ms")
        report_size(db, "packed_index", "packed")
        assert find() == expected
        vacuumed = on_one_core(db, find)
        details = f"no index: {without:.0f} ms; {without / vacuumed:.1f} times as fast"
        report(f"{rows:,} readings", f"{vacuumed:.1f} ms", f"{details}; {harness.breakdown(db)}")

        end = rows
        for percent in (1, 20):
            first, end = end, rows + rows * percent // 100
            run(db, f"INSERT INTO packed {readings_sql(100, first, end)}")
            live = on_one_core(db, find)
            report(f"with {percent}% more, not vacuumed", f"{live:.1f} ms", f"ratio {live / vacuumed:.2f}")
        run(db, "DROP TABLE packed")


def index_writes() -> None:
    """The server's processor time to write readings to a logged table, with the index and without."""
    rows = scaled(1_000_000, 100_000)
    with connect() as db:
        with db.cursor().copy(f"COPY ({readings_sql(100, 0, rows)}) TO STDOUT".encode()) as out:
            text = b"".join(out)

        def copy(table: str) -> None:
            with db.cursor().copy(f"COPY {table} FROM STDIN".encode()) as into:
                into.write(text)

        def insert(table: str) -> None:
            statement = f"INSERT INTO {table} VALUES (%s, now(), 1)".encode()
            for sensor in range(rows // 200):
                db.execute(statement, [sensor], prepare=True)

        for table in ("bare", "indexed"):
            run(db, f"CREATE TABLE {table} {UNVACUUMED} AS {readings_sql(100, 0, rows // 5)}")
            run(db, f"VACUUM {table}")
        run(db, f"CREATE INDEX ON indexed {INDEX}")
        for name, write in ((f"COPY of {rows:,} rows", copy), (f"{rows // 200:,} INSERTs", insert)):
            times: dict[str, list[float]] = {"bare": [], "indexed": []}
            for _, table in itertools.product(range(5), times):
                began = harness.cpu_ms(db)
                write(table)
                times[table].append(harness.cpu_ms(db) - began)
            bare, indexed = map(statistics.median, times.values())
            report(name, f"{indexed:.0f} ms", f"no index: {bare:.0f} ms; ratio {indexed / bare:.2f}")
        run(db, "DROP TABLE bare, indexed")


def at_once(work: str, statements: Iterable[str]) -> None:
    def follow(statement: str) -> None:
        with connect() as db:
            run(db, "SET max_parallel_maintenance_workers = 0; SET maintenance_work_mem = '512MB'")
            run(db, statement)

    with concurrent.futures.ThreadPoolExecutor(CORES) as threads:
        elapsed = harness.timed(lambda: list(threads.map(follow, statements)))
    report(f"({work})", f"{elapsed / 1e3:.1f} s")


def index_large() -> None:
    """100,000,000 readings of 1,000 sensors, in 16 partitions by time, on all cores."""
    sensors = 1000
    minutes = scaled(100_000, 1000) // PARTITIONS
    parts = [f"large_part_{number:02}" for number in range(PARTITIONS)]

    def load(number: int, part: str) -> list[str]:
        first, end = number * minutes, (number + 1) * minutes
        start, stop = (f"{START} + interval '{at} min'" for at in (first, end))
        rows = readings_sql(sensors, first * sensors, end * sensors)
        return [
            f"CREATE UNLOGGED TABLE {part} PARTITION OF large FOR VALUES FROM ({start}) TO ({stop}) {UNVACUUMED}",
            f"INSERT INTO {part} {rows}",
        ]

    with with_all_cores("auto") as db:
        run(db, "CREATE TABLE large (sensor integer, at timestamptz, value real) PARTITION BY RANGE (at)")
        creations, insertions = zip(*itertools.starmap(load, enumerate(parts)), strict=True)
        run(db, "; ".join(creations))
        at_once("loaded", insertions)
        at_once("vacuumed", (f"VACUUM ANALYZE {part}" for part in parts))
        at_once("indexed", (f"CREATE INDEX {part}_index ON {part} {INDEX}" for part in parts))
        report_size(db, "large_part_%_index", "large_part___")

        find = searcher(db, "large")
        found = find()
        for device in ["cpu", "gpu"] if harness.gpu_name() else ["cpu"]:
            run(db, f"SET gpusdtw.device = {device}")
            elapsed = harness.median_ms(find, 5)
            work = f"{sensors * minutes * PARTITIONS:,} readings"
            report(work, f"{elapsed:.0f} ms", harness.breakdown(db))
        run(db, "SET gpusdtw.device = auto")

        until = f"{START} + interval '{MINUTES_IN_WEEK} min'"
        week = searcher(db, "large", f", keys => '{{7}}', since => {START}, until => {until}")
        found_in_week = week()
        report("one sensor's week", f"{harness.median_ms(week):.1f} ms")

        run(db, "SET gpusdtw.enable_index = off")
        elapsed = harness.timed(functools.partial(assert_finds, find, found))
        report("all the readings, with no index", f"{elapsed:.0f} ms", harness.breakdown(db))

        # The planner reads only the partitions of that week.
        touched = parts[: MINUTES_IN_WEEK // minutes + 1]
        for name, columns in (("a B-tree", "(sensor, at)"), ("one that has the values", B_TREE)):
            at_once(f"built {name}", (f"CREATE INDEX ON {part} {columns}" for part in touched))
            elapsed = harness.median_ms(functools.partial(assert_finds, week, found_in_week))
            report(f"the week, through {name}", f"{elapsed:.1f} ms")
        run(db, "DROP TABLE large")


def assert_finds(find: Callable[[], Matches], expected: Matches) -> None:
    assert find() == expected
