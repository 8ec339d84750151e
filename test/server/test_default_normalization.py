"""The one NOTICE that a connection gets for naming no normalization."""

import pytest

SEARCHES = [
    "SELECT sdtw_search('{1,2}', 'signals', 1%s)",
    "SELECT sdtw_search_batch('first_signal', 'signals'%s)",
    "SELECT sdtw_search_samples('{1,2}', 'readings', 'value', 'at'%s)",
    "SELECT count(*) FROM signals, sdtw_match('{1,2}', samples%s)",
    "SELECT sdtw_agg(id, samples, '{1,2}'%s) FROM signals",
]


@pytest.fixture(scope="module", autouse=True)
def tables(cluster):
    with cluster.connect() as db:
        db.execute("""
            CREATE SCHEMA unnamed;
            CREATE TABLE unnamed.signals AS SELECT id, ARRAY[id, 1, 2] AS samples FROM generate_series(1, 2000) id;
            CREATE VIEW unnamed.first_signal AS TABLE unnamed.signals LIMIT 1;
            CREATE VIEW unnamed.readings AS SELECT id AS at, id % 3 AS value FROM unnamed.signals
        """)
        yield
        db.execute("DROP SCHEMA unnamed CASCADE")


@pytest.fixture
def hints(cpu):
    cpu.execute("SET search_path = unnamed, public")
    received = []
    cpu.add_notice_handler(lambda notice: received.append(notice.message_hint))
    return received


@pytest.mark.parametrize("first", SEARCHES)
def test_only_the_first_search_that_names_none_gets_it(cpu, hints, first):
    named = """'{"normalization": "zscore"}'""" if "agg" in first else "normalization => 'zscore'"
    cpu.execute(first % f", {named}")
    cpu.execute("SELECT sdtw_svg('{1,2}', '{1,2}', 1, 2), dtw_search('{1,2}', 'signals')")
    assert hints == []
    cpu.execute(first % "")
    assert len(hints) == 1
    for statement in SEARCHES:
        cpu.execute(statement % "")
    (hint,) = hints
    assert all(f"'{word}'" in hint for word in ("none", "zscore", "sliding", "window"))


@pytest.mark.parametrize("statement", SEARCHES[3:])
def test_parallel_workers_do_not_repeat_it(cpu, hints, statement):
    cpu.execute("""
        SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0
    """)
    cpu.execute(statement % "")
    cpu.execute("SET parallel_leader_participation = off")
    plan = cpu.execute("EXPLAIN ANALYZE " + statement % "").fetchall()
    assert "Workers Launched" in str(plan)
    cpu.execute(SEARCHES[0] % "")
    assert len(hints) == 1


def test_it_waits_until_the_client_takes_notices(cpu, hints):
    cpu.execute("SET client_min_messages = warning")
    cpu.execute(SEARCHES[0] % "")
    cpu.execute("RESET client_min_messages")
    cpu.execute(SEARCHES[0] % "")
    assert len(hints) == 1
