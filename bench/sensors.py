"""Tables of one sample a row, searched by elapsed time, by key and by period."""

import functools
import os
import statistics
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench import harness
from bench.harness import connect, report
from bench.tables import Connection, last_search, one_row

Incident = tuple[str, float, float]  # the sensor, and the first and last second

INCIDENT_SECONDS = 7200
DAY = 86_400


def incident(phase: NDArray[np.float64]) -> NDArray[np.float64]:
    """A climb, a crash and an overshoot, as the phase goes from 0 to 1."""
    return np.interp(phase, [0, 0.1, 0.4, 0.5, 0.6, 0.75, 0.9, 1], [0, 0, 8, -5, -5, 4, 0, 0])


def plant_incidents(db: Connection, days: int) -> list[Incident]:
    """Makes `ragged`: 25 sensors with their own rates, levels and gains, and two incidents each."""
    random = np.random.default_rng(1)
    planted = []
    db.execute("CREATE TEMP TABLE ragged (sensor text, at float8, value real)")
    with db.cursor().copy("COPY ragged FROM STDIN") as copy:
        for sensor in map(str, range(25)):
            period = random.choice([15, 30, 60, 120, 240])
            times = np.arange(0.0, days * DAY, period)
            times += random.uniform(-0.4, 0.4, len(times)) * period
            times = times[random.random(len(times)) >= 0.03]
            values = 2 * np.sin(times / DAY * 2 * np.pi) + random.normal(0, 0.3, len(times))
            for half in (0, 1):
                start = (half + random.uniform(0.1, 0.7)) * days * DAY / 2
                length = INCIDENT_SECONDS * random.uniform(0.7, 1.4)
                values += incident((times - start) / length)
                planted.append((sensor, start, start + length))
            values = values * random.uniform(0.5, 2) + random.uniform(10, 90)
            for time, value in zip(times.tolist(), values.tolist(), strict=True):
                copy.write_row((sensor, time, value))
    return planted


def count_found(db: Connection, planted: list[Incident], options: str) -> int:
    """An incident is found if it shares half of their joint span with one of the best matches."""
    matches = db.execute(
        f"""
        SELECT key, start_at::float8, end_at::float8
        FROM sdtw_search_samples(%s::float8[], 'ragged', 'value', 'at', k => {len(planted)}, {options})
        """.encode(),
        [incident(np.linspace(0, 1, INCIDENT_SECONDS // 60)).tolist()],
    ).fetchall()
    return sum(
        any(
            key == sensor
            and min(end, last) - max(start, first) >= (max(end, last) - min(start, first)) / 2
            for key, start, end in matches
        )
        for sensor, first, last in planted
    )


def incidents() -> None:
    """50 stretched incidents, in sensors with jitter, 3% drop-outs and differing rates."""
    with connect() as db:
        planted = plant_incidents(db, days=14)
        for mode in [
            "normalization => 'sliding', warping => 'limited'",
            "normalization => 'sliding'",
            "normalization => 'window', radius => 12",
        ]:
            on_grid = count_found(db, planted, f"{mode}, step => '60', max_gap => '1200'")
            report(mode, f"{on_grid} found", f"without step: {count_found(db, planted, mode)}")


@functools.cache
def readings_table() -> str:
    """10,000,000 readings of 100 sensors, a minute apart with jitter and 3% drop-outs."""
    with connect() as db:
        db.execute(
            f"""
            SELECT setseed(0);
            CREATE UNLOGGED TABLE jittered AS
            SELECT id::integer, '2024-01-01 00:00+00'::timestamptz + (n + 1.2 * random() - 0.6) * interval '1 minute' AS at, value
            FROM {harness.ecg_table(100, 103_200)}, unnest(samples) WITH ORDINALITY AS s (value, n)
            WHERE random() >= 0.03 ORDER BY at LIMIT 10000000
            """.encode()
        )
        db.execute("VACUUM (FREEZE, ANALYZE) jittered")
    return "jittered"


def search(db: Connection, query: list[float], table: str, options: str) -> harness.Matches:
    statement = f"SELECT * FROM sdtw_search_samples(%s::float8[], '{table}', 'value', 'at', 'id', {options})"
    return db.execute(statement.encode(), [query]).fetchall()


def processor_ms(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().split(")")[-1].split()
    return 1000 * (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def step() -> None:
    """A 256-point query in 10,000,000 ragged rows, with and without step, on one core."""
    table = readings_table()
    query = harness.new_query(256).tolist()
    times: dict[str, list[float]] = {"NULL": [], "'1 minute'": [], "'1 hour'": []}
    with connect("cpu", cores=1) as db:
        for _ in range(5):
            for length, taken in times.items():
                before = processor_ms(db.info.backend_pid)
                found = search(db, query, table, f"normalization => 'zscore', step => {length}")
                taken.append(processor_ms(db.info.backend_pid) - before)
                assert len(found) == 10
    for length, taken in times.items():
        ratio = statistics.median(taken) / statistics.median(times["NULL"])
        report(
            f"step => {length}, in processor time",
            f"{statistics.median(taken):.0f} ms",
            f"{ratio:.2f} times the search without step",
        )


def century() -> None:
    """Two readings a century apart, at a step of 1 ms."""
    with connect("cpu") as db:
        db.execute("""
            CREATE TEMP TABLE century (id integer, at timestamp, value real);
            INSERT INTO century VALUES (1, '1924-01-01', 1), (1, '2024-01-01', 2)
        """)
        query = harness.new_query(256).tolist()
        options = "normalization => 'sliding', step => '1 ms'"
        search(db, query, "century", "normalization => 'sliding'")
        before = harness.megabytes(db.info.backend_pid, "VmHWM")
        elapsed = harness.median_ms(lambda: search(db, query, "century", options))
        grown = harness.megabytes(db.info.backend_pid, "VmHWM") - before
        assert [match[2] for match in search(db, query, "century", options)] == [1, None]
    report(
        "'sliding'", f"{elapsed:.1f} ms", f"peak memory over a search without step: {grown:.1f} MB"
    )


def rows_read(db: Connection, tables: str = ".*") -> int:
    """In this transaction, from the tables whose names match the pattern."""
    statement = "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables WHERE relname ~ %s"
    return int(one_row(db, statement, f"^({tables})$")[0])


def one_week() -> None:
    """One sensor's week among 10,000,000 rows."""
    table = readings_table()
    query = harness.new_query(256).tolist()
    since, until = "'2024-01-08 00:00+00'", "'2024-01-15 00:00+00'"
    options = f"normalization => 'zscore', keys => '{{7}}', since => {since}, until => {until}"
    with connect() as db:
        db.execute(
            f"""
            CREATE UNLOGGED TABLE indexed AS TABLE {table};
            CREATE INDEX ON indexed (id, at);
            CREATE TABLE parted (LIKE {table}) PARTITION BY LIST (id);
            CREATE UNLOGGED TABLE parted_rest PARTITION OF parted DEFAULT;
            CREATE TABLE parted_7 PARTITION OF parted FOR VALUES IN (7) PARTITION BY RANGE (at);
            CREATE UNLOGGED TABLE parted_7_rest PARTITION OF parted_7 DEFAULT;
            CREATE UNLOGGED TABLE parted_7_week PARTITION OF parted_7 FOR VALUES FROM ({since}) TO ({until});
            INSERT INTO parted TABLE {table};
            ANALYZE indexed, parted
            """.encode()
        )
        (wanted,) = one_row(
            db, f"SELECT count(*) FROM parted WHERE id = 7 AND at >= {since} AND at < {until}"
        )
        for name in ["indexed", "parted"]:
            elapsed = harness.median_ms(functools.partial(search, db, query, name, options))
            with db.transaction():
                before = rows_read(db)
                search(db, query, name, options)
                read = rows_read(db) - before
            assert last_search(db)["samples"] == wanted
            report(name, f"{elapsed:.1f} ms", f"read {read} rows, for the week's {wanted}")
        db.execute("DROP TABLE indexed, parted")
