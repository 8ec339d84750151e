#include "engine/profile/window_queue.h"

#define STEPS_PER_CHECK 16384

static uint64_t
entry_of(const WindowQueue *queue, uint32_t window)
{
	return (uint64_t) (nearest_bits(queue->table->nearest[window]) ^ queue->flip) << 32 | window;
}

static void
sift_down(WindowQueue *queue, size_t at, uint64_t entry)
{
	uint64_t *heap = queue->heap;

	for (size_t child; (child = 2 * at + 1) < queue->count; at = child)
	{
		child += child + 1 < queue->count && heap[child + 1] < heap[child];
		if (entry <= heap[child])
			break;
		heap[at] = heap[child];
	}
	heap[at] = entry;
	if (++queue->steps % STEPS_PER_CHECK == 0)
		host_check(queue->host);
}

WindowQueue
window_queue_create(const Comparison *comparison, bool is_furthest_first)
{
	uint32_t end = end_of_subjects(comparison->table);
	WindowQueue queue = {comparison->table, comparison->host, is_furthest_first ? UINT32_MAX : 0,
	                     host_allocate(comparison->host, end, sizeof(uint64_t))};

	for (uint32_t window = 0; window < end; window++)
		if (has_neighbour(queue.table, window))
			queue.heap[queue.count++] = entry_of(&queue, window);
	for (size_t at = queue.count / 2; at-- > 0;)
		sift_down(&queue, at, queue.heap[at]);
	return queue;
}

void
window_queue_destroy(const WindowQueue *queue)
{
	host_release(queue->host, queue->heap);
}

uint32_t
window_queue_first(WindowQueue *queue)
{
	while (queue->count > 0)
	{
		uint32_t window = (uint32_t) queue->heap[0];

		if (!has_neighbour(queue->table, window))
			window_queue_drop_first(queue);
		else if (queue->heap[0] != entry_of(queue, window))
			sift_down(queue, 0, entry_of(queue, window));
		else
			return window;
	}
	return NO_WINDOW;
}

void
window_queue_drop_first(WindowQueue *queue)
{
	queue->count--;
	sift_down(queue, 0, queue->heap[queue->count]);
}
