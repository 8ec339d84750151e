#include "service/library_loader.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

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
	{
		loaded.was_started = true;
		problem = library->open(loaded.name, sizeof(loaded.name), &loaded.memory_size);
	}

	if (problem == NULL)
		loaded.library = library;
	else
		snprintf(loaded.problem, sizeof(loaded.problem), "%s", problem);
	return loaded;
}

bool
library_opens_in_new_process(char *path)
{
	char *arguments[] = {"gpusdtw_service", TRY_LIBRARY_OPTION, path, NULL};
	pid_t child;
	int status;

	return posix_spawn(&child, "/proc/self/exe", NULL, NULL, arguments, environ) == 0 &&
	       waitpid(child, &status, 0) == child && status == 0;
}
