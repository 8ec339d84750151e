"""From the rows of a table that has one sample in each, to series."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpusdtw.arrays import Samples
from gpusdtw.formats.base import Key, Series, Source, as_key, without_extra_axis
from gpusdtw.formats.cells import tidy
from gpusdtw.formats.layout import Head, Plan


@dataclass
class Readings:
    """Some consecutive rows."""

    lines: Sequence[int]
    values: Samples  # [channel][row]
    keys: Sequence[object] | None = None
    labels: Sequence[object] | None = None
    times: NDArray[Any] | None = None
    is_utc: bool = False


def to_series(
    source: Source, head: Head, plan: Plan, chunks: Iterable[Readings]
) -> Iterator[Series]:
    names, units = zip(*map(head.channel, plan.values), strict=True)
    if plan.is_time_guessed and plan.key is None:
        chunks = with_advancing_times(source, chunks)
    pieces: Iterator[Series] = (
        replace(piece, channels=names if any(names) else None, units=units if any(units) else None)
        for chunk in chunks
        for piece in split_by_key(source, chunk)
    )
    pieces = with_distinct_keys(source, pieces)
    if source.in_pieces:
        yield from pieces
        return

    by_key: dict[Key, list[Series]] = {}
    lengths: Counter[Key] = Counter()
    for piece in pieces:
        by_key.setdefault(piece.key, []).append(piece)
        lengths[piece.key] += piece.samples.shape[-1]
        source.check_size(len(names), lengths[piece.key])
    doubts: Counter[str] = Counter()
    for key in list(by_key):
        yield in_time_order(joined(source, by_key.pop(key)), doubts)
    for doubt, count in doubts.items():
        if count:
            source.warn(doubt.format(count))


def with_distinct_keys(source: Source, pieces: Iterator[Series]) -> Iterator[Series]:
    """Warns, once, if a key seems to have been typed in two ways."""
    spellings: dict[str, Key] = {}
    for piece in pieces:
        yield piece
        plain = tidy(str(piece.key)).casefold().rstrip(".")
        if spellings.setdefault(plain, piece.key) != piece.key:
            source.warn(
                f"the keys {spellings[plain]!r} and {piece.key!r} are loaded as different series."
            )
            yield from pieces


def with_advancing_times(source: Source, chunks: Iterable[Readings]) -> Iterator[Readings]:
    """A first column that was only taken for times because it rises must go on doing so."""
    last, first_line, stalls, rows = -np.inf, None, 0, 0
    for chunk in chunks:
        assert chunk.times is not None
        stalled = np.flatnonzero(np.append(chunk.times[0] <= last, np.diff(chunk.times) <= 0))
        if first_line is None and len(stalled):
            first_line = chunk.lines[stalled[0]]
        last, stalls, rows = chunk.times[-1], stalls + len(stalled), rows + len(chunk.times)
        yield chunk
    if stalls > rows // 100:
        raise source.error(
            f"the time does not advance, and nor do {stalls - 1} others. To sort the rows by their "
            "first column, pass --layout times. If it holds no times, choose the values with --column.",
            first_line,
        )


def split_by_key(source: Source, chunk: Readings) -> Iterator[Series]:
    if chunk.times is not None and not (is_known := np.isfinite(chunk.times)).all():
        raise source.error("the time is missing.", chunk.lines[int(np.argmin(is_known))])
    groups: Iterable[tuple[object, Any]] = [(source.key, slice(None))]
    if chunk.keys is not None:
        codes, keys = pd.factorize(np.asarray(chunk.keys, object))
        if codes.min() < 0:
            raise source.error("the key is missing.", chunk.lines[int(codes.argmin())])
        ends = np.bincount(codes).cumsum()
        groups = zip(keys, np.split(np.argsort(codes, kind="stable"), ends[:-1]), strict=True)
    labels = None if chunk.labels is None else np.asarray(chunk.labels, object)
    for key, rows in groups:
        yield Series(
            as_key(key),
            without_extra_axis(chunk.values[:, rows]),
            label=None if labels is None else one_label(source, key, labels[rows]),
            times=None if chunk.times is None else chunk.times[rows],
            is_utc=chunk.is_utc,
        )


def one_label(source: Source, key: object, labels: Iterable[object]) -> str | None:
    distinct = {str(as_key(label)) for label in set(labels) if not pd.isna([label]).all()}
    if len(distinct) > 1:
        raise source.error(
            f"the series {key!r} has several labels: {', '.join(sorted(distinct)[:5])}."
        )
    return distinct.pop() if distinct else None


def joined(source: Source, pieces: list[Series]) -> Series:
    times = [piece.times for piece in pieces if piece.times is not None]
    return replace(
        pieces[0],
        samples=np.concatenate([piece.samples for piece in pieces], axis=-1),
        label=one_label(source, pieces[0].key, (piece.label for piece in pieces)),
        times=np.concatenate(times) if times else None,
        is_utc=any(piece.is_utc for piece in pieces),
    )


def in_time_order(series: Series, doubts: Counter[str]) -> Series:
    """Also finds the start and the rate, and counts what an array cannot show of the times."""
    if series.times is None:
        return series
    if (series.times[1:] < series.times[:-1]).any():
        order = np.argsort(series.times, kind="stable")
        series.times, series.samples = series.times[order], series.samples[..., order]
        doubts["the readings of {} series were out of order, and have been sorted by time."] += 1
    steps = np.diff(series.times).astype(np.float64)
    usual = float(np.median(steps)) if len(steps) else 0.0
    doubts[
        "{} readings have the time of the one before. They keep their order. "
        "If a column tells several series apart, name it with --key-column."
    ] += int((steps == 0).sum())
    doubts[
        "{} steps in time are over 1.5 times the usual one, which an array does not show. "
        "To keep each reading's time, pass --one-per-row."
    ] += int((steps > 1.5 * usual).sum())
    if series.times.dtype.kind == "M":
        series.started_at = series.times[0].item().replace(tzinfo=UTC if series.is_utc else None)
        if usual > 0 and np.ptp(steps) <= usual / 100:
            series.rate = 1e6 / float(steps.mean())
    return series
