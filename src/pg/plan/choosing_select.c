/*
 * The library may be loaded only in the middle of planning, so no hook sees the statement as it was
 * written. But the planner simplifies the calls in a SELECT's FROM clause before it merges that
 * SELECT with any other, and that runs our support function.
 *
 * The SELECT's own conditions then become the item's securityQuals, which the planner prepares like
 * any others but keeps apart. An OFFSET 0 stops it from merging the SELECT.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "pg/plan/calls.h"
#include "pg/plan/choosing_select.h"
#include "pg/plan/statement_shape.h"
#include "pg/plan/sublinks.h"

/* The location of a call that has been here. Like any negative one, it means "unknown" to others.
 */
#define SEEN (-2)

/* The planner simplifies the items in order, and again later. Returns 0 in that second round. */
static Index
item_of_call(const Query *query, const FuncExpr *call)
{
	ListCell *cell;

	foreach (cell, query->rtable)
	{
		const FuncExpr *written = search_call_of(lfirst(cell));

		if (written != NULL && written->funcid == call->funcid && written->location != SEEN)
			return foreach_current_index(cell) + 1;
	}
	return 0;
}

static bool
is_same_select(const Query *written, const Query *query)
{
	Index item = only_item_of((Node *) query->jointree);

	return only_item_of((Node *) written->jointree) == item &&
	       equal(rt_fetch(item, written->rtable)->functions,
	             rt_fetch(item, query->rtable)->functions) &&
	       list_length(written->targetList) == list_length(query->targetList) &&
	       equal(written->sortClause, query->sortClause) &&
	       equal(written->distinctClause, query->distinctClause) &&
	       equal(written->groupClause, query->groupClause);
}

/*
 * Finds the written conditions among the query's. One with a subquery may have changed, as when it
 * has been a join, or PostgreSQL 18 has made an array of its VALUES. Returns false if one is
 * missing.
 */
static bool
find_written(const Query *written, List *conditions, List **own)
{
	List *rest = list_copy(conditions);
	int changed = 0;
	ListCell *cell;

	foreach (cell, conjuncts_of(written->jointree->quals))
		if (list_member(rest, lfirst(cell)))
			rest = list_delete(rest, lfirst(cell));
		else if (checkExprHasSubLink(lfirst(cell)))
			changed++;
		else
			return false;
	foreach (cell, rest)
		if (changed > 0 &&
		    (checkExprHasSubLink(lfirst(cell)) || IsA(lfirst(cell), ScalarArrayOpExpr)))
		{
			rest = foreach_delete_current(rest, cell);
			changed--;
		}
	*own = list_difference_ptr(conditions, rest);
	return changed == 0;
}

/* NOLINTBEGIN(misc-no-recursion): it follows a tree, and checks the stack */
/* Of the SELECTs in a set operation, the query is the one that has most of its conditions. */
static bool
find_select(const Query *written, const Query *query, List *conditions, List **own)
{
	bool is_found = false;
	ListCell *cell;

	check_stack_depth();
	if (written->setOperations == NULL)
		return is_same_select(written, query) && find_written(written, conditions, own);
	foreach (cell, written->rtable)
	{
		const Query *part = lfirst_node(RangeTblEntry, cell)->subquery;
		List *found;

		if (part != NULL && find_select(part, query, conditions, &found) &&
		    (!is_found || list_length(found) > list_length(*own)))
		{
			*own = found;
			is_found = true;
		}
	}
	return is_found;
}
/* NOLINTEND(misc-no-recursion) */

/*
 * The planner adds an outer query's conditions to a copy of a subquery that it cannot merge. That
 * outer query still has the subquery as it was written. A set operation adds none, and makes no
 * copy.
 */
static List *
own_conditions(const PlannerInfo *root, List *conditions)
{
	List *own = conditions;
	const RelOptInfo *rel;

	for (const PlannerInfo *outer = root->parent_root;
	     outer != NULL && (rel = subquery_in_planning(outer)) != NULL; outer = outer->parent_root)
	{
		List *found;

		if (outer->parse->setOperations == NULL &&
		    find_select(outer->simple_rte_array[rel->relid]->subquery, root->parse, own, &found))
			own = found;
	}
	return own;
}

/*
 * The planner may plan an EXISTS again as an IN, whose equalities are tested outside it. Only the
 * columns that it makes for those have no names. That plan needs every match.
 */
static bool
has_lost_conditions(const Query *query)
{
	const TargetEntry *first = query->targetList != NIL ? linitial(query->targetList) : NULL;

	return first != NULL && first->resname == NULL && !first->resjunk;
}

/* As one condition, from which the planner infers no other. */
static Node *
sealed(List *conditions)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = make_ands_explicit(conditions);
	test->booltesttype = IS_TRUE;
	test->location = -1;
	return (Node *) test;
}

static void
mark(const PlannerInfo *root, RangeTblEntry *item)
{
	Query *query = root->parse;
	List *joins = NIL;
	List *conditions = take_conditions(query, &joins);
	List *choosing = NIL;
	ListCell *cell;

	if (has_lost_conditions(query))
		query->limitCount = (Node *) makeNullConst(INT8OID, -1, InvalidOid);
	conditions = list_concat(joins, conditions);

	/* One that is the same for all rows stays, and may save the search. */
	foreach (cell, query->limitCount != NULL ? conditions : own_conditions(root, conditions))
		if (contain_vars_of_level(lfirst(cell), 0) || contain_volatile_functions(lfirst(cell)))
			choosing = lappend(choosing, lfirst(cell));
	conditions = list_difference_ptr(conditions, choosing);
	if (conditions != NIL)
		query->jointree->quals = (Node *) make_ands_explicit(conditions);
	if (choosing == NIL && query->limitCount == NULL)
		return;
	item->securityQuals = list_make1(sealed(choosing));
	if (query->limitCount == NULL && query->limitOffset == NULL)
		query->limitOffset = count_constant(0);
}

void
mark_choosing_select(PlannerInfo *root, FuncExpr *call)
{
	const SearchFunction *function = call->funcretset ? search_function(call->funcid) : NULL;
	Query *query = root != NULL ? root->parse : NULL;
	Index item;

	if (query == NULL || function == NULL || function->kind != CALL_OF_SOURCE)
		return;
	item = item_of_call(query, call);
	call->location = SEEN;
	if (item != 0 && may_take_default_k(call) && !restore_exists(query, item) &&
	    query->commandType == CMD_SELECT && only_item_of((Node *) query->jointree) == item)
		mark(root, rt_fetch(item, query->rtable));
}

List *
take_own_restrictions(PlannerInfo *root, List *restrictions, List **others)
{
	List *own = NIL;
	ListCell *cell;

	*others = NIL;
	foreach (cell, restrictions)
	{
		RestrictInfo *restriction = lfirst(cell);
		ListCell *part;

		if (restriction->security_level > 0 || !IsA(restriction->clause, BooleanTest))
			*others = lappend(*others, restriction);
		else
			foreach (part, make_ands_implicit(((BooleanTest *) restriction->clause)->arg))
				own = lappend(own, make_simple_restrictinfo(root, lfirst(part)));
	}
	return own;
}
