"""Whole-series DTW, beside the Python libraries."""

import time
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bench import harness
from bench.harness import breakdown, connect, median_ms, report
from bench.tables import Connection, create_table, one_row

Table = NDArray[np.float64]


def cbf_table(db: Connection, name: str, count: int, length: int, first_seed: int = 0) -> Table:
    """Z-scored cylinder-bell-funnel series, keyed by their place."""
    seeds = f"generate_series({first_seed}, {first_seed + count - 1}) AS seed"
    rows = db.execute(f"SELECT series_znorm(series_cbf({length}, seed)) FROM {seeds}".encode())
    series = np.array([row for (row,) in rows], dtype=np.float32)
    create_table(db, name, ((f"{key:04}", row) for key, row in enumerate(series)))
    return series.astype(float)


def nearest_by_dtaidistance(queries: Table, rows: Table, radius: int | None) -> list[int]:
    """Its k-NN search, which has LB_Keogh, pruning and early abandoning."""
    from dtaidistance.subsequence.dtw import subsequence_search

    options = {"use_c": True} | ({} if radius is None else {"window": radius + 1})
    searches = (subsequence_search(query, rows, dists_options=dict(options)) for query in queries)
    return [search.best_match().idx for search in searches]


def nearest_by_aeon(queries: Table, rows: Table, radius: int | None) -> list[int]:
    from aeon.classification.distance_based import KNeighborsTimeSeriesClassifier

    options = {} if radius is None else {"window": (radius + 0.5) / rows.shape[1]}
    model = KNeighborsTimeSeriesClassifier(distance="dtw", distance_params=options)
    return list(model.fit(rows, np.arange(len(rows)) % 2).kneighbors(queries)[1][:, 0])


def nearest_here(db: Connection, radius: int | None) -> list[int]:
    statement = "SELECT key::integer FROM dtw_search_batch('queries', 'labelled', radius => %s)"
    return [key for (key,) in db.execute(statement, [radius])]


def nearest() -> None:
    """One core: the nearest of 1,000 series of 256 samples, for each of 1,000 more."""
    with connect("cpu", 1) as db:
        rows = cbf_table(db, "labelled", 1000, 256)
        queries = cbf_table(db, "queries", 1000, 256, 1000)
        for radius in (None, 25):
            ours = median_ms(partial(nearest_here, db, radius), 3)
            report(f"gpusdtw, radius {radius}", f"{ours:.0f} ms")
            for name, peer in [
                ("dtaidistance", nearest_by_dtaidistance),
                ("aeon", nearest_by_aeon),
            ]:
                peer(queries[:2], rows, radius)
                began = time.perf_counter()
                found = peer(queries, rows, radius)
                theirs = 1000 * (time.perf_counter() - began)
                assert found == nearest_here(db, radius)
                report(name, f"{theirs:.0f} ms", f"{theirs / ours:.0f} times as long")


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


def long_pair() -> None:
    """Two series of 100,000 samples."""
    pair = "series_cbf(100000, 1), series_cbf(100000, 2)"
    with connect() as db:
        steps = f"SELECT count(*) FROM dtw_path({pair})"
        elapsed = harness.timed(lambda: one_row(db, steps))
        peak = harness.megabytes(db.info.backend_pid, "VmHWM")
        report("dtw_path", f"{elapsed:.0f} ms", f"the backend's memory peaked at {peak:.0f} MB")
        for radius in ("NULL", 10000, 1000):
            distance = f"SELECT dtw_distance({pair}, {radius})"
            elapsed = median_ms(partial(one_row, db, distance), 3)
            report(f"dtw_distance, radius {radius}", f"{elapsed:.0f} ms")


def whole_on_gpu() -> None:
    """The nearest of 100,000 series of 256 samples, for each of 1,000 more."""
    with connect("gpu") as db:
        for name, count in [("labelled", 100_000), ("queries", 1000)]:
            series = f"series_znorm(series_cbf(256, {count} + id))"
            db.execute(
                f"""DROP TABLE IF EXISTS {name};
                CREATE TABLE {name} AS SELECT id, {series} FROM generate_series(1, {count}) id""".encode()
            )
        for radius in (None, 25):
            elapsed = median_ms(partial(nearest_here, db, radius), 3)
            report(f"radius {radius}", f"{elapsed:.0f} ms", breakdown(db))
            with connect("cpu") as cpu:
                began = time.perf_counter()
                found = nearest_here(cpu, radius)
                report(f"{harness.CORES} cores", f"{1000 * (time.perf_counter() - began):.0f} ms")
            assert found == nearest_here(db, radius)
