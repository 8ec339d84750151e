"""The lines of a text file, and their cells."""

import csv
import gzip
import io
import itertools
import re
import statistics
from collections.abc import Iterator, Sequence

from gpusdtw.formats.base import Source
from gpusdtw.formats.cells import kind_of

Line = tuple[int, str]
Record = tuple[int, list[str]]  # the number of its first line, and its cells

SPACES = " "
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES}
BLANKS = " \t\n\N{NO-BREAK SPACE}"
BLOCK_CHARACTERS = 1 << 16


def decode(source: Source) -> Iterator[Line]:
    """Some whole lines at a time, after the number of the first."""
    encoding = source.options.get("encoding") or "utf-8"
    advice = f"this is not {encoding} text. Name its encoding, as in --encoding cp1252 or --encoding utf-16."
    opener = gzip.open if source.path.suffix.lower() == ".gz" else open
    number = 1
    try:
        with opener(source.path, "rt", encoding=encoding) as file:
            while text := file.read(BLOCK_CHARACTERS) + file.readline():
                if "\0" in text:
                    line = number + text.count("\n", 0, text.index("\0"))
                    raise source.error(f"there is a NUL, so {advice}", line)
                yield number, text.removeprefix("\ufeff") if number == 1 else text
                number += text.count("\n")
    except UnicodeError:
        raise source.error(advice) from None


def last_line(source: Source) -> int:
    """The last that has something in it and is not in the footer."""
    filled = ((number, text.rstrip(BLANKS + ",;|")) for number, text in decode(source))
    last = max((number + text.count("\n") for number, text in filled if text), default=0)
    return last - (source.count("footer") or 0)


def read_blocks(source: Source, first: int = 1) -> Iterator[Line]:
    """As `decode`, from the line `first` up to the footer."""
    last = last_line(source) if source.count("footer") else None
    for number, text in decode(source):
        if number < first or last is not None:
            end = None if last is None else max(last + 1 - number, 0)
            text = "".join(io.StringIO(text).readlines()[max(first - number, 0) : end])
        if text:
            yield max(number, first), text


def read_lines(source: Source, first: int = 1) -> Iterator[Line]:
    for number, text in read_blocks(source, first):
        yield from enumerate(text.removesuffix("\n").split("\n"), number)


def read_records(source: Source, separator: str, first: int = 1) -> Iterator[Record]:
    """A blank line has no cells. Cells keep their spaces."""
    lines = read_lines(source, first)

    def continued(line: str) -> Iterator[str]:
        yield (line.strip(" \t").replace("\t", " ") if separator == SPACES else line) + "\n"
        yield from (line + "\n" for _, line in lines)
        raise csv.Error

    for number, line in lines:
        if '"' in line:
            rows = csv.reader(continued(line), delimiter=separator, skipinitialspace=True)
            try:
                yield number, next(rows)
            except csv.Error:
                raise source.error("a quotation mark is never closed.", number) from None
        elif not line.strip(BLANKS) and separator not in line.strip(" "):
            yield number, []
        elif separator == SPACES:
            yield number, line.split() if line.isascii() else re.findall("[^ \t]+", line)
        else:
            yield number, line.split(separator)


def is_empty(cells: Sequence[str]) -> bool:
    """One empty cell was quoted, which is how pandas writes a gap."""
    return len(cells) != 1 and not any(map(str.strip, cells))


def find_separator(source: Source) -> str:
    """The one that is asked for, or else the one that makes the most of the file numbers and times."""
    if (asked := source.options.get("separator")) is not None:
        separator = SEPARATOR_NAMES.get(asked.lower(), asked)
        if len(separator) != 1 or separator in '"\r\n':
            raise source.error(f"unknown --separator {asked!r}. Use one character, tab or space.")
        return separator
    lines = (line[:500] for _, line in read_lines(source, (source.count("header") or 0) + 1))
    top = list(itertools.islice(filter(str.strip, lines), 150))
    sample = [line for line in top if re.search(r"\d", line)][-20:]
    rows = {it: [split(line, it) for line in sample] for it in "\t;|, "}
    shares = {it: share_of_data(rows[it], it) for it in rows}

    # Spaces may be inside the cells, as in 10 janv. 2024. Then the names show the separator.
    names = top[0] if sample and not re.search(r"\d", top[0]) else ""
    fits = [it for it in rows if 1 < len(split(names, it)) == statistics.mode(map(len, rows[it]))]
    is_spelled = source.options.get("time_format") and sorted(shares.values())[-2] >= 0.5
    if is_spelled or (any(map(shares.get, fits)) and not (SPACES in fits and shares[SPACES])):
        del shares[SPACES]
    return max(shares, key=shares.__getitem__)


def split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.strip()], delimiter=separator, skipinitialspace=True), [])


def share_of_data(rows: Sequence[Sequence[str]], separator: str) -> float:
    """If the lines have no separator at all, the comma wins."""
    if 2 * sum(len(row) > 1 for row in rows) < len(rows) + (separator == SPACES):
        return 0.01 if separator == "," else 0
    return statistics.mean([kind_of(cell) != "text" for row in rows for cell in row if cell] or [0])
