/* The least of some costs, and the k-th least of those seen so far. */
#ifndef GPUSDTW_CUTOFF_H
#define GPUSDTW_CUTOFF_H

#include <stdint.h>

#include "engine/base/host.h"

typedef struct Cutoff
{
	float value; /* starts as the greatest cost of interest, and falls once k have been seen */
	uint32_t k;
	size_t count;
	size_t capacity;
	float *costs; /* a max-heap, once it is full */
} Cutoff;

/* The cost must not exceed cutoff->value. */
extern void cutoff_add(Cutoff *cutoff, Host *host, float cost);

extern float least_cost(const float *costs, uint32_t count);

#endif
