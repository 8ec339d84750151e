/*
 * It makes the call itself. So it can pass a smaller k, see whether the default k was filled, and
 * keep the call's statistics, while the function knows nothing of the statement.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"

#include "pg/base/backend_host.h"
#include "pg/plan/node.h"

typedef struct FunctionState
{
	NodeState node;
	TupleDesc columns;   /* the function's own */
	TupleDesc whole_row; /* those and any ordinality, if the scan tuple ends with such a value */
	bool has_ordinality;
	bool may_go_backward;
	Bitmapset *parameters; /* that the call and its bound depend on */
	MemoryContext call_context;
	Tuplestorestate *rows; /* NULL until the call has been made */
	TupleTableSlot *row;
	TupleTableSlot *marked_row; /* of the whole_row type */
	int64 ordinal;
} FunctionState;

/* A subplan may read parameters that its expression does not name. */
static Bitmapset *
parameters_of_call(const Recipe *recipe, const Plan *plan)
{
	List *expressions =
		list_make2(recipe->arguments, recipe->bounds.limit_is_bound ? recipe->bounds.limit : NIL);

	return contain_subplans((Node *) expressions) ? plan->allParam
	                                              : pull_paramids((Expr *) expressions);
}

static void
forget_rows(FunctionState *state)
{
	ExecClearTuple(state->row);
	if (state->rows != NULL)
		tuplestore_end(state->rows);
	state->rows = NULL;
}

static void
make_call(FunctionState *state)
{
	Call *call = state->node.call;
	const Statistics *statistics;
	ReturnSetInfo result = {.type = T_ReturnSetInfo,
	                        .econtext = state->node.reader.scan.ss.ps.ps_ExprContext,
	                        .expectedDesc = state->columns,
	                        .allowedModes = SFRM_Materialize | SFRM_Materialize_Preferred};

	if (state->may_go_backward)
		result.allowedModes |= SFRM_Materialize_Random;
	forget_rows(state);
	call->fcinfo->resultinfo = (Node *) &result;
	call_invoke(call);
	call->fcinfo->resultinfo = NULL;
	if (result.setResult == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(result.econtext->ecxt_per_query_memory);

		state->rows = tuplestore_begin_heap(state->may_go_backward, false, work_mem);
		MemoryContextSwitchTo(caller);
		return;
	}
	state->rows = result.setResult;
	FreeTupleDesc(result.setDesc);
	statistics = statistics_of_last_search();
	if (statistics != NULL)
		statistics_add_run(&state->node.statistics, statistics);
}

/* A row from a temporary file is in the call's memory, so this does not leave it in the slot. */
static double
read_distance(FunctionState *state)
{
	bool is_null;
	double distance;

	if (!tuplestore_gettupleslot(state->rows, true, false, state->row))
		elog(ERROR, "a search function returned fewer rows than it counted");
	distance = DatumGetFloat8(
		slot_getattr(state->row, state->node.call->function->distance_column, &is_null));
	ExecClearTuple(state->row);
	return distance;
}

/* Whether the match after the first `count` ties with the last of those. */
static bool
has_tie_after(FunctionState *state, uint32 count)
{
	double last;
	bool has_tie;

	if (tuplestore_tuple_count(state->rows) <= count)
		return false;
	tuplestore_skiptuples(state->rows, count - 1, true);
	last = read_distance(state);
	has_tie = read_distance(state) == last;
	tuplestore_rescan(state->rows);
	return has_tie;
}

/* Where ties matter, it asks for one more match, and makes the call as written if that is a tie. */
static void
make_bounded_call(FunctionState *state, uint32 k, uint32 limit)
{
	Call *call = state->node.call;
	bool keeps_ties = state->node.recipe.bounds.keeps_ties;
	int position = position_of_argument(state->node.recipe.function, ARGUMENT_K);

	if (position >= 0 && limit != UNBOUNDED && limit + keeps_ties < k)
	{
		NullableDatum written = call->fcinfo->args[position];

		call->fcinfo->args[position] = (NullableDatum){Int32GetDatum(limit + keeps_ties), false};
		make_call(state);
		call->fcinfo->args[position] = written;
		if (!keeps_ties || !has_tie_after(state, limit))
			return;
	}
	make_call(state);
}

/* A batch's default k is 1, so there every row is the k-th of its query. */
static bool
has_kth_match_within(FunctionState *state, double max_distance)
{
	int64 count = tuplestore_tuple_count(state->rows);
	bool is_within = false;

	for (int64 place = 1; place <= count && !is_within; place++)
		is_within =
			read_distance(state) <= max_distance && place >= state->node.call->function->default_k;
	tuplestore_rescan(state->rows);
	return is_within;
}

static void
run(FunctionState *state)
{
	NodeState *node = &state->node;
	MemoryContext caller = MemoryContextSwitchTo(state->call_context);
	Arguments arguments = call_evaluate(node->call, node->reader.scan.ss.ps.ps_ExprContext);
	bool is_bounded = node->recipe.bounds.limit_is_bound;

	if (is_bounded)
		make_bounded_call(state, call_options(node->call, &arguments).k,
		                  node_evaluate_bounds(node).limit);
	else
		make_call(state);
	if (takes_default_k(&arguments) && !node->has_noticed &&
	    tuplestore_tuple_count(state->rows) > 0)
	{
		Wanted wanted = node_evaluate_bounds(node);

		if (has_kth_match_within(state, wanted.max_distance))
			node_notice_cut(node, wanted, tuplestore_tuple_count(state->rows));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(state->call_context);
}

/* Returns the number of columns. */
static int
copy_columns(TupleTableSlot *row, TupleTableSlot *slot)
{
	int count = row->tts_tupleDescriptor->natts;

	slot_getallattrs(row);
	memcpy(slot->tts_values, row->tts_values, count * sizeof(Datum));
	memcpy(slot->tts_isnull, row->tts_isnull, count * sizeof(bool));
	return count;
}

static bool
take_next_row(FunctionState *state, TupleTableSlot *slot)
{
	bool is_forward = ScanDirectionIsForward(state->node.reader.scan.ss.ps.state->es_direction);
	int count;

	if (state->rows == NULL)
		run(state);
	state->ordinal += is_forward ? 1 : -1;
	if (!tuplestore_gettupleslot(state->rows, is_forward, false, state->row))
		return false;
	count = copy_columns(state->row, slot);
	if (state->has_ordinality)
	{
		slot->tts_values[count] = Int64GetDatum(state->ordinal);
		slot->tts_isnull[count] = false;
	}
	return true;
}

/*
 * When another transaction has changed a row that the statement locks or changes, EvalPlanQual runs
 * the plan again. The node must then return only the match that was joined to that row, of which
 * the statement has kept a copy.
 */
static bool
take_marked_row(FunctionState *state, EPQState *recheck, Index item, TupleTableSlot *slot)
{
	if (recheck->relsubs_done[item - 1])
		return false;
	recheck->relsubs_done[item - 1] = true;
	if (!EvalPlanQualFetchRowMark(recheck, item, state->marked_row))
		return false;
	copy_columns(state->marked_row, slot);
	return true;
}

static bool
take_row(FunctionState *state, TupleTableSlot *slot)
{
	const PlanState *node = &state->node.reader.scan.ss.ps;
	EPQState *recheck = node->state->es_epq_active;

	if (recheck != NULL)
	{
		Index item = bms_singleton_member(((const CustomScan *) node->plan)->custom_relids);

		if (recheck->relsubs_rowmark[item - 1] != NULL)
			return take_marked_row(state, recheck, item, slot);
	}
	return take_next_row(state, slot);
}

static bool
next_match(NodeState *node)
{
	FunctionState *state = (FunctionState *) node;
	TupleTableSlot *slot = node->reader.scan.ss.ss_ScanTupleSlot;

	if (!take_row(state, slot))
		return false;
	if (state->whole_row != NULL)
	{
		int count = state->whole_row->natts;
		MemoryContext caller =
			MemoryContextSwitchTo(node->reader.scan.ss.ps.ps_ExprContext->ecxt_per_tuple_memory);

		slot->tts_values[count] = HeapTupleGetDatum(
			heap_form_tuple(state->whole_row, slot->tts_values, slot->tts_isnull));
		slot->tts_isnull[count] = false;
		MemoryContextSwitchTo(caller);
	}
	return true;
}

static void
begin(CustomScanState *scan, EState *estate, int flags)
{
	FunctionState *state = (FunctionState *) scan;
	const Recipe *recipe = &state->node.recipe;
	List *targets = list_copy(((const CustomScan *) scan->ss.ps.plan)->custom_scan_tlist);

	node_begin(&state->node, next_match);
	if (get_func_result_type(recipe->function, NULL, &state->columns) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "function %u does not return rows", recipe->function);
	if (((const Var *) llast_node(TargetEntry, targets)->expr)->varattno == InvalidAttrNumber)
	{
		targets = list_delete_last(targets);
		state->whole_row = BlessTupleDesc(ExecTypeFromTL(targets));
		state->marked_row = ExecInitExtraTupleSlot(estate, state->whole_row, &TTSOpsVirtual);
	}
	state->has_ordinality = list_length(targets) > state->columns->natts;
	state->may_go_backward = (flags & EXEC_FLAG_BACKWARD) != 0;
	state->parameters = parameters_of_call(recipe, scan->ss.ps.plan);
	state->row = ExecInitExtraTupleSlot(estate, state->columns, &TTSOpsMinimalTuple);
	state->call_context = new_context("gpusdtw call");
}

static void
end(CustomScanState *scan)
{
	forget_rows((FunctionState *) scan);
}

/* Like a Function Scan, it makes the call again only if that has changed. */
static void
rescan(CustomScanState *scan)
{
	FunctionState *state = (FunctionState *) scan;

	ExecScanReScan(&scan->ss);
	state->ordinal = 0;
	if (bms_overlap(scan->ss.ps.chgParam, state->parameters))
		forget_rows(state);
	else if (state->rows != NULL)
		tuplestore_rescan(state->rows);
}

const NodeKind function_node = {
	{FUNCTION_NODE_NAME, reader_create},
	sizeof(FunctionState),
	{FUNCTION_NODE_NAME, begin, node_next_row, end, rescan, .ExplainCustomScan = explain_node},
};
