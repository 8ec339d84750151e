"""The manual's examples print what it says, and every object is documented."""

import contextlib
import glob
import itertools
import re
import shlex
import subprocess

import numpy as np
import pytest

from bench.tables import DATA, PROJECT
from gpusdtw import command as gpusdtw_command


def examples(page):
    """Each SQL block, split into its statements and the table that follows them, if any."""
    for block in re.findall(r"```sql\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL):
        table = re.search(r"^.*\n-+[-+]*\n", block, re.MULTILINE)
        end = table.start() if table else len(block)
        yield block[:end], block[end:]


def run_loads(cluster, page, folder):
    """The page's `gpusdtw load` commands, which its SQL builds on."""
    dsn = f"host={cluster.root} port=5432 user=postgres dbname=manual"
    with contextlib.chdir(folder):
        for line in re.findall(r"^gpusdtw (load .*)", (PROJECT / page).read_text(), re.MULTILINE):
            typed = [
                sorted(glob.glob(word)) if "*" in word else [word] for word in shlex.split(line)
            ]
            assert gpusdtw_command.main([*itertools.chain(*typed), "--dsn", dsn]) == 0


def check_page(cluster, page, folder=None, blocks=None):
    def psql(database, script):
        command = ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-P", "footer=off"]
        done = subprocess.run(
            [*command, *cluster.address(), database],
            input=script,
            capture_output=True,
            text=True,
            cwd=folder,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    psql("postgres", "DROP DATABASE IF EXISTS manual; CREATE DATABASE manual")
    if folder is not None:
        run_loads(cluster, page, folder)
    statements, outputs = zip(*(blocks or examples(page)), strict=True)
    setup = "CREATE EXTENSION gpusdtw; SET gpusdtw.device = cpu;\n"
    assert words(psql("manual", setup + "".join(statements))) == words("".join(outputs))


def words(table):
    return [line.split() for line in table.splitlines() if line.strip()]


def test_readme(cluster):
    check_page(cluster, "README.md")


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_first_lines_of_python(client, page, tmp_path, monkeypatch):
    lines = re.search(r"```python\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)[1]
    samples = np.random.default_rng(1).normal(size=5000)
    names = {"connection": client.connection, "samples": samples, "beat": samples[4000:4200]}
    monkeypatch.chdir(tmp_path)
    exec(lines.replace('"dbname=lab"', "connection"), names)
    assert names["found"].loc[0, ["start_pos", "end_pos"]].tolist() == [4001, 4200]


def test_reference(cluster):
    check_page(cluster, "docs/reference.md")


@pytest.mark.parametrize(
    "guide",
    [pytest.param("ecg", marks=pytest.mark.long), "anomalies", "nanopore", "sensors", "ucr"],
)
def test_guide(cluster, public_data, guide):
    check_page(cluster, f"docs/guides/{guide}.md", DATA)


def test_every_object_has_a_comment_and_an_entry(cpu):
    objects = cpu.execute("""
        SELECT (pg_identify_object_as_address(classid, objid, 0)).object_names,
               obj_description(objid, classid::regclass::text)
        FROM pg_depend JOIN pg_extension e ON e.oid = refobjid AND extname = 'gpusdtw'
        WHERE deptype = 'e' AND NOT EXISTS (
            SELECT FROM pg_type t WHERE t.oid = objid AND (typtype = 'c' OR typelem <> 0))
    """).fetchall()
    reference = (PROJECT / "docs/reference.md").read_text()
    assert len(objects) > 20
    for names, comment in objects:
        name = names[-1].split(".")[-1]
        assert comment is not None, name
        assert comment.startswith("internal") or re.search(rf"(?<!\w){name}(?!\w)", reference), name
