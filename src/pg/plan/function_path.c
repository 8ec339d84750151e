#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"
#include "utils/typcache.h"

#include "pg/plan/choice.h"
#include "pg/plan/choosing_select.h"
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
	Choice choice = recipe_of_plan(plan).choice;

	if (choice.applies)
		take_own_restrictions(root, restrictions, &restrictions);
	plan->scan.plan.qual = extract_actual_clauses(restrictions, false);
	if (reads_column((Node *) path->path.pathtarget->exprs, row) ||
	    reads_column((Node *) plan->scan.plan.qual, row) ||
	    reads_column((Node *) choice.conditions, row))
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

/* An outer join keeps every row of its outer side, whatever its condition. */
static bool
may_lose_rows(const RelOptInfo *rel, List *restrictions)
{
	ListCell *cell;

	foreach (cell, rel->joininfo)
		if (lfirst_node(RestrictInfo, cell)->is_pushed_down ||
		    !bms_overlap(lfirst_node(RestrictInfo, cell)->outer_relids, rel->relids))
			return true;
	return rel->has_eclass_joins || extract_actual_clauses(restrictions, false) != NIL;
}

static bool
has_offset(const Query *query)
{
	const Const *offset = (const Const *) query->limitOffset;

	return offset != NULL && !(IsA(offset, Const) && DatumGetInt64(offset->constvalue) == 0);
}

/* Of another query level's expressions, a node can evaluate only constants. */
static void
take_outer_limit(const PlannerInfo *outer, Bounds *bounds)
{
	ListCell *cell;

	bounds->limit = (List *) eval_const_expressions(NULL, (Node *) bounds_of_limit(outer).limit);
	foreach (cell, bounds->limit)
		if (!IsA(lfirst(cell), Const))
		{
			bounds->may_want_more = true;
			bounds->limit = NIL;
			return;
		}
}

/* Only for the NOTICE. A WITH query is planned before it is known which conditions read it. */
static void
add_outer_wishes(const PlannerInfo *root, Bounds *bounds)
{
	bounds->may_want_more |= root->parse->limitCount == NULL && has_offset(root->parse);
	while (root->parse->limitCount == NULL && (root = root->parent_root) != NULL)
	{
		const RelOptInfo *rel = subquery_in_planning(root);

		if (rel != NULL)
			bounds->may_want_more |= may_lose_rows(rel, rel->baserestrictinfo);
		else if (list_length(root->cte_plan_ids) < list_length(root->parse->cteList))
			bounds->may_want_more |= root->parse->jointree->quals != NULL;
		else
			return;
		take_outer_limit(root, bounds);
	}
}

/*
 * A function returns each query's nearest matches first, so a smaller k takes rows only off the end
 * of each query's. That would renumber the rows of later queries.
 */
static Bounds
bounds_of_function(PlannerInfo *root, const RelOptInfo *rel, List *restrictions,
                   const SearchFunction *function, const Var *distance)
{
	Bounds bounds = bounds_of_limit(root);
	List *others = take_distance_bounds(restrictions, &distance->xpr, &bounds);
	const Query *query = root->parse;
	bool is_numbered = root->simple_rte_array[rel->relid]->funcordinality;

	/* Such a statement has one row, whatever its limit. */
	if (query->hasAggs && query->groupClause == NIL)
		bounds.limit = NIL;
	bounds.limit_is_bound =
		bounds.limit != NIL && others == NIL && is_only_relation(root, rel) &&
		limit_counts_rows(root) &&
		(query->sortClause == NIL || is_sorted_by(root, (const Expr *) distance)) &&
		!(function->kind == CALL_OF_BATCH && (bounds.keeps_ties || is_numbered));
	if (function->kind != CALL_OF_SOURCE)
		bounds.may_want_more |= is_joined_on(root, rel, distance);
	else
	{
		bounds.may_want_more |= may_lose_rows(rel, restrictions);
		add_outer_wishes(root, &bounds);
	}
	return bounds;
}

/* Neither the distance nor the ordinality is ever NULL. */
static bool
is_sorted_as_returned(const PlannerInfo *root, const Var *distance, const Var *ordinality)
{
	const TargetEntry *key = first_sort_key(root);

	return key != NULL && (equal(key->expr, distance) || equal(key->expr, ordinality)) &&
	       linitial_node(SortGroupClause, root->parse->sortClause)->sortop ==
	           lookup_type_cache(exprType((Node *) key->expr), TYPECACHE_LT_OPR)->lt_opr;
}

static Var *
column_numbered(List *columns, int number)
{
	return (Var *) list_nth_node(TargetEntry, columns, number - 1)->expr;
}

/* Leaving out a series would renumber the matches of the others. */
static Choice
choice_of_select(PlannerInfo *root, List *own, List *columns, AttrNumber distance_column,
                 bool is_numbered)
{
	const Query *query = root->parse;
	const Var *distance = column_numbered(columns, distance_column);
	const Var *ordinality = is_numbered ? column_numbered(columns, list_length(columns)) : NULL;
	Choice choice =
		choice_of(ordered_conditions(root, own),
	              is_numbered ? NULL : column_numbered(columns, distance_column - 1), distance);

	/* The planner forgets a window function that no outer query reads, but not its window. */
	choice.has_limit =
		query->limitCount != NULL && limit_counts_rows(root) && query->windowClause == NIL &&
		(query->sortClause == NIL || is_sorted_as_returned(root, distance, ordinality));
	return choice;
}

/* Whether an outer query's rows change the limit, but not the call. */
static bool
is_rerun(const PlannerInfo *root, const Recipe *recipe)
{
	Bitmapset *changing = NULL;
	ListCell *cell;

	while ((root = root->parent_root) != NULL)
		foreach (cell, root->plan_params)
			changing = bms_add_member(changing, lfirst_node(PlannerParamItem, cell)->paramId);
	return bms_overlap(pull_paramids((Expr *) recipe->bounds.limit), changing) &&
	       !bms_overlap(pull_paramids((Expr *) recipe->arguments), changing);
}

/* With no Sort above it, the node searches only as far as a volatile LIMIT reads. */
static void
describe_choice(PlannerInfo *root, RelOptInfo *rel, const Choice *choice, Path *path)
{
	if (choice->has_limit || choice->max_distance != NULL)
		rel->rows = path->rows = choice->has_limit && root->limit_tuples > 0
		                             ? root->limit_tuples
		                             : USUAL_MATCHES_IN_RELATION;
	if (choice->has_limit && root->parse->sortClause != NIL)
		path->pathkeys = make_pathkeys_for_sortclauses(
			root, list_make1(linitial(root->parse->sortClause)), root->processed_tlist);
}

void
plan_function(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *item)
{
	const FuncExpr *call = search_call_of(item);
	const SearchFunction *function = call != NULL ? search_function(call->funcid) : NULL;
	const Path *scan = linitial(rel->pathlist);
	List *restrictions = rel->baserestrictinfo;
	List *own = NIL;
	List *columns;
	const Var *distance;
	Recipe recipe;
	CustomPath *custom;

	/* In a join, sdtw_match is for a Batched Search to take over. */
	if (function == NULL ||
	    (!is_chosen_from(item) &&
	     (list_length(rel->pathlist) != 1 || scan->pathtype != T_FunctionScan)) ||
	    (function->kind == CALL_OF_SERIES && !is_only_relation(root, rel)))
		return;
	columns = named_columns(root, rel, item);
	if (list_length(columns) < function->distance_column)
		return;
	distance = column_numbered(columns, function->distance_column);
	if (is_chosen_from(item))
		own = take_own_restrictions(root, restrictions, &restrictions);
	recipe = (Recipe){call->funcid, call->args,
	                  bounds_of_function(root, rel, restrictions, function, distance)};
	if (is_chosen_from(item))
		recipe.choice =
			choice_of_select(root, own, columns, function->distance_column, item->funcordinality);
	recipe.is_rerun = is_rerun(root, &recipe);

	custom = recipe_path(rel, &path_methods, &recipe, NIL, columns);
	custom->flags |= CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
	custom->path = *scan;
	custom->path.type = T_CustomPath;
	custom->path.pathtype = T_CustomScan;
	custom->path.parallel_safe &= recipe_is_parallel_safe(root, &recipe);
	describe_choice(root, rel, &recipe.choice, &custom->path);
	rel->pathlist = list_make1(custom);
}
