"""DataFrames and Parquet files."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpusdtw.arrays import Samples, as_samples
from gpusdtw.extras import require
from gpusdtw.formats import cells
from gpusdtw.formats.base import Series, Source, as_key, without_extra_axis
from gpusdtw.formats.cells import BadCell, Kind
from gpusdtw.formats.layout import Head, Plan, choose
from gpusdtw.formats.readings import Readings, to_series
from gpusdtw.formats.text import HEAD_LINES, date_order_of

CHUNK_CELLS = 1 << 18

# Gives the rows in chunks, from the first, each time that it is called.
Chunks = Callable[[], Iterator[pd.DataFrame]]


def read_frame(source: Source, data: "pd.DataFrame | pd.Series[Any]") -> Iterator[Series]:
    frame = data.to_frame() if isinstance(data, pd.Series) else data
    if not frame.index.equals(pd.RangeIndex(len(frame))) or frame.index.name is not None:
        names = ["" if name is None else name for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    step = max(CHUNK_CELLS // max(frame.shape[1], 1), HEAD_LINES)
    return read_chunks(
        source, lambda: (frame.iloc[at : at + step] for at in range(0, len(frame), step))
    )


def read_parquet(source: Source) -> Iterator[Series]:
    with require("pyarrow.parquet", "parquet").ParquetFile(
        source.path, buffer_size=1 << 20, pre_buffer=False
    ) as file:
        names = file.schema_arrow.names
        index = [
            name
            for name in (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
            if name in names
        ]
        order = index + [name for name in names if name not in index]
        groups = [file.metadata.row_group(at) for at in range(file.metadata.num_row_groups)]
        values = sum(
            group.column(at).num_values for group in groups for at in range(group.num_columns)
        )
        step = max(CHUNK_CELLS * file.metadata.num_rows // max(values, 1), 1)

        def chunks() -> Iterator[pd.DataFrame]:
            for batch in file.iter_batches(step):
                frame = batch.to_pandas(ignore_metadata=True, date_as_object=False)
                yield frame[order].rename(columns={"__index_level_0__": ""})

        yield from read_chunks(source, chunks)


def kind_of(column: "pd.Series[Any]") -> Kind:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "text"
    if column.dtype.kind in "iufm":
        return "number"
    present = column.dropna()
    inferred = pd.api.types.infer_dtype(present)
    if present.empty:
        return "empty"
    if inferred in ("datetime64", "datetime", "date", "period"):
        return "time"
    if inferred in ("integer", "floating", "mixed-integer-float", "decimal"):
        return "number"
    if isinstance(present.iloc[0], list | tuple | np.ndarray):
        return "array"
    spelled = Counter(cells.kind_of(str(cell)) for cell in present).most_common(1)[0][0]
    return "time" if spelled == "time" else "text"


def to_numbers(column: "pd.Series[Any]") -> NDArray[Any]:
    """Durations become seconds."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    is_whole = column.dtype.kind in "iu" and not column.hasnans
    return column.to_numpy(np.int64) if is_whole else column.to_numpy(np.float64, na_value=np.nan)


def to_samples(source: Source, frame: pd.DataFrame) -> Samples:
    try:
        if any(dtype.kind in "Mmc" for dtype in frame.dtypes):
            raise TypeError("they are times or complex numbers")
        return frame.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise source.error(f"the values are not all numbers: {error}") from None


def read_chunks(source: Source, chunks: Chunks) -> Iterator[Series]:
    top = next(chunks(), pd.DataFrame()).head(HEAD_LINES)
    if top.empty:
        raise source.error("there is no data.")
    head = Head(
        [str(name) for name in top.columns],
        [kind_of(column) for _, column in top.items()],
        lambda at: top.iloc[:, at].astype(str).tolist(),
        lambda at: to_numbers(top.iloc[:, at]),
        len(top),
    )
    plan = choose(source, head)
    source.say(f"header: the names of the columns; {plan.describe(head)}")
    if plan.layout == "series":
        return whole_series(source, head, plan, chunks)
    return to_series(source, head, plan, readings(source, head, plan, chunks))


def whole_series(source: Source, head: Head, plan: Plan, chunks: Chunks) -> Iterator[Series]:
    numbers = itertools.count()
    for frame in chunks():
        rows: Sequence[Samples] | Samples
        if head.of_kind("array", plan.values):
            rows = [from_lists(source, row) for row in frame.iloc[:, plan.values].to_numpy(object)]
        else:
            rows = to_samples(source, frame.iloc[:, plan.values])
        keys, labels = (
            [None] * len(frame) if at is None else frame.iloc[:, at].tolist()
            for at in (plan.key, plan.label)
        )
        for samples, key, label in zip(rows, keys, labels, strict=True):
            number = next(numbers)
            if plan.key is not None and pd.isna(key):
                raise source.error(f"the key of row {number} is missing.")
            yield Series(
                source.numbered(number) if plan.key is None else as_key(key),
                samples,
                label=None if pd.isna(label) else str(as_key(label)),
            )


def from_lists(source: Source, row: Sequence[Any]) -> Samples:
    """Each cell holds a channel, or one cell holds them all."""
    channels = [
        list(cell) if np.ndim(cell[0]) else cell
        for cell in row
        if hasattr(cell, "__len__") and len(cell)
    ]
    if 0 < len(channels) < len(row):
        raise source.error("a row lacks some of its channels.")
    samples = as_samples(
        channels[0] if len(channels) == 1 else channels, f"{source.name}: a series"
    )
    return without_extra_axis(samples) if samples.ndim == 2 else samples


def readings(source: Source, head: Head, plan: Plan, chunks: Chunks) -> Iterator[Readings]:
    @functools.cache
    def date_order(at: int) -> str | None:
        return date_order_of(
            source,
            head.cells(at)[0],
            lambda: (str(cell) for frame in chunks() for cell in frame.iloc[:, at]),
        )

    first = 1
    for frame in chunks():
        chunk = Readings(
            range(first, first + len(frame)), to_samples(source, frame.iloc[:, plan.values]).T
        )
        first += len(frame)
        chunk.keys, chunk.labels = (
            None if at is None else frame.iloc[:, at].tolist() for at in (plan.key, plan.label)
        )
        if plan.time is not None:
            times = frame.iloc[:, plan.time]
            if isinstance(times.dtype, pd.PeriodDtype):
                times = times.dt.to_timestamp()
            if head.kinds[plan.time] == "number":
                chunk.times = to_numbers(times)
            elif times.dtype.kind == "M":
                chunk.is_utc = times.dt.tz is not None
                chunk.times = (times.dt.tz_convert(None) if chunk.is_utc else times).to_numpy(
                    "datetime64[us]"
                )
            else:
                try:
                    chunk.times, chunk.is_utc = cells.to_times(
                        [str(cell) for cell in times], date_order(plan.time)
                    )
                except BadCell as bad:
                    raise source.error(bad.problem, chunk.lines[bad.index]) from None
        yield chunk
