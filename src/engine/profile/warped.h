/*
 * Warped costs between windows, which every device must follow to the bit.
 *
 * A window's values are seen through its lens, in float32. The cost of two windows is rounded_cost
 * of their DTW within the radius, where a cell is fmaf(difference, difference, least predecessor).
 *
 * Two lower bounds come first: LB_Keogh of each window against the other's envelope. A lens never
 * reverses the order of two values, so a window's envelope is the table's lows and highs seen
 * through it. Each term of a bound is then at most a term of the cost, and only the order of the
 * sums differs.
 */
#ifndef GPUSDTW_WARPED_H
#define GPUSDTW_WARPED_H

#include <float.h>

#include "engine/profile/window_table.h"

/* The scale is a power of two that brings any deviation into range. The rest z-score the value. */
typedef struct Lens
{
	float scale;
	float shift;
	float factor;
	float offset;
} Lens;

/* A search for one window's neighbour among [from, to), all of which are far enough to be one. */
typedef struct NeighbourScan
{
	Nearest nearest; /* the one to beat, and then the result */
	uint32_t window;
	uint32_t from;
	uint32_t to;
} NeighbourScan;

ON_ANY_DEVICE Lens
lens_of(const WindowTable *table, uint32_t window)
{
	Lens lens = {table->scales[window], table->shifts[window], table->factors[window],
	             table->offsets[window]};

	return lens;
}

ON_ANY_DEVICE float
through_lens(Lens lens, float value)
{
	return fmaf(fmaf(value, lens.scale, lens.shift), lens.factor, lens.offset);
}

/* Steps of the table's stride visit every position of a window, and spread evenly from the start.
 */
ON_ANY_DEVICE uint32_t
next_position(const WindowTable *table, uint32_t position)
{
	position += table->stride;
	return position < table->length ? position : position - table->length;
}

/* Finite. A pair whose bound, or whose cost so far plus a bound on the rest, is above it loses. */
ON_ANY_DEVICE float
limit_to_beat(const WindowTable *table, Nearest nearest)
{
	double limit = (nearest_cost(nearest) + table->grid + FLT_MIN) * table->growth;

	return limit < FLT_MAX ? (float) limit : FLT_MAX;
}

/* Whether no window from this one on can beat it. */
ON_ANY_DEVICE bool
is_unbeatable(Nearest nearest, uint32_t first_rival)
{
	return nearest <= nearest_of(0, first_rival);
}

#endif
