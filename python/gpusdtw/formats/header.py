"""Where the data of a text file starts, and what the lines above it call its columns."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpusdtw.formats.base import Source, each_of
from gpusdtw.formats.cells import GAPS, BadCell, Kind, kind_of, tidy, to_numbers
from gpusdtw.formats.layout import INDEX_NAME, KEY_NAME, LABEL_NAME, TIME_NAME, joined_levels
from gpusdtw.formats.lines import Record

Rows = Sequence[Sequence[str]]

SKIP_ADVICE = "Pass --header: the number of lines to skip."
YEAR = re.compile(r"(19|20)\d\d")

# Titles and details of an export end within this many lines.
MOST_PREAMBLE_LINES = 100

# A value that ends in a number, or a mark for one that is missing, is unlikely as a unit.
SPOILT_VALUE = re.compile(r"[^#].*\s[-+]?\d[\d.,]*|[-?.*]+")

# It starts as a number does, is a spreadsheet's error such as #DIV/0!, or is a rough number.
ROUGHLY = r"[<>=~≈≤≥$€£]+|(?i:about|approx\w*|around|c|ca|circa|est|nearly|over|roughly|under)[. ]"
DAMAGED_VALUE = re.compile(rf"[-+.]*\d|#[A-Z/0]+[!?]$|({ROUGHLY}) *[-+]?\d[\d.,]*$")


@dataclass
class Header:
    rows: Sequence[Record]  # the first of the data
    width: int  # without the empty columns at the end
    line: int | None = None  # of the names
    names: Sequence[str] = ()
    units: Sequence[str] = ()


def filled(cells: Sequence[str]) -> int:
    """The number of cells without the empty ones at the end."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def kinds(cells: Sequence[str]) -> list[Kind]:
    return [kind_of(cell) for cell in cells[: min(filled(cells), 16)]]


def is_data(cells: Sequence[str]) -> bool:
    first, found = cells[0].strip(), set(kinds(cells))
    is_comment = first.startswith("#") and (first[1:2] in ("", " ") or "number" not in found)
    has_values = bool(found & {"number", "time"}) or found <= {"empty"}
    return bool(DAMAGED_VALUE.match(first)) or (has_values and not is_comment)


def find_header(source: Source, records: Sequence[Record]) -> Header:
    is_toa5 = len(records) > 3 and records[0][1][0] == "TOA5"
    if (skipped := source.count("header")) is not None:
        start = sum(number <= skipped for number, _ in records)
    else:
        start = 4 if is_toa5 else find_data(source, records)
    if start == len(records):
        raise source.error("the file has no data. Check --header and --separator.")
    body = [cells for _, cells in records[start:]]
    width = min(statistics.mode(map(len, body)), max(*map(filled, body), 1))

    # R leaves out the name of the first column, which holds the names of the rows.
    above = [
        (number, [""] * (len(row) == width - 1 > 1) + [tidy(it).strip("'#").strip() for it in row])
        for number, row in (records[1:3] if is_toa5 else records[:start])
        if len(row) >= width - (width > 2) and not (row[0].startswith("# ") and len(row) == 1)
    ]

    # pandas writes a line for each level of the names, and then one with the name of the index.
    levels = [cells[1:width] for _, cells in above[:-1] if filled(cells) == width]
    if len(levels) > 1 and width > filled(index := above[-1][1]) == 1:
        return Header(records[start:], width, above[0][0], [index[0], *joined_levels(levels)])

    # A spreadsheet pads a title with empty cells.
    longest = max(map(len, body))
    above = [line for line in above if min(width, 2) <= filled(line[1]) <= longest][-4:]
    if not above:
        return Header(records[start:], width)
    wanted = {str(name).casefold() for name in each_of(source.options.get("column"))}
    best = max(range(len(above)), key=lambda at: (*merit(above[at][1], wanted), at))
    if is_toa5 or (width == 1 and not is_unit(above[-1][1][0])):
        best = 0 if is_toa5 else len(above) - 1
    (line, names), *below = above[best:]
    width = max(width, filled(names))
    units = [unit.strip("()[]") for _, cells in below[:1] for unit in cells]
    return Header(records[start:], width, line, names[:width], units)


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
        is_wider = filled(rows[at - 1]) < filled(rows[at])
        is_gap = filled(rows[at - 1]) == 1 and kinds(rows[at])[:1] == ["text"]
        is_names = at - 1 not in data and not (is_gap and len(detail) == len(rows[at]))
        has_header = is_names or (is_wider and is_numbered(rows[at], rows[at + 1 :]))
        shapes = map(kinds, rows[at : at + 20] if has_header else ())
        if has_header and not any(it in [kinds(rows[n]) for n in data[:count]] for it in shapes):
            start = at
            break
    if start == len(rows):
        return start

    start = first_row(source, records, rows, start)
    (line, _), row, below = records[start], rows[start], rows[start + 1 :]
    above = rows[start - 1] if start else []
    if below and (not above or filled(above) < filled(row) or above[0] == row[0] == ""):
        if is_numbered(row, below):
            return start + 1
        if may_be_numbered([cell.strip() for cell in row], below):
            advice = "Pass --header: the lines to skip, or 0 if this one is data."
            raise source.error(f"it may be a header that numbers the columns. {advice}", line)
    if start > 0 and len(row) == 1:
        if SPOILT_VALUE.fullmatch(name := above[0]) and (start > 1 or " " not in name):
            problem = f"it may be a header, or a value that --missing should name. {SKIP_ADVICE}"
            raise source.error(problem, records[start - 1][0])
        if not filled(row) and (start > 1 or " " in name.strip()):  # else pandas' name and a gap
            raise source.error(f"it may be a gap, or the end of a title. {SKIP_ADVICE}", line)
    return start


def first_row(source: Source, records: Sequence[Record], rows: Rows, start: int) -> int:
    """A row of gaps has no number to show that it is data. But it may say NA, or its key may recur."""
    first, found = rows[start], kinds(rows[start])
    keys = [at for at, kind in enumerate(found) if kind == "text"][:1]
    places = [at for at, kind in enumerate(found) if kind not in ("text", "empty")]
    rest = [row for row in rows[start:] if len(row) == len(first)]

    def has_gaps(row: Sequence[str]) -> bool:
        is_row = places and len(row) == len(first) and all(re.search(r"\w", row[n]) for n in keys)
        values = (row[at].strip("? ") for at in places)
        return bool(is_row) and all(it.lower() in GAPS or DAMAGED_VALUE.match(it) for it in values)

    while start and len(row := rows[start - 1]) == len(first):
        is_sure = rows.count(row) > 1 or all(
            row[at].strip().lower() in GAPS - {""} for at in places
        )
        recurs = any(it[at] == row[at] and is_data(it) for at in keys for it in rest)
        if recurs or (is_sure and has_gaps(row)):
            start -= 1
            continue
        names = [it for it in rows[:start] if filled(it) >= len(found) and not has_gaps(it)]
        if has_gaps(row) and len(names) == 1:  # under several, it is pandas' name for the index
            problem = f"it may be a title, or a row of gaps or damaged values. {SKIP_ADVICE}"
            raise source.error(problem, records[start - 1][0])
        break
    return start


def may_be_numbered(cells: Sequence[str], below: Rows) -> bool:
    """A row that counts up may be data, or a header that nothing else marks as one."""
    numbers = cells[kind_of(cells[0]) == "text" :]
    first = int(numbers[:1] == ["1"] and len(numbers) > 2)
    counts = bool(numbers) and numbers == [str(first + n) for n in range(len(numbers))]
    is_axis = rises_evenly(numbers) and not any(rises_evenly(row[1:]) for row in below[:10])
    if len(numbers) > 1 and all(map(YEAR.fullmatch, numbers)):  # unless the samples are near 2000
        is_axis |= not any(YEAR.fullmatch(cell) for row in below[:10] for cell in row)
    return is_axis or (counts and ((len(cells) > 2 and cells[0] == "0") or have_fractions(below)))


def steps_of(cells: Sequence[str]) -> list[float]:
    """From each number to the next. There are none if a cell holds anything else."""
    try:
        numbers = to_numbers([cell.replace(",", ".") for cell in cells], None)
    except BadCell:
        return []
    return np.diff(numbers).tolist() if np.isfinite(numbers).all() else []


def rises_evenly(cells: Sequence[str]) -> bool:
    """As wavelengths or rounded times do, over enough cells to rule out chance."""
    steps = steps_of(cells[: filled(cells)])
    return len(steps) > 3 and min(steps) > 0.8 * max(steps) > 0


def have_fractions(rows: Rows) -> bool:
    """But for those that are gaps."""
    rows = [row for row in rows if filled(row)]
    return bool(rows) and all(any(re.search(r"\d[.,e]-?\d", it) for it in row) for row in rows)


def is_numbered(cells: Sequence[str], below: Rows) -> bool:
    """Whether the row numbers the columns, as pandas does in ",0,1,2" and in "id,1,2,3"."""
    cells, index = [cell.strip() for cell in cells[: filled(cells)]], [row[0] for row in below]
    has_corner = cells[:1] == [""] and bool(below) and all(map(str.strip, index))
    if has_corner and len(cells) > 2:  # which marks a header, whatever numbers the columns have
        is_index = kind_of(index[0]) != "number" or set(steps_of(["-1", *index])) == {1}
        if is_index or (len(cells) > 3 and min(steps_of(cells[1:]), default=0) > 0):
            return True
    words = [cell for cell in cells if not cell.isdecimal()]
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    counts = numbers and numbers[0] <= 1 and (np.diff(np.array(numbers, object)) == 1).all()
    if not counts or not below or "number" in map(kind_of, words):
        return False
    if words == cells[:1] == [""]:
        return has_corner
    roles = (KEY_NAME, TIME_NAME, LABEL_NAME, INDEX_NAME)
    if words and all(word and any(role.fullmatch(word) for role in roles) for word in words):
        return cells[0] not in map(str.strip, index)
    if kind_of(cells[0]) == "text" and kind_of(index[0]) != "text":
        return True
    return cells[0] == "0" and not words and len(numbers) > 2 and have_fractions(below)
