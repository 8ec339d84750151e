"""The manual's examples print what it says, and every object is documented."""

import re
import subprocess

import pytest

from bench.tables import DATA, PROJECT


def examples(page):
    """Each SQL block, split into its statements and the table that follows them, if any."""
    for block in re.findall(r"```sql\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL):
        table = re.search(r"^.*\n-+[-+]*\n", block, re.MULTILINE)
        end = table.start() if table else len(block)
        yield block[:end], block[end:]


def check_page(cluster, page, folder=None):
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
    statements, outputs = zip(*examples(page), strict=True)
    setup = "CREATE EXTENSION gpusdtw; SET gpusdtw.device = cpu;\n"
    assert words(psql("manual", setup + "".join(statements))) == words("".join(outputs))


def words(table):
    return [line.split() for line in table.splitlines() if line.strip()]


def test_readme(cluster):
    check_page(cluster, "README.md")


def test_reference(cluster):
    check_page(cluster, "docs/reference.md")


@pytest.mark.parametrize(
    "guide", [pytest.param("ecg", marks=pytest.mark.long), "nanopore", "sensors", "ucr"]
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
