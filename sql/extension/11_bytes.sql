-- Series to and from raw samples.

CREATE FUNCTION @extschema@.series_from_bytes(bytes bytea, format text DEFAULT 'float32')
    RETURNS real[] AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100;
COMMENT ON FUNCTION @extschema@.series_from_bytes(bytea, text)
    IS 'reads little-endian float32, float64 or int16';

CREATE FUNCTION @extschema@.series_from_bytes(bytes bytea, format text, channels integer)
    RETURNS real[] AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100;
COMMENT ON FUNCTION @extschema@.series_from_bytes(bytea, text, integer)
    IS 'reads little-endian float32, float64 or int16';

CREATE FUNCTION @extschema@.series_to_bytes(
    series float8[], format text DEFAULT 'float32', interleaved boolean DEFAULT NULL)
    RETURNS bytea AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.series_to_bytes IS 'writes little-endian float32, float64 or int16';
