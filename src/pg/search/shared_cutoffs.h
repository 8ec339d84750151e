/* The k least costs that any of a search's readers has found, in their shared memory. */
#ifndef GPUSDTW_SHARED_CUTOFFS_H
#define GPUSDTW_SHARED_CUTOFFS_H

#include "storage/spin.h"

/* A query whose k costs do not fit has only each reader's own cutoff. */
#define SHARED_COSTS 4096

typedef struct SharedCutoffs
{
	slock_t lock;
	float costs[SHARED_COSTS]; /* a max-heap for each query, filled up with FLT_MAX */
} SharedCutoffs;

extern void shared_cutoffs_init(SharedCutoffs *shared);

/* Each match must be added only once, and every reader must give the same k. */
extern void shared_cutoffs_add(SharedCutoffs *shared, uint32 k, uint32 query, float cost);

/* No match that costs more is among the query's k best. */
extern float shared_cutoff(SharedCutoffs *shared, uint32 k, uint32 query);

#endif
