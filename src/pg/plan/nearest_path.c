/*
 * Statements that are sorted by dtw_distance and have a LIMIT.
 *
 * The call is one of the node's columns, so the planner makes the plan above it read that column
 * instead of making the call.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"

#include "pg/plan/calls.h"
#include "pg/plan/search_path.h"
#include "pg/plan/statement_shape.h"

FuncExpr *
nearest_call(const PlannerInfo *root)
{
	const TargetEntry *key = root->parse->limitCount != NULL ? first_sort_key(root) : NULL;

	return key != NULL && is_sorted_by(root, key->expr) && is_pair_call((Node *) key->expr)
	           ? (FuncExpr *) key->expr
	           : NULL;
}

static List *
sources_of_order(const Path *path)
{
	if (IsA(path, NestPath) || IsA(path, MergePath))
		return list_make1(((const JoinPath *) path)->outerjoinpath);
	if (IsA(path, GatherMergePath))
		return list_make1(((const GatherMergePath *) path)->subpath);
	if (IsA(path, MergeAppendPath))
		return ((const MergeAppendPath *) path)->subpaths;
	if (IsA(path, AppendPath))
		return ((const AppendPath *) path)->subpaths;
	return IsA(path, CustomPath) ? ((const CustomPath *) path)->custom_paths : NIL;
}

/* NOLINTBEGIN(misc-no-recursion): it follows a tree, and checks the stack */
/* The share of a path's rows that come in the order of the first key, with no Sort. */
static double
share_in_order(const Path *path, List *keys)
{
	List *sources = sources_of_order(path);
	double rows = 0;
	double rows_in_order = 0;
	ListCell *cell;

	check_stack_depth();
	if (IsA(path, SortPath) || path->pathkeys == NIL || linitial(path->pathkeys) != linitial(keys))
		return 0;
	foreach (cell, sources)
	{
		const Path *source = lfirst(cell);

		rows += source->rows;
		rows_in_order += source->rows * share_in_order(source, keys);
	}
	return sources == NIL ? 1 : rows_in_order / Max(rows, 1);
}
/* NOLINTEND(misc-no-recursion) */

/*
 * An index on the distance, or a foreign server that sorts by it, does better than a search. A Sort
 * does not. The planner offers one below the joins for any table that workers could read, and
 * TimescaleDB offers one for each compressed chunk.
 */
static bool
has_order_at_source(const PlannerInfo *root, const RelOptInfo *top)
{
	ListCell *cell;

	foreach (cell, top->pathlist)
		if (share_in_order(lfirst(cell), root->sort_pathkeys) >= 0.5)
			return true;
	return false;
}

/* The series is held only if something other than the distance needs it. */
static bool
hold_other_targets(const PlannerInfo *root, SearchDraft *draft)
{
	const TargetEntry *key = first_sort_key(root);
	ListCell *cell;

	foreach (cell, root->processed_tlist)
		if (lfirst(cell) != key &&
		    !draft_hold_columns(draft, (Node *) lfirst_node(TargetEntry, cell)->expr))
			return false;
	return true;
}

bool
plan_nearest(PlannerInfo *root, RelOptInfo *top)
{
	FuncExpr *call = nearest_call(root);
	SearchDraft draft = {.input = top, .rows = top->rows};

	if (call == NULL)
		return false;
	draft.recipe.bounds = bounds_of_limit(root);
	draft.recipe.bounds.limit_is_bound = true;

	if (draft.recipe.bounds.limit == NIL || !limit_counts_rows(root) ||
	    root->sort_pathkeys == NIL || has_order_at_source(root, top) ||
	    !draft_take_pair(&draft, call) || !hold_other_targets(root, &draft))
		return false;

	draft.output = create_empty_pathtarget();
	add_new_columns_to_pathtarget(draft.output, list_concat_copy(draft.held, draft.results));
	set_pathtarget_cost_width(root, draft.output);
	use_batched_search(root, top, &draft);
	return true;
}
