"""Tables of readings with a gpusdtw index: what it saves a search, and what it costs."""

import concurrent.futures
import functools
import itertools
import statistics
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from bench import harness, signals
from bench.harness import CORES, Matches, Signal, connect, report
from bench.layouts import QUERIES, on_one_core, scaled, search_samples, with_all_cores
from bench.tables import Connection, one_row

COLUMNS = "(sensor integer, at timestamptz, value real)"
INDEX = "USING gpusdtw (sensor, at) INCLUDE (value)"
B_TREE = "(sensor, at)"
UNVACUUMED = "WITH (autovacuum_enabled = false)"
PARTITIONS = 16
MINUTES_IN_WEEK = 7 * 24 * 60

# A row of binary COPY, in which times count from the start of the year 2000.
ROW = np.dtype(
    [
        ("columns", ">i2"),
        *[("sensor_size", ">i4"), ("sensor", ">i4")],
        *[("at_size", ">i4"), ("at", ">i8")],
        *[("value_size", ">i4"), ("value", ">f4")],
    ]
)
HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
ROWS_PER_WRITE = 100_000

Search = Callable[[], Matches]


def run(db: Connection, statement: str) -> None:
    db.execute(statement.encode())


def time_sql(minute: int) -> str:
    return f"'2000-01-01 00:00+00'::timestamptz + interval '{minute} min'"


def copy_readings(db: Connection, table: str, sensors: int, minutes: range) -> None:
    """Each sensor reports a sample of ECG every minute. The rows are in order of time."""
    keys = range(minutes.start * sensors, (minutes.start + 1) * sensors)
    values = np.array([signals.ecg(key, len(minutes)) for key in keys]).T
    step = ROWS_PER_WRITE // sensors
    with db.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)".encode()) as copy:
        copy.write(HEADER)
        for first in range(0, len(minutes), step):
            rows = np.full(values[first : first + step].shape, np.array((3, 4, 0, 8, 0, 4, 0), ROW))
            rows["sensor"] = np.arange(sensors)
            rows["at"] = np.array(minutes[first : first + step])[:, None] * 60_000_000
            rows["value"] = values[first : first + step]
            copy.write(rows.tobytes())


def searches(db: Connection, table: str, options: str = "") -> list[Search]:
    queries: list[Signal] = signals.queries(signals.ecg, 256, QUERIES)
    options = f"value_column => 'value', k => 10{options}"
    return [functools.partial(search_samples, db, query, table, options) for query in queries]


def mean_ms(clock: Callable[[Search], float], finds: list[Search]) -> float:
    return statistics.geometric_mean(map(clock, finds))


def answers(finds: list[Search]) -> list[Matches]:
    return [find() for find in finds]


def cpu_ms_of(db: Connection, work: Callable[[], object]) -> float:
    began = harness.cpu_ms(db)
    work()
    return harness.cpu_ms(db) - began


def report_size(db: Connection, indexes: str, tables: str) -> None:
    total = "SELECT sum(pg_relation_size(oid))::float8 FROM pg_class WHERE relname LIKE %s"
    ours, theirs = (one_row(db, total, pattern)[0] / 2**20 for pattern in (indexes, tables))
    report("the index's size", f"{ours / theirs:.1%}", f"{ours:.0f} of {theirs:.0f} MB")


def index_core() -> None:
    """10,000,000 readings of 100 sensors, in processor time on one core."""
    sensors, minutes = 100, scaled(100_000, 1000)
    with with_all_cores(cores=1) as db:
        run(db, "SET max_parallel_maintenance_workers = 0")
        run(db, f"CREATE UNLOGGED TABLE packed {COLUMNS} {UNVACUUMED}")
        copy_readings(db, "packed", sensors, range(minutes))
        run(db, "VACUUM ANALYZE packed")
        with db.transaction(force_rollback=True):
            b_tree = cpu_ms_of(db, lambda: run(db, f"CREATE INDEX ON packed {B_TREE}"))
        built = cpu_ms_of(db, lambda: run(db, f"CREATE INDEX packed_index ON packed {INDEX}"))
        report("building the index", f"{built:.0f} ms", f"a B-tree: {b_tree:.0f} ms")
        report_size(db, "packed_index", "packed")

        finds, clock = searches(db, "packed"), functools.partial(on_one_core, db)
        found = answers(finds)
        vacuumed = mean_ms(clock, finds)
        report(f"{sensors * minutes:,} readings", f"{vacuumed:.0f} ms", harness.breakdown(db))
        run(db, "SET gpusdtw.enable_index = off")
        assert answers(finds) == found
        without = mean_ms(clock, finds)
        report("with no index", f"{without:.0f} ms", f"ratio {without / vacuumed:.1f}")
        run(db, "RESET gpusdtw.enable_index")

        end = minutes
        for percent in (1, 20):
            first, end = end, minutes + minutes * percent // 100
            copy_readings(db, "packed", sensors, range(first, end))
            live = mean_ms(clock, finds)
            work = f"with {percent}% more, not vacuumed"
            report(work, f"{live:.0f} ms", f"ratio {live / vacuumed:.2f}")
        run(db, "DROP TABLE packed")


def index_writes() -> None:
    """The server's least processor time to write to a logged table, with the index and without."""
    sensors, minutes, inserts = 100, scaled(3000, 100), scaled(3000, 100)
    with connect() as db:

        def copy(table: str) -> None:
            copy_readings(db, table, sensors, range(minutes))

        def insert(table: str) -> None:
            statement = f"INSERT INTO {table} VALUES (%s, now(), 1)".encode()
            for sensor in range(inserts):
                db.execute(statement, [sensor], prepare=True)

        def copy_text(table: str) -> None:
            with db.cursor().copy(f"COPY {table} FROM STDIN".encode()) as into:
                into.write(text)

        for table in ("bare", "indexed"):
            run(db, f"CREATE TABLE {table} {COLUMNS} {UNVACUUMED}")
            copy(table)
            run(db, f"VACUUM {table}")
        run(db, f"CREATE INDEX ON indexed {INDEX}")
        with db.cursor().copy(b"COPY bare TO STDOUT") as out:
            text = b"".join(out)
        for name, write in (
            (f"COPY of {sensors * minutes:,} rows", copy_text),
            ("the same in binary", copy),
            (f"{inserts:,} INSERTs", insert),
        ):
            times: dict[str, list[float]] = {"bare": [], "indexed": []}
            for _, table in itertools.product(range(9), times):
                times[table].append(cpu_ms_of(db, functools.partial(write, table)))
            bare, indexed = map(min, times.values())
            details = f"no index: {bare:.0f} ms; ratio {indexed / bare:.2f}"
            report(name, f"{indexed:.0f} ms", details)
        run(db, "DROP TABLE bare, indexed")


def run_alone(statement: str) -> None:
    with connect() as db:
        run(db, "SET max_parallel_maintenance_workers = 0; SET maintenance_work_mem = '512MB'")
        run(db, statement)


def load_part(sensors: int, part: tuple[str, range]) -> None:
    with connect() as db:
        copy_readings(db, part[0], sensors, part[1])


def at_once(work: str, do: Callable[[Any], None], tasks: Iterable[object]) -> None:
    with concurrent.futures.ProcessPoolExecutor(CORES) as processes:
        elapsed = harness.timed(lambda: list(processes.map(do, tasks)))
    report(f"({work})", f"{elapsed / 1e3:.1f} s")


def create_large(db: Connection, sensors: int, parts: dict[str, range]) -> None:
    run(db, f"CREATE TABLE large {COLUMNS} PARTITION BY RANGE (at)")
    for part, minutes in parts.items():
        bounds = f"FOR VALUES FROM ({time_sql(minutes.start)}) TO ({time_sql(minutes.stop)})"
        run(db, f"CREATE UNLOGGED TABLE {part} PARTITION OF large {bounds} {UNVACUUMED}")
    signals.ecg(0)  # reads the records once, before the loaders fork
    at_once("loaded", functools.partial(load_part, sensors), parts.items())
    at_once("vacuumed", run_alone, (f"VACUUM ANALYZE {part}" for part in parts))
    at_once("indexed", run_alone, (f"CREATE INDEX {it}_index ON {it} {INDEX}" for it in parts))
    report_size(db, "large_part_%_index", "large_part___")


def index_large() -> None:
    """100,000,000 readings of 1,000 sensors, in 16 partitions by time, on all cores."""
    sensors, each = 1000, scaled(100_000, 5000) // PARTITIONS
    parts = {f"large_part_{at:02}": range(at * each, (at + 1) * each) for at in range(PARTITIONS)}
    clock = functools.partial(harness.median_ms, repeats=3)
    with with_all_cores("cpu") as db:
        create_large(db, sensors, parts)
        finds = searches(db, "large")
        found = answers(finds)
        for device in ["gpu", "auto", "cpu"] if harness.gpu_name() else ["cpu"]:
            run(db, f"SET gpusdtw.device = {device}")
            assert answers(finds) == found
            work = f"{sensors * each * PARTITIONS:,} readings, with the device {device}"
            report(work, f"{mean_ms(clock, finds):.0f} ms", harness.breakdown(db))

        period = f"since => {time_sql(0)}, until => {time_sql(MINUTES_IN_WEEK)}"
        weeks = searches(db, "large", f", keys => '{{7}}', {period}")
        found_in_week = answers(weeks)

        def report_week(way: str) -> None:
            assert answers(weeks) == found_in_week
            report(f"one sensor's week, {way}", f"{mean_ms(harness.median_ms, weeks):.1f} ms")

        report_week("with the index")
        run(db, "SET gpusdtw.enable_index = off")
        elapsed = harness.timed(lambda: found.append(finds[0]()))
        assert found[-1] == found[0]
        report("the first query, with no index", f"{elapsed:.0f} ms", harness.breakdown(db))

        touched = [part for part, minutes in parts.items() if minutes.start < MINUTES_IN_WEEK]
        at_once("built B-trees", run_alone, (f"CREATE INDEX ON {it} {B_TREE}" for it in touched))
        report_week("with a B-tree")
        run(db, "RESET gpusdtw.enable_index")
        report_week("with both")
        run(db, "DROP TABLE large")
