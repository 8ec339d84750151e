#include "postgres.h"

#include <float.h>
#include <math.h>

#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "cpu/base/kernels.h"
#include "pg/base/backend_host.h"
#include "pg/base/series.h"

/* A float holds every integer of a smaller magnitude. */
#define EXACT_INTEGERS (1 << FLT_MANT_DIG)

const Problem problem_of_overflow = {ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
                                     "has a value that is out of range for type real",
                                     "Scale the values down, or replace that one with NULL."};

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
	*series = (Series){detoast_array(array)};
	if (ARR_NDIM(series->array) > 2)
		return complain(problem, ERRCODE_ARRAY_SUBSCRIPT_ERROR,
		                psprintf("has %d dimensions", ARR_NDIM(series->array)),
		                "A series has one dimension, or two for [channel][time].");
	series->channels = ARR_NDIM(series->array) == 2 ? ARR_DIMS(series->array)[0] : 1;
	series->length =
		ARR_NDIM(series->array) == 0 ? 0 : ARR_DIMS(series->array)[ARR_NDIM(series->array) - 1];
	series->size = series->channels * series->length;
	if (ARR_ELEMTYPE(series->array) == FLOAT4OID && !ARR_HASNULL(series->array))
		series->values = (float *) ARR_DATA_PTR(series->array);
	if (series->channels > MAX_CHANNELS)
		return complain(
			problem, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
			psprintf("has %u channels, and the limit is %d", series->channels, MAX_CHANNELS),
			"The dimensions are [channel][time], in that order.");
	return true;
}

/*
 * Reads a numeric and moves past it. If a double cannot hold it, this gives the greatest that can
 * and returns false, where the cast to float8 would raise an error of its own.
 */
static bool
read_numeric(const char **element, double *value, bool *has_underflow)
{
	char *digits = DatumGetCString(DirectFunctionCall1(numeric_out, PointerGetDatum(*element)));
	bool fits;

	*value = strtod(digits, NULL);
	*has_underflow |= *value == 0 && strpbrk(digits, "123456789") != NULL;
	fits = !isinf(*value) || strstr(digits, "Infinity") != NULL;
	if (!fits)
		*value = copysign(DBL_MAX, *value);
	pfree(digits);
	*element += INTALIGN(VARSIZE_ANY(*element));
	CHECK_FOR_INTERRUPTS();
	return fits;
}

/* Returns false if one is too large for a float. */
static bool
round_doubles(Series *series, const double *elements, uint32 count, float *values)
{
	int infinities = 0;
	int gaps = 0;
	int underflows = 0;

	for (size_t at = 0; at < count; at++)
	{
		values[at] = (float) elements[at];
		infinities |= fabsf(values[at]) == INFINITY;
		gaps |= !is_sample(values[at]);
		underflows |= (values[at] == 0) & (elements[at] != 0);
	}
	series->has_underflow |= underflows;
	series->has_gap = gaps;
	for (size_t at = 0; infinities && at < count; at++)
		if (isinf(values[at]) && !isinf(elements[at]))
			return false;
	return true;
}

/* Returns false if a float may not hold one of them exactly. */
static bool
read_int32s(const int32 *elements, uint32 count, float *values)
{
	uint32 bits = 0;

	for (size_t at = 0; at < count; at++)
	{
		values[at] = (float) elements[at];
		bits |= (uint32) elements[at] + EXACT_INTEGERS;
	}
	return bits < 2 * EXACT_INTEGERS;
}

static bool
read_int64s(const int64 *elements, uint32 count, float *values)
{
	uint64 bits = 0;

	for (size_t at = 0; at < count; at++)
	{
		values[at] = (float) (double) elements[at];
		bits |= (uint64) elements[at] + EXACT_INTEGERS;
	}
	return bits < (uint64) 2 * EXACT_INTEGERS;
}

/* Looks for a gap while it copies, which saves a pass over the values. */
static bool
copy_finding_gap(const float *elements, uint32 count, float *values)
{
	int has_gap = 0;

	for (size_t at = 0; at < count; at++)
	{
		values[at] = elements[at];
		has_gap |= !is_sample(elements[at]);
	}
	return has_gap;
}

/* Returns false unless the type or the values make it certain that nothing was rounded. */
static bool
read_exactly(Series *series, Oid type, bool finds_gap, uint32 count, float *values)
{
	const void *elements =
		series->values != NULL ? (char *) series->values : ARR_DATA_PTR(series->array);

	switch (type)
	{
		case FLOAT4OID:
			if (finds_gap)
				series->has_gap = copy_finding_gap(elements, count, values);
			else
				memcpy(values, elements, count * sizeof(float));
			return true;
		case INT2OID:
			for (size_t at = 0; at < count; at++)
				values[at] = ((const int16 *) elements)[at];
			return true;
		case INT4OID:
			return read_int32s(elements, count, values);
		case INT8OID:
			return read_int64s(elements, count, values);
		case FLOAT8OID:
		case NUMERICOID:
			return false;
		default:
			elog(ERROR, "unexpected element type %u", type);
	}
}

static Oid
element_type(const ArrayType *array)
{
	return is_number_type(ARR_ELEMTYPE(array)) ? ARR_ELEMTYPE(array)
	                                           : getBaseType(ARR_ELEMTYPE(array));
}

bool
read_as_doubles(const ArrayType *array, uint32 count, double *values, bool *has_underflow)
{
	const char *elements = ARR_DATA_PTR(array);
	Oid type = element_type(array);
	bool fits = true;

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
		else
			fits &= read_numeric(&elements, &values[at], has_underflow);
	return fits;
}

/* How many of the elements from `first` on are not NULL. */
static uint32
count_present(const uint8 *bitmap, uint32 first, uint32 count)
{
	uint32 present = count;

	for (uint32 at = first; bitmap != NULL && at < first + count; at++)
		present -= att_isnull(at, bitmap);
	return present;
}

static void
keep_shapes(Series *series, const double *exact, Normalization normalization, float *values)
{
	for (uint32 first = 0; first < series->size; first += series->length)
	{
		uint32 count = count_present(ARR_NULLBITMAP(series->array), first, series->length);

		series->rounding =
			add_rounding(series->rounding, keep_details(exact, values, count, normalization));
		exact += count;
		values += count;
	}
}

/* Every type goes by way of float8, as it would in an argument. */
static bool
read_rounded(Series *series, Oid type, const Options *options, uint32 count, float *values)
{
	const double *exact = (const double *) ARR_DATA_PTR(series->array);
	double *copy = NULL;

	if (type != FLOAT8OID)
	{
		exact = copy = allocate_array(count, sizeof(double));
		if (!read_as_doubles(series->array, count, copy, &series->has_underflow))
			return false;
	}
	if (!round_doubles(series, exact, count, values))
		return false;
	keep_shapes(series, exact, options->normalization, values);
	if (copy != NULL)
		pfree(copy);
	return true;
}

bool
series_read(Series *series, const Options *options, float *values, Problem *problem)
{
	Oid type = series->values != NULL ? FLOAT4OID : element_type(series->array);
	uint32 count = series->size;
	const uint8 *bitmap = series->values != NULL ? NULL : ARR_NULLBITMAP(series->array);
	uint32 present = count_present(bitmap, 0, count);

	if (!read_exactly(series, type, options->is_whole, present, values) &&
	    !read_rounded(series, type, options, present, values))
	{
		*problem = problem_of_overflow;
		return false;
	}
	series->has_gap = options->is_whole && (series->has_gap || present < count);

	/* NULLs take no room in an array, so the others move up to their places. */
	for (uint32 at = count; bitmap != NULL && at > present; at--)
		values[at - 1] = att_isnull(at - 1, bitmap) ? NAN : values[--present];
	return true;
}

const double *
exact_values(const Series *series, bool is_lenient)
{
	const uint8 *bitmap = ARR_NULLBITMAP(series->array);
	uint32 present = count_present(bitmap, 0, series->size);
	double *values;
	int overflows = 0;

	if (series->exact != NULL)
		return series->exact;
	values = allocate_array(series->size, sizeof(double));
	read_as_doubles(series->array, present, values, &(bool){false});
	for (size_t at = 0; at < present; at++)
		overflows |= (fabsf((float) values[at]) == INFINITY) & (fabs(values[at]) < INFINITY);
	for (uint32 at = series->size; bitmap != NULL && at > present; at--)
		values[at - 1] = att_isnull(at - 1, bitmap) ? NAN : values[--present];
	return overflows && !is_lenient ? NULL : values;
}

bool
series_has_reals(const Series *series)
{
	return series->exact == NULL &&
	       (series->values != NULL || element_type(series->array) == FLOAT4OID);
}

Rounding
round_channel(const double *exact, uint32 count, Normalization normalization, const char *subject,
              float *values)
{
	if (!round_doubles(&(Series){0}, exact, count, values))
		report_problem(ERROR, subject, &problem_of_overflow);
	return keep_shape(exact, values, count, normalization);
}

float *
series_read_under(Normalization normalization, Datum array, const char *subject, Series *series)
{
	Problem problem;
	float *values;

	if (!series_open(array, series, &problem))
		report_problem(ERROR, subject, &problem);
	values = palloc(series->size * sizeof(float));
	if (!series_read(series, &(Options){.normalization = normalization}, values, &problem))
		report_problem(ERROR, subject, &problem);
	return values;
}

float *
series_values_under(Normalization normalization, Datum array, const char *subject, Series *series)
{
	float *values = series_read_under(normalization, array, subject, series);

	warn_if_lossy(series->rounding, subject);
	return values;
}

/* The value that is `numerator / denominator` samples along. Whole numbers keep the ends exact. */
static float
interpolate(const float *values, int64 numerator, int64 denominator)
{
	const float *before = values + numerator / denominator;
	double fraction = (double) (numerator % denominator) / (double) denominator;
	double value =
		fraction == 0 ? before[0] : before[0] + fraction * ((double) before[1] - before[0]);

	return isfinite(value) ? (float) value : NAN;
}

void
resample_channels(const Series *series, const float *values, int64 length, float *result)
{
	for (size_t first = 0; first < series->size; first += series->length)
		for (int64 at = 0; at < length; at++)
		{
			CHECK_FOR_INTERRUPTS();
			*result++ = interpolate(values + first, at * (series->length - 1), Max(length - 1, 1));
		}
}

Series
series_allocate(const Series *like, int64 length)
{
	int64 channels = like != NULL ? like->channels : 1;
	int dimensions =
		channels > 1 || (like != NULL && like->array != NULL && ARR_NDIM(like->array) == 2) ? 2 : 1;
	Size size = ARR_OVERHEAD_NONULLS(dimensions) + channels * length * sizeof(float);
	ArrayType *array;

	if (length < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("length must be zero or more"));
	if (length > (int64) MaxArraySize / channels)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("the series would have more than %d samples", (int) MaxArraySize));
	if (length == 0)
		return (Series){construct_empty_array(FLOAT4OID), .channels = 1};
	array = palloc(size + MAX_LANES * sizeof(float));
	memset((char *) array + size, 0, MAX_LANES * sizeof(float));
	memset(array, 0, ARR_OVERHEAD_NONULLS(dimensions));
	SET_VARSIZE(array, size);
	array->ndim = dimensions;
	array->elemtype = FLOAT4OID;
	ARR_DIMS(array)[0] = (int) channels;
	ARR_DIMS(array)[dimensions - 1] = (int) length;
	ARR_LBOUND(array)[0] = ARR_LBOUND(array)[dimensions - 1] = 1;
	return (Series){array, (float *) ARR_DATA_PTR(array), channels, length, channels * length};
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
		*problem = *problem_of_magnitude(NULL);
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
is_too_small(Metric metric, const Series *series, const float *values)
{
	float least = metric == METRIC_EUCLIDEAN ? (float) MIN_DISTANCE : FLT_MIN;
	bool is_nonzero = series->has_underflow;

	for (size_t at = 0; at < series->size; at++)
	{
		if (!is_sample(values[at]))
			continue;
		if (fabsf(values[at]) >= least)
			return false;
		is_nonzero |= values[at] != 0;
	}
	return is_nonzero;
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

const Problem *
problem_of_magnitude(const char *hint)
{
	Problem *problem = palloc(sizeof(Problem));

	complain(problem, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
	         psprintf("has a value that is out of range: its magnitude is above %g", MAX_MAGNITUDE),
	         hint != NULL ? hint : "Scale the values down, or use normalization => 'zscore'.");
	return problem;
}
