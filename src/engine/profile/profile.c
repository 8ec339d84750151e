#include "engine/profile/profile.h"

#include "engine/profile/discords.h"
#include "engine/profile/motifs.h"
#include "engine/profile/warped_sweep.h"

/* Of a profile with warping, in the progress view. */
#define EUCLIDEAN_SHARE 0.01

static uint32_t
find_neighbours(Comparison *comparison, WindowPair *pairs)
{
	const WindowTable *table = comparison->table;
	uint32_t end = end_of_subjects(table);
	uint32_t count = 0;

	find_first_neighbours(comparison, table->radius > 0 ? EUCLIDEAN_SHARE : 1);
	begin_stage(comparison, 1);
	if (table->radius > 0)
		sweep_warped(comparison, 0, end);
	for (uint32_t window = 0; window < end; window++)
		if (has_neighbour(table, window))
			pairs[count++] = pair_with_nearest(table, window);
	return count;
}

WindowPairs
profile_run(const ProfileJob *job, Profiler *profiler, Host *host, ShareReporter report)
{
	const ProfileShape *shape = &job->shape;
	Comparison comparison = comparison_begin(job, profiler, host, report);
	uint32_t most = end_of_subjects(comparison.table);
	WindowPair *pairs;

	if (shape->kind != PROFILE_NEIGHBOURS)
		most = min_u32(shape->k, divide_up(most, shape->length));
	pairs = host_allocate(host, most, sizeof(WindowPair));
	switch (shape->kind)
	{
		case PROFILE_MOTIFS:
			return (WindowPairs){pairs, find_motifs(&comparison, most, pairs)};
		case PROFILE_DISCORDS:
			return (WindowPairs){pairs, find_discords(&comparison, most, pairs)};
		default:
			return (WindowPairs){pairs, find_neighbours(&comparison, pairs)};
	}
}
