#include "engine/base/parts.h"

#include <string.h>

#define CLEARED_PART_BYTES ((size_t) 1 << 20)
#define PARTS_PER_CHECK 8

typedef struct Parts
{
	PartTask task;
	void *argument;
	size_t first;
	size_t count;
	size_t size;
} Parts;

static void
run_part(void *argument, size_t index)
{
	const Parts *parts = argument;
	size_t from = parts->first + index * parts->size;

	parts->task(parts->argument, from,
	            from + parts->size < parts->count ? from + parts->size : parts->count);
}

void
spread_parts(Host *host, PartTask task, void *argument, size_t count, size_t part_size)
{
	size_t most = (size_t) PARTS_PER_CHECK * host->threads;

	for (Parts parts = {task, argument, 0, count, part_size}; parts.first < count;
	     parts.first += most * part_size)
	{
		size_t rest = (count - parts.first + part_size - 1) / part_size;

		host_spread(host, run_part, &parts, rest < most ? rest : most);
		host_check(host);
	}
}

static void
clear_part(void *memory, size_t from, size_t to)
{
	memset((char *) memory + from, 0, to - from);
}

void *
allocate_zeros(Host *host, size_t count, size_t size)
{
	void *memory = host_allocate(host, count, size);

	spread_parts(host, clear_part, memory, count * size, CLEARED_PART_BYTES);
	return memory;
}
