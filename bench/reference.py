"""Plain DTW in float64, which checks the distances that the benchmarks time."""

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]


def zscores(windows: NDArray[np.float32] | Doubles) -> Doubles:
    centred = windows - windows.mean(axis=-1, keepdims=True, dtype=np.float64)
    deviations = centred.std(axis=-1, keepdims=True)
    scores: Doubles = centred / np.where(deviations > 0, deviations, 1)
    return scores


def whole_distance(a: Doubles, b: Doubles) -> float:
    """With no band, a row at a time."""
    row = np.square(a[0] - b).cumsum()
    for point in a[1:]:
        costs = np.square(point - b)
        entering = np.minimum(row, np.concatenate(([np.inf], row[:-1])))
        sums = costs.cumsum()
        row = sums + np.minimum.accumulate(entering + costs - sums)
    return float(np.sqrt(row[-1]))


def banded_distances(own: Doubles, others: Doubles, radius: int) -> Doubles:
    """From one window to each of many."""
    columns, far = np.ascontiguousarray(others.T), np.full(len(others), np.inf)
    above = {-1: np.zeros(len(others))}
    for i, point in enumerate(own):
        row: dict[int, Doubles] = {}
        for j in range(max(i - radius, 0), min(i + radius + 1, len(own))):
            least = np.minimum(above.get(j - 1, far), above.get(j, far))
            row[j] = np.square(point - columns[j]) + np.minimum(least, row.get(j - 1, far))
        above = row
    return np.sqrt(above[len(own) - 1])


def window_distances(
    query: NDArray[np.float32], windows: NDArray[np.float32], normalization: str
) -> Doubles:
    """Under 'window' or 'shape', with the default radius."""
    block = -(-len(query) // 256) if normalization == "shape" else 1
    count = len(query) // block
    rows = np.vstack([query, windows])[:, : count * block]
    scores = zscores(rows.reshape(-1, count, block).mean(axis=2, dtype=np.float64))
    distances = banded_distances(scores[0], scores[1:], len(query) // 20 // block)
    return np.asarray(np.sqrt(block) * distances)
