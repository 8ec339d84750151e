-- Subsequence search.

CREATE FUNCTION @extschema@.sdtw_search(
    query float8[], source regclass, k integer DEFAULT NULL,
    series_column name DEFAULT NULL, key_column name DEFAULT NULL,
    normalization text DEFAULT NULL, metric text DEFAULT 'euclidean',
    max_distance float8 DEFAULT NULL, per_row integer DEFAULT NULL, penalty float8 DEFAULT 0,
    radius integer DEFAULT NULL, width integer DEFAULT NULL, warping text DEFAULT 'free',
    weights float8[] DEFAULT NULL, min_deviation float8 DEFAULT NULL, min_similarity float8 DEFAULT NULL,
    min_scale float8 DEFAULT NULL, max_scale float8 DEFAULT NULL)
    RETURNS TABLE (key text, distance float8, start_pos integer, end_pos integer)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 ROWS 10 SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.sdtw_search IS 'finds where a shape occurs in the series of a relation, by default at any level and gain';

CREATE FUNCTION @extschema@.sdtw_search_batch(
    queries regclass, source regclass, k integer DEFAULT NULL,
    series_column name DEFAULT NULL, key_column name DEFAULT NULL,
    query_column name DEFAULT NULL, query_key_column name DEFAULT NULL,
    normalization text DEFAULT NULL, metric text DEFAULT 'euclidean',
    max_distance float8 DEFAULT NULL, per_row integer DEFAULT NULL, penalty float8 DEFAULT 0,
    radius integer DEFAULT NULL, width integer DEFAULT NULL, warping text DEFAULT 'free',
    weights float8[] DEFAULT NULL, min_deviation float8 DEFAULT NULL, min_similarity float8 DEFAULT NULL,
    min_scale float8 DEFAULT NULL, max_scale float8 DEFAULT NULL)
    RETURNS TABLE (query_key text, key text, distance float8, start_pos integer, end_pos integer)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.sdtw_search_batch IS 'searches a relation for each query of another';

CREATE FUNCTION @extschema@.sdtw_match(
    query float8[], series float8[], k integer DEFAULT NULL,
    normalization text DEFAULT NULL, metric text DEFAULT 'euclidean',
    max_distance float8 DEFAULT NULL, per_row integer DEFAULT NULL, penalty float8 DEFAULT 0,
    radius integer DEFAULT NULL, width integer DEFAULT NULL, warping text DEFAULT 'free',
    weights float8[] DEFAULT NULL, min_deviation float8 DEFAULT NULL, min_similarity float8 DEFAULT NULL,
    min_scale float8 DEFAULT NULL, max_scale float8 DEFAULT NULL)
    RETURNS TABLE (distance float8, start_pos integer, end_pos integer)
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100 ROWS 1
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.sdtw_match IS 'finds where a shape occurs in one series, by default at any level and gain';

CREATE FUNCTION @extschema@.sdtw_path(
    query float8[], series float8[], start_pos integer, end_pos integer,
    normalization text DEFAULT NULL, metric text DEFAULT 'euclidean', penalty float8 DEFAULT 0,
    radius integer DEFAULT NULL, width integer DEFAULT NULL, warping text DEFAULT 'free',
    weights float8[] DEFAULT NULL, min_deviation float8 DEFAULT NULL,
    min_scale float8 DEFAULT NULL, max_scale float8 DEFAULT NULL)
    RETURNS TABLE (query_pos integer, pos integer)
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100 ROWS 100
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.sdtw_path IS 'returns the pairs of positions that a match aligns';

CREATE FUNCTION @extschema@.sdtw_search_samples(
    query float8[], source regclass, value_column name DEFAULT NULL, time_column name DEFAULT NULL,
    key_column name DEFAULT NULL, k integer DEFAULT NULL,
    normalization text DEFAULT NULL, metric text DEFAULT 'euclidean',
    max_distance float8 DEFAULT NULL, per_row integer DEFAULT NULL, penalty float8 DEFAULT 0,
    radius integer DEFAULT NULL, width integer DEFAULT NULL,
    max_gap @extschema@.series_argument DEFAULT NULL,
    warping text DEFAULT 'free', step @extschema@.series_argument DEFAULT NULL,
    origin @extschema@.series_argument DEFAULT NULL,
    keys @extschema@.series_argument[] DEFAULT NULL, since @extschema@.series_argument DEFAULT NULL,
    until @extschema@.series_argument DEFAULT NULL,
    value_columns name[] DEFAULT NULL, rate @extschema@.series_argument DEFAULT NULL,
    weights float8[] DEFAULT NULL, min_deviation float8 DEFAULT NULL, min_similarity float8 DEFAULT NULL,
    min_scale float8 DEFAULT NULL, max_scale float8 DEFAULT NULL)
    RETURNS TABLE (
        key text, distance float8, start_pos integer, end_pos integer,
        start_at @extschema@.series_time, end_at @extschema@.series_time)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 ROWS 10 SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.sdtw_search_samples IS 'finds where a shape occurs in a table of readings or of chunks';

CREATE FUNCTION @extschema@.sdtw_label(
    queries regclass, source regclass, k integer DEFAULT NULL,
    series_column name DEFAULT NULL, key_column name DEFAULT NULL,
    query_column name DEFAULT NULL, query_key_column name DEFAULT NULL,
    normalization text DEFAULT NULL, metric text DEFAULT 'euclidean',
    max_distance float8 DEFAULT NULL, per_row integer DEFAULT NULL, penalty float8 DEFAULT 0,
    radius integer DEFAULT NULL,
    value_column name DEFAULT NULL, value_columns name[] DEFAULT NULL, time_column name DEFAULT NULL,
    rate @extschema@.series_argument DEFAULT NULL, max_gap @extschema@.series_argument DEFAULT NULL,
    step @extschema@.series_argument DEFAULT NULL, origin @extschema@.series_argument DEFAULT NULL,
    keys @extschema@.series_argument[] DEFAULT NULL, since @extschema@.series_argument DEFAULT NULL,
    until @extschema@.series_argument DEFAULT NULL,
    weights float8[] DEFAULT NULL, min_deviation float8 DEFAULT NULL, min_similarity float8 DEFAULT NULL,
    min_scale float8 DEFAULT NULL, max_scale float8 DEFAULT NULL)
    RETURNS TABLE (
        query_key text, key text, distance float8, start_pos integer, end_pos integer,
        start_at @extschema@.series_time, end_at @extschema@.series_time)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 ROWS 10 SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.sdtw_label IS 'finds which of several shapes occurs where, and gives each sample to at most one';
