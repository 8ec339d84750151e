/* The kernels of profile jobs, for one instruction set. */
#ifndef GPUSDTW_PROFILE_KERNELS_H
#define GPUSDTW_PROFILE_KERNELS_H

#include "engine/profile/profiler.h"

/* The most diagonals, or windows, that a kernel takes side by side. */
#define MAX_STRIP_DIAGONALS 32
#define MAX_PROFILE_LANES 16

#define MAX_TILE_DIAGONALS 1024

/* The work between two checks for a cancel, in samples or cells. */
#define POLL_WORK (UINT32_C(1) << 21)

/* What a thread keeps from one piece of work to the next, so that many short ones add up. */
typedef struct ProfileThread
{
	void *scratch; /* aligned, and of profile_scratch_bytes */
	Host *host;
	uint64_t work; /* since the host was last asked */
	bool is_cancelled;
} ProfileThread;

/* Counts more work, and returns false if the job is cancelled. */
static inline bool
may_go_on(ProfileThread *thread, uint64_t work)
{
	thread->work += work;
	if (thread->work >= POLL_WORK)
	{
		thread->work = 0;
		thread->is_cancelled = !thread->host->keep_going(thread->host);
	}
	return !thread->is_cancelled;
}

/* Once the job is cancelled, each may stop. */
typedef struct ProfileKernels
{
	/* For a swath of up to MAX_TILE_DIAGONALS. */
	void (*sweep)(const WindowTable *table, Swath tile, ProfileThread *thread);

	void (*align)(const WindowTable *table, WindowPair *pairs, uint32_t count,
	              ProfileThread *thread);

	/* For the part [from, to) of the scan. Other threads may have other parts. */
	void (*scan)(const WindowTable *table, NeighbourScan *scan, uint32_t from, uint32_t to,
	             ProfileThread *thread);

	/* For SIEVE_ROWS tiles along a diagonal. Returns how many it has kept. */
	uint32_t (*sieve)(const WindowTable *table, Tile first, Tile *kept, ProfileThread *thread);

	void (*compare)(const WindowTable *table, Tile tile, ProfileThread *thread);
} ProfileKernels;

/* The points of a group, one more, and room for a vector that starts at a window's last. */
static inline size_t
warped_scratch_points(const WindowTable *table)
{
	return table->length + GROUP_WINDOWS;
}

/*
 * A multiple of the alignment. A sweep needs a strip for each channel, and then bars for its rows
 * and columns. An alignment needs six vectors and three floats a point, in each channel.
 */
static inline size_t
profile_scratch_bytes(const WindowTable *table)
{
	size_t bars = 2 * round_up(min_u32(table->count, MAX_SWATH_ROWS), MAX_PROFILE_LANES) +
	              MAX_TILE_DIAGONALS + MAX_STRIP_DIAGONALS;
	size_t strips = (size_t) table->channels * MAX_STRIP_DIAGONALS * sizeof(RunningSum);
	size_t vectors = table->radius > 0 ? 7 * warped_scratch_points(table) * table->channels : 0;

	return strips + bars * sizeof(double) + vectors * MAX_PROFILE_LANES * sizeof(float);
}

#endif
