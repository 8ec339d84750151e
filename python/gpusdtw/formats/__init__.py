"""Turns files, arrays and DataFrames into series. To add a format, add its reader to FORMATS."""

import functools
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpusdtw.arrays import as_samples
from gpusdtw.errors import Error, InputError
from gpusdtw.formats.archives import read_ts, read_tsf
from gpusdtw.formats.audio import read_audio
from gpusdtw.formats.base import Key, ReadOptions, Series, Source, as_key, flag
from gpusdtw.formats.checks import CHECK_OPTIONS, checked
from gpusdtw.formats.edf import read_edf
from gpusdtw.formats.frames import read_frame, read_parquet
from gpusdtw.formats.matrices import read_array, read_npy
from gpusdtw.formats.nanopore import read_pod5, read_slow5
from gpusdtw.formats.physionet import each_record_once, read_wfdb, wfdb_header
from gpusdtw.formats.sheets import read_xlsx
from gpusdtw.formats.signatures import check_signature
from gpusdtw.formats.text import read_text, read_ucr
from gpusdtw.formats.variables import read_mat, read_npz
from gpusdtw.formats.weka import read_arff

FilePath = str | os.PathLike[str]
Data = FilePath | pd.DataFrame | ArrayLike | Series | Mapping[Any, Any] | Iterable[Any]

ROLE_OPTIONS = ("column", "key_column", "time_column", "label_column", "layout")
TABLE_OPTIONS = (*ROLE_OPTIONS, "date_order", "time_format", "footer")
TEXT_OPTIONS = (*TABLE_OPTIONS, "header", "empty_lines", "separator", "decimal", "encoding")
ARRAY_OPTIONS = ("column", "layout")


@dataclass(frozen=True)
class Format:
    read: Callable[[Source], Iterator[Series]]
    suffixes: Collection[str]
    options: Collection[str]


FORMATS = {
    "csv": Format(read_text, (), TEXT_OPTIONS),
    "ucr": Format(read_ucr, (), TEXT_OPTIONS),
    "ts": Format(read_ts, (".ts",), ("encoding",)),
    "tsf": Format(read_tsf, (".tsf",), ("key_column", "time_column", "label_column", "encoding")),
    "arff": Format(read_arff, (".arff",), (*TABLE_OPTIONS, "encoding")),
    "xlsx": Format(
        read_xlsx, (".xlsx", ".xlsm"), {"sheet", *TEXT_OPTIONS} - {"separator", "encoding"}
    ),
    "parquet": Format(read_parquet, (".parquet", ".pq"), TABLE_OPTIONS),
    "npy": Format(read_npy, (".npy",), ARRAY_OPTIONS),
    "npz": Format(read_npz, (".npz",), (*TABLE_OPTIONS, "variable")),
    "mat": Format(read_mat, (".mat",), (*TABLE_OPTIONS, "variable")),
    "wfdb": Format(read_wfdb, (".hea",), ("column", "encoding")),
    "edf": Format(read_edf, (".edf", ".bdf"), ("column", "encoding", "cut_files")),
    "audio": Format(read_audio, (".wav", ".rf64", ".flac"), ("column", "cut_files")),
    "pod5": Format(read_pod5, (".pod5",), ()),
    "slow5": Format(read_slow5, (".slow5", ".blow5"), ()),
}
TEXT_FORMATS = ("csv", "ucr", "ts", "tsf", "arff")


def read(data: Data, **options: Unpack[ReadOptions]) -> Iterator[Series]:
    """The series that `Database.load` would store, one at a time and without a database."""
    return read_all(data, options, lambda name, note: None)


def read_all(
    data: Data,
    options: ReadOptions,
    say: Callable[[str, str], None],
    in_chunks: bool = False,
    is_for_call: bool = False,
) -> Iterator[Series]:
    """`say` is given the name of each source, and how it was understood."""
    if unknown := options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(f"unexpected argument {unknown.pop()!r}")

    def source(name: str, key: Key, is_alone: bool) -> Source:
        tell = functools.partial(say, name)
        return Source(name, key, options, tell, Path(), is_alone, in_chunks, is_for_call)

    if isinstance(data, list | tuple) and data and isinstance(data[0], int | float | np.number):
        data = np.asarray(data)
    if isinstance(data, np.ndarray) and (data.dtype != object or data.ndim > 1):
        check_options(options, ARRAY_OPTIONS, "an array")
        whole = source("the array", 0, True)
        yield from checked(whole, read_array(whole, data), is_read=False)
        return

    items: Iterable[tuple[Any, Any]]
    if is_single := isinstance(data, str | os.PathLike | pd.DataFrame | pd.Series | Series):
        items = [(0, data)]
    elif isinstance(data, Mapping):
        items = data.items()
    elif isinstance(data, Iterable):
        items = enumerate(data)
    else:
        raise TypeError(
            f"cannot load {type(data).__name__}: pass arrays by key, a DataFrame or paths"
        )
    is_alone = is_single or (isinstance(data, Collection) and len(data) == 1)
    has_options = any(value is not None for value in options.values())

    if options.get("format") in (None, "wfdb") and not isinstance(data, Mapping):
        items = each_record_once(items)
    given = source("the data", 0, is_alone)
    for key, item in items:
        if isinstance(item, Series):
            samples = as_samples(item.samples, f"the series {item.key!r}")
            yield from checked(
                given, [replace(item, key=as_key(item.key), samples=samples)], is_read=False
            )
        elif isinstance(item, str | os.PathLike):
            path = (
                Path(item)
                if options.get("format") not in (None, "wfdb")
                else wfdb_header(Path(item))
            )
            name = as_key(key if isinstance(data, Mapping) else unzipped(path).stem)
            file, is_empty = replace(source(str(path), name, is_alone), path=path), True
            if format_of(file) == "parquet":
                file = replace(file, line_word="row")
            for series in checked(file, read_file(file)):
                is_empty = False
                yield series
            if is_empty and options.get("empty_series") is None:
                raise file.error("the file has no data.")
        elif isinstance(item, pd.DataFrame | pd.Series):
            check_options(options, TABLE_OPTIONS, "a DataFrame")
            name = "the DataFrame" if is_single else f"the DataFrame {key!r}"
            frame = replace(source(name, as_key(key), is_alone), line_word="row")
            yield from checked(frame, read_frame(frame, item))
        else:
            if has_options:
                check_options(options, (), "arrays by key")
            one = Series(as_key(key), as_samples(item, f"the series {key!r}"))
            is_plain = one.samples.ndim == 1 and not has_options  # so no check applies
            yield from [one] if is_plain else checked(given, [one], is_read=False)


def check_options(options: ReadOptions, used: Collection[str], subject: str) -> None:
    for name, value in options.items():
        if value is not None and name not in used and name not in CHECK_OPTIONS:
            raise InputError(f"{flag(name)} is not used with {subject}.")


def unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def format_of(source: Source) -> str:
    path = unzipped(source.path)
    by_suffix = (name for name, known in FORMATS.items() if path.suffix.lower() in known.suffixes)
    plain = "ucr" if path.stem.endswith(("_TRAIN", "_TEST")) else "csv"
    return source.word("format", *FORMATS) or next(by_suffix, plain)


def read_as(name: str, source: Source) -> Iterator[Series]:
    check_signature(source, name, TEXT_FORMATS)
    return FORMATS[name].read(source)


def read_file(source: Source) -> Iterator[Series]:
    name = format_of(source)
    if source.path.is_dir():
        raise source.error("this is a folder. Name the files in it.")
    if not source.path.exists():
        raise source.error("there is no such file.")
    if name not in TEXT_FORMATS and unzipped(source.path) != source.path:
        raise source.error("only text files can be read compressed. Unpack it with gunzip.")
    check_options(
        source.options, ("format", *FORMATS[name].options), f"{source.name}, whose format is {name}"
    )
    try:
        if source.path.is_file():
            yield from read_as(name, source)
        else:
            # A pipe can be read only once.
            with (
                open(source.path, "rb") as pipe,
                tempfile.NamedTemporaryFile(suffix=source.path.suffix) as copy,
            ):
                shutil.copyfileobj(pipe, copy)
                copy.flush()
                yield from read_as(name, replace(source, path=Path(copy.name)))
    except (Error, Warning, MemoryError):
        raise
    except Exception as error:  # each library has its own ways to say that a file is damaged
        raise source.error(
            f"it cannot be read as {name}: {error or type(error).__name__}"
        ) from error
