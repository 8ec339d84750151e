#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"

#include "pg/plan/node.h"
#include "pg/plan/statement_shape.h"

/* The planner passes the relation's conditions, with any that it has moved down from a join. */
static Plan *
create_function_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets,
                     List *restrictions, List *children)
{
	CustomScan *plan = recipe_plan(root, path, targets, &function_node.plan);
	Var *row = makeWholeRowVar(root->simple_rte_array[rel->relid], (int) rel->relid, 0, false);
	List *columns = plan->custom_scan_tlist;

	plan->scan.plan.qual = extract_actual_clauses(restrictions, false);
	if (reads_column((Node *) path->path.pathtarget->exprs, row) ||
	    reads_column((Node *) plan->scan.plan.qual, row))
		plan->custom_scan_tlist =
			lappend(columns, makeTargetEntry((Expr *) row, (AttrNumber) (list_length(columns) + 1),
		                                     NULL, false));
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {FUNCTION_NODE_NAME, create_function_plan};

/* They have the names that the statement gave them, which a value of the whole row shows. */
static List *
named_columns(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *item)
{
	List *columns = build_physical_tlist(root, rel);
	ListCell *column;
	ListCell *name;

	forboth(column, columns, name, item->eref->colnames) lfirst_node(TargetEntry, column)->resname =
		strVal(lfirst(name));
	return columns;
}

static bool
is_only_relation(const PlannerInfo *root, const RelOptInfo *rel)
{
	return bms_equal(rel->relids, root->all_baserels);
}

/* The planner keeps equalities apart from the other conditions of joins. */
static bool
is_joined_on(const PlannerInfo *root, const RelOptInfo *rel, const Var *column)
{
	List *conditions = list_copy(rel->joininfo);
	ListCell *cell;

	foreach (cell, root->eq_classes)
		conditions = list_concat(conditions, lfirst_node(EquivalenceClass, cell)->ec_sources);
	foreach (cell, conditions)
		if (reads_column((Node *) lfirst_node(RestrictInfo, cell)->clause, column))
			return true;
	return false;
}

/*
 * A function returns each query's nearest matches first, so a smaller k takes rows only off the end
 * of each query's. That would renumber the rows of later queries.
 */
static Bounds
bounds_of_function(PlannerInfo *root, const RelOptInfo *rel, const RangeTblEntry *item,
                   const SearchFunction *function, const Var *distance)
{
	Bounds bounds = bounds_of_limit(root);
	List *others = take_distance_bounds(rel->baserestrictinfo, distance, &bounds);
	const Query *query = root->parse;

	bounds.tests_distance |= is_joined_on(root, rel, distance);

	/* Such a statement has one row, whatever its limit. */
	if (query->hasAggs && query->groupClause == NIL)
		bounds.limit = NIL;
	bounds.limit_is_bound =
		bounds.limit != NIL && others == NIL && is_only_relation(root, rel) &&
		limit_counts_rows(root) &&
		(query->sortClause == NIL || is_sorted_by(root, (const Expr *) distance)) &&
		!(function->kind == CALL_OF_BATCH && (bounds.keeps_ties || item->funcordinality));
	return bounds;
}

void
plan_function(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *item)
{
	const FuncExpr *call = search_call_of(item);
	const SearchFunction *function = call != NULL ? search_function(call->funcid) : NULL;
	const Path *scan = linitial(rel->pathlist);
	List *columns;
	Recipe recipe;
	CustomPath *custom;

	/* In a join, sdtw_match is for a Batched Search to take over. */
	if (function == NULL || list_length(rel->pathlist) != 1 || scan->pathtype != T_FunctionScan ||
	    (function->kind == CALL_OF_SERIES && !is_only_relation(root, rel)))
		return;
	columns = named_columns(root, rel, item);
	if (list_length(columns) < function->distance_column)
		return;
	recipe = (Recipe){
		call->funcid, call->args,
		bounds_of_function(
			root, rel, item, function,
			(Var *) list_nth_node(TargetEntry, columns, function->distance_column - 1)->expr)};

	custom = recipe_path(rel, &path_methods, &recipe, NIL, columns);
	custom->flags |= CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
	custom->path = *scan;
	custom->path.type = T_CustomPath;
	custom->path.pathtype = T_CustomScan;
	custom->path.parallel_safe &= recipe_is_parallel_safe(root, &recipe);
	rel->pathlist = list_make1(custom);
}
