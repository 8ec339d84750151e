"""Search and alignment as the manual defines it, in float64, written for plainness."""

import collections
import functools
import hashlib
import math
import pickle

import numpy as np


def remembered(function):
    """A test asks the same for each device. The arguments are arrays, which lru_cache refuses."""
    answers = {}

    @functools.wraps(function)
    def ask(*arguments):
        key = hashlib.sha1(pickle.dumps(arguments)).digest()
        if key not in answers:
            answers[key] = function(*arguments)
        return answers[key]

    return ask


def zscore(values, within=None):
    samples = values if within is None else within
    samples = samples[np.isfinite(samples)]
    if len(samples) == 0 or samples.min() == samples.max():
        return np.where(np.isfinite(values), 0.0, np.nan)
    return (values - samples.mean()) / samples.std()


def slide(values, width):
    starts = np.clip(np.arange(len(values)) - width // 2, 0, max(len(values) - width, 0))
    return np.array([zscore(v, values[s : s + width]) for v, s in zip(values, starts, strict=True)])


def normalize(series, normalization, width=None):
    """Takes and returns [channel][time]."""
    scale = {"zscore": zscore, "sliding": lambda values: slide(values, width)}
    return np.array([scale.get(normalization, np.array)(channel) for channel in series])


def add_channels(costs, weights):
    """Sums over the first axis. No weights are all ones."""
    return costs.sum(axis=0) if weights is None else np.tensordot(weights, costs, 1)


def cell_costs(query, series, power, weights=None):
    """[time of the series][time of the query]; a gap costs infinity."""
    costs = add_channels(abs(series[:, :, None] - query[:, None, :]) ** power, weights)
    return np.where(np.isfinite(costs), costs, math.inf).tolist()


@remembered
def best_match(query, series, power, penalty, weights=None):
    """The cheapest (cost, end, start), 1-based, or None."""
    step = penalty**power
    column = [(math.inf, 0)] * query.shape[1]
    found = []
    for j, costs in enumerate(cell_costs(query, series, power, weights), 1):
        previous, column = column, []
        for i, own in enumerate(costs):
            cost, start = 0, j
            if i > 0:
                above, left = column[i - 1], previous[i]
                ways = [previous[i - 1], (above[0] + step, above[1]), (left[0] + step, left[1])]
                cost, start = min(ways, key=lambda way: way[0])
            column.append((cost + own, start))
        if column[-1][0] < math.inf:
            found.append((column[-1][0], j, column[-1][1]))
    return min(found, default=None)


def best_limited_path(query, series, power, penalty, weights=None):
    """The cost and the 1-based path of the best match under limited warping, or None.

    Such a path is a chain of moves: a step in both series, and then at most one in either alone.
    """
    costs, step = cell_costs(query, series, power, weights), penalty**power
    points, samples = query.shape[1], series.shape[1]
    total = [[0] * (samples + 1)] + [[math.inf] * (samples + 1) for _ in range(points)]
    moves = {}
    for i in range(1, points + 1):
        for j in range(1, samples + 1):
            own = costs[j - 1][i - 1]
            ways = [
                total[i - 1][j - 1] + own,
                total[i - 2][j - 1] + (costs[j - 1][i - 2] + own + step) if i > 1 else math.inf,
                total[i - 1][j - 2] + (costs[j - 2][i - 1] + own + step) if j > 1 else math.inf,
            ]
            total[i][j] = min(ways)
            moves[i, j] = ways.index(total[i][j])
    cost = min(total[points][1:])
    if cost == math.inf:
        return None
    path, i, j = [], points, total[points].index(cost)
    while i > 0:
        path = [[(i, j)], [(i - 1, j), (i, j)], [(i, j - 1), (i, j)]][moves[i, j]] + path
        i, j = path[0][0] - 1, path[0][1] - 1
    return cost, path


@remembered
def best_limited_match(query, series, *options):
    found = best_limited_path(query, series, *options)
    return found and (found[0], found[1][-1][1], found[1][0][1])


def best_path(query, series, power, penalty, radius, weights=None):
    """The cost of aligning them end to end, and the 1-based path."""
    points, samples = query.shape[1], series.shape[1]
    radius = math.inf if radius is None else radius
    costs = cell_costs(query, series, power, weights)
    total = collections.defaultdict(lambda: math.inf, {(0, 0): 0})
    before = {}
    below, above = radius + max(points - samples, 0), radius + max(samples - points, 0)
    for i in range(1, points + 1):
        for j in range(max(1, i - below), min(samples, i + above) + 1):
            steps = {(i - 1, j - 1): 0, (i - 1, j): penalty**power, (i, j - 1): penalty**power}
            ways = {cell: total[cell] + step for cell, step in steps.items()}
            before[i, j] = min(ways, key=ways.get)
            total[i, j] = costs[j - 1][i - 1] + ways[before[i, j]]
    path = [(points, samples)]
    while path[-1] != (1, 1):
        path.append(before[path[-1]])
    return total[points, samples], path[::-1]


@functools.lru_cache(4096)
def window_cost(query, window, channels, *options):
    """Takes the values as bytes, because each later match and each device asks again."""
    pair = (normalize(np.frombuffer(it).reshape(channels, -1), "zscore") for it in (query, window))
    return best_path(*pair, *options)[0]


@remembered
def best_window(query, series, power, penalty, radius, weights=None, min_deviation=0):
    length = query.shape[1]
    found = []
    for end in range(length, series.shape[1] + 1):
        window = series[:, end - length : end]
        if np.isfinite(window).all() and window.std(axis=1).max() >= min_deviation:
            pair = query.tobytes(), window.tobytes(), len(query)
            found.append(
                (window_cost(*pair, power, penalty, radius, weights), end, end - length + 1)
            )
    return min(found, default=None)


def block_means(values, factor):
    """Along the last axis."""
    count = values.shape[-1] // factor
    return values[..., : count * factor].reshape(*values.shape[:-1], count, factor).mean(axis=-1)


def shape_costs(query, series, power, penalty, radius, weights=None, min_deviation=0):
    """Of the window at every start, or infinity if it takes no part. All are aligned at once."""
    length = query.shape[1]
    factor = math.ceil(length / 256)
    windows = np.lib.stride_tricks.sliding_window_view(series, length, axis=1)
    points = normalize(block_means(query, factor), "zscore")
    means = block_means(windows, factor)
    with np.errstate(all="ignore"):  # a window with a gap is left out below
        deviations = means.std(axis=2, keepdims=True)
        scores = (means - means.mean(axis=2, keepdims=True)) / deviations
    scores[means.min(axis=2) == means.max(axis=2)] = 0
    count, radius, step = points.shape[1], radius // factor, penalty**power

    row = {-1: 0}
    for i in range(count):
        above, row = row, {}
        band = range(max(i - radius, 0), min(i + radius + 1, count))
        costs = add_channels(abs(scores[:, :, band] - points[:, i, None, None]) ** power, weights)
        for j, cost in zip(band, costs.T, strict=True):
            warped = np.minimum(above.get(j, math.inf), row.get(j - 1, math.inf)) + step
            row[j] = cost + np.minimum(above.get(j - 1, math.inf), warped)
    is_loud = deviations.max(axis=(0, 2)) >= min_deviation
    return np.where(
        np.isfinite(windows).all(axis=(0, 2)) & is_loud, factor * row[count - 1], math.inf
    )


@remembered
def best_shape(query, series, *options):
    length = query.shape[1]
    if np.isfinite(series).all(axis=0).sum() < length:
        return None
    costs = shape_costs(query, series, *options)
    start = int(costs.argmin())
    return (float(costs[start]), start + length, start + 1) if costs[start] < math.inf else None


def as_channels(values, weights=None):
    """Without those of weight 0."""
    channels = np.atleast_2d(np.asarray(values, dtype=np.float32)).astype(float)
    return channels if weights is None else channels[np.flatnonzero(weights)]


def kept_weights(weights):
    return weights and tuple(filter(None, weights))


def similarity(distance, query, weights):
    return 1 - distance**2 / (2 * query.shape[1] * (sum(weights) if weights else len(query)))


def align(a, b, radius=None, metric="euclidean", penalty=0):
    """The distance and the path."""
    power = 2 if metric == "euclidean" else 1
    cost, path = best_path(as_channels(a), as_channels(b), power, penalty, radius)
    return math.sqrt(cost) if metric == "euclidean" else cost, path


def search(
    query,
    rows,
    k=None,
    normalization="shape",
    metric="euclidean",
    max_distance=None,
    per_row=None,
    penalty=0,
    radius=None,
    width=None,
    warping="free",
    weights=None,
    min_deviation=None,
    min_similarity=None,
):
    """Rows are (key, values). Returns (key, distance, start, end), in order."""
    query, kept = as_channels(query, weights), kept_weights(weights)
    width = width or query.shape[1]
    radius = query.shape[1] * 5 // 100 if radius is None else radius
    power = 2 if metric == "euclidean" else 1
    query = normalize(query, normalization, width)
    if k is None and per_row is None and max_distance is None and min_similarity is None:
        k = 10
    matches = []
    for key, values in rows:
        series = normalize(as_channels(values, weights), normalization, width)
        for _ in range(min(limit for limit in (k, per_row, series.size) if limit is not None)):
            if normalization == "shape":
                match = best_shape(query, series, power, penalty, radius, kept, min_deviation or 0)
            elif normalization == "window":
                match = best_window(query, series, power, penalty, radius, kept, min_deviation or 0)
            elif warping == "limited":
                match = best_limited_match(query, series, power, penalty, kept)
            else:
                match = best_match(query, series, power, penalty, kept)
            if match is None:
                break
            cost, end, start = match
            distance = math.sqrt(cost) if metric == "euclidean" else cost
            if max_distance is not None and distance > max_distance:
                break
            if min_similarity is not None and similarity(distance, query, kept) < min_similarity:
                break
            matches.append((str(key), distance, start, end))
            series[:, start - 1 : end] = math.nan
    return sorted(matches, key=lambda m: (m[1], m[0].encode(), m[3], m[2]))[:k]


def resample(query, length):
    places = np.linspace(0, query.shape[1] - 1, length)
    return as_channels([np.interp(places, range(len(channel)), channel) for channel in query])


def scaled_windows(query, series, power, penalty, radius, min_scale, max_scale, *others):
    """The (distance, end, start) of every window at every length, under 'shape'."""
    given = query.shape[1]
    scales = [2 ** (i / 4) for i in range(-20, 21) if min_scale <= 2 ** (i / 4) <= max_scale]
    for length in {math.floor(given * scale + 0.5) for scale in scales}:
        if 2 <= length <= series.shape[1]:
            band = length // 20 if radius is None else radius * length // given
            costs = shape_costs(resample(query, length), series, power, penalty, band, *others)
            distances = (costs * given / length) ** (1 / power)
            distances *= 1 + abs(math.log2(length / given)) / 2
            yield from ((d, at + length, at + 1) for at, d in enumerate(distances) if d < math.inf)


def label(
    queries,
    rows,
    k=None,
    normalization="shape",
    metric="euclidean",
    max_distance=math.inf,
    per_row=None,
    penalty=0,
    radius=None,
    min_scale=1,
    max_scale=1,
    is_per_point=True,
    weights=None,
    min_deviation=0,
    min_similarity=-math.inf,
):
    """Returns (query key, key, distance, start, end), in order. 'window' must equal 'shape'."""
    power = 2 if metric == "euclidean" else 1
    matches = []
    for key, values in rows:
        series, offers, own = as_channels(values, weights), [], []
        for name, points in queries:
            query, kept = as_channels(points, weights), kept_weights(weights)
            assert normalization == "shape" or query.shape[1] * max_scale <= 256
            unit = query.shape[1] ** (1 / power) if is_per_point else 1
            found = scaled_windows(
                query, series, power, penalty, radius, min_scale, max_scale, kept, min_deviation
            )
            offers += [
                (distance / unit, end, start, name)
                for distance, end, start in found
                if similarity(distance, query, kept) >= min_similarity
            ]
        for distance, end, start, name in sorted(offers):
            if distance <= max_distance and all(end < it[3] or start > it[4] for it in own):
                own.append((name, str(key), float(distance), start, end))
        matches += own[:per_row]
    return sorted(matches, key=lambda m: (m[2], m[1].encode(), m[4], m[3], m[0]))[:k]


def scaled_search(query, rows, **options):
    return [match[1:] for match in label([("", query)], rows, is_per_point=False, **options)]


def outages(times):
    """The rows that follow a gap by default, from 0. The times are in order."""
    steps = [(at, times[at] - times[at - 1]) for at in range(1, len(times))]
    steps = [(at, step) for at, step in steps if step > 0]
    return [
        at
        for n, (at, step) in enumerate(steps)
        if len(steps) > 1 and step > 10 * sorted(it for _, it in steps[max(n - 15, 0) :][:15])[-2]
    ]
