/* Subsequence search that skips the cells that cannot matter. Its matches are the dense search's.
 */
#ifndef GPUSDTW_PRUNE_H
#define GPUSDTW_PRUNE_H

#include "engine/search/subsequence.h"

/* When pruning pays on a device. Work is counted in cells of the dense kernel. */
typedef struct PruningCosts
{
	uint32_t least_columns; /* of a stream */
	uint32_t phase_columns; /* the fewest that are worth a call to the device, to lower the limit */
	float walked_cell;      /* the work of a cell of a patch */
	float most_work;        /* for each cell of the matrix */

	/*
	 * Failed attempts may use this share of all the work, and whatever pruning has saved. The
	 * credit is what is left of that, and it lasts as long as the device.
	 */
	float allowed_waste;
	double credit;
} PruningCosts;

/*
 * Finds the matches of the run's next query alone. Where that would not pay, or if a guess turns
 * out wrong, it returns false and adds no match.
 */
extern bool search_pruned(Run *run, const SubsequenceMethods *methods, PruningCosts *costs);

#endif
