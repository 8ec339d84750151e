/*
 * Subsequence DTW: a match may start and end anywhere in a row, and may be of any length.
 *
 * Scoring keeps two things: the least cost of a match that ends in each block of the stream, and
 * the kernel's state (a checkpoint) after each segment. Later sweeps and traces start from those
 * checkpoints.
 */
#ifndef GPUSDTW_SUBSEQUENCE_H
#define GPUSDTW_SUBSEQUENCE_H

#include "engine/search/run.h"
#include "engine/search/walk.h"

/* Of a sparse plan. A longer query would need checkpoints between the passes of a GPU. */
#define MAX_PRUNED_POINTS 4096

typedef enum SweepKind
{
	SWEEP_FRESH,    /* as if a gap came just before the first segment */
	SWEEP_OPEN,     /* as if every cell just before it were zero; only under a sparse plan */
	SWEEP_CONTINUE, /* from the checkpoint before the first segment */
	SWEEP_REPAIR    /* likewise, but only until a checkpoint comes out as it already stands */
} SweepKind;

typedef struct Sweep
{
	uint32_t query;
	uint32_t first_segment;
	uint32_t end_segment;
	float bound;    /* a repair overlooks the cells that are above it both before and after */
	bool unsettled; /* set by a repair that changed even its last checkpoint */

	/* A block's minimum goes this many places before its own, modulo 2^32. */
	uint32_t skipped_blocks;
} Sweep;

typedef struct SubsequenceMethods
{
	/*
	 * Takes as many of the queries as it has room for, at least one, and lowers *count to that.
	 * Sweeps and traces number them from 0.
	 */
	bool (*plan)(Device *device, const JobQuery *queries, uint32_t *count, Tiling *tilings);

	/*
	 * Plans one query for a pruned search. Each segment is one block, and there are no checkpoints:
	 * a trace that is not fresh starts as an open sweep does. One call of `sweep` may cover about
	 * tiles * sweep_segments blocks.
	 */
	bool (*plan_sparse)(Device *device, const JobQuery *query, Tiling *tiling);

	/* Lowers walk->count to the stretches that it takes. The trails last until the next call. */
	bool (*walk)(Device *device, Walk *walk, Trails *trails);

	bool (*sweep)(Device *device, SweepKind kind, Sweep *sweeps, size_t count);

	/* Gives the first `count` of the blocks' least costs, query after query, until the next sweep.
	 */
	bool (*minima)(Device *device, size_t count, const float **minima);

	TraceMethod trace;
} SubsequenceMethods;

/* Finds the matches of as many of the run's next queries as the device takes. */
extern void search_subsequences(Run *run, const SubsequenceMethods *methods);

#endif
