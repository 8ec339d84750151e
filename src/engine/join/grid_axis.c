/*
 * An axis is cut at values from a sample, not at multiples of epsilon. So the cells follow the data
 * over any range, and placing a point needs no division that could round.
 */
#include "engine/join/grid_axis.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "engine/base/radix_sort.h"

/* A sample that gives many cuts is too coarse, and the next takes one point in so many. */
#define FIRST_SAMPLE 1024
#define FEW_CUTS 128
#define POINTS_PER_SAMPLE 32

/* A sampled value is a cut, and may have a guard below it and two above. */
#define CUTS_PER_SAMPLE 4

#define CHECKED_COORDINATES (1 << 22)
#define SIGN_BIT (UINT64_C(1) << 63)

/* These order as the numbers do. */
static uint64_t
ordered_bits(double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

static double
ordered_value(uint64_t bits)
{
	double value;

	bits = bits & SIGN_BIT ? bits & ~SIGN_BIT : ~bits;
	memcpy(&value, &bits, sizeof(value));
	return value;
}

/* Rounding is monotone, so this holds of any wider pair too, and of its direct sum. */
static bool
are_apart(double low, double high, double limit)
{
	return (high - low) * (high - low) > limit;
}

/* The first value that is apart from this one, or nearly, towards an infinity. */
static double
beyond(double value, double limit, double direction)
{
	return nextafter(value + copysign(sqrt(limit) * (1 + 1e-9) + 1e-160, direction), direction);
}

/* Adds the cut if it is far enough above the last. */
static void
try_cut(Axis *axis, double cut, double limit)
{
	if (axis->cut_count == 0 || (axis->cuts[axis->cut_count - 1] < cut &&
	                             are_apart(axis->cuts[axis->cut_count - 1], cut, limit)))
		axis->cuts[axis->cut_count++] = cut;
}

/* Ends the last cell, and puts a narrow one after it, as far as there is room before `next`. */
static void
guard_above(Axis *axis, double next, double limit)
{
	for (int guards = 0; guards < 2; guards++)
	{
		double cut = beyond(axis->cuts[axis->cut_count - 1], limit, INFINITY);

		if (cut < next && are_apart(cut, next, limit))
			try_cut(axis, cut, limit);
	}
}

/* The guards keep a value that many points share from being the neighbour of any that is far off.
 */
static void
cut_at_sample(Axis *axis, const JoinJob *job, Host *host, uint32_t count, double limit)
{
	const JoinShape *shape = &job->shape;
	uint64_t *sample = host_allocate(host, count, sizeof(uint64_t));

	for (uint32_t at = 0; at < count; at++)
		sample[at] = ordered_bits(axis_value(
			axis, job->right + sampled_place(at, right_count_of(shape)) * shape->dimensions));
	sample = radix_sort(host, sample, count, 0, 64);
	axis->cuts = host->resize(host, axis->cuts, sizeof(double) * CUTS_PER_SAMPLE * count);
	axis->cut_count = 0;
	for (uint32_t at = 0; at < count; at++)
	{
		double value = ordered_value(sample[at]);

		if (at > 0 && !are_apart(axis->cuts[axis->cut_count - 1], value, limit))
			continue;
		if (at > 0)
			guard_above(axis, value, limit);
		try_cut(axis, beyond(value, limit, -INFINITY), limit);
		try_cut(axis, value, limit);
	}
	guard_above(axis, INFINITY, limit);
	host_release(host, sample);
}

static double
greatest_coordinate(Host *host, const double *coordinates, size_t count)
{
	double greatest = 0;

	for (size_t at = 0; at < count; at++)
	{
		greatest = fabs(coordinates[at]) > greatest ? fabs(coordinates[at]) : greatest;
		if (at % CHECKED_COORDINATES == 0)
			host_check(host);
	}
	return greatest;
}

/* The projections of a pair are within this, with all their rounding. It may be infinite. */
static double
slanting_limit(const JoinJob *job, Host *host)
{
	const JoinShape *shape = &job->shape;
	size_t dimensions = shape->dimensions;
	double magnitude = fmax(greatest_coordinate(host, job->left, shape->left_count * dimensions),
	                        greatest_coordinate(host, job->right, shape->right_count * dimensions));
	double rounding = 2 * DBL_EPSILON * (double) (dimensions + 2) * sqrt(dimensions) * magnitude;

	return pow(beyond(0, shape->limit, INFINITY) + rounding, 2);
}

Axis
uncut_axis(const JoinShape *shape, Host *host, uint32_t dimension)
{
	double *slant;
	double norm = 0;

	if (dimension < shape->dimensions)
		return (Axis){dimension};
	slant = host_allocate(host, dimension, sizeof(double));
	for (uint32_t at = 0; at < dimension; at++)
	{
		slant[at] = (double) sampled_place(at, UINT32_MAX) - UINT32_MAX / 2.0;
		norm = hypot(norm, slant[at]);
	}
	for (uint32_t at = 0; at < dimension; at++)
		slant[at] /= norm;
	return (Axis){dimension, slant};
}

Axis
cut_axis(const JoinJob *job, Host *host, uint32_t dimension, double most_cuts)
{
	uint32_t count = right_count_of(&job->shape);
	Axis axis = uncut_axis(&job->shape, host, dimension);
	double limit = axis.slant != NULL ? slanting_limit(job, host) : job->shape.limit;
	uint32_t stride;

	cut_at_sample(&axis, job, host, min_u32(count, FIRST_SAMPLE), limit);
	if (axis.cut_count > FEW_CUTS && count / POINTS_PER_SAMPLE > FIRST_SAMPLE)
		cut_at_sample(&axis, job, host, count / POINTS_PER_SAMPLE, limit);
	stride = (uint32_t) ceil(axis.cut_count / most_cuts);
	axis.cut_count = divide_up(axis.cut_count, stride);
	for (size_t at = 0; at < axis.cut_count; at++)
	{
		axis.cuts[at] = axis.cuts[at * stride];

		/* No pair can cross two cuts, so a point's neighbours are at most one cell away. */
		HOST_ASSERT(host, at == 0 || are_apart(axis.cuts[at - 1], axis.cuts[at], limit));
	}
	return axis;
}
