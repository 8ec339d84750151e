"""Weka's ARFF files: a series in each row, as in the UCR and UEA archives, or a table of readings."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpusdtw.arrays import Samples, as_samples
from gpusdtw.extras import require
from gpusdtw.formats.archives import Line, split_header, to_samples
from gpusdtw.formats.base import Series, Source, as_key, listed, without_extra_axis
from gpusdtw.formats.frames import read_frame
from gpusdtw.formats.layout import KEY_NAME, LABEL_NAME, TIME_NAME, check_names

Row = tuple[int, list[str]]  # its line, and its cells, with ? for a gap

ATTRIBUTE = re.compile(
    r"""@attribute\s+('(?:\\.|[^'])*'|"(?:\\.|[^"])*"|[^\s{]+)\s*(\{.*\}|\w+)\s*([^%]*).*""", re.I
)
KINDS = {
    "numeric": "number",
    "real": "number",
    "integer": "number",
    "string": "string",
    "date": "date",
    "relational": "relational",
}

# Java's letters for the parts of a date.
DATE_PARTS = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
    "HH": "%H",
    "H": "%H",
    "hh": "%I",
    "h": "%I",
    "mm": "%M",
    "ss": "%S",
    "SSS": "%f",
    "a": "%p",
    "EEE": "%a",
    "Z": "%z",
    "X": "%z",
    "XXX": "%z",
}


@dataclass
class Attribute:
    name: str
    kind: str  # one of KINDS, or nominal
    detail: str  # the values of a nominal one, or the pattern of a date
    width: int = 0  # the number of attributes inside a relational one


def unquoted(text: str) -> str:
    return text[1:-1].replace("\\", "") if text.startswith(("'", '"')) else text


def read_attributes(source: Source, header: Sequence[Line]) -> list[Attribute]:
    attributes: list[Attribute] = []
    is_inside = False
    for number, line in header:
        tag, found = line.split()[0].lower(), ATTRIBUTE.fullmatch(line)
        if tag in ("@relation", "@end"):
            is_inside = False
            continue
        if found is None or not (found[2].startswith("{") or found[2].lower() in KINDS):
            raise source.error("this is not an ARFF attribute with a name and a type.", number)
        kind = KINDS.get(found[2].lower(), "nominal")
        if is_inside and kind != "number":
            raise source.error("a relational attribute can hold only numbers.", number)
        if is_inside:
            attributes[-1].width += 1
        else:
            detail = found[2] if kind == "nominal" else unquoted(found[3].strip())
            attributes.append(Attribute(unquoted(found[1]), kind, detail))
            is_inside = kind == "relational"
    if not attributes:
        raise source.error("it declares no attributes.")
    return attributes


def read_rows(
    source: Source, attributes: Sequence[Attribute], lines: Iterator[Line]
) -> Iterator[Row]:
    """The library knows no dates or relations, and would round integers, so all are strings to it."""
    arff = require("arff", "arff")
    types = (one.detail if one.kind == "nominal" else "string" for one in attributes)
    header = [
        "@relation r",
        *(f"@attribute a{at} {kind}" for at, kind in enumerate(types)),
        "@data",
    ]
    number = None

    def texts() -> Iterator[str]:
        nonlocal number
        for line in lines:
            number = line[0]
            yield line[1] if "," in line[1] else line[1].replace("\t", ",")

    try:
        for row in arff.load(itertools.chain(header, texts()), return_type=arff.DENSE_GEN)["data"]:
            yield number or 0, ["?" if cell is None else cell for cell in row]
    except arff.BadNominalValue:
        raise source.error("it has a value that its attribute does not list.", number) from None
    except arff.BadAttributeType:
        raise source.error(
            "the values of a nominal attribute cannot be read. Quote those with spaces."
        ) from None
    except arff.ArffException:
        raise source.error(
            f"it does not have the {len(attributes)} values of a row, with commas between them.",
            number,
        ) from None


def has_whole_series(source: Source, attributes: Sequence[Attribute]) -> bool:
    kinds = [one.kind for one in attributes]
    if "relational" in kinds:
        return True
    if layout := source.word("layout", "values", "times", "series"):
        return layout == "series"
    numbers = [
        one.name
        for one in attributes
        if one.kind == "number" and not LABEL_NAME.fullmatch(one.name)
    ]
    if source.options.get("time_column") is not None or len(numbers) < 2:
        return False
    if "date" in kinds or any(map(TIME_NAME.fullmatch, numbers)):
        return False
    if sum(bool(re.fullmatch(r"att(r|ribute)?_?\d+", name, re.I)) for name in numbers) > 1:
        return True
    has_class = kinds[-1] == "nominal" or LABEL_NAME.fullmatch(attributes[-1].name)
    return bool(has_class) and source.options.get("column") is None


def relation(source: Source, text: str, width: int, line: int) -> Samples:
    """Each of its rows is a channel, as the UEA archive has it."""
    rows = [to_samples(source, row.split(","), line) for row in text.strip().split("\n")]
    if set(map(len, rows)) != {width}:
        raise source.error(f"a row of its relation does not have {width} values.", line)
    samples = np.array(rows)
    if width == 1 or source.word("layout", "values", "series") == "values":
        samples = samples.T
    elif len(rows) > width:
        raise source.error(
            "its relation has more rows than columns. If each row is a time, pass --layout values.",
            line,
        )
    return samples[source.chosen([None] * len(samples)) or slice(None)]


def without_padding(samples: Samples) -> Samples:
    present = np.flatnonzero(~np.isnan(np.atleast_2d(samples)).all(axis=0))
    return samples[..., : present[-1] + 1] if len(present) else samples


def whole_series(
    source: Source, attributes: Sequence[Attribute], rows: Iterator[Row]
) -> Iterator[Series]:
    names, every = [one.name for one in attributes], range(len(attributes))

    def role(option: str, candidates: Sequence[int]) -> int | None:
        wanted: Any = source.options.get(option)
        return next(iter(candidates if wanted is None else source.find(wanted, names)), None)

    def of_kind(*kinds: str) -> list[int]:
        return [at for at in every if attributes[at].kind in kinds]

    if source.options.get("time_column") is not None:
        raise source.error("--time-column is not used where each row holds a whole series.")
    relations = of_kind("relational")
    classes = [at for at in every if LABEL_NAME.fullmatch(names[at])]
    classes += [
        at for at in every[-1:] if at in of_kind("nominal") or (relations and at not in relations)
    ]
    label = role("label_column", classes)
    keys = [at for at in every if KEY_NAME.fullmatch(names[at])] + of_kind("string")
    key = role("key_column", [at for at in keys if at != label and at not in relations])
    values = (
        relations
        or source.chosen(names)
        or [at for at in of_kind("number") if at not in (key, label)]
    )
    if not values:
        raise source.error("no attribute holds samples.")
    if not relations and source.options.get("column") is None:
        check_names(source, [names[at] for at in values])

    parts = [
        "layout: series",
        f"key: {'the number of the row' if key is None else repr(names[key])}",
    ]
    parts.append(f"values: {listed(names, values)}")
    if label is not None:
        parts.append(f"label: {names[label]!r}")
    if unused := sorted(set(every) - {key, label, *values}):
        parts.append(f"left out: {listed(names, unused)}")
    source.say("; ".join(parts))

    for count, (line, row) in enumerate(rows, 1):
        if relations:
            channels = [
                one
                for at in relations
                for one in relation(source, row[at], attributes[at].width, line)
            ]
            samples = without_extra_axis(
                as_samples(channels, f"{source.name}, line {line}: the series")
            )
        else:
            samples = to_samples(source, [row[at] for at in values], line)
        if key is not None and row[key] == "?":
            raise source.error("the key is missing.", line)
        name = None if label is None or row[label] == "?" else row[label]
        if name is not None and re.fullmatch(r"-?\d+\.0*", name):
            name = name.partition(".")[0]
        yield Series(
            source.numbered(count) if key is None else as_key(row[key]),
            without_padding(samples),
            label=name,
            line=line,
        )


def to_dates(
    source: Source, attribute: Attribute, cells: Sequence[str], lines: Sequence[int]
) -> pd.DatetimeIndex:
    def translate(part: re.Match[str]) -> str:
        if part[1] is None and part[0] not in DATE_PARTS:
            raise source.error(
                f"{part[0]!r} in the date format {attribute.detail!r} is not supported."
            )
        return DATE_PARTS[part[0]] if part[1] is None else part[1]

    pattern = re.sub(r"'([^']*)'|([a-zA-Z])\2*", translate, attribute.detail) or "ISO8601"
    dates = pd.to_datetime(list(cells), format=pattern, errors="coerce", utc="%z" in pattern)
    if (is_bad := dates.isna() & (np.array(cells) != "?")).any():
        at = int(is_bad.argmax())
        raise source.error(
            f"{cells[at][:40]!r} is not a date in the format of {attribute.name!r}.", lines[at]
        )
    return dates


def to_frame(source: Source, attributes: Sequence[Attribute], rows: Sequence[Row]) -> pd.DataFrame:
    numbers = [at for at, one in enumerate(attributes) if one.kind == "number"]
    matrix = np.array([to_samples(source, [row[at] for at in numbers], line) for line, row in rows])
    columns: dict[int, Any] = dict(zip(numbers, matrix.T, strict=True))
    for at, attribute in enumerate(attributes):
        cells = [row[at] for _, row in rows]
        if attribute.kind == "date":
            columns[at] = to_dates(source, attribute, cells, [line for line, _ in rows])
        elif attribute.kind != "number":
            columns[at] = pd.Categorical([None if cell == "?" else cell for cell in cells])
    return pd.DataFrame(dict(sorted(columns.items()))).set_axis(
        [one.name for one in attributes], axis=1
    )


def read_arff(source: Source) -> Iterator[Series]:
    header, lines = split_header(source)
    attributes = read_attributes(source, header)
    rows = read_rows(source, attributes, lines)
    if has_whole_series(source, attributes):
        yield from whole_series(source, attributes, rows)
    elif table := list(rows):
        yield from read_frame(source, to_frame(source, attributes, table))
