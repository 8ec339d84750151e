"""Loads the file named in FILE, and searches it for a stretch of itself.

docs/loading.md has the options, which are in the environment too.
"""

import os
import re
import sys
import warnings
from typing import Any

import numpy as np
from psycopg import Error as ServerError

import gpusdtw
from gpusdtw import InputError, Series
from gpusdtw.command import as_table
from gpusdtw.errors import ManyColumnsError
from gpusdtw.formats import read_all
from gpusdtw.formats.base import ReadOptions, flag

OPTIONS = list(ReadOptions.__annotations__)
SEARCH = """\
SELECT key, start_pos, end_pos, distance, series_sparkline(series_slice(samples, start_pos, end_pos), 40) AS match
FROM sdtw_search((TABLE stretch), 'signals', k => 5, normalization => %s) AS m
JOIN signals ON id::text = key ORDER BY distance"""


def number(name: str) -> int | None:
    text = os.environ.get(name, "")
    if text and not text.strip().isdecimal():
        raise InputError(f"{name} is not a number.")
    return int(text) if text else None


def read(path: str) -> list[Series]:
    options: Any = {name: os.environ.get(name.upper()) or None for name in OPTIONS}
    options |= {"header": number("HEADER"), "footer": number("FOOTER")}
    notes: list[str] = []
    try:
        series = list(read_all(path, options, lambda _, note: notes.append(note)))
    except ManyColumnsError as error:
        # Nothing is kept, so it is enough that the file has no more lines than a line has cells.
        series = list(
            read_all(path, options | {"layout": "series"}, lambda _, note: notes.append(note))
        )
        if options["layout"] or len(series) > max(one.samples.size for one in series) + 1:
            raise error from None
    print(f"{path}: {notes[-1]}\n")

    # Names may repeat, so the line tells them apart.
    for one in series:
        if one.line is not None and (isinstance(one.key, str) or one.label is not None):
            one.key = f"{one.key if isinstance(one.key, str) else one.label} (line {one.line})"
    return series


def choose_stretch(series: Series) -> tuple[int, int]:
    """Its start and length. By default it is the one without gaps that is nearest to the middle."""
    start, length = number("START"), number("LENGTH")
    is_present = np.isfinite(np.atleast_2d(series.samples)).all(axis=0)
    available = series.samples.shape[-1]
    edges = np.flatnonzero(np.diff(np.concatenate([[False], is_present, [False]])))
    firsts, ends = edges[::2], edges[1::2]
    if length is None:
        length = min(100, (available + 3) // 4)
        length = min(length, int((ends - firsts).max(initial=0))) if start is None else length
    fits = ends - firsts >= length
    wanted = (available - length) // 2 if start is None else start - 1
    starts = np.clip(wanted, firsts[fits], ends[fits] - length)
    if length < 1 or not len(starts) or (start is not None and wanted not in starts):
        raise InputError(
            f"the stretch of {length} from {wanted + 1} is not within the {available} samples, or has "
            "a gap. Pass another START or LENGTH."
        )
    return int(starts[np.abs(starts - wanted).argmin()]) + 1, length


def main() -> None:
    series = read(os.environ["FILE"])
    first = series[0]
    start, length = choose_stretch(first)
    alike = [one for one in series if one.samples.shape[:-1] == first.samples.shape[:-1]]
    if len(alike) < len(series):
        print(
            f"{len(series) - len(alike)} series have other channels than the first, and are left out."
        )
    normalization = os.environ.get("NORMALIZATION", "shape")

    with gpusdtw.connect() as db:
        db.sql("CREATE EXTENSION IF NOT EXISTS gpusdtw")
        db.load("signals", alike, one_per_row=False, repeated_times="keep")
        db.sql(
            "CREATE TABLE stretch AS SELECT %s AS samples",
            [first.samples[..., start - 1 : start - 1 + length]],
        )
        query = db.sql("SELECT series_sparkline(samples, 40) AS query FROM stretch")
        sizes = {
            "series": len(alike),
            "samples in the first": first.samples.shape[-1],
            "query from": start,
            "points": length,
        }
        print(as_table(query.assign(**sizes)[[*sizes, "query"]]))

        found = db.sql(SEARCH, [normalization])
        if first.times is not None:
            times = {str(one.key): one.times for one in alike if one.times is not None}
            for place, end in enumerate(("start", "end"), 3):
                moments = [
                    times[key][at - 1]
                    for key, at in zip(found["key"], found[f"{end}_pos"], strict=True)
                ]
                found.insert(place, f"{end}_at", moments)
            found = found.drop(columns=["start_pos", "end_pos"] + ["key"] * (len(alike) == 1))
        print(SEARCH % repr(normalization) + ";", as_table(found, ".3f"), sep="\n")


def in_our_terms(message: object) -> str:
    """The loader names its options as its command spells them."""
    variables = {flag(name): name.upper() for name in OPTIONS}
    pattern = rf"({'|'.join(variables)})(?: (?=values|times|series|day-|month-|year-|ucr|cp1252|utf-16|first|keep|gaps|skip|number|spreadsheet|[.,'+]|\d)|\b)"
    return re.sub(
        pattern,
        lambda found: variables[found[1]] + "=" * found[0].endswith(" "),
        str(message).replace(" --as-arrays", ""),
    )


if __name__ == "__main__":
    warnings.showwarning = lambda message, *_, **__: print(
        f"warning: {in_our_terms(message)}", file=sys.stderr
    )
    try:
        main()
    except gpusdtw.MissingExtraError as error:
        sys.exit(
            f"This file needs {error.name}. To install it, run: {sys.executable} -m pip install {error.name}"
        )
    except (gpusdtw.Error, ServerError) as error:
        sys.exit(in_our_terms(error))
