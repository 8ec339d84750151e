"""MAT, npz and xlsx files as their own libraries write them, and files that no format reads."""

import bz2
import gzip
import io
import pickle
import zipfile
from datetime import date, datetime, time

import numpy as np
import openpyxl
import pytest
import scipy.io

import gpusdtw
from gpusdtw import InputError

MATRIX = np.arange(6).reshape(2, 3)
HDF5 = b"\x89HDF\r\n\x1a\n" + bytes(40)


def samples(path, **options):
    return {one.key: one.samples.tolist() for one in gpusdtw.read(path, **options)}


@pytest.fixture(params=["mat", "npz"])
def save(request, tmp_path):
    def save(**arrays):
        if request.param == "mat":
            scipy.io.savemat(tmp_path / "a.mat", arrays)
        else:
            np.savez_compressed(tmp_path / "a.npz", **arrays)
        return tmp_path / f"a.{request.param}"

    return save


def test_variables(save):
    assert samples(save(x=[3, 1, 2], fs=360, note="lead II")) == {"a": [3, 1, 2]}
    assert samples(save(x=[[3], [1], [2]])) == {"a": [3, 1, 2]}
    assert samples(save(x=MATRIX)) == {0: [0, 1, 2], 1: [3, 4, 5]}
    assert samples(save(x=MATRIX.T), layout="values") == {"a": [[0, 1, 2], [3, 4, 5]]}
    assert samples(save(p=[1, 2], q=[3, 4, 5])) == {"p": [1, 2], "q": [3, 4, 5]}
    assert samples(save(p=[1, 2], q=[3, 4, 5]), variable="q") == {"a": [3, 4, 5]}
    assert samples(save(t=[0, 1, 2], v=[7, 5, 6])) == {"a": [7, 5, 6]}
    assert samples(save(p=[1, 2], q=[3, 4]), column=["q", "p"]) == {"a": [[3, 4], [1, 2]]}
    assert [one.label for one in gpusdtw.read(save(X=MATRIX, y=[7.0, 9.0]))] == ["7", "9"]

    split = save(train=MATRIX, test=MATRIX + 1, kinds=["ab", "c"])
    found = gpusdtw.read(split, variable="test", label_column="kinds")
    assert [(one.samples.tolist(), one.label) for one in found] == [
        ([1, 2, 3], "ab"),
        ([4, 5, 6], "c"),
    ]
    for options, message in [
        ({}, r"'train \(2, 3\)', 'test \(2, 3\)'. Choose with --variable"),
        ({"variable": "x"}, "no variable 'x'. There are 'train', 'test', 'kinds'"),
        ({"variable": "kinds"}, "no array of numbers"),
        ({"variable": "test", "label_column": "train"}, "a label for each series"),
    ]:
        with pytest.raises(InputError, match=message):
            samples(split, **options)
    with pytest.raises(InputError, match="complex"):
        samples(save(x=[1j, 2]))


def test_what_only_matlab_has(tmp_path):
    def saved(**arrays):
        scipy.io.savemat(tmp_path / "a.mat", arrays)
        return samples(tmp_path / "a.mat")

    cells = np.array([np.array([1, 2]), np.array([3, 4, 5])], object)
    assert saved(c=cells) == {"c(1)": [1, 2], "c(2)": [3, 4, 5]}
    assert saved(s={"time": [0, 1], "force": [9, 8], "by": "me"}) == {"a": [9, 8]}
    with pytest.raises(InputError, match=r"3 rows and 2 columns.*--layout values.*--layout series"):
        saved(x=MATRIX.T)

    # PhysioNet's .mat files hold raw counts, which the header beside them scales.
    scipy.io.savemat(tmp_path / "r.mat", {"val": np.array([[100, 300]], "<i2")}, format="4")
    (tmp_path / "r.hea").write_text("r 1 10 2\nr.mat 16+24 200/mV 16 0 0 0 0 I\n")
    assert samples(tmp_path / "r.mat") == {"r": [0.5, 1.5]}


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return workbook


@pytest.mark.parametrize(
    "rows",
    [
        [["at", "kWh"], *([datetime(2024, 2, 1, n), v] for n, v in enumerate([1.234, 7, 2]))],
        [
            ["Meter 4"],
            [],
            ["at", "use\n(kWh)"],
            *([datetime(2024, 2, 1, n), v] for n, v in enumerate([1.234, 7, 2])),
            [],
            [],
        ],
        [
            [],
            [None, "day", "clock", "kWh"],
            *([None, date(2024, 2, 1), time(n), v] for n, v in enumerate([1.234, "7", 2])),
        ],
    ],
)
def test_a_sheet_as_people_lay_it_out(workbook, rows):
    (one,) = gpusdtw.read(workbook(notes=[["Version", 2]], meter=rows))
    assert (one.samples.tolist(), one.started_at) == ([1.234, 7, 2], datetime(2024, 2, 1))
    assert one.rate == pytest.approx(1 / 3600)


def test_sheets_and_their_faults(workbook):
    path = workbook(
        one=[[1], [2]],
        two=[["v"], [3.5], ["4,5"]],
        bad=[[1], [2], ["#DIV/0!"], [3]],
        new=[[1], ["=A1"], [3]],
    )
    assert samples(path, sheet="one") == samples(path, sheet=2) == {"a": [1, 2]}
    assert samples(path, sheet="two", decimal=",") == {"a": [3.5, 4.5]}
    for sheet, message in [
        (None, "'one', 'two', 'bad', 'new' all have numbers. Choose with --sheet"),
        ("x", "no sheet 'x'"),
        ("Sheet", "is empty"),
        ("bad", r"a\.xlsx, line 3: '#DIV/0!'"),
        ("new", "the formula in A2 was saved without its result"),
    ]:
        with pytest.raises(InputError, match=message):
            samples(path, sheet=sheet)


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, "1\n2\n")
    return content.getvalue()


FOREIGN = {
    "a.h5": (HDF5, "an HDF5 file"),
    "a.fast5": (HDF5, "a FAST5 file.*pod5 convert"),
    "a.mat": (b"MATLAB 7.3 MAT-file".ljust(512) + HDF5, "version 7.3.*save -v7"),
    "octave.mat": (b"# Created by Octave 8\n# name: x\n", "Octave.*save -v7"),
    "a.xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", r"Save it as \.xlsx"),
    "a.nc": (b"CDF\1\0\0\0\0", "netCDF"),
    "a.pkl": (pickle.dumps([1.0, 2.0], 4), "pickle"),
    "a.csv.bz2": (bz2.compress(b"1\n2\n"), "bzip2"),
    "packed.csv": (gzip.compress(b"1\n2\n"), "gzip"),
    "a.h5.gz": (gzip.compress(HDF5), "HDF5"),
    "a.zip": (zipped("a.csv"), "a ZIP archive"),
    "book.csv": (zipped("xl/workbook.xml"), "Pass --format xlsx"),
    "Tiny_TRAIN.txt": (b"% note\n@RELATION r\n@data\n0.5,0.7,1\n", "--format arff"),
    "a.data": (b"PAR1\x15\x04", "Pass --format parquet"),
    "noise.bin": (np.random.default_rng(1).bytes(5000), "unknown binary format"),
    "floats.raw": (np.arange(9, dtype="<f4").tobytes(), "unknown binary format"),
    "counts.dat": (np.arange(10, 900, dtype="<i2").tobytes(), r"unknown binary.*\.hea"),
    "video.ts": (b"G@\0\x10\0\0\xb0" * 9, "unknown binary format"),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_a_foreign_file_is_named_as_what_it_is(tmp_path, name):
    content, message = FOREIGN[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message) as error:
        samples(tmp_path / name)
    assert "--encoding" not in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_text_in_another_encoding_is_not_called_binary(tmp_path, encoding):
    (tmp_path / "a.csv").write_text("°C\n1\n2\n", encoding)
    with pytest.raises(InputError, match="--encoding"):
        samples(tmp_path / "a.csv")
