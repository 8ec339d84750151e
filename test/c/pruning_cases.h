/* A pruned subsequence search must give the matches of a dense one, to the bit. */
#ifndef GPUSDTW_PRUNING_CASES_H
#define GPUSDTW_PRUNING_CASES_H

#include <stdint.h>

extern void test_pruned_searches(uint32_t cases);

#endif
