#include "engine/path.h"

#include <math.h>

typedef enum Step
{
	STEP_DIAGONAL,
	STEP_FROM_ABOVE,
	STEP_FROM_LEFT
} Step;

static double
cell_cost(const Options *options, Side query, Side match, size_t i, size_t j)
{
	double cost = 0;

	for (size_t channel = 0; channel < options->channels; channel++)
	{
		double difference = (double) query.values[channel * query.stride + i] -
		                    match.values[channel * match.stride + j];

		cost += options->metric == METRIC_EUCLIDEAN ? difference * difference : fabs(difference);
	}
	return cost;
}

static void
choose_steps(Host *host, const Options *options, Side query, Side match, size_t radius,
             uint8_t *steps)
{
	double *row = host_allocate(host, match.length, sizeof(double));

	for (size_t i = 0; i < query.length; i++)
	{
		double diagonal = i == 0 ? 0 : INFINITY;

		for (size_t j = 0; j < match.length; j++)
		{
			double above = i > 0 ? row[j] : INFINITY;
			double ways[] = {diagonal, above + options->penalty,
			                 j > 0 ? row[j - 1] + options->penalty : INFINITY};
			Step step =
				ways[STEP_FROM_ABOVE] < ways[STEP_DIAGONAL] ? STEP_FROM_ABOVE : STEP_DIAGONAL;

			step = ways[STEP_FROM_LEFT] < ways[step] ? STEP_FROM_LEFT : step;
			*steps++ = step;
			row[j] = i <= j + radius && j <= i + radius
			             ? ways[step] + cell_cost(options, query, match, i, j)
			             : INFINITY;
			diagonal = above;
			if (j % 4096 == 0)
				host_check(host);
		}
	}
	host_release(host, row);
}

uint32_t *
align_ends(Host *host, const Options *options, Side query, Side match, uint32_t radius)
{
	uint8_t *steps = host_allocate(host, query.length, match.length);
	uint32_t *partners = host_allocate(host, query.length, sizeof(uint32_t));

	choose_steps(host, options, query, match, radius, steps);
	for (size_t i = query.length, j = match.length; i > 0 && j > 0;)
	{
		Step step = steps[(i - 1) * match.length + (j - 1)];

		partners[i - 1] = (uint32_t) (j - 1);
		i -= step != STEP_FROM_LEFT;
		j -= step != STEP_FROM_ABOVE;
	}
	host_release(host, steps);
	return partners;
}
