"""What `make test` and `make demo` do about a machine's GPU, shown with mocks."""

import os
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from cluster import EMULATOR

from bench.tables import PROJECT


def run(*command, **environment):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name
        not in ("NVCC", "HIPCC", "MAKEFLAGS", "FILE", "PYTEST_ADDOPTS", "GPUSDTW_TEST_REPORTS")
    }
    done = subprocess.run(
        command,
        env=inherited | environment,
        cwd=PROJECT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.returncode, done.stdout


@pytest.fixture
def broken_gpu():
    """The environment in which the emulator's first call fails, and every later one."""
    with tempfile.NamedTemporaryFile() as file:
        os.chmod(file.name, 0o666)
        np.array([1, 1, 0, 0, 0], np.int64).tofile(file.name)
        yield {"EMULATOR_FAULTS": file.name, "GPUSDTW_BACKEND": str(EMULATOR)}


def test_a_broken_gpu_fails_the_gpu_suite(broken_gpu):
    machine = {"GPUS": "cuda", "NVCC": "", "HIPCC": "", "PYTHON": sys.executable}
    status, output = run("test/run", "gpu", **machine, **broken_gpu)
    assert status == 1
    assert "Failed: custom: injected failure" in output
    assert "`make test GPUS=` leaves it out" in output
    assert output.endswith("\n0 passed, 1 failed, 0 skipped\n")


def test_a_broken_gpu_fails_the_engine_test(broken_gpu):
    status, output = run("build/engine_test", "1", EMULATOR, **broken_gpu)
    assert status == 1
    assert output.endswith(f"not ok - {EMULATOR} cannot run: injected failure\n")


def test_the_demo_calls_no_gpu_compiler_without_a_gpu(tmp_path):
    for compiler in ("nvcc", "hipcc"):
        (tmp_path / compiler).write_text('#!/bin/sh\ntouch "$0.called"; exit 1\n')
        (tmp_path / compiler).chmod(0o755)
    status, output = run("make", "demo", GPUS="", PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert status == 0, output
    assert "no NVIDIA GPU was found" in output
    assert list(tmp_path.glob("*.called")) == []
