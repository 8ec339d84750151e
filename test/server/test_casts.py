"""The planner drops a cast to float8[], and runs every other."""

import pytest

from bench.tables import one_row

CALLS = [
    "(SELECT distance FROM sdtw_match('{{0,1,2}}', {}, 1, 'none'))",
    "dtw_distance('{{0,1,2}}', {})",
    "{} <~~> '{{0,1,2}}'",
    "series_smooth({}, 1)",
    "series_znorm({})",
]


@pytest.fixture
def db(cpu):
    cpu.execute("CREATE TEMP TABLE t AS SELECT '{0.44,1.4,2.4,0.4}'::float8[] AS s")
    return cpu


def test_a_search_sees_the_users_cast(db):
    found = one_row(db, "SELECT m.* FROM t, sdtw_match('{0,1,2}', s::int[], 1, 'none') AS m")
    assert found == (0, 1, 3)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("cast", "values"),
    [
        ("smallint[]", "{0,1,2,0}"),
        ("integer[]", "{0,1,2,0}"),
        ("bigint[]::float8[]", "{0,1,2,0}"),
        ("integer[]::real[]::numeric[]", "{0,1,2,0}"),
        ("numeric(3,1)[]", "{0.4,1.4,2.4,0.4}"),
    ],
)
def test_a_cast_gives_the_result_of_its_values(db, call, cast, values):
    found = one_row(db, f"SELECT {call.format(f's::{cast}')} FROM t")
    assert found == one_row(db, "SELECT " + call.format(f"'{values}'::float8[]"))


def test_an_index_holds_the_result_of_the_cast(db):
    db.execute("CREATE INDEX by_distance ON t (dtw_distance(s::int[], '{0,1,2,0}'))")
    db.execute("INSERT INTO t VALUES ('{0.1,0.9,2.2,0}'), ('{5}'); SET enable_seqscan = off")
    lookup = "SELECT count(*) FROM t WHERE dtw_distance(s::int[], '{0,1,2,0}') = 0"
    assert "by_distance" in str(db.execute(f"EXPLAIN {lookup}").fetchall())
    assert one_row(db, lookup) == (2,)


@pytest.mark.parametrize("argument", ["s::int[]", "s::int[]::float8[]"])
def test_the_cast_to_float8_is_not_run(db, argument):
    plan = one_row(db, f"EXPLAIN (VERBOSE, FORMAT JSON) SELECT series_znorm({argument}) FROM t")
    assert plan[0][0]["Plan"]["Output"] == ["series_znorm((s)::integer[])"]
