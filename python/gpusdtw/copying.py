"""Series as the rows of a binary COPY."""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from psycopg.pq import Format

from gpusdtw.arrays import array_elements, array_header
from gpusdtw.errors import InputError
from gpusdtw.formats.base import Series
from gpusdtw.session import Session

# The type of each column, by its name.
Schema = dict[str, str]

FLOAT8 = "double precision"

SIGNATURE = b"PGCOPY\n\xff\r\n\0" + bytes(8)
SIZE = struct.Struct(">i")
NULL = SIZE.pack(-1)
EPOCH = np.datetime64("2000-01-01", "us")
PIECE_READINGS = 1 << 13


def value_columns(one: Series) -> list[str]:
    if one.samples.ndim == 1:
        return ["value"]
    names = one.channels or [None] * len(one.samples)
    columns = [name or f"value_{number}" for number, name in enumerate(names, 1)]
    if len({"id", "at", "label", *columns}) < len(columns) + 3:
        raise InputError(
            f"the values cannot be stored in columns named {', '.join(columns)}. Rename them."
        )
    return columns


def dumper(session: Session, type_name: str) -> Callable[[Any], Any]:
    """Keys may be numbers in a column of text."""
    connection = session.connection
    oid = connection.adapters.types.get_oid(type_name)
    dump = connection.adapters.get_dumper_by_oid(oid, Format.BINARY)(type(None), connection).dump
    conversions: dict[str, Callable[[Any], Any]] = {
        "text": lambda value: dump(str(value)),
        "text[]": lambda value: dump(list(value)),
    }
    return conversions.get(type_name, dump)


class Encoder:
    """Makes the rows of one COPY."""

    def __init__(self, session: Session, schema: Schema) -> None:
        self.schema = schema
        self.start = struct.pack(">h", len(schema))
        self.others = [
            name
            for name in schema
            if name != "samples" and (name in ("id", "label") or "samples" in schema)
        ]
        self.dumpers = [
            ("key" if name == "id" else name, dumper(session, schema[name])) for name in self.others
        ]

    def fields(self, one: Series) -> list[bytes]:
        """Those in `others`, of which the key is the first."""
        fields = []
        for name, dump in self.dumpers:
            data = None if (value := getattr(one, name)) is None else dump(value)
            fields.append(NULL if data is None else SIZE.pack(len(data)) + data)
        return fields

    def series(self, batch: Sequence[Series]) -> Iterator[bytes]:
        itemsize = 4 if self.schema["samples"] == "real[]" else 8

        # Short series are converted together. Only the last of a batch can be long.
        short = np.concatenate(
            [np.empty(0, np.float32), *(one.samples for one in batch[:-1])], axis=None
        )
        elements, offset = b"".join(array_elements(short, itemsize)), 0
        for number, one in enumerate(batch, 1):
            header, size = (
                array_header(one.samples.shape, itemsize),
                one.samples.size * (4 + itemsize),
            )
            key, *details = self.fields(one)
            start = (self.start, key, SIZE.pack(len(header) + size), header)
            if number == len(batch):
                yield from start
                yield from array_elements(one.samples, itemsize)
                yield from details
            else:
                yield b"".join((*start, elements[offset : offset + size], *details))
                offset += size

    def readings(self, batch: Sequence[Series]) -> Iterator[bytes]:
        for one in batch:
            yield from self.rows_of_readings(one)

    def rows_of_readings(self, one: Series) -> Iterator[bytes]:
        assert one.times is not None
        fields = dict(zip(self.others, self.fields(one), strict=True))
        numbers: dict[str, Any] = dict(
            zip(value_columns(one), np.atleast_2d(one.samples), strict=True)
        )
        is_stamped = one.times.dtype.kind == "M"
        numbers["at"] = (
            (one.times.astype(EPOCH.dtype) - EPOCH).astype(np.int64) if is_stamped else one.times
        )

        # Every row is this one, but for its numbers.
        row, offsets = self.start, {}
        for name in self.schema:
            if name in numbers:
                offsets[name] = len(row) + 4
            row += struct.pack(">iq", 8, 0) if name in numbers else fields.get(name, NULL)
        for first in range(0, len(one.times), PIECE_READINGS):
            rows = np.tile(
                np.frombuffer(row, np.uint8), (min(PIECE_READINGS, len(one.times) - first), 1)
            )
            for name, offset in offsets.items():
                column = rows[:, offset : offset + 8].view(
                    ">f8" if self.schema[name] == FLOAT8 else ">i8"
                )
                column[:, 0] = numbers[name][first : first + PIECE_READINGS]
            yield rows.tobytes()
