"""Text files as users save them. Nothing here needs the database."""

import gzip
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from gpusdtw import InputError, formats

pytestmark = pytest.mark.filterwarnings("error")

VALUES = [1.5, -5, 2, 8.25, 3, 1900]
DAYS = [datetime(2003, 9, day) for day in range(9, 15)]


def timed(spelling="%Y-%m-%d", header="at,value\n"):
    return header + "".join(
        f"{day:{spelling}},{value}\n" for day, value in zip(DAYS, VALUES, strict=True)
    )


@pytest.fixture
def read(tmp_path):
    def read(content, name="f.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(
            formats.read_all(tmp_path / name, options, lambda _, note: read.notes.append(note))
        )

    read.notes = []
    return read


def contents(series):
    return {one.key: np.where(np.isnan(one.samples), None, one.samples).tolist() for one in series}


@pytest.mark.parametrize(
    "text",
    [
        timed(),
        timed(header=""),
        timed().replace(",", ";"),
        timed().replace(",", "\t"),
        timed().replace(",", "|"),
        timed().replace(",", "   "),
        timed().replace(",", " , ").upper(),
        timed().replace(",", ";").replace(".", ","),
        timed().replace(",", ";").replace(".", ",").replace("1900", "1.900,0"),
        timed().replace("1900", '"1,900.0"').replace("-5", "\N{MINUS SIGN}5"),
        timed().replace("\n", ",\r\n\r\n") + ",,\n",
        timed().replace("\n", "\r"),
        "\ufeffsep=;\n" + timed().replace(",", ";"),
        "2024 run\n\nExported,2024-01-05\nRate,500\n# a comment\n" + timed(),
        "2024-01-05\n" + timed(),
        "# rate, 360\n" + timed(header=""),
        timed(header="Details,Values\ntime,value\n,(mV)\n"),
        "".join(f'{v},"two\nlines",{day:%F}\n' for day, v in zip(DAYS, VALUES, strict=True)),
        "Date,Time,value\n" + timed("%d/%m/%Y,%H:%M", ""),
        *map(
            timed,
            [
                "%d-%b-%y",
                "%d.%m.%Y",
                "%m/%d/%Y %I:%M %p",
                '"%B %d, %Y"',
                "%Y/%m/%dT%H:%M:%S.%f",
                "%d %b %Y",
                '"%a, %b %d, %Y"',
                "%A %d %B %Y %H:%M",
                "%d Sept. %Y",
                "%Y-%b-%d",
                "%Y%m%d",
                "%Y%m%dT%H%M",
                "%Y%m%d%H%M%S",
            ],
        ),
        pd.Series(VALUES, DAYS).to_csv(),
    ],
)
def test_every_spelling_gives_the_same_series(read, text):
    (series,) = read(text)
    assert (series.key, series.samples.tolist(), series.times.tolist()) == ("f", VALUES, DAYS)
    assert (series.started_at, series.rate) == (DAYS[0], pytest.approx(1 / 86400))


MATRIX = {0: [5, 8, 2], 1: [4, 4, 7], 2: [1, 0, 9], 3: [3, 3, 6], 4: [0, 1, 2]}
LONG = "sensor,time,a,b\nx,1,5,6\ny,1,7,8\nx,2,1,\ny,2,3,4\n"


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (pd.DataFrame(list(MATRIX.values())).to_csv(), {}, MATRIX),
        (
            pd.DataFrame([[0.5, 1, 2], [3, 4.5, 5]]).to_csv(index=False),
            {},
            {1: [0.5, 1, 2], 2: [3, 4.5, 5]},
        ),
        (pd.Series([5, 8, 2]).to_csv(), {}, {"f": [5, 8, 2]}),
        (pd.Series([5, None, 2], name="v").to_csv(index=False), {}, {"f": [5, None, 2]}),
        (pd.Series([None, 5, 2], name="v").to_csv(index=False), {}, {"f": [None, 5, 2]}),
        ("Channel 2\n5\n6\n", {}, {"f": [5, 6]}),
        (pd.DataFrame({"time": [1, 2], "v": [8, 3]}).to_csv(), {}, {"f": [8, 3]}),
        ("A title,,,\n,,,\nid,1,2,3\n7,5,8,2\n", {}, {7: [5, 8, 2]}),
        ("id,1,2,3\n7,5,8,2\n9,4,4,7\n", {}, {7: [5, 8, 2], 9: [4, 4, 7]}),
        ("id,1,2,3\na,5,8,2\n007,4,4,7\n", {}, {"a": [5, 8, 2], "007": [4, 4, 7]}),
        ("a,1,2,3\nb,5,,6,7\n", {}, {"a": [1, 2, 3], "b": [5, None, 6, 7]}),
        ('"a","b"\n"1",5,6\n"2",7,8\n', {"column": "b"}, {"f": [6, 8]}),
        (
            "r,+,0,5,6\nr,-,0,7,8,9\n",
            {"key_column": 2, "column": "4-", "layout": "series"},
            {"+": [5, 6], "-": [7, 8, 9]},
        ),
        ("108,44\n189,71\n", {"decimal": ","}, {"f": [108.44, 189.71]}),
        ("108,44\n189,71\n", {"layout": "times"}, {"f": [44, 71]}),
        ('Title\n""\nvalue\n5\n', {}, {"f": [5]}),
        ("1,2\n0,7.5\n1,3\n2,4\n", {"header": 1}, {"f": [7.5, 3, 4]}),
        ("t,id\n0,1\n1,2\n2,1\n", {}, {"f": [1, 2, 1]}),
        ("trial,time\n1,0.7\n2,0.4\n3,0.6\n", {}, {"f": [0.7, 0.4, 0.6]}),
        ("n,sensor\n1,7\n2,5\n3,7\n", {}, {"f": [7, 5, 7]}),
        ("108,\n189,\n7,\n", {}, {"f": [108, 189, 7]}),
        (",400,410\na,5,8\nb,4,7\n", {}, {"a": [5, 8], "b": [4, 7]}),
        (",17,4,9\n0,5,8,2\n1,4,4,7\n", {"layout": "series"}, {0: [5, 8, 2], 1: [4, 4, 7]}),
        (",0.0,0.5,1.0\n7,5,8,2\n3,4,4,7\n", {"layout": "series"}, {7: [5, 8, 2], 3: [4, 4, 7]}),
        (",8,2,3\n4,4,7,1\n", {}, {1: [None, 8, 2, 3], 2: [4, 4, 7, 1]}),
        ("1,44\n2,71\n3,5\n", {}, {"f": [44, 71, 5]}),
        (LONG, {"column": "B"}, {"x": [6, None], "y": [8, 4]}),
        (LONG, {"column": ["b", 3]}, {"x": [[6, None], [5, 1]], "y": [[8, 4], [7, 3]]}),
        ("t;v\n1;1.234\n2;2.345\n", {"decimal": ","}, {"f": [1234, 2345]}),
        ("1749-01,58\n1749-02,62.6\n", {}, {"f": [58, 62.6]}),
        ("01/02/2024,1\n02/02/2024,2\n", {"date_order": "Day-first"}, {"f": [1, 2]}),
        ("°C\n1\n2\n".encode("cp1252"), {"encoding": "cp1252"}, {"f": [1, 2]}),
        ("1\n2\n".encode("utf-16"), {"encoding": "utf-16"}, {"f": [1, 2]}),
        (gzip.compress(b"1\n2\n", mtime=0), {"name": "119.CSV.GZ"}, {119: [1, 2]}),
    ],
)
def test_what_a_file_gives(read, text, options, expected):
    assert contents(read(text, **options)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "108,44\n189,71\n",
            "f.csv, line 1: .*decimal comma, or a time and a value.*--decimal.*--layout",
        ),
        ("price\n108\n189,71\n200,5\n", "decimal comma"),
        ("t;v\n1;1.234\n2;2.345\n", "line 2: .*'1.234'.*--decimal"),
        ('v\n"1,234"\n12\n', "line 2: .*'1,234'.*--decimal"),
        ("°C\n1\n".encode("cp1252"), "f.csv.*--encoding"),
        ("1\n2\n".encode("utf-16"), "f.csv.*--encoding"),
        ("1\n2\n".encode("utf-16-le"), "f.csv.*--encoding"),
        ("1\n2\n".encode("utf-16-be"), "f.csv.*--encoding"),
        ("1\n2\0\n3\n", "f.csv, line 2.*--encoding"),
        (LONG, "'a', 'b' all hold numbers.*--column"),
        ("x,y,z\n1,2,3\n", "'x', 'y', 'z' all hold numbers.*--column"),
        ("01/02/2024,1\n02/02/2024,2\n", "'01/02/2024'.*--date-order"),
        ("13/01/2024,1\n01/14/2024,2\n", "line 2: '01/14/2024' is not a time"),
        ("2024-02-28,1\n2024-02-30,2\n", "line 2: '2024-02-30' is not a time"),
        (timed() + "Total,12\n", "line 8: 'Total' is not a time"),
        (timed() + ",12\n", "line 8: '' is not a time"),
        (timed().replace("8.25", "#DIV/0!"), "line 5: '#DIV/0!' is not a number"),
        ("1\n2\n1_000\n", "line 3: '1_000' is not a number"),
        ('t,v,note\n1,2,"open\n2,3,x\n', "line 2: a quotation mark is never closed"),
        (
            "at,place,v\n1,x,5\n1,y,6\n2,x,7\n",
            "'place' may tell several series apart.*--key-column",
        ),
        ("r,+,0,5,6\nr,-,0,7,8\n", "columns 1, 2 hold text.*--column"),
        ("t,v\n1,12 kg\n2,13 kg\n", "line 2: '12 kg' is not a number"),
        ("time,mV\n0,\n1,\n", "only column 'time' holds numbers.*'mV'.*--column"),
        ("n,state\n1,on\n2,on\n3,off\n", "only column 'n' holds numbers"),
        ("site,v\na,5\nb,1\na,6\nb,2\n", "'site' may tell several series apart"),
        ("id,a,b,c\nx,1,(2),4\ny,1,(3),4\n", "column 'b' holds text, among the samples"),
        ("v\n#DIV/0!\n5\n6\n", "line 2: '#DIV/0!' is not a number"),
        ("24-01-13,1\n24-01-14,2\n", "'24-01-13'.*--date-order year-first"),
        (",400,410,420\n0,5,8,2\n1,4,4,7\n", "'400', '410', '420' all hold.*--layout series"),
        ("at,value\n", "no data"),
        ("", "no data"),
    ],
)
def test_a_doubtful_file_gets_a_message(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_it_says_what_it_took(read):
    (series,) = read("Title\nid,Time,note,heat (°C)\n\n4,1,x,7\n\n4,2,y,8\n")
    assert (series.key, series.channels, series.units) == (4, ("heat",), ("°C",))
    assert read.notes == [
        "header: line 2, and data from line 4; layout: times; key: column 'id'; time: column 'Time'; "
        "values: column 'heat (°C)'; left out: column 'note'; empty lines skipped: 1"
    ]


def test_a_key_that_is_typed_in_two_ways_is_refused(read):
    text = "id,v\nnorth,1\nNORTH,2\nnorth,3\n"
    with pytest.raises(InputError, match=r"'north' and 'NORTH'.*--key-column"):
        read(text)
    assert contents(read(text, key_column="id")) == {"north": [1, 3], "NORTH": [2]}


@pytest.mark.parametrize(
    "text",
    [
        "a,1,2,3\nb,0.5,1,2\n",
        "value\nabout 12\n5\n",
        "value\n?\n5\n",
        'A title\n""\n5\n',
        "country,1990,1995,2000,2005,2010\nChad,4,1,6,2,2\n",
        "Rate,500\na,4,5,6\nb,5,4,3\n",
    ],
)
def test_a_line_that_could_be_header_or_data_is_refused(read, text):
    with pytest.raises(InputError, match="--header"):
        read(text)


@pytest.mark.parametrize("values", [[0.5, 1.5], [0.5, None, 1e-9]])
def test_a_first_zero_may_be_what_pandas_calls_a_column(read, values):
    text = pd.Series(values).to_csv(index=False)
    with pytest.raises(InputError, match=r"line 1: .*--header"):
        read(text)
    assert contents(read(text, header=1)) == {"f": values}
    assert contents(read(text, header=0)) == {"f": [0, *values]}


@pytest.mark.parametrize("first", ["about 1128", "Approx. 3.5", "<0.5", "~ 12", "$12", "?", "--"])
def test_a_spoilt_first_sample_is_no_header(read, first):
    with pytest.raises(InputError, match=r"line 1: .*--missing"):
        read(f"{first}\n5\n6\n")
    assert contents(read(f"{first}\n5\n6\n", missing=first)) == {"f": [None, 5, 6]}


@pytest.mark.parametrize("last", ["Total,9,9,9", "end", "c,1,2,3,4"])
def test_an_odd_row_among_series_is_refused(read, last):
    text = f"id,1,2,3\na,4,5,6\nb,5,4,3\n{last}\n"
    with pytest.raises(InputError, match=r"line 4: .*unlike the other.*--footer"):
        read(text)
    assert contents(read(text, footer=1)) == {"a": [4, 5, 6], "b": [5, 4, 3]}
    assert len(read(text, footer=0, layout="series", empty_series="keep")) == 3


def test_a_ucr_file_with_another_name_is_refused(read):
    text = "1,0.5,6.5,7.5\n2,8.5,9.5,1.5\n1,3.5,2.5,1.5\n"
    with pytest.raises(InputError, match="--format ucr"):
        read(text)
    assert contents(read(text, format="ucr"))[2] == [8.5, 9.5, 1.5]
    assert contents(read(text, layout="series", column="1-"))[2] == [2, 8.5, 9.5, 1.5]


def test_a_signal_that_starts_with_a_long_gap(read):
    (series,) = read("t,v\n" + "".join(f"{n},\n" for n in range(1500)) + "1500,7\n")
    assert contents([series]) == {"f": [None] * 1500 + [7]}


def test_a_short_year_may_come_first(read):
    (series,) = read(timed("%y-%m-%d"), date_order="year-first")
    assert series.times.tolist() == DAYS


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "no data"), ("@classLabel true a\n@data\n1,2:3,4\n", "line 3: .*label is missing")],
)
def test_a_ts_file_that_lacks_something(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, "f.ts")


def test_a_file_that_stops_being_plain_loses_no_line(read, monkeypatch):
    monkeypatch.setattr(formats.lines, "BLOCK_CHARACTERS", 20)
    monkeypatch.setattr(formats.text, "CHUNK_CELLS", 12)
    lines = ["A title that fills a block", "t,v", *(f"{n},{n / 2}" for n in range(40))]
    lines[30] = '\n28,"14"'
    assert contents(read("\n".join(lines))) == {"f": [n / 2 for n in range(40)]}
    with pytest.raises(InputError, match="line 44: 'x'"):
        read("\n".join([*lines, "40,x"]))


@pytest.mark.parametrize("separator", ",\t ")
@pytest.mark.parametrize("odd", ["{},1,a,b", "{},1,a,b,c,d", "{}", "{},1", "{},x,a", ",1,a,b"])
def test_a_damaged_line_is_named_wherever_it_is_in_a_chunk(read, monkeypatch, separator, odd):
    """pandas pads short rows, and some versions cut a long one that starts a chunk."""
    monkeypatch.setattr(formats.text, "CHUNK_CELLS", 12)
    monkeypatch.setattr(formats.text, "HEAD_ROWS", 5)
    lines = ["t,v,note", *(f"{n},{n % 3},a{n}" for n in range(24))]
    lines[2], lines[14], lines[15] = '1,1,"two\nlines"', "  ", '14,2,"and\ntwo"'
    for at in (19, 20, 21):
        text = "\n".join([*lines[:at], odd.format(at - 1), *lines[at + 1 :]])
        with pytest.raises(InputError, match=f"line {at + 3}: "):
            read(text.replace(",", separator), separator=separator)


def test_zones_give_utc(read):
    text = "2024-03-10T01:00-05:00,1\n2024-03-10 03:00:00 -0400,2\n2024-03-10 08:00,3\n"
    with pytest.raises(InputError, match=r"line 3: .*no zone.*--time-zone"):
        read(text)
    (series,) = read(text, time_zone="UTC")
    assert (series.started_at, series.rate) == (
        datetime(2024, 3, 10, 6, tzinfo=UTC),
        pytest.approx(1 / 3600),
    )


def test_a_date_far_down_the_file_settles_the_order(read):
    times = pd.date_range("2024-02-01", "2024-02-13", freq="10min")
    (series,) = read("".join(f"{time:%d/%m/%Y %H:%M},1\n" for time in times))
    assert series.times.tolist() == times.tolist()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("X_TRAIN.tsv", "1\t5\t6\t7\n-1\t8\t9\tNaN\n"),
        ("X_TEST.csv", "A title,,,\n1,5,6,7\n-1,8,9,NaN\n"),
        ("X_TEST", "1,5,6,7\n-1,8,9\n"),
        ("X_TEST.txt", "  1.0000000e+00  5 6 7\n -1.0000000e+00  8 9 NaN\n"),
        ("X_TRAIN.ts", "#a comment\n@classLabel true 1 -1\n@data\n5,6,7:1\n8,9:-1\n"),
    ],
)
def test_a_ucr_label_is_no_sample(read, name, text):
    series = read(text, name)
    assert contents(series) == {1: [5, 6, 7], 2: [8, 9]}
    assert [one.label for one in series] == ["1", "-1"]


def test_what_pandas_writes_is_read_back_exactly(read):
    random = np.random.default_rng(1)
    for _ in range(12):
        matrix = random.normal(size=random.integers(2, 9, 2)) * 10.0 ** random.integers(-8, 12)
        matrix[random.random(matrix.shape) < 0.1] = np.nan
        separator, decimal = [",.", ";,", "\t.", "\t,"][random.integers(4)]
        series = read(pd.DataFrame(matrix).to_csv(sep=separator, decimal=decimal))
        np.testing.assert_array_equal([one.samples for one in series], matrix)
