-- Programs depend on all of this. Lines and last arguments may be added, but nothing may change or go.
\pset tuples_only on
\pset format unaligned
SELECT format('%s(%s) -> %s; volatility %s, parallel %s', proname, pg_get_function_arguments(p.oid),
              pg_get_function_result(p.oid), provolatile, proparallel)
FROM pg_proc AS p
JOIN pg_depend ON objid = p.oid AND deptype = 'e'
WHERE obj_description(p.oid, 'pg_proc') NOT LIKE 'internal%'
ORDER BY proname COLLATE "C", pg_get_function_arguments(p.oid) COLLATE "C";

SELECT format('%s(%s)', attrelid::regclass, string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum))
FROM pg_attribute JOIN pg_depend ON objid = attrelid AND deptype = 'e'
GROUP BY attrelid ORDER BY 1;

SELECT typname, typbasetype::regtype FROM pg_type WHERE oid = 'timeseries'::regtype;

LOAD 'gpusdtw';
SELECT name, vartype, context, unit, enumvals FROM pg_settings WHERE name LIKE 'gpusdtw.%' ORDER BY name;
