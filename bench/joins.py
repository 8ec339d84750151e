"""The epsilon join."""

import os
import subprocess
import tempfile
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bench import harness
from bench.harness import breakdown, connect, median_ms, report
from bench.tables import PROJECT, Connection, create_points, one_row, read_points

Points = NDArray[np.float64]

# Gallet and Gowanlock's epsilon for each number of dimensions.
TED_EPSILONS = {2: 0.00017, 4: 0.0027, 8: 0.0135}
FASTEST, DIRECT, MATRIX = range(3)


def count_pairs(db: Connection, table: str, epsilon: float) -> int:
    return int(one_row(db, f"SELECT count(distance) FROM epsilon_join('{table}', %s)", epsilon)[0])


def beside_scipy(db: Connection, name: str, epsilon: float) -> tuple[float, int]:
    from scipy.spatial import cKDTree

    def peer() -> int:
        return len(cKDTree(points).query_pairs(epsilon, output_type="ndarray"))

    points = read_points(name)
    create_points(db, name, points)
    ours, theirs = median_ms(partial(count_pairs, db, name, epsilon)), median_ms(peer, 3)
    pairs = count_pairs(db, name, epsilon)
    assert pairs == peer()
    report(f"{name} at {epsilon}: {pairs} pairs", f"{ours:.0f} ms", breakdown(db))
    report(
        "SciPy's cKDTree, built and queried",
        f"{theirs:.0f} ms",
        f"{theirs / ours:.1f} times as long",
    )
    return ours, pairs


def join_one_core() -> None:
    """One core: the pairs among 20,000 letters and among 144,563 places."""
    harness.require_data()
    epsilon = 0.1234567
    by_cube = f"""
        SELECT count(*) FROM cubes a JOIN cubes b
        ON b.c <@ cube_enlarge(a.c, {epsilon}, 2) AND a.id < b.id AND a.c <-> b.c <= {epsilon}
    """
    with connect("cpu", 1) as db:
        beside_scipy(db, "letters", 2.5)
        ours, pairs = beside_scipy(db, "cities", epsilon)
        db.execute("""
            CREATE EXTENSION cube;
            CREATE TABLE cubes AS SELECT id, cube(point) AS c FROM cities;
            CREATE INDEX ON cubes USING gist (c);
            ANALYZE cubes;
            SET max_parallel_workers_per_gather = 0; SET jit = off
        """)
        assert one_row(db, by_cube) == (pairs,)
        theirs = median_ms(lambda: one_row(db, by_cube), 1)
    report(
        "a GiST index of cube, built before",
        f"{theirs:.0f} ms",
        f"{theirs / ours:.1f} times as long",
    )


def join_in_memory(work: str, points: Points, epsilon: float, method: int) -> int:
    """Reports the time of bench/joins.c, and returns the number of pairs."""
    with connect() as db:
        (vendor,) = one_row(
            db, "SELECT backend FROM gpusdtw_devices WHERE device = 'gpu' AND usable"
        )
    library = os.environ.get("GPUSDTW_BACKEND", f"{PROJECT}/build/gpusdtw_{vendor}.so")
    with tempfile.NamedTemporaryFile() as file:
        points.tofile(file.name)
        arguments = [
            PROJECT / "build/join_bench",
            library,
            file.name,
            points.shape[1],
            epsilon,
            method,
        ]
        seconds, loading, pairs = subprocess.check_output(list(map(str, arguments))).split()
    detail = f"{int(pairs)} pairs; index and upload {1000 * float(loading):.0f} ms"
    report(work, f"{1000 * float(seconds):.0f} ms", detail)
    return int(pairs)


def ted_points(dimensions: int) -> Points:
    return np.random.default_rng(0).exponential(1 / 40, (2_000_000, dimensions))


def join_ted() -> None:
    """TED-Join's workload, in memory: 2,000,000 points, exponential in each dimension."""
    for dimensions, epsilon in TED_EPSILONS.items():
        join_in_memory(f"{dimensions} dimensions", ted_points(dimensions), epsilon, FASTEST)


def join_counts() -> None:
    """epsilon_counts of the same points in 8 dimensions, from SQL."""
    points, epsilon = ted_points(8), TED_EPSILONS[8]
    pairs = join_in_memory("the pairs, in memory", points, epsilon, FASTEST)
    counts = f"SELECT sum(neighbours) FROM epsilon_counts('ted', {epsilon})"
    with connect("gpu") as db:
        create_points(db, "ted", points)
        assert one_row(db, counts) == (2 * pairs,)
        elapsed = median_ms(partial(one_row, db, counts), 3)
        report("the counts, from SQL", f"{elapsed:.0f} ms", breakdown(db))


def join_matrix() -> None:
    """200,000 uniform points with about 20 neighbours each, without and with matrix cores."""
    for dimensions in (4, 6, 16, 64, 384):
        points = np.random.default_rng(0).random((200_000, dimensions))
        norms = np.square(points).sum(axis=1)
        squares = norms[:50, None] + norms[50:] - 2 * points[:50] @ points[50:].T
        epsilon = float(np.sqrt(np.quantile(squares, 1e-4)))
        direct = join_in_memory(f"{dimensions} dimensions, direct", points, epsilon, DIRECT)
        assert direct == join_in_memory("matrix cores", points, epsilon, MATRIX)
