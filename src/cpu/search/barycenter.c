#include "cpu/search/barycenter.h"

#include <string.h>

#define MAX_STEPS 30

static void
add_aligned(const WarpingPath *path, const float *samples, double *sums)
{
	for (const Place *place = path->places; place < path->places + path->length; place++)
		sums[place->point] += samples[place->sample];
}

/* Returns the members' total cost with the average as it was. */
static double
take_step(Averager *averager, const Side *members, size_t count, float *average, uint32_t length)
{
	Host *host = averager->host;
	size_t channels = averager->options.channels;
	size_t size = channels * length;
	float *room = buffer_reserve(host, &averager->reversed_buffer, size + MAX_LANES, sizeof(float));
	double *sums = buffer_reserve(host, &averager->sum_buffer, size, sizeof(double));
	size_t *counts = buffer_reserve(host, &averager->count_buffer, length, sizeof(size_t));
	Pair pair = {averager->kernels, host, averager->options,
	             reverse_query(average, length, channels, room)};
	WarpingPath *path = &averager->path;
	double total = 0;

	memset(sums, 0, size * sizeof(double));
	memset(counts, 0, length * sizeof(size_t));
	for (const Side *member = members; member < members + count; member++)
	{
		host_check(host);
		pair.series = *member;
		pair_trace(&pair, path);
		total += path->cost;
		for (uint32_t at = 0; at < path->length; at++)
			counts[path->places[at].point]++;
		for (size_t channel = 0; channel < channels; channel++)
			add_aligned(path, member->values + channel * member->stride, sums + channel * length);
	}
	for (size_t at = 0; at < size; at++)
		average[at] = (float) (sums[at] / (double) counts[at % length]);
	return total;
}

void
refine_average(Averager *averager, const Side *members, size_t count, float *average,
               uint32_t length)
{
	double before = INFINITY;

	for (int step = 0; step < MAX_STEPS; step++)
	{
		double after = take_step(averager, members, count, average, length);

		if (!has_improved(before, after))
			break;
		before = after;
	}
}
