#include "postgres.h"

#include "access/relation.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "pg/base/settings.h"
#include "pg/parallel/workers.h"

/* Reading this takes about as long as starting a worker. */
#define BYTES_PER_WORKER (16.0 * 1024 * 1024)

/* These hold about 17,000 TOAST pointers, which one process looks up while the GPU works. */
#define FEW_PAGES 128

/* With fewer, the reader of the last page would keep the others waiting. */
#define PAGES_PER_READER 4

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

/* As far as the planner expects its rows to pass its own conditions. */
static void
measure_table(const PlannerInfo *root, const RelOptInfo *table, Bulk *bulk)
{
	measure_relation(root->simple_rte_array[table->relid]->relid,
	                 Min(table->rows / Max(table->tuples, 1), 1), bulk);
}

/* A table or a partition that the planner expects to read. */
static bool
is_read_table(const PlannerInfo *root, RelOptInfo *rel)
{
	const RangeTblEntry *item = root->simple_rte_array[rel->relid];

	return item->rtekind == RTE_RELATION && !item->inh && !IS_DUMMY_REL(rel);
}

Bulk
measure_holders(PlannerInfo *root, const RelOptInfo *rows, Expr *series)
{
	Relids holders = pull_varnos(root, (Node *) series);
	Bulk bulk = {0};
	double held_rows = 0;

	for (int at = 1; at < root->simple_rel_array_size; at++)
	{
		RelOptInfo *rel = root->simple_rel_array[at];

		if (rel != NULL && is_read_table(root, rel) &&
		    (bms_is_member(at, holders) || bms_overlap(rel->top_parent_relids, holders)))
		{
			measure_table(root, rel, &bulk);
			held_rows += rel->rows;
		}
	}
	bulk.bytes *= Min(rows->rows / Max(held_rows, 1), 1);
	return bulk;
}

int
count_workers(Bulk bulk)
{
	if (max_parallel_workers_per_gather == 0)
		return 0;
	return (int) Min(Min(gpusdtw_max_cores - 1, max_parallel_workers),
	                 bulk.bytes / BYTES_PER_WORKER);
}

static bool
has_few_pages(Bulk bulk)
{
	return bulk.pages <= Max(FEW_PAGES, PAGES_PER_READER * (count_workers(bulk) + 1));
}

static bool
may_differ_between_runs(Node *expression)
{
	return contain_volatile_functions(expression) || contain_subplans(expression);
}

/* Whether every process is sure to read the same rows, with the same TOAST pointers. */
static bool
is_repeatable(const PlannerInfo *root, const RelOptInfo *rows, const Expr *series)
{
	if (!IsA(series, Var) || root->placeholder_list != NIL ||
	    may_differ_between_runs((Node *) root->parse->jointree))
		return false;
	for (int at = 1; at < root->simple_rel_array_size; at++)
	{
		const RelOptInfo *rel = root->simple_rel_array[at];
		const RangeTblEntry *item = root->simple_rte_array[at];

		if (rel != NULL && (bms_is_member(at, rows->relids) || rel->top_parent_relids != NULL) &&
		    (item->rtekind != RTE_RELATION || item->tablesample != NULL ||
		     OidIsValid(rel->serverid) || may_differ_between_runs((Node *) item->securityQuals)))
			return false;
	}
	return true;
}

Path *
divide_rows(PlannerInfo *root, const RelOptInfo *rows, Expr *series, Bulk bulk, Division *division)
{
	int workers = count_workers(bulk);
	Path *part = rows->partial_pathlist != NIL ? linitial(rows->partial_pathlist) : NULL;
	Path *whole = get_cheapest_parallel_safe_total_inner(rows->pathlist);

	/* Each reader could read all the pointers, and still spend most of its time on its values. */
	bool is_mostly_toast = bulk.pages * BLCKSZ * (workers + 1) < bulk.bytes;

	*division = DIVIDED_BY_CHILD;
	if (workers == 0)
		return NULL;
	if ((part != NULL && !has_few_pages(bulk)) || whole == NULL || !is_mostly_toast ||
	    !is_repeatable(root, rows, series))
		return part;
	*division = has_few_pages(bulk) ? CLAIMED_UNLESS_CACHED : CLAIMED;
	return whole;
}

Path *
divide_keys(PlannerInfo *root, const RelOptInfo *rows, Expr *series, Bulk bulk, Division *division)
{
	*division = has_few_pages(bulk) ? SHARES_FOR_EACH : SHARE_FOR_EACH;
	return is_repeatable(root, rows, series) &&
	               !may_differ_between_runs((Node *) root->processed_tlist)
	           ? get_cheapest_parallel_safe_total_inner(rows->pathlist)
	           : NULL;
}

Path *
gather_readers(PlannerInfo *root, Path *reader, Bulk bulk)
{
	reader->parallel_aware = true;
	reader->parallel_workers = count_workers(bulk);
	return (Path *) create_gather_path(root, reader->parent, reader, reader->pathtarget, NULL,
	                                   &reader->rows);
}

void
offer_divided_scan(PlannerInfo *root, RelOptInfo *table)
{
	const RangeTblEntry *item = root->simple_rte_array[table->relid];
	Bulk bulk = {0};
	int workers;

	if (!enable_seqscan || !table->consider_parallel || table->partial_pathlist != NIL ||
	    table->rel_parallel_workers == 0 || table->reloptkind != RELOPT_BASEREL ||
	    !is_read_table(root, table) || item->tablesample != NULL ||
	    !RELKIND_HAS_TABLE_AM(item->relkind) || !bms_is_empty(table->lateral_relids))
		return;
	measure_table(root, table, &bulk);

	/* A search chooses its own workers, but any other plan would take these. */
	workers = Min(count_workers(bulk), max_parallel_workers_per_gather);
	if (workers > 0 && !has_few_pages(bulk))
		add_partial_path(table, create_seqscan_path(root, table, NULL, workers));
}
