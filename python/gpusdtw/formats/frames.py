"""DataFrames and Parquet files."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpusdtw.arrays import Samples, as_samples
from gpusdtw.extras import require
from gpusdtw.formats.base import Series, Source, as_key, without_extra_axis
from gpusdtw.formats.cells import Kind, usual_kind
from gpusdtw.formats.layout import HEAD_ROWS, TIME_NAME, Head, Plan, choose, joined_levels
from gpusdtw.formats.readings import Chunks, Table, as_numbers, as_texts

CHUNK_CELLS = 1 << 18


def read_frame(source: Source, data: "pd.DataFrame | pd.Series[Any]") -> Iterator[Series]:
    frame = data.to_frame() if isinstance(data, pd.Series) else data
    if isinstance(frame.columns, pd.MultiIndex):
        frame = frame.set_axis(joined_levels(list(zip(*frame.columns, strict=True))), axis=1)
    if not frame.index.equals(pd.RangeIndex(len(frame))) or frame.index.name is not None:
        names = ["" if name is None else name for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    step = max(CHUNK_CELLS // max(frame.shape[1], 1), HEAD_ROWS)
    return read_chunks(
        source,
        len(frame),
        lambda: (frame.iloc[at : at + step] for at in range(0, len(frame), step)),
    )


def read_parquet(source: Source) -> Iterator[Series]:
    with require("pyarrow.parquet", "parquet").ParquetFile(
        source.path, buffer_size=1 << 20, pre_buffer=False
    ) as file:
        names = file.schema_arrow.names
        indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
        index = [name for name in indexes if name in names]

        # pandas stores a RangeIndex as its bounds, which another program may have left stale.
        ranges = [
            pd.RangeIndex(it["start"], it["stop"], it["step"], name=it["name"] or "")
            for it in indexes
            if isinstance(it, dict) and (it["name"], it["start"], it["step"]) != (None, 0, 1)
        ]
        ranges = [it for it in ranges if len(it) == file.metadata.num_rows]
        order = index + [name for name in names if name not in index]
        groups = [file.metadata.row_group(at) for at in range(file.metadata.num_row_groups)]
        values = sum(
            group.column(at).num_values for group in groups for at in range(group.num_columns)
        )
        step = max(CHUNK_CELLS * file.metadata.num_rows // max(values, 1), 1)

        def chunks() -> Iterator[pd.DataFrame]:
            first = 0
            for batch in file.iter_batches(step):
                frame = batch.to_pandas(ignore_metadata=True, date_as_object=False)[order]
                for numbers in ranges:
                    frame.insert(0, numbers.name, numbers[first : first + len(frame)], True)
                first += len(frame)
                yield frame.rename(columns={"__index_level_0__": ""})

        yield from read_chunks(source, file.metadata.num_rows, chunks)


def kind_of(column: "pd.Series[Any]", missing: frozenset[str]) -> Kind:
    if column.dtype.kind in "iufmM":
        return "time" if column.dtype.kind == "M" else "number"
    present = column.dropna()
    if missing:
        present = present[[cell not in missing for cell in as_texts(present)]]
    inferred = pd.api.types.infer_dtype(present)
    if present.empty:
        return "empty"
    if inferred in ("datetime64", "datetime", "date", "period"):
        return "time"
    if inferred in ("integer", "floating", "mixed-integer-float", "decimal"):
        return "number"
    if isinstance(present.iloc[0], list | tuple | np.ndarray):
        return "array"
    spelled = usual_kind(as_texts(present))
    return spelled if spelled in ("time", "clock") else "text"


def to_samples(source: Source, frame: pd.DataFrame) -> Samples:
    try:
        if any(dtype.kind in "Mmc" for dtype in frame.dtypes):
            raise TypeError("they are times or complex numbers")
        return frame.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise source.error(f"the values are not all numbers: {error}") from None


def read_chunks(source: Source, rows: int, unnumbered: Chunks) -> Iterator[Series]:
    rows -= source.count("footer") or 0

    def chunks() -> Iterator[pd.DataFrame]:
        first = 0
        for frame in unnumbered():
            if numbers := range(first, min(first + len(frame), rows)):
                yield frame.iloc[: len(numbers)].set_axis(pd.RangeIndex(first, numbers.stop))
            first += len(frame)

    top = next(chunks(), pd.DataFrame()).head(HEAD_ROWS)
    if top.empty:
        raise source.error("there is no data.")
    kinds = [kind_of(column, source.missing) for _, column in top.items()]
    names: list[str | None] = [str(name) for name in top.columns]
    for at, dtype in enumerate(top.dtypes):
        if dtype.kind == "m" and "time" in kinds and TIME_NAME.fullmatch(names[at] or ""):
            kinds[at] = "clock"
    head = Head(
        names,
        kinds,
        functools.cache(lambda at: as_texts(top.iloc[:, at])),
        lambda at: as_numbers(
            pd.to_numeric(top.iloc[:, at], errors="coerce")
            if top.dtypes.iloc[at].kind == "O"
            else top.iloc[:, at]
        ),
        len(top),
    )
    plan = choose(source, head)
    source.say(f"header: the names of the columns; {plan.describe(head)}")
    if plan.layout == "series":
        return whole_series(source, head, plan, chunks)
    return Table(source, head, plan, chunks).series()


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
