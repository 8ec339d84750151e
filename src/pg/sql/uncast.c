/*
 * Arguments are declared float8[], but the C functions read any numeric array. Removing the cast
 * saves a copy, and lets the cache see the column's TOAST pointer.
 *
 * Only a cast to float8[] may go, since any other can change the values. The planner may simplify a
 * call twice, and the second time it is the user's own cast that comes first. An explicit cast to
 * float8[] goes too, because a dump writes the implicit one out.
 *
 * A function can have only one support function, so this one also estimates its rows.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"

#include "pg/base/series.h"
#include "pg/plan/estimates.h"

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
	PG_RETURN_POINTER(call);
}
