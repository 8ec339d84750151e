"""The Python package on a SQL_ASCII database, through pgbouncer, and with values that Python lacks."""

import csv
import io
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import psycopg
import pytest
from pooler import pooled

import gpusdtw
from gpusdtw import InputError, Notice, command, plot, progress

PEAK = [0, 5, 0]
RAW = {"normalization": "none", "k": 1}


def rows(frame):
    return list(frame.itertuples(index=False, name=None))


@pytest.fixture(scope="module")
def undecoded(cluster):
    with cluster.connect() as db:
        db.execute("CREATE DATABASE undecoded ENCODING SQL_ASCII TEMPLATE template0")
    with cluster.connect(dbname="undecoded") as db:
        db.execute("CREATE EXTENSION gpusdtw")
        yield db


@pytest.mark.parametrize("is_borrowed", [False, True])
def test_sql_ascii(undecoded, is_borrowed):
    with gpusdtw.connect(undecoded if is_borrowed else undecoded.info.dsn) as db:
        db.load("größe", {"é": [9, *PEAK], "ü": [None]}, if_exists="replace")
        found = db.search(PEAK, "größe", **RAW)
        assert rows(found) == [("é", 0, 2, 4)]
        assert db.samples(found)[0].tolist() == PEAK
        assert rows(db.sql("SELECT %s, ARRAY['ü']", ["é"])) == [("é", ["ü"])]
        with pytest.warns(Notice, match="ü"):
            db.kmeans("größe", 1)
        db.sql(r"UPDATE größe SET id = convert_from('\xe9', 'SQL_ASCII') WHERE id = 'é'")
        with pytest.raises(InputError, match="client_encoding=latin1"):
            db.search(PEAK, "größe", **RAW)
    with gpusdtw.connect(f"{undecoded.info.dsn} client_encoding=latin1") as db:
        db.sql(r"CREATE TEMP VIEW t AS SELECT convert_from('\xe9', 'SQL_ASCII'), ARRAY[9,0,5,0]")
        assert rows(db.search(PEAK, "t", **RAW)) == [("é", 0, 2, 4)]


def test_a_borrowed_connection_keeps_its_encoding(undecoded):
    db = gpusdtw.connect(undecoded)
    with undecoded.transaction():
        assert db.distance([0], [3]) == 3
        with pytest.raises(psycopg.Error):
            db.search(PEAK, "missing")
        assert undecoded.execute("SELECT 'a'").fetchall() == [(b"a",)]


def test_pgbouncer_with_one_server(cluster, undecoded, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    with (
        pooled(cluster, "undecoded", size=1) as address,
        gpusdtw.connect(address, progress=True) as own,
        psycopg.connect(address) as connection,
    ):
        own.load("pooled", {"é": [9, *PEAK]})
        for db in (own, gpusdtw.connect(connection)):
            assert [rows(db.sql("SELECT %s::text", [n])) for n in "01234567"] == [
                [(n,)] for n in "01234567"
            ]
            assert rows(db.search_batch([PEAK], "pooled", **RAW)) == [(0, "é", 0, 2, 4)]

        # The progress bar's connection waits for the only server, and the call does not wait for it.
        assert own.distances(np.zeros((50, 200))).max() == 0


@pytest.mark.parametrize(
    ("type_name", "first", "last", "expected"),
    [
        ("timestamptz", "2024-01-01Z", "infinity", (datetime(2024, 1, 1, tzinfo=UTC), "infinity")),
        ("timestamp", "-infinity", "12345-01-01", ("-infinity", "12345-01-01 00:00:00")),
        ("date", "0044-03-15 BC", "9999-12-31", ("0044-03-15 BC", date.max)),
    ],
)
def test_times_that_python_cannot_hold(client, type_name, first, last, expected):
    client.sql(f"CREATE TABLE t (at {type_name}, value real)")
    client.sql("INSERT INTO t VALUES (%s, 0), ('2024-01-03', 5), (%s, 0)", [first, last])
    found = client.search(PEAK, "t", max_gap="infinity", **RAW)
    assert rows(found) == [(None, 0, 1, 3, *expected)]
    assert client.samples(found)[0].tolist() == PEAK
    assert client.plot(found).axes[0].lines[0].get_ydata().tolist() == PEAK
    assert rows(client.sql("SELECT min(at), max(at) FROM t")) == [expected]
    assert rows(client.sql(f"SELECT ARRAY['infinity'::{type_name}]")) == [(["infinity"],)]


@pytest.mark.parametrize(
    ("type_name", "text", "key"),
    [
        ("jsonb", '{"a": [true, null, 0.10000000000000000001]}', {"a": [True, None, 0.1]}),
        ("jsonb", '"1"', "1"),
        ("jsonb", "[1, 2]", [1, 2]),
        ("jsonb", "true", True),
        ("json", '{"a":  1}', {"a": 1}),
        ("text[]", "{a,NULL}", ["a", None]),
        ("int4range", "[1,3)", psycopg.types.range.Range(1, 3)),
        ("date", "infinity", "infinity"),
        ("interval", "1 mon", pd.Timedelta(days=30)),
    ],
)
def test_keys_that_python_spells_otherwise(client, type_name, text, key):
    client.sql(f"CREATE TABLE t (id {type_name}, samples real[])")
    client.sql("INSERT INTO t VALUES (%s, '{9,0,5,0}')", [text])
    client.sql(
        "CREATE VIEW r AS SELECT id, at, value FROM t, unnest(samples) WITH ORDINALITY s (value, at)"
    )
    for table in ("t", "r")[: 1 if type_name in ("json", "text[]") else 2]:
        found = client.search(PEAK, table, **RAW)
        assert found["key"].tolist() == [key]
        assert client.samples(found)[0].tolist() == PEAK
    assert plot.title(found.to_dict("records")[0]).startswith(str(key))


def test_json_in_a_key_of_several_columns(client):
    client.sql("CREATE TABLE t (a jsonb, b integer, samples real[], PRIMARY KEY (a, b))")
    client.sql("""INSERT INTO t VALUES ('"x"', 1, '{9,0,5,0}')""")
    found = client.search(PEAK, "t", **RAW)
    assert rows(found) == [(("x", 1), 0, 2, 4)]
    assert client.samples(found)[0].tolist() == PEAK


def test_csv_keeps_text_as_text(client, client_address, tmp_path, capsys):
    formulas = ["=1+1", "+A1", "-1+2", "@SUM(1)", " =1", "\t=1", "\r=1", "\uff1d1"]
    plain = ["-5", "-1.5e3", "a=1", "a;=1", "a\r=1", "'a"]
    client.load("t", dict.fromkeys(formulas + plain, PEAK))
    (tmp_path / "q.csv").write_text("0\n5\n0\n")

    def printed(option):
        words = ["search", str(tmp_path / "q.csv"), "--table", "t", "-k", "20", option]
        assert command.main([*words, "--dsn", client_address]) == 0
        return capsys.readouterr().out

    text = printed("--csv")
    keys = [row[0] for row in csv.reader(io.StringIO(text, newline=""))][1:]
    assert sorted(keys) == sorted([f"'{key}" for key in formulas] + plain)
    assert '"a;=1"' in text
    assert "\n=1+1,0.0,1,3,1.0\n" in printed("--raw-csv")
    frame = pd.DataFrame({"key": ["=1", None], "start_at": [-1.5, 2]})
    assert command.as_safe_csv(frame) == "key,start_at\n'=1,-1.5\n,2.0\n"
