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

-- Range
SELECT pg_temp.failure($$sdtw_match('{3e19,0}', '{0,0}', normalization => 'none')$$);
SELECT pg_temp.failure($$sdtw_match('{1e-13,0}', '{0,0}', normalization => 'none')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', normalization => 'none')$$);
SELECT pg_temp.failure($$sdtw_match('{1}', '{1e300}')$$);
SELECT pg_temp.failure($$sdtw_match('{1}', '{1e300}'::numeric[] || random()::numeric)$$);
SELECT pg_temp.failure($$sdtw_match('{1}', '{1}', penalty => 'Infinity')$$);

-- Options
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', -1)$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', per_row => -1)$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', max_distance => 'NaN')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', penalty => -1)$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', metric => 'cosine')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', normalization => 'z')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', radius => 3)$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', width => 3)$$);
SELECT pg_temp.failure($$series_cbf(-1, 1)$$);

-- Sources
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', series_column => 'Samples')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', key_column => 'ctid')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one', series_column => 'id')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'two')$$);
SELECT pg_temp.failure($$sdtw_search_batch('two', 'one')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'two', 1, 'a', 'label')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'scalars')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 'one_pkey')$$);
SELECT pg_temp.failure($$sdtw_search('{1}', 0)$$);

-- The aggregates
SELECT pg_temp.failure($$sdtw_agg(samples, id, '{1}') FROM one$$);
SELECT pg_temp.failure($$sdtw_agg(id, samples, ARRAY[id]) FROM one$$);
SELECT pg_temp.failure($$sdtw_agg(id, samples, '{1}', '[]') FROM one$$);
SELECT pg_temp.failure($$sdtw_agg(id, samples, '{1}', '{"top": 1}') FROM one$$);
SELECT pg_temp.failure($$sdtw_agg(id, samples, '{1}', '{"k": "1"}') FROM one$$);
SELECT pg_temp.failure($$sdtw_agg(id, samples, '{1}', '{"k": 1.5}') FROM one$$);
SELECT pg_temp.failure($$gpusdtw_scan(id, samples, '\x00', 0, 1) FROM one$$);

DROP TABLE one, two, scalars;
