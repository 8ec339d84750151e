/*
 * postgres_fdw ships no partial aggregate, but it does ship a whole one over one foreign table, and
 * runs the branches of a UNION ALL at the same time. So each shard gets a branch of its own. One
 * that cannot be shipped, or is local, runs here.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "parser/parse_func.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/varlena.h"

#include "pg/parallel/scan.h"
#include "pg/source/columns.h"

#define AGGREGATE_NAME "gpusdtw_shard"

/* With so many rows, an aggregate is cheaper on a foreign server, however stale its statistics. */
#define LEAST_FOREIGN_ROWS 1000

static get_relation_info_hook_type next_hook;

typedef struct Gathering
{
	const List *shards;
	BestMatches *best;
	List *overflowed; /* of those shards */
} Gathering;

static bool
is_foreign(const Source *shard)
{
	return get_rel_relkind(shard->id) == RELKIND_FOREIGN_TABLE;
}

static const ForeignServer *
server_of(const Source *shard)
{
	return GetForeignServer(GetForeignServerIdByRelId(shard->id));
}

/* No other wrapper is known to ship the aggregate, so there is no advice to give about it. */
static bool
is_remote(const Source *shard)
{
	Oid handler =
		is_foreign(shard) ? GetForeignDataWrapper(server_of(shard)->fdwid)->fdwhandler : InvalidOid;

	return OidIsValid(handler) && strcmp(get_func_name(handler), "postgres_fdw_handler") == 0;
}

/* The hook knows a branch by its aggregate. */
static void
adjust_foreign_table(PlannerInfo *root, Oid relation, bool is_parent, RelOptInfo *rel)
{
	const List *targets = root->parse->targetList;
	const Expr *first = targets != NIL ? linitial_node(TargetEntry, targets)->expr : NULL;

	if (next_hook != NULL)
		next_hook(root, relation, is_parent, rel);
	if (OidIsValid(rel->serverid) && first != NULL && IsA(first, Aggref) &&
	    strcmp(get_func_name(((const Aggref *) first)->aggfnoid), AGGREGATE_NAME) == 0)
		rel->tuples = Max(rel->tuples, LEAST_FOREIGN_ROWS);
}

void
install_shard_hook(void)
{
	next_hook = get_relation_info_hook;
	get_relation_info_hook = adjust_foreign_table;
}

/* Naming a partition would check its own privileges and policies, in place of the parent's. */
static bool
is_wholly_readable(const Source *source, const Source *table)
{
	bool has_policies = check_enable_rls(table->id, InvalidOid, true) == RLS_ENABLED;

	if (!has_policies && pg_class_aclcheck(table->id, GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
	    DatumGetBool(DirectFunctionCall2(has_schema_privilege_id,
	                                     ObjectIdGetDatum(get_rel_namespace(table->id)),
	                                     CStringGetTextDatum("USAGE"))))
		return true;
	if (!source->was_scanned)
		ereport(
			NOTICE, errmsg("pulling the rows of %s from its shards", source->relation),
			has_policies ? errdetail("Row-level security limits this role on %s.", table->relation)
						 : errdetail("This role cannot select all of %s.", table->relation),
			errhint(
				"Shards search their own rows for a role that can select all of the table and of each partition."));
	return false;
}

static Statement *
prepare_branches(const Source *source, const List *shards, char *schema)
{
	StringInfoData select;
	ListCell *cell;

	initStringInfo(&select);
	foreach (cell, shards)
	{
		const Source *shard = lfirst(cell);

		appendStringInfo(
			&select, "%sSELECT %s(%s, %s, $1), %d FROM %s%s", select.len > 0 ? " UNION ALL " : "",
			quote_qualified_identifier(schema, AGGREGATE_NAME), shard->key, shard->series,
			foreach_current_index(cell), shard->relation, shard->filter);
	}
	return statement_parse(select.data, source->relation, bytea_parameter(NULL));
}

/* Someone who can create objects in the schema could offer a closer match than "any". */
static Statement *
prepare_checked_branch(Source *shard, char *schema)
{
	const Oid types[] = {ANYOID, ANYOID, BYTEAOID};
	Statement *statement = prepare_branches(shard, list_make1(shard), schema);
	const Aggref *call = (Aggref *) linitial_node(TargetEntry, statement->query->targetList)->expr;
	List *name = list_make2(makeString(schema), makeString(AGGREGATE_NAME));

	if (!IsA(call, Aggref) || call->aggfnoid != LookupFuncName(name, lengthof(types), types, false))
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_FUNCTION),
		        errmsg("another function named %s hides the extension's own", AGGREGATE_NAME),
		        errhint("Drop it from schema \"%s\".", schema));
	return statement;
}

static bool
is_shipped(Source *shard, char *schema)
{
	Statement *statement = prepare_checked_branch(shard, schema);

	statement_plan(statement, false);
	return IsA(statement->plan->planTree, ForeignScan);
}

List *
list_shards(Source *source, char *schema)
{
	List *shards = NIL;
	bool has_remote = false;
	ListCell *cell;

	if (get_rel_relkind(source->id) == RELKIND_VIEW)
		return is_shipped(source, schema) ? list_make1(source) : NIL;
	if (get_rel_relkind(source->id) != RELKIND_PARTITIONED_TABLE &&
	    (!is_foreign(source) || has_subclass(source->id)))
		return NIL;
	foreach (cell, find_all_inheritors(source->id, AccessShareLock, NULL))
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE)
		{
			Source *shard = palloc(sizeof(Source));

			*shard = *source;
			shard->id = lfirst_oid(cell);
			shard->relation = relation_sql(shard->id);
			shards = lappend(shards, shard);
			has_remote |= is_remote(shard);
		}
	return has_remote ? shards : NIL;
}

static const char *
hint_to_ship(const ForeignServer *server)
{
	const char *change = "ADD extensions 'gpusdtw'";
	ListCell *cell;

	foreach (cell, server->options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, "extensions") == 0)
		{
			const char *listed = defGetString(lfirst(cell));
			List *names = NIL;

			SplitIdentifierString(pstrdup(listed), ',', &names);
			for (int at = 0; at < list_length(names); at++)
				if (strcmp(list_nth(names, at), "gpusdtw") == 0)
					return "To search them there, the key and the series must have types that are built in or of a listed extension, and use_remote_estimate should be off.";
			change = psprintf(
				"SET extensions %s",
				quote_literal_cstr(psprintf("gpusdtw%s%s", names != NIL ? ", " : "", listed)));
		}
	return psprintf(
		"To search them there, install gpusdtw there and run: ALTER SERVER %s OPTIONS (%s).",
		quote_identifier(server->servername), change);
}

/* Returns how many shards are searched where they lie. */
static int
advise_on_shipping(const List *shards, char *schema)
{
	int shipped = 0;
	ListCell *cell;

	foreach (cell, shards)
	{
		Source *shard = lfirst(cell);
		const ForeignServer *server = is_remote(shard) ? server_of(shard) : NULL;
		ErrorContextCallback naming;
		bool is_searched_there;

		if (server == NULL)
			continue;

		/* With use_remote_estimate, planning asks the server. */
		push_context(&naming,
		             psprintf("planning the search on foreign server \"%s\"", server->servername));
		is_searched_there = is_shipped(shard, schema);
		error_context_stack = naming.previous;
		shipped += is_searched_there;
		if (!is_searched_there)
			ereport(NOTICE,
			        errmsg("pulling the rows of %s from foreign server \"%s\"", shard->relation,
			               server->servername),
			        errhint("%s", hint_to_ship(server)));
	}
	return shipped;
}

static void
advise_on_concurrency(const Source *source, const Plan *plan, int shipped)
{
	if (IsA(plan, Append) && ((const Append *) plan)->nasyncplans < shipped)
		ereport(
			NOTICE, errmsg("some shards of %s are searched one after another", source->relation),
			errhint(
				"Give each foreign server the option async_capable 'true', and leave enable_async_append on."));
}

static void
gather(void *argument, const NullableDatum *columns)
{
	Gathering *gathering = argument;
	Source *shard = list_nth(gathering->shards, DatumGetInt32(columns[1].value));
	const BestMatches *found;
	MemoryContext caller;

	if (columns[0].isnull)
		return;
	found = best_matches_deserialize(DatumGetByteaPP(columns[0].value));
	if (found->query_count != gathering->best->query_count)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
		        errmsg("shard %s answered another search", shard->relation));
	if (!found->overflowed)
	{
		best_matches_merge(gathering->best, found);
		return;
	}
	if (is_remote(shard))
		ereport(
			NOTICE,
			errmsg("pulling the rows of %s, which has too many matches to send", shard->relation),
			errhint("Give a lower k or max_distance."));
	caller = MemoryContextSwitchTo(gathering->best->memory.context);
	gathering->overflowed = lappend(gathering->overflowed, shard);
	MemoryContextSwitchTo(caller);
}

List *
search_shards(Source *source, List *shards, const Request *request, char *schema, BestMatches *best)
{
	Gathering gathering = {shards, best};
	Statement *statement;
	int shipped;
	ListCell *cell;

	if (!is_wholly_readable(source, source))
		return list_make1(source);
	foreach (cell, shards)
		if (!is_wholly_readable(source, lfirst(cell)))
			return list_make1(source);

	/* All branches have the same types, so they call the same aggregate. */
	prepare_checked_branch(linitial(shards), schema);
	shipped = source->was_scanned ? 0 : advise_on_shipping(shards, schema);
	statement = prepare_branches(source, shards, schema);
	statement_plan(statement, false);
	advise_on_concurrency(source, statement->plan->planTree, shipped);
	statement->parameters = bytea_parameter(request);
	statement_visit(statement, gather, &gathering);
	return gathering.overflowed;
}
