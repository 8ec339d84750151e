"""sdtw_label, for examples in a table or in memory."""

from typing import Any

import pandas as pd

from gpusdtw import calls, whole
from gpusdtw.calls import Tabular
from gpusdtw.errors import ArgumentError, InputError
from gpusdtw.passed import Passed
from gpusdtw.relations import Relation
from gpusdtw.session import Session


def open_examples(
    session: Session, queries: Tabular, labels: Any, names: dict[str, Any]
) -> tuple[Relation, dict[str, Any]]:
    """The examples, and each label by its example's key, if they have labels beside their keys."""
    if labels is None:
        try:
            examples = calls.open_source(session, queries, names)
        except InputError as error:
            error.add_note(
                "For several examples of a kind, pass one list of them all, and their kinds as labels."
            )
            raise
        if not isinstance(examples, Passed) or all(one.label is None for one in examples.series):
            return examples, {}
        given = [one.label for one in examples.series]
    elif calls.is_table_name(queries):
        raise ArgumentError(
            "the labels of a table of queries are its keys. Name their column with query_key_column."
        )
    else:
        examples, given = whole.labelled(queries, labels, names)
    return examples, {str(one.key): it for one, it in zip(examples.series, given, strict=True)}


def label(
    session: Session, queries: Tabular, source: Tabular, labels: Any, options: dict[str, Any]
) -> pd.DataFrame:
    names = calls.query_options(options)
    with session.transaction():
        examples, by_key = open_examples(session, queries, labels, names)
        channels = 1
        if isinstance(examples, Passed):
            channels = calls.channels_of(examples.series[0].samples)
        table, options, is_timed = calls.open_any_layout(session, source, options, channels)
        if is_timed:
            options = calls.row_columns(table, options)
        found = session.call(
            "sdtw_label",
            {"queries": examples, "source": table, **options},
            None if is_timed else table.rows,
        )
        if by_key:
            found.insert(0, "label", pd.Series([by_key[key] for key in found["query_key"]]))
        other = calls.settle(session, found, examples, names, "query_")
        return calls.conclude(session, "sdtw_label", found, table, other, options, is_timed)
