#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/builtins.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "pg/base/series.h"
#include "pg/time/grid.h"

#define DEFAULT_GAP_STEPS 10
#define BAD_STEP "step must be finite and more than zero"

/* Up to this, a double holds the number of a point and the half that rounds it. */
#define MAX_FLOAT_POINT 0x1p51

/* Readings are daily if they keep their time of day within a clock change and some jitter. */
#define JITTER (15 * USECS_PER_MINUTE)
#define MOST_DRIFT (USECS_PER_HOUR + JITTER)

struct Grid
{
	Clock *clock;
	double rough_step;
	uint64 gap_steps; /* the most that are filled, unless the clock decides */

	/* For integers, dates and timestamps, in the type's own unit. */
	bool is_whole;
	int64 step;
	int64 phase;         /* the time of point 0, from 0 to step - 1 */
	bool may_split_days; /* the step is whole days of timestamps, and nobody chose the origin */

	/* For numerics and floats. The Datums are numerics. */
	double rough_origin;
	Datum decimal_step;
	Datum decimal_origin;
	Datum first_edge; /* where the times of point 0 begin */
	Datum least_number;
	Datum greatest_number;
};

static Datum
decimal_of_whole(int64 number)
{
	return NumericGetDatum(int64_to_numeric(number));
}

static int
compare_decimals(Datum a, Datum b)
{
	return DatumGetInt32(DirectFunctionCall2(numeric_cmp, a, b));
}

/* For a whole number that is not negative. */
static uint64
count_of_decimal(const Grid *grid, Datum number)
{
	if (compare_decimals(number, grid->greatest_number) >= 0)
		return MANY_STEPS;
	return DatumGetInt64(DirectFunctionCall1(numeric_int8, number));
}

static void
require(bool is_right, const char *message, const char *hint)
{
	if (!is_right)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", message),
		        hint != NULL ? errhint("%s", hint) : 0);
}

/* interval_in rounds in silence. So this asks it whether the last decimal counts for anything. */
static bool
is_finer_than_microseconds(const char *interval)
{
	char *probe = pstrdup(interval);
	char *point = strrchr(probe, '.');
	size_t digits = point != NULL ? strspn(point + 1, "0123456789") : 0;
	Datum without;

	while (digits > 0 && point[digits] == '0')
		digits--;
	if (digits == 0)
		return false;
	memset(point + 1, '0', digits);
	without = parse_with(interval_in, probe);
	point[digits] = '1';
	return DatumGetBool(DirectFunctionCall2(interval_eq, without, parse_with(interval_in, probe)));
}

/* In microseconds, or in days for dates. */
static int64
parse_interval_step(const Clock *clock, const char *text)
{
	const Interval *span = DatumGetIntervalP(parse_argument(ARGUMENT_STEP, INTERVALOID, text));
	int64 step;

	require(span->month == 0, "step cannot have months or years, which differ in length",
	        "Give it in days, or search a view that numbers the months.");
	if (clock->base_type == DATEOID)
	{
		require(span->time % USECS_PER_DAY == 0, "step must be whole days, as the times are dates",
		        "For a finer step, search a view that casts them to timestamp.");
		return span->day + span->time / USECS_PER_DAY;
	}
	require(!is_finer_than_microseconds(text), "step must be whole microseconds, as timestamps are",
	        "Round it, or search a view that gives the times as numeric.");
	require(!pg_mul_s64_overflow(span->day, USECS_PER_DAY, &step) &&
	            !pg_add_s64_overflow(step, span->time, &step),
	        "step is too long for a timestamp", NULL);
	return step;
}

static int64
parse_whole_step(const Clock *clock, const char *text)
{
	if (is_number_type(clock->base_type))
		return whole_time(clock, parse_argument(ARGUMENT_STEP, clock->base_type, text));
	if (is_count_of_days(clock, text))
		return DatumGetInt32(parse_argument(ARGUMENT_STEP, INT4OID, text));
	return parse_interval_step(clock, text);
}

/* Rounds down, so the remainder is never negative. */
static int64
divide_down(int64 number, int64 step, int64 *remainder)
{
	*remainder = number % step + (number % step < 0 ? step : 0);
	return number / step - (number % step < 0);
}

static void
set_whole_origin(Grid *grid, const char *text)
{
	const Clock *clock = grid->clock;
	int64 origin = whole_time(clock, parse_argument(ARGUMENT_ORIGIN, clock->base_type, text));

	require(clock_holds(grid->clock, origin), "origin must be finite", NULL);

	/* date_in drops a time of day. */
	if (clock->base_type == DATEOID && origin < TIMESTAMP_END_JULIAN - POSTGRES_EPOCH_JDATE)
		require(DatumGetTimestamp(parse_argument(ARGUMENT_ORIGIN, TIMESTAMPOID, text)) ==
		            origin * USECS_PER_DAY,
		        "origin cannot have a time of day, as the times are dates", NULL);
	divide_down(origin, grid->step, &grid->phase);
}

/* A float's step is kept as it was written, so that three steps of 0.1 are 0.3. */
static Datum
parse_decimal(const Clock *clock, Argument argument, const char *text)
{
	parse_argument(argument, clock->base_type, text);
	return parse_argument(argument, NUMERICOID, text);
}

static void
set_decimals(Grid *grid, Datum step, Datum origin)
{
	const Clock *clock = grid->clock;
	Datum half = NumericGetDatum(int64_div_fast_to_numeric(5, 1));

	require(is_finite_decimal(step) && compare_decimals(step, decimal_of_whole(0)) > 0, BAD_STEP,
	        NULL);
	require(is_finite_decimal(origin), "origin must be finite", NULL);
	grid->decimal_step = step;
	grid->decimal_origin = origin;
	grid->first_edge =
		DirectFunctionCall2(numeric_sub, origin, DirectFunctionCall2(numeric_mul, step, half));
	grid->least_number = decimal_of_whole(PG_INT64_MIN);
	grid->greatest_number = decimal_of_whole(PG_INT64_MAX);
	if (clock->has_max_gap)
		grid->gap_steps =
			count_of_decimal(grid, DirectFunctionCall2(numeric_div_trunc, clock->max_gap, step));
}

static Grid *
allocate_grid(Clock *clock)
{
	Grid *grid = palloc(sizeof(Grid));

	*grid = (Grid){clock, .gap_steps = DEFAULT_GAP_STEPS, .is_whole = has_whole_times(clock)};
	return grid;
}

Grid *
grid_create(Clock *clock, const Arguments *arguments)
{
	const char *origin = text_argument(arguments, ARGUMENT_ORIGIN);
	const char *step = text_argument(arguments, ARGUMENT_STEP);
	Grid *grid;

	if (step == NULL)
	{
		require(origin == NULL, "origin applies only with step", "Leave it out, or add a step.");
		return NULL;
	}
	grid = allocate_grid(clock);
	if (!grid->is_whole)
	{
		Datum decimal_step = parse_decimal(clock, ARGUMENT_STEP, step);

		set_decimals(grid, decimal_step,
		             parse_decimal(clock, ARGUMENT_ORIGIN, origin != NULL ? origin : "0"));
		grid->rough_step = float_of_decimal(grid->decimal_step);
		grid->rough_origin = float_of_decimal(grid->decimal_origin);
		return grid;
	}
	grid->step = parse_whole_step(clock, step);
	grid->rough_step = (double) grid->step;
	require(grid->step > 0, BAD_STEP, NULL);
	if (origin != NULL && strcmp(origin, "0") != 0)
		set_whole_origin(grid, origin);
	grid->may_split_days = origin == NULL && grid->step % USECS_PER_DAY == 0 &&
	                       (clock->base_type == TIMESTAMPOID || clock->base_type == TIMESTAMPTZOID);
	return grid;
}

Grid *
grid_create_at(Clock *clock, Datum origin, double step, Time *first)
{
	Grid *grid = allocate_grid(clock);

	*first = (Time){0};
	grid->rough_step = step;
	if (grid->is_whole)
	{
		grid->step = (int64) step;
		first->order = divide_down(DatumGetInt64(origin), grid->step, &grid->phase);
	}
	else if (clock->base_type == NUMERICOID)
		set_decimals(grid, decimal_of_float(step), origin);
	else
		grid->rough_origin = DatumGetFloat8(origin);
	return grid;
}

static bool
refuse_infinite_time(Problem *problem)
{
	return complain(problem, ERRCODE_INVALID_PARAMETER_VALUE,
	                "has a reading whose time is NaN or infinite",
	                "Leave out such rows with since and until.");
}

static bool
place_whole(const Grid *grid, int64 time, Time *point, Problem *problem)
{
	int64 past;
	int64 number = divide_down(time, grid->step, &past);
	int64 nearest;
	bool is_later;

	if (!clock_holds(grid->clock, time))
		return refuse_infinite_time(problem);
	past -= grid->phase;
	if (past < 0)
	{
		past += grid->step;
		number--;
	}
	is_later = past >= grid->step - past;
	*point = (Time){number + is_later, time};
	if (!pg_add_s64_overflow(time, is_later ? grid->step - past : -past, &nearest) &&
	    clock_holds(grid->clock, nearest))
		return true;
	return complain(problem, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
	                "has a reading whose grid point is out of range for the type of its time",
	                "Change step or origin, or search a view that casts to a wider type.");
}

bool
grid_place_decimal(Grid *grid, Datum time, Time *point, Problem *problem)
{
	Datum elapsed;
	Datum number;

	if (!is_finite_decimal(time))
		return refuse_infinite_time(problem);
	elapsed = DirectFunctionCall2(numeric_sub, time, grid->first_edge);
	number = DirectFunctionCall2(numeric_div_trunc, elapsed, grid->decimal_step);
	if (compare_decimals(time, grid->first_edge) < 0 &&
	    compare_decimals(DirectFunctionCall2(numeric_mul, number, grid->decimal_step), elapsed) > 0)
		number = DirectFunctionCall2(numeric_sub, number, decimal_of_whole(1));

	if (compare_decimals(number, grid->greatest_number) >= 0)
		*point = (Time){PG_INT64_MAX, clock_keep(grid->clock, number)};
	else if (compare_decimals(number, grid->least_number) <= 0)
		*point = (Time){PG_INT64_MIN, clock_keep(grid->clock, number)};
	else
		*point = (Time){DatumGetInt64(DirectFunctionCall1(numeric_int8, number))};
	return true;
}

static bool
place_float(Grid *grid, double time, Time *point, Problem *problem)
{
	double number = floor((time - grid->rough_origin) / grid->rough_step + 0.5);

	if (fabs(number) < MAX_FLOAT_POINT)
	{
		*point = (Time){(int64) number, order_of_float(time)};
		return true;
	}

	/* Making the decimals takes longer than placing a few readings, so grid_create_at does not. */
	if (grid->decimal_step == 0)
		set_decimals(grid, decimal_of_float(grid->rough_step),
		             decimal_of_float(grid->rough_origin));
	return grid_place_decimal(grid, decimal_of_float(time), point, problem);
}

bool
grid_place(Grid *grid, Datum time, Time *point, Problem *problem)
{
	switch (grid->clock->base_type)
	{
		case NUMERICOID:
			return grid_place_decimal(grid, PointerGetDatum(PG_DETOAST_DATUM(time)), point,
			                          problem);
		case FLOAT8OID:
			return place_float(grid, DatumGetFloat8(time), point, problem);
		case FLOAT4OID:
			return place_float(grid, DatumGetFloat4(time), point, problem);
		default:
			return place_whole(grid, whole_time(grid->clock, time), point, problem);
	}
}

bool
grid_is_far(const Grid *grid, Time point)
{
	return !grid->is_whole && (point.order == PG_INT64_MIN || point.order == PG_INT64_MAX);
}

static Datum
number_of_point(const Grid *grid, Time point)
{
	return grid_is_far(grid, point) ? clock_recall(grid->clock, point.original)
	                                : decimal_of_whole(point.order);
}

uint64
grid_steps_between(const Grid *grid, Time earlier, Time later)
{
	if (grid_is_far(grid, earlier) || grid_is_far(grid, later))
		return count_of_decimal(grid, DirectFunctionCall2(numeric_sub, number_of_point(grid, later),
		                                                  number_of_point(grid, earlier)));
	return (uint64) later.order - (uint64) earlier.order;
}

/* The type holds the result, but the product may overflow on the way. */
static Time
time_of_whole_point(const Grid *grid, int64 number)
{
	int64 time = (int64) ((uint64) number * grid->step + grid->phase);

	return (Time){time, time};
}

bool
grid_has_gap(const Grid *grid, Time earlier, Time later, uint64 steps)
{
	if (steps == 1)
		return false;
	if (grid->is_whole && grid->clock->has_max_gap)
		return clock_has_gap(grid->clock, time_of_whole_point(grid, earlier.order),
		                     time_of_whole_point(grid, later.order));
	return steps > grid->gap_steps;
}

void
grid_check_days(const Grid *grid, const SampleGroup *sorted)
{
	const Sample *last = sorted->samples;
	const Sample *misplaced = NULL;
	size_t daily = 0;
	size_t others = 0;

	for (size_t at = 1; grid->may_split_days && at < sorted->count; at++)
	{
		const Sample *sample = &sorted->samples[at];
		uint64 elapsed = (uint64) sample->time.original - (uint64) last->time.original;
		uint64 steps = (elapsed + MOST_DRIFT) / grid->step;

		/* The metrics of one reading may come in several rows. */
		if (elapsed <= JITTER)
			continue;
		if (steps == 0 || (elapsed + MOST_DRIFT) % grid->step > 2 * MOST_DRIFT)
			others++;
		else
		{
			daily++;
			if (misplaced == NULL && grid_steps_between(grid, last->time, sample->time) != steps &&
			    !grid_has_gap(grid, last->time, sample->time, steps))
				misplaced = sample;
		}
		last = sample;
	}
	if (misplaced != NULL && daily > others)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("without origin, readings of %s would share a point of the grid or skip one",
		           key_describe("series", sorted->key_type, sorted->key)),
			errdetail(
				"They lie halfway between two points, so a clock change or a delay moves them to the other."),
			errhint("Pass the time of any reading as origin, such as origin => '%s'.",
		            clock_print(grid->clock, misplaced->time.original)));
}

double
grid_duration(const Grid *grid, uint64 steps)
{
	return steps == MANY_STEPS ? INFINITY : (double) steps * grid->rough_step;
}

char *
grid_print(const Grid *grid, Time point, int64 steps, bool is_exact)
{
	const Clock *clock = grid->clock;
	Datum number;
	Datum time;

	if (grid->is_whole)
		return clock_print(clock, time_of_whole_point(grid, point.order + steps).original);
	number =
		DirectFunctionCall2(numeric_add, number_of_point(grid, point), decimal_of_whole(steps));
	time = DirectFunctionCall2(numeric_add,
	                           DirectFunctionCall2(numeric_mul, number, grid->decimal_step),
	                           grid->decimal_origin);
	if (is_exact && clock->base_type != NUMERICOID)
		return numeric_normalize(DatumGetNumeric(time));
	if (clock->base_type == FLOAT4OID)
		time = DirectFunctionCall1(numeric_float4, time);
	else if (clock->base_type == FLOAT8OID)
		time = DirectFunctionCall1(numeric_float8, time);
	return key_to_text(clock->type, (NullableDatum){time, false});
}
