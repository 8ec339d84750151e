"""ARFF, TSF and .ts files, written out as their archives define them."""

import gzip
from datetime import UTC, datetime

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import gpusdtw
from gpusdtw import InputError

NAN = np.nan
THREE = "@relation r\n" + "".join(f"@attribute att{n} numeric\n" for n in (1, 2, 3))
TINY = THREE + "@attribute target {1,2}\n@data\n"
RELATIONAL = (
    "@relation r\n@attribute bag relational\n"
    + "".join(f"  @attribute t{n} numeric\n" for n in range(3))
    + "@end bag\n@attribute activity {walk,'sit down'}\n@data\n"
)
TSF = (
    "# A note\n@relation r\n@attribute series_name string\n@attribute state string\n"
    "@attribute start_timestamp date\n@frequency half_hourly\n@missing true\n@data\n"
)
TIMED = "@problemName p\n@timeStamps true\n@classLabel true a b\n@data\n"


@pytest.fixture
def read(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_text(text)
        return list(gpusdtw.read(tmp_path / name, **options))

    return read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TINY + "0.5,0.7,0.9,1\n", [(1, [0.5, 0.7, 0.9], "1")]),
        (TINY + "% note\n\n1, ?, 3, 2\n4,?,?,?\n", [(1, [1, NAN, 3], "2"), (2, [4], None)]),
        (TINY + "{1 5, 2 6}\n{0 7, 3 2}\n", [(1, [0, 5, 6], "1"), (2, [7, 0, 0], "2")]),
        (
            TINY.upper().replace(" ", "\t").replace("NUMERIC", "integer") + "1.5,2,3,1\n",
            [(1, [1.5, 2, 3], "1")],
        ),
        (THREE + "@data\n1\t2\t3\n", [(1, [1, 2, 3], None)]),
        (THREE + "@attribute target numeric\n@data\n1,2,3,0.25\n", [(1, [1, 2, 3], "0.25")]),
        (
            THREE
            + "@attribute 'the town' string\n@attribute c {né}\n@data\n1,2,3,'Zürich, CH',né\n",
            [("Zürich, CH", [1, 2, 3], "né")],
        ),
        (
            THREE.replace("\n", "\n@attribute class{x,y}\n", 1) + "@data\ny,1,2,3\n",
            [(1, [1, 2, 3], "y")],
        ),
        (
            RELATIONAL + "'1,2,3\\n4,?,6',walk\n\"7,8,?\\n9,10,?\",'sit down'\n",
            [(1, [[1, 2, 3], [4, NAN, 6]], "walk"), (2, [[7, 8], [9, 10]], "sit down")],
        ),
        ("@relation r\n@attribute v real\n@data\n3\n?\n1\n", [("Tiny_TRAIN", [3, NAN, 1], None)]),
    ],
)
def test_arff(read, text, expected):
    assert_equal(
        [(one.key, one.samples, one.label) for one in read("Tiny_TRAIN.arff", text)], expected
    )


def test_arff_with_options_and_compressed(read, tmp_path):
    (tmp_path / "a.arff.gz").write_bytes(gzip.compress((TINY + "4,5,6,2\n").encode()))
    (one,) = gpusdtw.read(tmp_path / "a.arff.gz", key_column="att1")
    assert (one.key, one.samples.tolist(), one.label) == (4, [5, 6], "2")
    (one,) = read(
        "a.arff", RELATIONAL + "'1,2,3\\n4,5,6\\n7,8,9\\n0,0,1',walk\n", layout="values", column=3
    )
    assert one.samples.tolist() == [3, 6, 9, 1]


@pytest.mark.parametrize(
    ("pattern", "first", "second"),
    [
        ("", "2024-02-01T00:00:00", "2024-02-02T00:00:00"),
        ("'dd/MM/yyyy'", "01/02/2024", "02/02/2024"),
        ("\"yyyy-MM-dd'T'HH:mm\"", "2024-02-01T00:00", "2024-02-02T00:00"),
    ],
)
def test_arff_readings(read, pattern, first, second):
    (one,) = read(
        "a.arff",
        f"@relation r\n@attribute n numeric\n@attribute day date {pattern}\n@data\n7,{first}\n5,{second}\n",
    )
    assert (one.samples.tolist(), one.started_at, one.rate) == (
        [7, 5],
        datetime(2024, 2, 1),
        pytest.approx(1 / 86400),
    )


def test_tsf(read):
    text = TSF + "T1:NSW:2015-01-02 03-04-05:1,?,3\nT2:VIC:2016-01-01 00-00-00:4,5\n"
    first, second = read("a.tsf", text, label_column="state")
    assert_array_equal(first.samples, [1, NAN, 3])
    assert (first.key, first.label, first.rate) == ("T1", "NSW", 1 / 1800)
    assert first.started_at == datetime(2015, 1, 2, 3, 4, 5)
    assert (second.key, second.samples.tolist()) == ("T2", [4, 5])
    for frequency, rate in [("4_seconds", 0.25), ("10_minutes", 1 / 600), ("monthly", None)]:
        assert read("a.tsf", text.replace("half_hourly", frequency))[0].rate == rate


def test_ts_with_timestamps(read):
    first, second = read(
        "a.ts", TIMED + "(0,1.5),(1,?),(2,3):(0,4),(1,5),(2,6):a\n(1,7),(0,8):(1,9),(2,10):b\n"
    )
    assert_array_equal(first.samples, [[1.5, NAN, 3], [4, 5, 6]])
    assert_array_equal(second.samples, [[8, 7, NAN], [NAN, 9, 10]])
    assert (first.label, second.label, second.times.tolist()) == ("a", "b", [0, 1, 2])

    (one,) = read("a.ts", TIMED + "(2007-01-01 01:00:00+01:00,5),(2007-01-01 00:01:00Z,6):b\n")
    assert (one.samples.tolist(), one.is_utc) == ([5, 6], True)
    start = datetime(2007, 1, 1, tzinfo=UTC).timestamp()
    assert one.times.astype("datetime64[s]").astype(int).tolist() == [start, start + 60]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.arff", TINY + "1,2,3,1\n1,2,3,1,2\n", "line 8: it does not have the 4 values"),
        ("a.arff", TINY + "1,2,1\n", "line 7: it does not have the 4 values"),
        ("a.arff", TINY + "1,2,3,9\n", "line 7: it has a value that its attribute does not list"),
        ("a.arff", TINY + "1,x,3,1\n", "line 7: 'x' is not a number"),
        ("a.arff", TINY, "no data"),
        ("a.arff", RELATIONAL + "'1,2,3\\n4,5',walk\n", "line 9: .* 3 values"),
        ("a.tsf", TSF + "T1:2015-01-02 03-04-05:1,2\n", "line 9: it has 2 attributes"),
        ("a.tsf", TSF + "T1:x:soon:1,2\n", "line 9: 'soon' is not a time"),
        ("a.ts", TIMED + "(0,1),(0,2):a\n", "line 5: a channel has two readings"),
        ("a.ts", TIMED + "(0,1),(1,2):(0,1),(1,2)\n", "line 5: its label is missing"),
        ("a.ts", TIMED + "(0,1),(1,2:a\n", "line 5: it has something other"),
        ("a.ts", TIMED + "(01/02/2024,1):a\n", "line 5: '01/02/2024' is not a time"),
    ],
)
def test_a_bad_line_is_named(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)
