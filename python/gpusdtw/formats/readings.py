"""From the rows of a table that has one sample in each, to series.

The plan was made from the first rows. Here all the rows must bear it out.
"""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpusdtw.formats import cells, checks
from gpusdtw.formats.base import Key, Series, Source, as_key, listed, without_extra_axis
from gpusdtw.formats.layout import LIKE_KEY, TOTAL, Head, Plan
from gpusdtw.formats.times import NO_DATE, at_resolution, find_date_order, to_times
from gpusdtw.spool import Spool

# Gives the rows in chunks, from the first, each time that it is called. Their index is their line.
Chunks = Callable[[], Iterator[pd.DataFrame]]

FULL_YEARS = {f"{year % 100:0{width}}": str(year) for year in range(1969, 2069) for width in (1, 2)}
SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")


def as_texts(column: "pd.Series[Any]") -> list[str]:
    values = np.where(column.isna(), "", column.to_numpy(object))
    is_text = pd.api.types.infer_dtype(values) == "string"
    return values.tolist() if is_text else list(map(str, values))


def as_numbers(column: "pd.Series[Any]") -> NDArray[Any]:
    """Of a column whose type is numeric. Durations become seconds, and whole numbers stay whole."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    is_whole = column.dtype.kind in "iu" and not column.hasnans and column.max() < 1 << 63
    return column.to_numpy(np.int64) if is_whole else column.to_numpy(np.float64, na_value=np.nan)


def not_a_number(source: Source, bad: cells.BadCell, line: int) -> Exception:
    return source.error(
        f"{bad.problem} If it marks a gap, name it with --missing. Or check --separator and "
        "--decimal, and --header and --footer (the lines to skip).",
        line,
    )


def total_error(source: Source, cell: object, line: int) -> Exception:
    return source.error(
        f"{cell!r} marks a row that is unlike the others, such as one of totals. Leave out the last "
        "lines with --footer, or pass --footer 0 if it is data.",
        line,
    )


@dataclass
class Table:
    source: Source
    head: Head
    plan: Plan
    chunks: Chunks
    decimal: str | None = None
    codes: dict[int, dict[Key, int]] = field(default_factory=dict)  # of each column's values
    has_typed_times: bool = False  # which no spelling can have changed

    def series(self) -> Iterator[Series]:
        """The rows of a key may be anywhere, so they wait in a spool until the table ends."""
        with Spool() as spool:
            for frame in self.chunks():
                self.check_for_totals(frame)
                arrays = self.arrays(frame)
                for code, rows in self.rows_by_key(frame):
                    spool.add(code, {name: array[..., rows] for name, array in arrays.items()})
            keys = [self.source.key] if self.plan.key is None else list(self.codes[self.plan.key])
            self.check_spellings(keys)
            for code, key in enumerate(keys if spool.offsets else ()):
                one = self.joined(key, list(spool.values(code)))
                self.check_for_sum(one, frame.index[-1])
                yield one

    def numbers(self, column: "pd.Series[Any]", is_time: bool = False) -> NDArray[Any]:
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object).infer_objects()
        if column.dtype.kind in "iufb" or (is_time and column.dtype.kind == "m"):
            return as_numbers(column)
        missing = () if is_time else self.source.missing
        try:
            return cells.to_numbers(as_texts(column), self.decimal, missing, is_time)
        except cells.BadCell as bad:
            raise not_a_number(self.source, bad, column.index[bad.index]) from None

    def arrays(self, frame: pd.DataFrame) -> dict[Any, NDArray[Any]]:
        """All that is needed of some rows, which are on the last axis."""
        values = np.array([self.numbers(frame.iloc[:, at]) for at in self.plan.values], np.float64)
        arrays: dict[Any, NDArray[Any]] = {"values": values}
        arrays |= {at: self.coded(frame, at) for at in self.plan.watched}
        if self.plan.time or self.plan.watched:
            arrays["lines"] = frame.index.to_numpy()
        if self.plan.time:
            arrays["times"], arrays["zoned"] = self.times(frame)
            if not (is_known := np.isfinite(arrays["times"])).all():
                raise self.source.error(
                    "the time is missing. If the data has ended, pass --footer (the lines to skip).",
                    frame.index[int(is_known.argmin())],
                )
        return arrays

    def coded(self, frame: pd.DataFrame, at: int) -> NDArray[np.int32]:
        """A number for each distinct value, the same in every chunk, and -1 for none."""
        known = self.codes.setdefault(at, {})
        column = frame.iloc[:, at]
        try:
            codes, values = pd.factorize(column.to_numpy(object))
        except TypeError:  # its cells are dictionaries
            codes, values = pd.factorize(np.array(as_texts(column), object))
        keys = (as_key(value.strip() if isinstance(value, str) else value) for value in values)
        table = [-1 if key == "" else known.setdefault(key, len(known)) for key in keys]
        return np.array([*table, -1], np.int32)[codes]

    def rows_by_key(self, frame: pd.DataFrame) -> Iterable[tuple[int, Any]]:
        if self.plan.key is None:
            return [(0, slice(None))]
        codes = self.coded(frame, self.plan.key)
        if codes.min() < 0:
            raise self.source.error(
                "the key is missing. Check --key-column and --footer.",
                frame.index[int(codes.argmin())],
            )
        order = np.argsort(codes, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
        return ((int(codes[rows[0]]), rows) for rows in groups)

    # Times

    def time_texts(self, frame: pd.DataFrame) -> list[str]:
        columns = [as_texts(frame.iloc[:, at]) for at in self.plan.time]
        spelling = self.source.options.get("time_format") or ""
        if len(columns) == 1 and self.head.kinds[self.plan.time[0]] != "number":
            return columns[0]

        if len(columns) > 1 and not spelling:
            columns[0] = [FULL_YEARS.get(year.strip(), year) for year in columns[0]]

        # As a number, 00:30 has lost the zeros that tell it from 03:00.
        words = spelling.split() if len(spelling.split()) == len(columns) else [""] * len(columns)
        widths = [len(word) * bool(re.fullmatch("(%[ymdHMS])+", word)) for word in words]
        padded = (
            [cell.strip().removesuffix(".0").zfill(width * bool(cell)) for cell in column]
            for column, width in zip(columns, widths, strict=True)
        )
        return list(map((" " if spelling else "-").join, zip(*padded, strict=True)))

    @functools.cached_property
    def date_order(self) -> str | None:
        def dates() -> Iterator[str]:
            return (text for frame in self.chunks() for text in self.time_texts(frame))

        first = next(filter(None, self.head.cells(self.plan.time[0])), "")
        return find_date_order(self.source, first, dates)

    def times(self, frame: pd.DataFrame) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        try:
            times, zoned = self.dates(frame)
            if self.plan.clock and (late := (times > times.astype("datetime64[D]")) & ~zoned).any():
                raise cells.BadCell(
                    int(late.argmax()),
                    f"the date has a time of day, and so has column {listed(self.head.names, self.plan.clock[:1])}. "
                    "To read the first alone, give its spelling as in --time-format '%Y-%m-%d %H:%M:%S'.",
                )
            for at, (unit, most) in zip(
                self.plan.clock, ((3600, 24), (60, 59), (1, 61)), strict=False
            ):
                column = frame.iloc[:, at]
                if column.dtype.kind == "m":
                    times = times + pd.TimedeltaIndex(column).to_numpy("timedelta64[us]")
                elif self.head.kinds[at] == "clock":
                    clocks, has_zone = to_times(as_texts(column), None)
                    times, zoned = times + (clocks - NO_DATE), zoned | has_zone
                else:
                    numbers = self.numbers(column, True)
                    if not (fits := (numbers >= 0) & (numbers <= most)).all():
                        raise cells.BadCell(
                            int(fits.argmin()),
                            f"column {listed(self.head.names, [at])} is not from 0 to {most}. Pass --time-column "
                            "for each column of the time, and their spelling as in --time-format '%Y-%m-%d %H%M'.",
                        )
                    times = times + np.round(numbers * (unit * 1e6)).astype("timedelta64[us]")
        except cells.BadCell as bad:
            raise self.source.error(bad.problem, frame.index[bad.index]) from None
        return times, zoned

    def dates(self, frame: pd.DataFrame) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """The times, but for what the columns of the clock add."""
        column, spelling = frame.iloc[:, self.plan.time[0]], self.source.options.get("time_format")
        if self.plan.is_time_a_number:
            times = self.numbers(column, True)
            if spelling == "spreadsheet":
                times = SPREADSHEET_EPOCH + np.round(times * 864e5).astype("timedelta64[ms]")
            return times, np.zeros(len(times), bool)
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        if column.dtype.kind == "M" and len(self.plan.time) == 1:
            index, self.has_typed_times = pd.DatetimeIndex(column), True
            exact = (index if index.tz is None else index.tz_convert(None)).to_numpy()
            return at_resolution(exact), np.full(len(exact), index.tz is not None)
        times, zoned = to_times(self.time_texts(frame), self.date_order, spelling)
        if self.head.kinds[self.plan.time[0]] == "clock" and not spelling:
            return (times - NO_DATE) / np.timedelta64(1, "s"), np.zeros(len(times), bool)
        return times, zoned

    # Whole series, and their checks

    def joined(self, key: Key, pieces: list[dict[Any, NDArray[Any]]]) -> Series:
        whole = {
            name: np.concatenate([piece.pop(name) for piece in pieces], axis=-1)
            for name in list(pieces[0])
        }
        names, units = zip(*map(self.head.channel, self.plan.values), strict=True)
        one = Series(
            key,
            without_extra_axis(whole["values"]),
            times=whole.get("times"),
            lines=whole.get("lines"),
        )
        one.channels, one.units = names if any(names) else None, units if any(units) else None
        if one.times is not None:
            self.settle_zone(one, whole["zoned"])
        for at in self.plan.watched:
            if at in (self.plan.label, self.plan.unit):
                value = self.only_value(one, at, whole[at])
                one.label = value if at == self.plan.label else one.label
            else:
                self.check_is_one_series(one, at, whole[at])
        if one.times is not None:
            self.check_advance(one)
        return one

    def settle_zone(self, one: Series, zoned: NDArray[np.bool_]) -> None:
        assert one.times is not None and one.lines is not None
        zone = checks.zone_of(self.source)
        if zone is not None and one.times.dtype.kind == "M" and not zoned.all():
            one.times[~zoned] = checks.to_utc(
                self.source, one.times[~zoned], zone, one.lines[~zoned]
            )
            zoned[:] = True
        if zoned.any() != zoned.all():
            raise self.source.error(
                "this time has no zone, though others have. Name it with --time-zone.",
                one.lines[zoned.argmin()],
            )
        one.is_utc = bool(zoned.any())

    def check_advance(self, one: Series) -> None:
        """Rows are never sorted by a column that was taken for times only because it rises.

        Nor are rows that are mostly in order, where a clock may have been put back, wrapped or reset.
        """
        assert one.times is not None and one.lines is not None
        turns, rises = one.times[1:] < one.times[:-1], one.times[1:] > one.times[:-1]
        if not self.plan.is_time_guessed:
            turns = min(turns, rises, key=np.count_nonzero)
            is_sure = one.is_utc or self.has_typed_times
            if is_sure or self.source.word("layout", "times") or not turns.any():
                return
            is_shuffled = 3 * np.count_nonzero(turns) > len(turns)
            if is_shuffled or len(np.unique(one.times)) < len(one.times):  # `checked` has those
                return
        if turns.any():
            raise self.source.error(
                f"the time in column {listed(self.head.names, self.plan.time)} goes back. To sort the rows "
                "by it, pass --layout times. To keep their order, pass --layout values and --column."
                + " If the clocks were put back, pass --time-zone."
                * (one.times.dtype.kind == "M"),
                one.lines[turns.argmax() + 1],
            )

    def only_value(self, one: Series, at: int, codes: NDArray[np.int32]) -> str | None:
        assert one.lines is not None
        rows = np.flatnonzero(codes >= 0)
        others = rows[codes[rows] != codes[rows[:1]]] if len(rows) else rows
        values = list(self.codes[at])
        if len(others):
            raise self.source.error(
                f"the series {one.key!r} has several {'labels' if at == self.plan.label else 'units'}: "
                f"{values[codes[rows[0]]]} and {values[codes[others[0]]]}. Make them agree, or make "
                "each a series with --key-column.",
                one.lines[others[0]],
            )
        return str(values[codes[rows[0]]]) if len(rows) else None

    def check_is_one_series(self, one: Series, at: int, codes: NDArray[np.int32]) -> None:
        """A column that was left out must not be what tells several series apart."""
        assert one.lines is not None
        changes = codes[1:] != codes[:-1]
        if self.head.named(LIKE_KEY, [at]):
            turns = changes
        elif one.times is None:
            distinct = len(np.unique(codes))
            are_blocks = changes.sum() + 1 == distinct and codes.min() >= 0
            is_key = distinct < len(codes) and (
                are_blocks or changes.all() or self.head.names[at] is None
            )
            turns = changes & is_key
        else:
            rises, falls = one.times[1:] > one.times[:-1], one.times[1:] < one.times[:-1]
            turns = ~(falls if falls.sum() > rises.sum() else rises)
        if turns.any() and changes[turns].all():
            if one.times is not None and len(np.unique(one.times)) < len(one.times):
                advice = checks.advice_on_repeats(one)
            else:
                advice = f"To load them as one, pass --layout {self.plan.layout}."
            raise self.source.error(
                f"column {listed(self.head.names, [at])} may tell several series apart. If so, name "
                f"it with --key-column. {advice}",
                one.lines[turns.argmax() + 1],
            )

    def check_spellings(self, keys: Iterable[Key]) -> None:
        spellings: dict[str, Key] = {}
        for key in keys if self.source.options.get("key_column") is None else ():
            other = spellings.setdefault(cells.tidy(str(key)).casefold().rstrip("."), key)
            if other != key:
                raise self.source.error(
                    f"the keys {other!r} and {key!r} may be one, typed in two ways. Correct it, or "
                    "name their column with --key-column to load them as two series."
                )

    def check_for_sum(self, one: Series, line: int) -> None:
        """A spreadsheet's last row may add up the others under any name, or under none."""
        is_plain_file = self.source.path.name and self.plan.key is None and not self.plan.time
        if is_plain_file and self.source.count("footer") is None:
            above, last = np.split(np.atleast_2d(one.samples)[0], [-1])
            is_greatest = not (above >= last).any() and np.count_nonzero(above > 0) > 2
            if is_greatest and np.isclose(np.nansum(above), last, 1e-4, 0):
                raise total_error(self.source, f"{last[0]:.10g}", line)

    def check_for_totals(self, frame: pd.DataFrame) -> None:
        """Where rows have times, such a row is refused for having none."""
        if self.plan.time or self.source.count("footer") == 0:
            return
        for at, kind in enumerate(self.head.kinds):
            if at in self.plan.values or not (kind == "text" or (kind, at) == ("number", 0)):
                continue
            column = frame.iloc[:, at]
            if kind == "text":
                rare = pd.Series(as_texts(column), column.index, object).drop_duplicates(keep=False)
                marks = (item for item in rare.items() if TOTAL.fullmatch(str(item[1])))
            elif self.is_first_column_an_index:
                odd = column[pd.to_numeric(column, errors="coerce").isna()]
                texts = zip(odd.index, as_texts(odd), strict=True)
                marks = (item for item in texts if cells.kind_of(item[1]) != "number")
            else:
                last = zip(column.index[-1:], as_texts(column.iloc[-1:]), strict=True)
                marks = (
                    item
                    for item in last
                    if cells.kind_of(item[1]) == "text" and item[1][:1].isalpha()
                )
            for line, cell in marks:
                raise total_error(self.source, cell, line)  # type: ignore[arg-type]

    @functools.cached_property
    def is_first_column_an_index(self) -> bool:
        return self.head.rises(0) and all(self.head.cells(0)[:-1])
