"""Matrix profiles, motifs and discords of real signals, beside STUMPY and SCAMP if they are installed."""

import functools
import importlib
import importlib.util
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bench.harness import Signal, connect, cpu_ms, report, timed
from bench.reference import Doubles, banded_distances, zscores
from bench.signals import records
from bench.tables import Connection, create_table, one_row

Rows = list[tuple[Any, ...]]

LENGTH = 256
RADIUS = 12
RECORDS = ("100", "103", "111", "116")


@functools.cache
def ecg() -> Signal:
    return np.concatenate(records(*RECORDS))


def best_of(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The least time in seconds, and the last result."""
    results = []
    return min(timed(lambda: results.append(work())) for _ in range(repeats)) / 1000, results[-1]


def check_nearest(signal: Signal, row: tuple[Any, ...], length: int, radius: int) -> None:
    """The row's neighbour is at its distance in float64, and no other is nearer."""
    start, distance, other = row
    windows = sliding_window_view(signal, length)
    own = zscores(windows[start - 1])
    parts = np.array_split(windows, 1 + len(windows) // 4096)
    found = np.concatenate([banded_distances(own, zscores(part), radius) for part in parts])
    found[abs(np.arange(len(found)) - (start - 1)) <= np.ceil(length / 4)] = np.inf
    np.testing.assert_allclose([found[other - 1], found.min()], distance, rtol=1e-4, atol=1e-4)


def time_profile(
    db: Connection, signal: Signal, radius: int = 0, repeats: int = 3
) -> tuple[float, Rows]:
    """With all the rows fetched."""
    create_table(db, "signal", [(1, signal)])
    statement = "SELECT p.* FROM signal, series_profile(samples, %s, radius => %s) AS p"
    seconds, rows = best_of(
        lambda: db.execute(statement, [LENGTH, radius], binary=True).fetchall(), repeats
    )
    assert len(rows) == len(signal) - LENGTH + 1
    check_nearest(signal, rows[len(rows) // 2], LENGTH, radius)
    return seconds, rows


def time_pairs(db: Connection, function: str, signal: Signal, repeats: int = 1) -> float:
    create_table(db, "signal", [(1, signal)])
    statement = f"SELECT start_pos, distance, other_start_pos FROM {function}('signal', {LENGTH}, radius => {RADIUS}, normalization => 'window', exclusion => {LENGTH // 4})"
    seconds, rows = best_of(lambda: db.execute(statement.encode()).fetchall(), repeats)
    assert len(rows) == 3
    check_nearest(signal, rows[0], LENGTH, RADIUS)
    return seconds


def stumpy_profile(stumpy: Any, signal: Doubles) -> Any:
    importlib.import_module("numba").set_num_threads(1)
    return stumpy.stump(signal, LENGTH)[:, 0]


def scamp_profile(scamp: Any, signal: Doubles, is_on_gpu: bool = False) -> Any:
    devices = {"gpus": [0], "threads": 0} if is_on_gpu else {"gpus": [], "threads": 1}
    return scamp.selfjoin(signal, LENGTH, precision="double", **devices)[0]


def compare_with(
    name: str, run: Callable[[Any, Doubles], Any], signal: Signal, ours: tuple[float, Rows]
) -> None:
    """A first, small run lets the peer compile its code."""
    if importlib.util.find_spec(name) is None:
        report(name, "", "not installed")
        return
    peer, values = importlib.import_module(name), signal.astype(np.float64)
    run(peer, values[: 4 * LENGTH])
    seconds, found = best_of(lambda: run(peer, values), 1)
    agrees = np.isclose(found.astype(float), [row[1] for row in ours[1]], rtol=1e-4, atol=1e-4)
    report(
        name,
        f"{seconds:.2f} s",
        f"{seconds / ours[0]:.1f} times as long; {agrees.mean():.2%} of distances agree",
    )


def report_profile(signal: Signal, seconds: float) -> None:
    pairs = (len(signal) - LENGTH + 1) ** 2 / 2
    report(
        f"series_profile, {len(signal):,} samples",
        f"{seconds:.2f} s",
        f"{pairs / seconds:.2g} pairs a second",
    )


def profile_one_core() -> None:
    """The Euclidean profile of 2^17 ECG samples on one core, beside the peers."""
    signal = ecg()[: 1 << 17]
    with connect("cpu", 1) as db:
        ours = time_profile(db, signal)
    report_profile(signal, ours[0])
    compare_with("pyscamp", scamp_profile, signal, ours)
    compare_with("stumpy", stumpy_profile, signal, ours)


def profile_sizes() -> None:
    """Times by size on all cores, for ECG. Warping has a radius of 12."""
    with connect("cpu") as db:
        for count in (10_000, 30_000, 100_000):
            signal = ecg()[:count]
            report_profile(signal, time_profile(db, signal)[0])
            for function in ("dtw_discords", "dtw_motifs"):
                report(f"{function}, warped", f"{time_pairs(db, function, signal):.2f} s")
            if count <= 30_000:
                report("series_profile, warped", f"{time_profile(db, signal, RADIUS, 1)[0]:.2f} s")


def least_cpu_seconds(db: Connection, statements: list[str]) -> tuple[Doubles, list[Rows]]:
    """The backend's own time for each, and its rows. They take turns, so that all meet the same load."""
    times = np.full(len(statements), np.inf)
    rows: list[Rows] = []
    for _ in range(7):
        rows.clear()
        for at, statement in enumerate(statements):
            began = cpu_ms(db)
            rows.append(db.execute(statement.encode()).fetchall())
            times[at] = min(times[at], (cpu_ms(db) - began) / 1000)
    return times, rows


def profile_channels() -> None:
    """The Euclidean profile of three ECG records as channels, in CPU time on one core."""
    channels = np.array([record[: 1 << 14] for record in records(*RECORDS)[:3]])
    first = channels[0, :2000]
    copies = np.array([first, 2 * first, 7 - first])
    statement = f"SELECT distance FROM signal, series_profile(samples, {LENGTH}) WHERE id = "
    with connect("cpu", 1) as db:
        create_table(db, "signal", enumerate([*channels, channels, copies]))
        times, rows = least_cpu_seconds(db, [f"{statement}'{key}'" for key in range(5)])
    alone, seconds = times[:3].mean(), times[3]
    ours, of_copies = (np.array(own, float).ravel() for own in rows[3:])
    report(
        "three channels of 16,384 samples", f"{seconds:.3f} s", f"{seconds / alone:.1f} times one"
    )
    if importlib.util.find_spec("stumpy") is None:
        report("stumpy", "", "not installed")
        return
    importlib.import_module("numba").set_num_threads(1)
    mstump = importlib.import_module("stumpy").mstump

    # It takes the mean of the channels' distances, so it agrees only where those are equal.
    expected = np.sqrt(3) * mstump(copies.astype(float), LENGTH)[0][-1]
    np.testing.assert_allclose(of_copies, expected, rtol=1e-4, atol=1e-4)
    began = time.process_time()
    means = mstump(channels.astype(float), LENGTH)[0][-1]
    theirs = time.process_time() - began
    assert np.all(np.sqrt(3) * means <= ours + 1e-4) and np.all(ours <= 3 * means + 1e-4)
    report("stumpy.mstump", f"{theirs:.1f} s", f"{theirs / seconds:.0f} times as long")


def profile_each_series() -> None:
    """The discords of each of many ECG excerpts, in CPU time on one core."""

    def discords(source: str, length: int, options: str = "") -> str:
        return f"SELECT * FROM dtw_discords('{source}', {length}{options})"

    with connect("cpu", 1) as db:
        parts = list(enumerate(ecg()[:100_000].reshape(20, -1), 10))
        create_table(db, "fleet", parts)
        for key, part in parts:
            create_table(db, f"part_{key}", [(key, part)])
        calls = [discords(f"part_{key}", LENGTH) for key, _ in parts]
        times, rows = least_cpu_seconds(
            db, [*calls, discords("fleet", LENGTH, ", each_series => true")]
        )
        assert rows[-1] == [row for own in rows[:-1] for row in own]
        apart, seconds = times[:-1].sum(), times[-1]
        report(
            "20 series of 5,000 samples",
            f"{seconds:.3f} s",
            f"{seconds / apart:.2f} times 20 calls",
        )

        create_table(db, "fleet", enumerate(ecg()[:1_000_000].reshape(5000, -1)))
        times, rows = least_cpu_seconds(db, [discords("fleet", 24, ", each_series => true")])
        assert len(rows[0]) == 3 * 5000
        report("5,000 series of 200 samples, length 24", f"{times[0]:.3f} s")


def profile_channels_on_gpu() -> None:
    """The Euclidean profile of three whole ECG records as channels. Its rows stay in the server."""
    channels = np.array(records(*RECORDS)[:3])
    statement = f"SELECT max(distance) FROM signal, series_profile(samples, {LENGTH}) WHERE id = %s"
    with connect("gpu") as db:
        create_table(db, "signal", enumerate([*channels, channels]))
        timings = [best_of(functools.partial(one_row, db, statement, key), 3) for key in "0123"]
        *alone, seconds = (seconds for seconds, _ in timings)
    with connect("cpu") as db:
        assert one_row(db, statement, "3") == timings[3][1]
    report(
        "three channels of 650,000 samples",
        f"{seconds:.2f} s",
        f"{seconds / np.mean(alone):.1f} times one",
    )


def profile_on_gpu() -> None:
    """The Euclidean profile of 2^21 ECG samples, and warped discords and motifs of one record."""
    signal = ecg()[: 1 << 21]
    with connect("gpu") as db:
        ours = time_profile(db, signal)
        report_profile(signal, ours[0])
        statement = "SELECT max(distance) FROM signal, series_profile(samples, %s)"
        seconds, greatest = best_of(lambda: one_row(db, statement, LENGTH)[0], 3)
        assert np.float32(greatest) == np.float32(max(row[1] for row in ours[1]))
        report("  the same, if its rows stay in the server", f"{seconds:.2f} s")
        for function in ("dtw_discords", "dtw_motifs"):
            seconds = time_pairs(db, function, records(*RECORDS)[0], 3)
            report(f"{function}, 650,000 samples, radius {RADIUS}", f"{seconds:.2f} s")
    if importlib.util.find_spec("pyscamp") and importlib.import_module("pyscamp").gpu_supported():
        compare_with("pyscamp", functools.partial(scamp_profile, is_on_gpu=True), signal, ours)
    else:
        report("pyscamp", "", "not installed with GPU support")
