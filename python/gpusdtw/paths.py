"""The warping paths of a result's rows. The server traces them, in what their search compared."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from psycopg import sql

from gpusdtw import matches
from gpusdtw.arrays import Samples, binary_array, from_float8_array
from gpusdtw.errors import InputError
from gpusdtw.formats.base import Series
from gpusdtw.matches import Origin, Place, Stretch, unpack
from gpusdtw.passed import Passed
from gpusdtw.relations import Relation
from gpusdtw.session import Parameters, Rows, Session


@dataclass
class Path:
    """Each array has an item for each cell. An alert's positions count from its first sample."""

    query: Samples
    query_pos: NDArray[np.int64]
    query_place: Samples  # where a resampled point lies, which query_pos rounds
    pos: NDArray[np.int64]


@dataclass
class KeyedRow(Rows):
    """The series that has this key, which so never leaves the server."""

    relation: Relation
    place: Place
    key: object

    def select(self, parameters: Parameters) -> sql.Composable:
        texts = self.place.key_texts(self.key)
        values = [parameters.add(text, "text").as_string() for text in texts]
        return sql.SQL("SELECT 0 AS id, {} AS samples FROM {} AS t WHERE {}").format(
            sql.Identifier("t", self.place.column),
            self.relation.identifier,
            matches.same_key(self.relation, self.place, values, None in texts),
        )


def whole_series(session: Session, place: Place, key: object) -> dict[str, Any]:
    """The arguments that read one series as its search did."""
    timing = {name: getattr(place, name) for name in matches.READ_AGAIN}
    if not place.table:
        samples, times, is_utc = place.wholes[str(key)]
        series = Series(0, unpack(samples), times=unpack(times) if times else None, is_utc=is_utc)
        return {"source": Passed.of([series]).as_readings(), **timing}
    relation = Relation.open(session, (place.table[0], place.table[1]))
    if place.time_column is None:
        return {"source": KeyedRow(relation, place, key)}
    return matches.timed_source(relation, place, key) | timing


def grouped(rows: Sequence[int], keys: Sequence[Any]) -> list[list[int]]:
    groups = collections.defaultdict(list)
    for row in rows:
        groups[repr(keys[row])].append(row)
    return list(groups.values())


def queries_by_key(session: Session, place: Place, keys: list[Any]) -> list[list[Samples]]:
    """Several rows of a table may share a key."""
    if not place.table:
        return [[unpack(place.arrays[str(key)]).astype(np.float64)] for key in keys]
    return [
        [from_float8_array(data) for data in each if data is not None]
        for each in matches.look_up(session, place, keys, matches.AS_BYTES)
    ]


def trace(session: Session, found: pd.DataFrame, stretches: Sequence[Stretch]) -> list[Path | None]:
    """`stretches` are the rows' samples. A row has no path if it is no match that can be located."""
    origin = Origin.of(found)
    best: list[Path | None] = [None] * len(found)
    if origin.options is None:
        return best
    options = {"normalization": origin.normalization, **origin.options}
    query_keys, keys, starts, ends, distances = (
        matches.cells(found, name)
        for name in ("query_key", "key", "start_pos", "end_pos", "distance")
    )

    def run(query: Samples, source: dict[str, Any]) -> list[Any]:
        given = {"query": binary_array(query, "double precision[]"), **source, **options}
        return list(session.call("gpusdtw_paths", given).itertuples())

    def alignments(query: Samples, rows: list[int]) -> Iterator[tuple[int, Any]]:
        if not origin.needs_whole_series:
            source = Passed.of([Series(row, stretches[row].samples) for row in rows])
            yield from ((int(it.key), it) for it in run(query, {"source": source}))
            return
        for group in grouped([row for row in rows if starts[row] and ends[row]], keys):
            series = whole_series(session, origin.source, keys[group[0]])
            spans = [at for row in group for at in (starts[row], ends[row])]
            by_start = {it.start_pos: it for it in run(query, series | {"spans": spans})}
            yield from ((row, by_start[starts[row]]) for row in group if starts[row] in by_start)

    # Of the queries that share a row's key, its own is the one that gives its distance.
    misses = [np.inf] * len(found)
    groups = grouped(range(len(found)), query_keys)
    with session.transaction():
        queries = queries_by_key(session, origin.other, [query_keys[it[0]] for it in groups])
        for rows, query in (
            (it, one) for it, each in zip(groups, queries, strict=True) for one in each
        ):
            unit = query.shape[-1] ** (1 / origin.power) if origin.is_contest else 1
            for row, it in alignments(query, rows):
                if (miss := abs(it.distance / unit - (distances[row] or 0))) < misses[row]:
                    pos = it.pos.astype(np.int64) + (starts[row] or 1) - it.start_pos
                    best[row] = Path(query, it.query_pos.astype(np.int64), it.query_place, pos)
                    misses[row] = miss
    return best


def trace_all(session: Session, found: pd.DataFrame) -> list[Path]:
    origin = Origin.of(found)
    if origin.options is None:
        raise InputError(
            "only a subsequence search has matches with paths. To align two whole series or windows, use path."
        )
    with session.transaction():
        paths = trace(session, found, matches.fetch(session, found, other=False))
    if any(path is None for path in paths):
        raise InputError(
            "a row has no positions, which its path needs under step, 'sliding' or 'zscore'. Search its period, with since and until."
            if origin.needs_whole_series and None in matches.cells(found, "end_pos")
            else "a row is no longer a match, because it, its series or its query has changed. Search again."
        )
    return [path for path in paths if path is not None]
