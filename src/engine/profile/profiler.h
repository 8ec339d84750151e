/* What runs a profile job's kernels. Each call returns false on a failure that `error` describes.
 */
#ifndef GPUSDTW_PROFILER_H
#define GPUSDTW_PROFILER_H

#include "engine/profile/diagonal.h"
#include "engine/profile/warped.h"

#define MAX_SWATH_ROWS 32768
#define MAX_BATCH_SCANS 16384

typedef struct Profiler Profiler;
struct Profiler
{
	/* The table must outlive the calls below, and a refresh must come before them. */
	bool (*load)(Profiler *profiler, WindowTable *table);

	/* Takes the table's nearest neighbours, and learns which windows have been withdrawn. */
	bool (*refresh)(Profiler *profiler);

	/* Offers each pair of the swath its Euclidean cost. It may do the same for a few more
	 * diagonals. */
	bool (*sweep)(Profiler *profiler, Swath swath);

	/* Leaves what the sweeps have found in the table. */
	bool (*collect)(Profiler *profiler);

	/* These two are for warped costs between compared windows, and leave the table alone. */
	bool (*align)(Profiler *profiler, WindowPair *pairs, uint32_t count);
	bool (*scan)(Profiler *profiler, NeighbourScan *scans, uint32_t count);

	/* About how many diagonals, or pairs, keep all of the device busy. `load` sets it. */
	uint32_t breadth;
	const char *error;
};

#endif
