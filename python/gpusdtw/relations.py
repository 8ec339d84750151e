"""Tables and their columns, and keys in their own types."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from psycopg import sql
from psycopg.types.composite import RecordLoader

from gpusdtw.session import Session, placeholder, to_column, trusted

TableName = str | tuple[str, str]

INTEGERS = ("smallint", "integer", "bigint")
NUMBERS = (*INTEGERS, "real", "double precision", "numeric")

# A domain counts as its base type.
COLUMNS = """
    WITH RECURSIVE columns AS (
        SELECT attnum, attname, atttypid AS type FROM pg_catalog.pg_attribute
        WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, attname, typbasetype FROM columns JOIN pg_catalog.pg_type ON oid = type AND typtype = 'd')
    SELECT attname, pg_catalog.format_type(type, -1),
           (SELECT pg_catalog.array_position(conkey, attnum) FROM pg_catalog.pg_constraint
            WHERE conrelid = $1::regclass AND contype = 'p')
    FROM columns JOIN pg_catalog.pg_type ON oid = type AND typtype <> 'd' ORDER BY attnum
"""
RELATION = """
    SELECT nspname, relname, reltuples FROM pg_catalog.pg_class AS c
    JOIN pg_catalog.pg_namespace AS n ON n.oid = relnamespace WHERE c.oid = $1::regclass
"""


def identify(session: Session, table: TableName) -> sql.Identifier:
    """A name is taken as it is spelled. It is split at a dot only after the name of a schema."""
    if isinstance(table, tuple):
        return sql.Identifier(*table)
    schema, dot, name = table.partition(".")
    if dot and session.rows(b"SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = $1", schema):
        return sql.Identifier(schema, name)
    return sql.Identifier(table)


@dataclass(frozen=True)
class Relation:
    """Its methods choose the default columns as the extension does."""

    name: tuple[str, str]
    types: dict[str, str]  # of its columns, in order
    primary_key: list[str]
    rows: int | None  # the planner's estimate

    @classmethod
    def open(cls, session: Session, table: TableName) -> "Relation":
        quoted = identify(session, table).as_string(session.connection)
        ((schema, name, rows),) = session.rows(RELATION.encode(), quoted)
        columns = session.rows(COLUMNS.encode(), quoted)
        primary_key = [
            column for _, column in sorted((place, column) for column, _, place in columns if place)
        ]
        types = {column: type_name for column, type_name, _ in columns}
        return cls((schema, name), types, primary_key, int(rows) if rows > 0 else None)

    @property
    def identifier(self) -> sql.Identifier:
        return sql.Identifier(*self.name)

    def __str__(self) -> str:
        return self.identifier.as_string()

    def array_columns(self) -> list[str]:
        return [
            name
            for name, type_name in self.types.items()
            if type_name.endswith("[]") and type_name[:-2] in NUMBERS
        ]

    def series_column(self, named: str | None) -> str:
        return named or self.array_columns()[0]

    def key_columns(self, named: str | None, series_column: str | None) -> list[str]:
        if named or self.primary_key:
            return [named] if named else self.primary_key
        return [name for name in self.types if name != self.series_column(series_column)][:1]

    def typed(
        self, session: Session, texts: "pd.Series[Any]", columns: Sequence[str]
    ) -> "pd.Series[Any]":
        """Casts text back to the type of a column. Several columns give tuples."""
        types = [self.types[column] for column in columns]
        if types in ([], ["text"], ["character varying"]):
            return texts
        if len(types) == 1 and types[0] in INTEGERS:
            return texts.astype("Int64" if texts.hasnans else "int64")
        codes, distinct = pd.factorize(texts)
        if len(types) == 1:
            values = cast(session, list(distinct), types[0])
        else:
            records = [
                RecordLoader(0).load(text.encode()) or (None,) * len(types) for text in distinct
            ]
            fields = (
                cast(session, [record[at] for record in records], name)
                for at, name in enumerate(types)
            )
            values = list(zip(*fields, strict=True))
        return to_column([None if code < 0 else values[code] for code in codes], "").set_axis(
            texts.index
        )


def cast(session: Session, texts: list[str | None], type_name: str) -> list[Any]:
    statement = sql.SQL("SELECT pg_catalog.unnest({})::{}").format(
        placeholder(1, "text[]"), trusted(type_name)
    )

    # Times are read as binary, which no DateStyle affects. One that Python cannot hold stays text.
    is_time = type_name.startswith(("time", "date", "interval")) and "range" not in type_name
    rows = session.rows(statement, texts, binary=is_time)
    return [
        text if is_time and value is None else value
        for (value,), text in zip(rows, texts, strict=True)
    ]
