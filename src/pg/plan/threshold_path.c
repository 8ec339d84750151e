/*
 * Scans of a table or a partition with an upper bound on dtw_distance. The conditions on that call
 * move from the scan to a Batched Search above it, which has the call as a column.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"

#include "pg/plan/calls.h"
#include "pg/plan/search_path.h"
#include "pg/plan/statement_shape.h"

static bool
contains(Node *node, Node *part)
{
	return node != NULL && (equal(node, part) || expression_tree_walker(node, contains, part));
}

/* It will be tested after all the others, so none of those may need it to hide rows. */
static bool
may_be_lifted(const RelOptInfo *rel, const RestrictInfo *restriction)
{
	ListCell *cell;

	foreach (cell, rel->baserestrictinfo)
		if (lfirst_node(RestrictInfo, cell)->security_level > restriction->security_level)
			return false;
	return !restriction->pseudoconstant &&
	       !contain_volatile_functions((Node *) restriction->clause);
}

static FuncExpr *
bounded_call(const RelOptInfo *rel)
{
	ListCell *cell;
	ListCell *side;

	foreach (cell, rel->baserestrictinfo)
	{
		const RestrictInfo *restriction = lfirst(cell);

		if (!is_opclause(restriction->clause))
			continue;
		foreach (side, ((OpExpr *) restriction->clause)->args)
			if (is_pair_call(lfirst(side)) && may_be_lifted(rel, restriction) &&
			    compared_bound(restriction->clause, lfirst(side), NULL) != NULL)
				return lfirst(side);
	}
	return NULL;
}

static bool
is_indexed(const RelOptInfo *rel, FuncExpr *call)
{
	ListCell *cell;

	foreach (cell, rel->indexlist)
		if (contains((Node *) lfirst_node(IndexOptInfo, cell)->indexprs, (Node *) call) ||
		    contains((Node *) lfirst_node(IndexOptInfo, cell)->indpred, (Node *) call))
			return true;
	return false;
}

/* NOLINTBEGIN(misc-no-recursion): it follows a tree, and checks the stack */
/* Turns an expression of the statement's table into one of its partition. */
static Node *
in_terms_of(PlannerInfo *root, Index item, Node *expression)
{
	AppendRelInfo *link = root->append_rel_array != NULL ? root->append_rel_array[item] : NULL;

	check_stack_depth();
	return link != NULL ? adjust_appendrel_attrs(
							  root, in_terms_of(root, link->parent_relid, expression), 1, &link)
	                    : expression;
}
/* NOLINTEND(misc-no-recursion) */

static bool
wants_only_nearest(PlannerInfo *root, const RelOptInfo *rel, const FuncExpr *call)
{
	FuncExpr *sorted = nearest_call(root);

	return sorted != NULL && bms_membership(root->all_baserels) == BMS_SINGLETON &&
	       limit_counts_rows(root) && equal(in_terms_of(root, rel->relid, (Node *) sorted), call);
}

/* NOLINTBEGIN(misc-no-recursion): it follows a tree, and checks the stack */
/* Whether it takes its conditions and its columns from its relation. */
static bool
is_scan(const Path *path)
{
	ListCell *cell;

	check_stack_depth();
	if (!IsA(path, AppendPath))
		return path->pathtarget == path->parent->reltarget &&
		       (IsA(path, Path) || IsA(path, IndexPath) || IsA(path, BitmapHeapPath) ||
		        IsA(path, TidPath) || IsA(path, TidRangePath) || IsA(path, CustomPath));
	foreach (cell, ((const AppendPath *) path)->subpaths)
		if (((Path *) lfirst(cell))->parent != path->parent || !is_scan(lfirst(cell)))
			return false;
	return true;
}

static void
move_scan(Path *path, RelOptInfo *input)
{
	ListCell *cell;

	if (path->parent == input)
		return;
	path->rows = clamp_row_est(path->rows * input->rows / path->parent->rows);
	path->parent = input;
	path->pathtarget = input->reltarget;
	if (IsA(path, IndexPath))
	{
		IndexOptInfo *index = makeNode(IndexOptInfo);

		*index = *((IndexPath *) path)->indexinfo;
		index->indrestrictinfo = list_difference_ptr(
			index->indrestrictinfo,
			list_difference_ptr(index->indrestrictinfo, input->baserestrictinfo));
		((IndexPath *) path)->indexinfo = index;
	}
	else if (IsA(path, AppendPath))
		foreach (cell, ((AppendPath *) path)->subpaths)
			move_scan(lfirst(cell), input);
}
/* NOLINTEND(misc-no-recursion) */

/* The same relation without the lifted conditions, and with the columns that those read. */
static RelOptInfo *
relation_without(PlannerInfo *root, const RelOptInfo *rel, List *lifted, List *columns)
{
	RelOptInfo *input = makeNode(RelOptInfo);

	*input = *rel;
	input->baserestrictinfo = list_difference_ptr(rel->baserestrictinfo, lifted);
	input->reltarget = create_empty_pathtarget();
	add_new_columns_to_pathtarget(input->reltarget, columns);
	set_baserel_size_estimates(root, input);
	return input;
}

/* A join may look up a few rows, and a LIMIT may take the first few in the order of an index. */
static List *
paths_for_few_rows(const PlannerInfo *root, const RelOptInfo *rel)
{
	List *paths = root->tuple_fraction > 0 ? presorted_paths(rel, root->query_pathkeys) : NIL;
	ListCell *cell;

	foreach (cell, rel->pathlist)
		if (((Path *) lfirst(cell))->param_info != NULL)
			paths = list_append_unique_ptr(paths, lfirst(cell));
	return paths;
}

static void
use_search(PlannerInfo *root, RelOptInfo *rel, const SearchDraft *draft, List *other_paths)
{
	RelOptInfo *input = draft->input;
	Path *part = rel->partial_pathlist != NIL ? linitial(rel->partial_pathlist) : NULL;
	double rows = rel->rows;

	input->pathlist = list_make1(rel->cheapest_total_path);
	input->partial_pathlist = part != NULL && is_scan(part) ? list_make1(part) : NIL;
	move_scan(rel->cheapest_total_path, input);
	if (input->partial_pathlist != NIL)
		move_scan(part, input);
	offer_divided_scan(root, input);

	/* The number of workers follows from the rows that the relation is expected to give. */
	rel->rows = input->rows;
	use_batched_search(root, rel, draft);
	rel->rows = rows;
	rel->pathlist = list_concat(rel->pathlist, other_paths);
}

static bool
is_local_table(const PlannerInfo *root, const RelOptInfo *rel)
{
	const RangeTblEntry *item = root->simple_rte_array[rel->relid];

	return item->rtekind == RTE_RELATION && !item->inh && RELKIND_HAS_TABLE_AM(item->relkind) &&
	       bms_is_empty(rel->lateral_relids);
}

/* WHERE CURRENT OF needs the scan to be at the cursor's row. Only a cursor has such a fraction. */
static bool
may_be_updatable_cursor(const PlannerInfo *root)
{
	return root->query_level == 1 && root->tuple_fraction > 0 && root->parse->limitCount == NULL &&
	       bms_membership(root->all_baserels) == BMS_SINGLETON && !reads_all_rows_first(root);
}

bool
plan_threshold(PlannerInfo *root, RelOptInfo *rel)
{
	FuncExpr *call = is_local_table(root, rel) ? bounded_call(rel) : NULL;
	SearchDraft draft = {.output = rel->reltarget, .rows = rel->rows};
	Bounds *bounds = &draft.recipe.bounds;
	List *lifted = NIL;
	List *columns;
	List *others;
	List *other_paths;
	ListCell *cell;

	if (call == NULL || may_be_updatable_cursor(root) || is_indexed(rel, call) ||
	    !draft_take_pair(&draft, call))
		return false;
	foreach (cell, rel->baserestrictinfo)
		if (contains((Node *) lfirst_node(RestrictInfo, cell)->clause, (Node *) call) &&
		    may_be_lifted(rel, lfirst(cell)))
			lifted = lappend(lifted, lfirst(cell));
	draft.conditions = ordered_conditions(root, lifted);
	columns = pull_var_clause((Node *) list_make2(rel->reltarget->exprs, draft.conditions),
	                          PVC_INCLUDE_PLACEHOLDERS);
	foreach (cell, columns)
		if (!IsA(lfirst(cell), Var))
			return false;

	/* The scan is changed in place, so no other path may have a part of it. */
	set_cheapest(rel);
	other_paths = paths_for_few_rows(root, rel);
	if (!is_scan(rel->cheapest_total_path) || rel->cheapest_total_path->param_info != NULL ||
	    list_member_ptr(other_paths, rel->cheapest_total_path))
		return false;
	if (IsA(rel->cheapest_total_path, AppendPath))
		other_paths = NIL;

	*bounds = bounds_of_limit(root);
	others = take_distance_bounds(lifted, &call->xpr, bounds);
	bounds->limit_is_bound =
		bounds->limit != NIL && others == NIL && wants_only_nearest(root, rel, call);
	if (!bounds->limit_is_bound)
		bounds->limit = NIL;
	draft.input = relation_without(root, rel, lifted, columns);
	draft_hold_columns(&draft, (Node *) rel->reltarget->exprs);
	draft_hold_columns(&draft, (Node *) ordered_conditions(root, others));
	use_search(root, rel, &draft, bounds->limit_is_bound ? NIL : other_paths);
	return bounds->limit_is_bound;
}
