"""Binary formats: small files that are made here, and the test files of the formats' own readers."""

import sys
import uuid
import wave
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpusdtw
from bench.loading import write_pod5
from bench.tables import DATA
from gpusdtw import InputError


def read(path, **options):
    return list(gpusdtw.read(path, **options))


def test_wfdb_has_physical_units_and_gaps(tmp_path):
    (tmp_path / "7.dat").write_bytes(b"\xff\x8f\x00")
    (tmp_path / "7.hea").write_text(
        "7 1 360 2 10:30:00 25/12/2020\n7.dat 212 200/mV 12 0 0 0 0 MLII\n"
    )
    for paths in (tmp_path / "7", tmp_path / "7.dat", [tmp_path / "7.dat", tmp_path / "7.hea"]):
        (series,) = read(paths)
        assert_array_equal(series.samples, [-0.005, np.nan])
        assert (series.key, series.rate, series.units, series.channels) == (
            7,
            360,
            ["mV"],
            ["MLII"],
        )
        assert series.started_at == datetime(2020, 12, 25, 10, 30)


def test_wfdb_with_two_rates_and_with_segments(tmp_path):
    np.array([1, 2, 9, 3, 4, 8], "<i2").tofile(tmp_path / "r.dat")
    (tmp_path / "r.hea").write_text(
        "r 2 10 2\nr.dat 16x2 1/mV 16 0 0 0 0 a\nr.dat 16 1/V 16 0 0 0 0 b\n"
    )
    (tmp_path / "both.hea").write_text("both/2 2 10 4\nr 2\nr 2\n")
    found = {one.key: one.samples.tolist() for one in read(tmp_path / "r.hea")}
    assert found == {"r:20Hz": [1, 2, 3, 4], "r:10Hz": [9, 8]}
    assert read(tmp_path / "both.hea", column="b")[0].samples.tolist() == [9, 8, 9, 8]


def edf(kind, width, onsets):
    """One channel of 2 Hz that counts from 1, in records of a second, laid out as the standard says."""
    fields = [
        ("X X X X", 80),
        ("Startdate 24-JAN-2020 X X X", 80),
        ("24.01.20", 8),
        ("04.05.06", 8),
        (768, 8),
    ]
    fields += [(kind, 44), (len(onsets), 8), (1, 8), (2, 4)]
    signals = [
        ("Fp1", f"{kind[:3]} Annotations", 16),
        ("", "", 80),
        ("uV", "", 8),
        (-100, -1, 8),
        (100, 1, 8),
    ]
    signals += [(-1000, -32768, 8), (1000, 32767, 8), ("", "", 80), (2, 8, 8), ("", "", 32)]
    fields += [(value, size) for *values, size in signals for value in values]
    data = b"0       " if width == 2 else b"\xffBIOSEMI"
    data += "".join(str(value).ljust(size) for value, size in fields).encode()
    for record, onset in enumerate(onsets):
        data += b"".join((20 * record + n).to_bytes(width, "little") for n in (10, 20))
        data += f"+{onset}\x14\x14".encode().ljust(8 * width, b"\0")
    return data


@pytest.mark.parametrize(("kind", "width"), [("EDF", 2), ("BDF", 3)])
def test_edf_never_joins_what_is_not_continuous(tmp_path, kind, width):
    path = tmp_path / f"night.{kind}"
    path.write_bytes(edf(f"{kind}+C", width, [0, 1]))
    (series,) = read(path)
    assert_allclose(series.samples, [1, 2, 3, 4])
    assert (series.key, series.rate, series.units, series.channels) == ("night", 2, ["uV"], ["Fp1"])

    path.write_bytes(edf(f"{kind}+D", width, [0, 2, 3]))
    assert [(one.key, one.started_at, one.samples.round(9).tolist()) for one in read(path)] == [
        ("night:+0s", datetime(2020, 1, 24, 4, 5, 6), [1, 2]),
        ("night:+2s", datetime(2020, 1, 24, 4, 5, 8), [3, 4, 5, 6]),
    ]


def test_an_edf_file_that_is_cut_off_is_named(tmp_path):
    (tmp_path / "cut.edf").write_bytes(edf("EDF+C", 2, [0, 1])[:-3])
    with pytest.raises(gpusdtw.InputError, match=r"cut\.edf: .*1 of its 2 .*--cut-files keep"):
        read(tmp_path / "cut.edf")
    assert_allclose(read(tmp_path / "cut.edf", cut_files="keep")[0].samples, [1, 2])


def test_wav_and_flac(tmp_path):
    import soundfile

    frames = np.array([[0, 16384], [-32768, 8192], [4096, 0]], "<i2")
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(frames.tobytes())
    soundfile.write(tmp_path / "a.flac", frames, 8000)
    for name in ("a.wav", "a.flac"):
        (series,) = read(tmp_path / name)
        assert (series.samples.tolist(), series.rate) == ([[0, -1, 0.125], [0.5, 0.25, 0]], 8000)
    assert read(tmp_path / "a.wav", column=2)[0].samples.tolist() == [0.5, 0.25, 0]

    (tmp_path / "cut.wav").write_bytes((tmp_path / "a.wav").read_bytes()[:-4])
    with pytest.raises(gpusdtw.InputError, match=r"8 of its 12 bytes.*--cut-files keep"):
        read(tmp_path / "cut.wav")
    (series,) = read(tmp_path / "cut.wav", cut_files="keep")
    assert series.samples.tolist() == [[0, -1], [0.5, 0.25]]


def test_pod5(tmp_path):
    write_pod5(tmp_path / "a.pod5", [np.array([10, 30], np.int16), np.array([-10], np.int16)])
    first, second = read(tmp_path / "a.pod5")
    assert (first.key, first.samples.tolist(), second.samples.tolist()) == (
        str(uuid.UUID(int=1)),
        [10, 20],
        [0],
    )
    assert (first.rate, first.started_at) == (4000, datetime(2024, 1, 1, 0, 0, 2, tzinfo=UTC))


def write_slow5(path):
    import pyslow5

    file = pyslow5.Open(str(path), "w")
    file.write_header(
        dict.fromkeys(file.get_empty_header(), "x") | {"exp_start_time": "2024-01-01T00:00:00Z"}
    )
    for name in ("r1", "r2"):
        record, details = file.get_empty_record(aux=True)
        record |= {
            "read_id": name,
            "read_group": 0,
            "digitisation": 8192.0,
            "offset": 10.0,
            "range": 4096.0,
        }
        record |= {
            "sampling_rate": 4000.0,
            "len_raw_signal": 2,
            "signal": np.array([10, 30], np.int16),
        }
        file.write_record(record, details | {"start_time": 8000})
    file.close()


@pytest.mark.parametrize("name", ["a.slow5", "a.blow5"])
def test_slow5(tmp_path, name):
    write_slow5(tmp_path / name)
    reads = read(tmp_path / name)
    assert {one.key: one.samples.tolist() for one in reads} == {"r1": [10, 20], "r2": [10, 20]}
    assert reads[0].started_at == datetime(2024, 1, 1, 0, 0, 2, tzinfo=UTC)
    assert [path.name for path in tmp_path.iterdir()] == [name]

    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    with pytest.raises(InputError, match=name):
        read(tmp_path / name)


TIMES = pd.date_range("2024-01-01", periods=2, freq="s", tz="Europe/Paris")


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (pd.DataFrame({"v": [5, 6]}, TIMES), {"f": [5, 6]}),
        (
            pd.DataFrame({"sensor": [2, 1, 2, 1], "at": TIMES.repeat(2), "v": [5, 6, 7, 8]}),
            {2: [5, 7], 1: [6, 8]},
        ),
        (pd.DataFrame({"day": ["13/01/2024", "14/01/2024"], "v": [5, 6]}), {"f": [5, 6]}),
        (pd.DataFrame({"id": ["a", "b"], "samples": [[1.0, 2], [3.0]]}), {"a": [1, 2], "b": [3]}),
        (pd.DataFrame({"samples": [[[1, 2], [3, 4]]]}), {0: [[1, 2], [3, 4]]}),
        (pd.DataFrame([[1, 2], [3, 4]], ["a", "b"], ["0", "1"]), {"a": [1, 2], "b": [3, 4]}),
    ],
)
def test_a_dataframe_and_its_parquet_file_agree(tmp_path, frame, expected):
    frame.to_parquet(tmp_path / "f.parquet")
    for data in ({"f": frame}, tmp_path / "f.parquet"):
        assert {one.key: one.samples.tolist() for one in read(data)} == expected


@pytest.mark.parametrize("values", [["1.5", "2"], [True, False], pd.Categorical([1.5, 2])])
def test_times_are_not_loaded_in_place_of_values_of_another_type(values):
    frame = pd.DataFrame({"time": [7, 8], "v": values})
    with pytest.raises(InputError, match=r"only column 'time' holds numbers.*--column"):
        read(frame)
    assert read(frame, column="v")[0].samples.tolist() == list(map(float, values))


def test_npy(tmp_path):
    def saved(array, **options):
        np.save(tmp_path / "a.npy", array)
        return {one.key: one.samples.tolist() for one in read(tmp_path / "a.npy", **options)}

    matrix = np.arange(6).reshape(3, 2)
    assert saved(matrix[0]) == {"a": [0, 1]}
    assert saved(matrix) == {0: [0, 1], 1: [2, 3], 2: [4, 5]}
    assert saved(matrix, layout="values") == {"a": [[0, 2, 4], [1, 3, 5]]}
    assert saved(matrix, column=2) == saved(matrix[:, 1:]) == {"a": [1, 3, 5]}
    assert saved(matrix.T[None]) == {0: [[0, 2, 4], [1, 3, 5]]}
    with pytest.raises(InputError, match="transpose"):
        saved(matrix[None])
    with pytest.raises(InputError, match=r"a\.npy"):
        saved(np.array([{}]))


@pytest.mark.parametrize(
    "suffix",
    [
        "hea",
        "edf",
        "wav",
        "pod5",
        "blow5",
        "slow5",
        "parquet",
        "npy",
        "ts",
        "csv.gz",
        "tsf",
        "arff",
        "mat",
        "npz",
        "xlsx",
    ],
)
def test_a_damaged_file_is_named(tmp_path, suffix):
    (tmp_path / f"bad.{suffix}").write_bytes(b"not a recording\n")
    with pytest.raises(InputError, match=f"bad.{suffix}"):
        read(tmp_path / f"bad.{suffix}")


@pytest.mark.parametrize(
    ("extra", "module"),
    [("edf", "edfio"), ("arff", "arff"), ("mat", "scipy"), ("xlsx", "openpyxl")],
)
def test_a_missing_extra_gives_the_line_that_installs_it(tmp_path, monkeypatch, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / f"a.{extra}").write_text("@attribute v real\n@data\n1\n")
    with pytest.raises(gpusdtw.MissingExtraError, match=rf'pip install "gpusdtw\[{extra}\]"'):
        read(tmp_path / f"a.{extra}")


def test_an_option_is_never_ignored(tmp_path):
    (tmp_path / "a.wav").touch()
    with pytest.raises(InputError, match="--separator is not used"):
        read(tmp_path / "a.wav", separator=";")


def test_a_recording_too_long_for_a_row_is_refused_unread(tmp_path):
    (tmp_path / "r.hea").write_text("r 1 10 200000000\nr.dat 16 1/mV 16 0 0 0 0 a\n")
    with pytest.raises(InputError, match="200,000,000 samples, and a row can hold"):
        read(tmp_path / "r.hea")


def test_the_public_files(public_data):
    (ecg,) = read(DATA / "formats/test01_00s.hea")
    assert (ecg.samples.shape, ecg.rate, ecg.units) == ((4, 4000), 500, ["mV"] * 4)
    assert_allclose(ecg.samples[:, 0], [0.1, -0.08, -0.57, -0.66])

    mixed = [np.atleast_2d(one.samples) for one in read(DATA / "formats/mixedsignals")]
    assert [one.shape for one in mixed] == [(3, 57600), (2, 28800), (1, 14400)]
    assert [np.isnan(one).sum(axis=1).tolist() for one in mixed[:2]] == [[1024] * 3, [192, 0]]

    (eeg,) = read(DATA / "formats/test_utf8.edf")
    assert (eeg.samples.shape, eeg.rate) == ((89344,), 128)
    generated = read(DATA / "formats/test_generator_datarec_generator_2.bdf")
    assert [(one.rate, len(one.samples) / one.rate) for one in generated] == [
        (rate, 30) for rate in (500, 400, 250, 487.5, 499.5)
    ]

    reads = read(DATA / "formats/example.slow5")
    assert (len(reads), len(reads[0].samples)) == (5, 59676)
    assert reads[0].samples[0] == pytest.approx(190.259, abs=5e-4)

    motions = read(DATA / "multivariate/BasicMotions_TRAIN.ts.gz")
    assert (len(motions), motions[0].samples.shape, motions[0].label) == (40, (6, 100), "Standing")
