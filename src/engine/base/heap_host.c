#include "engine/base/heap_host.h"

#include <stdio.h>
#include <stdlib.h>

void
heap_host_fail(Host *host, Failure failure, const char *message)
{
	HeapHost *heap = (HeapHost *) host;

	heap->failure = failure;
	snprintf(heap->message, sizeof(heap->message), "%s", message);
	longjmp(heap->on_failure, 1);
}

static void *
resize(Host *host, void *memory, size_t size)
{
	Allocation *list = &((HeapHost *) host)->allocations;
	Allocation *allocation =
		realloc(memory != NULL ? (Allocation *) memory - 1 : NULL, sizeof(Allocation) + size);

	if (allocation == NULL)
		heap_host_fail(host, FAILURE_MEMORY, "out of memory");
	if (memory == NULL)
		*allocation = (Allocation){list, list->next};
	allocation->previous->next = allocation;
	allocation->next->previous = allocation;
	return allocation + 1;
}

static void
release(Host *host, void *memory)
{
	Allocation *allocation = (Allocation *) memory - 1;

	allocation->previous->next = allocation->next;
	allocation->next->previous = allocation->previous;
	free(allocation);
}

static bool
keep_going(Host *host)
{
	return true;
}

void
heap_host_init(HeapHost *heap)
{
	heap->host = (Host){.resize = resize,
	                    .release = release,
	                    .keep_going = keep_going,
	                    .fail = heap_host_fail,
	                    .threads = 1};
	heap->allocations = (Allocation){&heap->allocations, &heap->allocations};
}

Failure
heap_host_try(HeapHost *heap, void (*work)(void *), void *argument)
{
	heap->failure = FAILURE_NONE;
	if (setjmp(heap->on_failure) == 0)
		work(argument);
	return heap->failure;
}

void
heap_host_reset(HeapHost *heap)
{
	for (Allocation *allocation = heap->allocations.next, *next; allocation != &heap->allocations;
	     allocation = next)
	{
		next = allocation->next;
		free(allocation);
	}
	heap->allocations = (Allocation){&heap->allocations, &heap->allocations};
}
