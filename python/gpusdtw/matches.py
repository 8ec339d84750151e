"""Fetches the samples that the rows of a result stand for."""

import base64
import dataclasses
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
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

    keys, starts, ends = column("key"), column("start_pos"), column("end_pos")
    if not place.table:
        names = (key if start is None else start for key, start in zip(keys, starts, strict=True))
        return [Stretch(unpack(place.arrays[str(name)])) for name in names]
    if origin.length is not None:
        ends = [start + origin.length - 1 for start in starts]
    with session.transaction():
        relation = Relation.open(session, (place.table[0], place.table[1]))
        if place.time_column is None:
            return fetch_slices(session, relation, place, keys, starts, ends)
        spans = zip(keys, starts, ends, column("start_at"), column("end_at"), strict=True)
        return [fetch_readings(session, relation, place, *span) for span in spans]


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


def fetch_readings(
    session: Session,
    relation: Relation,
    place: Place,
    key: object,
    start: Any,
    end: Any,
    start_at: object,
    end_at: object,
) -> Stretch:
    """These are the samples that matched, unless there is a step or no position. Then the times decide."""
    assert place.time_column is not None
    time_type = relation.types[place.time_column]
    values: list[object] = list(key_texts(key, len(place.keys)))
    same = same_key(relation, place, [f"${n + 1}" for n in range(len(values))], None in values)

    def bound(value: object, type_name: str = time_type) -> sql.Composable:
        values.append(as_text(value))
        return placeholder(len(values), type_name)

    parts: dict[str, sql.Composable] = {
        "time": sql.Identifier("t", place.time_column),
        "first": bound(start_at),
    }
    parts["rows"] = sql.SQL("{} AS t WHERE {}").format(relation.identifier, same)
    if place.step is None and start is not None:
        # Where several readings have the first time, the position tells which of them starts the match.
        parts |= {
            "count": bound(end - start + 1, "bigint"),
            "before": bound(start - 1, "bigint"),
            "since": bound(place.since),
        }
        rest = """ORDER BY 1, 2 LIMIT {count} OFFSET CASE
            WHEN (SELECT count(*) FROM {rows} AND {time} = {first}) < 2 THEN 0
            ELSE {before} - (SELECT count(*) FROM {rows} AND {time} < {first} AND ({time} < {since}) IS NOT TRUE) END"""
    elif end_at is not None:
        parts["last"] = bound(end_at)
        rest = "AND {time} <= {last} ORDER BY 1, 2"
    else:
        is_interval = time_type.startswith("timestamp") or (
            time_type == "date" and not str(place.step).strip().isdecimal()
        )
        step_type = "interval" if is_interval else "integer" if time_type == "date" else time_type
        parts |= {"step": bound(place.step, step_type), "steps": bound(end - start, "integer")}
        rest = "AND {time} <= {first} + {steps} * {step} ORDER BY 1, 2"
    statement = trusted("SELECT {time}, {value}::float8 FROM {rows} AND {time} >= {first} " + rest)
    rows = session.rows(
        statement.format(value=sql.Identifier("t", place.column), **parts), *values, binary=True
    )
    return Stretch(np.array([value for _, value in rows], float), [at for at, _ in rows])
