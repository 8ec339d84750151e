/*
 * The arithmetic of z-scoring, which every device must follow to the bit.
 *
 * A series is cut into chunks. Each chunk is measured in two passes, for its sum and then for
 * the squares about its own mean, and the chunks are merged the same way; so nothing cancels.
 * Every sum puts term i in slot i % ZSCORE_SLOTS, in order, and then adds the upper half of the
 * slots to the lower until one is left. No operation may be fused.
 *
 * Sums of equal floats are exact in a double at any length that an array can have, so the
 * squares are zero exactly when all values are equal.
 */
#ifndef GPUSDTW_ZSCORE_H
#define GPUSDTW_ZSCORE_H

#include <math.h>

#include "engine/base/any_device.h"
#include "engine/base/job.h"

#define ZSCORE_CHUNK 1024
#define ZSCORE_SLOTS 32

/* A z-score is (value - mean) * factor. */
typedef struct Scale
{
	double mean;
	double factor;
} Scale;

typedef struct Moments
{
	double count;
	double sum;
	double squares;
} Moments;

ON_ANY_DEVICE int
is_sample(float value)
{
	return fabsf(value) < INFINITY;
}

ON_ANY_DEVICE double
mean_of(double sum, double count)
{
	return count > 0 ? sum / count : 0;
}

ON_ANY_DEVICE double
square_about(float value, double mean)
{
	double deviation = (double) value - mean;

	return is_sample(value) ? deviation * deviation : 0;
}

ON_ANY_DEVICE double
chunk_squares_about(Moments chunk, double mean)
{
	double deviation = mean_of(chunk.sum, chunk.count) - mean;

	return chunk.squares + chunk.count * (deviation * deviation);
}

ON_ANY_DEVICE Scale
scale_of(Moments series)
{
	Scale scale = {mean_of(series.sum, series.count), 0};

	if (series.squares > 0)
		scale.factor = 1 / sqrt(series.squares / series.count);
	return scale;
}

/* Gaps become +Infinity. */
ON_ANY_DEVICE float
scaled(float value, Scale scale)
{
	float result = (float) (((double) value - scale.mean) * scale.factor);

	return is_sample(value) ? result : INFINITY;
}

#endif
