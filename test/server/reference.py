"""Subsequence search as the manual defines it, in float64, written for plainness."""

import math

import numpy as np


def zscore(values):
    values = np.asarray(values, dtype=np.float32).astype(float)
    samples = values[np.isfinite(values)]
    if len(samples) == 0 or samples.min() == samples.max():
        return np.where(np.isfinite(values), 0.0, np.nan)
    return (values - samples.mean()) / samples.std()


def best_match(query, series, metric, penalty):
    """The cheapest (cost, end, start), 1-based, or None."""
    power = 2 if metric == "euclidean" else 1
    step = penalty**power
    column = [(math.inf, 0)] * len(query)
    found = []
    for j, sample in enumerate(series, 1):
        previous, column = column, []
        for i, point in enumerate(query):
            cost, start = 0, j
            if i > 0:
                above, left = column[i - 1], previous[i]
                ways = [previous[i - 1], (above[0] + step, above[1]), (left[0] + step, left[1])]
                cost, start = min(ways, key=lambda way: way[0])
            own = abs(point - sample) ** power if math.isfinite(sample) else math.inf
            column.append((cost + own, start))
        if column[-1][0] < math.inf:
            found.append((column[-1][0], j, column[-1][1]))
    return min(found, default=None)


def search(
    query,
    rows,
    k=None,
    normalization="zscore",
    metric="euclidean",
    max_distance=None,
    per_row=None,
    penalty=0,
):
    """Rows are (key, values). Returns (key, distance, start, end), in order."""
    normalize = zscore if normalization == "zscore" else np.array
    query = normalize(query).tolist()
    if k is None and per_row is None and max_distance is None:
        k = 10
    matches = []
    for key, values in rows:
        series = normalize(values).astype(float).tolist()
        for _ in range(min(limit for limit in (k, per_row, len(series)) if limit is not None)):
            if (match := best_match(query, series, metric, penalty)) is None:
                break
            cost, end, start = match
            distance = math.sqrt(cost) if metric == "euclidean" else cost
            if max_distance is not None and distance > max_distance:
                break
            matches.append((str(key), distance, start, end))
            series[start - 1 : end] = [math.nan] * (end - start + 1)
    return sorted(matches, key=lambda m: (m[1], m[0].encode(), m[3], m[2]))[:k]
