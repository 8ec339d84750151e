#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "pg/time/outages.h"

/* Some positive steps of a series. */
typedef struct Steps
{
	int count;
	double greatest;
	double second;
} Steps;

/* To the sample from the one before. It is infinite if the times differ and one is not finite. */
static double
step_to(const Clock *clock, const Sample *sample)
{
	double step;

	if (sample[-1].time.order == sample->time.order &&
	    clock_break_tie(clock, sample[-1].time, sample->time) == 0)
		return 0;
	step = clock_step(clock, sample[-1].time, sample->time);
	return isnan(step) ? INFINITY : step;
}

static void
add_step(Steps *steps, double step)
{
	CHECK_FOR_INTERRUPTS();
	steps->count += step > 0;
	steps->second = Max(steps->second, Min(step, steps->greatest));
	steps->greatest = Max(steps->greatest, step);
}

static Steps
steps_that_judge(const Clock *clock, const SampleGroup *group, size_t sample)
{
	Steps steps = {0};

	for (size_t at = sample - 1; at > 0 && steps.count < OUTAGE_STEPS; at--)
		add_step(&steps, step_to(clock, &group->samples[at]));
	for (size_t at = sample; at < group->count && steps.count < OUTAGE_STEPS; at++)
		add_step(&steps, step_to(clock, &group->samples[at]));
	return steps;
}

/*
 * Settles nearly every step at once: the second greatest of the 15 is at least the lesser of the
 * last two. The slack allows for the rounding of numeric times, whose exact values are in a file.
 */
static inline bool
is_surely_usual(bool is_whole, const Sample *sample)
{
	double times[4];
	double slack;

	if (is_whole)
	{
		uint64 last = (uint64) sample[-1].time.order - (uint64) sample[-2].time.order;
		uint64 before = (uint64) sample[-2].time.order - (uint64) sample[-3].time.order;

		return ((uint64) sample->time.order - (uint64) sample[-1].time.order) / OUTAGE_FACTOR <
		       Min(last, before);
	}
	for (int at = 0; at < 4; at++)
		times[at] = float_of_order(sample[at - 3].time.order);
	slack = 2 * DBL_EPSILON * (fabs(times[0]) + fabs(times[3]));
	return times[3] - times[2] + slack <
	       OUTAGE_FACTOR * (Min(times[2] - times[1], times[1] - times[0]) - slack);
}

size_t
skip_usual_steps(const Clock *clock, const SampleGroup *group, size_t sample)
{
	bool is_whole = has_whole_times(clock);

	while (sample >= 3 && sample < group->count &&
	       is_surely_usual(is_whole, &group->samples[sample]))
		sample++;
	return sample;
}

/* The same for irregular numeric times, whose exact steps are slow to read: it looks further back.
 */
static bool
is_roughly_usual(const SampleGroup *group, size_t sample)
{
	double time = float_of_order(group->samples[sample - 1].time.order);
	double later = float_of_order(group->samples[sample].time.order);
	double step = later - time;
	int long_enough = 0;

	for (size_t at = sample - 1; at > 0 && sample - at <= OUTAGE_STEPS; at--)
	{
		double earlier = float_of_order(group->samples[at - 1].time.order);
		double slack = 4 * DBL_EPSILON * (fabs(earlier) + fabs(later));

		long_enough += step + slack < OUTAGE_FACTOR * (time - earlier - slack);
		time = earlier;
	}
	return long_enough >= 2;
}

bool
follows_outage(const Clock *clock, const SampleGroup *group, size_t sample)
{
	/* Decimal steps are rounded, and one of exactly 10 times another must stay no outage. */
	double margin = clock->base_type == NUMERICOID ? 1 + 4 * DBL_EPSILON : 1;
	double step;
	Steps steps;

	if (sample >= 3 && is_surely_usual(has_whole_times(clock), &group->samples[sample]))
		return false;
	if (clock->base_type == NUMERICOID && is_roughly_usual(group, sample))
		return false;
	step = step_to(clock, &group->samples[sample]);
	if (step == 0)
		return false;
	steps = steps_that_judge(clock, group, sample);
	return steps.count > 1 && step > OUTAGE_FACTOR * steps.second * margin;
}

size_t
find_doubtful_outage(const Clock *clock, const SampleGroup *group)
{
	if (steps_that_judge(clock, group, 1).count == OUTAGE_STEPS)
		return 0;
	for (size_t at = 1; at < group->count; at++)
	{
		CHECK_FOR_INTERRUPTS();
		if (follows_outage(clock, group, at))
			return at;
	}
	return 0;
}
