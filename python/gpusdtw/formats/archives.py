"""The text formats of two archives: .ts of the UEA's, and .tsf of Monash University's."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpusdtw.arrays import Samples
from gpusdtw.formats.base import Series, Source, as_key, listed, without_extra_axis
from gpusdtw.formats.cells import BadCell, tidy, to_numbers
from gpusdtw.formats.lines import read_lines
from gpusdtw.formats.times import to_times

Line = tuple[int, str]

READING = re.compile(r"\(([^(),]*),([^(),]*)\)")
COLON_BETWEEN_READINGS = re.compile(r":(?![^()]*\))")

# Of the frequencies whose steps are even. Others are written as in 10_minutes.
STEPS = {
    "secondly": "1s",
    "minutely": "1min",
    "half_hourly": "30min",
    "hourly": "1h",
    "daily": "1D",
    "weekly": "7D",
}


def split_header(source: Source) -> tuple[list[Line], Iterator[Line]]:
    """The lines above @data, and those below. ARFF files are divided in the same way."""
    lines = ((number, line.strip()) for number, line in read_lines(source))
    header: list[Line] = []
    for number, line in lines:
        if line.lower().split()[:1] == ["@data"]:
            return header, (one for one in lines if one[1] and not one[1].startswith(("#", "%")))
        if line.startswith("@"):
            header.append((number, line))
        elif line and not line.startswith(("#", "%")):
            raise source.error("this is data, but no line above it says @data.", number)
    raise source.error("there is no data: no line says @data.")


def tags_of(header: Sequence[Line]) -> dict[str, str]:
    """The first word after each tag, all in lower case."""
    lines = ([*line.lower().split(), ""] for _, line in header)
    return {words[0]: words[1] for words in lines}


def to_samples(source: Source, cells: Sequence[str], line: int) -> Samples:
    try:
        return to_numbers(["NaN" if cell.strip() == "?" else cell for cell in cells], None)
    except BadCell as bad:
        raise source.error(
            f"{cells[bad.index][:40]!r} is not a number. Write a gap as ?.", line
        ) from None


def to_timestamps(source: Source, cells: Sequence[str], line: int) -> tuple[NDArray[Any], bool]:
    """Numbers or dates, and whether those have a zone."""
    texts = [tidy(cell) for cell in cells]
    for kind in (np.int64, np.float64):
        try:
            return np.array(texts, kind), False
        except (ValueError, OverflowError):
            pass
    try:
        times, is_zoned = to_times(texts, None)
    except BadCell as bad:
        raise source.error(
            f"{texts[bad.index][:40]!r} is not a time. Write it as in 2024-01-31 23:30.", line
        ) from None
    if is_zoned.any() != is_zoned.all():
        raise source.error("only some of its times have a zone.", line)
    return times, bool(is_zoned.any())


def timed_channels(
    source: Source, fields: Sequence[str], line: int
) -> tuple[Samples, NDArray[Any], bool]:
    """A channel has a gap at each time that only others have."""
    if any(READING.sub("", field).strip(", \t") for field in fields):
        raise source.error(
            "it has something other than readings such as (1,2.5), or its label is missing.", line
        )
    channels = [READING.findall(field) for field in fields]
    readings = [reading for channel in channels for reading in channel]
    if not readings:
        raise source.error("it has no readings, or its label is missing.", line)
    times, is_utc = to_timestamps(source, [time for time, _ in readings], line)
    distinct, places = np.unique(times, return_inverse=True)
    rows = np.repeat(np.arange(len(channels)), list(map(len, channels)))
    if len(np.unique(rows * len(distinct) + places)) < len(readings):
        raise source.error("a channel has two readings at one time.", line)
    samples = np.full((len(channels), len(distinct)), np.nan)
    samples[rows, places] = to_samples(source, [value for _, value in readings], line)
    return samples, distinct, is_utc


def read_ts(source: Source) -> Iterator[Series]:
    header, lines = split_header(source)
    tags = tags_of(header)
    is_timed = tags.get("@timestamps") == "true"
    has_labels = "true" in (tags.get("@classlabel"), tags.get("@targetlabel"))
    source.say(
        "key: the number of the series; values: all its channels"
        + "; time: the first of each pair" * is_timed
        + "; label: its last field" * has_labels
    )
    for count, (number, line) in enumerate(lines, 1):
        fields = COLON_BETWEEN_READINGS.split(line) if is_timed else line.split(":")
        label = fields.pop().strip() if has_labels else None
        if "," in (label or "") or not fields:
            raise source.error("its label is missing.", number)
        times, is_utc = None, False
        if is_timed:
            samples, times, is_utc = timed_channels(source, fields, number)
        else:
            channels = [to_samples(source, field.split(","), number) for field in fields]
            if len(set(map(len, channels))) != 1:
                raise source.error(
                    "its channels differ in length. Fill the shorter ones with ?.", number
                )
            samples = np.array(channels)
        yield Series(
            source.numbered(count),
            without_extra_axis(samples),
            label=label,
            times=times,
            is_utc=is_utc,
            line=number,
        )


def rate_of(frequency: str) -> float | None:
    if frequency in STEPS or re.fullmatch(r"[1-9]\d*_(second|minute|hour|day)s?", frequency):
        return 1 / pd.Timedelta(STEPS.get(frequency, frequency.replace("_", " "))).total_seconds()
    return None


def start_of(source: Source, text: str, line: int) -> datetime:
    try:
        return datetime.strptime(text, "%Y-%m-%d %H-%M-%S")
    except ValueError:
        raise source.error(
            f"{text[:40]!r} is not a time such as 2024-01-31 23-30-00.", line
        ) from None


def read_tsf(source: Source) -> Iterator[Series]:
    """Each line has the attributes of a series, and then its values, with colons between them."""
    header, lines = split_header(source)
    declared = [words for _, line in header if (words := line.split())[0].lower() == "@attribute"]
    names, kinds = [words[1] for words in declared], [words[-1].lower() for words in declared]

    def role(option: str, kind: str | None) -> int | None:
        wanted: Any = source.options.get(option)
        if wanted is not None:
            return source.find(wanted, names)[0]
        return kinds.index(kind) if kind in kinds else None

    roles = {
        "key": role("key_column", "string"),
        "start": role("time_column", "date"),
        "label": role("label_column", None),
    }
    parts = [f"{name}: {names[at]!r}" for name, at in roles.items() if at is not None]
    if unused := [at for at in range(len(names)) if at not in roles.values()]:
        parts.append(f"left out: {listed(names, unused)}")
    source.say("; ".join(["values: the last field", *parts]))
    rate = rate_of(tags_of(header).get("@frequency", ""))
    for count, (number, line) in enumerate(lines, 1):
        *fields, values = line.split(":")
        if len(fields) != len(names):
            raise source.error(
                f"it has {len(fields)} attributes before its values, not {len(names)}.", number
            )
        key, start, label = (None if at is None else fields[at].strip() for at in roles.values())
        if key == "":
            raise source.error("the key is missing.", number)
        yield Series(
            source.numbered(count) if key is None else as_key(key),
            to_samples(source, values.split(","), number),
            rate,
            None if start is None else start_of(source, start, number),
            label=label,
            line=number,
        )
