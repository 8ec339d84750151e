/* series_agg: puts (time, value) rows on a regular grid. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/float.h"
#include "utils/timestamp.h"

#include "pg/base/backend_host.h"
#include "pg/base/series.h"
#include "pg/time/grid.h"

enum
{
	STATE_ARGUMENT,
	TIME_ARGUMENT,
	VALUE_ARGUMENT,
	STEP_ARGUMENT
};

typedef struct Reading
{
	Datum time;
	double value;
} Reading;

typedef struct Readings
{
	BackendHost memory;
	Oid declared_type;
	Oid type; /* of the kept times: bigint, float8 or numeric, so that they keep all their digits */
	double step;
	Reading *list;
	size_t count;
	size_t capacity;
} Readings;

/* Places sorted readings on the grid that starts at the first. */
typedef struct Placer
{
	const Readings *readings;
	bool takes_elapsed; /* whole times with a step that is not: the grid is of floats from 0 */
	Clock clock;
	Grid *grid;
	Time origin;
} Placer;

/* Returns false unless the time is finite. A numeric is copied into the current memory context. */
static bool
keep_time(Oid type, Datum *time)
{
	switch (type)
	{
		case TIMESTAMPOID:
			return !TIMESTAMP_NOT_FINITE(DatumGetTimestamp(*time));
		case DATEOID:
			if (DATE_NOT_FINITE(DatumGetDateADT(*time)))
				return false;

			/* Its microseconds can overflow an int64, but have few enough digits for a double. */
			*time = Float8GetDatum((double) DatumGetDateADT(*time) * USECS_PER_DAY);
			return true;
		case FLOAT8OID:
			return isfinite(DatumGetFloat8(*time));
		case NUMERICOID:
			*time = PointerGetDatum(PG_DETOAST_DATUM_COPY(*time));
			return is_finite_decimal(*time);
		default:
			return true;
	}
}

/* In the unit of the kept times. It is NaN if it was NULL. */
static double
step_argument(FunctionCallInfo fcinfo, Oid type)
{
	if (PG_ARGISNULL(STEP_ARGUMENT))
		return NAN;
	if (type != TIMESTAMPOID && type != DATEOID)
		return PG_GETARG_FLOAT8(STEP_ARGUMENT);
	if (PG_GETARG_INTERVAL_P(STEP_ARGUMENT)->month != 0)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("step cannot have months or years, which differ in length"),
			errhint(
				"Number the months, as 12 * extract(year FROM at) + extract(month FROM at), and pass a step of 1."));
	return interval_microseconds(PG_GETARG_DATUM(STEP_ARGUMENT));
}

static Datum
add_reading(FunctionCallInfo fcinfo, Oid declared_type, Oid type)
{
	Readings *readings =
		PG_ARGISNULL(STATE_ARGUMENT) ? NULL : (Readings *) PG_GETARG_POINTER(STATE_ARGUMENT);
	MemoryContext caller = MemoryContextSwitchTo(aggregate_context(fcinfo));
	Reading reading = {PG_GETARG_DATUM(TIME_ARGUMENT),
	                   PG_ARGISNULL(VALUE_ARGUMENT) ? NAN : PG_GETARG_FLOAT8(VALUE_ARGUMENT)};
	double step;

	if (PG_ARGISNULL(TIME_ARGUMENT) || !keep_time(declared_type, &reading.time))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("a time is NULL, NaN or infinite"),
		        errhint("Leave out such rows with FILTER."));
	step = step_argument(fcinfo, declared_type);
	if (!(step > 0 && step < INFINITY) || (readings != NULL && step != readings->step))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("step must be more than zero, and the same for all rows of a group"));
	if (readings == NULL)
	{
		readings = palloc(sizeof(Readings));
		*readings = (Readings){backend_host(CurrentMemoryContext), declared_type, type, step};
	}
	readings->list = host_reserve(&readings->memory.host, readings->list, &readings->capacity,
	                              readings->count + 1, sizeof(Reading));
	readings->list[readings->count++] = reading;
	MemoryContextSwitchTo(caller);
	PG_RETURN_POINTER(readings);
}

PG_FUNCTION_INFO_V1(series_agg_timestamp);
Datum
series_agg_timestamp(PG_FUNCTION_ARGS)
{
	return add_reading(fcinfo, TIMESTAMPOID, INT8OID);
}

PG_FUNCTION_INFO_V1(series_agg_date);
Datum
series_agg_date(PG_FUNCTION_ARGS)
{
	return add_reading(fcinfo, DATEOID, FLOAT8OID);
}

PG_FUNCTION_INFO_V1(series_agg_bigint);
Datum
series_agg_bigint(PG_FUNCTION_ARGS)
{
	return add_reading(fcinfo, INT8OID, INT8OID);
}

PG_FUNCTION_INFO_V1(series_agg_number);
Datum
series_agg_number(PG_FUNCTION_ARGS)
{
	return add_reading(fcinfo, FLOAT8OID, FLOAT8OID);
}

PG_FUNCTION_INFO_V1(series_agg_numeric);
Datum
series_agg_numeric(PG_FUNCTION_ARGS)
{
	return add_reading(fcinfo, NUMERICOID, NUMERICOID);
}

static int
compare_readings(const void *first, const void *second, void *readings)
{
	Oid type = ((const Readings *) readings)->type;
	const Reading *a = first;
	const Reading *b = second;
	int order;

	if (type == NUMERICOID)
		order = DatumGetInt32(DirectFunctionCall2(numeric_cmp, a->time, b->time));
	else if (type == INT8OID)
		order = (DatumGetInt64(a->time) > DatumGetInt64(b->time)) -
		        (DatumGetInt64(a->time) < DatumGetInt64(b->time));
	else
		order = float8_cmp_internal(DatumGetFloat8(a->time), DatumGetFloat8(b->time));
	return order != 0 ? order : float8_cmp_internal(a->value, b->value);
}

/* No time is printed here, so a point may well be out of range for the type. */
static int64
nearest_point(Placer *placer, size_t at)
{
	bool is_numeric = placer->readings->type == NUMERICOID;
	MemoryContext caller = is_numeric ? enter_scratch("gpusdtw point") : NULL;
	Datum time = placer->readings->list[at].time;
	Problem problem;
	Time point;
	uint64 steps;

	if (placer->takes_elapsed)
		time = Float8GetDatum((double) ((uint64) time - (uint64) placer->readings->list[0].time));
	grid_place(placer->grid, time, &point, &problem);
	steps = grid_steps_between(placer->grid, placer->origin, point);
	if (is_numeric)
		leave_scratch(caller);
	return (int64) Min(steps, PG_INT32_MAX);
}

static void
begin_placing(Placer *placer, const Readings *readings)
{
	double step = readings->step;
	bool takes_elapsed =
		readings->type == INT8OID && (step != rint(step) || !FLOAT8_FITS_IN_INT64(step));

	/* It prints no time, so its clock needs nothing from the catalog. */
	*placer = (Placer){
		readings,
		takes_elapsed,
		{.base_type = takes_elapsed ? FLOAT8OID : readings->type, .context = CurrentMemoryContext}};
	placer->grid =
		grid_create_at(&placer->clock, takes_elapsed ? Float8GetDatum(0) : readings->list[0].time,
	                   step, &placer->origin);
}

static void
warn_if_times_are_coarse(const Readings *readings)
{
	double greatest = Max(fabs(DatumGetFloat8(readings->list[0].time)),
	                      fabs(DatumGetFloat8(readings->list[readings->count - 1].time)));
	double spacing = nextafter(greatest, INFINITY) - greatest;

	if (spacing > readings->step)
		ereport(
			WARNING, errmsg("the times are too large for float8 to tell one step from the next"),
			errdetail("At this size, float8 values are %g apart.", spacing),
			errhint("Pass the times as bigint or numeric, or subtract the first time from each."));
}

/* Writes each point's mean, or NaN. */
static void
average_readings(Placer *placer, double *means)
{
	const Readings *readings = placer->readings;
	int64 next = 0;

	for (size_t at = 0, point = 0; at < readings->count; point++)
	{
		double sum = 0;
		double count = 0;

		while (at < readings->count && next == (int64) point)
		{
			CHECK_FOR_INTERRUPTS();
			if (isfinite(readings->list[at].value))
			{
				sum += readings->list[at].value;
				count++;
			}
			if (++at < readings->count)
				next = nearest_point(placer, at);
		}
		if (isinf(sum))
			report_problem(ERROR, "the series", &problem_of_overflow);
		means[point] = count > 0 ? sum / count : NAN;
	}
}

/* Sorting first makes each mean the same to the bit, in whatever order the rows came. */
PG_FUNCTION_INFO_V1(series_agg_final);
Datum
series_agg_final(PG_FUNCTION_ARGS)
{
	Readings *readings = (Readings *) PG_GETARG_POINTER(STATE_ARGUMENT);
	Placer placer;
	Series result;
	double *means;

	qsort_interruptible(readings->list, readings->count, sizeof(Reading), compare_readings,
	                    readings);
	begin_placing(&placer, readings);
	result = series_allocate(NULL, nearest_point(&placer, readings->count - 1) + 1);
	means = allocate_array(result.length, sizeof(double));
	average_readings(&placer, means);
	result.rounding =
		round_channel(means, result.length, NORMALIZATION_NONE, "the series", result.values);
	if (readings->declared_type == FLOAT8OID)
		warn_if_times_are_coarse(readings);
	warn_if_lossy(result.rounding, "the series");
	pfree(means);
	PG_RETURN_ARRAYTYPE_P(result.array);
}
