"""sdtw_path gives the alignment that the search paid for, under each of the search's options."""

import math

import numpy as np
import psycopg
import pytest
import reference

from bench.tables import one_row

MODES = ["shape", "none", "zscore", "window", "sliding"]
SEEDS = range(20), pytest.param(range(20, 1000), marks=pytest.mark.long)


def paths(db, query, series, **options):
    """The distance and the path of each of the best three matches."""
    named = "".join(f", {name} => %({name})s" for name in options)
    return db.execute(
        f"""SELECT distance, start_pos, end_pos, ARRAY(
                SELECT ARRAY[query_pos, pos] FROM sdtw_path(query, series, start_pos, end_pos{named}))
            FROM (SELECT %(query)s::float8[], %(series)s::float8[]) AS given (query, series),
                 sdtw_match(query, series, 3{named})""",
        {"query": query.tolist(), "series": series.tolist(), **options},
    ).fetchall()


def random_case(seed):
    random = np.random.default_rng(seed)
    mode, channels = MODES[seed % 5], random.choice([1, 1, 2, 3])
    is_long = mode == "shape" and seed % 2 == 0
    points = int(random.integers(257, 800) if is_long else random.integers(3, 30))
    query, series = (
        random.normal(size=(channels, length)).cumsum(axis=1).astype("f4").astype(float)
        for length in (points, 3 * points + 30)
    )
    series[0, random.integers(20)] = np.nan
    choices = {"metric": ["manhattan"], "penalty": [0.1, 0.7]}
    if mode in ("shape", "window"):
        choices |= {"radius": [0, 3, 9], "min_scale": [0.5, 0.7], "max_scale": [1.2, 2.0]}
        choices |= {"min_deviation": [0.5]}
    else:
        choices |= {"warping": ["limited"]} | ({"width": [5, 40]} if mode == "sliding" else {})
    options = {"normalization": mode}
    for name, values in choices.items():
        if random.random() < 0.5:
            options[name] = values[random.integers(len(values))]
    if random.random() < 0.5:
        options["weights"] = random.permutation([2.5, 0.0, 0.3][:channels]).tolist()
        query[np.equal(options["weights"], 0)] = series[np.equal(options["weights"], 0)] = np.nan
    return query, series, options


def aligned(query, series, start, end, options):
    """The two sides as the search compares them, the radius, and the samples in a block."""
    mode, given, length = options["normalization"], query.shape[1], end + 1 - start
    if mode not in ("shape", "window"):
        query, series = (
            reference.normalize(it, mode, options.get("width", given)) for it in (query, series)
        )
        return query, series[:, start - 1 : end], None, 1
    factor = math.ceil(length / 256) if mode == "shape" else 1
    radius = options["radius"] * length // given if "radius" in options else length // 20
    sides = reference.resample(query, length), series[:, start - 1 : end]
    query, series = (
        reference.normalize(reference.block_means(it, factor), "zscore") for it in sides
    )
    return query, series, radius // factor, factor


def check_path(query, series, options, distance, start, end, path):
    weights, penalty = options.get("weights"), options.get("penalty", 0)
    power, kept = 1 if "metric" in options else 2, reference.kept_weights(weights)
    sides = (reference.as_channels(it, weights) for it in (query, series))
    points, samples, radius, factor = aligned(*sides, start, end, options)
    if "warping" in options:
        least, cells = reference.best_limited_path(points, samples, power, penalty, kept)
    else:
        least, cells = reference.best_path(points, samples, power, penalty, radius, kept)
    given = query.shape[1]
    length = given if radius is None else end + 1 - start

    def positions(cells):
        middles = (np.array(cells) - 1) * factor + (factor - 1) // 2
        nearest = np.floor(middles[:, 0] * (given - 1) / (length - 1) + 0.5).astype(int)
        return np.stack([nearest + 1, middles[:, 1] + start], axis=1)

    # Sums of absolute differences often tie, and rounding then chooses. So the path is judged by its
    # cost: the least of any chain of steps whose cells have these positions.
    assert positions(cells)[[0, -1]].tolist() == [path[0], path[-1]]
    costs = np.array(reference.cell_costs(points, samples, power, kept))
    query_pos = positions([(i, 1) for i in range(1, points.shape[1] + 1)])[:, 0]
    chains = {(-1, -1, True): 0.0}
    for point, pos in path:
        j, rest = divmod(pos - start, factor)
        assert rest == (factor - 1) // 2
        before, chains = chains, {}
        for (i, was, may_warp), cost in before.items():
            for to in (it for it in (i, i + 1) if 0 <= it < len(query_pos)):
                is_paired = to - i == j - was == 1
                is_step = is_paired or (may_warp and {to - i, j - was} == {0, 1})
                if is_step and query_pos[to] == point and (radius is None or abs(to - j) <= radius):
                    total = cost + costs[j, to] + penalty**power * (not is_paired)
                    state = to, j, is_paired or "warping" not in options
                    chains[state] = min(total, chains.get(state, math.inf))
    cost = min(cost for (i, _, _), cost in chains.items() if i == len(query_pos) - 1)
    handicap = 1 + abs(math.log2(length / given)) / 2
    total = (cost * factor * given / length) ** (1 / power) * handicap
    assert total == pytest.approx(distance, rel=1e-4, abs=1e-4)
    if power == 2 and length > 2 and "width" not in options:
        # Squares tie too, in the rare case that float32 cannot tell two sums apart.
        assert path == positions(cells).tolist() or 0 < cost - least < least * 2**-23


@pytest.mark.parametrize("seeds", SEEDS)
def test_the_costs_along_a_path_sum_to_its_distance(cpu, seeds):
    for seed in seeds:
        query, series, options = random_case(seed)
        found = paths(cpu, query, series, **options)
        assert found, seed
        for match in found:
            check_path(query, series, options, *match)


@pytest.mark.parametrize("warping", ["free", "limited"])
def test_of_paths_that_tie_it_is_the_searchs_own(cpu, warping):
    """Whole numbers tie exactly. Each point is then tied to the samples that the recurrence chose."""
    random = np.random.default_rng(1)
    for _ in range(40):
        query, series = (random.integers(3, size=(1, n)).astype(float) for n in (7, 25))
        _, start, end, path = paths(cpu, query, series, normalization="none", warping=warping)[0]
        if warping == "limited":
            _, expected = reference.best_limited_path(query, series, 2, 0)
        else:
            _, cells = reference.best_path(query, series[:, start - 1 : end], 2, 0, None)
            expected = [(i, j + start - 1) for i, j in cells]
        assert list(map(tuple, path)) == expected
        assert path[1][0] == 2


@pytest.mark.parametrize("normalization", ["none", "shape", "sliding"])
def test_a_level_that_float32_cannot_hold_changes_no_path(cpu, normalization):
    """The series jumps to the level, so that no one level suits all of it."""
    query, series = (np.random.default_rng(n).normal(size=n).cumsum().round(3) for n in (20, 90))
    options = {"normalization": normalization} | ({"radius": 4} if normalization == "shape" else {})

    def found(level):
        jumping = np.r_[np.zeros(30), [np.nan] * 30, series + level]
        return [it[1:] for it in paths(cpu, query + level, jumping, **options) if it[1] > 60]

    assert found(5e9) == found(100) != []


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("0, 2", "from 1 to the series' length, which is 9"),
        ("3, 2, 'none'", "must be in order"),
        ("8, 10", "which is 9"),
        ("-2147483648, 2147483647, 'none'", "which is 9"),
        ("1, 4", "would be 3, not 4"),
        ("1, 6, max_scale => 1.5", "would be 3 or 4, not 6"),
        ("1, 6, 'none', warping => 'limited'", "from 2 to 5, not 6"),
        ("1, 1, 'zscore', warping => 'limited'", "from 2 to 5, not 1"),
        ("6, 8", "gap at position 7"),
        ("6, 9, 'sliding'", "gap at position 7"),
        ("4, 6, min_deviation => 1", "below min_deviation"),
    ],
)
def test_positions_that_no_match_could_have(cpu, arguments, reason):
    with pytest.raises(psycopg.errors.InvalidParameterValue, match=f"(?s)not those.*{reason}"):
        cpu.execute(f"SELECT sdtw_path('{{0,5,0}}', '{{0,5,0,1,1,1,NULL,2,3}}', {arguments})")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("sdtw_path('{1}', '{1,1}', 1, 2, 'none')", "one point has one sample"),
        ("sdtw_path('{1,2}', '{}', 1, 2, 'zscore')", "which is 0"),
        ("sdtw_path('{1,2}', '{{1,2},{3,4}}', 1, 2)", "has 2 channels, but the query has 1"),
        ("sdtw_path('{1,2}', '{1e38,1}', 1, 2, 'none')", "out of range"),
        ("sdtw_path('{1,2}', '{1,2}', 1, 2, 'none', radius => 1)", "radius applies only"),
        ("gpusdtw_paths('{1,2}', 'pg_class', '{1,2,3}')", "spans must list"),
    ],
)
def test_bad_input(cpu, call, message):
    with pytest.raises(psycopg.Error, match=message):
        cpu.execute(f"SELECT {call}")


def test_a_null_gives_no_rows(cpu):
    for at in range(4):
        given = ["'{1,2}'", "'{1,2}'", "1", "2"]
        given[at] = "NULL"
        assert one_row(cpu, f"SELECT count(*) FROM sdtw_path({', '.join(given)})") == (0,)
