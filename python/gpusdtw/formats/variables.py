"""Files of named arrays: MATLAB's .mat and NumPy's .npz."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpusdtw.arrays import MAX_CHANNELS, as_samples
from gpusdtw.extras import require
from gpusdtw.formats.base import Series, Source, as_key, flag, listed
from gpusdtw.formats.frames import read_frame
from gpusdtw.formats.layout import TIME_NAME
from gpusdtw.formats.matrices import read_array

Arrays = dict[str, NDArray[Any]]

LABEL_NAMES = ("y", "label", "labels", "class", "classes", "target", "targets")


def read_npz(source: Source) -> Iterator[Series]:
    with np.load(source.path) as file:
        if {"format", "shape", "data"} <= set(file):
            raise source.error("it holds a sparse matrix. Save the result of its toarray().")
        wanted = (source.options.get("variable"), source.options.get("label_column"))
        is_chosen = wanted[0] in file.files
        arrays = {name: file[name] for name in file if name in wanted or not is_chosen}
    return read_variables(source, arrays, has_channels_in_columns=False)


def read_mat(source: Source) -> Iterator[Series]:
    with open(source.path, "rb") as file:
        content = require("scipy.io", "mat").loadmat(file, simplify_cells=True)
    arrays = {
        inner: array
        for name, value in content.items()
        if not name.startswith("__")
        for inner, array in flattened(name, value)
    }
    return read_variables(source, arrays, has_channels_in_columns=True)


def flattened(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """The arrays in structures and cells, under names such as trial(2).force."""
    if isinstance(value, Mapping):
        for field, inner in value.items():
            yield from flattened(f"{name}.{field}", inner)
    elif isinstance(value, list) or (getattr(value, "dtype", None) == "O" and value.ndim > 0):
        cells = value if isinstance(value, list) else value.ravel("F")
        if len(cells) and all(isinstance(cell, str | int | float) for cell in cells):
            yield name, np.array(list(cells))
            return
        for number, inner in enumerate(cells, 1):
            yield from flattened(f"{name}({number})", inner)
    else:
        yield name, value.toarray() if hasattr(value, "toarray") else np.asarray(value)


def chosen(source: Source, arrays: Arrays) -> Arrays:
    """--variable may name a structure or a cell array, which stands for all that is in it."""
    wanted = source.options.get("variable")
    if wanted is None:
        return arrays
    inside = (f"{wanted}.", f"{wanted}(")
    found = {name: one for name, one in arrays.items() if name == wanted or name.startswith(inside)}
    if not found:
        raise source.error(f"there is no variable {wanted!r}. There are {listed(list(arrays))}.")
    return found


def read_variables(
    source: Source, arrays: Arrays, has_channels_in_columns: bool
) -> Iterator[Series]:
    candidates = chosen(source, arrays)
    numbers = {
        name: array
        for name, array in candidates.items()
        if array.size > 1 and array.dtype.kind in "fiubc"
    }
    if not numbers:
        raise source.error(
            "it has no array of numbers. Save the samples as one, and not in a table or an object."
        )
    matrices = [name for name, array in numbers.items() if array.ndim > 1]
    if not matrices:
        return read_vectors(source, candidates, numbers)

    name, label = matrices[0], source.options.get("label_column")
    if label is None:
        fitting = (
            other for other, array in candidates.items() if array.shape == numbers[name].shape[:1]
        )
        label = next((other for other in fitting if other.lower() in LABEL_NAMES), None)
    if numbers.keys() - {name, label}:
        shapes = [f"{other} {array.shape}" for other, array in numbers.items()]
        raise source.error(f"it has the arrays {listed(shapes)}. Choose with --variable.")
    for option in ("key_column", "time_column"):
        if source.options.get(option) is not None:
            raise source.error(f"{flag(option)} is not used with a matrix, such as {name!r}.")
    rows, width = numbers[name].shape[0], numbers[name].shape[-1]
    is_settled = label or source.options.get("layout") or source.options.get("column") is not None
    is_tall = numbers[name].ndim == 2 and width < rows and width <= MAX_CHANNELS
    if has_channels_in_columns and is_tall and not is_settled:
        raise source.error(
            f"{name!r} has {rows} rows and {width} columns. If each column is a channel, pass "
            "--layout values, or choose with --column. If each row is a series, pass --layout series."
        )
    used = [name] if label is None else [name, str(label)]
    series = read_array(noting(source, candidates, used), numbers[name])
    return series if label is None else labelled(source, series, arrays, name, str(label))


def noting(source: Source, arrays: Arrays, used: list[str]) -> Source:
    """The source, whose summary now begins with the variables."""
    parts = [f"variables: {listed(used)}"]
    if others := [name for name in arrays if name not in used]:
        parts.append(f"variables left out: {listed(others)}")
    return replace(source, say=lambda note: source.say("; ".join([*parts, note])))


def labelled(
    source: Source, series: Iterator[Series], arrays: Arrays, name: str, label: str
) -> Iterator[Series]:
    is_one_series = source.options.get("layout") == "values" or source.options.get("column")
    if label not in arrays or arrays[label].size != len(arrays[name]) or is_one_series:
        raise source.error(
            f"{label!r} is not a variable with a label for each series of {name!r}. "
            "Choose with --variable and --label-column."
        )
    for one, value in zip(series, arrays[label].ravel().tolist(), strict=True):
        text = value.decode() if isinstance(value, bytes) else value
        yield replace(one, label=None if pd.isna(text) else str(as_key(text)).strip())


def read_vectors(source: Source, arrays: Arrays, numbers: Arrays) -> Iterator[Series]:
    """Each is a series, unless they are the columns of a table."""
    vectors = {name: one for name, one in arrays.items() if one.ndim == 1 and one.size > 1}
    roles = ("column", "key_column", "time_column", "label_column", "layout")
    is_table = len(vectors) > 1 and (
        any(source.options.get(role) is not None for role in roles)
        or any(
            one.dtype.kind == "M" or TIME_NAME.fullmatch(name.rpartition(".")[2])
            for name, one in vectors.items()
        )
    )
    if is_table:
        if len(set(map(len, vectors.values()))) > 1:
            raise source.error(
                f"{listed(list(vectors))} differ in length, so they are not the columns of one table. "
                "Choose with --variable."
            )
        fields = [name.rpartition(".")[2] for name in vectors]
        if len(set(fields)) < len(fields):
            raise source.error(
                f"it has several tables, in {listed(list(vectors))}. Choose with --variable."
            )
        columns = (one.astype(one.dtype.newbyteorder("=")) for one in vectors.values())
        frame = pd.DataFrame(dict(zip(fields, columns, strict=True)))
        yield from read_frame(noting(source, arrays, list(vectors)), frame)
    elif len(numbers) == 1:
        for role in ("key_column", "time_column", "label_column"):
            if source.options.get(role) is not None:
                raise source.error(f"{flag(role)} is not used with a single vector.")
        yield from read_array(noting(source, arrays, list(numbers)), *numbers.values())
    else:
        noting(source, arrays, list(numbers)).say("key: the name of the variable")
        for name, vector in numbers.items():
            key = as_key(name) if source.is_alone else f"{source.key}:{name}"
            yield Series(key, as_samples(vector, f"{source.name}: {name!r}"))
