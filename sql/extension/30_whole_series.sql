-- DTW between whole series: distances, search, classification, clustering and averages.

CREATE FUNCTION @extschema@.dtw_distance(
    a float8[], b float8[],
    radius integer DEFAULT NULL, normalization text DEFAULT 'none',
    metric text DEFAULT 'euclidean', penalty float8 DEFAULT 0)
    RETURNS float8 AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 1000
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.dtw_distance IS 'the DTW distance between two whole series';

CREATE FUNCTION @extschema@.dtw_operator(float8[], float8[]) RETURNS float8
    AS 'MODULE_PATHNAME', 'dtw_distance' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.dtw_operator IS 'internal: the operator <~~>';

-- Install only: an operator cannot be replaced.
CREATE OPERATOR @extschema@.<~~> (
    LEFTARG = float8[], RIGHTARG = float8[], FUNCTION = @extschema@.dtw_operator);
COMMENT ON OPERATOR @extschema@.<~~> (float8[], float8[]) IS 'dtw_distance with its defaults';

CREATE FUNCTION @extschema@.dtw_path(
    a float8[], b float8[],
    radius integer DEFAULT NULL, normalization text DEFAULT 'none',
    metric text DEFAULT 'euclidean', penalty float8 DEFAULT 0)
    RETURNS TABLE (a_pos integer, b_pos integer)
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 1000
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.dtw_path IS 'the pairs of positions that DTW aligns';

CREATE FUNCTION @extschema@.dtw_search(
    query float8[], source regclass, k integer DEFAULT NULL,
    series_column name DEFAULT NULL, key_column name DEFAULT NULL,
    radius integer DEFAULT NULL, normalization text DEFAULT 'none',
    metric text DEFAULT 'euclidean', penalty float8 DEFAULT 0, max_distance float8 DEFAULT NULL)
    RETURNS TABLE (key text, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 ROWS 10 SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.dtw_search IS 'finds the whole series of a relation that are nearest to a query';

CREATE FUNCTION @extschema@.dtw_search_batch(
    queries regclass, source regclass, k integer DEFAULT NULL,
    series_column name DEFAULT NULL, key_column name DEFAULT NULL,
    query_column name DEFAULT NULL, query_key_column name DEFAULT NULL,
    radius integer DEFAULT NULL, normalization text DEFAULT 'none',
    metric text DEFAULT 'euclidean', penalty float8 DEFAULT 0, max_distance float8 DEFAULT NULL)
    RETURNS TABLE (query_key text, key text, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.dtw_search_batch IS 'finds the nearest whole series for each query of a relation';

CREATE FUNCTION @extschema@.dtw_classify(
    queries regclass, source regclass, label_column name, k integer DEFAULT 1,
    series_column name DEFAULT NULL, query_column name DEFAULT NULL, query_key_column name DEFAULT NULL,
    radius integer DEFAULT NULL, normalization text DEFAULT 'none',
    metric text DEFAULT 'euclidean', penalty float8 DEFAULT 0)
    RETURNS TABLE (query_key text, label text, votes integer, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000;
COMMENT ON FUNCTION @extschema@.dtw_classify IS 'labels each query by a vote of its k nearest labelled series';

CREATE FUNCTION @extschema@.dtw_kmeans(
    source regclass, k integer, seed bigint DEFAULT 0,
    series_column name DEFAULT NULL, key_column name DEFAULT NULL,
    radius integer DEFAULT NULL, normalization text DEFAULT 'none', penalty float8 DEFAULT 0,
    max_iterations integer DEFAULT 50, initial regclass DEFAULT NULL)
    RETURNS TABLE (
        cluster integer, size bigint, inertia float8, centroid real[], keys text[], distances float8[])
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 ROWS 10 SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.dtw_kmeans IS 'clusters the series of a relation, with DBA centroids';

CREATE FUNCTION @extschema@.dtw_average_transition(internal, "any") RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100;
COMMENT ON FUNCTION @extschema@.dtw_average_transition(internal, "any")
    IS 'internal: adds a row to dtw_average';

CREATE FUNCTION @extschema@.dtw_average_transition(internal, "any", jsonb) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100;
COMMENT ON FUNCTION @extschema@.dtw_average_transition(internal, "any", jsonb)
    IS 'internal: adds a row to dtw_average';

CREATE FUNCTION @extschema@.dtw_average_final(internal) RETURNS real[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.dtw_average_final IS 'internal: ends dtw_average';

CREATE AGGREGATE @extschema@.dtw_average(series "any") (
    SFUNC = @extschema@.dtw_average_transition,
    FINALFUNC = @extschema@.dtw_average_final, STYPE = internal, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.dtw_average("any") IS 'averages series under DTW, by DBA';

CREATE AGGREGATE @extschema@.dtw_average(series "any", options jsonb) (
    SFUNC = @extschema@.dtw_average_transition,
    FINALFUNC = @extschema@.dtw_average_final, STYPE = internal, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.dtw_average("any", jsonb)
    IS 'averages series under DTW, by DBA, with options';
