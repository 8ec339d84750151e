"""Calls on whole series whose results are not matches: labels, distances, averages and clusters."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from psycopg import sql

from gpusdtw import passed
from gpusdtw.arrays import Samples
from gpusdtw.calls import (
    Tabular,
    in_key_order,
    is_table_name,
    open_source,
    place_of,
    query_options,
    read_options,
    restore_types,
)
from gpusdtw.errors import ArgumentError, InputError
from gpusdtw.formats import Data
from gpusdtw.formats.base import as_key
from gpusdtw.options import WholeOptions
from gpusdtw.passed import Passed
from gpusdtw.relations import Relation
from gpusdtw.session import Parameters, Session

# One row for each query, since a Python object for each distance would take longer than the distance.
PACKED_DISTANCES = """
    SELECT query_key, string_agg(int4send(key::integer) || float8send(distance), ''::bytea)
    FROM {} GROUP BY query_key
"""


def labelled(source: Any, labels: Any, options: Mapping[str, Any]) -> tuple[Passed, list[Any]]:
    """The series, and the label of each. Those of a DataFrame's column keep their type."""
    if isinstance(labels, str):
        is_in_frame = isinstance(source, pd.DataFrame) and labels in source
        is_named = is_in_frame or (labels != "label" and not isinstance(source, list | np.ndarray))
        table = passed.read(
            source, read_options({**options, "label_column": labels if is_named else None})
        )
        if all(one.label is None for one in table.series):
            raise InputError(
                f"the series have no column {labels!r}. Pass their labels, as in classify(queries, X, y)."
            )
        typed = {str(as_key(it)): it for it in source[labels].dropna()} if is_in_frame else {}
        return table, [typed.get(str(one.label), one.label) for one in table.series]
    table = passed.read(passed.as_many(source), read_options(options))
    if isinstance(labels, Mapping):
        by_key = {as_key(key): label for key, label in labels.items()}
        if missing := [one.key for one in table.series if one.key not in by_key]:
            raise InputError(f"there is no label for the series {missing[0]!r}.")
        return table, [by_key[one.key] for one in table.series]
    given = np.asarray(labels, object).ravel().tolist()
    if len(given) != len(table.series):
        raise InputError(f"there are {len(table.series)} series, but {len(given)} labels.")
    return table, given


def voters(table: Passed, labels: Sequence[Any]) -> tuple[Passed, dict[str, Any]]:
    """The series that have labels, with those as their keys, and each label by its text."""
    kept = [(one, it) for one, it in zip(table.series, labels, strict=True) if not pd.isna(it)]
    if not kept:
        raise InputError("no series has a label.")
    return (
        Passed.of([one for one, _ in kept]).keyed(str(label) for _, label in kept),
        {str(label): label for _, label in kept},
    )


def classify(
    session: Session, queries: Tabular, source: Tabular, labels: Any, options: Mapping[str, Any]
) -> pd.DataFrame:
    with session.transaction():
        asked = open_source(session, queries, query_options(options))
        table: Relation
        if not is_table_name(source):
            table, by_text = voters(*labelled(source, labels, options))
        elif isinstance(labels, str):
            table, by_text = Relation.open(session, source), None
        else:
            raise ArgumentError("the labels of a table are in one of its columns. Pass its name.")
        column = labels if by_text is None else "id"
        arguments = {"queries": asked, "source": table, "label_column": column, **options}
        found = session.call("dtw_classify", arguments, table.rows)
        place = place_of(session, asked, query_options(options))
        restore_types(session, found, asked, place, "query_")
        if by_text is None:
            found["label"] = table.typed(session, found["label"], [column])
        else:
            found["label"] = pd.Series([by_text[text] for text in found["label"]])
    return in_key_order(found, "query_key")


def distances(
    session: Session, first: Data, second: Data | None, options: Mapping[str, Any]
) -> Samples:
    if is_table_name(first) or is_table_name(second):
        raise InputError(
            "distances takes series in memory, since a table's rows have no order. For a table, use nearest_batch."
        )
    rows = passed.read(passed.as_many(first), {})
    columns = rows if second is None else passed.read(passed.as_many(second), {})
    matrix = np.full((len(rows.series), len(columns.series)), np.nan)
    arguments = {
        "queries": rows.keyed(range(matrix.shape[0])),
        "source": columns.keyed(range(matrix.shape[1])),
        "k": matrix.shape[1],
    }
    if unused := options.keys() - WholeOptions.__annotations__.keys():
        raise ArgumentError(f"gpusdtw has no argument {unused.pop()} in distances.")
    found = session.call("dtw_search_batch", {**arguments, **options}, select=PACKED_DISTANCES)
    for row, data in found.itertuples(index=False):
        cells = np.frombuffer(data, [("column", ">i4"), ("distance", ">f8")])
        matrix[int(row), cells["column"]] = cells["distance"]
    return matrix


def centroids(initial: Data) -> Passed:
    """Their keys keep them in order, since SQL sorts those as text."""
    if isinstance(initial, pd.DataFrame) and "centroid" in initial:
        initial = initial["centroid"].tolist()
    given = passed.read(passed.as_many(initial), {})
    return given.keyed(f"{number:09}" for number in range(len(given.series)))


def kmeans(
    session: Session, source: Tabular, k: int, initial: Tabular | None, options: Mapping[str, Any]
) -> pd.DataFrame:
    with session.transaction():
        table, first = open_source(session, passed.as_many(source), options), None
        if initial is not None:
            first = (
                Relation.open(session, initial) if is_table_name(initial) else centroids(initial)
            )
        found = session.call("dtw_kmeans", {"source": table, "k": k, "initial": first, **options})
        members = pd.Series([key for keys in found["keys"] for key in keys], dtype=object)
        typed = iter(table.typed(session, members, place_of(session, table, options).keys).tolist())
        found["keys"] = pd.Series(
            [[next(typed) for _ in keys] for keys in found["keys"]], dtype=object
        )
    return found


def average(
    session: Session, series: Tabular, series_column: str | None, options: Mapping[str, Any]
) -> Samples:
    with session.transaction():
        table = open_source(session, series, {"series_column": series_column})
        parameters = Parameters()
        rows: sql.Composable
        if isinstance(table, Passed):
            rows, series_column = sql.SQL("({}) AS r").format(table.select(parameters)), None
        elif series_column is None and len(table.array_columns()) != 1:
            raise InputError(
                f"{table} does not have just one column of series. Pass series_column."
            )
        else:
            rows = table.identifier
        function = session.function("dtw_average")
        statement = sql.SQL("SELECT {}({}, {}) FROM {}").format(
            function.identifier,
            sql.Identifier(table.series_column(series_column)),
            parameters.add(json.dumps(options, default=np.generic.item), "jsonb"),
            rows,
        )
        with session.progress(function.schema, function.name):
            ((mean,),) = session.rows(statement, *parameters.values, binary=True)
    return np.array(mean or [], float)
