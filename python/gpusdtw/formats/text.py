"""CSV, TSV and the UCR archive's files. A file is read twice: its first lines, and then all of it."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from gpusdtw.errors import InputError
from gpusdtw.formats import cells
from gpusdtw.formats.base import Series, Source, as_key
from gpusdtw.formats.cells import BadCell, Kind
from gpusdtw.formats.header import filled, find_header
from gpusdtw.formats.layout import KEY_NAME, Head, Plan, choose
from gpusdtw.formats.lines import Record, find_separator, plain_columns, read_blocks, read_records
from gpusdtw.formats.readings import Readings, to_series

HEAD_LINES = 1000
HEAD_CELLS = 50_000
CHUNK_CELLS = 10_000
SPOILT_NUMBER = re.compile(r"\W*\d[\d.,]*\D{0,6}")


class TextTable:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.decimal = source.word("decimal", ".", ",")
        self.separator = find_separator(source)
        if self.decimal == self.separator == "," and source.options.get("separator") is None:
            self.separator = "," if self.has_quoted_cells() else ";"
        records = self.first_records()
        self.header = find_header(source, records)
        self.has_preamble = sum(n < self.header.first_line for n, _ in records) > (
            self.header.line is not None
        )
        self.sample = [record for record in records if record[0] >= self.header.first_line]
        self.ends_in_separator = all(len(row) > 1 and not row[-1].strip() for _, row in self.sample)
        self.empty_lines = 0
        self.check_for_split_numbers()

    def has_quoted_cells(self) -> bool:
        return any("," in cell for _, row in self.first_records() for cell in row)

    def first_records(self) -> list[Record]:
        records, size = [], 0
        skipped = self.source.options.get("header") or 0
        for record in read_records(self.source, self.separator):
            records.append(record)
            size += len(record[1])
            if record[0] > skipped + 10 and (
                len(records) > HEAD_LINES + skipped or size > HEAD_CELLS
            ):
                break
        return records

    def records(self, first_line: int) -> Iterator[Record]:
        expected = first_line
        for record in read_records(self.source, self.separator, first_line):
            self.empty_lines += record[0] - expected
            expected = record[0] + 1
            yield record

    def chunks(self, width: int) -> Iterator[tuple[Sequence[int], Sequence[Sequence[str]]]]:
        """The numbers and the columns of some lines at a time."""
        start = self.header.first_line
        for first, block in read_blocks(self.source):
            if lines := block[start - first :]:
                if (columns := plain_columns(lines, self.separator, width)) is None:
                    break
                yield range(start, start + len(lines)), columns
                start += len(lines)
        else:
            return

        records = self.records(start)
        while chunk := list(itertools.islice(records, max(CHUNK_CELLS // width, 1))):
            numbers, rows = zip(*chunk, strict=True)
            if set(map(len, rows)) != {width}:
                for record in chunk:
                    if not filled(record[1]) <= width <= len(record[1]):
                        raise self.wrong_width(record, width)
            yield numbers, list(zip(*rows, strict=False))

    def column(self, at: int) -> list[str]:
        return [row[at].strip() for _, row in self.sample if at < len(row)]

    def kind(self, at: int) -> Kind:
        """That of most cells, so that a damaged cell is an error and does not hide its column."""
        found = Counter(map(cells.kind_of, self.column(at)))
        del found["empty"]
        return max(found, key=lambda kind: (found[kind], kind != "text"), default="empty")

    def kinds(self, width: int) -> list[Kind]:
        """A signal may start with a long gap, so a column that looks empty is followed further."""
        kinds = [self.kind(at) for at in range(width)]
        rest = read_records(self.source, self.separator, self.sample[-1][0])
        empty = {at for at, kind in enumerate(kinds) if kind == "empty"}
        while empty and (record := next(rest, None)):
            for at in [at for at in empty if at < len(record[1]) and record[1][at]]:
                kinds[at] = cells.kind_of(record[1][at])
                if kinds[at] != "empty":
                    empty.remove(at)
        return kinds

    def head(self) -> Head:
        names = self.header.names
        width = len(names) if names else max(filled(row) for _, row in self.sample) or 1
        kinds = self.kinds(width)
        if kinds == ["empty"] or (names and "number" not in kinds and kinds[-1] == "empty"):
            kinds[-1] = "number"

        # Values such as "12 kg" must be refused, and the times beside them not taken in their place.
        if kinds.count("number") < 2 and self.source.options.get("column") is None:
            for at in range(width > 1, width):
                is_key = names is not None and KEY_NAME.fullmatch(names[at])
                spoilt = [SPOILT_NUMBER.fullmatch(cell) for cell in self.column(at)]
                if kinds[at] == "text" and not is_key and 2 * sum(map(bool, spoilt)) > len(spoilt):
                    kinds[at] = "number"
        self.decimal = self.decimal or self.find_decimal(
            [at for at, kind in enumerate(kinds) if kind == "number"]
        )

        def numbers(at: int) -> np.ndarray:
            column = [
                cell
                for cell in self.column(at)
                if (self.decimal or ".") in cells.decimal_marks(cell)
            ]
            return cells.to_number_times(column, self.decimal)

        units = [unit or None for unit in self.header.units or ()]
        return Head(
            [*names] if names else [None] * width,
            kinds,
            self.column,
            numbers,
            len(self.sample),
            units,
        )

    def find_decimal(self, columns: Sequence[int]) -> str | None:
        marked = ((n, row[at]) for n, row in self.sample for at in columns[:100] if at < len(row))
        found = {
            (n, cell): cells.decimal_marks(cell) for n, cell in marked if "." in cell or "," in cell
        }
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
        options = self.source.options
        is_settled = any(
            options.get(name) is not None
            for name in ("separator", "decimal", "layout", "column", "time_column")
        )
        lines = [",".join(row).strip() for _, row in self.sample]
        pairs = [line.split(",") for line in lines if "," in line]
        if is_settled or self.separator != "," or len(self.header.names or "") > 1 or not pairs:
            return
        if any(len(row) > 2 for _, row in self.sample) or all(
            filled(row) < 2 for _, row in self.sample
        ):
            return
        if not all(
            "," in cells.decimal_marks(line) or cells.kind_of(line) == "empty" for line in lines
        ):
            return
        if len(pairs) == len(lines) and not any(
            re.match(r"0\d", fraction) for _, fraction in pairs
        ):
            steps = np.diff(cells.to_numbers([whole for whole, _ in pairs], ",")).tolist()
            step, count = Counter(steps or [1]).most_common(1)[0]
            is_regular = step > 0 and 2 * count > len(steps) and (count > 1 or step == 1)

            # Fractions are written either with one number of digits, or without zeros at their ends.
            is_padded = any(re.fullmatch(r"\d+0", fraction) for _, fraction in pairs)
            if is_regular or (is_padded and len({len(fraction) for _, fraction in pairs}) > 1):
                return
        at = next(at for at, line in enumerate(lines) if "," in line)
        raise self.source.error(
            f"{lines[at]!r} may be one number with a decimal comma, or a time and a value. "
            "Pass --decimal , for the first, or --layout times for the second.",
            self.sample[at][0],
        )

    def series(self) -> Iterator[Series]:
        head = self.head()
        plan = choose(self.source, head)
        if plan.layout == "series":
            yield from self.whole_series(head, plan)
        else:
            yield from to_series(self.source, head, plan, self.readings(head, plan))
        parts = [self.header.describe(self.has_preamble), plan.describe(head)]
        parts += ["decimal mark: comma"] * (self.decimal == ",")
        parts += [f"empty lines skipped: {self.empty_lines}"] * (self.empty_lines > 0)
        self.source.say("; ".join(parts))

    def wrong_width(self, record: Record, width: int) -> InputError:
        return self.source.error(
            f"it has {len(record[1])} cells, not {width}. Check --separator, --decimal, "
            "--layout and --header (the lines to skip).",
            record[0],
        )

    def whole_series(self, head: Head, plan: Plan) -> Iterator[Series]:
        width = len(head.names)
        is_ragged = plan.values[-1] == width - 1 and (
            self.header.names is None or self.source.options.get("column") is None
        )
        has_warned = False
        for count, (line, row) in enumerate(self.records(self.header.first_line), 1):
            if (
                self.ends_in_separator
                and not row[-1].strip()
                and (self.header.names is None or len(row) > width)
            ):
                row.pop()
            if not is_ragged and filled(row) > width:
                raise self.wrong_width((line, row), width)
            values = [row[at] for at in plan.values if at < len(row)] + row[width:] * is_ragged
            try:
                samples = cells.to_numbers(values, self.decimal)
            except BadCell as bad:
                raise self.source.error(bad.problem, line) from None
            is_misfit = self.header.names is not None and len(samples) != len(plan.values)
            is_short = len(samples) < min(len(plan.values), 2)
            if not has_warned and (is_misfit or is_short or row[0].strip().lower() == "total"):
                has_warned = True
                self.source.warn("it is unlike the other rows, but is loaded as a series.", line)
            key, label = (
                row[at].strip() if at is not None and at < len(row) else ""
                for at in (plan.key, plan.label)
            )
            if plan.key is not None and not key:
                raise self.source.error("the key is missing.", line)
            is_index = plan.key is not None and head.names[plan.key] == "" and key.isdecimal()
            if plan.key is None or is_index:
                yield Series(
                    self.source.numbered(int(key or count)), samples, label=label or None, line=line
                )
            else:
                yield Series(as_key(key), samples, label=label or None, line=line)

    def readings(self, head: Head, plan: Plan) -> Iterator[Readings]:
        date_order = functools.cache(lambda: self.date_order(plan.time or 0))
        for lines, columns in self.chunks(max(self.header.width, max(plan.values) + 1)):
            try:
                readings = Readings(
                    lines,
                    np.array([cells.to_numbers(columns[at], self.decimal) for at in plan.values]),
                )
                if plan.time is not None and head.kinds[plan.time] == "number":
                    readings.times = cells.to_number_times(columns[plan.time], self.decimal)
                elif plan.time is not None:
                    times: Sequence[str] = columns[plan.time]
                    if plan.clock is not None:
                        times = [
                            f"{day.strip()} {clock.strip()}"
                            for day, clock in zip(times, columns[plan.clock], strict=True)
                        ]
                    readings.times, readings.is_utc = cells.to_times(times, date_order())
            except BadCell as bad:
                raise self.source.error(bad.problem, lines[bad.index]) from None
            if plan.key is not None:
                readings.keys = [cell.strip() or None for cell in columns[plan.key]]
            if plan.label is not None:
                readings.labels = [cell.strip() or None for cell in columns[plan.label]]
            yield readings

    def date_order(self, at: int) -> str | None:
        def every_date() -> Iterator[str]:
            records = read_records(self.source, self.separator, self.header.first_line)
            return (row[at] for _, row in records if at < len(row))

        return date_order_of(self.source, self.column(at)[0], every_date)


def date_order_of(
    source: Source, first: str, every_date: Callable[[], Iterator[str]]
) -> str | None:
    order = source.word("date_order", "day-first", "month-first", "year-first")
    if order is None and cells.needs_date_order(first):
        order = cells.find_date_order(every_date())
        if order != "month-first" and cells.may_start_with_year(every_date()):
            raise source.error(
                f"{first!r} may have the year, the day or the month first. Pass --date-order "
                "year-first, --date-order day-first or --date-order month-first."
            )
        if order is None:
            raise source.error(
                f"{first!r} may have the day or the month first, and no other date tells which. "
                "Pass --date-order day-first or --date-order month-first."
            )
    return order


def read_text(source: Source) -> Iterator[Series]:
    return TextTable(source).series()


def read_ucr(source: Source) -> Iterator[Series]:
    """Each line has a label and a series, which the archive pads with NaN if the lengths differ."""
    table = TextTable(source)
    is_like_the_archive = (
        table.header.names is None and table.header.width > 2 and table.kind(0) != "time"
    )
    if source.options.get("format") is None and (
        not is_like_the_archive
        or source.word("layout", "values", "times", "series") in ("values", "times")
    ):
        yield from table.series()
        return
    label = source.options.get("label_column") or 1
    table.source = replace(
        source, options=source.options | {"layout": "series", "label_column": label}
    )
    for series in table.series():
        present = np.flatnonzero(~np.isnan(series.samples))
        series.samples = series.samples[: present[-1] + 1 if len(present) else 0]
        if series.label and "." in cells.decimal_marks(series.label) and "," not in series.label:
            series.label = str(as_key(float(cells.to_numbers([series.label], ".")[0])))
        yield series
