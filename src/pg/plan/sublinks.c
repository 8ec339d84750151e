#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "pg/plan/sublinks.h"

#define EVERY_ITEM 0

static bool
is_from_sublink(const Node *node)
{
	return IsA(node, JoinExpr) && (((const JoinExpr *) node)->jointype == JOIN_SEMI ||
	                               ((const JoinExpr *) node)->jointype == JOIN_ANTI);
}

Index
only_item_of(const Node *from)
{
	while (!IsA(from, RangeTblRef))
		if (is_from_sublink(from))
			from = ((const JoinExpr *) from)->larg;
		else if (IsA(from, FromExpr) && list_length(((const FromExpr *) from)->fromlist) == 1)
			from = linitial(((const FromExpr *) from)->fromlist);
		else
			return 0;
	return ((const RangeTblRef *) from)->rtindex;
}

/* NOLINTBEGIN(misc-no-recursion): it follows a tree, and checks the stack */
List *
conjuncts_of(Node *condition)
{
	List *conjuncts = NIL;
	ListCell *cell;

	check_stack_depth();
	if (!is_andclause(condition))
		return condition != NULL ? list_make1(condition) : NIL;
	foreach (cell, ((BoolExpr *) condition)->args)
		conjuncts = list_concat(conjuncts, conjuncts_of(lfirst(cell)));
	return conjuncts;
}
/* NOLINTEND(misc-no-recursion) */

/* It keeps a place in a range table, so that the items after it keep their numbers. */
static RangeTblEntry *
empty_item(void)
{
	RangeTblEntry *item = makeNode(RangeTblEntry);

	item->rtekind = RTE_RESULT;
	item->eref = makeAlias("*RESULT*", NIL);
	return item;
}

/* The old entry is left whole, because the planner may be at work on it. */
static RangeTblEntry *
take_item(Query *query, int number)
{
	ListCell *cell = list_nth_cell(query->rtable, number - 1);
	RangeTblEntry *item = copyObject(lfirst_node(RangeTblEntry, cell));

	lfirst(cell) = empty_item();
	return item;
}

static Node *
parameter_for(const Var *column, replace_rte_variables_context *context)
{
	Param parameter = {.xpr.type = T_Param,
	                   .paramkind = PARAM_SUBLINK,
	                   .paramid = column->varattno,
	                   .paramtype = column->vartype,
	                   .paramtypmod = column->vartypmod,
	                   .paramcollid = column->varcollid,
	                   .location = -1};

	return (Node *) copyObject(&parameter);
}

typedef struct Lowering
{
	Relids items;
	Index depth;
} Lowering;

/* Makes the columns of those items, which belong to the query above, the subquery's own. */
static bool
lower_columns(Node *node, Lowering *lowering)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
	{
		Var *column = (Var *) node;

		if (column->varlevelsup == lowering->depth + 1 &&
		    bms_is_member(column->varno, lowering->items))
			column->varlevelsup--;
		return false;
	}
	if (IsA(node, Query))
	{
		Lowering deeper = {lowering->items, lowering->depth + 1};

		return query_tree_walker((Query *) node, lower_columns, &deeper, 0);
	}
	return expression_tree_walker(node, lower_columns, lowering);
}

static bool restore_in(Query *query, Node **from, Index item);

/* NOLINTBEGIN(misc-no-recursion): it follows a tree, and checks the stack */
/* The planner expects no such join in a query that it has yet to plan. */
static Query *
subquery_of(Query *query, JoinExpr *join)
{
	Query *subquery = makeNode(Query);
	Lowering lowering = {0};

	check_stack_depth();
	restore_in(query, &join->rarg, EVERY_ITEM);
#if PG_VERSION_NUM >= 160000
	lowering.items = get_relids_in_jointree(join->rarg, true, true);
	subquery->rteperminfos = copyObject(query->rteperminfos);
#else
	lowering.items = get_relids_in_jointree(join->rarg, true);
#endif
	subquery->commandType = CMD_SELECT;
	subquery->hasSubLinks = true;
	subquery->jointree = copyObject(makeFromExpr(list_make1(join->rarg), join->quals));
	for (int at = 1; at <= list_length(query->rtable); at++)
		subquery->rtable =
			lappend(subquery->rtable,
		            bms_is_member(at, lowering.items) ? take_item(query, at) : empty_item());
	IncrementVarSublevelsUp((Node *) subquery, 1, 0);
	query_tree_walker(subquery, lower_columns, &lowering, 0);
	return subquery;
}

/* The subquery of an IN is an item that the user did not write in a FROM clause. */
static SubLink *
sublink_of(Query *query, JoinExpr *join)
{
	SubLink *sublink = makeNode(SubLink);
	int item = IsA(join->rarg, RangeTblRef) ? ((const RangeTblRef *) join->rarg)->rtindex : 0;

	sublink->location = -1;
	if (item != 0 && !rt_fetch(item, query->rtable)->inFromCl)
	{
		sublink->subLinkType = ANY_SUBLINK;
		sublink->subselect = (Node *) take_item(query, item)->subquery;
		sublink->testexpr = replace_rte_variables(
			join->quals, item, 0, (replace_rte_variables_callback) parameter_for, NULL, NULL);
	}
	else
	{
		sublink->subLinkType = EXISTS_SUBLINK;
		sublink->subselect = (Node *) subquery_of(query, join);
	}
	return sublink;
}
/* NOLINTEND(misc-no-recursion) */

static Node *
condition_of(const JoinExpr *join, SubLink *sublink)
{
	return join->jointype == JOIN_ANTI ? (Node *) make_notclause(&sublink->xpr) : (Node *) sublink;
}

List *
take_conditions(Query *query, List **joins)
{
	Node *from = (Node *) query->jointree;
	List *conditions = NIL;

	while (!IsA(from, RangeTblRef))
		if (IsA(from, FromExpr))
		{
			conditions = list_concat(conjuncts_of(((FromExpr *) from)->quals), conditions);
			from = linitial(((FromExpr *) from)->fromlist);
		}
		else
		{
			JoinExpr *join = (JoinExpr *) from;

			*joins = lcons(condition_of(join, sublink_of(query, join)), *joins);
			from = join->larg;
		}
	query->jointree = makeFromExpr(list_make1(from), NULL);
	return conditions;
}

Node *
count_constant(int64 count)
{
	return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(count), false,
	                          FLOAT8PASSBYVAL);
}

/* NOLINTBEGIN(misc-no-recursion): it follows a tree, and checks the stack */
/* Returns whether it has restored any join whose subquery had only that item. */
static bool
restore_in(Query *query, Node **from, Index item)
{
	JoinExpr *join = (JoinExpr *) *from;
	bool has_restored = false;
	SubLink *sublink;
	ListCell *cell;

	check_stack_depth();
	if (IsA(*from, FromExpr))
		foreach (cell, ((FromExpr *) *from)->fromlist)
			has_restored |= restore_in(query, (Node **) &lfirst(cell), item);
	if (!IsA(*from, JoinExpr))
		return has_restored;
	has_restored = restore_in(query, &join->larg, item);
	if (!is_from_sublink(*from) || (item != EVERY_ITEM && only_item_of(join->rarg) != item))
		return restore_in(query, &join->rarg, item) || has_restored;
	sublink = sublink_of(query, join);

	/* With an OFFSET, the planner leaves it as it is. */
	if (item != EVERY_ITEM)
	{
		((Query *) sublink->subselect)->limitCount = count_constant(1);
		((Query *) sublink->subselect)->limitOffset = count_constant(0);
	}
	*from = (Node *) makeFromExpr(list_make1(join->larg), condition_of(join, sublink));
	return true;
}
/* NOLINTEND(misc-no-recursion) */

bool
restore_exists(Query *query, Index item)
{
	return restore_in(query, (Node **) &query->jointree, item);
}
