#include "engine/join/join_job.h"

#include <float.h>
#include <math.h>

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
