-- What becomes of the released functions

-- The users' objects that hold a function, in words. It is NULL if there are none.
CREATE FUNCTION pg_temp.dependents(functions oid[]) RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(DISTINCT replace(pg_describe_object(classid, objid, objsubid), 'rule _RETURN on ', ''), ', ')
    FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid = ANY (functions)
$$;

CREATE PROCEDURE pg_temp.copy_access(released pg_temp.members, successor regprocedure)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    change text;
BEGIN
    EXECUTE format('ALTER FUNCTION %s OWNER TO %s', successor, released.proowner::regrole);
    IF released.proacl IS NOT DISTINCT FROM (SELECT proacl FROM pg_proc WHERE oid = successor) THEN
        RETURN;
    END IF;

    FOR change IN
        SELECT format(CASE WHEN p.oid = successor THEN 'REVOKE ALL ON FUNCTION %s FROM %s'
                           WHEN is_grantable THEN 'GRANT ALL ON FUNCTION %s TO %s WITH GRANT OPTION'
                           ELSE 'GRANT ALL ON FUNCTION %s TO %s' END,
                      successor, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM pg_proc AS p, aclexplode(coalesce(proacl, acldefault('f', proowner))) WITH ORDINALITY
        WHERE p.oid IN (released.oid, successor)
        ORDER BY p.oid = released.oid, ordinality
    LOOP
        EXECUTE change;
    END LOOP;

    -- A script's grants count as the extension's own, which pg_dump leaves out. These are the user's.
    DELETE FROM pg_init_privs WHERE classoid = 'pg_proc'::regclass AND objoid = successor;
    DELETE FROM pg_shdepend WHERE classid = 'pg_proc'::regclass AND objid = successor AND deptype = 'i'
        AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database());
END
$$;

-- The released function takes its name back, with today's definition. So indexes on it stay in use.
CREATE PROCEDURE pg_temp.reinstate(released pg_temp.members, successor pg_temp.members)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition text := pg_get_functiondef(successor.oid);
BEGIN
    EXECUTE format('COMMENT ON FUNCTION %s IS %L', released.oid::regprocedure, obj_description(successor.oid, 'pg_proc'));
    EXECUTE format('DROP FUNCTION %s', successor.oid::regprocedure);
    EXECUTE format('ALTER FUNCTION %s RENAME TO %I', released.oid::regprocedure, successor.proname);
    EXECUTE definition;
END
$$;

-- The released function becomes a call of its successor, with the old defaults and result types.
-- It leaves the extension, so that it is dumped with the objects that hold it. Its body is parsed
-- here, so it looks nothing up in a caller's search_path, and the planner can still inline it.
CREATE PROCEDURE pg_temp.wrap(released pg_temp.members, successor pg_temp.members)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wrapper regprocedure := released.oid;
    -- An old default may name an argument that this release did not have yet.
    lacking text := array_to_string(ARRAY(SELECT unnest(successor.proargnames) EXCEPT SELECT unnest(released.proargnames)), '|');
    invocation text;
    body text;
BEGIN
    SELECT format('%s.%I(%s)', successor.pronamespace::regnamespace, successor.proname,
                  string_agg(quote_ident(name) || ' => ' || coalesce('coalesce(' || given || ', ' || kept || ')', given, kept),
                             ', ' ORDER BY place))
    INTO invocation
    FROM generate_series(1, successor.pronargs) AS place,
        LATERAL (SELECT successor.proargnames[place], format_type(successor.proargtypes[place - 1], -1)) AS a (name, type)
        LEFT JOIN pg_temp.old_defaults ON (function_name, argument) = (successor.proname, name),
        LATERAL (SELECT '$' || array_position(released.proargnames[:released.pronargs], name) || '::' || type,
                        '(' || regexp_replace(value, '\m(' || lacking || ')\M', 'NULL', 'g') || ')::' || type) AS v (given, kept);

    SELECT coalesce(string_agg(format('found.%I::%s', name, format_type(type, -1)), ', ' ORDER BY place)
                        || ' FROM ' || invocation || ' AS found',
                    invocation || '::' || format_type(released.prorettype, -1))
    INTO body
    FROM unnest(released.proargnames, released.proallargtypes, released.proargmodes)
        WITH ORDINALITY AS c (name, type, mode, place)
    WHERE mode = 't';

    EXECUTE format('CREATE OR REPLACE FUNCTION %s.%I(%s) RETURNS %s LANGUAGE sql %s %s PARALLEL %s COST %s %s '
                   'BEGIN ATOMIC SELECT %s; END',
                   released.pronamespace::regnamespace, released.proname,
                   pg_get_function_arguments(wrapper), pg_get_function_result(wrapper),
                   CASE released.provolatile WHEN 'i' THEN 'IMMUTABLE' WHEN 's' THEN 'STABLE' END,
                   CASE WHEN released.proisstrict THEN 'STRICT' END,
                   CASE released.proparallel WHEN 's' THEN 'SAFE' WHEN 'r' THEN 'RESTRICTED' ELSE 'UNSAFE' END,
                   released.procost, 'ROWS ' || nullif(released.prorows, 0), body);
    EXECUTE format('COMMENT ON FUNCTION %s IS %L', wrapper,
                   format('calls %s as an earlier gpusdtw did; drop it once nothing uses it', successor.proname));

    -- It runs with the caller's rights, so the successor's privileges alone decide who may call it.
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', wrapper);
    EXECUTE format('ALTER EXTENSION gpusdtw DROP FUNCTION %s', wrapper);
    RAISE NOTICE '% keeps the earlier defaults and result types of %', released.proname, successor.proname
        USING DETAIL = format('It is used by %s.', pg_temp.dependents(ARRAY[released.oid])),
              HINT = format('To be rid of it, create those again with %s, and then run: DROP FUNCTION %s',
                            successor.proname, wrapper::oid::regproc);
END
$$;

-- PostgreSQL hides a script's notices unless it asks for them.
CREATE PROCEDURE pg_temp.settle()
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = notice AS $$
DECLARE
    released pg_temp.members;
    successor pg_temp.members;
    is_latest boolean;
    is_unchanged boolean;
    aggregating text := pg_temp.dependents(ARRAY(SELECT oid FROM pg_temp.members WHERE proname = 'sdtw_agg'));
BEGIN
    FOR released IN SELECT * FROM pg_temp.members WHERE proname ~ '^gpusdtw_0_[12]_' ORDER BY proname DESC, pronargs LOOP
        SELECT * INTO STRICT successor FROM pg_temp.members
        WHERE proname = substr(released.proname, length('gpusdtw_0_2_') + 1) AND pronargs >= released.pronargs
        ORDER BY pronargs LIMIT 1;

        is_latest := starts_with(released.proname, 'gpusdtw_0_2_');
        is_unchanged := is_latest
            AND pg_get_function_arguments(released.oid) = pg_get_function_arguments(successor.oid)
            AND pg_get_function_result(released.oid) = pg_get_function_result(successor.oid)
            AND successor.proname NOT IN (SELECT function_name FROM pg_temp.old_defaults);

        IF is_unchanged THEN
            CALL pg_temp.reinstate(released, successor);
        ELSE
            IF is_latest THEN
                CALL pg_temp.copy_access(released, successor.oid);
            END IF;
            IF pg_temp.dependents(ARRAY[released.oid]) IS NULL THEN
                EXECUTE format('DROP FUNCTION %s', released.oid::regprocedure);
            ELSE
                CALL pg_temp.wrap(released, successor);
            END IF;
        END IF;

        -- What a user may have set with ALTER FUNCTION.
        UPDATE pg_proc SET procost = released.procost, prorows = released.prorows,
            prosecdef = released.prosecdef, proconfig = released.proconfig
        WHERE is_latest AND oid = CASE WHEN is_unchanged THEN released.oid ELSE successor.oid END;
    END LOOP;

    IF aggregating IS NOT NULL THEN
        RAISE NOTICE 'stored calls of sdtw_agg take the default normalization of this release'
            USING DETAIL = format('It is used by %s.', aggregating),
                  HINT = 'To keep the results of a call that names none, add "normalization": "zscore" to its options.';
    END IF;
END
$$;

CALL pg_temp.settle();

DROP ROUTINE pg_temp.settle, pg_temp.wrap, pg_temp.reinstate, pg_temp.copy_access, pg_temp.dependents,
    pg_temp.comment_on_member, pg_temp.set_aside;
DROP TABLE pg_temp.old_defaults;
DROP VIEW pg_temp.members;
