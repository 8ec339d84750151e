/*
 * Scoring keeps only the least cost in each block of the stream. A trace computes a short stretch
 * again, and gives the cost and the start of the best match that ends at each of its columns.
 */
#ifndef GPUSDTW_TRACE_H
#define GPUSDTW_TRACE_H

#include "engine/base/device.h"

/* How a device wants the stream divided for one query of a subsequence search. */
typedef struct Tiling
{
	uint32_t segment_columns; /* between two checkpoints; a whole number of blocks */
	uint32_t tiles;           /* stretches of the stream to score side by side */
	uint32_t sweep_segments;  /* the most that one Sweep may cover */
} Tiling;

/* Under limited warping a cell also keeps its best path whose last step is in both series. */
static inline uint32_t
paths_per_cell(const Options *options)
{
	return options->warping == WARPING_LIMITED ? 2 : 1;
}

/* In a Cell's start: the path came from before the column in the other bits. */
#define START_BEFORE (UINT32_C(1) << 31)

/* The best match that ends at a column. */
typedef struct Cell
{
	float cost;
	uint32_t start;
} Cell;

/* Computes columns [from, to), and reports the cells of [keep, to). */
typedef struct Trace
{
	uint32_t query;
	uint32_t from;
	uint32_t keep;
	uint32_t to;
	bool fresh;     /* as if a gap came just before; if not, `from` starts a segment */
	bool is_sequel; /* for the engine: it follows a match that is not taken yet */
	size_t cell;    /* where its first cell goes */
} Trace;

/* Gives the traces' cells, which stay valid until the next call. */
typedef bool (*TraceMethod)(Device *device, const Trace *traces, size_t count, const Cell **cells);

static inline size_t
trace_cell_count(const Trace *traces, size_t count)
{
	const Trace *last = &traces[count - 1];

	return last->cell + (last->to - last->keep);
}

#endif
