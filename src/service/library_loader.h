#ifndef GPUSDTW_BACKEND_LOADER_H
#define GPUSDTW_BACKEND_LOADER_H

#include "engine/gpu_library.h"

typedef struct LoadedBackend
{
	const Backend *backend; /* NULL if it cannot be used */
	char name[128];         /* of the GPU */
	char problem[256];
	size_t memory_size;
} LoadedBackend;

/* Loads a back end's library and opens its GPU. */
extern LoadedBackend backend_load(const char *path);

#endif
