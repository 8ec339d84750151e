-- The type of a stored series. Arguments are float8[], and the C functions read any numeric array.

-- Install only: a domain cannot be replaced.
CREATE DOMAIN @extschema@.timeseries AS real[];
COMMENT ON DOMAIN @extschema@.timeseries IS 'a signal; NULL, NaN and infinite values are gaps';

-- Planning a call runs its support function, which loads the library and so the planner's nodes.
CREATE FUNCTION @extschema@.gpusdtw_uncast_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.gpusdtw_uncast_support IS 'internal: removes casts of arguments to float8[]';
