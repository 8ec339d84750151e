"""The runner's own rules, tried on small test files."""

import os
import shutil
import subprocess
import sys

import pytest

from bench.tables import PROJECT

FILES = {
    "test_some.py": """
import pytest
def test_passes(): pass
def test_lacks_data(): pytest.skip("no data")
def test_lacks_a_module(): pytest.importorskip("no_such_module")
@pytest.mark.skipif(True, reason="not root")
def test_marked(): pass
@pytest.mark.xfail
def test_known_to_fail(): assert False
""",
    "test_whole_file.py": "import pytest\npytest.skip('no file', allow_module_level=True)",
}


def count(folder, *failed_steps):
    command = [sys.executable, PROJECT / "test/count.py", folder, *failed_steps]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("expected_skips", "status", "line"),
    [("", 0, "1 passed, 0 failed, 5 skipped"), ("no data", 1, "1 passed, 4 failed, 1 skipped")],
)
def test_only_expected_skips_pass(tmp_path, expected_skips, status, line):
    shutil.copy(PROJECT / "test/conftest.py", tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    environment = {
        "PYTEST_ADDOPTS": "--continue-on-collection-errors --junitxml=report.xml",
        "PYTHONPATH": f"{PROJECT}:{PROJECT}/test/server",
        "GPUSDTW_TEST_EXPECTED_SKIPS": expected_skips,
    }
    command = [sys.executable, "-m", "pytest"]
    assert subprocess.call(command, cwd=tmp_path, env=os.environ | environment) == status
    assert count(tmp_path) == (status, line)


def test_a_step_that_fails_without_a_report_is_counted(tmp_path):
    assert count(tmp_path, "lint") == (1, "0 passed, 1 failed, 0 skipped")
