"""Searches of a table that is partitioned over servers on this machine.

Each figure comes from this module run again, under scripts/shards: python -m bench.shards NAME ROWS
"""

import concurrent.futures
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import threading

import psycopg

from bench import harness
from bench.harness import report
from bench.tables import PROJECT, Connection, array_bytes, last_search

LENGTH = 100_000
POINTS = 256
ONE_CORE = "gpusdtw.device = cpu\ngpusdtw.max_cores = 1\nshared_buffers = 1GB"


def on_shards(count: int, settings: str, *arguments: object) -> list[float]:
    command = [PROJECT / "scripts/shards", count, sys.executable, "-m", "bench.shards", *arguments]
    environment = {**os.environ, "SETTINGS": settings}
    return [
        float(word)
        for word in subprocess.check_output(list(map(str, command)), env=environment).split()
    ]


def load_shard(host: str, keys: range) -> None:
    """Straight into the shard: a search does not mind where a key lies."""
    with psycopg.connect(host=host, autocommit=True) as db:
        with db.cursor().copy("COPY signals FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["int4", "bytea"])
            for key in keys:
                copy.write_row((key, array_bytes(harness.ecg_like(key, LENGTH))))
        db.execute("VACUUM (FREEZE) signals")


def load(first: int, end: int) -> None:
    hosts = os.environ["SHARD_HOSTS"].split()
    harness.pools()
    with concurrent.futures.ThreadPoolExecutor() as threads:
        shares = [range(first + at, end, len(hosts)) for at in range(len(hosts))]
        list(threads.map(load_shard, hosts, shares))


def checked_search(db: Connection, rows: int) -> float:
    query = harness.new_query(POINTS)
    found: list[harness.Matches] = []
    options = "normalization => 'zscore'"
    elapsed = harness.timed(lambda: found.append(harness.search(db, query, "signals", options)))
    assert last_search(db)["rows"] == rows
    if rows > 0:
        harness.check_distance(query, harness.ecg_like(int(found[0][0][0]), LENGTH), found[0][0])
    return elapsed


def print_times(db: Connection, rows: int) -> None:
    """With no rows; then the first search of them, and later ones."""

    def median(count: int) -> float:
        return sorted(checked_search(db, count) for _ in range(5))[2]

    print(median(0))
    load(0, 1)
    checked_search(db, 1)
    load(1, rows)
    print(checked_search(db, rows), median(rows))


class Relay:
    """Stands between the coordinator and a shard, and counts the bytes."""

    def __init__(self, shard: str, directory: str) -> None:
        self.bytes = [0, 0]
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(f"{directory}/.s.PGSQL.5432")
        self.listener.listen()
        os.chmod(directory, 0o755)
        os.chmod(self.listener.getsockname(), 0o777)
        threading.Thread(target=self.connect, args=[shard], daemon=True).start()

    def connect(self, shard: str) -> None:
        near, far = self.listener.accept()[0], socket.socket(socket.AF_UNIX)
        far.connect(f"{shard}/.s.PGSQL.5432")
        threading.Thread(target=self.copy, args=[far, near, 1], daemon=True).start()
        self.copy(near, far, 0)

    def copy(self, source: socket.socket, target: socket.socket, direction: int) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                self.bytes[direction] += len(data)
                target.sendall(data)


def print_bytes(db: Connection, rows: int) -> None:
    """Of one search, at these rows and at ten times as many."""
    with contextlib.ExitStack() as stack:
        relays = []
        for number, host in enumerate(os.environ["SHARD_HOSTS"].split()):
            directory = stack.enter_context(tempfile.TemporaryDirectory())
            relays.append(Relay(host, directory))
            db.execute(f"ALTER SERVER shard_{number} OPTIONS (SET host '{directory}')".encode())
        checked_search(db, 0)
        for first, end in [(0, rows), (rows, 10 * rows)]:
            load(first, end)
            before = sum(sum(relay.bytes) for relay in relays)
            checked_search(db, end)
            print(sum(sum(relay.bytes) for relay in relays) - before)


def shard_bytes() -> None:
    """The bytes between a coordinator and three shards, both ways, for one search."""
    few, many = on_shards(3, ONE_CORE, "print_bytes", 30)
    report("30 rows of 100,000 samples", f"{few:.0f} bytes")
    report("300 rows", f"{many:.0f} bytes", f"{many / few - 1:+.1%}")


def shard_speed() -> None:
    """A 256-point query in 800 rows of 100,000 samples, with one core a shard."""
    count = min(8, harness.CORES)
    (idle_one, _, one), (idle, _, every) = (
        on_shards(n, ONE_CORE, "print_times", 800) for n in (1, count)
    )
    report("1 shard", f"{one:.0f} ms", f"with no rows, {idle_one:.1f} ms")
    report(
        f"{count} shards",
        f"{every:.0f} ms",
        f"{one / every:.1f} times one; with no rows, {idle:.1f} ms",
    )


def shard_on_gpu() -> None:
    """The same query in one shard of 4,000 rows, on the GPU."""
    _, first, later = on_shards(
        1, "gpusdtw.device = gpu\nshared_buffers = 4GB", "print_times", 4000
    )
    report("the first search", f"{first:.0f} ms")
    report("from the cache", f"{later:.0f} ms")


if __name__ == "__main__":
    with psycopg.connect(autocommit=True) as coordinator:
        coordinator.execute("SET client_min_messages = warning")
        {"print_times": print_times, "print_bytes": print_bytes}[sys.argv[1]](
            coordinator, int(sys.argv[2])
        )
