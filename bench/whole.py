"""Whole-series DTW, beside the Python libraries."""

import time
from functools import partial

import numpy as np
from numpy.typing import NDArray

import gpusdtw
from bench.harness import breakdown, connect, cpu_ms, median_ms, report
from bench.tables import Connection, create_table, one_row

Table = NDArray[np.float64]

RADIUS = 25


def cbf_table(db: Connection, name: str, count: int, length: int, first_seed: int = 0) -> Table:
    """Z-scored cylinder-bell-funnel series, keyed by their place."""
    seeds = f"generate_series({first_seed}, {first_seed + count - 1}) AS seed"
    rows = db.execute(f"SELECT series_znorm(series_cbf({length}, seed)) FROM {seeds}".encode())
    series = np.array([row for (row,) in rows], dtype=np.float32)
    create_table(db, name, ((f"{key:04}", row) for key, row in enumerate(series)))
    return series.astype(float)


def nearest_by_dtaidistance(queries: Table, rows: Table) -> list[int]:
    """Its k-NN search, which has LB_Keogh, pruning and early abandoning."""
    from dtaidistance.subsequence.dtw import subsequence_search

    options = {"use_c": True, "window": RADIUS + 1}
    searches = (subsequence_search(query, rows, dists_options=dict(options)) for query in queries)
    return [search.best_match().idx for search in searches]


def nearest_here(db: Connection, radius: int | None, queries: str = "queries") -> list[int]:
    statement = "SELECT key::integer FROM dtw_search_batch(%s, 'labelled', radius => %s)"
    return [key for (key,) in db.execute(statement, [queries, radius])]


def nearest() -> None:
    """One core: the nearest of 1,000 series of 256 samples, for each of 1,000 more, at radius 25."""
    with connect("cpu", 1) as db:
        rows = cbf_table(db, "labelled", 1000, 256)
        queries = cbf_table(db, "queries", 1000, 256, 1000)
        ours = median_ms(partial(nearest_here, db, RADIUS), 3)
        report("gpusdtw", f"{ours:.0f} ms")
        began = time.perf_counter()
        found = nearest_by_dtaidistance(queries, rows)
        theirs = 1000 * (time.perf_counter() - began)
        assert found == nearest_here(db, RADIUS)
    report("dtaidistance", f"{theirs:.0f} ms", f"{theirs / ours:.0f} times as long")


def distances() -> None:
    """One core's CPU time: all the distances between 1,000 and 1,000 series of 256 samples, from Python."""
    from dtaidistance.dtw import distance_matrix_fast

    sampled = 20  # rows of the matrix: without a band, each takes dtaidistance as long as the next
    with connect("cpu", 1) as db:
        rows = cbf_table(db, "queries", 1000, 256, 1000)
        columns = cbf_table(db, "labelled", 1000, 256)
        client = gpusdtw.connect(db, progress=False)
        client.distances(rows[:2], columns[:2])
        before = 1000 * time.process_time(), cpu_ms(db)
        matrix = client.distances(rows, columns)
        python, server = 1000 * time.process_time() - before[0], cpu_ms(db) - before[1]
        report("gpusdtw", f"{python + server:.0f} ms", f"{python:.0f} in Python; {breakdown(db)}")

    both = np.concatenate([rows[:: len(rows) // sampled], columns])
    began = time.process_time()
    expected = distance_matrix_fast(
        both, block=((0, sampled), (sampled, len(both))), compact=True, parallel=False
    )
    theirs = 1000 * (time.process_time() - began) * len(rows) / sampled
    np.testing.assert_allclose(matrix[:: len(rows) // sampled].ravel(), expected, rtol=1e-4)
    report(
        f"dtaidistance, scaled up from {sampled} of the rows",
        f"{theirs:.0f} ms",
        f"{theirs / (python + server):.0f} times as long",
    )


def kmeans() -> None:
    """One core: 3 clusters of 1,000 series of 128 samples, from the same first centroids."""
    from tslearn.clustering import TimeSeriesKMeans

    def peer(series: Table, iterations: int) -> float:
        model = TimeSeriesKMeans(3, max_iter=iterations, metric="dtw", init=series[:3, :, None])
        return float(model.fit(series[:, :, None]).inertia_) * len(series)

    statement = "SELECT sum(inertia) FROM dtw_kmeans('clustered', 3, initial => 'first_three')"
    with connect("cpu", 1) as db:
        series = cbf_table(db, "clustered", 1000, 128)
        db.execute("CREATE TABLE first_three AS SELECT samples AS centroid FROM clustered LIMIT 3")
        ours = median_ms(lambda: one_row(db, statement), 3)
        (inertia,) = one_row(db, statement)
    report("gpusdtw", f"{ours:.0f} ms", f"inertia {inertia:.1f}")
    peer(series[:20], 1)
    began = time.perf_counter()
    their_inertia = peer(series, 50)
    theirs = 1000 * (time.perf_counter() - began)
    report(
        "tslearn",
        f"{theirs:.0f} ms",
        f"inertia {their_inertia:.1f}; {theirs / ours:.0f} times as long",
    )
    assert inertia <= 1.01 * their_inertia


def whole_on_gpu() -> None:
    """The nearest of 100,000 series of 256 samples, for each of 1,000 more. The CPU checks 50."""
    with connect("gpu") as db:
        for name, count in [("labelled", 100_000), ("queries", 1000)]:
            series = f"series_znorm(series_cbf(256, {count} + id))"
            db.execute(
                f"""DROP TABLE IF EXISTS {name};
                CREATE TABLE {name} AS SELECT id, {series} FROM generate_series(1, {count}) id""".encode()
            )
        db.execute("""
            DROP TABLE IF EXISTS some_queries;
            CREATE TABLE some_queries AS SELECT * FROM queries ORDER BY id::text COLLATE "C" LIMIT 50
        """)
        for radius in (None, RADIUS):
            elapsed = median_ms(partial(nearest_here, db, radius), 3)
            report(f"radius {radius}", f"{elapsed:.0f} ms", breakdown(db))
            with connect("cpu") as cpu:
                assert nearest_here(cpu, radius, "some_queries") == nearest_here(db, radius)[:50]
