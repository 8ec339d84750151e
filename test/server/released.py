"""Version 0.1.0, built from git history, and a database as one of its users might have left it.

The statements here are programs written against 0.1.0, so they never change.
"""

import psycopg
import pytest

from bench.released import VERSION, WHY_MISSING, checkout  # noqa: F401

TABLES = """
    CREATE TABLE signals (id integer PRIMARY KEY, label text, samples timeseries);
    INSERT INTO signals SELECT id, 'class ' || id % 3, series_cbf(600, id) FROM generate_series(1, 6) id;
    CREATE TABLE shapes AS
        SELECT id, series_resample(series_cbf(128, -id), 20)::timeseries AS samples FROM generate_series(1, 2) id;
    CREATE TABLE oddities (id integer, samples timeseries);
    INSERT INTO oddities VALUES (1, '{{1e-45,NULL},{NaN,-Infinity}}'), (2, '[0:1]={-0,3.4e38}'), (3, NULL);
    CREATE TABLE readings AS
        SELECT id, n, timestamp '2024-01-01' + n * interval '1 day' AS at, value
        FROM signals, unnest(samples[:60]) WITH ORDINALITY AS s (value, n) WHERE n <> 30;
    CREATE TABLE points AS SELECT id || ' ' || n AS id, ARRAY[value, id] AS point FROM readings WHERE n < 9;
    CREATE TABLE centroids AS SELECT * FROM dtw_kmeans('signals', 2, radius => 5, max_iterations => 2);
    CREATE TABLE saved AS SELECT sdtw_agg(id, samples, '{0,3,6,0}') AS matches FROM signals;

    CREATE INDEX by_distance ON signals (dtw_distance(samples[:20], '{0,1,0}', metric => 'manhattan'));
    CREATE MATERIALIZED VIEW refreshed AS SELECT * FROM sdtw_search('{0,3,6,0}', 'signals', 4);
    CREATE FUNCTION parsed_body(shape float8[]) RETURNS float8 STABLE
        RETURN (SELECT distance FROM sdtw_search(shape, 'signals', 1));
    CREATE FUNCTION text_body(shape float8[]) RETURNS float8 STABLE LANGUAGE sql
        AS $$ SELECT distance FROM sdtw_search(shape, 'signals', k => 1) $$
"""

SHAPE = "(SELECT samples FROM shapes WHERE id = 1)"
SIGNAL = "(SELECT samples FROM signals WHERE id = 1)"

# Each is stored as a view, which holds its functions by OID, and is also sent as text, which finds
# them by name. Where a function has options, one call leaves them out and one passes them all.
STATEMENTS = {
    "signals": "SELECT id, pg_typeof(samples)::text, array_send(samples) FROM signals ORDER BY id",
    "oddities": "SELECT id, array_send(samples) FROM oddities ORDER BY id",
    "centroids": "SELECT * FROM centroids ORDER BY cluster",
    "refreshed": "SELECT * FROM refreshed ORDER BY distance",
    "bodies": f"SELECT parsed_body({SHAPE}), text_body({SHAPE})",
    "index": "SELECT id FROM signals ORDER BY dtw_distance(samples[:20], '{0,1,0}', metric => 'manhattan')",
    "series_znorm": f"SELECT series_znorm({SHAPE})",
    "series_filter": f"SELECT series_filter({SHAPE}, '{{1,2,1}}')",
    "series_smooth": f"SELECT series_smooth({SHAPE}, 3)",
    "series_resample": f"SELECT series_resample({SHAPE}, 7)",
    "series_cbf": "SELECT series_cbf(32, 1) AS a, series_cbf(32, 1, 'bell') AS b",
    "series_to_bytes": f"SELECT series_to_bytes({SHAPE}) AS a, series_to_bytes({SHAPE}, 'float64') AS b",
    "series_from_bytes": "SELECT series_from_bytes('abcd') AS a, series_from_bytes('abcd', 'int16') AS b",
    "series_sparkline": f"SELECT series_sparkline({SHAPE}) AS a, series_sparkline({SHAPE}, 5) AS b",
    "series_agg": """
        SELECT series_agg(at, value, '2 days') AS a, series_agg(at AT TIME ZONE 'UTC', value, '1 day') AS b,
               series_agg(at::date, value, '1 day') AS c, series_agg(n, value, 1) AS d,
               series_agg(n::float8, value, 0.5) AS e
        FROM readings WHERE id = 1""",
    "series_agg_numeric": "SELECT series_agg(n::numeric, value, 1) FROM readings WHERE id = 1",
    "sdtw_svg": f"""
        SELECT sdtw_svg({SHAPE}, {SIGNAL}, 11, 30) AS a,
               sdtw_svg({SHAPE}, {SIGNAL}, 11, 30, 'title', 'window', 'manhattan', 0.5, 3, NULL) AS b""",
    "sdtw_search": f"""
        SELECT * FROM sdtw_search({SHAPE}, 'signals') UNION ALL
        SELECT * FROM sdtw_search({SHAPE}, 'signals', 5, 'samples', 'label', 'sliding', 'manhattan', 99, 2, 0.5, NULL, 41)""",
    "sdtw_search_batch": """
        SELECT * FROM sdtw_search_batch('shapes', 'signals') UNION ALL
        SELECT * FROM sdtw_search_batch('shapes', 'signals', 5, 'samples', 'label', 'samples', 'id', 'window', 'manhattan', 99, 2, 0.5, 3, NULL)""",
    "sdtw_match": f"""
        SELECT * FROM sdtw_match({SHAPE}, {SIGNAL}) UNION ALL
        SELECT * FROM sdtw_match({SHAPE}, {SIGNAL}, 5, 'window', 'manhattan', 99, 2, 0.5, 3, NULL)""",
    "sdtw_search_samples": f"""
        SELECT * FROM sdtw_search_samples({SHAPE}, 'readings', 'value', 'at', 'id') UNION ALL
        SELECT * FROM sdtw_search_samples({SHAPE}, 'readings', 'value', 'at', 'id', 5, 'none', 'manhattan', 99, 2, 0.5, NULL, NULL, '1 day')""",
    "sdtw_agg": f"""
        SELECT sdtw_agg(id, samples, {SHAPE}) AS a, sdtw_agg(id, samples, {SHAPE}, '{{"k": 2, "normalization": "none"}}') AS b
        FROM signals""",
    "sdtw_matches": "SELECT m.* FROM saved, sdtw_matches(matches) AS m",
    "dtw_distance": f"SELECT dtw_distance({SHAPE}, {SIGNAL}) AS a, dtw_distance({SHAPE}, {SIGNAL}, 3, 'zscore', 'manhattan', 0.5) AS b",
    "operator": f"SELECT {SHAPE} <~~> {SIGNAL} AS distance",
    "dtw_path": f"""
        SELECT * FROM dtw_path({SHAPE}, '{{0,6,0}}') UNION ALL
        SELECT * FROM dtw_path({SHAPE}, '{{0,6,0}}', 3, 'zscore', 'manhattan', 0.5)""",
    "dtw_search": f"""
        SELECT * FROM dtw_search({SHAPE}, 'signals') UNION ALL
        SELECT * FROM dtw_search({SHAPE}, 'signals', 3, 'samples', 'label', 3, 'zscore', 'manhattan', 0.5, 9999)""",
    "dtw_search_batch": """
        SELECT * FROM dtw_search_batch('shapes', 'signals') UNION ALL
        SELECT * FROM dtw_search_batch('shapes', 'signals', 3, 'samples', 'label', 'samples', 'id', 3, 'zscore', 'manhattan', 0.5, 9999)""",
    "dtw_classify": """
        SELECT * FROM dtw_classify('shapes', 'signals', 'label') UNION ALL
        SELECT * FROM dtw_classify('shapes', 'signals', 'label', 3, 'samples', 'samples', 'id', 3, 'zscore', 'manhattan', 0.5)""",
    "dtw_kmeans": """
        SELECT * FROM dtw_kmeans('shapes', 1) UNION ALL
        SELECT * FROM dtw_kmeans('signals', 2, 7, 'samples', 'label', 5, 'none', 0.5, 1, 'centroids')""",
    "dtw_average": """SELECT dtw_average(samples) AS a, dtw_average(samples, '{"radius": 2}') AS b FROM shapes""",
    "epsilon_join": """
        SELECT * FROM epsilon_join('points', 0.5) UNION ALL
        SELECT * FROM epsilon_join('points', 0.2, 'points', 'point', 'id', 'point', 'id') ORDER BY 1, 2""",
    "epsilon_counts": """
        SELECT * FROM epsilon_counts('points', 0.5) UNION ALL
        SELECT * FROM epsilon_counts('points', 0.2, 'points', 'point', 'id', 'point', 'id') ORDER BY 1, 2""",
    "gpusdtw_last_search": f"""
        SELECT device, rows, samples FROM gpusdtw_last_search()
        WHERE EXISTS (SELECT FROM sdtw_search({SHAPE}, 'signals'))""",
    "gpusdtw_devices": "SELECT DISTINCT device FROM gpusdtw_devices WHERE device = 'cpu' AND usable",
    "gpusdtw_progress": "SELECT count(*) FROM gpusdtw_progress",
}

PUBLIC_FUNCTIONS = """
    SELECT objid::regprocedure::text FROM pg_depend
    WHERE classid = 'pg_proc'::regclass AND deptype = 'e' AND obj_description(objid, 'pg_proc') NOT LIKE 'internal%'
"""

DENIED = "permission denied"


def build():
    return checkout("quick") or pytest.skip(WHY_MISSING)


def populate(db):
    """Both roles may read every table, but only `analyst` may call the documented functions."""
    db.execute(TABLES)
    for name, statement in STATEMENTS.items():
        db.execute(f"CREATE VIEW view_{name} WITH (security_invoker) AS {statement}")
    functions = ", ".join(function for (function,) in db.execute(PUBLIC_FUNCTIONS))
    db.execute(f"""
        CREATE ROLE analyst;
        CREATE ROLE guest;
        GRANT SELECT ON ALL TABLES IN SCHEMA public TO analyst, guest;
        REVOKE SELECT ON gpusdtw_progress FROM PUBLIC, guest;
        REVOKE EXECUTE ON FUNCTION {functions} FROM PUBLIC;
        GRANT EXECUTE ON FUNCTION {functions} TO analyst
    """)


def outcome(db, statement):
    """The columns and the rows. Rows are text, so that NaN equals NaN and 0 differs from -0."""
    try:
        cursor = db.execute(statement)
    except psycopg.errors.InsufficientPrivilege:
        return DENIED
    columns = [(column.name, column.type_code) for column in cursor.description]
    return columns, [repr(row) for row in cursor]


def outcomes(db):
    """What each statement gives through its view, and what it gives as text."""
    through_views = {name: outcome(db, f"TABLE view_{name}") for name in STATEMENTS}
    return through_views, {name: outcome(db, text) for name, text in STATEMENTS.items()}
