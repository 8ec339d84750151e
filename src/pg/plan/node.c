#include "postgres.h"

#include <math.h>

#include "executor/executor.h"
#include "executor/instrument.h"
#include "miscadmin.h"

#include "pg/base/settings.h"
#include "pg/plan/node.h"

void
node_begin(NodeState *node, bool (*next)(NodeState *node))
{
	PlanState *state = &node->reader.scan.ss.ps;
	const Bounds *bounds = &node->recipe.bounds;

	node->next = next;
	node->recipe = recipe_of_plan((const CustomScan *) state->plan);
	node->call = call_begin(node->recipe.function, node->recipe.arguments, state);
	node->limit = ExecInitExprList(bounds->limit, state);
	node->at_most = ExecInitExprList(bounds->at_most, state);
	node->below = ExecInitExprList(bounds->below, state);
}

/* The Limit node above refuses a negative count or offset, and reads no row if the count is 0. */
static uint32
evaluate_limit(List *parts, ExprContext *context)
{
	int64 sum = 0;
	ListCell *cell;

	foreach (cell, parts)
	{
		bool is_null;
		int64 part = DatumGetInt64(ExecEvalExprSwitchContext(lfirst(cell), context, &is_null));

		if (is_null ? foreach_current_index(cell) == 0 : part < 0 || part >= PG_INT32_MAX)
			return UNBOUNDED;
		sum += is_null ? 0 : part;
	}
	return sum > 0 && sum < PG_INT32_MAX ? (uint32) sum : UNBOUNDED;
}

/* In SQL, NaN is above every number, and a comparison with NULL is never true. */
static double
evaluate_least(List *distances, ExprContext *context, bool is_strict)
{
	double least = INFINITY;
	ListCell *cell;

	foreach (cell, distances)
	{
		bool is_null;
		Datum value = ExecEvalExprSwitchContext(lfirst(cell), context, &is_null);
		double distance = is_null ? -1 : DatumGetFloat8(value);

		if (distance < INFINITY)
			least = Min(least, is_strict ? nextafter(distance, -INFINITY) : distance);
	}
	return least;
}

Wanted
node_evaluate_bounds(const NodeState *node)
{
	ExprContext *context = node->reader.scan.ss.ps.ps_ExprContext;
	double at_most = evaluate_least(node->at_most, context, false);
	double below = evaluate_least(node->below, context, true);

	return (Wanted){evaluate_limit(node->limit, context), Min(at_most, below)};
}

void
node_notice_cut(NodeState *node, Wanted wanted, int64 found)
{
	const SearchFunction *function = node->call->function;
	const Bounds *bounds = &node->recipe.bounds;
	const char *hint;

	if (!gpusdtw_enable_nodes || node->has_noticed ||
	    (bounds->limit_is_bound && wanted.limit <= function->default_k))
		return;
	if (wanted.limit != UNBOUNDED && wanted.limit > found)
		hint = psprintf("Pass k => %u to fill the LIMIT", wanted.limit);
	else if (wanted.max_distance < INFINITY)
		hint = psprintf("Pass max_distance => %.15g to get every match within that distance",
		                wanted.max_distance);
	else if (bounds->may_want_more)
		hint =
			"Pass a larger k, or max_distance, to give the statement more matches to choose from";
	else
		return;
	node->has_noticed = true;
	ereport(
		NOTICE,
		errmsg("%s stopped at its default k of %u, so the statement may be missing matches",
	           function->symbol, function->default_k),
		function->kind == CALL_OF_SOURCE
			? errdetail(
				  "Only the SELECT that has it as its one FROM item can choose among all matches, and its LIMIT counts only if the rows are in order of distance.")
			: errdetail(
				  "LIMIT and WHERE choose only among the matches that it returns for each %s.",
				  function->kind == CALL_OF_SERIES ? "series" : "query"),
		errhint("%s, or k => %u to keep these rows.", hint, function->default_k));
}

/* ExecScan would take a node that scans no table for a join that EvalPlanQual must check again. */
TupleTableSlot *
node_next_row(CustomScanState *custom)
{
	NodeState *node = (NodeState *) custom;
	ScanState *scan = &custom->ss;
	ExprContext *context = scan->ps.ps_ExprContext;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(context);
		ExecClearTuple(scan->ss_ScanTupleSlot);
		if (!node->next(node))
			return NULL;
		context->ecxt_scantuple = ExecStoreVirtualTuple(scan->ss_ScanTupleSlot);
		if (ExecQual(scan->ps.qual, context))
			return scan->ps.ps_ProjInfo != NULL ? ExecProject(scan->ps.ps_ProjInfo)
			                                    : scan->ss_ScanTupleSlot;
		InstrCountFiltered1(node, 1);
	}
}
