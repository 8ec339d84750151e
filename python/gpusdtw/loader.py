"""Writes series into a table by binary COPY.

The series are not known ahead. So the table is made to fit the first of them, and is widened, in the
same transaction, when a later one needs a wider type or another column.
"""

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from operator import attrgetter
from typing import Any

import numpy as np
import psycopg
from psycopg import sql

from gpusdtw import appending, chunks, progress
from gpusdtw.arrays import check_size, is_flattened
from gpusdtw.copying import FLOAT8, SIGNATURE, Encoder, Schema, value_columns
from gpusdtw.errors import InputError, warn
from gpusdtw.formats import checks
from gpusdtw.formats.base import Key, Series, Source
from gpusdtw.relations import Relation, TableName, identify
from gpusdtw.session import VERSION, Session, trusted
from gpusdtw.spool import Spool

TIMESTAMP, TIMESTAMPTZ = "timestamp without time zone", "timestamp with time zone"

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

# An index has at most 32 columns, and the key and the time take two.
MOST_INDEXED_VALUES = 30


@dataclass(frozen=True)
class Loaded:
    table: str
    rows: int
    samples: int
    columns: Schema
    notes: tuple[str, ...] = ()  # what the load decided

    def __repr__(self) -> str:
        columns = ", ".join(f"{name} {type_name}" for name, type_name in self.columns.items())
        summary = f"Loaded {self.samples:,} samples in {self.rows:,} row{'s' * (self.rows != 1)} into {self.table} ({columns})"
        return "\n".join((summary, *self.notes))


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


def declared(schema: Schema) -> sql.Composable:
    columns = (
        sql.SQL("{} {}").format(sql.Identifier(name), trusted(schema[name])) for name in schema
    )
    return sql.SQL(", ").join(columns)


def uneven_error(one: Series, table: str) -> InputError:
    return InputError(
        f"the times of {one.key!r} are uneven, and {table} holds arrays, which would lose them. Load "
        "it into another table, or pass --as-arrays to keep only their order. If the clocks were "
        "changed, name their zone with --time-zone."
    )


class Loader:
    def __init__(
        self,
        session: Session,
        table: TableName,
        if_exists: str,
        one_per_row: bool | None,
        known: str | None,
    ) -> None:
        if if_exists not in ("fail", "append", "replace"):
            raise InputError(f"unknown if_exists {if_exists!r}. Use 'fail', 'append' or 'replace'.")
        if known not in (None, "skip", "add"):
            raise InputError(f"unknown --known-readings {known!r}. Use 'skip' or 'add'.")
        self.session, self.one_per_row, self.known = session, one_per_row, known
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
        self.has_new_index = False
        self.primary_key = ["id"] if self.appended is None else self.appended.primary_key
        self.chunk_size = None
        if self.appended is not None and self.has_chunks:
            self.chunk_size = chunks.stored_size(session, self.appended)
        self.schema: Schema = {}  # the columns that are being written
        self.rows = self.samples = 0
        self.channel_counts: set[int] = set()
        self.notes: dict[str, None] = {}
        self.spans: dict[Key, tuple[Any, Any]] = {}  # of each key's readings so far
        self.has_overlaps = False
        self.skipped = 0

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
        units = {key: end.units for key, end in ends.items() if end.units}
        if self.kept is not None and self.kept["started_at"] == TIMESTAMPTZ:
            series = map(self.in_session_zone, series)
        return chunks.cut(checks.in_one_unit(series, units), size, rate, ends)

    def laid_out(self, series: Iterable[Series]) -> Iterator[Series]:
        """Settles `one_per_row` before it yields a series, and refuses those that do not suit it."""
        series, is_open = iter(series), self.one_per_row is None
        with Spool() as waiting:
            if is_open and self.kept is not None:
                self.one_per_row = "samples" not in self.kept and "at" in self.kept
            elif is_open:
                # Series with even times suit both layouts, so they wait for one that does not.
                for one in series:
                    if one.times is None or not checks.is_even(one.times):
                        self.one_per_row = one.times is not None
                        series = itertools.chain([one], series)
                        break
                    waiting.add(None, one)
                if self.one_per_row:
                    self.notes[
                        f"The times of {one.key!r} are uneven, so each reading has a row."
                    ] = None
            if self.one_per_row:
                for one in checks.in_one_unit(itertools.chain(waiting.values(None), series), {}):
                    yield self.as_readings(one)
                return
            yield from waiting.values(None)
        for one in series:
            if is_open and one.times is not None and not checks.is_even(one.times):
                raise uneven_error(one, self.name)
            yield one

    def as_readings(self, one: Series) -> Series:
        """A search puts the readings of one time in order of value, and not in the file's."""
        if one.times is None or len(one.times) == 0:
            return one
        times = one.times.astype("datetime64[us]") if one.times.dtype.kind == "M" else one.times
        if (ties := times[1:] == times[:-1]).any():
            problem = f"the series {one.key!r} has several readings at {checks.shown(times[ties.argmax()])}"
            if (ties & (one.times[1:] != one.times[:-1])).any():
                raise InputError(
                    f"{problem}, to the microsecond, which is all that a timestamp holds. Pass "
                    "--as-arrays, or give the times as numbers."
                )
            if self.known != "add":
                raise InputError(
                    f"{problem}, and a search of rows would take them in order of value. Pass "
                    "--as-arrays to keep their order, or --repeated-times first, last or mean. To "
                    "store them all for searches with a step, pass --known-readings add."
                )
        return replace(one, times=times)

    @functools.cached_property
    def session_zone(self) -> tzinfo:
        """PostgreSQL shows an offset as <+05>-05, or as POSIX does, with the opposite sign."""
        name = self.session.connection.info.parameter_status("TimeZone") or "UTC"
        self.notes[
            f"Times with no zone were taken as {name}, the session's. --time-zone names another."
        ] = None
        if fixed := re.fullmatch(r"(?:<.*>|UTC)?([-+]?)(\d\d?)(?::(\d\d))?", name):
            name = f"{'+' if fixed[1] == '-' else '-'}{int(fixed[2]):02}:{fixed[3] or '00'}"
        return checks.zone_named(name)

    def in_session_zone(self, one: Series) -> Series:
        """For a column of timestamptz. It is the rule of `since`, and of SQL."""
        has_local_times = one.times is not None and one.times.dtype.kind == "M" and not one.is_utc
        if has_local_times or (isinstance(one.started_at, datetime) and not one.started_at.tzinfo):
            source = Source(f"the series {one.key!r}", one.key, {}, lambda _: None)
            return checks.in_zone(source, one, self.session_zone)
        return one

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
                self.check_real_columns(batch)
            return wanted

        for schema, group in itertools.groupby(batches(series), schema_for):
            if self.kept is None:
                (self.widen if self.schema else self.create)(schema)
            self.schema = schema
            with self.explained():
                self.store(group, count)
        if not self.schema:
            raise InputError("there are no series to load.")
        if self.known is not None and not self.one_per_row:
            raise InputError(
                "--known-readings applies only to a table with one reading in each row."
            )
        if self.kept is None:
            if self.has_overlaps:
                self.skipped += appending.settle_overlaps(self.session, self.table, self.known)
            if self.one_per_row:
                self.create_indexes()
            self.run("ANALYZE {} (id, at)" if self.one_per_row else "ANALYZE {} (id)")
        if self.skipped:
            self.notes[
                f"Readings that were known already, and were left out: {self.skipped:,}."
            ] = None
            self.samples -= self.skipped * max(self.channel_counts)
        if len(self.channel_counts) > 1 and not self.one_per_row:
            warn(
                f"The series in {self.name} have {' or '.join(map(str, sorted(self.channel_counts)))} "
                "channels, and one search needs them all alike. Choose channels with --column, or search a view."
            )
        columns = {name: (self.kept or self.schema)[name] for name in self.schema}
        return Loaded(self.name, self.rows - self.skipped, self.samples, columns, tuple(self.notes))

    def create_indexes(self) -> None:
        """The B-tree serves standing queries and appends, and the other index serves searches."""
        self.run("CREATE INDEX ON {} (id, at)")
        values = [sql.Identifier(name) for name in self.schema if name not in ("id", "at", "label")]
        lack = "The table has no gpusdtw index, which speeds up searches but"
        if len(values) > MOST_INDEXED_VALUES:
            self.notes[f"{lack} holds at most {MOST_INDEXED_VALUES} columns of values."] = None
        elif not self.session.rows(b"SELECT 1 FROM pg_catalog.pg_am WHERE amname = 'gpusdtw'"):
            self.notes[f"{lack} needs the extension, at version {VERSION} or later."] = None
        else:
            included = sql.SQL(", ").join(values)
            with self.session.without_notices():  # one would ask for the VACUUM that is to come
                self.run("CREATE INDEX ON {} USING gpusdtw (id, at) INCLUDE ({})", included)
            self.has_new_index = True

    def kept_type(self, name: str, needed: str) -> str:
        """The type in which to send a column. A table that the user has is never altered."""
        assert self.kept is not None
        kept = self.kept.get(name)
        if kept is None:
            raise self.too_narrow("ADD {} {}", name, needed)
        is_own = any(kept in types and needed in types for types in WIDENINGS)
        if self.one_per_row and name != "id" and kept in ("integer", "bigint", "text"):
            is_own = False  # whether these numbers fit is not known from their type
        if not is_own and kept != needed and appending.can_cast(name, needed, kept):
            return f"{FLOAT8}[]" if name == "samples" else needed
        if wider(name, kept, needed) != kept:
            raise self.too_narrow("ALTER {} TYPE {}", name, needed)
        return kept

    def too_narrow(self, change: str, name: str, needed: str) -> InputError:
        change = change.format(sql.Identifier(name).as_string(self.session.connection), needed)
        return InputError(
            f"the table {self.name} cannot hold these series. First run: ALTER TABLE {self.name} {change}"
        )

    def check_real_columns(self, batch: Sequence[Series]) -> None:
        assert self.kept is not None
        for one in batch if self.one_per_row else ():
            for name, channel in zip(value_columns(one), np.atleast_2d(one.samples), strict=True):
                if self.kept[name] == "real" and is_flattened(channel[None]):
                    raise self.too_narrow("ALTER {} TYPE {}", name, FLOAT8)

    def create(self, schema: Schema) -> None:
        if self.exists:
            self.run("DROP TABLE {}")
        columns = declared(schema)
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
                change, _ = "ALTER {1} TYPE {2}", self.session_zone  # which the cast applies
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
        for one in batch if self.one_per_row else ():
            if one.times is not None and len(one.times):
                first, last = one.times[0], one.times[-1]
                least, most = self.spans.get(one.key, (first, last))
                self.has_overlaps |= one.key in self.spans and bool(first <= most and least <= last)
                self.spans[one.key] = min(first, least), max(last, most)
        return samples

    def store(self, group: Iterable[list[Series]], count: Callable[[int], object]) -> None:
        if self.appended is None or not (
            (self.one_per_row and self.known != "add")
            or not self.schema.items() <= self.appended.types.items()
            or appending.refuses_copy(self.session, self.appended)
        ):
            self.copy(self.table, group, count)
            return
        stage = appending.Stage(self.session, self.appended, self.schema)
        stage.create(declared(self.schema))
        self.copy(appending.STAGE, group, count)
        if self.has_overlaps:
            self.skipped += appending.settle_overlaps(self.session, appending.STAGE, self.known)
        values = [name for name in self.schema if name not in ("id", "at", "label")]
        self.skipped += stage.insert(values if self.one_per_row else [], self.known)

    def copy(
        self, table: sql.Identifier, group: Iterable[list[Series]], count: Callable[[int], object]
    ) -> None:
        encoder = Encoder(self.session, self.schema)
        encode = encoder.readings if self.one_per_row else encoder.series
        columns = sql.SQL(", ").join(map(sql.Identifier, self.schema))
        statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT binary)").format(table, columns)
        with self.session.cursor() as cursor, cursor.copy(statement) as copy:
            pending = bytearray(SIGNATURE)
            for batch in group:
                if self.schema.get("at" if self.one_per_row else "started_at") == TIMESTAMPTZ:
                    batch = list(map(self.in_session_zone, batch))
                for piece in encode(batch):
                    pending += piece
                    if len(pending) >= WRITE_BYTES:
                        copy.write(pending)
                        pending = bytearray()
                count(self.tally(batch))
            copy.write(pending + b"\xff\xff")

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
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
            if self.one_per_row:
                raise InputError(f"a reading is there twice. {error.diag.message_detail}") from None
            raise InputError(
                f"two series have one key. {error.diag.message_detail} Give the files different names, "
                "or choose another column with --key-column. A column that repeats can be the --label-column."
            ) from None


def load(
    session: Session,
    table: TableName,
    read: Callable[[bool], Iterable[Series]],
    if_exists: str = "fail",
    one_per_row: bool | None = False,
    chunk_size: int | None = None,
    rate: float | None = None,
    known_readings: str | None = None,
) -> Loaded:
    """`read` is told whether the series will be cut into chunks. If `one_per_row` is None, they choose."""
    with session.transaction(), progress.counting("load", session.shows_progress) as count:
        loader = Loader(session, table, if_exists, one_per_row, known_readings)
        size = loader.chunk_size if chunk_size is None else chunk_size
        if size is not None:
            return loader.load(loader.in_chunks(read(True), size, rate), count)
        if rate is not None:
            raise InputError("--rate applies only to chunks. Pass --chunk-size too.")
        loaded = loader.load(loader.laid_out(read(False)), count)
    if loader.has_new_index:
        session.vacuum(loader.name)
    return loaded
