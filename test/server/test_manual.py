"""The manual's examples print what it says, its links lead somewhere, and it has every object."""

import contextlib
import glob
import itertools
import re
import shlex
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench.tables import DATA, PROJECT
from gpusdtw import command as gpusdtw_command

INDEX = PROJECT / "docs/reference.md"
REFERENCE = sorted(PROJECT.glob("docs/reference/*.md"))
PAGES = [
    *PROJECT.glob("*.md"),
    *(page for folder in ("docs", "gpu", "src") for page in (PROJECT / folder).rglob("*.md")),
]

# The extension's objects, but for the types that come with views and with other types.
OBJECTS = """
    SELECT classid, objid, obj_description(objid, classid::regclass::text) AS comment,
           regexp_replace(names[cardinality(names)], '.*[.]', '') AS name
    FROM pg_depend JOIN pg_extension e ON e.oid = refobjid AND extname = 'gpusdtw',
         pg_identify_object_as_address(classid, objid, 0) AS address (kind, names)
    WHERE deptype = 'e' AND NOT EXISTS (
        SELECT FROM pg_type t WHERE t.oid = objid AND (typtype = 'c' OR typelem <> 0))
"""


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


def test_the_first_lines_of_python(client, tmp_path, monkeypatch):
    lines = re.search(r"```python\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)[1]
    samples = np.random.default_rng(1).normal(size=5000)
    names = {"connection": client.connection, "samples": samples, "beat": samples[4000:4200]}
    monkeypatch.chdir(tmp_path)
    exec(lines.replace('local("lab")', "connect(connection)"), names)
    assert names["found"].loc[0, ["start_pos", "end_pos"]].tolist() == [4001, 4200]


def test_the_arrays_in_python(client):
    section = sections((PROJECT / "docs/python.md").read_text())["arrays-in-place-of-a-table"]
    X = np.random.default_rng(1).normal(size=(5, 90)).cumsum(axis=1)
    temperatures = pd.Series(X[0], pd.date_range("2024-05-01", periods=90, freq="h"))
    names = {"db": client, "timedelta": timedelta, "temperatures": temperatures, "y": list("abcde")}
    names |= {"beat": X[0, 10:30], "signal": X[0], "X": X, "X_test": X[3:]}
    found, clusters, labels, marked, matrix, unusual = (
        eval(line, names) for line in re.findall(r"^db\..*", section, re.MULTILINE)
    )
    assert (found["start_pos"][0], len(clusters), labels["label"].tolist()) == (11, 3, ["d", "e"])
    assert marked[["label", "start_pos"]].to_numpy().tolist() == [["a", 1]]
    assert matrix.argmin(axis=1).tolist() == [3, 4]
    assert unusual["start_at"][0] == temperatures.index[unusual["start_pos"][0] - 1]


def test_the_layouts_in_python(client):
    section = sections((PROJECT / "docs/python.md").read_text())["layouts"]
    walks = np.random.default_rng(1).normal(size=(2, 500)).cumsum(axis=1)
    at = pd.date_range("2024-05-01", periods=500, freq="5min")
    client.load("ecg", {1: walks[0]})
    client.load("beds", {1: walks[0]}, chunk_size=120, rate=360)
    metrics = pd.DataFrame({"time": at, "pressure": walks[0], "flow": walks[1]})
    for table, columns in (("readings", "pressure"), ("metrics", ["pressure", "flow"])):
        client.load(table, metrics, column=columns, one_per_row=True, quiet=True)
    queries = {"beat": walks[0, 100:150], "day": walks[0, 100:150], "incident": walks[:, 100:150]}
    names = {"db": client, "timedelta": timedelta, "datetime": datetime, **queries}
    lines = re.findall(r"^db\..*", section, re.MULTILINE)
    assert [eval(line, names).loc[0, "start_pos"] for line in lines] == [101] * 4


@pytest.mark.parametrize("page", REFERENCE, ids=lambda page: page.stem)
def test_reference(cluster, page):
    check_page(cluster, page, blocks=[*examples(INDEX), *examples(page)])


@pytest.mark.parametrize(
    "guide",
    [
        pytest.param("ecg", marks=pytest.mark.long),
        "anomalies",
        "nanopore",
        "recordings",
        "sensors",
        "ucr",
    ],
)
def test_guide(cluster, public_data, guide):
    check_page(cluster, f"docs/guides/{guide}.md", DATA)


def sections(text):
    """Each heading with the text below it, by its anchor as GitHub makes it."""
    found = {}
    for section in re.findall(r"^#+ (?:```.*?```|(?!^#+ ).)*", text, re.MULTILINE | re.DOTALL):
        heading = section.splitlines()[0].lstrip("# ")
        found.setdefault(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-"), section)
    return found


def without_code(text):
    return re.sub(r"```.*?```", "", text, flags=re.DOTALL)


def broken_links(pages):
    broken = []
    for page in pages:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", without_code(page.read_text())):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in sections(target.read_text())):
                broken.append((page, link))
    return broken


def test_links():
    assert len(PAGES) > len(REFERENCE) > 0
    assert broken_links(PAGES) == []


def test_no_page_is_too_long():
    counts = {page.name: len(page.read_text().split()) for page in PROJECT.glob("docs/**/*.md")}
    assert [name for name, count in counts.items() if count > 4000] == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`\n```\n# c\n```\n[1](#a-b) [2](page.md#a-b) [3](#c) [4](lost.md)\n")
    assert broken_links([page]) == [(page, "#c"), (page, "lost.md")]


def public_objects(db):
    """Each name, with its signature if it is a function, and its arguments or a view's columns."""
    rows = db.execute(f"""
        SELECT name, array_agg(pronargs - pronargdefaults), json_agg(proargnames[:pronargs]),
               array_remove(array_agg(attname::text), NULL)
        FROM ({OBJECTS}) AS o
        LEFT JOIN pg_proc p ON classid = 'pg_proc'::regclass AND p.oid = objid
        LEFT JOIN pg_attribute ON classid = 'pg_class'::regclass AND attrelid = objid AND attnum > 0
        WHERE comment NOT LIKE 'internal%' GROUP BY name
    """)
    for name, required, overloads, columns in rows:
        if None in required:
            yield name, None, columns
            continue
        names = max((overload or [] for overload in overloads), key=len)
        assert all(names[: len(each or [])] == (each or []) for each in overloads), name
        first, optional = names[: min(required)], names[min(required) :]
        rest = f" [, {', '.join(optional)}]" if optional else ""
        yield name, f"{name}({', '.join(first)}{rest})", names


def table_rows(text):
    """The names that a row of a table starts with, and describes."""
    cells = re.findall(r"^\| (`[^|]+`) \|.*\w.*\|$", text, re.MULTILINE)
    return re.findall(r"`([\w.]+)`", " ".join(cells))


def described_names(page, entry, read):
    """In the entry's own prose, or in a table on its page or on one that it or the page's top links to."""
    prose = without_code(entry)
    links = re.findall(r"\]\(([\w-]+\.md)", prose + read(page).partition("\n## ")[0])
    pages = [page, *(page.parent / link for link in links)]
    return re.findall(r"`(\w+)`", prose) + table_rows("\n".join(map(read, pages)))


def missing_entries(db, read=Path.read_text):
    """An entry is a row of the index that links to a section, which has the name and signature."""
    rows = re.findall(r"^\| \[`(\S+)`\]\((\S+)#(\S+)\) \| \w", read(INDEX), re.MULTILINE)
    places = {name: (INDEX.parent / path, anchor) for name, path, anchor in rows}
    missing = []
    for name, declared, parts in public_objects(db):
        page, anchor = places.get(name, (INDEX, None))
        heading, _, body = sections(read(page)).get(anchor, "").partition("\n")
        block = re.match(r"\n```\n(.*?)```", body, re.DOTALL)
        signatures = re.findall(r"\w+\(.*?\)", " ".join(block[1].split())) if block else []
        if name not in heading.replace("`", "").split() or declared not in [None, *signatures]:
            missing.append(declared or name)
        else:
            described = described_names(page, body, read)
            missing += [f"{name}: {part}" for part in parts if part not in described]

    db.execute("LOAD 'gpusdtw'")
    rows = db.execute("SELECT name FROM pg_settings WHERE name LIKE 'gpusdtw.%'")
    documented = table_rows(read(PROJECT / "docs/reference/settings.md"))
    return missing + sorted({name for (name,) in rows} ^ set(documented))


def test_every_object_has_a_comment(cpu):
    objects = cpu.execute(f"SELECT name, comment FROM ({OBJECTS}) AS o").fetchall()
    assert len(objects) > 20
    assert [name for name, comment in objects if comment is None] == []


def test_every_public_object_and_setting_has_an_entry(cpu):
    assert missing_entries(cpu) == []


@pytest.mark.parametrize(
    ("removed", "name"),
    [
        (r"^\| \[`dtw_path`.*", "dtw_path"),
        (r"^## dtw_path$", "dtw_path"),
        (r"^series_trim\(series\)$", "series_trim"),
        (r" max_iterations,$", "dtw_kmeans"),
        (r"^\| `flush` .*", "sdtw_watch: flush"),
        (r"^\| `cache_rows` .*", "gpusdtw_devices: cache_rows"),
        (r"^## gpusdtw_progress$", "gpusdtw_progress"),
        (r"^## The operator .*", "<~~>"),
        (r"^\| `gpusdtw.verify` .*", "gpusdtw.verify"),
    ],
)
def test_a_missing_entry_is_noticed(cpu, removed, name):
    """Each of these names is still mentioned, in a signature or in another entry."""
    missing = missing_entries(cpu, lambda page: re.sub(f"(?m){removed}", "", page.read_text()))
    assert [entry.split("(")[0] for entry in missing] == [name]
