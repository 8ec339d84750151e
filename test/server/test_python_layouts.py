"""The Python package on readings, on several metrics in each row, and on recordings in chunks."""

import io
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from test_python import PEAK, rows, run  # noqa: F401

from gpusdtw import InputError, Notice, Series, arrays, loader

pytestmark = pytest.mark.filterwarnings("error::gpusdtw.Notice")

WALKS = np.random.default_rng(1).normal(size=(2, 300)).cumsum(axis=1).astype(np.float32)
NOON = datetime(2024, 1, 1, 12, tzinfo=UTC)


def chunks(client):
    return rows(client.sql("SELECT id, started_at, rate, samples::text FROM t ORDER BY 1, 2"))


def test_several_metrics_in_each_row(client):
    at = pd.date_range(NOON, periods=300, freq="min")
    exact = WALKS + np.float64(1e-9)
    frame = pd.DataFrame({"time": at, "a": exact[0], "b": exact[1]})
    client.load("t", frame, column=["a", "b"], one_per_row=True, quiet=True)
    for step in (None, timedelta(minutes=1)):
        found = client.search(WALKS[::-1, 40:60], "t", value_columns=["b", "a"], k=1, step=step)
        assert rows(found) == [
            (0, pytest.approx(0, abs=1e-3), 41, 60, at[40], at[59], pytest.approx(1))
        ]
        assert_array_equal(client.samples(found)[0], exact[::-1, 40:60])
    assert [axes.lines[0].get_ydata()[0] for axes in client.plot(found).axes] == [*exact[::-1, 40]]


def test_a_new_table_of_readings_has_a_filled_index(client):
    """A table of over 4 MB makes CREATE INDEX ask for a VACUUM, which must not reach the user."""
    frame = pd.DataFrame({"time": np.arange(90_000), "a": 1.5, "b": 2.5})
    served = "SELECT index_rows FROM pg_index, gpusdtw_check_index(indexrelid) WHERE indrelid = '\"é t\"'::regclass AND indnatts > indnkeyatts"
    options = {"column": ["a", "b"], "time_column": "time", "one_per_row": True, "quiet": True}
    client.load("é t", frame, **options)
    assert rows(client.sql(served)) == [(90_000,)]
    with client.connection.transaction():
        client.load("é t", frame[:9], if_exists="replace", **options)
        assert rows(client.sql("SHOW client_min_messages")) == [("notice",)]
    assert rows(client.sql(served)) == [(0,)]

    wide = frame[:9].assign(**{f"c{at}": 0.5 for at in range(29)})
    loaded = client.load("wide", wide, **options | {"column": list(wide.columns[1:])})
    assert "at most 30 columns" in str(loaded)


@pytest.mark.parametrize(
    ("kind", "time", "first"),
    [
        ("smallint", "32762 + n", 32765),
        ("real", "n / 10.0", 0.3),
        ("numeric", "n / 1e30", Decimal("3e-30")),
        ("date", "'2024-01-01'::date + n::integer", date(2024, 1, 4)),
        ("timestamp(0)", "'2024-01-01'::date + n * interval '1 s'", datetime(2024, 1, 1, 0, 0, 3)),
    ],
)
def test_readings_of_any_type_with_columns_that_are_not_named(client, kind, time, first):
    client.sql(f"""
        CREATE TABLE t (site text, n integer, moment {kind}, level real, PRIMARY KEY (site, n, moment));
        INSERT INTO t SELECT 'a "b",', 7, {time}, level FROM unnest('{{9,9,0,5,0}}'::real[]) WITH ORDINALITY AS s (level, n)
    """)
    named = {"time_column": "moment"} if kind in ("smallint", "real", "numeric") else {}
    found = client.search(PEAK, "t", k=1, normalization="none", **named)
    assert rows(found)[0][:5] == (('a "b",', 7), 0, 3, 5, first)
    assert client.samples(found)[0].tolist() == PEAK


@pytest.mark.parametrize("walks", [WALKS[0], WALKS], ids=["one channel", "two"])
def test_a_match_across_chunks_and_loads(client, walks):
    first = Series("a", walks[..., :105], rate=360, started_at=NOON)
    assert client.load("t", first, chunk_size=10).rows == 11
    assert client.load("t", {"a": walks[..., 105:]}, if_exists="append").rows == 20
    found = client.search(walks[..., 93:125], "t", k=1, time_column="started_at")
    ((*match, start_at, end_at, _),) = rows(found)
    assert match == ["a", pytest.approx(0, abs=1e-3), 94, 125]
    seconds = [(at - NOON).total_seconds() for at in (start_at, end_at)]
    assert seconds == pytest.approx([93 / 360, 124 / 360], abs=2e-6)
    assert_array_equal(client.samples(found)[0], walks[..., 93:125])
    assert client.plot(found, io.BytesIO()).axes[0].lines[0].get_xdata()[0] == start_at

    # With no such name, each row is a series.
    assert client.search(walks[..., 2:8], "t", k=1).loc[0, "key"] == ("a", NOON)
    with pytest.raises(TypeError, match="pass time_column"):
        client.search(PEAK, "t", since=NOON)
    with pytest.raises(TypeError, match="with value_column"):
        client.search(PEAK, "t", series_column="samples", time_column="started_at")


def test_a_table_of_ones_own_takes_whole_series_unless_a_size_is_given(client):
    client.sql(
        "CREATE TABLE t (id integer, started_at timestamptz, rate float8, samples real[], PRIMARY KEY (id, started_at))"
    )
    later = NOON + timedelta(days=1)
    for one in (Series(1, np.zeros(100_001), 2, NOON), Series(1, [1, 2], 4, later)):
        assert client.load("t", one, if_exists="append").rows == 1
    with pytest.raises(InputError, match="pass --chunk-size"):
        client.load("t", {1: [3, 4, 5]}, if_exists="append")
    client.load("t", {1: [3, 4, 5]}, if_exists="append", chunk_size=2)
    assert [((at - later).total_seconds(), *rest) for _, at, *rest in chunks(client)[1:]] == [
        (0, 4, "{1,2}"),
        (0.5, 4, "{3,4}"),
        (1, 4, "{5}"),
    ]


def test_the_samples_of_chunks_that_overlap_or_share_a_time(client):
    client.sql("""
        CREATE TABLE t (at integer, samples real[]);
        INSERT INTO t VALUES (0, '{9,9,9,9,9,9,9,0}'), (1, '{7,7,7,7,5,0,9,9}')
    """)
    with pytest.warns(Notice, match="4 samples"):
        found = client.search(PEAK, "t", k=1, rate=4, normalization="none")
    assert rows(found)[0][1:4] == (0, 8, 10)
    assert client.samples(found)[0].tolist() == PEAK


def test_the_samples_of_a_match_that_runs_into_an_early_chunk(client):
    client.sql("CREATE TABLE t (at float8, samples real[])")
    for at, samples in ((0, WALKS[0, :100]), (94, WALKS[0, 100:])):
        client.sql("INSERT INTO t VALUES (%s, %s)", [at, samples])
    for first, end in [(97, 117), (80, 102), (99, 104), (103, 120)]:
        found = client.search(WALKS[0, first:end], "t", k=1, rate=1, normalization="none")
        assert_array_equal(client.samples(found)[0], WALKS[0, first:end])


def test_motifs_and_alerts_in_chunks(client):
    client.load("t", {1: [9, 8, *PEAK, 1, 3, 7, *PEAK, 2, 9, 9, 9, 9]}, chunk_size=3, rate=3)
    found = client.motifs("t", 3, k=1, normalization="none", time_column="started_at")
    assert [client.samples(found, other=other)[0].tolist() for other in (False, True)] == [PEAK] * 2
    client.sql("CREATE TABLE done (key text PRIMARY KEY, done_at text)")
    found = client.watch(PEAK, "t", "done", max_distance=0.5, normalization="none")
    assert [samples.tolist() for samples in client.samples(found)] == [PEAK] * 2


def test_chunks_keep_elapsed_time_across_a_change_of_the_clocks(client):
    start = datetime(2024, 3, 31, 1, tzinfo=ZoneInfo("Europe/Berlin"))
    client.load("t", Series(1, [1, 2, 3], 1 / 7200, start), chunk_size=1)
    assert [at.astimezone(UTC).hour for _, at, _, _ in chunks(client)] == [0, 2, 4]


def test_what_chunks_cannot_hold_is_refused(client):
    client.load("t", {1: [1, 2, 3]}, chunk_size=2, rate=2)
    client.load("whole", {1: [1]})
    uneven = pd.DataFrame({"time": [0, 1, 2, 9], "v": 1})
    for table, data, options, message in [
        ("u", {1: [1]}, {"chunk_size": 2}, "no rate.*--rate"),
        ("u", {1: [1]}, {"rate": 2}, "Pass --chunk-size"),
        ("u", {1: [1]}, {"chunk_size": 0, "rate": 2}, "at least 1"),
        ("u", {1: [1]}, {"chunk_size": 2, "rate": np.nan}, "more than zero"),
        ("u", {1: []}, {"chunk_size": 2, "rate": 2}, "no samples"),
        ("u", uneven, {"chunk_size": 2, "one_per_row": True}, "Choose one"),
        ("u", Series(1, [1, 2, 3], times=np.array([0, 1, 9])), {"chunk_size": 2}, "not evenly"),
        ("t", {1: [4]}, {"rate": 3}, "cannot go on with 3"),
        ("t", Series(1, [4], started_at=1.0), {}, "start at one time"),
        ("t", Series(1, [4], started_at=NOON), {}, "cannot hold both"),
        ("whole", {2: [1]}, {"chunk_size": 2, "rate": 2}, "not in chunks"),
    ]:
        with pytest.raises(InputError, match=message):
            client.load(table, data, if_exists="append", quiet=True, **options)
    assert chunks(client) == [(1, 0, 2, "{1,2}"), (1, 1, 2, "{3}")]


def test_the_command_loads_extends_and_searches_chunks(client, run, tmp_path, monkeypatch):  # noqa: F811
    (tmp_path / "1.csv").write_text("time,v\n10,9\n10.5,9\n11,9\n11.5,0\n")
    (tmp_path / "2.csv").write_text("5\n0\n9\n")
    (tmp_path / "peak.csv").write_text("0\n5\n0\n")
    monkeypatch.setattr(arrays, "MAX_ROW_BYTES", 3 * 8)
    monkeypatch.setattr(loader, "BATCH_SAMPLES", 3)
    assert "--chunk-size" in run("load 1.csv --table t")[2]
    assert run("load 1.csv --table t --key bed --chunk-size 3")[0] == 0
    assert run("load 2.csv --table t --key bed --append")[0] == 0
    assert [row[1:] for row in chunks(client)] == [
        (10, 2, "{9,9,9}"),
        (11.5, 2, "{0}"),
        (12, 2, "{5,0,9}"),
    ]
    search = "search peak.csv --table t --time-column started_at --normalization none -k 1 --csv"
    assert run(search)[1].split()[1] == "bed,0.0,4,6,11.5,12.5"
    client.sql("UPDATE t SET started_at = started_at + 1.7e9")
    assert "1700000011.5 | 1700000012.5" in run(search.removesuffix(" --csv"))[1]
    assert "one file" in run("load 1.csv 2.csv --table u --key bed")[2]
