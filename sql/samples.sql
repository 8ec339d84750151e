-- One sample a row, in any order. The key is the primary key less the time.
CREATE TABLE readings (sensor text, at timestamptz, value numeric, note text, PRIMARY KEY (sensor, at));
INSERT INTO readings VALUES
    ('b', '2024-01-01 10:05+00', 5), ('a', '2024-01-01 00:03+00', 0), ('a', '2024-01-01 00:00+00', NULL),
    ('b', '2024-01-01 09:00+00', 0), ('a', '2024-01-01 00:02+00', 4), ('b', '2024-01-01 10:06+00', 0),
    ('a', '2024-01-01 00:01+00', 0), ('b', '2024-01-01 10:07+00', 3), ('b', '2024-01-01 10:08+00', 0);
SELECT * FROM sdtw_search_samples('{0,5,0}', 'readings', 'value', 'at', per_row => 1, normalization => 'none', max_gap => 'infinity');

-- A long step is a gap, which takes no position. A step of exactly max_gap is none.
SELECT * FROM sdtw_search_samples('{0,5,0}', 'readings', 'value', 'at', per_row => 1, normalization => 'none', max_gap => '1 minute');
DROP TABLE readings;

-- Each type of time. The third step is the only one above max_gap.
CREATE TABLE timed (value integer, day date, small smallint, big bigint, single real, exact numeric, moment timestamp);
INSERT INTO timed
SELECT value, '2024-02-27'::date + n, n - 2, 1700000000000000001 + n, (n - 2) / 4.0, 0.1 * n, '1999-12-31 23:59:58'::timestamp + n * interval '1 s'
FROM (VALUES (2, 5), (1, 4), (1, 2), (9, 0), (9, 1)) AS v (value, n);
CREATE VIEW keyed AS SELECT 'k' AS name, * FROM timed;
SELECT time_column, m.*
FROM (VALUES ('day', '1'), ('day', '1 day'), ('small', '1'), ('big', '1.5'), ('single', '0.25'), ('exact', '0.1'), ('moment', '1 s'))
         AS t (time_column, max_gap),
     sdtw_search_samples('{9,1,2}', 'keyed', 'value', time_column::name, 'name', 1, 'none', max_gap => max_gap) AS m;
DROP VIEW keyed;
DROP TABLE timed;

-- Repeated times go by value; numerics that float8 cannot tell apart keep their order.
CREATE TABLE plain (at numeric, value float8);
INSERT INTO plain VALUES (1, 3), (1, 1), (1, 2), (1e20 + 2, 5), (1e20 + 1, 6), (1e20 + 3, 4);
SELECT * FROM sdtw_search_samples('{1,2,3,6,5,4}', 'plain', 'value', 'at', k => 1, normalization => 'none', max_gap => 'infinity');
DROP TABLE plain;

-- Keys are equal as for GROUP BY, and may be composite or NULL.
CREATE TABLE grouped (a numeric, b text, at integer, value integer, PRIMARY KEY (a, at, b));
INSERT INTO grouped VALUES (1, 'x', 1, 1), (1.0, 'x', 2, 2), (1, 'y', 1, 7);
SELECT distance, start_pos, end_pos FROM sdtw_search_samples('{1,2}', 'grouped', 'value', 'at', per_row => 1, normalization => 'none');
CREATE VIEW unnamed AS SELECT nullif(b, 'x'), at, value FROM grouped;
SELECT * FROM sdtw_search_samples('{1,2}', 'unnamed', 'value', 'at', per_row => 1, normalization => 'none');
DROP VIEW unnamed;
DROP TABLE grouped;

-- Days and months in max_gap are those of the calendar: October has 31 days, and here one has 25 hours.
SET timezone = 'Europe/Berlin';
CREATE VIEW months AS SELECT ('2024-09-01'::date + n * interval '1 month')::date AS at, n FROM unnest('{0,1,2,4}'::int[]) AS n;
CREATE VIEW days AS SELECT '2024-10-26'::timestamptz + n * interval '1 day' AS at, n FROM unnest('{0,1,2,4}'::int[]) AS n;
SELECT source, distance, start_pos, end_pos
FROM (VALUES ('months', '1 month'), ('days', '1 day')) AS v (source, max_gap),
     sdtw_search_samples('{0,1,2,4}', source::regclass, 'n', 'at', k => 1, normalization => 'none', max_gap => max_gap);
DROP VIEW months, days;

CREATE TABLE numbered (id serial PRIMARY KEY, at integer, value real);
SELECT count(*) FROM sdtw_search_samples('{1}', 'numbered', 'value', 'at');
DROP TABLE numbered;
