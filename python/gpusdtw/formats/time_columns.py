"""Which columns of a table of readings make up its times. docs/loading.md states the rules."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gpusdtw.formats.base import Source, listed
from gpusdtw.formats.cells import DIGITS, MONTH_NAME

if TYPE_CHECKING:
    from gpusdtw.formats.layout import Head, Plan

TIME_NAME = re.compile(
    r"(elapsed[ _]?|date[ _]?|unix[ _]?)?time([ _]?stamp)?([ _].*)?|date|t|ts|at|epoch|seconds|year",
    re.I,
)
SPAN_NAME = re.compile(r"(hour|minute|second|day|week|month)s?", re.I)
YEAR, MONTH, DAY, HOUR, MINUTE, SECOND = (
    re.compile(names, re.I)
    for names in "year|yr|yy|yyyy month|mon|mo|mm day|dy|dd hour|hr|hh minute|min|mn|mm second|sec|ss".split()  # noqa: SIM905
)

# Text with a time of day in it, a year at either end, or a date at its start.
TIMELIKE = re.compile(
    r"\d:\d\d|^(19|20)\d\d\D|\b(19|20)\d\d$|^\d\d?[-/. ]+(\d\d?|[^\W\d]+)[-/. ]+\d\d(\d\d)?\b(?!\.\d)"
    rf"|^(\d\d?\W?)?{MONTH_NAME}(\W?\d\d?\b|(?<=\d\W...)$)",
    re.I,
)
EPOCH = re.compile(r"1\d{9}(\d{3}){0,3}(\.\d*)?")  # from 2001 to 2033, in s, ms, us or ns
AFTER_MIDNIGHT = re.compile(r"[1-9]0?:|:0?[1-9]|\d{8}\D?0*[1-9]")

# The years 1968 to 2077, as a spreadsheet counts its days.
SPREADSHEET_DAYS = (25_000, 65_000)


def looks_like_times(head: "Head", at: int) -> bool:
    pattern = TIMELIKE if head.named(TIME_NAME, [at]) is None else re.compile(r"\d")
    distinct = set(head.cells(at))
    return 2 * sum(bool(pattern.search(cell)) for cell in distinct) > len(distinct) > 1


def are_dates(head: "Head", at: int) -> bool:
    """Whether a column's digits spell dates, as 20240131 does. Six need a name that says so."""
    least = 6 if re.search("date|month", head.names[at] or "", re.I) else 8
    cells = [cell.removesuffix(".0") for cell in head.cells(at) if cell[:1].isdigit()]
    fits = (len(cell) >= least and DIGITS.fullmatch(cell) for cell in cells)
    return 2 * len(cells) > head.rows and all(fits)


def find_time(source: Source, head: "Head", plan: "Plan", is_expected: bool) -> int | None:
    free = plan.unused(head)
    numbers, clocks = head.of_kind("number", free), head.of_kind("clock", free)
    unread = [at for at in head.of_kind("text", free) if looks_like_times(head, at)]
    spare = numbers if len(numbers) + len(plan.values) > 1 else []  # one must be the values
    last = None if plan.values or head.named(TIME_NAME, numbers[-1:]) is not None else numbers[-1:]
    if times := (
        head.of_kind("time", free)
        or (unread if source.options.get("time_format") else [])
        or [
            at
            for at in (*head.of_kind("text", free), *spare)
            if [at] != last and are_dates(head, at)
        ]
    ):
        return next((at for at in times if head.named(TIME_NAME, [at]) is not None), times[0])
    named, year = head.named(TIME_NAME, spare), head.named(YEAR, spare)
    has_parts = year is not None and head.named(MONTH, free) is not None
    if has_parts and (named is None or head.repeats(named)):
        return year
    are_durations = spare[1:] == [named] and head.rises(spare[0]) and not head.rises(spare[1])
    if named is not None and not are_durations:
        return named
    if unread and (numbers or plan.values):
        raise source.error(
            f"column {listed(head.names, unread[:1])} looks like times, but {head.cells(unread[0])[0]!r} "
            "cannot be read as one. Give their spelling as in --time-format '%d.%m.%Y %H:%M'. To "
            "keep the order of the rows and leave it out, pass --layout values."
        )
    if not (clocks or spare):
        return None
    first = (clocks or spare)[0]
    if plan.values:
        is_epoch = all(map(EPOCH.fullmatch, head.cells(first)))
        may_be = is_epoch or head.named(SPAN_NAME, [first]) is not None
    else:
        may_be = not head.counts(first) if head.is_index(first) else len(numbers) == 2
    if (
        may_be
        and plan.values
        and not clocks
        and head.rows > 2
        and (np.diff(head.numbers(first)) < 0).all()
    ):
        return first  # the newest is first
    if not (is_expected or clocks or (may_be and head.rises(first))):
        return None
    plan.is_time_guessed = not is_expected
    return first


def add_parts(
    head: "Head", plan: "Plan", names: Sequence[re.Pattern[str]], into: list[int]
) -> None:
    """Each needs the one before it, so that a column `min` beside a date is no minute."""
    for name in names:
        free = plan.unused(head)
        at = head.named(name, free)
        if at is None or (not plan.values and head.of_kind("number", free) == [at]):
            return
        into.append(at)


def complete_time(source: Source, head: "Head", plan: "Plan") -> None:
    """Finds the rest of a time that has several columns, and tells its date from its clock."""
    first, spelling = plan.time[0], source.options.get("time_format")
    is_number = head.kinds[first] == "number" and not are_dates(head, first)
    if spelling:
        plan.is_time_a_number = spelling in ("number", "spreadsheet")
        is_date = spelling != "number" and not re.search("%[HIM]", spelling)
    elif len(plan.time) > 1:
        dated = 3 if is_number else 1
        plan.time, plan.clock, is_date = plan.time[:dated], plan.time[dated:], True
    elif is_number:
        if head.named(YEAR, [first]) is not None:
            add_parts(head, plan, (MONTH, DAY), plan.time)
        plan.is_time_a_number, is_date = len(plan.time) == 1, len(plan.time) == 3
        check_not_spreadsheet_days(source, head, first)
    else:
        is_date = not any(map(AFTER_MIDNIGHT.search, head.cells(first)))
    if is_date and not plan.clock and head.kinds[first] != "clock":
        plan.clock = head.of_kind("clock", plan.unused(head))[:1]
        if not plan.clock:
            add_parts(head, plan, (HOUR, MINUTE, SECOND), plan.clock)


def check_not_spreadsheet_days(source: Source, head: "Head", at: int) -> None:
    numbers, (least, most) = head.numbers(at), SPREADSHEET_DAYS
    is_named = re.search("date|stamp", head.names[at] or "", re.I)
    if is_named and len(numbers) and least < numbers.min() and numbers.max() < most:
        raise source.error(
            f"{head.cells(at)[0]!r} in column {listed(head.names, [at])} may be a spreadsheet's count "
            "of days. Pass --time-format spreadsheet, or --time-format number to keep the numbers."
        )
