#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/cost.h"
#include "optimizer/plancat.h"
#include "storage/bufmgr.h"
#include "utils/guc.h"
#include "utils/plancache.h"
#include "utils/rel.h"

#include "pg/planning.h"
#include "pg/series.h"
#include "pg/settings.h"

/* Reading this takes about as long as starting a worker. */
#define BYTES_PER_WORKER (16.0 * 1024 * 1024)

#define PARTS_PER_READER 4

static get_relation_info_hook_type next_hook;
static int forced_workers; /* while plan_with_workers runs */

static void
force_workers(PlannerInfo *root, Oid relation, bool is_parent, RelOptInfo *rel)
{
	if (next_hook != NULL)
		next_hook(root, relation, is_parent, rel);
	if (forced_workers > 0 && rel->rel_parallel_workers < 0)
		rel->rel_parallel_workers = forced_workers;
}

void
install_planner_hook(void)
{
	next_hook = get_relation_info_hook;
	get_relation_info_hook = force_workers;
}

/* Returns the relation's own pages, and adds those and its TOAST table's to *bytes. */
static double
measure_relation(Oid id, double *bytes)
{
	Relation relation = relation_open(id, AccessShareLock);
	double pages = 0;

	if (RELKIND_HAS_TABLE_AM(relation->rd_rel->relkind))
		pages = RelationGetNumberOfBlocks(relation);
	if (OidIsValid(relation->rd_rel->reltoastrelid))
	{
		Relation toast = relation_open(relation->rd_rel->reltoastrelid, AccessShareLock);

		*bytes += (double) RelationGetNumberOfBlocks(toast) * BLCKSZ;
		relation_close(toast, AccessShareLock);
	}
	relation_close(relation, NoLock);
	*bytes += pages * BLCKSZ;
	return pages;
}

Readers
choose_readers(SPIPlanPtr statement)
{
	const CachedPlanSource *source = linitial(SPI_plan_get_plan_sources(statement));
	int most = Min(gpusdtw_max_cores - 1, max_parallel_workers);
	List *relations = NIL;
	ListCell *cell;
	double pages = 0;
	double bytes = 0;
	Readers readers = {0, 1};

	if (most == 0 || max_parallel_workers_per_gather == 0)
		return readers;
	foreach (cell, source->relationOids)
		relations =
			list_concat(relations, find_all_inheritors(lfirst_oid(cell), AccessShareLock, NULL));
	foreach (cell, relations)
	{
		double own_pages = measure_relation(lfirst_oid(cell), &bytes);

		pages += Max(own_pages, 1);
	}

	readers.workers = (int) Min(most, bytes / BYTES_PER_WORKER);
	if (readers.workers > 0 && pages < PARTS_PER_READER * (readers.workers + 1))
		readers.shares = PARTS_PER_READER * (readers.workers + 1);
	return readers;
}

/* The settings last only for planning, so that functions in a user's view do not run under them. */
void
plan_with_workers(SPIPlanPtr statement, int workers)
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
		ReleaseCachedPlan(SPI_plan_get_cached_plan(statement), NULL);
	}
	PG_FINALLY();
	{
		forced_workers = outer_workers;
	}
	PG_END_TRY();
	AtEOXact_GUC(true, nest_level);
}

/*
 * Arguments are declared float8[], but the C functions read any numeric array. Removing the cast
 * saves a copy, and lets the cache see the column's TOAST pointer.
 */
PG_FUNCTION_INFO_V1(gpusdtw_uncast_support);
Datum
gpusdtw_uncast_support(PG_FUNCTION_ARGS)
{
	const Node *request = (const Node *) PG_GETARG_POINTER(0);
	FuncExpr *call;
	ListCell *cell;

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);
	call = copyObject(((const SupportRequestSimplify *) request)->fcall);
	foreach (cell, call->args)
	{
		ArrayCoerceExpr *cast = lfirst(cell);

		if (IsA(cast, ArrayCoerceExpr) && is_numeric_array_type(exprType((Node *) cast->arg)))
			lfirst(cell) = cast->arg;
	}
	PG_RETURN_POINTER(call);
}
