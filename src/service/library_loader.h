#ifndef GPUSDTW_LIBRARY_LOADER_H
#define GPUSDTW_LIBRARY_LOADER_H

#include "engine/gpu_library.h"

#define TRY_LIBRARY_OPTION "--try"

typedef struct LoadedLibrary
{
	const GpuLibrary *library; /* NULL if it cannot be used */
	char name[128];            /* of the GPU */
	char problem[256];
	size_t memory_size;
	bool was_started; /* it loaded, so the vendor's runtime was asked for the GPU */
} LoadedLibrary;

/* Loads a GPU library and opens its GPU. */
extern LoadedLibrary library_load(const char *path);

/* Whether library_load succeeds in another run of the service, which then exits. */
extern bool library_opens_in_new_process(char *path);

#endif
