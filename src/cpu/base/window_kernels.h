/* The kernels of window search, and what they work on. */
#ifndef GPUSDTW_CPU_WINDOW_KERNELS_H
#define GPUSDTW_CPU_WINDOW_KERNELS_H

#include "engine/search/window_scan.h"

#define MAX_LANES 16

/* Enough for vectors of four lanes. */
#define TILE_WORDS (TILE_BLOCKS / 4 / 64)

/* A tile of groups. It is aligned, and a "vector" is as many of its groups as there are lanes. */
typedef struct GroupTile
{
	float summary[SUMMARY_SIZE];
	float lenses[4 * TILE_BLOCKS];
	float excess[TILE_BLOCKS]; /* of each group's bound over its limit; or its sketch cost */
	int32_t is_flat[TILE_BLOCKS];
	uint32_t group_count;
	float pivot;

	/* A bit for each vector in which some group has no excess, and for each that may have a flat
	 * one. */
	uint64_t live[TILE_WORDS];
	uint64_t flat[TILE_WORDS];
} GroupTile;

/* A group or a window for each lane. */
typedef struct WindowLanes
{
	uint32_t count;
	uint32_t starts[MAX_LANES]; /* a group's place, or a window's column */
	Excerpt excerpts[MAX_LANES];
	float room[MAX_LANES]; /* what its bounds have left of its limit */

	/* The GroupLens of a focused group's first channel, whose LB_Keogh is not taken from the room.
	 */
	float lens[4][MAX_LANES];
} WindowLanes;

typedef struct WindowKernels
{
	/* Gives the rough means of the blocks from `count` columns. It reads `factor` samples more. */
	void (*average_blocks)(const float *samples, uint32_t count, uint32_t factor, float *means);

	/* Takes one channel of the tile, of which it reads tile_values. The next two use that. */
	void (*summarize)(const WindowScan *scan, const float *values, GroupTile *tile);

	/* After the last channel, a flat group is marked, and has an infinite excess. */
	void (*sieve)(const WindowScan *scan, uint32_t channel, GroupTile *tile);
	void (*scout)(const WindowScan *scan, uint32_t channel, GroupTile *tile);

	/* These make the room negative where they rule a group out. Every lane must have an excerpt. */
	void (*focus_groups)(const WindowScan *scan, WindowLanes *groups, float *scratch);
	void (*align_groups)(const WindowScan *scan, Host *host, WindowLanes *groups, float *scratch);

	/* The costs are before the factor. One above the room may be given as any other that is. */
	void (*align_windows)(const WindowScan *scan, Host *host, const WindowLanes *windows,
	                      float *scratch, float *costs);
} WindowKernels;

static inline uint32_t
tile_blocks(const WindowScan *scan, uint32_t group_count)
{
	return round_up(group_count + scan->groups.last_block, MAX_LANES);
}

/* Blocks are read four values at a time, even if they have two. */
static inline uint32_t
tile_values(const WindowScan *scan, uint32_t group_count)
{
	return tile_blocks(scan, group_count) * scan->groups.size + 2;
}

#endif
