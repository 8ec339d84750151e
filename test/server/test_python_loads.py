"""How readings are stored, and added to tables that exist."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from cluster import LONG
from numpy.testing import assert_array_equal
from test_python import PEAK, rows, run, stored  # noqa: F401

from gpusdtw import InputError, Series

pytestmark = pytest.mark.filterwarnings("error::gpusdtw.Notice")

NOON = datetime(2024, 1, 1, 12)


def readings(minutes, values=None, key="a"):
    times = [NOON + timedelta(minutes=minute) for minute in minutes]
    return {key: pd.Series(minutes if values is None else values, times, name="v")}


def append(client, data, **options):
    return client.load("t", data, if_exists="append", quiet=True, **options)


def test_uneven_times_are_stored_one_to_a_row(client):
    """The series that shows it comes last, from a generator."""
    data = readings([0, 1, 2]) | readings([0, 1, 2, 3, 9], [9, *PEAK, 9], "b")
    frames = (frame.to_frame().assign(id=key) for key, frame in data.items())
    loaded = client.load("t", frames, quiet=True)
    assert (list(loaded.columns), loaded.rows) == (["id", "at", "value"], 8)
    assert "'b' are uneven" in repr(loaded)
    ((*match, start, _),) = rows(client.search(PEAK, "t", k=1, normalization="none"))
    assert (match, start) == (["b", 0, 2, 4], NOON + timedelta(minutes=1))
    assert append(client, readings([3, 4])).rows == 2

    assert client.load("t", data, if_exists="replace", one_per_row=False, quiet=True).rows == 2
    with pytest.raises(InputError, match=r"'c' are uneven.*--as-arrays"):
        append(client, readings([0, 1, 9], key="c"))
    months = pd.Series(range(30), pd.date_range("2020", periods=30, freq="MS"))
    assert append(client, {"c": months}).rows == 1


def test_readings_that_rows_would_put_in_order_of_value(client):
    close = pd.Series([9, 3, 5], pd.date_range(NOON, periods=3, freq="100ns"))
    with pytest.raises(InputError, match=r"microsecond.*--as-arrays"):
        append(client, close, one_per_row=True)
    with pytest.raises(InputError, match="--as-arrays to keep their order"):
        append(client, readings([0, 0, 1]), repeated_times="keep")
    append(client, close)
    assert rows(client.sql("SELECT samples::text, round(rate) FROM t")) == [("{9,3,5}", 1e7)]
    options = {"repeated_times": "keep", "one_per_row": True, "quiet": True}
    with pytest.raises(InputError, match=r"in order of value.*--known-readings add"):
        client.load("u", readings([0, 0]), **options)
    assert client.load("u", readings([0, 0]), known_readings="add", **options).rows == 2


def test_the_same_readings_are_not_stored_twice(client, run, tmp_path):  # noqa: F811
    (tmp_path / "a.csv").write_text("id,t,v\nx,1,5\nx,2,6\n")
    (tmp_path / "b.csv").write_text("id,t,v\nx,2,9\nx,3,7\ny,2,8\n")
    load = "--table t --one-per-row --append"
    for _ in ("a new table", "one that exists"):
        assert "two of the sources have a reading of 'x' at 2" in run(f"load a.csv b.csv {load}")[2]
        assert "3 rows" in run(f"load b.csv b.csv {load} --known-readings skip")[1]
        client.sql("TRUNCATE t")
    assert run(f"load a.csv {load}")[0] == 0
    assert "already has 2 of these readings" in run(f"load a.csv {load}")[2]
    assert "left out: 1." in run(f"load b.csv {load} --known-readings skip")[1]
    assert stored(client) == [("x", 1, 5), ("x", 2, 6), ("x", 3, 7), ("y", 2, 8)]
    assert run(f"load a.csv {load} --known-readings add")[0] == 0
    assert len(stored(client)) == 6


@pytest.mark.parametrize(("zone", "hour"), [("'Asia/Tokyo'", 3), ("-5", 17), ("'UTC+2'", 14)])
def test_times_with_no_zone_take_the_sessions_as_since_does(client, zone, hour):
    client.sql(f"SET TIME ZONE {zone}")
    client.sql("CREATE TABLE t (id varchar, at timestamptz, value real)")
    assert "the session's" in repr(append(client, readings([0, 1, 2], PEAK)))
    assert "the session's" not in repr(append(client, readings([0], key="b"), time_zone="UTC"))
    assert rows(
        client.sql(
            "SELECT extract(hour FROM timezone('Etc/UTC', min(at))) FROM t GROUP BY id ORDER BY id"
        )
    ) == [(hour,), (12,)]
    span = {"since": NOON, "until": NOON + timedelta(minutes=3), "keys": ["a"]}
    assert rows(client.search(PEAK, "t", k=1, normalization="none", **span))[0][:4] == (
        "a",
        0,
        1,
        3,
    )

    start = datetime(2020, 1, 1, tzinfo=UTC)
    client.load("c", Series(1, [1], 1, start), chunk_size=9)
    client.load("c", Series(1, [2], 1, NOON), if_exists="append")
    assert stored(client, "c")[-1][2] == NOON.replace(hour=hour, tzinfo=UTC)


@pytest.mark.parametrize(
    ("columns", "data", "expected"),
    [
        (
            "id varchar(9), at timestamp(0), value numeric",
            readings([0], [0.5]),
            '(a,"2024-01-01 12:00:00",0.5)',
        ),
        (
            "id smallint, at integer, value integer",
            Series(7, [np.nan], times=np.array([3])),
            "(7,3,)",
        ),
        (
            "id uuid, at date, value real",
            readings([720], key="0" * 32),
            "(00000000-0000-0000-0000-000000000000,2024-01-02,720)",
        ),
        ("id varchar, samples smallint[]", {"a": [1, 2]}, '(a,"{1,2}")'),
        ("id char(1), at timestamp, value real", readings([0], key="ab"), "too long"),
        ("id uuid, at timestamp, value real", readings([0]), "uuid"),
        ("id text, at date, value real", readings([0]), 'round 2024.* ALTER "at" TYPE timestamp'),
        ("id text, at timestamp(0), value real", readings([0.001]), 'ALTER "at" TYPE timestamp'),
        ("id text, at timestamp, value integer", readings([0], [0.5]), "would round 0.5"),
        ("id text, at timestamp, value numeric(4, 1)", readings([0], [0.25]), "would round 0.25"),
        ("id text, samples numeric(4, 1)[]", {"a": [0.1, 2]}, '(a,"{0.1,2.0}")'),
        (
            "id text, at timestamp, value real",
            readings([0, 1, 2], 1e9 + np.array(PEAK)),
            'ALTER "value" TYPE double',
        ),
        ("id text, at bigint, value real", readings([0]), "cannot hold both"),
    ],
)
def test_a_table_of_ones_own_takes_what_its_types_can_hold(client, columns, data, expected):
    client.sql(f"CREATE TABLE t ({columns})")
    if expected.startswith("("):
        append(client, data)
        assert rows(client.sql("SELECT t::text FROM t")) == [(expected,)]
    else:
        with pytest.raises(InputError, match=expected):
            append(client, data)


def test_row_level_security_applies(client):
    with client.connection.transaction(force_rollback=True):
        client.sql("""
            CREATE ROLE tenant; GRANT USAGE ON SCHEMA client TO tenant;
            CREATE TABLE t (id text, at timestamp, value float8); CREATE TABLE u (id text, samples real[]);
            ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON t USING (id = 'a');
            ALTER TABLE u ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON u USING (id = 'a');
            GRANT SELECT, INSERT ON t, u TO tenant; SET LOCAL ROLE tenant
        """)
        append(client, readings([0]))
        client.load("u", {"a": [1]}, if_exists="append")
        with pytest.raises(InputError, match="violates row-level security"):
            append(client, readings([0], key="b"))
        assert (stored(client), stored(client, "u")) == ([("a", NOON, 0)], [("a", [1])])


def test_a_role_that_may_only_insert_is_told_what_it_needs(client):
    with client.connection.transaction(force_rollback=True):
        client.sql("""
            CREATE ROLE writer; GRANT USAGE ON SCHEMA client TO writer;
            CREATE TABLE t (id text, at timestamp, value float8); GRANT INSERT ON t TO writer;
            SET LOCAL ROLE writer
        """)
        with pytest.raises(InputError, match=r"permission denied.*--known-readings add"):
            append(client, readings([0]))
        database = client.connection.info.dbname
        client.sql(
            f"RESET ROLE; REVOKE TEMP ON DATABASE {database} FROM public; SET LOCAL ROLE writer"
        )
        with pytest.raises(InputError, match="grant TEMPORARY"):
            append(client, readings([0]))
        assert append(client, readings([0]), known_readings="add").rows == 1


def test_a_recording_keeps_its_unit(client):
    client.load("t", Series(1, [1], 1, units=["uV"]), chunk_size=9)
    append(client, Series(1, [2], units=["µV"]))
    with pytest.raises(InputError, match="cannot go on in mV"):
        append(client, Series(1, [3], units=["mV"]))
    pieces = [Series(1, [1], units=[unit], times=np.array([at])) for at, unit in enumerate("CF")]
    with pytest.raises(InputError, match="cannot go on in F"):
        client.load("u", pieces, one_per_row=True)


WRITERS = {
    "f.csv": lambda frame, path: frame.to_csv(path, index=False),
    "f.csv.gz": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", na_rep="NA"),
    "f.tsv": lambda frame, path: frame.set_index("time").to_csv(path, sep="\t", quoting=1),
    "f.txt": lambda frame, path: frame.to_csv(path, sep=" ", index=False, na_rep="nan"),
    "f.parquet": lambda frame, path: frame.set_index(["sensor", "time"]).to_parquet(path),
}


@pytest.mark.parametrize("seed", range(60 if LONG else 4))
def test_what_pandas_writes_is_stored_and_read_back_equal(client, tmp_path, seed):
    random = np.random.default_rng(seed)
    zone = [None, "UTC", "America/New_York", "Asia/Kolkata"][seed % 4]
    keys = [["north", "NA", 'a "b", c;'], [3, 10, 1 << 40], ["007", "Zoë", "7"]][seed % 3]
    channels, length = ["a", "b", "c"][: random.integers(1, 4)], random.integers(5, 400)
    unit = random.choice([1, 1000, 60_000_000])
    offsets = random.integers(1, 99, length).cumsum() * unit
    times = pd.Timestamp("2023-11-05 04:00", tz=zone and "UTC") + pd.to_timedelta(offsets, "us")
    values = random.normal(size=(3 * length, len(channels))) * 10.0 ** random.integers(-8, 12)
    values[3:][random.random(values[3:].shape) < 0.1] = np.nan
    frame = pd.DataFrame(values, columns=channels)
    frame.insert(0, "time", (times.tz_convert(zone) if zone else times).repeat(3))
    frame.insert(0, "sensor", keys * length)
    if random.random() < 0.5:
        frame = frame[::-1].reset_index(drop=True)
    for name, write in {**WRITERS, None: None}.items():
        if name:
            write(frame, tmp_path / name)
        data = tmp_path / name if name else frame
        client.load("t", data, column=channels, if_exists="replace", quiet=True)
        for at, key in enumerate(keys):
            found = client.sql("SELECT * FROM t WHERE id = %s ORDER BY at", [key])
            assert found["at"].tolist() == times.tolist(), name
            assert_array_equal(found.iloc[:, 2:], values[at::3], name)
