/* The engine's host in a backend: palloc, ereport and CHECK_FOR_INTERRUPTS. */
#ifndef GPUSDTW_BACKEND_HOST_H
#define GPUSDTW_BACKEND_HOST_H

#include "utils/memutils.h"

#include "engine/base/host.h"

typedef struct BackendHost
{
	Host host;
	MemoryContext context;
} BackendHost;

/* The first allocates in whichever memory context is current, and the second in its own. */
extern Host current_host;
#define backend_host(context) ((BackendHost){current_host, context})

/* In the current memory context, and of any size. */
static inline void *
allocate_array(size_t count, size_t size)
{
	return palloc_extended(count * size, MCXT_ALLOC_HUGE);
}

/* A child of the current memory context. PostgreSQL wants the name to be a literal. */
#define new_context(name) AllocSetContextCreate(CurrentMemoryContext, name, ALLOCSET_DEFAULT_SIZES)

/* Work between these two leaves nothing allocated. The first returns what the second takes. */
#define enter_scratch(name) MemoryContextSwitchTo(new_context(name))
#define leave_scratch(caller) MemoryContextDelete(MemoryContextSwitchTo(caller))

extern void report_failure(Failure failure, const char *message);

#endif
