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

-- jsonb_to_recordset would keep about 400 bytes for each match until it had returned them all.
CREATE OR REPLACE FUNCTION @extschema@.sdtw_matches(matches jsonb)
    RETURNS TABLE (key text, distance float8, start_pos integer, end_pos integer)
    LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
        SELECT m.* FROM jsonb_array_elements(matches) AS element, jsonb_to_record(element)
            AS m (key text, distance float8, start_pos integer, end_pos integer)
    $$;
