#include "engine/join/join.h"

static void
check(const Joiner *joiner, Host *host, bool succeeded)
{
	if (!succeeded)
		host->fail(host, FAILURE_DEVICE, joiner->error);
	host_check(host);
}

void
join_begin(const JoinJob *job, Joiner *joiner, Host *host)
{
	check(joiner, host, joiner->load(joiner, job, grid_index_build(job, host)));
}

uint32_t
join_next(Joiner *joiner, Host *host, PointPair *pairs, uint32_t room)
{
	uint32_t count = 0;

	while (count == 0 && !joiner->is_done)
		check(joiner, host, joiner->advance(joiner, pairs, room, &count));
	return count;
}
