"""How to call each function.

An entry in FAMILIES joins the tests of access, cancel, clean-up, faults, backups, shards and equal bits.
Its work must grow with its tables, and its rows must come in a fixed order.
"""

import contextlib

import numpy as np
import pytest

from bench.tables import create_table, one_row

# Each reads the table {source} (id, samples), or a view of it, for the queries in {queries} (id, samples).
QUERY = "(SELECT samples FROM {queries} ORDER BY id LIMIT 1)"
LENGTH = f"least(cardinality({QUERY}), 6)"
ZSCORE = "normalization => 'zscore'"
METRICS = "time_column => 'at', value_columns => ARRAY['value', 'size']"
FAMILIES = {
    "default search": {
        "shape": f"SELECT * FROM sdtw_search({QUERY}, '{{source}}')",
        "shape batch": "SELECT * FROM sdtw_search_batch('{queries}', '{source}', 3)",
        "shape samples": f"SELECT * FROM sdtw_search_samples({QUERY}, '{{source}}_samples', 'value', 'at')",
        "shape aggregate": f"SELECT * FROM sdtw_matches((SELECT sdtw_agg(id, samples, {QUERY}) FROM {{source}}))",
        "weights": f"SELECT * FROM sdtw_search({QUERY}, '{{source}}', 10, weights => ARRAY[2.5], min_deviation => 0.1, min_similarity => -1)",
        "paths": f"SELECT key, start_pos, p.* FROM sdtw_search({QUERY}, '{{source}}', 2) JOIN {{source}} ON id = key, sdtw_path({QUERY}, samples, start_pos, end_pos) p ORDER BY 1, 2, 3, 4",
        "shape joined": f"SELECT id, m.* FROM {{source}}, sdtw_match({QUERY}, samples, 3) m ORDER BY 2, 1, 3 LIMIT 5",
    },
    "contest": {
        "sdtw_label": "SELECT * FROM sdtw_label('{queries}', '{source}', 4)",
        "scales": f"SELECT * FROM sdtw_search({QUERY}, '{{source}}', 3, min_scale => 0.8)",
    },
    "subsequence search": {
        "sdtw_search": f"SELECT * FROM sdtw_search({QUERY}, '{{source}}', {ZSCORE})",
        "sdtw_search unbounded": f"SELECT * FROM sdtw_search({QUERY}, '{{source}}', per_row => 2, {ZSCORE})",
        "sliding": f"SELECT * FROM sdtw_search({QUERY}, '{{source}}', normalization => 'sliding')",
        "limited": f"SELECT * FROM sdtw_search({QUERY}, '{{source}}', normalization => 'none', warping => 'limited')",
        "window": f"SELECT * FROM sdtw_search({QUERY}, '{{source}}', normalization => 'window')",
        "sdtw_search_samples": f"SELECT * FROM sdtw_search_samples({QUERY}, '{{source}}_samples', 'value', 'at', {ZSCORE})",
        "step": f"SELECT * FROM sdtw_search_samples({QUERY}, '{{source}}_samples', 'value', 'at', normalization => 'sliding', step => '2', since => '3')",
        "value_columns": f"SELECT * FROM sdtw_search_samples(ARRAY[{QUERY}, {QUERY}], '{{source}}_metrics', {METRICS}, {ZSCORE})",
        "gpusdtw_rows": f"SELECT * FROM sdtw_search({QUERY}, (SELECT gpusdtw_rows(r) FROM (SELECT id, samples FROM {{source}}) r), {ZSCORE})",
        "sdtw_search_batch": f"SELECT * FROM sdtw_search_batch('{{queries}}', '{{source}}', 3, {ZSCORE})",
    },
    "chunks": {
        "chunks": f"SELECT * FROM sdtw_search_samples({QUERY}, '{{source}}_chunks', 'value', 'at', rate => '1')",
    },
    "aggregate": {
        "sdtw_agg": f"SELECT * FROM sdtw_matches((SELECT sdtw_agg(id, samples, {QUERY}, jsonb_build_object('normalization', 'zscore')) FROM {{source}}))",
    },
    "pair": {
        "sdtw_match": f"SELECT id, m.* FROM {{source}}, sdtw_match({QUERY}, samples, {ZSCORE}) WITH ORDINALITY m ORDER BY 2, 1",
        "dtw_distance": f"SELECT id, samples <~~> {QUERY} FROM {{source}} ORDER BY 2, 1",
    },
    "plain SQL": {
        "joined matches": f"SELECT id, m.* FROM {{source}}, sdtw_match({QUERY}, samples, 3, {ZSCORE}) m ORDER BY 2, 1, 3 LIMIT 5",
        "nearest rows": f"SELECT id FROM {{source}} ORDER BY samples <~~> {QUERY}, id LIMIT 3",
    },
    "whole series": {
        "dtw_search": f"SELECT * FROM dtw_search({QUERY}, '{{source}}', radius => 50)",
        "dtw_search_batch": "SELECT * FROM dtw_search_batch('{queries}', '{source}', 3)",
        "dtw_classify": "SELECT * FROM dtw_classify('{queries}', '{source}', 'id', 2)",
    },
    "clustering": {
        "dtw_kmeans": "SELECT * FROM dtw_kmeans('{source}', (SELECT count(*)::integer FROM {queries}), max_iterations => 0, initial => '{queries}_centroids')",
        "dtw_average": f"SELECT dtw_average(piece) FROM (SELECT samples[:cardinality(samples) / 20] FROM {{source}} UNION ALL SELECT {QUERY}) AS pieces (piece)",
    },
    "profile": {
        "dtw_discords": f"SELECT * FROM dtw_discords('{{source}}_heads', {LENGTH}, 5, radius => 1)",
        "dtw_motifs": f"SELECT * FROM dtw_motifs('{{source}}_heads', {LENGTH}, normalization => 'none')",
        "each_series of channels": f"SELECT * FROM dtw_discords('{{source}}_channels', {LENGTH}, weights => ARRAY[2, 0.5], each_series => true)",
        "series_profile": f"SELECT * FROM series_profile((SELECT array_agg(value ORDER BY id, at) FROM {{source}}_heads, unnest(samples) WITH ORDINALITY AS s (value, at)), {LENGTH})",
    },
    "join": {
        "epsilon_join": f"SELECT * FROM epsilon_join('{{source}}_points', cardinality({QUERY}) * 1e-6) ORDER BY 1, 2",
        "epsilon_counts": "SELECT * FROM epsilon_counts('{queries}_points', 0.5, '{source}_points')",
    },
}
CALLS = {name: statement for family in FAMILIES.values() for name, statement in family.items()}

# These never use the service, so they join only the tests of access and cancel.
BACKEND_CALLS = {
    "sdtw_path": f"SELECT id, sum(query_pos * pos) FROM {{source}}, sdtw_path({QUERY}, samples, 1, cardinality(samples), 'zscore') GROUP BY id ORDER BY id",
    "gpusdtw_paths": f"SELECT key, distance FROM gpusdtw_paths({QUERY}, '{{source}}', {ZSCORE}) ORDER BY key",
    "sdtw_watch": f"SELECT * FROM sdtw_watch({QUERY}, '{{source}}_samples', 'value', 'at', 'new_progress', 3, 'window')",
    "chunk watch": f"SELECT * FROM sdtw_watch({QUERY}, '{{source}}_chunks', 'value', 'at', 'new_progress', 3, rate => '1')",
    "gpusdtw_samples": f"SELECT * FROM gpusdtw_samples('{{source}}_samples', 'value', time_column => 'at', end_pos => cardinality({QUERY}))",
    "shape watch": f"SELECT * FROM sdtw_watch({QUERY}, '{{source}}_samples', 'value', 'at', 'new_progress', 3)",
}
ALL_CALLS = CALLS | BACKEND_CALLS

# The names for a slow test: the first of each family, and in the long tests the others too.
BY_FAMILY = [
    pytest.param(name, marks=[pytest.mark.long] if place > 0 else [])
    for family in FAMILIES.values()
    for place, name in enumerate(family)
]

# For a test that is slow on the emulator.
gpu_in_long_tests = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("gpu", marks=pytest.mark.long)]
)


def call(db, name, source, queries):
    if "new_progress" in ALL_CALLS[name]:
        db.execute("""
            CREATE TEMP TABLE IF NOT EXISTS new_progress (key pg_catalog.text PRIMARY KEY, done_at pg_catalog.text);
            DELETE FROM new_progress
        """)
    return db.execute(ALL_CALLS[name].format(source=source, queries=queries)).fetchall()


def search(db, query, source, **options):
    named = "".join(f", {name} => %({name})s" for name in options)
    return db.execute(
        f"SELECT * FROM sdtw_search(%(query)s::float8[], %(source)s{named})",
        {"query": np.asarray(query, float).tolist(), "source": source, **options},
    ).fetchall()


def search_samples(db, query, source, **options):
    """For a table with the columns `value` and `at`."""
    named = "".join(f", {name} => %({name})s" for name in options)
    return db.execute(
        f"SELECT * FROM sdtw_search_samples(%(query)s::float8[], %(source)s, 'value', 'at'{named})",
        {"query": np.asarray(query, float).tolist(), "source": source, **options},
    ).fetchall()


def label(db, queries, source, **options):
    named = "".join(f", {name} => %({name})s" for name in options)
    return db.execute(
        f"SELECT * FROM sdtw_label(%(queries)s, %(source)s{named})",
        {"queries": queries, "source": source, **options},
    ).fetchall()


def watch(
    db, query, max_distance, normalization, source="readings", progress="progress", **options
):
    """For a table with the columns `value` and `at`."""
    named = "".join(f", {name} => %({name})s" for name in options)
    given = {"source": source, "progress": progress, "limit": max_distance, "mode": normalization}
    return db.execute(
        f"SELECT * FROM sdtw_watch(%(query)s::float8[], %(source)s, 'value', 'at', %(progress)s, %(limit)s, %(mode)s{named})",
        {"query": np.asarray(query, float).tolist(), **given, **options},
    ).fetchall()


@contextlib.contextmanager
def reading_by(db, is_indexed):
    """Checks that the block scans the heap of `readings` once, or never if an index should serve."""
    scans = "SELECT pg_stat_get_xact_numscans('readings'::regclass)"
    with db.transaction():
        (before,) = one_row(db, scans)
        yield
        assert one_row(db, scans) == (before + (not is_indexed),)


def near(rows):
    """Rows whose floats need agree only as closely as the manual promises."""
    return [
        tuple(pytest.approx(v, rel=1e-4, abs=1e-4) if isinstance(v, float) else v for v in row)
        for row in rows
    ]


def create_views(db, name):
    db.execute(f"""
        CREATE VIEW {name}_samples WITH (security_invoker) AS
            SELECT id, at, value FROM {name}, unnest(samples) WITH ORDINALITY AS s (value, at);
        CREATE VIEW {name}_metrics WITH (security_invoker) AS SELECT *, abs(value) AS size FROM {name}_samples;
        CREATE VIEW {name}_chunks WITH (security_invoker) AS
            SELECT id, at, samples[at + 1:at + cardinality(samples) / 3 + 1] AS value
            FROM {name}, generate_series(0, cardinality(samples), cardinality(samples) / 3 + 1) AS at;
        CREATE VIEW {name}_points WITH (security_invoker) AS
            SELECT id || ' ' || at AS id, ARRAY[value] AS point FROM {name}_samples;
        CREATE VIEW {name}_centroids WITH (security_invoker) AS SELECT samples AS centroid FROM {name};
        CREATE VIEW {name}_heads WITH (security_invoker) AS
            SELECT id, samples[:120 + cardinality(samples) / 27] FROM {name};
        CREATE VIEW {name}_channels WITH (security_invoker) AS
            SELECT id, ARRAY[samples[:n], samples[cardinality(samples) - n + 1:]] AS samples
            FROM {name}, LATERAL (SELECT 130 + cardinality(samples) / 19) AS ends (n);
        GRANT SELECT ON {name}_samples, {name}_metrics, {name}_chunks, {name}_points, {name}_centroids, {name}_heads, {name}_channels TO PUBLIC
    """)


def create_walks(db, name, count, length, seed=1, storage="external"):
    random = np.random.default_rng(seed)
    rows = [(key, random.normal(size=length).cumsum().astype(np.float32)) for key in range(count)]
    create_table(db, name, rows, storage)
    create_views(db, name)
    return rows


PEAK = [0, 50, 0]


def with_peak(length, start, height):
    """Far from PEAK everywhere but at `start`, where the distance is |height - 50|, up to 50."""
    values = np.full(length, 1000, dtype=np.float32)
    values[start - 1 : start + 2] = [0, height, 0]
    return values


def search_peaks(db, source, **options):
    return search(db, PEAK, source, normalization="none", max_distance=500, **options)
