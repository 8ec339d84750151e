"""Several metrics in each row are the channels of one series, in searches and in standing queries."""

import itertools
import math
import random

import numpy as np
import psycopg
import pytest
import reference
from calls import near, search
from cluster import LONG
from test_grid import full_grid
from test_watch_rule import Layout, apply_rule, is_reading, limited_costs

from bench.tables import one_row

COLUMNS = ["flow", "heat", "load"]
MAX_GAP = 6
STEP = 2


@pytest.fixture
def device():
    return "cpu"


def create(db, rows=(), index=""):
    db.execute(f"""
        DISCARD TEMP;
        CREATE TEMP TABLE metrics (pump text, at integer, load float8, flow float8, heat float8);
        CREATE TEMP TABLE progress (key text PRIMARY KEY, done_at text);
        {index}
    """)
    insert(db, rows)


def insert(db, rows):
    with db.cursor().copy("COPY metrics (pump, at, flow, heat, load) FROM STDIN") as copy:
        for time, values in rows:
            copy.write_row(("a", time, *values))


def run(db, function, query, **options):
    options = {"value_columns": COLUMNS, "max_gap": str(MAX_GAP), **options}
    named = "".join(f", {name} => %({name})s" for name in options)
    return db.execute(
        f"SELECT * FROM {function}(%(query)s::float8[], 'metrics', time_column => 'at', key_column => 'pump'{named})",
        {"query": np.asarray(query, float).tolist(), **options},
    ).fetchall()


def draw_rows(rng, is_on_grid, level=0):
    """In order of time. On a grid, the metrics come apart, and one of them falls silent for a while."""
    silent = rng.randrange(60)
    rows, time = [], 0
    for number in range(90):
        time += rng.choices([0, 1, 2, 5, 25], [8 * is_on_grid + 1, 20, 10, 1, 0.5])[0]
        lost = [rng.random() < (0.4 if is_on_grid else 0.02) and number > 0 for _ in COLUMNS]
        lost[1] |= silent < number < silent + 14
        values = [rng.gauss(0, 1), rng.gauss(0, 1), rng.gauss(level, 1)]
        gap = rng.choice([None, math.nan])
        rows.append((time, [gap if out else it for out, it in zip(lost, values, strict=True)]))
    return rows


def lay_out(rows, is_on_grid):
    """The times, and the values as [channel][time]. Between rows, a gap has the time None."""
    if is_on_grid:
        grids = [
            full_grid([(time, values[at]) for time, values in rows], STEP, 0, MAX_GAP)
            for at in range(len(COLUMNS))
        ]
        series = np.full((len(grids), max(first + len(it) for first, it in grids)), math.nan)
        for channel, (first, values) in zip(series, grids, strict=True):
            channel[first : first + len(values)] = values
        start = min(first for first, _ in grids)
        return [point * STEP for point in range(start, series.shape[1])], series[:, start:]
    samples = []
    for time, values in sorted(
        (time, [it if is_reading(it) else math.inf for it in values]) for time, values in rows
    ):
        if samples and time - samples[-1][0] > MAX_GAP:
            samples.append((None, [math.inf] * len(COLUMNS)))
        samples.append((time, values))
    series = np.array([values for _, values in samples]).T
    return [time for time, _ in samples], np.where(np.isinf(series), math.nan, series)


def grid_options(is_on_grid):
    return {"step": str(STEP)} if is_on_grid else {}


@pytest.mark.parametrize("is_on_grid", [False, True])
@pytest.mark.parametrize("normalization", ["none", "zscore", "sliding", "window", "shape"])
def test_a_search_agrees_with_the_reference(db, normalization, is_on_grid):
    for seed in range(30 if LONG else 2):
        rng = random.Random(f"{seed} {normalization}")
        rows = draw_rows(rng, is_on_grid)
        query = [[rng.gauss(0, 1) for _ in range(4)] for _ in COLUMNS]
        times, series = lay_out(rows, is_on_grid)
        create(db, rng.sample(rows, len(rows)))
        options = {"k": 3, "normalization": normalization}
        expected = [
            (
                key,
                distance,
                *(end - times[:end].count(None) for end in ends),
                *(str(times[end - 1]) for end in ends),
            )
            for key, distance, *ends in reference.search(query, [("a", series)], **options)
        ]
        found = run(db, "sdtw_search_samples", query, **options, **grid_options(is_on_grid))
        assert len(found) == 3
        assert found == near(expected)


@pytest.mark.parametrize("normalization", ["none", "sliding", "shape"])
def test_columns_of_mixed_types_give_the_bits_of_an_array(db, normalization):
    db.execute("""
        CREATE TEMP TABLE metrics AS
            SELECT 'a' AS pump, at, sin(at)::real AS flow, 1e9 + cos(at * at) AS heat, at * at % 7 AS load
            FROM generate_series(1, 700) at;
        CREATE TEMP TABLE arrays AS
            SELECT pump, ARRAY[array_agg(flow::float8 ORDER BY at), array_agg(heat ORDER BY at),
                               array_agg(load::float8 ORDER BY at)] AS samples
            FROM metrics GROUP BY pump
    """)
    query = np.random.default_rng(1).normal(size=(3, 9))
    found = run(db, "sdtw_search_samples", query, normalization=normalization)
    expected = search(db, query, "arrays", normalization=normalization, key_column="pump")
    assert [row[:4] for row in found] == expected


def alignments(query, series, normalization):
    """Every (distance, end, start)."""
    points = query.shape[1]
    for start in range(series.shape[1]):
        samples = series.T[
            start : start + (points if normalization == "window" else 2 * points - 1)
        ]
        samples = np.array(list(itertools.takewhile(lambda it: np.isfinite(it).all(), samples)))
        if normalization != "window":
            for length, cost in enumerate(limited_costs(query.T, samples, 2, 0)):
                yield cost**0.5, start + length, start
        elif len(samples) == points:
            cost, _ = reference.best_path(query, reference.normalize(samples.T, "zscore"), 2, 0, 0)
            yield cost**0.5, start + points - 1, start


def expected_alerts(query, rows, normalization, is_on_grid):
    """A threshold that a fifth of the alignments meet, and its alerts."""
    times, series = lay_out(rows, is_on_grid)
    if normalization == "sliding":
        series = reference.normalize(series, "sliding", query.shape[1])
    query = query if normalization == "none" else reference.normalize(query, "zscore")
    found = list(alignments(query, series, normalization))
    distances = sorted(it[0] for it in found if math.isfinite(it[0]))
    threshold = float(np.mean(distances[len(distances) // 5 :][:2]))
    layout = Layout(times, series.sum(axis=0), [0] * len(times))
    alerts, _ = apply_rule(found, layout, 2 * query.shape[1], threshold)
    return threshold, [("a", it.distance, str(it.start_at), str(it.end_at)) for it in alerts]


@pytest.mark.parametrize("index", ["", "CREATE INDEX ON metrics (pump, at)"], ids=["scan", "walk"])
@pytest.mark.parametrize("is_on_grid", [False, True])
@pytest.mark.parametrize("normalization", ["none", "sliding", "window"])
def test_alerts_follow_the_rule_however_the_rows_arrive(db, normalization, is_on_grid, index):
    for seed in range(30 if LONG else 1):
        rng = random.Random(f"{seed} {normalization} {index}")
        rows = draw_rows(rng, is_on_grid, level=0 if normalization == "none" else 1e9)
        query = np.array([[rng.gauss(0, 1) for _ in range(4)] for _ in COLUMNS])
        threshold, expected = expected_alerts(query, rows, normalization, is_on_grid)
        options = {
            "progress": "progress",
            "max_distance": threshold,
            "normalization": normalization,
            **grid_options(is_on_grid),
        }
        create(db, rows, index)
        at_once = run(db, "sdtw_watch", query, flush=True, **options)
        assert at_once == near(expected) != []

        create(db, index=index)
        alerts = []
        for first in range(0, len(rows), 2):
            insert(db, rows[first : first + 2])
            alerts += run(db, "sdtw_watch", query, **options)
        assert alerts + run(db, "sdtw_watch", query, flush=True, **options) == at_once


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_an_alert_has_the_bits_of_the_best_match(db, metric):
    rng = random.Random(metric)
    create(db, draw_rows(rng, False))
    options = {"normalization": "none", "metric": metric, "penalty": 0.3}
    for _ in range(10):
        query = [[rng.gauss(0, 1) for _ in range(6)] for _ in COLUMNS]
        (best,) = run(db, "sdtw_search_samples", query, k=1, warping="limited", **options)
        db.execute("DELETE FROM progress")
        watching = {"progress": "progress", "max_distance": best[1], "flush": True}
        assert run(db, "sdtw_watch", query, **watching, **options) == [(*best[:2], *best[4:])]


def test_a_silent_metric_holds_a_series_back_only_until_it_has_a_gap(db):
    create(db, [(0, [1, 2, 3])], "CREATE INDEX ON metrics (pump, at)")
    options = {"progress": "progress", "max_distance": 0, "normalization": "none", "step": "1"}
    done = []
    for time in range(1, MAX_GAP + 3):
        insert(db, [(time, [1, None, 3])])
        run(db, "sdtw_watch", [[9], [9], [9]], **options)
        done.append(int(one_row(db, "SELECT done_at FROM progress")[0]))
    assert done == [0] * MAX_GAP + [MAX_GAP, MAX_GAP + 1]


def test_metrics_in_different_rows_need_a_step(db, notices):
    create(db, [(0, [1, None, 3]), (0, [None, 2, None])])
    options = {"query": [[1], [2], [3]], "normalization": "none"}
    assert run(db, "sdtw_search_samples", step="1", **options) == [("a", 0, 1, 1, "0", "0")]
    assert notices == []
    assert run(db, "sdtw_search_samples", **options) == []
    assert ["pass step" in hint for _, _, hint in notices] == [True]


def test_bad_input(db):
    create(db)
    with pytest.raises(psycopg.errors.ArraySubscriptError, match="1 channel, but the call reads 3"):
        run(db, "sdtw_watch", [1, 2, 3], progress="progress", max_distance=1)
    insert(db, [(1, [1, 2, 3])])
    with pytest.raises(psycopg.errors.ArraySubscriptError, match="3 channels, but the query has 1"):
        run(db, "sdtw_search_samples", [1, 2, 3])
    insert(db, [(2, [1, 2, 1e300])])
    with pytest.raises(psycopg.errors.NumericValueOutOfRange, match='series with key "a"'):
        run(db, "sdtw_search_samples", np.eye(3))


@pytest.mark.parametrize("channels", [1, 2, 3, 5])
def test_long_even_stretches_of_reals_are_the_arrays_samples(db, channels):
    rng = np.random.default_rng(channels)
    series = rng.normal(size=(channels, 3000)).astype(np.float32).astype(float)
    times = np.repeat([2, 3, 2, 1, 2], [700, 15, 1, 1284, 1000]).cumsum()
    names = [f"v{at}" for at in range(channels)]
    db.execute(f"""
        DISCARD TEMP;
        CREATE TEMP TABLE metrics (pump text, at integer, {" real, ".join(names)} real);
        CREATE TEMP TABLE whole (pump text PRIMARY KEY, samples real[])
    """)
    db.execute("INSERT INTO whole VALUES ('a', %s)", [series.squeeze().tolist()])
    with db.cursor().copy("COPY metrics FROM STDIN") as copy:
        for time, values in zip(times, series.T.tolist(), strict=True):
            copy.write_row(("a", time, *values))
    query, options = series[:, 690:698].squeeze(), {"k": 3000, "normalization": "window"}
    found = run(db, "sdtw_search_samples", query, value_columns=names, **options)
    expected = search(db, query, "whole", **options)
    assert len(expected) > 200
    assert [(it[1], int(it[4]), int(it[5])) for it in found] == [
        (distance, times[start - 1], times[end - 1]) for _, distance, start, end in expected
    ]
