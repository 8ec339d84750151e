"""Tables of one sample a row, searched by elapsed time with step and origin."""

import collections
import datetime
import itertools
import math
import random
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import psycopg
import pytest
import reference
from calls import near, search, search_samples

from bench import sensors
from bench.tables import create_table, last_search, one_row

EPOCH = datetime.datetime(2000, 1, 1)
INTEGER_MAX = 2**31 - 1


@pytest.fixture
def device():
    return "cpu"


def load(db, kind, rows):
    """Rows are (key, time as text, value)."""
    db.execute(f"DISCARD TEMP; CREATE TEMP TABLE readings (sensor text, at {kind}, value float8)")
    with db.cursor().copy("COPY readings FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def load_series(db, kind, readings):
    load(db, kind, [("a", time, value) for time, value in readings])


def found(db, query, **options):
    return search_samples(db, query, "readings", **{"normalization": "none", **options})


def points_of(db, **options):
    """The (position, time, value) of every point that is no gap, for values above zero."""
    rows = found(db, [0], k=1000, metric="manhattan", **options)
    return sorted(((row[2], row[4], row[1]) for row in rows), key=lambda it: it[0] or math.inf)


def full_grid(readings, step, origin, max_gap):
    """The number of the first point, and the values of all, in exact arithmetic."""
    groups = collections.defaultdict(list)
    for time, value in readings:
        if value is not None and math.isfinite(value):
            groups[math.floor(Fraction(time - origin, step) + Fraction(1, 2))].append(value)
    points = sorted(groups)
    means = [np.mean(groups[point]) for point in points]
    values = np.interp(
        range(points[-1] - points[0] + 1), [point - points[0] for point in points], means
    )
    for before, after in itertools.pairwise(points):
        if (after - before) * step > max_gap:
            values[before + 1 - points[0] : after - points[0]] = np.nan
    return points[0], values


def ragged(rng, start, step):
    """Readings that share points, tie between two, and miss few or many."""
    readings = [(start, rng.gauss(0, 1))]
    for _ in range(rng.randint(1, 30)):
        steps = rng.choice([0, 0, 1, 1, 1, 1, 1, 2, 3, 9, 10, 11, 40])
        value = rng.choice([None, math.nan, -math.inf] + [rng.gauss(0, 1)] * 20)
        readings.append((readings[-1][0] + steps * step + rng.randrange(step), value))
    return readings


def timestamp(microseconds):
    return str(EPOCH + datetime.timedelta(microseconds=microseconds))


def decimal(digits):
    return lambda units: str(Decimal(f"{units}e-{digits}"))


# Times and spans are whole numbers of some unit. These are how each is written, and where times start.
Kind = collections.namedtuple("Kind", "type time span starts")
KINDS = [
    Kind("smallint", str, str, [-32000, -100, 0]),
    Kind("integer", str, str, [-(2**31) + 20, -100, 2**31 - 20_000]),
    Kind("bigint", str, str, [-(2**63) + 20, -100, 2**63 - 20_000]),
    Kind("numeric", decimal(9), decimal(9), [-100, 17 * 10**17, 2**63 - 100, -(10**400)]),
    Kind("real", lambda n: str(n / 4), lambda n: str(n / 4), [-100, 2**20]),
    Kind("float8", lambda n: str(n / 4), lambda n: str(n / 4), [-100, 2**40]),
    Kind("date", lambda n: str(EPOCH.date() + datetime.timedelta(n)), str, [-100, 9000]),
    Kind("timestamp", timestamp, "{} microseconds".format, [-100, 2**57]),
    Kind("timestamptz", lambda n: timestamp(n) + "+00", "{} microseconds".format, [-(2**55)]),
]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.type)
def test_matches_are_those_of_the_full_grid(db, kind):
    db.execute("SET timezone = 'Asia/Kathmandu'")
    for seed in range(16):
        rng = random.Random(f"{kind.type} {seed}")
        step = rng.choice([1, 2, 7, 10])
        origin = rng.choice([None, rng.randint(-500, 500)])
        max_gap = rng.choice([None, 0, rng.randint(1, 15 * step)])
        start = rng.choice(kind.starts)
        series = {key: ragged(rng, start + rng.randrange(50), step) for key in "ab"}
        rows = [(key, kind.time(time), value) for key in series for time, value in series[key]]
        load(db, kind.type, rng.sample(rows, len(rows)))

        query = [rng.gauss(0, 1) for _ in range(rng.randint(4, 8))]
        options = {"k": 3, "normalization": ["none", "zscore", "sliding", "window"][seed % 4]}
        if seed % 8 == 2:
            options["width"] = rng.choice([25, 60, 5000])
        grids = {
            key: full_grid(readings, step, origin or 0, 10 * step if max_gap is None else max_gap)
            for key, readings in series.items()
        }
        matches = found(
            db,
            query,
            step=kind.span(step),
            origin=None if origin is None else kind.time(origin),
            max_gap=None if max_gap is None else kind.span(max_gap),
            **options,
        )

        # Straight lines look alike once they are normalized, so rounding orders their matches.
        arrays = [(key, values) for key, (_, values) in grids.items()]
        expected = reference.search(query, arrays, **options)
        assert [row[1:2] for row in matches[:1]] == near(row[1:2] for row in expected[:1])
        create_table(db, "grids", arrays)
        assert [row[:4] for row in matches] == near(search(db, query, "grids", **options))
        for key, _, *places in matches:
            for position, time in zip(places[:2], places[2:], strict=True):
                exact = kind.time((origin or 0) + (grids[key][0] + position - 1) * step)
                assert one_row(db, f"SELECT %s::{kind.type} = %s::{kind.type}", time, exact)[0]


def test_stretched_incidents_are_found_in_ragged_readings(db):
    planted = sensors.plant_incidents(db, days=2)
    options = "normalization => 'sliding', warping => 'limited', step => '60', max_gap => '1200'"
    assert sensors.count_found(db, planted, options) == len(planted) == 50


def test_readings_are_averaged_and_empty_points_filled(db):
    load_series(db, "integer", [(-15, 1), (-6, 3), (15, 8)])
    assert points_of(db, step="10") == [(1, "-10", 2), (2, "0", 4), (3, "10", 6), (4, "20", 8)]


def test_a_mean_does_not_depend_on_the_order_of_the_rows(db):
    readings = [(1, 1e14), (2, 1e-3), (2, -1e14), (3, 1e-3), (4, 3e-3)]
    means = set()
    for seed in range(6):
        load_series(
            db, "numeric" if seed % 2 else "integer", random.Random(seed).sample(readings, 5)
        )
        means.add((seed % 2, *points_of(db, step="10")))
    assert len(means) == 2


def test_values_with_a_high_level_keep_their_shape(db, notices):
    load_series(db, "integer", [(0, 1e9), (0, 1e9 + 2), (2, 1e9 + 5), (3, 1e9 + 2)])
    assert found(db, [1, 3, 5, 2], step="1", normalization="window") == near(
        [("a", 0.0, 1, 4, "0", "3")]
    )
    assert found(db, 1e9 + np.array([3, 5]), step="1", k=1) == [("a", 0, 2, 3, "1", "2")]
    assert notices == []


@pytest.mark.parametrize("kind", ["real", "float8"])
def test_float_times_with_a_decimal_step(db, kind):
    load_series(db, kind, [(0.3, 1), (0.6, 4), (1, 9)])
    assert points_of(db, step="0.1", max_gap="0.3") == [
        *((n, f"0.{n + 2}", n) for n in range(1, 5)),
        (8, "1", 9),
    ]


@pytest.mark.parametrize("kind", ["timestamptz", "timestamp"])
@pytest.mark.parametrize(
    ("first", "days"), [("2024-09-27", 1), ("2024-04-05", 1), ("2024-09-18", 7)]
)
def test_a_clock_change_merges_or_skips_no_day_in_silence(db, kind, first, days):
    """Midnight in Auckland is noon in UTC, or an hour before. The timestamps are in UTC."""
    values = [1, 5, 2, 8, 3]
    start = datetime.datetime.fromisoformat(first).replace(tzinfo=ZoneInfo("Pacific/Auckland"))
    times = [
        str((start + datetime.timedelta(days * n, seconds=n)).astimezone(datetime.UTC))
        for n in range(5)
    ]
    load_series(db, kind, zip(times, values, strict=True))
    with pytest.raises(psycopg.DataError, match="without origin") as error:
        points_of(db, step=f"{days} days")
    for origin in (times[0], error.value.diag.message_hint.split("'")[1]):
        assert [row[2] for row in points_of(db, step=f"{days} days", origin=origin)] == values
    assert [row[2] for row in points_of(db, step=f"{days} days", origin="0")] != values


def test_other_readings_need_no_origin_for_a_daily_step(db):
    start = datetime.datetime(2024, 3, 28, tzinfo=ZoneInfo("Europe/Berlin"))
    load_series(db, "timestamptz", [(str(start + datetime.timedelta(n)), n + 1) for n in range(6)])
    assert [row[2] for row in points_of(db, step="1 day")] == [1, 2, 3, 4, 5, 6]
    hours = [*range(14), *range(36, 60)]
    load_series(
        db,
        "timestamptz",
        [(str(start + datetime.timedelta(hours=n, minutes=50)), 1) for n in hours],
    )
    assert len(points_of(db, step="1 day")) == 3


def test_days_have_24_hours_in_step_but_not_in_max_gap(db):
    db.execute("SET timezone = 'Europe/Berlin'")
    load_series(db, "timestamptz", [("2024-10-26 12:00", 1), ("2024-10-27 12:00", 26)])
    assert points_of(db, step="1 day", origin="2024-10-26 12:00") == [
        (1, "2024-10-26 10:00:00+00", 1),
        (2, "2024-10-27 10:00:00+00", 26),
    ]
    assert len(points_of(db, step="1 hour", max_gap="1 day")) == 26
    assert len(points_of(db, step="1 hour", max_gap="24 hours")) == 2


@pytest.mark.parametrize(
    ("kind", "step", "times"),
    [
        ("timestamp", "1 ms", ["1924-01-01 00:00:00", "2024-01-01 00:00:00"]),
        ("timestamp", "1 us", ["4713-01-01 00:00:00 BC", "294276-01-01 00:00:00"]),
        ("bigint", "1", [str(-(2**63)), str(2**63 - 1)]),
        ("numeric", "1", ["-1" + "0" * 30, "1" + "0" * 30]),
        ("float8", "1e-300", ["-1e+300", "1e+300"]),
    ],
)
@pytest.mark.parametrize("normalization", ["none", "zscore", "sliding"])
def test_a_long_empty_span_is_not_searched(db, kind, step, times, normalization):
    load_series(db, kind, zip(times, [1, 2], strict=True))
    rows = found(db, [1], step=step, normalization=normalization)
    assert [row[2:] for row in rows] == [(1, 1, *times[:1] * 2), (None, None, *times[1:] * 2)]
    assert last_search(db)["samples"] == 3


def test_positions_beyond_an_integer_are_null_and_keep_their_order(db):
    starts = [0, INTEGER_MAX - 1, *(n * 10**10 for n in range(1, 40))]
    load_series(db, "bigint", [(start + n, 1 + n) for start in starts for n in (0, 1)])
    rows = found(db, [1, 2], step="1", k=30)
    assert [row[2:4] for row in rows[:3]] == [(1, 2), (INTEGER_MAX, None), (None, None)]
    assert [row[4:] for row in rows] == [(str(start), str(start + 1)) for start in starts[:30]]


def test_many_matches_are_located_while_the_search_goes_on(db):
    db.execute("""
        SET work_mem = '64kB';
        CREATE TEMP VIEW many AS
        SELECT n % 300 AS sensor, n / 300 * 100 AS at, 0 AS value FROM generate_series(0, 14999) n
    """)
    rows = search_samples(db, [0] * 2000, "many", normalization="none", step="1", max_distance=0)
    assert len(rows) == 15000
    assert all(int(start_at) + 1 == start for _, _, start, _, start_at, _ in rows)


def test_a_step_that_is_far_too_short_gives_the_usual_one(db, notices):
    load_series(db, "timestamp", [(f"2024-01-01 00:0{n}", n) for n in range(5)])
    found(db, [1, 2], step="1 minute", max_gap="0")
    assert notices == []
    found(db, [1, 2], step="1 second")
    ((severity, _, detail),) = notices
    assert severity == "NOTICE" and "The usual step is 00:01:00." in detail


@pytest.mark.parametrize(
    ("kind", "time", "options", "message"),
    [
        ("integer", "1", {"origin": "0"}, "origin applies only with step"),
        ("integer", "1", {"step": "0"}, "more than zero"),
        ("integer", "1", {"step": "0.5"}, "step, which is read as integer"),
        ("integer", "1", {"step": "1", "origin": "0.5"}, "origin, which is read as integer"),
        ("smallint", "1", {"step": "40000"}, "out of range"),
        ("smallint", "32767", {"step": "10"}, "grid point is out of range"),
        ("bigint", str(-(2**63)), {"step": "10"}, "grid point is out of range"),
        ("real", "1", {"step": "1e-60"}, "out of range"),
        ("float8", "1", {"step": "NaN"}, "finite"),
        ("float8", "NaN", {"step": "1"}, "NaN or infinite"),
        ("numeric", "1", {"step": "-1"}, "more than zero"),
        ("numeric", "1", {"step": "1", "origin": "Infinity"}, "origin must be finite"),
        ("numeric", "-Infinity", {"step": "1"}, "NaN or infinite"),
        ("date", "2024-01-01", {"step": "36 hours"}, "whole days"),
        ("date", "2024-01-01", {"step": "1.5"}, "step, which is read as integer"),
        ("date", "2024-01-01", {"step": "7", "origin": "2024-01-01 12:00"}, "time of day"),
        ("date", "infinity", {"step": "1"}, "NaN or infinite"),
        ("timestamp", "2024-01-01", {"step": "1 month"}, "months"),
        ("timestamp", "2024-01-01", {"step": "0.0027777778 s"}, "whole microseconds"),
        ("timestamp", "2024-01-01", {"step": "1.5 microseconds"}, "whole microseconds"),
        ("timestamp", "2024-01-01", {"step": "2000000000 days"}, "too long"),
        ("timestamp", "2024-01-01", {"step": "1 s", "origin": "infinity"}, "origin must be finite"),
        ("timestamp", None, {"step": "1 s"}, "no time"),
    ],
)
def test_what_the_grid_cannot_hold_is_refused(db, kind, time, options, message):
    load_series(db, kind, [(time, 1)])
    with pytest.raises(psycopg.DataError, match=message):
        found(db, [1], **options)


def test_too_many_points_to_fill_are_refused(db):
    load_series(db, "timestamp", [("1924-01-01", 1), ("2024-01-01", 2)])
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="longer step"):
        found(db, [1], step="0.001000 s", max_gap="200 years")
