/* series_agg: puts (time, value) rows on a regular grid. */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "common/shortest_dec.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/float.h"
#include "utils/memutils.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "pg/base/arguments.h"
#include "pg/base/backend_host.h"
#include "pg/base/series.h"
#include "pg/time/times.h"

enum
{
	STATE_ARGUMENT,
	TIME_ARGUMENT,
	VALUE_ARGUMENT,
	STEP_ARGUMENT
};

/* Times stay in their own type until the earliest has been subtracted, so they keep their digits.
 */
typedef enum TimeKind
{
	TIME_FLOAT,
	TIME_DATE,
	TIME_WHOLE,
	TIME_NUMERIC
} TimeKind;

typedef union GridTime
{
	double real;
	int64 whole;
	Datum numeric;
} GridTime;

typedef struct Reading
{
	GridTime time;
	double value;
} Reading;

typedef struct Grid
{
	BackendHost memory;
	TimeKind kind;
	double step;
	Reading *readings;
	size_t count;
	size_t capacity;

	/* For numeric times. */
	Datum decimal_step;
	Datum half_step;
	MemoryContext scratch;
} Grid;

/* Time and step are in one unit. The step is NaN if it was NULL. */
static Datum
add_reading(FunctionCallInfo fcinfo, TimeKind kind, GridTime time, double step)
{
	Grid *grid = PG_ARGISNULL(STATE_ARGUMENT) ? NULL : (Grid *) PG_GETARG_POINTER(STATE_ARGUMENT);
	MemoryContext context = aggregate_context(fcinfo);

	if (!(step > 0 && step < INFINITY) || (grid != NULL && step != grid->step))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("step must be more than zero, and the same for all rows of a group"));
	if (grid == NULL)
	{
		grid = MemoryContextAlloc(context, sizeof(Grid));
		*grid = (Grid){backend_host(context), kind, step};
	}
	grid->readings = host_reserve(&grid->memory.host, grid->readings, &grid->capacity,
	                              grid->count + 1, sizeof(Reading));
	grid->readings[grid->count++] =
		(Reading){time, PG_ARGISNULL(VALUE_ARGUMENT) ? NAN : PG_GETARG_FLOAT8(VALUE_ARGUMENT)};
	PG_RETURN_POINTER(grid);
}

static void
require_time(bool is_finite)
{
	if (!is_finite)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("a time is NULL, NaN or infinite"),
		        errhint("Leave out such rows with FILTER."));
}

static double
number_step(FunctionCallInfo fcinfo)
{
	return PG_ARGISNULL(STEP_ARGUMENT) ? NAN : PG_GETARG_FLOAT8(STEP_ARGUMENT);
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

	require_time(!TIMESTAMP_NOT_FINITE(time));
	return add_reading(fcinfo, TIME_WHOLE, (GridTime){.whole = time}, interval_step(fcinfo));
}

/* The microseconds of a date can overflow an int64, but have few enough digits for a double. */
PG_FUNCTION_INFO_V1(series_agg_date);
Datum
series_agg_date(PG_FUNCTION_ARGS)
{
	DateADT day = PG_ARGISNULL(TIME_ARGUMENT) ? DATEVAL_NOEND : PG_GETARG_DATEADT(TIME_ARGUMENT);

	require_time(!DATE_NOT_FINITE(day));
	return add_reading(fcinfo, TIME_DATE, (GridTime){.real = (double) day * USECS_PER_DAY},
	                   interval_step(fcinfo));
}

PG_FUNCTION_INFO_V1(series_agg_bigint);
Datum
series_agg_bigint(PG_FUNCTION_ARGS)
{
	require_time(!PG_ARGISNULL(TIME_ARGUMENT));
	return add_reading(fcinfo, TIME_WHOLE, (GridTime){.whole = PG_GETARG_INT64(TIME_ARGUMENT)},
	                   number_step(fcinfo));
}

PG_FUNCTION_INFO_V1(series_agg_number);
Datum
series_agg_number(PG_FUNCTION_ARGS)
{
	require_time(!PG_ARGISNULL(TIME_ARGUMENT) && isfinite(PG_GETARG_FLOAT8(TIME_ARGUMENT)));
	return add_reading(fcinfo, TIME_FLOAT, (GridTime){.real = PG_GETARG_FLOAT8(TIME_ARGUMENT)},
	                   number_step(fcinfo));
}

PG_FUNCTION_INFO_V1(series_agg_numeric);
Datum
series_agg_numeric(PG_FUNCTION_ARGS)
{
	MemoryContext caller = MemoryContextSwitchTo(aggregate_context(fcinfo));
	Numeric time = PG_ARGISNULL(TIME_ARGUMENT) ? NULL : PG_GETARG_NUMERIC_COPY(TIME_ARGUMENT);

	MemoryContextSwitchTo(caller);
	require_time(time != NULL && !numeric_is_nan(time) && !numeric_is_inf(time));
	return add_reading(fcinfo, TIME_NUMERIC, (GridTime){.numeric = NumericGetDatum(time)},
	                   number_step(fcinfo));
}

static int
compare_readings(const void *first, const void *second, void *grid)
{
	TimeKind kind = ((const Grid *) grid)->kind;
	const Reading *a = first;
	const Reading *b = second;
	int order;

	if (kind == TIME_NUMERIC)
		order = DatumGetInt32(DirectFunctionCall2(numeric_cmp, a->time.numeric, b->time.numeric));
	else if (kind == TIME_WHOLE)
		order = (a->time.whole > b->time.whole) - (a->time.whole < b->time.whole);
	else
		order = (a->time.real > b->time.real) - (a->time.real < b->time.real);
	return order != 0 ? order : float8_cmp_internal(a->value, b->value);
}

/* The cast from float8 would keep only 15 digits. */
static Datum
decimal_of(double number)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(double_to_shortest_decimal(number)),
	                           ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
}

static void
prepare_decimals(Grid *grid)
{
	grid->decimal_step = decimal_of(grid->step);
	grid->half_step = DirectFunctionCall2(numeric_mul, grid->decimal_step, decimal_of(0.5));
	grid->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw grid", ALLOCSET_DEFAULT_SIZES);
}

/* Decimal arithmetic sends a time that is halfway to the later point, as it does a whole one. */
static double
nearest_numeric_point(const Grid *grid, Datum time)
{
	MemoryContext caller = MemoryContextSwitchTo(grid->scratch);
	Datum elapsed = DirectFunctionCall2(numeric_sub, time, grid->readings[0].time.numeric);
	Datum point = DirectFunctionCall2(numeric_div_trunc,
	                                  DirectFunctionCall2(numeric_add, elapsed, grid->half_step),
	                                  grid->decimal_step);
	double rough = DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, point));

	MemoryContextSwitchTo(caller);
	MemoryContextReset(grid->scratch);
	return rough;
}

static double
nearest_whole_point(uint64 elapsed, double step)
{
	if (elapsed >> DBL_MANT_DIG == 0)
		return floor((double) elapsed / step + 0.5);
	return (double) floorl((long double) elapsed / step + 0.5L);
}

static int64
nearest_point(const Grid *grid, size_t at)
{
	GridTime origin = grid->readings[0].time;
	GridTime time = grid->readings[at].time;
	double point;

	if (grid->kind == TIME_NUMERIC)
		point = nearest_numeric_point(grid, time.numeric);
	else if (grid->kind == TIME_WHOLE)
		point = nearest_whole_point((uint64) time.whole - (uint64) origin.whole, grid->step);
	else
		point = floor((time.real - origin.real) / grid->step + 0.5);
	return (int64) Min(point, PG_INT32_MAX);
}

static void
warn_if_times_are_coarse(const Grid *grid)
{
	double greatest =
		Max(fabs(grid->readings[0].time.real), fabs(grid->readings[grid->count - 1].time.real));
	double spacing = nextafter(greatest, INFINITY) - greatest;

	if (spacing > grid->step)
		ereport(
			WARNING, errmsg("the times are too large for float8 to tell one step from the next"),
			errdetail("At this size, float8 values are %g apart.", spacing),
			errhint("Pass the times as bigint or numeric, or subtract the first time from each."));
}

/* Writes each point's mean, or NaN. */
static void
average_readings(const Grid *grid, double *means)
{
	int64 next = 0;

	for (size_t at = 0, point = 0; at < grid->count; point++)
	{
		double sum = 0;
		double count = 0;

		while (at < grid->count && next == (int64) point)
		{
			CHECK_FOR_INTERRUPTS();
			if (isfinite(grid->readings[at].value))
			{
				sum += grid->readings[at].value;
				count++;
			}
			if (++at < grid->count)
				next = nearest_point(grid, at);
		}
		means[point] = count > 0 ? sum / count : NAN;
	}
}

/* Sorting first makes each mean the same to the bit, in whatever order the rows came. */
PG_FUNCTION_INFO_V1(series_agg_final);
Datum
series_agg_final(PG_FUNCTION_ARGS)
{
	Grid *grid = (Grid *) PG_GETARG_POINTER(STATE_ARGUMENT);
	ArrayType *result;
	int64 length;
	double *means;
	float *values;

	qsort_interruptible(grid->readings, grid->count, sizeof(Reading), compare_readings, grid);
	if (grid->kind == TIME_NUMERIC)
		prepare_decimals(grid);
	length = nearest_point(grid, grid->count - 1) + 1;
	result = series_allocate(NULL, length);
	values = (float *) ARR_DATA_PTR(result);
	means = allocate_array(length, sizeof(double));
	average_readings(grid, means);
	for (int64 point = 0; point < length; point++)
	{
		values[point] = (float) means[point];
		if (isinf(values[point]))
		{
			Problem problem = problem_of_overflow();

			report_problem(ERROR, "the series", &problem);
		}
	}
	if (grid->kind == TIME_FLOAT)
		warn_if_times_are_coarse(grid);
	warn_if_lossy(keep_shape(means, values, length, NORMALIZATION_NONE), "the series");
	pfree(means);
	PG_RETURN_ARRAYTYPE_P(result);
}
