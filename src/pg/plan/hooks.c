/*
 * Loading the library, which installs the planner's hooks. Each lets the planner and other
 * extensions finish first, and then replaces their paths.
 */
#include "postgres.h"

#include "optimizer/geqo.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"

#include "pg/base/settings.h"
#include "pg/index/access_method.h"
#include "pg/index/indexed_read.h"
#include "pg/parallel/scan.h"
#include "pg/plan/choosing_select.h"
#include "pg/plan/node.h"
#include "pg/plan/search_path.h"
#include "pg/plan/statement_shape.h"

static set_rel_pathlist_hook_type next_relation_hook;
static join_search_hook_type next_join_hook;
static create_upper_paths_hook_type next_upper_hook;

static bool
may_use_nodes(RelOptInfo *rel)
{
	return gpusdtw_enable_nodes && rel->pathlist != NIL && !IS_DUMMY_REL(rel);
}

/* A Batched Search stands for a whole FROM clause, and cannot check one of its rows again. */
static bool
may_be_batched(const PlannerInfo *root, const RelOptInfo *rel)
{
	return bms_is_subset(root->all_baserels, rel->relids) && only_reads_rows(root);
}

/* Whether its columns go to one of our functions, in the FROM clause or in the first sort key. */
static bool
may_be_searched(PlannerInfo *root, const RelOptInfo *rel)
{
	FuncExpr *distance = nearest_call(root);

	for (int at = -1; (at = bms_next_member(rel->lateral_referencers, at)) >= 0;)
		if (search_call_of(root->simple_rte_array[at]) != NULL)
			return true;
	return distance != NULL &&
	       bms_is_member((int) rel->relid, pull_varnos(root, (Node *) distance));
}

static void
plan_relation(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *item)
{
	if (next_relation_hook != NULL)
		next_relation_hook(root, rel, index, item);

	/* What a choosing SELECT means does not depend on the setting. */
	if (is_chosen_from(item) ? !IS_DUMMY_REL(rel) : may_use_nodes(rel))
		plan_function(root, rel, item);
	if (!may_use_nodes(rel) || (only_reads_rows(root) && plan_threshold(root, rel)))
		return;
	if (may_be_searched(root, rel))
		offer_divided_scan(root, rel);
	if (may_be_batched(root, rel))
		plan_nearest(root, rel);
}

static RelOptInfo *
plan_join(PlannerInfo *root, int levels, List *relations)
{
	RelOptInfo *join;

	if (next_join_hook != NULL)
		join = next_join_hook(root, levels, relations);
	else if (enable_geqo && levels >= geqo_threshold)
		join = geqo(root, levels, relations);
	else
		join = standard_join_search(root, levels, relations);
	if (may_use_nodes(join) && may_be_batched(root, join) && !plan_nearest(root, join))
		plan_matches(root, join);
	return join;
}

static void
plan_upper_stage(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
                 void *extra)
{
	if (stage == UPPERREL_ORDERED)
		restore_partitions(input);
	if (next_upper_hook != NULL)
		next_upper_hook(root, stage, input, output, extra);
	if (stage == UPPERREL_FINAL)
		put_readers_on_top(root, input, output);
}

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

/* A parallel worker that is sent a plan must know its nodes too. */
void
_PG_init(void)
{
	define_settings();
	install_shard_hook();
	install_index_hook();
	read_by_index = read_with_indexes;
	group_in_parallel = group_with_workers;
	RegisterCustomScanMethods(&scan_node.plan);
	RegisterCustomScanMethods(&chunk_node.plan);
	RegisterCustomScanMethods(&run_node.plan);
	RegisterCustomScanMethods(&search_node.plan);
	RegisterCustomScanMethods(&function_node.plan);
	next_relation_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = plan_relation;
	next_join_hook = join_search_hook;
	join_search_hook = plan_join;
	next_upper_hook = create_upper_paths_hook;
	create_upper_paths_hook = plan_upper_stage;
}
