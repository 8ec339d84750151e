-- Preparing, generating and slicing series.

CREATE FUNCTION @extschema@.series_znorm(series float8[]) RETURNS real[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.series_znorm IS 'scales a series to mean 0 and deviation 1; gaps become NaN';

CREATE FUNCTION @extschema@.series_filter(series float8[], weights float8[]) RETURNS real[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.series_filter IS 'convolves a series with a centred FIR filter';

CREATE FUNCTION @extschema@.series_smooth(series float8[], width integer) RETURNS real[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.series_smooth IS 'takes the centred moving average of a series';

CREATE FUNCTION @extschema@.series_resample(series float8[], length integer) RETURNS real[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.series_resample IS 'stretches or shrinks a series, by linear interpolation';

CREATE FUNCTION @extschema@.series_fill(series float8[], max_gap integer DEFAULT NULL) RETURNS real[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.series_fill IS 'fills the gaps inside a series, by linear interpolation';

CREATE FUNCTION @extschema@.series_trim(series float8[]) RETURNS real[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.series_trim IS 'removes the gaps at the ends of a series';

CREATE FUNCTION @extschema@.series_slice(series anyarray, start_pos integer, end_pos integer) RETURNS anyarray
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100;
COMMENT ON FUNCTION @extschema@.series_slice IS 'returns a range of positions from every channel of a series';

CREATE FUNCTION @extschema@.series_cbf(length integer, seed bigint, shape text DEFAULT NULL) RETURNS real[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION @extschema@.series_cbf IS 'generates a cylinder-bell-funnel series from a seed';
