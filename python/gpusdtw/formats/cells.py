"""Numbers and times as text files spell them."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Kind = Literal["number", "time", "clock", "text", "empty", "array"]

GAPS = frozenset(("", "na", "n/a", "#n/a", "<na>", "null", "none"))


def number_pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)"
    return re.compile(
        rf"[-+]?(({whole}([{point}]\d*)?|[{point}]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.I
    )


# By the decimal mark. The other mark may divide the thousands.
NUMBERS = {".": number_pattern(".", ","), ",": number_pattern(",", ".")}

MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(MONTHS, 1)
    for spelling in (name, name[:3], name[:4])
}
MONTH = f"(?P<month>{'|'.join(MONTH_NUMBERS)})\\.?"
CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d([.,]\d+)?))? ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[-+]\d\d(:?\d\d)?)?"
TIMES = [
    re.compile(rf"{date}((t|,? +){CLOCK})?", re.I)
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<first>\d\d?)[-/.](?P<other>\d\d?)[-/.](?P<year>\d{4}|\d\d)",
        r"(?P<year>\d{4})[-/](?P<month>\d\d?)",
        rf"(?P<day>\d\d?)\.?[-/ ]?{MONTH}[-/ ]?(?P<year>\d{{4}}|\d\d)",
        rf"{MONTH}[-/ ]((?P<day>\d\d?),?[-/ ])?(?P<year>\d{{4}})",
    )
]
PLAIN_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T][0-2]\d:\d\d(:\d\d(\.\d+)?)?)?")


class BadCell(Exception):
    """The cell with this index is not what its column holds."""

    def __init__(self, index: int, problem: str) -> None:
        self.index, self.problem = index, problem


def tidy(cell: str) -> str:
    """Spreadsheets and web pages write no-break spaces and a typographic minus sign."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return cell.strip()


def time_parts(cell: str) -> dict[str, Any] | None:
    for pattern in TIMES:
        if match := pattern.fullmatch(cell):
            return match.groupdict()
    return None


def kind_of(cell: str) -> Kind:
    cell = tidy(cell)
    if cell.lower() in GAPS:
        return "empty"
    if NUMBERS["."].fullmatch(cell) or NUMBERS[","].fullmatch(cell):
        return "number"
    if time_parts(cell):
        return "time"
    return "clock" if re.fullmatch(CLOCK, cell, re.I) else "text"


def decimal_marks(cell: str) -> str:
    """The marks under which the cell is a number."""
    return "".join(mark for mark, pattern in NUMBERS.items() if pattern.fullmatch(tidy(cell)))


def to_numbers(cells: Sequence[str], decimal: str | None) -> NDArray[np.float64]:
    """Without a known decimal mark, it is a point, and no comma may divide the thousands."""
    if decimal != "," and "_" not in "".join(cells):
        try:
            return np.fromiter(map(float, cells), np.float64, len(cells))
        except ValueError:
            pass
    plain = str.maketrans(",", ".", ". '") if decimal == "," else str.maketrans("", "", ", '")
    numbers = np.full(len(cells), np.nan)
    for index, cell in enumerate(map(tidy, cells)):
        if NUMBERS[decimal or "."].fullmatch(cell) and (decimal or "," not in cell):
            numbers[index] = float(cell.translate(plain))
        elif cell.lower() not in GAPS:
            raise BadCell(
                index,
                f"{cell[:40]!r} is not a number. Write a gap as NA, or check --separator, "
                "--decimal and --header (the lines to skip).",
            )
    return numbers


def to_number_times(cells: Sequence[str], decimal: str | None) -> NDArray[Any]:
    """Whole numbers keep all their digits, as nanoseconds need."""
    if "_" not in "".join(cells):
        try:
            return np.fromiter(map(int, cells), np.int64, len(cells))
        except (ValueError, OverflowError):
            pass
    return to_numbers(cells, decimal)


def find_date_order(cells: Iterable[str]) -> str | None:
    """The order that the first telling date shows, or None if every date could be read both ways."""
    for cell in cells:
        parts = time_parts(tidy(cell))
        if parts and "first" in parts and max(int(parts["first"]), int(parts["other"])) > 12:
            return "day-first" if int(parts["first"]) > 12 else "month-first"
    return None


def may_start_with_year(cells: Iterable[str]) -> bool:
    """Whether the last of three short numbers changes most often, as in 24-01-13 and 24-01-14."""
    parts = (time_parts(tidy(cell)) or {} for cell in cells)
    short = itertools.takewhile(lambda part: "first" in part and len(part["year"]) == 2, parts)
    dates = itertools.groupby((part["first"], part["other"], part["year"]) for part in short)
    fields = zip(*(date for date, _ in itertools.islice(dates, 20)), strict=True)
    runs = [len(list(itertools.groupby(field))) for field in fields]
    return bool(runs) and runs[2] > max(runs[:2])


def needs_date_order(cell: str) -> bool:
    return "first" in (time_parts(tidy(cell)) or ())


def to_iso(parts: dict[str, Any], date_order: str | None) -> str:
    if date_order == "year-first" and "first" in parts:
        parts = parts | {
            "year": parts["first"].zfill(2),
            "month": parts["other"],
            "day": parts["year"],
        }
    year, month, day = int(parts["year"]), parts.get("month"), parts.get("day") or 1
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000
    if month is None:
        if date_order is None:
            return ""
        month, day = (parts["first"], parts["other"])[:: 1 if date_order == "month-first" else -1]
    month = MONTH_NUMBERS.get(month.lower(), month)
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    second = (parts["second"] or "00").replace(",", ".")[:9]
    zone = parts["zone"] or ""
    return f"{year:04}-{int(month):02}-{int(day):02}T{hour:02}:{parts['minute'] or '00'}:{second}{'Z' if zone.isalpha() else zone}"


def to_times(cells: Sequence[str], date_order: str | None) -> tuple[NDArray[np.datetime64], bool]:
    """The times, and whether any has a zone. Then all are in UTC, as are those that have none."""
    if all(map(PLAIN_ISO.fullmatch, cells)):
        try:
            return np.array(cells, "datetime64[us]"), False
        except ValueError:
            pass
    parts = [time_parts(tidy(cell)) for cell in cells]
    texts = [to_iso(part, date_order) if part else "" for part in parts]

    # The end of a day, and a leap second, are the start of what follows.
    late = np.array([("T24:00:00" in text) * 3600 + (text[16:19] == ":60") for text in texts])
    texts = [
        text.replace("T24:00:00", "T23:00:00").replace(":60", ":59") if by else text
        for text, by in zip(texts, late, strict=True)
    ]
    has_zones = any(part and part["zone"] for part in parts)
    if has_zones:
        texts = [
            text + "Z" * bool(part and not part["zone"])
            for text, part in zip(texts, parts, strict=True)
        ]
    parsed = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    if parsed.hasnans:
        index = int(np.argmax(parsed.isna()))
        raise BadCell(
            index,
            f"{cells[index].strip()[:40]!r} is not a time like those around it. "
            "Write it as in 2024-01-31 23:30, or check --date-order and --header.",
        )
    return parsed.tz_localize(None).to_numpy("datetime64[us]") + late.astype(
        "timedelta64[s]"
    ), has_zones
