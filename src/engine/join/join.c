#include "engine/join/join.h"

#include <float.h>
#include <math.h>

#include "engine/join/grid_index.h"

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

double
join_limit(double epsilon)
{
	double limit = epsilon * epsilon;

	while (sqrt(limit) > epsilon)
		limit = nextafter(limit, 0);
	while (sqrt(nextafter(limit, INFINITY)) <= epsilon)
		limit = nextafter(limit, INFINITY);
	return limit;
}

bool
join_shape_is_valid(const JoinShape *shape)
{
	return shape->limit >= 0 && shape->limit <= DBL_MAX && shape->dimensions >= 1 &&
	       shape->dimensions <= MAX_DIMENSIONS && shape->left_count >= 1 &&
	       shape->left_count <= MAX_POINTS && shape->right_count <= MAX_POINTS &&
	       shape->method <= JOIN_MATRIX;
}
