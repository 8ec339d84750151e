-- Profiles, motifs and discords.

CREATE FUNCTION @extschema@.series_profile(
    series float8[], length integer, other float8[] DEFAULT NULL,
    radius integer DEFAULT 0, normalization text DEFAULT 'window', exclusion integer DEFAULT NULL,
    min_deviation float8 DEFAULT 0)
    RETURNS TABLE (start_pos integer, distance float8, other_start_pos integer)
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 10000
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.series_profile IS 'finds the nearest neighbour of each window of a series';

CREATE FUNCTION @extschema@.dtw_motifs(
    source regclass, length integer, k integer DEFAULT 3,
    radius integer DEFAULT 0, normalization text DEFAULT 'window', exclusion integer DEFAULT NULL,
    min_deviation float8 DEFAULT 0,
    series_column name DEFAULT NULL, key_column name DEFAULT NULL,
    value_column name DEFAULT NULL, time_column name DEFAULT NULL,
    max_gap @extschema@.series_argument DEFAULT NULL, step @extschema@.series_argument DEFAULT NULL,
    origin @extschema@.series_argument DEFAULT NULL,
    keys @extschema@.series_argument[] DEFAULT NULL, since @extschema@.series_argument DEFAULT NULL,
    until @extschema@.series_argument DEFAULT NULL,
    value_columns name[] DEFAULT NULL, rate @extschema@.series_argument DEFAULT NULL,
    weights float8[] DEFAULT NULL, each_series boolean DEFAULT false)
    RETURNS TABLE (
        key text, start_pos integer, start_at @extschema@.series_time,
        other_key text, other_start_pos integer, other_start_at @extschema@.series_time, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 ROWS 3;
COMMENT ON FUNCTION @extschema@.dtw_motifs IS 'finds what repeats: the closest pairs of windows in a relation';

CREATE FUNCTION @extschema@.dtw_discords(
    source regclass, length integer, k integer DEFAULT 3, reference regclass DEFAULT NULL,
    radius integer DEFAULT 0, normalization text DEFAULT 'none', exclusion integer DEFAULT NULL,
    min_deviation float8 DEFAULT 0,
    series_column name DEFAULT NULL, key_column name DEFAULT NULL,
    value_column name DEFAULT NULL, time_column name DEFAULT NULL,
    max_gap @extschema@.series_argument DEFAULT NULL, step @extschema@.series_argument DEFAULT NULL,
    origin @extschema@.series_argument DEFAULT NULL,
    keys @extschema@.series_argument[] DEFAULT NULL, since @extschema@.series_argument DEFAULT NULL,
    until @extschema@.series_argument DEFAULT NULL,
    value_columns name[] DEFAULT NULL, rate @extschema@.series_argument DEFAULT NULL,
    weights float8[] DEFAULT NULL, each_series boolean DEFAULT false)
    RETURNS TABLE (
        key text, start_pos integer, start_at @extschema@.series_time,
        other_key text, other_start_pos integer, other_start_at @extschema@.series_time, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 ROWS 3;
COMMENT ON FUNCTION @extschema@.dtw_discords IS 'finds what is unusual: the windows of a relation that are furthest from any other';
