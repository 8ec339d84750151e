"""Fetches the samples that the rows of a result stand for."""

import base64
import dataclasses
import io
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from psycopg import sql
from psycopg.types.composite import RecordLoader

from gpusdtw.arrays import Samples, as_series, from_float8_array
from gpusdtw.errors import InputError
from gpusdtw.formats.base import Series
from gpusdtw.passed import Passed
from gpusdtw.relations import Relation
from gpusdtw.session import Session, as_text, placeholder, trusted

ATTRIBUTE = "gpusdtw"

# Keys of these types are compared as text.
WITHOUT_EQUALITY = ("json", "jsonpath", "xml", "point", "polygon")

# The options that decide which samples a match's positions and times stand for.
READ_AGAIN = ("step", "origin", "since", "until", "rate", "max_gap")

# Those that decide its path, besides the normalization.
ALIGNING = ("metric", "penalty", "radius", "width", "warping", "weights", "min_scale", "max_scale")

# What look_up can ask of an array.
AS_BYTES = "array_send(array_replace(({0})::float8[], NULL, 'NaN'))"
AS_SHAPE = "ARRAY[array_length({0}, array_ndims({0})), cardinality({0})]"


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
    origin: str | None = None

    # What paths need of series in memory, by key: packed samples and times, and whether in UTC.
    wholes: dict[str, tuple[str, str | None, bool]] = field(default_factory=dict)

    def keep_whole(self, key: object, series: Series, time_type: str | None = None) -> None:
        """`time_type` is None unless it was searched as readings."""
        times = None if time_type is None else series.times
        if times is not None and time_type == "double precision":
            times = times.astype(np.float64)
        packed = None if times is None else pack(times)
        self.wholes[str(key)] = pack(series.samples), packed, series.is_utc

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


def weights_in(options: Mapping[str, Any]) -> list[float] | None:
    weights = options.get("weights")
    return None if weights is None else as_series(weights, "weights").tolist()


@dataclass
class Origin:
    """What a result was found in. It is kept as JSON, which pandas can copy, compare and save."""

    source: Place
    other: Place  # of the queries, or of the other window of each pair
    normalization: str
    length: int | None = None  # of each window, if the result has no end_pos
    options: dict[str, Any] | None = None  # of a subsequence search: those in ALIGNING
    is_contest: bool = False  # the queries competed, so the distances are those of one point
    weights: list[float] | None = None

    @classmethod
    def of_search(
        cls, function: str, source: Place, other: Place, options: Mapping[str, Any]
    ) -> "Origin":
        origin = cls(source, other, (options.get("normalization") or "none").lower())
        if function.startswith("sdtw_"):
            origin.is_contest = function == "sdtw_label"
            origin.options = {name: as_text(options.get(name)) for name in ALIGNING}
            origin.options["weights"] = origin.weights = weights_in(options)
            if function == "sdtw_watch" and not origin.has_windows:
                origin.options["warping"] = "limited"
        return origin

    @property
    def has_windows(self) -> bool:
        return self.normalization in ("shape", "window")

    @property
    def power(self) -> int:
        """Of a difference, in the cost."""
        return 1 if ((self.options or {}).get("metric") or "").lower() == "manhattan" else 2

    @property
    def needs_whole_series(self) -> bool:
        """Whether a match's path depends on more than its own stored samples."""
        is_wide = self.normalization in ("zscore", "sliding") or self.source.step is not None
        return self.options is not None and is_wide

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


def cells(found: pd.DataFrame, name: str) -> list[Any]:
    """None where the column is absent, or a position is."""
    if name not in found:
        return [None] * len(found)
    is_position = name.endswith("_pos")
    return [None if is_position and it is pd.NA else it for it in found[name].tolist()]


def fetch(session: Session, found: pd.DataFrame, other: bool) -> list[Stretch]:
    origin = Origin.of(found)
    place = origin.other if other else origin.source
    prefix = "" if not other else "query_" if "query_key" in found else "other_"
    keys, starts, ends, starts_at, ends_at = (
        cells(found, prefix + name)
        for name in ("key", "start_pos", "end_pos", "start_at", "end_at")
    )
    if not place.table:
        return [
            Stretch(
                unpack(place.arrays[name]).astype(np.float64),
                pd.Index(unpack(place.times[name])).tolist() if name in place.times else None,
            )
            for name in map(stretch_name, keys, starts, ends)
        ]
    if origin.length is not None:
        ends = [None if start is None else start + origin.length - 1 for start in starts]
    with session.transaction():
        relation = Relation.open(session, (place.table[0], place.table[1]))
        if place.time_column is None:
            return fetch_slices(session, relation, place, keys, starts, ends)
        spans = zip(keys, starts, ends, starts_at, ends_at, strict=True)
        return [fetch_timed(session, relation, place, *span) for span in spans]


def add_similarity(session: Session, found: pd.DataFrame, origin: Origin) -> None:
    """Where it is defined. It is NaN where queries of several sizes share a row's key."""
    if origin.options is None or not origin.has_windows or origin.power != 2:
        return
    keys, codes = [None], np.zeros(len(found), int)
    if "query_key" in found:
        codes = pd.factorize(found["query_key"].map(repr))[0]
        keys = found["query_key"].iloc[np.unique(codes, return_index=True)[1]].tolist()
    if origin.other.table:
        shapes = look_up(session, origin.other, keys, AS_SHAPE)
    else:
        queries = (unpack(origin.other.arrays[str(key)]) for key in keys)
        shapes = [[(query.shape[-1], query.size)] for query in queries]

    def unit(length: int, size: int) -> float:
        weight = sum(origin.weights) if origin.weights else size / length
        return weight if origin.is_contest else weight * length

    units = [{unit(*shape) for shape in each if shape[0]} for each in shapes]
    only = np.array([each.pop() if len(each) == 1 else np.nan for each in units])
    found["similarity"] = 1 - found["distance"] ** 2 / (2 * only[codes])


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


def look_up(
    session: Session,
    place: Place,
    keys: list[Any],
    asked: str,
    spans: tuple[list[Any], list[Any]] | None = None,
) -> list[list[Any]]:
    """What is asked of the series, or of its span, in each of the rows that have each key."""
    if not keys:
        return []
    relation = Relation.open(session, (place.table[0], place.table[1]))
    fields = [list(texts) for texts in zip(*map(place.key_texts, keys), strict=True)]
    names = [f"key_{at}" for at in range(len(fields))]
    part: sql.Composable = sql.Identifier("t", place.column)
    if spans is not None:
        slicer = session.function("series_slice").identifier
        part = sql.SQL("{}({}, m.first, m.last)").format(slicer, part)
    statement = sql.SQL(
        "SELECT m.n, {} FROM unnest({}) WITH ORDINALITY AS m ({}, n) JOIN {} AS t ON {}"
    ).format(
        trusted(asked).format(part),
        sql.SQL(", ").join(
            placeholder(n, "integer[]" if n <= 2 else "text[]") for n in range(1, len(names) + 3)
        ),
        trusted(", ".join(["first", "last", *names])),
        relation.identifier,
        same_key(
            relation, place, [f"m.{name}" for name in names], any(None in texts for texts in fields)
        ),
    )
    answers: list[list[Any]] = [[] for _ in keys]
    for number, answer in session.rows(statement, *(spans or ([], [])), *fields, binary=True):
        answers[number - 1].append(answer)
    return answers


def fetch_slices(
    session: Session,
    relation: Relation,
    place: Place,
    keys: list[Any],
    starts: list[Any],
    ends: list[Any],
) -> list[Stretch]:
    spans = None if None in starts else (starts, ends)
    slices = look_up(session, place, keys, AS_BYTES, spans)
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


def timed_source(relation: Relation, place: Place, key: object) -> dict[str, Any]:
    """The arguments that read the stored samples of one series."""
    is_single = len(place.keys) == 1
    texts = place.key_texts(key)
    return {
        "source": relation,
        "value_column": place.column or None,
        "value_columns": place.columns,
        "time_column": place.time_column,
        "key_column": place.keys[0] if is_single else None,
        "rate": place.rate,
        "max_gap": place.max_gap,
        "keys": texts if is_single else [tuple(texts)] if place.keys else None,
    }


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
        rows = session.call("gpusdtw_samples", timed_source(relation, place, key) | bounds)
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
