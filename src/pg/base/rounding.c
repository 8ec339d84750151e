#include "postgres.h"

#include <float.h>
#include <math.h>

#include "pg/base/rounding.h"

/* The shape is lost if a value moves by more than this much of the range... */
#define RANGE_TOLERANCE 1e-3

/* ...or if over a quarter of the probed steps between samples change by this much of themselves. */
#define STEP_TOLERANCE 0.125
#define MIN_PROBES 4
#define MAX_PROBES 32
#define SAMPLES_PER_PROBE 32

/*
 * A detail is lost if a value moves by this much of the range of its neighbours. Three of a noisy
 * signal's values are often that close by chance, but five hardly ever are.
 */
#define DETAIL_TOLERANCE 0x1p-6
#define DETAIL_BLOCK 32

/* Nor are four so close that a value moves by this much of their range. */
#define GROSS_TOLERANCE 0.125

/* A neighbour that differs by this much of a value is at another level. */
#define LEVEL_JUMP 0x1p-4

/* Where a step is this small beside many others, the curve has settled and has no shape left. */
#define SETTLED_STEP 1e-3

/* Float64 arithmetic, such as averaging thousands of equal values, leaves about this much noise. */
#define FLOAT64_NOISE 1e-12

/* A channel for windows is scaled up to a range of this power of two, and any other to 1. */
#define WINDOW_RANGE_EXPONENT (-40)

/* The difference between two neighbours, and how much rounding changed it. */
typedef struct Step
{
	double size;
	double error;
} Step;

static inline double
exact_at(ExactChannel *channel, size_t at)
{
	if (channel->hold != NULL && at - channel->first >= channel->held_count)
		channel->hold(channel, at);
	return channel->held[at - channel->first];
}

static inline int64
bits_of(double value)
{
	int64 bits;

	memcpy(&bits, &value, sizeof(bits));
	return bits;
}

/* The greatest power of two that is within its magnitude. */
static inline double
power_below(double value)
{
	int64 bits = bits_of(value) & bits_of(INFINITY);

	memcpy(&value, &bits, sizeof(value));
	return value;
}

static double
error_of(const ExactChannel *channel, double value)
{
	double moved = (value - channel->level) * channel->factor;

	return (float) moved - moved;
}

bool
is_wide(double range, double value)
{
	return range * RANGE_TOLERANCE > (fabs(value) + FLT_MIN) * FLT_EPSILON && range < INFINITY;
}

/* Normalizing would magnify noise. Whole numbers have none, however many digits they have. */
bool
is_change(double from, double to)
{
	if (from == to || !isfinite(to - from))
		return false;
	return fabs(to - from) > fabs(from) * FLOAT64_NOISE || (from == rint(from) && to == rint(to));
}

/* A flat channel has no shape to lose, but may be moved so far that it equals another. */
static bool
has_lost_range(ExactChannel *channel, bool *is_displaced)
{
	double low = INFINITY;
	double high = -INFINITY;
	double error = 0;
	double first = channel->count > 0 ? exact_at(channel, 0) : 0;

	/* The ends of most channels settle it. */
	if (channel->count > 0 &&
	    is_wide(fabs(exact_at(channel, channel->count - 1) - first), first - channel->level))
		return false;
	for (size_t at = 0; at < channel->count; at++)
	{
		double value = exact_at(channel, at);

		if (!isfinite(value))
			continue;
		low = Min(low, value);
		high = Max(high, value);
		error = Max(error, fabs(error_of(channel, value)));
		if (is_wide(high - low, value - channel->level))
			return false;
	}
	*is_displaced = low == high && error >= 0.5;
	return is_change(low, high) && error > (high - low) * RANGE_TOLERANCE;
}

/* Takes the first step in each of a few stretches, and returns how many it found. */
static int
probe_steps(ExactChannel *channel, Step steps[MAX_PROBES])
{
	uint32 probes = Min(Max(channel->count / SAMPLES_PER_PROBE, MIN_PROBES), MAX_PROBES);
	size_t stride = (uint32) channel->count / probes + 1;
	int count = 0;

	for (size_t first = 1; first < channel->count; first += stride)
	{
		size_t end = Min(first + stride, channel->count);
		double from = exact_at(channel, first - 1);

		for (size_t at = first; at < end; at++)
		{
			double to = exact_at(channel, at);

			if (is_change(from, to))
			{
				steps[count++] = (Step){fabs(to - from) * channel->factor,
				                        fabs(error_of(channel, to) - error_of(channel, from))};
				break;
			}
			from = to;
		}
	}
	Assert(count <= MAX_PROBES);
	return count;
}

static bool
are_many(int some, int count)
{
	return some > 1 && 4 * some > count;
}

/* A few large steps are not enough, because they may be a counter's resets or drop-outs. */
static bool
has_settled(Step step, const Step *steps, int count)
{
	int larger = 0;

	for (int at = 0; at < count; at++)
		larger += step.size < steps[at].size * SETTLED_STEP;
	return are_many(larger, count);
}

/* A long counter has a wide range, and can still lose every step. */
static bool
has_lost_steps(ExactChannel *channel)
{
	Step steps[MAX_PROBES];
	int count = probe_steps(channel, steps);
	int lost = 0;

	for (int at = 0; at < count; at++)
		lost += steps[at].error > steps[at].size * STEP_TOLERANCE &&
		        !has_settled(steps[at], steps, count);
	return are_many(lost, count);
}

/*
 * The level is the point of the range that is nearest to zero, so no value loses precision. The
 * factor is a power of two, which saves values that are too small for a float and changes no other.
 */
static void
take_level_off(ExactChannel *channel, int range_exponent)
{
	ValueSpan span = EMPTY_SPAN;

	for (size_t at = 0; at < channel->count; at++)
		span = span_with(span, exact_at(channel, at));
	channel->level = Min(Max(0, span.low), span.high);
	channel->factor =
		ldexp(1, Max(range_exponent - Max(ilogb(span.high - span.low), DBL_MIN_EXP), 0));
}

ValueSpan
span_of(const double *values, size_t count)
{
	ValueSpan span = EMPTY_SPAN;

	for (size_t at = 0; at < count; at++)
		span = span_with(span, values[at]);
	return span;
}

double
span_level(ValueSpan span)
{
	double level = Min(Max(0, span.low), span.high);

	return span.low <= span.high && fabs(level) > span.high - span.low ? level : 0;
}

Rounding
judge_rounding(ExactChannel *channel)
{
	bool is_displaced = false;
	bool is_lossy = has_lost_range(channel, &is_displaced) || has_lost_steps(channel);

	return (Rounding){.is_lossy = is_lossy,
	                  .needs_level = is_lossy || is_displaced,
	                  .is_coarse = is_lossy || is_displaced};
}

Rounding
choose_level(ExactChannel *channel, Normalization normalization)
{
	Rounding rounding;

	channel->level = 0;
	channel->factor = 1;
	rounding = judge_rounding(channel);
	if (normalization == NORMALIZATION_NONE)
		return rounding;
	if (!rounding.is_lossy)
		return (Rounding){.is_coarse = rounding.is_coarse};
	take_level_off(channel, has_windows(&(Options){.normalization = normalization})
	                            ? WINDOW_RANGE_EXPONENT
	                            : 0);
	return (Rounding){.is_levelled = true,
	                  .is_coarse = has_lost_steps(channel),
	                  .exponent = ilogb(channel->factor)};
}

/*
 * Whether rounding could matter to some three values in a row. It rules out most stretches. Signs
 * stand for the comparisons, which the compiler would not vectorize for every x86-64.
 */
static pg_attribute_always_inline bool
has_close_neighbours(const double *values, size_t count, double level)
{
	int64 signs = 0;

	for (size_t at = 2; at < count; at++)
	{
		double steps = fabs(values[at] - values[at - 1]) + fabs(values[at - 1] - values[at - 2]);
		double limit = power_below(values[at] - level) * (FLT_EPSILON / DETAIL_TOLERANCE);

		signs |= bits_of(steps - limit) & bits_of(0 - steps);
	}
	return signs < 0;
}

/* Judges the middle three, by their range with those of the outer two that are at their level. */
static bool
is_lost_detail(const ExactChannel *channel, const double five[DETAIL_WIDTH])
{
	ValueSpan three = span_of(five + 1, DETAIL_WIDTH - 2);
	ValueSpan all = three;
	double error = Max(fabs(error_of(channel, three.low)), fabs(error_of(channel, three.high))) /
	               channel->factor;

	if (!isfinite(five[1] + five[2] + five[3]) || !is_change(three.low, three.high))
		return false;
	for (int at = 0; at < DETAIL_WIDTH; at += DETAIL_WIDTH - 1)
	{
		ValueSpan four = span_with(three, five[at]);

		if (!(fabs(five[at] - five[2]) < fabs(five[2] - channel->level) * LEVEL_JUMP))
			continue;
		if (error > (four.high - four.low) * GROSS_TOLERANCE)
			return true;
		all = span_with(all, five[at]);
	}
	return error > (all.high - all.low) * DETAIL_TOLERANCE;
}

static pg_attribute_always_inline bool
find_lost_detail(const ExactChannel *channel, const double *values, size_t count)
{
	for (size_t first = 0; first + DETAIL_WIDTH <= count; first += DETAIL_BLOCK)
	{
		size_t end = Min(first + DETAIL_BLOCK, count + 1 - DETAIL_WIDTH);

		if (end == first + DETAIL_BLOCK &&
		    !has_close_neighbours(values + first + 1, DETAIL_BLOCK + 2, channel->level))
			continue;
		for (size_t at = first; at < end; at++)
			if (has_close_neighbours(values + at + 1, 3, channel->level) &&
			    is_lost_detail(channel, values + at))
				return true;
	}
	return false;
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static bool
find_lost_detail_with_avx2(const ExactChannel *channel, const double *values, size_t count)
{
	return find_lost_detail(channel, values, count);
}
#endif

/* Every float8 sample of a search comes through here. */
static bool
has_lost_detail(const ExactChannel *channel, const double *values, size_t count)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2"))
		return find_lost_detail_with_avx2(channel, values, count);
#endif
	return find_lost_detail(channel, values, count);
}

bool
scan_details(DetailScan *scan, const double *values, size_t count)
{
	size_t taken = Min(count, DETAIL_WIDTH - 1);
	size_t joined = scan->count + taken;
	bool is_lost;

	memcpy(scan->joint + scan->count, values, taken * sizeof(double));
	is_lost = has_lost_detail(scan->channel, scan->joint, joined) ||
	          has_lost_detail(scan->channel, values, count);
	scan->count = Min(joined, DETAIL_WIDTH - 1);
	memmove(scan->joint, (count > taken ? values + count : scan->joint + joined) - scan->count,
	        scan->count * sizeof(double));
	return is_lost;
}

void
round_from_level(const double *exact, float *values, size_t count, double level, double factor)
{
	for (size_t at = 0; at < count; at++)
		values[at] = (float) ((exact[at] - level) * factor);
}

static Rounding
round_again(ExactChannel *channel, float *values, Normalization normalization)
{
	Rounding rounding = choose_level(channel, normalization);

	if (rounding.is_levelled)
		round_from_level(channel->held, values, channel->count, channel->level, channel->factor);
	return rounding;
}

Rounding
keep_shape(const double *exact, float *values, size_t count, Normalization normalization)
{
	return round_again(&(ExactChannel){count, exact, 0, count}, values, normalization);
}

Rounding
keep_details(const double *exact, float *values, size_t count, Normalization normalization)
{
	ExactChannel channel = {count, exact, 0, count};
	Rounding rounding = round_again(&channel, values, normalization);
	DetailScan scan = details_begin(&channel);

	rounding.is_coarse = rounding.is_coarse || scan_details(&scan, exact, count) || scan_gap(&scan);
	return rounding;
}

void
warn_if_lossy(Rounding rounding, const char *subject)
{
	if (rounding.is_lossy)
		ereport(
			WARNING, errcode(ERRCODE_WARNING),
			errmsg("rounding to float32 loses the shape of %s", subject),
			errdetail("The changes are too small beside the values."),
			errhint(
				"Subtract the level first, take the differences, or split the series where its level jumps."));
}
