/* The engine's host in a backend: palloc, ereport and CHECK_FOR_INTERRUPTS. */
#ifndef GPUSDTW_BACKEND_HOST_H
#define GPUSDTW_BACKEND_HOST_H

#include "engine/host.h"

typedef struct BackendHost
{
	Host host;
	MemoryContext context;
} BackendHost;

extern BackendHost backend_host(MemoryContext context);

extern void report_failure(Failure failure, const char *message);

#endif
