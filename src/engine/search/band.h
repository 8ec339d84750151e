/* The Sakoe-Chiba band, and the lower bound that follows from it. */
#ifndef GPUSDTW_BAND_H
#define GPUSDTW_BAND_H

#include "engine/base/any_device.h"
#include "engine/base/job.h"

/* Point i of the query may be aligned with sample j if j - i is in [low, high]. */
typedef struct Band
{
	int32_t low;
	int32_t high;
} Band;

/* The radius is widened by the difference in lengths. It may be UNBOUNDED. */
ON_ANY_DEVICE Band
band_between(uint32_t points, uint32_t samples, uint32_t radius)
{
	uint32_t shorter = min_u32(points, samples);
	uint32_t reach = min_u32(radius, 2 * MAX_WHOLE_LENGTH);
	Band band = {-(int32_t) (reach + points - shorter), (int32_t) (reach + samples - shorter)};

	return band;
}

/* The band that holds those of all series from the shortest to the longest. */
ON_ANY_DEVICE Band
band_of_any(uint32_t points, uint32_t shortest, uint32_t longest, uint32_t radius)
{
	Band band = {band_between(points, shortest, radius).low,
	             band_between(points, longest, radius).high};

	return band;
}

/* For each of `count` samples, the range of the points that it can be aligned with. */
typedef struct Envelope
{
	float *lows;
	float *highs;
	uint32_t count;
} Envelope;

/*
 * LB_Keogh's envelope; but the first sample has only the first point, as in LB_Kim. It takes
 * linear time. `queue` is scratch, with room for `length`.
 */
extern void envelope_fill(Envelope envelope, const float *points, uint32_t length, Band band,
                          uint32_t *queue);

/* How much a sum of this many terms can grow or shrink by rounding, as a factor, with room. */
extern double rounding_growth(double terms);

#endif
