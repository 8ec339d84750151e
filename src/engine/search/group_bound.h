/*
 * Lower bounds that hold for a whole group of windows: B of them, which start one point apart.
 *
 * A lens is a range for the mean of the group's windows, and one for the inverse of their
 * deviation. Through it each value x has a range [z-(x), z+(x)], which holds its z-score in every
 * one of those windows. Three bounds follow, each dearer than the one before. Here q is the query,
 * [L, U] is its envelope, and d(x) is the cost of the difference max(x, 0).
 *
 * 1. The sieve sees only a summary of each block of B values. A group's core is the blocks that all
 *    its windows have, and its edges are the others. The sieve adds up terms of two kinds, and
 *    their mirror images for values that are too high:
 *
 *        B d(the least mean that L has under a block of the core - z+(that block's mean))
 *        R d(the mean of a run of R points of q - max(z+(the highest value in its reach), a))
 *
 *    The first kind is LB_Keogh (Keogh and Ratanamahatana 2005) on means, which is lower because d
 *    is convex. The second pays for the points of q that no value comes up to. Its `a` is the
 *    greatest L in the run's reach. The first kind pays only for the way from a value up to its L,
 *    and the second only for the way from `a` up to q, so a cell that serves both covers both.
 *
 * 2. A group that passes is focused. Its lens is made again from each window's own sums, and
 *    LB_Keogh is taken on each value of the core.
 *
 * 3. The query is then aligned once with the ranges of the core's values, in a band that is B - 1
 *    wider, and with one range for each edge. Each window's own path lies in that band, and pays at
 *    least as much in each cell. Further channels add only their LB_Keogh.
 *
 * The bounds see no gains. Each is a sum of parts that bound what one channel pays on any path, and
 * a weight multiplies that, so each part is multiplied by its channel's weight instead. The weights
 * are taken relative to the first channel's, whose alignment therefore needs none.
 *
 * The sieve also sets aside the groups that are flat in every channel, since their cost is known.
 * Under a least deviation that cost is infinite, and any channel that is sure to lack it is as
 * good as flat.
 *
 * group_template.h has the arithmetic that the devices share, and the account of its rounding.
 */
#ifndef GPUSDTW_GROUP_BOUND_H
#define GPUSDTW_GROUP_BOUND_H

#include "engine/base/any_device.h"
#include "engine/base/job.h"

/* The sieve summarizes this many blocks at a time. */
#define TILE_BLOCKS 1024

/* Groups are focused and aligned on a whole number of strips of their cores. */
#define STRIP_COLUMNS 8

/* Scouting gives the group that is most like the query, of each so many in a tile. */
#define SEED_GROUPS 32

#define PACK_TERMS 4

/* Where each array of a tile's summary starts. All but the extremes are about the tile's pivot. */
enum
{
	SUMMARY_STRIDE = TILE_BLOCKS + 16,
	SUMMARY_MEANS = 0,
	SUMMARY_REACHED_LOWS = SUMMARY_STRIDE, /* of `reach` blocks from this one */
	SUMMARY_REACHED_HIGHS = 2 * SUMMARY_STRIDE,

	/* The terms do not read the rest. */
	SUMMARY_POWERS = 3 * SUMMARY_STRIDE, /* the mean of the squares */
	SUMMARY_LOWS = 4 * SUMMARY_STRIDE,
	SUMMARY_HIGHS = 5 * SUMMARY_STRIDE,
	SUMMARY_MEAN_SUMS = 6 * SUMMARY_STRIDE, /* of `bunch` blocks from this one */
	SUMMARY_POWER_SUMS = 7 * SUMMARY_STRIDE,

	/* Lanes past the tile's last group read beyond the last array. */
	SUMMARY_SIZE = 8 * SUMMARY_STRIDE + TILE_BLOCKS / 4
};

/* weight * d(min(threshold - z+(x), cap)), where x is at `offset` from the group's first mean. */
typedef struct SieveTerm
{
	uint32_t offset;
	float threshold;
	float cap;
	float weight;
} SieveTerm;

typedef struct TermPack
{
	SieveTerm terms[PACK_TERMS];
	float sign; /* -1 if the terms are mirrored, and have -z-(x) in place of z+(x) */
} TermPack;

typedef struct GroupPlan
{
	uint32_t size;    /* B, a power of two */
	uint32_t in_tile; /* a multiple of SEED_GROUPS */

	/* With no core there are no bounds, and every window is aligned. */
	uint32_t core_blocks; /* they follow the group's first block */
	uint32_t last_block;  /* counted from that one */
	uint32_t reach;
	uint32_t bunch;
	uint32_t core_bunches;

	/* So that no kernel divides. */
	float per_value; /* of a block */
	float per_core_block;
	float per_point;
	float edge_share; /* of a window's points */

	/*
	 * The bounds multiply every z-score by a power of two, so that no two differ by more than 1. A
	 * GPU can clamp a result to [0, 1] for nothing. With the first channel's weight taken out,
	 * their costs are then those of the windows times `cost_unit`.
	 */
	float shrink;
	float cost_unit;

	uint32_t strips;
	uint32_t band_width;
	float penalty;

	float flat_cost;    /* of a window whose points are all equal, with the factor */
	uint32_t flat_step; /* between windows that end at most a block of the stream apart */
	float quiet;        /* a little under the options' least deviation */

	/* So many times one for each channel, with those that are likely to cost most first. */
	uint32_t pack_count;
	const TermPack *packs;
} GroupPlan;

/* R, the points of the query that share a term. */
static inline uint32_t
run_length(const GroupPlan *plan)
{
	return plan->size / 2;
}

static inline uint32_t
first_reached_block(const GroupPlan *plan, uint32_t radius, uint32_t run)
{
	return (run - min_u32(run, radius)) / plan->size;
}

/* How much too large a difference of z-scores may be in a bound: see group_template.h. */
extern double score_error(const GroupPlan *plan, uint32_t points);

/* The sizes alone. group_terms.h adds what depends on the query. */
extern GroupPlan group_plan_create(uint32_t points, uint32_t radius, Metric metric,
                                   bool has_bounds);

#endif
