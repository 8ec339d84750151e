/*
 * Profiles, motifs and discords on every device. Each must give the bits that all pairs give, with
 * no bound and no running sum; and those costs must be close to the ones that float64 gives.
 */
#include "profile_cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cases.h"
#include "cpu/profile/cpu_profiler.h"
#include "engine/profile/profile.h"
#include "engine/profile/table_builder.h"

#define MAX_CASE_SAMPLES 2800
#define MAX_CASE_STRETCHES 8
#define MAX_CASE_LENGTH 300
#define MAX_CASE_CHANNELS 5

typedef enum Twist
{
	TWIST_NONE,
	TWIST_SPIKE,
	TWIST_REPEAT, /* exact copies */
	TWIST_SINE,   /* copies up to rounding */
	TWIST_DECAY,  /* through every magnitude, down to the denormal floats */
	TWIST_IDLE,   /* constant for a while */
	TWIST_KINDS
} Twist;

typedef double Window[MAX_CASE_CHANNELS][MAX_CASE_LENGTH];

static float samples[MAX_CASE_CHANNELS][MAX_CASE_SAMPLES];
static float gains[MAX_CASE_CHANNELS];
static float packed[MAX_CASE_CHANNELS * (MAX_CASE_SAMPLES + 1)];
static ProfileStretch stretches[MAX_CASE_STRETCHES];
static ProfileJob profile = {{0}, stretches, packed};

/* NaN unless the two are neighbours. */
static float costs[MAX_CASE_SAMPLES][MAX_CASE_SAMPLES];
static Window scores[MAX_CASE_SAMPLES];
static bool takes_part[MAX_CASE_SAMPLES];
static WindowPair wanted[MAX_CASE_SAMPLES];
static WindowPairs found;
static double share_done;
static bool has_share_fallen;

static void
fill_channel(float *values, Signal kind, Twist twist, uint32_t length)
{
	Random random = pick(UINT32_MAX) + 1;
	uint32_t period = 2 + pick(20);
	bool is_raw = profile.shape.normalization == NORMALIZATION_NONE;

	signal_fill(&random, kind, values, length);
	for (uint32_t at = 0; at < length; at++)
		if (twist == TWIST_REPEAT)
			values[at] = values[at % period];
		else if (twist == TWIST_SINE)
			values[at] = (float) sin(2 * M_PI * at / period);
		else if (twist == TWIST_DECAY)
			values[at] = (float) (values[at] * pow(1e-48, (double) at / length));
		else if (twist == TWIST_IDLE && at > length / period && at < length - length / 4)
			values[at] = values[at - 1];
	if (twist == TWIST_SPIKE)
		values[pick(length)] = pick(2) == 0 || is_raw ? 1e9F : -3e38F;
}

/* A later channel may be of another kind, or have another twist. */
static void
add_stretch(Signal kind, Twist twist, uint32_t length, uint64_t gap)
{
	ProfileShape *shape = &profile.shape;
	const ProfileStretch *last =
		shape->stretch_count > 0 ? &stretches[shape->stretch_count - 1] : NULL;

	stretches[shape->stretch_count++] =
		(ProfileStretch){last != NULL ? last->place + last->length + gap : 0,
	                     pick(6) == 0 ? 0.7001 : 0, shape->sample_count, length};
	for (uint32_t channel = 0; channel < shape->channels; channel++)
		fill_channel(samples[channel] + shape->sample_count,
		             channel > 0 && pick(3) == 0 ? pick(SIGNAL_KINDS) : kind,
		             channel > 0 && pick(3) == 0 ? pick(TWIST_KINDS) : twist, length);
	shape->sample_count += length;
}

/* Returns the deviation. */
static long double
score_channel(const float *values, double gain, double *result)
{
	uint32_t length = profile.shape.length;
	long double mean = 0;
	long double variance = 0;

	for (uint32_t at = 0; at < length; at++)
		mean += values[at];
	mean /= length;
	for (uint32_t at = 0; at < length; at++)
		variance += (values[at] - mean) * (values[at] - mean) / length;
	for (uint32_t at = 0; at < length; at++)
		result[at] = gain * (profile.shape.normalization == NORMALIZATION_NONE ? values[at]
		                     : variance > 0 ? (values[at] - mean) / sqrtl(variance)
		                                    : 0);
	return sqrtl(variance);
}

static void
score_plainly(uint32_t window)
{
	const ProfileStretch *stretch = stretch_at(&profile, window);

	takes_part[window] = false;
	if (window + profile.shape.length > stretch->start + stretch->length)
		return;
	for (uint32_t channel = 0; channel < profile.shape.channels; channel++)
		takes_part[window] |= score_channel(samples[channel] + window, gains[channel],
		                                    scores[window][channel]) >= stretch->min_deviation;
}

static double
lesser(double a, double b)
{
	return a < b ? a : b;
}

static double
add_squares(Window a, Window b, int row, int column, double least, bool is_rounded)
{
	double exact = least;
	float later = 0;

	for (uint32_t channel = 0; channel < profile.shape.channels; channel++)
	{
		double difference = a[channel][row] - b[channel][column];
		float rounded = (float) a[channel][row] - (float) b[channel][column];

		exact += difference * difference;
		later = channel > 0 ? fmaf(rounded, rounded, later) : 0;
	}
	if (is_rounded)
	{
		float first = (float) a[0][row] - (float) b[0][column];

		return fmaf(first, first, (float) least + later);
	}
	return exact;
}

/* In float64, or with each cell rounded as a device rounds it. */
static double
align_plainly(Window a, Window b, bool is_rounded)
{
	int length = (int) profile.shape.length;
	int radius = (int) profile.shape.radius;
	double cells[MAX_CASE_LENGTH + 1] = {0};

	for (int column = 1; column <= length; column++)
		cells[column] = INFINITY;
	for (int row = 0; row < length; row++)
	{
		int first = row > radius ? row - radius : 0;
		double corner = cells[first];

		cells[first] = INFINITY;
		for (int column = first; column < length && column <= row + radius; column++)
		{
			double least = lesser(corner, lesser(cells[column], cells[column + 1]));

			corner = cells[column + 1];
			cells[column + 1] = add_squares(a, b, row, column, least, is_rounded);
		}
	}
	return cells[length];
}

static float
seen_value(const WindowTable *table, uint32_t window, uint32_t channel, uint32_t at)
{
	return through_lens(lens_of(&table->lenses, window_in_channel(table, window, channel)),
	                    samples[channel][window + at]);
}

static float
defined_cost(const WindowTable *table, uint32_t a, uint32_t b)
{
	static Window seen[2];

	if (table->kinds[a] == WINDOW_FLAT || table->kinds[b] == WINDOW_FLAT)
		return table->kinds[a] == table->kinds[b] ? 0 : (float) table->length;
	if (table->radius == 0)
		return rounded_cost(table, direct_total(table, a, b));
	for (uint32_t channel = 0; channel < table->channels; channel++)
		for (uint32_t at = 0; at < table->length; at++)
		{
			seen[0][channel][at] = seen_value(table, a, channel, at);
			seen[1][channel][at] = seen_value(table, b, channel, at);
		}
	return rounded_cost(table, align_plainly(seen[0], seen[1], true));
}

static uint64_t
place_of(uint32_t window)
{
	const ProfileStretch *stretch = stretch_at(&profile, window);

	return stretch->place + (window - stretch->start);
}

/* Whether the ranges of the window's group hold all that the window's own lens shows. */
static bool
is_within_ranges(const WindowTable *table, uint32_t window, uint32_t channel)
{
	const GroupTable *groups = &table->groups;
	uint32_t group = group_in_channel(groups, window / GROUP_WINDOWS, channel);
	bool holds = true;

	for (uint32_t at = 0; at < table->length; at++)
	{
		float seen = seen_value(table, window, channel, at);
		Range range = range_through(
			lens_of(&groups->lenses, group), groups->slopes[group], groups->margins[group],
			groups->values[dealt_place(groups, group, window % GROUP_WINDOWS + at)]);

		holds &= range.low <= seen && seen <= range.high;
	}
	return holds;
}

static void
compare_all_pairs(void)
{
	const WindowTable *table = window_table_build(&profile, &heap.host);
	const ProfileShape *shape = &profile.shape;
	bool is_accurate = true;

	for (uint32_t a = 0; a < shape->sample_count; a++)
	{
		score_plainly(a);
		for (uint32_t channel = 0; channel < shape->channels; channel++)
			if (table->radius > 0 && table->kinds[a] == WINDOW_COMPARED)
				is_accurate &= is_within_ranges(table, a, channel);
	}
	for (uint32_t a = 0; a < shape->sample_count; a++)
		for (uint32_t b = a; b < shape->sample_count; b++)
		{
			bool are_neighbours = shape->reference_start > 0
			                          ? a < shape->reference_start && b >= shape->reference_start
			                          : place_of(b) - place_of(a) > shape->exclusion;

			costs[a][b] =
				are_neighbours && takes_part[a] && takes_part[b] ? defined_cost(table, a, b) : NAN;
			costs[b][a] = shape->reference_start > 0 ? NAN : costs[a][b];
			if (!isnan(costs[a][b]) && (a + b) % 16 == 0)
			{
				double distance = sqrt(align_plainly(scores[a], scores[b], false));

				is_accurate &= fabs(sqrtf(costs[a][b]) - distance) <= 3e-5 * (1 + distance);
			}
		}
	record_check(&accuracy, is_accurate);
	heap_host_reset(&heap);
}

/* Its cost is infinite if there is none. */
static WindowPair
nearest_among(uint32_t window, const bool *is_struck)
{
	WindowPair best = {window, 0, INFINITY};

	for (uint32_t other = 0; other < profile.shape.sample_count; other++)
		if (costs[window][other] < best.cost && (is_struck == NULL || !is_struck[other]))
			best = (WindowPair){window, other, costs[window][other]};
	return best;
}

static void
strike(bool *is_struck, uint32_t window)
{
	for (uint32_t at = 0; at < profile.shape.sample_count; at++)
		is_struck[at] |= abs((int) at - (int) window) < (int) profile.shape.length;
}

static uint32_t
list_wanted(void)
{
	bool is_motifs = profile.shape.kind == PROFILE_MOTIFS;
	bool is_struck[MAX_CASE_SAMPLES] = {false};
	uint32_t count = 0;

	if (profile.shape.kind == PROFILE_NEIGHBOURS)
	{
		for (uint32_t window = 0; window < profile.shape.sample_count; window++)
			if ((wanted[count] = nearest_among(window, NULL)).cost < INFINITY)
				count++;
		return count;
	}
	for (; count < profile.shape.k; count++)
	{
		WindowPair best = {NO_WINDOW, 0, is_motifs ? INFINITY : -1};

		for (uint32_t window = 0; window < profile.shape.sample_count; window++)
		{
			WindowPair pair;

			if (is_struck[window])
				continue;
			pair = nearest_among(window, is_motifs ? is_struck : NULL);
			if (is_motifs ? pair.cost < best.cost : pair.cost > best.cost && pair.cost < INFINITY)
				best = pair;
		}
		if (best.window == NO_WINDOW)
			break;
		wanted[count] = best;
		strike(is_struck, best.window);
		if (is_motifs)
			strike(is_struck, best.neighbour);
	}
	return count;
}

static void
note_share(Host *host, double share)
{
	has_share_fallen |= share < share_done || share > 1;
	share_done = share;
}

static void
run_profiler(void *profiler)
{
	share_done = 0;
	has_share_fallen = false;
	found = profile_run(&profile, profiler, &heap.host, note_share);
}

static void
check_subject(Subject *subject, uint32_t count, uint32_t number)
{
	Profiler *profiler = subject->library != NULL
	                         ? subject->library->create_profiler()
	                         : cpu_profiler_create(subject->kernels, &heap.host);
	const ProfileShape *shape = &profile.shape;
	const char *problem = NULL;

	heap.host.threads = subject->threads;
	if (heap_host_try(&heap, run_profiler, profiler) != FAILURE_NONE)
		problem = heap.message;
	else if (found.count != count || memcmp(found.pairs, wanted, count * sizeof(WindowPair)) != 0)
		problem = "other pairs than the reference's";
	else if (has_share_fallen)
		problem = "the share done fell, or passed 1";
	if (!record_check(&subject->outcome, problem == NULL) && subject->outcome.failures <= 3)
		printf("# profile %u of kind %u, length %u, radius %u and %u channels on %s: %s\n", number,
		       shape->kind, shape->length, shape->radius, shape->channels, subject->name, problem);
	if (subject->library != NULL)
		subject->library->destroy_profiler(profiler);
	heap_host_reset(&heap);
}

static void
check_profile(uint32_t number)
{
	ProfileShape *shape = &profile.shape;

	/* The cells of short windows are cheap, and the Euclidean ones cheaper still. */
	if (!admit_case(profile_pair_count(&profile) * shape->channels *
	                (double) band_cells(shape->length, shape->radius) / 16))
		return;
	for (size_t channel = 0; channel < shape->channels; channel++)
	{
		memcpy(packed + channel * shape->sample_count, samples[channel],
		       shape->sample_count * sizeof(float));
		packed[(size_t) shape->channels * shape->sample_count + channel] = gains[channel];
	}
	compare_all_pairs();
	for (shape->kind = PROFILE_NEIGHBOURS; shape->kind <= PROFILE_DISCORDS; shape->kind++)
		if (shape->kind != PROFILE_MOTIFS || shape->reference_start == 0)
		{
			uint32_t count = list_wanted();

			record_check(&accuracy, profile_job_is_valid(&profile));
			for (int at = 0; at < subject_count; at++)
				check_subject(&subjects[at], count, number);
		}
}

static void
begin_profile(uint32_t number, uint32_t channels, uint32_t length, uint32_t radius)
{
	profile.shape =
		(ProfileShape){.normalization = number % 3 == 0 ? NORMALIZATION_NONE : NORMALIZATION_WINDOW,
	                   .length = length,
	                   .radius = min_u32(radius, length - 1),
	                   .exclusion = pick(3) > 0 ? divide_up(length, 4) : pick(3 * length),
	                   .k = pick(4) == 0 ? 1000 : 1 + pick(5),
	                   .channels = channels};

	/* Only a power of two leaves raw values that warp as float64 has them. */
	for (uint32_t channel = 0; channel < channels; channel++)
		gains[channel] = channels == 1 || pick(2) == 0 ? 1
		                 : number % 3 == 0 && radius > 0
		                     ? ldexpf(1, -(int) pick(12))
		                     : 1 / (1.3F + (float) pick(pick(4) == 0 ? 100000 : 4));
}

static void
test_random_profiles(uint32_t cases, bool has_channels)
{
	for (uint32_t number = 0; number < cases; number++)
	{
		uint32_t length;

		begin_case(number + 18000000, 1);
		length = 1 + pick(pick(2) == 0 ? 6 : 24);
		begin_profile(number, has_channels ? 2 + pick(MAX_CASE_CHANNELS - 1) : 1, length,
		              pick(2) * (1 + pick(pick(3) == 0 ? length : 3)));
		for (uint32_t count = 1 + pick(2) * pick(4), at = 0; at < count; at++)
			add_stretch((number + at * pick(2)) % SIGNAL_KINDS, pick(2) * pick(TWIST_KINDS),
			            length + pick(pick(4) == 0 ? 3 : 200 / count),
			            pick(2) == 0 ? pick(length) : UINT32_MAX);
		if (pick(3) == 0)
			profile.shape.reference_start = stretches[profile.shape.stretch_count / 2].start;
		check_profile(number);
	}
	end_group(has_channels ? "random profiles of channels" : "random profiles");
}

/* Windows that are long enough for the bound of a group to rule tiles out. */
static void
test_sieved_profiles(uint32_t cases, uint32_t channels)
{
	for (uint32_t number = 0; number < cases; number++)
	{
		begin_case(number + 18250000, 1);
		begin_profile(number / SIGNAL_KINDS + number, channels, 30 + pick(30), 1 + pick(3));
		for (uint32_t count = 1 + pick(2), at = 0; at < count; at++)
			add_stretch(number % SIGNAL_KINDS, pick(2) * pick(TWIST_KINDS),
			            profile.shape.length + 200 / count + pick(50), 1);
		if (pick(3) == 0)
			profile.shape.reference_start = stretches[profile.shape.stretch_count / 2].start;
		check_profile(number);
	}
	end_group(channels > 1 ? "sieved profiles of channels" : "sieved profiles");
}

/* Several swaths, tiles and legs of a tour; and bands too wide for a GPU's shared memory. */
static void
test_large_profiles(uint32_t cases, uint32_t channels)
{
	static const uint32_t shapes[][3] = {{2300, 8, 0},  {700, 9, 1},   {140, 70, 33}, {2300, 64, 0},
	                                     {1200, 20, 3}, {900, 300, 0}, {500, 101, 10}};
	const uint32_t shape_count = sizeof(shapes) / sizeof(*shapes);

	for (uint32_t number = 0; number < cases; number++)
	{
		const uint32_t *shape = shapes[number % shape_count];

		begin_case(number + 18500000, 1);
		begin_profile(number + 1, channels, shape[1], shape[2]);
		profile.shape.k = min_u32(profile.shape.k, 8);
		add_stretch((number + SIGNAL_BEATS) % SIGNAL_KINDS, (number + 1) % TWIST_KINDS, shape[0],
		            0);
		add_stretch(SIGNAL_WALK, TWIST_NONE, shape[1] + pick(100), 1);
		if (number % 4 == 3)
			profile.shape.reference_start = stretches[1].start;
		check_profile(number);
	}
	end_group(channels > 1 ? "large profiles of channels" : "large profiles");
}

void
test_profiles(uint32_t cases)
{
	test_random_profiles(cases, false);
	test_sieved_profiles(cases / 4, 1);
	test_large_profiles(max_u32(cases / 12, 3), 1);
	test_random_profiles(cases / 2, true);
	test_sieved_profiles(max_u32(cases / 12, 3), 3);
	test_large_profiles(max_u32(cases / 36, 1), 2);
}
