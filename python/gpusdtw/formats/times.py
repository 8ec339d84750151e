"""Times from text. A cell shows their spelling, and pandas reads all that are spelled so."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpusdtw.formats.base import Source
from gpusdtw.formats.cells import BadCell, match_time, tidy

# The directives of a date's three numbers.
DATE_ORDERS = {"day-first": "dmY", "month-first": "mdY", "year-first": "Ymd"}

# The date that a time of day is given.
NO_DATE = np.datetime64("1900-01-01")


def three_numbers(cells: Iterable[str]) -> Iterable[tuple[str, ...]]:
    """Of the dates that do not show which is the day."""
    matches = filter(None, map(match_time, map(tidy, cells)))
    return (it.group("first", "other", "Y") for it in matches if "first" in it.re.groupindex)


def find_date_order(source: Source, first: str, dates: Callable[[], Iterable[str]]) -> str | None:
    order = source.word("date_order", *DATE_ORDERS)
    if order or source.options.get("time_format") or not any(three_numbers([first])):
        return order
    telling = next((a for a, b, _ in three_numbers(dates()) if max(int(a), int(b)) > 12), None)
    order = telling and ("day-first" if int(telling) > 12 else "month-first")

    # In 24-01-13 and 24-01-14, the last of three short numbers changes most often.
    short = itertools.takewhile(lambda date: len(date[2]) == 2, three_numbers(dates()))
    days = [date for date, _ in itertools.islice(itertools.groupby(short), 20)]
    runs = [len(list(itertools.groupby(field))) for field in zip(*days, strict=True)]
    if order is None or (order == "day-first" and runs and runs[2] > max(runs[:2])):
        choices = "--date-order year-first, " * bool(runs) + "--date-order day-first or month-first"
        raise source.error(f"no date tells which number of {first!r} is the day. Pass {choices}.")
    return order


def spelling_of(cell: str, order: str | None) -> tuple[str, int]:
    """A format for strptime, and the seconds to add for the parts that it has no directive for."""
    match = match_time(cell)
    if match is None or ("first" in match.re.groupindex and order is None):
        return "%Y-%m-%d", 0
    names = dict(zip(("first", "other", "Y"), DATE_ORDERS[order or "day-first"], strict=True))
    parts = {name: text for name, text in match.groupdict().items() if text}
    spelling, end, shift = "", 0, 0
    for name, text in parts.items():
        letter = names.get(name, name) if "first" in parts else name
        directive = "%" + letter
        if (letter == "Y" and len(text) == 2) or (letter in "ab" and len(text) > 3):
            directive = directive.swapcase()
        elif letter == "H" and "p" in parts:
            directive = "%I"
        elif (letter, text) in (("H", "24"), ("S", "60")):
            directive, shift = text, shift + (86400 if letter == "H" else 60)
        elif letter == "z" and (len(text) == 3 or text == "z"):
            directive, shift = text, shift - (0 if text.isalpha() else 3600 * int(text))
        spelling, end = spelling + cell[end : match.start(name)] + directive, match.end(name)
    return spelling + cell[end:], shift


def at_resolution(times: NDArray[Any]) -> NDArray[Any]:
    """In microseconds, unless that would round one."""
    coarse = times.astype("datetime64[us]")
    return times if (coarse < times).any() else coarse


def read_as(cells: NDArray[Any], spelling: str) -> NDArray[Any]:
    """In UTC if they have a zone, and NaT where they are spelled otherwise."""
    parsed = pd.to_datetime(cells, format=spelling, errors="coerce", utc=True, cache=False)
    times = parsed.tz_localize(None).to_numpy()
    if np.isnat(times[0]) and "%z" not in spelling:  # pandas 2 holds only the years 1678 to 2261
        times = times.astype("datetime64[us]")
        with contextlib.suppress(ValueError):
            for at, cell in enumerate(cells):
                times[at] = datetime.strptime(cell, spelling)
    return at_resolution(times)


def to_times(
    cells: Sequence[str], order: str | None, given: str | None = None
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The times, and which of them have a zone, and so are in UTC. `given` is --time-format."""
    times, zoned = np.zeros(len(cells), "datetime64[us]"), np.zeros(len(cells), bool)
    texts, left, is_tidy = np.array(cells, object), np.arange(len(cells)), False
    texts[(texts == "now") | (texts == "today")] = "?"  # pandas would look at the clock
    while len(left):
        first = texts[left[0]]
        spelling, shift = (given, 0) if given else spelling_of(first, order)
        read = read_as(texts[left], spelling)
        if np.isnat(read[0]) and is_tidy:
            problem = f"{cells[left[0]].strip()[:40]!r} is not a time like those around it."
            advice = "Spell it as in --time-format '%d.%m.%Y %H:%M', or check --date-order"
            raise BadCell(int(left[0]), f"{problem} {advice}, --header and --footer.")
        if np.isnat(read[0]):
            texts[left] = [re.sub(r"(?i)(?<=sep)t(?!e)", "", tidy(cell)) for cell in texts[left]]
            is_tidy = True
            continue
        match = None if given else match_time(first)
        times = times.astype(np.result_type(times, read), copy=False)
        times[left] = read + np.timedelta64(shift, "s")
        zoned[left] = bool(match["z"]) if match else "%z" in spelling.lower()
        left = left[np.isnat(read)]
    return times, zoned
