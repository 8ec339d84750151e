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
