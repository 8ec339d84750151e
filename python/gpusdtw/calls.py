"""Calls that read tables: what to pass for the tables, and how to type what comes back."""

import contextlib
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from psycopg import sql

from gpusdtw import formats, loader
from gpusdtw.arrays import as_samples
from gpusdtw.formats import Data
from gpusdtw.formats.base import Series
from gpusdtw.matches import Origin, Place, pack
from gpusdtw.relations import Relation, TableName
from gpusdtw.session import Session, as_text


def is_table_name(value: object) -> bool:
    return isinstance(value, str) or (
        isinstance(value, tuple) and [type(part) for part in value] == [str, str]
    )


@contextlib.contextmanager
def as_relation(
    session: Session, value: TableName | Data
) -> Iterator[tuple[Relation, list[Series]]]:
    """Series that are not in a table go into a temporary one, and are given beside it."""
    with session.transaction():
        if is_table_name(value):
            yield Relation.open(session, value), []  # type: ignore[arg-type]
            return
        series, name = list(formats.read(value)), ("pg_temp", f"gpusdtw_{uuid.uuid4().hex}")
        loader.load(session, name, series)
        relation = Relation.open(session, name)
        yield relation, series
        session.rows(sql.SQL("DROP TABLE {}").format(relation.identifier))


def row_columns(relation: Relation, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with the columns of a table that `load` made where they name none."""
    defaults = {"value_column": "value", "time_column": "at"}
    if list(relation.types)[:2] == ["id", "at"] and not relation.primary_key:
        defaults["key_column"] = "id"
    return defaults | {name: value for name, value in options.items() if value is not None}


def place_of(
    relation: Relation, options: Mapping[str, Any], series: Sequence[Series] = ()
) -> Place:
    """The server has accepted these options, so the columns exist."""
    if series:
        return Place(keys=["id"], arrays={str(one.key): pack(one.samples) for one in series})
    key, time = options.get("key_column"), options.get("time_column")
    if time is None:
        column = relation.series_column(options.get("series_column"))
        return Place(relation.name, relation.key_columns(key, column), column)
    value = options["value_column"]
    step, since = (as_text(options.get(name)) for name in ("step", "since"))
    return Place(
        relation.name, relation.sample_key_columns(key, value, time), value, time, step, since
    )


def query_place(relation: Relation, options: Mapping[str, Any], series: Sequence[Series]) -> Place:
    named = {
        "series_column": options.get("query_column"),
        "key_column": options.get("query_key_column"),
    }
    return place_of(relation, named, series)


def restore_types(
    session: Session, frame: pd.DataFrame, relation: Relation, place: Place, prefix: str = ""
) -> None:
    """The functions return keys and times as text. Times are dropped where the table has none."""
    if prefix + "key" in frame:
        frame[prefix + "key"] = relation.typed(session, frame[prefix + "key"], place.keys)
    for name in (prefix + "start_at", prefix + "end_at"):
        if name in frame and place.time_column is None:
            del frame[name]
        elif name in frame and place.time_column is not None:
            frame[name] = relation.typed(session, frame[name], [place.time_column])


def search(
    session: Session,
    function: str,
    query: ArrayLike,
    source: TableName,
    options: dict[str, Any],
    has_rows: bool = False,
) -> pd.DataFrame:
    with session.transaction():
        table = Relation.open(session, source)
        options = row_columns(table, options) if has_rows else options
        found = session.call(
            function,
            {"query": query, "source": table, **options},
            None if has_rows else table.rows,
        )
        place = place_of(table, options)
        restore_types(session, found, table, place)
    return Origin(place, single(query), options.get("normalization") or "none").attach(found)


def search_batch(
    session: Session,
    function: str,
    queries: TableName | Data,
    source: TableName,
    options: dict[str, Any],
) -> pd.DataFrame:
    with as_relation(session, queries) as (asked, series):
        table = Relation.open(session, source)
        found = session.call(function, {"queries": asked, "source": table, **options}, table.rows)
        place, other = place_of(table, options), query_place(asked, options, series)
        restore_types(session, found, table, place)
        restore_types(session, found, asked, other, "query_")
    return Origin(place, other, options.get("normalization") or "none").attach(by_query(found))


def pairs(
    session: Session,
    function: str,
    source: TableName,
    length: int,
    reference: TableName | None,
    options: Mapping[str, Any],
) -> pd.DataFrame:
    with session.transaction():
        table, second = Relation.open(session, source), open_if_named(session, reference)
        if options.get("time_column") is not None or table.has_readings():
            options = row_columns(table, options)
        found = session.call(
            function, {"source": table, "length": length, "reference": second, **options}
        )
        place, other = place_of(table, options), place_of(second or table, options)
        restore_types(session, found, table, place)
        restore_types(session, found, second or table, other, "other_")
    return Origin(place, other, options.get("normalization") or "window", int(length)).attach(found)


def join(
    session: Session,
    function: str,
    source: TableName,
    epsilon: float,
    other: TableName | None,
    options: Mapping[str, Any],
) -> pd.DataFrame:
    with session.transaction():
        table, second = Relation.open(session, source), open_if_named(session, other)
        found = session.call(
            function, {"source": table, "epsilon": epsilon, "other": second, **options}
        )
        for relation, prefix in ((table, ""), (second or table, "other_")):
            side = prefix if second else ""
            keys = relation.key_columns(
                options.get(side + "key_column"), options.get(side + "point_column")
            )
            restore_types(session, found, relation, Place(keys=keys), prefix)
    return found


def open_if_named(session: Session, table: TableName | None) -> Relation | None:
    return None if table is None else Relation.open(session, table)


def named(normalization: str | None) -> dict[str, Any]:
    """The default is sent by name, because a server with an older catalog has another."""
    return {"normalization": "shape" if normalization is None else normalization}


def single(query: ArrayLike) -> Place:
    return Place(arrays={"None": pack(as_samples(query, "the query"))})


def by_query(found: pd.DataFrame) -> pd.DataFrame:
    """SQL orders the keys as text, which puts 10 before 2."""
    is_numbered = found["query_key"].dtype.kind in "iuf"
    return (
        found.sort_values("query_key", kind="stable", ignore_index=True) if is_numbered else found
    )
