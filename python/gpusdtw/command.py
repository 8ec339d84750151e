"""The gpusdtw command."""

import argparse
import csv
import io
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd
import psycopg

from gpusdtw import calls, formats
from gpusdtw.database import Database, connect, local
from gpusdtw.errors import Error, InputError, Notice
from gpusdtw.extras import require
from gpusdtw.formats.base import flag
from gpusdtw.relations import Relation
from gpusdtw.session import VERSION, Session

# The type and the help of each option, by the name of the argument that it is passed as.
Options = dict[str, tuple[Callable[[str], Any], str]]


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


TEXT: Options = {
    "format": (str, f"{', '.join(formats.FORMATS)}; by default, the file's name decides"),
    "sheet": (str, "the name or the number of a workbook's sheet"),
    "variable": (str, "the name of an array in a .mat or .npz file"),
    "layout": (str, "what each row holds: values (one sample), times (a time too) or series"),
    "header": (int, "the number of lines above the data"),
    "footer": (int, "the number of lines below the data"),
    "empty_lines": (str, "gaps or skip, for a file that has only samples"),
    "missing": (str, "what stands for a gap, such as -99999 or ?; repeat it for several"),
    "separator": (str, "one character, tab or space"),
    "decimal": (str, "the decimal mark: . or ,"),
    "date_order": (str, "day-first, month-first or year-first, for dates such as 01/02/2024"),
    "time_format": (
        str,
        "how times are spelled, as in '%%d.%%m.%%Y %%H:%%M'; or number, or spreadsheet",
    ),
    "time_zone": (str, "the zone of times that have none, such as Europe/Paris or +05:30"),
    "repeated_times": (str, "first, last, mean or keep, for readings of a series at one time"),
    "empty_series": (str, "skip or keep, for series that have only gaps"),
    "cut_files": (str, "keep, to load what there is of a WAV or EDF file that is cut off"),
    "encoding": (str, "such as cp1252 or utf-16; by default, UTF-8"),
}
ROLES: Options = {
    "key_column": (str, "the column that tells the series apart"),
    "time_column": (str, "the column of times; repeat it if a time has several"),
    "label_column": (str, "the column of class labels"),
}
CHUNKS: Options = {
    "chunk_size": (int, "store each series in rows of at most so many samples"),
    "rate": (float, "the samples a second, if the file does not say"),
}
SOURCE: Options = {
    "series_column": (str, "the table's column of series"),
    "key_column": (str, "the table's column that tells the series apart"),
    "value_column": (str, "in a table of readings or chunks, the column of values"),
    "value_columns": (lambda names: names.split(","), "several of them, such as pressure,flow"),
    "time_column": (str, "the column of times; name it to search a recording in chunks"),
    "rate": (str, "the samples a second in each chunk, or the column that has them"),
    "step": (str, "search by elapsed time, on a grid of this spacing, such as '5 minutes'"),
    "origin": (str, "a point of that grid"),
    "max_gap": (str, "the longest step in time that is not a gap"),
    "since": (str, "the earliest time to read"),
    "until": (str, "the time to stop at"),
}
LABEL: Options = {
    "metric": (str, "euclidean or manhattan"),
    "max_distance": (float, "the greatest distance to return"),
    "min_similarity": (float, "the least similarity to return, from -1 to 1, such as 0.9"),
    "per_row": (int, "the most matches from one series"),
    "penalty": (float, "the cost of each step that stretches or shrinks time"),
    "radius": (int, "how far a path may stray, under shape and window"),
    "weights": (numbers, "one for each channel, such as 1,0,2; 0 leaves a channel out"),
    "min_deviation": (float, "leave out the windows that are flatter than this"),
    "min_scale": (float, "the shortest match, as a multiple of the query's length, such as 0.5"),
    "max_scale": (float, "the longest, such as 2"),
}
SEARCH: Options = LABEL | {
    "width": (int, "the length of the normalizing window, under sliding"),
    "warping": (str, "free or limited"),
}
QUERIES: Options = {
    "queries": (str, "a table of examples, in place of files"),
    "query_column": (str, "its column of series"),
    "query_key_column": (str, "its column of labels"),
}


PROFILE: Options = {
    "radius": (int, "how far a path may stray; by default 0, the Euclidean distance"),
    "normalization": (str, "window or none; by default window for motifs, and none for discords"),
    "exclusion": (int, "windows of one series that start this close are not compared"),
    "min_deviation": (float, "leave out the windows that are flatter than this"),
    "weights": LABEL["weights"],
}


# Spreadsheets take the full-width signs too.
FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def add(
    parser: argparse.ArgumentParser, title: str, options: Options, repeated: Iterable[str] = ()
) -> None:
    group = parser.add_argument_group(title)
    for name, (kind, description) in options.items():
        action = "append" if name in repeated else "store"
        group.add_argument(flag(name), action=action, type=kind, help=description, metavar="X")


def given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "gpusdtw", description="Load signals into PostgreSQL, and search them."
    )
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[Database, argparse.Namespace], None], description: str
    ) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=description, description=description)
        command.set_defaults(run=run)
        command.add_argument("--table", required=True)
        server = command.add_mutually_exclusive_group()
        server.add_argument(
            "--dsn", default="", help="a connection string; by default, PGHOST and the like apply"
        )
        server.add_argument(
            "--local", metavar="FOLDER", help="use a private cluster, which is kept in this folder"
        )
        if run in (load, search, label):
            command.add_argument(
                "--column",
                action="append",
                metavar="C",
                help="the file's column or channel: a name, a number from 1, or a range such as 4-; repeat it for several",
            )
        if run is not load:
            command.add_argument("-k", "--k", type=int, help="how many to find")
            command.add_argument(
                "--csv",
                action="store_true",
                help="print CSV instead of a table, with ' before text that a spreadsheet would compute",
            )
            command.add_argument(
                "--raw-csv", action="store_true", help="print CSV with every cell as it is"
            )
            command.add_argument(
                "--plot", metavar="PICTURE", help="save a picture, such as found.png"
            )
            command.add_argument(
                "--keys",
                nargs="+",
                metavar="KEY",
                help="in a table of readings or chunks, only these series",
            )
            add(command, "the table", SOURCE)
        return command

    loading = command("load", load, "Load files into a table, in one transaction.")
    loading.add_argument("files", nargs="+", metavar="FILE")
    layouts = loading.add_mutually_exclusive_group()
    for name, one_per_row, description in (
        ("--one-per-row", True, "store each timed reading as a row, as uneven ones are by default"),
        ("--as-arrays", False, "store each series as an array, even if that loses uneven times"),
    ):
        layouts.add_argument(
            name, dest="one_per_row", action="store_const", const=one_per_row, help=description
        )
    loading.add_argument(
        "--known-readings", metavar="X", help="skip or add the readings that the table has already"
    )
    loading.add_argument("--key", help="the key of one file's series, in place of the file's name")
    existing = loading.add_mutually_exclusive_group()
    for choice, description in (
        ("append", "add to the table"),
        ("replace", "drop the table first"),
    ):
        existing.add_argument(
            f"--{choice}",
            dest="if_exists",
            action="store_const",
            const=choice,
            help=f"{description}, if it exists",
        )
    add(loading, "a recording in chunks", CHUNKS)
    add(loading, "reading the files", ROLES | TEXT, ("missing", "time_column"))

    searching = command("search", search, "Find where the series in a file occur in a table.")
    searching.add_argument("query", metavar="FILE")
    searching.add_argument(
        "--normalization", help="shape (the default), window, none, sliding or zscore"
    )
    searching.add_argument(
        "--start", type=int, default=1, help="where in the file the query starts, from 1"
    )
    searching.add_argument(
        "--length", type=int, help="its number of samples; by default, all the rest"
    )
    add(searching, "the search", SEARCH)
    add(searching, "reading the file", TEXT, ("missing",))

    labelling = command("label", label, "Find which of several examples occurs where in a table.")
    labelling.add_argument("examples", nargs="*", metavar="FILE")
    labelling.add_argument("--normalization", help="shape (the default) or window")
    add(labelling, "the examples", QUERIES)
    add(labelling, "the search", LABEL)
    add(
        labelling, "reading the files", {"label_column": ROLES["label_column"]} | TEXT, ("missing",)
    )
    for each in (searching, labelling):
        each.add_argument(
            "--paths", metavar="CSV", help="save each match's warping path, with its row's number"
        )

    repeating = command("motifs", motifs, "Find the shapes that repeat in a table.")
    unusual = command("discords", discords, "Find the most unusual shapes in a table.")
    unusual.add_argument("--reference", metavar="TABLE", help="compare with this known-good data")
    for each in (repeating, unusual):
        each.add_argument("--length", type=int, required=True, help="the samples in a shape")
        each.add_argument(
            "--each-series",
            action="store_true",
            help="compare each series only with itself, and find k in each",
        )
        add(each, "the comparison", PROFILE)
    return parser


def load(db: Database, arguments: argparse.Namespace) -> None:
    options = given(
        arguments, ["column", "if_exists", "one_per_row", "known_readings", *CHUNKS, *ROLES, *TEXT]
    )
    if arguments.key is not None and (len(arguments.files) > 1 or arguments.key_column):
        raise InputError("--key names the series of one file. Load the others with --append.")
    files = arguments.files if arguments.key is None else {arguments.key: arguments.files[0]}
    print(db.load(arguments.table, files, **options))


def say(name: str, note: str) -> None:
    print(f"{name}: {note}", file=sys.stderr)


def search(db: Database, arguments: argparse.Namespace) -> None:
    reading: Any = given(arguments, ["column", *TEXT])
    queries = list(formats.read_all(arguments.query, reading, say, is_for_call=True))
    for query in queries:
        available = query.samples.shape[-1]
        end = available if arguments.length is None else arguments.start + arguments.length - 1
        if not 1 <= arguments.start <= end <= available:
            raise InputError(
                f"--start and --length must lie within the query's {available} samples."
            )
        query.samples = query.samples[..., arguments.start - 1 : end]

    options = given(arguments, ["k", "keys", "normalization", *SOURCE, *SEARCH])
    if len(queries) == 1:
        found = db.search(queries[0].samples, arguments.table, **options)
    elif calls.has_times(Relation.open(Session(db.connection, False), arguments.table), options):
        raise InputError(
            f"{arguments.query} has {len(queries)} series, and a table with times takes one query."
        )
    else:
        found = db.search_batch(queries, arguments.table, **options)
    show(db, found, arguments)


def label(db: Database, arguments: argparse.Namespace) -> None:
    if bool(arguments.examples) == (arguments.queries is not None):
        raise InputError("name the examples once: as files, or as a table with --queries.")
    reading: Any = given(arguments, ["column", "label_column", *TEXT])
    options = given(arguments, ["k", "keys", "normalization", *QUERIES, *SOURCE, *LABEL])
    if arguments.examples and (unused := options.keys() & QUERIES.keys()):
        raise InputError(f"{flag(unused.pop())} applies only with --queries. Leave it out.")
    if arguments.examples:
        options["queries"] = list(
            formats.read_all(arguments.examples, reading, say, is_for_call=True)
        )
    elif reading:
        raise InputError(f"{flag(next(iter(reading)))} applies only to files. Leave it out.")
    show(db, db.label(source=arguments.table, **options), arguments)


def motifs(db: Database, arguments: argparse.Namespace) -> None:
    options = given(arguments, ["k", "keys", "each_series", *SOURCE, *PROFILE])
    show(db, db.motifs(arguments.table, arguments.length, **options), arguments)


def discords(db: Database, arguments: argparse.Namespace) -> None:
    options = given(arguments, ["k", "keys", "reference", "each_series", *SOURCE, *PROFILE])
    show(db, db.discords(arguments.table, arguments.length, **options), arguments)


def show(db: Database, found: pd.DataFrame, arguments: argparse.Namespace) -> None:
    if arguments.raw_csv:
        print(found.to_csv(index=False), end="")
    else:
        print(as_safe_csv(found) if arguments.csv else as_table(found), end="")
    if getattr(arguments, "paths", None):
        with open(arguments.paths, "w", encoding="ascii") as file:
            file.write("row,query_pos,pos\n")
            for row, path in enumerate(db.paths(found), 1):
                file.writelines(f"{row},{point},{pos}\n" for point, pos in path.to_numpy())
    if arguments.plot:
        db.plot(found, arguments.plot)


def as_safe_csv(frame: pd.DataFrame) -> str:
    """No cell is a formula, even to a spreadsheet that takes ; or a tab as the separator."""

    def protected(cell: Any) -> Any:
        is_formula = FORMULA.match(text := str(cell)) and not NUMBER.fullmatch(text)
        return f"'{text}" if is_formula else cell

    frame, has_separators = frame.copy(), False
    for name in [name for name, column in frame.items() if column.dtype.kind not in "iufbM"]:
        frame[name] = pd.Series(map(protected, frame[name]), frame.index, object)
        has_separators |= any(re.search(r"[;\t\r]", str(cell)) for cell in frame[name])
    return frame.to_csv(
        index=False, quoting=csv.QUOTE_NONNUMERIC if has_separators else csv.QUOTE_MINIMAL
    )


def as_table(frame: pd.DataFrame, distance_format: str = ".6g") -> str:
    """As psql prints it, but with short distances. A time or a key may need all its digits."""
    columns = []
    for name, values in frame.items():
        float_format = distance_format if name in ("distance", "similarity") else ".15g"
        cells = [
            ""
            if is_null
            else format(value, float_format)
            if isinstance(value, float)
            else str(value)
            for value, is_null in zip(values, values.isna(), strict=True)
        ]
        width = max(map(len, [str(name), *cells]))
        align = str.rjust if values.dtype.kind in "iuf" else str.ljust
        columns.append([str(name).center(width), *(align(cell, width) for cell in cells)])
    header, *rows = (" " + " | ".join(row).rstrip() for row in zip(*columns, strict=True))
    rule = "+".join("-" * (len(column[0]) + 2) for column in columns)
    return "".join(f"{line}\n" for line in (header, rule, *rows))


def main(words: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", Notice)
            warnings.showwarning = lambda message, *_, **__: print(
                f"gpusdtw: warning: {message}", file=sys.stderr
            )
            if getattr(arguments, "plot", None):
                require("matplotlib", "plot").use("agg")
            with (
                connect(arguments.dsn) if arguments.local is None else local(arguments.local) as db
            ):
                arguments.run(db, arguments)
            sys.stdout.flush()
    except KeyboardInterrupt:
        print("gpusdtw: cancelled", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (Error, psycopg.Error, OSError, ValueError) as error:
        print(f"gpusdtw: {error}", file=sys.stderr)
        return 1
    return 0
