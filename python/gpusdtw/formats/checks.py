"""What must be true of any series, whatever it was read from. All pass through `checked`."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpusdtw.errors import InputError
from gpusdtw.formats.base import Series, Source, listed
from gpusdtw.formats.cells import decimal_marks, to_numbers
from gpusdtw.formats.recordings import unit_factor

# Any source takes these.
CHECK_OPTIONS = ("missing", "time_zone", "repeated_times", "empty_series")


def checked(source: Source, series: Iterable[Series], is_read: bool = True) -> Iterator[Series]:
    """Puts each series in order of time, or refuses it. Unless `is_read`, the caller made them."""
    zone, empty = zone_of(source), source.word("empty_series", "skip", "keep")
    repeats = source.word("repeated_times", "first", "last", "mean", "keep")
    counts: Counter[str] = Counter()
    marks = [to_numbers([it], mark[0])[0] for it in source.missing if (mark := decimal_marks(it))]
    for one in series:
        if marks:
            is_gap = np.isin(one.samples, [*marks, *np.array(marks, np.float32)])
            one = replace(one, samples=np.where(is_gap, np.nan, one.samples))
        if zone is not None:
            one = in_zone(source, one, zone)
        if one.times is not None:
            one = in_time_order(source, one, repeats, counts)
            one = with_start_and_rate(one) if is_read else one
        is_looked_at = is_read or empty == "skip" or one.samples.ndim > 1
        if is_looked_at and not has_a_sample(source, one, counts):
            if empty == "skip":
                counts["series with no sample, left out"] += 1
                continue
            if empty is None and is_read:
                raise source.error(
                    f"the series {one.key!r} has no sample that can be searched. Check --column, "
                    "or pass --empty-series skip or --empty-series keep.",
                    one.line,
                )
        yield one
    if shuffled := counts.pop("shuffled", 0):
        source.warn(
            f"the readings of {shuffled} series were out of order, and have been sorted by time."
        )
    if (dead := counts.pop("dead", 0)) > 1:
        source.warn(f"{dead - 1} more series have a channel that is all gaps.")
    if counts:
        source.say("; ".join(f"{what}: {count:,}" for what, count in counts.items()))


def has_a_sample(source: Source, one: Series, counts: Counter[str]) -> bool:
    """Also warns of a channel that is all gaps, since one gap hides the other channels' samples.

    In a call that is left to the server, which knows the weights and the step.
    """
    samples = one.samples
    if samples.size == 0:
        return False
    if math.isfinite(samples[0] if samples.ndim == 1 else samples[:, 0].sum()):
        return True
    is_present = np.isfinite(np.atleast_2d(samples))
    dead = np.flatnonzero(~is_present.any(axis=1)).tolist()
    if source.is_for_call:
        return len(dead) < len(is_present)
    if 0 < len(dead) < len(is_present):
        counts["dead"] += 1
        if counts["dead"] == 1:
            weights = ",".join("0" if at in dead else "1" for at in range(len(is_present)))
            source.warn(
                f"channel {listed(one.channels or [None] * len(is_present), dead)} of the series "
                f"{one.key!r} is all gaps, so a search finds nothing there unless it has "
                f"weights => '{{{weights}}}'. Or choose the other channels with --column.",
                one.line,
            )
    elif not dead and not is_present.all(axis=0).any():
        source.warn(
            f"the channels of the series {one.key!r} never have a sample at one time, so a search "
            "finds nothing there unless it has weights or a step.",
            one.line,
        )
    return len(dead) < len(is_present)


def zone_named(name: str) -> tzinfo:
    if name.upper() in ("UTC", "Z"):
        return UTC
    try:
        if re.fullmatch(r"[-+]\d\d:?\d\d", name):
            return datetime.strptime(name, "%z").tzinfo or UTC
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"unknown time zone {name!r}. Pass --time-zone with a name such as Europe/Paris or "
            "UTC, or an offset such as +05:30."
        ) from None


def zone_of(source: Source) -> tzinfo | None:
    zone = source.options.get("time_zone")
    return zone if zone is None or isinstance(zone, tzinfo) else zone_named(zone)


def to_utc(
    source: Source, local: NDArray[Any], zone: tzinfo, lines: NDArray[Any] | None
) -> NDArray[Any]:
    """In the hour that the clocks show twice, a time is the earlier one until the times step back.

    Rows that were sorted by their local times come in pairs, of which the first is the earlier.
    """
    index = pd.DatetimeIndex(local)
    either = [
        index.tz_localize(zone, np.full(len(local), is_summer), "NaT").tz_convert(None).to_numpy()
        for is_summer in (True, False)
    ]
    utc, later = np.minimum(*either), np.maximum(*either)
    if (is_skipped := np.isnat(utc)).any():
        at = int(is_skipped.argmax())
        raise source.error(
            f"the clocks of {zone} never showed {index[at]}. Check --time-zone. For a clock that "
            "is never changed, give its offset, as in --time-zone +01:00.",
            None if lines is None else int(lines[at]),
        )
    twice = np.flatnonzero(utc != later)[:: -1 if local[0] > local[-1] else 1]
    for before, at, after in itertools.zip_longest(twice[:-1], twice[1:], twice[2:]):
        is_first_of_pair = after is not None and local[before] != local[at] == local[after]
        if utc[at] <= utc[before] < later[at] and not is_first_of_pair:
            utc[at] = later[at]
    return np.asarray(utc, local.dtype)


def in_zone(source: Source, one: Series, zone: tzinfo) -> Series:
    """Gives the zone to the times that have none."""
    if isinstance(one.started_at, datetime) and one.started_at.tzinfo is None:
        one = replace(one, started_at=one.started_at.replace(tzinfo=zone))
    if one.times is not None and len(one.times) and one.times.dtype.kind == "M" and not one.is_utc:
        one = replace(one, times=to_utc(source, one.times, zone, one.lines), is_utc=True)
    return one


def shown(time: Any) -> str:
    return str(pd.Timestamp(time) if isinstance(time, np.datetime64) else time)


def advice_on_repeats(one: Series) -> str:
    is_local = one.times is not None and one.times.dtype.kind == "M" and not one.is_utc
    return (
        "If the clocks were put back, name their zone with --time-zone. "
        * is_local
        + "If the time has several columns, pass --time-column for each. Or choose among the "
        "readings of one time with --repeated-times first, last or mean. To keep them all in the "
        "order of the file, pass --repeated-times keep --as-arrays."
    )


def in_time_order(source: Source, one: Series, repeats: str | None, counts: Counter[str]) -> Series:
    assert one.times is not None
    times, samples, lines = one.times, one.samples, one.lines
    if len(times) != samples.shape[-1] or not np.isfinite(times).all():
        raise source.error(f"the series {one.key!r} does not have a time for each sample.")
    if (times[1:] < times[:-1]).any():
        counts[
            "shuffled"
            if (times[1:] > times[:-1]).any()
            else "series reversed, which had the newest first"
        ] += 1
        order = np.argsort(times, kind="stable")
        times, samples, lines = (
            times[order],
            samples[..., order],
            None if lines is None else lines[order],
        )
    is_repeat = times[1:] == times[:-1]
    if (count := int(is_repeat.sum())) and repeats is None:
        at = int(is_repeat.argmax())
        other = "another reading" if lines is None else f"{source.line_word} {lines[at]}"
        raise source.error(
            f"the time {shown(times[at])} is also that of {other}, and the series {one.key!r} has "
            f"{count:,} such repeat{'s' * (count > 1)}. If a column tells several series apart, "
            f"name it with --key-column. {advice_on_repeats(one)}",
            None if lines is None else int(lines[at + 1]),
        )
    if count and repeats != "keep":
        groups = pd.DataFrame(samples.T).groupby(np.append(0, np.cumsum(~is_repeat)))
        samples = groups.agg(repeats).to_numpy().T.reshape(*samples.shape[:-1], -1)
        times = times[np.append(True, ~is_repeat)]
        counts["readings merged into another of their time"] += count
    return replace(one, times=times, samples=samples, lines=None)


def with_start_and_rate(one: Series) -> Series:
    if one.times is not None and one.times.dtype.kind == "M" and len(one.times):
        start = one.times[0].astype("datetime64[us]").item()
        one.started_at = start.replace(tzinfo=UTC if one.is_utc else None)
        steps = np.diff(one.times) / np.timedelta64(1, "s")
        if len(steps) and 0 <= np.ptp(steps) <= steps.mean() / 100 > 0:
            one.rate = 1 / float(steps.mean())
    return one


def is_even(times: NDArray[Any]) -> bool:
    """Whether positions can stand for these times, as they can for months or for rounded times."""
    if len(times) < 2:
        return True
    elapsed = (times - times[0]).astype(np.float64)
    steps = np.diff(elapsed)
    elapsed -= np.linspace(0, elapsed[-1], len(elapsed))
    return bool(
        0 < steps.max() <= 1.501 * steps.min() and np.abs(elapsed).max() <= steps.mean() / 2
    )


def in_one_unit(
    series: Iterable[Series], known: dict[str, Sequence[str | None]]
) -> Iterator[Series]:
    """For series that continue those of their key. `known` has the units so far, by its text."""
    for one in series:
        if one.units:
            for old, new in zip(known.setdefault(str(one.key), one.units), one.units, strict=False):
                if old and new and unit_factor(old, new) != 1:
                    raise InputError(
                        f"the series {one.key!r} is in {old}, and cannot go on in {new}. Convert "
                        "these samples, or load them under another --key."
                    )
        yield one
