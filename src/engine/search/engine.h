/* Exact search of one job, on any device. */
#ifndef GPUSDTW_ENGINE_H
#define GPUSDTW_ENGINE_H

#include "engine/search/prune.h"
#include "engine/search/whole.h"
#include "engine/search/windows.h"

/* A device, with its methods for each algorithm that a job may ask for. */
typedef struct SearchDevice
{
	Device base;
	SubsequenceMethods subsequence;
	WindowMethods windows;
	WholeMethods whole;

	/* How many traces take about as long as one. The engine fills a round up with likely ones. */
	uint32_t parallel_traces;

	PruningCosts pruning;
} SearchDevice;

/* The job needs at least one row and one query. The matches are in the host's memory. */
extern JobMatches engine_run(const Job *given, SearchDevice *device, Host *host);

#endif
