\set ON_ERROR_STOP on
\set QUIET on
\pset footer off

\echo 'Loading 60 signals of 100,000 samples into three shards...'
INSERT INTO signals SELECT id, series_cbf(100000, id) FROM generate_series(1, 60) AS id;

\set ECHO queries
SELECT tableoid::regclass AS shard, count(*) AS signals FROM signals GROUP BY 1 ORDER BY 1;
SELECT * FROM sdtw_search((SELECT samples[5001:5256] FROM signals WHERE id = 17), 'signals', k => 3);
SELECT readers, rows, samples FROM gpusdtw_last_search();
