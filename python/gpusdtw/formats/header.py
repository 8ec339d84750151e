"""Where the data of a text file starts, and what the lines above it call its columns."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpusdtw.formats.base import Source, each_of
from gpusdtw.formats.cells import BadCell, Kind, kind_of, tidy, to_numbers
from gpusdtw.formats.layout import INDEX_NAME, KEY_NAME, LABEL_NAME, joined_levels
from gpusdtw.formats.lines import Record
from gpusdtw.formats.time_columns import TIME_NAME

# Titles and details of an export end within this many lines.
MOST_PREAMBLE_LINES = 100

# A value that ends in a number, or a mark for one that is missing, is unlikely as a unit.
SPOILT_VALUE = re.compile(r"[^#].*\s[-+]?\d[\d.,]*|[-?.*]+")

# It starts as a number does, or is a spreadsheet's error, such as #DIV/0! or #NAME?.
DAMAGED_VALUE = re.compile(r"[-+.]*\d|#[A-Z/0]+[!?]$")


@dataclass
class Header:
    first_line: int  # of the data
    width: int  # without the empty columns at the end
    names: list[str] | None = None
    units: list[str] | None = None
    line: int | None = None  # of the names

    def describe(self, has_preamble: bool) -> str:
        names = "none" if self.line is None else f"line {self.line}"
        return f"header: {names}" + f", and data from line {self.first_line}" * has_preamble


def filled(cells: Sequence[str]) -> int:
    """The number of cells without the empty ones at the end."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def kinds(cells: Sequence[str]) -> list[Kind]:
    return [kind_of(cell) for cell in cells[: min(filled(cells), 16)]]


def is_data(cells: Sequence[str]) -> bool:
    first, found = cells[0].strip(), set(kinds(cells))
    if DAMAGED_VALUE.match(first):
        return True
    if first.startswith("#") and (first[1:2] in ("", " ") or "number" not in found):
        return False
    return bool(found & {"number", "time"}) or found <= {"empty"}


def find_header(source: Source, records: Sequence[Record]) -> Header:
    skipped = source.count("header")
    is_toa5 = len(records) > 3 and records[0][1][0] == "TOA5"
    if skipped is not None:
        start = sum(number <= skipped for number, _ in records)
    else:
        start = 4 if is_toa5 else find_data(source, records)
    if start == len(records):
        raise source.error("the file has no data. Check --header and --separator.")

    body = [cells for _, cells in records[start:]]
    usual = statistics.mode(map(len, body))
    width = min(usual, max(max(map(filled, body)), 1))
    header = Header(records[start][0], width)

    # R leaves out the name of the first column, which holds the names of the rows.
    above = [
        (number, [""] * (len(cells) == width - 1 > 1) + list(map(as_name, cells)))
        for number, cells in (records[1:3] if is_toa5 else records[:start])
        if len(cells) >= width - (width > 2) and not (cells[0].startswith("# ") and len(cells) == 1)
    ]

    # pandas writes a line for each level of the names, and then one with the name of the index.
    if len(above) > 2 and width > filled(above[-1][1]) == 1:
        levels = [cells[1:width] for _, cells in above[:-1] if filled(cells) == width]
        if len(levels) > 1:
            header.line, header.names = above[0][0], [above[-1][1][0], *joined_levels(levels)]
            return header

    # A spreadsheet pads a title with empty cells.
    longest = max(map(len, body))
    above = [line for line in above if min(width, 2) <= filled(line[1]) <= longest][-4:]
    if above:
        wanted = {str(name).casefold() for name in each_of(source.options.get("column"))}
        best = max(range(len(above)), key=lambda at: (*merit(above[at][1], wanted), at))
        if is_toa5 or (width == 1 and not is_unit(above[-1][1][0])):
            best = 0 if is_toa5 else len(above) - 1
        header.line, names = above[best]
        header.width = max(width, filled(names))
        header.names = names[: header.width]
        if best + 1 < len(above):
            header.units = [unit.strip("()[]") for unit in above[best + 1][1]] + [""] * header.width
    return header


def as_name(cell: str) -> str:
    return tidy(cell).strip("'#").strip()


def is_unit(cell: str) -> bool:
    return re.fullmatch(r"[(\[].*[)\]]|.{0,3}", cell) is not None


def merit(names: Sequence[str], wanted: set[str]) -> tuple[int, ...]:
    """A row of names is fuller than a row of groups above it, and wordier than one of units below."""
    is_asked_for = any(name.casefold() in wanted for name in names if not name.isdigit())
    is_known = any(KEY_NAME.fullmatch(name) or TIME_NAME.fullmatch(name) for name in names)
    return is_asked_for, len(set(names[1:]) - {""}), is_known, not all(map(is_unit, names))


def find_data(source: Source, records: Sequence[Record]) -> int:
    """The index of the first row of data."""
    rows = [row for _, row in records]
    if source.missing:
        rows = [["NA" if tidy(cell) in source.missing else cell for cell in row] for row in rows]
    data = [at for at, cells in enumerate(rows[: MOST_PREAMBLE_LINES + 1]) if is_data(cells)]
    start = next((at for at, cells in enumerate(rows) if is_data(cells)), len(rows))

    # Details such as "Rate,500" look like data, but they begin with a word, and a header follows them.
    # So does a title that is just a date or a number.
    for count, at in enumerate(data[1:], 1):
        detail = rows[data[count - 1]]
        is_title = filled(detail) == 1 < min(filled(rows[at - 1]), filled(rows[at]))
        if kinds(detail)[:1] not in ([], ["text"]) and not is_title:
            break
        has_header = at - 1 not in data or is_numbered(rows[at], rows[at + 1 :])
        if has_header and all(kinds(rows[above]) != kinds(rows[at]) for above in data[:count]):
            start = at
            break

    if start + 1 < len(rows) and (
        start == 0 or filled(rows[start - 1]) < filled(rows[start]) or rows[start][0] == ""
    ):
        if is_numbered(rows[start], rows[start + 1 :]):
            return start + 1
        check_first_row(source, records[start], rows[start + 1 :])
    if 0 < start < len(rows) and len(rows[start]) == 1:
        advice = "Pass --header: the number of lines to skip."
        if start > 1 and SPOILT_VALUE.fullmatch(rows[start - 1][0]):
            problem = f"it may be a header, or a value that --missing should name. {advice}"
            raise source.error(problem, records[start - 1][0])
        if not filled(rows[start]):
            doubt = f"it may be a gap, or an empty row under a title. {advice}"
            if " " in rows[start - 1][0].strip() or start > 1:
                raise source.error(doubt, records[start][0])
            source.warn(doubt, records[start][0])  # pandas writes a name and a first gap so
    return start


def check_first_row(source: Source, record: Record, below: Sequence[Sequence[str]]) -> None:
    """A row that counts up may be data, or a header that nothing else marks as one."""
    line, cells = record[0], [cell.strip() for cell in record[1]]
    numbers = cells[kind_of(cells[0]) == "text" :]
    first = int(numbers[:1] == ["1"] and len(numbers) > 2)
    counts = bool(numbers) and numbers == [str(first + n) for n in range(len(numbers))]
    doubt = (
        f"it counts up from {''.join(numbers[:1])}, as a header of column numbers does. Pass "
        "--header: the lines to skip, or 0 if this one is data."
    )
    is_axis = rises_evenly(numbers) and not any(rises_evenly(row[1:]) for row in below[:10])
    is_unlike = counts and have_fractions(below)
    if is_axis or (counts and len(cells) > 2 and (cells[0] == "0" or is_unlike)):
        raise source.error(doubt, line)
    if is_unlike:  # many signals start at 0
        source.warn(f"{doubt} It was taken as data.", line)


def steps_of(cells: Sequence[str]) -> list[float]:
    """From each number to the next. There are none if a cell holds anything else."""
    try:
        numbers = to_numbers([cell.replace(",", ".") for cell in cells], None)
    except BadCell:
        return []
    return np.diff(numbers).tolist() if np.isfinite(numbers).all() else []


def rises_evenly(cells: Sequence[str]) -> bool:
    """As years, wavelengths or rounded times do, over enough cells to rule out chance."""
    steps = steps_of(cells[: filled(cells)])
    return len(steps) > 3 and min(steps) > 0.8 * max(steps) > 0


def have_fractions(rows: Sequence[Sequence[str]]) -> bool:
    return all(any(re.search(r"\d[.,]\d", cell) for cell in row) for row in rows)


def is_numbered(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether the row numbers the columns, as pandas does in ",0,1,2" and in "id,1,2,3"."""
    cells = [cell.strip() for cell in cells[: filled(cells)]]
    if len(cells) > 2 and cells[0] == "" and below and all(row[0].strip() for row in below):
        # An empty corner above an index marks a header, whatever numbers the columns have.
        index = [row[0] for row in below]
        if kind_of(index[0]) != "number" or set(steps_of(["-1", *index])) == {1}:
            return True
        if len(cells) > 3 and min(steps_of(cells[1:]), default=0) > 0:
            return True
    words = [cell for cell in cells if not cell.isdecimal()]
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    if not numbers or not below or any(kind_of(word) == "number" for word in words):
        return False
    if numbers[0] > 1 or numbers != list(range(numbers[0], numbers[0] + len(numbers))):
        return False
    if cells[0] == "" and len(words) == 1:
        return all(row[0].strip() for row in below)
    roles = (KEY_NAME, TIME_NAME, LABEL_NAME, INDEX_NAME)
    if words and all(word and any(role.fullmatch(word) for role in roles) for word in words):
        return all(row[0].strip() != cells[0] for row in below)
    if kind_of(cells[0]) == "text" and kind_of(below[0][0]) != "text":
        return True
    return cells[0] == "0" and not words and len(numbers) > 2 and have_fractions(below)
