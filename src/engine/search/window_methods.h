/* What window search asks of a device. */
#ifndef GPUSDTW_WINDOW_METHODS_H
#define GPUSDTW_WINDOW_METHODS_H

#include "engine/search/limits.h"
#include "engine/search/scores.h"
#include "engine/search/window_scan.h"

typedef struct WindowFinds
{
	/* Each block in which a window of the pass ends within its limit, once, with their least cost.
	 */
	const ScoredBlock *blocks;
	uint32_t count;

	uint32_t sieved_groups;  /* those that the sieve kept */
	uint32_t aligned_groups; /* those whose windows were aligned */
} WindowFinds;

/* What these give stays valid until the next call. */
typedef struct WindowMethods
{
	/* Prepares for one query. The scan's arrays must outlive the calls below. If its groups have no
	 * core, it takes little time. */
	bool (*plan)(Device *device, const WindowScan *scan);

	/* Replaces the scan's. The array must last until the next call of this. */
	bool (*set_limits)(Device *device, float limit, const float *row_limits);

	/*
	 * For each SEED_GROUPS groups of each whole tile, gives the least sketch cost and the place of
	 * its group. The cost is infinite if there is none.
	 */
	bool (*scout)(Device *device, const WindowPass *pass, const Sighting **seeds);

	bool (*sweep)(Device *device, Host *host, const WindowPass *pass, WindowFinds *finds);

	/* A window above its limit costs infinity. Its start is known, so every cell's start is 0. */
	TraceMethod trace;
} WindowMethods;

#endif
