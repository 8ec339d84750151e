"""From a user's file to a picture: the demo's loader, the paper's program, the notebook and SVG."""

import os
import re
import runpy
import subprocess
import sys
import warnings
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
        "PYTHONPATH": str(PROJECT / "python"),
    }

    def run(*command, text=b"", **options):
        environment = {**os.environ, **address, **options}
        done = subprocess.run(
            command, input=text, env=environment, cwd=tmp_path, capture_output=True
        )
        return done.returncode, (done.stdout + done.stderr).decode()

    return run


@pytest.fixture
def demo(cluster, tmp_path, monkeypatch, capsys):
    """Runs the script of `make demo FILE=…` in this process, which has imported pandas already."""
    with cluster.connect() as db:
        db.execute("DROP SCHEMA IF EXISTS demo CASCADE; CREATE SCHEMA demo")
    address = {
        "PGHOST": str(cluster.root),
        "PGPORT": "5432",
        "PGUSER": "postgres",
        "PGDATABASE": "postgres",
    }

    def demo(text, **options):
        (tmp_path / "1").write_bytes(text.encode())
        options |= {"FILE": str(tmp_path / "1"), "PGOPTIONS": "-c search_path=demo,public"}
        for name, value in (address | options).items():
            monkeypatch.setenv(name, value)
        try:
            with warnings.catch_warnings():
                runpy.run_path(str(PROJECT / "scripts/demo_file.py"), run_name="__main__")
        except SystemExit as stop:
            return 1, stop.code
        return 0, "".join(capsys.readouterr())

    return demo


def loaded(cluster):
    with cluster.connect() as db:
        return db.execute(
            "SELECT id::text, array_replace(samples, 'NaN', NULL) FROM demo.signals"
        ).fetchall()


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
        (TIMED + "2023-12-31T10:00,\n", {"LAYOUT": "times"}, [("1", [None, *VALUES])]),
        ("2024 run\n" + TIMED, {"HEADER": "2"}, [("1", VALUES)]),
        ("\n".join(map(str, [*VALUES, "NA", "1e1"])), {}, [("1", [*VALUES, None, 10])]),
        (TIMED.replace("\n", ",\n"), {}, [("1", VALUES)]),
        ("\n".join(map(str, ["value", "NA", *VALUES])), {}, [("1", [None, *VALUES])]),
        ("\r".join(map(str, VALUES)), {}, [("1", VALUES)]),
        ("a,1,2,3,4\na,5,,6\n", {}, [("a (line 1)", [1, 2, 3, 4]), ("a (line 2)", [5, None, 6])]),
        ("1 2  3\n4 5 6\n", {"SEPARATOR": "space"}, [("1", [1, 2, 3]), ("2", [4, 5, 6])]),
        ("a,b,c\n1,2,3\n4,5,6\n", {}, [("1", [1, 2, 3]), ("2", [4, 5, 6])]),
        ("1,2,3\n" * 4, {"LAYOUT": "Series"}, [(key, [1, 2, 3]) for key in "1234"]),
        ("3,9\n1,8\n3,7\n", {"LAYOUT": "times", "REPEATED_TIMES": "keep"}, [("1", [8, 9, 7])]),
        (TIMED.replace(",", ";"), {}, [("1", VALUES)]),
    ],
)
def test_a_file_as_users_save_it(cluster, demo, text, options, expected):
    status, output = demo(text, **options)
    assert status == 0, output
    assert loaded(cluster) == expected
    assert "0.000" in output


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TIMED.replace(",", ";"), {"SEPARATOR": ","}, "no column holds numbers.*SEPARATOR"),
        (TIMED, {"HEADER": "0"}, "line 1: 'value' is not a number.*HEADER"),
        (TIMED.replace("2024-01-03", "03/01/2024"), {}, "line 4: .* is not a time"),
        (TIMED + "2024-02-01,1,5\n", {}, "line 14: it has 3 cells"),
        ("1,5\n2,5\n1,25\n", {}, "line 1: .*decimal comma.*DECIMAL=, .*LAYOUT=times"),
        ("0,1,2,3\n5,8,2,4\n", {}, "line 1: .*numbers the columns.*HEADER"),
        (TIMED + "2023-12-31T10:00,\n", {}, "line 14: .*goes back.*LAYOUT=times"),
        ("1\n2\n\\.\n3\n", {}, "line 3: .* is not a number"),
        (TIMED, {"LAYOUT": "value"}, "unknown LAYOUT"),
        ("1,2,3\n" * 9, {}, "LAYOUT=series"),
        (TIMED, {"START": "11"}, "START or LENGTH"),
        ("\n", {}, "no data"),
    ],
)
def test_a_doubtful_file_gets_a_message(demo, text, options, message):
    status, output = demo(text, **options)
    assert status != 0
    assert re.search(message, output, re.DOTALL), output


@pytest.mark.parametrize(("line", "end"), [("{1}", "\n"), ("{0},{1}", "\n"), ("{1}", ",")])
def test_a_counter_keeps_its_shape(demo, line, end):
    """As float32, all its values would be equal, and the first window would be the best."""
    lines = [line.format(at, 10**12 + value) for at, value in enumerate(np.cumsum(VALUES), 1)]
    status, output = demo(end.join(lines), START="5", LENGTH="6")
    assert status == 0, output
    assert re.search(r"\b5 +\| +10 +\| +0\.000", output), output


def test_the_default_stretch_has_no_gap(demo):
    values = np.random.default_rng(1).normal(size=1000)
    values[[500, 580]] = np.nan
    status, output = demo("\n".join(map(str, values)))
    assert status == 0, output
    assert re.search(r"\b401 \| +500 \| +0\.000", output), output


@pytest.mark.long
def test_make_demo_takes_its_options_and_a_pipe():
    options = ["FILE=/dev/stdin", "SEPARATOR=;", "START=3", "LENGTH=4", f"PYTHON={sys.executable}"]
    text = TIMED.replace(",", ";")
    output = subprocess.check_output(
        ["make", "-s", "demo", *options], input=text, text=True, cwd=PROJECT
    )
    assert "2024-01-03 10:00:00 | 2024-01-06 10:00:00 |    0.000" in output


def test_a_long_file_with_a_few_repeated_times(cluster, demo):
    """Its middle 100 samples are the query, so they are the best match."""
    times = np.datetime64("2024-01-01T00:00:00") + np.arange(1000) * np.timedelta64(30, "m")
    times[900:905] = times[895:900]
    stamps = [str(time).replace("T", " ") for time in times]
    values = np.random.default_rng(1).integers(30000, size=1000).tolist()
    lines = [f"{stamp},{value}" for stamp, value in zip(stamps, values, strict=True)]
    status, output = demo("\n".join(["timestamp,value", *lines]), REPEATED_TIMES="keep")
    assert status == 0, output
    assert f"{stamps[450]} | {stamps[549]} |    0.000" in output
    assert loaded(cluster) == [("1", [values[at] for at in np.argsort(times, kind="stable")])]


def test_the_taxi_file_needs_no_option(demo, public_data):
    """Sample 5,111 of the file, whose rows are half an hour apart from 2014-07-01."""
    assert (
        "2014-10-15 11:00:00 | 2014-10-17 12:30:00 |    0.000"
        in demo((DATA / "sensors/nyc_taxi.csv").read_text())[1]
    )


def test_a_few_repeated_times_are_kept_if_asked(cluster, demo, public_data):
    text = (DATA / "sensors/machine_temperature_system_failure.csv").read_text()
    assert re.search("line 10151: .*line 10139.*REPEATED_TIMES=keep", demo(text)[1])
    assert demo(text, REPEATED_TIMES="keep")[0] == 0
    assert len(loaded(cluster)[0][1]) == len(text.splitlines()) - 1


def test_the_papers_files(run, tmp_path):
    random = np.random.default_rng(1)
    queries, series = random.normal(size=(11, 8)), random.normal(size=90)
    np.savetxt(tmp_path / "query's.raw", [89, 11, *queries.ravel()], "%.9g", newline="\r\n")
    np.savetxt(tmp_path / "reference.raw", [90, *series], "%.9g")
    command = (PROJECT / "scripts/paper", "query's.raw", "reference.raw", "result.raw")
    assert run(*command) == (0, "")
    costs = [reference.search(query, [(0, series)], 1, "zscore")[0][1] ** 2 for query in queries]
    assert np.loadtxt(tmp_path / "result.raw") == pytest.approx([11, *costs], rel=1e-4)

    np.savetxt(tmp_path / "reference.raw", [91, *series], "%.9g")
    assert "begins with the count 91, but 90 numbers follow" in run(*command)[1]
    assert len(np.loadtxt(tmp_path / "result.raw")) == 12


@pytest.mark.long
def test_the_notebook(run, tmp_path):
    run("psql", "-c", "CREATE EXTENSION gpusdtw")
    status, output = run(sys.executable, PROJECT / "examples/notebook.py", MPLBACKEND="agg")
    assert status == 0, output
    assert re.search(r"\b7 +0\.000\d* +4001 +4200", output), output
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
