"""However rows are divided among calls, sdtw_watch gives each alert of its rule as soon as it settles."""

import collections
import itertools
import math
import random

import numpy as np
import pytest
import reference
from calls import near, reading_by, watch
from cluster import LONG
from test_grid import KINDS, full_grid

from bench.tables import one_row

# `known` holds how many of the series' rows must have arrived for each sample to be final.
Layout = collections.namedtuple("Layout", "times values known")
Alert = collections.namedtuple("Alert", "distance start_at end_at known")


def is_reading(value):
    return value is not None and math.isfinite(value)


def arrived(conditions):
    return next((count for count, holds in enumerate(conditions, 1) if holds), math.inf)


def lay_out_rows(rows, max_gap):
    def doubtful_gaps(count):
        times = [time for time, _ in rows[:count]]
        return reference.outages(times) if max_gap is None and len(set(times)) <= 15 else []

    def known(time):
        """A default gap holds back what follows it, until 15 steps have confirmed it."""
        return arrived(
            later > time and not any(rows[at][0] <= time for at in doubts[count])
            for count, (later, _) in enumerate(rows)
        )

    doubts = [doubtful_gaps(n + 1) for n in range(len(rows))]
    after_gap = {rows[at][0] for at in reference.outages([time for time, _ in rows])}
    samples = []
    # PostgreSQL sorts NaN last, and NULL is read as NaN.
    for time, value in sorted(rows, key=lambda it: (it[0], not is_number(it[1]), it[1] or 0)):
        last = samples[-1][0] if samples else time
        if time > last and (time in after_gap if max_gap is None else time - last > max_gap):
            # A series' only step cannot show that it is an outage.
            settled = arrived(
                later >= time
                and not doubts[at]
                and (max_gap is not None or len({it for it, _ in rows[: at + 1]}) > 2)
                for at, (later, _) in enumerate(rows)
            )
            samples.append((last, math.nan, settled))
        samples.append((time, value if is_reading(value) else math.nan, known(time)))
    return Layout(*zip(*samples, strict=True))


def is_number(value):
    return value is not None and not math.isnan(value)


def lay_out_grid(rows, step, origin, max_gap, width):
    first, values = full_grid(rows, step, origin, max_gap)
    points = [((2 * (time - origin) + step) // (2 * step) - first, value) for time, value in rows]
    read = {point for point, value in points if is_reading(value)}

    def known(point):
        before = max(it for it in read if it <= point)
        after = min((it for it in read if it >= point), default=math.inf)
        if point < len(values) and math.isfinite(values[point]):
            return arrived(later > after for later, _ in points)
        if not width:
            return arrived(later > before + longest_step for later, _ in points)

        # Under 'sliding' the gap's length counts, as far as the rows have shown it.
        return arrived(
            (later >= after and is_reading(value)) or later > max(point, before + longest_step)
            for later, value in points
        )

    # Rows that are no readings can show that a gap follows the last one.
    longest_step = max(max_gap // step, 1)
    blanks = points[-1][0] - len(values)
    if not width:
        values = np.append(values, math.nan)
    elif blanks >= longest_step:
        values = np.append(values, [math.nan] * blanks)
    places = range(len(values))
    return Layout([origin + (first + it) * step for it in places], values, list(map(known, places)))


def slide(layout, width):
    def known(at):
        last = max(at - width // 2, 0) + width - 1
        if math.isnan(layout.values[at]):
            return layout.known[at]
        return layout.known[last] if last < len(layout.known) else math.inf

    scores = reference.slide(np.array(layout.values), width)
    return Layout(layout.times, scores, [known(at) for at in range(len(scores))])


def limited_costs(query, samples, power, penalty):
    """Yields the cost of aligning the query with samples[:1], samples[:2] and so on."""
    has_channels = np.ndim(query) > 1
    best = collections.defaultdict(lambda: math.inf, {(0, 0): 0})
    paired = collections.defaultdict(lambda: math.inf)
    for j, sample in enumerate(samples, 1):
        for i, point in enumerate(query, 1):
            cost = (
                np.sum(abs(point - sample) ** power)
                if has_channels
                else abs(point - sample) ** power
            )
            paired[i, j] = cost + best[i - 1, j - 1]
            warped = min(paired[i - 1, j], paired[i, j - 1]) if i > 1 else math.inf
            best[i, j] = min(paired[i, j], cost + warped + penalty**power)
        yield best[len(query), j]


def alignments(query, values, longest, normalization, metric, penalty, radius=None):
    """Every (distance, end, start)."""
    power = 2 if metric == "euclidean" else 1
    for start in range(len(values)):
        samples = list(itertools.takewhile(math.isfinite, values[start : start + longest]))
        if normalization != "window":
            for length, cost in enumerate(limited_costs(query, samples, power, penalty)):
                yield cost ** (1 / power), start + length, start
        elif len(samples) == longest:
            pair = (reference.zscore(np.array(it))[None] for it in (query, samples))
            cost, _ = reference.best_path(*pair, power, penalty, radius)
            yield cost ** (1 / power), start + longest - 1, start


def apply_rule(found, layout, longest, max_distance):
    """Returns the alerts, and the least change of a distance that could give others."""
    margin = min((abs(distance - max_distance) for distance, _, _ in found), default=math.inf)
    left = [it for it in found if it[0] <= max_distance]
    alerts = []
    while left:
        position = min(end for _, end, _ in left)
        best, *others = sorted(it for it in left if it[2] <= position)
        margin = min([margin, *(other[0] - best[0] for other in others)])
        known = 0
        for at in range(position, position + longest):
            known = max(known, layout.known[at] if at < len(layout.known) else math.inf)
            if at < len(layout.known) and math.isnan(layout.values[at]):
                break
        alerts.append(Alert(best[0], layout.times[best[2]], layout.times[best[1]], known))
        left = [it for it in left if layout.times[it[2]] > layout.times[best[1]]]
    return alerts, margin


class Case:
    """A standing query, the rows of three series, and their alerts."""

    def __init__(self, rng, kind, normalization, is_on_grid):
        self.kind = kind
        self.normalization = normalization

        # Small whole numbers are summed exactly, and often tie.
        self.is_exact = normalization == "none" and not is_on_grid and rng.random() < 0.7
        self.draw = (lambda: float(rng.randrange(3))) if self.is_exact else lambda: rng.gauss(0, 1)
        self.query = [
            self.draw() for _ in range(rng.randint(1 if normalization == "none" else 3, 6))
        ]
        self.level = 0 if normalization == "none" else rng.choice([0, 0, 0, 1e9, 3e4])
        self.longest = len(self.query) if normalization == "window" else 2 * len(self.query) - 1
        self.step = rng.choice([1, 2, 7])
        self.origin = rng.randint(-9, 9) if is_on_grid else None
        self.max_gap = rng.choice([None, rng.randint(self.step, 6 * self.step)])
        self.width = rng.choice([None, rng.randint(3, 14)]) if normalization == "sliding" else None
        self.costs = {
            "metric": rng.choice(["euclidean", "manhattan"]),
            "penalty": rng.choice([0, 0.5]),
        }
        if normalization == "window":
            self.costs["radius"] = rng.randrange(3)

        # Without a grid, a time must be within the range of a float8.
        start = rng.choice([it for it in kind.starts if is_on_grid or abs(it) < 1e300]) + 10
        self.rows = {key: self.draw_rows(rng, start) for key in ("a", "b", None)}
        layouts = {key: self.lay_out(rows) for key, rows in self.rows.items()}
        found = {key: self.align(layout) for key, layout in layouts.items()}
        distances = [it[0] for own in found.values() for it in own if it[0] < math.inf] or [0]
        self.max_distance = float(np.quantile(distances, rng.choice([0.03, 0.15, 0.6]))) + 0.01
        self.alerts, self.is_clear = {}, self.level != 3e4
        for key, layout in layouts.items():
            self.alerts[key], margin = apply_rule(
                found[key], layout, self.longest, self.max_distance
            )
            self.is_clear &= self.is_exact or margin > 2e-5

    def draw_rows(self, rng, time):
        rows = [(time, self.level + self.draw())]
        while len(rows) < 50 and rng.random() > 0.01:
            if rng.random() < 0.04:
                values = [
                    rng.choice([None, math.nan, -math.inf]) for _ in range(rng.choice([1, 1, 13]))
                ]
            else:
                values = [self.level + self.draw()]
            for value in values:
                steps = rng.choice([1] * 30 + [0, 0, 0, 0, 2, 2, 3, 11, 30])
                time += steps * self.step + rng.choice([0, 0, rng.randrange(self.step)])
                rows.append((time, value))
        return rows

    def lay_out(self, rows):
        is_sliding = self.normalization == "sliding"
        if self.origin is None:
            layout = lay_out_rows(rows, self.max_gap)
        else:
            max_gap = self.max_gap or 10 * self.step
            layout = lay_out_grid(
                rows,
                self.step,
                self.origin,
                max_gap,
                is_sliding and (self.width or len(self.query)),
            )
        return slide(layout, self.width or len(self.query)) if is_sliding else layout

    def align(self, layout):
        query = self.query
        if self.normalization == "sliding":
            query = reference.slide(np.array(query), self.width or len(query))
        return list(
            alignments(query, layout.values, self.longest, self.normalization, **self.costs)
        )

    def watch(self, db, progress="progress", **options):
        options |= self.costs | {"width": self.width}
        if self.max_gap is not None:
            options["max_gap"] = self.kind.span(self.max_gap)
        if self.origin is not None:
            options |= {"step": self.kind.span(self.step), "origin": self.kind.time(self.origin)}
        return watch(
            db, self.query, self.max_distance, self.normalization, progress=progress, **options
        )

    def printed(self, db, counts):
        """The alerts that have settled once so many rows of each series are there."""
        alerts = [
            (key, it) for key, own in self.alerts.items() for it in own if it.known <= counts[key]
        ]
        times = [self.kind.time(time) for _, it in alerts for time in (it.start_at, it.end_at)]
        texts = iter(one_row(db, f"SELECT %s::text[]::{self.kind.type}[]::text[]", times)[0])
        return [(key, float(it.distance), next(texts), next(texts)) for key, it in alerts]


def by_key(alerts):
    return sorted(alerts, key=lambda alert: (alert[0] is None, alert[0]))


def feed(db, rng, case):
    """Inserts the rows a few at a time, and returns the alerts of the calls between."""
    counts = dict.fromkeys(case.rows, 0)
    alerts = []
    while any(counts[key] < len(rows) for key, rows in case.rows.items()):
        with db.cursor().copy("COPY readings FROM STDIN") as copy:
            for key, rows in case.rows.items():
                batch = rows[counts[key] :][: rng.choice([0, 1, 1, 1, 2, 3, 8, 20])]
                counts[key] += len(batch)
                for time, value in batch:
                    copy.write_row((key, case.kind.time(time), value))
        if rng.random() < 0.3:
            with db.transaction(force_rollback=True):
                case.watch(db, flush=rng.random() < 0.5)
        if rng.random() < 0.2:
            alerts += case.watch(db, keys=rng.sample([*case.rows, "a", "absent"], 3))
            continue
        alerts += case.watch(db)
        if case.is_clear:
            assert by_key(alerts) == near(case.printed(db, counts))
    return by_key(alerts + case.watch(db, flush=True))


@pytest.mark.parametrize("is_on_grid", [False, True], ids=["rows", "step"])
@pytest.mark.parametrize("normalization", ["none", "sliding", "window"])
def test_any_division_gives_the_alerts_of_the_rule(cpu, normalization, is_on_grid):
    cpu.execute("SET timezone = 'UTC'; SET client_min_messages = warning")
    kinds = KINDS * (10 if LONG else 1)
    compared = 0
    for seed, kind in enumerate(kinds):
        rng = random.Random(f"{normalization} {is_on_grid} {seed}")
        case = Case(rng, kind, normalization, is_on_grid)
        cpu.execute(f"""
            DISCARD TEMP;
            CREATE TEMP TABLE readings (sensor text, at {kind.type}, value float8);
            CREATE TEMP TABLE progress (key text PRIMARY KEY, done_at text);
            CREATE TEMP TABLE unused (LIKE progress INCLUDING ALL)
        """)
        if index := rng.choice([None, "sensor, at", "sensor, at", "sensor, at DESC"]):
            cpu.execute(f"CREATE INDEX ON readings ({index})")

        alerts = feed(cpu, rng, case)
        assert alerts == case.watch(cpu, "unused", flush=True), seed
        with reading_by(cpu, index is not None):
            assert case.watch(cpu, flush=True) == [], seed
        if case.is_clear:
            assert alerts == near(case.printed(cpu, dict.fromkeys(case.rows, math.inf))), seed
            compared += len(alerts)
    assert compared > 3 * len(kinds)
