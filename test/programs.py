"""Runs the programs that are tests in themselves. pytest shows their output if they fail."""

import os
import re
import subprocess
import warnings

from cluster import LONG, REAL_GPU

from bench.tables import PROJECT

# The libraries that this machine has a GPU for, as `make test` found them.
GPUS = os.environ.get("GPUS", "").split()


def run(*command, folder=PROJECT, **environment):
    """Returns the output, and fails the test unless the program succeeds."""
    __tracebackhide__ = True
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    print(done.stdout)
    assert done.returncode == 0, f"{command[0]} ended with status {done.returncode}"
    return done.stdout


def check_engine(*command, cells, **options):
    """Only the long tests and a real GPU run a case of more than that many cells."""
    output = run(*command, ENGINE_TEST_CELLS="inf" if LONG or REAL_GPU else cells, **options)
    for line in output.splitlines():
        if line.startswith("# this processor has no"):
            warnings.warn(line[2:], stacklevel=2)
    assert "ok - " in output and "not ok - " not in output
    return output


def check_regress(device, folder=PROJECT, **environment):
    results = folder / "build/regress"
    results.mkdir(exist_ok=True)
    command = ["scripts/cluster", "run", "make", "-s", "installcheck"]
    try:
        output = run(*command, folder=folder, SETTINGS=f"gpusdtw.device = {device}", **environment)
    finally:
        for differences in results.glob("regression.diffs"):
            print(differences.read_text())
    assert re.search(r"All [1-9]\d* tests passed", output)
