"""Cuts series into chunks, each of which has the time of its first sample."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray
from psycopg import sql

from gpusdtw.errors import InputError
from gpusdtw.formats.base import Series
from gpusdtw.relations import Relation
from gpusdtw.session import Session

PRIMARY_KEY = ["id", "started_at"]

# The comment on a table's column of chunks. It is stored, so it must not change.
SIZE_COMMENT = "chunks of at most {} samples"

# Rates that were measured from the times of one recording's files differ by less than this.
RATE_TOLERANCE = 1e-3


@dataclass(frozen=True)
class End:
    """Where a recording goes on."""

    at: datetime | float
    rate: float
    units: Sequence[str | None] | None = None


def later(start: datetime | float, samples: int, rate: float) -> datetime | float:
    if not isinstance(start, datetime):
        return start + samples / rate
    return (start.astimezone(UTC) if start.tzinfo else start) + timedelta(seconds=samples / rate)


def stored_size(session: Session, table: Relation) -> int | None:
    """None unless a load made the table in chunks. Another with its columns may hold whole series."""
    comments = session.rows(
        b"""SELECT pg_catalog.col_description(attrelid, attnum) FROM pg_catalog.pg_attribute
            WHERE attrelid = $1::regclass AND attname = 'samples'""",
        str(table),
    )
    found = re.match(SIZE_COMMENT.format("([0-9]+)"), comments[0][0] or "") if comments else None
    return int(found[1]) if found else None


def stored_ends(session: Session, table: Relation) -> dict[str, End]:
    """By the text of each key."""
    statement = sql.SQL(
        """SELECT id::text, started_at, coalesce(array_length(samples, array_ndims(samples)), 0), rate::float8, {1}
           FROM {0} JOIN (SELECT id, max(started_at) AS started_at FROM {0} GROUP BY id) AS last
           USING (id, started_at) WHERE rate > 0"""
    ).format(table.identifier, sql.SQL("units" if table.types.get("units") == "text[]" else "NULL"))
    rows = session.rows(statement, binary=True)
    return {
        key: End(later(start, length, rate), rate, units)
        for key, start, length, rate, units in rows
    }


def elapsed(one: Series) -> NDArray[np.float64]:
    """From its first reading to each: in seconds, or in the unit of numeric times."""
    assert one.times is not None
    steps = one.times - one.times[0]
    return np.asarray(steps / np.timedelta64(1, "s") if steps.dtype.kind == "m" else steps, float)


def rate_of(one: Series, given: float | None, end: End | None) -> float:
    rate = given or one.rate
    if rate is None and one.times is not None and (span := elapsed(one)[-1]) > 0:
        rate = (len(one.times) - 1) / span
    if end is not None:
        if rate is not None and not math.isclose(rate, end.rate, rel_tol=RATE_TOLERANCE):
            raise InputError(
                f"the recording {one.key!r} has {end.rate:g} samples a second, and cannot go on "
                f"with {rate:g}. Load these samples under another key."
            )
        rate = end.rate
    if rate is None:
        raise InputError(
            f"the series {one.key!r} has no rate, which chunks need. Pass its samples a second as --rate."
        )
    if (
        one.times is not None
        and np.abs(elapsed(one) * rate - np.arange(len(one.times))).max() > 0.5
    ):
        raise InputError(
            f"the times of {one.key!r} are not evenly spaced at {rate:g} samples a second, "
            "so chunks would lose them. Pass --one-per-row."
        )
    return float(rate)


def start_of(one: Series, end: End | None) -> datetime | float:
    if one.started_at is not None:
        return one.started_at
    if one.times is not None:
        return float(one.times[0])
    return 0.0 if end is None else end.at


def cut(
    series: Iterable[Series], size: int, given_rate: float | None, stored: Mapping[str, End]
) -> Iterator[Series]:
    """A series with no time of its own goes on from the end of its key's recording."""
    if not isinstance(size, int | np.integer) or size < 1:
        raise InputError("--chunk-size must be a whole number of samples, and at least 1.")
    if given_rate is not None and not 0 < given_rate < math.inf:
        raise InputError("--rate must be finite and more than zero.")
    ends = dict(stored)
    for one in series:
        end, length = ends.get(str(one.key)), one.samples.shape[-1]
        rate, start = rate_of(one, given_rate, end), start_of(one, end)
        if length == 0:
            raise InputError(f"the series {one.key!r} has no samples to store in chunks.")
        for first in range(0, length, size):
            samples = one.samples[..., first : first + size]
            yield replace(one, samples=samples, rate=rate, started_at=later(start, first, rate))
        ends[str(one.key)] = End(later(start, length, rate), rate)
