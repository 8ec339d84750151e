\echo Use "ALTER EXTENSION gpusdtw UPDATE" to load this file. \quit

DROP AGGREGATE @extschema@.gpusdtw_scan("any", "any", bytea, integer, integer);
DROP FUNCTION @extschema@.gpusdtw_scan_transition(internal, "any", "any", bytea, integer, integer);

-- A function cannot change its arguments or its result in place, and users' objects may depend on
-- it. So this script renames the released functions, declares today's, and then settles what
-- becomes of each released one.

CREATE VIEW pg_temp.members AS
    SELECT p.* FROM pg_catalog.pg_proc AS p
    JOIN pg_catalog.pg_depend AS d ON d.classid OPERATOR(pg_catalog.=) p.tableoid AND d.objid OPERATOR(pg_catalog.=) p.oid
    JOIN pg_catalog.pg_extension AS e ON d.refclassid OPERATOR(pg_catalog.=) e.tableoid AND d.refobjid OPERATOR(pg_catalog.=) e.oid
    WHERE e.extname OPERATOR(pg_catalog.=) 'gpusdtw' AND d.deptype OPERATOR(pg_catalog.=) 'e'
        AND p.pronamespace OPERATOR(pg_catalog.=) e.extnamespace;

-- Aggregates, and the functions that the extension's own objects use, are replaced in place.
CREATE PROCEDURE pg_temp.set_aside() LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    released record;
BEGIN
    FOR released IN
        SELECT oid, proname FROM pg_temp.members AS m
        WHERE prokind = 'f' AND proname NOT LIKE 'gpusdtw\_0\_1\_%' AND NOT EXISTS (
            SELECT FROM pg_depend AS use
            LEFT JOIN pg_rewrite AS rule ON (rule.tableoid, rule.oid) = (use.classid, use.objid)
            JOIN pg_depend AS member ON member.deptype = 'e' AND (member.classid, member.objid) IN (
                (use.classid, use.objid), ('pg_class'::regclass, rule.ev_class))
            WHERE (use.refclassid, use.refobjid) = ('pg_proc'::regclass, m.oid)
                AND member.refobjid = (SELECT oid FROM pg_extension WHERE extname = 'gpusdtw'))
    LOOP
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', released.oid::regprocedure, 'gpusdtw_0_2_' || released.proname);
    END LOOP;
END
$$;

CALL pg_temp.set_aside();

CREATE PROCEDURE pg_temp.comment_on_member(function_name name, description text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('COMMENT ON FUNCTION %s IS %L',
                   (SELECT oid::regprocedure FROM pg_temp.members WHERE proname = function_name), description);
END
$$;

-- Each value is an expression, in which the function's arguments may appear.
CREATE TABLE pg_temp.old_defaults (function_name name, argument text, value text);
