/* How much a bound prunes cannot be told beforehand, so the clock sizes a profiler's batches. */
#ifndef GPUSDTW_PACE_H
#define GPUSDTW_PACE_H

#include "engine/profile/profiler.h"

/* For the batches of one kind. Their sizes are multiples of the device's breadth. */
typedef struct Pace
{
	uint32_t breadth;
	uint32_t multiple;
	uint32_t greatest_multiple;
	double began;
} Pace;

/* For diagonals, pairs or tiles of up to this many cells each. */
extern Pace pace_create(const Profiler *profiler, uint64_t cells);

static inline uint64_t
batch_size(const Pace *pace)
{
	return (uint64_t) pace->multiple * pace->breadth;
}

/* These go before and after a batch. The second takes the size that it really had. */
extern void pace_begin(Pace *pace);
extern void pace_adjust(Pace *pace, uint64_t size);

#endif
