"""The lines of a text file, and their cells."""

import csv
import gzip
import itertools
import re
from collections.abc import Iterator, Sequence

from gpusdtw.errors import InputError
from gpusdtw.formats.base import Source
from gpusdtw.formats.cells import kind_of

Line = tuple[int, str]
Record = tuple[int, list[str]]  # the number of its first line, and its cells

SPACES = " "
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES}
BLANKS = " \t\n\N{NO-BREAK SPACE}"
BLOCK_CHARACTERS = 1 << 18


def read_lines(source: Source) -> Iterator[Line]:
    return itertools.chain.from_iterable(
        enumerate(lines, first) for first, lines in read_blocks(source)
    )


def read_blocks(source: Source) -> Iterator[tuple[int, list[str]]]:
    """Some lines at a time, after the number of the first."""
    encoding = source.options.get("encoding") or "utf-8"
    advice = f"this is not {encoding} text. Name its encoding, as in --encoding cp1252 or --encoding utf-16."
    opener = gzip.open if source.path.suffix.lower() == ".gz" else open
    number = 1
    try:
        with opener(source.path, "rt", encoding=encoding) as file:
            while lines := file.readlines(BLOCK_CHARACTERS):
                if number == 1:
                    lines[0] = lines[0].removeprefix("\ufeff")
                if "\0" in "".join(lines):
                    first = next(at for at, line in enumerate(lines, number) if "\0" in line)
                    raise source.error(f"there is a NUL, so {advice}", first)
                yield number, lines
                number += len(lines)
    except UnicodeError:
        raise source.error(advice) from None
    except LookupError:
        raise InputError(f"unknown --encoding {encoding!r}.") from None


def read_records(source: Source, separator: str, first_line: int = 1) -> Iterator[Record]:
    """Leaves out the lines that have nothing in them but separators. Cells keep their spaces."""
    lines = itertools.islice(read_lines(source), first_line - 1, None)
    nothing = separator + BLANKS

    def continuation(start: int) -> Iterator[str]:
        yield from (line for _, line in lines)
        raise source.error("a quotation mark is never closed.", start)

    for number, line in lines:
        if not line.strip(nothing):
            continue
        if '"' not in line:
            yield (
                number,
                line.split() if separator == SPACES and line.isascii() else split(line, separator),
            )
            continue
        text = itertools.chain(
            [line.strip(" \t\n") + "\n" if separator == SPACES else line], continuation(number)
        )
        try:
            cells = next(csv.reader(text, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            raise source.error("a quotation mark is never closed.", number) from None
        if len(cells) == 1 or any(cells):
            yield number, cells


def plain_columns(lines: Sequence[str], separator: str, width: int) -> list[list[str]] | None:
    """A quick way to the columns, if every line has just `width` cells and none is quoted or empty."""
    text = "".join(lines).removesuffix("\n")
    if (
        separator == SPACES
        or '"' in text
        or not all(map(str.strip, lines, itertools.repeat(separator + BLANKS)))
    ):
        return None
    if set(map(str.count, lines, itertools.repeat(separator))) != {width - 1}:
        return None
    cells = text.replace("\n", separator).split(separator)
    return [cells[at::width] for at in range(width)]


def split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return re.split("[ \t]+", line.strip(" \t\n"))
    return line.rstrip("\n").split(separator)


def find_separator(source: Source) -> str:
    """The one that is asked for, or else the one that makes the most of the file numbers and times."""
    if (asked := source.options.get("separator")) is not None:
        separator = SEPARATOR_NAMES.get(asked.lower(), asked)
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(f"unknown --separator {asked!r}. Use one character, tab or space.")
        return separator
    lines = (
        line[:500].strip("\n")
        for number, line in read_lines(source)
        if number > (source.options.get("header") or 0)
    )
    sample = list(itertools.islice((line for line in lines if re.search(r"\d", line)), 100))
    return max("\t;|, ", key=lambda separator: share_of_data(sample[-20:], separator))


def share_of_data(lines: Sequence[str], separator: str) -> float:
    """If the lines have no separator at all, the comma wins."""
    rows = [
        next(csv.reader([line.strip()], delimiter=separator, skipinitialspace=True), [])
        for line in lines
    ]
    if 2 * sum(len(row) > 1 for row in rows) < len(rows) + (separator == SPACES):
        return 0.01 if separator == "," else 0
    cells = [cell for row in rows for cell in row if cell]
    return sum(kind_of(cell) != "text" for cell in cells) / max(len(cells), 1)
