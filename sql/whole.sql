-- Inputs that other tools get wrong
SELECT round(dtw_distance('{0,1,4,2}', '{1,3,7,2,0}')::numeric, 6) AS root_of_15,
       dtw_distance('{0,1,4,2}', '{1,3,7,2,0}', metric => 'manhattan') AS seven;
SELECT dtw_distance('{0,5,0}', '{0,0,0,0,5,0}', 0), dtw_distance('{0,0,0,0,5,0}', '{0,5,0}', 0);
SELECT round(dtw_distance('{1,2,3,4,5,6}', '{6,5,4,3,2,1}', 0, 'zscore')::numeric, 5) AS root_of_24;
SELECT dtw_distance('{1,2,NaN}', '{1,2,9}') AS gap, dtw_distance('{}', '{1}') AS empty,
       dtw_distance('{1}', NULL) AS missing;
SELECT dtw_distance('{1e20}', '{NULL}') AS gap_first, '{0,1e-17}' <~~> '{0}'::real[] < 2e-17 AS tiny;
SELECT * FROM dtw_path('{1,2}', '{1,1,1,2}');
SELECT * FROM dtw_path('{1,NULL}', '{1}');

-- A row with a gap has no distance, and max_distance is inclusive.
CREATE TABLE whole (id integer PRIMARY KEY, kind text, samples real[]);
INSERT INTO whole VALUES (1, 'up', '{0,3}'), (2, 'up', '{0,0,4}'), (3, 'flat', '{1}'), (4, NULL, '{0}'),
    (5, 'flat', '{0,NULL}'), (6, 'flat', NULL), (7, 'flat', '{}');
SELECT * FROM dtw_search('{0,0}', 'whole', max_distance => 3, metric => 'manhattan');
SELECT * FROM dtw_search(NULL, 'whole');
SELECT * FROM dtw_search_batch('whole', 'whole', 2, radius => 0, metric => 'manhattan');
SELECT id, samples <~~> '{0,4}' AS distance FROM whole ORDER BY samples <~~> '{0,4}' LIMIT 2;
EXPLAIN (COSTS OFF, VERBOSE) SELECT samples <~~> '{0,4}' FROM whole;

-- A row with no label has no vote. A tie goes to the nearest, and queries of one key stay apart.
CREATE TABLE unknown (name text, samples integer[]);
INSERT INTO unknown VALUES ('a', '{0}'), ('a', '{0,5}'), (NULL, '{1}');
SELECT k, c.* FROM generate_series(1, 3) AS k, dtw_classify('unknown', 'whole', 'kind', k) AS c;
CREATE TYPE pg_temp.half AS (number integer, name text);
CREATE TEMP VIEW halves AS SELECT (id, NULL)::pg_temp.half AS label, samples FROM whole;
SELECT DISTINCT label FROM dtw_classify('unknown', 'halves', 'label') ORDER BY 1;
DROP VIEW halves;

-- Averages and clusters
SELECT dtw_average(s) FROM (VALUES ('{0,4,0,0}'::real[]), ('{0,0,6,0}'), (NULL), ('{NaN}')) AS v (s);
SELECT dtw_average(s, '{"radius": 0}') FROM (VALUES ('{{0,4},{1,1}}'::real[]), ('{{2,0},{3,3}}')) AS v (s);
SELECT dtw_average(samples) FROM whole WHERE id > 4;
CREATE TABLE levels (id, samples) AS VALUES (1, ARRAY[0]), (2, '{2}'), (3, '{10}'), (4, '{14}'), (5, NULL);
SELECT size, inertia, centroid, keys, distances FROM dtw_kmeans('levels', 2) ORDER BY centroid;

-- The second of these centroids is nearest to nothing, and starts again.
CREATE VIEW starts (centroid) AS VALUES (ARRAY[5]), ('{900}');
SELECT keys FROM dtw_kmeans('levels', 2, initial => 'starts') ORDER BY keys;

-- A run goes on from its own centroids, which are not normalized again.
CREATE TABLE saved AS SELECT * FROM dtw_kmeans('unknown', 1, normalization => 'zscore');
SELECT * FROM dtw_kmeans('unknown', 1, normalization => 'zscore', max_iterations => 0, initial => 'saved')
EXCEPT TABLE saved;
CREATE TABLE copies AS SELECT id, '{1,1,1}'::real[] FROM generate_series(1, 4) AS id;
SELECT * FROM dtw_kmeans('copies', 3);
SELECT size FROM dtw_kmeans('levels', 2147483647);
TRUNCATE copies;
SELECT * FROM dtw_kmeans('copies', 3);

DROP VIEW starts;
DROP TABLE whole, unknown, levels, copies, saved;
