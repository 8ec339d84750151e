"""The epsilon join, against the quadratic join in plain SQL and SciPy's counts."""

import os
import signal

import numpy as np
import psycopg
import pytest
from calls import gpu_in_long_tests
from cluster import EMULATOR, REAL_GPU, Cluster, wait_for_gpu, wait_until

from bench.tables import create_points, last_search, one_row, read_csv, read_points

CLOUDS = {
    "cell edges": lambda random, shape: (random.integers(12, size=shape) * 0.1, 0.1),
    "exactly epsilon": lambda random, shape: (random.integers(9, size=shape) * 1.0, 5.0),
    "near 1e9": lambda random, shape: (1e9 + random.integers(9, size=shape) * 1e-3, 2e-3),
    "all equal": lambda random, shape: (np.full(shape, 0.7), 0.0),
    "skewed": lambda random, shape: (random.lognormal(0, 9, size=shape), 0.5),
}


def quadratic_join(db, other, dimensions, epsilon):
    differences = (f"(a.point[{at}] - b.point[{at}])" for at in range(1, dimensions + 1))
    distance = f"sqrt({' + '.join(f'{each} * {each}' for each in differences)})"
    once = "AND a.id::text < b.id::text" if other is None else ""
    return db.execute(
        f"""SELECT a.id::text, b.id::text, {distance} FROM cloud a, {other or "cloud"} b
            WHERE {distance} <= %s {once} ORDER BY 1, 2""",
        [epsilon],
    ).fetchall()


@pytest.mark.parametrize("cloud", CLOUDS)
def test_pairs_and_bits_are_those_of_plain_sql(db, cloud):
    for dimensions, other in [(1, None), (2, "others"), (3, None), (4, None), (4, "others")]:
        points, epsilon = CLOUDS[cloud](np.random.default_rng(dimensions), (270, dimensions))
        create_points(db, "cloud", points[:200])
        create_points(db, "others", points[200:])
        expected = quadratic_join(db, other, dimensions, epsilon)
        arguments = "('cloud', %s, %s)", [epsilon, other]
        pairs = db.execute(f"SELECT * FROM epsilon_join{arguments[0]} ORDER BY 1, 2", arguments[1])
        assert pairs.fetchall() == expected != []

        ends = [int(key) for pair in expected for key in pair[: 1 if other else 2]]
        counts = db.execute(
            f"SELECT key::integer, neighbours FROM epsilon_counts{arguments[0]}", arguments[1]
        )
        assert counts.fetchall() == list(enumerate(np.bincount(ends, minlength=200)))


@gpu_in_long_tests
@pytest.mark.parametrize("name", ["cities", "letters"])
def test_known_numbers_of_pairs(db, device, public_data, name):
    answers = [row for row in read_csv("points/expected_pairs.csv") if row["file"] == name]
    assert len(answers) >= 2
    create_points(db, name, read_points(name))
    for row in answers if device == "cpu" or REAL_GPU else answers[:1]:
        arguments = f"('{name}', {row['epsilon']})"
        pairs = int(row["pairs"])
        assert one_row(db, f"SELECT count(*) FROM epsilon_join{arguments}") == (pairs,)
        assert one_row(db, f"SELECT sum(neighbours) FROM epsilon_counts{arguments}") == (2 * pairs,)


@pytest.mark.parametrize(("dimensions", "epsilon"), [(2, 3), (16, 9)])
def test_numbers_of_pairs_in_clusters(db, dimensions, epsilon):
    """The points are whole numbers, so that NumPy's squared distances are exact."""
    random = np.random.default_rng(dimensions)
    centres = random.integers(-90, 90, (30, dimensions))
    points = (random.choice(centres, 2000) + random.normal(0, 2, (2000, dimensions))).round()
    norms = (points**2).sum(axis=1)
    neighbours = (norms[:, None] + norms - 2 * points @ points.T <= epsilon**2).sum(axis=1) - 1
    assert neighbours.sum() > 2000
    create_points(db, "cloud", points)
    arguments = f"('cloud', {epsilon})"
    assert one_row(db, f"SELECT 2 * count(*) FROM epsilon_join{arguments}") == (neighbours.sum(),)
    counts = db.execute(f"SELECT key::integer, neighbours FROM epsilon_counts{arguments}")
    assert counts.fetchall() == list(enumerate(neighbours))


@pytest.fixture(scope="module")
def crowd(cluster):
    """Its 4.5e10 pairs would take hours to return, and terabytes to keep."""
    with cluster.connect() as db:
        create_points(db, "crowd", np.ones((300_000, 2)))


@pytest.mark.parametrize("cores", [1, 4])
def test_a_limit_or_a_closed_cursor_stops_the_work(db, crowd, cores):
    db.execute(f"SET gpusdtw.max_cores = {cores}; SET temp_file_limit = 0")
    assert (
        db.execute("SELECT distance FROM epsilon_join('crowd', 0) LIMIT 3").fetchall() == [(0,)] * 3
    )
    with db.transaction():
        db.execute("DECLARE pairs CURSOR FOR SELECT * FROM epsilon_join('crowd', 0)")
        assert db.execute("MOVE 1000000 IN pairs").rowcount == 1_000_000
        db.execute("CLOSE pairs")
        wait_until(lambda: db.execute("TABLE gpusdtw_progress").fetchall() == [])


@pytest.mark.parametrize("function", ["epsilon_join", "epsilon_counts"])
@pytest.mark.parametrize("cores", [1, 4])
def test_a_cancel_stops_the_work(db, crowd, function, cores):
    db.execute(f"SET gpusdtw.max_cores = {cores}")
    with pytest.raises(psycopg.errors.QueryCanceled), db.transaction():
        db.execute(f"SET LOCAL statement_timeout = {60 if REAL_GPU else 400}")
        db.execute(f"SELECT count(*) FROM {function}('crowd', 0)")
    wait_until(lambda: db.execute("TABLE gpusdtw_progress").fetchall() == [])


def test_no_pair_is_lost_or_repeated_when_the_service_dies_midway():
    with Cluster(None if REAL_GPU else EMULATOR) as cluster, cluster.connect() as db:
        create_points(db, "line", np.arange(30_000.0)[:, None])
        wait_for_gpu(db)
        with db.transaction(), db.cursor("pairs", binary=True) as cursor:
            cursor.execute("SELECT key::integer, other_key::integer FROM epsilon_join('line', 25)")
            pairs = cursor.fetchmany(1000)
            assert last_search(db)["device"] == "gpu"
            os.kill(cluster.service_pid(), signal.SIGKILL)
            pairs += cursor.fetchall()
        assert last_search(db)["device"] == "cpu"
    assert sorted(map(sorted, pairs)) == [
        [a, b] for a in range(30_000) for b in range(a + 1, min(a + 26, 30_000))
    ]
