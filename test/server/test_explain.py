"""What EXPLAIN shows of a search, its estimates, and the NOTICE for a default k that cuts."""

import pytest
from plans import BATCHED, FUNCTION, find_node, outcome, plain_outcome, plan_nodes

from bench.tables import last_search

# In both tables, row n is at the distance n from the peak.
SEARCH = "sdtw_search('{0,50,0}', 'hills', normalization => 'none')"
WHOLE = "dtw_search('{0,50,0}', 'hills')"
BATCH = "dtw_search_batch('two_hills', 'hills')"
SAMPLES = "sdtw_search_samples('{0,50,0}', 'hill_samples', 'value', 'at', normalization => 'none')"
MATCH = "hills, sdtw_match('{0,50,0}', samples, normalization => 'none')"


@pytest.fixture(scope="module", autouse=True)
def tables(cluster):
    with cluster.connect() as db:
        db.execute("""
            CREATE TABLE hills (id integer PRIMARY KEY, samples real[]);
            INSERT INTO hills SELECT n, ARRAY[0, 50 + n, 0] FROM generate_series(0, 29) n;
            CREATE TABLE two_hills AS SELECT * FROM hills WHERE id < 2;
            CREATE VIEW hill_samples AS
                SELECT id, at, value FROM hills, unnest(samples) WITH ORDINALITY AS s (value, at);
            ANALYZE hills, two_hills
        """)


@pytest.mark.parametrize(
    ("name", "function", "source"),
    [(FUNCTION, "sdtw_search", SEARCH), (BATCHED, "sdtw_match", MATCH)],
)
def test_explain(db, device, name, function, source):
    statement = f"SELECT * FROM {source} ORDER BY distance, end_pos LIMIT 2 OFFSET 1"
    node = find_node(db, statement, name)
    assert (node["Function"], node["Bound"]) == (function, ["nearest 2 + 1 with ties"])
    assert "normalization => 'none'" in node["Options"]
    assert "Device" not in node

    node = find_node(db, statement, name, "ANALYZE,")
    assert node["Device"] == f"{device} ({last_search(db)['device_name']})"
    counts = ["Readers", "Rows Searched", "Samples Searched", "Computed Share", "Cache Hits"]
    assert [node[count] for count in counts] == [1, 30, 90, 1, 0]
    assert node["Kernel Time"] == pytest.approx(last_search(db)["kernel_ms"], abs=1e-3)
    assert "Read Time" not in find_node(db, statement, name, "ANALYZE, TIMING off,")


@pytest.mark.parametrize(
    ("call", "rows"),
    [
        ("sdtw_search('{1}', 'hills')", 10),
        ("sdtw_search('{1}', 'hills', 500)", 500),
        ("sdtw_search('{1}', 'hills', per_row => 2)", 60),
        ("sdtw_search('{1}', 'hills', 7, max_distance => 1)", 7),
        ("dtw_search('{1}', 'hills', 3)", 3),
        ("sdtw_search_samples('{1}', 'hill_samples', 'value', 'at', k => 25)", 25),
        ("sdtw_match('{1}', '{1}', 4)", 4),
        ("sdtw_search_batch('two_hills', 'hills', 4)", 8),
        ("dtw_search_batch('two_hills', 'hills')", 2),
        ("sdtw_label('two_hills', 'hills', 4)", 4),
        ("sdtw_search('{1}', 'hills') WHERE key > '1' LIMIT 50", 50),
        ("dtw_kmeans('hills', 3)", 3),
    ],
)
def test_estimates_follow_k(cluster, call, rows):
    with cluster.connect() as db:
        assert plan_nodes(db, f"SELECT * FROM {call}")[0]["Plan Rows"] == rows


@pytest.mark.parametrize(
    ("rest", "hint"),
    [
        (f"{SEARCH} ORDER BY key LIMIT 50", "k => 50"),
        (f"{SEARCH} WHERE key <> '1' ORDER BY distance DESC LIMIT 5 OFFSET 10", "k => 15"),
        (f"{SEARCH} OFFSET 10", "larger k"),
        (
            f"{SEARCH} JOIN hills ON id = key::integer ORDER BY distance LIMIT (SELECT 11)",
            "k => 11",
        ),
        (f"(SELECT * FROM {SEARCH}) s WHERE distance < 20", "max_distance => 20"),
        (f"(SELECT * FROM {SEARCH}) s WHERE key = '20'", "larger k"),
        (f"(SELECT * FROM {SEARCH} ORDER BY key) s WHERE end_pos > 3", "larger k"),
        (f"(SELECT * FROM {SEARCH} WHERE key <> '1') s WHERE key = '20'", "larger k"),
        (f"(SELECT * FROM {SEARCH} WHERE key <> '1') s JOIN hills ON key = id::text", "larger k"),
        (f"(SELECT * FROM {WHOLE} WHERE key <> '1') s LIMIT 50", "k => 50"),
        (f"(SELECT * FROM {WHOLE} ORDER BY key) s LIMIT 50", "k => 50"),
        (f"(WITH m AS MATERIALIZED (SELECT * FROM {WHOLE}) TABLE m LIMIT 50) s", "k => 50"),
        (
            f"(WITH m AS MATERIALIZED (SELECT * FROM {WHOLE}) SELECT FROM m WHERE key = '20') s",
            "larger k",
        ),
        (f"{SEARCH} JOIN hills ON distance = id", "larger k"),
        (f"{SEARCH} JOIN hills ON key = id::text AND id > 20", "larger k"),
        (f"{SAMPLES}, two_hills WHERE distance <= 9", "max_distance => 9"),
        (f"{BATCH} WHERE distance < 3", "max_distance => 3"),
        (f"{MATCH} ORDER BY distance LIMIT 50", "k => 50"),
        (f"{MATCH} WHERE distance < 2.5", "max_distance => 2.5"),
        ("sdtw_match('{1}', '{1,2,1}', normalization => 'none') LIMIT 2", "k => 2"),
        ("two_hills, dtw_search(samples, 'hills') WHERE distance < 20", "max_distance => 20"),
        (SEARCH, None),
        (f"{SEARCH} LIMIT 50", None),
        (f"{SEARCH} ORDER BY key LIMIT 10", None),
        (f"{SEARCH} WHERE distance < 20", None),
        (f"{SEARCH} LEFT JOIN hills ON key = id::text", None),
        (f"(SELECT * FROM {SEARCH}) s WHERE distance < 9", None),
        (f"(SELECT * FROM {SEARCH} WHERE key <> '1') s WHERE distance < 10", None),
        (f"(SELECT * FROM {SEARCH} LIMIT 20) s WHERE key = '7'", None),
        (f"{SEARCH} WHERE distance < 20 LIMIT 3", None),
        (f"{SEARCH} WHERE key <> '1'", None),
        (f"{BATCH} LIMIT 2", None),
        (f"{MATCH} ORDER BY distance LIMIT 20", None),
        ("dtw_search('{0,50,0}', 'hills', 10) LIMIT 50", None),
        ("dtw_search('{0,50,0}', 'two_hills') LIMIT 50", None),
    ],
)
@pytest.mark.parametrize("device", ["cpu"])
def test_a_default_k_does_not_cut_in_silence(db, notices, rest, hint):
    statement = f"SELECT * FROM {rest}"
    assert outcome(db, statement) == plain_outcome(db, statement)
    assert [(level, hint in advice) for level, _, advice in notices] == [("NOTICE", True)] * bool(
        hint
    )


@pytest.mark.parametrize(
    "statement",
    [
        f"DELETE FROM hills USING {WHOLE} WHERE id = key::integer AND distance < 20",
        f"UPDATE hills SET samples = NULL FROM {WHOLE} WHERE id = key::integer AND distance < 20",
        f"SELECT FROM hills JOIN {WHOLE} ON id = key::integer AND distance < 20 FOR UPDATE OF hills",
        f"MERGE INTO hills USING {WHOLE} m ON id = key::integer AND distance < 20 WHEN MATCHED THEN DELETE",
    ],
)
@pytest.mark.parametrize("device", ["cpu"])
def test_nor_in_a_statement_that_changes_or_locks_rows(db, notices, statement):
    with db.transaction(force_rollback=True):
        assert db.execute(statement).rowcount == 10
    assert ["max_distance => 20" in advice for _, _, advice in notices] == [True]


@pytest.mark.parametrize(
    ("rest", "bound"),
    [
        ("LIMIT 3", "nearest 3"),
        ("WHERE distance < 9 ORDER BY distance LIMIT 3", "nearest 3"),
        ("WHERE distance > 9 LIMIT 3", "none"),
        ("ORDER BY distance DESC LIMIT 3", "none"),
        ("ORDER BY key LIMIT 3", "none"),
        ("JOIN hills ON id = key::integer AND id > 20 ORDER BY distance LIMIT 3", "none"),
    ],
)
def test_a_limit_bounds_a_large_k(cpu, rest, bound):
    statement = f"SELECT * FROM dtw_search('{{0,50,0}}', 'hills', 100000) {rest}"
    assert find_node(cpu, statement, FUNCTION)["Bound"] == [bound]
    found = outcome(cpu, statement)
    assert len(found) == 3
    assert found == plain_outcome(cpu, statement)
