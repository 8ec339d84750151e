"""Recordings as devices really write them, byte by byte from each format's definition."""

import struct
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

import gpusdtw
from gpusdtw import InputError

NAN = np.nan


def read(path, **options):
    return list(gpusdtw.read(path, **options))


def edf(limits=("-10", "10", "-100", "100"), pad=b" ", unit=b"uV", duration="1", size=512):
    fields = [(0, 8), ("X", 80), ("X", 80), ("24.01.20", 8), ("04.05.06", 8), (size, 8), ("", 44)]
    fields += [(1, 8), (duration, 8), (1, 4), ("Fp1", 16), ("", 80), (unit.decode("latin-1"), 8)]
    fields += [*((limit, 8) for limit in limits), ("", 80), (6, 8), ("", 32)]
    header = b"".join(
        (str(value).encode("latin-1") + pad * width)[:width] for value, width in fields
    )
    return header + np.arange(1, 7, dtype="<i2").tobytes()


@pytest.mark.parametrize(
    ("quirks", "unit"),
    [
        ({"limits": ("-10,0", "10,0", "-100", "100")}, "uV"),
        ({"limits": ("-1e1", "+10", "-100.0", "100,00"), "duration": "1,0"}, "uV"),
        ({"pad": b"\0"}, "uV"),
        ({"pad": b"\0old"}, "uV"),
        ({"unit": "µV".encode()}, "µV"),
        ({"unit": "µV".encode("latin-1")}, "µV"),
    ],
)
def test_edf_headers_that_bend_the_standard(tmp_path, quirks, unit):
    (tmp_path / "a.edf").write_bytes(edf(**quirks))
    (one,) = read(tmp_path / "a.edf")
    assert_allclose(one.samples, [0.1, 0.2, 0.3, 0.4, 0.5, 0.6])
    assert (one.units, one.channels, one.rate) == ([unit], ["Fp1"], 6)
    assert one.started_at == datetime(2020, 1, 24, 4, 5, 6)
    assert (tmp_path / "a.edf").read_bytes() == edf(**quirks)


@pytest.mark.parametrize(
    "limits",
    [
        ("", "", "-100", "100"),
        ("5", "5", "-100", "100"),
        ("nan", "1", "0", "9"),
        ("-10", "10", "0", "0"),
        ("-10", "10", "low", "100"),
    ],
)
def test_edf_counts_that_cannot_be_scaled_are_refused(tmp_path, limits):
    (tmp_path / "a.edf").write_bytes(edf(limits))
    with pytest.raises(InputError, match=r"limits of channel 'Fp1'.*--column"):
        read(tmp_path / "a.edf")


def test_an_edf_header_of_the_wrong_size_is_refused(tmp_path):
    (tmp_path / "a.edf").write_bytes(edf(size=500))
    with pytest.raises(InputError, match="its size as 500 bytes"):
        read(tmp_path / "a.edf")


def write_record(folder, name, encoding="utf-8", rate=10, **signals):
    """Each signal is its unit and its counts, of which two make a unit."""
    counts = np.array([values for _, values in signals.values()], "<i2")
    counts.T.tofile(folder / f"{name}.dat")
    lines = [f"{name} {len(counts)} {rate} {counts.shape[1]}"]
    lines += [f"{name}.dat 16 2/{unit} 16 0 0 0 0 {lead}" for lead, (unit, _) in signals.items()]
    (folder / f"{name}.hea").write_text("\n".join(lines) + "\n", encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize("unit", ["µV", "°C", "a.u.", "m/s²"])
def test_wfdb_keeps_units_and_names(tmp_path, unit, encoding):
    write_record(tmp_path, "r", encoding, Tête=(unit, [12, 14]))
    header = tmp_path / "r.hea"
    header.write_bytes(header.read_bytes().replace(b" 16 0 ", b" 16 10 "))
    (one,) = read(header)
    assert (one.samples.tolist(), one.units, one.channels) == ([1, 2], [unit], ["Tête"])


@pytest.mark.parametrize("layout", ["", "r_layout 0\n"])
def test_wfdb_segments_are_one_record_in_one_unit(tmp_path, layout):
    write_record(tmp_path, "a", I=("mV", [2, 4]), II=("mV", [6, 8]))
    write_record(tmp_path, "z", II=("µV", [2000]), I=("uV", [1000]))
    (tmp_path / "r.hea").write_text(f"r/{3 + bool(layout)} 2 10 5\n{layout}a 2\n~ 2\nz 1\n")
    if layout:
        (tmp_path / "r_layout.hea").write_text(
            "r_layout 2 10 0\n~ 0 2/mV 16 0 0 0 0 I\n~ 0 2/mV 16 0 0 0 0 II\n"
        )
        with pytest.raises(InputError, match="layout of a record with segments"):
            read(tmp_path / "r_layout.hea")
    for paths in (tmp_path / "r.hea", tmp_path.glob("*.hea"), sorted(tmp_path.iterdir())):
        (one,) = read(paths)
        assert_allclose(one.samples, [[1, 2, NAN, NAN, 0.5], [3, 4, NAN, NAN, 1]])
        assert (one.key, one.units, one.channels) == ("r", ["mV", "mV"], ["I", "II"])
    assert read(tmp_path / "z.hea", column="I")[0].samples.tolist() == [500]

    write_record(tmp_path, "z", II=("mV", [2]))
    assert_array_equal(read(tmp_path / "r.hea")[0].samples[:, -1], [NAN, 1])
    for segment, message in [
        ({"I": ("mmHg", [1])}, "'I' is in mV, but in segment z it is in mmHg"),
        ({"V": ("mV", [1])}, "segment z has the signal 'V'"),
        ({"I": ("mV", [1]), "rate": 20}, "segment z has another rate"),
        ({"I": ("mV", [1, 2])}, "segment z has 2 frames, and not 1"),
    ]:
        write_record(tmp_path, "z", **segment)
        with pytest.raises(InputError, match=message):
            read(tmp_path / "r.hea")


COUNTS = (np.arange(10_000) % 3000 - 1000).astype("<i2")
TAGS = b"LIST" + struct.pack("<I", 4) + b"INFO"


def wav(size, after=b"", riff_size=None):
    layout = struct.pack("<IHHIIHH", 16, 1, 1, 8000, 16000, 2, 16)
    riff = struct.pack("<I", min(size + 36, 2**32 - 1) if riff_size is None else riff_size)
    return (
        b"RIFF%bWAVEfmt %bdata%b" % (riff, layout, struct.pack("<I", size))
        + COUNTS.tobytes()
        + after
    )


@pytest.mark.parametrize("after", [b"", TAGS, b"TAG" + bytes(125)], ids=["bare", "chunk", "tag"])
@pytest.mark.parametrize(
    ("size", "riff_size"), [(0, 0), (0, 36), (0, 20036), (2**32 - 1, None), (20000, None)]
)
def test_a_wav_file_whose_size_was_never_written(tmp_path, size, riff_size, after):
    (tmp_path / "a.wav").write_bytes(wav(size, after, riff_size))
    assert_array_equal(read(tmp_path / "a.wav")[0].samples, COUNTS / 32768)


@pytest.mark.parametrize("size", [0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFDB])
def test_a_streamed_wav_file_is_not_cut_off(tmp_path, size):
    (tmp_path / "a.wav").write_bytes(wav(size))
    assert_array_equal(read(tmp_path / "a.wav")[0].samples, COUNTS / 32768)


@pytest.mark.parametrize("size", [2, 100, 19998])
def test_a_wav_file_with_too_small_a_size_is_refused(tmp_path, size):
    (tmp_path / "a.wav").write_bytes(wav(size))
    with pytest.raises(InputError, match=f"gives {size:,} bytes of samples, but 20,000 follow"):
        read(tmp_path / "a.wav")


@pytest.mark.parametrize("kind", ["RF64", "FLAC"])
def test_audio_of_unknown_length_is_read_and_cut_audio_is_refused(tmp_path, kind):
    path = tmp_path / f"a.{kind}"
    soundfile.write(path, COUNTS, 8000, format=kind)
    whole = path.read_bytes()
    start, end = (22, 26) if kind == "FLAC" else (20, 44)
    unknown = whole[:start] + bytes(end - start) + whole[end:]
    for content in (whole, unknown):
        path.write_bytes(content)
        assert_array_equal(read(path)[0].samples, COUNTS / 32768)
    for content in (whole, unknown) if kind == "FLAC" else (whole,):
        path.write_bytes(content[:-100])
        with pytest.raises(InputError, match=path.name):
            read(path)


@pytest.mark.parametrize("run_start", ["2024-01-01T00:00:00Z", "."])
def test_a_slow5_read_with_no_start_time(tmp_path, run_start):
    lines = [
        "#slow5_version 0.2.0",
        "#num_read_groups 1",
        f"@exp_start_time {run_start}",
        "#char* uint32_t double double double double uint64_t int16_t* uint64_t",
        "#read_id read_group digitisation offset range sampling_rate len_raw_signal raw_signal start_time",
        "r1 0 8192 10 4096 4000 2 10,30 .",
        "r2 0 8192 10 4096 4000 2 10,30 8000",
    ]
    (tmp_path / "a.slow5").write_text("\n".join(lines).replace(" ", "\t") + "\n")
    start = None if run_start == "." else datetime(2024, 1, 1, 0, 0, 2, tzinfo=UTC)
    found = [(one.samples.tolist(), one.started_at) for one in read(tmp_path / "a.slow5")]
    assert found == [([10, 20], None), ([10, 20], start)]
