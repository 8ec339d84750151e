"""Without step or max_gap, an outage is a gap, and random arrivals and bursts are not."""

import itertools
import random

import pytest
from calls import search_samples, watch
from cluster import LONG
from reference import outages

TIMES = {
    "integer": "n",
    "date": "date '2000-01-01' + n",
    "timestamptz": "timestamptz '2024-03-01' + n * interval '1 second'",
    "float8": "n * 0.25::float8",
    "numeric": "n * 0.07",
    "numeric, finer than float8": "1700000000 + n * 1e-9",
}


def create_readings(db, kind, series):
    rows = [(key, time) for key, times in enumerate(series) for time in times]
    db.execute(
        f"CREATE TEMP TABLE readings AS SELECT id, {TIMES[kind]} AS at, 0::real AS value FROM unnest(%s::integer[], %s::integer[]) AS r (id, n)",
        list(map(list, zip(*rows, strict=True))),
    )


def draw_times(rng):
    step = rng.choice([
        lambda: round(rng.expovariate(1 / 30)),
        lambda: rng.choice([1] * 6 + [500]),
        lambda: rng.choice([1] * 20 + [0, 0, 10, 11, 100, 101, 2000]),
        lambda: rng.choice([0] * 5 + [3] * 5 + [31]),
    ])  # fmt: skip
    return list(itertools.accumulate(step() for _ in range(rng.choice([1, 2, 3, 9, 16, 17, 80]))))


@pytest.mark.parametrize("kind", TIMES)
def test_matches_span_every_step_but_the_outages(cpu, kind):
    """Windows of equal rows match wherever they fit, so the matches tile each stretch from its start."""
    rng = random.Random(kind)
    series = [draw_times(rng) for _ in range(600 if LONG else 60)]
    create_readings(cpu, kind, series)
    cpu.execute("SET client_min_messages = warning")
    cut = 0
    for length in (2, 3, 5):
        expected = []
        for key, times in enumerate(series):
            edges = [0, *outages(times), len(times)]
            cut += len(edges) - 2
            for first, end in itertools.pairwise(edges):
                expected += [(key, at + 1) for at in range(first, end - length + 1, length)]
        found = search_samples(cpu, [0] * length, "readings", k=10**6, normalization="window")
        assert sorted((int(row[0]), row[2]) for row in found) == expected
    assert cut > 30


def test_random_arrivals_and_bursts_are_not_cut_up(cpu):
    rng = random.Random(1)
    arrivals = list(itertools.accumulate(round(rng.expovariate(1e-3)) for _ in range(1000)))
    bursts = [3600 * (n // 6) + n % 6 for n in range(1000)]
    create_readings(cpu, "timestamptz", [arrivals, bursts])
    found = search_samples(cpu, [0] * 1000, "readings", normalization="window")
    assert [row[:4] for row in found] == [("0", 0, 1, 1000), ("1", 0, 1, 1000)]


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Auckland"])
def test_no_match_spans_five_months_of_silence(cpu, zone):
    cpu.execute(f"""
        SET timezone = '{zone}';
        CREATE TEMP TABLE readings (at timestamptz, value real);
        INSERT INTO readings VALUES ('2024-01-01 00:00', 9), ('2024-01-01 00:01', 9), ('2024-01-01 00:02', 0),
            ('2024-01-01 00:03', 5), ('2024-06-01 00:00', 0), ('2024-06-01 00:01', 9)
    """)

    def best(**options):
        return search_samples(cpu, [0, 5, 0], "readings", k=1, normalization="none", **options)[0][
            1:4
        ]

    assert best() == (5, 3, 3)
    assert best(max_gap="infinity") == best(max_gap=" Infinity ") == (0, 3, 5)

    # On a grid, 'infinity' fills every hole: the means 5.75 and 4.5 are joined by a line.
    options = {"k": 1, "normalization": "none", "step": "1 day", "origin": "2024-01-01"}
    assert search_samples(cpu, [5.125], "readings", **options)[0][1] == 0.625
    assert search_samples(cpu, [5.125], "readings", **options, max_gap="infinity")[0][1:3] == (
        0,
        77,
    )


@pytest.mark.parametrize("is_indexed", [False, True])
def test_an_alert_waits_while_later_rows_can_close_a_gap(cpu, is_indexed):
    cpu.execute(f"""
        CREATE TEMP TABLE readings (at integer {"PRIMARY KEY" * is_indexed}, value real);
        CREATE TEMP TABLE progress (key text PRIMARY KEY, done_at text)
    """)
    alerts = []
    for row in [
        (1, 9),
        (2, 0),
        (3, 5),
        (100, 0),
        *((at, 9) for at in (*range(101, 109), 200, 201)),
    ]:
        cpu.execute("INSERT INTO readings VALUES (%s, %s)", row)
        alerts += watch(cpu, [0, 5, 0], 1, "none")
    assert alerts == [(None, 0, "2", "100")]
