"""Calls that read tables: what to pass for the tables, and how to type what comes back."""

from collections.abc import Mapping
from typing import Any, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpusdtw import chunks, passed
from gpusdtw.arrays import as_series, by_time, time_index
from gpusdtw.errors import ArgumentError
from gpusdtw.formats import Data
from gpusdtw.formats.base import Series
from gpusdtw.matches import (
    READ_AGAIN,
    Origin,
    Place,
    add_similarity,
    keep_stretches,
    pack,
    weights_in,
)
from gpusdtw.passed import Passed
from gpusdtw.relations import Relation, TableName
from gpusdtw.session import Session, as_text

# Whatever may stand for a table.
Tabular = TableName | Data

NAMING_TIMES = ("value_column", "value_columns", "time_column", "rate")

FOR_TIMES = ("keys", *READ_AGAIN)

# The options that name a table's columns, and those of `load` that do the same for a DataFrame.
READ_AS = {
    "series_column": "column",
    "value_column": "column",
    "value_columns": "column",
    "key_column": "key_column",
    "time_column": "time_column",
    "label_column": "label_column",
}


def is_table_name(value: object) -> TypeGuard[TableName]:
    return isinstance(value, str) or (
        isinstance(value, tuple) and len(value) == 2 and all(isinstance(it, str) for it in value)
    )


def read_options(options: Mapping[str, Any]) -> dict[str, Any]:
    named = [name for name in READ_AS if options.get(name) is not None]
    if len(both := [name for name in named if READ_AS[name] == "column"]) > 1:
        raise ArgumentError(f"{both[0]} does not apply with {both[1]}. Pass one of them.")
    return {READ_AS[name]: options[name] for name in named}


def open_source(
    session: Session, value: Tabular, options: Mapping[str, Any], channels: int = 1
) -> Relation:
    if is_table_name(value):
        return Relation.open(session, value)
    return passed.read(value, read_options(options), channels)


def query_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "series_column": options.get("query_column"),
        "key_column": options.get("query_key_column"),
    }


def has_times(relation: Relation, options: Mapping[str, Any]) -> bool:
    """Whether the call reads readings or chunks, and not one array in each row."""
    if isinstance(relation, Passed):
        return "at" in relation.types
    if any(options.get(name) is not None for name in NAMING_TIMES):
        return True
    return options.get("series_column") is None and not relation.array_columns()


def refuse_unused(relation: Passed, options: Mapping[str, Any], names: tuple[str, ...]) -> None:
    for name in (name for name in names if options.get(name) is not None):
        if name == "rate":
            raise ArgumentError("rate applies only to a table of chunks. Leave it out.")
        if not has_times(relation, options):
            raise ArgumentError(
                f"{name} applies only to series with times, such as a pandas Series with a time index."
            )


def row_columns(relation: Relation, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with the columns of a table that `load` made where they name none."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(relation, Passed):
        return given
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
    session: Session, relation: Relation, options: Mapping[str, Any], is_timed: bool = False
) -> Place:
    """The server has accepted these options, so the columns exist."""
    texts: Any = {name: as_text(options.get(name)) for name in READ_AGAIN}
    if isinstance(relation, Passed):
        return Place(keys=["id"], time_column="at" if "at" in relation.types else None, **texts)
    if not is_timed:
        column = relation.series_column(options.get("series_column"))
        return Place(relation.name, relation.key_columns(options.get("key_column"), column), column)

    # The server says which columns it took for those that the options do not name.
    naming = {name: options.get(name) for name in ("key_column", *NAMING_TIMES)}
    ((keys, time, values),) = session.call("gpusdtw_columns", {"source": relation, **naming}).values
    if len(values) > 1:
        return Place(relation.name, keys, time_column=time, columns=values, **texts)
    return Place(relation.name, keys, values[0], time, **texts)


def restore_types(
    session: Session, frame: pd.DataFrame, relation: Relation, place: Place, prefix: str = ""
) -> None:
    """The functions return keys and times as text. Times are dropped where the table has none."""
    if prefix + "key" in frame:
        texts = frame[prefix + "key"]
        frame[prefix + "key"] = relation.typed(session, texts, place.keys)
        place.keep_spellings(frame[prefix + "key"], texts)
    for name in (prefix + "start_at", prefix + "end_at"):
        if name in frame and place.time_column is None:
            del frame[name]
        elif name in frame and place.time_column is not None:
            frame[name] = relation.typed(session, frame[name], [place.time_column])


def settle(
    session: Session,
    found: pd.DataFrame,
    relation: Relation,
    options: Mapping[str, Any],
    prefix: str = "",
    is_timed: bool = False,
    length: int | None = None,
) -> Place:
    """Types the columns that describe the relation, and says where their samples are."""
    place = place_of(session, relation, options, is_timed)
    restore_types(session, found, relation, place, prefix)
    if isinstance(relation, Passed):
        keep_stretches(session, found, relation, place, prefix, length)
    return place


def conclude(
    session: Session,
    function: str,
    found: pd.DataFrame,
    table: Relation,
    other: Place,
    options: Mapping[str, Any],
    is_timed: bool = False,
) -> pd.DataFrame:
    """Settles what a search has found in the table, for the queries in `other`."""
    place = settle(session, found, table, options, is_timed=is_timed)
    origin = Origin.of_search(function, place, other, options)
    if isinstance(table, Passed) and origin.needs_whole_series:
        keys = set(map(str, found["key"].unique()))
        for one in (one for one in table.series if str(one.key) in keys):
            place.keep_whole(one.key, one, table.types.get("at"))
    add_similarity(session, found, origin)
    return origin.attach(found)


def match(
    session: Session, query: ArrayLike, series: ArrayLike, options: Mapping[str, Any]
) -> pd.DataFrame:
    samples = as_series(series, "the series")
    found = session.call("sdtw_match", {"query": query, "series": samples, **options})
    spans = zip(found["start_pos"], found["end_pos"], strict=True)
    place = Place(arrays={str(start): pack(samples[..., start - 1 : end]) for start, end in spans})
    origin = Origin.of_search("sdtw_match", place, single(query), options)
    if origin.needs_whole_series:
        place.keep_whole(None, Series(0, samples))
    add_times(found, series, "start_pos", "end_pos")
    add_similarity(session, found, origin)
    return origin.attach(found)


def search(
    session: Session,
    function: str,
    query: ArrayLike,
    table: Relation,
    options: Mapping[str, Any],
    is_timed: bool = False,
) -> pd.DataFrame:
    options = row_columns(table, options) if is_timed else options
    found = session.call(
        function, {"query": query, "source": table, **options}, None if is_timed else table.rows
    )
    return conclude(session, function, found, table, single(query), options, is_timed)


def channels_of(query: ArrayLike) -> int:
    return len(np.atleast_2d(as_series(query, "the query")))


def open_any_layout(
    session: Session,
    source: Tabular,
    options: dict[str, Any],
    channels: int,
    expects_times: bool = False,
) -> tuple[Relation, dict[str, Any], bool]:
    """The source, the options that the server should get, and whether it has times."""
    table = open_source(session, source, options, channels)
    if isinstance(table, Passed):
        table, expects_times = table.as_readings(), False
        refuse_unused(table, options, FOR_TIMES)
        options = {name: value for name, value in options.items() if name not in READ_AS}
    if expects_times or has_times(table, options):
        if options.get("series_column") is not None:
            raise ArgumentError(
                "series_column does not apply to a table with times. Name its samples with value_column."
            )
        return table, options, True
    for name in FOR_TIMES:
        if options.get(name) is not None:
            raise ArgumentError(
                f"{name} applies only to a table with times. If its rows are chunks, pass time_column."
            )
    return table, options, False


def search_any_layout(
    session: Session,
    query: ArrayLike,
    source: Tabular,
    options: dict[str, Any],
    expects_times: bool = False,
) -> pd.DataFrame:
    with session.transaction():
        table, options, is_timed = open_any_layout(
            session, source, options, channels_of(query), expects_times
        )
        function = "sdtw_search_samples" if is_timed else "sdtw_search"
        return search(session, function, query, table, options, is_timed)


def search_batch(
    session: Session, function: str, queries: Tabular, source: Tabular, options: dict[str, Any]
) -> pd.DataFrame:
    with session.transaction():
        asked = open_source(session, queries, query_options(options))
        table = open_source(session, source, options)
        found = session.call(function, {"queries": asked, "source": table, **options}, table.rows)
        other = settle(session, found, asked, query_options(options), "query_")
        return in_key_order(conclude(session, function, found, table, other, options), "query_key")


def open_beside(
    session: Session, value: Tabular, partner: Tabular | None, options: Mapping[str, Any]
) -> Relation:
    """One set of column names serves both. What is in memory need not have its partner's columns."""
    if is_table_name(value):
        return Relation.open(session, value)
    names, is_frame = read_options(options), isinstance(value, pd.DataFrame)
    if is_table_name(partner) or (isinstance(partner, pd.DataFrame) and not is_frame):
        own = {*value.columns, *value.index.names} if isinstance(value, pd.DataFrame) else set()
        names = {option: name for option, name in names.items() if own >= set(np.ravel(name))}
    return passed.read(value, names, np.size(options.get("weights", 1))).as_readings()


def pairs(
    session: Session,
    function: str,
    source: Tabular,
    length: int,
    reference: Tabular | None,
    options: Mapping[str, Any],
) -> pd.DataFrame:
    with session.transaction():
        table = open_beside(session, source, reference, options)
        second = None if reference is None else open_beside(session, reference, source, options)
        sides = (table, second or table)
        leader = next((side for side in sides if not isinstance(side, Passed)), table)
        if is_timed := has_times(leader, options):
            options = row_columns(leader, options)
        if isinstance(table, Passed):
            is_shared = second is not None and has_times(second, options)
            refuse_unused(table, options, ("keys", "since", "until") if is_shared else FOR_TIMES)
        found = session.call(
            function, {"source": table, "length": length, "reference": second, **options}
        )
        place, other = (
            settle(session, found, side, options, prefix, is_timed, int(length))
            for side, prefix in zip(sides, ("", "other_"), strict=True)
        )
    if options.get("each_series"):
        found = in_key_order(found, "key")
    default = "none" if function == "dtw_discords" else "window"
    normalization = options.get("normalization") or default
    return Origin(place, other, normalization, int(length), weights=weights_in(options)).attach(
        found
    )


def join(
    session: Session,
    function: str,
    source: Tabular,
    epsilon: float,
    other: Tabular | None,
    options: Mapping[str, Any],
) -> pd.DataFrame:
    def open_side(value: Tabular, prefix: str) -> tuple[Relation, Place]:
        column, key = options.get(prefix + "point_column"), options.get(prefix + "key_column")
        if is_table_name(value):
            return Relation.open(session, value), Place(keys=[key or ""], column=column or "")
        names = read_options({"series_column": column, "key_column": key})
        return passed.read_points(value, names), Place(keys=["id"])

    with session.transaction():
        first = open_side(source, "")
        second = None if other is None else open_side(other, "other_")
        found = session.call(
            function,
            {"source": first[0], "epsilon": epsilon, "other": second and second[0], **options},
        )
        for (relation, named), prefix in ((first, ""), (second or first, "other_")):
            keys = relation.key_columns(named.keys[0], named.column)
            restore_types(session, found, relation, Place(keys=keys), prefix)
    return found


def named(normalization: str | None) -> dict[str, Any]:
    """The default is sent by name, because a server with an older catalog has another."""
    return {"normalization": "shape" if normalization is None else normalization}


def single(query: ArrayLike) -> Place:
    return Place(arrays={"None": pack(as_series(query, "the query"))})


def add_times(found: pd.DataFrame, series: object, *positions: str) -> None:
    """For each column of positions, adds one of times, if the series has an index of those."""
    if (index := time_index(by_time(series))) is not None:
        for name in positions:
            found[name.removesuffix("pos") + "at"] = index[found[name].to_numpy(int) - 1]


def in_key_order(found: pd.DataFrame, column: str) -> pd.DataFrame:
    """SQL orders the keys as text, which puts 10 before 2."""
    is_numbered = found[column].dtype.kind in "iuf"
    return found.sort_values(column, kind="stable", ignore_index=True) if is_numbered else found
