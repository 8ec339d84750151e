#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "engine/norm/zscore.h"
#include "pg/base/levels.h"
#include "pg/profile/stretches.h"

/* More than any exclusion, so that the windows of different series are always neighbours. */
#define SERIES_SPACING (UINT64CONST(1) << 32)

typedef struct KeptSeries
{
	const Source *source;
	bool is_reference;
	int64 tag;
	const char *key;      /* or NULL */
	double min_deviation; /* in the units of its samples, which may have been scaled */
	float *samples;       /* of its stretches, end to end */
	double *exact;        /* the same before rounding, if they are coarse under 'none' */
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

static void
refuse_above(uint64 count, uint32 limit, const char *things)
{
	if (count > limit)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("the series have more than %u %s in all", limit, things),
		        errdetail("Every window is compared with every other."),
		        errhint("Take fewer series or a shorter period, or resample them."));
}

/* Appends the stretches that can hold a window to the series' samples, which may be the values. */
static void
cut_at_gaps(Stretches *stretches, const float *values, uint32 from, uint32 count,
            KeptSeries *series)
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
		stretches->list[shape->stretch_count++] = (Stretch){from + first, end - first};
		memmove(series->samples + series->sample_count, values + first,
		        (end - first) * sizeof(float));
		series->sample_count += end - first;
		series->stretch_count++;
	}
}

/* For a series whose windows need different levels. Returns false if these do not. */
static bool
cut_at_levels(Stretches *stretches, const Series *series, KeptSeries *kept)
{
	uint32 width = stretches->job.shape.length;
	ExactSeries exact = exact_series(series);
	LevelPlan plan = plan_levels(&exact, width);
	size_t capacity = series->size;

	for (size_t group = 0; plan.is_needed && group < plan.count; group++)
	{
		uint32 from = (uint32) plan.starts[group];
		uint32 count = (uint32) plan.starts[group + 1] - from + plan.width - 1;
		float *values = allocate_array(count, sizeof(float));

		round_stretch_from(&exact, from, count, &plan.levels[group], values);
		kept->samples = host_reserve(&current_host, kept->samples, &capacity,
		                             kept->sample_count + count, sizeof(float));
		cut_at_gaps(stretches, values, from, count, kept);
		pfree(values);
	}
	return plan.is_needed;
}

static double *
keep_exact(Stretches *stretches, const Series *series, const KeptSeries *kept)
{
	const double *exact = exact_values(series, false);
	double *all = host_allocate(&stretches->memory.host, kept->sample_count, sizeof(double));

	for (uint32 at = 0, done = 0; at < kept->stretch_count; at++)
	{
		const Stretch *stretch = &stretches->list[kept->first_stretch + at];

		memcpy(all + done, exact + stretch->element, stretch->length * sizeof(double));
		done += stretch->length;
	}
	return all;
}

static void
keep_series(Stretches *stretches, KeptSeries series, NullableDatum key)
{
	Host *host = &stretches->memory.host;
	const float *values = series.samples;

	series.samples = host_allocate(host, series.sample_count, sizeof(float));
	memcpy(series.samples, values, series.sample_count * sizeof(float));
	if (!key.isnull)
		series.key = MemoryContextStrdup(stretches->memory.context,
		                                 key_to_text(series.source->key_type, key));
	stretches->series = host_reserve(host, stretches->series, &stretches->series_capacity,
	                                 stretches->series_count + 1, sizeof(KeptSeries));
	stretches->series[stretches->series_count++] = series;
	stretches->has_reference_window |= series.is_reference;
}

static bool
check_one_channel(const Series *series, Problem *problem)
{
	return series->channels == 1 ||
	       complain(problem, ERRCODE_FEATURE_NOT_SUPPORTED,
	                psprintf("has %u channels, but profiles, motifs and discords take only one",
	                         series->channels),
	                "Choose one with a slice, such as samples[1:1], or with value_column.");
}

void
stretches_add(Stretches *stretches, Piece *piece, const char *subject)
{
	Options options = {.normalization = stretches->job.shape.normalization};
	KeptSeries kept = {stretches->source, stretches->is_reference, piece->key.tag,
	                   .first_stretch = stretches->job.shape.stretch_count};
	Series *series = &piece->series;
	Problem problem;
	bool is_raw = options.normalization == NORMALIZATION_NONE;
	float magnitude;

	if (!piece_open(piece, &problem) || !check_one_channel(series, &problem))
		report_problem(ERROR, subject, &problem);
	kept.samples = allocate_array(series->size, sizeof(float));
	if (!series_read(series, &options, kept.samples, &problem))
		report_problem(ERROR, subject, &problem);
	stretches->statistics.losses.lossy += series->rounding.is_lossy;
	if (piece->recording != NULL)
		stretches->statistics.losses.overlapping += piece->recording->left_out;
	stretches->statistics.rows++;
	stretches->statistics.samples += series->size;

	kept.min_deviation = stretches->min_deviation;
	if (is_raw || !series->rounding.is_coarse || !cut_at_levels(stretches, series, &kept))
	{
		cut_at_gaps(stretches, kept.samples, 0, series->size, &kept);
		kept.min_deviation = ldexp(kept.min_deviation, series->rounding.exponent);
	}
	if (is_raw && series->rounding.is_coarse)
		kept.exact = keep_exact(stretches, series, &kept);
	piece_close(piece);
	magnitude = greatest_magnitude(kept.samples, kept.sample_count);
	if (is_raw && magnitude > MAX_MAGNITUDE)
		report_problem(
			ERROR, subject,
			problem_of_magnitude("Scale the values down, or use normalization => 'window'."));
	stretches->magnitude = Max(stretches->magnitude, magnitude);
	stretches->has_underflow |= series->has_underflow;
	if (kept.stretch_count > 0)
		keep_series(stretches, kept, piece->key.value);
	else
		stretches->windowless_series++;
	pfree(kept.samples);
}

static void
add_visited(void *argument, Piece *piece)
{
	Stretches *stretches = argument;
	const char *noun = stretches->is_reference ? "reference series" : "series";

	if (!piece_is_null(piece))
		stretches_add(stretches, piece,
		              key_describe(noun, stretches->source->key_type, piece->key.value));
}

void
stretches_read(Stretches *stretches, const Source *source, bool is_reference)
{
	stretches->source = source;
	stretches->is_reference = is_reference;
	source_read(source, (Purpose){stretches->job.shape.normalization, 1}, add_visited, stretches);
}

/* Series of one key go by their content, so that no result depends on the order of the rows. */
static int
compare_series(const void *first, const void *second, void *argument)
{
	const Stretch *list = argument;
	const KeptSeries *a = first;
	const KeptSeries *b = second;
	int order = a->is_reference - b->is_reference;

	if (order == 0)
		order = key_compare(a->key, b->key);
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

/* For an element that is so far into the stretch. */
static Location
place_in(const Stretch *stretch, uint32 offset)
{
	return source_locate(stretch->series->source, stretch->series->tag, stretch->element + offset);
}

/* In a table, a gap's elements do not tell how many positions it takes. */
static uint64
positions_between(const Stretch *earlier, const Stretch *later)
{
	int64 positions;

	if (earlier->series != later->series)
		return SERIES_SPACING;
	if (later->element < earlier->element + earlier->length)
		return later->element - earlier->element;
	positions = place_in(later, 0).position - place_in(earlier, 0).position;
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

		if (series->is_reference && shape->reference_start == 0)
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

static void
take_level_off(Stretches *stretches)
{
	RoundedSeries *all = allocate_array(stretches->series_count, sizeof(RoundedSeries));
	double level;

	for (size_t at = 0; at < stretches->series_count; at++)
	{
		const KeptSeries *series = &stretches->series[at];

		all[at] = (RoundedSeries){series->samples, series->exact, series->sample_count};
	}
	if (share_levels(all, stretches->series_count, 1, &level))
		stretches->statistics.losses.lossy = 0;
	pfree(all);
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
	take_level_off(stretches);
	qsort_interruptible(stretches->series, count, sizeof(KeptSeries), compare_series,
	                    stretches->list);
	if (stretches->series[0].is_reference || stretches->has_reference_window != has_reference)
		return false;
	lay_out(stretches);
	Assert(profile_job_is_valid(&stretches->job));
	return true;
}

Location
stretches_locate(const Stretches *stretches, uint32 window, const char **key)
{
	const ProfileStretch *laid = stretch_at(&stretches->job, window);
	const Stretch *stretch = &stretches->list[laid - stretches->job.stretches];

	*key = stretch->series->key;
	return place_in(stretch, window - laid->start);
}
