"""The code above a source sees only pieces, so it finds the same in every layout."""

import pytest


@pytest.fixture
def tables(db):
    db.execute("""
        CREATE TEMP TABLE arrays AS SELECT id, series_cbf(60 + id, id) AS samples FROM generate_series(1, 8) id;
        CREATE TEMP TABLE queries AS SELECT id, series_cbf(9 + id, 100 + id) AS samples FROM generate_series(1, 3) id;
        CREATE TEMP TABLE readings AS
        SELECT id, at, value FROM arrays, unnest(samples) WITH ORDINALITY AS r (value, at) ORDER BY value
    """)


@pytest.mark.usefixtures("tables")
@pytest.mark.parametrize("normalization", ["none", "zscore", "sliding", "window", "shape"])
def test_a_batch_reads_readings_once_it_is_told_their_columns(db, normalization):
    """Arguments are read by name, so a declaration is all that a function needs."""
    db.execute("""
        CREATE FUNCTION pg_temp.batch(queries regclass, source regclass, k integer, normalization text, value_column name, time_column name)
        RETURNS TABLE (query_key text, key text, distance float8, start_pos integer, end_pos integer)
        AS 'gpusdtw', 'sdtw_search_batch' LANGUAGE C STABLE
    """)
    of_arrays = "SELECT * FROM sdtw_search_batch('queries', 'arrays', k => 4, normalization => %s)"
    of_readings = "SELECT * FROM pg_temp.batch('queries', 'readings', 4, %s, 'value', 'at')"
    expected = db.execute(of_arrays, (normalization,)).fetchall()
    assert len(expected) == 12
    assert db.execute(of_readings, (normalization,)).fetchall() == expected


@pytest.mark.parametrize("uses_index", [True, False])
def test_a_key_of_domains_with_collations_is_known_again(db, uses_index):
    db.execute(f"""
        CREATE DOMAIN pg_temp.site AS text COLLATE "POSIX" CHECK (VALUE <> 'z');
        CREATE TEMP TABLE readings (site pg_temp.site, unit varchar(3) COLLATE "C", at integer, value real, PRIMARY KEY (site, unit, at));
        CREATE TEMP TABLE progress (key text PRIMARY KEY, done_at text);
        INSERT INTO readings SELECT site, unit, at, value
        FROM unnest('{{a,b}}'::text[]) site, unnest('{{x,y}}'::text[]) unit, unnest('{{9,0,5,0,9}}'::real[]) WITH ORDINALITY AS r (value, at);
        SET enable_indexscan = {uses_index}
    """)
    watch = "SELECT key, start_at, end_at FROM sdtw_watch('{0,5,0}', 'readings', 'value', 'at', 'progress', 0, 'none', flush => true, keys => %s)"
    chosen = ["(b,x)", "(z,x)", "(a,y)", "(b,x)"]
    assert db.execute(watch, (chosen,)).fetchall() == [("(a,y)", "2", "4"), ("(b,x)", "2", "4")]
    assert db.execute(watch, (None,)).fetchall() == [("(a,x)", "2", "4"), ("(b,y)", "2", "4")]
