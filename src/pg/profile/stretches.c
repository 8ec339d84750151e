#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "engine/norm/zscore.h"
#include "pg/profile/stretches.h"

/* More than any exclusion, so that the windows of different series are always neighbours. */
#define SERIES_SPACING (UINT64CONST(1) << 32)

typedef struct KeptSeries
{
	SeriesOrigin origin;
	double min_deviation; /* in the units of its samples, which may have been scaled */
	float *samples;       /* of its stretches, end to end */
	uint32 sample_count;
	uint32 first_stretch;
	uint32 stretch_count;
} KeptSeries;

typedef struct Stretch
{
	uint32 element; /* the first, in its series */
	uint32 length;
	const KeptSeries *series; /* from stretches_finish on */
} Stretch;

Stretches
stretches_create(ProfileShape shape, double min_deviation)
{
	return (Stretches){backend_host(CurrentMemoryContext), {shape}, min_deviation, {.readers = 1}};
}

static void
refuse_above(uint64 count, uint32 limit, const char *things)
{
	if (count > limit)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("the series have more than %u %s in all", limit, things),
		        errdetail("Every window is compared with every other."),
		        errhint("Take fewer series or a shorter period, or resample them."));
}

/* Moves the stretches that can hold a window to the front of the values. */
static void
cut_at_gaps(Stretches *stretches, float *values, uint32 count, KeptSeries *series)
{
	ProfileShape *shape = &stretches->job.shape;

	for (uint32 first = 0, end; first < count; first = end + 1)
	{
		CHECK_FOR_INTERRUPTS();
		for (end = first; end < count && is_sample(values[end]);)
			end++;
		if (end - first < shape->length)
			continue;
		shape->sample_count += end - first;
		refuse_above(shape->sample_count, MAX_PROFILE_SAMPLES, "samples");
		refuse_above(shape->stretch_count + 1, MAX_PROFILE_STRETCHES, "stretches without a gap");
		stretches->list =
			host_reserve(&stretches->memory.host, stretches->list, &stretches->capacity,
		                 shape->stretch_count + 1, sizeof(Stretch));
		stretches->list[shape->stretch_count++] = (Stretch){first, end - first};
		memmove(values + series->sample_count, values + first, (end - first) * sizeof(float));
		series->sample_count += end - first;
		series->stretch_count++;
	}
}

static void
keep_series(Stretches *stretches, KeptSeries series, const float *values)
{
	Host *host = &stretches->memory.host;

	series.samples = host_allocate(host, series.sample_count, sizeof(float));
	memcpy(series.samples, values, series.sample_count * sizeof(float));
	if (series.origin.key != NULL)
		series.origin.key = MemoryContextStrdup(stretches->memory.context, series.origin.key);
	stretches->series = host_reserve(host, stretches->series, &stretches->series_capacity,
	                                 stretches->series_count + 1, sizeof(KeptSeries));
	stretches->series[stretches->series_count++] = series;
	stretches->has_reference_window |= series.origin.is_reference;
}

static bool
check_one_channel(const Series *series, Problem *problem)
{
	return series->channels == 1 ||
	       complain(problem, ERRCODE_FEATURE_NOT_SUPPORTED,
	                psprintf("has %u channels, but profiles, motifs and discords take only one",
	                         series->channels),
	                "Choose one with a slice, such as samples[1:1].");
}

void
stretches_add(Stretches *stretches, SeriesOrigin origin, Datum array, Rounding rounding,
              const char *subject)
{
	Options options = {.normalization = stretches->job.shape.normalization};
	KeptSeries kept = {origin, .first_stretch = stretches->job.shape.stretch_count};
	Series series;
	Problem problem;
	float *values;
	float magnitude;

	if (!series_open(array, &series, &problem) || !check_one_channel(&series, &problem))
		report_problem(ERROR, subject, &problem);
	values = allocate_array(series.size, sizeof(float));
	if (!series_read(&series, &options, values, &problem))
		report_problem(ERROR, subject, &problem);
	series_close(&series, array);
	if (origin.table == NULL)
		rounding = series.rounding;
	losses_count_rounding(&stretches->statistics.losses, rounding);
	stretches->statistics.rows++;
	stretches->statistics.samples += series.size;

	cut_at_gaps(stretches, values, series.size, &kept);
	magnitude = greatest_magnitude(values, kept.sample_count);
	if (options.normalization == NORMALIZATION_NONE && magnitude > MAX_MAGNITUDE)
	{
		problem = problem_of_magnitude();
		problem.hint = "Scale the values down, or use normalization => 'window'.";
		report_problem(ERROR, subject, &problem);
	}
	stretches->magnitude = Max(stretches->magnitude, magnitude);
	stretches->has_underflow |= series.has_underflow;
	kept.min_deviation = ldexp(stretches->min_deviation, rounding.exponent);
	if (kept.stretch_count > 0)
		keep_series(stretches, kept, values);
	else
		stretches->windowless_series++;
	pfree(values);
}

/* Series of one key go by their content, so that no result depends on the order of the rows. */
static int
compare_series(const void *first, const void *second, void *argument)
{
	const Stretch *list = argument;
	const KeptSeries *a = first;
	const KeptSeries *b = second;
	int order = a->origin.is_reference - b->origin.is_reference;

	if (order == 0)
		order = key_compare(a->origin.key, b->origin.key);
	if (order == 0)
		order = (int) a->sample_count - (int) b->sample_count;
	if (order == 0)
		order = memcmp(a->samples, b->samples, a->sample_count * sizeof(float));
	if (order == 0)
		order = (int) a->stretch_count - (int) b->stretch_count;
	return order != 0 ? order
	                  : memcmp(list + a->first_stretch, list + b->first_stretch,
	                           a->stretch_count * sizeof(Stretch));
}

static Place
place_of(const SeriesOrigin *origin, uint32 element)
{
	if (origin->table == NULL)
		return (Place){element + 1};
	return sample_table_locate(origin->table, origin->tag, element);
}

/* In a table, a gap's elements do not tell how many positions it takes. */
static uint64
positions_between(const Stretch *earlier, const Stretch *later)
{
	const SeriesOrigin *origin = &later->series->origin;
	int64 positions;

	if (earlier->series != later->series)
		return SERIES_SPACING;
	positions =
		place_of(origin, later->element).position - place_of(origin, earlier->element).position;
	return Min(Max(positions, (int64) earlier->length), (int64) SERIES_SPACING);
}

static void
lay_out(Stretches *stretches)
{
	ProfileShape *shape = &stretches->job.shape;
	ProfileStretch *laid = allocate_array(shape->stretch_count, sizeof(ProfileStretch));
	Stretch *list = allocate_array(shape->stretch_count, sizeof(Stretch));
	float *samples = allocate_array(shape->sample_count, sizeof(float));
	uint32 count = 0;
	uint32 start = 0;
	uint64 place = 0;

	for (size_t number = 0; number < stretches->series_count; number++)
	{
		const KeptSeries *series = &stretches->series[number];

		if (series->origin.is_reference && shape->reference_start == 0)
			shape->reference_start = start;
		memcpy(samples + start, series->samples, series->sample_count * sizeof(float));
		pfree(series->samples);
		for (uint32 at = 0; at < series->stretch_count; at++, count++)
		{
			CHECK_FOR_INTERRUPTS();
			list[count] = stretches->list[series->first_stretch + at];
			list[count].series = series;
			if (count > 0)
				place += positions_between(&list[count - 1], &list[count]);
			laid[count] = (ProfileStretch){place, series->min_deviation, start, list[count].length};
			start += list[count].length;
		}
	}
	pfree(stretches->list);
	stretches->list = list;
	stretches->job.stretches = laid;
	stretches->job.samples = samples;
}

bool
stretches_finish(Stretches *stretches, bool has_reference)
{
	size_t count = stretches->series_count;
	Problem problem;

	if (count == 0)
		return false;
	if (stretches->job.shape.normalization == NORMALIZATION_NONE &&
	    !check_magnitude(stretches->magnitude, stretches->has_underflow, &problem))
	{
		problem.hint = "Scale the values up, or use normalization => 'window'.";
		report_problem(ERROR, "the data", &problem);
	}
	qsort_interruptible(stretches->series, count, sizeof(KeptSeries), compare_series,
	                    stretches->list);
	if (stretches->series[0].origin.is_reference ||
	    stretches->has_reference_window != has_reference)
		return false;
	lay_out(stretches);
	Assert(profile_job_is_valid(&stretches->job));
	return true;
}

Place
stretches_locate(const Stretches *stretches, uint32 window, const char **key)
{
	const ProfileStretch *laid = stretch_at(&stretches->job, window);
	const Stretch *stretch = &stretches->list[laid - stretches->job.stretches];

	*key = stretch->series->origin.key;
	return place_of(&stretch->series->origin, stretch->element + (window - laid->start));
}
