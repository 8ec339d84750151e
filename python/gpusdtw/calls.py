"""Calls that read tables: what to pass for the tables, and how to type what comes back."""

import contextlib
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from psycopg import sql

from gpusdtw import chunks, formats, loader
from gpusdtw.arrays import as_samples
from gpusdtw.errors import ArgumentError
from gpusdtw.formats import Data
from gpusdtw.formats.base import Series
from gpusdtw.matches import Origin, Place, pack
from gpusdtw.relations import Relation, TableName
from gpusdtw.session import Session, as_text

NAMING_TIMES = ("value_column", "value_columns", "time_column", "rate")

# The options that decide which samples a match's positions and times stand for.
READ_AGAIN = ("step", "since", "until", "rate", "max_gap")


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
        loader.load(session, name, lambda _: series)
        relation = Relation.open(session, name)
        yield relation, series
        session.rows(sql.SQL("DROP TABLE {}").format(relation.identifier))


def has_times(relation: Relation, options: Mapping[str, Any]) -> bool:
    """Whether the call reads readings or chunks, and not one array in each row."""
    if any(options.get(name) is not None for name in NAMING_TIMES):
        return True
    return options.get("series_column") is None and not relation.array_columns()


def row_columns(relation: Relation, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with the columns of a table that `load` made where they name none."""
    given = {name: value for name, value in options.items() if value is not None}
    defaults = {}
    if "value" in relation.types and "value_columns" not in given:
        defaults["value_column"] = "value"
    if "at" in relation.types:
        defaults["time_column"] = "at"
    elif relation.primary_key == chunks.PRIMARY_KEY:
        defaults["time_column"] = "started_at"
    if list(relation.types)[:2] == ["id", "at"] and not relation.primary_key:
        defaults["key_column"] = "id"
    return defaults | given


def place_of(
    relation: Relation, options: Mapping[str, Any], series: Sequence[Series] = ()
) -> Place:
    """For arrays. The server has accepted these options, so the columns exist."""
    if series:
        return Place(keys=["id"], arrays={str(one.key): pack(one.samples) for one in series})
    column = relation.series_column(options.get("series_column"))
    return Place(relation.name, relation.key_columns(options.get("key_column"), column), column)


def timed_place(session: Session, relation: Relation, options: Mapping[str, Any]) -> Place:
    """The server says which columns it took for those that the options do not name."""
    naming = {name: options.get(name) for name in ("key_column", *NAMING_TIMES)}
    ((keys, time, values),) = session.call("gpusdtw_columns", {"source": relation, **naming}).values
    texts: Any = {name: as_text(options.get(name)) for name in READ_AGAIN}
    if len(values) > 1:
        return Place(relation.name, keys, time_column=time, columns=values, **texts)
    return Place(relation.name, keys, values[0], time, **texts)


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
        place = timed_place(session, table, options) if has_rows else place_of(table, options)
        restore_types(session, found, table, place)
    return Origin(place, single(query), options.get("normalization") or "none").attach(found)


def search_any_layout(
    session: Session, query: ArrayLike, source: TableName, options: dict[str, Any]
) -> pd.DataFrame:
    with session.transaction():
        if has_times(Relation.open(session, source), options):
            if options.get("series_column") is not None:
                raise ArgumentError(
                    "series_column does not apply to a table with times. Name its samples with value_column."
                )
            return search(session, "sdtw_search_samples", query, source, options, has_rows=True)
        for name in ("keys", "origin", *READ_AGAIN):
            if options.get(name) is not None:
                raise ArgumentError(
                    f"{name} applies only to a table with times. If its rows are chunks, pass time_column."
                )
        return search(session, "sdtw_search", query, source, options)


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
        if is_timed := has_times(table, options):
            options = row_columns(table, options)
        found = session.call(
            function, {"source": table, "length": length, "reference": second, **options}
        )
        place, other = (
            timed_place(session, each, options) if is_timed else place_of(each, options)
            for each in (table, second or table)
        )
        restore_types(session, found, table, place)
        restore_types(session, found, second or table, other, "other_")
    default = "none" if function == "dtw_discords" else "window"
    return Origin(place, other, options.get("normalization") or default, int(length)).attach(found)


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
