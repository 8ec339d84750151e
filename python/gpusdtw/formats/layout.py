"""Which columns of a table are the key, the time, the label and the values.

Text files, Parquet files and DataFrames all follow these rules. docs/loading.md states them.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusdtw.arrays import MAX_CHANNELS
from gpusdtw.errors import ManyColumnsError
from gpusdtw.formats.base import Source, listed
from gpusdtw.formats.cells import DIGITS, MONTH_NAME, Kind

HEAD_ROWS = 1000

KEY_NAME = re.compile(
    r"(.*[ _])?(id|key|name)|series|sensor|device|station|patient|subject|record|read|channel", re.I
)
# Too loose to choose the key by, but such a column must not change within a series.
LIKE_KEY = r"(?-i:.*[a-z]I[dD])|(sensor|device|station|meter|site|patient|subject|city|host|machine|symbol|ticker)[ _]?(id|no\.?|number|code)?"
TIME_NAME = re.compile(
    r"((elapsed|date|unix)[ _]?)?time([ _]?stamp)?([ _].*)?|date|t|ts|at|epoch|seconds|year", re.I
)
LABEL_NAME = re.compile(r"label|class|target", re.I)
INDEX_NAME = re.compile(r"index|unnamed: 0|", re.I)
TOTAL = re.compile(
    r"\W*((\S+ |grand|sub\W?)?total[es]?( \S+)?|sum|summe|gesamt\w*|average|avg|mean)\W*(\(.*\))?",
    re.I,
)
SPAN_NAME = "(hour|minute|second|sec|day|week|month)s?"
YEAR, MONTH, DAY = "year|yr|yy|yyyy", "month|mon|mo|mm", "day|dy|dd"
HOUR, MINUTE, SECOND = "hour|hr|hh", "minute|min|mn|mm", "second|sec|ss"
NAME_AND_UNIT = re.compile(r"(.+?) *[(\[](.+)[)\]]")

# Text with a time of day in it, a year at either end, or a date at its start.
TIMELIKE = (
    r"\d:\d\d|^(19|20)\d\d\D|\b(19|20)\d\d$|^\d\d?[-/. ]+(\d\d?|[^\W\d]+)[-/. ]+\d\d(\d\d)?\b(?!\.\d)"
    rf"|^(\d\d?\W?)?{MONTH_NAME}(\W?\d\d?\b|(?<=\d\W...)$)"
)
EPOCH = re.compile(r"1\d{9}(\d{3}){0,3}(\.\d*)?")  # from 2001 to 2033, in s, ms, us or ns
AFTER_MIDNIGHT = re.compile(r"[1-9]0?:|:0?[1-9]|\d{8}\D?0*[1-9]")
YEAR_OR_DATE = re.compile(r"\D*(19|20)\d\d(-\d\d(-\d\d([ T]\d\d:[\d:]+)?)?)?")
HALF_DAY = re.compile(r"[ap]\.?m\.?", re.I)
SPREADSHEET_DAYS = (25_000, 65_000)  # the years 1968 to 2077

# More columns than this with names such as v1, v2, … are positions, and not the channels of a device.
MOST_NUMBERED_CHANNELS = 32


@dataclass
class Head:
    """What the first rows of a table show."""

    names: Sequence[str | None]  # None without a header, and empty for an index
    kinds: list[Kind]
    cells: Callable[[int], Sequence[str]]  # of the column with this index
    numbers: Callable[[int], NDArray[Any]]  # likewise, for a column of numbers
    rows: int  # that the head has
    units: Sequence[str] = ()

    def named(self, pattern: re.Pattern[str] | str, among: Sequence[int]) -> list[int]:
        fits = (re.compile(pattern, re.I) if isinstance(pattern, str) else pattern).fullmatch
        names = ((at, name) for at in among if (name := self.names[at]) is not None)
        return [at for at, name in names if fits(NAME_AND_UNIT.sub(r"\1", name))]

    def of_kind(self, kind: Kind, among: Sequence[int]) -> list[int]:
        return [at for at in among if self.kinds[at] == kind]

    def repeats(self, at: int) -> bool:
        return len(set(self.cells(at))) < self.rows

    def rises(self, at: int) -> bool:
        """A few readings may be out of order."""
        return int(np.count_nonzero(~(np.diff(self.numbers(at)) > 0))) <= self.rows // 10

    def falls(self, at: int) -> bool:
        return self.rows > 2 and bool((np.diff(self.numbers(at)) < 0).all())

    def channel(self, at: int) -> tuple[str | None, str | None]:
        """A column's name and unit."""
        if match := NAME_AND_UNIT.fullmatch(name := self.names[at] or ""):
            return match[1], match[2]
        return None if name.isdigit() else name or None, "".join(self.units[at : at + 1]) or None


@dataclass
class Plan:
    """The layout, and the index of the column in each role."""

    values: list[int]
    key: int | None
    label: int | None
    time: list[int]  # whose cells together spell a time or a date
    layout: str = "values"
    clock: list[int] = field(default_factory=list)  # a time of day, or hour, minute and second
    is_time_a_number: bool = False
    is_time_guessed: bool = False
    unit: int | None = None
    watched: list[int] = field(default_factory=list)  # whose changes within a series are checked

    def unused(self, head: Head, *kinds: Kind) -> list[int]:
        """Of these kinds, or of any."""
        used = {self.key, self.label, *self.time, *self.clock, *self.values}
        return [at for at, it in enumerate(head.kinds) if at not in used and it in (kinds or [it])]

    def describe(self, head: Head) -> str:
        def columns(*indexes: Any) -> str:
            noun = "columns" if len(indexes) > 1 else "column"
            return f"{noun} {listed(head.names, indexes)}" if indexes else "none"

        keyless = "the number of the row" if self.layout == "series" else "the name of the source"
        text = f"layout: {self.layout}; key: {keyless if self.key is None else columns(self.key)}"
        text += f"; time: {columns(*self.time, *self.clock)}; values: {columns(*self.values)}"
        text += "" if self.label is None else f"; label: {columns(self.label)}"
        return f"{text}; left out: {columns(*unused)}" if (unused := self.unused(head)) else text


def joined_levels(levels: Sequence[Sequence[object]]) -> list[str]:
    """The names of columns that have several, from the levels that tell them apart."""
    telling = [level for level in levels if len(set(level) - {""}) > 1] or levels[:1]
    return [" ".join(map(str, parts)).strip() for parts in zip(*telling, strict=True)]


def are_positions(names: Sequence[str | None]) -> bool:
    """Whether the names number the samples of a series, as 0, 1, 2 do."""
    parts = [part for name in names if (part := re.fullmatch(r"(\D*)(\d+)", name or ""))]
    if not 1 < len(parts) == len(names) or (parts[0][1] and len(parts) <= MOST_NUMBERED_CHANNELS):
        return False
    return all(a[1] == b[1] and int(a[2]) + 1 == int(b[2]) for a, b in itertools.pairwise(parts))


def choose(source: Source, head: Head) -> Plan:
    wanted = (source.options.get("key_column"), source.options.get("label_column"))
    key, label = (None if it is None else source.find(it, head.names)[0] for it in wanted)
    values, time = (source.chosen(head.names, option) or [] for option in ("column", "time_column"))
    plan = Plan(values, key, label, time)
    layout = source.word("layout", "values", "times", "series")
    is_timed = time or source.options.get("time_format")
    if is_timed and layout in ("values", "series"):
        raise source.error(f"--time-column and --time-format are not used with --layout {layout}.")
    if layout == "series" or (layout is None and not is_timed and looks_like_series(head, plan)):
        plan_series(source, head, plan)
    else:
        plan_readings(source, head, plan, layout)
    if not plan.values:
        raise source.error(
            f"no column holds numbers. The columns are {listed(head.names)}. Choose with --column, "
            "or check --separator, --decimal and --header (the lines to skip)."
        )
    return plan


def looks_like_series(head: Head, plan: Plan) -> bool:
    if head.of_kind("array", plan.values or plan.unused(head)):
        return True
    numbers = plan.values or plan.unused(head, "number")
    is_timed = plan.unused(head, "time") or (not plan.values and head.named(TIME_NAME, numbers))
    if is_timed or len(head.names) < 3:
        return False
    if len(numbers) > MAX_CHANNELS:
        return True
    names = [head.names[at] for at in numbers]
    is_wide = len(numbers) > 1 and head.rows <= len(head.names)
    if head.names[0] is None:
        return is_wide and not 0 < len(plan.values) <= MOST_NUMBERED_CHANNELS
    if plan.values:
        return len(numbers) > MOST_NUMBERED_CHANNELS and are_positions(names)
    if any(map(are_positions, (names, names[1:], names[:-1], names[2:], names[1:-1]))):
        return True
    has_keys = head.kinds[0] == "text" and not head.named(TIME_NAME, [0])
    return is_wide and has_keys and not head.repeats(0)


def plan_series(source: Source, head: Head, plan: Plan) -> None:
    plan.layout = "series"
    if plan.label is None:
        plan.label = min(head.named(LABEL_NAME, plan.unused(head)), default=None)
    free = [at for at in plan.unused(head) if head.kinds[at] != "array"]
    words = plan.unused(head, "text", "time", "clock")
    if len(words) > 1 and not plan.values and head.names[0] is None:
        raise source.error(
            f"columns {listed(head.names, words)} hold text. Name the samples with --column, as in "
            f"--column {words[-1] + 2}-, and the key with --key-column. Or check --separator."
        )
    is_offset = are_positions(head.names[1:]) and not are_positions(head.names)
    has_names_first = head.named(INDEX_NAME, [0]) or (
        is_offset if head.kinds[0] == "number" else head.kinds[0] not in ("empty", "array")
    )
    if plan.key is None:
        plan.key = min(head.named(KEY_NAME, free), default=None)
    if plan.key is None and 0 in free and has_names_first:
        if not head.repeats(0):
            plan.key = 0
        elif plan.label is None:
            plan.label = 0
    if plan.label is None and words == [len(head.names) - 1] and plan.key not in words:
        plan.label = words[0]
    if not plan.values:
        free = [at for at in plan.unused(head) if at > 0 or not has_names_first]
        plan.values = head.of_kind("array", free) or [at for at in free if at not in words]
        if len(plan.values) > 1:
            check_samples(source, head, plan, [at for at in free if at in words])


def check_samples(source: Source, head: Head, plan: Plan, words: Sequence[int]) -> None:
    """Of whole series, where no option has named their columns. `words` are the columns of text."""
    if head.of_kind("array", plan.values):
        raise many_columns(source, head, plan.values)
    if among := [at for at in words if plan.values[0] < at < plan.values[-1]]:
        raise source.error(
            f"column {listed(head.names, among[:1])} holds text, among the samples. Correct it, or "
            f"name the samples with --column, as in --column {among[-1] + 2}-."
        )
    check_names(source, names := [head.names[at] or "" for at in plan.values])
    if (
        all(map(YEAR_OR_DATE.fullmatch, names))
        and len({re.sub(r"\d", "", it) for it in names}) == 1
    ):
        plan.values.sort(key=lambda at: head.names[at] or "")
    if head.names[0] is None and plan.label is None and head.kinds[:2] == ["number"] * 2:
        whole = [at for at in plan.values[:4] if (head.numbers(at) % 1 == 0).all()]
        if whole == [0] and head.repeats(0):
            raise source.error(
                "column 1 has whole numbers that repeat. If it holds labels, pass --format ucr. If "
                "it holds samples, pass --layout series --column 1-"
            )


def check_names(source: Source, names: Sequence[str]) -> None:
    """Of the samples of whole series, beside which a total or a label may stand."""
    stem, count = Counter(re.sub(r"[-+.,\d]*\d", "0", name) for name in names).most_common(1)[0]
    is_numbered = "0" in stem and 2 * count >= max(len(names), 3)
    for name in names:
        if TOTAL.fullmatch(name) or (is_numbered and not re.search(r"\d", name)):
            raise source.error(
                f"column {name!r} is named unlike the samples beside it. Name those with --column, "
                "as in --column 2-9, and any label with --label-column."
            )


def plan_readings(source: Source, head: Head, plan: Plan, layout: str | None) -> None:
    if plan.key is None:
        keys = list(filter(head.repeats, head.named(KEY_NAME, plan.unused(head))))
        others = [at for at in plan.unused(head, "number") if at not in keys]
        untimed = [at for at in others if not head.named(TIME_NAME, [at])]
        if not plan.values and (not untimed or (untimed == [0] and head.rises(0))):
            keys = [at for at in keys if head.kinds[at] != "number"]
        if len(keys) > 1:
            raise source.error(f"{listed(head.names, keys)} may be the key. Pass --key-column.")
        plan.key = min(keys, default=None)
    spelling = source.options.get("time_format")
    if not plan.time and layout != "values":
        is_expected = layout == "times" or spelling in ("number", "spreadsheet")
        plan.time = find_time(source, head, plan, is_expected)
    if plan.time:
        complete_time(source, head, plan)
    elif layout == "times" or spelling:
        raise source.error("no column holds times. Pass --time-column, or check --separator.")
    if not spelling and layout != "values":
        check_not_spreadsheet_days(source, head, plan)
    for at in plan.unused(head, "number")[:1] if plan.values and not (plan.time or layout) else ():
        if at < min(plan.values) and head.falls(at) and not head.named(INDEX_NAME, [at]):
            raise source.error(
                f"column {listed(head.names, [at])} falls, as times do that are newest first. Name "
                "it with --time-column, or pass --layout values to keep the order of the rows."
            )

    if not plan.values:
        plan.values = plan.unused(head, "number")
        if len(plan.values) > 1 and head.named(INDEX_NAME, plan.values[:1]):
            del plan.values[0]
        if len(plan.values) > 1:
            raise many_columns(source, head, plan.values)
        if plan.values and not plan.time and layout is None:
            check_not_times(source, head, plan)

    plan.unit = min(head.named("units?|uom", plan.unused(head, "text")), default=None)
    plan.watched = [at for at in (plan.label, plan.unit) if at is not None]
    if layout is None and source.options.get("repeated_times") is None:
        free = [at for at in plan.unused(head) if at != plan.unit]
        plan.watched += [at for at in free if may_be_key(head, plan, at)]


def may_be_key(head: Head, plan: Plan, at: int) -> bool:
    if head.kinds[at] == "number" and (plan.time or head.named(LIKE_KEY, [at])):
        return all(map(str.isdigit, head.cells(at))) and 2 * len(set(head.cells(at))) <= head.rows
    return head.kinds[at] == "text" and head.repeats(at)


def check_not_times(source: Source, head: Head, plan: Plan) -> None:
    """Where the values are missing or are text, the times beside them must not be taken instead."""
    (only,) = plan.values
    after = [at for at in plan.unused(head) if at > only]
    if after and (head.named(TIME_NAME, [only]) or (head.rows > 2 and head.rises(only))):
        raise source.error(
            f"only column {listed(head.names, [only])} holds numbers, and they look like times. There "
            f"are none in {listed(head.names, after)}. Name the values with --column."
        )


def many_columns(source: Source, head: Head, candidates: Sequence[int]) -> ManyColumnsError:
    return ManyColumnsError(
        f"{source.name}: columns {listed(head.names, candidates)} all hold numbers. Choose with "
        "--column; several become the channels of one series. If the first holds times, pass "
        "--layout times. If each row is a whole series or a point, pass --layout series."
    )


def looks_like_times(head: Head, at: int) -> bool:
    pattern = re.compile(r"\d" if head.named(TIME_NAME, [at]) else TIMELIKE, re.I)
    distinct = set(head.cells(at))
    return 2 * sum(bool(pattern.search(cell)) for cell in distinct) > len(distinct) > 1


def are_dates(head: Head, at: int) -> bool:
    """Whether a column's digits spell dates, as 20240131 does. Six need a name that says so."""
    least = 6 if re.search("date|month", head.names[at] or "", re.I) else 8
    cells = [cell.removesuffix(".0") for cell in head.cells(at) if cell[:1].isdigit()]
    fits = (len(cell) >= least and DIGITS.fullmatch(cell) for cell in cells)
    return 2 * len(cells) > head.rows and all(fits)


def find_time(source: Source, head: Head, plan: Plan, is_expected: bool) -> list[int]:
    """The first column of the time, if there is one."""
    numbers, texts = plan.unused(head, "number"), plan.unused(head, "text")
    unread = [at for at in texts if looks_like_times(head, at)]
    spare = numbers if len(numbers) + len(plan.values) > 1 else []  # one must be the values
    digits = spare if plan.values or head.named(TIME_NAME, spare[-1:]) else spare[:-1]
    times = plan.unused(head, "time") or (unread if source.options.get("time_format") else [])
    if times := times or [at for at in texts + digits if are_dates(head, at)]:
        return (head.named(TIME_NAME, times) or times)[:1]
    named, years = head.named(TIME_NAME, spare)[:1], head.named(YEAR, spare)
    if years and head.named(MONTH, plan.unused(head)) and all(map(head.repeats, named)):
        return years[:1]
    if named and (spare[1:] != named or not head.rises(spare[0]) or head.rises(spare[1])):
        return named  # and not durations beside a column that counts the trials
    if unread and (numbers or plan.values):
        raise source.error(
            f"column {listed(head.names, unread[:1])} looks like times, but {head.cells(unread[0])[0]!r} "
            "cannot be read as one. Give their spelling as in --time-format '%d.%m.%Y %H:%M'. To "
            "keep the order of the rows and leave it out, pass --layout values."
        )
    if (clocks := plan.unused(head, "clock")) or is_expected or not spare:
        plan.is_time_guessed = not is_expected
        return (clocks or spare)[:1]
    first = spare[0]
    if plan.values:
        is_span = bool(head.named(SPAN_NAME, [first]))
        may_be = is_span or all(map(EPOCH.fullmatch, head.cells(first)))
        if may_be and head.falls(first):
            return [first]
    elif head.named(INDEX_NAME, [first]):
        may_be = bool((np.diff(head.numbers(first)) != 1).any())
    else:
        may_be = len(numbers) == 2
    plan.is_time_guessed = True
    return [first] if may_be and head.rises(first) else []


def add_parts(head: Head, plan: Plan, names: Sequence[str], into: list[int]) -> None:
    """Each needs the one before it, so that a column `min` beside a date is no minute."""
    for name in names:
        part = head.named(name, plan.unused(head))[:1]
        if not part or (not plan.values and plan.unused(head, "number") == part):
            return
        into += part


def complete_time(source: Source, head: Head, plan: Plan) -> None:
    """Finds the rest of a time that has several columns, and tells its date from its clock."""
    plan.layout, spelling = "times", source.options.get("time_format")
    if not spelling and [head.kinds[at] for at in plan.time] == ["clock"]:
        plan.time[:0] = plan.unused(head, "time")[:1]  # only the time of day was named
    first = plan.time[0]
    is_number = head.kinds[first] == "number" and not are_dates(head, first)
    if spelling:
        plan.is_time_a_number = spelling in ("number", "spreadsheet")
        is_date = spelling != "number" and not re.search("%[HIM]", spelling)
    elif len(plan.time) > 1:
        dated = 3 if is_number else 1
        plan.time, plan.clock, is_date = plan.time[:dated], plan.time[dated:], True
    elif is_number:
        add_parts(head, plan, (MONTH, DAY) if head.named(YEAR, [first]) else (), plan.time)
        plan.is_time_a_number, is_date = len(plan.time) == 1, len(plan.time) == 3
    else:
        is_date = not any(map(AFTER_MIDNIGHT.search, head.cells(first)))
    if is_date and not plan.clock and head.kinds[first] != "clock":
        plan.clock = plan.unused(head, "clock")[:1]
        add_parts(head, plan, () if plan.clock else (HOUR, MINUTE, SECOND), plan.clock)
    halves = [at for at in plan.unused(head, "text") if HALF_DAY.fullmatch(head.cells(at)[0])]
    if (halves and not spelling) or ("%p" in (spelling or "") and "%I" not in (spelling or "")):
        raise source.error(
            "the times would lose their AM or PM. Pass --time-column for each of their columns, and "
            "spell the hour with %I, as in --time-format '%Y-%m-%d %I:%M %p'."
        )


def check_not_spreadsheet_days(source: Source, head: Head, plan: Plan) -> None:
    """Of the times, or else of the first column of numbers beside the values."""
    numbers, (least, most) = plan.unused(head, "number"), SPREADSHEET_DAYS
    for at in head.of_kind("number", plan.time or (numbers if plan.values else numbers[:-1]))[:1]:
        days, is_sheet = head.numbers(at), source.options.get("format") == "xlsx"
        is_named = re.search("date|datum|stamp", head.names[at] or "", re.I)
        may_be = is_named or (is_sheet and (plan.time or head.rises(at) or head.falls(at)))
        if may_be and len(days) and least < days.min() and days.max() < most:
            raise source.error(
                f"{head.cells(at)[0]!r} in column {listed(head.names, [at])} may be a spreadsheet's "
                "count of days. Pass --time-format spreadsheet, or --time-format number if it is not."
            )
