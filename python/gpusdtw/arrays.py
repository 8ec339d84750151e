"""NumPy arrays as series, and in PostgreSQL's binary format."""

import functools
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gpusdtw.errors import InputError

Samples = NDArray[np.floating[Any]]

MAX_CHANNELS = 256

# A row must reach the server in less than 1 GB.
MAX_ROW_BYTES = (1 << 30) - (1 << 20)

# By the size of an element: its type's OID, and how it is sent.
ELEMENTS = {
    4: (700, np.dtype([("size", ">i4"), ("value", ">f4")])),
    8: (701, np.dtype([("size", ">i4"), ("value", ">f8")])),
}
PIECE_SAMPLES = 1 << 16

# By the type of an array: its elements' OID, and their format.
ARRAY_TYPES = {
    "integer[]": (23, ">i4"),
    "bigint[]": (20, ">i8"),
    "real[]": (700, ">f4"),
    "double precision[]": (701, ">f8"),
    "timestamp without time zone[]": (1114, ">i8"),
    "timestamp with time zone[]": (1184, ">i8"),
}


class BinaryArray(bytes):
    """A parameter that is sent as it is. The statement gives its type."""


def as_samples(values: ArrayLike, subject: str) -> Samples:
    """Floats that hold the values, with NaN for None and for masked ones. Floats are not copied."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.char in "fd":
        return values
    try:
        array = np.asanyarray(values)
        if array.dtype.kind not in "fiubO":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype == object:
            array = np.ma.array(np.where(pd.isna(array), np.nan, array), mask=np.ma.getmask(array))
        is_narrow = array.itemsize <= (4 if array.dtype.kind == "f" else 2)
        array = array.astype(np.float32 if is_narrow else np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{subject} is not an array of numbers: {error}") from None
    if array.ndim not in (1, 2):
        raise InputError(
            f"{subject} has {array.ndim} dimensions. A series has 1, or 2 as [channel][time]."
        )
    if array.shape[1:] == (1,) and len(array) > 1:
        array = array[:, 0]
    if array.ndim == 2 and array.shape[0] > max(array.shape[1], 1):
        raise InputError(
            f"{subject} has the shape {array.shape}, which is more channels than samples. "
            "A series is indexed [channel][time], so transpose it. For many, that is X.transpose(0, 2, 1)."
        )
    samples: Samples = np.asarray(np.ma.filled(array, np.nan))
    return samples


def as_series(values: Any, subject: str) -> Samples:
    """Also takes a DataFrame by time, and tslearn's shape (length, 1), whose last NaNs are padding."""
    values = by_time(values)
    if isinstance(values, pd.DataFrame) and time_index(values) is not None:
        return as_samples(values.T if values.shape[1] > 1 else values.iloc[:, 0], subject)
    samples = as_samples(values, subject)
    if samples.ndim == 1 and np.ndim(values) == 2:
        return samples[: np.flatnonzero(~np.isnan(samples)).max(initial=-1) + 1]
    return samples


def time_index(values: object) -> "pd.Index[Any] | None":
    """The index of a pandas object, unless it only numbers or names the rows."""
    if not isinstance(values, pd.Series | pd.DataFrame):
        return None
    if values.ndim == 2 and len(values) <= values.shape[-1] != 1:  # its rows are channels
        return None
    index: pd.Index[Any] = values.index
    is_time = (
        index.dtype.kind in "Mmf"
        or (index.dtype.kind in "iu" and index.name is not None)
        or index.inferred_type in ("period", "date", "datetime")
    )
    return index if is_time else None


def by_time(values: Any) -> Any:
    """A pandas object in the order of its time index, as `load` stores it. All else stays as it is."""
    index = time_index(values)
    is_kept = index is None or index.is_monotonic_increasing or index.hasnans
    return values if is_kept else values.sort_index(kind="stable")


def check_size(channels: int, length: int, subject: str, itemsize: int = 4) -> None:
    most = MAX_ROW_BYTES // (4 + itemsize)
    if channels > MAX_CHANNELS:
        raise InputError(
            f"{subject} has {channels} channels, and a series can have {MAX_CHANNELS}. Choose some with --column."
        )
    if channels * length > most:
        raise InputError(
            f"{subject} has {channels * length:,} samples, and a row can hold {most:,}. "
            "Choose fewer channels with --column, or store it in chunks with --chunk-size."
        )


def is_flattened(exact: Samples) -> bool:
    """Whether rounding to float32 would lose the shape of a row of this matrix, or overflow.

    These are the two tests under "Rounding" in docs/reference/series.md, without their exceptions.
    The second is also made at each level, since a window sees only one.
    """
    if exact.size == 0:
        return False
    with np.errstate(all="ignore"):
        errors = exact.astype(np.float32) - exact
        worst = np.fmax.reduce(np.abs(errors), axis=1)
        if not worst.any():
            return False
        if np.isinf(worst).any():
            return True
        ranges = np.fmax.reduce(exact, axis=1) - np.fmin.reduce(exact, axis=1)
        if np.isinf(ranges).any():
            return is_flattened(np.where(np.isinf(exact), np.nan, exact))
        if ((worst > ranges / 1000) & (ranges > 0)).any():
            return True
        steps = np.abs(np.diff(exact))
        places = np.flatnonzero(np.abs(np.diff(errors)) > steps / 8)
        rows, places = np.divmod(places, max(steps.shape[1], 1))
        suspects = np.flatnonzero(np.bincount(rows) > 1)
        return any(is_distorted(exact[at], steps[at], places[rows == at]) for at in suspects)


def is_distorted(row: Samples, steps: Samples, places: NDArray[np.intp]) -> bool:
    """Whether these places are over a quarter of the steps, in all or at one order of magnitude."""
    if len(places) > 1 and 4 * len(places) > np.count_nonzero(steps > 0):
        return True
    places = places[steps[places] > 1e-12 * np.abs(row[places])]  # not float64's own noise
    for octave in set(np.frexp(row[places[1:][np.diff(places) <= 8]])[1].tolist()):
        is_there = np.frexp(row[:-1])[1] == octave
        count = np.count_nonzero(is_there[places])
        if count > 1 and 4 * count > np.count_nonzero(steps[is_there] > 0):
            return True
    return False


@functools.lru_cache(64)
def array_header(shape: tuple[int, ...], itemsize: int) -> bytes:
    bounds = (number for length in shape for number in (length, 1))
    return struct.pack(f">{3 + 2 * len(shape)}i", len(shape), 0, ELEMENTS[itemsize][0], *bounds)


def array_elements(samples: Samples, itemsize: int) -> Iterator[bytes]:
    """What follows the header, in pieces, so that a long series is never copied whole."""
    for channel in samples if samples.ndim == 2 else (samples,):
        for first in range(0, len(channel), PIECE_SAMPLES):
            piece = channel[first : first + PIECE_SAMPLES]
            elements = np.empty(len(piece), ELEMENTS[itemsize][1])
            elements["size"] = itemsize
            elements["value"] = piece
            yield elements.tobytes()


def binary_array(values: NDArray[Any], declared: str) -> BinaryArray:
    """Timestamps are given as the microseconds since 2000."""
    oid, layout = ARRAY_TYPES[declared]
    elements = np.empty(values.shape, [("size", ">i4"), ("value", layout)])
    elements["size"] = np.dtype(layout).itemsize
    elements["value"] = values.astype(np.int64) if values.dtype.kind == "m" else values
    header = array_header(values.shape, 8)
    return BinaryArray(b"".join([header[:8], struct.pack(">i", oid), header[12:], elements.data]))


def from_float8_array(data: bytes) -> Samples:
    """The array must have no NULL."""
    (dimensions,) = struct.unpack_from(">i", data)
    shape = struct.unpack_from(f">{2 * dimensions}i", data, 12)[::2]
    elements = np.frombuffer(data, ELEMENTS[8][1], offset=12 + 8 * dimensions)
    return elements["value"].astype(np.float64).reshape(shape or 0)
