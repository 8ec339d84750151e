"""Fetches the samples that the rows of a result stand for."""

import base64
import dataclasses
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
from psycopg import sql

from gpusdtw.arrays import Samples, from_float8_array
from gpusdtw.errors import InputError
from gpusdtw.relations import Relation
from gpusdtw.session import Session, as_text, placeholder, trusted

ATTRIBUTE = "gpusdtw"


@dataclass
class Place:
    """Where some series are: in a table, or else in `arrays`."""

    table: Sequence[str] = ()
    keys: Sequence[str] = ()
    column: str = ""
    time_column: str | None = None
    step: str | None = None
    since: str | None = None
    arrays: dict[str, str] = field(default_factory=dict)  # packed, by key or by start_pos
    columns: Sequence[str] | None = None  # in place of `column`, if there are several
    until: str | None = None
    rate: str | None = None
    max_gap: str | None = None


@dataclass
class Origin:
    """What a result was found in. It is kept as JSON, which pandas can copy, compare and save."""

    source: Place
    other: Place  # of the queries, or of the other window of each pair
    normalization: str
    length: int | None = None  # of each window, if the result has no end_pos

    def attach(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame.attrs[ATTRIBUTE] = json.dumps(dataclasses.asdict(self))
        return frame

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Origin":
        if not isinstance(frame, pd.DataFrame) or ATTRIBUTE not in frame.attrs:
            raise InputError(
                "pass the DataFrame that a search returned, or a choice of its rows, such as found.head(3)."
            )
        fields = json.loads(frame.attrs[ATTRIBUTE])
        return cls(**fields | {name: Place(**fields[name]) for name in ("source", "other")})


@dataclass
class Stretch:
    samples: Samples
    times: Sequence[Any] | None = None


def pack(samples: Samples) -> str:
    file = io.BytesIO()
    np.save(file, samples)
    return base64.b64encode(file.getvalue()).decode()


def unpack(text: str) -> Samples:
    samples: Samples = np.load(io.BytesIO(base64.b64decode(text))).astype(np.float64)
    return samples


def fetch(session: Session, found: pd.DataFrame, other: bool) -> list[Stretch]:
    origin = Origin.of(found)
    place = origin.other if other else origin.source

    def column(name: str) -> list[Any]:
        if not other:
            return found[name].tolist() if name in found else [None] * len(found)
        present = [prefix + name for prefix in ("other_", "query_") if prefix + name in found]
        return found[present[0]].tolist() if present else [None] * len(found)

    keys = column("key")
    starts, ends = (
        [None if at is pd.NA else at for at in column(name)] for name in ("start_pos", "end_pos")
    )
    if not place.table:
        names = (key if start is None else start for key, start in zip(keys, starts, strict=True))
        return [Stretch(unpack(place.arrays[str(name)])) for name in names]
    if origin.length is not None:
        ends = [None if start is None else start + origin.length - 1 for start in starts]
    with session.transaction():
        relation = Relation.open(session, (place.table[0], place.table[1]))
        if place.time_column is None:
            return fetch_slices(session, relation, place, keys, starts, ends)
        spans = zip(keys, starts, ends, column("start_at"), column("end_at"), strict=True)
        return [fetch_timed(session, relation, place, *span) for span in spans]


def key_texts(key: object, count: int) -> list[str | None]:
    fields = key if isinstance(key, tuple) and count > 1 else (key,) * count
    return [None if isinstance(one, float) and np.isnan(one) else as_text(one) for one in fields]


def same_key(
    relation: Relation, place: Place, values: Sequence[str], has_nulls: bool
) -> sql.Composable:
    """The condition on the table `t`. Only the plain equality can use an index."""
    template = "t.{} IS NOT DISTINCT FROM {}::{}" if has_nulls else "t.{} = {}::{}"
    equal = (
        trusted(template).format(
            sql.Identifier(name), trusted(value), trusted(relation.types[name])
        )
        for name, value in zip(place.keys, values, strict=True)
    )
    return sql.SQL(" AND ").join([sql.SQL("true"), *equal])


def fetch_slices(
    session: Session,
    relation: Relation,
    place: Place,
    keys: list[Any],
    starts: list[Any],
    ends: list[Any],
) -> list[Stretch]:
    if not keys:
        return []
    fields = [
        list(texts)
        for texts in zip(*(key_texts(key, len(place.keys)) for key in keys), strict=True)
    ]
    names = [f"key_{at}" for at in range(len(fields))]
    slicer, samples = session.function("series_slice"), sql.Identifier("t", place.column)
    part: sql.Composable
    if starts[0] is None:
        part = samples
    else:
        part = sql.SQL("{}({}, m.first, m.last)").format(slicer.identifier, samples)
    statement = sql.SQL(
        """SELECT m.n, array_send(array_replace(({})::float8[], NULL, 'NaN'))
           FROM unnest({}) WITH ORDINALITY AS m ({}, n) JOIN {} AS t ON {}"""
    ).format(
        part,
        sql.SQL(", ").join(
            placeholder(n, "integer[]" if n <= 2 else "text[]") for n in range(1, len(names) + 3)
        ),
        trusted(", ".join(["first", "last", *names])),
        relation.identifier,
        same_key(
            relation, place, [f"m.{name}" for name in names], any(None in texts for texts in fields)
        ),
    )
    slices: list[list[bytes]] = [[] for _ in keys]
    for number, data in session.rows(statement, starts, ends, *fields, binary=True):
        slices[number - 1].append(data)
    for key, each in zip(keys, slices, strict=True):
        if len(each) != 1 or each[0] is None:
            raise InputError(
                f"{relation} has {len(each)} rows with the key {key!r}, and not one series. Search with a key_column that is unique."
            )
    return [Stretch(from_float8_array(data)) for (data,) in slices]


def soon_after(time: Any) -> Any:
    """A later time of the same type, or None at the end of an integer type."""
    if isinstance(time, date):
        return time + (timedelta(microseconds=1) if isinstance(time, datetime) else timedelta(1))
    if isinstance(time, float):
        return time + max(abs(time), 1) / 1e6
    return None if time + 1 in (1 << 15, 1 << 31, 1 << 63) else time + 1


def steps_after(session: Session, time_type: str, time: object, step: str, count: int) -> Any:
    is_interval = time_type.startswith("timestamp") or (
        time_type == "date" and not step.strip().isdecimal()
    )
    step_type = "interval" if is_interval else "integer" if time_type == "date" else time_type
    statement = sql.SQL("SELECT ({} + $2::integer * {})::{}").format(
        placeholder(1, time_type), placeholder(3, step_type), trusted(time_type)
    )
    return session.rows(statement, as_text(time), count, step, binary=True)[0][0]


def fetch_timed(
    session: Session,
    relation: Relation,
    place: Place,
    key: object,
    start: int | None,
    end: int | None,
    start_at: Any,
    end_at: Any,
) -> Stretch:
    """These are the samples that matched, unless there is a step or no position. Then the times decide."""
    time_column = place.time_column
    assert time_column is not None

    def read(**bounds: object) -> pd.DataFrame:
        is_single = len(place.keys) == 1
        keys = key_texts(key, 1) if is_single else [key] if place.keys else None
        source = {
            "source": relation,
            "value_column": place.column or None,
            "value_columns": place.columns,
            "time_column": time_column,
            "key_column": place.keys[0] if is_single else None,
            "rate": place.rate,
            "max_gap": place.max_gap,
            "keys": keys,
        }
        rows = session.call("gpusdtw_samples", source | bounds)
        return rows.assign(at=relation.typed(session, rows["at"], [time_column]))

    def stretch(rows: pd.DataFrame) -> Stretch:
        channels = np.stack(rows["samples"].tolist(), axis=1) if len(rows) else np.empty((1, 0))
        return Stretch(channels[0] if len(channels) == 1 else channels, rows["at"].tolist())

    if place.step is not None and end_at is None and start is not None and end is not None:
        time_type = relation.types[time_column]
        end_at = steps_after(session, time_type, start_at, place.step, end - start)
    if end_at is not None and (place.step is not None or start is None or end is None):
        rows = read(since=start_at, until=soon_after(end_at))
        return stretch(rows[rows["at"] <= end_at] if len(rows) else rows)
    if end_at is not None and start is not None and end is not None:
        # A chunk that starts early has samples whose times lie outside those of a match's two ends.
        since, until = start_at, soon_after(end_at)
        if place.column in relation.array_columns() and not isinstance(end_at, int):
            since, until = since - abs(end_at - start_at), until + abs(end_at - start_at)
        rows = read(since=since, until=until)
        times, count = rows["at"].tolist(), end - start + 1
        ends = enumerate(zip(times, times[count - 1 :], strict=False))
        if len(firsts := [first for first, pair in ends if pair == (start_at, end_at)]) == 1:
            return stretch(rows[firsts[0] : firsts[0] + count])
    if start is None:
        raise InputError("this window has no position. Search again with a later since.")

    # Only positions tell apart the samples that share a time, and they count from the search's start.
    return stretch(read(since=place.since, until=place.until, start_pos=start, end_pos=end))
