"""What the benchmarks share: connections, ECG-like tables, timing and checks of answers."""

import concurrent.futures
import ctypes
import functools
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
from numpy.typing import NDArray

from bench.reference import whole_distance, zscores
from bench.tables import DATA, Connection, copy_rows, create_table, last_search, one_row

Signal = NDArray[np.float32]
Matches = list[tuple[Any, ...]]

CORES = len(os.sched_getaffinity(0))
POOL_SAMPLES = 1 << 24

# What PostgreSQL's default of eight worker slots leaves. `make bench` has more, for `cores_all`.
DEFAULT_WORKERS = 6


class Skipped(Exception):
    """Why a benchmark cannot run here."""


def require_data() -> None:
    if not DATA.is_dir():
        raise Skipped("the public data sets are missing")


def connect(device: str = "auto", cores: int = CORES, host: str | None = None) -> Connection:
    options = f"-c gpusdtw.device={device} -c gpusdtw.max_cores={cores}"
    options += f" -c max_parallel_workers={DEFAULT_WORKERS}"
    return psycopg.connect(
        host=host, autocommit=True, options=f"{options} -c client_min_messages=warning"
    )


@functools.cache
def gpu_name() -> str | None:
    with connect() as db:
        name: str | None = one_row(
            db, "SELECT min(name) FROM gpusdtw_devices WHERE device = 'gpu' AND usable"
        )[0]
    return name


@functools.cache
def pools() -> tuple[Signal, Signal]:
    """Heartbeats of varying rate and height on a wandering baseline; and noise."""
    random = np.random.default_rng(1)
    lengths = random.integers(240, 340, POOL_SAMPLES // 240)
    beat = np.repeat(np.arange(len(lengths)), lengths)[:POOL_SAMPLES]
    phase = (np.arange(POOL_SAMPLES) - (lengths.cumsum() - lengths)[beat]) / lengths[beat]
    waves = [
        (0.2, 0.03, 25),
        (0.37, 0.01, -30),
        (0.4, 0.012, 260),
        (0.44, 0.01, -50),
        (0.7, 0.05, 45),
    ]
    grid = np.linspace(0, 1, 4096)
    shape = sum(height * np.exp(-(((grid - at) / width) ** 2)) for at, width, height in waves)
    heights = random.uniform(0.8, 1.2, len(lengths))[beat]
    wander = 20 * np.sin(np.arange(POOL_SAMPLES, dtype=np.float32) / 211)
    signal = 960 + wander + heights * np.interp(phase, grid, shape)
    noise = random.normal(0, 2, POOL_SAMPLES)
    return signal.round().astype(np.float32), noise.round().astype(np.float32)


def ecg_like(seed: int, length: int) -> Signal:
    """Whole ADC values, which compress as a real record does. No two seeds share a stretch."""
    signal, noise = pools()
    first, second = (seed * step % (POOL_SAMPLES - length) for step in (7_368_787, 2_750_159))
    return signal[first : first + length] + noise[second : second + length]


def fill_share(name: str, row: Callable[[int], Signal], host: str | None, keys: range) -> None:
    with connect(host=host) as db:
        copy_rows(db, name, ((key, row(key)) for key in keys))


def load_table(
    name: str,
    row: Callable[[int], Signal],
    rows: int,
    storage: str = "external",
    host: str | None = None,
) -> None:
    """Fills a new table on all cores. A small one is filled in order, so that runs are alike."""
    count = min(CORES, 1 + rows // 50)
    with connect(host=host) as db, concurrent.futures.ProcessPoolExecutor(count) as loaders:
        create_table(db, name, [], storage)
        db.execute(f"ALTER TABLE {name} SET UNLOGGED".encode())
        shares = [range(first, rows, count) for first in range(count)]
        list(loaders.map(functools.partial(fill_share, name, row, host), shares))
        db.execute(f"VACUUM (FREEZE, ANALYZE) {name}".encode())


@functools.cache
def ecg_table(rows: int, length: int, storage: str = "external") -> str:
    """Loads it on first use, and returns its name."""
    name = f"ecg_{rows}_{length}_{storage}"
    pools()
    load_table(name, functools.partial(ecg_like, length=length), rows, storage)
    return name


def new_query(length: int) -> Signal:
    return ecg_like(int(np.random.default_rng().integers(1 << 30, 1 << 31)), length)


def search(db: Connection, query: Signal, table: str, options: str) -> Matches:
    statement = f"SELECT * FROM sdtw_search(%b::float8[], '{table}', {options})"
    return db.execute(statement.encode(), [query.tolist()]).fetchall()


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def cpu_ms(db: Connection) -> float:
    """The CPU time of the connection's backend so far."""
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(db.info.backend_pid, ctypes.byref(clock))
    return 1000 * time.clock_gettime(clock.value)


def median_ms(work: Callable[[], object], repeats: int = 7) -> float:
    """After one run that is not counted."""
    work()
    return statistics.median(timed(work) for _ in range(repeats))


def check_distance(query: Signal, series: Signal, match: tuple[Any, ...]) -> None:
    *_, distance, start, end = match
    expected = whole_distance(zscores(query), zscores(series)[start - 1 : end])
    assert abs(distance - expected) <= 1e-4 * (1 + expected), (match, expected)


def megabytes(pid: int, field: str = "RssAnon") -> float:
    """A field of the process's status: by default, its private memory."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def service_pid() -> int:
    return int(
        subprocess.check_output(["pgrep", "-f", f"^{os.environ['PGHOST']}.*gpusdtw_service"])
    )


def breakdown(db: Connection) -> str:
    return (
        "{device}, {readers} readers, {cache_hits} cached; summed: read {read_ms:.1f}, "
        "copy {copy_ms:.1f}, kernels {kernel_ms:.1f} ms"
    ).format(**last_search(db))


def report(work: str, figure: str, detail: str = "") -> None:
    print(f"  {work:<58} {figure:>12}  {detail}", flush=True)
