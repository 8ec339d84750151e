/*
 * epsilon_join and epsilon_counts. These return a row for each call, and the SQL functions around
 * them are inlined: in FROM, PostgreSQL would run them to their end whatever the LIMIT.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/float.h"
#include "utils/fmgrprotos.h"

#include "engine/base/clock.h"
#include "pg/base/statistics.h"
#include "pg/join/join_stream.h"
#include "pg/join/points.h"

/* Past this, its square could overflow. */
#define MAX_EPSILON 1e150

enum
{
	SOURCE_ARGUMENT,
	EPSILON_ARGUMENT,
	OTHER_ARGUMENT,
	COLUMN_ARGUMENTS,
	OTHER_COLUMN_ARGUMENTS = COLUMN_ARGUMENTS + 2
};

typedef struct JoinCall
{
	Points points; /* the source's, and then the other relation's */
	JoinShape shape;
	size_t unusable_count; /* of the source */
	bool is_self_join;
	JoinStream *stream; /* NULL if nothing can join */
	const uint32 *counts;
} JoinCall;

static double
epsilon_argument(FunctionCallInfo fcinfo)
{
	double epsilon = PG_GETARG_FLOAT8(EPSILON_ARGUMENT);

	if (!(epsilon >= 0 && epsilon <= MAX_EPSILON))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("epsilon is %s, but must be between 0 and %g", float8out_internal(epsilon),
		               MAX_EPSILON));
	return epsilon;
}

static void
read_sides(FunctionCallInfo fcinfo, JoinCall *call)
{
	const NullableDatum *own = &fcinfo->args[COLUMN_ARGUMENTS];
	const NullableDatum *other = &fcinfo->args[OTHER_COLUMN_ARGUMENTS];
	Source sides[2] = {arrays_open(PG_GETARG_OID(SOURCE_ARGUMENT),
	                               (ColumnChoice){own[0], own[1], "point_column", "key_column"})};

	call->is_self_join = PG_ARGISNULL(OTHER_ARGUMENT);
	if (!call->is_self_join)
		sides[1] = arrays_open(
			PG_GETARG_OID(OTHER_ARGUMENT),
			(ColumnChoice){other[0], other[1], "other_point_column", "other_key_column"});
	else if (!other[0].isnull || !other[1].isnull)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("other_point_column and other_key_column apply only to another relation"),
		        errhint("Leave them out, or pass that relation as other."));

	points_read(&call->points, &sides[0]);
	call->shape.left_count = call->points.usable.count;
	call->unusable_count = call->points.unusable.count;
	if (!call->is_self_join)
		points_read(&call->points, &sides[1]);
	call->shape.right_count = call->points.usable.count - call->shape.left_count;
	call->shape.dimensions = call->points.dimensions;
}

static FuncCallContext *
begin_call(FunctionCallInfo fcinfo, bool wants_counts)
{
	FuncCallContext *context = SRF_FIRSTCALL_INIT();
	MemoryContext caller = MemoryContextSwitchTo(context->multi_call_memory_ctx);
	JoinCall *call = context->user_fctx = palloc0(sizeof(JoinCall));
	double began = clock_seconds();

	get_call_result_type(fcinfo, NULL, &context->tuple_desc);
	BlessTupleDesc(context->tuple_desc);
	if (!PG_ARGISNULL(SOURCE_ARGUMENT) && !PG_ARGISNULL(EPSILON_ARGUMENT))
	{
		call->points = (Points){backend_host(CurrentMemoryContext), epsilon_argument(fcinfo)};
		call->shape.limit = join_limit(call->points.epsilon);
		call->shape.wants_counts = wants_counts;
		read_sides(fcinfo, call);
	}
	if (call->shape.left_count > 0 && (call->is_self_join || call->shape.right_count > 0))
		call->stream =
			join_stream_begin(call->shape, call->points.coordinates, clock_seconds() - began);
	else
		statistics_publish(&(Statistics){0});
	if (call->stream != NULL && wants_counts)
		call->counts = join_stream_counts(call->stream);
	MemoryContextSwitchTo(caller);
	return context;
}

/* As bytes, with NULL last. */
static bool
is_before(const text *a, const text *b)
{
	if (a == NULL || b == NULL)
		return a != NULL;
	return DatumGetBool(DirectFunctionCall2(bytealt, PointerGetDatum(a), PointerGetDatum(b)));
}

static Datum
pair_row(const JoinCall *call, const PointPair *pair, TupleDesc columns)
{
	const Points *points = &call->points;
	size_t left = pair->left;
	size_t right = pair->right + (call->is_self_join ? 0 : call->shape.left_count);
	text *const *keys = points->usable.keys;
	bool is_turned = call->is_self_join && is_before(keys[right], keys[left]);
	Datum values[] = {PointerGetDatum(keys[is_turned ? right : left]),
	                  PointerGetDatum(keys[is_turned ? left : right]),
	                  Float8GetDatum(sqrt(squared_distance(
						  points->coordinates + left * points->dimensions,
						  points->coordinates + right * points->dimensions, points->dimensions)))};
	bool nulls[lengthof(values)] = {values[0] == 0, values[1] == 0};

	return HeapTupleGetDatum(heap_form_tuple(columns, values, nulls));
}

PG_FUNCTION_INFO_V1(gpusdtw_pairs);
Datum
gpusdtw_pairs(PG_FUNCTION_ARGS)
{
	FuncCallContext *context = SRF_IS_FIRSTCALL() ? begin_call(fcinfo, false) : SRF_PERCALL_SETUP();
	const JoinCall *call = context->user_fctx;
	const PointPair *pair = call->stream != NULL ? join_stream_next(call->stream) : NULL;

	if (pair == NULL)
		SRF_RETURN_DONE(context);
	SRF_RETURN_NEXT(context, pair_row(call, pair, context->tuple_desc));
}

static Datum
count_row(const JoinCall *call, size_t row, TupleDesc columns)
{
	size_t usable = call->shape.left_count;
	text *key =
		row < usable ? call->points.usable.keys[row] : call->points.unusable.keys[row - usable];
	int64 count = row < usable && call->counts != NULL ? call->counts[row] - call->is_self_join : 0;
	Datum values[] = {PointerGetDatum(key), Int64GetDatum(count)};
	bool nulls[lengthof(values)] = {key == NULL};

	return HeapTupleGetDatum(heap_form_tuple(columns, values, nulls));
}

PG_FUNCTION_INFO_V1(gpusdtw_counts);
Datum
gpusdtw_counts(PG_FUNCTION_ARGS)
{
	FuncCallContext *context = SRF_IS_FIRSTCALL() ? begin_call(fcinfo, true) : SRF_PERCALL_SETUP();
	const JoinCall *call = context->user_fctx;
	size_t row = context->call_cntr;

	if (row == call->shape.left_count + call->unusable_count)
		SRF_RETURN_DONE(context);
	SRF_RETURN_NEXT(context, count_row(call, row, context->tuple_desc));
}
