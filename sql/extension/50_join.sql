-- The epsilon join. A call in a select list streams its rows, and the planner inlines the wrappers.
-- A search_path setting would prevent that, so they look nothing up in it.

CREATE FUNCTION @extschema@.gpusdtw_pairs(regclass, float8, regclass, name, name, name, name)
    RETURNS TABLE (key text, other_key text, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10 ROWS 10000;
COMMENT ON FUNCTION @extschema@.gpusdtw_pairs IS 'internal: the rows of epsilon_join';

CREATE FUNCTION @extschema@.epsilon_join(
    source regclass, epsilon float8, other regclass DEFAULT NULL,
    point_column name DEFAULT NULL, key_column name DEFAULT NULL,
    other_point_column name DEFAULT NULL, other_key_column name DEFAULT NULL)
    RETURNS TABLE (key text, other_key text, distance float8) LANGUAGE sql STABLE AS $$
    SELECT (found).* FROM (SELECT @extschema@.gpusdtw_pairs(
        source, epsilon, other, point_column, key_column, other_point_column, other_key_column) AS found) AS stream
$$;
COMMENT ON FUNCTION @extschema@.epsilon_join IS 'every pair of points within a distance';

CREATE FUNCTION @extschema@.gpusdtw_counts(regclass, float8, regclass, name, name, name, name)
    RETURNS TABLE (key text, neighbours bigint)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10 ROWS 10000;
COMMENT ON FUNCTION @extschema@.gpusdtw_counts IS 'internal: the rows of epsilon_counts';

CREATE FUNCTION @extschema@.epsilon_counts(
    source regclass, epsilon float8, other regclass DEFAULT NULL,
    point_column name DEFAULT NULL, key_column name DEFAULT NULL,
    other_point_column name DEFAULT NULL, other_key_column name DEFAULT NULL)
    RETURNS TABLE (key text, neighbours bigint) LANGUAGE sql STABLE AS $$
    SELECT (found).* FROM (SELECT @extschema@.gpusdtw_counts(
        source, epsilon, other, point_column, key_column, other_point_column, other_key_column) AS found) AS stream
$$;
COMMENT ON FUNCTION @extschema@.epsilon_counts IS 'how many points are within a distance of each';
