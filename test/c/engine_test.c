/*
 * Seeded property tests of the engine: every device must give the plain reference's matches, to
 * the bit.
 *
 * usage: engine_test CASES [LIBRARY.so ...]
 *
 * The devices are each instruction set that this processor has, the best of them cut into
 * tiles, and the GPU libraries that are named. CASES is the number of random ones. With
 * ENGINE_TEST_FASTEST set, the only CPU device is the best instruction set: qemu is slow. With
 * ENGINE_TEST_CELLS set, a case of more cells than that is left out.
 */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cases.h"
#include "engine/base/device.h"
#include "join_cases.h"
#include "profile_cases.h"
#include "pruning_cases.h"
#include "window_cases.h"

#define lengthof(array) (sizeof(array) / sizeof((array)[0]))

/* Both sides of each number of lanes, of rows to a lane, and of passes. */
static void
test_query_lengths(Warping warping, const char *group)
{
	static const uint32_t edges[] = {2,   5,   8,    16,   32,   64,   96,    128,
	                                 256, 512, 1024, 2048, 4096, 8192, 16384, MAX_QUERY_LENGTH};

	/* A limited match needs a row of half the query's length, which is too slow for the longest. */
	for (size_t edge = 0; edge < lengthof(edges) - (warping == WARPING_LIMITED ? 2 : 0); edge++)
		for (uint32_t length = edges[edge] - 1;
		     length <= min_u32(edges[edge] + 1, MAX_QUERY_LENGTH); length++)
		{
			begin_case(length, length < 1000 ? 3 : 1);
			job.options.warping = warping;
			add_query(SIGNAL_WALK, length);
			add_row(SIGNAL_WALK, length < 3000             ? 2500
			                     : warping == WARPING_FREE ? 140
			                                               : length / 2 + 140);
			check_case(length, NO_ROW);
		}
	end_group(group);
}

/* Both sides of a step, a block, a segment, a chunk and a span; the best match ends the row. */
static void
test_row_lengths(void)
{
	static const uint32_t edges[] = {2, 8, 32, 120, 128, 256, 512, 1024, 4096, 8192, 32768, 65536};

	for (size_t edge = 0; edge < lengthof(edges); edge++)
		for (uint32_t length = edges[edge] - 1; length <= edges[edge] + 1; length++)
			for (uint32_t normalization = 0; normalization < 2; normalization++)
			{
				uint32_t planted = min_u32(length, 12);
				const float *query;

				begin_case(length, 2);
				job.options.normalization = normalization;
				query = add_query(SIGNAL_NOISE, 12);
				memcpy(add_row(SIGNAL_NOISE, length) + length - planted, query + 12 - planted,
				       planted * sizeof(float));
				add_row(SIGNAL_OFFSET, length);
				check_case(length, NO_ROW);
			}
	end_group("row lengths");
}

/* The query rises and falls once, and so does the series, but with a very long top. */
static void
test_long_matches(void)
{
	static const uint32_t shapes[][2] = {{3, 60000}, {70, 30000}, {600, 12000}, {2100, 14000}};

	for (uint32_t number = 0; number < lengthof(shapes); number++)
	{
		uint32_t length = shapes[number][0];
		uint32_t top = shapes[number][1];
		float *query;
		float *series;

		begin_case(number, 3);
		job.options.normalization = NORMALIZATION_NONE;
		job.options.penalty = 0;
		query = add_query(SIGNAL_NOISE, length);
		series = add_row(SIGNAL_NOISE, top + 2000);
		for (uint32_t at = 0; at < length; at++)
			query[at] = at == 0 || at == length - 1 ? -9 : 5;
		for (uint32_t at = 0; at < top; at++)
			series[777 + at] = at == 0 || at == top - 1 ? -9 : 5;
		if (check_case(number, NO_ROW))
			record_check(&accuracy, expected[0].end - expected[0].start + 1 == top);
	}
	end_group("a match across many tiles");
}

/* Streams long enough that a GPU keeps its fewest lanes to a query, with the most rows each. */
static void
test_full_lanes(void)
{
	static const uint32_t shapes[][2] = {{37, 500000}, {64, 500000}, {128, 500000}, {250, 400000}};

	for (uint32_t number = 0; number < 2 * lengthof(shapes); number++)
	{
		const uint32_t *shape = shapes[number / 2];

		begin_case(number, 1 + number / 2 % 2);
		job.options.warping = number % 2;
		for (uint32_t query = 0; query < (shape[0] <= 64 ? 2 : 1); query++)
			add_query(SIGNAL_BEATS, shape[0]);
		add_row(SIGNAL_BEATS, shape[1]);
		check_case(number, NO_ROW);
	}
	end_group("long streams");
}

static void
test_range(void)
{
	for (uint32_t number = 0; number < 3; number++)
	{
		begin_case(number, 2);
		job.options.normalization = number == 0 ? NORMALIZATION_ZSCORE : NORMALIZATION_NONE;
		add_query(SIGNAL_NOISE, 5);
		add_row(SIGNAL_NOISE, 100)[3] = MAX_MAGNITUDE;
		add_row(SIGNAL_NOISE, 9000)[8999] = number < 2 ? -FLT_MAX : -INFINITY;
		add_row(SIGNAL_NOISE, 100)[0] = number < 2 ? 2 * MAX_MAGNITUDE : 1e-42F;
		check_case(number, number == 1 ? 1 : NO_ROW);
	}
	end_group("extreme values");
}

static void
add_random_rows(Signal kind, uint32_t total)
{
	uint32_t row_count = 1 + pick(2) * pick(pick(4) == 0 ? 300 : 6);

	for (uint32_t row = 0; row < row_count; row++)
	{
		uint32_t length = 1 + pick(2 * total / row_count);
		float *values = add_row(kind, length);

		if (pick(3) == 0)
			add_gaps(values, length * job.options.channels);
	}
}

static void
test_random(uint32_t cases, Normalization first_mode, uint32_t mode_count, Warping warping,
            const char *group)
{
	for (uint32_t number = 0; number < cases; number++)
	{
		Signal kind = number % SIGNAL_KINDS;
		bool unbounded = number % 7 == 0;

		begin_case(number + 1000000 * (first_mode + 1), 1);
		job.options.normalization = first_mode + pick(mode_count);
		job.options.warping = warping;
		job.options.k = unbounded ? UNBOUNDED : 1 + pick(2) * pick(16);
		job.options.per_row = pick(3) == 0 ? 1 + pick(3) : UNBOUNDED;
		job.options.channels = pick(4) == 0 ? 2 + pick(3) : 1;
		job.options.width = pick(2) == 0 ? 1 + pick(pick(2) == 0 ? 40 : 400) : BY_QUERY;
		job.options.radius = pick(2) == 0 ? pick(pick(4) == 0 ? 40 : 5) : BY_QUERY;
		for (uint32_t count = 1 + pick(2) * pick(3); count > 0; count--)
			add_query(pick(3) == 0 ? pick(SIGNAL_KINDS) : kind,
			          1 + pick(unbounded || pick(3) > 0 ? 30 : 150));
		if (pick(3) == 0)
			queries[0].bound = (float) pick(20);
		add_random_rows(kind, (unbounded ? 700 : 6000) / job.options.channels);
		check_case(number, NO_ROW);
	}
	end_group(group);
}

/* In every mode. Flat stretches have the cost of their weights, unless they lack the deviation. */
static void
test_weights(uint32_t cases)
{
	for (uint32_t number = 0; number < cases; number++)
	{
		Signal kind = number / 5 % SIGNAL_KINDS;

		begin_case(number + 11000000, 1);
		job.options.normalization = number % 5;
		job.options.warping = has_windows(&job.options) ? WARPING_FREE : pick(2);
		job.options.k = 1 + pick(8);
		job.options.per_row = pick(3) == 0 ? 1 + pick(3) : UNBOUNDED;
		job.options.channels = 1 + pick(5);
		job.options.radius = pick(4);
		if (has_windows(&job.options) && pick(2) == 0)
			job.options.min_deviation = 0.173F * (float) (1 + pick(8));
		for (uint32_t count = 1 + pick(2); count > 0; count--)
			add_query(kind, 1 + pick(50));
		if (has_windows(&job.options) && pick(3) == 0)
			add_rival(kind, 1 + pick(50), 0.6F);
		pick_gains();
		add_random_rows(kind, 3000 / job.options.channels);
		if (pick(2) == 0)
			repeat_values(add_row(kind, 200), 200 * job.options.channels, 1, pick(3));
		if (number % 20 < 5)
			add_row(kind, 4200);
		prunes_always = pick(2) == 0;
		check_case(number, NO_ROW);
	}
	prunes_always = false;
	end_group("weights and least deviations");
}

/* A value's range counts with its gain, and not at all if that is 0. */
static void
test_weighted_range(void)
{
	for (uint32_t number = 0; number < 3; number++)
	{
		float *gains;

		begin_case(number, 2);
		job.options.normalization = NORMALIZATION_NONE;
		job.options.channels = 2;
		add_query(SIGNAL_NOISE, 5);
		gains = add_gains();
		gains[0] = (float) number;
		gains[1] = 2;
		add_row(SIGNAL_NOISE, 100);
		add_row(SIGNAL_NOISE, 5000)[4500] = number == 0 ? FLT_MAX : MAX_MAGNITUDE;
		check_case(number, number == 2 ? 1 : NO_ROW);
	}
	end_group("extreme values with weights");
}

/* Many channels, and queries of several waves and passes, in every mode. */
static void
test_channels(void)
{
	static const uint32_t shapes[][3] = {
		{64, 33, 700}, {MAX_CHANNELS, 5, 300}, {2, 2100, 2200}, {3, 20, 9000}};

	for (uint32_t number = 0; number < 4 * lengthof(shapes); number++)
	{
		begin_case(number, 2);
		job.options.normalization = number % 4;
		job.options.channels = shapes[number / 4][0];
		job.options.radius = 9;
		job.options.width = 70;
		add_query(SIGNAL_WALK, shapes[number / 4][1]);
		add_row(SIGNAL_WALK, shapes[number / 4][2]);
		add_row(SIGNAL_WALK, 40);
		check_case(number, NO_ROW);
	}
	end_group("channels");
}

/* Widths on both sides of a run and of each level, beside spikes that dwarf the signal. */
static void
test_widths(void)
{
	static const uint32_t edges[] = {2, 16, 31, 64, 256, 1024, 4096};

	for (size_t edge = 0; edge < lengthof(edges); edge++)
		for (uint32_t width = edges[edge] - 1; width <= edges[edge] + 1; width++)
		{
			uint32_t length = width < 100 ? 66000 : 4500;
			float *values;

			begin_case(width, 2);
			job.options.normalization = NORMALIZATION_SLIDING;
			job.options.width = width;
			add_query(SIGNAL_NOISE, 9);
			add_row(SIGNAL_NOISE, 11);
			values = add_row(width % 2 ? SIGNAL_OFFSET : SIGNAL_PLATEAUS, length);
			values[pick(100)] = width % 3 ? 1e30F : -FLT_MAX;
			add_gaps(values, length);
			check_case(width, NO_ROW);
		}
	end_group("sliding widths");
}

/* Each match ends a fixed step after the last, until a gap, a spike or the row's end intervenes. */
static void
test_evenly_spaced_matches(void)
{
	for (uint32_t number = 0; number < 24; number++)
	{
		uint32_t period = 1 + number % 2 * pick(12);
		uint32_t length;
		float *query;

		begin_case(number, 100 + number * 4);
		job.options.normalization = pick(2);
		job.options.warping = pick(2);
		job.options.per_row = pick(3) == 0 ? 40 + pick(40) : UNBOUNDED;
		length = 1 + pick(12);
		query = add_query(SIGNAL_NOISE, length);
		if (pick(2) == 0)
			repeat_values(query, length, period, 0);
		for (uint32_t row = 1 + pick(2); row > 0; row--)
		{
			uint32_t count = 300 + pick(900);

			repeat_values(add_row(SIGNAL_NOISE, count), count, period, pick(4));
		}
		check_case(number, NO_ROW);
	}
	end_group("evenly spaced matches");
}

static void
begin_whole_case(uint32_t seed, uint32_t k, uint32_t radius)
{
	begin_case(seed, k);
	job.options.is_whole = true;
	job.options.radius = radius;
}

/* Rows of one length, of nearly one, and of any; enough of them for the bounds to drop some. */
static void
test_whole_rows(uint32_t cases)
{
	for (uint32_t number = 0; number < cases; number++)
	{
		Signal kind = number % SIGNAL_KINDS;
		uint32_t length;
		uint32_t spread;

		begin_whole_case(number + 7000000, 1, UNBOUNDED);
		job.options.radius = pick(3) == 0 ? UNBOUNDED : pick(pick(2) == 0 ? 4 : 70);
		job.options.k = pick(7) == 0 ? UNBOUNDED : 1 + pick(2) * pick(16);
		job.options.channels = pick(4) == 0 ? 2 + pick(3) : 1;
		length = 1 + pick(pick(3) == 0 ? 200 : 40);
		spread = 1 + pick(2) * pick(pick(2) == 0 ? 10 : 100);
		for (uint32_t count = 1 + pick(3); count > 0; count--)
			add_query(kind, length + pick(spread));
		if (pick(3) == 0)
			queries[0].bound = (float) pick(2 * length);
		for (uint32_t count = 1 + pick(pick(3) == 0 ? 5 : 100); count > 0; count--)
		{
			uint32_t own_length = length + pick(spread);
			float *values = add_row(kind, own_length);

			if (pick(9) == 0)
				add_gaps(values, own_length * job.options.channels);
		}
		check_case(number, NO_ROW);
	}
	end_group("random whole series");
}

/* With this many rows a GPU keeps its fewest lanes, so each length has a strip of another height.
 */
static void
test_whole_strips(void)
{
	static const uint32_t lengths[] = {33, 38, 43, 44,  49,  54,   59,  61,
	                                   62, 63, 64, 127, 150, 2047, 2100};

	for (uint32_t number = 0; number < lengthof(lengths); number++)
	{
		begin_whole_case(number, UNBOUNDED, UNBOUNDED);
		job.options.penalty = 0;
		add_query(SIGNAL_WALK, lengths[number]);
		for (uint32_t row = 0; row < (lengths[number] < 1000 ? 500 : 30); row++)
			add_row(SIGNAL_WALK, 1 + pick(40));
		check_case(number, NO_ROW);
	}
	end_group("whole series in full lanes");
}

/*
 * Pairs that take several passes or launches, or are too long for a bundle. With a band the first
 * row stays short, because a difference in length widens the band to nearly the whole matrix.
 */
static void
test_long_pairs(void)
{
	static const uint32_t shapes[][4] = {
		{1, 70000, UNBOUNDED, 1},  {70000, 3, UNBOUNDED, 1}, {70000, 70010, 5, 1},
		{1025, 4096, 31, 1},       {4096, 1025, 0, 1},       {16385, 300, UNBOUNDED, 1},
		{15, 24000, UNBOUNDED, 7}, {3000, 3000, 700, 2},     {40, 1500, 3, 100},
	};

	for (uint32_t number = 0; number < lengthof(shapes); number++)
	{
		uint32_t ninth = shapes[number][1] / 9 + 1;

		begin_whole_case(number, 2, shapes[number][2]);
		job.options.channels = shapes[number][3];
		add_query(SIGNAL_WALK, shapes[number][0]);
		add_row(SIGNAL_WALK, shapes[number][2] == UNBOUNDED ? ninth : min_u32(ninth, 500));
		add_row(SIGNAL_WALK, shapes[number][1]);
		add_row(SIGNAL_WALK, shapes[number][1] - 2);
		check_case(number, NO_ROW);
	}
	end_group("long pairs");
}

/* The first few are too large to keep, and are traced from checkpoints. */
static void
test_paths(uint32_t cases)
{
	static const uint32_t shapes[][3] = {
		{2000, 1700, UNBOUNDED}, {3000, 3100, 300}, {40, 50000, 0}, {50000, 3, UNBOUNDED}};

	for (uint32_t number = 0; number < cases; number++)
	{
		const uint32_t *shape = number < lengthof(shapes) ? shapes[number] : NULL;
		Signal kind = (number + SIGNAL_DIGITS) % SIGNAL_KINDS;

		begin_whole_case(number, 1, UNBOUNDED);
		job.options.radius = shape != NULL ? shape[2] : pick(2) == 0 ? pick(6) : UNBOUNDED;
		job.options.channels = 1 + number % 3;
		add_query(kind, shape != NULL ? shape[0] : 1 + pick(70));
		add_row(kind, shape != NULL ? shape[1] : number % 5 == 0 ? queries->length : 1 + pick(70));
		check_path(number);
	}
	end_group("paths");
}

int
main(int argc, char **argv)
{
	uint32_t cases = argc > 1 ? (uint32_t) strtoul(argv[1], NULL, 10) : 0;

	if (argc < 2 || argc > 2 + MAX_LIBRARIES)
	{
		fprintf(stderr, "usage: engine_test CASES [LIBRARY.so ...]\n");
		return 2;
	}
	choose_devices(argv + 2, argc - 2);
	test_query_lengths(WARPING_FREE, "query lengths");
	test_query_lengths(WARPING_LIMITED, "query lengths under limited warping");
	test_row_lengths();
	test_long_matches();
	if (argc > 2)
		test_full_lanes();
	test_range();
	test_channels();
	test_weights(cases);
	test_weighted_range();
	test_widths();
	test_windows(cases);
	test_evenly_spaced_matches();
	test_random(cases, NORMALIZATION_NONE, 2, WARPING_FREE, "random cases");
	test_random(cases / 2, NORMALIZATION_SLIDING, 1, WARPING_FREE, "random sliding cases");
	test_random(cases / 2, NORMALIZATION_WINDOW, 2, WARPING_FREE, "random window cases");
	test_random(cases, NORMALIZATION_NONE, 3, WARPING_LIMITED, "random limited cases");
	test_pruned_searches(cases);
	test_whole_rows(cases);
	test_whole_strips();
	test_long_pairs();
	test_paths(cases);
	test_joins(cases);
	test_profiles(cases);
	return end_tests();
}
