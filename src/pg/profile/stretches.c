#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "engine/base/weights.h"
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
	float *samples;       /* of its stretches, end to end, and one channel after another */
	double *exact;        /* the same before rounding, if they are coarse under 'none' */
	bool is_lossy;        /* without a level; false once that has been counted */
	uint32 sample_count;  /* of one channel */
	size_t first_stretch;
	uint32 stretch_count;
} KeptSeries;

typedef struct Stretch
{
	uint32 element; /* the first, in its series */
	uint32 length;
	const KeptSeries *series; /* only in a job's list */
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

/* For one job, or a part of one. */
static void
check_size(const Stretches *stretches, uint64 samples, uint64 stretch_count)
{
	refuse_above(samples * stretches->options.channels, MAX_PROFILE_SAMPLES, "samples");
	refuse_above(stretch_count, MAX_PROFILE_STRETCHES, "stretches without a gap");
}

void
check_window_size(const ProfileShape *shape)
{
	uint32 channels = Max(shape->channels, 1);
	const char *others = channels > 1 ? psprintf(" and %u channels", channels) : "";

	if (shape->length > MAX_WINDOW_SAMPLES / channels)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("with %u channels, length can be at most %u", channels,
		           MAX_WINDOW_SAMPLES / channels),
			errhint(
				"Take fewer channels, or resample the series, so that its windows are shorter."));
	if (band_cells(shape->length, shape->radius) > MAX_BAND_CELLS / channels)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("with a length of %u%s, radius can be at most %u", shape->length, others,
		               (MAX_BAND_CELLS / channels / shape->length - 1) / 2),
		        errhint("Resample the series, so that its windows are shorter."));
}

static bool
takes_part(const Stretches *stretches, uint32 channel)
{
	return stretches->weights.count == 0 || stretches->weights.list[channel] != 0;
}

/* The first series that has any element decides the channels of the call. */
static bool
fit_channels(Stretches *stretches, const Series *series, const char *subject, Problem *problem)
{
	if (stretches->given_channels > 0 || series->length == 0)
		return check_channels(series, stretches->given_channels, stretches->first_subject, problem);
	if (!check_weight_count(&stretches->weights, series->channels, problem))
		return false;

	/* Each channel may have been scaled in its own way, which a tiny deviation could tell. */
	if (series->channels > 1)
		check_min_deviation(stretches->min_deviation);
	stretches->given_channels = series->channels;
	stretches->first_subject = MemoryContextStrdup(stretches->memory.context, subject);
	for (uint32 channel = 0; channel < series->channels; channel++)
		stretches->options.channels += takes_part(stretches, channel);
	check_window_size(&stretches->options);
	return true;
}

/* Copies the channels that take part, of `size` bytes each, to `chosen`, which may be `all`. */
static void *
choose_channels(const Stretches *stretches, const void *all, size_t size, void *chosen)
{
	for (size_t channel = 0, count = 0; channel < stretches->given_channels; channel++)
		if (takes_part(stretches, channel))
			memmove((char *) chosen + size * count++, (const char *) all + size * channel, size);
	return chosen;
}

static ExactSeries
chosen_exact(const Stretches *stretches, const Series *series)
{
	ExactSeries exact = exact_series(series);

	exact.channels = stretches->options.channels;
	if (exact.channels < series->channels)
		exact.values =
			choose_channels(stretches, exact.values, exact.length * sizeof(double),
		                    allocate_array(exact.length * exact.channels, sizeof(double)));
	return exact;
}

/* A series that is being cut. Its samples are one stretch after another, each with its channels. */
typedef struct Cutting
{
	KeptSeries kept;
	float *samples;
	size_t capacity;
} Cutting;

static bool
is_whole_at(const float *values, uint32 channels, size_t length, uint32 at)
{
	for (size_t channel = 0; channel < channels; channel++)
		if (!is_sample(values[channel * length + at]))
			return false;
	return true;
}

/* Appends the stretches that can hold a window, of the `count` elements that start at `from`. */
static void
cut_at_gaps(Stretches *stretches, const float *values, uint32 from, uint32 count, Cutting *cutting)
{
	KeptSeries *series = &cutting->kept;
	uint32 channels = stretches->options.channels;

	for (uint32 first = 0, end; first < count; first = end + 1)
	{
		size_t done = (size_t) series->sample_count * channels;
		uint32 length;

		CHECK_FOR_INTERRUPTS();
		for (end = first; end < count && is_whole_at(values, channels, count, end);)
			end++;
		length = end - first;
		if (length < stretches->options.length)
			continue;
		stretches->list =
			host_reserve(&stretches->memory.host, stretches->list, &stretches->capacity,
		                 stretches->stretch_count + 1, sizeof(Stretch));
		stretches->list[stretches->stretch_count++] = (Stretch){from + first, length};
		stretches->sample_count += length;
		series->sample_count += length;
		series->stretch_count++;
		if (stretches->each_series)
			check_size(stretches, series->sample_count, series->stretch_count);
		else
			check_size(stretches, stretches->sample_count, stretches->stretch_count);

		cutting->samples = host_reserve(&current_host, cutting->samples, &cutting->capacity,
		                                (size_t) series->sample_count * channels, sizeof(float));
		for (size_t channel = 0; channel < channels; channel++)
			memcpy(cutting->samples + done + channel * length, values + channel * count + first,
			       length * sizeof(float));
	}
}

/* For a series whose windows need different levels. Returns false if these do not. */
static bool
cut_at_levels(Stretches *stretches, const Series *series, Cutting *cutting)
{
	ExactSeries exact = chosen_exact(stretches, series);
	LevelPlan plan = plan_levels(&exact, stretches->options.length);

	for (size_t group = 0; plan.is_needed && group < plan.count; group++)
	{
		uint32 from = (uint32) plan.starts[group];
		uint32 count = (uint32) plan.starts[group + 1] - from + plan.width - 1;
		float *values = allocate_array((size_t) count * exact.channels, sizeof(float));

		round_stretch_from(&exact, from, count, plan.levels + group * exact.channels, values);
		cut_at_gaps(stretches, values, from, count, cutting);
		pfree(values);
	}
	return plan.is_needed;
}

/* Also judges its rounding again, since a channel that takes no part has no shape to lose. */
static void
keep_exact(Stretches *stretches, const Series *series, KeptSeries *kept)
{
	ExactSeries exact = chosen_exact(stretches, series);
	const Stretch *list = stretches->list + kept->first_stretch;
	double *next = kept->exact = host_allocate(
		&stretches->memory.host, (size_t) kept->sample_count * exact.channels, sizeof(double));

	for (size_t channel = 0; channel < exact.channels; channel++)
		for (uint32 at = 0; at < kept->stretch_count; next += list[at++].length)
			memcpy(next, exact.values + channel * exact.length + list[at].element,
			       list[at].length * sizeof(double));
	kept->is_lossy = series->rounding.is_lossy && rounding_from(&exact, NULL).is_lossy;
}

/* Returns the greatest magnitude in its stretches. */
static float
keep_series(Stretches *stretches, const Cutting *cutting, NullableDatum key)
{
	Host *host = &stretches->memory.host;
	KeptSeries series = cutting->kept;
	const Stretch *list = stretches->list + series.first_stretch;
	uint32 size = series.sample_count * stretches->options.channels;
	const float *next = cutting->samples;

	series.samples = host_allocate(host, size, sizeof(float));
	for (uint32 at = 0, start = 0; at < series.stretch_count; start += list[at++].length)
		for (uint32 first = 0; first < size; first += series.sample_count, next += list[at].length)
			memcpy(series.samples + first + start, next, list[at].length * sizeof(float));
	if (!key.isnull)
		series.key = MemoryContextStrdup(stretches->memory.context,
		                                 key_to_text(series.source->key_type, key));
	stretches->series = host_reserve(host, stretches->series, &stretches->series_capacity,
	                                 stretches->series_count + 1, sizeof(KeptSeries));
	stretches->series[stretches->series_count++] = series;
	stretches->subject_count += !series.is_reference;
	stretches->has_reference_window |= series.is_reference;
	return greatest_magnitude(series.samples, size);
}

void
stretches_add(Stretches *stretches, Piece *piece, const char *subject)
{
	Options options = {.normalization = stretches->options.normalization};
	Cutting cutting = {{stretches->source, stretches->is_reference, piece->key.tag,
	                    .min_deviation = stretches->min_deviation,
	                    .first_stretch = stretches->stretch_count}};
	Series *series = &piece->series;
	Problem problem;
	bool is_raw = options.normalization == NORMALIZATION_NONE;
	float *values;
	float magnitude = 0;

	if (!piece_open(piece, &problem) || !fit_channels(stretches, series, subject, &problem))
		report_problem(ERROR, subject, &problem);
	values = allocate_array(series->size, sizeof(float));
	if (!series_read(series, &options, values, &problem))
		report_problem(ERROR, subject, &problem);
	if (piece->recording != NULL)
		stretches->statistics.losses.overlapping += piece->recording->left_out;
	stretches->statistics.rows++;
	stretches->statistics.samples += series->size;

	if (is_raw || !series->rounding.is_coarse || !cut_at_levels(stretches, series, &cutting))
	{
		choose_channels(stretches, values, series->length * sizeof(float), values);
		cut_at_gaps(stretches, values, 0, series->length, &cutting);
		if (series->channels == 1)
			cutting.kept.min_deviation = ldexp(stretches->min_deviation, series->rounding.exponent);
	}
	pfree(values);
	if (cutting.kept.stretch_count > 0)
	{
		if (is_raw && series->rounding.is_coarse)
			keep_exact(stretches, series, &cutting.kept);
		magnitude = keep_series(stretches, &cutting, piece->key.value);
		pfree(cutting.samples);
	}
	else
		stretches->windowless_series++;
	piece_close(piece);
	if (is_raw && magnitude > MAX_MAGNITUDE)
		report_problem(
			ERROR, subject,
			problem_of_magnitude("Scale the values down, or use normalization => 'window'."));
	stretches->magnitude = Max(stretches->magnitude, magnitude);
	stretches->has_underflow |= series->has_underflow;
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
	Purpose purpose = {stretches->options.normalization, 1};

	for (uint32 channel = 0; channel < Min(stretches->weights.count, MAX_CHANNELS); channel++)
		purpose.is_left_out[channel] = !takes_part(stretches, channel);
	stretches->source = source;
	stretches->is_reference = is_reference;
	source_read(source, purpose, add_visited, stretches);
}

/* Series of one key go by their content, so that no result depends on the order of the rows. */
static int
compare_series(const void *first, const void *second, void *argument)
{
	const Stretches *stretches = argument;
	const Stretch *list = stretches->list;
	const KeptSeries *a = first;
	const KeptSeries *b = second;
	size_t size = (size_t) a->sample_count * stretches->options.channels;
	int order = a->is_reference - b->is_reference;

	if (order == 0)
		order = key_compare(a->key, b->key);
	if (order == 0)
		order = (int) a->sample_count - (int) b->sample_count;
	if (order == 0)
		order = memcmp(a->samples, b->samples, size * sizeof(float));
	if (order == 0)
		order = (a->exact != NULL) - (b->exact != NULL);
	if (order == 0 && a->exact != NULL && b->exact != NULL)
		order = memcmp(a->exact, b->exact, size * sizeof(double));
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

/* Some of the sorted series. */
typedef struct SeriesRange
{
	KeptSeries *first;
	KeptSeries *end;
} SeriesRange;

/* Writes the gains of several channels, and returns the greatest weight. */
static double
write_gains(const Stretches *stretches, float *gains)
{
	const Weights *weights = &stretches->weights;
	double greatest = weights->count > 0 ? 0 : 1;

	for (uint32 channel = 0; channel < weights->count; channel++)
		greatest = Max(greatest, weights->list[channel]);
	for (uint32 channel = 0; stretches->options.channels > 1 && channel < stretches->given_channels;
	     channel++)
		if (takes_part(stretches, channel))
			*gains++ = weights->count > 0
			               ? fmaxf((float) sqrt(weights->list[channel] / greatest), MIN_WEIGHT)
			               : 1;
	return greatest;
}

static ProfileShape
shape_for(const Stretches *stretches, const SeriesRange sides[2])
{
	ProfileShape shape = stretches->options;

	for (int side = 0; side < 2; side++)
		for (const KeptSeries *series = sides[side].first; series < sides[side].end; series++)
		{
			if (side == 1 && series == sides[side].first)
				shape.reference_start = shape.sample_count;
			shape.sample_count += series->sample_count;
			shape.stretch_count += series->stretch_count;
			check_size(stretches, shape.sample_count, shape.stretch_count);
		}
	return shape;
}

/*
 * Returns the samples of a job's series, without the levels that they share. Those are copies under
 * each_series, where a reference may serve another job at other levels.
 */
static RoundedSeries *
take_levels_off(Stretches *stretches, const SeriesRange sides[2])
{
	uint32 channels = stretches->options.channels;
	RoundedSeries *all = allocate_array(
		(sides[0].end - sides[0].first) + (sides[1].end - sides[1].first), sizeof(RoundedSeries));
	double levels[MAX_CHANNELS];
	size_t count = 0;

	for (int side = 0; side < 2; side++)
		for (const KeptSeries *series = sides[side].first; series < sides[side].end; series++)
		{
			size_t bytes = sizeof(float) * series->sample_count * channels;

			all[count++] = (RoundedSeries){stretches->each_series
			                                   ? memcpy(palloc(bytes), series->samples, bytes)
			                                   : series->samples,
			                               series->exact, series->sample_count};
		}
	if (!share_levels(all, count, channels, levels))
		for (int side = 0; side < 2; side++)
			for (KeptSeries *series = sides[side].first; series < sides[side].end; series++)
			{
				stretches->statistics.losses.lossy += series->is_lossy;
				series->is_lossy = false;
			}
	return all;
}

/* The sides are the series to examine, and the reference's. */
static LaidJob
lay_out(Stretches *stretches, const SeriesRange sides[2])
{
	ProfileShape shape = shape_for(stretches, sides);
	ProfileStretch *laid = allocate_array(shape.stretch_count, sizeof(ProfileStretch));
	Stretch *list = allocate_array(shape.stretch_count, sizeof(Stretch));
	float *samples = allocate_array(profile_floats(&shape), sizeof(float));
	double weight = write_gains(stretches, samples + (size_t) shape.channels * shape.sample_count);
	const RoundedSeries *rounded = take_levels_off(stretches, sides);
	uint32 count = 0;
	uint32 start = 0;
	uint64 place = 0;

	for (int side = 0; side < 2; side++)
		for (const KeptSeries *series = sides[side].first; series < sides[side].end; series++)
		{
			for (size_t channel = 0; channel < shape.channels; channel++)
				memcpy(samples + channel * shape.sample_count + start,
				       rounded->values + channel * series->sample_count,
				       series->sample_count * sizeof(float));
			pfree(rounded++->values);
			for (uint32 at = 0; at < series->stretch_count; at++, count++)
			{
				CHECK_FOR_INTERRUPTS();
				list[count] = stretches->list[series->first_stretch + at];
				list[count].series = series;
				if (count > 0)
					place += positions_between(&list[count - 1], &list[count]);
				laid[count] =
					(ProfileStretch){place, series->min_deviation, start, list[count].length};
				start += list[count].length;
			}
		}
	return (LaidJob){{shape, laid, samples}, list, sqrt(weight)};
}

void
stretches_finish(Stretches *stretches)
{
	Problem problem;

	if (stretches->series_count == 0)
		return;
	if (stretches->options.normalization == NORMALIZATION_NONE &&
	    !check_magnitude(stretches->magnitude, stretches->has_underflow, &problem))
	{
		problem.hint = "Scale the values up, or use normalization => 'window'.";
		report_problem(ERROR, "the data", &problem);
	}
	qsort_interruptible(stretches->series, stretches->series_count, sizeof(KeptSeries),
	                    compare_series, stretches);
	stretches->next_reference = stretches->subject_count;
}

/* The keys must come in order. */
static SeriesRange
references_of_key(Stretches *stretches, const char *key)
{
	KeptSeries *all = stretches->series;
	size_t end;

	while (stretches->next_reference < stretches->series_count &&
	       key_compare(all[stretches->next_reference].key, key) < 0)
		stretches->next_reference++;
	for (end = stretches->next_reference;
	     end < stretches->series_count && key_compare(all[end].key, key) == 0;)
		end++;
	return (SeriesRange){all + stretches->next_reference, all + end};
}

bool
stretches_next_job(Stretches *stretches, LaidJob *laid)
{
	while (stretches->next_subject < stretches->subject_count &&
	       stretches->has_reference_window == stretches->has_reference)
	{
		KeptSeries *all = stretches->series;
		KeptSeries *next = all + stretches->next_subject;
		SeriesRange sides[] = {{next, all + stretches->subject_count},
		                       {all + stretches->subject_count, all + stretches->series_count}};

		CHECK_FOR_INTERRUPTS();
		if (stretches->each_series)
		{
			sides[0].end = next + 1;
			sides[1] = references_of_key(stretches, next->key);
		}
		stretches->next_subject = sides[0].end - all;
		if (!stretches->has_reference || sides[1].first < sides[1].end)
		{
			*laid = lay_out(stretches, sides);
			Assert(profile_job_is_valid(&laid->job));
			return true;
		}
		stretches->unreferenced_series++;
	}
	return false;
}

Location
locate_window(const LaidJob *laid, uint32 window, const char **key)
{
	const ProfileStretch *own = stretch_at(&laid->job, window);
	const Stretch *stretch = &laid->list[own - laid->job.stretches];

	*key = stretch->series->key;
	return place_in(stretch, window - own->start);
}
