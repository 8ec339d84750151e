#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"

#include "pg/plan/node.h"
#include "pg/plan/search_path.h"
#include "pg/plan/statement_shape.h"

bool
draft_take_call(SearchDraft *draft, const FuncExpr *call, int series_argument)
{
	List *arguments = list_copy(call->args);

	draft->series = list_nth(arguments, series_argument);
	lfirst(list_nth_cell(arguments, series_argument)) =
		makeNullConst(exprType((Node *) draft->series), -1, InvalidOid);
	draft->recipe.function = call->funcid;
	draft->recipe.arguments = arguments;
	draft->recipe.series_argument = series_argument;
	return is_same_for_all_rows((Node *) arguments) &&
	       !contain_volatile_functions((Node *) draft->series);
}

bool
draft_take_pair(SearchDraft *draft, FuncExpr *call)
{
	draft->results = list_make1(call);
	return !contain_subplans((Node *) call) &&
	       draft_take_call(draft, call, contain_var_clause(linitial(call->args)) ? 0 : 1) &&
	       contain_var_clause((Node *) draft->series);
}

bool
draft_hold_columns(SearchDraft *draft, Node *expression)
{
	ListCell *cell;

	foreach (cell, pull_var_clause(expression, PVC_INCLUDE_PLACEHOLDERS))
		if (list_member(draft->input->reltarget->exprs, lfirst(cell)))
			draft->held = list_append_unique(draft->held, lfirst(cell));
		else if (!list_member(draft->results, lfirst(cell)))
			return false;
	return true;
}

static Plan *
create_search_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets,
                   List *restrictions, List *children)
{
	CustomScan *plan = recipe_plan(root, path, targets, &search_node.plan);

	/* The executor passes changed parameters on to an outer plan, but not to custom_plans. */
	outerPlan(plan) = linitial(children);
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {SEARCH_NODE_NAME, create_search_plan};

static AttrNumber
column_of(const PathTarget *target, const Expr *expression)
{
	ListCell *cell;

	foreach (cell, target->exprs)
		if (equal(lfirst(cell), expression))
			return (AttrNumber) (foreach_current_index(cell) + 1);
	return InvalidAttrNumber;
}

static Path *
with_series(PlannerInfo *root, const SearchDraft *draft, Path *child)
{
	PathTarget *target;

	if (column_of(child->pathtarget, draft->series) != InvalidAttrNumber)
		return child;
	target = copy_pathtarget(child->pathtarget);
	add_column_to_pathtarget(target, draft->series, 0);
	set_pathtarget_cost_width(root, target);
	return (Path *) create_projection_path(root, draft->input, child, target);
}

static List *
scan_targets(const SearchDraft *draft)
{
	return add_to_flat_tlist(NIL, list_concat_copy(draft->held, draft->results));
}

/* The rows are those of all its processes together. */
static Path *
create_search_path(PlannerInfo *root, RelOptInfo *top, const SearchDraft *draft, Recipe recipe,
                   Path *child)
{
	CustomPath *custom;
	Path *path;
	ListCell *cell;

	child = with_series(root, draft, child);
	recipe.may_stop_early = !recipe.bounds.limit_is_bound && !reads_all_rows_first(root);
	recipe.skips_jit = root->query_level == 1 && limit_counts_rows(root);
	recipe.series_column = column_of(child->pathtarget, draft->series);
	foreach (cell, draft->held)
	{
		AttrNumber column = column_of(child->pathtarget, lfirst(cell));

		if (column == InvalidAttrNumber)
			elog(ERROR, "a path lacks a column of its relation");
		recipe.held_columns = lappend_int(recipe.held_columns, column);
	}
	custom = recipe_path(top, &path_methods, &recipe, draft->conditions, scan_targets(draft));
	custom->custom_paths = list_make1(child);

	path = &custom->path;
	path->pathtarget = draft->output;
	path->rows = recipe.bounds.limit_is_bound && root->limit_tuples > 0
	                 ? Min(draft->rows, root->limit_tuples)
	                 : draft->rows;
	path->startup_cost = child->total_cost + child->rows * cpu_tuple_cost;
	path->total_cost = path->startup_cost + path->rows * cpu_tuple_cost;
	path->parallel_safe = top->consider_parallel && child->parallel_safe &&
	                      recipe_is_parallel_safe(root, &recipe) &&
	                      is_parallel_safe(root, (Node *) draft->conditions);
	return path;
}

/* Workers would search rows that such a statement never reads, and raise their errors. */
static bool
is_cut_short(const PlannerInfo *root)
{
	for (; root != NULL && !reads_all_rows_first(root); root = root->parent_root)
		if (root->parse->limitCount != NULL)
			return true;
	return false;
}

/* Returns NULL if there should be no workers. */
static Path *
create_parallel_path(PlannerInfo *root, RelOptInfo *top, const SearchDraft *draft)
{
	Bulk bulk = measure_holders(root, draft->input, draft->series);
	Recipe recipe = draft->recipe;
	Path *child = divide_rows(root, draft->input, draft->series, bulk, &recipe.division);
	Path *path = child != NULL ? create_search_path(root, top, draft, recipe, child) : NULL;

	return path != NULL && path->parallel_safe ? gather_readers(root, path, bulk) : NULL;
}

/*
 * The search is not left to compete by cost, because the planner prices a call of a function the
 * same whatever the length of its series.
 */
void
use_batched_search(PlannerInfo *root, RelOptInfo *top, const SearchDraft *draft)
{
	bool may_have_workers = top->consider_parallel && !is_cut_short(root);
	List *parts = draft->input->partial_pathlist;
	Path *path =
		may_have_workers && !IS_OTHER_REL(top) ? create_parallel_path(root, top, draft) : NULL;

	set_cheapest(draft->input);
	if (path == NULL)
		path =
			create_search_path(root, top, draft, draft->recipe, draft->input->cheapest_total_path);
	top->pathlist = list_make1(path);
	top->partial_pathlist = NIL;

	/* The workers of a partition are those of its table, and each searches by itself. */
	if (may_have_workers && IS_OTHER_REL(top) && parts != NIL && path->parallel_safe)
	{
		const Path *part = linitial(parts);

		path = create_search_path(root, top, draft, draft->recipe, linitial(parts));
		path->parallel_workers = part->parallel_workers;
		path->rows = clamp_row_est(path->rows * part->rows / draft->input->rows);
		top->partial_pathlist = list_make1(path);
	}
	set_cheapest(top);

	/* Or the planner would drop that path, and make new ones from those of the partitions. */
	if (IS_PARTITIONED_REL(top))
		top->nparts = IS_SIMPLE_REL(top) ? -top->nparts : 0;
}

/* Pruning partitions at run time needs their number. A table's is negative for no other reason. */
void
restore_partitions(RelOptInfo *top)
{
	if (IS_SIMPLE_REL(top) && top->part_scheme != NULL && top->nparts < 0)
		top->nparts = -top->nparts;
}
