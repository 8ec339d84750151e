\set ON_ERROR_STOP on
\set QUIET on
\set SHOW_CONTEXT never
\pset footer off
CREATE EXTENSION IF NOT EXISTS gpusdtw;

-- A whole line is one field to COPY, since a series can have more values than a table has columns.
CREATE TEMP TABLE lines (file text, n integer GENERATED ALWAYS AS IDENTITY, line text);

CREATE FUNCTION pg_temp.is_number(cell text) RETURNS boolean IMMUTABLE
    RETURN cell ~* '^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$';

CREATE FUNCTION pg_temp.refuse(message text, hint text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '%', message USING HINT = hint;
END $$;
ALTER TABLE lines ALTER file SET DEFAULT 'query';
\copy lines (line) FROM PROGRAM 'sed -z -E "s/\r\n?|\n/\n /g" <"$QUERY"' (FORMAT csv, DELIMITER E'\x01', QUOTE E'\x02')
ALTER TABLE lines ALTER file SET DEFAULT 'reference', ALTER n RESTART;
\copy lines (line) FROM PROGRAM 'sed -z -E "s/\r\n?|\n/\n /g" <"$REFERENCE"' (FORMAT csv, DELIMITER E'\x01', QUOTE E'\x02')
\o /dev/null

CREATE TEMP VIEW cells AS SELECT file, n, cell FROM lines, btrim(line, U&'\FEFF \0009') AS cell WHERE cell <> '';
SELECT pg_temp.refuse(format('line %s of the %s file: %L is not a finite number', n, file, left(cell, 40)), 'Each line has one number.')
FROM (SELECT * FROM cells WHERE NOT pg_temp.is_number(cell) OR cell ~* 'n' ORDER BY file, n LIMIT 1) AS wrong;

CREATE TEMP TABLE numbers AS SELECT file, row_number() OVER (PARTITION BY file ORDER BY n) - 1 AS place, cell::float8 AS value FROM cells;
SELECT pg_temp.refuse(format('the %s file begins with the count %s, but %s numbers follow', file, max(value) FILTER (WHERE place = 0), max(place)),
                      'Its first line counts the lines after it.')
FROM numbers RIGHT JOIN (VALUES ('query'), ('reference')) AS f (file) USING (file) GROUP BY file
HAVING (max(value) FILTER (WHERE place = 0) = max(place) AND max(place) > 0) IS NOT TRUE;

SELECT max(value) FILTER (WHERE place = 1) AS count, max(place) - 1 AS points FROM numbers WHERE file = 'query' \gset
SELECT pg_temp.refuse(format('%s values do not make %s queries of one length', :points, :count), 'The second line of the query file counts the queries.')
WHERE :count < 1 OR :count <> round(:count) OR :points = 0 OR :points % greatest(:count, 1) <> 0;

CREATE TEMP TABLE queries AS
    SELECT (place - 2) / (:points / :count) AS id, array_agg(value ORDER BY place) FROM numbers WHERE file = 'query' AND place > 1 GROUP BY 1;
CREATE TEMP TABLE reference AS SELECT array_agg(value ORDER BY place) FROM numbers WHERE file = 'reference' AND place > 0;
\o
SELECT :count;
SELECT (distance ^ 2)::real FROM sdtw_search_batch('queries', 'reference', normalization => 'zscore')
ORDER BY query_key::integer;
