-- The index of a table of readings.

CREATE FUNCTION @extschema@.gpusdtw_index_handler(internal) RETURNS index_am_handler
    AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION @extschema@.gpusdtw_index_handler IS 'internal: the methods of the access method gpusdtw';

CREATE ACCESS METHOD gpusdtw TYPE INDEX HANDLER @extschema@.gpusdtw_index_handler;
COMMENT ON ACCESS METHOD gpusdtw IS 'a packed copy of readings for searches: (key, time) INCLUDE (values)';

-- The index compares nothing, so one class with no operators serves every type.
CREATE OPERATOR CLASS @extschema@.gpusdtw_ops DEFAULT FOR TYPE anyelement USING gpusdtw
    AS STORAGE anyelement;
COMMENT ON OPERATOR CLASS @extschema@.gpusdtw_ops USING gpusdtw IS 'internal: any column, as the key or the time of an index';
COMMENT ON OPERATOR FAMILY @extschema@.gpusdtw_ops USING gpusdtw IS 'internal: the family of that class';

CREATE FUNCTION @extschema@.gpusdtw_check_index(
    index regclass, OUT index_rows bigint, OUT index_pages bigint, OUT table_pages bigint)
    AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.gpusdtw_check_index IS 'checks a gpusdtw index against its table, and says how much of the table it serves';
