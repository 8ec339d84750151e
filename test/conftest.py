"""The rules of every suite: which tests run, in what order, and which may be skipped."""

import collections
import gc
import os
import re

import pytest
from cluster import LONG, REAL_GPU

# Most long tests are slow only on the emulator, so a real GPU runs them all.
RUNS_LONG_TESTS = LONG or REAL_GPU

# Compiling tslearn and STUMPY takes far longer than interpreting them on short series.
if not RUNS_LONG_TESTS:
    os.environ["NUMBA_DISABLE_JIT"] = "1"

# These files start first, so that the cores finish together. The others go by their number of tests.
FIRST = ["test_engine", "test_neon", "test_regress"]

# If CI sets this pattern, a test that is skipped for a reason that does not match it fails.
EXPECTED_SKIPS = os.environ.get("GPUSDTW_TEST_EXPECTED_SKIPS")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if not RUNS_LONG_TESTS:
        config.hook.pytest_deselected(items=[it for it in items if it.get_closest_marker("long")])
        items[:] = [it for it in items if not it.get_closest_marker("long")]
    sizes = collections.Counter(it.path for it in items)

    def place(item):
        name = item.path.stem
        return FIRST.index(name) if name in FIRST else len(FIRST), -sizes[item.path], name

    items.sort(key=place)


def pytest_collection_finish():
    """What has been imported stays, so the collector need not walk it again and again."""
    gc.freeze()


def refuse_skip(report):
    if report.skipped and EXPECTED_SKIPS:
        reason = (
            report.longrepr[2] if isinstance(report.longrepr, tuple) else "It is known to fail."
        )
        if not re.search(EXPECTED_SKIPS, reason):
            report.outcome, report.longrepr = "failed", f"This test must run here. {reason}"
            # pytest counts no failure of a report that has this.
            vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip((yield))
