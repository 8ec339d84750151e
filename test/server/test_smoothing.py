"""series_smooth against exact means, on both sides of the width at which its method changes."""

import math

import numpy as np
import pytest

from bench.tables import one_row


def smooth(db, values, width):
    statement = "SELECT series_to_bytes(series_smooth(%s::real[], %s), interleaved => false)"
    (result,) = one_row(db, statement, values.tolist(), width)
    return np.frombuffer(result, "<f4").reshape(values.shape)


def windows(channel, width):
    padded = np.pad(channel.astype(float), (width // 2, (width - 1) // 2), "edge")
    return np.lib.stride_tricks.sliding_window_view(padded, width)


@pytest.mark.parametrize("width", [1, 2, 128, 129, 130, 699, 700, 701, 6553])
def test_a_spike_or_a_gap_reaches_only_its_own_windows(cpu, width):
    values = np.random.default_rng(width).normal(3, 1, (3, 700)).astype(np.float32)
    values[1, 200], values[2, 300], values[2, 690] = 1e30, np.nan, np.inf
    means = np.array([[math.fsum(w) / width for w in windows(c, width)] for c in values])
    expected = np.where(np.isfinite(means), means, np.nan)
    np.testing.assert_allclose(smooth(cpu, values, width), expected, rtol=2**-24 * 1.001)


def test_the_greatest_width_and_values(cpu):
    values = np.full(5, np.finfo(np.float32).max)
    assert (smooth(cpu, values, 65536) == values).all()


@pytest.mark.parametrize("width", [3, 100, 128])
def test_narrow_widths_keep_the_released_bits(cpu, width):
    """Those of adding each sample's share in float64, from the last. Zero sums show the order."""
    values = np.random.default_rng(1).integers(-9, 10, 5000).astype(np.float32)
    expected = (windows(values, width)[:, ::-1] * (1 / width)).cumsum(axis=1)[:, -1]
    assert (smooth(cpu, values, width) == expected.astype(np.float32)).all()
