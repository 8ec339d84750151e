-- The type of the arguments whose own type depends on a column. It is text that nearly anything casts
-- to. It has no operators, so those casts change nothing else. A parameter takes this type from the
-- call, and may be used again in the statement, so it serves wherever text does.

CREATE TYPE @extschema@.series_argument;

CREATE FUNCTION @extschema@.series_argument_in(cstring) RETURNS @extschema@.series_argument
    AS 'textin' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION @extschema@.series_argument_out(@extschema@.series_argument) RETURNS cstring
    AS 'textout' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION @extschema@.series_argument_receive(internal) RETURNS @extschema@.series_argument
    AS 'textrecv' LANGUAGE internal STABLE STRICT PARALLEL SAFE;
CREATE FUNCTION @extschema@.series_argument_send(@extschema@.series_argument) RETURNS bytea
    AS 'textsend' LANGUAGE internal STABLE STRICT PARALLEL SAFE;

CREATE TYPE @extschema@.series_argument (
    INPUT = @extschema@.series_argument_in, OUTPUT = @extschema@.series_argument_out,
    RECEIVE = @extschema@.series_argument_receive, SEND = @extschema@.series_argument_send, LIKE = text, CATEGORY = 'S');
COMMENT ON TYPE @extschema@.series_argument IS 'an argument that may be a time, an interval, a number, a key or text';

CREATE FUNCTION @extschema@.series_argument_of(anyelement) RETURNS @extschema@.series_argument
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
CREATE FUNCTION @extschema@.series_argument_of_timestamptz(timestamptz) RETURNS @extschema@.series_argument
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
CREATE FUNCTION @extschema@.series_argument_of_time(@extschema@.series_time) RETURNS @extschema@.series_argument
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;

CREATE CAST (@extschema@.series_argument AS text) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (text AS @extschema@.series_argument) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (varchar AS @extschema@.series_argument) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (timestamptz AS @extschema@.series_argument)
    WITH FUNCTION @extschema@.series_argument_of_timestamptz(timestamptz) AS IMPLICIT;
CREATE CAST (@extschema@.series_time AS @extschema@.series_argument)
    WITH FUNCTION @extschema@.series_argument_of_time(@extschema@.series_time) AS IMPLICIT;

DO $$
DECLARE
    type text;
BEGIN
    FOREACH type IN ARRAY '{int2, int4, int8, float4, float8, numeric, date, timestamp, interval, uuid, bool, name, bpchar}'::pg_catalog.text[] LOOP
        EXECUTE pg_catalog.format('CREATE CAST (%s AS series_argument) WITH FUNCTION series_argument_of(anyelement) AS IMPLICIT', type);
    END LOOP;
END
$$;

-- The parts of both types are too many to describe one by one.
DO $$
DECLARE
    part record;
BEGIN
    FOR part IN
        SELECT o.type, o.identity
        FROM pg_catalog.pg_extension AS e, pg_catalog.pg_depend, pg_catalog.pg_identify_object(classid, objid, 0) AS o
        WHERE extname OPERATOR(pg_catalog.=) 'gpusdtw' AND refobjid OPERATOR(pg_catalog.=) e.oid AND deptype OPERATOR(pg_catalog.=) 'e'
            AND o.identity OPERATOR(pg_catalog.~) '\mseries_(time|argument)' AND o.type OPERATOR(pg_catalog.<>) 'type'
    LOOP
        EXECUTE pg_catalog.format('COMMENT ON %s %s IS ''internal: a part of series_time or series_argument''', part.type, part.identity);
    END LOOP;
END
$$;
