/* Long loops, spread over the host's threads with checks for a cancel between. */
#ifndef GPUSDTW_PARTS_H
#define GPUSDTW_PARTS_H

#include "engine/base/host.h"

typedef void (*PartTask)(void *argument, size_t from, size_t to);

/* Cuts [0, count) at each multiple of part_size. A part should take under a millisecond. */
extern void spread_parts(Host *host, PartTask task, void *argument, size_t count, size_t part_size);

/* As host_allocate, but cleared. */
extern void *allocate_zeros(Host *host, size_t count, size_t size);

#endif
