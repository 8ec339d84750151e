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

typedef enum Twist
{
	TWIST_NONE,
	TWIST_SPIKE,
	TWIST_REPEAT, /* exact copies */
	TWIST_SINE,   /* copies up to rounding */
	TWIST_DECAY,  /* through every magnitude, down to the denormal floats */
	TWIST_KINDS
} Twist;

static float samples[MAX_CASE_SAMPLES];
static ProfileStretch stretches[MAX_CASE_STRETCHES];
static ProfileJob profile = {{0}, stretches, samples};

/* NaN unless the two are neighbours. */
static float costs[MAX_CASE_SAMPLES][MAX_CASE_SAMPLES];
static double scores[MAX_CASE_SAMPLES][MAX_CASE_LENGTH];
static bool takes_part[MAX_CASE_SAMPLES];
static WindowPair wanted[MAX_CASE_SAMPLES];
static WindowPairs found;
static double share_done;
static bool has_share_fallen;

static void
add_stretch(Signal kind, Twist twist, uint32_t length, uint64_t gap)
{
	ProfileShape *shape = &profile.shape;
	const ProfileStretch *last =
		shape->stretch_count > 0 ? &stretches[shape->stretch_count - 1] : NULL;
	float *values = samples + shape->sample_count;
	Random random = pick(UINT32_MAX) + 1;
	uint32_t period = 2 + pick(20);
	bool is_raw = shape->normalization == NORMALIZATION_NONE;

	stretches[shape->stretch_count++] =
		(ProfileStretch){last != NULL ? last->place + last->length + gap : 0,
	                     pick(6) == 0 ? 0.7001 : 0, shape->sample_count, length};
	shape->sample_count += length;
	signal_fill(&random, kind, values, length);
	for (uint32_t at = 0; at < length; at++)
		if (twist == TWIST_REPEAT)
			values[at] = values[at % period];
		else if (twist == TWIST_SINE)
			values[at] = (float) sin(2 * M_PI * at / period);
		else if (twist == TWIST_DECAY)
			values[at] = (float) (values[at] * pow(1e-48, (double) at / length));
	if (twist == TWIST_SPIKE)
		values[pick(length)] = pick(2) == 0 || is_raw ? 1e9F : -3e38F;
}

static void
score_plainly(uint32_t window)
{
	const ProfileStretch *stretch = stretch_at(&profile, window);
	uint32_t length = profile.shape.length;
	long double mean = 0;
	long double variance = 0;

	takes_part[window] = window + length <= stretch->start + stretch->length;
	if (!takes_part[window])
		return;
	for (uint32_t at = 0; at < length; at++)
		mean += samples[window + at];
	mean /= length;
	for (uint32_t at = 0; at < length; at++)
		variance += (samples[window + at] - mean) * (samples[window + at] - mean) / length;
	takes_part[window] = sqrtl(variance) >= stretch->min_deviation;
	for (uint32_t at = 0; at < length; at++)
		scores[window][at] = profile.shape.normalization == NORMALIZATION_NONE
		                         ? samples[window + at]
		                     : variance > 0 ? (samples[window + at] - mean) / sqrtl(variance)
		                                    : 0;
}

static double
lesser(double a, double b)
{
	return a < b ? a : b;
}

/* In float64, or with each cell rounded as a device rounds it. */
static double
align_plainly(const double *a, const double *b, bool is_rounded)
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
			float rounded = (float) a[row] - (float) b[column];

			corner = cells[column + 1];
			cells[column + 1] = is_rounded ? fmaf(rounded, rounded, (float) least)
			                               : least + (a[row] - b[column]) * (a[row] - b[column]);
		}
	}
	return cells[length];
}

static float
defined_cost(const WindowTable *table, uint32_t a, uint32_t b)
{
	static double seen[2][MAX_CASE_LENGTH];

	if (table->kinds[a] == WINDOW_FLAT || table->kinds[b] == WINDOW_FLAT)
		return table->kinds[a] == table->kinds[b] ? 0 : (float) table->length;
	if (table->radius == 0)
		return rounded_cost(table, direct_sum(table, a, b));
	for (uint32_t at = 0; at < table->length; at++)
	{
		seen[0][at] = through_lens(lens_of(&table->lenses, a), samples[a + at]);
		seen[1][at] = through_lens(lens_of(&table->lenses, b), samples[b + at]);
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
is_within_ranges(const WindowTable *table, uint32_t window)
{
	const GroupTable *groups = &table->groups;
	uint32_t group = window / GROUP_WINDOWS;
	bool holds = true;

	for (uint32_t at = 0; at < table->length; at++)
	{
		float seen = through_lens(lens_of(&table->lenses, window), samples[window + at]);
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
		if (table->radius > 0 && table->kinds[a] == WINDOW_COMPARED)
			is_accurate &= is_within_ranges(table, a);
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
		printf("# profile %u of kind %u, length %u and radius %u on %s: %s\n", number, shape->kind,
		       shape->length, shape->radius, subject->name, problem);
	if (subject->library != NULL)
		subject->library->destroy_profiler(profiler);
	heap_host_reset(&heap);
}

static void
check_profile(uint32_t number)
{
	ProfileShape *shape = &profile.shape;

	/* The cells of short windows are cheap, and the Euclidean ones cheaper still. */
	if (!admit_case(profile_pair_count(&profile) *
	                (double) band_cells(shape->length, shape->radius) / 16))
		return;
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
begin_profile(uint32_t number, uint32_t length, uint32_t radius)
{
	profile.shape =
		(ProfileShape){.normalization = number % 3 == 0 ? NORMALIZATION_NONE : NORMALIZATION_WINDOW,
	                   .length = length,
	                   .radius = min_u32(radius, length - 1),
	                   .exclusion = pick(3) > 0 ? divide_up(length, 4) : pick(3 * length),
	                   .k = pick(4) == 0 ? 1000 : 1 + pick(5)};
}

static void
test_random_profiles(uint32_t cases)
{
	for (uint32_t number = 0; number < cases; number++)
	{
		uint32_t length;

		begin_case(number + 18000000, 1);
		length = 1 + pick(pick(2) == 0 ? 6 : 24);
		begin_profile(number, length, pick(2) * (1 + pick(pick(3) == 0 ? length : 3)));
		for (uint32_t count = 1 + pick(2) * pick(4), at = 0; at < count; at++)
			add_stretch((number + at * pick(2)) % SIGNAL_KINDS, pick(2) * pick(TWIST_KINDS),
			            length + pick(pick(4) == 0 ? 3 : 200 / count),
			            pick(2) == 0 ? pick(length) : UINT32_MAX);
		if (pick(3) == 0)
			profile.shape.reference_start = stretches[profile.shape.stretch_count / 2].start;
		check_profile(number);
	}
	end_group("random profiles");
}

/* Windows that are long enough for the bound of a group to rule tiles out. */
static void
test_sieved_profiles(uint32_t cases)
{
	for (uint32_t number = 0; number < cases; number++)
	{
		begin_case(number + 18250000, 1);
		begin_profile(number / SIGNAL_KINDS + number, 30 + pick(30), 1 + pick(3));
		for (uint32_t count = 1 + pick(2), at = 0; at < count; at++)
			add_stretch(number % SIGNAL_KINDS, pick(2) * pick(TWIST_KINDS),
			            profile.shape.length + 200 / count + pick(50), 1);
		if (pick(3) == 0)
			profile.shape.reference_start = stretches[profile.shape.stretch_count / 2].start;
		check_profile(number);
	}
	end_group("sieved profiles");
}

/* Several swaths, tiles and legs of a tour; and bands too wide for a GPU's shared memory. */
static void
test_large_profiles(uint32_t cases)
{
	static const uint32_t shapes[][3] = {{2300, 8, 0},  {700, 9, 1},   {140, 70, 33}, {2300, 64, 0},
	                                     {1200, 20, 3}, {900, 300, 0}, {500, 101, 10}};
	const uint32_t shape_count = sizeof(shapes) / sizeof(*shapes);

	for (uint32_t number = 0; number < cases; number++)
	{
		const uint32_t *shape = shapes[number % shape_count];

		begin_case(number + 18500000, 1);
		begin_profile(number + 1, shape[1], shape[2]);
		profile.shape.k = min_u32(profile.shape.k, 8);
		add_stretch((number + SIGNAL_BEATS) % SIGNAL_KINDS, (number + 1) % TWIST_KINDS, shape[0],
		            0);
		add_stretch(SIGNAL_WALK, TWIST_NONE, shape[1] + pick(100), 1);
		if (number % 4 == 3)
			profile.shape.reference_start = stretches[1].start;
		check_profile(number);
	}
	end_group("large profiles");
}

void
test_profiles(uint32_t cases)
{
	test_random_profiles(cases);
	test_sieved_profiles(cases / 4);
	test_large_profiles(cases / 12);
}
