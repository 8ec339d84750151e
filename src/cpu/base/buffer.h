/* Aligned memory that is kept from one use to the next. */
#ifndef GPUSDTW_BUFFER_H
#define GPUSDTW_BUFFER_H

#include <stdint.h>

#include "engine/base/host.h"

#define VECTOR_ALIGNMENT 64

typedef struct AlignedBuffer
{
	void *memory;
	size_t size;
} AlignedBuffer;

/* The contents are lost if it has to grow. */
static inline void *
buffer_reserve(Host *host, AlignedBuffer *buffer, size_t count, size_t size)
{
	size_t needed = count * size + VECTOR_ALIGNMENT;

	if (needed > buffer->size)
	{
		host_release(host, buffer->memory);
		*buffer = (AlignedBuffer){host_allocate(host, needed, 1), needed};
	}
	return (char *) buffer->memory + (-(uintptr_t) buffer->memory & (VECTOR_ALIGNMENT - 1));
}

#endif
