-- Monitoring.

CREATE FUNCTION @extschema@.gpusdtw_last_search()
    RETURNS TABLE (
        device text, device_name text, readers integer, rows bigint, samples bigint, cells float8,
        cache_hits bigint, read_ms float8, copy_ms float8, kernel_ms float8)
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 1;
COMMENT ON FUNCTION @extschema@.gpusdtw_last_search IS 'where the last search of this session spent its time';

CREATE FUNCTION @extschema@.gpusdtw_last_computed_share() RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.gpusdtw_last_computed_share IS 'the share of its cells that the last search of this session computed, unless that compared windows';

CREATE FUNCTION @extschema@.gpusdtw_list_devices()
    RETURNS TABLE (
        device text, backend text, name text, usable boolean, problem text, memory_bytes bigint,
        workspace_bytes bigint, staging_bytes bigint, cache_bytes bigint, cache_rows bigint)
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE ROWS 3;
COMMENT ON FUNCTION @extschema@.gpusdtw_list_devices IS 'internal: the rows of gpusdtw_devices';

CREATE FUNCTION @extschema@.gpusdtw_list_progress()
    RETURNS TABLE (
        pid integer, role regrole, started timestamptz, device text, rows_done bigint,
        cells_done float8, cells_running float8)
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE ROWS 10;
COMMENT ON FUNCTION @extschema@.gpusdtw_list_progress IS 'internal: the rows of gpusdtw_progress';

-- Install only: to repeat the GRANT would undo a user's REVOKE.
CREATE VIEW @extschema@.gpusdtw_devices AS SELECT * FROM @extschema@.gpusdtw_list_devices();
COMMENT ON VIEW @extschema@.gpusdtw_devices IS 'each device, why it is unused if so, its memory and its cache';
CREATE VIEW @extschema@.gpusdtw_progress AS SELECT * FROM @extschema@.gpusdtw_list_progress();
COMMENT ON VIEW @extschema@.gpusdtw_progress IS 'the searches that the service is running';
GRANT SELECT ON @extschema@.gpusdtw_devices, @extschema@.gpusdtw_progress TO PUBLIC;
