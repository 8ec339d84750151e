/*
 * The mean and deviation of any stretch of a series, in time that hardly depends on its length.
 *
 * Nothing is ever subtracted from a running sum, so there is no drift, and a spike leaves no trace
 * once it is out of the stretch. Sums are taken about a pivot that is one of the stretch's own
 * samples: little then cancels, and equal samples give exactly zero.
 *
 * Every device runs this same code, and so gets the same bits.
 */
#ifndef GPUSDTW_TALLY_H
#define GPUSDTW_TALLY_H

#include "engine/zscore.h"

/* A pyramid's lowest tallies are of this many samples, and each level above has a quarter as many.
 */
#define RUN_SHIFT 4
#define RUN_LENGTH (1 << RUN_SHIFT)
#define LEVEL_SHIFT 2
#define LEVEL_FAN (1 << LEVEL_SHIFT)

typedef struct Tally
{
	float pivot;
	uint32_t count;
	double sum;
	double squares;
} Tally;

/* Many series can share one array of tallies, as if they lay apart in a longer one. */
typedef struct Pyramid
{
	const float *values;
	uint32_t length;
	Tally *tallies;
	uint32_t first; /* where the series starts in that longer one */
	uint32_t total; /* and its length */
} Pyramid;

/* The tallies of RUN_LENGTH windows that follow one another. */
typedef struct RunTallies
{
	float pivot;
	uint32_t counts[RUN_LENGTH];
	double sums[RUN_LENGTH];
	double squares[RUN_LENGTH];
} RunTallies;

/* The window of a position starts `lead` before it, but is shifted to stay inside the series. */
typedef struct Framing
{
	uint32_t width; /* at most the series' length */
	uint32_t lead;
} Framing;

ON_ANY_DEVICE size_t
pyramid_size(uint32_t total)
{
	return total / RUN_LENGTH * (size_t) LEVEL_FAN / (LEVEL_FAN - 1) + 1;
}

/* Adds a sample to a tally that has its pivot. */
ON_ANY_DEVICE void
tally_extend(Tally *tally, float value)
{
	double deviation = (double) (is_sample(value) ? value : tally->pivot) - tally->pivot;

	tally->count += is_sample(value);
	tally->sum += deviation;
	tally->squares += deviation * deviation;
}

ON_ANY_DEVICE void
tally_add(Tally *tally, const float *values, uint32_t from, uint32_t to)
{
	for (; from < to && tally->count == 0; from++)
		if (is_sample(values[from]))
		{
			tally->pivot = values[from];
			tally->count = 1;
		}
	for (; from < to; from++)
		tally_extend(tally, values[from]);
}

ON_ANY_DEVICE void
tally_merge(Tally *tally, Tally other)
{
	double shift;
	double sum;

	if (tally->count == 0)
		tally->pivot = other.pivot;
	shift = (double) other.pivot - tally->pivot;
	sum = other.sum + other.count * shift;
	tally->count += other.count;
	tally->sum += sum;
	tally->squares += other.squares + shift * (other.sum + sum);
}

/* The variance, times the square of the count. */
ON_ANY_DEVICE double
tally_spread(Tally tally)
{
	return tally.count * tally.squares - tally.sum * tally.sum;
}

ON_ANY_DEVICE Scale
tally_scale(Tally tally)
{
	Scale scale = {tally.pivot + tally.sum / tally.count, tally.count / sqrt(tally_spread(tally))};

	scale.factor = tally_spread(tally) > 0 ? scale.factor : 0;
	return scale;
}

/* As scaled(), for a tally that is used only once. */
ON_ANY_DEVICE float
tally_zscore(Tally tally, float value)
{
	double excess = ((double) value - tally.pivot) * tally.count - tally.sum;
	float result = (float) (excess / sqrt(tally_spread(tally)));

	return !is_sample(value) ? INFINITY : tally_spread(tally) > 0 ? result : 0;
}

/* The level whose tallies are each of 1 << shift samples. Only whole ones are kept. */
ON_ANY_DEVICE Tally *
pyramid_level(const Pyramid *pyramid, uint32_t shift)
{
	Tally *level = pyramid->tallies + (pyramid->first >> shift);

	for (uint32_t below = RUN_SHIFT; below < shift; below += LEVEL_SHIFT)
		level += pyramid->total >> below;
	return level;
}

/* Windows of a width need each level whose tallies are no longer. */
ON_ANY_DEVICE bool
pyramid_needs_level(uint32_t width, uint32_t shift)
{
	return (width >> shift) > 0;
}

/* The level below must be complete. */
ON_ANY_DEVICE void
pyramid_build(const Pyramid *pyramid, uint32_t shift, uint32_t index)
{
	Tally tally = {0};

	if (shift == RUN_SHIFT)
		tally_add(&tally, pyramid->values, index * RUN_LENGTH, (index + 1) * RUN_LENGTH);
	else
		for (uint32_t part = index * LEVEL_FAN; part < (index + 1) * LEVEL_FAN; part++)
			tally_merge(&tally, pyramid_level(pyramid, shift - LEVEL_SHIFT)[part]);
	pyramid_level(pyramid, shift)[index] = tally;
}

ON_ANY_DEVICE Tally
pyramid_tally(const Pyramid *pyramid, uint32_t from, uint32_t to)
{
	uint32_t low = divide_up(from, RUN_LENGTH);
	uint32_t high = max_u32(to / RUN_LENGTH, low);
	const Tally *tallies = pyramid->tallies;
	Tally tally = {0};

	tally_add(&tally, pyramid->values, from, min_u32(to, low * RUN_LENGTH));
	tally_add(&tally, pyramid->values, high * RUN_LENGTH, to);
	for (uint32_t shift = RUN_SHIFT; low < high; shift += LEVEL_SHIFT)
	{
		const Tally *level = tallies + (pyramid->first >> shift);

		while (low < high && low % LEVEL_FAN != 0)
			tally_merge(&tally, level[low++]);
		while (low < high && high % LEVEL_FAN != 0)
			tally_merge(&tally, level[--high]);
		low /= LEVEL_FAN;
		high /= LEVEL_FAN;
		tallies += pyramid->total >> shift;
	}
	return tally;
}

ON_ANY_DEVICE uint32_t
window_start(const Pyramid *pyramid, Framing framing, uint32_t position)
{
	return min_u32(max_u32(position, framing.lead) - framing.lead, pyramid->length - framing.width);
}

/* What the windows of the run from `position` have in common. */
ON_ANY_DEVICE Tally
tally_core(const Pyramid *pyramid, Framing framing, uint32_t position)
{
	uint32_t from = window_start(pyramid, framing, position + RUN_LENGTH - 1);
	uint32_t to = window_start(pyramid, framing, position) + framing.width;

	return pyramid_tally(pyramid, from, max_u32(from, to));
}

/* Each window is the core, which must have a sample, and a few samples on either side. */
ON_ANY_DEVICE void
tally_run(const Pyramid *pyramid, Framing framing, uint32_t position, Tally core, RunTallies *run)
{
	Tally before = {core.pivot};

	run->pivot = core.pivot;
	UNROLL_RUN
	for (uint32_t at = RUN_LENGTH; at-- > 0;)
	{
		uint32_t start = window_start(pyramid, framing, position + at);

		if (at < RUN_LENGTH - 1 && start < window_start(pyramid, framing, position + at + 1))
			tally_extend(&before, pyramid->values[start]);
		run->counts[at] = before.count;
		run->sums[at] = before.sum;
		run->squares[at] = before.squares;
	}
	UNROLL_RUN
	for (uint32_t at = 0; at < RUN_LENGTH; at++)
	{
		uint32_t start = window_start(pyramid, framing, position + at);

		if (at > 0 && start > window_start(pyramid, framing, position + at - 1))
			tally_extend(&core, pyramid->values[start + framing.width - 1]);
		run->counts[at] += core.count;
		run->sums[at] += core.sum;
		run->squares[at] += core.squares;
	}
}

ON_ANY_DEVICE Tally
run_tally(const RunTallies *run, uint32_t at)
{
	Tally tally = {run->pivot, run->counts[at], run->sums[at], run->squares[at]};

	return tally;
}

ON_ANY_DEVICE Framing
sliding_framing(const Pyramid *pyramid, uint32_t width)
{
	Framing framing = {min_u32(width, pyramid->length), width / 2};

	return framing;
}

/* Writes the sliding z-scores of the run from `position`, unless it is cut short or has no core. */
ON_ANY_DEVICE bool
slide_whole_run(const Pyramid *pyramid, uint32_t width, uint32_t position, float *__restrict scores)
{
	Framing framing = sliding_framing(pyramid, width);
	Tally core = tally_core(pyramid, framing, position);
	const float *values = pyramid->values + position;
	RunTallies run;

	if (core.count == 0 || position + RUN_LENGTH > pyramid->length)
		return false;
	tally_run(pyramid, framing, position, core, &run);
	UNROLL_ON_GPU
	for (uint32_t at = 0; at < RUN_LENGTH; at++)
		scores[at] = tally_zscore(run_tally(&run, at), values[at]);
	return true;
}

/* For the other runs. */
ON_ANY_DEVICE void
slide_one_by_one(const Pyramid *pyramid, uint32_t width, uint32_t position, float *scores)
{
	Framing framing = sliding_framing(pyramid, width);

	for (uint32_t at = position; at < min_u32(position + RUN_LENGTH, pyramid->length); at++)
	{
		uint32_t start = window_start(pyramid, framing, at);
		float value = pyramid->values[at];

		scores[at - position] =
			is_sample(value)
				? tally_zscore(pyramid_tally(pyramid, start, start + framing.width), value)
				: INFINITY;
	}
}

#endif
