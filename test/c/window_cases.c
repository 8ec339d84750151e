#include "window_cases.h"

#include <math.h>
#include <string.h>

#include "cases.h"

#define lengthof(array) (sizeof(array) / sizeof((array)[0]))

#define MOST_AVERAGED 600

/* Streams long enough for the bounds to drop most windows, at scales that strain rough z-scores. */
static void
test_scales(void)
{
	static const float scales[] = {1, 1, 1e-9F, 1e-25F, 1e30F, 1e-42F};

	for (uint32_t number = 0; number < 18; number++)
	{
		Signal kind = number % 3 == 0   ? SIGNAL_BEATS
		              : number % 3 == 1 ? SIGNAL_WALK
		                                : SIGNAL_OFFSET;
		uint32_t length = 16 + 7 * number;

		begin_case(number, 1 + number % 4 * 2);
		job.options.normalization = NORMALIZATION_WINDOW;
		job.options.per_row = number % 5 < 2 ? 1 + number % 5 : UNBOUNDED;
		job.options.radius = number % 4;
		add_query(kind, length);
		for (uint32_t row = 0; row < 12; row++)
		{
			uint32_t count = 1 + pick(5000);
			float *values = add_row(kind, count);

			for (uint32_t at = 0; at < count; at++)
				values[at] *= scales[number / 3];
		}
		check_case(number, NO_ROW);
	}
	end_group("windows at extreme scales");
}

/* Flat and periodic rows, whose windows tie at no cost or at some, within rows and across them. */
static void
test_tied_windows(uint32_t cases)
{
	for (uint32_t number = 0; number < cases; number++)
	{
		uint32_t period = 1 + number % 2 * (1 + number % 3);
		uint32_t length;
		float *query;

		begin_case(number, 1 + number % 5);
		job.options.normalization = NORMALIZATION_WINDOW;
		job.options.per_row = pick(3) == 0 ? 1 + pick(3) : UNBOUNDED;
		job.options.channels = 1 + (pick(4) == 0);
		job.options.radius = pick(2);
		length = 14 + pick(number % 4 == 0 ? 130 : 50);
		query = add_query(SIGNAL_NOISE, length);
		if (pick(4) > 0)
			repeat_values(query, length * job.options.channels, period, 0);
		for (uint32_t row = 1 + pick(4); row > 0; row--)
		{
			uint32_t count = 1 + pick(6000);
			float *values = add_row(SIGNAL_NOISE, count);
			uint32_t noisy = pick(2) * pick(count);

			repeat_values(values + noisy, count * job.options.channels - noisy, period, pick(6));
		}
		check_case(number, NO_ROW);
	}
	end_group("tied windows");
}

/* Both sides of where a block gets another sample. Each query is in a row, after a gap or before
 * one. */
static void
test_shape_lengths(void)
{
	static const uint32_t edges[] = {256, 512, 768, 1024, 1280, 4096, 32768, MAX_QUERY_LENGTH};

	for (size_t edge = 0; edge < lengthof(edges); edge++)
		for (uint32_t length = edges[edge] - 1;
		     length <= min_u32(edges[edge] + 1, MAX_QUERY_LENGTH); length++)
		{
			uint32_t spare = length < 5000 ? 500 : 40;
			float *query;
			float *values;

			begin_case(length, 2);
			job.options.normalization = NORMALIZATION_SHAPE;
			job.options.channels = 1 + (length % 3 == 0 && length < 5000);
			query = add_query(SIGNAL_WALK, length);
			add_row(SIGNAL_WALK, length + 2);
			values = add_row(SIGNAL_WALK, length + spare);
			memcpy(values + spare / 2, query, length * sizeof(float));
			values[spare / 2 + length - length % 2] = NAN;
			check_case(length, NO_ROW);
		}
	end_group("lengths of shapes");
}

/* Flat stretches, spikes, steps, gaps and copies of the query, some of them a few bits off. */
static void
disturb(float *values, uint32_t count, const float *query, uint32_t length)
{
	static const float heights[] = {3, 300, 3e4F, 1e7F, 1e19F, 1e35F};

	for (uint32_t left = pick(10); left > 0; left--)
	{
		uint32_t from = pick(count);
		uint32_t span = min_u32(1 + pick(3 * length), count - from);
		float height = heights[pick(1 + pick(lengthof(heights)))] * (pick(2) == 0 ? 1.0F : -1.0F);
		uint32_t kind = pick(8);

		for (uint32_t at = 0; at < span; at++)
			if (kind == 0)
				values[from + at] = values[from];
			else if (kind == 1)
				values[from + at] += height;
			else if (kind == 2 && at < 1 + span % 3)
				values[from + at] = span % 2 == 0 ? height : NAN;
			else if (kind >= 3 && at < length)
				values[from + at] = query[at] * (float) (kind % 3 + 1) + (kind > 5 ? height : 0);
	}
}

static bool
has_rough_means(const Kernels *kernels, const float *values, uint32_t count, uint32_t factor)
{
	float means[MOST_AVERAGED];
	bool agrees = true;

	kernels->windows->average_blocks(values, count, factor, means);
	for (const float *block = values; block < values + count; block++)
	{
		double sum = 0;
		bool is_flat = true;

		for (uint32_t at = 0; at < factor; at++)
		{
			sum += block[at];
			is_flat &= block[at] == block[factor];
		}
		agrees &= means[block - values] == rough_mean(sum, 1.0 / factor, is_flat);
	}
	return agrees;
}

/* Pairs of spikes that cancel, at every height, make a block's sum depend on its order. */
static void
test_block_means(void)
{
	for (uint32_t number = 0; number < 400; number++)
	{
		uint32_t factor;
		uint32_t count;
		float *values;

		begin_case(number, 1);
		factor = 2 + pick(255);
		count = 1 + pick(MOST_AVERAGED);
		values = add_row(SIGNAL_WALK, count + factor);
		if (number % 2 == 0)
			disturb(values, count + factor, values, factor);
		else
			for (uint32_t at = pick(count), left = pick(5); left > 0; left--, at = pick(count))
				values[at + 1] = -(values[at] = ldexpf(1.1F, (int) (number / 2 % 60)));
		for (Subject *subject = subjects; subject < subjects + subject_count; subject++)
			if (subject->kernels != NULL)
				record_check(&subject->outcome,
				             has_rough_means(subject->kernels, values, count, factor));
	}
	end_group("the means of blocks");
}

/* Some channel takes part. In a few cases the gains are at the ends of their range. */
void
pick_gains(void)
{
	static const float choices[] = {0, 0, 1, 0.1F, 0.7F, 1.3F, 9, 4e-5F, 3e4F};
	uint32_t count = lengthof(choices) - (pick(4) == 0 ? 0 : 2);
	float *gains = add_gains();

	for (uint32_t channel = 0; channel < job.options.channels; channel++)
		gains[channel] = choices[pick(count)];
	gains[pick(job.options.channels)] = choices[2 + pick(count - 2)];
}

/* Stretches of every length, each so loud that its deviation may be on either side of 1. */
static void
vary_loudness(float *values, uint32_t count, uint32_t length)
{
	static const float factors[] = {0, 1e-3F, 0.1F, 0.5F, 0.9F, 1, 1.1F, 2, 10};

	for (uint32_t at = 0; at < count;)
	{
		float factor = factors[pick(lengthof(factors))];

		for (uint32_t end = min_u32(at + 1 + pick(6 * length), count); at < end; at++)
			values[at] *= factor;
	}
}

/* A square wave's deviation is exact, so each of its windows is at the edge or a bit beyond it. */
static void
test_edge_of_deviation(void)
{
	static const uint32_t lengths[] = {6, 32, 100, 512};

	for (uint32_t number = 0; number < 6 * lengthof(lengths); number++)
	{
		uint32_t length = lengths[number / 6];
		float height = number % 6 < 2 ? 1 : number % 6 < 4 ? 3 : 0.375F;
		float *values;

		begin_case(number, 3);
		job.options.normalization = NORMALIZATION_SHAPE;
		job.options.radius = 1;
		job.options.min_deviation = number % 2 == 0 ? height : nextafterf(height, INFINITY);
		add_query(SIGNAL_NOISE, length);
		values = add_row(SIGNAL_NOISE, 1600);
		for (uint32_t at = 0; at < 1600; at++)
			values[at] = 1000 + (at / divide_up(length, SHAPE_POINTS) % 2 == 0 ? height : -height);
		expected->cost = NAN;
		if (check_case(number, NO_ROW))
			record_check(&accuracy, isnan(expected->cost) == (number % 2 != 0));
	}
	end_group("windows at the edge of the least deviation");
}

/* Noise that is all too quiet needs no alignment, though there is never a limit. */
static void
test_quiet_noise(void)
{
	for (uint32_t number = 0; number < 2; number++)
	{
		double earlier_windows = windows;
		double earlier_aligned = aligned_windows;

		begin_case(number, 5);
		job.options.normalization = NORMALIZATION_SHAPE;
		job.options.channels = 1 + number;
		job.options.min_deviation = 3;
		add_query(SIGNAL_WALK, 64 + 300 * number);
		add_row(SIGNAL_NOISE, 20000);
		check_without_bounds(number, false);
		record_check(&accuracy,
		             aligned_windows - earlier_aligned < (windows - earlier_windows) / 20);
	}
	end_group("quiet noise");
}

/*
 * Long cases of every kind, where the reference would be too slow. If they are refined, they have
 * weights, a least deviation, or both.
 */
static void
test_bound_changes_nothing(uint32_t cases, bool is_refined, const char *group)
{
	static const float levels[] = {0, 0, 0, 1e3F, 1e6F};
	double earlier_windows = windows;
	double earlier_aligned = aligned_windows;

	for (uint32_t number = 0; number < cases; number++)
	{
		Signal kind = number % 3 == 0   ? pick(SIGNAL_KINDS)
		              : number % 3 == 1 ? SIGNAL_WALK
		                                : SIGNAL_BEATS;
		uint32_t length;
		uint32_t rows;
		float level;
		const float *query;

		begin_case(number + 9000000, 1);
		job.options.normalization = NORMALIZATION_WINDOW + number % 2;
		job.options.k = pick(6) == 0 ? UNBOUNDED : 1 + pick(8);
		job.options.per_row = job.options.k == UNBOUNDED || pick(4) == 0 ? 1 + pick(3) : UNBOUNDED;
		job.options.channels = pick(is_refined ? 2 : 5) == 0 ? 2 + pick(2) : 1;
		length = 16 + pick(pick(3) > 0 ? 120 : number % 2 == 0 ? 400 : 1100);
		job.options.radius = pick(2) == 0 ? BY_QUERY : pick(pick(4) == 0 ? 40 : 6);
		rows = 1 + pick(2) * pick(pick(3) == 0 ? 40 : 4);
		level = levels[pick(lengthof(levels))];
		query = add_query(kind, length);
		if (is_refined && number / 6 % 3 != 0)
			job.options.min_deviation = 0.2F * (float) (1 + pick(10));
		if (is_refined && number / 6 % 3 != 1)
			pick_gains();
		for (uint32_t row = 0; row < rows; row++)
		{
			uint32_t count = length + pick(24000 / rows / job.options.channels);
			float *values = add_row(kind, count);

			if (job.options.min_deviation > 0)
				vary_loudness(values, count * job.options.channels, length);
			for (uint32_t at = 0; at < count * job.options.channels; at++)
				values[at] += level;
			disturb(values, count * job.options.channels, query, length);
		}
		check_without_bounds(number, pick(2) == 0);
	}
	if (cases >= 20)
		record_check(&accuracy,
		             aligned_windows - earlier_aligned < (windows - earlier_windows) / 2);
	end_group(group);
}

/* Up to five queries, of which some have one length, one factor or one multiplier. */
static const float *
add_contest(Signal kind, uint32_t least_length, uint32_t spread, uint32_t period)
{
	static const float multipliers[] = {1, 1, 0.37F, 1.27F, 2, 1e-3F};
	uint32_t length = least_length + pick(spread);
	float *first = add_query(kind, length);

	if (period > 0)
		repeat_values(first, length * job.options.channels, period, 0);
	for (uint32_t left = 1 + pick(4); left > 0; left--)
	{
		float *values;

		length = pick(4) == 0 ? length : least_length + pick(spread);
		values = add_rival(kind, length, multipliers[pick(lengthof(multipliers))]);
		queries[job.query_count - 1].given_length = pick(2) == 0 ? length : queries->length;
		if (period > 0 && pick(3) > 0)
			repeat_values(values, length * job.options.channels, period, 0);
	}
	return first;
}

static void
begin_contest_case(uint32_t seed, Normalization normalization)
{
	begin_case(seed, 1);
	job.options.normalization = normalization;
	job.options.k = pick(4) == 0 ? UNBOUNDED : 1 + pick(12);
	job.options.per_row = pick(3) == 0 ? 1 + pick(4) : UNBOUNDED;
	job.options.channels = 1 + (pick(5) == 0);
	job.options.radius = pick(2) == 0 ? BY_QUERY : pick(4);
}

/* A third of them are periodic, so that rivals tie in cost, and in end and start too. */
static void
test_contests(uint32_t cases)
{
	for (uint32_t number = 0; number < cases; number++)
	{
		Signal kind = number % SIGNAL_KINDS;
		uint32_t period = number % 3 == 0 ? 1 + number / 3 % 4 : 0;

		begin_contest_case(number + 7000000, NORMALIZATION_WINDOW);
		add_contest(kind, 1 + pick(20), 1 + pick(50), period);
		if (pick(4) == 0)
			add_contest(kind, 2, 30, period);
		if (pick(4) == 0)
			queries->bound = (float) pick(20);
		for (uint32_t rows = 1 + pick(2) * pick(12), left = rows; left > 0; left--)
		{
			uint32_t count = 1 + pick(1500 / rows);
			float *values = add_row(kind, count);

			if (period > 0)
				repeat_values(values, count * job.options.channels, period, pick(4));
			else if (pick(3) == 0)
				add_gaps(values, count * job.options.channels);
		}
		check_case(number, NO_ROW);
	}
	end_group("contests");
}

static void
test_bounded_contests(uint32_t cases)
{
	for (uint32_t number = 0; number < cases; number++)
	{
		Signal kind = number % 2 == 0 ? SIGNAL_WALK : SIGNAL_BEATS;
		const float *query;

		begin_contest_case(number + 8000000, NORMALIZATION_SHAPE);
		job.options.k = min_u32(job.options.k, job.options.per_row == UNBOUNDED ? 4 : UNBOUNDED);
		query = add_contest(kind, 16, number % 4 == 3 ? 800 : 90, 0);
		for (uint32_t rows = 1 + pick(5), left = rows; left > 0; left--)
		{
			uint32_t count = 1 + pick(16000 / rows / job.options.channels);

			disturb(add_row(kind, count), count * job.options.channels, query, queries->length);
		}
		check_without_bounds(number, pick(2) == 0);
	}
	end_group("contests with and without the group bound");
}

void
test_windows(uint32_t cases)
{
	test_scales();
	test_tied_windows(min_u32(3 * cases, 120));
	test_shape_lengths();
	test_block_means();
	test_bound_changes_nothing(cases, false, "windows with and without the group bound");
	test_bound_changes_nothing(cases / 2, true, "refined windows with and without the group bound");
	test_edge_of_deviation();
	test_quiet_noise();
	test_contests(cases / 2);
	test_bounded_contests(max_u32(cases / 8, 3));
}
