-- Readings to a series on a regular grid, for each type of time.

CREATE FUNCTION @extschema@.series_agg_final(internal) RETURNS real[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.series_agg_final IS 'internal: ends series_agg';

CREATE FUNCTION @extschema@.series_agg_transition(internal, timestamptz, float8, interval) RETURNS internal
    AS 'MODULE_PATHNAME', 'series_agg_timestamp' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.series_agg_transition(internal, timestamptz, float8, interval)
    IS 'internal: adds a row to series_agg';

CREATE AGGREGATE @extschema@.series_agg(at timestamptz, value float8, step interval) (
    SFUNC = @extschema@.series_agg_transition,
    FINALFUNC = @extschema@.series_agg_final, STYPE = internal, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.series_agg(timestamptz, float8, interval)
    IS 'puts samples on a regular grid, with gaps where there are none';

CREATE FUNCTION @extschema@.series_agg_transition(internal, timestamp, float8, interval) RETURNS internal
    AS 'MODULE_PATHNAME', 'series_agg_timestamp' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.series_agg_transition(internal, timestamp, float8, interval)
    IS 'internal: adds a row to series_agg';

CREATE AGGREGATE @extschema@.series_agg(at timestamp, value float8, step interval) (
    SFUNC = @extschema@.series_agg_transition,
    FINALFUNC = @extschema@.series_agg_final, STYPE = internal, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.series_agg(timestamp, float8, interval)
    IS 'puts samples on a regular grid, with gaps where there are none';

CREATE FUNCTION @extschema@.series_agg_transition(internal, date, float8, interval) RETURNS internal
    AS 'MODULE_PATHNAME', 'series_agg_date' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.series_agg_transition(internal, date, float8, interval)
    IS 'internal: adds a row to series_agg';

CREATE AGGREGATE @extschema@.series_agg(at date, value float8, step interval) (
    SFUNC = @extschema@.series_agg_transition,
    FINALFUNC = @extschema@.series_agg_final, STYPE = internal, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.series_agg(date, float8, interval)
    IS 'puts samples on a regular grid, with gaps where there are none';

CREATE FUNCTION @extschema@.series_agg_transition(internal, float8, float8, float8) RETURNS internal
    AS 'MODULE_PATHNAME', 'series_agg_number' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.series_agg_transition(internal, float8, float8, float8)
    IS 'internal: adds a row to series_agg';

CREATE AGGREGATE @extschema@.series_agg(at float8, value float8, step float8) (
    SFUNC = @extschema@.series_agg_transition,
    FINALFUNC = @extschema@.series_agg_final, STYPE = internal, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.series_agg(float8, float8, float8)
    IS 'puts samples on a regular grid, with gaps where there are none';

CREATE FUNCTION @extschema@.series_agg_transition(internal, bigint, float8, float8) RETURNS internal
    AS 'MODULE_PATHNAME', 'series_agg_bigint' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.series_agg_transition(internal, bigint, float8, float8)
    IS 'internal: adds a row to series_agg';

CREATE AGGREGATE @extschema@.series_agg(at bigint, value float8, step float8) (
    SFUNC = @extschema@.series_agg_transition,
    FINALFUNC = @extschema@.series_agg_final, STYPE = internal, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.series_agg(bigint, float8, float8)
    IS 'puts samples on a regular grid, with gaps where there are none';

CREATE FUNCTION @extschema@.series_agg_transition(internal, numeric, float8, float8) RETURNS internal
    AS 'MODULE_PATHNAME', 'series_agg_numeric' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.series_agg_transition(internal, numeric, float8, float8)
    IS 'internal: adds a row to series_agg';

CREATE AGGREGATE @extschema@.series_agg(at numeric, value float8, step float8) (
    SFUNC = @extschema@.series_agg_transition,
    FINALFUNC = @extschema@.series_agg_final, STYPE = internal, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.series_agg(numeric, float8, float8)
    IS 'puts samples on a regular grid, with gaps where there are none';
