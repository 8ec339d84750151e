-- The type of the times that functions return. Whatever may involve the session's zone is STABLE.

CREATE TYPE @extschema@.series_time;

CREATE FUNCTION @extschema@.series_time_in(cstring) RETURNS @extschema@.series_time
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
CREATE FUNCTION @extschema@.series_time_out(@extschema@.series_time) RETURNS cstring
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION @extschema@.series_time_receive(internal) RETURNS @extschema@.series_time
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
CREATE FUNCTION @extschema@.series_time_send(@extschema@.series_time) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

-- In this category, PostgreSQL prefers timestamptz where a function or an operator has several forms.
CREATE TYPE @extschema@.series_time (
    INPUT = @extschema@.series_time_in, OUTPUT = @extschema@.series_time_out,
    RECEIVE = @extschema@.series_time_receive, SEND = @extschema@.series_time_send,
    INTERNALLENGTH = VARIABLE, ALIGNMENT = double, STORAGE = extended, CATEGORY = 'D');
COMMENT ON TYPE @extschema@.series_time IS 'a time in a series: a timestamp, a date or a number';

-- Casts. None to series_time is implicit, since that would change how unrelated SQL is resolved.

CREATE FUNCTION @extschema@.series_time_of(anyelement) RETURNS @extschema@.series_time
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
CREATE FUNCTION @extschema@.series_time_date(@extschema@.series_time) RETURNS date
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
CREATE FUNCTION @extschema@.series_time_timestamp(@extschema@.series_time) RETURNS timestamp
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
CREATE FUNCTION @extschema@.series_time_timestamptz(@extschema@.series_time) RETURNS timestamptz
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;

CREATE CAST (@extschema@.series_time AS date) WITH FUNCTION @extschema@.series_time_date(@extschema@.series_time) AS ASSIGNMENT;
CREATE CAST (@extschema@.series_time AS timestamp) WITH FUNCTION @extschema@.series_time_timestamp(@extschema@.series_time) AS ASSIGNMENT;
CREATE CAST (@extschema@.series_time AS timestamptz) WITH FUNCTION @extschema@.series_time_timestamptz(@extschema@.series_time) AS IMPLICIT;

CREATE FUNCTION @extschema@.series_time_of_day(@extschema@.series_time) RETURNS time
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
CREATE CAST (@extschema@.series_time AS time) WITH FUNCTION @extschema@.series_time_of_day(@extschema@.series_time);

DO $$
DECLARE
    numbers text[] := '{int2, int4, int8, float4, float8, numeric}';
    type text;
BEGIN
    FOREACH type IN ARRAY numbers LOOP
        EXECUTE pg_catalog.format('CREATE CAST (series_time AS %s) WITH INOUT AS ASSIGNMENT', type);
    END LOOP;
    FOREACH type IN ARRAY pg_catalog.array_cat(numbers, '{date, timestamp, timestamptz}') LOOP
        EXECUTE pg_catalog.format('CREATE CAST (%s AS series_time) WITH FUNCTION series_time_of(anyelement) AS ASSIGNMENT', type);
    END LOOP;
END
$$;

-- Comparisons. One with a timestamptz or a date is PostgreSQL's own, through the implicit cast. One
-- with any other type is a SQL function that casts one side. The planner inlines it, and can then
-- use an index on the other side.

DO $$
DECLARE
    comparison record;
    pair record;
BEGIN
    FOR comparison IN
        SELECT * FROM (VALUES
            ('eq', '=', '=', '<>', 'eq'), ('ne', '<>', '<>', '=', 'neq'),
            ('lt', '<', '>', '>=', 'scalarlt'), ('le', '<=', '>=', '>', 'scalarle'),
            ('gt', '>', '<', '<=', 'scalargt'), ('ge', '>=', '<=', '<', 'scalarge')
        ) AS c (name, operator, commutator, negator, estimator)
    LOOP
        EXECUTE pg_catalog.format(
            'CREATE FUNCTION series_time_%1$s(series_time, series_time) RETURNS boolean
                 AS ''MODULE_PATHNAME'' LANGUAGE C STABLE STRICT PARALLEL SAFE;
             CREATE OPERATOR %2$s (LEFTARG = series_time, RIGHTARG = series_time, FUNCTION = series_time_%1$s,
                 COMMUTATOR = %3$s, NEGATOR = %4$s, RESTRICT = %5$ssel, JOIN = %5$sjoinsel %6$s)',
            comparison.name, comparison.operator, comparison.commutator, comparison.negator, comparison.estimator,
            CASE WHEN comparison.name OPERATOR(pg_catalog.=) 'eq' THEN ', HASHES, MERGES' END);
        FOR pair IN
            SELECT sides.*, common FROM (VALUES
                ('timestamp', 'timestamp'), ('int8', 'numeric'), ('numeric', 'numeric'),
                ('float4', 'float4'), ('float8', 'float8'), ('text', 'series_time')
            ) AS t (type, common),
            LATERAL (VALUES (type, 'series_time'), ('series_time', type)) AS sides (first, second)
        LOOP
            EXECUTE pg_catalog.format(
                'CREATE FUNCTION series_time_%1$s(%3$s, %4$s) RETURNS boolean STABLE STRICT PARALLEL SAFE
                     RETURN $1::%5$s %2$s $2::%5$s;
                 CREATE OPERATOR %2$s (LEFTARG = %3$s, RIGHTARG = %4$s, FUNCTION = series_time_%1$s)',
                comparison.name, comparison.operator, pair.first, pair.second, pair.common);
        END LOOP;
    END LOOP;
END
$$;

CREATE FUNCTION @extschema@.series_time_cmp(@extschema@.series_time, @extschema@.series_time) RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
CREATE OPERATOR CLASS @extschema@.series_time_ops DEFAULT FOR TYPE @extschema@.series_time USING btree AS
    OPERATOR 1 @extschema@.<, OPERATOR 2 @extschema@.<=, OPERATOR 3 @extschema@.=, OPERATOR 4 @extschema@.>=, OPERATOR 5 @extschema@.>,
    FUNCTION 1 @extschema@.series_time_cmp(@extschema@.series_time, @extschema@.series_time);

-- It has no extended function, so no table can be partitioned by a hash that depends on the session.
CREATE FUNCTION @extschema@.series_time_hash(@extschema@.series_time) RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
CREATE OPERATOR CLASS @extschema@.series_time_ops DEFAULT FOR TYPE @extschema@.series_time USING hash AS
    OPERATOR 1 @extschema@.=, FUNCTION 1 @extschema@.series_time_hash(@extschema@.series_time);

CREATE FUNCTION @extschema@.series_time_smaller(@extschema@.series_time, @extschema@.series_time) RETURNS @extschema@.series_time
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
CREATE AGGREGATE @extschema@.min(@extschema@.series_time) (
    SFUNC = @extschema@.series_time_smaller, COMBINEFUNC = @extschema@.series_time_smaller,
    STYPE = @extschema@.series_time, SORTOP = OPERATOR(@extschema@.<), PARALLEL = SAFE);

CREATE FUNCTION @extschema@.series_time_larger(@extschema@.series_time, @extschema@.series_time) RETURNS @extschema@.series_time
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
CREATE AGGREGATE @extschema@.max(@extschema@.series_time) (
    SFUNC = @extschema@.series_time_larger, COMBINEFUNC = @extschema@.series_time_larger,
    STYPE = @extschema@.series_time, SORTOP = OPERATOR(@extschema@.>), PARALLEL = SAFE);
