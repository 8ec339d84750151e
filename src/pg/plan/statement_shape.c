#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "pg/plan/statement_shape.h"

/* The comparisons that put an upper bound on a float8. */
static const struct
{
	Oid function;
	int distance_side;
	BoundKind kind;
} comparisons[] = {
	{F_FLOAT8LE, 0, BOUND_AT_MOST},  {F_FLOAT8LT, 0, BOUND_BELOW},  {F_FLOAT8EQ, 0, BOUND_EQUAL},
	{F_FLOAT8GE, 1, BOUND_AT_MOST},  {F_FLOAT8GT, 1, BOUND_BELOW},  {F_FLOAT8EQ, 1, BOUND_EQUAL},
	{F_FLOAT84LE, 0, BOUND_AT_MOST}, {F_FLOAT84LT, 0, BOUND_BELOW}, {F_FLOAT84EQ, 0, BOUND_EQUAL},
	{F_FLOAT48GE, 1, BOUND_AT_MOST}, {F_FLOAT48GT, 1, BOUND_BELOW}, {F_FLOAT48EQ, 1, BOUND_EQUAL},
};

bool
only_reads_rows(const PlannerInfo *root)
{
	CmdType command = root->parse->commandType;

	return (command == CMD_SELECT || command == CMD_INSERT) && root->rowMarks == NIL;
}

bool
is_same_for_all_rows(Node *expression)
{
	return !contain_var_clause(expression) && !contain_volatile_functions(expression);
}

TargetEntry *
first_sort_key(const PlannerInfo *root)
{
	List *keys = root->parse->sortClause;

	return keys != NIL ? get_sortgroupclause_tle(linitial(keys), root->processed_tlist) : NULL;
}

bool
is_sorted_by(const PlannerInfo *root, const Expr *distance)
{
	const TargetEntry *key = first_sort_key(root);
	const SortGroupClause *order;

	if (key == NULL || !equal(key->expr, distance))
		return false;
	order = linitial(root->parse->sortClause);
	return order->sortop == Float8LessOperator && !order->nulls_first;
}

List *
presorted_paths(const RelOptInfo *rel, List *keys)
{
	List *paths = NIL;
	ListCell *cell;

	foreach (cell, rel->pathlist)
	{
		int common;

		pathkeys_count_contained_in(keys, ((Path *) lfirst(cell))->pathkeys, &common);
		if (common > 0)
			paths = lappend(paths, lfirst(cell));
	}
	return paths;
}

bool
limit_counts_rows(const PlannerInfo *root)
{
	const Query *query = root->parse;

	return !query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL &&
	       !root->hasHavingQual && !query->hasWindowFuncs && query->distinctClause == NIL &&
	       !query->hasTargetSRFs;
}

/* A node evaluates its own copy of the limit, which a volatile one would not equal. */
Bounds
bounds_of_limit(const PlannerInfo *root)
{
	const Query *query = root->parse;
	Bounds bounds = {.keeps_ties = query->limitOption == LIMIT_OPTION_WITH_TIES ||
	                               list_length(query->sortClause) > 1};

	if (query->limitCount == NULL || !is_same_for_all_rows(query->limitCount) ||
	    !is_same_for_all_rows(query->limitOffset))
		return bounds;
	bounds.limit = list_make1(query->limitCount);
	if (query->limitOffset != NULL)
		bounds.limit = lappend(bounds.limit, query->limitOffset);
	return bounds;
}

static Node *
as_float8(Node *number)
{
	if (getBaseType(exprType(number)) == FLOAT8OID)
		return number;
	return (Node *) makeFuncExpr(F_FLOAT8_FLOAT4, FLOAT8OID, list_make1(number), InvalidOid,
	                             InvalidOid, COERCE_IMPLICIT_CAST);
}

Node *
compared_bound(const Expr *condition, const Expr *distance, BoundKind *kind)
{
	const OpExpr *comparison = (const OpExpr *) condition;
	Oid function = IsA(condition, OpExpr) ? get_opcode(comparison->opno) : InvalidOid;

	for (size_t at = 0; at < lengthof(comparisons); at++)
	{
		int side = comparisons[at].distance_side;

		if (function == comparisons[at].function &&
		    equal(list_nth(comparison->args, side), distance) &&
		    is_same_for_all_rows(list_nth(comparison->args, 1 - side)))
		{
			if (kind != NULL)
				*kind = comparisons[at].kind;
			return as_float8(list_nth(comparison->args, 1 - side));
		}
	}
	return NULL;
}

bool
reads_column(Node *expression, const Var *column)
{
	Bitmapset *columns = NULL;

	pull_varattnos(expression, column->varno, &columns);
	return bms_is_member(column->varattno - FirstLowInvalidHeapAttributeNumber, columns) ||
	       bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, columns);
}

List *
take_distance_bounds(List *restrictions, const Expr *distance, Bounds *bounds)
{
	List *others = NIL;
	ListCell *cell;

	foreach (cell, restrictions)
	{
		RestrictInfo *restriction = lfirst(cell);
		BoundKind kind;
		Node *bound = compared_bound(restriction->clause, distance, &kind);

		if (restriction->pseudoconstant)
			continue;
		bounds->may_want_more |= IsA(distance, Var) &&
		                         reads_column((Node *) restriction->clause, (const Var *) distance);
		if (bound != NULL && kind == BOUND_BELOW)
			bounds->below = lappend(bounds->below, bound);
		else if (bound != NULL)
			bounds->at_most = lappend(bounds->at_most, bound);
		if (bound == NULL || kind == BOUND_EQUAL)
			others = lappend(others, restriction);
	}
	return others;
}

static bool
is_tested_before(PlannerInfo *root, RestrictInfo *a, RestrictInfo *b)
{
	QualCost a_cost;
	QualCost b_cost;

	if (a->security_level != b->security_level)
		return a->security_level < b->security_level;
	cost_qual_eval_node(&a_cost, (Node *) a, root);
	cost_qual_eval_node(&b_cost, (Node *) b, root);
	return a_cost.per_tuple < b_cost.per_tuple;
}

/* A statement may count on a cheap condition to keep a costly one from raising an error. */
List *
ordered_conditions(PlannerInfo *root, List *restrictions)
{
	List *ordered = NIL;
	ListCell *cell;

	foreach (cell, restrictions)
	{
		RestrictInfo *restriction = lfirst(cell);
		int place = list_length(ordered);

		while (place > 0 && is_tested_before(root, restriction, list_nth(ordered, place - 1)))
			place--;
		ordered = list_insert_nth(ordered, place, restriction);
	}
	return extract_actual_clauses(ordered, false);
}

bool
reads_all_rows_first(const PlannerInfo *root)
{
	return root->parse->sortClause != NIL || root->parse->hasAggs;
}

/* NOLINTBEGIN(misc-no-recursion): it follows a tree, and checks the stack */
static const RelOptInfo *
first_unplanned(const PlannerInfo *root, RelOptInfo *rel)
{
	const RangeTblEntry *item = root->simple_rte_array[rel->relid];
	const RelOptInfo *found = NULL;
	ListCell *cell;

	check_stack_depth();
	if (item->rtekind != RTE_SUBQUERY || IS_DUMMY_REL(rel))
		return NULL;
	if (!item->inh)
		return rel->subroot == NULL ? rel : NULL;
	foreach (cell, root->append_rel_list)
	{
		const AppendRelInfo *link = lfirst(cell);

		if (found == NULL && link->parent_relid == rel->relid)
			found = first_unplanned(root, root->simple_rel_array[link->child_relid]);
	}
	return found;
}
/* NOLINTEND(misc-no-recursion) */

/* The planner takes them in order, and the branches of a UNION ALL in the place of that union. */
const RelOptInfo *
subquery_in_planning(const PlannerInfo *root)
{
	const RelOptInfo *found = NULL;

	for (int at = 1; found == NULL && at < root->simple_rel_array_size; at++)
		if (root->simple_rel_array[at] != NULL &&
		    root->simple_rel_array[at]->reloptkind == RELOPT_BASEREL)
			found = first_unplanned(root, root->simple_rel_array[at]);
	return found;
}
