/* What runs a profile job's kernels. Each call returns false on a failure that `error` describes.
 */
#ifndef GPUSDTW_PROFILER_H
#define GPUSDTW_PROFILER_H

#include "engine/profile/diagonal.h"
#include "engine/profile/warped.h"

#define MAX_SWATH_ROWS 32768
#define MAX_BATCH_SCANS 16384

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

	/* Leaves what the sweeps have found in the table. */
	bool (*collect)(Profiler *profiler);

	/* These two are for warped costs between compared windows, and leave the table alone. */
	bool (*align)(Profiler *profiler, WindowPair *pairs, uint32_t count);
	bool (*scan)(Profiler *profiler, NeighbourScan *scans, uint32_t count);

	/*
	 * `load` sets these two. The breadth is about how many diagonals, or pairs, keep all of the
	 * device busy, and is a multiple of SCAN_GRAIN. A call of more than the breadth has at most
	 * most_cells, even if no bound prunes any, for the sake of a device that cannot be stopped.
	 */
	uint32_t breadth;
	uint64_t most_cells;

	const char *error;
};

#endif
