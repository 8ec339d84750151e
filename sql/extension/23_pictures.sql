-- Pictures.

CREATE FUNCTION @extschema@.series_sparkline(series float8[], width integer DEFAULT 60)
    RETURNS text AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.series_sparkline IS 'draws a series as one line of text';

CREATE FUNCTION @extschema@.sdtw_svg(
    query float8[], series float8[], start_pos integer, end_pos integer, title text DEFAULT NULL,
    normalization text DEFAULT NULL, metric text DEFAULT 'euclidean', penalty float8 DEFAULT 0,
    radius integer DEFAULT NULL, width integer DEFAULT NULL, warping text DEFAULT 'free',
    weights float8[] DEFAULT NULL, min_deviation float8 DEFAULT NULL,
    min_scale float8 DEFAULT NULL, max_scale float8 DEFAULT NULL)
    RETURNS text AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.sdtw_svg IS 'draws a query over its match, with the warping';
