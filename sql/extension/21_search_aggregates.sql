-- Subsequence search as an aggregate, and the aggregate that a search runs on each shard.

CREATE FUNCTION @extschema@.gpusdtw_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.gpusdtw_combine IS 'internal: merges the matches of two workers';

CREATE FUNCTION @extschema@.gpusdtw_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.gpusdtw_serialize IS 'internal: packs the matches of a worker';

CREATE FUNCTION @extschema@.gpusdtw_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.gpusdtw_deserialize IS 'internal: unpacks the matches of a worker';

CREATE FUNCTION @extschema@.sdtw_agg_transition(internal, "any", "any", float8[]) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION @extschema@.sdtw_agg_transition(internal, "any", "any", float8[])
    IS 'internal: adds a row to sdtw_agg';

CREATE FUNCTION @extschema@.sdtw_agg_transition(internal, "any", "any", float8[], jsonb) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION @extschema@.sdtw_agg_transition(internal, "any", "any", float8[], jsonb)
    IS 'internal: adds a row to sdtw_agg';

CREATE FUNCTION @extschema@.sdtw_agg_final(internal) RETURNS jsonb
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.sdtw_agg_final IS 'internal: ends sdtw_agg';

CREATE AGGREGATE @extschema@.sdtw_agg(key "any", series "any", query float8[]) (
    SFUNC = @extschema@.sdtw_agg_transition,
    FINALFUNC = @extschema@.sdtw_agg_final, STYPE = internal, SSPACE = 1048576,
    COMBINEFUNC = @extschema@.gpusdtw_combine,
    SERIALFUNC = @extschema@.gpusdtw_serialize,
    DESERIALFUNC = @extschema@.gpusdtw_deserialize, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.sdtw_agg("any", "any", float8[])
    IS 'finds where a shape occurs in the rows of any SELECT';

CREATE AGGREGATE @extschema@.sdtw_agg(key "any", series "any", query float8[], options jsonb) (
    SFUNC = @extschema@.sdtw_agg_transition,
    FINALFUNC = @extschema@.sdtw_agg_final, STYPE = internal, SSPACE = 1048576,
    COMBINEFUNC = @extschema@.gpusdtw_combine,
    SERIALFUNC = @extschema@.gpusdtw_serialize,
    DESERIALFUNC = @extschema@.gpusdtw_deserialize, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.sdtw_agg("any", "any", float8[], jsonb)
    IS 'finds where a shape occurs in the rows of any SELECT, with options';

-- jsonb_to_recordset would keep about 400 bytes for each match until it had returned them all.
-- A custom plan, which PostgreSQL 18 would make, holds two more copies of the argument.
CREATE FUNCTION @extschema@.sdtw_matches(matches jsonb)
    RETURNS TABLE (key text, distance float8, start_pos integer, end_pos integer)
    LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 10
    SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
        SELECT m.* FROM jsonb_array_elements(matches) AS element, jsonb_to_record(element)
            AS m (key text, distance float8, start_pos integer, end_pos integer)
    $$;
COMMENT ON FUNCTION @extschema@.sdtw_matches IS 'returns the result of sdtw_agg as rows';

-- Its cost is left low, so that a shard does not compile it and the planner does not call it a tie.
CREATE FUNCTION @extschema@.gpusdtw_shard_transition(internal, "any", "any", bytea)
    RETURNS internal AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE;
COMMENT ON FUNCTION @extschema@.gpusdtw_shard_transition IS 'internal: adds a row to gpusdtw_shard';

CREATE AGGREGATE @extschema@.gpusdtw_shard(key "any", series "any", request bytea) (
    SFUNC = @extschema@.gpusdtw_shard_transition,
    FINALFUNC = @extschema@.gpusdtw_serialize, STYPE = internal);
COMMENT ON AGGREGATE @extschema@.gpusdtw_shard("any", "any", bytea)
    IS 'internal: what the search functions run on each shard';

CREATE FUNCTION @extschema@.gpusdtw_timed_shard_transition(internal, "any", "any", bytea, bytea, VARIADIC "any")
    RETURNS internal AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE;
COMMENT ON FUNCTION @extschema@.gpusdtw_timed_shard_transition IS 'internal: adds a row with a time to gpusdtw_shard';

CREATE FUNCTION @extschema@.gpusdtw_timed_shard_final(internal) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT;
COMMENT ON FUNCTION @extschema@.gpusdtw_timed_shard_final IS 'internal: searches the rows with times of gpusdtw_shard';

CREATE AGGREGATE @extschema@.gpusdtw_shard(key "any", at "any", request bytea, reading bytea, VARIADIC samples "any") (
    SFUNC = @extschema@.gpusdtw_timed_shard_transition, STYPE = internal,
    FINALFUNC = @extschema@.gpusdtw_timed_shard_final, FINALFUNC_MODIFY = READ_WRITE);
COMMENT ON AGGREGATE @extschema@.gpusdtw_shard("any", "any", bytea, bytea, VARIADIC "any")
    IS 'internal: what a search of readings or chunks runs on each shard';
