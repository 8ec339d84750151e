"""Tables of one sample a row."""

import numpy as np
from numpy.typing import NDArray

from bench.harness import connect, report
from bench.tables import Connection, create_table, one_row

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
    """Among as many of the best matches as there are incidents."""
    matches = db.execute(
        f"""
        SELECT key, start_at::float8, end_at::float8
        FROM sdtw_search_samples(%s::float8[], 'ragged', 'value', 'at', k => {len(planted)}, {options})
        """.encode(),
        [incident(np.linspace(0, 1, INCIDENT_SECONDS // 60)).tolist()],
    ).fetchall()
    return count_matched(planted, matches)


def count_matched(planted: list[Incident], matches: list[Incident]) -> int:
    """An incident counts if it shares half of their joint span with one of the matches."""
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
            "normalization => 'shape', radius => 12",
        ]:
            on_grid = count_found(db, planted, f"{mode}, step => '60', max_gap => '1200'")
            report(mode, f"{on_grid} found", f"without step: {count_found(db, planted, mode)}")


def plant_bumps(db: Connection, noise: float) -> list[Incident]:
    """Makes `bumps`: 20 series of noise, each with five raised cosines of 6 to 60 samples."""
    random = np.random.default_rng(1)
    series = random.normal(0, noise, (20, 5, 2000))
    planted: list[Incident] = []
    for key, part in np.ndindex(series.shape[:2]):
        length = round(3 * 2 * 10 ** random.random())
        start = int(random.integers(100, 1800))
        series[key, part, start : start + length] += 5 * np.hanning(length)
        planted.append((str(key), 2000 * part + start, 2000 * part + start + length))
    create_table(db, "bumps", enumerate(series.reshape(20, -1)))
    return planted


def sketches() -> None:
    """The precision with which {0,5,0} finds 100 bumps of 2 to 20 times its length."""
    scales, floor = ", min_scale => 2, max_scale => 20", ", min_deviation => 1"
    with connect() as db:
        for noise in (0.1, 0.25, 0.5):
            planted = plant_bumps(db, noise)
            for options in ("", floor, scales, scales + floor, ", max_scale => 20" + floor):
                statement = f"""
                    SELECT key, start_pos - 1, end_pos
                    FROM sdtw_search('{{0,5,0}}', 'bumps', {len(planted)}{options})
                """
                found = count_matched(planted, db.execute(statement.encode()).fetchall())
                report(f"noise of {noise}{options}", f"{found / len(planted):.2f}")


def rows_read(db: Connection, tables: str = ".*") -> int:
    """In this transaction, from the tables whose names match the pattern."""
    statement = "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables WHERE relname ~ %s"
    return int(one_row(db, statement, f"^({tables})$")[0])
