"""NumPy arrays, in memory or in .npy files, and the .ts files of the UEA archive."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusdtw.arrays import as_samples
from gpusdtw.formats.base import Series, Source, without_extra_axis
from gpusdtw.formats.cells import BadCell, to_numbers
from gpusdtw.formats.lines import read_lines


def read_npy(source: Source) -> Iterator[Series]:
    return read_array(source, np.asarray(np.load(source.path, mmap_mode="r")))


def read_array(source: Source, array: NDArray[Any]) -> Iterator[Series]:
    layout = source.word("layout", "values", "series")
    has_columns = layout == "values" or source.options.get("column") is not None
    if array.ndim == 2 and layout != "series" and (has_columns or array.shape[1] == 1):
        columns = source.chosen([None] * array.shape[1])
        array = without_extra_axis((array if columns is None else array[:, columns]).T)
    elif source.options.get("column") is not None:
        raise source.error(
            "--column chooses the channels of an array of the shape (time, channels)."
        )
    elif array.ndim > 1:
        source.say("key: the index on the first axis; values: the rest of the array")
        subject = f"{source.name}: each series"
        for number, row in enumerate(array):
            samples = as_samples(row, subject)
            yield Series(
                source.numbered(number),
                without_extra_axis(samples) if samples.ndim == 2 else samples,
            )
        return
    source.say("key: the name of the source; values: the whole array, as one series")
    yield Series(source.key, as_samples(array, source.name))


def read_ts(source: Source) -> Iterator[Series]:
    lines = ((number, line.strip()) for number, line in read_lines(source))
    lines = ((number, line) for number, line in lines if line and not line.startswith(("#", "%")))
    flags = set()
    for number, line in lines:
        tag, *words = line.lower().split()
        if tag == "@data":
            break
        if not tag.startswith("@"):
            raise source.error("this is data, but no line above it says @data.", number)
        if words[:1] == ["true"]:
            flags.add(tag)
    if "@timestamps" in flags:
        raise source.error(
            "it has @timeStamps true. Save such readings as CSV or Parquet, with a key and a time."
        )
    has_labels = bool(flags & {"@classlabel", "@targetlabel"})
    source.say(
        "key: the number of the series; values: all its channels"
        + "; label: its last field" * has_labels
    )

    for count, (number, line) in enumerate(lines, 1):
        fields = line.split(":")
        label = fields.pop().strip() if has_labels else None
        try:
            channels = [to_numbers(field.replace("?", "NaN").split(","), None) for field in fields]
        except BadCell as bad:
            raise source.error(bad.problem.partition(" Write")[0], number) from None
        if len(set(map(len, channels))) != 1 or "," in (label or ""):
            raise source.error("its channels differ in length, or its label is missing.", number)
        yield Series(
            source.numbered(count), without_extra_axis(np.array(channels)), label=label, line=number
        )
