/* One thread's share of a window search. It takes tiles or traces, and keeps the lanes full. */
#ifndef GPUSDTW_WINDOW_TASK_H
#define GPUSDTW_WINDOW_TASK_H

#include <stdatomic.h>

#include "cpu/base/kernels.h"
#include "engine/search/limits.h"

typedef struct WindowTask
{
	const Kernels *kernels;
	Host *host;
	const WindowScan *scan;
	char *memory; /* aligned, of window_task_size bytes */

	/* A sweep lowers the bits of each block's least cost. */
	bool aligns_groups;
	_Atomic uint32_t *minima;
	uint32_t sieved_groups;
	uint32_t aligned_groups;

	/* What waits for each stage. */
	WindowLanes sieved;
	WindowLanes focused;
	WindowLanes windows;
	Cell *cells[MAX_LANES]; /* of the waiting windows, in a trace */

	size_t unpolled_cells;
	bool is_cancelled;
} WindowTask;

/* A multiple of VECTOR_ALIGNMENT. */
extern size_t window_task_size(const WindowScan *scan, uint32_t lanes);

/* The range has at most a tile's groups. */
extern void window_task_sweep(WindowTask *task, GroupRange range);
extern void window_task_scout(WindowTask *task, GroupRange range, Sighting *seeds);

/* For the window that ends at a column. */
extern void window_task_trace(WindowTask *task, uint32_t column, Cell *cell);

/* Completes whatever still waits. */
extern void window_task_finish(WindowTask *task);

#endif
