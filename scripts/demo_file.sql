-- Loads standard input, and searches it for a stretch of itself. docs/loading.md has the options.
\ir lines.sql
\set separator ','
\set header ''
\set layout ''
\set start ''
\set length ''
\set normalization window
\getenv separator SEPARATOR
\getenv header HEADER
\getenv layout LAYOUT
\set asked_layout :layout
\getenv start START
\getenv length LENGTH
\getenv normalization NORMALIZATION
-- Any line ending becomes a newline and a space, so that no line is COPY's end marker.
\copy lines (line) FROM PROGRAM 'sed -z -E "s/\r\n?|\n/\n /g"' (FORMAT csv, DELIMITER E'\x01', QUOTE E'\x02')
\o /dev/null

CREATE FUNCTION pg_temp.is_time(cell text) RETURNS boolean IMMUTABLE
    RETURN cell ~* '^\d{4}[-/]\d\d?[-/]\d\d?([ T]\d\d?:\d\d(:\d\d(\.\d+)?)? ?([AP]M|Z|UTC|[-+]\d\d(:?\d\d)?)?)?$';

-- A line with nothing in it is no record. OFFSET 0 keeps the cells from being computed twice.
CREATE TEMP TABLE records AS
SELECT n, cells
FROM lines, regexp_split_to_array(btrim(line, U&'\FEFF '), CASE :'separator'
    WHEN 'tab' THEN '\t' WHEN 'space' THEN '\s+' ELSE '[' || :'separator' || ']' END) AS parts,
    LATERAL (SELECT ARRAY(
        SELECT CASE WHEN upper(cell) NOT IN ('', 'NA', 'N/A', 'NULL') THEN cell END
        FROM unnest(parts) WITH ORDINALITY AS p (part, place),
             regexp_replace(btrim(part), '^"([^"]*)"$', '\1') AS cell
        ORDER BY place) OFFSET 0) AS split (cells)
WHERE num_nonnulls(VARIADIC cells) > 0 OR line ~* '[a-z"]';

-- Unless told otherwise, the header is each line of words before the data.
SELECT pg_temp.refuse('HEADER is not a number', 'It counts the lines to skip.') WHERE :'header' !~ '^\d*$';
DELETE FROM records WHERE n < coalesce(nullif(:'header', '')::integer + 1, (
    SELECT min(n) FROM records
    WHERE EXISTS (SELECT FROM unnest(cells) AS cell WHERE cell ~* '^([-+.]*\d|-?(nan|inf)$)')
        OR cells = '{NULL}'));
SELECT pg_temp.refuse('the file has no data', 'Check FILE and HEADER.') WHERE NOT EXISTS (TABLE records);

-- A separator at the end of every line adds no cell.
UPDATE records SET cells = trim_array(cells, 1)
WHERE (SELECT bool_and(cardinality(cells) > 1 AND cells[cardinality(cells)] IS NULL) FROM records);

SELECT pg_temp.refuse(format('line %s counts up from 0, as a header of column numbers does', n),
                      'Pass HEADER: the lines to skip, or 0 if this one is data.')
FROM (SELECT * FROM records ORDER BY n LIMIT 1) AS first
WHERE :'header' = '' AND cardinality(cells) > 2
  AND cells = ARRAY(SELECT generate_series(0, cardinality(cells) - 1)::text);
SELECT pg_temp.refuse(format('unknown LAYOUT %L', :'layout'), 'Use values, times or series.')
WHERE lower(:'layout') NOT IN ('', 'values', 'times', 'series');

SELECT count(*) AS line_count, min(n) AS first_line, max(cardinality(cells)) AS most_cells,
       max(n) - min(n) + 1 - count(*) AS empty_lines,
       bool_or(pg_temp.is_time(cells[1])) IS TRUE AS has_dates,
       bool_and(NOT pg_temp.is_number(cells[1])) IS TRUE AS has_names
FROM records \gset
SELECT coalesce(nullif(lower(:'layout'), ''), CASE
    WHEN :most_cells = 1 THEN 'values'
    WHEN :most_cells = 2 OR :'has_dates' THEN 'times'
    WHEN :line_count <= :most_cells THEN 'series' END, 'unclear') AS layout \gset
SELECT pg_temp.refuse(format('line %s: the file has %s lines of up to %s values', :first_line, :line_count, :most_cells),
                      'If each line is a series, pass LAYOUT=series. Otherwise keep only the time and one value, for LAYOUT=times, or one value, for LAYOUT=values.')
WHERE :'layout' NOT IN ('values', 'times', 'series');

SELECT :'layout' = 'times' AS is_timed, :'layout' = 'series' AS is_series,
       1 + (:'layout' = 'times' OR :'layout' = 'series' AND :'has_names')::integer AS first_value \gset
SELECT pg_temp.refuse(format('line %s has %s cells, not %s', n, cardinality(cells), :first_value),
                      'Pass SEPARATOR or LAYOUT, or keep only the time and one value. Numbers need a decimal point.')
FROM (SELECT * FROM records WHERE NOT :'is_series' AND cardinality(cells) <> :first_value ORDER BY n LIMIT 1) AS wrong;
SELECT pg_temp.refuse(format('line %s: %L is not a number', n, left(cell, 40)),
                      'Pass SEPARATOR (a character, tab or space), or HEADER (the lines to skip). Numbers need a decimal point, and no thousands marks.')
FROM (SELECT n, cell FROM records, unnest(cells[:first_value :]) AS cell WHERE NOT pg_temp.is_number(cell) ORDER BY n LIMIT 1) AS wrong;

\if :is_timed
    SELECT pg_temp.refuse(format('line %s: %L is not a time', n, left(cells[1], 40)),
                          'Write each time as a number, or year first: 2024-01-31 23:30. HEADER skips lines.')
    FROM (SELECT * FROM records
          WHERE CASE WHEN :'has_dates' THEN pg_temp.is_time(cells[1]) ELSE pg_temp.is_number(cells[1]) END IS NOT TRUE
          ORDER BY n LIMIT 1) AS wrong;

    SET timezone = 'UTC';
    SELECT CASE WHEN NOT :'has_dates' THEN 'numeric'
                WHEN bool_or(cells[1] ~* ':.*[Z+U-]') THEN 'timestamptz' ELSE 'timestamp' END AS time_type FROM records \gset

    -- Two columns of values, decimal commas or several sensors would be sorted into nonsense.
    SELECT pg_temp.refuse(format('line %s: the time does not advance, and nor do %s others', min(n), count(*) - 1),
                          'Give each line its own time, and numbers a decimal point. To sort these lines by time and value, pass LAYOUT=times.')
    FROM (SELECT n, cells[1]:::time_type AS at,
                 lag(cells[1]:::time_type) OVER (ORDER BY CASE WHEN :'has_dates' THEN cells[1] END, n) AS previous
          FROM records) AS steps
    WHERE :'asked_layout' = '' AND (at = previous OR at < previous AND NOT :'has_dates')
    HAVING count(*) > :line_count / 100;
    CREATE TABLE readings AS SELECT cells[1]:::time_type AS at, cells[2]::float8 AS value FROM records;
    CREATE TABLE signals AS SELECT '1' AS id, array_agg(value ORDER BY at, value) AS samples FROM readings;
\elif :is_series
    CREATE TABLE signals AS
    SELECT CASE WHEN :'has_names' THEN concat(cells[1], ' (line ', n, ')') ELSE (row_number() OVER (ORDER BY n))::text END AS id,
           cells[:first_value :]::float8[] AS samples
    FROM records ORDER BY n;
\else
    CREATE TABLE signals AS SELECT '1' AS id, array_agg(cells[1]::float8 ORDER BY n) AS samples FROM records;
\endif

SELECT cardinality(samples) AS available, count(*) OVER () AS series_count,
       coalesce(nullif(:'length', '')::integer, least(100, (cardinality(samples) + 3) / 4)) AS length
FROM signals LIMIT 1 \gset
SELECT coalesce(nullif(:'start', '')::integer, (:available - :length) / 2 + 1) AS start \gset
SELECT pg_temp.refuse(format('the stretch of %s from %s is not within the %s samples, or has a gap', :length, :start, :available),
                      'Pass another START or LENGTH.')
FROM (SELECT samples[:start : :start + :length - 1] AS stretch FROM signals LIMIT 1) AS s
WHERE (SELECT count(*) FROM unnest(stretch) AS v WHERE abs(v) < 'Infinity') < greatest(:length, 1);
CREATE VIEW stretch AS SELECT samples[:start : :start + :length - 1] FROM signals LIMIT 1;
\o

SELECT :'layout' AS layout, :series_count AS series, :available AS "samples in the first",
       :empty_lines AS "empty lines skipped",
       :start AS "query from", :length AS points, series_sparkline((TABLE stretch), 40) AS query;
\set ECHO queries
\if :is_timed
SELECT start_at, end_at, round(distance::numeric, 3) AS distance, series_sparkline(samples[start_pos:end_pos], 40) AS match
FROM sdtw_search_samples((TABLE stretch), 'readings', 'value', 'at', k => 5, normalization => :'normalization'), signals;
\else
SELECT key, start_pos, end_pos, round(m.distance::numeric, 3) AS distance, series_sparkline(samples[start_pos:end_pos], 40) AS match
FROM sdtw_search((TABLE stretch), 'signals', k => 5, normalization => :'normalization') AS m
JOIN signals ON id = key ORDER BY m.distance;
\endif
