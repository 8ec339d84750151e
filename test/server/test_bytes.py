"""Channels to and from bytes."""

import numpy as np
import psycopg
import pytest

from bench.tables import DATA, one_row


def from_bytes(db, data, format, channels):
    return one_row(db, "SELECT series_from_bytes(%s, %s, %s)", data, format, channels)[0]


@pytest.mark.parametrize("format", ["int16", "float32", "float64"])
@pytest.mark.parametrize("channels", [1, 2, 3, 256])
def test_rows_of_numpy_are_moments(cpu, format, channels):
    frames = np.random.default_rng(channels).integers(-32768, 32768, (7, channels)).astype(format)
    assert from_bytes(cpu, frames.tobytes(), format, channels) == frames.T.squeeze().tolist()
    assert from_bytes(cpu, b"", format, channels) == []


@pytest.mark.parametrize("format", ["int16", "float32", "float64"])
def test_writing_channels_takes_their_order(cpu, format):
    series = np.array([[1, 2, 3], [10, 20, 30]], format)
    write = "SELECT series_to_bytes(%s::real[], %s, interleaved => %s)"
    with pytest.raises(psycopg.DataError, match="2 channels, so interleaved must be given"):
        one_row(cpu, write, series.tolist(), format, None)
    assert one_row(cpu, write, series.tolist(), format, False) == (series.tobytes(),)
    (written,) = one_row(cpu, write, series.tolist(), format, True)
    assert written == series.T.tobytes()
    assert from_bytes(cpu, written, format, 2) == series.tolist()
    for choice in (None, True, False):
        assert one_row(cpu, write, series[:1].tolist(), format, choice) == (series[0].tobytes(),)
    assert (
        one_row(cpu, write, None, format, True) == one_row(cpu, write, [1], None, True) == (None,)
    )


def test_a_wfdb_file(cpu, public_data):
    """Its four channels start at 0.1, -0.08, -0.57 and -0.66 mV, with 100 units to a mV."""
    series = np.array(from_bytes(cpu, (DATA / "formats/test01_00s.dat").read_bytes(), "int16", 4))
    assert series.shape == (4, 4000)
    assert series[:, 0].tolist() == [10, -8, -57, -66]


@pytest.mark.parametrize(
    ("channels", "message"),
    [(0, "between 1 and 256"), (257, "between 1 and 256"), (2, "3 int16 values .* 2 channels")],
)
def test_refusals(cpu, channels, message):
    with pytest.raises(psycopg.DataError, match=message):
        from_bytes(cpu, bytes(6), "int16", channels)


def test_each_channel_is_checked_for_rounding(cpu):
    warnings = []
    cpu.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    from_bytes(cpu, np.array([[1, 1e9 + 1, 0], [2, 1e9 + 3, 1]]).tobytes(), "float64", 3)
    assert warnings == ["rounding to float32 loses the shape of the series"]
