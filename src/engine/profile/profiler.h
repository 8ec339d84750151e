/* What runs a profile job's kernels. Each call returns false on a failure that `error` describes.
 */
#ifndef GPUSDTW_PROFILER_H
#define GPUSDTW_PROFILER_H

#include "engine/profile/diagonal.h"
#include "engine/profile/groups.h"

/* A diagonal starts with a whole sum, so a swath is several windows high to repay that. */
#define SWATH_LENGTHS 4
#define MAX_SWATH_ROWS 32768

#define MAX_BATCH_SCANS 16384

/* A swath of tiles has this many rows of groups, and up to so many tiles. */
#define SIEVE_ROWS 64
#define MAX_SIEVE_TILES (UINT32_C(1) << 21)

/* A scan counts as a multiple of this many pairs, because a device takes that many at once. */
#define SCAN_GRAIN 64

/* A Euclidean pair of windows takes about as long as this many cells of an alignment. */
#define PAIR_CELLS 4

typedef struct Profiler Profiler;
struct Profiler
{
	/* The table must outlive the calls below, and a refresh must come before them. */
	bool (*load)(Profiler *profiler, WindowTable *table);

	/* Takes the table's nearest neighbours, and learns which windows have been withdrawn. */
	bool (*refresh)(Profiler *profiler);

	/*
	 * Offers each pair of the swath its Euclidean cost, and may do the same for a few more
	 * diagonals. If direct sums take too long, it sets `end_row` to less than the swath's, and has
	 * finished only the rows before that.
	 */
	bool (*sweep)(Profiler *profiler, Swath swath, uint32_t *end_row);

	/*
	 * The same for warped costs, in two steps. The first takes a swath of groups, whose first
	 * diagonal may be 0, and keeps the tiles that their bound does not rule out. The second offers
	 * each pair its cost, in so many of those tiles from the first.
	 */
	bool (*sieve)(Profiler *profiler, Swath swath, uint32_t *kept);
	bool (*compare_tiles)(Profiler *profiler, uint32_t first, uint32_t count);

	/* Leaves what sweeps and tiles have found in the table. */
	bool (*collect)(Profiler *profiler);

	/* These two are for warped costs between compared windows, and leave the table alone. */
	bool (*align)(Profiler *profiler, WindowPair *pairs, uint32_t count);
	bool (*scan)(Profiler *profiler, NeighbourScan *scans, uint32_t count);

	/*
	 * `load` sets these. The breadth is about how many diagonals, or pairs, keep all of the
	 * device busy, and is a multiple of SCAN_GRAIN. A call of more than the breadth has at most
	 * most_cells, even if no bound prunes any, for the sake of a device that cannot be stopped.
	 */
	uint32_t breadth;
	uint64_t most_cells;

	/* The rows that it wants in a swath of short windows. */
	uint32_t swath_rows;

	const char *error;
};

#endif
