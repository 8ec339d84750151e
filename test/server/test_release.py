"""What a release consists of: one version number, frozen scripts, and the library's entry points."""

import hashlib
import json
import re
import subprocess

import gpusdtw
from bench.tables import PROJECT, one_row

# The SHA-256 of each script as it was released.
RELEASED_SCRIPTS = {
    "gpusdtw--0.1.0.sql": "653d33dcb9d71253ea46bcd6b00301067fc4a2fb852d4655ad70f38b6870f152",
    "gpusdtw--0.1.0--0.2.0.sql": "115d12b2faa773920108717d6f678c7d0177511c0016279e9323bdb18ef4ca4b",
}


def version_in(file, pattern):
    return re.search(pattern, (PROJECT / file).read_text(), re.MULTILINE)[1]


def test_every_file_names_the_same_version(cpu):
    meta = json.loads((PROJECT / "META.json").read_text())
    versions = {
        "Makefile": version_in("Makefile", r"^EXTVERSION = (.*)"),
        "gpusdtw.control": version_in("gpusdtw.control", r"^default_version = '(.*)'"),
        "conda recipe": version_in("conda/recipe.yaml", r'^  version: "(.*)"'),
        "Python package": gpusdtw.__version__,
        "META.json": meta["version"],
        "META.json, provides": meta["provides"]["gpusdtw"]["version"],
        "catalog": one_row(cpu, "SELECT extversion FROM pg_extension WHERE extname = 'gpusdtw'")[0],
    }
    library = version_in("src/pg/base/version.h", r'GPUSDTW_VERSION "(.*)"')
    assert versions == dict.fromkeys(versions, library)


def test_released_scripts_are_unchanged():
    for name, checksum in RELEASED_SCRIPTS.items():
        script = (PROJECT / "sql/updates" / name).read_bytes()
        assert hashlib.sha256(script).hexdigest() == checksum, f"{name} is released, and frozen"


def test_the_library_exports_only_its_entry_points(cluster, cpu):
    """Those of the released catalogs count too, since it must serve them."""
    declared = "SELECT prosrc FROM pg_proc WHERE probin = '$libdir/gpusdtw'"
    in_catalog = cpu.execute(declared).fetchall()
    with cluster.connect(dbname="template1") as db, db.transaction(force_rollback=True):
        db.execute("CREATE EXTENSION gpusdtw VERSION '0.2.0'")
        in_catalog += db.execute(declared).fetchall()
    functions = {prefix + name for (name,) in in_catalog for prefix in ("", "pg_finfo_")}
    symbols = subprocess.check_output(["nm", "-Dj", "--defined-only", PROJECT / "gpusdtw.so"])
    assert set(symbols.decode().split()) == functions | {"Pg_magic_func", "_PG_init", "gpusdtw_worker_main"}  # fmt: skip
