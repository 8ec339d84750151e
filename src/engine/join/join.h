/* Runs an epsilon join on any device, a piece of the result at a time. */
#ifndef GPUSDTW_JOIN_H
#define GPUSDTW_JOIN_H

#include "engine/join/grid_index.h"

/* The pairs that a caller of join_next should have room for. */
#define JOIN_PIECE_PAIRS (UINT32_C(1) << 18)

/* What runs a join's kernels. Each call returns false on a failure that `error` then describes. */
typedef struct Joiner Joiner;
struct Joiner
{
	/* Both must outlive the calls below. */
	bool (*load)(Joiner *joiner, const JoinJob *job, const GridIndex *index);

	/* Works for some milliseconds, and may give no pairs. `room` is at least JOIN_PIECE_PAIRS. */
	bool (*advance)(Joiner *joiner, PointPair *pairs, uint32_t room, uint32_t *count);

	bool is_done;
	const char *error;
};

/* Builds the index in the host's memory, and loads the joiner. */
extern void join_begin(const JoinJob *job, Joiner *joiner, Host *host);

/* Returns how many pairs it wrote, which is 0 only at the end. */
extern uint32_t join_next(Joiner *joiner, Host *host, PointPair *pairs, uint32_t room);

#endif
