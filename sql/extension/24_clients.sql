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

-- How it traces the matches in a source of any layout. A place may lie between two of the query's points.

CREATE FUNCTION @extschema@.gpusdtw_paths(
    query float8[], source regclass, spans integer[] DEFAULT NULL,
    normalization text DEFAULT NULL, metric text DEFAULT NULL, penalty float8 DEFAULT NULL,
    radius integer DEFAULT NULL, width integer DEFAULT NULL, warping text DEFAULT NULL,
    weights float8[] DEFAULT NULL, min_scale float8 DEFAULT NULL, max_scale float8 DEFAULT NULL,
    value_column name DEFAULT NULL, value_columns name[] DEFAULT NULL,
    time_column name DEFAULT NULL, key_column name DEFAULT NULL, rate text DEFAULT NULL,
    max_gap text DEFAULT NULL, step text DEFAULT NULL, origin text DEFAULT NULL,
    keys text[] DEFAULT NULL, since text DEFAULT NULL, until text DEFAULT NULL)
    RETURNS TABLE (
        key text, start_pos integer, distance float8, query_pos float8[], query_place float8[], pos float8[])
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000;
COMMENT ON FUNCTION @extschema@.gpusdtw_paths IS 'internal: sdtw_path for each span of each series of a source';

-- How it passes arrays where a table may stand: source => (SELECT gpusdtw_rows(r) FROM (...) AS r).

CREATE FUNCTION @extschema@.gpusdtw_rows_transition(internal, record) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE;
COMMENT ON FUNCTION @extschema@.gpusdtw_rows_transition IS 'internal: adds a row to gpusdtw_rows';

CREATE FUNCTION @extschema@.gpusdtw_rows_final(internal) RETURNS regclass
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE;
COMMENT ON FUNCTION @extschema@.gpusdtw_rows_final IS 'internal: ends gpusdtw_rows';

CREATE AGGREGATE @extschema@.gpusdtw_rows(record) (
    SFUNC = @extschema@.gpusdtw_rows_transition, STYPE = internal,
    FINALFUNC = @extschema@.gpusdtw_rows_final, FINALFUNC_MODIFY = READ_WRITE);
COMMENT ON AGGREGATE @extschema@.gpusdtw_rows(record)
    IS 'internal: lets rows of a key and a series, or of a key, a time and values, stand for a relation in one statement';
