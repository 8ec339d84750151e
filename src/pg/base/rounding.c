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

/* A channel, and how it was rounded: values[at] is nearest to (exact[at] - level) * factor. */
typedef struct Channel
{
	const double *exact;
	float *values;
	size_t count;
	double level;
	double factor;
} Channel;

static double
error_at(const Channel *channel, size_t at)
{
	return channel->values[at] - (channel->exact[at] - channel->level) * channel->factor;
}

/* Whether rounding is small in any channel that holds the value and has at least this range. */
static bool
is_wide(double range, double value)
{
	return range * RANGE_TOLERANCE > (fabs(value) + FLT_MIN) * FLT_EPSILON && range < INFINITY;
}

static bool
has_lost_range(const Channel *channel)
{
	double low = INFINITY;
	double high = -INFINITY;
	double error = 0;

	/* The ends of most channels settle it. */
	if (channel->count > 0 &&
	    is_wide(fabs(channel->exact[channel->count - 1] - channel->exact[0]), channel->exact[0]))
		return false;
	for (size_t at = 0; at < channel->count; at++)
	{
		double value = channel->exact[at];

		if (!isfinite(value))
			continue;
		low = Min(low, value);
		high = Max(high, value);
		error = Max(error, fabs(error_at(channel, at)));
		if (is_wide(high - low, value))
			return false;
	}
	return high > low && error > (high - low) * RANGE_TOLERANCE;
}

/* A change in the last bit of a double is the noise of an earlier computation. */
static bool
is_step(double from, double to)
{
	return fabs(to - from) > fabs(from) * DBL_EPSILON && isfinite(to - from);
}

/* A long counter has a wide range, and can still lose every step. This probes a few stretches. */
static bool
has_lost_steps(const Channel *channel)
{
	uint32 probes = Min(Max(channel->count / SAMPLES_PER_PROBE, MIN_PROBES), MAX_PROBES);
	size_t stride = (uint32) channel->count / probes + 1;
	const double *exact = channel->exact;
	int steps = 0;
	int lost = 0;

	for (size_t first = 1; first < channel->count; first += stride)
	{
		size_t end = Min(first + stride, channel->count);
		size_t at = first;

		while (at < end && !is_step(exact[at - 1], exact[at]))
			at++;
		if (at == end)
			continue;
		steps++;
		lost += fabs(error_at(channel, at) - error_at(channel, at - 1)) >
		        fabs(exact[at] - exact[at - 1]) * channel->factor * STEP_TOLERANCE;
	}
	return lost > 1 && 4 * lost > steps;
}

/*
 * The level is the point of the range that is nearest to zero, so no value loses precision. The
 * factor is a power of two, which saves values that are too small for a float and changes no other.
 */
static void
take_level_off(Channel *channel)
{
	double low = INFINITY;
	double high = -INFINITY;

	for (size_t at = 0; at < channel->count; at++)
		if (isfinite(channel->exact[at]))
		{
			low = Min(low, channel->exact[at]);
			high = Max(high, channel->exact[at]);
		}
	channel->level = Min(Max(0, low), high);
	channel->factor = ldexp(1, -Min(Max(ilogb(high - low), DBL_MIN_EXP), 0));
	for (size_t at = 0; at < channel->count; at++)
		channel->values[at] = (float) ((channel->exact[at] - channel->level) * channel->factor);
}

Rounding
keep_shape(const double *exact, float *values, size_t count, Normalization normalization)
{
	Channel channel = {exact, values, count, 0, 1};

	if (!has_lost_range(&channel) && !has_lost_steps(&channel))
		return (Rounding){0};
	if (normalization == NORMALIZATION_NONE)
		return (Rounding){.is_lossy = true};
	take_level_off(&channel);

	/* Now the range is kept, and the z-scores of a whole series could hold no finer steps. */
	return (Rounding){true, normalization != NORMALIZATION_ZSCORE && has_lost_steps(&channel)};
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
