\set ON_ERROR_STOP on
\set QUIET on
\pset footer off
CREATE EXTENSION gpusdtw;

\echo 'Generating 200 signals of 100,000 samples, and planting a chirp at three speeds...'
CREATE TABLE signals (id integer PRIMARY KEY, samples timeseries);
ALTER TABLE signals ALTER samples SET STORAGE EXTERNAL;
INSERT INTO signals SELECT id, series_cbf(100000, id) FROM generate_series(1, 200) AS id;

CREATE FUNCTION chirp(length integer) RETURNS real[] LANGUAGE sql IMMUTABLE
    RETURN ARRAY(SELECT 4 * sin(40 * (i::real / length) ^ 2) FROM generate_series(1, length) AS i);
CREATE TABLE planted (id, start_pos, end_pos) AS
    VALUES (17, 5001, 5256), (42, 70001, 70400), (150, 31001, 31200);
UPDATE signals SET samples[start_pos:end_pos] = chirp(end_pos - start_pos + 1)
    FROM planted WHERE planted.id = signals.id;

\set ECHO queries
TABLE planted;
SELECT device, name, usable, problem FROM gpusdtw_devices;
\set ECHO none
SELECT clock_timestamp() AS began \gset
\set ECHO queries
SELECT * FROM sdtw_search(chirp(256), 'signals', k => 5, normalization => 'none');
\set ECHO none
SELECT device, device_name, samples, round(1000 * seconds) AS ms,
       round(cells::numeric / seconds / 1e9, 1) AS "billion cells a second"
FROM gpusdtw_last_search(), extract(epoch FROM clock_timestamp() - :'began') AS seconds;
