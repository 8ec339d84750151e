/*
 * The z-scores of a window, which every device must follow to the bit.
 *
 * A window's points are the sums of its blocks of `factor` samples; under 'window' a block is one
 * sample. Their z-scores are those of the blocks' means. All sums are in float64 and in order, and
 * those of the points are taken about the first, so that equal points give exactly zero.
 */
#ifndef GPUSDTW_WINDOW_NORM_H
#define GPUSDTW_WINDOW_NORM_H

#include "engine/norm/tally.h"

/* A GPU's thread waits for so many loads at once. */
#define LOADED_SAMPLES 16

ON_ANY_DEVICE double
block_sum(const float *samples, uint32_t factor)
{
	double sum = samples[0];

	for (uint32_t at = 1; at < factor; at++)
		sum += samples[at];
	return sum;
}

/* From the sums about the first point. The mean is not finite if there was a gap. */
ON_ANY_DEVICE Scale
scale_of_points(double first, uint32_t count, double sum, double squares)
{
	Tally about_first = {0, count, sum, squares};
	Scale scale = tally_scale(about_first);

	scale.mean += first;
	return scale;
}

/* Writes `count` z-scores, `stride` apart, which may replace the samples. Returns the points'
 * scale. */
ON_ANY_DEVICE Scale
zscore_window(const float *samples, uint32_t count, uint32_t factor, float *scores, size_t stride)
{
	const size_t length = (size_t) count * factor;
	const double first = block_sum(samples, factor);
	double sum = 0;
	double squares = 0;
	Scale scale = {0, 0};

	UNROLL_ON_GPU
	for (int is_measured = 0; is_measured < 2; is_measured++)
	{
		double point = 0;
		uint32_t filled = 0;

		for (size_t from = 0; from < length; from += LOADED_SAMPLES)
		{
			float loaded[LOADED_SAMPLES];

			UNROLL_ON_GPU
			for (size_t at = 0; at < LOADED_SAMPLES; at++)
				loaded[at] = from + at < length ? samples[from + at] : 0;
			UNROLL_ON_GPU
			for (size_t at = 0; at < LOADED_SAMPLES; at++)
			{
				point += loaded[at];
				if (++filled < factor || from + at >= length)
					continue;
				if (is_measured)
					*scores = (float) ((point - scale.mean) * scale.factor);
				else
				{
					sum += point - first;
					squares += (point - first) * (point - first);
				}
				scores += is_measured ? stride : 0;
				point = 0;
				filled = 0;
			}
		}
		if (!is_measured)
			scale = scale_of_points(first, count, sum, squares);
	}
	return scale;
}

/* Whether the means of a window's blocks have that deviation, given the factor of its scale. */
ON_ANY_DEVICE bool
has_deviation(double inverse, uint32_t factor, float deviation)
{
	return deviation == 0 || (inverse > 0 && inverse * ((double) deviation * factor) <= 1);
}

/*
 * A block's mean, for the group bound. Rounding may make unequal means equal, so the last bit is
 * clear only if the block's samples and the one after them are all the same.
 */
ON_ANY_DEVICE float
rough_mean(double sum, double per_sample, bool is_flat)
{
	float mean = (float) (sum * per_sample);
	uint32_t bits;

	__builtin_memcpy(&bits, &mean, sizeof(bits));
	bits = (bits & ~UINT32_C(1)) | !is_flat;
	__builtin_memcpy(&mean, &bits, sizeof(bits));
	return fabs(sum) < INFINITY ? mean : INFINITY;
}

#endif
