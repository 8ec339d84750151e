"""Standing queries."""

import statistics
import time

import numpy as np

from bench import harness, sensors
from bench.harness import connect, report
from bench.tables import Connection

SENSORS = 1000
NEW_ROWS = 60
CALLS = 5

# Each sensor has this many outages of 12 minutes, one in every 50, which stay open.
OPEN_GAPS = 16
MODES = {
    "'window'": "1.5, 'window'",
    "'window', with step": "1.5, 'window', step => '1 minute'",
    "'none', with step": "4, 'none', step => '1 minute'",
    "'sliding', with step": "2.5, 'sliding', step => '1 minute'",
}
START = "'2024-01-01 00:00+00'::timestamptz"


def add_minutes(db: Connection, shape: list[float], first: int, count: int) -> None:
    """Noise in order of time, as it would arrive. Each sensor has the shape every 1,000 minutes."""
    db.execute(
        f"""
        INSERT INTO watched
        SELECT sensor, {START} + minute * interval '1 minute',
               coalesce((%s::real[])[(minute + sensor) %% {SENSORS} + 1], 0) + 0.4 * random() - 0.2
        FROM (SELECT n / {SENSORS}, n %% {SENSORS}
              FROM generate_series({first * SENSORS}, {(first + count) * SENSORS - 1}) n) AS grid (minute, sensor)
        WHERE minute >= {50 * OPEN_GAPS} OR minute %% 50 NOT BETWEEN 30 AND 41
        """.encode(),
        [shape],
    )


def stored_rows(minutes: int) -> int:
    return (minutes - 12 * OPEN_GAPS) * SENSORS


def call(db: Connection, shape: list[float], mode: int) -> harness.Matches:
    statement = f"SELECT * FROM sdtw_watch(%s::float8[], 'watched', 'value', 'at', 'progress_{mode}', {list(MODES.values())[mode]})"
    return db.execute(statement.encode(), [shape]).fetchall()


def start_watching(db: Connection, shape: list[float], minutes: int) -> None:
    db.execute("CREATE UNLOGGED TABLE watched (sensor integer, at timestamptz, value real)")
    add_minutes(db, shape, 0, minutes)
    db.execute("ALTER TABLE watched ADD PRIMARY KEY (sensor, at); ANALYZE watched")
    for mode in range(len(MODES)):
        db.execute(f"CREATE TABLE progress_{mode} (key text PRIMARY KEY, done_at text)".encode())
        began = time.perf_counter()
        alerts = call(db, shape, mode)
        elapsed = time.perf_counter() - began

        # The shapes among the outages, and at the end of the history, are cut off or have not settled.
        assert minutes - 1300 < len(alerts) <= minutes - 50 * OPEN_GAPS, (mode, len(alerts))
        open_periods = (
            f"SELECT DISTINCT jsonb_array_length(gpusdtw_state -> 'open') FROM progress_{mode}"
        )
        assert db.execute(open_periods.encode()).fetchall() == [
            (OPEN_GAPS + 1,)
        ]  # with the time before
        report(
            f"{stored_rows(minutes):,} rows, {list(MODES)[mode]}, first call", f"{elapsed:.1f} s"
        )


def time_calls(db: Connection, shape: list[float], minutes: int) -> None:
    figures: list[list[tuple[float, float, int]]] = [[] for _ in MODES]
    for first in range(minutes, minutes + CALLS * NEW_ROWS, NEW_ROWS):
        add_minutes(db, shape, first, NEW_ROWS)
        for mode, own in enumerate(figures):
            with db.transaction():
                rows, processor = sensors.rows_read(db, "watched"), harness.cpu_ms(db)
                began = time.perf_counter()
                alerts = call(db, shape, mode)
                elapsed, processor = time.perf_counter() - began, harness.cpu_ms(db) - processor
                own.append((1000 * elapsed, processor, sensors.rows_read(db, "watched") - rows))

            # One sensor's shape ends in each minute. The call before may have been sooner or later with one.
            assert abs(len(alerts) - NEW_ROWS) <= 5, (mode, len(alerts))
            assert len({alert[0] for alert in alerts}) == len(alerts)
    for name, own in zip(MODES, figures, strict=True):
        elapsed, processor, read = map(statistics.median, zip(*own, strict=True))
        report(
            f"{stored_rows(minutes):,} rows, {name}",
            f"{elapsed:.0f} ms",
            f"processor time {processor:.0f} ms; read {read:,.0f} rows",
        )


def watch() -> None:
    """A standing query of 120 points, for 1,000 sensors with 60 new rows and 16 open gaps each, on one core."""
    shape = sensors.incident(np.linspace(0, 1, 120)).tolist()
    with connect("cpu", cores=1) as db:
        for rows in (1000, 10_000):
            minutes = rows + 12 * OPEN_GAPS
            start_watching(db, shape, minutes)
            time_calls(db, shape, minutes)
            tables = "".join(f", progress_{mode}" for mode in range(len(MODES)))
            db.execute(f"DROP TABLE watched{tables}".encode())
