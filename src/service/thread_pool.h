/* Helper threads for CPU jobs, shared by all searches. */
#ifndef GPUSDTW_THREAD_POOL_H
#define GPUSDTW_THREAD_POOL_H

#include <stdatomic.h>

#include "engine/base/host.h"

/* How many helpers the jobs of one search may have between them. */
typedef struct HelperBudget
{
	atomic_int limit;
	int busy; /* the pool's own */
} HelperBudget;

/* As Host.spread. The caller takes part. */
extern void thread_pool_spread(HelperBudget *budget, Task task, void *argument, size_t count);

/* Starts a detached thread. */
extern bool thread_start(void *(*work)(void *), void *argument);

#endif
