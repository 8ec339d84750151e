#include "postgres.h"

#include "catalog/pg_class.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "pg/parallel/workers.h"
#include "pg/plan/calls.h"
#include "pg/plan/divided_scan.h"
#include "pg/plan/statement_shape.h"

static bool
is_plain_table(const RelOptInfo *rel, const RangeTblEntry *item)
{
	return rel->reloptkind == RELOPT_BASEREL && item->rtekind == RTE_RELATION && !item->inh &&
	       item->tablesample == NULL && RELKIND_HAS_TABLE_AM(item->relkind) &&
	       bms_is_empty(rel->lateral_relids);
}

/* Whether its columns go to one of our functions, in the FROM clause or in the first sort key. */
static bool
may_be_searched(PlannerInfo *root, const RelOptInfo *rel)
{
	const TargetEntry *key = root->parse->limitCount != NULL ? first_sort_key(root) : NULL;

	for (int at = -1; (at = bms_next_member(rel->lateral_referencers, at)) >= 0;)
		if (search_call_of(root->simple_rte_array[at]) != NULL)
			return true;
	return key != NULL && IsA(key->expr, FuncExpr) &&
	       search_function(((const FuncExpr *) key->expr)->funcid) != NULL &&
	       is_sorted_by(root, key->expr) &&
	       bms_is_member((int) rel->relid, pull_varnos(root, (Node *) key->expr));
}

void
offer_divided_scan(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *item)
{
	Bulk bulk = {0};
	Readers readers;

	if (!enable_seqscan || !rel->consider_parallel || rel->partial_pathlist != NIL ||
	    rel->rel_parallel_workers == 0 || !is_plain_table(rel, item) || !may_be_searched(root, rel))
		return;
	measure_relation(item->relid, share_of_rows_read(rel), &bulk);
	readers = readers_of_bulk(bulk);

	/* A Batched Search chooses its own workers, but any other plan would take these. */
	readers.workers = Min(readers.workers, max_parallel_workers_per_gather);
	if (readers.workers > 0 && !readers.are_for_toast)
		add_partial_path(rel, create_seqscan_path(root, rel, NULL, readers.workers));
}
