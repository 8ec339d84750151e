/*
 * Warped costs between windows, which every device must follow to the bit.
 *
 * A window's values are seen through its lens, in float32. The cost of two windows is rounded_cost
 * of their DTW within the radius, where a cell is fmaf(difference, difference, least predecessor).
 * That is the first channel's difference. The squares of the others' are summed in the same way,
 * in order and from 0, and are added to the predecessor first.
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
#include "engine/search/band.h"

/* No cost is within it. */
#define NO_LIMIT (-1.0F)

/* The cells (i, j) of a square matrix for which |i - j| is within the radius. */
typedef struct BandShape
{
	uint32_t length;
	uint32_t radius;
} BandShape;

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

/* Of the table's values. It has the table's margins and planes too. */
extern Envelope envelope_of(const WindowTable *table, BandShape shape, Host *host);

extern LensTable lenses_create(Host *host, size_t count);

/* Sets a lens that z-scores with these two. With 0 and 1, it shows the values as they are. One that
 * is never set shows 0. */
extern void lens_focus(const LensTable *lenses, size_t at, double mean, double deviation);

ON_ANY_DEVICE BandShape
window_band(const WindowTable *table)
{
	BandShape shape = {table->length, table->radius};

	return shape;
}

ON_ANY_DEVICE Lens
lens_of(const LensTable *lenses, uint32_t at)
{
	Lens lens = {lenses->scales[at], lenses->shifts[at], lenses->factors[at], lenses->offsets[at]};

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

/* No window can beat it where none is wanted. */
ON_ANY_DEVICE Nearest
nearest_to_beat(const WindowTable *table, uint32_t window)
{
	return window < end_of_subjects(table) && table->lenses.offsets[window] < INFINITY
	           ? nearest_read(&table->nearest[window])
	           : 0;
}

/*
 * A window from `first_rival` on cannot beat this neighbour if its bound, or its cost so far plus a
 * bound on the rest, is above the limit. That is finite.
 */
ON_ANY_DEVICE float
limit_against(const WindowTable *table, Nearest nearest, uint32_t first_rival)
{
	double limit = (nearest_cost(nearest) + table->grid + FLT_MIN) * table->growth;

	if (nearest <= nearest_of(0, first_rival))
		return NO_LIMIT;
	return limit < FLT_MAX ? (float) limit : FLT_MAX;
}

/* The same for either of two windows. */
ON_ANY_DEVICE float
pair_limit(const WindowTable *table, uint32_t row, uint32_t column)
{
	if (column < table->first_later[row] || table->lenses.offsets[row] == INFINITY ||
	    table->lenses.offsets[column] == INFINITY)
		return NO_LIMIT;
	return fmaxf(limit_against(table, nearest_to_beat(table, row), column),
	             limit_against(table, nearest_to_beat(table, column), row));
}

#endif
