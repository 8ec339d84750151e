"""Which GPU libraries `make` builds and installs. Small scripts stand in for the compilers."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from bench.tables import PROJECT

MAKE = ["make", "-s", "-o", "gpusdtw.so", "-o", "build/gpusdtw_service", "DESTDIR=root"]

# It refuses the targets that it does not know, and fails for those that match its file `.broken`.
# Its output is its arguments, after any bundle. It is also AMD's bundler, which joins its inputs.
STAND_IN = """#!/bin/bash
known='{known}'
[ "$1" != --list-gpu-code ] || exec printf '%s\\n' $known
for target in $(grep -oE '(sm_|gfx)[0-9a]+' <<<"$*"); do
    [[ " $known " = *" $target "* ]] || exit 1
done
[[ $* != *-print-prog-name* ]] || exec echo "$0"
[[ ! $* =~ -output=(.+) ]] || exec cat $(grep -oP '(?<=-input=)\\S+' <<<"$*") >"${{BASH_REMATCH[1]}}"
[[ $* =~ -o\\ ([^ ]+) ]] || exit 0
! grep -qsf "$0.broken" <<<"$*" || {{ echo 'unsupported host compiler' >&2 && exit 1; }}
[[ $* != *-shared* ]] || echo >>"$0.runs"
{{ cat $(grep -oP '\\S+/bundle' <<<"$*") /dev/null && echo "$*"; }} >"${{BASH_REMATCH[1]}}"
"""


@dataclass
class Vendor:
    maker: str
    library: str
    compiler: str
    variable: str
    known: str
    usual: str  # those of the known targets that a build has by default


VENDORS = [
    Vendor("NVIDIA", "gpusdtw_cuda.so", "nvcc", "CUDA_TARGETS", "sm_120 sm_86 sm_75", "sm_75 sm_120"),
    Vendor("AMD", "gpusdtw_hip.so", "hipcc", "HIP_TARGETS", "gfx900 gfx950 gfx1201", "gfx950 gfx1201"),
]  # fmt: skip


class Checkout:
    """The real makefiles, with everything but the GPU libraries taken as built."""

    def __init__(self, folder: Path, vendor: Vendor):
        self.folder, self.vendor = folder, vendor
        self.compiler = folder / "bin" / vendor.compiler
        self.compiler.parent.mkdir()
        self.compiler.write_text(STAND_IN.format(known=vendor.known))
        self.compiler.chmod(0o755)
        for name in ("Makefile", "gpusdtw.control", "src", "gpu", "scripts", "sql", "test"):
            (folder / name).symlink_to(PROJECT / name)
        (folder / "build").mkdir()
        for name in ("gpusdtw.so", "build/gpusdtw_service"):
            (folder / name).touch()

    def make(self, *arguments, sudo=False):
        other = next(vendor for vendor in VENDORS if vendor is not self.vendor)
        path = os.environ["PATH"] if sudo else f"{self.compiler.parent}:{os.environ['PATH']}"
        return subprocess.run(
            [*MAKE, f"{other.compiler.upper()}=", *arguments],
            cwd=self.folder,
            env={"PATH": path, "PG_CONFIG": os.environ.get("PG_CONFIG", "pg_config")},
            capture_output=True,
            text=True,
        )

    def compilations(self):
        return len(self.compiler.with_suffix(".runs").read_text())

    def break_compiler(self, pattern="."):
        self.compiler.with_suffix(".broken").write_text(pattern)

    def install(self):
        """Returns the installed programs, by name."""
        result = self.make("install", sudo=True)
        assert result.returncode == 0, result.stderr
        return {file.name: file.read_text() for file in self.folder.glob("root/**/gpusdtw_*")}


@pytest.fixture(params=VENDORS, ids=lambda vendor: vendor.maker)
def vendor(request):
    return request.param


@pytest.fixture
def checkout(tmp_path, vendor):
    return Checkout(tmp_path, vendor)


def test_sudo_installs_what_was_built_for_the_targets_that_the_compiler_knows(checkout, vendor):
    assert f"; for {vendor.maker} {vendor.usual}\n" in checkout.make().stdout
    library = checkout.install()[vendor.library]
    assert set(re.findall(r"(?:sm_|gfx)\w+", library)) == set(vendor.usual.split())
    assert checkout.compilations() == 1


def test_no_private_header_is_installed(checkout):
    checkout.make()
    assert checkout.install()
    assert list(checkout.folder.glob("root/**/*.h")) == []


def test_only_other_targets_build_the_library_again(checkout, vendor):
    one_target = f"{vendor.variable}={vendor.known.split()[1]}"
    for arguments, compilations in ([], 1), ([], 1), ([one_target], 2), ([one_target], 2):
        assert checkout.make(*arguments).returncode == 0
        assert checkout.compilations() == compilations
    assert vendor.usual.split()[1] not in checkout.install()[vendor.library]
    assert checkout.compilations() == 2


def test_a_failing_compiler_leaves_the_rest_to_be_installed(checkout, vendor):
    checkout.make(f"{vendor.variable}={vendor.known.split()[1]}")
    checkout.break_compiler()
    result = checkout.make()
    assert result.returncode == 0
    assert "unsupported host compiler" in result.stderr
    assert f"no {vendor.maker} library, because {checkout.compiler} failed" in result.stdout
    assert list(checkout.install()) == ["gpusdtw_service"]


@pytest.mark.parametrize("broken, sound", [("gfx950", "gfx1201"), ("gfx1201", "gfx950")])
def test_an_amd_target_that_fails_is_left_out_unless_it_was_named(tmp_path, broken, sound):
    checkout = Checkout(tmp_path, VENDORS[1])
    checkout.break_compiler(broken)
    assert checkout.make(f"HIP_TARGETS={broken} {sound}").returncode != 0
    result = checkout.make()
    assert result.returncode == 0
    assert "unsupported host compiler" in result.stderr
    assert f"; for AMD {sound}\n" in result.stdout
    assert f"failed for {broken}. " in result.stdout
    library = checkout.install()["gpusdtw_hip.so"]
    assert f"--offload-arch={sound} --cuda-device-only" in library
    assert f"-DBUILT_HIP_TARGETS={sound} " in library
    assert broken not in library
    assert checkout.compilations() == 1

    both = f"HIP_TARGETS={checkout.vendor.usual}"
    assert checkout.make(both).returncode != 0
    checkout.break_compiler("no target")
    assert f"; for AMD {checkout.vendor.usual}\n" in checkout.make(both).stdout


def test_a_library_that_was_asked_for_must_be_built(checkout, vendor):
    checkout.break_compiler()
    for request in (
        f"{vendor.compiler.upper()}={vendor.compiler}",
        f"{vendor.variable}={vendor.usual}",
        f"build/{vendor.library}",
    ):
        result = checkout.make(request)
        assert result.returncode != 0
        assert "unsupported host compiler" in result.stderr
    assert checkout.make(f"build/{vendor.library}", f"{vendor.compiler.upper()}=").returncode != 0


@pytest.mark.parametrize("major", range(14, 21))
def test_a_postgresql_that_is_not_supported_stops_the_build_with_one_line(tmp_path, major):
    needs = json.loads((PROJECT / "META.json").read_text())["prereqs"]["runtime"]["requires"]
    first, end = map(int, re.findall(r"(\d+)\.0\.0", needs["PostgreSQL"]))
    result = Checkout(tmp_path, VENDORS[0]).make(f"MAJORVERSION={major}", "NVCC=", "Makefile")
    if first <= major < end:
        assert (result.returncode, result.stderr) == (0, "")
    else:
        (line,) = result.stderr.splitlines()
        assert result.returncode != 0
        assert re.search(f"needs PostgreSQL {first} to {end - 1}, but .* gives {major}", line)
