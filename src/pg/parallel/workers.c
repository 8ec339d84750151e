#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
#include "parser/parse_func.h"
#include "storage/bufmgr.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "pg/base/settings.h"
#include "pg/parallel/workers.h"

/* Reading this takes about as long as starting a worker. */
#define BYTES_PER_WORKER (16.0 * 1024 * 1024)

#define PARTS_PER_READER 4

/* These hold about 17,000 TOAST pointers, which one process looks up while the GPU works. */
#define FEW_PAGES 128

/* With so many rows, an aggregate is cheaper on a foreign server, however stale its statistics. */
#define LEAST_FOREIGN_ROWS 1000

#define NOT_PLANNING (-1)

static get_relation_info_hook_type next_hook;
static int forced_workers = NOT_PLANNING; /* but while plan_with_workers runs */

static void
adjust_relation(PlannerInfo *root, Oid relation, bool is_parent, RelOptInfo *rel)
{
	if (next_hook != NULL)
		next_hook(root, relation, is_parent, rel);
	if (forced_workers > 0 && rel->rel_parallel_workers < 0)
		rel->rel_parallel_workers = forced_workers;
	if (forced_workers != NOT_PLANNING && OidIsValid(rel->serverid))
		rel->tuples = Max(rel->tuples, LEAST_FOREIGN_ROWS);
}

void
install_planner_hook(void)
{
	next_hook = get_relation_info_hook;
	get_relation_info_hook = adjust_relation;
}

void
measure_relation(Oid id, double share_read, Bulk *bulk)
{
	Relation relation = relation_open(id, AccessShareLock);
	double pages = 0;

	if (RELKIND_HAS_TABLE_AM(relation->rd_rel->relkind))
		pages = RelationGetNumberOfBlocks(relation);
	if (OidIsValid(relation->rd_rel->reltoastrelid))
	{
		Relation toast = relation_open(relation->rd_rel->reltoastrelid, AccessShareLock);

		bulk->bytes += share_read * RelationGetNumberOfBlocks(toast) * BLCKSZ;
		relation_close(toast, AccessShareLock);
	}
	relation_close(relation, NoLock);
	bulk->bytes += share_read * pages * BLCKSZ;
	bulk->pages += Max(pages, 1);
}

static int
most_workers(void)
{
	return max_parallel_workers_per_gather > 0 ? Min(gpusdtw_max_cores - 1, max_parallel_workers)
	                                           : 0;
}

Readers
readers_of_bulk(Bulk bulk)
{
	Readers readers = {(int) Min(most_workers(), bulk.bytes / BYTES_PER_WORKER), 1};

	if (readers.workers > 0 && bulk.pages < PARTS_PER_READER * (readers.workers + 1))
		readers.shares = PARTS_PER_READER * (readers.workers + 1);
	readers.are_for_toast = readers.workers > 0 && bulk.pages <= FEW_PAGES;
	readers.is_mostly_toast = bulk.pages * BLCKSZ * (readers.workers + 1) < bulk.bytes;
	return readers;
}

Readers
choose_readers(const Statement *statement)
{
	List *named;
	List *other_dependencies;
	bool has_policies;
	List *relations = NIL;
	ListCell *cell;
	Bulk bulk = {0};

	if (most_workers() == 0)
		return readers_of_bulk(bulk);
	extract_query_dependencies((Node *) statement->query, &named, &other_dependencies,
	                           &has_policies);
	foreach (cell, named)
		relations =
			list_concat(relations, find_all_inheritors(lfirst_oid(cell), AccessShareLock, NULL));
	foreach (cell, relations)
		measure_relation(lfirst_oid(cell), 1, &bulk);
	return readers_of_bulk(bulk);
}

/* Someone who can create objects in the schema could offer a closer match than "any". */
void
check_aggregate(const Statement *statement, char *schema, char *name, const Oid *types,
                int type_count)
{
	const List *targets = statement->query->targetList;
	const Aggref *call = (const Aggref *) linitial_node(TargetEntry, targets)->expr;
	List *qualified = list_make2(makeString(schema), makeString(name));

	if (!IsA(call, Aggref) || call->aggfnoid != LookupFuncName(qualified, type_count, types, false))
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_FUNCTION),
		        errmsg("another function named %s hides the extension's own", name),
		        errhint("Drop it from schema \"%s\".", schema));
}

/* The settings last only for planning, so that functions in a user's view do not run under them. */
const Plan *
plan_with_workers(Statement *statement, int workers)
{
	int nest_level = NewGUCNestLevel();
	int outer_workers = forced_workers;

	set_for_nest_level("jit", "off");
	set_for_nest_level("max_parallel_workers_per_gather", psprintf("%d", workers));
	if (workers > 0)
	{
		set_for_nest_level("parallel_setup_cost", "0");
		set_for_nest_level("parallel_tuple_cost", "0");
	}
	forced_workers = workers;
	PG_TRY();
	{
		statement_plan(statement, workers > 0);
	}
	PG_FINALLY();
	{
		forced_workers = outer_workers;
	}
	PG_END_TRY();
	AtEOXact_GUC(true, nest_level);
	return statement->plan->planTree;
}
