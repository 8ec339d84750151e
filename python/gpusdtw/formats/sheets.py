"""Excel workbooks. A sheet is read as the CSV file that it shows, so a line's number is its row's."""

import csv
import itertools
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import IO, Any

from gpusdtw.extras import require
from gpusdtw.formats.base import Series, Source, listed
from gpusdtw.formats.text import read_text


def open_sheets(file: IO[bytes], has_results: bool) -> list[Any]:
    """Their cells have either the formulas, or the results that were saved with them."""
    book = require("openpyxl", "xlsx").load_workbook(file, read_only=True, data_only=has_results)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs write too small a size
    return list(book.worksheets)


def has_numbers(sheet: Any) -> bool:
    """A sheet of notes has none, but for a date or a version."""
    values = (value for row in sheet.values for value in row)
    numbers = (value for value in values if re.fullmatch(r"[-+]?[.,]?\d[\d.,e+-]*", str(value)))
    return len(list(itertools.islice(numbers, 2))) == 2


def choose_sheet(source: Source, sheets: Sequence[Any]) -> int:
    names = [sheet.title for sheet in sheets]
    if (wanted := source.options.get("sheet")) is not None:
        for spellings in (names, [str(number) for number in range(1, len(names) + 1)]):
            for at, spelling in enumerate(spellings):
                if spelling.casefold() == str(wanted).casefold():
                    return at
        raise source.error(f"there is no sheet {wanted!r}. The sheets are {listed(names)}.")
    filled = [at for at, sheet in enumerate(sheets) if has_numbers(sheet)]
    shown = [at for at in filled if sheets[at].sheet_state == "visible"] or filled
    if len(shown) > 1:
        raise source.error(
            f"the sheets {listed(names, shown)} all have numbers. Choose with --sheet."
        )
    return shown[0] if shown else 0


def read_cells(source: Source) -> tuple[str, list[list[Any]]]:
    """Which sheet was read, as the summary says it, and its rows."""
    # openpyxl warns of the styles and extensions that it would not write back.
    with open(source.path, "rb") as file, warnings.catch_warnings(action="ignore"):
        sheets = open_sheets(file, has_results=True)
        at = choose_sheet(source, sheets)
        rows, blanks = [], set()
        for cells in sheets[at].rows:
            rows.append([cell.value for cell in cells])
            blanks |= {
                cell.coordinate
                for cell in cells
                if cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate")
            }
        formulas = open_sheets(file, has_results=False)[at].rows if blanks else ()
        for cell in itertools.chain.from_iterable(formulas):
            if cell.data_type == "f" and cell.coordinate in blanks:
                raise source.error(
                    f"the formula in {cell.coordinate} was saved without its result. "
                    "Open the workbook in a spreadsheet, and save it again."
                )
    others = [sheet.title for sheet in sheets if sheet is not sheets[at]]
    return f"sheet: {sheets[at].title!r}" + f", and not {listed(others)}" * bool(others), rows


def spelled(column: Sequence[Any], decimal: str) -> list[str]:
    has_clock = any(isinstance(cell, datetime) and cell.time() != time() for cell in column)

    def spell(cell: object) -> str:
        if isinstance(cell, timedelta):
            cell = cell.total_seconds()
        if isinstance(cell, float):
            return repr(cell).replace(".", decimal)
        if isinstance(cell, datetime) and not has_clock:
            cell = cell.date()
        return "" if cell is None else " ".join(str(cell).splitlines()).strip()

    return list(map(spell, column))


def read_xlsx(source: Source) -> Iterator[Series]:
    choice, rows = read_cells(source)
    decimal = source.word("decimal", ".", ",") or "."
    columns = [spelled(column, decimal) for column in itertools.zip_longest(*rows)]
    filled = [at for at, column in enumerate(columns) if any(column)]
    if not filled:
        raise source.error(f"the sheet is empty ({choice}).")
    options = source.options | {"format": "xlsx", "separator": "tab"}
    if any(isinstance(cell, float | timedelta) for row in rows for cell in row):
        options["decimal"] = decimal  # else only cells of text have a mark, which must show itself
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="") as file:
        table = zip(*columns[filled[0] : filled[-1] + 1], strict=True)
        csv.writer(file, "excel-tab").writerows(row if any(row) else () for row in table)
        file.flush()
        del rows, columns, table
        yield from read_text(
            replace(
                source,
                path=Path(file.name),
                options=options,
                say=lambda note: source.say(f"{choice}; {note}"),
            )
        )
