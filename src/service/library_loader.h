#ifndef GPUSDTW_LIBRARY_LOADER_H
#define GPUSDTW_LIBRARY_LOADER_H

#include "engine/gpu_library.h"

typedef struct LoadedLibrary
{
	const GpuLibrary *library; /* NULL if it cannot be used */
	char name[128];            /* of the GPU */
	char problem[256];
	size_t memory_size;
} LoadedLibrary;

/* Loads a GPU library and opens its GPU. */
extern LoadedLibrary library_load(const char *path);

#endif
