#include "engine/profile/pace.h"

#include "engine/base/clock.h"

#define BATCH_SECONDS 0.02
#define MAX_MULTIPLE (UINT32_C(1) << 14)

Pace
pace_create(const Profiler *profiler, uint64_t cells)
{
	uint64_t greatest = profiler->most_cells / profiler->breadth / cells;

	return (Pace){profiler->breadth, 1,
	              greatest < MAX_MULTIPLE ? max_u32(1, (uint32_t) greatest) : MAX_MULTIPLE};
}

void
pace_begin(Pace *pace)
{
	pace->began = clock_seconds();
}

void
pace_adjust(Pace *pace, uint64_t size)
{
	double seconds = clock_seconds() - pace->began;

	if (seconds > 2 * BATCH_SECONDS)
		pace->multiple = max_u32(1, (uint32_t) (pace->multiple * BATCH_SECONDS / seconds));
	else if (seconds < BATCH_SECONDS / 2 && size >= batch_size(pace))
		pace->multiple = min_u32(2 * pace->multiple, pace->greatest_multiple);
}
