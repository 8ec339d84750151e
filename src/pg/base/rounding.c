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

/* A detail is lost if a value moves by this much of the range of three neighbours. */
#define DETAIL_TOLERANCE 0x1p-6
#define DETAIL_BLOCK 256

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

/* It rules out most stretches, in a loop that can be vectorized. */
static bool
has_close_neighbours(const double *values, size_t count, double level)
{
	int64 is_found = 0;

	for (size_t at = 2; at < count; at++)
	{
		double steps = fabs(values[at] - values[at - 1]) + fabs(values[at - 1] - values[at - 2]);

		is_found |=
			(steps > 0) & (steps < fabs(values[at] - level) * (2 * FLT_EPSILON / DETAIL_TOLERANCE));
	}
	return is_found;
}

bool
has_lost_detail(const ExactChannel *channel)
{
	for (size_t first = 0; first + 2 < channel->count; first += DETAIL_BLOCK)
	{
		const double *values = channel->held + first;
		size_t count = Min(DETAIL_BLOCK + 2, channel->count - first);

		if (!has_close_neighbours(values, count, channel->level))
			continue;
		for (const double *three = values; three + 2 < values + count; three++)
		{
			ValueSpan span = span_of(three, 3);
			double most = (span.high - span.low) * channel->factor * DETAIL_TOLERANCE;

			if (has_close_neighbours(three, 3, channel->level) && is_change(span.low, span.high) &&
			    Max(fabs(error_of(channel, span.low)), fabs(error_of(channel, span.high))) > most)
				return true;
		}
	}
	return false;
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

	rounding.is_coarse = rounding.is_coarse || has_lost_detail(&channel);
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
