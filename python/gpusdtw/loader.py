"""Writes series into a table by binary COPY.

The series are not known ahead. So the table is made to fit the first of them, and is widened, in the
same transaction, when a later one needs a wider type or another column.
"""

import functools
import itertools
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

import numpy as np
import psycopg
from psycopg import sql
from psycopg.pq import Format

from gpusdtw import chunks, progress
from gpusdtw.arrays import array_elements, array_header, check_size, is_flattened
from gpusdtw.errors import InputError, warn
from gpusdtw.formats.base import Series
from gpusdtw.relations import Relation, TableName, identify
from gpusdtw.session import Session, trusted

# The type of each column, by its name.
Schema = dict[str, str]

TIMESTAMP, TIMESTAMPTZ = "timestamp without time zone", "timestamp with time zone"
FLOAT8 = "double precision"

# Each type can hold the values of those before it.
WIDENINGS = [
    ("integer", "bigint", "text"),
    ("bigint", FLOAT8),
    ("real[]", f"{FLOAT8}[]"),
    (TIMESTAMP, TIMESTAMPTZ),
]
DETAILS = {"rate": FLOAT8, "units": "text[]", "channels": "text[]", "label": "text"}

# A batch stays in the cache, and the server stores one while the next is prepared.
BATCH_SAMPLES = 1 << 15
BATCH_SERIES = 1000
WRITE_BYTES = 1 << 16

SIGNATURE = b"PGCOPY\n\xff\r\n\0" + bytes(8)
SIZE = struct.Struct(">i")
NULL = SIZE.pack(-1)
EPOCH = np.datetime64("2000-01-01", "us")


@dataclass(frozen=True)
class Loaded:
    table: str
    rows: int
    samples: int
    columns: Schema

    def __repr__(self) -> str:
        columns = ", ".join(f"{name} {type_name}" for name, type_name in self.columns.items())
        return f"Loaded {self.samples:,} samples in {self.rows:,} row{'s' * (self.rows != 1)} into {self.table} ({columns})"


def batches(series: Iterable[Series]) -> Iterator[list[Series]]:
    batch, size = [], 0
    for one in series:
        # The caller may be about to fill the same array again.
        if one.samples.size < BATCH_SAMPLES:
            one.samples = one.samples.copy()
        batch.append(one)
        size += one.samples.size
        if size >= BATCH_SAMPLES or len(batch) == BATCH_SERIES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def wider(column: str, a: str, b: str) -> str:
    for types in WIDENINGS:
        if a in types and b in types:
            return max(a, b, key=types.index)
    if a != b:
        raise InputError(
            f'the column "{column}" cannot hold both {a} and {b}. Load these into another table.'
        )
    return a


def key_type(batch: Sequence[Series]) -> str:
    numbers = [one.key for one in batch if isinstance(one.key, int)]
    largest = max(map(abs, numbers), default=0)
    if len(numbers) < len(batch) or largest >= 1 << 63:
        return "text"
    return "integer" if largest < 1 << 31 else "bigint"


def needs_float8(batch: Sequence[Series]) -> bool:
    wide = (one.samples for one in batch if one.samples.itemsize > 4 and one.samples.size)
    for length, group in itertools.groupby(wide, lambda samples: samples.shape[-1]):
        arrays = list(group)
        channels = (arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=None)).reshape(
            -1, length
        )
        if any(map(is_flattened, channels[:, None] if length > BATCH_SAMPLES else [channels])):
            return True
    return False


def start_type(start: datetime | float) -> str:
    if not isinstance(start, datetime):
        return FLOAT8
    return TIMESTAMPTZ if start.tzinfo else TIMESTAMP


def series_schema(batch: Sequence[Series], known: Schema) -> Schema:
    is_wide = known.get("samples") == f"{FLOAT8}[]" or needs_float8(batch)
    schema = {"id": key_type(batch), "samples": f"{FLOAT8}[]" if is_wide else "real[]"}
    for one in batch:
        if one.samples.ndim > 1 or one.samples.size > BATCH_SAMPLES:
            check_size(
                *np.atleast_2d(one.samples).shape, f"the series {one.key!r}", 8 if is_wide else 4
            )  # type: ignore[call-arg]
    if starts := [one.started_at for one in batch if one.started_at is not None]:
        schema["started_at"] = functools.reduce(
            functools.partial(wider, "started_at"), set(map(start_type, starts))
        )
    return schema | {
        name: type_name
        for name, type_name in DETAILS.items()
        if any(value is not None for value in map(attrgetter(name), batch))
    }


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


def readings_schema(batch: Sequence[Series], known: Schema) -> Schema:
    schema = {"id": key_type(batch)}
    for one in batch:
        if one.times is None:
            raise InputError(
                f"the series {one.key!r} has no times, which --one-per-row needs. Name their column with --time-column."
            )
        time = {"M": TIMESTAMPTZ if one.is_utc else TIMESTAMP, "i": "bigint"}.get(
            one.times.dtype.kind, FLOAT8
        )
        schema["at"] = wider("at", schema.get("at", time), time)
        schema |= dict.fromkeys(value_columns(one), FLOAT8)
        if one.label is not None:
            schema["label"] = "text"
    return schema


def dumper(session: Session, type_name: str) -> Callable[[Any], Any]:
    """Keys may be numbers in a column of text, and times may lack a zone in a column of UTC."""
    connection = session.connection
    oid = connection.adapters.types.get_oid(type_name)
    dump = connection.adapters.get_dumper_by_oid(oid, Format.BINARY)(type(None), connection).dump
    conversions: dict[str, Callable[[Any], Any]] = {
        "text": lambda value: dump(str(value)),
        "text[]": lambda value: dump(list(value)),
        TIMESTAMPTZ: lambda value: dump(value if value.tzinfo else value.replace(tzinfo=UTC)),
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
        return map(self.rows_of_readings, batch)

    def rows_of_readings(self, one: Series) -> bytes:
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
        rows = np.tile(np.frombuffer(row, np.uint8), (len(one.times), 1))
        for name, offset in offsets.items():
            rows[:, offset : offset + 8].view(">f8" if self.schema[name] == FLOAT8 else ">i8")[
                :, 0
            ] = numbers[name]
        return rows.tobytes()


class Loader:
    def __init__(
        self, session: Session, table: TableName, if_exists: str, one_per_row: bool
    ) -> None:
        if if_exists not in ("fail", "append", "replace"):
            raise InputError(f"unknown if_exists {if_exists!r}. Use 'fail', 'append' or 'replace'.")
        self.session, self.one_per_row = session, one_per_row
        self.table = identify(session, table)
        self.name = self.table.as_string(session.connection)
        ((self.exists,),) = session.rows(
            b"SELECT pg_catalog.to_regclass($1) IS NOT NULL", self.name
        )
        if self.exists and if_exists == "fail":
            raise InputError(
                f"the table {self.name} exists. Pass --append or --replace, "
                "which are if_exists='append' and if_exists='replace' in Python."
            )

        self.appended: Relation | None = None
        if self.exists:
            relation = Relation.open(session, table)
            self.table = relation.identifier
            self.appended = relation if if_exists == "append" else None
        self.kept = None if self.appended is None else self.appended.types
        self.primary_key = ["id"] if self.appended is None else self.appended.primary_key
        self.chunk_size = None
        if self.appended is not None and self.has_chunks:
            self.chunk_size = chunks.stored_size(session, self.appended)
        self.schema: Schema = {}  # the columns that are being written
        self.rows = self.samples = 0
        self.channel_counts: set[int] = set()

    @property
    def has_chunks(self) -> bool:
        return self.primary_key == chunks.PRIMARY_KEY and (self.kept is None or "rate" in self.kept)

    def in_chunks(
        self, series: Iterable[Series], size: int, rate: float | None
    ) -> Iterator[Series]:
        if self.one_per_row:
            raise InputError("--one-per-row does not apply to chunks. Choose one of the two.")
        if self.appended is not None and not self.has_chunks:
            raise InputError(
                f"the table {self.name} is not in chunks, which need a column rate and the primary key "
                "(id, started_at). Leave out --chunk-size, or load into another table."
            )
        self.primary_key, self.chunk_size = chunks.PRIMARY_KEY, size
        ends = {} if self.appended is None else chunks.stored_ends(self.session, self.appended)
        return chunks.cut(series, size, rate, ends)

    def run(self, template: str, *parts: sql.Composable) -> None:
        self.session.rows(trusted(template).format(self.table, *parts))

    def load(self, series: Iterable[Series], count: Callable[[int], object]) -> Loaded:
        wanted: Schema = {}

        def schema_for(batch: list[Series]) -> Schema:
            nonlocal wanted
            needed = (readings_schema if self.one_per_row else series_schema)(
                batch, self.kept or wanted
            )
            wanted = wanted | {
                name: wider(name, wanted.get(name, new), new) for name, new in needed.items()
            }
            if self.kept is not None:
                wanted = {name: self.kept_type(name, new) for name, new in wanted.items()}
            return wanted

        for schema, group in itertools.groupby(batches(series), schema_for):
            if self.kept is None:
                (self.widen if self.schema else self.create)(schema)
            self.schema = schema
            self.copy(group, count)
        if not self.schema:
            raise InputError("there are no series to load.")
        if self.kept is None:
            if self.one_per_row:
                self.run("CREATE INDEX ON {} (id, at)")
            self.run("ANALYZE {} (id, at)" if self.one_per_row else "ANALYZE {} (id)")
        if len(self.channel_counts) > 1 and not self.one_per_row:
            warn(
                f"The series in {self.name} have {' or '.join(map(str, sorted(self.channel_counts)))} "
                "channels, and one search needs them all alike. Choose channels with --column, or search a view."
            )
        return Loaded(self.name, self.rows, self.samples, self.schema)

    def kept_type(self, name: str, needed: str) -> str:
        """A table that the user has is never altered."""
        assert self.kept is not None
        column = sql.Identifier(name).as_string(self.session.connection)
        if name not in self.kept:
            change = f"ADD {column} {needed}"
        elif wider(name, self.kept[name], needed) != self.kept[name]:
            change = f"ALTER {column} TYPE {needed}"
        else:
            return self.kept[name]
        raise InputError(
            f"the table {self.name} cannot hold these series. First run: ALTER TABLE {self.name} {change}"
        )

    def create(self, schema: Schema) -> None:
        if self.exists:
            self.run("DROP TABLE {}")
        columns = sql.SQL(", ").join(
            sql.SQL("{} {}").format(sql.Identifier(name), trusted(type_name))
            for name, type_name in schema.items()
        )
        if self.one_per_row:
            self.run("CREATE TABLE {} ({})", columns)
        else:
            key = sql.SQL(", ").join(map(sql.Identifier, self.primary_key))
            self.run("CREATE TABLE {} ({}, PRIMARY KEY ({}))", columns, key)
            self.run("ALTER TABLE {} ALTER samples SET STORAGE EXTERNAL")
        if self.chunk_size is not None:
            comment = chunks.SIZE_COMMENT.format(self.chunk_size)
            self.run("COMMENT ON COLUMN {}.samples IS {}", sql.Literal(comment))

    def widen(self, schema: Schema) -> None:
        for name, type_name in schema.items():
            if name not in self.schema:
                change = "ADD {1} {2}"
            elif type_name == self.schema[name]:
                continue
            elif type_name == TIMESTAMPTZ:
                change = "ALTER {1} TYPE {2} USING {1} AT TIME ZONE 'UTC'"
            else:
                change = "ALTER {1} TYPE {2}" + ", ALTER {1} SET STORAGE EXTERNAL" * (
                    name == "samples"
                )
            self.run("ALTER TABLE {0} " + change, sql.Identifier(name), trusted(type_name))

    def tally(self, batch: Sequence[Series]) -> int:
        shapes = [one.samples.shape for one in batch]
        samples = sum(map(math.prod, shapes))
        self.samples += samples
        self.rows += sum(shape[-1] for shape in shapes) if self.one_per_row else len(batch)
        self.channel_counts |= {math.prod(shape[:-1]) for shape in set(shapes)}
        return samples

    def copy(self, group: Iterable[list[Series]], count: Callable[[int], object]) -> None:
        encoder = Encoder(self.session, self.schema)
        encode = encoder.readings if self.one_per_row else encoder.series
        columns = sql.SQL(", ").join(map(sql.Identifier, self.schema))
        statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT binary)").format(self.table, columns)
        try:
            with self.session.cursor() as cursor, cursor.copy(statement) as copy:
                pending = bytearray(SIGNATURE)
                for batch in group:
                    for piece in encode(batch):
                        pending += piece
                        if len(pending) >= WRITE_BYTES:
                            copy.write(pending)
                            pending = bytearray()
                    count(self.tally(batch))
                copy.write(pending + b"\xff\xff")
        except psycopg.errors.NotNullViolation as error:
            if not self.has_chunks or error.diag.column_name not in ("started_at", "rate"):
                raise
            raise InputError(
                f"the table {self.name} needs each row's {error.diag.column_name}, which a series lacks. "
                "To go on from where its recording ends, pass --chunk-size."
            ) from None
        except psycopg.errors.UniqueViolation as error:
            if self.has_chunks:
                raise InputError(
                    f"two chunks of a recording start at one time. {error.diag.message_detail} "
                    "Leave out what has been loaded, or load it under another key."
                ) from None
            raise InputError(
                f"two series have one key. {error.diag.message_detail} Give the files different names, "
                "or choose another column with --key-column. A column that repeats can be the --label-column."
            ) from None


def load(
    session: Session,
    table: TableName,
    read: Callable[[bool], Iterable[Series]],
    if_exists: str = "fail",
    one_per_row: bool = False,
    chunk_size: int | None = None,
    rate: float | None = None,
) -> Loaded:
    """`read` is told whether the series will be cut into chunks."""
    with session.transaction(), progress.counting("load", session.shows_progress) as count:
        loader = Loader(session, table, if_exists, one_per_row)
        size = loader.chunk_size if chunk_size is None else chunk_size
        if size is not None:
            return loader.load(loader.in_chunks(read(True), size, rate), count)
        if rate is not None:
            raise InputError("--rate applies only to chunks. Pass --chunk-size too.")
        return loader.load(read(False), count)
