/* Turns the least cost in each block into each query's best matches that do not overlap. */
#ifndef GPUSDTW_SELECT_H
#define GPUSDTW_SELECT_H

#include "engine/search/run.h"

/* Adds the matches of the planned queries to run->found. */
extern void select_matches(Run *run, const float *minima, TraceMethod trace_cells);

#endif
