"""From a user's file to a picture: the demo's loader, the paper's program, the notebook and SVG."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import reference

from bench.tables import DATA, PROJECT, one_row

VALUES = [1, 5, 2, 8, 3, 9, 4, 7, 6, 0, 2, 5]
TIMED = "at,value\n" + "".join(f"2024-01-{day:02} 10:00,{v}\n" for day, v in enumerate(VALUES, 1))


@pytest.fixture
def run(cluster, tmp_path):
    with cluster.connect() as db:
        db.execute("DROP DATABASE IF EXISTS first_steps")
        db.execute("CREATE DATABASE first_steps")
    address = {
        "PGHOST": str(cluster.root),
        "PGPORT": "5432",
        "PGUSER": "postgres",
        "PGDATABASE": "first_steps",
    }

    def run(*command, text=b"", **options):
        environment = {**os.environ, **address, **options}
        done = subprocess.run(
            command, input=text, env=environment, cwd=tmp_path, capture_output=True
        )
        return done.returncode, (done.stdout + done.stderr).decode()

    return run


def demo(run, text, **options):
    return run("psql", "-X", "-f", PROJECT / "scripts/demo_file.sql", text=text.encode(), **options)


def loaded(cluster):
    with cluster.connect(dbname="first_steps") as db:
        return db.execute("TABLE signals").fetchall()


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (TIMED, {}, [("1", VALUES)]),
        ("\ufeffMy sensor\n\n" + TIMED.replace("\n", "\r\n\r\n"), {}, [("1", VALUES)]),
        (TIMED.replace(",", ";") + ";\n", {"SEPARATOR": ";"}, [("1", VALUES)]),
        (
            re.sub(r"[^,\n]+", r'"\g<0>"', TIMED).replace(",", "\t"),
            {"SEPARATOR": "tab"},
            [("1", VALUES)],
        ),
        (TIMED + "2023-12-31T10:00,\n", {}, [("1", [None, *VALUES])]),
        ("2024 run\n" + TIMED, {"HEADER": "2"}, [("1", VALUES)]),
        ("\n".join(map(str, [*VALUES, "NA", "1e1"])), {}, [("1", [*VALUES, None, 10])]),
        (TIMED.replace("\n", ",\n"), {}, [("1", VALUES)]),
        ("\n".join(map(str, ["value", "NA", *VALUES])), {}, [("1", [None, *VALUES])]),
        ("\r".join(map(str, VALUES)), {}, [("1", VALUES)]),
        ("a,1,2,3,4\na,5,,6\n", {}, [("a (line 1)", [1, 2, 3, 4]), ("a (line 2)", [5, None, 6])]),
        ("1 2  3\n4 5 6\n", {"SEPARATOR": "space"}, [("1", [1, 2, 3]), ("2", [4, 5, 6])]),
    ],
)
def test_a_file_as_users_save_it(cluster, run, text, options, expected):
    status, output = demo(run, text, **options)
    assert status == 0, output
    assert loaded(cluster) == expected
    assert "0.000" in output


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TIMED.replace(",", ";"), {}, "line 2: .* is not a number.*SEPARATOR"),
        (TIMED, {"HEADER": "0"}, "line 1: 'value' is not a number.*HEADER"),
        (TIMED.replace("2024-01-03", "03/01/2024"), {}, "line 4: .* is not a time"),
        (TIMED + "2024-02-01,1,5\n", {}, "line 14 has 3 cells"),
        ("1,5\n2,5\n1,25\n", {}, "line 3: the time does not advance.*decimal point"),
        ("2024-01-01,5\n2024-01-01,3\n", {}, "line 2: the time does not advance"),
        ("0,1,2,3\n5,8,2,4\n", {}, "line 1 counts up from 0.*HEADER"),
        ("1\n2\n\\.\n3\n", {}, "line 3: .* is not a number"),
        (TIMED, {"LAYOUT": "value"}, "unknown LAYOUT"),
        ("1,2,3\n" * 9, {}, "LAYOUT=series"),
        (TIMED, {"START": "11"}, "START or LENGTH"),
        ("\n", {}, "no data"),
    ],
)
def test_a_doubtful_file_gets_a_message(run, text, options, message):
    status, output = demo(run, text, **options)
    assert status != 0
    assert re.search(message, output, re.DOTALL), output


@pytest.mark.parametrize(("line", "end"), [("{1}", "\n"), ("{0},{1}", "\n"), ("{1}", ",")])
def test_a_counter_keeps_its_shape(run, line, end):
    """As float32, all its values would be equal, and the first window would be the best."""
    lines = [line.format(at, 10**12 + value) for at, value in enumerate(np.cumsum(VALUES), 1)]
    status, output = demo(run, end.join(lines), START="5", LENGTH="6")
    assert status == 0, output
    assert re.search(r"\b5 +\| +10 +\| +0\.000", output), output


def test_a_long_file_with_a_few_repeated_times(cluster, run):
    """Its middle 100 samples are the query, so they are the best match."""
    times = np.datetime64("2024-01-01T00:00:00") + np.arange(1000) * np.timedelta64(30, "m")
    times[900:905] = times[895:900]
    stamps = [str(time).replace("T", " ") for time in times]
    values = np.random.default_rng(1).integers(30000, size=1000).tolist()
    lines = [f"{stamp},{value}" for stamp, value in zip(stamps, values, strict=True)]
    status, output = demo(run, "\n".join(["timestamp,value", *lines]))
    assert status == 0, output
    assert f"{stamps[450]} | {stamps[549]} |    0.000" in output
    assert loaded(cluster) == [("1", [v for _, v in sorted(zip(stamps, values, strict=True))])]


def test_the_taxi_file_needs_no_option(run, public_data):
    """Sample 5,111 of the file, whose rows are half an hour apart from 2014-07-01."""
    assert (
        "2014-10-15 11:00:00 | 2014-10-17 12:30:00 |    0.000"
        in demo(run, (DATA / "sensors/nyc_taxi.csv").read_text())[1]
    )


def test_a_few_repeated_times_are_kept(cluster, run, public_data):
    text = (DATA / "sensors/machine_temperature_system_failure.csv").read_text()
    assert demo(run, text)[0] == 0
    assert len(loaded(cluster)[0][1]) == len(text.splitlines()) - 1


def test_the_papers_files(run, tmp_path):
    random = np.random.default_rng(1)
    queries, series = random.normal(size=(11, 8)), random.normal(size=90)
    np.savetxt(tmp_path / "query's.raw", [89, 11, *queries.ravel()], "%.9g", newline="\r\n")
    np.savetxt(tmp_path / "reference.raw", [90, *series], "%.9g")
    command = (PROJECT / "scripts/paper", "query's.raw", "reference.raw", "result.raw")
    assert run(*command) == (0, "")
    costs = [reference.search(query, [(0, series)], k=1)[0][1] ** 2 for query in queries]
    assert np.loadtxt(tmp_path / "result.raw") == pytest.approx([11, *costs], rel=1e-4)

    np.savetxt(tmp_path / "reference.raw", [91, *series], "%.9g")
    assert "begins with the count 91, but 90 numbers follow" in run(*command)[1]
    assert len(np.loadtxt(tmp_path / "result.raw")) == 12


def test_the_notebook(run, tmp_path):
    status, output = run(sys.executable, PROJECT / "examples/notebook.py", MPLBACKEND="agg")
    assert status == 0, output
    assert "signal 7, samples 4001 to 4200: 0.00" in output
    assert (tmp_path / "match.png").read_bytes().startswith(b"\x89PNG")


def test_svg_shows_the_warping_and_keeps_its_title_as_text(cpu):
    title = '<script>&"\x01'
    (svg,) = one_row(
        cpu, "SELECT sdtw_svg('{0,5,9}', '{7,0,0,5,5,5,9,NULL,7}', 3, 7, %s, 'none')", title
    )
    picture = ElementTree.fromstring(svg)
    assert [text.text for text in picture.findall(".//{*}text")] == [
        '<script>&" ',
        "samples 3 to 7",
    ]

    # All 9 samples are drawn, 95 pixels apart; the query's points are tied to the 3rd, 4th and 7th.
    ties = picture.find(".//{*}path").get("d")
    assert [float(x) for x in re.findall(r"L([\d.]+)", ties)] == [20 + 95 * n for n in (2, 3, 6)]
