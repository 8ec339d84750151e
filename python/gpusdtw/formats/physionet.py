"""WFDB records. One that has segments is joined here, because wfdb would ignore their units."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpusdtw.arrays import Samples
from gpusdtw.extras import require
from gpusdtw.formats.base import Series, Source, without_extra_axis
from gpusdtw.formats.recordings import by_rate, header_encoding, unit_factor

GAP_SEGMENT = "~"
CALIBRATION = re.compile(r"(?P<gain>[^(/]*)(\((?P<baseline>-?\d+)\))?(/(?P<unit>.*))?")


def header_lines(text: str) -> list[str]:
    """The record's line, and then one for each signal or segment."""
    lines = (line.strip() for line in text.removeprefix("\ufeff").split("\n"))
    return [line for line in lines if line and not line.startswith("#")]


def files_of(header: Path) -> list[Path]:
    """Those that it names: the headers of its segments, or the files of its samples."""
    lines = header_lines(header.read_text(errors="replace")) if header.is_file() else []
    names = [line.split()[0] for line in lines]
    suffix = ".hea" if names and "/" in names[0] else ""
    return [header.parent / f"{name}{suffix}" for name in names[1:]]


def wfdb_header(path: Path) -> Path:
    """The header of the record that the path names, or that it holds samples of; or else the path."""
    headers = []
    if not path.exists():
        headers = [Path(f"{path}.hea")]
    elif path.suffix.lower() in (".dat", ".mat"):
        headers = [
            path.with_name(f"{stem}.hea") for stem in (path.stem, path.stem.rpartition("_")[0])
        ]
        if path.suffix.lower() == ".mat":
            headers = [header for header in headers if path in files_of(header)]
    return next((header for header in headers if header.is_file()), path)


def each_record_once(items: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    """Of keys and data, leaves out the other files of a WFDB record, and those of its segments."""

    def header_of(data: object) -> Path | None:
        path = wfdb_header(Path(data)) if isinstance(data, str | os.PathLike) else None
        return Path(os.path.abspath(path)) if path and path.suffix == ".hea" else None

    items = iter(items)
    for item in items:
        if header_of(item[1]) is None:
            yield item
            continue

        # A segment may come before its record.
        rest = [(header_of(later[1]), later) for later in (item, *items)]
        covered = {file for header, _ in rest if header for file in files_of(header)}
        for header, later in rest:
            if header not in covered:
                yield later
            if header:
                covered.add(header)


def read_header(source: Source, path: Path) -> Any:
    """wfdb drops what is not ASCII, and misreads the rest of a line after a unit such as a.u."""
    content = path.read_bytes()
    lines = header_lines(content.decode(header_encoding(source, content)))
    header = require("wfdb", "wfdb").rdheader(str(path.absolute().with_suffix("")))
    header.record_name = path.stem
    if hasattr(header, "seg_name"):
        return header
    if len(lines) - 1 != header.n_sig:
        raise source.error(
            f"{path.name} has {header.n_sig} signals, but describes {len(lines) - 1}."
        )
    for at, line in enumerate(lines[1:]):
        fields = dict(enumerate(line.split(None, 8)))
        calibration = CALIBRATION.fullmatch(fields.get(2, ""))
        if calibration is None:
            raise source.error(
                f"{fields[2]!r} in {path.name} is not a gain, a baseline and a unit."
            )
        header.adc_gain[at] = float(calibration["gain"] or 0) or header.adc_gain[at]
        header.baseline[at] = int(calibration["baseline"] or fields.get(4, 0))
        header.units[at] = calibration["unit"] or header.units[at]
        header.sig_name[at] = fields.get(8)
    return header


def read_signals(source: Source, header: Any, channels: list[int]) -> list[Samples]:
    """Of a record or a segment, in physical units."""
    record = require("wfdb", "wfdb").rdrecord(
        str(source.path.absolute().with_name(header.record_name)),
        channels=channels,
        physical=False,
        smooth_frames=False,
    )
    record.adc_gain = [header.adc_gain[at] for at in channels]
    record.baseline = [header.baseline[at] for at in channels]
    record.dac(expanded=True, inplace=True)
    return list(record.e_p_signal)


def numbered(names: Sequence[str | None]) -> list[tuple[str | None, int]]:
    """Signals that share a name are told apart by their order."""
    seen: Counter[str | None] = Counter()
    pairs = []
    for name in names:
        pairs.append((name, seen[name]))
        seen[name] += 1
    return pairs


class Segments:
    def __init__(self, source: Source, record: Any) -> None:
        self.source, self.record = source, record
        self.parts = []  # the first frame and the header of each that has samples
        self.layout: Any = None  # the first header, which lists the record's signals
        self.length = 0
        for name, length in zip(record.seg_name, record.seg_len, strict=True):
            if name != GAP_SEGMENT:
                header = read_header(source, source.path.with_name(f"{name}.hea"))
                self.layout = self.layout or header
                if length > 0:
                    self.check(header, length)
                    self.parts.append((self.length, header))
            self.length += length
        if not self.parts:
            raise source.error("none of its segments has a sample.")

    def check(self, header: Any, length: int) -> None:
        counts = dict(zip(numbered(self.layout.sig_name), self.layout.samps_per_frame, strict=True))
        problems = []
        if header.sig_len != length:
            problems.append(f"has {header.sig_len} frames, and not {length}")
        for signal, count in zip(numbered(header.sig_name), header.samps_per_frame, strict=True):
            if signal not in counts:
                problems.append(f"has the signal {signal[0]!r}, which the record lacks")
            elif header.fs * count != self.record.fs * counts[signal]:
                problems.append(f"has another rate for {signal[0]!r}")
        if problems:
            raise self.source.error(
                f"its segment {header.record_name} {problems[0]}. Correct the headers, "
                "or load the segments without this file."
            )

    def joined(self, channels: list[int]) -> tuple[Samples, list[str | None]]:
        """Each channel takes the unit of the first segment that has it."""
        count, signals = self.layout.samps_per_frame[channels[0]], numbered(self.layout.sig_name)
        samples = np.full((len(channels), self.length * count), np.nan)
        units: dict[int, str] = {}
        for first, header in self.parts:
            places = {signal: at for at, signal in enumerate(numbered(header.sig_name))}
            rows = {
                row: places[signals[at]] for row, at in enumerate(channels) if signals[at] in places
            }
            read = read_signals(self.source, header, list(rows.values())) if rows else []
            for (row, at), values in zip(rows.items(), read, strict=True):
                factor = unit_factor(header.units[at], units.setdefault(row, header.units[at]))
                if factor is None:
                    raise self.source.error(
                        f"channel {header.sig_name[at]!r} is in {units[row]}, but in segment "
                        f"{header.record_name} it is in {header.units[at]}. Choose the other channels "
                        "with --column, or load the segments without this file."
                    )
                samples[row, first * count :][: len(values)] = values * factor
        return samples, [units.get(row) for row in range(len(channels))]


def read_wfdb(source: Source) -> Iterator[Series]:
    record = read_header(source, source.path)
    segments = Segments(source, record) if hasattr(record, "seg_name") else None
    signals = segments.layout if segments else record
    length = segments.length if segments else record.sig_len
    if not segments and record.file_name and set(record.file_name) == {GAP_SEGMENT}:
        raise source.error(
            "it is the layout of a record with segments, and has no samples. Name that record's header."
        )
    if segments:
        say = source.say
        source = replace(source, say=lambda note: say(f"{note}; its segments are joined"))
    names = signals.sig_name or []
    rates = [record.fs * count for count in signals.samps_per_frame or ()]
    for key, rate, channels in by_rate(source, names, rates):
        source.check_size(len(channels), round((length or 0) * rate / record.fs))
        if segments:
            samples, units = segments.joined(channels)
        else:
            samples = np.array(read_signals(source, record, channels))
            units = [record.units[at] for at in channels]
        chosen = [names[at] for at in channels]
        yield Series(key, without_extra_axis(samples), rate, record.base_datetime, units, chosen)
