/* What a GPU back end's shared library exports. Any thread may call it. */
#ifndef GPUSDTW_BACKEND_H
#define GPUSDTW_BACKEND_H

#include "engine/join/join.h"

#define BACKEND_SYMBOL "gpusdtw_backend"

/* Raise it when Backend, Device, Joiner or what they take changes. */
#define BACKEND_VERSION 2

typedef struct Backend
{
	uint32_t version;

	/* Comes first. Returns NULL, or why no GPU can be used. */
	const char *(*open)(char *name, size_t name_size, size_t *memory_size);

	/* A device serves one job at a time, and keeps its buffers for the next. NULL on failure. */
	Device *(*create_device)(void);
	void (*destroy_device)(Device *device);
	size_t (*device_memory)(const Device *device);

	/* A joiner serves one join. NULL on failure. */
	Joiner *(*create_joiner)(void);
	void (*destroy_joiner)(Joiner *joiner);

	/* Pinned memory is copied to the GPU several times as fast. */
	bool (*pin)(void *memory, size_t size);

	/* Memory on the GPU, for residences. NULL if there is none. */
	void *(*allocate)(size_t size);
	void (*release)(void *memory);

	/* False after a fault that fails every later call in this process. */
	bool (*is_healthy)(void);
} Backend;

#endif
