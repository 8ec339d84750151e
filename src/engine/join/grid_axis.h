/*
 * One axis of a join's grid: a coordinate, or the projection of a point on a slanting line. That
 * tells apart sparse points, which agree in most of any few coordinates.
 */
#ifndef GPUSDTW_GRID_AXIS_H
#define GPUSDTW_GRID_AXIS_H

#include "engine/base/host.h"
#include "engine/join/join_job.h"

typedef struct Axis
{
	uint32_t dimension;  /* for the projection, the number of dimensions */
	const double *slant; /* the projection's unit vector, or NULL */
	uint32_t cut_count;
	double *cuts; /* ascending, and each too far from the last for a pair to cross both */
} Axis;

/* Both are in the host's memory. */
extern Axis uncut_axis(const JoinShape *shape, Host *host, uint32_t dimension);
extern Axis cut_axis(const JoinJob *job, Host *host, uint32_t dimension, double most_cuts);

static inline double
axis_value(const Axis *axis, const double *point)
{
	double sum = 0;

	if (axis->slant == NULL)
		return point[axis->dimension];
	for (uint32_t at = 0; at < axis->dimension; at++)
		sum += axis->slant[at] * point[at];
	return sum;
}

/* The last cell stays empty, so that no shift wraps round to the first. */
static inline uint32_t
cell_count(const Axis *axis)
{
	return axis->cut_count + 2;
}

static inline uint32_t
cell_of(const Axis *axis, const double *point)
{
	double value = axis_value(axis, point);
	uint32_t cell = 0;

	for (uint32_t rest = axis->cut_count; rest > 0; rest /= 2)
		cell += (rest - rest / 2) & -(uint32_t) (axis->cuts[cell + rest / 2] <= value);
	return cell;
}

/* Spreads a sample over `count` points, whatever their order. */
static inline size_t
sampled_place(uint64_t number, uint32_t count)
{
	uint64_t bits = (number + 1) * UINT64_C(0x9E3779B97F4A7C15);

	bits = (bits ^ bits >> 32) * UINT64_C(0xD6E8FEB86659FD93);
	return (bits >> 32) * count >> 32;
}

#endif
