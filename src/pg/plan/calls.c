#include "postgres.h"

#include "access/transam.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "pgstat.h"
#include "utils/lsyscache.h"

#include "pg/plan/calls.h"

static const SearchFunction functions[] = {
	{"sdtw_search", CALL_OF_SOURCE, false, DEFAULT_K, 2},
	{"sdtw_search_samples", CALL_OF_SOURCE, false, DEFAULT_K, 2},
	{"dtw_search", CALL_OF_SOURCE, true, DEFAULT_K, 2},
	{"sdtw_search_batch", CALL_OF_BATCH, false, DEFAULT_SINGLE_K, 3},
	{"dtw_search_batch", CALL_OF_BATCH, true, DEFAULT_SINGLE_K, 3},
	{"sdtw_match", CALL_OF_SERIES, false, DEFAULT_SINGLE_K, 1},
	{"dtw_distance", CALL_OF_PAIR, true, UNBOUNDED, InvalidAttrNumber},
};

/* The symbol, unlike the name, is the same in every declaration and in every schema. */
const SearchFunction *
search_function(Oid id)
{
	char *library;
	char *symbol;
	const char *folder_end;

	if (id < FirstNormalObjectId)
		return NULL;
	fmgr_symbol(id, &library, &symbol);
	if (library == NULL)
		return NULL;
	folder_end = last_dir_separator(library);
	if (strcmp(folder_end != NULL ? folder_end + 1 : library, "gpusdtw") != 0)
		return NULL;
	for (size_t at = 0; at < lengthof(functions); at++)
		if (strcmp(symbol, functions[at].symbol) == 0)
			return &functions[at];
	return NULL;
}

FuncExpr *
search_call_of(const RangeTblEntry *item)
{
	FuncExpr *call;

	if (item->rtekind != RTE_FUNCTION || list_length(item->functions) != 1)
		return NULL;
	call = (FuncExpr *) linitial_node(RangeTblFunction, item->functions)->funcexpr;
	return IsA(call, FuncExpr) && call->funcretset && search_function(call->funcid) != NULL ? call
	                                                                                        : NULL;
}

int
position_of_argument(Oid id, Argument argument)
{
	FmgrInfo info;
	const Argument *positions;

	fmgr_info(id, &info);
	positions = argument_positions(&info);
	for (int at = 0; at < info.fn_nargs; at++)
		if (positions[at] == argument)
			return at;
	return -1;
}

/* The executor prepares it as it would for a Function Scan, and that needs no result type. */
Call *
call_begin(Oid id, List *arguments, PlanState *node)
{
	Call *call = palloc(sizeof(Call));
	FuncExpr *expression =
		makeFuncExpr(id, InvalidOid, arguments, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	SetExprState *state;

	expression->funcretset = get_func_retset(id);
	state = ExecInitTableFunctionResult(&expression->xpr, node->ps_ExprContext, node);
	*call = (Call){search_function(id), state->fcinfo, state->args};
	if (call->function == NULL || list_length(arguments) != state->func.fn_nargs)
		elog(ERROR, "function %u has changed since the statement was planned", id);
	return call;
}

Arguments
call_evaluate(Call *call, ExprContext *context)
{
	NullableDatum *value = call->fcinfo->args;
	ListCell *cell;

	foreach (cell, call->arguments)
	{
		value->value = ExecEvalExpr(lfirst(cell), context, &value->isnull);
		value++;
	}
	return arguments_of_call(call->fcinfo);
}

Options
call_options(const Call *call, const Arguments *arguments)
{
	return call->function->is_whole ? whole_options(arguments, call->function->default_k)
	                                : subsequence_options(arguments, call->function->default_k);
}

NullableDatum
call_invoke(Call *call)
{
	FunctionCallInfo fcinfo = call->fcinfo;
	PgStat_FunctionCallUsage usage;
	Datum result;

	for (int at = 0; fcinfo->flinfo->fn_strict && at < fcinfo->nargs; at++)
		if (fcinfo->args[at].isnull)
			return ABSENT;
	pgstat_init_function_usage(fcinfo, &usage);
	fcinfo->isnull = false;
	result = FunctionCallInvoke(fcinfo);
	pgstat_end_function_usage(&usage, true);
	return (NullableDatum){result, fcinfo->isnull};
}
