/*
 * The functions' planner support. It simplifies a call, and estimates how many rows that returns as
 * far as its arguments are known.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "utils/syscache.h"

#include "pg/base/series.h"
#include "pg/plan/calls.h"
#include "pg/plan/choosing_select.h"

/* Guesses, for a relation that has not been analyzed and for sdtw_match with a max_distance. */
#define USUAL_RELATION_ROWS 100
#define USUAL_MATCHES_IN_SERIES 10

/* A k of two billion means "all of them". */
#define MOST_MATCHES_IN_RELATION 1e6
#define MOST_MATCHES_IN_SERIES 1000

/* Returns NULL if the call lacks the argument, or passes NULL. */
static const Node *
given(const SupportRequestRows *request, Argument argument)
{
	int position = position_of_argument(request->funcid, argument);
	Node *value;

	if (position < 0)
		return NULL;
	value = list_nth(((const FuncExpr *) request->node)->args, position);
	if (request->root != NULL)
		value = estimate_expression_value(request->root, value);
	return IsA(value, Const) && ((const Const *) value)->constisnull ? NULL : value;
}

static double
count_of(const Node *value, double otherwise)
{
	return value != NULL && IsA(value, Const) ? DatumGetInt32(((const Const *) value)->constvalue)
	                                          : otherwise;
}

static double
rows_of(const Node *relation)
{
	HeapTuple tuple = relation != NULL && IsA(relation, Const)
	                      ? SearchSysCache1(RELOID, ((const Const *) relation)->constvalue)
	                      : NULL;
	double rows = -1;

	if (HeapTupleIsValid(tuple))
	{
		rows = ((Form_pg_class) GETSTRUCT(tuple))->reltuples;
		ReleaseSysCache(tuple);
	}
	return rows > 0 ? rows : USUAL_RELATION_ROWS;
}

/* For each query. */
static double
matches_of(const SupportRequestRows *request, const SearchFunction *function)
{
	bool is_of_series = function->kind == CALL_OF_SERIES;
	const Node *k = given(request, ARGUMENT_K);
	const Node *per_row = given(request, ARGUMENT_PER_ROW);
	double most = is_of_series ? MOST_MATCHES_IN_SERIES : MOST_MATCHES_IN_RELATION;

	if (per_row != NULL)
		most = Min(most, count_of(per_row, 1) *
		                     (is_of_series ? 1 : rows_of(given(request, ARGUMENT_SOURCE))));
	if (k != NULL)
		return Min(most, count_of(k, function->default_k));
	if (given(request, ARGUMENT_MAX_DISTANCE) != NULL ||
	    given(request, ARGUMENT_MIN_SIMILARITY) != NULL)
		return Min(most, is_of_series ? USUAL_MATCHES_IN_SERIES : USUAL_MATCHES_IN_RELATION);
	return per_row != NULL ? most : function->default_k;
}

/* For any function with an argument k. Returns false to leave the estimate at its ROWS. */
static bool
estimate_rows(SupportRequestRows *request)
{
	const SearchFunction *function = search_function(request->funcid);
	double rows;

	if (request->node == NULL || !IsA(request->node, FuncExpr))
		return false;
	rows =
		function != NULL ? matches_of(request, function) : count_of(given(request, ARGUMENT_K), -1);
	if (rows < 0)
		return false;
	if (given(request, ARGUMENT_QUERIES) != NULL &&
	    (function == NULL || function->kind == CALL_OF_BATCH))
		rows *= rows_of(given(request, ARGUMENT_QUERIES));
	request->rows = clamp_row_est(rows);
	return true;
}

/*
 * Arguments are declared float8[], but the C functions read any numeric array. Removing the cast
 * saves a copy, and lets the cache see the column's TOAST pointer.
 *
 * Only a cast to float8[] may go, since any other can change the values. The planner may simplify a
 * call twice, and the second time it is the user's own cast that comes first. An explicit cast to
 * float8[] goes too, because a dump writes the implicit one out.
 */
PG_FUNCTION_INFO_V1(gpusdtw_uncast_support);
Datum
gpusdtw_uncast_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);
	FuncExpr *call;
	ListCell *cell;

	if (IsA(request, SupportRequestRows) && estimate_rows((SupportRequestRows *) request))
		PG_RETURN_POINTER(request);
	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);
	call = copyObject(((const SupportRequestSimplify *) request)->fcall);
	foreach (cell, call->args)
	{
		ArrayCoerceExpr *cast = lfirst(cell);

		if (IsA(cast, ArrayCoerceExpr) && cast->resulttype == FLOAT8ARRAYOID &&
		    is_numeric_array_type(exprType((Node *) cast->arg)))
			lfirst(cell) = cast->arg;
	}
	mark_choosing_select(((SupportRequestSimplify *) request)->root, call);
	PG_RETURN_POINTER(call);
}
