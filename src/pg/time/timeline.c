#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/float.h"

#include "pg/time/outages.h"
#include "pg/time/runs.h"
#include "pg/time/timeline.h"

Timeline *
timeline_create(Oid type, const Arguments *arguments)
{
	Timeline *timeline = palloc0(sizeof(Timeline));

	timeline->clock = clock_create(type, text_argument(arguments, ARGUMENT_MAX_GAP));
	timeline->grid = grid_create(&timeline->clock, arguments);
	timeline->marks = spool_create(memory_for_rows() / 4);
	timeline->memory = backend_host(CurrentMemoryContext);
	return timeline;
}

void
timeline_close(const Timeline *timeline)
{
	spool_close(timeline->marks);
	if (timeline->clock.numerics != NULL)
		BufFileClose(timeline->clock.numerics);
}

bool
timeline_place(Timeline *timeline, Datum value, Time *time, Problem *problem)
{
	if (timeline->grid != NULL)
		return grid_place(timeline->grid, value, time, problem);
	*time = clock_read(&timeline->clock, value);
	return true;
}

char *
timeline_print(const Timeline *timeline, Time time, int64 steps)
{
	return timeline->grid != NULL ? grid_print(timeline->grid, time, steps, true)
	                              : clock_print(&timeline->clock, time.original);
}

bool
timeline_parse(Timeline *timeline, Argument argument, const char *text, Time *time,
               Problem *problem)
{
	if (timeline->grid != NULL && !has_whole_times(&timeline->clock))
		return grid_place_decimal(timeline->grid, parse_argument(argument, NUMERICOID, text), time,
		                          problem);
	return timeline_place(timeline, parse_argument(argument, timeline->clock.base_type, text), time,
	                      problem);
}

int
timeline_compare(const Timeline *timeline, Time a, Time b)
{
	if (a.order != b.order)
		return a.order < b.order ? -1 : 1;
	if (timeline->grid == NULL || grid_is_far(timeline->grid, a))
		return clock_break_tie(&timeline->clock, a, b);
	return 0;
}

/* Sorting may have left the rows' values far apart, so each row is visited once. */
static pg_attribute_always_inline void
fill_from_rows(SampleGroup group, uint32 channels, LaidSeries series)
{
	CHECK_FOR_INTERRUPTS();
	for (size_t at = 0, next = 0; at < group.count; at++)
	{
		const Sample *sample = &group.samples[at];
		const double *row = channels == 1 ? &sample->value : group.values + sample->first;
		size_t element = series.elements[at];

		for (size_t channel = 0; channel < channels; channel++)
		{
			double *values = series.values + channel * series.length;

			if (unlikely(element > next))
				values[next] = NAN;
			values[element] = row[channel];
		}
		next = element + 1;
	}
}

/* NaN if the channel has no reading among them. The sort has fixed the order of the sum. */
static double
average_channel(const SampleGroup *group, size_t first, size_t end, uint32 channel)
{
	double sum = -0.0;
	size_t count = 0;

	for (size_t at = first; at < end; at++)
	{
		double value = sample_values(group, &group->samples[at])[channel];

		sum += isfinite(value) ? value : -0.0;
		count += isfinite(value);
	}
	return count > 0 ? sum / (double) count : NAN;
}

/* Leaves one sample for each point. */
static void
average_points(const Timeline *timeline, SampleGroup *group)
{
	Sample *samples = group->samples;
	size_t points = 0;

	for (size_t first = 0, end; first < group->count; first = end)
	{
		CHECK_FOR_INTERRUPTS();
		for (end = first + 1;
		     end < group->count && samples[end].time.order == samples[first].time.order &&
		     timeline_compare(timeline, samples[first].time, samples[end].time) == 0;
		     end++)
			CHECK_FOR_INTERRUPTS();
		for (uint32 channel = 0; channel < group->channels; channel++)
			sample_values(group, &samples[first])[channel] =
				average_channel(group, first, end, channel);
		samples[points++] = samples[first];
	}
	group->count = points;
}

/* The way to a sample from the one before it. */
typedef struct Stride
{
	uint64 steps; /* of the grid */
	bool is_gap;
	uint64 elements; /* the sample's own included */
} Stride;

static Stride
row_stride(bool is_gap)
{
	return (Stride){0, is_gap, 1 + is_gap};
}

static Stride
stride_to(const Timeline *timeline, const Sample *sample)
{
	uint64 steps;

	if (timeline->grid == NULL)
		return row_stride(clock_has_gap(&timeline->clock, sample[-1].time, sample->time));
	steps = grid_steps_between(timeline->grid, sample[-1].time, sample->time);
	if (!grid_has_gap(timeline->grid, sample[-1].time, sample->time, steps))
		return (Stride){steps, false, steps};
	return (Stride){steps, true, Min(steps, timeline->longest_gap + UINT64CONST(1))};
}

static void
survey_stride(Timeline *timeline, const Sample *sample, Stride stride)
{
	if (!stride.is_gap)
		timeline->has_short_step = timeline_compare(timeline, sample[-1].time, sample->time) != 0;
	else if (timeline->gap_count < SURVEYED_GAPS)
	{
		double gap = timeline->grid != NULL
		                 ? grid_duration(timeline->grid, stride.steps)
		                 : clock_step(&timeline->clock, sample[-1].time, sample->time);

		if (isfinite(gap))
			timeline->gaps[timeline->gap_count++] = gap;
	}
}

static int
compare_gaps(const void *a, const void *b)
{
	return float8_cmp_internal(*(const double *) a, *(const double *) b);
}

void
advise_on_max_gap(Timeline *timeline)
{
	if (timeline->has_short_step || timeline->gap_count == 0)
		return;
	qsort(timeline->gaps, timeline->gap_count, sizeof(double), compare_gaps);
	ereport(
		NOTICE,
		errmsg("max_gap is shorter than every step in time, so no match can span two times"),
		errdetail(
			"The usual step is %s.",
			clock_print_step(&timeline->clock, timeline->gaps[(timeline->gap_count - 1) / 2])),
		timeline->grid != NULL
			? errhint(
				  "Pass the usual step as step, or pass a longer max_gap. By default, it is 10 times step.")
			: errhint("Pass a max_gap that is longer than the usual step, or leave it out."));
}

static _Noreturn void
refuse_long_grid(const Timeline *timeline, const SampleGroup *group)
{
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
	        errmsg("%s would have more than %d points on the grid",
	               key_describe("series", group->key_type, group->key),
	               (int) (MaxArraySize / group->channels)),
	        errhint("Pass a longer step, a shorter max_gap%s, or since and until.",
	                timeline->longest_gap > 1 ? " or width" : ""));
}

/* The first sample from this one on that may not be the very next element. */
static size_t
skip_single_strides(const Timeline *timeline, const SampleGroup *group, size_t at)
{
	const Sample *samples = group->samples;

	if (!timeline->has_short_step)
		return at;
	if (has_default_gap(timeline) && at >= 3 &&
	    group->greatest_step / OUTAGE_FACTOR < group->least_step)
		return group->count;
	if (has_default_gap(timeline))
		return skip_usual_steps(&timeline->clock, group, at);
	if (!has_whole_times(&timeline->clock))
		return at;

	/* Half of a max_gap in days or months is shorter than any that the calendar can give. */
	for (uint64 longest = timeline->grid != NULL ? 1 : timeline->clock.whole_max_gap / 2;
	     at < group->count &&
	     (uint64) samples[at].time.order - samples[at - 1].time.order <= longest;)
		at++;
	return at;
}

/* Finds each sample's element, before a series that is too long takes memory. */
static void
measure(Timeline *timeline, const SampleGroup *group, uint32 *elements)
{
	size_t most = MaxArraySize / group->channels;

	elements[0] = 0;
	for (size_t at = 1; at < group->count; at++)
	{
		size_t end = Min(skip_single_strides(timeline, group, at), group->count - 1);
		Stride stride;

		for (uint32 element = elements[at - 1]; at < end; at++)
			elements[at] = ++element;
		stride = has_default_gap(timeline) ? row_stride(follows_outage(&timeline->clock, group, at))
		                                   : stride_to(timeline, &group->samples[at]);
		CHECK_FOR_INTERRUPTS();
		if (timeline->grid != NULL && stride.elements >= most - Min(elements[at - 1], most))
			refuse_long_grid(timeline, group);
		elements[at] = elements[at - 1] + stride.elements;
		if (!timeline->has_short_step)
			survey_stride(timeline, &group->samples[at], stride);
	}
}

/* The elements between two points, which are the channel's nearest with readings. */
static void
fill_between(const Grid *grid, Time earlier, Time later, uint32 elements, double *values)
{
	uint64 steps = grid_steps_between(grid, earlier, later);
	bool is_gap = steps != elements || grid_has_gap(grid, earlier, later, steps);
	double rise = is_gap ? NAN : values[elements] - values[0];

	for (uint32 step = 1; step < elements; step++)
	{
		CHECK_FOR_INTERRUPTS();
		values[step] = values[0] + rise * (double) step / (double) steps;
	}
}

static void
fill_from_points(const Grid *grid, const SampleGroup *group, uint32 channel,
                 const LaidSeries *series)
{
	double *values = series->values + (size_t) channel * series->length;
	const Sample *last = NULL;
	uint32 filled = 0;

	CHECK_FOR_INTERRUPTS();
	for (size_t at = 0; at < group->count; at++)
	{
		const Sample *point = &group->samples[at];
		uint32 element = series->elements[at];

		values[element] = sample_values(group, point)[channel];
		if (isnan(values[element]))
			continue;
		while (last == NULL && filled < element)
			values[filled++] = NAN;
		if (filled < element)
			fill_between(grid, last->time, point->time, element - filled + 1, values + filled - 1);
		last = point;
		filled = element + 1;
	}
	while (filled < series->length)
		values[filled++] = NAN;
}

LaidSeries
timeline_lay_out(Timeline *timeline, SampleGroup *group)
{
	LaidSeries series = {.channels = group->channels};

	if (group->laid != NULL)
		return *group->laid;
	if (group->least_step == 0)
		timeline_sort(timeline, group);
	if (timeline->grid != NULL)
	{
		grid_check_days(timeline->grid, group);
		average_points(timeline, group);
	}
	series.elements = allocate_array(group->count, sizeof(uint32));
	measure(timeline, group, series.elements);
	series.length = series.elements[group->count - 1] + 1;
	series.values = allocate_array((size_t) series.channels * series.length, sizeof(double));
	if (timeline->grid != NULL)
		for (uint32 channel = 0; channel < series.channels; channel++)
			fill_from_points(timeline->grid, group, channel, &series);
	else if (series.channels == 1 && series.length == group->count)
		for (uint32 at = 0; at < series.length; at++)
			series.values[at] = group->samples[at].value;
	else if (series.channels == 1)
		fill_from_rows(*group, 1, series);
	else
		fill_from_rows(*group, series.channels, series);
	series.tag = timeline_mark(timeline, group, series.elements);
	return series;
}
