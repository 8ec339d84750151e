"""The signals that searches are timed on, and queries that are no part of them."""

import functools
from collections.abc import Callable

import numpy as np

from bench.harness import Signal, require_data
from bench.tables import read_ecg

Kind = Callable[..., Signal]

LENGTH = 100_000
RECORDS = ["100", "103", "111", "116", "119", "123", "203", "208", "210", "215", "228", "231"]

# Queries come from every third record, and tables from the others.
QUERY_RECORDS = RECORDS[::3]
TABLE_RECORDS = [record for record in RECORDS if record not in QUERY_RECORDS]

# Beyond the keys of any table.
FIRST_QUERY_KEY = 1 << 22


@functools.cache
def records(*names: str) -> list[Signal]:
    require_data()
    return [read_ecg(name) for name in names]


def ecg(key: int, length: int = LENGTH) -> Signal:
    """The first rows do not overlap. Later ones repeat the records, with noise of two ADC units."""
    turn, record = divmod(key, len(TABLE_RECORDS))
    samples = records(*TABLE_RECORDS)[record]
    if (turn + 1) * length <= len(samples):
        return samples[turn * length : (turn + 1) * length]
    random = np.random.default_rng(key)
    start = random.integers(len(samples) - length)
    return samples[start : start + length] + (2 * random.standard_normal(length, "f")).round()


def noise(key: int, length: int = LENGTH) -> Signal:
    return np.random.default_rng([key, length]).standard_normal(length, np.float32)


def constant(key: int, length: int = LENGTH) -> Signal:
    return np.full(length, 1, np.float32)


def ramp(key: int, length: int = LENGTH) -> Signal:
    return np.arange(key, key + length, dtype=np.float32)


def walk(key: int, length: int = LENGTH) -> Signal:
    return noise(key, length).cumsum()


def sensor(key: int, length: int = LENGTH) -> Signal:
    """A temperature read each minute: a daily swing of ±5, a slow drift, and noise of 0.5."""
    random = np.random.default_rng([key, length])
    day = np.sin(2 * np.pi * (np.arange(length) / 1440 + random.random()))
    drift = random.normal(0, 0.05, length).cumsum()
    return np.asarray(20 + 5 * day + drift + random.normal(0, 0.5, length), np.float32)


def queries(kind: Kind, points: int, count: int = 20) -> list[Signal]:
    """Of ECG, they are cut at random from other patients."""
    if kind is not ecg:
        return [kind(FIRST_QUERY_KEY + number, points) for number in range(count)]
    sources = records(*QUERY_RECORDS)
    random = np.random.default_rng(1)
    return [
        samples[start : start + points]
        for samples in sources
        for start in random.integers(len(samples) - points, size=-(-count // len(sources)))
    ][:count]
