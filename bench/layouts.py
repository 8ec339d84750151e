"""Searches of readings, of several metrics in each row, and of recordings in chunks."""

import concurrent.futures
import functools
import itertools
import statistics
import threading
from collections.abc import Callable

import numpy as np

from bench import harness, reference, search, sensors, signals
from bench.harness import CORES, Matches, Signal, connect, megabytes, report
from bench.search import SCALE
from bench.tables import Connection, array_bytes, last_search, one_row

RATE = 360
CHUNK = 10 * RATE
START = "'2024-01-01 00:00+00'::timestamptz"
SENSORS = 200
METRICS = ["pressure", "flow", "heat"]
QUERIES = min(search.QUERIES, 4)


def scaled(count: int, least: int = 1) -> int:
    return max(least, round(count * SCALE))


def create(
    name: str, columns: str, select: str, count: int, finish: str = "", loaders: int = CORES
) -> str:
    """Inserts `select` for each n below the count, unless the table is there already.

    Each loader takes one range of n, and their pages are mixed.
    """

    def insert(share: range) -> None:
        with connect() as db:
            numbers = (
                f"(SELECT generate_series({share.start}, {share.stop - 1}::bigint) AS n) AS numbers"
            )
            db.execute(f"INSERT INTO {name} {select.format(numbers=numbers)}".encode())

    with connect() as db:
        if one_row(db, "SELECT obj_description(to_regclass(%s))", name) == ("loaded",):
            return name
        db.execute(
            f"DROP TABLE IF EXISTS {name}; CREATE UNLOGGED TABLE {name} ({columns})".encode()
        )
        if "samples" in columns:
            db.execute(f"ALTER TABLE {name} ALTER samples SET STORAGE EXTERNAL".encode())
        ends = [count * at // loaders for at in range(loaders + 1)]
        shares = [range(first, end) for first, end in itertools.pairwise(ends)]
        with concurrent.futures.ThreadPoolExecutor(loaders) as threads:
            elapsed = harness.timed(lambda: list(threads.map(insert, shares)))
        db.execute(f"{finish}; COMMENT ON TABLE {name} IS 'loaded'".encode())
        db.execute(f"VACUUM (FREEZE, ANALYZE) {name}".encode())
    report(f"(loaded {name})", f"{elapsed / 1e3:.1f} s")
    return name


def search_samples(db: Connection, query: Signal, table: str, options: str = "k => 10") -> Matches:
    statement = f"SELECT key, distance, start_pos, end_pos FROM sdtw_search_samples(%b::float8[], '{table}', {options})"
    return db.execute(statement.encode(), [query.tolist()]).fetchall()


def with_all_cores(device: str = "cpu", cores: int = CORES) -> Connection:
    db = connect(device, cores)
    db.execute(f"SET max_parallel_workers = {cores}".encode())
    db.execute(f"SET max_parallel_workers_per_gather = {cores - 1}".encode())
    return db


def on_one_core(db: Connection, work: Callable[[], object]) -> float:
    """The least CPU time of three runs."""
    times = []
    for _ in range(3):
        began = harness.cpu_ms(db)
        work()
        times.append(harness.cpu_ms(db) - began)
    return min(times)


# Chunks


def in_chunks(name: str, row: Callable[[int], Signal], rows: int) -> str:
    """Loads each row as a recording in ten-second chunks."""
    with connect() as db:
        if one_row(db, "SELECT obj_description(to_regclass(%s))", name) == ("loaded",):
            return name
        db.execute(
            f"""
            DROP TABLE IF EXISTS {name};
            CREATE UNLOGGED TABLE {name} (id text, at timestamptz, samples real[], PRIMARY KEY (id, at));
            ALTER TABLE {name} ALTER samples SET STORAGE EXTERNAL
            """.encode()
        )
        row(0)  # reads any records once, before the loaders fork
        shares = [range(first, rows, CORES) for first in range(CORES)]
        with concurrent.futures.ProcessPoolExecutor(CORES) as loaders:
            copy = functools.partial(copy_chunks, name, row)
            elapsed = harness.timed(lambda: list(loaders.map(copy, shares)))
        db.execute(f"COMMENT ON TABLE {name} IS 'loaded'".encode())
        db.execute(f"VACUUM (FREEZE, ANALYZE) {name}".encode())
    report(f"(loaded {name})", f"{elapsed / 1e3:.1f} s")
    return name


def copy_chunks(name: str, row: Callable[[int], Signal], keys: range) -> None:
    statement = f"COPY {name} FROM STDIN (FORMAT binary)".encode()
    with connect() as db, db.cursor().copy(statement) as copy:
        copy.set_types(["text", "int8", "bytea"])
        for key in keys:
            samples = row(key)
            for first in range(0, len(samples), CHUNK):
                chunk = array_bytes(samples[first : first + CHUNK])
                copy.write_row((str(key), first * 1_000_000 // RATE, chunk))


def record(key: int) -> Signal:
    return signals.records(*signals.RECORDS)[key]


def beside_rows(
    db: Connection,
    table: str,
    row: Callable[[int], Signal],
    queries: list[Signal],
    clock: Callable[[Callable[[], object]], float],
) -> None:
    """sdtw_search takes each chunk as a series, so it loses the matches at their borders."""
    times = []
    for query in queries:
        joined = functools.partial(search_samples, db, query, table, f"k => 10, rate => '{RATE}'")
        apart = functools.partial(harness.search, db, query, table, "k => 10")
        found = joined()
        windows = np.array([row(int(key))[start - 1 : end] for key, _, start, end in found])
        expected = reference.window_distances(query, windows, "shape")
        np.testing.assert_allclose([match[1] for match in found], expected, rtol=1e-4, atol=1e-3)
        times.append((clock(apart), clock(joined)))
    theirs, ours = (statistics.geometric_mean(column) for column in zip(*times, strict=True))
    report(
        f"{len(queries)} queries of 256 points",
        f"{ours:.1f} ms",
        f"sdtw_search: {theirs:.1f} ms; ratio {ours / theirs:.2f}; {harness.breakdown(db)}",
    )


def chunks_core() -> None:
    """The twelve ECG records in ten-second chunks, on one core."""
    rows = min(scaled(len(signals.RECORDS)), len(signals.RECORDS))
    table = in_chunks(f"records_in_chunks_{rows}", record, rows)
    with with_all_cores(cores=1) as db:
        queries = signals.queries(signals.ecg, search.POINTS, QUERIES)
        beside_rows(db, table, record, queries, functools.partial(on_one_core, db))


def chunks_gpu() -> None:
    """A billion ECG samples in ten-second chunks, cached on the GPU."""
    rows = scaled(2000)
    row = functools.partial(signals.ecg, length=139 * CHUNK)
    table = in_chunks(f"ecg_in_chunks_{rows}", row, rows)
    with with_all_cores("gpu") as db:
        queries = signals.queries(signals.ecg, search.POINTS, QUERIES)
        beside_rows(db, table, row, queries, functools.partial(harness.median_ms, repeats=3))


def chunks_long() -> None:
    """One series of 300,000,000 samples in ten-second chunks: memory, and a standing query."""
    count = scaled(300_000_000 // CHUNK, 100)
    chunk = (
        f"SELECT {START} + n * interval '10 s', series_cbf({CHUNK}, n::integer) FROM {{numbers}}"
    )
    name = f"long_recording_{count}"
    create(name, "at timestamptz, samples real[]", chunk, count, f"CREATE INDEX ON {name} (at)")
    with with_all_cores(cores=1) as db:
        # The query lies across the border of the last two chunks.
        halves = f"(series_cbf({CHUNK}, {count - 2}))[{CHUNK - 127}:] || (series_cbf({CHUNK}, {count - 1}))[:128]"
        query = np.array(one_row(db, f"SELECT {halves}")[0], np.float32)
        pid, peak, done = db.info.backend_pid, 0.0, threading.Event()

        # Shared buffers would count in VmHWM.
        def follow_memory() -> None:
            nonlocal peak
            while not done.wait(0.005):
                peak = max(peak, megabytes(pid))

        follower = threading.Thread(target=follow_memory)
        follower.start()
        began = harness.cpu_ms(db)
        try:
            ((_, _, start, _),) = search_samples(db, query, name, f"k => 1, rate => '{RATE}'")
        finally:
            done.set()
            follower.join()
        assert start == (count - 1) * CHUNK - 127
        seconds = (harness.cpu_ms(db) - began) / 1e3
        report(f"{count * CHUNK:,} samples: private memory", f"{peak:.0f} MB", f"{seconds:.1f} s")

        since = f"{START} + {count - 50} * interval '10 s'"
        watch = f"SELECT count(*) FROM sdtw_watch(%s::float8[], '{name}', progress => 'long_progress', max_distance => 1, rate => '{RATE}'"
        with db.transaction(force_rollback=True):
            db.execute("CREATE TABLE long_progress (key text PRIMARY KEY, done_at text)")
            one_row(db, f"{watch}, since => ({since})::text)", query.tolist())
            added = chunk.format(numbers=f"generate_series({count}, {count + 5}) AS n")
            db.execute(f"INSERT INTO {name} {added}".encode())
            before = sensors.rows_read(db, name)
            elapsed = harness.timed(lambda: one_row(db, f"{watch})", query.tolist()))
            read = sensors.rows_read(db, name) - before
        report("sdtw_watch after 6 new chunks", f"{elapsed:.1f} ms", f"read {read} rows")


# Readings


def metrics_table(loaders: int = 1) -> str:
    """Each sensor reports three metrics every second. One loader stores them in order of time."""
    rows = scaled(20_000_000, 1000 * SENSORS)
    waves = ", ".join(
        f"sin(n / {SENSORS} / {period}::float8 + n % {SENSORS}) + random() / 4"
        for period in (40, 55, 70)
    )
    return create(
        f"metrics_{rows}_by_{loaders}",
        f"sensor integer, at timestamptz, {', '.join(f'{name} real' for name in METRICS)}",
        f"SELECT n % {SENSORS}, {START} + n / {SENSORS} * interval '1 s', {waves} FROM {{numbers}}",
        rows,
        loaders=loaders,
    )


def search_for_excerpt(db: Connection, table: str, metrics: list[str]) -> Callable[[], None]:
    """The search checks that it finds the excerpt where it came from."""
    arrays = ", ".join(f"array_agg({name} ORDER BY at)" for name in metrics)
    period = f"at >= {START} + interval '500 s' AND at < {START} + interval '756 s'"
    query = np.array(one_row(db, f"SELECT {arrays} FROM {table} WHERE sensor = 7 AND {period}"))
    options = f"k => 1, key_column => 'sensor', value_columns => '{{{','.join(metrics)}}}'"

    def find() -> None:
        assert search_samples(db, query, table, options) == [("7", 0, 501, 756)]

    return find


def beside_group_by(table: str) -> None:
    total = f"SELECT count(s) FROM (SELECT sum(pressure) AS s FROM {table} GROUP BY sensor) AS sums"
    for cores in sorted({CORES, 2}, reverse=True):
        with with_all_cores(cores=cores) as db:
            ours = harness.median_ms(search_for_excerpt(db, table, METRICS[:1]), 3)
            details = harness.breakdown(db)
            theirs = harness.median_ms(functools.partial(one_row, db, total), 3)
        report(
            f"a 256-point query on {cores} cores",
            f"{ours:.0f} ms",
            f"GROUP BY: {theirs:.0f} ms; ratio {ours / theirs:.2f}; {details}",
        )


def readings() -> None:
    """20,000,000 readings of 200 sensors in order of time, on all cores and on two."""
    beside_group_by(metrics_table())


def readings_mixed() -> None:
    """The same readings, from 16 periods that were loaded at once, so each series must be sorted."""
    beside_group_by(metrics_table(loaders=16))


def readings_columns() -> None:
    """The time to read three columns of those readings, and one."""
    table = metrics_table()
    with with_all_cores() as db:
        reading = []
        for metrics in (METRICS[:1], METRICS):
            find, times, spent = search_for_excerpt(db, table, metrics), [], []
            for _ in range(3):
                times.append(harness.timed(find))
                spent.append(last_search(db)["read_ms"])
            reading.append(min(spent))
            report(", ".join(metrics), f"{min(times):.0f} ms", harness.breakdown(db))
    report("three columns over one, in reading time", f"{reading[1] / reading[0]:.2f}")


def readings_keys() -> None:
    """Short series of 10 readings with a key of two columns, on one core."""
    for count in (scaled(10_000), scaled(100_000), scaled(300_000)):
        name = f"short_series_{count}"
        create(
            name,
            "site text, sensor integer, at date, value real",
            f"SELECT 'site ' || n % {count} % 100, n % {count} / 100, current_date + (n / {count})::integer, random() FROM {{numbers}}",
            10 * count,
            f"ALTER TABLE {name} ADD PRIMARY KEY (site, sensor, at)",
        )
        with with_all_cores(cores=1) as db:
            find = functools.partial(search_samples, db, np.array([1, 3, 2, 0], np.float32), name)
            elapsed = on_one_core(db, find)
            assert last_search(db)["samples"] == 10 * count
        report(f"{count:,} series", f"{elapsed:.0f} ms", f"{1e3 * elapsed / count:.1f} µs for each")
