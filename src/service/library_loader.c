#include "service/library_loader.h"

#include <dlfcn.h>
#include <stdio.h>

LoadedLibrary
library_load(const char *path)
{
	LoadedLibrary loaded = {0};
	void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	const GpuLibrary *(*entry)(void) = handle != NULL ? dlsym(handle, GPU_LIBRARY_SYMBOL) : NULL;
	const GpuLibrary *library = entry != NULL ? entry() : NULL;
	const char *problem;

	if (library == NULL)
		problem = dlerror();
	else if (library->version != GPU_LIBRARY_VERSION)
		problem = "the GPU library is from another version of gpusdtw";
	else
		problem = library->open(loaded.name, sizeof(loaded.name), &loaded.memory_size);

	if (problem == NULL)
		loaded.library = library;
	else
		snprintf(loaded.problem, sizeof(loaded.problem), "%s", problem);
	return loaded;
}
