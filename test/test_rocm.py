"""Builds the AMD library with the latest ROCm that Debian has, and reads the compiler's report."""

import re
import subprocess

import pytest
from programs import run

# The current chips for data centres and for desktops, which have waves of 64 and of 32 lanes.
TARGETS = ["gfx942", "gfx1201"]

PLAIN = "Recurrence<(Metric)0, false, false> "
DEFAULT_SEARCH = [
    "settle_kernel",
    "comb_kernel",
    "locate_tiles_kernel",
    "list_groups_kernel",
    "scout_groups_kernel",
    "sieve_groups_kernel<(Metric)0>",
    "focus_groups_kernel<(Metric)0>",
    "align_groups_kernel<(Metric)0, false>",
    f"align_kernel<{PLAIN}>",
    "clear_minima_kernel",
    "collect_minima_kernel",
]
PAPER = [
    "measure_kernel",
    "merge_kernel",
    "zscore_kernel",
    f"walk_kernel<{PLAIN}>",
    f"score_kernel<{PLAIN}>",
    f"trace_kernel<{PLAIN}>",
]

BUILD = f"""
    apt-get install -y -qq --no-install-recommends -t experimental hipcc libamdhip64-dev >/dev/null
    hipcc --version
    make -s build/gpusdtw_hip.so WERROR=-Werror HIP_TARGETS='{" ".join(TARGETS)}' \\
        HIPCC='hipcc -Rpass-analysis=kernel-resource-usage' \\
        PG_CONFIG=$(echo /usr/lib/postgresql/*/bin/pg_config) 2>log || {{ grep -A3 -E 'error|failed' log; exit 1; }}
"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Builds in a Debian root that is thrown away. A mirror may be a snapshot, so its lists may be old."""
    folder = tmp_path_factory.mktemp("reports")
    run(
        "mmdebstrap",
        "--variant=apt",
        "--include=make,postgresql-client",
        "--aptopt=Acquire::Check-Valid-Until false",
        "--customize-hook=copy-in Makefile gpu scripts sql src test /",
        '--customize-hook=chroot "$1" env -i PATH=/usr/bin:/usr/sbin sh -ec "$BUILD"',
        f"--customize-hook=sync-out /build/hip {folder}",
        "testing",
        "/dev/null",
        "deb http://deb.debian.org/debian testing main",
        "deb http://deb.debian.org/debian experimental main",
        BUILD=BUILD,
    )
    return folder


def kernels_of(report):
    """Each kernel's figures, by name."""
    parts = report.split("Function Name: ")[1:]
    symbols = [part.split()[0] for part in parts]
    names = subprocess.check_output(["c++filt", "--no-params", *symbols], text=True).splitlines()
    figures = [dict(re.findall(r"remark: +(\w.*): (\d+) ", part)) for part in parts]
    return dict(zip(names, figures, strict=True))


@pytest.mark.parametrize("target", TARGETS)
def test_the_main_kernels_spill_nothing_and_leave_room_for_two_waves(reports, target):
    """A scalar register spills only into the lanes of a vector register, so those do not count."""
    report = (reports / f"{target}.log").read_text()
    assert "warning:" not in report
    kernels = kernels_of(report)
    for name in DEFAULT_SEARCH + PAPER:
        assert kernels[name]["VGPRs Spill"] == "0", name
        assert int(kernels[name]["Occupancy [waves/SIMD]"]) >= 2, name
