/* It returns the rows of a call, as far as the statement wants them. */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"

#include "pg/plan/call_rows.h"
#include "pg/plan/node.h"

/* Where conditions drop matches, the first search asks for this many times as many as are wanted.
 */
#define FIRST_MARGIN 4

/* A later one asks for between these many times as many as the one before it. */
#define LEAST_GROWTH 4
#define MOST_GROWTH 16

/* One reading of the rows, from the first. */
typedef struct Pass
{
	bool has_begun;
	bool takes_default;   /* a choosing SELECT has neither a limit nor a bound */
	uint32 wanted;        /* the rows that pass the choice, or UNBOUNDED */
	double max_distance;  /* of those */
	int64 ordinal;        /* of the current row */
	int64 furthest;       /* the greatest ordinal that has been tested */
	int64 passed;         /* up to there */
	double last_distance; /* of the last of those */
} Pass;

typedef struct FunctionState
{
	NodeState node;
	CallRows rows;
	TupleDesc
		whole_row; /* the columns and any ordinality, if the scan tuple ends with such a value */
	TupleTableSlot *marked_row; /* of that type */
	bool has_ordinality;
	ExprState *conditions; /* these three are the choice's */
	ExprState *max_distance;
	ExprState *keys;
	Bitmapset *call_parameters;
	Bitmapset *key_parameters;
	Pass pass;
} FunctionState;

/* A subplan may read parameters that its expression does not name. */
static Bitmapset *
parameters_of(Node *expression, const Plan *plan)
{
	return contain_subplans(expression) ? plan->allParam : pull_paramids((Expr *) expression);
}

static NullableDatum
evaluate(FunctionState *state, ExprState *expression)
{
	NullableDatum result = ABSENT;

	if (expression != NULL)
		result.value = ExecEvalExprSwitchContext(
			expression, state->node.reader.scan.ss.ps.ps_ExprContext, &result.isnull);
	return result;
}

static void
ask(FunctionState *state, double k, double max_distance)
{
	call_rows_ask(&state->rows, k < PG_INT32_MAX ? (uint32) k : UNBOUNDED, max_distance,
	              state->rows.is_choosing ? evaluate(state, state->keys) : ABSENT);
}

/* Where ties matter, one more match shows whether there are any. */
static double
with_one_for_ties(const FunctionState *state, uint32 count)
{
	return (double) count + state->node.recipe.bounds.keeps_ties;
}

static void
begin_choosing(FunctionState *state, bool has_bound)
{
	const Recipe *recipe = &state->node.recipe;
	const Choice *choice = &recipe->choice;
	uint32 default_k = state->node.call->function->default_k;
	Pass *pass = &state->pass;
	double k;

	pass->takes_default = !choice->has_limit && !has_bound;
	if (pass->takes_default)
		pass->wanted = default_k;
	else if (choice->has_limit)
		pass->wanted = node_evaluate_bounds(&state->node).limit;
	if (state->rows.store != NULL)
		return;

	/* The limit is unknown if it is volatile. */
	k = choice->has_limit ? with_one_for_ties(state, pass->wanted) : pass->wanted;
	if (choice->has_limit && recipe->bounds.limit == NIL)
		k = default_k * MOST_GROWTH;
	else if (recipe->is_rerun)
		k = Max(k, default_k);
	ask(state, choice->drops_matches ? k * FIRST_MARGIN : k, pass->max_distance);
}

/* A batch's default k is 1, so there every row is the k-th of its query. */
static void
notice_if_cut(FunctionState *state)
{
	CallRows *rows = &state->rows;
	int64 count = tuplestore_tuple_count(rows->store);
	Wanted wanted;
	bool is_cut = false;

	if (!rows->takes_default_k || state->node.has_noticed || count == 0)
		return;
	wanted = node_evaluate_bounds(&state->node);
	for (int64 place = 1; !is_cut && call_rows_step(rows, true); place++)
		is_cut = call_rows_distance(rows) <= wanted.max_distance &&
		         place >= state->node.call->function->default_k;
	tuplestore_rescan(rows->store);
	if (is_cut)
		node_notice_cut(&state->node, wanted, count);
}

/* The rows of a batch are in no order of distance, so all that it returns are needed. */
static void
begin_as_written(FunctionState *state)
{
	const Recipe *recipe = &state->node.recipe;
	CallRows *rows = &state->rows;
	bool is_bounded = recipe->bounds.limit_is_bound && !recipe->is_rerun &&
	                  !recipe->choice.drops_matches && recipe->choice.keys == NULL;
	uint32 limit = is_bounded ? node_evaluate_bounds(&state->node).limit : UNBOUNDED;
	double k = Min(with_one_for_ties(state, limit), rows->written_k);

	if (state->node.call->function->kind != CALL_OF_BATCH)
		state->pass.wanted = limit;
	if (rows->store == NULL)
		ask(state, k, INFINITY);
	else if (rows->k < k && call_rows_may_be_cut(rows))
		ask(state, rows->written_k, INFINITY);
	notice_if_cut(state);
}

static void
begin_pass(FunctionState *state)
{
	NullableDatum bound = evaluate(state, state->max_distance);
	bool has_bound = !bound.isnull && !isnan(DatumGetFloat8(bound.value));

	state->pass = (Pass){.has_begun = true,
	                     .wanted = UNBOUNDED,
	                     .max_distance = has_bound ? DatumGetFloat8(bound.value) : INFINITY};
	call_rows_evaluate(&state->rows, state->node.recipe.choice.applies);
	if (state->rows.is_choosing)
		begin_choosing(state, has_bound);
	else
		begin_as_written(state);
}

/*
 * After the last row, this asks for more if there may be any. A bound that has had to be raised is
 * left out, since it may rise again.
 */
static bool
ask_for_more(FunctionState *state)
{
	CallRows *rows = &state->rows;
	const Pass *pass = &state->pass;
	int64 count = tuplestore_tuple_count(rows->store);
	bool is_too_near = rows->max_distance < pass->max_distance;
	double k = rows->written_k;

	if (state->node.call->function->kind == CALL_OF_BATCH ||
	    !(is_too_near || call_rows_may_be_cut(rows)))
		return false;
	if (rows->is_choosing)
	{
		double growth = 2.0 * pass->wanted / Max(pass->passed, 1);

		k = (double) Max(count, state->node.call->function->default_k) *
		    Max(LEAST_GROWTH, pass->passed > 0 ? Min(growth, MOST_GROWTH) : MOST_GROWTH);
	}
	ask(state, k, is_too_near ? INFINITY : rows->max_distance);
	tuplestore_skiptuples(rows->store, count, true);
	return true;
}

static bool
is_full(const FunctionState *state)
{
	return state->pass.passed >= state->pass.wanted && state->pass.ordinal > state->pass.furthest;
}

/* Past the end it leaves the store one row on, as a cursor that then goes backward expects. */
static bool
step_forward(FunctionState *state)
{
	const Pass *pass = &state->pass;
	bool keeps_ties = state->node.recipe.bounds.keeps_ties && !pass->takes_default;
	double distance;

	while (!call_rows_step(&state->rows, true))
		if ((is_full(state) && !keeps_ties) || !ask_for_more(state))
			return false;
	distance = call_rows_distance(&state->rows);
	return distance <= pass->max_distance &&
	       (!is_full(state) || (keeps_ties && distance == pass->last_distance));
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

	if (!state->pass.has_begun)
		begin_pass(state);
	state->pass.ordinal += is_forward ? 1 : -1;
	if (!(is_forward ? step_forward(state) : call_rows_step(&state->rows, false)))
		return false;
	count = copy_columns(state->rows.row, slot);
	if (state->has_ordinality)
	{
		slot->tts_values[count] = Int64GetDatum(state->pass.ordinal);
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

static void
add_whole_row(FunctionState *state, TupleTableSlot *slot)
{
	int count = state->whole_row->natts;
	MemoryContext caller =
		MemoryContextSwitchTo(state->node.reader.scan.ss.ps.ps_ExprContext->ecxt_per_tuple_memory);

	slot->tts_values[count] =
		HeapTupleGetDatum(heap_form_tuple(state->whole_row, slot->tts_values, slot->tts_isnull));
	slot->tts_isnull[count] = false;
	MemoryContextSwitchTo(caller);
}

/* A cursor may come to a row again, and that does not count. */
static void
count_row(FunctionState *state, bool passes)
{
	Pass *pass = &state->pass;

	if (pass->ordinal <= pass->furthest)
		return;
	pass->furthest = pass->ordinal;
	if (!passes)
		return;
	pass->last_distance = call_rows_distance(&state->rows);
	if (++pass->passed == pass->wanted && pass->takes_default)
	{
		Wanted wanted = node_evaluate_bounds(&state->node);

		if (pass->last_distance <= wanted.max_distance)
			node_notice_cut(&state->node, wanted, pass->passed);
	}
}

static bool
next_match(NodeState *node)
{
	FunctionState *state = (FunctionState *) node;
	TupleTableSlot *slot = node->reader.scan.ss.ss_ScanTupleSlot;
	ExprContext *context = node->reader.scan.ss.ps.ps_ExprContext;

	while (take_row(state, slot))
	{
		bool passes;

		if (state->whole_row != NULL)
			add_whole_row(state, slot);
		context->ecxt_scantuple = ExecStoreVirtualTuple(slot);
		passes = ExecQual(state->conditions, context);
		ExecClearTuple(slot);
		count_row(state, passes);
		if (passes)
			return true;
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(context);
	}
	return false;
}

static void
begin(CustomScanState *scan, EState *estate, int flags)
{
	FunctionState *state = (FunctionState *) scan;
	const Recipe *recipe = &state->node.recipe;
	List *targets = list_copy(((const CustomScan *) scan->ss.ps.plan)->custom_scan_tlist);

	node_begin(&state->node, next_match);
	call_rows_begin(&state->rows, &state->node, (flags & EXEC_FLAG_BACKWARD) != 0);
	if (((const Var *) llast_node(TargetEntry, targets)->expr)->varattno == InvalidAttrNumber)
	{
		targets = list_delete_last(targets);
		state->whole_row = BlessTupleDesc(ExecTypeFromTL(targets));
		state->marked_row = ExecInitExtraTupleSlot(estate, state->whole_row, &TTSOpsVirtual);
	}
	state->has_ordinality = list_length(targets) > state->rows.columns->natts;
	state->conditions = ExecInitQual(recipe->choice.conditions, &scan->ss.ps);
	state->max_distance = ExecInitExpr((Expr *) recipe->choice.max_distance, &scan->ss.ps);
	state->keys = ExecInitExpr((Expr *) recipe->choice.keys, &scan->ss.ps);
	state->call_parameters = parameters_of((Node *) recipe->arguments, scan->ss.ps.plan);
	state->key_parameters = parameters_of(recipe->choice.keys, scan->ss.ps.plan);
}

static void
end(CustomScanState *scan)
{
	call_rows_forget(&((FunctionState *) scan)->rows);
}

/* Like a Function Scan, it makes the call again only if that has changed. */
static void
rescan(CustomScanState *scan)
{
	FunctionState *state = (FunctionState *) scan;
	const Bitmapset *changed = scan->ss.ps.chgParam;

	ExecScanReScan(&scan->ss);
	state->pass = (Pass){0};
	if (bms_overlap(changed, state->call_parameters))
		state->rows.has_arguments = false;
	if (!state->rows.has_arguments ||
	    (state->rows.is_choosing && bms_overlap(changed, state->key_parameters)))
		call_rows_forget(&state->rows);
	else if (state->rows.store != NULL)
		tuplestore_rescan(state->rows.store);
}

const NodeKind function_node = {
	{FUNCTION_NODE_NAME, reader_create},
	sizeof(FunctionState),
	{FUNCTION_NODE_NAME, begin, node_next_row, end, rescan, .ExplainCustomScan = explain_node},
};
