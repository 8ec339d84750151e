"""Which columns of a table are the key, the time, the label and the values.

Text files, Parquet files and DataFrames all follow these rules. docs/loading.md states them.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusdtw.arrays import MAX_CHANNELS
from gpusdtw.errors import ManyColumnsError
from gpusdtw.formats.base import Source, listed
from gpusdtw.formats.cells import Kind
from gpusdtw.formats.time_columns import TIME_NAME, complete_time, find_time

HEAD_ROWS = 1000

KEY_NAME = re.compile(
    r"(.*[ _])?(id|key|name)|series|sensor|device|station|patient|subject|record|read|channel", re.I
)
LABEL_NAME = re.compile(r"label|class|target", re.I)
UNIT_NAME = re.compile(r"units?|uom", re.I)
INDEX_NAME = re.compile(r"index|unnamed: 0|", re.I)
NAME_AND_UNIT = re.compile(r"(.+?) *[(\[](.+)[)\]]")

# More columns than this with names such as v1, v2, … are positions, and not the channels of a device.
MOST_NUMBERED_CHANNELS = 32


@dataclass
class Head:
    """What the first rows of a table show."""

    names: list[str | None]  # None without a header, and empty for an index
    kinds: list[Kind]
    cells: Callable[[int], Sequence[str]]  # of the column with this index
    numbers: Callable[[int], NDArray[Any]]  # likewise, for a column of numbers
    rows: int  # that the head has
    units: list[str | None] = field(default_factory=list)

    def named(self, pattern: re.Pattern[str], among: Sequence[int]) -> int | None:
        names = ((at, name) for at in among if (name := self.names[at]) is not None)
        found = (at for at, name in names if pattern.fullmatch(NAME_AND_UNIT.sub(r"\1", name)))
        return next(found, None)

    def of_kind(self, kind: Kind, among: Sequence[int]) -> list[int]:
        return [at for at in among if self.kinds[at] == kind]

    def is_index(self, at: int) -> bool:
        return self.named(INDEX_NAME, [at]) is not None

    def repeats(self, at: int) -> bool:
        return len(set(self.cells(at))) < self.rows

    def counts(self, at: int) -> bool:
        return self.kinds[at] == "number" and bool((np.diff(self.numbers(at)) == 1).all())

    def rises(self, at: int) -> bool:
        """A few readings may be out of order."""
        return int(np.count_nonzero(~(np.diff(self.numbers(at)) > 0))) <= self.rows // 10

    def channel(self, at: int) -> tuple[str | None, str | None]:
        """A column's name and unit."""
        if match := NAME_AND_UNIT.fullmatch(self.names[at] or ""):
            return match[1], match[2]
        name = self.names[at]
        return None if not name or name.isdigit() else name, self.units[at] if self.units else None


@dataclass
class Plan:
    """The layout, and the index of the column in each role."""

    layout: str = "values"
    values: list[int] = field(default_factory=list)
    key: int | None = None
    label: int | None = None
    time: list[int] = field(default_factory=list)  # whose cells together spell a time or a date
    clock: list[int] = field(default_factory=list)  # a time of day, or hour, minute and second
    is_time_a_number: bool = False
    is_time_guessed: bool = False
    unit: int | None = None
    watched: list[int] = field(default_factory=list)  # whose changes within a series are checked

    def unused(self, head: Head) -> list[int]:
        used = {self.key, self.label, *self.time, *self.clock, *self.values}
        return [at for at in range(len(head.names)) if at not in used]

    def describe(self, head: Head) -> str:
        def columns(*indexes: int | None) -> str:
            present = [at for at in indexes if at is not None]
            noun = "columns" if len(present) > 1 else "column"
            return f"{noun} {listed(head.names, present)}" if present else "none"

        is_series = self.layout == "series"
        keyless = "the number of the row" if is_series else "the name of the source"
        parts = [
            f"layout: {self.layout}",
            f"key: {keyless if self.key is None else columns(self.key)}",
            f"time: {columns(*self.time, *self.clock)}",
            f"values: {columns(*self.values)}",
        ]
        if self.label is not None:
            parts.append(f"label: {columns(self.label)}")
        if unused := self.unused(head):
            parts.append(f"left out: {columns(*unused)}")
        return "; ".join(parts)


def joined_levels(levels: Sequence[Sequence[object]]) -> list[str]:
    """The names of columns that have several, from the levels that tell them apart."""
    telling = [level for level in levels if len(set(level) - {""}) > 1] or levels[:1]
    return [" ".join(map(str, parts)).strip() for parts in zip(*telling, strict=True)]


def are_positions(names: Sequence[str | None]) -> bool:
    """Whether the names number the samples of a series, as 0, 1, 2 do."""
    parts = [re.fullmatch(r"(\D*)(\d+)", name or "") for name in names]
    if len(parts) < 2 or not all(parts):
        return False
    pairs = [(part[1], int(part[2])) for part in parts if part]
    in_turn = all(a[0] == b[0] and a[1] + 1 == b[1] for a, b in itertools.pairwise(pairs))
    return in_turn and (not pairs[0][0] or len(pairs) > MOST_NUMBERED_CHANNELS)


def choose(source: Source, head: Head) -> Plan:
    def named(option: str) -> int | None:
        wanted: Any = source.options.get(option)
        return None if wanted is None else source.find(wanted, head.names)[0]

    plan = Plan(values=source.chosen(head.names) or [])
    plan.key, plan.label = named("key_column"), named("label_column")
    plan.time = source.chosen(head.names, "time_column") or []
    layout = source.word("layout", "values", "times", "series")
    if layout == "series" or (layout is None and looks_like_series(head, plan)):
        plan_series(source, head, plan)
    else:
        plan_readings(source, head, plan, layout)
    if not plan.values:
        raise source.error(
            f"no column holds numbers. The columns are {listed(head.names)}. "
            "Check --separator, --decimal and --header (the lines to skip)."
        )
    return plan


def looks_like_series(head: Head, plan: Plan) -> bool:
    free = plan.unused(head)
    if plan.time:
        return False
    if head.of_kind("array", plan.values or free):
        return True
    if head.of_kind("time", free):
        return False
    numbers = plan.values or head.of_kind("number", free)
    if not plan.values and head.named(TIME_NAME, numbers) is not None:
        return False
    if len(numbers) > MAX_CHANNELS:
        return True
    if len(head.names) < 3:
        return False
    names = [head.names[at] for at in numbers]
    is_wide = len(numbers) > 1 and head.rows <= len(head.names)
    if all(name is None for name in head.names):
        return is_wide and not 0 < len(plan.values) <= MOST_NUMBERED_CHANNELS
    if plan.values:
        return len(numbers) > MOST_NUMBERED_CHANNELS and are_positions(names)
    if any(are_positions(part) for part in (names, names[1:], names[:-1], names[2:], names[1:-1])):
        return True
    has_keys = head.kinds[0] == "text" and head.named(TIME_NAME, [0]) is None
    return is_wide and has_keys and not head.repeats(0)


def plan_series(source: Source, head: Head, plan: Plan) -> None:
    plan.layout = "series"
    if plan.time or source.options.get("time_format"):
        raise source.error(
            "--time-column and --time-format are not used with rows of whole series."
        )
    if plan.label is None:
        plan.label = head.named(LABEL_NAME, plan.unused(head))
    free = [at for at in plan.unused(head) if head.kinds[at] != "array"]
    words = [at for at in free if head.kinds[at] in ("text", "time", "clock")]
    if len(words) > 1 and not plan.values and head.names[0] is None:
        raise source.error(
            f"columns {listed(head.names, words)} hold text. Name the samples with --column, as in "
            f"--column {words[-1] + 2}-, and the key with --key-column. Or check --separator."
        )
    if plan.key is None:
        plan.key = head.named(KEY_NAME, free)
    if plan.key is None and 0 in free and has_names_first(head):
        if not head.repeats(0):
            plan.key = 0
        elif plan.label is None:
            plan.label = 0
    if plan.label is None and words == [len(head.names) - 1] and plan.key not in words:
        plan.label = words[0]

    if not plan.values:
        free = [at for at in plan.unused(head) if at > 0 or not has_names_first(head)]
        plan.values = head.of_kind("array", free) or [at for at in free if at not in words]
        check_samples(source, head, plan, [at for at in free if at in words])
        if len(plan.values) > 1 and head.of_kind("array", plan.values):
            raise many_columns(source, head, plan.values)


def check_samples(source: Source, head: Head, plan: Plan, words: Sequence[int]) -> None:
    """Of whole series, where no option has named their columns. `words` are the columns of text."""
    if len(plan.values) < 2:
        return
    if among := [at for at in words if plan.values[0] < at < plan.values[-1]]:
        raise source.error(
            f"column {listed(head.names, among[:1])} holds text, among the samples. Correct it, or "
            f"name the samples with --column, as in --column {among[-1] + 2}-."
        )
    if head.names[0] is None and plan.label is None and head.kinds[:2] == ["number"] * 2:
        is_whole = [(head.numbers(at) % 1 == 0).all() for at in plan.values[:4]]
        if plan.values[0] == 0 and is_whole[0] and not any(is_whole[1:]) and head.repeats(0):
            raise source.error(
                "column 1 has whole numbers that repeat. If it holds labels, pass --format ucr. If "
                "it holds samples, pass --layout series --column 1-"
            )


def has_names_first(head: Head) -> bool:
    """Whether the first column of whole series says which series each is."""
    if head.kinds[0] != "number" or head.is_index(0):
        return head.kinds[0] not in ("empty", "array") or head.is_index(0)
    return are_positions(head.names[1:]) and not are_positions(head.names)


def plan_readings(source: Source, head: Head, plan: Plan, layout: str | None) -> None:
    if layout == "values" and plan.time:
        raise source.error("--time-column is not used with --layout values.")
    if plan.key is None:
        free = plan.unused(head)
        keys = [at for at in free if head.named(KEY_NAME, [at]) is not None and head.repeats(at)]
        others = [at for at in head.of_kind("number", free) if at not in keys]
        untimed = [at for at in others if head.named(TIME_NAME, [at]) is None]
        if not plan.values and (not untimed or (untimed == [0] and head.rises(0))):
            keys = [at for at in keys if head.kinds[at] != "number"]
        if len(keys) > 1:
            raise source.error(f"{listed(head.names, keys)} may be the key. Pass --key-column.")
        plan.key = keys[0] if keys else None
    if not plan.time and layout != "values":
        time = find_time(source, head, plan, layout == "times")
        plan.time = [] if time is None else [time]
    if plan.time:
        plan.layout = "times"
        complete_time(source, head, plan)
    elif layout == "times" or source.options.get("time_format"):
        raise source.error("no column holds times. Pass --time-column, or check --separator.")

    if not plan.values:
        numbers = head.of_kind("number", plan.unused(head))
        if len(numbers) > 1 and head.is_index(numbers[0]):
            del numbers[0]
        if len(numbers) > 1:
            raise many_columns(source, head, numbers)
        plan.values = numbers
        if numbers and not plan.time and layout is None:
            check_not_times(source, head, plan)

    free = plan.unused(head)
    plan.unit = head.named(UNIT_NAME, head.of_kind("text", free))
    plan.watched = [at for at in (plan.label, plan.unit) if at is not None]
    if layout is None and source.options.get("repeated_times") is None:
        plan.watched += [at for at in free if at != plan.unit and may_be_key(head, plan, at)]


def may_be_key(head: Head, plan: Plan, at: int) -> bool:
    if head.kinds[at] == "number" and plan.time:
        return all(map(str.isdigit, head.cells(at))) and 2 * len(set(head.cells(at))) <= head.rows
    return head.kinds[at] == "text" and head.repeats(at) and (bool(plan.time) or plan.key is None)


def check_not_times(source: Source, head: Head, plan: Plan) -> None:
    """Where the values are missing or are text, the times beside them must not be taken instead."""
    (only,) = plan.values
    after = [at for at in plan.unused(head) if at > only]
    is_timelike = head.named(TIME_NAME, [only]) is not None or (head.rows > 2 and head.rises(only))
    if after and is_timelike:
        raise source.error(
            f"only column {listed(head.names, [only])} holds numbers, and they look like times. There "
            f"are none in {listed(head.names, after)}. Name the values with --column."
        )


def many_columns(source: Source, head: Head, candidates: Sequence[int]) -> ManyColumnsError:
    error = source.error(
        f"columns {listed(head.names, candidates)} all hold numbers. Choose with --column; several "
        "become the channels of one series. If the first holds times, pass --layout times. If each "
        "row is a whole series or a point, pass --layout series."
    )
    return ManyColumnsError(*error.args)
