"""Hosts unlike the usual one: containers, other folders and other cards."""

import ctypes
import grp
import os
import re
import subprocess
from pathlib import Path

import psycopg
import pytest
from cluster import EMULATOR, NO_GPU, Cluster, wait_for_gpu, wait_until

from bench.tables import PROJECT, one_row

NO_QUOTA = 2**31 - 1


@pytest.fixture(scope="module")
def quota_cores(tmp_path_factory):
    library = tmp_path_factory.mktemp("cores") / "cores.so"
    command = ["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-Isrc", "src/cpu/base/cores.c", "-lm"]
    subprocess.run([*command, "-o", library], cwd=PROJECT, check=True)
    return ctypes.CDLL(str(library)).quota_cores


@pytest.mark.parametrize(
    "groups, files, cores",
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, NO_QUOTA),
        ("0::/", {}, NO_QUOTA),
        ("0::/a/b:c", {"a/cpu.max": "max 100000", "a/b:c/cpu.max": "200000 50000"}, 4),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        ("0::/a", {"b/cpu.max": "100000 100000"}, NO_QUOTA),
        (
            "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/",
            {
                "cpu/cpu.cfs_quota_us": "600000",
                "cpu/cpu.cfs_period_us": "100000",
                "cpu/other/cpu.cfs_quota_us": "100000",
                "cpu/other/cpu.cfs_period_us": "100000",
            },
            6,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, NO_QUOTA),
    ],
)
def test_the_cpu_quota_of_a_control_group(quota_cores, tmp_path, groups, files, cores):
    for name, text in {"groups": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert quota_cores(bytes(tmp_path / "groups"), bytes(tmp_path)) == cores


def test_only_cards_with_fast_float64_use_their_matrix_cores(tmp_path):
    """The A100, H100 and B200, against cards that run the code built for one of those."""
    fast, slow = [(8, 0), (9, 0), (10, 0)], [(8, 6), (8, 9), (10, 3), (11, 0), (12, 0)]
    checks = " && ".join(
        f'matrix_cores_are_fast({{"", 0, 0, 32, {major}, {minor}}}) == {int((major, minor) in fast)}'
        for major, minor in fast + slow
    )
    source = f'#include "vendors/matrix_cores.h"\nint main() {{ return !({checks}); }}'
    command = ["c++", "-std=c++17", "-DEMULATED_LANES=32", "-Igpu", "-Itest/emulator", "-xc++", "-"]
    subprocess.run(
        [*command, "-o", tmp_path / "check"], input=source, text=True, cwd=PROJECT, check=True
    )
    assert subprocess.run([tmp_path / "check"]).returncode == 0


def test_an_installation_outside_the_servers_folders():
    with Cluster(NO_GPU) as cluster:
        folder = cluster.root / "elsewhere"
        (folder / "extension").mkdir(parents=True)
        for file in list(filter(Path.is_file, cluster.root.rglob("gpusdtw*"))):
            is_sql = file.suffix in (".sql", ".control")
            file.rename((folder / "extension" if is_sql else folder) / file.name)
        (folder / "gpusdtw_cuda.so").write_bytes(EMULATOR.read_bytes())
        (cluster.root / "library.so").unlink()
        del cluster.environment["GPUSDTW_BACKEND"]
        with cluster.connect() as db:
            db.execute(f"ALTER SYSTEM SET dynamic_library_path = '{folder}:$libdir'")
            if searches_for_extensions := db.info.server_version >= 180000:
                db.execute(f"ALTER SYSTEM SET extension_control_path = '{folder}:$system'")
            else:
                db.execute("UPDATE pg_proc SET probin = 'gpusdtw' WHERE probin = '$libdir/gpusdtw'")
        cluster.control("restart")
        with cluster.connect("gpu") as db:
            if searches_for_extensions:
                db.execute("DROP EXTENSION gpusdtw; CREATE EXTENSION gpusdtw")
            wait_for_gpu(db)
            assert one_row(db, "SELECT * FROM sdtw_match('{1,2}', '{3,4}')") == (0, 1, 2)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root gives the server other groups")
def test_a_throwaway_cluster_can_reach_an_amd_card(cpu, cluster):
    cpu.execute("TABLE gpusdtw_devices")
    status = Path(f"/proc/{wait_until(cluster.service_pid)}/status").read_text()
    groups = set(map(int, re.search(r"^Groups:(.*)", status, re.MULTILINE)[1].split()))
    assert groups >= {each.gr_gid for each in grp.getgrall() if each.gr_name in ("render", "video")}
    assert 0 not in groups


def test_settings_can_be_shown_once_the_library_is_loaded(cluster):
    with cluster.connect() as db:
        with pytest.raises(psycopg.errors.UndefinedObject):
            db.execute("SHOW gpusdtw.device")
        db.execute("SELECT * FROM gpusdtw_last_search()")
        assert one_row(db, "SHOW gpusdtw.device") == ("auto",)
