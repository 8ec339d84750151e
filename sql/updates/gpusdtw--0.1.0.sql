\echo Use "CREATE EXTENSION gpusdtw" to load this file. \quit

-- Series

CREATE DOMAIN @extschema@.timeseries AS real[];
COMMENT ON DOMAIN @extschema@.timeseries IS 'a signal; NULL, NaN and infinite values are gaps';

CREATE FUNCTION @extschema@.gpusdtw_uncast_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.gpusdtw_uncast_support IS 'internal: removes casts of arguments to float8[]';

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

CREATE FUNCTION @extschema@.series_cbf(length integer, seed bigint, shape text DEFAULT NULL) RETURNS real[]
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION @extschema@.series_cbf IS 'generates a cylinder-bell-funnel series from a seed';

CREATE FUNCTION @extschema@.series_from_bytes(bytes bytea, format text DEFAULT 'float32')
    RETURNS real[] AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100;
COMMENT ON FUNCTION @extschema@.series_from_bytes IS 'reads little-endian float32, float64 or int16';

CREATE FUNCTION @extschema@.series_to_bytes(series float8[], format text DEFAULT 'float32')
    RETURNS bytea AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.series_to_bytes IS 'writes little-endian float32, float64 or int16';

-- Pictures

CREATE FUNCTION @extschema@.series_sparkline(series float8[], width integer DEFAULT 60)
    RETURNS text AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.series_sparkline IS 'draws a series as one line of text';

CREATE FUNCTION @extschema@.sdtw_svg(
    query float8[], series float8[], start_pos integer, end_pos integer, title text DEFAULT NULL,
    normalization text DEFAULT NULL, metric text DEFAULT 'euclidean', penalty float8 DEFAULT 0,
    radius integer DEFAULT NULL, width integer DEFAULT NULL)
    RETURNS text AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.sdtw_svg IS 'draws a query over its match, with the warping';

-- Subsequence search

CREATE FUNCTION @extschema@.sdtw_search(
    query float8[], source regclass, k integer DEFAULT NULL,
    series_column name DEFAULT NULL, key_column name DEFAULT NULL,
    normalization text DEFAULT NULL, metric text DEFAULT 'euclidean',
    max_distance float8 DEFAULT NULL, per_row integer DEFAULT NULL, penalty float8 DEFAULT 0,
    radius integer DEFAULT NULL, width integer DEFAULT NULL)
    RETURNS TABLE (key text, distance float8, start_pos integer, end_pos integer)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 ROWS 10 SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.sdtw_search IS 'finds where a shape occurs in the series of a relation';

CREATE FUNCTION @extschema@.sdtw_search_batch(
    queries regclass, source regclass, k integer DEFAULT NULL,
    series_column name DEFAULT NULL, key_column name DEFAULT NULL,
    query_column name DEFAULT NULL, query_key_column name DEFAULT NULL,
    normalization text DEFAULT NULL, metric text DEFAULT 'euclidean',
    max_distance float8 DEFAULT NULL, per_row integer DEFAULT NULL, penalty float8 DEFAULT 0,
    radius integer DEFAULT NULL, width integer DEFAULT NULL)
    RETURNS TABLE (query_key text, key text, distance float8, start_pos integer, end_pos integer)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000;
COMMENT ON FUNCTION @extschema@.sdtw_search_batch IS 'searches a relation for each query of another';

CREATE FUNCTION @extschema@.sdtw_match(
    query float8[], series float8[], k integer DEFAULT NULL,
    normalization text DEFAULT NULL, metric text DEFAULT 'euclidean',
    max_distance float8 DEFAULT NULL, per_row integer DEFAULT NULL, penalty float8 DEFAULT 0,
    radius integer DEFAULT NULL, width integer DEFAULT NULL)
    RETURNS TABLE (distance float8, start_pos integer, end_pos integer)
    AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100 ROWS 1
    SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.sdtw_match IS 'finds where a shape occurs in one series';

CREATE FUNCTION @extschema@.sdtw_search_samples(
    query float8[], source regclass, value_column name, time_column name,
    key_column name DEFAULT NULL, k integer DEFAULT NULL,
    normalization text DEFAULT NULL, metric text DEFAULT 'euclidean',
    max_distance float8 DEFAULT NULL, per_row integer DEFAULT NULL, penalty float8 DEFAULT 0,
    radius integer DEFAULT NULL, width integer DEFAULT NULL, max_gap text DEFAULT NULL)
    RETURNS TABLE (
        key text, distance float8, start_pos integer, end_pos integer, start_at text, end_at text)
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 ROWS 10 SUPPORT @extschema@.gpusdtw_uncast_support;
COMMENT ON FUNCTION @extschema@.sdtw_search_samples IS 'finds where a shape occurs in a table of one sample a row';

CREATE FUNCTION @extschema@.sdtw_matches(matches jsonb)
    RETURNS TABLE (key text, distance float8, start_pos integer, end_pos integer)
    LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
        SELECT * FROM jsonb_to_recordset(matches)
            AS m (key text, distance float8, start_pos integer, end_pos integer)
    $$;
COMMENT ON FUNCTION @extschema@.sdtw_matches IS 'returns the result of sdtw_agg as rows';

-- Whole series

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
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000;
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
    AS 'MODULE_PATHNAME' LANGUAGE C STABLE COST 10000 ROWS 10;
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

-- The search aggregates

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

CREATE FUNCTION @extschema@.gpusdtw_scan_transition(internal, "any", "any", bytea, integer, integer)
    RETURNS internal AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 100000;
COMMENT ON FUNCTION @extschema@.gpusdtw_scan_transition IS 'internal: adds a row to gpusdtw_scan';

CREATE AGGREGATE @extschema@.gpusdtw_scan(
    key "any", series "any", request bytea, share integer, shares integer) (
    SFUNC = @extschema@.gpusdtw_scan_transition,
    FINALFUNC = @extschema@.gpusdtw_serialize, STYPE = internal,
    COMBINEFUNC = @extschema@.gpusdtw_combine,
    SERIALFUNC = @extschema@.gpusdtw_serialize,
    DESERIALFUNC = @extschema@.gpusdtw_deserialize, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.gpusdtw_scan("any", "any", bytea, integer, integer)
    IS 'internal: what the search functions run over their source';

-- Its cost is left low, so that a shard does not compile it and the planner does not call it a tie.
CREATE FUNCTION @extschema@.gpusdtw_shard_transition(internal, "any", "any", bytea)
    RETURNS internal AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE;
COMMENT ON FUNCTION @extschema@.gpusdtw_shard_transition IS 'internal: adds a row to gpusdtw_shard';

CREATE AGGREGATE @extschema@.gpusdtw_shard(key "any", series "any", request bytea) (
    SFUNC = @extschema@.gpusdtw_shard_transition,
    FINALFUNC = @extschema@.gpusdtw_serialize, STYPE = internal);
COMMENT ON AGGREGATE @extschema@.gpusdtw_shard("any", "any", bytea)
    IS 'internal: what the search functions run on each shard';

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

-- Monitoring

CREATE FUNCTION @extschema@.gpusdtw_last_search()
    RETURNS TABLE (
        device text, device_name text, readers integer, rows bigint, samples bigint, cells float8,
        cache_hits bigint, read_ms float8, copy_ms float8, kernel_ms float8)
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 1;
COMMENT ON FUNCTION @extschema@.gpusdtw_last_search IS 'where the last search of this session spent its time';

CREATE FUNCTION @extschema@.gpusdtw_list_devices()
    RETURNS TABLE (
        device text, backend text, name text, usable boolean, problem text, memory_bytes bigint,
        workspace_bytes bigint, staging_bytes bigint, cache_bytes bigint, cache_rows bigint)
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE ROWS 3;
COMMENT ON FUNCTION @extschema@.gpusdtw_list_devices IS 'internal: the rows of gpusdtw_devices';

CREATE VIEW @extschema@.gpusdtw_devices AS SELECT * FROM @extschema@.gpusdtw_list_devices();
COMMENT ON VIEW @extschema@.gpusdtw_devices IS 'each device, why it is unused if so, its memory and its cache';

CREATE FUNCTION @extschema@.gpusdtw_list_progress()
    RETURNS TABLE (
        pid integer, role regrole, started timestamptz, device text, rows_done bigint,
        cells_done float8, cells_running float8)
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE ROWS 10;
COMMENT ON FUNCTION @extschema@.gpusdtw_list_progress IS 'internal: the rows of gpusdtw_progress';

CREATE VIEW @extschema@.gpusdtw_progress AS SELECT * FROM @extschema@.gpusdtw_list_progress();
COMMENT ON VIEW @extschema@.gpusdtw_progress IS 'the searches that the service is running';

GRANT SELECT ON @extschema@.gpusdtw_devices, @extschema@.gpusdtw_progress TO PUBLIC;
