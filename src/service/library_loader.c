#include "service/library_loader.h"

#include <dlfcn.h>
#include <stdio.h>

LoadedBackend
backend_load(const char *path)
{
	LoadedBackend loaded = {0};
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	const Backend *(*entry)(void) = library != NULL ? dlsym(library, BACKEND_SYMBOL) : NULL;
	const Backend *backend = entry != NULL ? entry() : NULL;
	const char *problem;

	if (backend == NULL)
		problem = dlerror();
	else if (backend->version != BACKEND_VERSION)
		problem = "the back end is from another version of gpusdtw";
	else
		problem = backend->open(loaded.name, sizeof(loaded.name), &loaded.memory_size);

	if (problem == NULL)
		loaded.backend = backend;
	else
		snprintf(loaded.problem, sizeof(loaded.problem), "%s", problem);
	return loaded;
}
