"""Times with more digits than float64 holds, and a max_gap that is too short."""

import itertools
import math
import random
from fractions import Fraction

import numpy as np
import pytest

from bench.tables import one_row


@pytest.fixture
def device():
    return "cpu"


def aggregate(db, kind, times, step):
    """Each reading's value is its rank in time."""
    ranks = [sorted(times, key=Fraction).index(time) for time in times]
    statement = f"SELECT series_agg(at::{kind}, value, {step}) FROM unnest(%s::text[], %s::integer[]) AS r (at, value)"
    return one_row(db, statement, times, ranks)[0]


def exact_grid(times, step):
    times = sorted(map(Fraction, times))
    points = [math.floor((time - times[0]) / Fraction(step) + Fraction(1, 2)) for time in times]
    ranks = [[rank for rank, it in enumerate(points) if it == at] for at in range(points[-1] + 1)]
    return [np.mean(some) if some else np.nan for some in ranks]


def test_numeric_nanoseconds(db, notices):
    statement = "SELECT series_agg(1700000000000000000::numeric + i * 100, i, 100) FROM generate_series(0, 3) i"
    assert one_row(db, statement) == ([0, 1, 2, 3],)
    assert notices == []


@pytest.mark.parametrize(
    ("start", "step"), [("1700000000.000000", "1e-7"), ("100.0", "0.01"), ("9" * 400, "10")]
)
def test_numeric_times_go_to_the_nearest_point(db, start, step):
    times = [f"{start}{n:03}" for n in random.Random(1).sample(range(0, 200, 5), 25)]
    np.testing.assert_equal(aggregate(db, "numeric", times, step), exact_grid(times, step))


def test_bigint_times_beside_a_midpoint_in_any_order(db):
    step = 2**56
    times = [str(-(2**62) + 1 + n) for n in (0, step * 3 // 2 - 1, step * 7 // 2)]
    for order in itertools.permutations(times):
        np.testing.assert_equal(aggregate(db, "bigint", list(order), step), exact_grid(times, step))


@pytest.mark.parametrize(
    ("times", "step"),
    [
        ([-7, -6, -2, 0, 1, 8], "2.5"),
        ([2**62 + n for n in (0, 1, 4, 9)], "0.5"),
        ([2**63 - 1 - n for n in (0, 3, 6)], "10"),
        ([-(2**63), 0, 2**63 - 1], "1e19"),
    ],
)
def test_whole_times_take_any_step(db, times, step):
    times = list(map(str, times))
    np.testing.assert_equal(aggregate(db, "bigint", times, step), exact_grid(times, step))


def test_dates_take_a_part_of_a_day(db):
    found = aggregate(db, "date", ["20240101", "20240102", "20240104"], "'16 hours'")
    np.testing.assert_equal(found, exact_grid(["0", "24", "72"], 16))


def test_float_times_that_are_too_coarse_for_the_step(db, notices):
    aggregate(db, "float8", ["1.7e18", "1.700000000000001e18"], 1000)
    assert notices == []
    aggregate(db, "float8", ["1.7e18", "1.700000000000001e18"], 100)
    ((severity, _, hint),) = notices
    assert severity == "WARNING" and "256 apart" in hint and "numeric" in hint


def search_times(db, times, max_gap):
    db.execute(f"""
        CREATE OR REPLACE TEMP VIEW readings AS
        SELECT {times} AS at, n AS value FROM unnest('{{0,1,2,2,3,9}}'::integer[]) n
    """)
    return db.execute(
        "SELECT start_pos, end_pos FROM sdtw_search_samples('{0,1}', 'readings', 'value', 'at', k => 1, normalization => 'none', max_gap => %s)",
        (max_gap,),
    ).fetchall()


@pytest.mark.parametrize(
    ("times", "short", "usual"),
    [
        ("'2024-01-01'::timestamptz + n * interval '1 minute'", "10", "00:01:00"),
        ("'2024-01-01'::timestamp + n * interval '36 hours'", "1 day", "1 day 12:00:00"),
        ("'2024-01-01'::date + n * 7", "1", "7 days"),
        ("n * 10", "9.99999999999999999999", "10"),
        ("n * 0.25::float8", "0.1", "0.25"),
        ("1700000000 + n * 1e-9", "0", "1e-09"),
    ],
)
def test_a_max_gap_below_every_step_gives_the_usual_step(db, notices, times, short, usual):
    assert search_times(db, times, short) == [(1, 1)]
    ((severity, message, detail),) = notices
    assert severity == "NOTICE" and "max_gap" in message
    assert f"The usual step is {usual}." in detail

    assert search_times(db, times, usual) == [(1, 2)]
    assert len(notices) == 1


def test_a_max_gap_of_many_nanoseconds_is_exact(db):
    step = 2**53 + 1
    assert search_times(db, f"n * {step}", str(step)) == [(1, 2)]
    assert search_times(db, f"n * {step}", str(step - 1)) == [(1, 1)]
