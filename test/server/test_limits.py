"""At a limit a search works, and past it the error is clear, in little memory and time."""

import psycopg
import pytest
from cluster import LONG

from bench.harness import megabytes
from bench.tables import one_row

SPARE_MEGABYTES = 200


@pytest.fixture
def capped(cluster):
    with cluster.connect("cpu", statement_timeout="20s", **{"gpusdtw.max_cores": 1}) as db:
        pid = db.info.backend_pid
        with cluster.limited(pid, "as", int(megabytes(pid, "VmSize") + SPARE_MEGABYTES) << 20):
            yield db


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("sdtw_match(array_fill(1, '{5000000}'), '{1}')", "the limit is 65536"),
        ("sdtw_match('{1}', array_fill(1, '{1000000,2}'))", "the limit is 256"),
        ("series_resample('{1,2}', 2147483647)", "more than 134217727 samples"),
        ("series_resample('{{1},{2}}', 100000000)", "more than 134217727 samples"),
        ("series_cbf(2147483647, 1)", "more than 134217727 samples"),
        ("series_agg(n, 1, 1) FROM (VALUES (0), (1e18)) AS v (n)", "more than 134217727 samples"),
        ("series_agg(n, 1, 1) FROM unnest('{0,1e300}'::float8[]) n", "more than 134217727 samples"),
    ],
)
def test_past_a_limit(capped, call, message):
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match=message):
        capped.execute(f"SELECT {call}")


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        ("array_fill(1, '{65536}'), series_cbf(1000, 1), normalization => 'zscore'", 1),
        ("series_cbf(65536, 1), series_cbf(66000, 1)", 1),
        ("array_fill(1, '{256,9}'), array_fill(1, '{256,9}'), 9, 'zscore'", 9),
        ("array_fill(1, '{256,300}'), array_fill(1, '{256,600}'), 9", 2),
        ("'{1}', '{1,2,3}', 2147483647, per_row => 2147483647", 3),
        ("'{1,2}', '{1,2,3}', normalization => 'sliding', width => 2147483647", 1),
        ("'{1,2}', '{1,2,3}', normalization => 'window', radius => 2147483647", 1),
        ("series_cbf(65536, 1), series_cbf(65540, 1), normalization => 'window', radius => 50", 1),
    ],
)
def test_at_a_limit(capped, arguments, count):
    assert one_row(capped, f"SELECT count(*) FROM sdtw_match({arguments})") == (count,)


def test_whole_series_take_linear_memory(capped):
    """Even at two bits a cell, the smaller matrix would take twice the spare memory."""
    length = 120_000 if LONG else 42_000
    zeros = f"array_fill(0, '{{{length}}}')"
    assert one_row(capped, f"SELECT dtw_distance({zeros}, {zeros})") == (0,)
    diagonal = "SELECT count(*), bool_and(a_pos = b_pos)"
    walk = f"series_cbf({length}, 1)"
    assert one_row(capped, f"{diagonal} FROM dtw_path({walk}, {walk})") == (length, True)


@pytest.mark.long
def test_the_path_of_a_match_takes_linear_memory(capped):
    length = 65_536
    walk = f"series_cbf({length}, 1)"
    path = f"sdtw_path({walk}, {walk}, 1, {length}, 'zscore')"
    assert one_row(capped, f"SELECT count(*), bool_and(query_pos = pos) FROM {path}") == (
        length,
        True,
    )


def test_running_out_of_memory_is_an_error(capped):
    with pytest.raises(psycopg.errors.OutOfMemory):
        capped.execute("SELECT sdtw_match('{1}', series_resample('{1,2}', 30000000))")
    assert one_row(capped, "SELECT * FROM sdtw_match('{1,2}', '{3,4}')") == (0, 1, 2)


def test_more_matches_than_memory_spill(capped):
    """Their keys alone take 300 MB."""
    capped.execute("""
        CREATE TEMP TABLE long_keys AS
        SELECT repeat('k', 1000) || n AS id, array_fill(0::real, '{1000}') FROM generate_series(1, 300) n
    """)
    assert one_row(
        capped, "SELECT count(*) FROM sdtw_search('{1}', 'long_keys', max_distance => 1)"
    ) == (300_000,)


@pytest.mark.long
@pytest.mark.parametrize("normalization", ["zscore", "shape"])
def test_too_many_matches_are_refused_before_they_are_held(cluster, normalization):
    """To hold them would take three times the memory that the backend has."""
    match = "SELECT count(*) FROM sdtw_match('{{0}}', (SELECT series_resample('{{0}}', 67108865)), normalization => '{}', {})"
    with (
        cluster.connect("cpu", **{"gpusdtw.max_cores": 1}) as db,
        cluster.limited(db.info.backend_pid, "as", 1500 << 20),
    ):
        with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="67108864 matches"):
            db.execute(match.format(normalization, "max_distance => 1"))
        assert one_row(db, match.format(normalization, "per_row => 2")) == (2,)
