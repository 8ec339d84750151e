-- What the scripts that read text files share.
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
