"""Fetches the samples that the rows of a result stand for."""

import base64
import dataclasses
import io
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from psycopg import sql
from psycopg.types.composite import RecordLoader

from gpusdtw.arrays import Samples, from_float8_array
from gpusdtw.errors import InputError
from gpusdtw.passed import Passed
from gpusdtw.relations import Relation
from gpusdtw.session import Session, as_text, placeholder, trusted

ATTRIBUTE = "gpusdtw"

# Keys of these types are compared as text.
WITHOUT_EQUALITY = ("json", "jsonpath", "xml", "point", "polygon")


@dataclass
class Place:
    """Where some series are: in a table, or else in `arrays`."""

    table: Sequence[str] = ()
    keys: Sequence[str] = ()
    column: str = ""
    time_column: str | None = None
    step: str | None = None
    since: str | None = None
    arrays: dict[str, str] = field(default_factory=dict)  # packed, by stretch_name
    columns: Sequence[str] | None = None  # in place of `column`, if there are several
    until: str | None = None
    rate: str | None = None
    max_gap: str | None = None
    times: dict[str, str] = field(default_factory=dict)  # of `arrays`, in the same way
    spellings: dict[str, str] = field(default_factory=dict)  # the server's, by the key's repr

    def keep_spellings(self, keys: "pd.Series[Any]", texts: "pd.Series[Any]") -> None:
        """Python does not spell every key, such as JSON or an array, as SQL reads it."""
        if self.table and keys is not texts and keys.dtype.kind not in "iM":
            is_first = ~texts.duplicated() & texts.notna()
            for key, text in zip(keys[is_first].tolist(), texts[is_first], strict=True):
                if as_text(key) != text:
                    self.spellings[repr(key)] = text

    def key_texts(self, key: object) -> list[str | None]:
        """One for each column of the key."""
        count = len(self.keys)
        if (text := self.spellings.get(repr(key))) is not None:
            if count == 1:
                return [text]
            return list(RecordLoader(0).load(text.encode()) or [None] * count)
        parts = key if isinstance(key, tuple) and count > 1 else (key,) * count
        return [None if isinstance(it, float) and np.isnan(it) else as_text(it) for it in parts]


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


def pack(samples: NDArray[Any]) -> str:
    file = io.BytesIO()
    np.save(file, samples)
    return base64.b64encode(file.getvalue()).decode()


def unpack(text: str) -> NDArray[Any]:
    array: NDArray[Any] = np.load(io.BytesIO(base64.b64decode(text)))
    return array


def stretch_name(key: object, start: int | None, end: int | None) -> str:
    return str(key) if start is None else str(start) if key is None else f"{start}:{end}:{key}"


def keep_stretches(
    session: Session,
    found: pd.DataFrame,
    passed: Passed,
    place: Place,
    prefix: str,
    length: int | None,
) -> None:
    """Copies the samples of each row into the place, since the arrays are gone after the call.

    Series that have times, but were searched as arrays, also give the rows their times.
    """
    by_key = {str(one.key): one for one in passed.series}
    indexes = {key: passed.index(by_key[key]) for key in map(str, found[prefix + "key"].unique())}
    keys, starts, ends, starts_at, ends_at = (
        found[prefix + name].tolist() if prefix + name in found else [None] * len(found)
        for name in ("key", "start_pos", "end_pos", "start_at", "end_at")
    )
    for key, start, end, start_at, end_at in zip(
        keys, starts, ends, starts_at, ends_at, strict=True
    ):
        if (name := stretch_name(key, start, end)) in place.arrays:
            continue
        one, index, part = by_key[str(key)], indexes[str(key)], slice(None)
        if start is not None:
            count = length or end - start + 1
            first = start - 1 if start_at is None or index is None else index.searchsorted(start_at)
            if place.step is not None and start_at is not None and index is not None:
                if end_at is None:
                    end_at = steps_after(
                        session, passed.types["at"], start_at, place.step, count - 1
                    )
                count = index.searchsorted(end_at, "right") - first
            part = slice(first, first + count)
        place.arrays[name] = pack(one.samples[..., part])
        if one.times is not None and start is not None:
            place.times[name] = pack(one.times[part])
    timed = {key: index for key, index in indexes.items() if index is not None}
    if place.time_column is None and all(one.times is not None for one in passed.series):
        for name in (f"{prefix}{end}_" for end in ("start", "end")):
            if name + "pos" in found:
                places = zip(keys, found[name + "pos"], strict=True)
                found[name + "at"] = [timed[str(key)][at - 1] for key, at in places]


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
        return [
            Stretch(
                unpack(place.arrays[name]).astype(np.float64),
                unpack(place.times[name]).tolist() if name in place.times else None,
            )
            for name in map(stretch_name, keys, starts, ends)
        ]
    if origin.length is not None:
        ends = [None if start is None else start + origin.length - 1 for start in starts]
    with session.transaction():
        relation = Relation.open(session, (place.table[0], place.table[1]))
        if place.time_column is None:
            return fetch_slices(session, relation, place, keys, starts, ends)
        spans = zip(keys, starts, ends, column("start_at"), column("end_at"), strict=True)
        return [fetch_timed(session, relation, place, *span) for span in spans]


def same_key(
    relation: Relation, place: Place, values: Sequence[str], has_nulls: bool
) -> sql.Composable:
    """The condition on the table `t`. Only the plain equality can use an index."""
    template = "{} IS NOT DISTINCT FROM {}" if has_nulls else "{} = {}"
    equal = []
    for name, value in zip(place.keys, values, strict=True):
        column, type_name = sql.Identifier("t", name), relation.types[name]
        if type_name.removesuffix("[]") in WITHOUT_EQUALITY:
            sides = sql.SQL("{}::text").format(column), trusted(value)
        else:
            sides = sql.SQL("{}").format(column), trusted(f"{value}::{type_name}")
        equal.append(trusted(template).format(*sides))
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
    fields = [list(texts) for texts in zip(*map(place.key_texts, keys), strict=True)]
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


def is_finite(time: Any) -> bool:
    """Whether there is room to calculate with it. Text is a time that Python cannot hold."""
    if isinstance(time, date):
        return date.min.year < time.year < date.max.year
    return not isinstance(time, str) and math.isfinite(time)


def soon_after(time: Any) -> Any:
    """A later time of the same type, or None if Python or the type has none."""
    if not is_finite(time):
        return None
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
        texts = place.key_texts(key)
        keys = texts if is_single else [tuple(texts)] if place.keys else None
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
        if is_finite(start_at) and is_finite(end_at):
            return stretch(rows[rows["at"] <= end_at] if len(rows) else rows)
        ends_here = np.flatnonzero([time == end_at for time in rows["at"]])
        return stretch(rows[: ends_here[-1] + 1] if len(ends_here) else rows)
    is_bounded = end_at is not None and is_finite(start_at) and is_finite(end_at)
    if is_bounded and start is not None and end is not None:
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
