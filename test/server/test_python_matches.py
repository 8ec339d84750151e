"""What Python and the command say of a match: its similarity, its path and its label."""

import io
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import reference
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

from gpusdtw import InputError, command

WALKS = np.random.default_rng(7).normal(size=(2, 2, 120)).cumsum(axis=-1).astype("f4")
QUERY = WALKS[1, :, 40:58] + np.random.default_rng(8).normal(size=(2, 18)).astype("f4") / 3
OPTIONS = [
    {"weights": [2, 0.5], "min_scale": 0.5, "max_scale": 2, "radius": 3, "min_deviation": 0.1},
    {"normalization": "zscore", "metric": "manhattan", "penalty": 0.1, "weights": [0, 1]},
    {"normalization": "none", "warping": "limited", "penalty": 0.3},
    {"normalization": "sliding", "width": 30},
]


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def path_cells(path):
    return path[["query_pos", "pos"]].to_numpy().tolist()


def readings(key):
    at = pd.date_range("2024-01-01", periods=120, freq="h", tz="Europe/Paris")
    return pd.DataFrame(WALKS[key].T, at, ["a", "b"])


@pytest.mark.parametrize("cases", [OPTIONS[:2], pytest.param(OPTIONS[2:], marks=pytest.mark.long)])
def test_the_paths_are_those_of_sdtw_path_in_every_layout(client, cases):
    client.load("arrays", dict(enumerate(WALKS)), quiet=True)
    client.load("chunks", dict(enumerate(WALKS)), chunk_size=50, rate=10, quiet=True)
    client.sql("""
        CREATE TABLE readings AS SELECT id, at, samples[1][at] AS a, samples[2][at] AS b
        FROM arrays, generate_series(1, 120) AS at
    """)
    metrics = {"value_columns": ["a", "b"], "key_column": "id"}
    sources = [
        ("arrays", {}),
        ("chunks", {"time_column": "started_at"}),
        ("readings", metrics),
        ("readings", metrics | {"step": 1}),
        (WALKS, {}),
        ([readings(0), readings(1)], {"value_columns": ["a", "b"]}),
    ]
    for options in cases:
        found = client.search(QUERY, "arrays", k=4, **options)
        expected = [
            path_cells(client.match_path(QUERY, WALKS[int(key)], start, end, **options))
            for key, start, end in found[["key", "start_pos", "end_pos"]].to_numpy(float)
        ]
        for source, layout in sources:
            again = client.search(QUERY, source, k=4, **options, **layout)
            assert [path_cells(it) for it in client.paths(again[::-1])] == expected[::-1], layout
        best = client.match(QUERY, WALKS[found["key"][0]], **options)
        assert path_cells(client.paths(best)[0]) == expected[0]


@pytest.mark.parametrize("step", [None, timedelta(hours=1)])
@pytest.mark.parametrize("normalization", ["none", "zscore"])
def test_a_path_after_an_outage_and_over_a_lost_reading(client, step, normalization):
    """The reference has the whole grid under step, and otherwise a gap that takes no position."""
    hours = np.delete(np.r_[0:40, 500:580], 70)
    values = np.delete(WALKS[1, 0], 70).astype(float)
    series = pd.Series(values, pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"))
    client.load("t", {1: series}, one_per_row=True, quiet=True)
    laid = np.interp(np.arange(580), hours, values) if step else values.copy()
    laid[40 : 500 if step else 40] = np.nan
    query = WALKS[1, :1, [62, 64, 66, 68, 69, 70, 72, 75]].T.astype(float)
    points, samples = (reference.normalize(it, normalization) for it in (query, laid[None]))
    for source in ("t", series):
        found = client.search(query, source, normalization=normalization, step=step, per_row=9)
        found = found[found["start_pos"] > 40].head(2)
        assert len(found) == 2
        for row, path in zip(found.itertuples(), client.paths(found), strict=True):
            cost = ((points[0, path["query_pos"] - 1] - samples[0, path["pos"] - 1]) ** 2).sum()
            assert np.sqrt(cost) == pytest.approx(row.distance, abs=1e-4)
        line = client.plot(found.tail(1)).axes[0].lines[1]
        days = (found[["start_at", "end_at"]].iloc[-1] - pd.Timestamp(0)) / pd.Timedelta(days=1)
        assert_allclose(line.get_xdata()[[0, -1]], days.to_numpy(float), rtol=0, atol=1e-6)


def test_the_plot_warps_the_query_along_its_path(client):
    found = client.match([0, 5, 1], [9, 0, 5, 5, 5, 1, 9], normalization="none")
    line = client.plot(found).axes[0].lines[1]
    assert line.get_xydata().tolist() == [[2, 0], [3, 5], [4, 5], [5, 5], [6, 1]]

    # A lengthened sketch is drawn as it was compared, and a channel of weight 0 is not drawn.
    ramp = [9, 0, 2, 4, 6, 4, 2, 0, 9]
    options = {"weights": [0, 1], "min_scale": 2, "max_scale": 3}
    found = client.match([[1, 2, 3], [0, 5, 0]], [[None] * 9, ramp], **options)
    ((match, over),) = (axes.lines for axes in client.plot(found).axes)
    assert match.get_ydata().tolist() == ramp[1:-1]
    assert_allclose(over.get_xydata(), match.get_xydata(), atol=1e-9)


def test_rows_that_have_no_path(client):
    client.load("t", pd.DataFrame({"time": range(9), "v": [9, 0, 5, 5, 0, 9, 9, 9, 9]}), one_per_row=True, quiet=True)  # fmt: skip
    client.sql("CREATE TABLE done (key text PRIMARY KEY, done_at text)")
    options = {"max_distance": 1, "normalization": "none", "flush": True}
    alerts = client.watch([0, 5, 0], "t", "done", **options)
    assert path_cells(client.paths(alerts)[0]) == [[1, 1], [2, 2], [2, 3], [3, 4]]
    client.sql("TRUNCATE done")
    alerts = client.watch([0, 5, 0], "t", "done", step=1, **options)
    assert client.plot(alerts).axes[0].lines[1].get_label() == "query"
    with pytest.raises(InputError, match="no positions"):
        client.paths(alerts)
    found = client.search([0, 5, 0], "t", k=1, normalization="none")
    client.sql("UPDATE t SET value = NULL WHERE at = 2")
    with pytest.raises(InputError, match="has changed"):
        client.paths(found)
    with pytest.raises(InputError, match="only a subsequence search"):
        client.paths(client.nearest([1], [[1, 2], [3]]))


def test_the_similarity_is_a_correlation_and_comes_last(client):
    client.load("t", dict(enumerate(WALKS)), quiet=True)
    queries = {"long": QUERY, "short": QUERY[:, :9]}
    client.load("q", queries, quiet=True)
    for weights in (None, [3, 1]):
        options = {"radius": 0, "weights": weights, "min_similarity": 0.6}
        results = [
            client.search(QUERY, "t", **options),
            client.match(QUERY, readings(1), **options),
        ]
        for asked in (queries, "q"):
            results += [way(asked, "t", **options) for way in (client.search_batch, client.label)]
        for found in results:
            pairs = zip(client.samples(found), client.samples(found, other=True), strict=True)
            expected = [
                np.average(
                    [np.corrcoef(*it)[0, 1] for it in zip(*pair, strict=True)], None, weights
                )
                for pair in pairs
            ]
            assert found.columns[-1] == "similarity"
            assert min(expected) >= 0.6
            assert_allclose(found["similarity"], expected, atol=1e-5)
    assert list(client.search_batch("q", "t", max_distance=0))[-1] == "similarity"
    for options in ({"metric": "Manhattan"}, {"normalization": "zscore"}):
        assert "similarity" not in client.search(QUERY, "t", **options)


def test_label_with_examples_in_memory_or_in_a_table(client):
    examples = [WALKS[0, 0, 10:25], WALKS[0, 0, 60:75], WALKS[1, 0, 30:42]]
    kinds, series = ["a", "b", "a"], WALKS[:, 1]
    client.load("t", series, quiet=True)
    client.sql("CREATE TABLE examples (kind text, points real[])")
    for row in zip(kinds, examples, strict=True):
        client.sql("INSERT INTO examples VALUES (%s, %s)", row)
    options = {"k": 8, "max_scale": 1.2}
    expected = reference.label(list(enumerate(examples)), list(enumerate(series)), **options)
    assert {it[0] for it in expected} >= {0, 2}
    for asked, labels, column in ((examples, kinds, "label"), ("examples", None, "query_key")):
        for source in ("t", series, [readings(key)["b"] for key in (0, 1)]):
            found = client.label(asked, source, labels=labels, **options)
            assert found[[column, "key", "start_pos", "end_pos"]].to_numpy().tolist() == [
                [kinds[number], int(key), start, end] for number, key, _, start, end in expected
            ]
            for query, (number, *_) in zip(
                client.samples(found, other=True), expected, strict=True
            ):
                assert_array_equal(query, examples[number])
        assert (
            client.plot(found, limit=1)
            .axes[0]
            .get_title("left")
            .startswith(kinds[expected[0][0]] + " in")
        )
        assert client.label(asked, "t", labels=labels, max_distance=0).empty
    with pytest.raises(TypeError, match="query_key_column"):
        client.label("examples", "t", labels=kinds)
    with pytest.raises(InputError, match="their kinds as labels"):
        client.label(pd.Series(examples, kinds), "t")
    with pytest.raises(InputError, match="a number for each channel"):
        client.label(examples, "t", weights={"flow": 1})


def test_the_command(client, client_address, tmp_path, monkeypatch, capsys):
    def run(line):
        status = command.main([*line.split(), "--table", "t", "--dsn", client_address])
        return capsys.readouterr()[status != 0]

    monkeypatch.chdir(tmp_path)
    client.load("t", {1: [9, 0, 3, 6, 3, 0, 7, 3, 7, 7.1, 7]})
    client.load("q", {"peak": [0, 5, 0], "dip": [1, 0, 1]})
    (tmp_path / "peak.csv").write_text("0\n5\n0\n")
    (tmp_path / "dip.csv").write_text("1\n0\n1\n")
    options = "--min-similarity 0.9999 --min-deviation 1 --weights 4 --csv"
    printed = run(f"search peak.csv {options} --min-scale 1.5 --max-scale 2 --paths paths.csv")
    assert printed == "key,distance,start_pos,end_pos,similarity\n1,0.0,2,6,1.0\n"
    assert pd.read_csv("paths.csv").to_numpy().T.tolist() == [
        [1] * 5,
        [1, 2, 2, 3, 3],
        [2, 3, 4, 5, 6],
    ]
    for examples in ("peak.csv dip.csv", "--queries q"):
        found = pd.read_csv(io.StringIO(run(f"label {examples} {options}")))
        assert sorted(zip(found["query_key"], found["start_pos"], strict=True)) == [
            ("dip", 7),
            ("peak", 3),
        ]
    assert "name the examples once" in run("label")
    assert "applies only to files" in run("label --queries q --column 2")
    assert "applies only with --queries" in run("label dip.csv --query-column a")
