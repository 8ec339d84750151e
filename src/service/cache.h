/*
 * Rows kept in the GPU's memory, as stored, under the id of their TOASTed value.
 *
 * A value never changes, so nothing is ever invalidated: a dead row's entry is simply not asked
 * for again. Rows are appended to large slabs, and a slab is evicted whole, least recently used
 * first. A search never evicts a slab that it has itself used, so a table larger than the cache
 * keeps a part of itself there.
 */
#ifndef GPUSDTW_CACHE_H
#define GPUSDTW_CACHE_H

#include "engine/base/host.h"
#include "engine/gpu_library.h"
#include "service/protocol.h"

/* The slabs that one connection keeps from being evicted. */
typedef struct Holds
{
	uint64_t search; /* its serial */
	struct Slab **slabs;
	size_t count;
	size_t capacity;
} Holds;

/* A job's rows and their places. */
typedef struct Placement
{
	const Job *job;
	const ValueId *ids;
	Residence *residences;
	struct Slab **slabs; /* of the rows that the job will fill in */
} Placement;

extern void cache_init(const GpuLibrary *library, size_t gpu_memory);

/* Applies the size setting. Returns false if that turns the cache off. */
extern bool cache_resize(int32_t megabytes);

/* Frees every slab that nobody holds. */
extern void cache_clear(void);

/* Gives each value's shape, and holds those that are cached. */
extern void cache_look_up(Holds *holds, const ValueId *ids, size_t count, Shape *shapes);

/* Finds the cached rows, and makes room for the others if it can. Fails through the host. */
extern Placement cache_place(Holds *holds, Host *host, const Job *job, const ValueId *ids);

/* Lists the new rows, after a job has run and so filled their places. */
extern void cache_publish(const Placement *placement);

extern void cache_release(Holds *holds);
extern void cache_usage(uint64_t *bytes, uint64_t *rows);

#endif
