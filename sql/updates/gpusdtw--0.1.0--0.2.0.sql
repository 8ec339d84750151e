\echo Use "ALTER EXTENSION gpusdtw UPDATE" to load this file. \quit

-- A fresh installation runs gpusdtw--0.1.0.sql and then this script.

-- A function that takes over calls from a released one must have its owner and privileges.

CREATE PROCEDURE @extschema@.gpusdtw_copy_access(original regprocedure, successor regprocedure)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    released pg_proc := (SELECT p FROM pg_proc AS p WHERE p.oid = original);
    change text;
BEGIN
    EXECUTE format('ALTER FUNCTION %s OWNER TO %s', successor, released.proowner::regrole);

    FOR change IN
        SELECT format(CASE WHEN p.oid = successor THEN 'REVOKE ALL ON FUNCTION %s FROM %s'
                           WHEN is_grantable THEN 'GRANT ALL ON FUNCTION %s TO %s WITH GRANT OPTION'
                           ELSE 'GRANT ALL ON FUNCTION %s TO %s' END,
                      successor, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM pg_proc AS p, aclexplode(coalesce(proacl, acldefault('f', proowner))) WITH ORDINALITY
        WHERE p.oid IN (original, successor)
            AND released.proacl IS DISTINCT FROM (SELECT proacl FROM pg_proc WHERE oid = successor)
        ORDER BY p.oid = original, ordinality
    LOOP
        EXECUTE change;
    END LOOP;

    -- A script's grants count as the extension's own, which pg_dump leaves out. These are the user's.
    DELETE FROM pg_init_privs WHERE classoid = 'pg_proc'::regclass AND objoid = successor;
    DELETE FROM pg_shdepend WHERE classid = 'pg_proc'::regclass AND objid = successor AND deptype = 'i'
        AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database());
END
$$;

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

CALL @extschema@.gpusdtw_copy_access('@extschema@.series_agg_transition(internal, float8, float8, float8)',
                                     '@extschema@.series_agg_transition(internal, numeric, float8, float8)');
CALL @extschema@.gpusdtw_copy_access('@extschema@.series_agg(float8, float8, float8)',
                                     '@extschema@.series_agg(numeric, float8, float8)');

-- jsonb_to_recordset would keep about 400 bytes for each match until it had returned them all.
-- A custom plan, which PostgreSQL 18 would make, holds two more copies of the argument.
CREATE OR REPLACE FUNCTION @extschema@.sdtw_matches(matches jsonb)
    RETURNS TABLE (key text, distance float8, start_pos integer, end_pos integer)
    LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 10
    SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
        SELECT m.* FROM jsonb_array_elements(matches) AS element, jsonb_to_record(element)
            AS m (key text, distance float8, start_pos integer, end_pos integer)
    $$;

-- Planning a call runs its support function, which loads the library and so the planner's nodes.

ALTER FUNCTION @extschema@.sdtw_search_batch SUPPORT @extschema@.gpusdtw_uncast_support;
ALTER FUNCTION @extschema@.dtw_search_batch SUPPORT @extschema@.gpusdtw_uncast_support;
ALTER FUNCTION @extschema@.dtw_kmeans SUPPORT @extschema@.gpusdtw_uncast_support;

-- New arguments of released functions
--
-- A function cannot gain an argument in place, and users' views and SQL bodies may depend on it.
-- So this procedure copies its definition, comment, owner and privileges to a function with more
-- arguments. If those have defaults, a call would fit both, so the original is renamed. A function
-- that may be in an index must keep its name, and gets an overload without defaults instead.

CREATE PROCEDURE @extschema@.gpusdtw_add_arguments(original regproc, added text, is_overload boolean DEFAULT false)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    released pg_proc := (SELECT p FROM pg_proc AS p WHERE p.oid = original);
    definition text := pg_get_functiondef(original);
    description text := obj_description(original, 'pg_proc');
    arguments text := pg_get_function_arguments(original);
    successor regprocedure;
BEGIN
    IF is_overload THEN
        definition := replace(definition, arguments, pg_get_function_identity_arguments(original) || ', ' || added);
    ELSE
        definition := replace(definition, arguments, arguments || ', ' || added);
        EXECUTE format('COMMENT ON FUNCTION %s IS %L', original::regprocedure,
                       format('internal: %s as declared in 0.1.0, for the views that use it', released.proname));
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', original::regprocedure, 'gpusdtw_0_1_' || released.proname);
    END IF;
    EXECUTE definition;
    SELECT oid INTO STRICT successor FROM pg_proc
    WHERE (proname, pronamespace) = (released.proname, released.pronamespace) AND oid <> original;
    EXECUTE format('COMMENT ON FUNCTION %s IS %L', successor, description);
    CALL @extschema@.gpusdtw_copy_access(original, successor);
END
$$;

CALL @extschema@.gpusdtw_add_arguments('@extschema@.sdtw_search', $$warping text DEFAULT 'free'$$);
CALL @extschema@.gpusdtw_add_arguments('@extschema@.sdtw_search_batch', $$warping text DEFAULT 'free'$$);
CALL @extschema@.gpusdtw_add_arguments('@extschema@.sdtw_match', $$warping text DEFAULT 'free'$$);
CALL @extschema@.gpusdtw_add_arguments('@extschema@.sdtw_svg', $$warping text DEFAULT 'free'$$);
CALL @extschema@.gpusdtw_add_arguments('@extschema@.sdtw_search_samples', $$
    warping text DEFAULT 'free', step text DEFAULT NULL, origin text DEFAULT NULL,
    keys text[] DEFAULT NULL, since text DEFAULT NULL, until text DEFAULT NULL$$);
CALL @extschema@.gpusdtw_add_arguments('@extschema@.series_from_bytes', 'channels integer', is_overload => true);

DROP PROCEDURE @extschema@.gpusdtw_add_arguments, @extschema@.gpusdtw_copy_access;

-- Preparing and fetching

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

-- Standing queries

CREATE FUNCTION @extschema@.sdtw_watch(
    query float8[], source regclass, value_column name, time_column name, progress regclass,
    max_distance float8, normalization text, key_column name DEFAULT NULL,
    metric text DEFAULT 'euclidean', penalty float8 DEFAULT 0,
    radius integer DEFAULT NULL, width integer DEFAULT NULL,
    max_gap text DEFAULT NULL, step text DEFAULT NULL, origin text DEFAULT NULL,
    keys text[] DEFAULT NULL, since text DEFAULT NULL, until text DEFAULT NULL, flush boolean DEFAULT false)
    RETURNS TABLE (key text, distance float8, start_at text, end_at text)
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE COST 10000 ROWS 10
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.sdtw_watch IS 'reports each new occurrence of a shape in a table of samples, once';

-- Motifs and discords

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
    max_gap text DEFAULT NULL, step text DEFAULT NULL, origin text DEFAULT NULL,
    keys text[] DEFAULT NULL, since text DEFAULT NULL, until text DEFAULT NULL)
    RETURNS TABLE (
        key text, start_pos integer, start_at text,
        other_key text, other_start_pos integer, other_start_at text, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 ROWS 3;
COMMENT ON FUNCTION @extschema@.dtw_motifs IS 'finds what repeats: the closest pairs of windows in a relation';

CREATE FUNCTION @extschema@.dtw_discords(
    source regclass, length integer, k integer DEFAULT 3, reference regclass DEFAULT NULL,
    radius integer DEFAULT 0, normalization text DEFAULT 'window', exclusion integer DEFAULT NULL,
    min_deviation float8 DEFAULT 0,
    series_column name DEFAULT NULL, key_column name DEFAULT NULL,
    value_column name DEFAULT NULL, time_column name DEFAULT NULL,
    max_gap text DEFAULT NULL, step text DEFAULT NULL, origin text DEFAULT NULL,
    keys text[] DEFAULT NULL, since text DEFAULT NULL, until text DEFAULT NULL)
    RETURNS TABLE (
        key text, start_pos integer, start_at text,
        other_key text, other_start_pos integer, other_start_at text, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 ROWS 3;
COMMENT ON FUNCTION @extschema@.dtw_discords IS 'finds what is unusual: the windows of a relation that are furthest from any other';

-- Monitoring

CREATE FUNCTION @extschema@.gpusdtw_last_computed_share() RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.gpusdtw_last_computed_share IS 'the share of its cells that the last search of this session computed';
