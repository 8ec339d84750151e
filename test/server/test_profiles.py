"""series_profile, dtw_motifs and dtw_discords, against all pairs in float64."""

import concurrent.futures
import itertools
import math

import numpy as np
import psycopg
import pytest
from calls import near
from cluster import LONG, wait_until
from reference import zscore

from bench.tables import DATA, create_table, one_row

PAIR = "key, start_pos, other_key, other_start_pos, distance"


def named(options):
    return "".join(f", {name} => %({name})s" for name in options)


def profile(db, series, length, **options):
    return db.execute(
        f"SELECT * FROM series_profile(%(series)s::float8[], {length}{named(options)})",
        {"series": series, **options},
    ).fetchall()


def pairs(db, function, source, length, columns=PAIR, **options):
    statement = f"SELECT {columns} FROM dtw_{function}('{source}', {length}{named(options)})"
    return db.execute(statement, options).fetchall()


def windows_of(rows, length, normalization, min_deviation):
    """The (key, position) of each window in the order of ties, and their values by channel."""
    places, values = [], []
    for key, series in sorted(rows, key=lambda row: row[0]):
        channels = np.atleast_2d(np.asarray(series, float))
        for start in range(channels.shape[1] - length + 1):
            window = channels[:, start : start + length]
            if np.isfinite(window).all() and window.std(axis=1).max() >= min_deviation:
                places.append((key, start + 1))
                values.append(list(map(zscore, window)) if normalization == "window" else window)
    return places, np.array(values)


def all_distances(a, b, radius, weights):
    length = a.shape[2]
    costs = {(-1, -1): 0}
    for i, j in itertools.product(range(length), repeat=2):
        if abs(i - j) <= radius:
            ways = [costs[way] for way in [(i - 1, j - 1), (i - 1, j), (i, j - 1)] if way in costs]
            squares = np.square(a[:, None, :, i] - b[None, :, :, j])
            costs[i, j] = (squares * weights).sum(axis=2) + np.min(ways, axis=0)
    return np.sqrt(costs[length - 1, length - 1])


def are_within(places, distance):
    keys, starts = (np.array(column) for column in zip(*places, strict=True))
    return (keys[:, None] == keys) & (abs(starts[:, None] - starts) <= distance)


class AllPairs:
    """Judges each row by its distance, since a near-tie may be settled either way."""

    def __init__(
        self,
        rows,
        others,
        length,
        radius,
        normalization,
        min_deviation,
        exclusion=None,
        weights=None,
    ):
        if weights is not None:
            kept = np.flatnonzero(weights)
            rows, others = (
                side and [(key, series[kept]) for key, series in side] for side in (rows, others)
            )
            weights = np.take(weights, kept)
        self.places, values = windows_of(rows, length, normalization, min_deviation)
        self.others, theirs = windows_of(others or rows, length, normalization, min_deviation)
        self.distances = all_distances(values, theirs, radius, 1 if weights is None else weights)
        self.overlaps = are_within(self.places, length - 1)
        if others is None:
            exclusion = math.ceil(length / 4) if exclusion is None else exclusion
            self.distances[are_within(self.places, exclusion)] = np.inf
        self.nearest = self.distances.min(axis=1)

    def check_row(self, row, wanted):
        own, other = self.places.index(row[:2]), self.others.index(row[2:4])
        assert [(row[4], self.distances[own, other])] == near([(wanted, wanted)]), row
        return own, other

    def check_profile(self, key, found):
        (having,) = np.nonzero(np.isfinite(self.nearest))
        assert [row[0] for row in found] == [self.places[at][1] for at in having]
        for at, (start, distance, other) in zip(having, found, strict=True):
            self.check_row((key, start, self.others[0][0], other, distance), self.nearest[at])

    def check_discords(self, found, k):
        is_free = np.isfinite(self.nearest)
        for row in found:
            own, _ = self.check_row(row, self.nearest[is_free].max())
            assert is_free[own] and [row[4:]] == near([(self.nearest[own],)])
            is_free &= ~self.overlaps[own]
        assert len(found) == k or (len(found) < k and not is_free.any())

    def check_motifs(self, found, k):
        left = self.distances.copy()
        for row in found:
            own, other = self.check_row(row, left.min())
            assert own < other and left[own, other] < np.inf
            taken = self.overlaps[own] | self.overlaps[other]
            left[taken] = left[:, taken] = np.inf
        assert len(found) == k or (len(found) < k and np.isinf(left).all())


def draw_series(random, length):
    size = length + random.integers(10, 60)
    values = [random.normal(size=size).cumsum(), random.integers(0, 3, size)][random.integers(2)]
    values = values.astype(np.float32)
    values[: length + 2] = random.normal(size=length + 2) * 9
    values[random.integers(length + 2, size, 2)] = random.choice([np.nan, np.inf, 1e9, 1], 2)
    return values


@pytest.mark.parametrize("seed", range(200 if LONG else 12))
def test_random_cases_agree_with_all_pairs(db, seed):
    random = np.random.default_rng(seed)
    length, k = int(random.integers(2, 11)), int(random.choice([1, 3, 50]))
    options = {
        "radius": int(random.choice([0, 0, 1, 2, 99])),
        "normalization": "none" if seed % 3 == 0 else "window",
        "min_deviation": float(random.choice([0, 0.7001])),
    }
    rows, good = ([(key, draw_series(random, length)) for key in keys] for keys in ("bBa", "ba"))
    create_table(db, "pg_temp.examined", rows)
    create_table(db, "pg_temp.good", good)
    (key, series), other = rows[0], good[0][1].tolist()

    found = profile(db, series.tolist(), length, other=other, **options)
    AllPairs(rows[:1], good[:1], length, **options).check_profile(key, found)
    found = pairs(db, "discords", "examined", length, k=k, reference="good", **options)
    AllPairs(rows, good, length, **options).check_discords(found, k)

    options["exclusion"] = None if seed % 2 else int(random.integers(3 * length))
    found = profile(db, series.tolist(), length, **options)
    AllPairs(rows[:1], None, length, **options).check_profile(key, found)
    expected = AllPairs(rows, None, length, **options)
    expected.check_discords(pairs(db, "discords", "examined", length, k=k, **options), k)
    if options["exclusion"] is None:
        expected = AllPairs(rows, None, length, **options | {"exclusion": length - 1})
    expected.check_motifs(pairs(db, "motifs", "examined", length, k=k, **options), k)


def draw_channels(random, length, count):
    """A channel may stand still for a while. Gaps spare the first windows."""
    channels = [draw_series(random, length) for _ in range(count)]
    values = np.array([channel[: min(map(len, channels))] for channel in channels])
    for channel in values[random.random(count) < 0.5]:
        channel[random.integers(length + 2, length + 9) :][: 2 * length] = 3
    return values


@pytest.mark.parametrize("seed", range(200 if LONG else 6))
def test_random_channels_agree_with_all_pairs(db, seed):
    random = np.random.default_rng([seed, 1])
    length, k, count = int(random.integers(2, 9)), int(random.choice([1, 3, 50])), 2 + seed % 3
    options = {
        "radius": int(random.choice([1, 2, 99])) * (seed % 2),
        "normalization": "none" if seed % 6 in (2, 3) else "window",
        "min_deviation": float(random.choice([0, 0.7001])),
    }
    rows, good = (
        [(key, draw_channels(random, length, count)) for key in keys] for keys in ("bBa", "ba")
    )
    create_table(db, "pg_temp.examined", rows)
    create_table(db, "pg_temp.good", good)
    key, series = rows[0]
    AllPairs(rows[:1], None, length, **options).check_profile(
        key, profile(db, series.tolist(), length, **options)
    )

    # Other weights would round a raw spike of 1e9 by more than its neighbours' distance.
    choices = [0, 0.25, 1, 4] if options["normalization"] == "none" else [0, 0.01, 1, 7]
    options["weights"] = [
        float(weight) for weight in random.permutation([1, *random.choice(choices, count - 1)])
    ]

    def check(function, others=None, **more):
        whole, each = (
            pairs(db, function, "examined", length, k=k, each_series=is_each, **options, **more)
            for is_each in (False, True)
        )
        settings = options | {"exclusion": more.get("exclusion")}
        getattr(AllPairs(rows, others, length, **settings), f"check_{function}")(whole, k)
        assert [row[0] for row in each] == sorted(row[0] for row in each)
        for row in rows:
            own = [found for found in each if found[0] == row[0]]
            theirs = others and [other for other in others if other[0] == row[0]]
            if theirs == []:
                assert own == []
            else:
                getattr(AllPairs([row], theirs, length, **settings), f"check_{function}")(own, k)

    check("discords", good, reference="good")
    check("discords")
    check("motifs", exclusion=int(random.integers(2 * length)))


def test_each_series_names_those_that_the_reference_lacks(db, notices):
    create_table(db, "pg_temp.fleet", [("a", [1, 2]), ("b", [5, 5]), ("c", [1, 9]), ("c", [1, 7])])
    create_table(db, "pg_temp.good", [("c", [5, 5]), ("c", [1, 3]), ("b", [5]), ("d", [1, 2])])
    notices.clear()
    found = pairs(db, "discords", "fleet", 2, reference="good", each_series=True)
    assert sorted(found) == near([("c", 1, "c", 1, 4), ("c", 1, "c", 1, math.sqrt(32))])
    assert (
        notices[-1][1]
        == "2 series take no part, because the reference has no window with their keys"
    )


def test_each_series_counts_those_that_have_no_neighbours(db, notices):
    create_table(db, "pg_temp.fleet", [("a", [1, 2, 3]), ("b", [1, 2, 4, 6])])
    notices.clear()
    found = pairs(db, "motifs", "fleet", 2, normalization="none", each_series=True)
    assert found == [("b", 1, "b", 3, 5)]
    assert [notice[1] for notice in notices] == [
        "1 series has no row, because none of its windows has a neighbour"
    ]


def test_by_default_a_drop_in_a_noisy_pressure_is_the_first_discord(cpu):
    pressure = 1000 + np.random.default_rng(3).normal(size=3000)
    pressure[1500:1520] -= 30
    create_table(cpu, "pg_temp.pressure", [("p", pressure)])
    for options in ({}, {"normalization": None}):
        (first,) = pairs(cpu, "discords", "pressure", 50, k=1, **options)
        assert 1451 < first[1] <= 1520 and first[4] > 60


def test_by_default_a_motif_is_no_shifted_copy_of_itself(cpu):
    rows = [("s", np.float32(np.linspace(1, 3, 60) ** 3 + np.sin(np.arange(60) / 9)))]
    create_table(cpu, "pg_temp.smooth", rows)
    found = pairs(cpu, "motifs", "smooth", 20, k=1)
    AllPairs(rows, None, 20, 0, "window", 0, exclusion=19).check_motifs(found, 1)
    (shifted,) = pairs(cpu, "motifs", "smooth", 20, k=1, exclusion=5)
    assert shifted[3] - shifted[1] < 20 <= found[0][3] - found[0][1]


@pytest.mark.parametrize("radius", [0, 1])
def test_the_traps_of_running_sums_and_flat_windows(db, radius):
    def rows(series, length):
        return profile(db, series, length, radius=radius)

    assert rows("{3,8,1,7,2,2,2,2,2}", 4)[4:] == [(5, 2, 1), (6, 2, 1)]
    assert (2, 0, 6) in rows("{1e9,1,2,4,1e9,1,2,4}", 3)
    level = [16e6 + value for value in (0, 1, 3, 0, 1, 4)]
    assert rows(level, 3)[0] == (1, pytest.approx(0.1574, abs=1e-4), 4)
    assert rows("{1,2,4,NaN,2,4,8}", 3) == [(1, 0, 5), (5, 0, 1)]
    assert rows("{1,2,4,NULL,2,4,8}", 3) == [(1, 0, 5), (5, 0, 1)]
    assert rows("{0,1,2,3,4,5,6,7}", 5) == [(1, 0, 4), (4, 0, 1)]


def test_a_later_motif_may_be_in_no_row_of_the_profile(db):
    create_table(db, "pg_temp.short", [("s", [2, 8, 2, 4, 6, 5, 0, 0, 8, 7, 8, 5])])
    assert pairs(db, "motifs", "short", 3, normalization="NONE") == near(
        [("s", 4, "s", 10, math.sqrt(13)), ("s", 1, "s", 7, math.sqrt(104))]
    )


@pytest.mark.parametrize("radius", [0, 2])
@pytest.mark.parametrize(
    ("wave", "period"), [("0", 1), ("n % 10", 10), ("sin(n * pi() / 10)", 20), ("n", 1)]
)
def test_ties_go_to_the_first_window(db, wave, period, radius):
    found = db.execute(f"""
        SELECT * FROM series_profile(
            (SELECT array_agg({wave})::float8[] FROM generate_series(0, 299) n), 20, radius => {radius})
    """).fetchall()
    assert len(found) == 281
    for start, distance, other in found:
        twins = range((start - 1) % period + 1, 282, period)
        assert (distance, other) == (0, next(at for at in twins if abs(at - start) > 5))


@pytest.mark.parametrize("channels", [1, pytest.param(2, marks=pytest.mark.long)])
def test_long_windows_with_close_twins(db, channels):
    """Each twin takes a direct sum, so a GPU stops in the middle of a swath, and goes on from there."""
    length, period = 8192 * channels, 700
    random = np.random.default_rng(1)
    series = np.resize(random.normal(size=period), length + 2 * period - 1)
    series = (series + random.normal(size=len(series)) / 1000).astype(np.float32).astype(float)
    windows = [zscore(series[start : start + length]) for start in range(2 * period)]
    twins = [(start + period) % (2 * period) for start in range(2 * period)]
    assert profile(db, [series.tolist()] * channels, length, exclusion=10) == near(
        [
            (
                start + 1,
                math.sqrt(channels) * np.linalg.norm(windows[start] - windows[twin]),
                twin + 1,
            )
            for start, twin in enumerate(twins)
        ]
    )


def test_ties_go_by_the_bytes_of_the_key(db):
    db.execute("""
        CREATE TEMP TABLE twins AS SELECT unnest('{9,NULL,10,11}'::integer[]) AS id, '{1,5,2}'::real[] AS s
    """)
    assert pairs(db, "motifs", "twins", 3) == [("10", 1, "11", 1, 0), ("9", 1, None, 1, 0)]
    assert [row[:3:2] for row in pairs(db, "discords", "twins", 3)] == [
        ("10", "11"),
        ("11", "10"),
        ("9", "10"),
    ]


def test_min_deviation_is_in_the_units_of_the_data(cpu):
    """The level is taken off such values, and they are scaled up."""
    series = [1e9 + step / 1000 for step in (0, 1, 0, 1, 0, 9, 0, 9)]
    assert [row[0] for row in profile(cpu, series, 2, min_deviation=0.001)] == [5, 7]


@pytest.fixture
def readings(cpu):
    """The shape 1,5,2 comes at hours 0 and 100 of pump a, and with a bump at hour 3 of pump b."""
    cpu.execute("""
        CREATE TEMP TABLE readings AS
        SELECT pump, timestamp '2024-01-01' + hour * interval '1 hour' AS at, value FROM (VALUES
            ('a', 0, 1), ('a', 1, 5), ('a', 2, 2), ('a', 100, 1), ('a', 101, 5), ('a', 102, 2),
            ('b', 3, 1), ('b', 4, 8), ('b', 5, 2)) AS r (pump, hour, value)
    """)

    def find(function, **options):
        columns = {"value_column": "value", "time_column": "at", "normalization": "none"}
        return pairs(cpu, function, "readings", 3, "*", k=1, **columns, **options)

    return find


@pytest.mark.parametrize("function", ["motifs", "discords"])
def test_channels_in_every_layout(cpu, function):
    values = np.random.default_rng(4).normal(size=(2, 3, 60)).cumsum(axis=2).astype(np.float32)
    values[0, 1, 10::3] = values[1, 2, 30] = np.nan
    create_table(cpu, "pg_temp.whole", rows := list(zip("ab", values, strict=True)))
    cpu.execute("""
        CREATE TEMP TABLE metrics AS
        SELECT id, at, samples[1][at] AS x, nullif(samples[2][at], 'NaN') AS y, samples[3][at] AS z
        FROM whole, generate_series(1, 60) AS at;
        CREATE TEMP TABLE chunks AS
        SELECT id, at, samples[:][at:at + 19] AS samples FROM whole, generate_series(1, 60, 20) AS at
    """)
    timed = {"key_column": "id", "time_column": "at"}
    options = {"radius": 1, "normalization": "window", "min_deviation": 0, "exclusion": 7}
    for weights in ([1.0, 0.0, 3.0], [0.0, 0.0, 9.0], [1.0, 1.0, 1.0]):
        options["weights"] = weights
        found = pairs(cpu, function, "whole", 8, **options)
        getattr(AllPairs(rows, None, 8, **options), f"check_{function}")(found, 3)
        assert (
            pairs(cpu, function, "metrics", 8, value_columns=list("xyz"), **timed, **options)
            == found
        )
        assert pairs(cpu, function, "chunks", 8, rate="1", **timed, **options) == found
    with pytest.raises(psycopg.errors.ArraySubscriptError, match="3 channels, but weights has 2"):
        pairs(cpu, function, "whole", 8, weights=[1.0, 2.0])


def test_a_table_of_samples(readings):
    first, second = ("a", 1, "2024-01-01 00:00:00"), ("a", 4, "2024-01-05 04:00:00")
    bump = ("b", 1, "2024-01-01 03:00:00")
    assert readings("motifs") == [(*first, *second, 0)]
    assert readings("discords", max_gap="1 hour") == [(*bump, *first, 3)]
    assert readings("motifs", step="1 hour") == [(*first, "a", 101, second[2], 0)]
    assert readings("motifs", until="2024-01-02") == [(*first, *bump, 3)]


@pytest.mark.parametrize(("layout", "apart"), [({"step": "1 hour"}, 100), ({"max_gap": "1 h"}, 3)])
def test_exclusion_counts_positions_across_a_gap(readings, layout, apart):
    assert len(readings("motifs", keys=["a"], exclusion=apart - 1, **layout)) == 1
    assert readings("motifs", keys=["a"], exclusion=apart, **layout) == []


def test_the_choice_of_rows_does_not_narrow_the_reference(cpu, readings):
    cpu.execute("CREATE TEMP VIEW pump_a AS SELECT * FROM readings WHERE pump = 'a'")
    (found,) = readings("discords", reference="pump_a", keys=["b"], since="2024-01-01 03:00")
    assert (found[0], *found[3:5], found[6]) == ("b", "a", 1, 3)


def test_nothing_to_compare_gives_no_rows(db, notices):
    create_table(db, "pg_temp.uneven", [("a", [1, 2, 3, 1, 2, 3]), ("b", [1, 2]), ("c", [])])
    db.execute("CREATE TEMP TABLE empty (LIKE uneven); INSERT INTO uneven VALUES ('d', NULL)")
    notices.clear()
    assert profile(db, None, 3) == profile(db, "{}", 3) == profile(db, "{1,2,3}", 3) == []
    assert profile(db, "{1,2,3}", 3, other="{1,2}") == profile(db, None, 1, other="{1}") == []
    assert db.execute("SELECT * FROM dtw_motifs(NULL, 3)").fetchall() == []
    assert pairs(db, "motifs", "uneven", 3, k=0) == pairs(db, "motifs", "empty", 3) == []
    assert notices == []
    assert pairs(db, "discords", "uneven", 3, reference="empty") == []
    assert [message for _, message, _ in notices] == [
        "2 series take no part, because they lack 3 samples without a gap",
        "there are no discords, because the reference has no window of 3 samples",
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            "series_profile(array_fill(1, '{5,1}'), 60000)",
            "with 5 channels, length can be at most 52428",
        ),
        (
            "series_profile('{{1},{3}}', 65536, radius => 256)",
            "and 2 channels, radius can be at most 255",
        ),
        ("series_profile('{{1},{3}}', 1, min_deviation => 1e-20)", "min_deviation is out of range"),
        ("dtw_motifs('pg_class', 1, weights => '{0,0}')", "weights must not all be 0"),
        (
            "series_profile('{1}', 1, '{{1},{3}}')",
            "the other series has 2 channels, but the series has 1",
        ),
        ("series_profile('{1}', 0)", "length must be from 1 to 65536"),
        ("series_profile('{1}', NULL)", "length must be from 1 to 65536"),
        ("series_profile('{1}', 65537)", "length must be from 1 to 65536"),
        ("series_profile('{1}', 65536, radius => 512)", "radius can be at most 511"),
        ("series_profile('{1}', 1, radius => -1)", "radius must be zero or more"),
        ("series_profile('{1}', 1, exclusion => -1)", "exclusion must be zero or more"),
        ("series_profile('{1}', 1, min_deviation => 'NaN')", "min_deviation must be zero or more"),
        ("series_profile('{1}', 1, normalization => 'zscore')", "Use one of: none, window"),
        ("series_profile('{1}', 1, '{1}', exclusion => 1)", "exclusion does not apply with other"),
        ("series_profile('{1e20}', 1, normalization => 'none')", "its magnitude is above"),
        ("series_profile('{1e-30}', 1, normalization => 'none')", "all its values are below"),
        ("dtw_discords('pg_am', 1)", "no column that could be its value_column"),
        ("dtw_motifs('pg_class', 1, k => -1)", "k must be zero or more"),
        ("dtw_motifs('pg_statistic', 1, step => '1')", "step applies only with time_column"),
        ("dtw_motifs('pg_class', 1, value_column => 'relpages')", "could be its time_column"),
        ("dtw_motifs('pg_class', 1, time_column => 'relpages')", "as value_column, or several"),
        ("dtw_discords('pg_class', 1, time_column => 't', series_column => 's')", "does not apply"),
    ],
)
def test_bad_arguments(cpu, call, message):
    with pytest.raises(psycopg.DatabaseError, match=message):
        cpu.execute(f"SELECT * FROM {call}")


@pytest.mark.long
@pytest.mark.parametrize(
    ("series", "message"),
    [
        ("array_fill(1::smallint, '{33554433}')", "more than 33554432 samples"),
        ("ARRAY(SELECT nullif(n % 2, 0) FROM generate_series(1, 4194305) n)", "2097152 stretches"),
    ],
)
def test_too_much_is_refused(cpu, series, message):
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match=message):
        cpu.execute(f"SELECT * FROM series_profile({series}, 1)")


@pytest.mark.parametrize(("windows", "length", "radius"), [(200000, 16, 0), (2000, 1024, 512)])
def test_the_progress_view_shows_the_share_done(cluster, cpu, windows, length, radius):
    """Few windows are a long job too, if their band is wide."""

    def progress():
        return watcher.execute(
            "SELECT cells_done, cells_running FROM gpusdtw_progress WHERE cells_done > 0"
        ).fetchall()

    with cluster.connect() as watcher, concurrent.futures.ThreadPoolExecutor() as threads:
        running = threads.submit(
            cpu.execute,
            "SELECT count(*) FROM series_profile(series_cbf(%s, 1), %s, radius => %s)",
            [windows + length - 1, length, radius],
        )
        ((done, left),) = wait_until(progress)
        watcher.execute(f"SELECT pg_cancel_backend({cpu.info.backend_pid})")
        assert isinstance(running.exception(), psycopg.errors.QueryCanceled)
        assert left > 0 and done + left == windows * (windows - 1) / 2
        wait_until(lambda: progress() == [])


def check_with_stumpy(db, values, length):
    import stumpy

    expected = stumpy.stump(values, length)
    _, distances, others = np.transpose(profile(db, values.tolist(), length))
    np.testing.assert_allclose(distances, expected[:, 0].astype(float), rtol=1e-4, atol=1e-4)
    assert np.mean(others == expected[:, 1] + 1) > 0.999
    assert one_row(db, "SELECT samples FROM gpusdtw_last_search()") == (len(values),)


@pytest.mark.parametrize("length", [pytest.param(8, marks=pytest.mark.long), 30])
def test_the_profile_of_a_walk_is_stumpys(db, length):
    walk = np.random.default_rng(length).normal(size=300).cumsum()
    check_with_stumpy(db, walk.astype(np.float32).astype(float), length)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "length"), [("nyc_taxi", 48), ("machine_temperature_system_failure", 288)]
)
def test_the_profile_of_a_sensor_is_stumpys(cpu, public_data, name, length):
    values = np.loadtxt(DATA / "sensors" / f"{name}.csv", delimiter=",", skiprows=1, usecols=1)
    check_with_stumpy(cpu, values, length)
