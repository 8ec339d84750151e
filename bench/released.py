"""Version 0.1.0, built from git history, for tests and benchmarks to compare with."""

import atexit
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from bench.tables import PROJECT

VERSION = "0.1.0"
COMMIT = "20c0ec2129fee3939e5e49b8bd563db3520b273b"
WHY_MISSING = (
    f"gpusdtw {VERSION} is built from git history, which this copy lacks, "
    "and GPUSDTW_RELEASED names no built checkout of it"
)

# make reads one of these in place of the Makefile. The results do not depend on the optimizer.
MAKEFILES = {
    "optimized": "override WERROR =\ninclude Makefile\n",
    "quick": """\
override NVCC =
override HIPCC =
override WERROR =
override EXACT_FLAGS = -O0 -ffp-contract=off -Isrc
include Makefile
""",
}


@functools.cache
def checkout(kind: str) -> Path | None:
    """The folder of a build, which later runs use again; or None if its source is missing."""
    if named := os.environ.get("GPUSDTW_RELEASED"):
        return Path(named).resolve()
    folder = PROJECT / "build" / f"released-{VERSION}-{kind}"
    if not (folder / "GNUmakefile").exists():
        git = ["git", f"--git-dir={PROJECT / '.git'}"]
        if not (PROJECT / ".git").exists() or subprocess.call([*git, "cat-file", "-e", COMMIT]):
            return None
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output([*git, "archive", COMMIT])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        (folder / "GNUmakefile").write_text(MAKEFILES[kind])
    subprocess.run(["make", "-s", f"-j{os.cpu_count()}", "-C", folder], check=True)
    return folder


@functools.cache
def host() -> str:
    """Starts a second cluster, with the optimized build and the same SETTINGS, until we exit."""
    root = tempfile.mkdtemp()
    script = PROJECT / "scripts/cluster"
    environment = {**os.environ, "CLUSTER_SOURCE": str(checkout("optimized"))}
    environment.pop("GPUSDTW_BACKEND", None)
    atexit.register(shutil.rmtree, root)
    subprocess.run([script, "create", root], env=environment, check=True)
    atexit.register(subprocess.check_call, [script, "ctl", root, "stop", "-m", "immediate"])
    subprocess.run(["psql", "-qX", "-h", root, "-c", "CREATE EXTENSION gpusdtw"], check=True)
    return root
