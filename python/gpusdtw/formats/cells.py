"""Numbers as text files spell them, and what kind of thing a cell holds."""

import contextlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Kind = Literal["number", "time", "clock", "text", "empty", "array"]

GAPS = frozenset(("", "na", "n/a", "#n/a", "<na>", "null", "none"))

# By the decimal mark, which P stands for. The other mark, G, may divide the thousands.
NUMBER = r"[-+]?(((\d+|[1-9]\d{0,2}([G ']\d{3})+)([P]\d*)?|[P]\d+)(e[-+]?\d+)?|nan|inf|infinity)"
NUMBERS = {
    marks[0]: re.compile(NUMBER.translate(str.maketrans("PG", marks)), re.I)
    for marks in (".,", ",.")
}

# Each group is named after its directive in strptime, but for the two that --date-order settles.
MONTH_NAME = (
    "(?P<b>jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    r"|(sept?|septem|octo?|novem|decem)(ber)?|nov|dec)\.?"
)
WEEKDAY = r"((?P<a>(mon|tue|wed|thu|fri|sat|sun)([a-z]*day)?)\.?,? +)?"
ZONE = r" ?(?P<z>z|utc|gmt|[-+]\d\d(:?\d\d)?)?"
CLOCK = (
    r"(?!(?<!t)\d\d?:\d\d ?-\d\d:\d\d)"  # 10:00-11:00 is a span, and has no zone
    rf"(?P<H>\d\d?):(?P<M>\d\d)(:(?P<S>\d\d)([.,](?P<f>\d+))?)? ?(?P<p>[ap]m)?{ZONE}"
)
DATES = (
    r"(?P<Y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
    r"(?P<first>\d\d?)[-/.](?P<other>\d\d?)[-/.](?P<Y>\d{4}|\d\d)",
    r"(?P<Y>\d{4})[-/](?P<m>\d\d?)",
    rf"(?P<Y>\d{{4}})[-/ ]{MONTH_NAME}([-/ ](?P<d>\d\d?))?",
    rf"(?P<d>\d\d?)\.?[-/ ]?{MONTH_NAME}[-/ ]?(?P<Y>\d{{4}}|\d\d)",
    rf"{MONTH_NAME}[-/ ]((?P<d>\d\d?),?[-/ ])?(?P<Y>\d{{4}})",
)
# Ten digits that start with 18 are the seconds since 1970.
DIGITS = re.compile(
    r"(?!18\d{8}$)(?P<Y>(1[89]|20)\d\d)(?P<m>0[1-9]|1[0-2])((?P<d>0[1-9]|[12]\d|3[01])"
    rf"([t _]?(?P<H>[01]\d|2[0-4]):?((?P<M>[0-5]\d):?((?P<S>[0-5]\d)(\.(?P<f>\d+))?)?)?{ZONE})?)?",
    re.I,
)
TIMES = [
    *(re.compile(rf"{WEEKDAY}{date}((t|,? +){CLOCK})?", re.I) for date in DATES),
    DIGITS,
    re.compile(CLOCK, re.I),
]


class BadCell(Exception):
    """The cell with this index is not what its column holds."""

    def __init__(self, index: int, problem: str) -> None:
        self.index, self.problem = index, problem


def tidy(cell: str) -> str:
    """Spreadsheets and web pages write no-break spaces and a typographic minus sign."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return cell.strip()


def match_time(cell: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(cell) for pattern in TIMES)), None)


def kind_of(cell: str) -> Kind:
    cell = tidy(cell)
    if cell.lower() in GAPS:
        return "empty"
    if NUMBERS["."].fullmatch(cell) or NUMBERS[","].fullmatch(cell):
        return "number"
    if match := match_time(cell):
        return "time" if "Y" in match.re.groupindex else "clock"
    return "text"


def usual_kind(cells: Iterable[str]) -> Kind:
    """That of most cells, so that a damaged cell is an error and does not hide its column."""
    found = Counter(map(kind_of, cells))
    del found["empty"]
    return max(found, key=lambda kind: (found[kind], kind != "text"), default="empty")


def decimal_marks(cell: str) -> str:
    """The marks under which the cell is a number."""
    return "".join(mark for mark, pattern in NUMBERS.items() if pattern.fullmatch(tidy(cell)))


def to_numbers(
    cells: Sequence[str], decimal: str | None, missing: Collection[str] = (), whole: bool = False
) -> NDArray[Any]:
    """Without a known decimal mark, it is a point, and no comma may divide the thousands.

    With `whole`, a column of whole numbers keeps all its digits, as nanoseconds need.
    """
    if missing:
        cells = ["nan" if tidy(cell) in missing else cell for cell in cells]
    text = "".join(cells)
    if "_" not in text and not (decimal == "," and "." in text):
        pointed = [cell.replace(",", ".") for cell in cells] if decimal == "," else cells
        for kind in (int, float) if whole else (float,):
            with contextlib.suppress(ValueError, OverflowError):
                return np.fromiter(map(kind, pointed), kind, len(cells))
    plain = str.maketrans(",", ".", ". '") if decimal == "," else str.maketrans("", "", ", '")
    numbers = np.full(len(cells), np.nan)
    for index, cell in enumerate(map(tidy, cells)):
        if NUMBERS[decimal or "."].fullmatch(cell) and (decimal or "," not in cell):
            numbers[index] = float(cell.translate(plain))
        elif cell.lower() not in GAPS:
            raise BadCell(index, f"{cell[:40]!r} is not a number.")
    return numbers
