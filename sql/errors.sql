-- Each error has a SQLSTATE, its cause and a way out.
CREATE FUNCTION pg_temp.failure(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    EXECUTE 'SELECT ' || statement;
    RETURN 'no error';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN concat_ws(' | ', SQLSTATE, SQLERRM, nullif(hint, ''));
END $$;
CREATE TABLE one (id integer PRIMARY KEY, samples float8[]);
INSERT INTO one VALUES (1, '{1,2}'), (2, '{1,2e14}');
CREATE TABLE two (a real[], b integer[], label text);
INSERT INTO two VALUES ('{{{1}}}', '{1}', 'cube');
CREATE TABLE scalars (value real);
\pset tuples_only on
\pset format unaligned

-- Queries
SELECT pg_temp.failure($$sdtw_search('{}', 'one')$$);
SELECT pg_temp.failure($$sdtw_search('{1,2,NaN}', 'one')$$);
SELECT pg_temp.failure($$sdtw_match('{1,NULL}', '{1}')$$);
SELECT pg_temp.failure($$sdtw_match('{-Infinity}', NULL)$$);
SELECT pg_temp.failure($$sdtw_match('{{{1}}}', '{1}')$$);
SELECT pg_temp.failure($$sdtw_match(array_fill(0, '{65537}'), '{1}')$$);
SELECT pg_temp.failure($$sdtw_match(array_fill(0, '{65536}'), '{1}')$$);
SELECT pg_temp.failure($$sdtw_match('{{1,2},{3,NULL}}', '{1}')$$);
SELECT pg_temp.failure($$sdtw_search('{{1},{2}}', 'one')$$);
SELECT pg_temp.failure($$sdtw_match(array_fill(0, '{257,2}'), '{1}')$$);

-- Range
SELECT pg_temp.failure($$sdtw_match('{1e-50,0}', '{0,0}', normalization => 'none')$$);
SELECT pg_temp.failure($$sdtw_agg(7, '{1e400}'::numeric[], '{1}')$$);
SELECT pg_temp.failure($$sdtw_agg(7, '{1e-400,Infinity,NaN}'::numeric[], '{1}')$$);
SELECT pg_temp.failure($$sdtw_match('{3e19,0}', '{0,0}', normalization => 'none')$$);
SELECT pg_temp.failure($$sdtw_match('{1e-13,0}', '{0,0}', normalization => 'none')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', normalization => 'none')$$);
SELECT pg_temp.failure($$sdtw_match('{1}', '{1e300}')$$);
SELECT pg_temp.failure($$sdtw_match('{1}', '{1e300}'::numeric[] || random()::numeric)$$);
SELECT pg_temp.failure($$sdtw_match('{1}', '{1}', penalty => 'Infinity')$$);

-- Options
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', warping => 'some')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', normalization => 'window', warping => 'limited')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', -1)$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', per_row => -1)$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', max_distance => 'NaN')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', penalty => -1)$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', metric => 'cosine')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', normalization => 'z')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', normalization => 'zscore', radius => 3)$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', warping => 'limited')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', width => 3)$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', normalization => 'sliding', width => 0)$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', normalization => 'window', radius => -1)$$);

-- Preparing
SELECT pg_temp.failure($$series_cbf(-1, 1)$$);
SELECT pg_temp.failure($$series_resample('{1}', 2000000000)$$);
SELECT pg_temp.failure($$series_filter('{1}', '{}')$$);
SELECT pg_temp.failure($$series_filter('{1}', '{1,NULL}')$$);
SELECT pg_temp.failure($$series_filter('{1e30}', '{1e30}')$$);
SELECT pg_temp.failure($$series_smooth('{1}', 0)$$);
SELECT pg_temp.failure($$series_agg(id, 1, 0) FROM one$$);
SELECT pg_temp.failure($$series_agg(id, 1, 1e-300) FROM one$$);
SELECT pg_temp.failure($$series_agg(nullif(id, 1), 1, 1) FROM one$$);
SELECT pg_temp.failure($$series_agg(current_date, 1, '1 month')$$);
SELECT pg_temp.failure($$series_from_bytes('\x000000')$$);
SELECT pg_temp.failure($$series_from_bytes('\xffffffffffffef7f', 'float64')$$);
SELECT pg_temp.failure($$series_to_bytes('{1,32768}', 'int16')$$);
SELECT pg_temp.failure($$series_to_bytes('{NULL}', 'int16')$$);
SELECT pg_temp.failure($$series_to_bytes('{1}', 'int8')$$);
SELECT pg_temp.failure($$series_sparkline('{1}', 0)$$);
SELECT pg_temp.failure($$sdtw_svg('{1}', '{1,2}', 2, 3)$$);
SELECT pg_temp.failure($$sdtw_svg('{1}', '{1,NULL}', 1, 2)$$);
SELECT pg_temp.failure($$sdtw_svg('{1,2}', '{1e38,1e38,1e38,1e38}', 1, 4, normalization => 'none')$$);
SELECT samples, pg_temp.failure(format($$sdtw_svg('{1,2,3,4,5}', series_cbf(20, 1), 1, %s, normalization => 'zscore', warping => 'limited')$$, samples))
FROM unnest('{2,3,9,10}'::integer[]) AS samples;

-- Tables of samples
CREATE TABLE readings (at date, value real, site text, note text);
INSERT INTO readings VALUES (NULL, 1, 'north', '');
SELECT pg_temp.failure($$sdtw_search_samples('{1}', 'readings', 'value', 'at')$$);
SELECT pg_temp.failure($$sdtw_search_samples('{1}', 'readings', 'at', 'value', 'site')$$);
SELECT pg_temp.failure($$sdtw_search_samples('{1}', 'readings', 'value', 'note', 'site')$$);
SELECT pg_temp.failure($$sdtw_search_samples('{1}', 'readings', NULL, 'value')$$);
SELECT pg_temp.failure($$sdtw_search_samples('{1}', 'readings', 'value', 'at', 'site')$$);
SELECT pg_temp.failure($$sdtw_search_samples('{1}', 'readings', 'value', 'at', 'site', max_gap => 'soon')$$);
SELECT pg_temp.failure($$sdtw_search_samples('{1}', 'readings', 'value', 'at', 'site', max_gap => '-1 day')$$);

-- Sources
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', series_column => 'Samples')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', key_column => 'ctid')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', series_column => 'id')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'two')$$);
SELECT pg_temp.failure($$sdtw_search_batch('two', 'one')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'two', 1, 'a', 'label')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'scalars')$$);
SELECT pg_temp.failure($$sdtw_label('scalars', 'one')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one_pkey')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 0)$$);

-- Whole series
CREATE VIEW small AS SELECT ARRAY[1, 2] AS centroid;
SELECT pg_temp.failure($$dtw_average(1)$$);
SELECT pg_temp.failure($$dtw_distance('{1}', '{{1},{2}}')$$);
SELECT pg_temp.failure($$dtw_distance('{3e19}', '{1}')$$);
SELECT pg_temp.failure($$dtw_distance('{1e-20}', '{2e-20}')$$);
SELECT pg_temp.failure($$dtw_distance('{1}', '{1}', -1)$$);
SELECT pg_temp.failure($$dtw_path('{1}', '{1}', normalization => 'window')$$);
SELECT pg_temp.failure($$dtw_search('{1,NaN}', 'one')$$);
SELECT pg_temp.failure($$dtw_search('{{1},{2}}', 'one')$$);
SELECT pg_temp.failure($$dtw_classify('one', 'one', 'kind')$$);
SELECT pg_temp.failure($$dtw_classify('one', 'one', NULL)$$);
SELECT pg_temp.failure($$dtw_kmeans('one', 0)$$);
SELECT pg_temp.failure($$dtw_kmeans('one', 1, max_iterations => -1)$$);
SELECT pg_temp.failure($$dtw_kmeans('small', 2, initial => 'small')$$);
SELECT pg_temp.failure($$dtw_average(s) FROM (VALUES ('{1}'::real[]), ('{{1},{2}}')) AS v (s)$$);
SELECT pg_temp.failure($$dtw_average(ARRAY[1], '{"metric": "manhattan"}')$$);
SELECT pg_temp.failure($$dtw_average(ARRAY[1], jsonb_build_object('radius', n)) FROM generate_series(1, 2) AS n$$);

-- Joins
SELECT pg_temp.failure($$epsilon_join('small', -1)$$);
SELECT pg_temp.failure($$epsilon_join('small', 'NaN')$$);
SELECT pg_temp.failure($$epsilon_join('small', 1, other_key_column => 'id')$$);
CREATE VIEW longer AS SELECT 7 AS id, '{1,2,3}'::real[];
SELECT pg_temp.failure($$epsilon_join('small', 0, 'longer')$$);
CREATE VIEW nested AS SELECT 7 AS id, '{{1,2}}'::real[];
SELECT pg_temp.failure($$epsilon_join('small', 0, 'nested')$$);
CREATE VIEW bare AS SELECT 7 AS id, '{}'::real[];
SELECT pg_temp.failure($$epsilon_join('small', 0, 'bare')$$);
CREATE VIEW widest AS SELECT 7 AS id, array_fill(1, '{1025}');
SELECT pg_temp.failure($$epsilon_join('small', 0, 'widest')$$);
CREATE VIEW tiny AS SELECT 7 AS id, '{1e-200,0}'::float8[];
SELECT pg_temp.failure($$epsilon_join('small', 0, 'tiny')$$);
CREATE VIEW outsized AS SELECT 7 AS id, '{1e400,0}'::numeric[];
SELECT pg_temp.failure($$epsilon_join('small', 0, 'outsized')$$);

-- The aggregates
SELECT pg_temp.failure($$sdtw_agg(samples, id, '{1}') FROM one$$);
SELECT pg_temp.failure($$sdtw_agg(id, samples, ARRAY[id]) FROM one$$);
SELECT pg_temp.failure($$sdtw_agg(id, samples, '{1}', '[]') FROM one$$);
SELECT pg_temp.failure($$sdtw_agg(id, samples, '{1}', '{"top": 1}') FROM one$$);
SELECT pg_temp.failure($$sdtw_agg(id, samples, '{1}', '{"k": "1"}') FROM one$$);
SELECT pg_temp.failure($$sdtw_agg(id, samples, '{1}', '{"k": 1.5}') FROM one$$);
SELECT pg_temp.failure($$gpusdtw_shard(id, samples, '\x00') FROM one$$);

DROP VIEW small, longer, nested, bare, widest, tiny, outsized;
DROP TABLE one, two, scalars, readings;
