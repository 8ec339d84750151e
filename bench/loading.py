"""Loading through the Python package."""

import functools
import statistics
import struct
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import harness
from bench.harness import connect, report
from bench.tables import Connection, array_bytes

SAMPLES = 20_000_000

# Runs the command, and prints the most private memory that it had, in MB.
MEASURED = """
import os, sys, threading, time
from bench.harness import megabytes
from gpusdtw.command import main
peak = 0
def watch():
    global peak
    while True:
        peak = max(peak, megabytes(os.getpid()))
        time.sleep(0.01)
threading.Thread(target=watch, daemon=True).start()
assert main(sys.argv[1:]) == 0
print(peak)
"""


def bare_copy(db: Connection, signals: NDArray[Any]) -> None:
    """The least that fills the same table: it checks nothing, and knows the types beforehand."""
    with db.transaction():
        db.execute("CREATE TABLE loaded (id integer PRIMARY KEY, samples real[])")
        db.execute("ALTER TABLE loaded ALTER samples SET STORAGE EXTERNAL")
        with db.cursor().copy("COPY loaded FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["bytea", "bytea"])
            for key, signal in enumerate(signals):
                copy.write_row((struct.pack(">i", key), array_bytes(signal)))


def load() -> None:
    """20 million samples from NumPy, beside a bare binary COPY. The two take turns, five times."""
    import gpusdtw

    walk = np.random.default_rng(1).normal(size=SAMPLES).cumsum()
    with connect() as db:
        client = gpusdtw.connect(db, progress=False)
        for rows in (2_000, 80_000):
            for dtype in ("float32", "float64"):
                signals = walk.astype(dtype).reshape(rows, -1)
                ways: list[Callable[[], object]] = [
                    functools.partial(bare_copy, db, signals),
                    functools.partial(client.load, "loaded", signals, quiet=True),
                ]
                times: list[list[float]] = [[], []]
                hashes = set()
                for turn in range(5):
                    for way, taken in zip(ways, times, strict=True):
                        db.execute("DROP TABLE IF EXISTS loaded")
                        taken.append(harness.timed(way))
                        if turn == 0:
                            hashes |= set(
                                db.execute("SELECT sum(hash_array(samples) # id) FROM loaded")
                            )
                assert len(hashes) == 1
                bare, ours = map(statistics.median, times)
                report(
                    f"{rows:,} rows of {dtype}",
                    f"{ours:.0f} ms",
                    f"bare COPY: {bare:.0f} ms; ratio {ours / bare:.2f}",
                )


def load_text() -> None:
    """This process's CPU time for text files of each layout, with 20 million samples in the first."""
    import pandas as pd

    import gpusdtw

    walk = np.random.default_rng(1).normal(size=SAMPLES).cumsum().round(3)
    times = pd.date_range("2024-01-01", periods=SAMPLES // 100, freq="s").repeat(10)
    readings = {"id": np.arange(len(times)) % 10, "time": times, "value": walk[: len(times)]}
    frames = {
        "one column": pd.DataFrame({"value": walk}),
        "a series on each line": pd.DataFrame(walk[: SAMPLES // 10].reshape(-1, 500)),
        "keys and times": pd.DataFrame(readings),
    }
    with connect() as db, tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "samples.csv")
        for layout, frame in frames.items():
            frame.to_csv(path, index=False)
            start = time.process_time()
            loaded = gpusdtw.connect(db).load("loaded", path, if_exists="replace", quiet=True)
            report(f"{loaded.samples:,} samples, {layout}", f"{time.process_time() - start:.1f} s")


def write_pod5(path: Path, signals: Iterable[NDArray[np.int16]]) -> None:
    """A value v stands for (v + 10) / 2 pA. Each read starts 2 seconds into the run, at 4,000 Hz."""
    import pod5

    start = datetime(2024, 1, 1, tzinfo=UTC)
    known = {"acquisition_start_time": start, "protocol_start_time": start, "sample_rate": 4000}
    known |= {"adc_max": 4095, "adc_min": -4096, "context_tags": {}, "tracking_id": {}}
    run = pod5.RunInfo(**dict.fromkeys(pod5.RunInfo.__dataclass_fields__, "") | known)
    end = pod5.EndReason(pod5.EndReasonEnum.SIGNAL_POSITIVE, False)
    with pod5.Writer(path) as writer:
        for number, signal in enumerate(signals, 1):
            writer.add_read(
                pod5.Read(
                    uuid.UUID(int=number),
                    pod5.Pore(1, 1, ""),
                    pod5.Calibration(10, 0.5),
                    number,
                    8000,
                    0,
                    end,
                    run,
                    signal=signal,
                )
            )


def load_memory() -> None:
    """The command's private memory at its peak, as the files and the reads grow tenfold."""

    def measure(work: str, paths: list[Path]) -> None:
        command = [
            sys.executable,
            "-c",
            MEASURED,
            "load",
            "--table",
            "loaded",
            "--replace",
            *map(str, paths),
        ]
        output = subprocess.check_output(command, stderr=subprocess.DEVNULL)
        report(work, f"{float(output.split()[-1]):.0f} MB")

    signal = np.random.default_rng(1).integers(300, 700, 4000).astype(np.int16)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.csv") for number in range(1000)]
        for path in paths:
            path.write_text("\n".join(map(str, signal)))
        for count in (100, 1000):
            measure(f"{count:,} CSV files of 4,000 samples", paths[:count])
        for count in (2_000, 20_000):
            write_pod5(Path(folder, f"{count}.pod5"), [signal] * count)
            measure(
                f"a POD5 file of {count:,} reads of 4,000 samples", [Path(folder, f"{count}.pod5")]
            )
