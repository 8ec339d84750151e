/* What a GPU library exports. Any thread may call it. */
#ifndef GPUSDTW_GPU_LIBRARY_H
#define GPUSDTW_GPU_LIBRARY_H

#include "engine/join/join.h"
#include "engine/profile/profiler.h"
#include "engine/search/engine.h"

#define GPU_LIBRARY_SYMBOL "gpusdtw_library"

/* Raise it when GpuLibrary, SearchDevice, Joiner, Profiler or what they take changes. */
#define GPU_LIBRARY_VERSION 16

/* Of one vendor. */
#define MAX_CARDS 64

typedef struct GpuCard
{
	char model[96];
	char address[24];  /* on the PCI bus, as in 0000:3b:00.0 */
	char problem[256]; /* empty unless it is known that the card cannot be used */
	size_t memory_size;
} GpuCard;

typedef struct GpuLibrary
{
	uint32_t version;

	/* Comes first, and opens no card. Returns NULL, or why there is none. */
	const char *(*list_cards)(GpuCard cards[MAX_CARDS], uint32_t *count);

	/*
	 * Takes a place in that list, whose card has no problem. Returns NULL, or why the card cannot
	 * be used. Once it has succeeded it is not called again, and all that follows is on that card.
	 */
	const char *(*open)(uint32_t card);

	/* A device serves one job at a time, and keeps its buffers for the next. NULL on failure. */
	SearchDevice *(*create_device)(void);
	void (*destroy_device)(SearchDevice *device);
	size_t (*device_memory)(const SearchDevice *device);

	/* A joiner serves one join. NULL on failure. */
	Joiner *(*create_joiner)(void);
	void (*destroy_joiner)(Joiner *joiner);

	/* A profiler serves one profile job. NULL on failure. */
	Profiler *(*create_profiler)(void);
	void (*destroy_profiler)(Profiler *profiler);

	/* Pinned memory is copied to the GPU several times as fast. */
	bool (*pin)(void *memory, size_t size);
	bool (*unpin)(void *memory);

	/* Memory on the GPU, for residences. NULL if there is none. */
	void *(*allocate)(size_t size);
	void (*release)(void *memory);

	/* False after a fault that fails every later call in this process. */
	bool (*is_healthy)(void);
} GpuLibrary;

#endif
