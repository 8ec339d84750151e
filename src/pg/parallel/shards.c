/*
 * postgres_fdw ships no partial aggregate, but it does ship a whole one over one foreign table, and
 * runs the branches of a UNION ALL at the same time. So each shard gets a branch of its own. One
 * that cannot be shipped, or is local, runs here.
 *
 * A series with times has many rows, so a shard of those is a table that has whole series: a
 * partition, or a whole tree of partitions that are not divided by the key.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/relation.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/plancat.h"
#include "parser/parse_func.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rls.h"
#include "utils/typcache.h"
#include "utils/varlena.h"

#include "pg/base/compat.h"
#include "pg/parallel/scan.h"
#include "pg/parallel/timed_shard.h"
#include "pg/source/columns.h"
#include "pg/source/row_filter.h"

#define AGGREGATE_NAME "gpusdtw_shard"

/* With so many rows, an aggregate is cheaper on a foreign server, however stale its statistics. */
#define LEAST_FOREIGN_ROWS 1000

static relation_hook_type next_hook;

typedef struct Gathering
{
	const List *shards;
	BestMatches *best;
	List *overflowed;     /* of those shards */
	TimedAnswers answers; /* in place of both, if the source has times */
} Gathering;

/* What each branch calls. The request is the last parameter. */
typedef struct ShardCall
{
	char *schema;
	Oid aggregate; /* or InvalidOid if the catalog is too old to have it */
	char *arguments;
	char *filter; /* what follows the table's name */
	ParamListInfo parameters;
} ShardCall;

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
adjust_foreign_table(RELATION_HOOK_PARAMETERS)
{
	const List *targets = root->parse->targetList;
	const Expr *first = targets != NIL ? linitial_node(TargetEntry, targets)->expr : NULL;

	if (next_hook != NULL)
		next_hook(RELATION_HOOK_ARGUMENTS);
	if (OidIsValid(rel->serverid) && first != NULL && IsA(first, Aggref) &&
	    strcmp(get_func_name(((const Aggref *) first)->aggfnoid), AGGREGATE_NAME) == 0)
		rel->tuples = Max(rel->tuples, LEAST_FOREIGN_ROWS);
}

void
install_shard_hook(void)
{
	next_hook = relation_hook;
	relation_hook = adjust_foreign_table;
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

static Oid
find_aggregate(char *schema, int argument_count, const Oid *types)
{
	return LookupFuncName(list_make2(makeString(schema), makeString(AGGREGATE_NAME)),
	                      argument_count, types, true);
}

static List *
sent_values(const TimedTable *table)
{
	return table->rate_column != 0 ? lappend_int(list_copy(table->values), table->rate_column)
	                               : table->values;
}

static ShardCall
call_for(const Source *source, char *schema, const Request *request)
{
	const Oid for_arrays[] = {ANYOID, ANYOID, BYTEAOID};
	const Oid for_times[] = {ANYOID, ANYOID, BYTEAOID, BYTEAOID, ANYOID};
	const TimedTable *table = source->table;
	RowFilter filter;
	int count;

	if (table == NULL)
		return (ShardCall){schema, find_aggregate(schema, lengthof(for_arrays), for_arrays),
		                   psprintf("%s, %s, $1", source->key, source->series), source->filter,
		                   bytea_parameter(request)};
	filter = filter_by_time_and_key(table);
	count = filter.values->numParams;
	return (ShardCall){schema, find_aggregate(schema, lengthof(for_times), for_times),
	                   psprintf("%s, %s, $%d, $%d, %s", table->key_sql,
	                            quote_identifier(NameStr(table->time.attname)), count + 2,
	                            count + 1, column_names(table->relation, sent_values(table))),
	                   filter.sql.data + strlen(table->select),
	                   timed_shard_parameters(table, filter.values, request, false)};
}

static Statement *
prepare_branches(const Source *source, const List *shards, const ShardCall *call)
{
	StringInfoData select;
	ListCell *cell;

	initStringInfo(&select);
	foreach (cell, shards)
		appendStringInfo(
			&select, "%sSELECT %s(%s), %d FROM %s%s", select.len > 0 ? " UNION ALL " : "",
			quote_qualified_identifier(call->schema, AGGREGATE_NAME), call->arguments,
			foreach_current_index(cell), ((const Source *) lfirst(cell))->relation, call->filter);
	return statement_parse(select.data, source->relation, call->parameters);
}

/* Someone who can create objects in the schema could offer a closer match than "any". */
static Statement *
prepare_checked_branch(Source *shard, const ShardCall *call)
{
	Statement *statement = prepare_branches(shard, list_make1(shard), call);
	const Aggref *found = (Aggref *) linitial_node(TargetEntry, statement->query->targetList)->expr;

	if (!IsA(found, Aggref) || found->aggfnoid != call->aggregate)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_FUNCTION),
		        errmsg("another function named %s hides the extension's own", AGGREGATE_NAME),
		        errhint("Drop it from schema \"%s\".", call->schema));
	return statement;
}

static bool
is_shipped(Source *shard, const ShardCall *call)
{
	Statement *statement = prepare_checked_branch(shard, call);

	statement_plan(statement, false);
	return IsA(statement->plan->planTree, ForeignScan);
}

/* Whether equal values of the column have the same bits, so that no expression tells them apart. */
static bool
has_one_spelling(Form_pg_attribute column)
{
	const TypeCacheEntry *type =
		lookup_type_cache(getBaseType(column->atttypid), TYPECACHE_BTREE_OPFAMILY);
	Oid test = get_opfamily_proc(type->btree_opf, type->btree_opintype, type->btree_opintype,
	                             BTEQUALIMAGE_PROC);

	return OidIsValid(test) &&
	       DatumGetBool(OidFunctionCall1Coll(test, column->attcollation,
	                                         ObjectIdGetDatum(type->btree_opintype)));
}

/* A table with foreign partitions has no primary key, so its key has at most one column. */
static bool
is_divided_by_key(Oid id, const TimedTable *table)
{
	Relation relation = relation_open(id, NoLock);
	PartitionKey parts = RelationGetPartitionKey(relation);
	Form_pg_attribute key = list_length(table->key) == 1 ? key_column(table, 0) : NULL;
	int number = key != NULL ? get_attnum(id, NameStr(key->attname)) : InvalidAttrNumber;
	Bitmapset *used = NULL;
	bool is_divided = key != NULL;

	pull_varattnos((Node *) parts->partexprs, 1, &used);
	is_divided &=
		bms_is_subset(used, bms_make_singleton(number - FirstLowInvalidHeapAttributeNumber));
	for (int at = 0; is_divided && at < parts->partnatts; at++)
		if (parts->partattrs[at] != number || parts->partcollation[at] != key->attcollation)
			is_divided = (parts->partattrs[at] == number || parts->partattrs[at] == 0) &&
			             has_one_spelling(key);
	relation_close(relation, NoLock);
	return is_divided;
}

static Source *
part_of(const Source *source, Oid id)
{
	Source *part = palloc(sizeof(Source));

	*part = *source;
	part->id = id;
	part->relation = relation_sql(id);
	return part;
}

static bool
has_remote_rows(const Source *source)
{
	ListCell *cell;

	foreach (cell, find_all_inheritors(source->id, AccessShareLock, NULL))
		if (is_remote(&(Source){.id = lfirst_oid(cell)}))
			return true;
	return false;
}

/* Whether it has partitions that can be searched apart. */
static bool
can_divide(const Source *source, const List *children)
{
	if (get_rel_relkind(source->id) != RELKIND_PARTITIONED_TABLE)
		return false;
	if (source->table == NULL || list_length(children) <= 1 ||
	    is_divided_by_key(source->id, source->table))
		return true;
	if (!source->was_scanned && has_remote_rows(source))
		ereport(NOTICE, errmsg("pulling the rows of %s from its shards", source->relation),
		        errdetail("One series may have rows in several of its partitions."),
		        errhint("Shards search their own rows if the table is partitioned by its key "
		                "alone. On each shard, it may be partitioned again by time."));
	return false;
}

static List *
divide(Source *source)
{
	List *parts = list_make1(source);
	List *shards = NIL;

	for (int at = 0; at < list_length(parts); at++)
	{
		Source *part = list_nth(parts, at);
		List *children = find_inheritance_children(part->id, AccessShareLock);
		ListCell *cell;

		if (!can_divide(part, children))
			shards = lappend(shards, part);
		else
			foreach (cell, children)
				parts = lappend(parts, part_of(source, lfirst_oid(cell)));
	}
	return shards;
}

static bool
can_call(const Source *source, const ShardCall *call)
{
	int most = FUNC_MAX_ARGS - 1 - TIMED_SHARD_FIXED_ARGUMENTS;

	if (source->table == NULL || list_length(sent_values(source->table)) <= most)
		return OidIsValid(call->aggregate);
	if (get_rel_relkind(source->id) != RELKIND_VIEW)
		ereport(NOTICE, errmsg("pulling the rows of %s from its shards", source->relation),
		        errhint("Shards search their own rows for up to %d value columns.", most));
	return false;
}

List *
list_shards(Source *source, char *schema)
{
	char kind = get_rel_relkind(source->id);
	bool is_divisible = kind == RELKIND_PARTITIONED_TABLE ||
	                    (kind == RELKIND_FOREIGN_TABLE && !has_subclass(source->id));
	ShardCall call;
	List *shards;
	ListCell *cell;

	if (kind != RELKIND_VIEW && !(is_divisible && has_remote_rows(source)))
		return NIL;
	call = call_for(source, schema, NULL);
	if (!can_call(source, &call))
		return NIL;
	if (kind == RELKIND_VIEW)
		return is_shipped(source, &call) ? list_make1(source) : NIL;
	shards = divide(source);
	foreach (cell, shards)
		if (is_remote(lfirst(cell)))
			return shards;
	return NIL;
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
					return "To search them there, the columns must have types that are built in or of a listed extension, and use_remote_estimate should be off.";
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
advise_on_shipping(const List *shards, const ShardCall *call)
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
		is_searched_there = is_shipped(shard, call);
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
advise_on_overflow(const Source *shard)
{
	ereport(NOTICE,
	        errmsg("pulling the rows of %s, which has too many matches to send", shard->relation),
	        errhint("Give a lower k or max_distance."));
}

static void
check_answer(const Gathering *gathering, const Source *shard, const BestMatches *found)
{
	if (found->query_count != gathering->best->query_count)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
		        errmsg("shard %s answered another search", shard->relation));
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
	check_answer(gathering, shard, found);
	if (!found->overflowed)
	{
		best_matches_merge(gathering->best, found);
		return;
	}
	if (is_remote(shard))
		advise_on_overflow(shard);
	caller = MemoryContextSwitchTo(gathering->best->memory.context);
	gathering->overflowed = lappend(gathering->overflowed, shard);
	MemoryContextSwitchTo(caller);
}

static void
gather_timed(void *argument, const NullableDatum *columns)
{
	Gathering *gathering = argument;
	Source *shard = list_nth(gathering->shards, DatumGetInt32(columns[1].value));

	if (!columns[0].isnull)
		check_answer(gathering, shard,
		             timed_answers_keep(&gathering->answers, DatumGetByteaPP(columns[0].value)));
}

List *
search_shards(Source *source, List *shards, const Request *request, char *schema, BestMatches *best,
              ResultRows *rows)
{
	Gathering gathering = {shards, best, .answers = {best->memory.context, source->table}};
	ShardCall call = call_for(source, schema, request);
	Statement *statement;
	int shipped;
	ListCell *cell;

	if (!is_wholly_readable(source, source))
		return list_make1(source);
	foreach (cell, shards)
		if (!is_wholly_readable(source, lfirst(cell)))
			return list_make1(source);

	/* All branches have the same types, so they call the same aggregate. */
	prepare_checked_branch(linitial(shards), &call);
	shipped = source->was_scanned ? 0 : advise_on_shipping(shards, &call);
	statement = prepare_branches(source, shards, &call);
	statement_plan(statement, false);
	advise_on_concurrency(source, statement->plan->planTree, shipped);
	statement_visit(statement, source->table == NULL ? gather : gather_timed, &gathering);

	/* Only the source itself can locate what this process finds in its rows. */
	if (gathering.answers.overflowed)
	{
		advise_on_overflow(source);
		return list_make1(source);
	}
	if (source->table != NULL)
		timed_answers_take(&gathering.answers, best, rows);
	return gathering.overflowed;
}
