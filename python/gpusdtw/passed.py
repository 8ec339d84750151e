"""Series in memory, where a table may stand. They travel in the call's statement, which writes nothing."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from psycopg import sql

from gpusdtw import formats
from gpusdtw.arrays import MAX_ROW_BYTES, as_series, binary_array, by_time, time_index
from gpusdtw.errors import InputError
from gpusdtw.formats.base import Series, as_key, without_extra_axis
from gpusdtw.relations import Relation
from gpusdtw.session import Parameters, Rows, Session

EPOCH = np.datetime64("2000-01-01", "us")

# What is read as `load` reads it. All else is arrays.
LOADED = (str, os.PathLike, pd.DataFrame, Series)


@dataclass(frozen=True)
class Passed(Relation, Rows):
    """It has the column `at` if it is sent as readings, and otherwise `samples`."""

    series: Sequence[Series] = ()
    zone: tzinfo | None = None  # in which times are returned

    @classmethod
    def of(cls, series: Sequence[Series], zone: tzinfo | None = None) -> Self:
        if not series:
            raise InputError("there are no series among the arrays.")
        counts = {len(np.atleast_2d(one.samples)) for one in series if one.samples.size}
        if len(counts) > 1:
            raise InputError(
                f"the series have {' or '.join(map(str, sorted(counts)))} channels, and one call needs them all alike."
            )
        is_numbered = all(isinstance(one.key, int) and abs(one.key) < 1 << 63 for one in series)
        types = {"id": "bigint" if is_numbered else "text", "samples": "double precision[]"}
        return cls(("", ""), types, ["id"], len(series), series, zone)

    def keyed(self, keys: Iterable[Any]) -> Self:
        return self.of([replace(one, key=key) for one, key in zip(self.series, keys, strict=True)])

    def as_readings(self) -> Self:
        """Stays as it is unless every series has times."""
        types = {time_type(one) for one in self.series if one.times is not None}
        if any(one.times is None for one in self.series):
            return self
        if len(types) > 1 and types != {"bigint", "double precision"}:
            raise InputError(
                f"the series have times of the types {' and '.join(sorted(types))}. Give them one type."
            )
        for one in self.series:
            assert one.times is not None
            if not (np.isfinite(one.times).all() and (one.times[1:] > one.times[:-1]).all()):
                raise InputError(
                    f"the series {one.key!r} has a time that is missing, or that repeats to the "
                    "microsecond. To use the samples in their order, pass them without times, as to_numpy() gives them."
                )
        return replace(self, types={"id": self.types["id"], "at": max(types)}, rows=None)

    def typed(
        self, session: Session, texts: "pd.Series[Any]", columns: Sequence[str]
    ) -> "pd.Series[Any]":
        values = super().typed(session, texts, columns)
        is_zoned = self.zone is not None and isinstance(values.dtype, pd.DatetimeTZDtype)
        return values.dt.tz_convert(self.zone) if is_zoned else values

    def select(self, parameters: Parameters) -> sql.Composable:
        """The series are sent end to end, and the statement cuts them apart."""
        filled = [np.atleast_2d(one.samples) for one in self.series if one.samples.size]
        joined = np.concatenate(filled, axis=1) if filled else np.empty((1, 0))
        size = joined.size * (4 + joined.itemsize) + joined.shape[1] * 12 * ("at" in self.types)
        parameters.size += size
        if parameters.size > MAX_ROW_BYTES:
            raise InputError(
                "the arrays need more than the 1 GB that a call can carry. Load them into a table, and pass its name."
            )
        declared = "real[]" if joined.itemsize == 4 else "double precision[]"

        def bound(values: NDArray[Any], declared: str) -> sql.Composable:
            return sql.SQL("({})").format(parameters.add(binary_array(values, declared), declared))

        if "at" in self.types:
            time = self.types["at"]
            arrays = [bound(self.joined_times(), f"{time}[]")]
            arrays += [bound(channel, declared) for channel in joined]
            columns: sql.Composable = sql.SQL(", ").join(
                sql.SQL("pg_catalog.unnest({}[first:last]) AS {}").format(
                    array, sql.Identifier(f"value_{number}" if number else "at")
                )
                for number, array in enumerate(arrays)
            )
        else:
            cut = (
                "{}[first:last] AS samples" if len(joined) == 1 else "{}[:][first:last] AS samples"
            )
            columns = sql.SQL(cut).format(bound(without_extra_axis(joined), declared))
        lengths = np.array([one.samples.shape[-1] for one in self.series])
        return sql.SQL("SELECT id, {} FROM unnest({}, {}, {}) AS s (id, first, last)").format(
            columns,
            parameters.add([str(one.key) for one in self.series], "text[]"),
            bound(lengths.cumsum() - lengths + 1, "integer[]"),
            bound(lengths.cumsum(), "integer[]"),
        )

    def joined_times(self) -> NDArray[Any]:
        times: NDArray[Any] = np.concatenate(
            [one.times for one in self.series if one.times is not None]
        )
        return times.astype(EPOCH.dtype) - EPOCH if times.dtype.kind == "M" else times

    def index(self, one: Series) -> "pd.Index[Any] | None":
        """The times of a series, as a result shows them."""
        if one.times is not None and one.is_utc:
            return pd.DatetimeIndex(one.times, tz="UTC").tz_convert(self.zone or "UTC")
        return None if one.times is None else pd.Index(one.times)


def time_type(one: Series) -> str:
    assert one.times is not None
    if one.times.dtype.kind == "M":
        return "timestamp with time zone" if one.is_utc else "timestamp without time zone"
    return "bigint" if one.times.dtype.kind in "iu" else "double precision"


def read(data: Any, options: Any, channels: int = 1) -> Passed:
    """`options` are those of `load`. A matrix with that many `channels`, if several, is one series."""
    if isinstance(data, Iterator):  # it may fill one array again and again
        data = [np.ma.copy(item) if isinstance(item, np.ndarray) else item for item in data]
    items = None if options else arrays_by_key(data, channels)
    if items is None or any(isinstance(item, LOADED) for _, item in items):
        try:
            series = list(
                formats.read_all(data, options, lambda name, note: None, is_for_call=True)
            )
        except InputError as error:
            if "--" in str(error):
                error.add_note(
                    "Here the columns are named as a table's are, with value_column, value_columns, "
                    "time_column and key_column. If each row is a series, pass frame.to_numpy()."
                )
            raise
    else:
        series = [one_series(key, item) for key, item in items]
    for key, count in Counter(str(one.key) for one in series).items():
        if count > 1:
            raise InputError(f"{count} series have the key {key}. Give each a key of its own.")
    indexed = [data] if items is None else [item for _, item in items]
    zones = {getattr(getattr(item, "index", None), "tz", None) for item in indexed}
    return Passed.of(series, zones.pop() if len(zones) == 1 else None)


def read_points(data: Any, options: Mapping[str, Any]) -> Passed:
    """Each row of numbers is a point, however few they are."""
    if isinstance(data, pd.DataFrame) and not options and is_numeric(data):
        data = by_row(data)
    elif is_flat(data):
        raise InputError(
            "points are the rows of a matrix. Pass [x] for one point, or x[:, None] for points on a line."
        )
    elif isinstance(data, np.ndarray) and data.ndim == 2:
        data = list(data)
    return read(data, options)


def is_flat(data: Any) -> bool:
    """Whether it holds numbers, and not series."""
    if isinstance(data, (Mapping, Iterator, *LOADED)) or not np.iterable(data):
        return False
    first = next(iter(data), ())
    return not (np.iterable(first) or isinstance(first, LOADED))


def is_numeric(frame: pd.DataFrame) -> bool:
    return all(dtype.kind in "fiub" for dtype in frame.dtypes)


def is_matrix(frame: pd.DataFrame) -> bool:
    is_timed = isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
    return frame.columns.dtype.kind in "iu" and is_numeric(frame) and not is_timed


def by_row(frame: pd.DataFrame) -> "pd.Series[Any]":
    return pd.Series(list(frame.to_numpy(float, na_value=np.nan)), frame.index, object)


def as_many(data: Any) -> Any:
    """For a method that needs several series: a matrix of two columns is then not a time and a value."""
    is_narrow = isinstance(data, pd.DataFrame) and data.shape[1] == 2 and is_matrix(data)
    return by_row(data) if is_narrow else data


def arrays_by_key(data: Any, channels: int) -> list[tuple[Any, Any]] | None:
    """None for what only `load` can read."""
    if isinstance(data, pd.DataFrame):
        # To `load`, two columns may be a time and a value.
        return list(by_row(data).items()) if is_matrix(data) and data.shape[1] > 2 else None
    if isinstance(data, LOADED) or isinstance(getattr(data, "index", None), pd.MultiIndex):
        return None
    if isinstance(data, Mapping):
        return list(data.items())
    if hasattr(data, "__array__") and not isinstance(data, pd.Series | np.ma.MaskedArray):
        data = np.asarray(data)
    if not np.iterable(data):
        raise InputError(
            f"{data!r} is neither the name of a table nor series. Pass an array, or several."
        )
    if is_flat(data) or getattr(data, "shape", ())[1:] == (1,):
        return [(0, data)]
    if channels > 1 and len(rows := list(data)) == channels and all(map(is_flat, rows)):
        return [(0, data)]
    return list(data.items() if isinstance(data, pd.Series) else enumerate(data))


def one_series(key: Any, values: Any) -> Series:
    """As in `load`, periods count from their starts, durations are seconds, and time gives the order."""
    values = by_time(values)
    samples = as_series(values, f"the series {key!r}")
    one = Series(as_key(key), without_extra_axis(samples) if samples.ndim == 2 else samples)
    if (index := time_index(values)) is None:
        return one
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif isinstance(index, pd.TimedeltaIndex):
        index = index.total_seconds()
    times: NDArray[Any]
    if index.dtype.kind in "iuf":
        times = index.to_numpy(np.float64 if index.dtype.kind == "f" or index.hasnans else np.int64)
    else:
        one.is_utc = len(index) > 0 and getattr(index[0], "tzinfo", None) is not None
        times = pd.to_datetime(index, utc=True).tz_convert(None).as_unit("us").to_numpy()
    return replace(one, times=times)
