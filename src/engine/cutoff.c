#include "engine/cutoff.h"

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
