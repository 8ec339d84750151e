/*
 * Arguments are declared float8[], but the C functions read any numeric array. Removing the cast
 * saves a copy, and lets the cache see the column's TOAST pointer.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"

#include "pg/base/series.h"

PG_FUNCTION_INFO_V1(gpusdtw_uncast_support);
Datum
gpusdtw_uncast_support(PG_FUNCTION_ARGS)
{
	const Node *request = (const Node *) PG_GETARG_POINTER(0);
	FuncExpr *call;
	ListCell *cell;

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);
	call = copyObject(((const SupportRequestSimplify *) request)->fcall);
	foreach (cell, call->args)
	{
		ArrayCoerceExpr *cast = lfirst(cell);

		if (IsA(cast, ArrayCoerceExpr) && is_numeric_array_type(exprType((Node *) cast->arg)))
			lfirst(cell) = cast->arg;
	}
	PG_RETURN_POINTER(call);
}
