#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "pg/base/series.h"
#include "pg/time/times.h"

/* Beyond this much of the times, the error of a float8 cannot decide whether a step is a gap. */
#define ROUGH_MARGIN 1e-12

bool
is_time_type(Oid type)
{
	Oid base = getBaseType(type);

	return base == TIMESTAMPOID || base == TIMESTAMPTZOID || base == DATEOID ||
	       is_number_type(base);
}

double
interval_microseconds(Datum interval)
{
	const Interval *span = DatumGetIntervalP(interval);

	return (double) span->time +
	       ((double) span->month * DAYS_PER_MONTH + span->day) * USECS_PER_DAY;
}

void
seek_to(BufFile *file, int part, int64 offset)
{
	if (BufFileSeek(file, part, offset, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not seek in a temporary file: %m"));
}

void
read_at(BufFile *file, int64 offset, void *buffer, size_t size)
{
	seek_to(file, 0, offset);
	if (BufFileRead(file, buffer, size) != size)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not read a temporary file: %m"));
}

Datum
parse_with(PGFunction input, const char *text)
{
	return DirectFunctionCall3(input, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid),
	                           Int32GetDatum(-1));
}

Datum
decimal_of_float(double number)
{
	return parse_with(numeric_in, double_to_shortest_decimal(number));
}

double
float_of_decimal(Datum number)
{
	return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, number));
}

bool
is_finite_decimal(Datum number)
{
	return !numeric_is_nan(DatumGetNumeric(number)) && !numeric_is_inf(DatumGetNumeric(number));
}

bool
has_whole_times(const Clock *clock)
{
	return clock->base_type != FLOAT4OID && clock->base_type != FLOAT8OID &&
	       clock->base_type != NUMERICOID;
}

bool
is_count_of_days(const Clock *clock, const char *text)
{
	return clock->base_type == DATEOID && text[strspn(text, "0123456789.+- \t\r\n")] == '\0';
}

static void
set_max_gap(Clock *clock, const char *text)
{
	bool is_date = clock->base_type == DATEOID;
	bool is_number = is_number_type(clock->base_type) || is_count_of_days(clock, text) ||
	                 isinf(strtod(text, NULL));
	ErrorContextCallback context;

	push_context(&context,
	             psprintf("max_gap, which must be %s", is_number ? "a number" : "an interval"));
	if (is_number)
	{
		clock->max_gap = parse_with(numeric_in, text);
		clock->rough_max_gap = DatumGetFloat8(DirectFunctionCall1(numeric_float8, clock->max_gap));
	}
	else
	{
		clock->max_gap = parse_with(interval_in, text);
		clock->rough_max_gap =
			interval_microseconds(clock->max_gap) / (is_date ? USECS_PER_DAY : 1);
		clock->is_calendar_gap = DatumGetIntervalP(clock->max_gap)->month != 0 ||
		                         DatumGetIntervalP(clock->max_gap)->day != 0;
	}
	error_context_stack = context.previous;

	if (!(clock->rough_max_gap >= 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("max_gap must be zero or more"));
	clock->has_max_gap = true;
	clock->whole_max_gap = (uint64) Min(clock->rough_max_gap, (double) PG_INT64_MAX);

	/* A double would round a gap of many nanoseconds. */
	if (is_number && clock->rough_max_gap < (double) PG_INT64_MAX)
		clock->whole_max_gap = DatumGetInt64(
			DirectFunctionCall1(numeric_int8, DirectFunctionCall1(numeric_floor, clock->max_gap)));
}

Clock
clock_create(Oid type, const char *max_gap)
{
	Clock clock = {key_type_of(type), getBaseType(type), CurrentMemoryContext};

	if (max_gap != NULL)
		set_max_gap(&clock, max_gap);
	return clock;
}

/* Turns the bits of a float8 into an integer in the same order, and back. */
static int64
flip_negative(int64 bits)
{
	return bits < 0 ? bits ^ PG_INT64_MAX : bits;
}

int64
order_of_float(double time)
{
	int64 bits;

	time = isnan(time) ? get_float8_nan() : time + 0.0;
	memcpy(&bits, &time, sizeof(bits));
	return flip_negative(bits);
}

double
float_of_order(int64 order)
{
	int64 bits = flip_negative(order);
	double time;

	memcpy(&time, &bits, sizeof(time));
	return time;
}

int64
clock_keep(Clock *clock, Datum given)
{
	struct varlena *number = PG_DETOAST_DATUM(given);
	int64 original = clock->numerics_size;

	if (clock->numerics == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(clock->context);

		clock->numerics = BufFileCreateTemp(false);
		MemoryContextSwitchTo(caller);
	}

	/* Others may have been recalled since the last one. */
	seek_to(clock->numerics, clock->end_file, clock->end_offset);
	BufFileWrite(clock->numerics, number, VARSIZE(number));
	BufFileTell(clock->numerics, &clock->end_file, &clock->end_offset);
	clock->numerics_size += VARSIZE(number);
	return original;
}

int64
whole_time(const Clock *clock, Datum time)
{
	switch (clock->base_type)
	{
		case INT2OID:
			return DatumGetInt16(time);
		case INT4OID:
		case DATEOID:
			return DatumGetInt32(time);
		default:
			return DatumGetInt64(time);
	}
}

bool
clock_holds(const Clock *clock, int64 time)
{
	switch (clock->base_type)
	{
		case INT2OID:
			return time == (int16) time;
		case INT4OID:
			return time == (int32) time;
		case INT8OID:
			return true;
		case DATEOID:
			return IS_VALID_DATE(time);
		default:
			return IS_VALID_TIMESTAMP(time);
	}
}

Time
clock_read(Clock *clock, Datum time)
{
	switch (clock->base_type)
	{
		case NUMERICOID:
			return (Time){order_of_float(float_of_decimal(time)), clock_keep(clock, time)};
		case FLOAT8OID:
			return (Time){order_of_float(DatumGetFloat8(time)), (int64) time};
		case FLOAT4OID:
			return (Time){order_of_float(DatumGetFloat4(time)), (int64) time};
		default:
			return (Time){whole_time(clock, time), (int64) time};
	}
}

Datum
clock_recall(const Clock *clock, int64 original)
{
	varattrib_4b header;
	void *number;

	if (clock->numerics == NULL)
		return (Datum) original;
	read_at(clock->numerics, original, &header, VARHDRSZ);
	number = palloc(VARSIZE_4B(&header));
	read_at(clock->numerics, original, number, VARSIZE_4B(&header));
	return PointerGetDatum(number);
}

/* Compares `a - b` with the number, or with zero if that is 0. */
static int
compare_difference(const Clock *clock, Time a, Time b, Datum number)
{
	Datum first = clock_recall(clock, a.original);
	Datum second = clock_recall(clock, b.original);
	Datum reached = number != 0 ? DirectFunctionCall2(numeric_add, second, number) : second;
	int order = DatumGetInt32(DirectFunctionCall2(numeric_cmp, first, reached));

	if (reached != second)
		pfree(DatumGetPointer(reached));
	pfree(DatumGetPointer(first));
	pfree(DatumGetPointer(second));
	return order;
}

int
clock_break_tie(const Clock *clock, Time a, Time b)
{
	return clock->numerics != NULL ? compare_difference(clock, a, b, 0) : 0;
}

/* As SQL would find `later > earlier + max_gap`. */
static bool
passes_calendar_gap(const Clock *clock, Datum earlier, Datum later)
{
	if (clock->base_type == DATEOID)
		return DatumGetBool(
			DirectFunctionCall2(date_gt_timestamp, later,
		                        DirectFunctionCall2(date_pl_interval, earlier, clock->max_gap)));
	return DatumGetTimestamp(later) >
	       DatumGetTimestamp(DirectFunctionCall2(
			   clock->base_type == TIMESTAMPOID ? timestamp_pl_interval : timestamptz_pl_interval,
			   earlier, clock->max_gap));
}

bool
clock_has_gap(const Clock *clock, Time earlier, Time later)
{
	double from = float_of_order(earlier.order);
	double to = float_of_order(later.order);
	uint64 step = (uint64) later.order - (uint64) earlier.order;

	if (!clock->has_max_gap || isinf(clock->rough_max_gap))
		return false;
	if (clock->is_calendar_gap && step > clock->whole_max_gap / 2)
		return passes_calendar_gap(clock, (Datum) earlier.original, (Datum) later.original);
	if (has_whole_times(clock))
		return step > clock->whole_max_gap;
	if (clock->numerics != NULL &&
	    fabs(to - from - clock->rough_max_gap) <= ROUGH_MARGIN * (fabs(from) + fabs(to)))
		return compare_difference(clock, later, earlier, clock->max_gap) > 0;
	return !(to - from <= clock->rough_max_gap);
}

char *
clock_print(const Clock *clock, int64 original)
{
	return key_to_text(clock->type, (NullableDatum){clock_recall(clock, original), false});
}

double
clock_step(const Clock *clock, Time earlier, Time later)
{
	if (clock->base_type == NUMERICOID)
		return float_of_decimal(DirectFunctionCall2(numeric_sub,
		                                            clock_recall(clock, later.original),
		                                            clock_recall(clock, earlier.original)));
	if (!has_whole_times(clock))
		return float_of_order(later.order) - float_of_order(earlier.order);
	if (!clock_holds(clock, earlier.order) || !clock_holds(clock, later.order))
		return INFINITY;
	return (double) ((uint64) later.order - (uint64) earlier.order);
}

char *
clock_print_step(const Clock *clock, double step)
{
	Interval span = {0};

	if (is_number_type(clock->base_type))
		return psprintf("%.*g", clock->base_type == FLOAT4OID ? FLT_DIG : DBL_DIG, step);
	if (clock->base_type == DATEOID)
		span.day = (int32) step;
	else
		span = (Interval){.time = (int64) fmod(step, USECS_PER_DAY),
		                  .day = (int32) (step / USECS_PER_DAY)};
	return DatumGetCString(DirectFunctionCall1(interval_out, IntervalPGetDatum(&span)));
}
