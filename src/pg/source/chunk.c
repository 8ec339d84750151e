#include "postgres.h"

#include <float.h>
#include <math.h>

#include "access/detoast.h"
#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "pg/base/backend_host.h"
#include "pg/source/chunk.h"

/* A chunk continues another if it starts this near its end, in samples. */
#define ALLOWED_SHARE 0.1
#define LEAST_ALLOWANCE 0.5
#define MOST_ALLOWANCE 100

/* In samples: what is put down to the rounding of a rate, and at most to that of two times. */
#define LEAST_SLACK 1e-6
#define MOST_SLACK 0.25

/* Two timestamps that were each rounded to a microsecond are out by less than one. */
#define TIMESTAMP_ERROR 0.999

/* A moment is this much of a sample, where times are not whole. */
#define MOMENTS_PER_SAMPLE 64

static bool
is_timestamp(const Clock *clock)
{
	return clock->base_type == TIMESTAMPOID || clock->base_type == TIMESTAMPTZOID;
}

/* The time that so many samples take, in microseconds, days or the number's own unit. */
static double
duration(Cadence cadence, double samples)
{
	if (cadence.clock->base_type == DATEOID)
		return samples / (cadence.rate * SECS_PER_DAY);
	return samples * (is_timestamp(cadence.clock) ? USECS_PER_SEC : 1) / cadence.rate;
}

static double
float_time(const Clock *clock, Datum time)
{
	return clock->base_type == FLOAT4OID ? DatumGetFloat4(time) : DatumGetFloat8(time);
}

bool
is_finite_time(const Clock *clock, Datum time)
{
	if (has_whole_times(clock))
		return clock_holds(clock, whole_time(clock, time));
	return clock->base_type == NUMERICOID ? is_finite_decimal(time)
	                                      : isfinite(float_time(clock, time));
}

/* Returns false if the result is out of range. A date holds all of its day. */
static bool
add_duration(const Clock *clock, Datum *time, double span)
{
	int64 sum;

	if (clock->base_type == NUMERICOID)
		*time = DirectFunctionCall2(numeric_add, *time, decimal_of_float(span));
	else if (clock->base_type == FLOAT8OID)
		*time = Float8GetDatum(DatumGetFloat8(*time) + span);
	else if (clock->base_type == FLOAT4OID)
		*time = Float4GetDatum((float) (DatumGetFloat4(*time) + span));
	else
	{
		span = floor(span + (clock->base_type == DATEOID ? LEAST_SLACK : 0.5));
		if (!FLOAT8_FITS_IN_INT64(span) ||
		    pg_add_s64_overflow(whole_time(clock, *time), (int64) span, &sum) ||
		    !clock_holds(clock, sum))
			return false;
		*time = Int64GetDatum(sum);
	}
	return is_finite_time(clock, *time);
}

Datum
sample_time(Cadence cadence, uint32 index)
{
	Datum time = cadence.start;

	if (index > 0 && !add_duration(cadence.clock, &time, duration(cadence, index)))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
		        errmsg("the chunk at %s has a sample whose time is out of range for type %s",
		               key_to_text(cadence.clock->type, (NullableDatum){cadence.start, false}),
		               format_type_be(cadence.clock->base_type)),
		        errhint("Check the rate, or search a view that casts the time to a wider type."));
	return time;
}

Datum
moment_after(Cadence cadence)
{
	double step = duration(cadence, 1);
	Datum time = cadence.start;

	return add_duration(cadence.clock, &time,
	                    has_whole_times(cadence.clock) ? step >= 2 : step / MOMENTS_PER_SAMPLE)
	           ? time
	           : cadence.start;
}

static double
difference(const Clock *clock, Datum from, Datum to)
{
	int64 first;
	int64 second;

	if (clock->base_type == NUMERICOID)
		return float_of_decimal(DirectFunctionCall2(numeric_sub, to, from));
	if (!has_whole_times(clock))
		return float_time(clock, to) - float_time(clock, from);
	first = whole_time(clock, from);
	second = whole_time(clock, to);
	return second >= first ? (double) ((uint64) second - (uint64) first)
	                       : -(double) ((uint64) first - (uint64) second);
}

double
samples_until(Cadence cadence, Datum time)
{
	return difference(cadence.clock, cadence.start, time) / duration(cadence, 1);
}

/* As in SQL, NaN is after every other time. */
static bool
is_before(Cadence cadence, uint32 index, Datum time)
{
	return !(difference(cadence.clock, sample_time(cadence, index), time) <= 0);
}

static uint32
count_samples_before(Cadence cadence, uint32 length, Datum time)
{
	uint32 low = 0;

	if (length == 0 || !is_before(cadence, 0, time))
		return 0;
	if (is_before(cadence, length - 1, time))
		return length;
	while (length - low > 1)
	{
		uint32 middle = low + (length - low) / 2;

		if (is_before(cadence, middle, time))
			low = middle;
		else
			length = middle;
	}
	return length;
}

Samples
samples_between(Cadence cadence, uint32 length, NullableDatum since, NullableDatum until)
{
	return (Samples){since.isnull ? 0 : count_samples_before(cadence, length, since.value),
	                 until.isnull ? length : count_samples_before(cadence, length, until.value)};
}

static double
rounding_slack(Cadence cadence, Datum time)
{
	const Clock *clock = cadence.clock;
	double error = is_timestamp(clock) ? TIMESTAMP_ERROR : 0;

	if (clock->base_type == FLOAT4OID || clock->base_type == FLOAT8OID)
		error = fmax(fabs(float_time(clock, time)), fabs(float_time(clock, cadence.start))) *
		        (clock->base_type == FLOAT4OID ? FLT_EPSILON : DBL_EPSILON);
	return fmin(error / duration(cadence, 1) + LEAST_SLACK, MOST_SLACK);
}

Joint
join_chunks(Clock *clock, Cadence earlier, uint32 earlier_length, Datum start)
{
	double allowance = Min(Max(earlier_length * ALLOWED_SHARE, LEAST_ALLOWANCE), MOST_ALLOWANCE);
	double lateness = samples_until(earlier, start) - earlier_length;
	double slack = rounding_slack(earlier, start);

	if (lateness <= slack)
		return (Joint){false, -lateness > allowance + slack ? ceil(-lateness - slack) : 0};
	if (!clock->has_max_gap)
		return (Joint){lateness > allowance + slack};
	if (!clock->is_calendar_gap)
		return (Joint){duration(earlier, lateness - slack) > clock->rough_max_gap};
	return (Joint){clock_has_gap(clock, clock_read(clock, sample_time(earlier, earlier_length)),
	                             clock_read(clock, start))};
}

/* A NULL takes one bit. The margin is for a time that is rounded up. */
bool
chunk_ends_before(const Chunk *chunk, Datum time)
{
	double most_samples = (double) toast_raw_datum_size(chunk->array) * BITS_PER_BYTE;

	return samples_until(chunk->cadence, time) > 2 * most_samples;
}

bool
open_header(Datum array, Series *series, Problem *problem)
{
	return series_open(
		PointerGetDatum(PG_DETOAST_DATUM_SLICE(array, 0, ARR_OVERHEAD_NONULLS(2) - VARHDRSZ)),
		series, problem);
}
