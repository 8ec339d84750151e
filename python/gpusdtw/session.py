"""Running statements: transactions, notices, progress, and calls of the extension's functions."""

import abc
import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import psycopg
from psycopg import sql
from psycopg.adapt import Buffer, Dumper, Loader
from psycopg.pq import Format, TransactionStatus
from psycopg.rows import tuple_row

from gpusdtw import progress
from gpusdtw.arrays import BinaryArray, array_elements, array_header, as_samples, as_series
from gpusdtw.errors import ArgumentError, ExtensionError, InputError, warn

VERSION = "0.3.0"

Row = tuple[Any, ...]

# The input arguments of a function come first among its names.
SIGNATURE = """
    SELECT n.nspname, e.extversion, p.proargnames[:p.pronargs],
           ARRAY(SELECT pg_catalog.format_type(t, -1) FROM pg_catalog.unnest(p.proargtypes) AS t)
    FROM pg_catalog.pg_extension AS e
    JOIN pg_catalog.pg_namespace AS n ON n.oid = e.extnamespace
    LEFT JOIN pg_catalog.pg_proc AS p ON p.pronamespace = n.oid AND p.proname = $1 AND p.oid IN (
        SELECT objid FROM pg_catalog.pg_depend WHERE classid = p.tableoid AND refobjid = e.oid AND deptype = 'e')
    WHERE e.extname = 'gpusdtw' ORDER BY p.pronargs DESC LIMIT 1
"""


class SeriesDumper(Dumper):
    format = Format.BINARY
    oid = psycopg.postgres.types["float8"].array_oid

    def dump(self, obj: Any) -> bytes:
        samples = as_samples(obj, "an array")
        return b"".join([array_header(samples.shape, 8), *array_elements(samples, 8)])


class BinaryArrayDumper(Dumper):
    format = Format.BINARY

    def dump(self, obj: BinaryArray) -> bytes:
        return obj


@dataclass
class Parameters:
    """Those of one statement."""

    values: list[object] = field(default_factory=list)
    size: int = 0  # in bytes, of those that stand for tables

    def add(self, value: object, declared: str) -> sql.SQL:
        self.values.append(value)
        return placeholder(len(self.values), declared)


class Rows(abc.ABC):
    """An argument that stands for a table, though it is none."""

    @abc.abstractmethod
    def select(self, parameters: Parameters) -> sql.Composable:
        """A SELECT of a key and a series, or of a key, a time and values."""


@dataclass(frozen=True)
class Function:
    """A function of the extension, as the database has it."""

    schema: str
    name: str
    arguments: Mapping[str, str]  # their types

    @property
    def identifier(self) -> sql.Identifier:
        return sql.Identifier(self.schema, self.name)


def version_numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdigit()]


def as_text(value: object) -> str | None:
    """Text that casts to the value's type in SQL. A tuple is a row."""
    if isinstance(value, tuple):
        parts = (as_text(part) for part in value)
        quoted = (
            "" if part is None else '"' + part.replace("\\", "\\\\").replace('"', '""') + '"'
            for part in parts
        )
        return f"({','.join(quoted)})"
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, timedelta | np.timedelta64):
        return f"{pd.Timedelta(value) // pd.Timedelta(microseconds=1)} microseconds"
    if isinstance(value, dict):
        return json.dumps(value)
    return f"\\x{value.hex()}" if isinstance(value, bytes) else str(value)


class Session:
    def __init__(self, connection: psycopg.Connection[Any], shows_progress: bool) -> None:
        self.connection = connection
        self.shows_progress = shows_progress
        self.is_working = False

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Is a savepoint if the caller has a transaction open. Its notices become warnings."""
        if self.is_working:
            yield
            return
        notices: list[str] = []

        def keep(notice: psycopg.errors.Diagnostic) -> None:
            parts = (f"{notice.message_primary}.", notice.message_detail, notice.message_hint)
            notices.append(" ".join(filter(None, parts)))

        self.is_working = True
        self.connection.add_notice_handler(keep)
        try:
            with self.connection.transaction(), self.decoding():
                yield
                while notices:
                    warn(notices.pop(0))
        finally:
            self.is_working = False
            self.connection.remove_notice_handler(keep)

    @contextlib.contextmanager
    def decoding(self) -> Iterator[None]:
        """Under SQL_ASCII psycopg returns text as bytes. After an error, the rollback restores it."""
        is_undecoded = self.connection.info.encoding == "ascii"
        if is_undecoded:
            self.connection.execute(b"SET LOCAL client_encoding = 'UTF8'", prepare=False)
        try:
            yield
        except psycopg.errors.CharacterNotInRepertoire as error:
            if self.connection.info.parameter_status("server_encoding") != "SQL_ASCII":
                raise
            raise InputError(
                f"this SQL_ASCII database has text in another encoding: {error.diag.message_primary}. "
                "Name that in the connection string, as in client_encoding=latin1."
            ) from error
        if is_undecoded:
            self.connection.execute(b"SET LOCAL client_encoding = 'SQL_ASCII'", prepare=False)

    @contextlib.contextmanager
    def without_notices(self) -> Iterator[None]:
        """For use in a transaction. After an error, the rollback restores the setting."""
        ((level,),) = self.rows(b"SHOW client_min_messages")
        self.rows(b"SET LOCAL client_min_messages = warning")
        yield
        self.rows(b"SELECT pg_catalog.set_config('client_min_messages', $1, true)", level)

    def vacuum(self, table: str) -> None:
        """Takes a quoted name. In the caller's transaction it leaves the table to autovacuum."""
        connection, autocommit = self.connection, self.connection.autocommit
        if connection.info.transaction_status != TransactionStatus.IDLE:
            return
        connection.autocommit = True
        try:
            encoding = "utf-8" if connection.info.encoding == "ascii" else connection.info.encoding
            connection.execute(f"VACUUM {table}".encode(encoding), prepare=False)
        finally:
            if not connection.broken:
                connection.autocommit = autocommit

    def cursor(self, kind: type[psycopg.Cursor[Row]] = psycopg.RawCursor) -> psycopg.Cursor[Row]:
        """By default its placeholders are $1, $2 and so on, so a % in a name is harmless."""
        cursor = kind(self.connection, row_factory=tuple_row)
        cursor.adapters.register_dumper(np.ndarray, SeriesDumper)
        cursor.adapters.register_dumper(BinaryArray, BinaryArrayDumper)
        return cursor

    def rows(
        self, statement: sql.Composable | bytes, *values: object, binary: bool = False
    ) -> list[Row]:
        with self.transaction(), self.cursor() as cursor:
            text = statement if isinstance(statement, bytes) else statement.as_bytes(cursor)
            return fetch_all(cursor.execute(text, values, binary=binary, prepare=False))

    def function(self, name: str) -> Function:
        found = self.rows(SIGNATURE.encode(), name)
        if not found:
            raise ExtensionError(
                f'The database "{self.connection.info.dbname}" does not have the extension. '
                "Install it on the server, and then run: CREATE EXTENSION gpusdtw"
            )
        schema, version, names, types = found[0]
        if version_numbers(version) < version_numbers(VERSION):
            raise ExtensionError(
                f"This database has gpusdtw {version}, but this package needs {VERSION}. Install "
                "that on the server, and then run: ALTER EXTENSION gpusdtw UPDATE"
            )
        return Function(schema, name, dict(zip(names or [], types, strict=True)))

    def progress(
        self, schema: str, title: str, rows: int | None = None
    ) -> contextlib.AbstractContextManager[None]:
        if not self.shows_progress:
            return contextlib.nullcontext()
        # Behind a pooler, the connection knows only the pooler's own number for it.
        ((pid,),) = self.rows(b"SELECT pg_catalog.pg_backend_pid()")
        return progress.following(self.connection, pid, schema, title, rows)

    def call(
        self,
        name: str,
        arguments: Mapping[str, object],
        rows: int | None = None,
        select: str = "SELECT * FROM {}",
    ) -> pd.DataFrame:
        """Passes the arguments that are not None by name. `rows` is about how many it will read."""
        with self.transaction():
            function = self.function(name)
            passed, parameters = [], Parameters()
            for argument, value in arguments.items():
                if value is None:
                    continue
                if argument not in function.arguments:
                    raise ArgumentError(f"gpusdtw has no argument {argument} in {name}.")
                declared = function.arguments[argument]
                given: sql.Composable
                if isinstance(value, Rows):
                    given = sql.SQL("(SELECT {}(r) FROM ({}) AS r)").format(
                        sql.Identifier(function.schema, "gpusdtw_rows"), value.select(parameters)
                    )
                else:
                    given = parameters.add(to_argument(value, declared, argument), declared)
                passed.append(sql.SQL("{} => {}").format(sql.Identifier(argument), given))
            statement = trusted(select).format(
                sql.SQL("{}({})").format(function.identifier, sql.SQL(", ").join(passed))
            )
            with self.progress(function.schema, name, rows), self.cursor() as cursor:
                cursor.execute(statement, parameters.values, binary=True, prepare=False)
                return to_frame(cursor)


def placeholder(number: int, declared: str) -> sql.SQL:
    return trusted(f"${number}::{declared}")


def trusted(text: str) -> sql.SQL:
    """For what the package or the server has written, such as the result of format_type."""
    return sql.SQL(text)


def to_argument(value: Any, declared: str, name: str) -> object:
    """Numbers go as text, so that the server refuses 2.5 as an integer and does not round it."""
    if isinstance(value, BinaryArray):
        return value
    if name == "weights" and np.ndim(value) != 1:
        raise InputError(
            "weights must be a list with a number for each channel, in their order, such as [1, 0, 2]."
        )
    if declared == "double precision[]":
        return as_series(value, f"the argument {name}")
    if declared.endswith("[]"):
        is_many = isinstance(
            value, Sequence | np.ndarray | pd.Series | pd.Index | set
        ) and not isinstance(value, str)
        return [as_text(item) for item in (value if is_many else [value])]
    if declared == "integer" and isinstance(value, float) and value.is_integer():
        value = int(value)  # pandas gives a row's positions the type of its distance
    return as_text(value)


def fetch_all(cursor: psycopg.Cursor[Row]) -> list[Row]:
    """A time that Python cannot hold, such as infinity, stays text. In binary form it is None."""
    if not cursor.description:
        return []
    try:
        return cursor.fetchall()
    except psycopg.DataError:
        for name in ("date", "time", "timetz", "timestamp", "timestamptz", "interval"):
            for form in Format:
                strict = cursor.adapters.get_loader(psycopg.postgres.types[name].oid, form)
                assert strict is not None
                cursor.adapters.register_loader(name, lenient(strict, form))
        cursor.scroll(0, "absolute")
        return cursor.fetchall()


def lenient(strict: type[psycopg.abc.Loader], form: Format) -> type[Loader]:
    class Lenient(Loader):
        format = form

        def load(self, data: Buffer) -> object:
            try:
                return strict(self.oid, self.connection).load(data)
            except psycopg.DataError:
                return bytes(data).decode() if form == Format.TEXT else None

    return Lenient


def to_frame(cursor: psycopg.Cursor[Row]) -> pd.DataFrame:
    """Columns of numbers have their type even if there are no rows, and integers may be NULL."""
    columns = cursor.description or []
    rows = fetch_all(cursor)
    values = zip(*rows, strict=True) if rows else [()] * len(columns)
    frame = pd.DataFrame(
        {
            at: to_column(cells, column.type_display)
            for at, (column, cells) in enumerate(zip(columns, values, strict=True))
        }
    )
    return frame.set_axis([column.name for column in columns], axis=1)


def to_column(cells: Sequence[Any], type_name: str) -> "pd.Series[Any]":
    if type_name.isdigit():  # psycopg does not know series_time, whose binary form is its text
        cells = [cell.decode() if isinstance(cell, bytes) else cell for cell in cells]
    if type_name in ("int2", "int4", "int8"):
        return pd.Series(cells, dtype="Int64" if None in cells else "int64")
    if type_name in ("float4[]", "float8[]"):
        return pd.Series(
            [None if cell is None else np.array(cell, float) for cell in cells], dtype=object
        )
    return pd.Series(cells, dtype="float64" if type_name in ("float4", "float8") else None)
