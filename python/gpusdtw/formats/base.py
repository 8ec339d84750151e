"""What every reader takes and gives."""

import functools
import re
import unicodedata
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any, Literal, TypedDict

from numpy.typing import NDArray

from gpusdtw.arrays import Samples, check_size
from gpusdtw.errors import InputError, warn
from gpusdtw.formats.cells import tidy

Key = int | str
ColumnName = str | int


class ReadOptions(TypedDict, total=False):
    """docs/loading.md explains each. The command has them as --column, --key-column and so on."""

    format: str | None
    sheet: str | int | None
    variable: str | None
    column: ColumnName | Sequence[ColumnName] | None
    key_column: ColumnName | None
    time_column: ColumnName | Sequence[ColumnName] | None
    label_column: ColumnName | None
    layout: str | None
    header: int | None
    footer: int | None
    empty_lines: str | None
    missing: str | float | Sequence[str | float] | None
    separator: str | None
    decimal: str | None
    date_order: str | None
    time_format: str | None
    time_zone: str | tzinfo | None
    repeated_times: str | None
    empty_series: str | None
    cut_files: str | None
    encoding: str | None


@dataclass(eq=False, slots=True)
class Series:
    """One row of a table of series."""

    key: Key
    samples: Samples  # one signal, or [channel][time], with NaN for gaps
    rate: float | None = None  # in Hz
    started_at: datetime | float | None = None  # a number only for chunks
    units: Sequence[str | None] | None = None  # one for each channel
    channels: Sequence[str | None] | None = None
    label: str | None = None
    times: NDArray[Any] | None = None  # of each sample: numbers, or datetime64 in us or ns
    is_utc: bool = False  # whether those times came with a time zone
    line: int | None = None  # where a text file has the series
    lines: NDArray[Any] | None = None  # where a table has each reading, until it is checked


@dataclass(frozen=True)
class Source:
    """A file or a value in memory, and how it is to be read."""

    name: str  # for messages
    key: Key  # of its series, if it holds just one
    options: ReadOptions
    say: Callable[[str], None]  # is told how the source was understood
    path: Path = Path()
    is_alone: bool = True  # whether nothing else is being loaded with it
    in_chunks: bool = False  # whether its series will be cut, and so need not fit in a row
    is_for_call: bool = False  # whether it goes straight to a SQL function, and is not stored
    line_word: str = "line"  # what messages call a line of it

    def check_size(self, channels: int, length: int) -> None:
        check_size(channels, 0 if self.in_chunks else length, self.name)

    def error(self, problem: str, line: int | None = None) -> InputError:
        place = "" if line is None else f", {self.line_word} {line}"
        return InputError(f"{self.name}{place}: {problem}")

    def warn(self, doubt: str, line: int | None = None) -> None:
        warn(str(self.error(doubt, line)))

    def check_cut(self, present: int, promised: int, what: str) -> None:
        """Refuses a file that has less than its header says, unless that part is asked for."""
        is_kept = self.word("cut_files", "keep")
        if present < promised:
            problem = f"it is cut off: it has {present:,} of its {promised:,} {what}"
            if not is_kept:
                raise self.error(
                    f"{problem}. Copy it again, or pass --cut-files keep to load those."
                )
            self.say(problem)

    def numbered(self, number: int) -> Key:
        """The key of a series that has no name of its own."""
        return number if self.is_alone else f"{self.key}:{number}"

    def word(self, option: str, *allowed: str) -> str | None:
        """The value of an option that is one of a few words."""
        value = self.options.get(option)
        if value is not None and str(value).lower() not in allowed:
            choices = " or ".join(map(repr, allowed))
            raise InputError(f"unknown {flag(option)} {value!r}. Use {choices}.")
        return None if value is None else str(value).lower()

    def count(self, option: Literal["header", "footer"]) -> int | None:
        lines = self.options.get(option)
        if lines is not None and (not isinstance(lines, int) or lines < 0):
            raise InputError(f"{flag(option)} counts the lines to skip.")
        return lines

    @functools.cached_property
    def missing(self) -> frozenset[str]:
        """What --missing says stands for a gap."""
        return frozenset(tidy(str(mark)) for mark in each_of(self.options.get("missing")))

    def find(self, wanted: ColumnName, names: Sequence[str | None]) -> list[int]:
        """The indexes that a name, a number from 1, or a range such as 4-9 or 4- stands for."""
        text = str(wanted).strip()
        for spelling in (str, str.casefold):
            found = [
                at for at, name in enumerate(names) if name and spelling(name) == spelling(text)
            ]
            if len(found) > 1:
                raise self.error(f"several columns are named {text!r}. Give the number of one.")
            if found:
                return found
        if span := re.fullmatch(r"(\d+)(-(\d*))?", text):
            first = int(span[1])
            last = int(span[3] or len(names)) if span[2] else first
            if 1 <= first <= last <= len(names):
                return list(range(first - 1, last))
        raise self.error(f"there is no column {text!r}. The columns are {listed(names)}.")

    def chosen(self, names: Sequence[str | None], option: str = "column") -> list[int] | None:
        """The indexes that an option asks for."""
        wanted = self.options.get(option)
        if wanted is None:
            return None
        if not each_of(wanted):
            raise InputError(f"{flag(option)} names no column.")
        return [at for one in each_of(wanted) for at in self.find(one, names)]


def each_of(value: Any) -> list[Any]:
    """Of an option that may be repeated."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def listed(names: Sequence[str | None], indexes: Sequence[int] | None = None) -> str:
    """Columns as a message shows them: by name, or else by number."""
    indexes = range(len(names)) if indexes is None else indexes
    shown = [repr(names[at]) if names[at] else str(at + 1) for at in indexes]
    is_run = len(shown) > 3 and list(indexes) == list(range(indexes[0], indexes[-1] + 1))
    if is_run and (len(shown) > 40 or not any(names)):
        return f"{shown[0]} to {shown[-1]}"
    return ", ".join(shown if len(shown) <= 40 else [*shown[:38], "…", shown[-1]])


def as_key(value: object) -> Key:
    """A whole number becomes an int, unless that would change how it is spelled, as in 007."""
    if type(value) is int and abs(value) < 10**19:
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    elif isinstance(value, bytes):
        text = value.decode(errors="surrogateescape")
        binary = uuid.UUID(bytes=value) if len(value) == 16 else value.hex()
        value = text if text.isprintable() else binary
    text = unicodedata.normalize("NFC", str(value))
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,18}", text) else text


def without_extra_axis(channels: Samples) -> Samples:
    one: Samples = channels[0] if len(channels) == 1 else channels
    return one
