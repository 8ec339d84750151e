#include "postgres.h"

#include <float.h>
#include <math.h>

#include "miscadmin.h"
#include "utils/float.h"

#include "cpu/norm/normalize.h"
#include "pg/base/backend_host.h"
#include "pg/base/levels.h"

/* A level may be so many times a window's range away from it. Rounding then costs 1e-5 of that. */
#define LEVEL_REACH 128

/* Below this, a window is flat to a float at any level. */
#define LEAST_RANGE 1e-30

/* A narrow window's values are within about 1e-4 of each other, so any may stand for its least. */
#define WIDE_MARGIN 0.999

/* The windows that are measured at once, and the most in a group, unless they are wider. */
#define BLOCK_WINDOWS 4096
#define GROUP_WINDOWS (1 << 18)

ExactSeries
exact_series(const Series *series)
{
	return (ExactSeries){series->channels, series->length, exact_values(series, false)};
}

static double *
read_stretch(const ExactSeries *series, uint64 from, uint32 length)
{
	double *values = allocate_array((size_t) series->channels * length, sizeof(double));

	if (series->values == NULL)
		series->read(series->argument, from, length, values);
	for (size_t channel = 0; series->values != NULL && channel < series->channels; channel++)
		memcpy(values + channel * length, series->values + channel * series->length + from,
		       length * sizeof(double));
	return values;
}

void
round_stretch_from(const ExactSeries *series, uint64 from, uint32 length, const double *levels,
                   float *values)
{
	for (uint32 done = 0; done < length; done += BLOCK_WINDOWS)
	{
		uint32 count = Min(length - done, BLOCK_WINDOWS);
		double *exact = read_stretch(series, from + done, count);

		CHECK_FOR_INTERRUPTS();
		for (size_t channel = 0; channel < series->channels; channel++)
			round_from_level(exact + channel * count, values + channel * length + done, count,
			                 levels[channel], 1);
		pfree(exact);
	}
}

static ValueSpan
channel_span(const ExactSeries *series, size_t channel)
{
	return span_of(series->values + channel * series->length, series->length);
}

bool
find_levels(const ExactSeries *series, double *levels)
{
	bool has_any = false;

	for (size_t channel = 0; channel < series->channels; channel++)
	{
		levels[channel] = span_level(channel_span(series, channel));
		has_any |= levels[channel] != 0;
	}
	return has_any;
}

static Rounding
channel_rounding(const ExactSeries *series, size_t channel, double level)
{
	const double *exact = series->values + channel * series->length;

	return judge_rounding(
		&(ExactChannel){series->length, exact, 0, series->length, NULL, level, 1});
}

Rounding
rounding_from(const ExactSeries *series, const double *levels)
{
	Rounding rounding = {0};

	for (size_t channel = 0; channel < series->channels; channel++)
		rounding = add_rounding(
			rounding, channel_rounding(series, channel, levels != NULL ? levels[channel] : 0));
	return rounding;
}

bool
has_narrow_channel(const ExactSeries *series)
{
	for (size_t channel = 0; channel < series->channels; channel++)
	{
		ValueSpan span = channel_span(series, channel);

		if (span_level(span) != 0 && !is_wide(span.high - span.low, span.low))
			return true;
	}
	return false;
}

bool
round_pair(const ExactSeries pair[2], float *values[2])
{
	double levels[MAX_CHANNELS];
	bool is_lossy = false;

	for (size_t channel = 0; channel < pair->channels; channel++)
	{
		ValueSpan a = channel_span(&pair[0], channel);
		ValueSpan b = channel_span(&pair[1], channel);
		ValueSpan both = {Min(a.low, b.low), Max(a.high, b.high)};
		double apart = Max(a.low, b.low) - Min(a.high, b.high);

		levels[channel] = span_level(both);
		if (!is_wide(apart, Max(fabs(both.low), fabs(both.high)) - fabs(levels[channel])))
			is_lossy |= channel_rounding(&pair[0], channel, levels[channel]).is_lossy ||
			            channel_rounding(&pair[1], channel, levels[channel]).is_lossy;
	}
	for (int at = 0; at < 2; at++)
		round_stretch_from(&pair[at], 0, (uint32) pair[at].length, levels, values[at]);
	return is_lossy;
}

static int
compare_doubles(const void *a, const void *b, void *unused)
{
	return float8_cmp_internal(*(const double *) a, *(const double *) b);
}

/* Unlike an end of the range, it is not moved by a sensor's drop-outs. */
static double
median_of(const double *values, size_t count)
{
	double *sorted = memcpy(allocate_array(count, sizeof(double)), values, count * sizeof(double));

	qsort_interruptible(sorted, count, sizeof(double), compare_doubles, NULL);
	return sorted[count / 2];
}

static ExactSeries
exact_of_rounded(const RoundedSeries *series, uint32 channels)
{
	size_t size = (size_t) channels * series->length;
	double *values = allocate_array(size, sizeof(double));

	for (size_t at = 0; at < size; at++)
		values[at] = series->exact != NULL ? series->exact[at] : series->values[at];
	return (ExactSeries){channels, series->length, values};
}

/* Each channel takes the least median of those series in which it needs a level. */
static bool
choose_shared_levels(const RoundedSeries *all, size_t count, uint32 channels, double *levels)
{
	bool has_any = false;

	for (size_t channel = 0; channel < channels; channel++)
	{
		double least = INFINITY;

		for (const RoundedSeries *series = all; series < all + count; series++)
			if (series->exact != NULL &&
			    channel_rounding(&(ExactSeries){channels, series->length, series->exact}, channel,
			                     0)
			        .needs_level)
			{
				MemoryContext caller = enter_scratch("gpusdtw median");

				least = fmin(least,
				             median_of(series->exact + channel * series->length, series->length));
				leave_scratch(caller);
			}
		levels[channel] = least < INFINITY ? least : 0;
		has_any |= levels[channel] != 0;
	}
	return has_any;
}

bool
share_levels(const RoundedSeries *all, size_t count, uint32 channels, double *levels)
{
	bool is_shared = choose_shared_levels(all, count, channels, levels);

	for (int is_checked = 0; is_checked < 2; is_checked++)
		for (size_t at = 0; is_shared && at < count; at++)
		{
			ExactSeries exact = exact_of_rounded(&all[at], channels);

			CHECK_FOR_INTERRUPTS();
			if (is_checked)
				round_stretch_from(&exact, 0, all[at].length, levels, all[at].values);
			else
				is_shared = !rounding_from(&exact, levels).is_lossy;
			pfree(unconstify(double *, exact.values));
		}
	return is_shared;
}

/*
 * Writes the span of each window. Cut into tiles of its width, the values give each window as the
 * end of one tile and the beginning of the next. `spans` needs room for one for each value.
 */
static void
measure_windows(const double *values, size_t count, size_t width, ValueSpan *spans)
{
	ValueSpan running = EMPTY_SPAN;

	for (size_t at = count; at-- > 0;)
	{
		if (at % width == width - 1)
			running = EMPTY_SPAN;
		spans[at] = running = span_with(running, values[at]);
	}
	for (size_t at = width; at < count; at++)
	{
		ValueSpan *window = &spans[at + 1 - width];

		running = span_with(at % width == 0 ? EMPTY_SPAN : running, values[at]);
		*window = span_with(span_with(*window, running.low), running.high);
	}
}

/* The levels that suit some windows of a channel, and the least range of those. */
typedef struct Choice
{
	double least;
	double most;
	double range;
} Choice;

#define ANY_LEVEL ((Choice){-INFINITY, INFINITY, INFINITY})

/* Only plain rounding keeps the noise of float64 from becoming a shape. */
static Choice
narrow_choice(Choice choice, ValueSpan window)
{
	double range = window.high - window.low;
	Choice own = {window.low - LEVEL_REACH * range, window.high + LEVEL_REACH * range, range};

	if (!(range >= LEAST_RANGE))
		return choice;
	if (!is_change(window.low, window.high))
		own = (Choice){0, 0, range};
	return (Choice){Max(choice.least, own.least), Min(choice.most, own.most),
	                Min(choice.range, range)};
}

/* A round level leaves whole numbers, and others with few digits, exact. */
static double
chosen_level(Choice choice)
{
	double unit;

	if (choice.least <= 0 && choice.most >= 0)
		return 0;
	unit = ldexp(1, ilogb(LEVEL_REACH * choice.range));
	return rint((choice.least + choice.most) / 2 / unit) * unit;
}

typedef struct Planner
{
	LevelPlan plan;
	uint32 channels;
	size_t start_capacity;
	size_t level_capacity;
	uint64 first; /* the start of the open group */
	Choice choices[MAX_CHANNELS];
} Planner;

static void
close_group(Planner *planner, uint64 end)
{
	LevelPlan *plan = &planner->plan;

	plan->starts = host_reserve(&current_host, plan->starts, &planner->start_capacity,
	                            plan->count + 2, sizeof(uint64));
	plan->levels = host_reserve(&current_host, plan->levels, &planner->level_capacity,
	                            (plan->count + 1) * planner->channels, sizeof(double));
	for (size_t channel = 0; channel < planner->channels; channel++)
	{
		plan->levels[plan->count * planner->channels + channel] =
			chosen_level(planner->choices[channel]);
		planner->choices[channel] = ANY_LEVEL;
	}
	plan->starts[plan->count++] = planner->first;
	plan->starts[plan->count] = planner->first = end;
}

/* The window's spans are `stride` apart. */
static void
plan_window(Planner *planner, uint64 start, const ValueSpan *spans, size_t stride)
{
	bool fits = start - planner->first < Max(GROUP_WINDOWS, planner->plan.width);

	for (size_t channel = 0; fits && channel < planner->channels; channel++)
	{
		Choice choice = narrow_choice(planner->choices[channel], spans[channel * stride]);

		fits = choice.least <= choice.most;
	}
	if (!fits)
		close_group(planner, start);
	for (size_t channel = 0; channel < planner->channels; channel++)
	{
		ValueSpan span = spans[channel * stride];
		double range = span.high - span.low;

		planner->choices[channel] = narrow_choice(planner->choices[channel], span);
		planner->plan.is_needed |=
			range >= LEAST_RANGE && !is_wide(range, span.low) && is_change(span.low, span.high);
	}
}

/* No window that holds these values needs a level, if this is so of two of them. */
static bool
has_wide_range(const double *values, uint32 count)
{
	for (uint32 at = count - 1; at > 0; at--)
		if (is_wide(fabs(values[at] - values[0]) * WIDE_MARGIN, values[0]))
			return true;
	return false;
}

/* Cut into tiles of half a window, a series has a whole tile in every window. */
bool
may_need_levels(const ExactSeries *series, uint32 width)
{
	uint32 tile = (uint32) (Min(width, series->length) + 1) / 2;
	uint32 block = Max(BLOCK_WINDOWS / tile, 1) * tile;
	bool is_wide_so_far = true;

	for (uint64 from = 0; is_wide_so_far && from + tile <= series->length; from += block)
	{
		uint32 length = (uint32) Min(block, (series->length - from) / tile * tile);
		double *values = read_stretch(series, from, length);

		CHECK_FOR_INTERRUPTS();
		for (size_t at = 0; is_wide_so_far && at < (size_t) series->channels * length; at += tile)
			is_wide_so_far = has_wide_range(values + at, tile);
		pfree(values);
	}
	return !is_wide_so_far;
}

LevelPlan
plan_levels(const ExactSeries *series, uint32 width)
{
	Planner planner = {{(uint32) Min(width, series->length)}, series->channels};
	uint64 windows = series->length - planner.plan.width + 1;
	uint32 block = Max(BLOCK_WINDOWS, planner.plan.width);

	for (size_t channel = 0; channel < series->channels; channel++)
		planner.choices[channel] = ANY_LEVEL;
	for (uint64 from = 0; from < windows; from += block)
	{
		uint32 count = (uint32) Min(block, windows - from);
		uint32 length = count + planner.plan.width - 1;
		double *values = read_stretch(series, from, length);
		ValueSpan *spans = allocate_array((size_t) series->channels * length, sizeof(ValueSpan));

		CHECK_FOR_INTERRUPTS();
		for (size_t channel = 0; channel < series->channels; channel++)
			measure_windows(values + channel * length, length, planner.plan.width,
			                spans + channel * length);
		for (uint32 at = 0; at < count; at++)
			plan_window(&planner, from + at, spans + at, length);
		pfree(spans);
		pfree(values);
	}
	close_group(&planner, windows);
	return planner.plan;
}

/* A window scales the sample at its middle. The first and the last also scale those beyond that. */
void
slide_by_plan(const ExactSeries *series, const LevelPlan *plan, uint64 from, uint32 length,
              float *scores)
{
	Options options = {
		.normalization = NORMALIZATION_SLIDING, .channels = series->channels, .width = plan->width};

	for (size_t group = 0; group < plan->count; group++)
	{
		uint64 start = plan->starts[group];
		uint64 next = plan->starts[group + 1];
		uint32 count = (uint32) (next - start) + plan->width - 1;
		uint64 first = Max(group > 0 ? start + plan->width / 2 : 0, from);
		uint64 end =
			Min(group + 1 < plan->count ? next + plan->width / 2 : series->length, from + length);
		float *values;

		if (first >= end)
			continue;
		values = allocate_array((size_t) series->channels * count, sizeof(float));
		round_stretch_from(series, start, count, plan->levels + group * series->channels, values);
		normalize_query(best_kernels(), &current_host, &options, values, count);
		for (size_t channel = 0; channel < series->channels; channel++)
			memcpy(scores + channel * length + (first - from),
			       values + channel * count + (first - start), (end - first) * sizeof(float));
		pfree(values);
	}
}
