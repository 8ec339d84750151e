"""A throwaway cluster, from scripts/cluster."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

from bench.tables import PROJECT, one_row

EMULATOR = PROJECT / "build" / "emulated_32.so"
NO_GPU = Path("/dev/null")

# With this set, the installed library and a real GPU take the emulator's place.
REAL_GPU = "GPUSDTW_TEST_REAL_GPU" in os.environ

# `make test-long` sets this. It adds the tests that are marked `long`, and widens some others.
LONG = "GPUSDTW_TEST_LONG" in os.environ


def wait_until(condition, seconds=30):
    """It asks less often as the wait grows, since asking takes time from what is waited for."""
    start = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, "the condition never held"
        time.sleep(min(0.01 + waited / 20, 0.1))
    return result


def wait_for_gpu(db):
    wait_until(
        lambda: one_row(db, "SELECT bool_or(usable) FROM gpusdtw_devices WHERE device = 'gpu'")[0]
    )


class Cluster:
    def __init__(self, library, settings="", source=PROJECT, **environment):
        """`source` is the checkout to install from, and a `library` of None means the real GPU's."""
        self.root = Path(tempfile.mkdtemp())
        self.may_crash = False
        self.environment = {**os.environ, "SETTINGS": settings, **environment}
        self.environment["CLUSTER_SOURCE"] = str(source)
        if library is not None:
            self.environment["GPUSDTW_BACKEND"] = str(library)
        self.script("create", self.root)
        with self.connect() as db:
            db.execute("CREATE EXTENSION gpusdtw")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        log = self.log()
        with contextlib.suppress(subprocess.CalledProcessError):
            self.control("stop", "-m", "immediate")
        shutil.rmtree(self.root)
        assert self.may_crash or "terminating any other active server processes" not in log, log[
            -3000:
        ]

    def script(self, *arguments):
        subprocess.run([PROJECT / "scripts/cluster", *arguments], env=self.environment, check=True)

    def control(self, *arguments):
        self.script("ctl", self.root, *arguments)

    def install(self, library=None, source=PROJECT):
        """Installs a build, and another GPU library if one is named, and restarts the server."""
        self.environment["CLUSTER_SOURCE"] = str(source)
        if library is not None:
            self.environment["GPUSDTW_BACKEND"] = str(library)
        self.script("install", self.root)

    def address(self):
        return ["-h", self.root, "-p", "5432", "-U", "postgres"]

    def log(self):
        return (self.root / "log").read_text(errors="replace")

    def connect(self, device=None, user="postgres", dbname="postgres", **settings):
        db = psycopg.connect(
            host=str(self.root), port=5432, user=user, dbname=dbname, autocommit=True
        )
        if device is not None:
            settings["gpusdtw.device"] = device
        for name, value in settings.items():
            db.execute("SELECT set_config(%s, %s, false)", (name, str(value)))
        return db

    def as_server(self, *command):
        self.script("exec", self.root, *command)

    @contextlib.contextmanager
    def limited(self, pid, resource, limit):
        self.as_server("prlimit", f"--pid={pid}", f"--{resource}={limit}:")
        try:
            yield
        finally:
            self.as_server("prlimit", f"--pid={pid}", f"--{resource}=unlimited:")

    def service_pid(self):
        """None if it is not running."""
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                program = (process / "cmdline").read_bytes().split(b"\0")[0].decode()
                if program.startswith(str(self.root)) and program.endswith("gpusdtw_service"):
                    return int(process.name)
        return None

    @contextlib.contextmanager
    def configured(self, name, value):
        """Changes a server-wide setting for the connections that are opened meanwhile."""

        def is_in_effect(wanted):
            with self.connect() as db:
                db.execute("LOAD 'gpusdtw'")
                return db.execute(f"SHOW {name}").fetchone()[0] == wanted

        with self.connect() as db:
            db.execute("LOAD 'gpusdtw'")
            before = db.execute(f"SHOW {name}").fetchone()[0]

            def change(wanted):
                db.execute(f"ALTER SYSTEM SET {name} = '{wanted}'")
                db.execute("SELECT pg_reload_conf()")
                wait_until(lambda: is_in_effect(wanted))

            change(value)
            try:
                yield
            finally:
                change(before)
