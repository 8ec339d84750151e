/*
 * The epsilon join: every pair of points whose squared distance is within a limit.
 *
 * The squared distance is the direct sum: float64 squares of differences, added in order of
 * dimension with no fused step. So it is what the same expression gives in SQL, on every device.
 */
#ifndef GPUSDTW_JOIN_JOB_H
#define GPUSDTW_JOIN_JOB_H

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/any_device.h"

#define MAX_DIMENSIONS 1024
#define MAX_POINTS (UINT32_C(1) << 30)

/* It changes no answer. */
typedef enum JoinMethod
{
	JOIN_FASTEST,
	JOIN_DIRECT,
	JOIN_MATRIX /* matrix cores filter the pairs first, where a device has them */
} JoinMethod;

/* This crosses the service's socket. */
typedef struct JoinShape
{
	double limit; /* finite */
	uint32_t dimensions;
	uint32_t left_count;
	uint32_t right_count; /* 0 for a self-join */
	uint32_t wants_counts;
	uint32_t method; /* a JoinMethod */
} JoinShape;

/* Coordinates are finite, point after point. In a self-join, right is left. */
typedef struct JoinJob
{
	JoinShape shape;
	const double *left;
	const double *right;
} JoinJob;

/*
 * Places in the job's arrays. A self-join gives a pair one way round, the same on every device; and
 * the pairs of one left point come in the same order on all.
 *
 * For counts, each left point comes once, and `right` is the number within the limit: in a
 * self-join, itself included.
 */
typedef struct PointPair
{
	uint32_t left;
	uint32_t right;
} PointPair;

/* The greatest squared distance whose root is within epsilon. */
extern double join_limit(double epsilon);

extern bool join_shape_is_valid(const JoinShape *shape);

static inline uint32_t
right_count_of(const JoinShape *shape)
{
	return shape->right_count > 0 ? shape->right_count : shape->left_count;
}

/* These two are for the points of both sides in one array, the left first. */
static inline size_t
join_bytes(const JoinShape *shape)
{
	return ((size_t) shape->left_count + shape->right_count) * shape->dimensions * sizeof(double);
}

static inline JoinJob
join_job_at(JoinShape shape, const double *points)
{
	JoinJob job = {shape, points,
	               points +
	                   (shape.right_count > 0 ? (size_t) shape.left_count * shape.dimensions : 0)};

	return job;
}

/* Whether each pair is found once, from the point that is earlier in the index. */
ON_ANY_DEVICE bool
is_triangular(const JoinShape *shape)
{
	return shape->right_count == 0 && !shape->wants_counts;
}

static inline double
squared_distance(const double *a, const double *b, uint32_t dimensions)
{
	double sum = 0;

	for (uint32_t at = 0; at < dimensions; at++)
		sum += (a[at] - b[at]) * (a[at] - b[at]);
	return sum;
}

#endif
