#include "postgres.h"

#include <float.h>

#include "engine/search/cutoff.h"
#include "pg/search/shared_cutoffs.h"

void
shared_cutoffs_init(SharedCutoffs *shared)
{
	SpinLockInit(&shared->lock);
	for (int at = 0; at < SHARED_COSTS; at++)
		shared->costs[at] = FLT_MAX;
}

static float *
heap_of(SharedCutoffs *shared, uint32 k, uint32 query)
{
	return query < SHARED_COSTS / k ? shared->costs + (size_t) query * k : NULL;
}

/* The heap is always full, so adding to it allocates nothing. */
void
shared_cutoffs_add(SharedCutoffs *shared, uint32 k, uint32 query, float cost)
{
	float *heap = heap_of(shared, k, query);

	if (heap == NULL)
		return;
	SpinLockAcquire(&shared->lock);
	if (cost < heap[0])
		cutoff_add(&(Cutoff){.value = heap[0], .k = k, .count = k, .costs = heap}, NULL, cost);
	SpinLockRelease(&shared->lock);
}

float
shared_cutoff(SharedCutoffs *shared, uint32 k, uint32 query)
{
	const float *heap = heap_of(shared, k, query);
	float cost;

	if (heap == NULL)
		return FLT_MAX;
	SpinLockAcquire(&shared->lock);
	cost = heap[0];
	SpinLockRelease(&shared->lock);
	return cost;
}
