#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "pg/plan/calls.h"

static const SearchFunction functions[] = {
	{"sdtw_search", CALL_OF_SOURCE, false, DEFAULT_K, 2},
	{"sdtw_search_samples", CALL_OF_SOURCE, false, DEFAULT_K, 2},
	{"dtw_search", CALL_OF_SOURCE, true, DEFAULT_K, 2},
	{"sdtw_label", CALL_OF_SOURCE, false, DEFAULT_K, 3},
	{"sdtw_search_batch", CALL_OF_BATCH, false, DEFAULT_SINGLE_K, 3},
	{"dtw_search_batch", CALL_OF_BATCH, true, DEFAULT_SINGLE_K, 3},
	{"sdtw_match", CALL_OF_SERIES, false, DEFAULT_SINGLE_K, 1},
	{"dtw_distance", CALL_OF_PAIR, true, UNBOUNDED, InvalidAttrNumber},
};

static const Argument counting_arguments[] = {ARGUMENT_K, ARGUMENT_MAX_DISTANCE,
                                              ARGUMENT_MIN_SIMILARITY, ARGUMENT_PER_ROW};

/* The symbol, unlike the name, is the same in every declaration and in every schema. */
static const SearchFunction *
function_of_row(HeapTuple row)
{
	bool is_null;
	Datum library = SysCacheGetAttr(PROCOID, row, Anum_pg_proc_probin, &is_null);
	const char *path = is_null ? "" : TextDatumGetCString(library);
	const char *folder_end = last_dir_separator(path);
	const char *symbol;

	if (strcmp(folder_end != NULL ? folder_end + 1 : path, "gpusdtw") != 0)
		return NULL;
	symbol = TextDatumGetCString(SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosrc, &is_null));
	for (size_t at = 0; at < lengthof(functions); at++)
		if (strcmp(symbol, functions[at].symbol) == 0)
			return &functions[at];
	return NULL;
}

const SearchFunction *
search_function(Oid id)
{
	HeapTuple row =
		id >= FirstNormalObjectId ? SearchSysCache1(PROCOID, ObjectIdGetDatum(id)) : NULL;
	const SearchFunction *function;

	if (row == NULL)
		return NULL;
	function = function_of_row(row);
	if (function != NULL && (function->kind == CALL_OF_SERIES || function->kind == CALL_OF_PAIR) &&
	    (((Form_pg_proc) GETSTRUCT(row))->prosecdef ||
	     !heap_attisnull(row, Anum_pg_proc_proconfig, NULL)))
		function = NULL;
	ReleaseSysCache(row);
	return function;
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

bool
is_pair_call(const Node *expression)
{
	const SearchFunction *function =
		IsA(expression, FuncExpr) ? search_function(((const FuncExpr *) expression)->funcid) : NULL;

	return function != NULL && function->kind == CALL_OF_PAIR;
}

bool
takes_default_k(const Arguments *arguments)
{
	for (size_t at = 0; at < lengthof(counting_arguments); at++)
		if (has_argument(arguments, counting_arguments[at]))
			return false;
	return true;
}

bool
may_take_default_k(const FuncExpr *call)
{
	for (size_t at = 0; at < lengthof(counting_arguments); at++)
	{
		int position = position_of_argument(call->funcid, counting_arguments[at]);
		const Const *value = position >= 0 ? list_nth(call->args, position) : NULL;

		if (value != NULL && IsA(value, Const) && !value->constisnull)
			return false;
	}
	return true;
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
	fmgr_info(id, &call->declaration);
	return call;
}

Arguments
call_evaluate(Call *call, ExprContext *context)
{
	NullableDatum *value = call->fcinfo->args;
	FmgrInfo *callee = call->fcinfo->flinfo;
	Arguments arguments;
	ListCell *cell;

	foreach (cell, call->arguments)
	{
		value->value = ExecEvalExpr(lfirst(cell), context, &value->isnull);
		value++;
	}
	call->fcinfo->flinfo = &call->declaration;
	arguments = arguments_of_call(call->fcinfo);
	call->fcinfo->flinfo = callee;
	return arguments;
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
