"""A table gives the series that it means, or a message. Nothing here needs the database."""

# ruff: noqa: F811 (the fixture `read` is imported)
import uuid
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_python_text import contents, read  # noqa: F401

import gpusdtw
from gpusdtw import InputError, Notice, Series

pytestmark = pytest.mark.filterwarnings("error")

NIGHT = [datetime(2013, 3, 31, 23), datetime(2013, 4, 1, 0), datetime(2013, 4, 1, 1)]
PM = [50, 10, 90]


def table(header, spelling, times=NIGHT):
    lines = [f"{at:{spelling}},{value}" for at, value in zip(times, PM, strict=True)]
    return "\n".join([header, *lines])


def newest_first(text):
    header, *lines = text.split("\n")
    return "\n".join([header, *lines[::-1]])


def lines(text):
    return text.replace(" / ", "\n") + "\n"


@pytest.mark.parametrize(
    ("header", "spelling", "options"),
    [
        ("year,month,day,hour,pm", "%Y,%-m,%-d,%-H", {}),
        ("No,Hour,DAY,Month,Year,wd,pm", "7,%H.0,%d,%b,%Y,N", {"column": "pm"}),
        ("#YY,MM,DD,hh,mm,pm", "%Y,%m,%d,%H,%M", {}),
        ("yy,mon,day,hr,pm", "%y,%b,%d,%H", {}),
        ("year,month,day,time,pm", "%Y,%m,%d,%H:%M", {}),
        ("Jahr,Monat,Tag,Stunde,pm", "%Y,%m,%d,%H", {"time_column": "1-4"}),
        ("date,time,pm", "%F,%T", {}),
        ("date,time,pm", "%F 00:00:00,%I:%M %p", {}),
        ("time,date,pm", "%H:%M,%d.%m.%Y", {}),
        ("date,time,pm", "%Y%m%d,%H:%M", {}),
        ("date,hour,pm", "%Y%m%d,%-H", {}),
        ("at,hour,pm", "%F %T,%H", {"column": "pm"}),
        ("date,time,pm", "%F,%T", {"time_column": "time"}),
        ("MESS_DATUM,pm", "%Y%m%d%H", {}),
        ("date,time,pm", "%Y%m%d,%-H00", {"time_column": [1, 2], "time_format": "%Y%m%d %H%M"}),
        ("year,doy,h,pm", "%Y,%j,%-H", {"time_column": "1-3", "time_format": "%Y %j %H"}),
        ("when,pm", '"%a, %b %d, %Y %H:%M"', {}),
        ("d,t,half,pm", "%F,%I:%M,%p", {"time_column": "1-3", "time_format": "%Y-%m-%d %I:%M %p"}),
        ("when,pm", "%Y-%b-%d %H:%M", {}),
        ("when,pm", "%Y%m%dT%H%M", {}),
        ("when,pm", "%Hh on %d %m %Y", {"time_format": "%Hh on %d %m %Y"}),
    ],
)
def test_the_columns_make_one_time(read, header, spelling, options):
    text = table(header, spelling)
    for each in (text, newest_first(text)):
        (series,) = read(each, **options)
        assert (series.samples.tolist(), series.times.tolist()) == (PM, NIGHT)


@pytest.mark.parametrize(
    ("text", "options", "times"),
    [
        ("2013-03-31 23:00,50 / 2013-03-31 24:00,10 / 2013-04-01 01:00:00.0,90", {}, NIGHT),
        ("2013-03-31 22:59:60,50 / 2013-04-01,10 / 2013-4-1T1:00,90", {}, NIGHT),
        ("date,hour,v / 2013-03-31,23,50 / 2013-03-31,24,10 / 2013-04-01,1,90", {}, NIGHT),
        (
            "1/4/13 1:00+02,50 / 1/4/13 0:00 gmt,10 / 1/4/13 1:00z,90",
            {"date_order": "day-first"},
            NIGHT,
        ),
        (
            "date,v / 41364.9583333333,50 / 41365,10 / 41365.0416666667,90",
            {"time_format": "spreadsheet"},
            NIGHT,
        ),
        ("date,v / 20130331,50 / 20130332,10 / 20130333,90", {}, [20130331, 20130332, 20130333]),
        (
            "date,v / 20130329,50 / 20130330,10 / 20130331,90",
            {"time_format": "number"},
            [20130329, 20130330, 20130331],
        ),
        ("time,v / 00:00:01,50 / 00:00:02.5,10 / 01:00:00,90", {}, [1, 2.5, 3600]),
        (
            f"t,v / {2**60 + 1},50 /  / {2**60 + 2},10 / {2**60 + 3},90",
            {},
            [2**60 + n for n in (1, 2, 3)],
        ),
        (
            "1659-01-01,50 / 1660-01-01,10 / 1700-01-01,90",
            {},
            [datetime(year, 1, 1) for year in (1659, 1660, 1700)],
        ),
    ],
)
def test_other_times(read, text, options, times):
    (series,) = read(lines(text), **options)
    assert (series.samples.tolist(), series.times.tolist()) == (PM, times)


DAYS, CLOCKS = [at.date() for at in NIGHT], [at.time() for at in NIGHT]


@pytest.mark.parametrize(
    "columns",
    [
        {"date": DAYS, "time": CLOCKS},
        {"date": pd.to_datetime(DAYS), "time": list(map(str, CLOCKS))},
        {"date": pd.to_datetime(DAYS), "time": pd.to_timedelta([23, 0, 1], "h")},
        {
            "date": pd.array(DAYS, "date32[pyarrow]"),
            "time": pd.array(CLOCKS, "time64[us][pyarrow]"),
        },
        {"date": [20130331, 20130401, 20130401], "hour": [23, 0, 1]},
        {"date": pd.Categorical(["20130331", "20130401", "20130401"]), "time": CLOCKS},
        {"year": 2013, "month": [3, 4, 4], "day": [31.0, 1, 1], "hour": [23, 0, 1]},
        {"at": pd.array(NIGHT, "timestamp[ms][pyarrow]")},
    ],
)
def test_the_times_of_a_frame(tmp_path, columns):
    frame = pd.DataFrame(columns | {"pm": PM})
    frame.to_parquet(tmp_path / "f.parquet")
    for data in (frame, frame[::-1].reset_index(drop=True), tmp_path / "f.parquet"):
        (series,) = gpusdtw.read(data)
        assert (series.samples.tolist(), series.times.tolist()) == (PM, NIGHT)


@pytest.mark.parametrize(
    "times",
    [
        pd.to_datetime([None, *NIGHT[1:]]),
        [None, "2013-04-01", "2013-04-02"],
        [None, "13/04/2013", "14/04/2013"],
        pd.array([None, date(2013, 4, 1), date(2013, 4, 2)], "date32[pyarrow]"),
        pd.array([None, 1, 2], "Int64"),
    ],
)
def test_a_frame_with_a_missing_time(times):
    with pytest.raises(InputError, match=r"the DataFrame, row 0: .*time"):
        list(gpusdtw.read(pd.DataFrame({"time": times, "v": PM})))


def test_a_range_index_survives_parquet(tmp_path, monkeypatch):
    monkeypatch.setattr(gpusdtw.formats.frames, "CHUNK_CELLS", 2)
    pd.DataFrame({"v": PM}, pd.RangeIndex(10, 25, 5, name="time")).to_parquet(tmp_path / "f.pq")
    assert next(gpusdtw.read(tmp_path / "f.pq")).times.tolist() == [10, 15, 20]
    pd.DataFrame({"v": [[1], [2]]}, pd.RangeIndex(7, 9, name="id")).to_parquet(tmp_path / "f.pq")
    assert contents(gpusdtw.read(tmp_path / "f.pq")) == {7: [1], 8: [2]}


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16)])
def test_uuid_keys(tmp_path, kind):
    key = uuid.UUID(int=5)
    ids = pa.array([key.bytes] * 2, pa.binary(16)).cast(kind)
    pq.write_table(pa.table({"id": ids, "time": [1, 2], "v": [8, 3]}), tmp_path / "f.pq")
    pq.write_table(pa.table({"id": ids[:1], "v": [[8, 3]]}), tmp_path / "g.pq")
    frame = pd.DataFrame({"id": key, "time": [1, 2], "v": [8, 3]})
    for data in (tmp_path / "f.pq", tmp_path / "g.pq", frame):
        assert contents(gpusdtw.read(data)) == {str(key): [8, 3]}


def two_sites(rows, offset, header="site,date,v\n"):
    start = datetime(2024, 1, 1)
    return header + "".join(
        f"{site},{start + timedelta(hours=n, minutes=late)},{n % 7}\n"
        for site, late in (("Oslo", 0), ("Rome", offset))
        for n in range(rows)
    )


@pytest.mark.parametrize("rows", [3, 1100])
@pytest.mark.parametrize("offset", [0, 30])
def test_two_sites_are_not_merged_wherever_the_second_starts(read, rows, offset):
    text = two_sites(rows, offset)
    for each in (text, text.replace("Oslo", "1").replace("Rome", "2")):
        with pytest.raises(InputError, match=f"line {rows + 2}: .*'site'.*--key-column"):
            read(each, column="v")
    values = [n % 7 for n in range(rows)]
    assert contents(read(text, key_column="site")) == {"Oslo": values, "Rome": values}
    with pytest.raises(InputError, match=f"line {rows + 2}: .*'site'.*--key-column"):
        read("site,v\n" + "Oslo,1\n" * rows + "Rome,2\n" * rows)


FALL = lines("at,v / " + " / ".join(
    f"2023-11-05 {clock},{value}"
    for value, clock in enumerate(["00:30", "01:00", "01:30", "01:00", "01:30", "02:00"], 1)
)).strip()  # fmt: skip


def test_the_hour_that_the_clocks_repeat(read):
    with pytest.raises(InputError, match=r"line 5: .*01:00:00 .*line 3.*--time-zone"):
        read(FALL)
    for text in (FALL, newest_first(FALL)):
        (series,) = read(text, time_zone="America/New_York")
        assert series.samples.tolist() == [1, 2, 3, 4, 5, 6]
        assert (series.started_at, series.rate) == (
            datetime(2023, 11, 5, 4, 30, tzinfo=UTC),
            1 / 1800,
        )


def test_the_repeated_hour_in_rows_that_were_sorted_by_local_time(read):
    header, *rows = FALL.split("\n")
    text = "\n".join([header, *sorted(rows)])
    for each in (text, newest_first(text)):
        with pytest.warns(Notice, match="sorted by time"):
            assert contents(read(each, time_zone="America/New_York")) == {"f": [1, 2, 3, 4, 5, 6]}


@pytest.mark.parametrize(
    ("choice", "expected"),
    [("first", [7, 9]), ("last", [7, 6]), ("mean", [7, 6]), ("keep", [7, 9, 3, 6])],
)
def test_readings_at_one_time(read, choice, expected):
    text = lines("2024-01-02,9 / 2024-01-02,3 / 2024-01-02,6 / 2024-01-01,7")
    with pytest.raises(InputError, match=r"line 2: .*line 1.* 2 such.*--repeated-times"):
        read(text)
    assert contents(read(text, repeated_times=choice)) == {"f": expected}


def test_readings_out_of_order_are_sorted(read):
    with pytest.warns(Notice, match="sorted by time"):
        assert contents(read(lines("t,v / 1,5 / 3,7 / 2,6"))) == {"f": [5, 6, 7]}


@pytest.mark.parametrize(
    "times",
    [
        ["0", "1", "2", "0.5", "1.5"],
        [f"2024-01-01 {clock}" for clock in ("10:00", "11:00", "12:00", "01:00", "02:00")],
        [f"2023-11-05 {clock}" for clock in ("00:50", "01:20", "01:50", "01:10", "02:10")],
        ["12/31/66", "12/31/67", "12/31/68", "12/31/69", "12/31/70"],
        ["2024-01-05", "2024-01-04", "2024-01-03", "2024-01-09", "2024-01-01"],
    ],
    ids=["restart", "no pm", "put back", "century", "newest first"],
)
def test_a_clock_that_jumps_back_does_not_reorder_the_rows(read, times):
    text = "time,v\n" + "".join(f"{time},{n}\n" for n, time in enumerate(times))
    with pytest.raises(InputError, match=r"line 5: .*--layout times.*--layout values"):
        read(text)
    assert contents(read(text, layout="values", column="v")) == {"f": [0, 1, 2, 3, 4]}
    with pytest.warns(Notice, match="sorted by time"):
        assert (np.diff(read(text, layout="times")[0].times).astype(float) > 0).all()


def test_times_that_cannot_have_been_misread_are_sorted(read):
    frame = pd.DataFrame({"at": pd.date_range("2024", periods=5), "v": range(5)})
    late = frame.iloc[[0, 1, 3, 4, 2]].reset_index(drop=True)
    zoned = late.assign(at=late["at"].dt.tz_localize("UTC")).to_csv(index=False)
    with pytest.warns(Notice, match="sorted by time"):
        assert next(gpusdtw.read(late)).samples.tolist() == [0, 1, 2, 3, 4]
        assert contents(read(zoned)) == {"f": [0, 1, 2, 3, 4]}


@pytest.mark.parametrize("name", ["when", "Day", "time"])
@pytest.mark.parametrize("options", [{}, {"column": "pm"}])
def test_a_workbook_whose_dates_are_bare_numbers(tmp_path, name, options):
    path = tmp_path / "f.xlsx"
    days = [41365 + 1 / 24, 41365, 41365 - 1 / 24]
    pd.DataFrame({name: days, "pm": PM[::-1]}).to_excel(path, index=False)
    with pytest.raises(InputError, match="--time-format spreadsheet"):
        list(gpusdtw.read(path, **options))
    (series,) = gpusdtw.read(path, time_format="spreadsheet", **options)
    assert (series.samples.tolist(), series.times.tolist()) == (PM, NIGHT)


def test_a_workbook_whose_numbers_are_text(tmp_path):
    pd.DataFrame({"at": NIGHT[:2], "v": ["1,234", "2,500"]}).to_excel(tmp_path / "f.xlsx")
    with pytest.raises(InputError, match=r"line 2: .*--decimal"):
        list(gpusdtw.read(tmp_path / "f.xlsx"))
    assert contents(gpusdtw.read(tmp_path / "f.xlsx", decimal=",")) == {"f": [1.234, 2.5]}


def test_a_numeric_label_of_an_arff_file_is_no_sample(tmp_path):
    attributes = "".join(f"@attribute {name} real\n" for name in ("att1", "att2", "y"))
    (path := tmp_path / "f.arff").write_text(f"@relation r\n{attributes}@data\n0.5,0.7,1\n")
    with pytest.raises(InputError, match=r"'y' is named unlike.*--label-column"):
        list(gpusdtw.read(path))
    (one,) = gpusdtw.read(path, label_column="y")
    assert (one.samples.tolist(), one.label) == ([0.5, 0.7], "1")


def test_the_summary_says_which_axis_has_the_channels():
    notes = []
    list(gpusdtw.formats.read_all(np.ones((5, 2, 3)), {}, lambda _, note: notes.append(note)))
    assert notes[0].endswith("2 channels of 3 samples")


TOA5 = """"TOA5","Mast","CR1000","4711","CR1000.Std.32","CPU:met.CR1","1234","Hourly"
"TIMESTAMP","RECORD","AirT","RH"{}
"TS","RN","Deg C","%"{}
"","","Avg","Smp"{}
"2024-01-01 00:00:00",0,1.5,80{}
"2024-01-01 01:00:00",1,"NAN",81{}
"""
WIND = "hour,wd,v / 0,N,1 / 1,NE,3 / 2,N,2 / 3,NE,4"
STOCK = "Price,Close,High / Ticker,AAPL,AAPL / Date,, / 2024-01-02,1.5,3 / 2024-01-03,2,4"
STOCKS = "Price,Close,Close,Low / Ticker,A,B,A / Date,,, / 2024-01-02,1,3,0 / 2024-01-03,2,4,0"


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            "id,v / a0cb4333-8db8-49ca-8ee0-c1458a6893c6,5 / 10.0.0.12,6 / 10.0.0.13,7",
            {},
            [5, 6, 7],
        ),
        ("x,v / 1704888000,5 / 1704887000,3 / 1704886000,1", {"column": "v"}, [1, 3, 5]),
        ("hour,v / 2,5 / 1,3 / 0,1", {"column": "v"}, [1, 3, 5]),
        ("Jan 10 9h 2024,5 / Jan 9 9h 2024,3", {"time_format": "%b %d %Hh %Y"}, [3, 5]),
        (WIND, {"column": "v"}, [1, 3, 2, 4]),
        (
            "date,wd,v / 2024-01-01,N,1 / 2024-01-02,S,3 / 2024-01-03,N,2",
            {"column": "v"},
            [1, 3, 2],
        ),
        ("hour,kwh / 0,1 / 1,3 / 2,2 / Total,6", {"footer": 1}, [1, 3, 2]),
        ('1 / 3 /  / Source: "us / 2024 /  / ', {"footer": 2}, [1, 3]),
        ("v / 1 /  / 3 /   / 2 /  / ", {"empty_lines": "gaps"}, [1, None, 3, None, 2]),
        ("v /  / 3 / 2", {"empty_lines": "gaps"}, [None, 3, 2]),
        ("v / 1 /  / 3 / 2", {"empty_lines": "skip"}, [1, 3, 2]),
        ("v /  / 1 /  / 3 /  / 2 / ", {}, [1, 3, 2]),
        (
            "a,b / 1,2 / , / 3,4",
            {"column": "1-", "empty_lines": "gaps"},
            [[1, None, 3], [2, None, 4]],
        ),
        ("t,v / 1,5 / 2,-99999.0 / 3,?", {"missing": [-99999, "?"]}, [5, None, None]),
        ("t;v / 1;? / 2;? / 3;-9,9 / 4;0,5", {"missing": ["?", "-9,9"]}, [None, None, None, 0.5]),
        ("? / 5 / M", {"missing": ["?", "M"]}, [None, 5, None]),
        ("5,?,-9,2", {"missing": ["?", "-9"]}, [5, None, None, 2]),
        (TOA5.format(*[""] * 5), {"column": "AirT"}, [1.5, None]),
        (
            TOA5.format(",a,b,c,d", ",V,V,V,V", ",,,,", *[",1,2,3,4"] * 2),
            {"column": "rh"},
            [80, 81],
        ),
        (STOCK, {"column": "Close"}, [1.5, 2]),
        ("Price,Close / Ticker,AAPL / Date, / 2024-01-02,1.5", {"column": "Close"}, [1.5]),
        (STOCKS, {"column": "Close B"}, [3, 4]),
        ("when,v / 2024-W02,5 / 2024-W01,6", {"layout": "values"}, [5, 6]),
        ("id,v / a, / a, / NA,1 / NA,2", {"empty_series": "skip"}, [1, 2]),
        ("id,v / a, / a,NA / a,6 / a,7", {}, [None, None, 6, 7]),
        ("2048,2050 / 2047,1990 / 2049,2100", {"column": 2}, [2050, 1990, 2100]),
        ("Jan,NA / Feb,6 / Mar,2", {}, [None, 6, 2]),
        ("v,flag / null,lost / 6, / 2,", {}, [None, 6, 2]),
        ("v,id / ,a / 6,a / 7,a", {}, [None, 6, 7]),
        ("month,v / Jan, / Feb,6 / Mar,2", {"header": 1}, [None, 6, 2]),
        ("v / 1 / 3 / 2 / 6", {"footer": 0}, [1, 3, 2, 6]),
        ("Jahr;v / 2023;5 / 2022;1 / 2021;9", {"column": "v", "time_column": 1}, [9, 1, 5]),
        ("Land,2023,2022,2021 / a,1,5,3", {"header": 1}, [3, 5, 1]),
        ("id,2024-02-01,2024-01-31 / a,1,5", {"header": 1}, [5, 1]),
        ("id,lat,d1,d2,d3 / a,50.1,1,5,3", {"column": "3-", "layout": "series"}, [1, 5, 3]),
        ("at,v / 2024-01-01T10:00-05:00,1 / 2024-01-01T11:00+00:00,5", {}, [5, 1]),
    ],
)
def test_what_an_option_gives(read, text, options, expected):
    assert list(contents(read(lines(text), **options)).values()) == [expected]


def test_the_units_of_several_header_lines(read):
    assert read(TOA5.format(*[""] * 5), column="AirT")[0].units == ("Deg C",)
    assert read(lines(STOCK), column="Close")[0].units is None


def test_a_column_of_dictionaries_is_left_out():
    for times in ({}, {"at": NIGHT}):
        assert contents(gpusdtw.read(pd.DataFrame({"v": PM, "notes": [{}] * 3} | times))) == {0: PM}


def test_a_frame_takes_the_same_options():
    frame = pd.DataFrame({("Close", "A"): np.float32([1, -999.9, 3, 4]), ("Low", "A"): 0})
    found = gpusdtw.read(frame, column="Close", missing=-999.9, footer=1)
    assert contents(found) == {0: [1, None, 3]}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("hour,kwh / 0,1 / 1,3 / 2,2 / Total,6", {}, "line 5: 'Total'.*--footer"),
        ("hour,kwh / 0,1 / 1,3 / 2,2 / Total,6", {"column": "kwh"}, "line 5: 'Total'.*--footer"),
        ("n,kwh / 0,1 / 1,3 / 2,2 / Yhteensä,6", {"column": "kwh"}, "line 5: 'Yhteensä'.*--footer"),
        ("n,kwh / 0,1 / 1,3 / 2,2 / ,6", {"column": "kwh"}, "line 5: .*--footer"),
        ("month,kwh / Jan,1 / Feb,3 / TOTAL:,4 / Mar,2", {}, "line 4: 'TOTAL:'.*--footer"),
        ("h,kwh / 23,1 / 0,3 / 1,2 / Somme,6", {"column": "kwh"}, "line 5: 'Somme'.*--footer"),
        ("day,kwh / Mon,1 / Tue,3 / Total (kWh),4", {}, "line 4: .*--footer"),
        ("day,kwh / Mon,1 / Week total,1 / Tue,3", {}, "line 3: .*--footer"),
        ("day,kwh / Mon,1 / Tue,3 / Wed,2 / Yhteensä,6", {}, "line 5: .*--footer"),
        ("0.1 / 0.2 / NA / 0.4 / 0.7", {}, "line 5: .*--footer"),
        ("id,Jan,Feb,Total / a,1,2,3", {}, "'Total' is named unlike.*--column"),
        ("id,d1,d2,d3,y / a,1,5,3,0", {}, "'y' is named unlike.*--label-column"),
        ("Land,2021,2022 / a,1,5", {}, "line 1: .*--header"),
        ("Land,2020,2010,2005 / a,1,5,3", {}, "line 1: .*--header"),
        ("month,v / Jan, / Feb,6 / Mar,2", {}, "line 2: .*gaps.*--header"),
        ("month,v / Jan,#DIV/0! / Feb,6 / Mar,2", {}, "line 2: .*damaged.*--header"),
        ("month,v,flag / Jan,NA, / Feb,,lost / Mar,2,", {}, "line 3: .*gaps.*--header"),
        ("id,v / a,ERR / a,6 / a,7", {}, "line 2: 'ERR' is not a number"),
        ("id,t,v / a,1,5 / a,2,6 / note / a,3, / a,4,", {}, "line 4: it has 1 cells"),
        ("id,t,v / a,1,5 / b,x,y / a,3, / a,4,7", {}, "line 3: 'y' is not a number"),
        ("id,a,b,c / x,1,1,1 / ,1.5,2,3 / y,3,4,5", {}, "line 3: the key is missing"),
        ("id,a,b,c / ,1.5,2,3 / y,3,4,5", {}, "line 2: the key is missing"),
        ("t,v / 1,1,5 / 2,2,5", {"column": "v"}, "line 2: .*decimal commas"),
        ("t;v / " + "1;9 / " * 1010 + "2;1.020", {}, "line 1012: .*--decimal"),
        ("Jahr;v / 2023;5 / 2022;1 / 2021;9", {"column": "v"}, "'Jahr' falls.*--time-column"),
        ("d,t,half,v / 2024-01-01,1:00,PM,5", {}, "AM or PM.*%I"),
        ("t,v / 1:00 PM,5", {"time_format": "%H:%M %p"}, "AM or PM.*%I"),
        ("t,v / 2024-01-01 10:00-11:00,5 / 2024-01-01 11:00-12:00,6", {}, "'t' looks like times"),
        ("site,sensor,v / a,x,1 / a,x,2 / b,x,3 / b,x,4", {}, "line 4: column 'site'"),
        ("deviceId,t,v / a,1,5 / b,2,6 / a,3,7", {}, "line 3: column 'deviceId'.*--key-column"),
        ("t,City,v / 1,Oslo,5 / 2,Rome,6 / 3,Oslo,7", {}, "line 3: column 'City'.*--key-column"),
        ("site,sensor,v / 1,x,1 / 1,x,2 / 2,x,3 / 2,x,4", {"column": "v"}, "line 4: column 'site'"),
        ("x,v / Jan-24,5 / Dec-23,3", {}, "'x' looks like times"),
        ("x,v / 10 Jan,5 / 9 Jan,3", {}, "'x' looks like times"),
        ("id,kwh / a,1 / a,3 / Sum,4", {}, "line 4: 'Sum'.*--footer"),
        ("1 / 2 /  / 3 / 4", {}, "line 3: .*--empty-lines"),
        ("v / 1.5 / \t / 3", {}, "line 3: .*--empty-lines"),
        ("a,b / 1,2 / , / 3,4", {"column": "1-"}, "line 3: .*--empty-lines"),
        ("t,v / 1,5 / 2,? / 3,6", {}, r"line 3: '\?'.*--missing"),
        ("when,v / 2024-W02,5 / 2024-W01,6", {}, "'when' looks like times.*--time-format"),
        ("n,jour,v / 1,11 janv. 2024,5 / 2,10 janv. 2024,6", {}, "'jour' looks like times"),
        ("date,time,v / 20240131,900,5 / 20240131,930,6", {"column": "v"}, "--time-column"),
        ("date,hour,v / 2024-01-31,100,5 / 2024-01-31,200,6", {}, "line 2: .*--time-format"),
        ("year,week,v / 2024,1,5 / 2024,2,6", {"column": "v"}, "line 3: .*--time-column"),
        ("date,v / 45300,5 / 45301,6", {}, "--time-format spreadsheet"),
        ("time,v / 23:59:59,5 / 00:00:00,6", {}, "line 3: .*goes back.*--layout"),
        ("2024-01-01,5 / 2024-01-02,6 / now,7", {}, "line 3: 'now' is not a time"),
        (
            "2024-03-10 01:30,5 / 2024-03-10 02:30,6",
            {"time_zone": "America/New_York"},
            "line 2: .*never showed",
        ),
        ("2024-03-10,5", {"time_zone": "Mars"}, "unknown time zone"),
        ("t,v,unit / 1,5,mV / 2,6,mV / 3,0.007,V", {}, "line 4: .*units: mV and V"),
        ("id,v / a,1 / a,2 / b, / b,NA", {}, "'b' has no sample.*--empty-series"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_cannot_be_sure_is_refused(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(lines(text), **options)


def test_the_summary_shows_a_first_line_that_may_be_a_count(read):
    read("7008\n995\n996\n997\n")
    assert read.notes[0].endswith("first samples: 7008, 995, 996")


def test_series_from_anywhere_are_checked():
    with pytest.raises(InputError, match="--repeated-times"):
        list(gpusdtw.read(Series(1, [1, 2], times=np.array([5, 5]))))
    dead = Series(1, [[1, 2], [None, None]], channels=["a", "b"])
    with pytest.warns(Notice, match=r"channel 'b' .*weights => '\{1,0\}'"):
        list(gpusdtw.read(dead))
    (one,) = gpusdtw.read(Series(1, [1], started_at=NIGHT[0]), time_zone="+05:30")
    assert one.started_at.astimezone(UTC).time() == time(17, 30)
