"""Loads NumPy arrays into PostgreSQL, and finds the public data sets."""

import csv
import gzip
import os
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
from numpy.typing import ArrayLike, NDArray

Connection = psycopg.Connection[tuple[Any, ...]]

PROJECT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("GPUSDTW_DATA", PROJECT.parent / "shared" / "data"))
REAL_OID = 700
FLOAT8_OID = 701


def array_bytes(values: ArrayLike) -> bytes:
    """A real[] in PostgreSQL's binary format."""
    array = np.asarray(values, dtype=np.float32)
    elements = np.empty(array.size, dtype=[("size", ">i4"), ("value", ">f4")])
    elements["size"] = 4
    elements["value"] = array.ravel()
    bounds = b"".join(struct.pack(">ii", length, 1) for length in array.shape)
    return struct.pack(">iii", array.ndim, 0, REAL_OID) + bounds + elements.tobytes()


STORAGE = {"external": "STORAGE EXTERNAL", "pglz": "COMPRESSION pglz", "lz4": "COMPRESSION lz4"}

Rows = Iterable[tuple[object, ArrayLike]]


def copy_rows(db: Connection, name: str, rows: Rows) -> None:
    with db.cursor().copy(f"COPY {name} FROM STDIN (FORMAT binary)".encode()) as copy:
        copy.set_types(["text", "bytea"])
        for key, values in rows:
            copy.write_row((str(key), array_bytes(values)))


def create_table(db: Connection, name: str, rows: Rows, storage: str = "external") -> None:
    """Makes a table (id text, samples real[]). The name is SQL."""
    db.execute(
        f"""
        DROP TABLE IF EXISTS {name} CASCADE;
        CREATE TABLE {name} (id text, samples real[]);
        ALTER TABLE {name} ALTER samples SET {STORAGE[storage]}
        """.encode()
    )
    copy_rows(db, name, rows)


def one_row(db: Connection, statement: str, *parameters: object) -> tuple[Any, ...]:
    (row,) = db.execute(statement.encode(), parameters or None).fetchall()
    return row


def last_search(db: Connection) -> dict[str, Any]:
    statistics: dict[str, Any] = one_row(db, "SELECT to_jsonb(s) FROM gpusdtw_last_search() s")[0]
    return statistics


def read_csv(path: str) -> list[dict[str, str]]:
    with open(DATA / path, newline="") as file:
        return list(csv.DictReader(file))


def read_rows(path: str) -> list[list[str]]:
    with gzip.open(DATA / path, "rt") as file:
        return list(csv.reader(file))


def read_ecg(record: str) -> NDArray[np.float32]:
    return np.loadtxt(DATA / "ecg" / f"{record}.csv.gz", dtype=np.float32)


def read_ucr(name: str) -> tuple[list[str], NDArray[np.float32]]:
    """The labels and the series of a set such as CBF_TRAIN."""
    table = np.loadtxt(DATA / "ucr" / f"{name}.tsv.gz", dtype=np.float32)
    return [f"{label:g}" for label in table[:, 0]], table[:, 1:]


def read_points(name: str) -> NDArray[np.float64]:
    """The cities, or the letters without their labels."""
    return np.array(
        [row[name == "letters" :] for row in read_rows(f"points/{name}.csv.gz")[1:]], float
    )


def create_points(db: Connection, name: str, points: NDArray[np.float64]) -> None:
    """Makes a table (id integer, point float8[]), where id is the point's place. The name is SQL."""
    count, dimensions = points.shape
    rows = np.empty(
        count, [("fields", ">i2"), ("words", ">i4", 8), ("point", ">i4,>f8", dimensions)]
    )
    rows["fields"] = 2
    rows["words"] = [4, 0, 20 + 12 * dimensions, 1, 0, FLOAT8_OID, dimensions, 1]
    rows["words"][:, 1] = np.arange(count)
    rows["point"]["f0"] = 8
    rows["point"]["f1"] = points
    db.execute(
        f"DROP TABLE IF EXISTS {name} CASCADE; CREATE TABLE {name} (id integer, point float8[])".encode()
    )
    with db.cursor().copy(f"COPY {name} FROM STDIN (FORMAT binary)".encode()) as copy:
        copy.write(b"PGCOPY\n\xff\r\n\0" + bytes(8) + rows.tobytes() + b"\xff\xff")
    db.execute(f"VACUUM {name}".encode())
