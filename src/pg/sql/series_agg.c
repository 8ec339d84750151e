/* series_agg: puts (time, value) rows on a regular grid. */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/date.h"
#include "utils/float.h"
#include "utils/timestamp.h"

#include "pg/base/arguments.h"
#include "pg/base/backend_host.h"
#include "pg/base/series.h"
#include "pg/source/times.h"

enum
{
	STATE_ARGUMENT,
	TIME_ARGUMENT,
	VALUE_ARGUMENT,
	STEP_ARGUMENT
};

typedef struct Reading
{
	double time;
	double value;
} Reading;

typedef struct Grid
{
	BackendHost memory;
	double step;
	double origin; /* near the first time seen, so that nanoseconds since 1970 keep their digits */
	Reading *readings;
	size_t count;
	size_t capacity;
} Grid;

/* Time and step are in one unit, and NaN if they were NULL. */
static Datum
add_reading(FunctionCallInfo fcinfo, long double time, double step)
{
	Grid *grid = PG_ARGISNULL(STATE_ARGUMENT) ? NULL : (Grid *) PG_GETARG_POINTER(STATE_ARGUMENT);
	MemoryContext context = aggregate_context(fcinfo);

	if (!(step > 0 && step < INFINITY) || (grid != NULL && step != grid->step))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("step must be more than zero, and the same for all rows of a group"));
	if (!isfinite(time))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("a time is NULL, NaN or infinite"),
		        errhint("Leave out such rows with FILTER."));
	if (grid == NULL)
	{
		grid = MemoryContextAlloc(context, sizeof(Grid));
		*grid = (Grid){backend_host(context), step, (double) time};
	}
	grid->readings = host_reserve(&grid->memory.host, grid->readings, &grid->capacity,
	                              grid->count + 1, sizeof(Reading));
	grid->readings[grid->count++] =
		(Reading){(double) (time - grid->origin),
	              PG_ARGISNULL(VALUE_ARGUMENT) ? NAN : PG_GETARG_FLOAT8(VALUE_ARGUMENT)};
	PG_RETURN_POINTER(grid);
}

static double
interval_step(FunctionCallInfo fcinfo)
{
	if (!PG_ARGISNULL(STEP_ARGUMENT) && PG_GETARG_INTERVAL_P(STEP_ARGUMENT)->month != 0)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("step cannot have months or years, which differ in length"),
			errhint(
				"Number the months, as 12 * extract(year FROM at) + extract(month FROM at), and pass a step of 1."));
	return PG_ARGISNULL(STEP_ARGUMENT) ? NAN
	                                   : interval_microseconds(PG_GETARG_DATUM(STEP_ARGUMENT));
}

PG_FUNCTION_INFO_V1(series_agg_timestamp);
Datum
series_agg_timestamp(PG_FUNCTION_ARGS)
{
	Timestamp time = PG_ARGISNULL(TIME_ARGUMENT) ? DT_NOEND : PG_GETARG_TIMESTAMP(TIME_ARGUMENT);

	return add_reading(fcinfo, TIMESTAMP_NOT_FINITE(time) ? NAN : (long double) time,
	                   interval_step(fcinfo));
}

PG_FUNCTION_INFO_V1(series_agg_date);
Datum
series_agg_date(PG_FUNCTION_ARGS)
{
	DateADT day = PG_ARGISNULL(TIME_ARGUMENT) ? DATEVAL_NOEND : PG_GETARG_DATEADT(TIME_ARGUMENT);

	return add_reading(fcinfo, DATE_NOT_FINITE(day) ? NAN : (double) day * USECS_PER_DAY,
	                   interval_step(fcinfo));
}

PG_FUNCTION_INFO_V1(series_agg_bigint);
Datum
series_agg_bigint(PG_FUNCTION_ARGS)
{
	return add_reading(
		fcinfo, PG_ARGISNULL(TIME_ARGUMENT) ? NAN : (long double) PG_GETARG_INT64(TIME_ARGUMENT),
		PG_ARGISNULL(STEP_ARGUMENT) ? NAN : PG_GETARG_FLOAT8(STEP_ARGUMENT));
}

PG_FUNCTION_INFO_V1(series_agg_number);
Datum
series_agg_number(PG_FUNCTION_ARGS)
{
	return add_reading(fcinfo, PG_ARGISNULL(TIME_ARGUMENT) ? NAN : PG_GETARG_FLOAT8(TIME_ARGUMENT),
	                   PG_ARGISNULL(STEP_ARGUMENT) ? NAN : PG_GETARG_FLOAT8(STEP_ARGUMENT));
}

static int
compare_readings(const void *first, const void *second, void *unused)
{
	const Reading *a = first;
	const Reading *b = second;

	return a->time != b->time ? float8_cmp_internal(a->time, b->time)
	                          : float8_cmp_internal(a->value, b->value);
}

static int64
nearest_point(const Grid *grid, size_t at)
{
	return (int64) Min(floor((grid->readings[at].time - grid->readings[0].time) / grid->step + 0.5),
	                   PG_INT32_MAX);
}

/* Sorting first makes each mean the same to the bit, in whatever order the rows came. */
PG_FUNCTION_INFO_V1(series_agg_final);
Datum
series_agg_final(PG_FUNCTION_ARGS)
{
	const Grid *grid = (const Grid *) PG_GETARG_POINTER(STATE_ARGUMENT);
	ArrayType *result;
	float *values;

	qsort_interruptible(grid->readings, grid->count, sizeof(Reading), compare_readings, NULL);
	result = series_allocate(NULL, nearest_point(grid, grid->count - 1) + 1);
	values = (float *) ARR_DATA_PTR(result);
	for (size_t at = 0, point = 0; at < grid->count; point++)
	{
		double sum = 0;
		double count = 0;

		CHECK_FOR_INTERRUPTS();
		for (; at < grid->count && nearest_point(grid, at) == (int64) point; at++)
			if (isfinite(grid->readings[at].value))
			{
				sum += grid->readings[at].value;
				count++;
			}
		values[point] = count > 0 ? (float) (sum / count) : NAN;
		if (isinf(values[point]))
		{
			Problem problem = problem_of_overflow();

			report_problem(ERROR, "the series", &problem);
		}
	}
	PG_RETURN_ARRAYTYPE_P(result);
}
