"""Other suites again, in builds that AddressSanitizer and UBSan or ThreadSanitizer watch."""

import concurrent.futures
import os
import sys
import tempfile
from pathlib import Path

import pytest
from cluster import LONG, NO_GPU, Cluster
from programs import check_engine, check_regress, run

from bench.tables import PROJECT


@pytest.fixture
def environment():
    """Each report of a sanitizer is a file, and fails the test."""
    with tempfile.TemporaryDirectory() as reports:
        os.chmod(reports, 0o1777)
        yield {
            "ASAN_OPTIONS": f"log_path={reports}/asan:detect_leaks=0:detect_stack_use_after_return=0",
            "UBSAN_OPTIONS": f"log_path={reports}/ubsan",
            "TSAN_OPTIONS": f"log_path={reports}/tsan",
            "GPUSDTW_DATA": "/nonexistent",
            **dict.fromkeys(["NVCC", "HIPCC", "MAKEFLAGS"], ""),
        }
        found = "".join(file.read_text() for file in Path(reports).iterdir())
    assert not any(sign in found for sign in ("ERROR", "WARNING: Thread", "runtime error")), found


def copy_sources(folder):
    """The ordinary build stays as it is, and the copy keeps its own objects from run to run."""
    (folder / "build").mkdir(parents=True, exist_ok=True)
    run("rm", "-rf", *(path for path in folder.iterdir() if path.name != "build"))
    sources = (path for path in PROJECT.glob("[!.]*") if path.name not in ("build", "gpusdtw.so"))
    run("cp", "-a", *sources, folder)


def check_server(names, *arguments, **options):
    files = (f"test/server/test_{name}.py" for name in names)
    run(sys.executable, "-m", "pytest", "-n", "2", *arguments, *files, **options)


def asan_libraries(folder):
    """The sanitizer deadlocks if one of the server's libraries is what first starts it."""
    first = f"{folder}/first.so"
    flags = ["-shared", "-fPIC", "-fsanitize=address", "-Wl,-z,initfirst"]
    Path(folder, "first.c").write_text("int anything;\n")
    run("cc", *flags, "first.c", "-o", first, folder=folder)
    runtimes = (run("cc", f"-print-file-name=lib{name}.so").strip() for name in ("asan", "stdc++"))
    return " ".join([*runtimes, first])


def test_memory_and_undefined_behaviour(environment):
    folder = PROJECT / "build/asan"
    copy_sources(folder)
    flags = "-O1 -fsanitize=address,undefined --param=asan-stack=0"
    options = environment | {"folder": folder, "COPT": flags}
    targets = ["all", "build/emulated_32.so", "build/engine_test"]
    run("make", "-s", f"-j{len(os.sched_getaffinity(0))}", *targets, **options)
    for program in ("gpusdtw.so", "build/gpusdtw_service", "build/engine_test"):
        assert b"__asan_init" in (folder / program).read_bytes()

    with (
        concurrent.futures.ThreadPoolExecutor() as threads,
        tempfile.TemporaryDirectory() as shared,
    ):
        command = ["build/engine_test", "20", "build/emulated_32.so"]
        engine = threads.submit(check_engine, *command, cells="2e6", **options)
        os.chmod(shared, 0o755)
        options["SERVER_PRELOAD"] = asan_libraries(shared)
        check_regress("cpu", **options)
        check_regress("gpu", GPUSDTW_BACKEND="build/emulated_32.so", **options)
        check_server(["parallel", "cache", "access"] + ["properties"] * LONG, **options)
        engine.result()


def test_threads(environment):
    """Only the service has threads, so the rest is the ordinary build."""
    environment["SERVICE_PROGRAM"] = str(PROJECT / "build/tsan_service")
    with Cluster(NO_GPU, **environment) as cluster:
        (installed,) = cluster.root.rglob("gpusdtw_service")
        assert b"__tsan_init" in installed.read_bytes()

    # Matches that outgrow a backend's memory take a minute here.
    selection = [] if LONG else ["-k", "not outgrow"]
    check_server(["parallel", "cache"] + ["cancel"] * LONG, *selection, **environment)
