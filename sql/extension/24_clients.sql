-- What the Python package asks about a table with times.

CREATE FUNCTION @extschema@.gpusdtw_columns(
    source regclass, value_column name DEFAULT NULL, value_columns name[] DEFAULT NULL,
    time_column name DEFAULT NULL, key_column name DEFAULT NULL, rate text DEFAULT NULL)
    RETURNS TABLE (key_names name[], time_name name, value_names name[])
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE ROWS 1;
COMMENT ON FUNCTION @extschema@.gpusdtw_columns IS 'internal: the columns that a search with these arguments reads';

CREATE FUNCTION @extschema@.gpusdtw_samples(
    source regclass, value_column name DEFAULT NULL, value_columns name[] DEFAULT NULL,
    time_column name DEFAULT NULL, key_column name DEFAULT NULL, rate text DEFAULT NULL,
    max_gap text DEFAULT NULL, keys text[] DEFAULT NULL, since text DEFAULT NULL, until text DEFAULT NULL,
    start_pos integer DEFAULT NULL, end_pos integer DEFAULT NULL)
    RETURNS TABLE (at text, samples float8[])
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE;
COMMENT ON FUNCTION @extschema@.gpusdtw_samples IS 'internal: the samples that a search with these arguments reads, in order';
