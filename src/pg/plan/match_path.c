/* Statements that join their other relations to sdtw_match. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"

#include "pg/plan/calls.h"
#include "pg/plan/search_path.h"
#include "pg/plan/statement_shape.h"

/*
 * A join that repeats a series makes the node search it again each time. A bounded search is about
 * this many times as fast as calls are, and so can afford that more often than one without a bound.
 */
#define MOST_BOUNDED_REPEATS 10
#define MOST_UNBOUNDED_REPEATS 2

/* Whether joining the function last, by an inner join, gives the statement's rows. */
static bool
may_be_joined_last(const PlannerInfo *root, Index function)
{
	ListCell *cell;

	foreach (cell, root->join_info_list)
	{
		const SpecialJoinInfo *join = lfirst(cell);

		if (bms_is_member((int) function, join->min_lefthand) ||
		    bms_is_member((int) function, join->syn_righthand))
			return false;
	}
	return true;
}

/* Returns NULL unless the planner has found a way to make that join on its own. */
static RelOptInfo *
join_of_the_rest(PlannerInfo *root, const RelOptInfo *top, const RelOptInfo *function)
{
	Relids others = bms_difference(top->relids, function->relids);
	int only;
	RelOptInfo *rest = bms_get_singleton_member(others, &only) ? find_base_rel(root, only)
	                                                           : find_join_rel(root, others);

	return rest != NULL && rest->pathlist != NIL && bms_is_empty(rest->lateral_relids) &&
	               !IS_DUMMY_REL(rest)
	           ? rest
	           : NULL;
}

/* Those on the function's rows, and those that join them to the rest. */
static List *
restrictions_of(PlannerInfo *root, const RelOptInfo *top, RelOptInfo *rest, RelOptInfo *function)
{
	SpecialJoinInfo *join = makeNode(SpecialJoinInfo);
	List *restrictions = NIL;

	join->jointype = JOIN_INNER;
	join->min_lefthand = join->syn_lefthand = rest->relids;
	join->min_righthand = join->syn_righthand = function->relids;
#if PG_VERSION_NUM >= 160000
	build_join_rel(root, top->relids, rest, function, join, NIL, &restrictions);
#else
	build_join_rel(root, top->relids, rest, function, join, &restrictions);
#endif
	return list_concat_copy(function->baserestrictinfo, restrictions);
}

/* The node searches every row before it returns one, so it is of no use where a few would do. */
static bool
needs_every_row(PlannerInfo *root, const RelOptInfo *top, const SearchDraft *draft)
{
	const Query *query = root->parse;
	const TargetEntry *key = first_sort_key(root);
	const Var *distance = linitial(draft->results);
	bool is_cursor = root->query_level == 1 && query->limitCount == NULL;

	return root->tuple_fraction <= 0 || (query->hasAggs && query->groupClause == NIL) ||
	       (key != NULL && reads_column((Node *) key->expr, distance)) ||
	       (root->query_pathkeys != NIL && presorted_paths(top, root->query_pathkeys) == NIL) ||
	       (is_cursor && draft->recipe.bounds.may_want_more);
}

static bool
repeats_series_too_often(PlannerInfo *root, const RelOptInfo *function, const SearchDraft *draft)
{
	double series = 1;

	for (int at = -1; (at = bms_next_member(function->direct_lateral_relids, at)) >= 0;)
		if (root->simple_rel_array[at] != NULL)
			series *= root->simple_rel_array[at]->rows;
	return draft->input->rows > series * (draft->recipe.bounds.limit_is_bound
	                                          ? MOST_BOUNDED_REPEATS
	                                          : MOST_UNBOUNDED_REPEATS);
}

/* Whether the rest of the statement has every column that the series is made from. */
static bool
has_series(SearchDraft draft)
{
	draft.held = draft.results = NIL;
	return draft_hold_columns(&draft, (Node *) draft.series) && draft.held != NIL;
}

static List *
result_columns(int function)
{
	return list_make3(makeVar(function, 1, FLOAT8OID, -1, InvalidOid, 0),
	                  makeVar(function, 2, INT4OID, -1, InvalidOid, 0),
	                  makeVar(function, 3, INT4OID, -1, InvalidOid, 0));
}

static bool
plan_match(PlannerInfo *root, RelOptInfo *top, RelOptInfo *function, const FuncExpr *call)
{
	SearchDraft draft = {.recipe.bounds = bounds_of_limit(root),
	                     .input = join_of_the_rest(root, top, function),
	                     .results = result_columns((int) function->relid),
	                     .output = top->reltarget,
	                     .rows = top->rows};
	Bounds *bounds = &draft.recipe.bounds;
	int series_argument = position_of_argument(call->funcid, ARGUMENT_SERIES);
	List *restrictions;

	if (draft.input == NULL || series_argument < 0 || !may_be_joined_last(root, function->relid) ||
	    !draft_take_call(&draft, call, series_argument) || !has_series(draft))
		return false;

	restrictions = restrictions_of(root, top, draft.input, function);
	draft.recipe.gate = extract_actual_clauses(restrictions, true);
	draft.conditions = ordered_conditions(
		root, take_distance_bounds(restrictions, linitial(draft.results), bounds));
	if (bounds->at_most != NIL || bounds->below != NIL)
		draft.rows = Min(draft.rows, USUAL_MATCHES_IN_RELATION);
	if (!limit_counts_rows(root))
		bounds->limit = NIL;
	bounds->limit_is_bound = bounds->limit != NIL && draft.conditions == NIL &&
	                         is_sorted_by(root, linitial(draft.results));

	if (contain_volatile_functions((Node *) draft.conditions) ||
	    !draft_hold_columns(&draft, (Node *) top->reltarget->exprs) ||
	    !draft_hold_columns(&draft, (Node *) draft.conditions) ||
	    !needs_every_row(root, top, &draft) || repeats_series_too_often(root, function, &draft))
		return false;
	use_batched_search(root, top, &draft);
	return true;
}

/* Of several calls, the one that the rows are sorted by is tried first. */
static List *
calls_to_try(PlannerInfo *root)
{
	List *functions = NIL;

	for (int at = -1; (at = bms_next_member(root->all_baserels, at)) >= 0;)
	{
		const RangeTblEntry *item = root->simple_rte_array[at];
		const FuncExpr *call = search_call_of(item);

		if (call == NULL || item->funcordinality ||
		    search_function(call->funcid)->kind != CALL_OF_SERIES)
			continue;
		functions = is_sorted_by(root, linitial(result_columns(at))) ? lcons_int(at, functions)
		                                                             : lappend_int(functions, at);
	}
	return functions;
}

bool
plan_matches(PlannerInfo *root, RelOptInfo *top)
{
	ListCell *cell;

	foreach (cell, calls_to_try(root))
		if (plan_match(root, top, find_base_rel(root, lfirst_int(cell)),
		               search_call_of(root->simple_rte_array[lfirst_int(cell)])))
			return true;
	return false;
}
