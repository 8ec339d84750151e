/*
 * Shared memory for clients to write rows into. Making and pinning a buffer takes far longer than
 * filling it, so a bounded pool of them is kept and lent.
 */
#ifndef GPUSDTW_STAGING_H
#define GPUSDTW_STAGING_H

#include "engine/gpu_library.h"

typedef struct Staging
{
	struct Staging *next_idle;
	int descriptor;
	float *floats;
	uint32_t capacity;
	bool is_pooled;
	const GpuLibrary *pinned_by; /* or NULL */
	double returned_at;
} Staging;

/* Returns NULL, with errno set, if there is no memory. */
extern Staging *staging_borrow(uint32_t floats);
extern void staging_return(Staging *staging);

/* Only a pooled buffer lives long enough to repay this. */
extern void staging_pin(Staging *staging, const GpuLibrary *library);

/* Frees the pooled buffers that nobody has borrowed for this long. */
extern void staging_free_unused(double seconds);

extern size_t staging_pool_bytes(void);

#endif
