#ifndef GPUSDTW_CORES_H
#define GPUSDTW_CORES_H

#include <sched.h>

/* The cores that this process may run on. */
static inline int
usable_cores(void)
{
	cpu_set_t cores;

	return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
}

#endif
