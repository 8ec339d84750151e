"""EDF and BDF recordings."""

import math
import mmap
import re
import warnings
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np

from gpusdtw.extras import require
from gpusdtw.formats.base import Series, Source, without_extra_axis
from gpusdtw.formats.recordings import by_rate, header_encoding

# The width of each field of the header, and its type. Each of a signal's comes once for every signal.
BLOCK = 256
FILE_FIELDS = [
    (8, str),
    (80, str),
    (80, str),
    (8, str),
    (8, str),
    (8, int),
    (44, str),
    (8, int),
    (8, float),
    (4, int),
]
SIGNAL_FIELDS = [
    (16, str),
    (80, str),
    (8, str),
    (8, float),
    (8, float),
    (8, int),
    (8, int),
    (80, str),
    (8, int),
    (32, str),
]


def standard_field(field: bytes, kind: type) -> bytes:
    """Devices end fields with NUL, write decimal commas, and give whole numbers a fraction."""
    text = field.lstrip(b"\0").partition(b"\0")[0]
    if kind is not str:
        text = text.replace(b",", b".")
    if kind is int:
        text = re.sub(rb"\.0* *$", b"", text)
    return text.ljust(len(field))


def standard_header(source: Source) -> bytes:
    with open(source.path, "rb") as file:
        header = b"".join(standard_field(file.read(width), kind) for width, kind in FILE_FIELDS)
        size, count = header[184:192].strip(), header[252:].strip()
        if not (size.isdigit() and count.isdigit()):
            raise source.error("it does not begin with an EDF or BDF header.")
        header += b"".join(
            standard_field(file.read(width), kind)
            for width, kind in SIGNAL_FIELDS
            for _ in range(int(count))
        )
    if not len(header) == int(size) == BLOCK * (int(count) + 1):
        raise source.error(
            f"its header is damaged or cut off: it gives its size as {int(size)} bytes, "
            f"but {int(count)} signals need {BLOCK * (int(count) + 1)}, and it has {len(header)}."
        )
    return header


def open_edf(source: Source) -> Any:
    edfio = require("edfio", "edf")
    header = standard_header(source)
    read = edfio.read_bdf if header.startswith(b"\xff") else edfio.read_edf
    with open(source.path, "rb") as file:
        content: Any = source.path
        if file.read(len(header)) != header:
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
            content[: len(header)] = header

    # edfio's warnings do not name the file. A recording that was never closed has -1 records.
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as doubts:
        edf = read(content, header_encoding=header_encoding(source, header[BLOCK:]))
    promised = int(header[236:244])
    source.check_cut(edf.num_data_records, promised, "data records")
    for doubt in doubts if edf.num_data_records >= promised else ():
        source.warn(str(doubt.message))
    return edf


def check_calibration(source: Source, signal: Any) -> None:
    """Without usable limits, edfio returns the raw counts."""
    for kind in ("physical", "digital"):
        try:
            low, high = getattr(signal, f"{kind}_range")
            problem = None if low != high and math.isfinite(high - low) else f"{low:g} and {high:g}"
        except ValueError:
            problem = "not valid numbers"
        if problem:
            raise source.error(
                f"the {kind} limits of channel {signal.label!r} are {problem}, so its samples cannot "
                "be scaled. Correct the header, or choose the other channels with --column."
            )


def read_edf(source: Source) -> Iterator[Series]:
    edf = open_edf(source)
    try:
        start = edf.startdatetime
    except ValueError:  # it has been anonymized
        start = None
    signals = edf.signals
    names = [signal.label for signal in signals]
    for key, rate, channels in by_rate(
        source, names, [signal.sampling_frequency for signal in signals]
    ):
        for at in channels:
            check_calibration(source, signals[at])
        stretches = continuous_stretches(edf, rate)
        is_one_series = len(stretches) == 1 or (source.in_chunks and start is not None)
        for onset, begin, end in stretches:
            length = round(end * rate) - round(begin * rate)
            source.check_size(len(channels), length)
            samples = np.empty((len(channels), length))
            for row, at in zip(samples, channels, strict=True):
                row[:] = signals[at].get_data_slice(begin, end)
            yield Series(
                key if is_one_series else f"{key}:+{onset:.10g}s",
                without_extra_axis(samples),
                rate,
                start and start + timedelta(seconds=onset),
                [signals[at].physical_dimension or None for at in channels],
                [names[at] for at in channels],
            )


def continuous_stretches(edf: Any, rate: float) -> list[tuple[float, float, float]]:
    """The onset of each, and where it begins and ends among the stored records, all in seconds."""
    count, duration = edf.num_data_records, edf.data_record_duration
    if not edf.reserved.startswith(("EDF+D", "BDF+D")):
        return [(0, 0, count * duration)]

    # Each record's annotations begin with its onset. edfio has no public name for them.
    notes = edf._timekeeping_signal.digital.reshape(count, -1)
    onsets = np.array([float(re.split(b"[\x14\x15]", note.tobytes())[0]) for note in notes])
    breaks = np.flatnonzero(np.abs(np.diff(onsets) - duration) > 0.5 / rate) + 1
    return [
        (float(onsets[first] - onsets[0]), first * duration, end * duration)
        for first, end in zip([0, *breaks], [*breaks, count], strict=True)
    ]
