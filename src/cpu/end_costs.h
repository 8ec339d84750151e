/* The cost of the best alignment that ends at each sample of a row, with no match selected. */
#ifndef GPUSDTW_END_COSTS_H
#define GPUSDTW_END_COSTS_H

#include "cpu/base/kernels.h"

/*
 * The job has one row and one query, and its width is not BY_QUERY. A cost above the query's bound
 * may be given as any other that is. Returns false if a sample is out of range.
 */
extern bool compute_end_costs(const Kernels *kernels, Host *host, const Job *given, float *costs);

#endif
