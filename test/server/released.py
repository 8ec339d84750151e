"""The releases, built from git history, and a database as one of their users might have left it.

The statements here are programs written against those releases, so they never change. A comment in
one holds the changelog's step for keeping its result. Views, which the update preserves, omit it.
"""

import fcntl
import functools
import os
import subprocess
from pathlib import Path

import psycopg
import pytest

from bench.tables import PROJECT

COMMITS = {
    "0.1.0": "20c0ec2129fee3939e5e49b8bd563db3520b273b",
    "0.2.0": "1b5c14100db3d22ca0659beb135e291969bb39a7",
}
LATEST = max(COMMITS)

# The builds are kept here for later runs. Several checkouts can share the folder.
BUILDS = Path(os.environ.get("GPUSDTW_RELEASED", PROJECT / "build/released")).resolve()

# make reads this in place of the Makefile. The results do not depend on the optimizer.
MAKEFILE = """\
override NVCC =
override HIPCC =
override WERROR =
override COPT =
override EXACT_FLAGS = -O0 -g0 -ffp-contract=off -Isrc
include Makefile
"""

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
    CREATE TABLE outage AS
        SELECT n + 1000 * (n / 30) AS at, value FROM readings WHERE id = 1;
    CREATE TABLE daily AS
        SELECT (timestamp '2024-09-26' + n * interval '1 day') AT TIME ZONE 'Pacific/Auckland' AS at, value
        FROM readings WHERE id = 1 AND n < 9;
    CREATE TABLE points AS SELECT id || ' ' || n AS id, ARRAY[value, id] AS point FROM readings WHERE n < 9;
    CREATE TABLE centroids AS SELECT * FROM dtw_kmeans('signals', 2, radius => 5, max_iterations => 2);
    CREATE TABLE saved AS SELECT sdtw_agg(id, samples, '{0,3,6,0}') AS matches FROM signals;

    CREATE INDEX by_distance ON signals (dtw_distance(samples[:20], '{0,1,0}', metric => 'manhattan'));
    CREATE MATERIALIZED VIEW refreshed AS SELECT * FROM sdtw_search('{0,3,6,0}', 'signals', 4);
    CREATE FUNCTION parsed_body(shape float8[]) RETURNS float8 STABLE
        RETURN (SELECT distance FROM sdtw_search(shape, 'signals', 1));
    CREATE FUNCTION text_body(shape float8[]) RETURNS float8 STABLE LANGUAGE sql
        AS $$ SELECT distance FROM sdtw_search(shape, 'signals', 1, normalization => 'zscore') $$;

    CREATE TABLE pictured (id integer, samples real[],
        picture text GENERATED ALWAYS AS (sdtw_svg('{0,3,6,0}', samples, 1, 5)) STORED);
    INSERT INTO pictured TABLE shapes;
    CREATE INDEX by_picture ON shapes (md5(sdtw_svg('{0,3,6,0}', samples, 1, 5)));
    CREATE INDEX by_bytes ON shapes (series_to_bytes(samples));
    CREATE TABLE packed (samples real[], bytes bytea GENERATED ALWAYS AS (series_to_bytes(samples)) STORED);
    INSERT INTO packed VALUES ('{{1,2},{3,4}}');
    CREATE VIEW bare_aggregate AS SELECT sdtw_agg(id, samples, '{0,3,6,0}') FROM signals
"""

SHAPE = "(SELECT samples FROM shapes WHERE id = 1)"
SIGNAL = "(SELECT samples FROM signals WHERE id = 1)"
ZSCORE = "/*, normalization => 'zscore'*/"
TEN = "/*, k => 10*/"
NO_GAP = "/*, max_gap => 'infinity'*/"
TIMES = "start_at/*::text*/, end_at/*::text*/"
PAIR = "key, start_pos, start_at/*::text*/, other_key, other_start_pos, other_start_at/*::text*/, distance"

# Each is stored as a view, which holds its functions by OID, and is also sent as text, which finds
# them by name. Where a function has options, one call leaves them out and one passes them all.
STATEMENTS = {
    "signals": "SELECT id, pg_typeof(samples)::text, array_send(samples) FROM signals ORDER BY id",
    "oddities": "SELECT id, array_send(samples) FROM oddities ORDER BY id",
    "centroids": "SELECT * FROM centroids ORDER BY cluster",
    "refreshed": "SELECT * FROM refreshed ORDER BY distance",
    "bodies": f"SELECT parsed_body({SHAPE}), text_body({SHAPE})",
    "index": "SELECT id FROM signals ORDER BY dtw_distance(samples[:20], '{0,1,0}', metric => 'manhattan')",
    "pictured": "SELECT id, picture FROM pictured ORDER BY id",
    "null_normalization": f"SELECT * FROM sdtw_match({SHAPE}, {SIGNAL}, 3, coalesce(NULL/*, 'zscore'*/))",
    "lateral": f"SELECT id, m.* FROM signals, sdtw_match('{{0,3,6,0}}', samples{ZSCORE}) AS m ORDER BY distance LIMIT 3",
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
        SELECT sdtw_svg({SHAPE}, {SIGNAL}, 11, 30{ZSCORE}) AS a,
               sdtw_svg({SHAPE}, {SIGNAL}, 11, 30, 'title', 'window', 'manhattan', 0.5, 3, NULL) AS b""",
    "sdtw_search": f"""
        SELECT * FROM sdtw_search({SHAPE}, 'signals'{ZSCORE}) UNION ALL
        SELECT * FROM sdtw_search({SHAPE}, 'signals', 5, 'samples', 'label', 'sliding', 'manhattan', 99, 2, 0.5, NULL, 41)""",
    "sdtw_search_batch": f"""
        SELECT * FROM sdtw_search_batch('shapes', 'signals'{ZSCORE}) UNION ALL
        SELECT * FROM sdtw_search_batch('shapes', 'signals', 5, 'samples', 'label', 'samples', 'id', 'window', 'manhattan', 99, 2, 0.5, 3, NULL)""",
    "sdtw_match": f"""
        SELECT * FROM sdtw_match({SHAPE}, {SIGNAL}{ZSCORE}) UNION ALL
        SELECT * FROM sdtw_match({SHAPE}, {SIGNAL}, 5, 'window', 'manhattan', 99, 2, 0.5, 3, NULL)""",
    "sdtw_search_samples": f"""
        SELECT key, distance, start_pos, end_pos, {TIMES}
        FROM sdtw_search_samples({SHAPE}, 'readings', 'value', 'at', 'id'{ZSCORE}) UNION ALL
        SELECT key, distance, start_pos, end_pos, {TIMES}
        FROM sdtw_search_samples({SHAPE}, 'readings', 'value', 'at', 'id', 5, 'none', 'manhattan', 99, 2, 0.5, NULL, NULL, '1 day')""",
    "outage": f"""
        SELECT start_pos, end_pos, {TIMES}
        FROM sdtw_search_samples({SHAPE}, 'outage', 'value', 'at', k => 9, normalization => 'window'{NO_GAP})""",
    "sdtw_agg": f"""
        SELECT sdtw_agg(id, samples, {SHAPE}, '{{"normalization": "zscore"}}') AS a,
               sdtw_agg(id, samples, {SHAPE}, '{{"k": 2, "normalization": "none"}}') AS b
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
    "limit_without_k": f"""
        (SELECT key, distance FROM sdtw_search({SHAPE}, 'signals'{ZSCORE}{TEN}) LIMIT 50) UNION ALL
        (SELECT key, distance FROM sdtw_search({SHAPE}, 'signals', per_row => 3{ZSCORE}) LIMIT 50) UNION ALL
        SELECT key, distance FROM dtw_search('{{0,3}}', 'points'{TEN}) WHERE distance < 99 UNION ALL
        SELECT key, distance FROM sdtw_search_samples('{{0,3,0}}', 'readings', 'value', 'at', 'id'{ZSCORE}{TEN})
        WHERE key = '2'""",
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

WATCH = "sdtw_watch('{0,3,6,0}', 'readings', 'value', 'at', 'progress', 8, 'none', 'id', %s)"

TABLES_OF_0_2 = f"""
    CREATE TABLE progress (key text PRIMARY KEY, done_at text);
    CREATE TABLE outage_progress (LIKE progress INCLUDING ALL);
    CREATE TABLE alerts AS SELECT * FROM {WATCH % "until => '2024-02-05'"}
"""

STATEMENTS_OF_0_2 = {
    "made_under_0_1": "TABLE made_under_0_1",
    "series_fill": "SELECT series_fill('{1,NULL,3}') AS a, series_fill('{1,NULL,NULL,4}', 1) AS b",
    "series_trim": "SELECT series_trim('{NULL,1,NaN}')",
    "series_slice": f"SELECT series_slice({SHAPE}::real[], 2, 4)",
    "channels_to_bytes": "SELECT series_to_bytes('{{1,2},{3,4}}'/*, interleaved => false*/)",
    "channels": "SELECT series_from_bytes('abcdefgh', 'int16', 2)",
    "limited": f"SELECT * FROM sdtw_search({SHAPE}, 'signals', warping => 'limited'{ZSCORE})",
    "stepped": f"""
        SELECT key, distance, {TIMES} FROM sdtw_search_samples(
            '{{0,3,6,0}}', 'readings', 'value', 'at', 'id', step => '2 days', origin => '2024-01-02',
            keys => '{{1,2}}', since => '2024-01-05', until => '2024-02-20'{ZSCORE})""",
    "clock_change": """
        SELECT distance, start_pos FROM sdtw_search_samples(
            '{0,3,6}', 'daily', 'value', 'at', normalization => 'none', step => '1 day'/*, origin => '0'*/)""",
    "outage_on_grid": f"""
        SELECT start_pos, {TIMES} FROM sdtw_search_samples({SHAPE}, 'outage', 'value', 'at', step => '1'{ZSCORE})""",
    "outage_in_profiles": f"""
        SELECT {PAIR} FROM dtw_motifs('outage', 30, 1, 0, 'none', 1, value_column => 'value', time_column => 'at'{NO_GAP}) UNION ALL
        SELECT {PAIR} FROM dtw_discords('outage', 30, 1, NULL, 0, 'none', 1, value_column => 'value', time_column => 'at'{NO_GAP})""",
    "outage_in_watch": f"""
        SELECT {TIMES} FROM sdtw_watch(
            series_cbf(40, 1), 'outage', 'value', 'at', 'outage_progress', 99, 'window', flush => true{NO_GAP})""",
    "sdtw_watch": f"SELECT key, distance, {TIMES} FROM " + WATCH % "flush => true",
    "series_profile": f"""
        SELECT * FROM series_profile({SHAPE}, 4) UNION ALL
        SELECT * FROM series_profile({SHAPE}, 4, {SIGNAL}, 1, 'none', NULL, 0.1)""",
    "dtw_motifs": f"""
        SELECT {PAIR} FROM dtw_motifs('shapes', 6/*, exclusion => 2*/) UNION ALL
        SELECT {PAIR} FROM dtw_motifs('readings', 6, 2, 1, 'none', 3, 0.1, NULL, 'id', 'value', 'at', '1 day')""",
    "overlapping_motif": f"SELECT {PAIR} FROM dtw_motifs('shapes', 14, 9/*, exclusion => (14 + 3) / 4*/)",
    "dtw_discords": f"""
        SELECT {PAIR} FROM dtw_discords('shapes', 6/*, normalization => 'window'*/) UNION ALL
        SELECT {PAIR} FROM dtw_discords('readings', 6, 2, NULL, 1, 'none', 3, 0.1, NULL, 'id', 'value', 'at', '1 day')""",
    "gpusdtw_last_computed_share": f"""
        SELECT gpusdtw_last_computed_share()
        WHERE EXISTS (SELECT FROM sdtw_search({SHAPE}, 'signals', normalization => 'none'))""",
}

PUBLIC_FUNCTIONS = """
    SELECT objid::regprocedure::text FROM pg_depend
    WHERE classid = 'pg_proc'::regclass AND deptype = 'e' AND obj_description(objid, 'pg_proc') NOT LIKE 'internal%'
"""

DENIED = "permission denied"


@functools.cache
def build(version):
    """The folder of the release, which is built."""
    pg_config = [os.environ.get("PG_CONFIG", "pg_config"), "--version"]
    if subprocess.check_output(pg_config, text=True).split()[1] >= "19":
        pytest.skip(f"gpusdtw {version} does not compile for a PostgreSQL after 18")
    folder, commit = BUILDS / version, COMMITS[version]
    git = ["git", f"--git-dir={PROJECT / '.git'}"]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "GNUmakefile").exists():
            if not (PROJECT / ".git").exists() or subprocess.call([*git, "cat-file", "-e", commit]):
                pytest.skip(f"gpusdtw {version} is built from git history, which this copy lacks")
            archive = subprocess.check_output([*git, "archive", commit])
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
            (folder / "GNUmakefile").write_text(MAKEFILE)
        subprocess.run(["make", "-s", f"-j{os.cpu_count()}", "-C", folder], check=True)
    return folder


def statements(version):
    return STATEMENTS if version == "0.1.0" else STATEMENTS | STATEMENTS_OF_0_2


def populate(db, version):
    """Both roles may use every table, but only `analyst` may call the documented functions.

    That role owns the progress tables, so that its calls can add their columns.
    """
    db.execute(f"""
        CREATE EXTENSION gpusdtw VERSION '0.1.0';
        CREATE VIEW made_under_0_1 AS SELECT * FROM sdtw_match('{{0,3,6,0}}', series_cbf(99, 1), 2);
        ALTER EXTENSION gpusdtw UPDATE TO '{version}'
    """)
    db.execute(TABLES)
    if version != "0.1.0":
        db.execute(TABLES_OF_0_2)
    for name, statement in statements(version).items():
        db.execute(f"CREATE VIEW view_{name} WITH (security_invoker) AS {statement}")
    functions = ", ".join(function for (function,) in db.execute(PUBLIC_FUNCTIONS))
    functions += ", gpusdtw_0_1_sdtw_match" * (version != "0.1.0")
    db.execute(f"""
        CREATE ROLE analyst;
        CREATE ROLE guest;
        ALTER TABLE IF EXISTS progress OWNER TO analyst;
        ALTER TABLE IF EXISTS outage_progress OWNER TO analyst;
        GRANT ALL ON ALL TABLES IN SCHEMA public TO analyst, guest;
        REVOKE SELECT ON gpusdtw_progress FROM PUBLIC, guest;
        REVOKE EXECUTE ON FUNCTION {functions} FROM PUBLIC;
        GRANT EXECUTE ON FUNCTION {functions} TO analyst
    """)


def outcome(db, statement):
    """The columns and the rows. Rows are text, so that NaN equals NaN and 0 differs from -0."""
    try:
        with db.transaction(force_rollback=True):
            cursor = db.execute(statement)
    except psycopg.errors.InsufficientPrivilege:
        return DENIED
    columns = [(column.name, column.type_code) for column in cursor.description]
    return columns, [repr(row) for row in cursor]


def outcomes(db, version, is_updated=False):
    """What each statement gives through its view, and what it gives as text."""
    found = {}
    for name, text in statements(version).items():
        found[f"view_{name}"] = outcome(db, f"TABLE view_{name}")
        found[name] = outcome(db, text.replace("/*", "").replace("*/", "") if is_updated else text)
    return found
