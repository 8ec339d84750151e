"""series_fill and series_trim, against NumPy."""

import itertools

import numpy as np
import psycopg
import pytest

from bench.tables import one_row


def gappy(seed):
    random = np.random.default_rng(seed)
    values = random.normal(0, 100, (random.integers(1, 4), random.integers(1, 60)))
    values = values.astype(np.float32)
    is_gap = random.random(values.shape) < random.random()
    values[is_gap] = random.choice([np.nan, np.inf, -np.inf], is_gap.sum())
    return values


def result(db, call, *arguments):
    return np.array(one_row(db, f"SELECT {call}::float8[]", *arguments)[0], np.float32)


def filled(channel, max_gap):
    expected = np.where(np.isfinite(channel), channel, np.nan)
    known = np.flatnonzero(np.isfinite(channel))
    for ends in itertools.pairwise(known):
        between = np.arange(ends[0] + 1, ends[1])
        if max_gap is None or len(between) <= max_gap:
            expected[between] = np.interp(between, ends, channel[list(ends)])
    return expected


@pytest.mark.parametrize("max_gap", [None, 0, 1, 3])
def test_fill(cpu, max_gap):
    for values in map(gappy, range(50)):
        found = result(cpu, "series_fill(%s::real[], %s)", values.tolist(), max_gap)
        np.testing.assert_allclose(found, [filled(it, max_gap) for it in values], rtol=2**-23)


def test_trim(cpu):
    for values in map(gappy, range(100)):
        whole = np.flatnonzero(np.isfinite(values).all(axis=0))
        kept = values[:, whole[0] : whole[-1] + 1] if len(whole) > 0 else np.empty(0)
        found = result(cpu, "series_trim(%s::real[])", values.tolist())
        assert np.array_equal(found, np.where(np.isfinite(kept), kept, np.nan), equal_nan=True)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("series_fill('{NULL,0,NULL,NULL,6,NaN}')", "{NaN,0,2,4,6,NaN}"),
        ("series_fill('[5:7]={1,NULL,2}'::smallint[])", "{1,1.5,2}"),
        ("series_fill('{-3e38,NULL,3e38}')", "{-3e+38,0,3e+38}"),
        ("series_fill('{}')", "{}"),
        ("series_fill(NULL)", None),
        ("series_trim('{NULL,1,NULL,2,NULL}'::numeric[])", "{1,NaN,2}"),
        ("series_trim('{}')", "{}"),
        ("dtw_distance(series_trim('{1,2,NaN}'), '{1,2}')", "0"),
    ],
)
def test_small_cases(cpu, call, expected):
    assert one_row(cpu, f"SELECT {call}::text") == (expected,)


def test_a_negative_max_gap_is_refused(cpu):
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="max_gap"):
        cpu.execute("SELECT series_fill('{1}', -1)")
