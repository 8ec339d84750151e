\set ON_ERROR_STOP on
\set QUIET on
\pset footer off
CREATE EXTENSION gpusdtw;

\echo 'Generating 200 signals of 100,000 samples, and planting a chirp at three levels, sizes and timings...'
CREATE TABLE signals (id integer PRIMARY KEY, samples timeseries);
ALTER TABLE signals ALTER samples SET STORAGE EXTERNAL;
INSERT INTO signals SELECT id, series_cbf(100000, id) FROM generate_series(1, 200) AS id;

-- Its middle comes `lead` samples early.
CREATE FUNCTION chirp(level real = 0, gain real = 1, lead real = 0) RETURNS real[] LANGUAGE sql IMMUTABLE
    RETURN ARRAY(SELECT level + gain * sin(40 * ((i + lead * sin(pi() * i / 256)) / 256) ^ 2)
                 FROM generate_series(1, 256) AS i);
CREATE TABLE planted (id, start_pos, level, gain, lead) AS
    VALUES (17, 5001, 0, 4, 0), (42, 70001, 50, 10, 8), (150, 31001, -3, 0.5, -6);
UPDATE signals SET samples[start_pos:start_pos + 255] = chirp(level, gain, lead)
    FROM planted WHERE planted.id = signals.id;

\set ECHO queries
TABLE planted;
SELECT device, name, usable, problem FROM gpusdtw_devices;
\set ECHO none
SELECT clock_timestamp() AS began \gset
\set ECHO queries
SELECT * FROM sdtw_search(chirp(), 'signals', k => 5);
\set ECHO none
SELECT device, device_name, samples, round(1000 * seconds) AS ms
FROM gpusdtw_last_search(), extract(epoch FROM clock_timestamp() - :'began') AS seconds;
