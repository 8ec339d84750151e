/*
 * Statements that are sorted by dtw_distance and have a LIMIT.
 *
 * The call is one of the node's columns, so the planner makes the plan above it read that column
 * instead of making the call.
 */
#include "postgres.h"

#include "optimizer/clauses.h"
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
	const SearchFunction *function;

	if (key == NULL || !IsA(key->expr, FuncExpr) || !is_sorted_by(root, key->expr))
		return NULL;
	function = search_function(((const FuncExpr *) key->expr)->funcid);
	return function != NULL && function->kind == CALL_OF_PAIR ? (FuncExpr *) key->expr : NULL;
}

/* The path that a sorted path takes its order from. */
static const Path *
source_of_order(const Path *path)
{
	for (;;)
		if (IsA(path, NestPath) || IsA(path, MergePath))
			path = ((const JoinPath *) path)->outerjoinpath;
		else if (IsA(path, GatherMergePath))
			path = ((const GatherMergePath *) path)->subpath;
		else
			return path;
}

/*
 * An index on the distance, or a foreign server that sorts by it, does better than a search. A Sort
 * does not, and the planner offers one below the joins for any table that workers could read.
 */
static bool
has_order_at_source(const PlannerInfo *root, const RelOptInfo *top)
{
	ListCell *cell;

	foreach (cell, presorted_paths(top, root->sort_pathkeys))
		if (!IsA(source_of_order(lfirst(cell)), SortPath))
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
	draft.results = list_make1(call);
	draft.recipe.bounds = bounds_of_limit(root);
	draft.recipe.bounds.limit_is_bound = true;

	if (draft.recipe.bounds.limit == NIL || !limit_counts_rows(root) ||
	    root->sort_pathkeys == NIL || has_order_at_source(root, top) ||
	    contain_subplans((Node *) call) ||
	    !draft_take_call(&draft, call, contain_var_clause(linitial(call->args)) ? 0 : 1) ||
	    !contain_var_clause((Node *) draft.series) || !hold_other_targets(root, &draft))
		return false;

	draft.output = create_empty_pathtarget();
	add_new_columns_to_pathtarget(draft.output, list_concat_copy(draft.held, draft.results));
	set_pathtarget_cost_width(root, draft.output);
	use_batched_search(root, top, &draft);
	return true;
}
