-- A composite primary key, in the key's own order, printed the same under any settings.
CREATE TABLE readings (
    gain float8, taken timestamptz, span interval, samples real[], PRIMARY KEY (taken, gain, span));
INSERT INTO readings VALUES (0.1::float8 + 0.2, '2024-03-04 05:06:07+02', '-1 day 2 hours', '{1,2}');
SET timezone = 'Asia/Tokyo';
SET datestyle = 'SQL, DMY';
SET intervalstyle = 'sql_standard';
SET extra_float_digits = -5;
SELECT key FROM sdtw_search('{1,2}', 'readings');
SELECT current_setting('timezone') AS timezone, current_setting('datestyle') AS datestyle;

-- The join back.
CREATE TYPE reading_key AS (taken timestamptz, gain float8, span interval);
SELECT r.samples[m.start_pos:m.end_pos]
FROM sdtw_search('{1,2}', 'readings') AS m
JOIN readings AS r ON (r.taken, r.gain, r.span)::reading_key = m.key::reading_key;
DROP TYPE reading_key;
DROP TABLE readings;

-- With no primary key: the first other column, or none. NULL keys come last.
CREATE TABLE loose (dropped integer, samples real[], label text, note text);
ALTER TABLE loose DROP dropped;
INSERT INTO loose VALUES ('{1}', NULL, ''), ('{1}', 'b', ''), ('{1}', 'B', ''), ('{9,1}', 'B', '');
SELECT * FROM sdtw_search('{1}', 'loose', 4, normalization => 'none');
ALTER TABLE loose DROP note;
SELECT * FROM sdtw_search('{1}', 'loose', 1, normalization => 'none');
ALTER TABLE loose DROP label;
SELECT key IS NULL AS no_key FROM sdtw_search('{1}', 'loose', 1);
DROP TABLE loose;

-- Names and keys stay text.
CREATE SCHEMA "a""; DROP";
CREATE TABLE "a""; DROP"."t $1'" ("select" text PRIMARY KEY, "x""); --" real[]);
INSERT INTO "a""; DROP"."t $1'" VALUES ('''"); %s \', '{1,2}');
SELECT * FROM sdtw_search('{1,2}', '"a""; DROP"."t $1''"');
SELECT * FROM sdtw_search_batch('"a""; DROP"."t $1''"', '"a""; DROP"."t $1''"', per_row => 1);
DROP TABLE "a""; DROP"."t $1'";
DROP SCHEMA "a""; DROP";
