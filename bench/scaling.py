"""How time and memory grow, and whether `auto` chooses well."""

import concurrent.futures
import itertools
import statistics
import time

import numpy as np

from bench import harness
from bench.harness import CORES, connect, ecg_table, report, time_search
from bench.tables import create_table


def peak_private_megabytes(table: str, cores: int) -> float:
    with connect(cores=cores) as db, concurrent.futures.ThreadPoolExecutor() as threads:
        running = threads.submit(time_search, db, table, 256, 1)
        peak = 0.0
        while not running.done():
            peak = max(peak, harness.megabytes(db.info.backend_pid))
            time.sleep(0.0005)
        running.result()
    return peak


def rows() -> None:
    """Ten times the rows, of 10,000 samples each, with a 256-point query."""
    for count in (1000, 10_000):
        table = ecg_table(count, 10_000)
        for cores in (1, CORES):
            with connect(cores=cores) as db:
                elapsed = time_search(db, table, 256, 3)
            memory = peak_private_megabytes(table, cores)
            report(
                f"{count:,} rows, max_cores = {cores}",
                f"{elapsed:.1f} ms",
                f"backend's private memory: {memory:.1f} MB",
            )


def time_k(device: str, table: str, query: harness.Signal, k: int) -> float:
    def search() -> None:
        distances = [match[1] for match in harness.search(db, query, table, f"k => {k}")]
        assert len(distances) == k and distances == sorted(distances)

    with connect(device) as db:
        return harness.median_ms(search, 1 if k > 1000 else 3)


def many_matches() -> None:
    """Ten times k, from 10 to 100,000, in 4,000,000 samples with a 32-point query."""
    length = 400_000
    with connect() as db:
        create_table(db, "constant", [(n, np.ones(length)) for n in range(10)])
        create_table(db, "ramp", [(n, np.arange(length)) for n in range(10)])
    query = harness.ecg_like(5, 32)
    for device in ("cpu", "gpu") if harness.gpu_name() else ("cpu",):
        for kind, table in [
            ("ECG", ecg_table(10, length)),
            ("constant", "constant"),
            ("ramp", "ramp"),
        ]:
            times = [time_k(device, table, query, 10**power) for power in range(1, 6)]
            growth = max(after / before for before, after in itertools.pairwise(times))
            report(
                f"{kind}, {device}: the greatest step",
                f"{growth:.1f} times",
                ", ".join(f"{t:.1f}" for t in times) + " ms",
            )


def auto() -> None:
    """`auto` beside `cpu` and `gpu`, with a 256-point query (10 for the 10-point row)."""
    sizes = [(1, 10), (1, 1000), (1, 10_000), (1, 30_000), (1, 100_000), (3, 100_000)]
    sizes += [(10, 100_000), (100, 100_000), (1000, 10_000), (400, 100_000), (10_000, 100_000)]
    for count, length in sizes:
        table = ecg_table(count, length)
        rounds: dict[str, list[float]] = {"cpu": [], "gpu": [], "auto": []}
        with connect() as db:
            for _ in range(1 if count > 1000 else 7):
                for device, medians in rounds.items():
                    db.execute(f"SET gpusdtw.device = {device}".encode())
                    medians.append(
                        time_search(db, table, min(length, 256), 1 if count > 1000 else 3)
                    )
        times = {device: statistics.median(medians) for device, medians in rounds.items()}
        allowed = 1.2 * min(times["cpu"], times["gpu"]) + 0.2
        report(
            f"{count:,} rows of {length:,}",
            f"{times['auto']:.2f} ms",
            "cpu {cpu:.2f}, gpu {gpu:.2f}".format(**times)
            + (" (slower than 1.2 x + 0.2 ms)" if times["auto"] > allowed else ""),
        )
