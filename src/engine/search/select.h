/* Turns the least cost in each block into each query's best matches that do not overlap. */
#ifndef GPUSDTW_SELECT_H
#define GPUSDTW_SELECT_H

#include "engine/search/bids.h"

/* Adds the matches of the planned queries to run->found. Their minima follow one another. */
extern void select_matches(Run *run, Scores scores, const Limits *limits, TraceMethod trace_cells);

/*
 * The same for the one query of a sparse plan, up to a limit. With no checkpoints, a long flat
 * stretch can make every trace go back to its start. If the traces come to cost more than a dense
 * search, this gives up, adds no match and returns false.
 */
extern bool select_sparse_matches(Run *run, const Scores *scores, float limit,
                                  TraceMethod trace_cells);

/* The same for one contest of a window search. The run must count it as one query. */
extern void select_windows(Run *run, Bids *bids);

#endif
