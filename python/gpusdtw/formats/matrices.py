"""NumPy arrays, in memory or in .npy files."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusdtw.arrays import as_samples, as_series
from gpusdtw.formats.base import Series, Source, without_extra_axis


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
        has_channels = array.ndim == 3 and 1 not in array.shape[1:]
        rest = "{} channels of {} samples".format(*array.shape[1:]) if has_channels else None
        source.say(f"key: the index on the first axis; values: {rest or 'the rest of the array'}")
        subject = f"{source.name}: each series"
        for number, row in enumerate(array):
            samples = as_series(row, subject)
            yield Series(
                source.numbered(number),
                without_extra_axis(samples) if samples.ndim == 2 else samples,
            )
        return
    source.say("key: the name of the source; values: the whole array, as one series")
    yield Series(source.key, as_samples(array, source.name))
