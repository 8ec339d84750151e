-- Small inputs that DTW tools are known to get wrong. Each has its right answer beside it.
CREATE FUNCTION pg_temp.found(
    query float8[], series float8[], k integer DEFAULT NULL, normalization text DEFAULT 'none',
    metric text DEFAULT 'euclidean', max_distance float8 DEFAULT NULL, penalty float8 DEFAULT 0,
    radius integer DEFAULT NULL, width integer DEFAULT NULL)
    RETURNS text LANGUAGE sql
RETURN (
    SELECT string_agg(format('%s @ %s-%s', round(distance::numeric, 5)::float8, start_pos, end_pos), ', ')
    FROM sdtw_match(query, series, k, normalization, metric, max_distance, NULL, penalty, radius, width));

SELECT what, found, found IS NOT DISTINCT FROM expected AS ok
FROM (VALUES
    ('an earlier gap', pg_temp.found('{1,2,3}', '{9,NaN,9,1,2,3,9}'), '0 @ 4-6'),
    ('no match crosses NULL', pg_temp.found('{1,2,3}', '{1,2,NULL,3}'), '1 @ 1-2'),
    ('nor infinity', pg_temp.found('{1,2,3}', '{1,2,-Infinity,3}'), '1 @ 1-2'),
    ('a longer query', pg_temp.found('{1,2,3,4,5}', '{2,3}'), '2.44949 @ 1-2'),
    ('manhattan', pg_temp.found('{1,2,3,4,5}', '{2,3}', metric => 'Manhattan'), '4 @ 1-2'),
    ('the shortest of equals', pg_temp.found('{1,2,3}', '{9,1,1,2,3,3,9,1,2,3}', 2), '0 @ 3-5, 0 @ 8-10'),
    ('no shared sample', pg_temp.found('{0,5,0}', '{0,5,0,5,0,9,0,4,0}', 3), '0 @ 1-3, 1 @ 7-9, 5 @ 4-5'),
    ('max_distance is inclusive', pg_temp.found('{0,5,0}', '{0,5,0,5,0,9,0,4,0}', max_distance => 1), '0 @ 1-3, 1 @ 7-9'),
    ('and exact', pg_temp.found('{0,5,0}', '{0,5,0,5,0,9,0,4,0}', max_distance => 0.9999999999), '0 @ 1-3'),
    ('penalty', pg_temp.found('{0,5,0}', '{0,5,5,5,5,5,0}', penalty => 0.1), '0.2 @ 1-7'),
    ('a later start', pg_temp.found('{1,2,0}', '{2,2,2,0}'), '1 @ 2-4'),
    ('constants', pg_temp.found('{0.1,0.1,0.1}', '{7,7,7,7}', NULL, 'zscore'), '0 @ 1-1'),
    ('a large offset', pg_temp.found('{1,2,4,3}', '{1000001,1000002,1000004,1000003}', NULL, NULL), '0 @ 1-4'),
    ('huge values, z-scored', pg_temp.found('{1,2,3}', '{-3e38,0,3e38}', NULL, 'zscore'), '0 @ 1-3'),
    ('no window fits', pg_temp.found('{1,2,3,4,5}', '{2,3}', NULL, 'window'), NULL),
    ('a tiny window', pg_temp.found('{1e-9,2e-9,4e-9,3e-9}', '{7e-9,3e-9,9e-9,1e-9,2e-9,4e-9,3e-9,8e-9}', NULL, 'window'), '0 @ 4-7'),
    ('a constant window', pg_temp.found('{2,2,2,2}', '{5,5,5,5,6}', NULL, 'window', radius => 0), '0 @ 1-4'),
    ('windows of any scale', pg_temp.found('{1,2}', '{5,9,NULL,1,1,-3e38,3e38}', 3, 'window'), '0 @ 1-2, 0 @ 6-7, 1.41421 @ 4-5'),
    ('a long window of extremes', pg_temp.found(3e38 || array_fill(-3e38, '{15}'), 3e38 || array_fill(-3e38, '{15}'), NULL, 'window'), '0 @ 1-16'),
    ('no band', pg_temp.found('{0,1,0,0}', '{0,0,1,0}', NULL, 'window', radius => 0), '3.26599 @ 1-4'),
    ('a band', pg_temp.found('{0,1,0,0}', '{0,0,1,0}', NULL, 'window', radius => 1), '0 @ 1-4'),
    ('sliding', pg_temp.found('{1,2,1}', '{900,800,700,800,10}', NULL, 'sliding', width => 2), '0 @ 3-5'),
    ('one path for all channels', pg_temp.found('{{1,2},{5,6}}', '{{1,2,1,2},{6,5,5,7}}'), '1 @ 3-4'),
    ('a gap in one channel', pg_temp.found('{{1,2},{5,6}}', '{{1,2,2},{5,NaN,6}}'), '1.41421 @ 1-1'),
    ('channels are scaled alone', pg_temp.found('{{1,2},{6,5}}', '{{10,30},{0.2,0.1}}', NULL, 'zscore'), '0 @ 1-2'),
    ('one channel is one dimension', pg_temp.found('{{1,2}}', '{3,1,2}'), '0 @ 2-3'),
    ('other lower bounds', pg_temp.found('[0:1]={1,2}', '[-5:-3]={9,1,2}'), '0 @ 2-3'),
    ('k = 0', pg_temp.found('{1}', '{1}', 0), NULL),
    ('an empty series', pg_temp.found('{1}', '{}'), NULL),
    ('all gaps', pg_temp.found('{1}', '{NULL,NaN}', NULL, 'zscore'), NULL),
    ('a NULL series', pg_temp.found('{1}', NULL), NULL),
    ('a NULL query', pg_temp.found(NULL, '{1}'), NULL)
) AS cases (what, found, expected);

-- Every numeric array is an argument and a column, with or without NULLs.
CREATE TABLE typed (
    a real[], b float8[], c smallint[], d integer[], e bigint[], f numeric[], g timeseries);
INSERT INTO typed
    SELECT v, v, v, v, v, v, v FROM (VALUES ('{7,NULL,1,2,4,NULL,NULL,NULL,1,2,3}'::int[])) AS t (v);
SELECT column_name, m.*
FROM unnest('{a,b,c,d,e,f,g}'::name[]) AS column_name,
     sdtw_search(ARRAY[1, 2, 3], 'typed', 2, column_name, 'c', 'none') AS m;
SELECT m.* FROM typed, sdtw_match(a[9:], f, normalization => 'none') AS m;

-- A real[] column is not cast.
EXPLAIN (VERBOSE, COSTS OFF) SELECT series_znorm(a), series_znorm(g) FROM typed;
DROP TABLE typed;

SELECT series_znorm(v) FROM (VALUES
    ('{1,NULL,3,Infinity}'::float8[]), ('{0.1,0.1,0.1}'), ('{1000001,1000003}'), ('{}'), (NULL)) AS t (v);

-- The generator is seeded, and its shapes rise, fall or stay level over their middle.
SELECT series_cbf(50, 1) = series_cbf(50, 1) AS same, series_cbf(50, 1) = series_cbf(50, 2) AS other;
SELECT shape, round(avg(v) FILTER (WHERE i BETWEEN 340 AND 360) - avg(v) FILTER (WHERE i BETWEEN 250 AND 270)) AS rise
FROM unnest('{cylinder,bell,funnel}'::text[]) AS shape, generate_series(1, 200) AS seed,
     unnest(series_cbf(1000, seed, shape)::numeric[]) WITH ORDINALITY AS s (v, i)
GROUP BY shape ORDER BY shape;

-- Limited warping
SELECT query, series, warping,
       concat(round(distance::numeric, 5)::float8, ' @ ' || start_pos || '-' || end_pos) = expected AS ok
FROM (VALUES
    ('{0,5,0}', '{0,5,5,5,5,5,5,0,9,0,4,0}', '0 @ 1-8', '1 @ 10-12'),
    ('{4,6,4,6}', '{5,0,3,8,9}', '2 @ 1-1', '4.79583 @ 1-4'),
    ('{1,1,5,5}', '{1,5}', '0 @ 1-2', '0 @ 1-2'),
    ('{1,1,1,5,5}', '{1,5}', '0 @ 1-2', '')
) AS cases (query, series, free, limited)
CROSS JOIN LATERAL (VALUES ('free', free), ('Limited', limited)) AS modes (warping, expected)
LEFT JOIN sdtw_match(query::real[], series::real[], normalization => 'none', warping => warping) ON true;
