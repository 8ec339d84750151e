-- Standing queries.

CREATE FUNCTION @extschema@.sdtw_watch(
    query float8[], source regclass, value_column name DEFAULT NULL, time_column name DEFAULT NULL,
    progress regclass DEFAULT NULL, max_distance float8 DEFAULT NULL,
    normalization text DEFAULT NULL, key_column name DEFAULT NULL,
    metric text DEFAULT 'euclidean', penalty float8 DEFAULT 0,
    radius integer DEFAULT NULL, width integer DEFAULT NULL,
    max_gap @extschema@.series_argument DEFAULT NULL, step @extschema@.series_argument DEFAULT NULL,
    origin @extschema@.series_argument DEFAULT NULL,
    keys @extschema@.series_argument[] DEFAULT NULL, since @extschema@.series_argument DEFAULT NULL,
    until @extschema@.series_argument DEFAULT NULL, flush boolean DEFAULT false,
    value_columns name[] DEFAULT NULL, rate @extschema@.series_argument DEFAULT NULL,
    weights float8[] DEFAULT NULL, min_deviation float8 DEFAULT NULL, min_similarity float8 DEFAULT NULL)
    RETURNS TABLE (key text, distance float8,
        start_at @extschema@.series_time, end_at @extschema@.series_time)
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE COST 10000 ROWS 10
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.sdtw_watch IS 'reports each new occurrence of a shape in a table of samples, once';
