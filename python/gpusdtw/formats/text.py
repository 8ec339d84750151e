"""CSV, TSV and the UCR archive's files. A file is read twice: its first lines, and then all of it."""

import functools
import io
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpusdtw.formats import cells, lines
from gpusdtw.formats.base import Series, Source, as_key
from gpusdtw.formats.cells import Kind, decimal_marks, kind_of, tidy
from gpusdtw.formats.header import filled, find_header
from gpusdtw.formats.layout import HEAD_ROWS, KEY_NAME, TOTAL, Head, Plan, choose
from gpusdtw.formats.lines import Record, is_empty
from gpusdtw.formats.readings import Table, not_a_number, total_error

HEAD_CELLS = 50_000
CHUNK_CELLS = 1 << 18
GAPS = ["", "NA", "NaN", "nan"]  # the usual ones, for pandas. cells.py knows the others.
SPOILT_NUMBER = re.compile(r"\W*\d[\d.,]*\D{0,6}")

# Earlier versions of pandas round the last digit wrongly unless they are asked not to.
IS_EXACT = [int(part) for part in pd.__version__.split(".")[:2]] >= [3, 1]
EXACTLY: dict[str, Any] = {} if IS_EXACT else {"float_precision": "round_trip"}


class Stream(io.TextIOBase):
    """Hands decoded text to pandas. It `is_regular` while each line is a row of `width` cells."""

    def __init__(self, blocks: Iterator[lines.Line], separator: str, width: int) -> None:
        self.blocks, self.row = blocks, (separator * (width - 1) + "\n").encode()
        self.others = bytes(set(range(256)) - set(f'{separator}\n"'.encode()))
        self.empty = re.compile(rf"\n[\s{re.escape(separator)}]")
        self.is_regular = separator != lines.SPACES

    def read(self, size: int | None = -1, /) -> str:
        _, text = next(self.blocks, (0, ""))
        if text and self.is_regular:
            marks = text.removesuffix("\n").encode().translate(None, self.others) + b"\n"
            is_full = marks == self.row * marks.count(b"\n")
            self.is_regular = is_full and not self.empty.search("\n" + text)
        return text


class TextTable:
    def __init__(self, source: Source) -> None:
        self.source, self.skipped = source, 0
        self.decimal = source.word("decimal", ".", ",")
        self.separator = lines.find_separator(source)
        if self.decimal == self.separator == "," and source.options.get("separator") is None:
            has_quoted_cells = any("," in cell for _, row in self.first_records() for cell in row)
            self.separator = "," if has_quoted_cells else ";"
        records = self.first_records()
        self.records = functools.partial(lines.read_records, source, self.separator)
        self.header = find_header(source, records)
        self.sample, starts = self.header.rows, [line for line, _ in self.header.rows]
        self.above = [line for line, _ in records if line < starts[0]]
        self.empty_lines = source.word("empty_lines", "gaps", "skip")
        self.first = max(self.above, default=0) + 1 if self.empty_lines == "gaps" else starts[0]
        self.is_double_spaced = len(starts) > 2 and set(np.diff(starts)) == {2}
        self.takes_any_row = source.word("layout", "values", "times", "series") == "series"
        self.last_line = functools.cache(lambda: lines.last_line(source))
        self.column = functools.cache(self.first_cells)
        settling = ("separator", "decimal", "layout", "column", "time_column")
        if self.separator == "," and all(source.options.get(name) is None for name in settling):
            self.check_for_split_numbers()

        # A decimal comma gives each row a cell more than the header, as R's quoted names of rows do.
        is_short = len(dict(records).get(self.header.line or 0, ())) == self.header.width - 1 > 1
        top = itertools.islice(lines.read_lines(source, starts[0]), 100)
        are_split = (re.fullmatch(r'([^"].*,-?\d+,\d+)?', text.strip()) for _, text in top)
        if is_short and not source.options.get("separator") and all(are_split):
            advice = "Put numbers with decimal commas in quotes, or else pass --separator ,"
            raise source.error(f"it has a cell more than the header. {advice}", starts[0])

    def first_records(self) -> list[Record]:
        records, size, skipped = [], 0, self.source.count("header") or 0
        for line, row in lines.read_records(self.source, self.separator):
            records += [] if is_empty(row) else [(line, row)]
            size += len(row)
            is_enough = len(records) > HEAD_ROWS + skipped or size > HEAD_CELLS
            if is_enough and records and line > skipped + 10:
                break
        return records

    def first_cells(self, at: int) -> list[str]:
        found = (row[at].strip() for _, row in self.sample if at < len(row))
        return ["" if cell in self.source.missing else cell for cell in found]

    def numbers(self, at: int) -> np.ndarray:
        found = filter(cells.NUMBERS[self.decimal or "."].fullmatch, map(tidy, self.column(at)))
        return cells.to_numbers(list(found), self.decimal or ".", whole=True)

    def kinds(self, width: int) -> list[Kind]:
        """A signal may start with a long gap, so a column that looks empty is followed further."""
        kinds = [cells.usual_kind(self.column(at)) for at in range(width)]
        rest, empty = self.records(self.sample[-1][0]), list(range(width))
        while (empty := [at for at in empty if kinds[at] == "empty"]) and (later := next(rest, ())):
            for at in empty:
                if (cell := "".join(later[1][at : at + 1]).strip()) not in self.source.missing:
                    kinds[at] = kind_of(cell)
        return kinds

    def head(self) -> Head:
        width = len(self.header.names) or max(*(filled(row) for _, row in self.sample), 1)
        names: Sequence[str | None] = self.header.names or [None] * width
        kinds = self.kinds(width)
        if kinds[-1] == "empty" and "number" not in kinds and (names[0] is not None or width == 1):
            kinds[-1] = "number"

        # Values such as "12 kg" must be refused, and the times beside them not taken in their place.
        if kinds.count("number") < 2 and self.source.options.get("column") is None:
            for at in range(width > 1, width):
                if kinds[at] == "text" and not KEY_NAME.fullmatch(names[at] or ""):
                    spoilt = [bool(SPOILT_NUMBER.fullmatch(cell)) for cell in self.column(at)]
                    kinds[at] = "number" if 2 * sum(spoilt) > len(spoilt) else "text"
        numeric = [at for at, kind in enumerate(kinds) if kind == "number"]
        self.decimal = self.decimal or self.find_decimal(numeric[:100], self.sample)
        return Head(names, kinds, self.column, self.numbers, len(self.sample), self.header.units)

    def find_decimal(self, columns: Sequence[int], rows: Iterable[Record]) -> str | None:
        some = ((n, row[at]) for n, row in rows for at in columns if at < len(row))
        found = {(n, it): decimal_marks(it) for n, it in some if "." in it or "," in it}
        if votes := [marks for marks in found.values() if len(marks) == 1]:
            return statistics.mode(votes)

        # Semicolons are the separator of the countries in which 1.234 is a whole number.
        may_group_by_points = self.separator == ";" and self.source.options.get("separator") is None
        for (line, cell), marks in found.items():
            if marks and ("," in cell or may_group_by_points):
                doubt = f"the mark in {cell.strip()!r} may be decimal, or divide the thousands."
                raise self.source.error(f"{doubt} Pass --decimal . or --decimal ,", line)
        return None

    def check_for_split_numbers(self) -> None:
        """One column with decimal commas looks like two of whole numbers."""
        rows = [row for _, row in self.sample]
        if len(self.header.names) > 1 or not max(map(len, rows)) == max(map(filled, rows)) == 2:
            return
        texts = {line: ",".join(row).strip() for line, row in self.sample}
        if any("," not in decimal_marks(it) and kind_of(it) != "empty" for it in texts.values()):
            return
        pairs = {line: text.split(",") for line, text in texts.items() if "," in text}
        wholes, parts = zip(*pairs.values(), strict=True)
        if len(pairs) == len(rows) and not any(re.match(r"0\d", part) for part in parts):
            steps = np.diff(cells.to_numbers(wholes, ",")).tolist() or [1]
            count = steps.count(step := statistics.mode(steps))
            is_regular = step > 0 and 2 * count > len(steps) and (count > 1 or step == 1)

            # Fractions are written either with one number of digits, or without zeros at their ends.
            is_padded = any(re.fullmatch(r"\d+0", part) for part in parts)
            if is_regular or (is_padded and len(set(map(len, parts))) > 1):
                return
        raise self.source.error(
            f"{texts[min(pairs)]!r} may be one number with a decimal comma, or a time and a value. "
            "Pass --decimal , for the first, or --layout times for the second.",
            min(pairs),
        )

    def series(self) -> Iterator[Series]:
        head, names_line, shown = self.head(), self.header.line, ""
        plan = choose(self.source, head)
        table = Table(self.source, head, plan, lambda: self.chunks(head, plan), self.decimal)
        for one in self.whole_series(head, plan) if plan.layout == "series" else table.series():
            shown = shown or ", ".join(f"{value:.10g}" for value in one.samples.flat[:3])
            yield one
        note = f"header: line {names_line}" if names_line else "header: none"
        note += f", and data from line {self.first}" * (len(self.above) > bool(names_line))
        note += f"; {plan.describe(head)}" + "; decimal mark: comma" * (self.decimal == ",")
        note += f"; empty lines skipped: {self.skipped}" * (self.skipped > 0)
        note += f"; first samples: {shown}" * (not names_line or plan.layout == "values")
        self.source.say(note)

    def wrong_width(self, line: int, row: list[str], width: int) -> Exception:
        advice = "Check --separator, --decimal, --layout, --header and --footer."
        return self.source.error(f"it has {len(row)} cells, not {width}. {advice}", line)

    def chunks(self, head: Head, plan: Plan) -> Iterator[pd.DataFrame]:
        """pandas reads the file. It pads short rows and counts no lines, so where a chunk shows a
        sign of either, that chunk's lines are looked at too."""
        width = max(self.header.width, max(plan.values) + 1)
        columns = range(max(width, *(len(row) for _, row in self.sample)) + 1)
        spelled = {plan.key, *plan.watched} | set([] if plan.is_time_a_number else plan.time)
        numeric = set(head.of_kind("number", range(len(head.kinds)))) - spelled
        numeric = (set() if self.decimal == "," else numeric) | set(columns[width:])
        self.skipped, line = 0, self.first
        stream = Stream(lines.read_blocks(self.source, line), self.separator, width)
        records, unseen = self.records(line), 0
        try:
            for frame in pd.read_csv(
                stream,  # type: ignore[call-overload]
                sep=r"\s+" if self.separator == lines.SPACES else self.separator,
                names=columns,
                index_col=False,
                dtype={at: object for at in columns if at not in numeric},
                dtype_backend="numpy_nullable",
                keep_default_na=False,
                na_values={at: GAPS if at in numeric and at < width else [""] for at in columns},
                skipinitialspace=True,
                skip_blank_lines=False,
                chunksize=max(CHUNK_CELLS // len(columns), 1),
                low_memory=False,
                **EXACTLY,
            ):
                fractional = [at for at in numeric if frame[at].dtype.kind == "f"]
                if fractional and self.separator == ";" and not self.decimal:
                    rows = itertools.islice(self.records(line), len(frame))
                    self.decimal = self.find_decimal(fractional, rows)
                texts = (it.dropna().to_numpy() for _, it in frame.items() if it.dtype.kind == "O")
                if stream.is_regular or not (
                    frame[width - 1].hasnans
                    or any(frame[at].count() for at in columns[width:])
                    or any(width == 1 or "\n" in "".join(it) for it in texts)
                ):
                    yield frame.set_axis(pd.RangeIndex(line, line + len(frame)))
                    line, unseen = line + len(frame), unseen + len(frame)
                else:
                    seen = itertools.islice(records, unseen, unseen + len(frame))
                    (numbers, line), unseen = self.line_numbers(seen, plan, width), 0
                    if numbers.any():
                        yield frame.set_axis(numbers)[numbers > 0]
        except pd.errors.ParserError:
            self.line_numbers(records, plan, width)
            raise

    def line_numbers(self, records: Iterable[Record], plan: Plan, width: int) -> tuple[Any, int]:
        """Of each row, or 0 to skip it; and of the next line. Refuses a row of another width."""
        numbers, line, row = [], 0, [""]
        for line, row in records:
            is_row = bool(len(row) == width and row[0].strip()) or not is_empty(row)
            if is_row and len(row) != width and not filled(row) <= width <= len(row):
                raise self.wrong_width(line, row, width)
            is_row = is_row or (len(plan.values) == width <= max(len(row), 1) and self.is_gap(line))
            numbers.append(line if is_row else 0)
        self.skipped += numbers.count(0)
        return np.array(numbers), line + 1 + "".join(row).count("\n")

    def is_gap(self, line: int) -> bool:
        """Of an empty line among rows that hold only samples."""
        if self.empty_lines or line >= self.last_line():
            return self.empty_lines == "gaps" and line < self.last_line()
        if self.is_double_spaced and (line - self.first) % 2:
            return False
        advice = "Pass --empty-lines gaps or --empty-lines skip, or --footer if the data has ended."
        raise self.source.error(f"it is empty, and may stand for a missing sample. {advice}", line)

    def whole_series(self, head: Head, plan: Plan) -> Iterator[Series]:
        """Rows may differ in length and have a million cells, which no DataFrame suits."""
        source, width, has_names, count = self.source, len(head.names), bool(self.header.names), 0
        first, roles = plan.values[0], (plan.key, plan.label)
        are_chosen = has_names and source.options.get("column") is not None
        is_ragged = plan.values[-1] == width - 1 and not are_chosen
        is_rest = is_ragged and plan.values == list(range(first, width))
        ends_in_separator = all(len(row) > 1 and not row[-1].strip() for _, row in self.sample)
        for line, row in self.records(self.first):
            if is_empty(row):
                self.skipped += 1
                continue
            count += 1
            if ends_in_separator and not row[-1].strip() and len(row) > len(self.header.names):
                row.pop()
            if not is_ragged and filled(row) > width:
                raise self.wrong_width(line, row, width)
            values = row[first:] if is_rest else [row[at] for at in plan.values if at < len(row)]
            values += row[width:] if is_ragged and not is_rest else []
            try:
                samples = cells.to_numbers(values, self.decimal, source.missing)
            except cells.BadCell as bad:
                raise not_a_number(source, bad, line) from None
            if first > 0 and TOTAL.fullmatch(row[0]) and source.count("footer") != 0:
                raise total_error(source, row[0], line)
            is_misfit = len(samples) != len(plan.values) and (has_names or len(samples) < 2)
            if is_misfit and not self.takes_any_row:
                advice = "Leave it out with --header or --footer, or load it with --layout series."
                raise source.error(f"it is unlike the other rows. {advice}", line)
            key, label = ("" if at is None else "".join(row[at : at + 1]).strip() for at in roles)
            if plan.key is not None and not key:
                raise source.error("the key is missing.", line)
            is_numbered = plan.key is None or (head.names[plan.key] == "" and key.isdecimal())
            name = source.numbered(int(key or count)) if is_numbered else as_key(key)
            yield Series(name, samples, label=label or None, line=line)


def read_text(source: Source) -> Iterator[Series]:
    return TextTable(source).series()


def read_ucr(source: Source) -> Iterator[Series]:
    """Each line has a label and a series, which the archive pads with NaN if the lengths differ."""
    table = TextTable(source)
    is_timed = cells.usual_kind(table.column(0)) == "time"
    is_unlike = table.header.names or table.header.width < 3 or is_timed
    has_samples = source.options.get("layout") in ("values", "times")
    if source.options.get("format") is None and (is_unlike or has_samples):
        yield from table.series()
        return
    label = source.options.get("label_column") or 1
    options = source.options | {"layout": "series", "label_column": label}
    table.source = replace(source, options=options)
    for series in table.series():
        present = np.flatnonzero(~np.isnan(series.samples))
        series.samples = series.samples[: present[-1] + 1 if len(present) else 0]
        if series.label and "." in decimal_marks(series.label) and "," not in series.label:
            series.label = str(as_key(float(cells.to_numbers([series.label], ".")[0])))
        yield series
