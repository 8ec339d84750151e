"""Limited warping, against the plain reference."""

import json
import re

import numpy as np
import pytest
import reference
from calls import create_walks, near, search

from bench.tables import create_table, one_row

METRICS = ["euclidean", "manhattan"]


def test_whole_numbers_give_the_references_bits(db):
    """Float32 is exact on these, and they tie everywhere."""
    for seed in range(60):
        random = np.random.default_rng(seed)
        channels = random.choice([1, 1, 2, 3])
        rows = []
        for _ in range(random.integers(1, 6)):
            values = random.integers(3, size=(channels, random.integers(1, 70))).astype(np.float32)
            values[random.random(values.shape) < random.choice([0, 0.04])] = np.nan
            rows.append((random.integers(8), values))
        query = random.integers(3, size=(channels, random.integers(1, 40 if seed % 4 == 0 else 9)))
        options = {
            "normalization": "none",
            "warping": "limited",
            "metric": METRICS[seed % 2],
            "penalty": [0, 0, 0.5][seed % 3],
            "k": [None, 1, 3, 20][random.integers(4)],
            "per_row": [None, None, 1, 2][random.integers(4)],
            "max_distance": [None, None, 1.0, 3.0][random.integers(4)],
        }
        create_table(db, "cases", rows)
        expected = reference.search(query, rows, **options)
        assert search(db, query, "cases", **options) == expected, seed


@pytest.mark.parametrize("normalization", ["none", "zscore", "sliding"])
def test_each_mode_is_near_float64_with_equal_bits_on_the_gpu(cpu, gpu, normalization):
    for seed in range(6):
        random = np.random.default_rng(seed)
        channels = [1, 1, 3][seed % 3]
        rows = [(key, random.normal(size=(channels, 70 + 200 * key)).cumsum(1)) for key in range(3)]
        rows[1][1][-1, 100] = np.nan
        query = random.normal(size=(channels, random.integers(5, 45))).cumsum(1)
        options = {
            "k": 3,
            "normalization": normalization,
            "warping": "limited",
            "metric": METRICS[seed % 2],
            "penalty": seed // 2 / 4,
        }
        create_table(cpu, "cases", rows)
        found = search(cpu, query, "cases", **options)
        assert found == near(reference.search(query, rows, **options)), seed
        assert search(gpu, query, "cases", **options) == found, seed


def test_every_subsequence_search_takes_it(db):
    rows = create_walks(db, "walks", 1, 300)
    ((_, query),) = create_walks(db, "shapes", 1, 20, seed=2)
    options = {"k": 3, "normalization": "none", "warping": "limited"}
    expected = near(match[1:] for match in reference.search(query, rows, **options))
    assert [m[1:] for m in reference.search(query, rows, 3, "none")] != expected

    named = ", ".join(f"{name} => {value!r}" for name, value in options.items())
    shape = "(SELECT samples FROM shapes)"
    for source in [
        f"sdtw_search({shape}, 'walks', {named})",
        f"sdtw_search_batch('shapes', 'walks', {named})",
        f"sdtw_search_samples({shape}, 'walks_samples', 'value', 'at', {named})",
        f"walks, sdtw_match({shape}, samples, {named})",
        f"sdtw_matches((SELECT sdtw_agg(id, samples, {shape}, '{json.dumps(options)}') FROM walks))",
    ]:
        found = db.execute(f"SELECT distance, start_pos, end_pos FROM {source}").fetchall()
        assert found == expected, source


def drawn_ties(db, query, series, start, end, metric="euclidean", penalty=0):
    """The position that each tie leads to. The picture spreads its samples over 760 pixels."""
    (svg,) = one_row(
        db,
        "SELECT sdtw_svg(%s::float8[], %s::float8[], %s, %s, NULL, 'none', %s, %s, warping => 'limited')",
        *(query.tolist(), series.tolist(), start, end, metric, penalty),
    )
    context = max(end + 1 - start, query.shape[1]) // 2 + 1
    first, last = max(start - context, 1), min(end + context, series.shape[1])
    ties = re.findall(r"L([\d.]+)", re.search(r' d="(.*?)"', svg)[1])
    return [first + round((float(x) - 20) / 760 * (last - first)) for x in ties]


def test_a_picture_ties_the_points_along_the_limited_path(cpu):
    for seed in range(60):
        random = np.random.default_rng(seed)
        channels, points = 1 + seed % 5 // 4, random.integers(1, 60)
        query = random.integers(4, size=(channels, points))
        series = random.integers(4, size=(channels, random.integers((points + 1) // 2, 2 * points)))
        metric, penalty = METRICS[seed % 2], [0, 0, 0.5][seed % 3]
        _, path = reference.best_limited_path(query, series, 2 - seed % 2, penalty)
        expected = [min(j for i, j in path if i == point + 1) for point in range(points)]
        assert drawn_ties(cpu, query, series, path[0][1], path[-1][1], metric, penalty) == expected


@pytest.mark.parametrize("step", [(2, 1), (1, 2), None])
def test_a_picture_of_a_path_too_long_to_keep(cpu, step):
    """The series is the query, warped by known steps, so only that path costs nothing."""
    random = np.random.default_rng(1)
    counts = np.array([step or [(1, 1), (2, 1), (1, 2)][random.integers(3)] for _ in range(1500)])
    counts[0] = 1
    levels = random.permutation(len(counts))
    query, series = (levels.repeat(count)[None] for count in counts.T)
    partners = (1 + counts[:, 1].cumsum() - counts[:, 1]).repeat(counts[:, 0])
    expected = partners[np.arange(60) * (len(partners) - 1) // 59].tolist()
    assert drawn_ties(cpu, query, series, 1, series.shape[1]) == expected
