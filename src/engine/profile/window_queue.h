/* Windows in order of their nearest neighbour's cost when they joined, and then of their index. */
#ifndef GPUSDTW_WINDOW_QUEUE_H
#define GPUSDTW_WINDOW_QUEUE_H

#include "engine/profile/comparison.h"

typedef struct WindowQueue
{
	const WindowTable *table;
	Host *host;
	uint32_t flip; /* all ones if the greatest cost comes first */
	uint64_t *heap;
	size_t count;
	uint32_t steps;
} WindowQueue;

/* Of all the windows that have a neighbour. */
extern WindowQueue window_queue_create(const Comparison *comparison, bool is_furthest_first);
extern void window_queue_destroy(const WindowQueue *queue);

/*
 * The first window, or NO_WINDOW. It stays in the queue. If its cost has changed, it first joins
 * again at the new one, and if it has lost its neighbour it leaves.
 */
extern uint32_t window_queue_first(WindowQueue *queue);
extern void window_queue_drop_first(WindowQueue *queue);

#endif
