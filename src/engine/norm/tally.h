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

#include "engine/norm/zscore.h"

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

/* Whether a float can hold the spread and its root. */
ON_ANY_DEVICE bool
is_moderate(double spread)
{
	return (spread > 1e-30) & (spread < 1e30);
}

/*
 * 1 / sqrtf(value), with both roundings, for a moderate value. NVIDIA's compiler takes these same
 * steps, but branches around each for extreme values, which keeps a run's roots from overlapping.
 */
ON_ANY_DEVICE float
inverse_root(float value)
{
#ifdef __CUDA_ARCH__
	float guess;
	float root;

	asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(value));
	root = value * guess;
	root = fmaf(fmaf(-root, root, value), 0.5F * guess, root);
	asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(root));
	return fmaf(guess, fmaf(-root, guess, 1), guess);
#else
	return 1 / sqrtf(value);
#endif
}

/*
 * As scaled(), for a spread that is moderate or 0. A float's root and one step of Newton's method
 * are right to 14 digits, and much quicker than a double's root and a division.
 */
ON_ANY_DEVICE float
quick_zscore(Tally tally, float value)
{
	double spread = tally_spread(tally);
	double guess = is_moderate(spread) ? inverse_root((float) spread) : 0.0F;
	double excess = ((double) value - tally.pivot) * tally.count - tally.sum;
	float result = (float) (excess * guess * (1.5 - 0.5 * spread * guess * guess));

	return is_sample(value) ? result : INFINITY;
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

/* What each sample of a run adds to a tally. */
typedef struct Terms
{
	uint32_t counts[RUN_LENGTH];
	double sums[RUN_LENGTH];
	double squares[RUN_LENGTH];
} Terms;

typedef struct RunValues
{
	float at[RUN_LENGTH + 4];
} RunValues;

/*
 * Gives the RUN_LENGTH values, or a copy of them in `room`. On an NVIDIA GPU, each load of a wave
 * would touch a line for every other thread, so it takes four values at a time. Such loads must be
 * aligned, and each of them includes a value that was asked for.
 */
ON_ANY_DEVICE const float *
read_run(const float *values, RunValues *room)
{
#ifdef __CUDA_ARCH__
	uint32_t skipped = (uintptr_t) values / sizeof(float) % 4;
	const float4 *quads = (const float4 *) (values - skipped);

	UNROLL_ON_GPU
	for (uint32_t at = 0; at <= RUN_LENGTH; at += 4)
	{
		float4 quad = at < RUN_LENGTH || skipped > 0 ? __ldg(quads + at / 4) : float4{};

		room->at[at] = quad.x;
		room->at[at + 1] = quad.y;
		room->at[at + 2] = quad.z;
		room->at[at + 3] = quad.w;
	}
	UNROLL_ON_GPU
	for (uint32_t at = 0; at <= RUN_LENGTH; at++)
		room->at[at] = skipped >= 2 ? room->at[at + 2] : room->at[at];
	UNROLL_ON_GPU
	for (uint32_t at = 0; at < RUN_LENGTH; at++)
		room->at[at] = skipped % 2 == 1 ? room->at[at + 1] : room->at[at];
	return room->at;
#else
	return values;
#endif
}

/* `values` has RUN_LENGTH, of which only those in [from, to) are counted. */
ON_ANY_DEVICE void
measure_terms(const float *values, uint32_t from, uint32_t to, float pivot, Terms *terms)
{
	UNROLL_ON_GPU
	for (uint32_t at = 0; at < RUN_LENGTH; at++)
	{
		uint32_t counts = (at >= from) & (at < to) & is_sample(values[at]);
		double deviation = (double) (counts ? values[at] : pivot) - pivot;

		terms->counts[at] = counts;
		terms->sums[at] = deviation;
		terms->squares[at] = deviation * deviation;
	}
}

ON_ANY_DEVICE void
fold_terms(Terms *terms, uint32_t half)
{
	UNROLL_RUN
	for (uint32_t at = 0; at < half; at++)
	{
		terms->counts[at] += terms->counts[at + half];
		terms->sums[at] += terms->sums[at + half];
		terms->squares[at] += terms->squares[at + half];
	}
}

ON_ANY_DEVICE Tally
tally_whole_run(const float *values)
{
	Tally tally = {0};
	RunValues room;
	Terms terms;

	for (uint32_t at = 0; at < RUN_LENGTH && tally.count == 0; at++)
		tally_add(&tally, values, at, at + 1);
	measure_terms(read_run(values, &room), 0, RUN_LENGTH, tally.pivot, &terms);
	fold_terms(&terms, 8);
	fold_terms(&terms, 4);
	fold_terms(&terms, 2);
	fold_terms(&terms, 1);
	tally.count = terms.counts[0];
	tally.sum = terms.sums[0];
	tally.squares = terms.squares[0];
	return tally;
}

/* The level below must be complete. */
ON_ANY_DEVICE void
pyramid_build(const Pyramid *pyramid, uint32_t shift, uint32_t index)
{
	Tally tally = {0};

	if (shift == RUN_SHIFT)
		tally = tally_whole_run(pyramid->values + (size_t) index * RUN_LENGTH);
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
	uint32_t first = window_start(pyramid, framing, position);
	uint32_t moves = window_start(pyramid, framing, position + RUN_LENGTH - 1) - first;
	Tally before = {core.pivot};
	Terms leaving;
	Terms entering;

	if (moves == RUN_LENGTH - 1)
	{
		RunValues room;

		measure_terms(read_run(pyramid->values + first, &room), 0, moves, core.pivot, &leaving);
		measure_terms(read_run(pyramid->values + first + framing.width - 1, &room), 1, RUN_LENGTH,
		              core.pivot, &entering);
	}
	else
	{
		/* Near an end of the series, some of the windows are the same. */
		float lefts[RUN_LENGTH];
		float rights[RUN_LENGTH];
		uint32_t still = min_u32(max_u32(position, framing.lead) - position, RUN_LENGTH);

		UNROLL_ON_GPU
		for (uint32_t at = 0; at < RUN_LENGTH; at++)
		{
			uint32_t start = window_start(pyramid, framing, position + at);

			lefts[at] = pyramid->values[start];
			rights[at] = pyramid->values[start + framing.width - 1];
		}
		measure_terms(lefts, still, still + moves, core.pivot, &leaving);
		measure_terms(rights, still + 1, still + moves + 1, core.pivot, &entering);
	}

	run->pivot = core.pivot;
	UNROLL_RUN
	for (uint32_t at = RUN_LENGTH; at-- > 0;)
	{
		run->counts[at] = before.count += leaving.counts[at];
		run->sums[at] = before.sum += leaving.sums[at];
		run->squares[at] = before.squares += leaving.squares[at];
	}
	UNROLL_RUN
	for (uint32_t at = 0; at < RUN_LENGTH; at++)
	{
		run->counts[at] += core.count += entering.counts[at];
		run->sums[at] += core.sum += entering.sums[at];
		run->squares[at] += core.squares += entering.squares[at];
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

/* Whether the run from `position` can be tallied all at once, and then scored by score_run. */
ON_ANY_DEVICE bool
run_is_complete(const Pyramid *pyramid, uint32_t position, Tally core)
{
	return core.count > 0 && position + RUN_LENGTH <= pyramid->length;
}

/* Returns false if a spread is too extreme for it. */
ON_ANY_DEVICE bool
score_run(const RunTallies *run, const float *values, float *__restrict scores)
{
	uint32_t extremes = 0;

	UNROLL_ON_GPU
	for (uint32_t at = 0; at < RUN_LENGTH; at++)
	{
		double spread = tally_spread(run_tally(run, at));

		scores[at] = quick_zscore(run_tally(run, at), values[at]);
		extremes += !is_moderate(spread) & (spread != 0);
	}
	return extremes == 0;
}

/* For the other runs. */
ON_ANY_DEVICE void
slide_one_by_one(const Pyramid *pyramid, Framing framing, uint32_t position, float *scores)
{
	for (uint32_t at = position; at < min_u32(position + RUN_LENGTH, pyramid->length); at++)
	{
		uint32_t start = window_start(pyramid, framing, at);
		float value = pyramid->values[at];

		scores[at - position] =
			is_sample(value)
				? scaled(value, tally_scale(pyramid_tally(pyramid, start, start + framing.width)))
				: INFINITY;
	}
}

#endif
