"""Recordings of several channels: WFDB, EDF, BDF, WAV and FLAC."""

import re
import warnings
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from gpusdtw.extras import require
from gpusdtw.formats.base import Key, Series, Source, listed, without_extra_axis


def by_rate(
    source: Source, names: Sequence[str | None], rates: Sequence[float]
) -> Iterator[tuple[Key, float, list[int]]]:
    """The key, the rate and the channels of each row."""
    groups: dict[float, list[int]] = {}
    for at in source.chosen(names) or range(len(names)):
        groups.setdefault(rates[at], []).append(at)
    if not groups:
        raise source.error("it has no signals.")
    rows = (f"{listed(names, channels)} at {rate:.10g} Hz" for rate, channels in groups.items())
    source.say(
        f"key: the name of the file{' and the rate' * (len(groups) > 1)}; channels: {'; '.join(rows)}"
    )
    for rate, channels in groups.items():
        yield source.key if len(groups) == 1 else f"{source.key}:{rate:.10g}Hz", rate, channels


def read_wfdb(source: Source) -> Iterator[Series]:
    wfdb = require("wfdb", "wfdb")
    name = str(source.path.absolute().with_suffix(""))
    header = wfdb.rdheader(name, rd_segments=True)

    # The first segment of a record that has several describes the signals of them all.
    signals = next(filter(None, getattr(header, "segments", [header])))
    names = signals.sig_name or [None] * header.n_sig
    rates = [header.fs * count for count in signals.samps_per_frame or ()]
    for key, rate, channels in by_rate(source, names, rates):
        source.check_size(len(channels), round((header.sig_len or 0) * rate / header.fs))
        record = wfdb.rdrecord(name, channels=channels, smooth_frames=False)
        samples = without_extra_axis(np.array(record.e_p_signal))
        yield Series(key, samples, rate, header.base_datetime, record.units, record.sig_name)


def read_edf(source: Source) -> Iterator[Series]:
    edfio = require("edfio", "edf")
    with open(source.path, "rb") as file:
        read = edfio.read_bdf if file.read(1) == b"\xff" else edfio.read_edf

    # edfio warns of a file that is cut off, but does not name it.
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as doubts:
        edf = read(source.path, header_encoding=source.options.get("encoding") or "latin-1")
    for doubt in doubts:
        source.warn(str(doubt.message))
    try:
        start = edf.startdatetime
    except ValueError:  # it has been anonymized
        start = None
    signals = edf.signals
    names = [signal.label for signal in signals]
    for key, rate, channels in by_rate(
        source, names, [signal.sampling_frequency for signal in signals]
    ):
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


def read_audio(source: Source) -> Iterator[Series]:
    """Full scale is 1."""
    with require("soundfile", "audio").SoundFile(source.path) as file:
        ((key, rate, channels),) = by_rate(
            source, [None] * file.channels, [file.samplerate] * file.channels
        )
        source.check_size(len(channels), file.frames)
        if re.search(r"^data : \d+ \(should be \d+\)", file.extra_info, re.M):
            source.warn("the file is shorter than its header says, so it may have been cut off.")
        dtype = "float64" if file.subtype in ("PCM_32", "DOUBLE") else "float32"
        samples = np.empty((len(channels), file.frames), dtype)
        for first in range(0, file.frames, 1 << 16):
            samples[:, first : first + (1 << 16)] = file.read(1 << 16, dtype, always_2d=True).T[
                channels
            ]
    yield Series(key, without_extra_axis(samples), rate)
