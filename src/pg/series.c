#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "engine/job.h"
#include "pg/series.h"

static bool
is_number_type(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID || type == INT2OID || type == INT4OID ||
	       type == INT8OID || type == NUMERICOID;
}

bool
is_numeric_array_type(Oid type)
{
	Oid element = get_base_element_type(type);

	return OidIsValid(element) && is_number_type(getBaseType(element));
}

bool
series_open(Datum array, Series *series, Problem *problem)
{
	series->array = DatumGetArrayTypeP(array);
	if (ARR_NDIM(series->array) > 2)
		return complain(problem, ERRCODE_ARRAY_SUBSCRIPT_ERROR,
		                psprintf("has %d dimensions", ARR_NDIM(series->array)),
		                "A series has one dimension, or two for [channel][time].");
	if (ARR_NDIM(series->array) == 2)
		return complain(problem, ERRCODE_FEATURE_NOT_SUPPORTED,
		                "has channels, which are not supported", NULL);
	series->length = ARR_NDIM(series->array) == 0 ? 0 : ARR_DIMS(series->array)[0];
	return true;
}

void
series_close(const Series *series, Datum array)
{
	if ((Pointer) series->array != DatumGetPointer(array))
		pfree(series->array);
}

const float *
series_in_place(const Series *series)
{
	if (ARR_ELEMTYPE(series->array) != FLOAT4OID || ARR_HASNULL(series->array))
		return NULL;
	return (const float *) ARR_DATA_PTR(series->array);
}

static bool
overflows(double value)
{
	return (fabsf((float) value) == INFINITY) & (fabs(value) < INFINITY);
}

static bool
read_numerics(const Series *series, uint32 count, float *values)
{
	const char *element = ARR_DATA_PTR(series->array);

	for (uint32 at = 0; at < count; at++)
	{
		Datum number = PointerGetDatum(element);

		values[at] = (float) DatumGetFloat8(DirectFunctionCall1(numeric_float8, number));
		if (isinf(values[at]) && !numeric_is_inf(DatumGetNumeric(number)))
			return false;
		element += INTALIGN(VARSIZE_ANY(element));
		CHECK_FOR_INTERRUPTS();
	}
	return true;
}

/* Every type goes by way of float8, as it would in an argument. */
static bool
read_elements(const Series *series, uint32 count, float *values)
{
	const void *elements = ARR_DATA_PTR(series->array);
	Oid type = ARR_ELEMTYPE(series->array);
	int any_overflow = 0;

	switch (is_number_type(type) ? type : getBaseType(type))
	{
		case FLOAT4OID:
			memcpy(values, elements, count * sizeof(float));
			return true;
		case FLOAT8OID:
			for (size_t at = 0; at < count; at++)
			{
				values[at] = (float) ((const double *) elements)[at];
				any_overflow |= overflows(((const double *) elements)[at]);
			}
			return !any_overflow;
		case INT2OID:
			for (size_t at = 0; at < count; at++)
				values[at] = ((const int16 *) elements)[at];
			return true;
		case INT4OID:
			for (size_t at = 0; at < count; at++)
				values[at] = (float) ((const int32 *) elements)[at];
			return true;
		case INT8OID:
			for (size_t at = 0; at < count; at++)
				values[at] = (float) (double) ((const int64 *) elements)[at];
			return true;
		case NUMERICOID:
			return read_numerics(series, count, values);
		default:
			elog(ERROR, "unexpected element type %u", type);
	}
}

static bool
is_present(const bits8 *bitmap, uint32 at)
{
	return (bitmap[at / 8] >> (at % 8)) & 1;
}

bool
series_read(const Series *series, float *values, Problem *problem)
{
	const bits8 *bitmap = ARR_NULLBITMAP(series->array);
	uint32 count = series->length;
	uint32 present = count;

	for (uint32 at = 0; bitmap != NULL && at < count; at++)
		present -= !is_present(bitmap, at);
	if (!read_elements(series, present, values))
		return complain(problem, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
		                "has a value that is out of range for type real",
		                "Scale the values down, or replace that one with NULL.");

	/* NULLs take no room in an array, so the others move up to their places. */
	for (uint32 at = count; at > present; at--)
		values[at - 1] = is_present(bitmap, at - 1) ? values[--present] : NAN;
	return true;
}

ArrayType *
series_allocate(uint32 length)
{
	Size size = ARR_OVERHEAD_NONULLS(1) + length * sizeof(float);
	ArrayType *array;

	if (length == 0)
		return construct_empty_array(FLOAT4OID);
	array = palloc(size);
	memset(array, 0, ARR_OVERHEAD_NONULLS(1));
	SET_VARSIZE(array, size);
	array->ndim = 1;
	array->elemtype = FLOAT4OID;
	ARR_DIMS(array)[0] = (int) length;
	ARR_LBOUND(array)[0] = 1;
	return array;
}

Problem
problem_of_magnitude(void)
{
	return (Problem){
		ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
		psprintf("has a value that is out of range: its magnitude is above %g", MAX_MAGNITUDE),
		"Scale the values down, or use normalization => 'zscore'."};
}
