"""Running statements: transactions, notices, progress, and calls of the extension's functions."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import psycopg
from psycopg import sql
from psycopg.adapt import Dumper
from psycopg.pq import Format
from psycopg.rows import tuple_row

from gpusdtw import progress
from gpusdtw.arrays import array_elements, array_header, as_samples
from gpusdtw.errors import ArgumentError, ExtensionError, warn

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
        fields = (as_text(field) for field in value)
        quoted = (
            "" if field is None else '"' + field.replace("\\", "\\\\").replace('"', '""') + '"'
            for field in fields
        )
        return f"({','.join(quoted)})"
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, timedelta | np.timedelta64):
        return f"{pd.Timedelta(value) // pd.Timedelta(microseconds=1)} microseconds"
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
            with self.connection.transaction():
                yield
                while notices:
                    warn(notices.pop(0))
        finally:
            self.is_working = False
            self.connection.remove_notice_handler(keep)

    def cursor(self, kind: type[psycopg.Cursor[Row]] = psycopg.RawCursor) -> psycopg.Cursor[Row]:
        """By default its placeholders are $1, $2 and so on, so a % in a name is harmless."""
        cursor = kind(self.connection, row_factory=tuple_row)
        cursor.adapters.register_dumper(np.ndarray, SeriesDumper)
        return cursor

    def rows(
        self, statement: sql.Composable | bytes, *values: object, binary: bool = False
    ) -> list[Row]:
        text = statement if isinstance(statement, bytes) else statement.as_bytes(self.connection)
        with self.cursor() as cursor:
            cursor.execute(text, values, binary=binary, prepare=False)
            return cursor.fetchall() if cursor.description else []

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
        return progress.following(self.connection, schema, title, rows)

    def call(
        self, name: str, arguments: Mapping[str, object], rows: int | None = None
    ) -> pd.DataFrame:
        """Passes the arguments that are not None by name. `rows` is about how many it will read."""
        with self.transaction():
            function = self.function(name)
            passed, values = [], list[object]()
            for argument, value in arguments.items():
                if value is None:
                    continue
                if argument not in function.arguments:
                    raise ArgumentError(f"gpusdtw has no argument {argument} in {name}.")
                declared = function.arguments[argument]
                values.append(to_argument(value, declared, argument))
                passed.append(
                    sql.SQL("{} => {}").format(
                        sql.Identifier(argument), placeholder(len(values), declared)
                    )
                )
            statement = sql.SQL("SELECT * FROM {}({})").format(
                function.identifier, sql.SQL(", ").join(passed)
            )
            with self.progress(function.schema, name, rows), self.cursor() as cursor:
                return to_frame(cursor.execute(statement, values, binary=True, prepare=False))


def placeholder(number: int, declared: str) -> sql.SQL:
    return trusted(f"${number}::{declared}")


def trusted(text: str) -> sql.SQL:
    """For what the package or the server has written, such as the result of format_type."""
    return sql.SQL(text)


def to_argument(value: Any, declared: str, name: str) -> object:
    """Numbers go as text, so that the server refuses 2.5 as an integer and does not round it."""
    if declared == "double precision[]":
        return as_samples(value, f"the argument {name}")
    if declared.endswith("[]"):
        is_many = isinstance(
            value, Sequence | np.ndarray | pd.Series | pd.Index | set
        ) and not isinstance(value, str)
        return [as_text(item) for item in (value if is_many else [value])]
    return as_text(value)


def to_frame(cursor: psycopg.Cursor[Row]) -> pd.DataFrame:
    """Columns of numbers have their type even if there are no rows, and integers may be NULL."""
    columns = cursor.description or []
    rows = cursor.fetchall() if columns else []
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
