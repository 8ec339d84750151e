/* 'window' search: a match is as long as the query, and is z-scored by its own samples. */
#ifndef GPUSDTW_WINDOWS_H
#define GPUSDTW_WINDOWS_H

#include "engine/search/run.h"
#include "engine/search/window_scan.h"

typedef struct WindowMethods
{
	/* Prepares for one query. The scan's arrays must outlive the calls below. */
	bool (*plan)(Device *device, const WindowScan *scan);

	/*
	 * Writes the least cost in each of blocks [from, to). A cost above the limit may be replaced by
	 * any other value above the limit. A block of flat windows may get AS_BLOCK_BEFORE.
	 */
	bool (*sweep)(Device *device, float limit, uint32_t from, uint32_t to, float *minima);

	/* Uses the last sweep's limit. A window's start is known, so every cell's start is 0. */
	TraceMethod trace;
} WindowMethods;

/* For the run's next query, with the limit for its bound. Its fences are in the host's memory. */
extern WindowScan window_scan_create(const Run *run);

/* Finds the matches of the run's next query. */
extern void search_windows(Run *run, const WindowMethods *methods);

#endif
