\echo Use "ALTER EXTENSION gpusdtw UPDATE" to load this file. \quit

-- A fresh installation runs gpusdtw--0.1.0.sql and then this script.

-- series_agg for numeric times, which would otherwise be rounded to float8.

CREATE FUNCTION @extschema@.series_agg_transition(internal, numeric, float8, float8) RETURNS internal
    AS 'MODULE_PATHNAME', 'series_agg_numeric' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.series_agg_transition(internal, numeric, float8, float8)
    IS 'internal: adds a row to series_agg';

CREATE AGGREGATE @extschema@.series_agg(at numeric, value float8, step float8) (
    SFUNC = @extschema@.series_agg_transition,
    FINALFUNC = @extschema@.series_agg_final, STYPE = internal, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.series_agg(numeric, float8, float8)
    IS 'puts samples on a regular grid, with gaps where there are none';
