/* The service's one GPU, and the turns that jobs take on it. */
#ifndef GPUSDTW_GPU_H
#define GPUSDTW_GPU_H

#include "engine/base/host.h"
#include "service/library_loader.h"
#include "service/protocol.h"

#define MAX_LIBRARIES 2
#define MAX_GPU_STATUSES ((size_t) MAX_LIBRARIES * MAX_CARDS)

/*
 * Comes first. The GPU libraries are in this directory, unless GPUSDTW_BACKEND names another.
 * `gpu_name` is the setting, which holds for the life of the process.
 */
extern void gpu_init(const char *directory, const char *gpu_name);

/* Returns NULL if there is no GPU to use, or none yet, and writes why. */
extern const LoadedLibrary *gpu_open(GpuWish wish, char problem[PROBLEM_SIZE]);

/* The most samples that a job should have, for its workspace to fit. */
extern uint32_t gpu_job_samples(void);

typedef struct Turn
{
	SearchDevice *device; /* NULL if the caller has no turn */
	struct DevicePool *pool;
	size_t memory;
} Turn;

/* Waits in line for a device. Fails through the host. */
extern Turn gpu_take_turn(Host *host, uint32_t samples);
extern void gpu_end_turn(Turn *turn, bool device_failed);

/* False after a fault that only a new process can clear. */
extern bool gpu_is_healthy(void);

/* Returns how many statuses it wrote. Follows gpu_open(GPU_AWAITED). */
extern size_t gpu_describe(GpuStatus statuses[MAX_GPU_STATUSES]);

#endif
