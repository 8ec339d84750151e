"""CSV, TSV and the UCR archive's files. A file is read twice: its first lines, and then all of it."""

import functools
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpusdtw.errors import InputError
from gpusdtw.formats import cells, lines
from gpusdtw.formats.base import Series, Source, as_key
from gpusdtw.formats.cells import BadCell, Kind
from gpusdtw.formats.header import filled, find_header
from gpusdtw.formats.layout import HEAD_ROWS, KEY_NAME, Head, Plan, choose
from gpusdtw.formats.lines import Record, is_empty
from gpusdtw.formats.readings import TOTAL, Table, not_a_number, total_error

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
        self.blocks, self.has_quotes = blocks, False
        self.row = (separator * (width - 1) + "\n").encode()
        self.others = bytes(set(range(256)) - set(f'{separator}\n"'.encode()))
        self.empty = re.compile(rf"\n[\s{re.escape(separator)}]")
        self.is_regular = separator != lines.SPACES

    def read(self, size: int | None = -1, /) -> str:
        _, text = next(self.blocks, (0, ""))
        self.has_quotes |= '"' in text
        if text and self.is_regular:
            marks = text.removesuffix("\n").encode().translate(None, self.others) + b"\n"
            is_full = marks == self.row * marks.count(b"\n")
            self.is_regular = is_full and not self.empty.search("\n" + text)
        return text


class TextTable:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.decimal = source.word("decimal", ".", ",")
        self.separator = lines.find_separator(source)
        if self.decimal == self.separator == "," and source.options.get("separator") is None:
            has_quoted_cells = any("," in cell for _, row in self.first_records() for cell in row)
            self.separator = "," if has_quoted_cells else ";"
        records = self.first_records()
        self.records = functools.partial(lines.read_records, source, self.separator)
        self.header = find_header(source, records)
        above = [line for line, _ in records if line < self.header.first_line]
        self.has_preamble = len(above) > (self.header.line is not None)
        self.sample = records[len(above) :]
        self.ends_in_separator = all(len(row) > 1 and not row[-1].strip() for _, row in self.sample)
        self.empty_lines = source.word("empty_lines", "gaps", "skip")
        if self.empty_lines == "gaps":
            self.header.first_line = max(above, default=0) + 1
        self.skipped = 0
        self.takes_any_row = source.word("layout", "values", "times", "series") == "series"
        self.column = functools.cache(self.first_cells)
        self.check_for_split_numbers()

    def first_records(self) -> list[Record]:
        records, size = [], 0
        skipped = self.source.count("header") or 0
        for record in lines.read_records(self.source, self.separator):
            records += [] if is_empty(record[1]) else [record]
            size += len(record[1])
            is_enough = len(records) > HEAD_ROWS + skipped or size > HEAD_CELLS
            if is_enough and records and record[0] > skipped + 10:
                break
        return records

    def first_cells(self, at: int) -> list[str]:
        found = (row[at].strip() for _, row in self.sample if at < len(row))
        return ["" if cell in self.source.missing else cell for cell in found]

    def kinds(self, width: int) -> list[Kind]:
        """A signal may start with a long gap, so a column that looks empty is followed further."""
        kinds = [cells.usual_kind(self.column(at)) for at in range(width)]
        rest = self.records(self.sample[-1][0])
        empty = {at for at, kind in enumerate(kinds) if kind == "empty"}
        while empty and (record := next(rest, None)):
            for at in [at for at in empty if at < len(record[1]) and record[1][at]]:
                if record[1][at].strip() not in self.source.missing:
                    kinds[at] = cells.kind_of(record[1][at])
                if kinds[at] != "empty":
                    empty.remove(at)
        return kinds

    def head(self) -> Head:
        names, rows = self.header.names, len(self.sample)
        width = len(names) if names else max(filled(row) for _, row in self.sample) or 1
        kinds = self.kinds(width)
        if kinds == ["empty"] or (names and "number" not in kinds and kinds[-1] == "empty"):
            kinds[-1] = "number"

        # Values such as "12 kg" must be refused, and the times beside them not taken in their place.
        if kinds.count("number") < 2 and self.source.options.get("column") is None:
            for at in range(width > 1, width):
                is_key = names is not None and KEY_NAME.fullmatch(names[at])
                if kinds[at] == "text" and not is_key:
                    spoilt = [bool(SPOILT_NUMBER.fullmatch(cell)) for cell in self.column(at)]
                    kinds[at] = "number" if 2 * sum(spoilt) > len(spoilt) else "text"
        numeric = [at for at, kind in enumerate(kinds) if kind == "number"]
        self.decimal = self.decimal or self.find_decimal(numeric)

        def numbers(at: int) -> np.ndarray:
            is_number = cells.NUMBERS[self.decimal or "."].fullmatch
            found = [cell for cell in self.column(at) if is_number(cells.tidy(cell))]
            return cells.to_numbers(found, self.decimal or ".", whole=True)

        head = Head([*names] if names else [None] * width, kinds, self.column, numbers, rows)
        head.units = [unit or None for unit in self.header.units or ()]
        return head

    def find_decimal(self, columns: Sequence[int]) -> str | None:
        some = ((n, row[at]) for n, row in self.sample for at in columns[:100] if at < len(row))
        found = {(n, it): cells.decimal_marks(it) for n, it in some if "." in it or "," in it}
        votes = Counter(marks for marks in found.values() if len(marks) == 1)
        if votes:
            return votes.most_common(1)[0][0]

        # Semicolons are the separator of the countries in which 1.234 is a whole number.
        may_group_by_points = self.separator == ";" and self.source.options.get("separator") is None
        for (line, cell), marks in found.items():
            if marks and ("," in cell or may_group_by_points):
                raise self.source.error(
                    f"the mark in {cell.strip()!r} may be a decimal mark, or divide the thousands. "
                    "Name the decimal mark with --decimal . or --decimal ,",
                    line,
                )
        return None

    def check_for_split_numbers(self) -> None:
        """One column with decimal commas looks like two of whole numbers."""
        settling = ("separator", "decimal", "layout", "column", "time_column")
        is_settled = any(self.source.options.get(name) is not None for name in settling)
        texts = [",".join(row).strip() for _, row in self.sample]
        pairs = [text.split(",") for text in texts if "," in text]
        if is_settled or self.separator != "," or len(self.header.names or "") > 1 or not pairs:
            return
        rows = [row for _, row in self.sample]
        if max(map(len, rows)) > 2 or max(map(filled, rows)) < 2:
            return
        if not all("," in cells.decimal_marks(it) or cells.kind_of(it) == "empty" for it in texts):
            return
        if len(pairs) == len(texts) and not any(re.match(r"0\d", part) for _, part in pairs):
            steps = np.diff(cells.to_numbers([whole for whole, _ in pairs], ",")).tolist()
            step, count = Counter(steps or [1]).most_common(1)[0]
            is_regular = step > 0 and 2 * count > len(steps) and (count > 1 or step == 1)

            # Fractions are written either with one number of digits, or without zeros at their ends.
            is_padded = any(re.fullmatch(r"\d+0", fraction) for _, fraction in pairs)
            if is_regular or (is_padded and len({len(fraction) for _, fraction in pairs}) > 1):
                return
        at = next(at for at, text in enumerate(texts) if "," in text)
        raise self.source.error(
            f"{texts[at]!r} may be one number with a decimal comma, or a time and a value. "
            "Pass --decimal , for the first, or --layout times for the second.",
            self.sample[at][0],
        )

    def series(self) -> Iterator[Series]:
        head = self.head()
        plan = choose(self.source, head)
        if plan.layout == "series":
            series = self.whole_series(head, plan)
        else:
            chunks = functools.partial(self.chunks, head, plan)
            series = Table(self.source, head, plan, chunks, self.decimal).series()
        shown = ""
        for one in series:
            shown = shown or ", ".join(f"{value:.10g}" for value in one.samples.flat[:3])
            yield one
        parts = [self.header.describe(self.has_preamble), plan.describe(head)]
        parts += ["decimal mark: comma"] * (self.decimal == ",")
        parts += [f"empty lines skipped: {self.skipped}"] * (self.skipped > 0)
        parts += [f"first samples: {shown}"] * (self.header.line is None or plan.layout == "values")
        self.source.say("; ".join(parts))

    def wrong_width(self, line: int, row: list[str], width: int) -> InputError:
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
        self.skipped, line = 0, self.header.first_line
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
                texts = (frame[at].dropna() for at in columns if frame[at].dtype.kind == "O")
                is_plain = stream.is_regular or (
                    not frame[width - 1].hasnans
                    and not any(frame[at].count() for at in columns[width:])
                    and not (width == 1 and frame[0].dtype.kind == "O")
                    and not (stream.has_quotes and any("\n" in "".join(it) for it in texts))
                )
                if is_plain:
                    frame.index = pd.RangeIndex(line, line + len(frame))
                    line, unseen = line + len(frame), unseen + len(frame)
                else:
                    seen = itertools.islice(records, unseen, unseen + len(frame))
                    numbers, line = self.line_numbers(seen, plan, width)
                    frame, unseen = frame.set_axis(numbers)[numbers > 0], 0
                if len(frame):
                    yield frame
        except pd.errors.ParserError:
            self.line_numbers(records, plan, width)
            raise

    def line_numbers(self, records: Iterable[Record], plan: Plan, width: int) -> tuple[Any, int]:
        """Of each row, or 0 to skip it; and of the next line. Refuses a row of another width."""
        numbers, line, row = [], 0, [""]
        for line, row in records:
            if (len(row) == width and row[0].strip()) or not is_empty(row):
                if len(row) != width and not filled(row) <= width <= len(row):
                    raise self.wrong_width(line, row, width)
                numbers.append(line)
            elif len(plan.values) == width <= max(len(row), 1) and self.is_gap(line):
                numbers.append(line)
            else:
                numbers.append(0)
                self.skipped += 1
        return np.array(numbers), line + 1 + "".join(row).count("\n")

    def is_gap(self, line: int) -> bool:
        """Of an empty line among rows that hold only samples."""
        if self.empty_lines or line >= self.last_line:
            return self.empty_lines == "gaps" and line < self.last_line
        if self.is_double_spaced and (line - self.header.first_line) % 2:
            return False
        advice = "Pass --empty-lines gaps or --empty-lines skip, or --footer if the data has ended."
        raise self.source.error(f"it is empty, and may stand for a missing sample. {advice}", line)

    @functools.cached_property
    def last_line(self) -> int:
        return lines.last_line(self.source)

    @functools.cached_property
    def is_double_spaced(self) -> bool:
        return len(self.sample) > 2 and set(np.diff([line for line, _ in self.sample])) == {2}

    def whole_series(self, head: Head, plan: Plan) -> Iterator[Series]:
        """Rows may differ in length and have a million cells, which no DataFrame suits."""
        source, width, count = self.source, len(head.names), 0
        has_names, first = self.header.names is not None, plan.values[0]
        are_chosen = has_names and source.options.get("column") is not None
        is_ragged = plan.values[-1] == width - 1 and not are_chosen
        is_rest = is_ragged and plan.values == list(range(first, width))
        full, roles = width if has_names else 0, (plan.key, plan.label)
        for line, row in self.records(self.header.first_line):
            if is_empty(row):
                self.skipped += 1
                continue
            count += 1
            if self.ends_in_separator and not row[-1].strip() and len(row) > full:
                row.pop()
            if not is_ragged and filled(row) > width:
                raise self.wrong_width(line, row, width)
            values = row[first:] if is_rest else [row[at] for at in plan.values if at < len(row)]
            values += row[width:] if is_ragged and not is_rest else []
            try:
                samples = cells.to_numbers(values, self.decimal, source.missing)
            except BadCell as bad:
                raise not_a_number(source, bad, line) from None
            if first > 0 and TOTAL.fullmatch(row[0]) and source.count("footer") != 0:
                raise total_error(source, row[0], line)
            is_misfit = has_names and len(samples) != len(plan.values)
            if (is_misfit or len(samples) < min(len(plan.values), 2)) and not self.takes_any_row:
                raise source.error(
                    "it is unlike the other rows. Leave it out with --header or --footer (the lines "
                    "to skip), or pass --layout series to load it as a series.",
                    line,
                )
            key, label = ("" if at is None else "".join(row[at : at + 1]).strip() for at in roles)
            if plan.key is not None and not key:
                raise source.error("the key is missing.", line)
            is_index = plan.key is not None and head.names[plan.key] == "" and key.isdecimal()
            is_numbered = plan.key is None or is_index
            name = source.numbered(int(key or count)) if is_numbered else as_key(key)
            yield Series(name, samples, label=label or None, line=line)


def read_text(source: Source) -> Iterator[Series]:
    return TextTable(source).series()


def read_ucr(source: Source) -> Iterator[Series]:
    """Each line has a label and a series, which the archive pads with NaN if the lengths differ."""
    table = TextTable(source)
    is_timed = cells.usual_kind(table.column(0)) == "time"
    is_unlike = table.header.names is not None or table.header.width < 3 or is_timed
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
        if series.label and "." in cells.decimal_marks(series.label) and "," not in series.label:
            series.label = str(as_key(float(cells.to_numbers([series.label], ".")[0])))
        yield series
