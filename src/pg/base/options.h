/* Checks the arguments that say what a search should return, and makes Options of them. */
#ifndef GPUSDTW_OPTIONS_H
#define GPUSDTW_OPTIONS_H

#include "engine/base/job.h"
#include "pg/base/arguments.h"

/* With no bound at all: for a search of many rows by one query, and otherwise. */
#define DEFAULT_K 10
#define DEFAULT_SINGLE_K 1

/* In both, k and per_row may be 0. No Request is made of such options. */
extern Options subsequence_options(const Arguments *arguments, uint32 default_k);
extern Options whole_options(const Arguments *arguments, uint32 default_k);

extern double distance_of_cost(Metric metric, float cost);

/* The distance must be zero or more. */
extern float greatest_cost_within(Metric metric, double distance);

#endif
