#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "cpu/kernels.h"
#include "pg/base/series.h"

bool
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

void
check_series_type(Oid type, const char *hint)
{
	if (!is_numeric_array_type(type))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
		        errmsg("the series is of type %s, not a numeric array", format_type_be(type)),
		        errhint("%s", hint));
}

bool
series_open(Datum array, Series *series, Problem *problem)
{
	series->array = DatumGetArrayTypeP(array);
	if (ARR_NDIM(series->array) > 2)
		return complain(problem, ERRCODE_ARRAY_SUBSCRIPT_ERROR,
		                psprintf("has %d dimensions", ARR_NDIM(series->array)),
		                "A series has one dimension, or two for [channel][time].");
	series->channels = ARR_NDIM(series->array) == 2 ? ARR_DIMS(series->array)[0] : 1;
	series->length =
		ARR_NDIM(series->array) == 0 ? 0 : ARR_DIMS(series->array)[ARR_NDIM(series->array) - 1];
	series->size = series->channels * series->length;
	series->has_underflow = false;
	if (series->channels > MAX_CHANNELS)
		return complain(
			problem, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
			psprintf("has %u channels, and the limit is %d", series->channels, MAX_CHANNELS),
			"The dimensions are [channel][time], in that order.");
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

/*
 * Reads a numeric and moves past it. Returns false if a double cannot hold it. The cast to float8
 * does the same, but raises an error of its own.
 */
static bool
read_numeric(const char **element, double *value, bool *is_zero)
{
	char *digits = DatumGetCString(DirectFunctionCall1(numeric_out, PointerGetDatum(*element)));
	bool fits;

	*value = strtod(digits, NULL);
	*is_zero = strpbrk(digits, "123456789") == NULL;
	fits = !isinf(*value) || strstr(digits, "Infinity") != NULL;
	pfree(digits);
	*element += INTALIGN(VARSIZE_ANY(*element));
	CHECK_FOR_INTERRUPTS();
	return fits;
}

static bool
read_numerics(Series *series, uint32 count, float *values)
{
	const char *element = ARR_DATA_PTR(series->array);

	for (uint32 at = 0; at < count; at++)
	{
		double value;
		bool is_zero;

		if (!read_numeric(&element, &value, &is_zero) || (isinf((float) value) && !isinf(value)))
			return false;
		values[at] = (float) value;
		series->has_underflow |= values[at] == 0 && !is_zero;
	}
	return true;
}

static bool
read_doubles(Series *series, uint32 count, float *values)
{
	const double *elements = (const double *) ARR_DATA_PTR(series->array);
	int overflows = 0;
	int underflows = 0;

	for (size_t at = 0; at < count; at++)
	{
		values[at] = (float) elements[at];
		overflows |= (fabsf(values[at]) == INFINITY) & (fabs(elements[at]) < INFINITY);
		underflows |= (values[at] == 0) & (elements[at] != 0);
	}
	series->has_underflow = underflows;
	return !overflows;
}

/* Every type goes by way of float8, as it would in an argument. */
static bool
read_elements(Series *series, uint32 count, float *values)
{
	const void *elements = ARR_DATA_PTR(series->array);
	Oid type = ARR_ELEMTYPE(series->array);

	switch (is_number_type(type) ? type : getBaseType(type))
	{
		case FLOAT4OID:
			memcpy(values, elements, count * sizeof(float));
			return true;
		case FLOAT8OID:
			return read_doubles(series, count, values);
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

bool
read_as_doubles(const ArrayType *array, uint32 count, double *values)
{
	const char *elements = ARR_DATA_PTR(array);
	Oid type = is_number_type(ARR_ELEMTYPE(array)) ? ARR_ELEMTYPE(array)
	                                               : getBaseType(ARR_ELEMTYPE(array));
	bool is_zero;

	for (uint32 at = 0; at < count; at++)
		if (type == FLOAT8OID)
			values[at] = ((const double *) elements)[at];
		else if (type == FLOAT4OID)
			values[at] = ((const float *) elements)[at];
		else if (type == INT2OID)
			values[at] = ((const int16 *) elements)[at];
		else if (type == INT4OID)
			values[at] = ((const int32 *) elements)[at];
		else if (type == INT8OID)
			values[at] = (double) ((const int64 *) elements)[at];
		else if (!read_numeric(&elements, &values[at], &is_zero) || (values[at] == 0 && !is_zero))
			return false;
	return true;
}

static bool
is_present(const bits8 *bitmap, uint32 at)
{
	return (bitmap[at / 8] >> (at % 8)) & 1;
}

bool
series_read(Series *series, float *values, Problem *problem)
{
	const bits8 *bitmap = ARR_NULLBITMAP(series->array);
	uint32 count = series->size;
	uint32 present = count;

	for (uint32 at = 0; bitmap != NULL && at < count; at++)
		present -= !is_present(bitmap, at);
	if (!read_elements(series, present, values))
	{
		*problem = problem_of_overflow();
		return false;
	}

	/* NULLs take no room in an array, so the others move up to their places. */
	for (uint32 at = count; at > present; at--)
		values[at - 1] = is_present(bitmap, at - 1) ? values[--present] : NAN;
	return true;
}

float *
series_values(Datum array, const char *subject, Series *series)
{
	Problem problem;
	float *values;

	if (!series_open(array, series, &problem))
		report_problem(ERROR, subject, &problem);
	values = palloc(series->size * sizeof(float));
	if (!series_read(series, values, &problem))
		report_problem(ERROR, subject, &problem);
	return values;
}

ArrayType *
series_allocate(const Series *like, int64 length)
{
	int dimensions = like != NULL && ARR_NDIM(like->array) == 2 ? 2 : 1;
	int64 channels = like != NULL ? like->channels : 1;
	Size size = ARR_OVERHEAD_NONULLS(dimensions) + channels * length * sizeof(float);
	ArrayType *array;

	if (length < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("length must be zero or more"));
	if (length > (int64) MaxArraySize / channels)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("the series would have more than %d samples", (int) MaxArraySize));
	if (length == 0)
		return construct_empty_array(FLOAT4OID);
	array = palloc(size + MAX_LANES * sizeof(float));
	memset((char *) array + size, 0, MAX_LANES * sizeof(float));
	memset(array, 0, ARR_OVERHEAD_NONULLS(dimensions));
	SET_VARSIZE(array, size);
	array->ndim = dimensions;
	array->elemtype = FLOAT4OID;
	ARR_DIMS(array)[0] = (int) channels;
	ARR_DIMS(array)[dimensions - 1] = (int) length;
	ARR_LBOUND(array)[0] = ARR_LBOUND(array)[dimensions - 1] = 1;
	return array;
}

/* Magnitudes order as integers, with NaN last. */
float
greatest_magnitude(const float *points, uint32 count)
{
	union
	{
		float value;
		int32 bits;
	} greatest = {0};

	for (size_t at = 0; at < count; at++)
	{
		int32 bits;

		memcpy(&bits, &points[at], sizeof(bits));
		greatest.bits = Max(greatest.bits, bits & PG_INT32_MAX);
	}
	return greatest.value;
}

bool
check_magnitude(float magnitude, bool has_underflow, Problem *problem)
{
	if (magnitude > MAX_MAGNITUDE)
	{
		*problem = problem_of_magnitude();
		return false;
	}
	if ((magnitude > 0 || has_underflow) && magnitude < MIN_QUERY_MAGNITUDE)
		return complain(problem, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
		                psprintf("is out of range: all its values are below %g in magnitude",
		                         MIN_QUERY_MAGNITUDE),
		                "Scale the values up, or use normalization => 'zscore'.");
	return true;
}

bool
check_channels(const Series *series, uint32 channels, const char *other, Problem *problem)
{
	return series->length == 0 || series->channels == channels ||
	       complain(problem, ERRCODE_ARRAY_SUBSCRIPT_ERROR,
	                psprintf("has %u channel%s, but %s has %u", series->channels,
	                         series->channels == 1 ? "" : "s", other, channels),
	                "The dimensions are [channel][time], in that order.");
}

Problem
problem_of_overflow(void)
{
	return (Problem){ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
	                 "has a value that is out of range for type real",
	                 "Scale the values down, or replace that one with NULL."};
}

Problem
problem_of_magnitude(void)
{
	return (Problem){
		ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
		psprintf("has a value that is out of range: its magnitude is above %g", MAX_MAGNITUDE),
		"Scale the values down, or use normalization => 'zscore'."};
}
