/* The engine's host in a backend: palloc, ereport and CHECK_FOR_INTERRUPTS. */
#ifndef GPUSDTW_BACKEND_HOST_H
#define GPUSDTW_BACKEND_HOST_H

#include "engine/base/host.h"

typedef struct BackendHost
{
	Host host;
	MemoryContext context;
} BackendHost;

extern BackendHost backend_host(MemoryContext context);

/* In the current memory context, and of any size. */
static inline void *
allocate_array(size_t count, size_t size)
{
	return palloc_extended(count * size, MCXT_ALLOC_HUGE);
}

extern void report_failure(Failure failure, const char *message);

#endif
