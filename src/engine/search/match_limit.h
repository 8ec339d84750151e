/* Refuses a job with too many matches before they are selected, where they can be counted. */
#ifndef GPUSDTW_MATCH_LIMIT_H
#define GPUSDTW_MATCH_LIMIT_H

#include "engine/search/run.h"
#include "engine/search/scores.h"

/* For the planned queries, with the arguments of select_matches. */
extern void check_match_limit(const Run *run, Scores scores, TraceMethod trace_cells);

#endif
