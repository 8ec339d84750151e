/* Functions that take the gaps out of a series. */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "cpu/base/kernels.h"
#include "pg/base/series.h"

/* Draws the line between two samples through the places that lie between them. */
static void
fill_between(float *values, int64 before, int64 after)
{
	double slope = ((double) values[after] - values[before]) / (double) (after - before);

	for (int64 at = before + 1; at < after; at++)
		values[at] = (float) (values[before] + slope * (double) (at - before));
}

static void
fill_channel(const float *values, int64 length, int64 max_gap, float *result)
{
	int64 before = -1;

	for (int64 at = 0; at < length; at++)
	{
		CHECK_FOR_INTERRUPTS();
		result[at] = is_sample(values[at]) ? values[at] : NAN;
		if (!is_sample(values[at]))
			continue;
		if (before >= 0 && at - before > 1 && at - before - 1 <= max_gap)
			fill_between(result, before, at);
		before = at;
	}
}

PG_FUNCTION_INFO_V1(series_fill);
Datum
series_fill(PG_FUNCTION_ARGS)
{
	int32 max_gap = PG_ARGISNULL(1) ? PG_INT32_MAX : PG_GETARG_INT32(1);
	Series series;
	const float *values;
	Series result;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	if (max_gap < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("max_gap must be zero or more"),
		        errhint("Leave it out, or pass NULL, to fill runs of any length."));

	values = series_values(PG_GETARG_DATUM(0), &series);
	result = series_allocate(&series, series.length);
	for (size_t first = 0; first < series.size; first += series.length)
		fill_channel(values + first, series.length, max_gap, result.values + first);
	PG_RETURN_ARRAYTYPE_P(result.array);
}

/* A gap in one channel counts as a gap in all of them. */
static bool
is_gap_at(const Series *series, const float *values, size_t position)
{
	CHECK_FOR_INTERRUPTS();
	for (size_t at = position; at < series->size; at += series->length)
		if (!is_sample(values[at]))
			return true;
	return false;
}

PG_FUNCTION_INFO_V1(series_trim);
Datum
series_trim(PG_FUNCTION_ARGS)
{
	Series series;
	const float *values = series_values(PG_GETARG_DATUM(0), &series);
	uint32 start = 0;
	uint32 end = series.length;
	Series result;
	float *place;

	while (start < end && is_gap_at(&series, values, start))
		start++;
	while (start < end && is_gap_at(&series, values, end - 1))
		end--;

	result = series_allocate(&series, end - start);
	place = result.values;
	for (size_t first = 0; first < series.size; first += series.length)
		for (size_t at = first + start; at < first + end; at++)
			*place++ = is_sample(values[at]) ? values[at] : NAN;
	PG_RETURN_ARRAYTYPE_P(result.array);
}
