#include "engine/search/cutoff.h"

#include <string.h>

static void
sift_down(float *heap, size_t count, size_t at, float cost)
{
	for (size_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1)
	{
		if (child + 1 < count && heap[child + 1] > heap[child])
			child++;
		if (heap[child] <= cost)
			break;
		heap[at] = heap[child];
	}
	heap[at] = cost;
}

void
cutoff_add(Cutoff *cutoff, Host *host, float cost)
{
	if (cutoff->count == cutoff->k)
		sift_down(cutoff->costs, cutoff->count, 0, cost);
	else
	{
		cutoff->costs =
			host_reserve(host, cutoff->costs, &cutoff->capacity, cutoff->count + 1, sizeof(float));
		cutoff->costs[cutoff->count++] = cost;
		if (cutoff->count < cutoff->k)
			return;
		for (size_t at = cutoff->count / 2; at-- > 0;)
			sift_down(cutoff->costs, cutoff->count, at, cutoff->costs[at]);
	}
	cutoff->value = cutoff->costs[0];
}

/* Costs order as integers, which lets this be vectorized. */
float
least_cost(const float *costs, uint32_t count)
{
	int32_t least = INT32_MAX;
	float cost;

	for (size_t at = 0; at < count; at++)
	{
		int32_t bits;

		memcpy(&bits, &costs[at], sizeof(bits));
		least = bits < least ? bits : least;
	}
	memcpy(&cost, &least, sizeof(cost));
	return cost;
}
