#include "postgres.h"

#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "pg/base/backend_host.h"
#include "pg/base/settings.h"
#include "pg/plan/call_rows.h"

void
call_rows_begin(CallRows *rows, NodeState *node, bool may_go_backward)
{
	*rows = (CallRows){node, .may_go_backward = may_go_backward,
	                   .argument_context = new_context("gpusdtw arguments")};
	if (get_func_result_type(node->recipe.function, NULL, &rows->columns) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "function %u does not return rows", node->recipe.function);
	rows->row =
		ExecInitExtraTupleSlot(node->reader.scan.ss.ps.state, rows->columns, &TTSOpsMinimalTuple);
}

void
call_rows_evaluate(CallRows *rows, bool may_choose)
{
	Call *call = rows->node->call;
	MemoryContext caller;
	Arguments arguments;

	if (rows->has_arguments)
		return;
	MemoryContextReset(rows->argument_context);
	caller = MemoryContextSwitchTo(rows->argument_context);
	arguments = call_evaluate(call, rows->node->reader.scan.ss.ps.ps_ExprContext);
	rows->has_arguments = true;
	rows->takes_default_k = takes_default_k(&arguments);
	rows->is_choosing = rows->takes_default_k && may_choose;
	rows->written_k = rows->is_choosing ? UNBOUNDED : call_options(call, &arguments).k;
	MemoryContextSwitchTo(caller);
}

void
call_rows_forget(CallRows *rows)
{
	ExecClearTuple(rows->row);
	if (rows->store != NULL)
		tuplestore_end(rows->store);
	rows->store = NULL;
}

static void
make_call(CallRows *rows)
{
	NodeState *node = rows->node;
	const Statistics *statistics;
	ReturnSetInfo result = {.type = T_ReturnSetInfo,
	                        .econtext = node->reader.scan.ss.ps.ps_ExprContext,
	                        .expectedDesc = rows->columns,
	                        .allowedModes = SFRM_Materialize | SFRM_Materialize_Preferred};

	if (rows->may_go_backward)
		result.allowedModes |= SFRM_Materialize_Random;
	call_rows_forget(rows);
	node->call->fcinfo->resultinfo = (Node *) &result;
	call_invoke(node->call);
	node->call->fcinfo->resultinfo = NULL;
	if (result.setResult == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(result.econtext->ecxt_per_query_memory);

		rows->store = tuplestore_begin_heap(rows->may_go_backward, false, work_mem);
		MemoryContextSwitchTo(caller);
		return;
	}
	rows->store = result.setResult;
	FreeTupleDesc(result.setDesc);
	statistics = statistics_of_last_search();
	if (statistics != NULL)
		statistics_add_run(&node->statistics, statistics);
}

static void
replace_argument(const CallRows *rows, Argument argument, NullableDatum value)
{
	Oid function = rows->node->recipe.function;
	int position = position_of_argument(function, argument);

	if (position < 0)
		elog(ERROR, "function %u has no argument %s", function, argument_name(argument));
	rows->node->call->fcinfo->args[position] = value;
}

/* With a max_distance, even an infinite one, a k of NULL is no limit. */
void
call_rows_ask(CallRows *rows, uint32 k, double max_distance, NullableDatum keys)
{
	FunctionCallInfo fcinfo = rows->node->call->fcinfo;
	Const wanted_keys = {.xpr.type = T_Const, .constvalue = keys.value};
	MemoryContext caller = enter_scratch("gpusdtw call");
	int level = NewGUCNestLevel();

	/* The first call has given the notices and warnings about these same series. */
	if (rows->store != NULL && rows->max_distance >= 0)
		set_for_nest_level("client_min_messages", "error");
	rows->k = Min(k, rows->written_k);
	rows->max_distance = max_distance;
	k = max_distance < 0 ? 0 : rows->k;
	replace_argument(rows, ARGUMENT_K, (NullableDatum){Int32GetDatum(k), k == UNBOUNDED});
	if (rows->is_choosing)
		replace_argument(rows, ARGUMENT_MAX_DISTANCE,
		                 (NullableDatum){Float8GetDatum(Max(max_distance, 0)), false});
	fcinfo->context = keys.isnull ? NULL : (Node *) &wanted_keys;
	make_call(rows);
	fcinfo->context = NULL;
	AtEOXact_GUC(true, level);
	leave_scratch(caller);
}

bool
call_rows_may_be_cut(const CallRows *rows)
{
	return rows->k < rows->written_k && tuplestore_tuple_count(rows->store) >= rows->k;
}

bool
call_rows_step(CallRows *rows, bool is_forward)
{
	return tuplestore_gettupleslot(rows->store, is_forward, false, rows->row);
}

double
call_rows_distance(const CallRows *rows)
{
	bool is_null;

	return DatumGetFloat8(
		slot_getattr(rows->row, rows->node->call->function->distance_column, &is_null));
}
