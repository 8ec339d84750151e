#include "reference.h"

#include <math.h>
#include <stdlib.h>

typedef struct Path
{
	float cost;
	uint32_t start;
} Path;

void
reference_zscore(float *values, uint32_t count)
{
	long double samples = 0;
	long double mean = 0;
	long double squares = 0;
	float least = INFINITY;
	float greatest = -INFINITY;

	for (uint32_t at = 0; at < count; at++)
		if (isfinite(values[at]))
		{
			samples++;
			mean += values[at];
			least = fminf(least, values[at]);
			greatest = fmaxf(greatest, values[at]);
		}
	mean /= samples;
	for (uint32_t at = 0; at < count; at++)
		if (isfinite(values[at]))
			squares += (values[at] - mean) * (values[at] - mean);
	for (uint32_t at = 0; at < count; at++)
		if (isfinite(values[at]))
			values[at] =
				least == greatest ? 0 : (float) ((values[at] - mean) / sqrtl(squares / samples));
}

static Match
best_in_row(const Job *job, uint32_t query, uint32_t row, const float *samples)
{
	const float *points = job->points + job->queries[query].offset;
	uint32_t length = job->queries[query].length;
	float penalty = job->options.penalty;
	Path *column = calloc(length, sizeof(Path));
	Match best = {query, row, INFINITY, 0, 0};

	for (uint32_t i = 0; i < length; i++)
		column[i].cost = INFINITY;
	for (uint32_t j = 0; j < job->rows[row].length; j++)
	{
		float sample = samples[job->rows[row].offset + j];
		Path diagonal = {0, j};

		for (uint32_t i = 0; i < length; i++)
		{
			Path from = diagonal;
			float difference = points[i] - sample;

			if (i > 0 && column[i - 1].cost + penalty < from.cost)
				from = (Path){column[i - 1].cost + penalty, column[i - 1].start};
			if (i > 0 && column[i].cost + penalty < from.cost)
				from = (Path){column[i].cost + penalty, column[i].start};

			if (!isfinite(sample))
				from.cost = INFINITY;
			else if (job->options.metric == METRIC_EUCLIDEAN)
				from.cost = fmaf(difference, difference, from.cost);
			else
				from.cost += fabsf(difference);
			diagonal = column[i];
			column[i] = from;
		}
		if (column[length - 1].cost < best.cost)
			best = (Match){query, row, column[length - 1].cost, column[length - 1].start, j};
	}
	free(column);
	return best;
}

int
reference_compare(const Job *job, const Match *a, const Match *b)
{
	if (a->cost != b->cost)
		return a->cost < b->cost ? -1 : 1;
	if (job->rows[a->row].rank != job->rows[b->row].rank)
		return job->rows[a->row].rank < job->rows[b->row].rank ? -1 : 1;
	if (a->end != b->end)
		return a->end < b->end ? -1 : 1;
	return (a->start > b->start) - (a->start < b->start);
}

uint32_t
reference_search(const Job *job, uint32_t query, float *samples, Match *matches)
{
	Match *best = calloc(job->row_count, sizeof(Match));
	uint32_t *taken = calloc(job->row_count, sizeof(uint32_t));
	uint32_t count = 0;

	for (uint32_t row = 0; row < job->row_count; row++)
		best[row] = best_in_row(job, query, row, samples);
	while (count < job->options.k)
	{
		Match next = best[0];

		for (uint32_t row = 1; row < job->row_count; row++)
			if (reference_compare(job, &best[row], &next) < 0)
				next = best[row];
		if (next.cost > job->queries[query].bound)
			break;

		matches[count++] = next;
		for (uint32_t j = next.start; j <= next.end; j++)
			samples[job->rows[next.row].offset + j] = NAN;
		if (++taken[next.row] == job->options.per_row)
			best[next.row].cost = INFINITY;
		else if (count < job->options.k)
			best[next.row] = best_in_row(job, query, next.row, samples);
	}
	free(best);
	free(taken);
	return count;
}

double
reference_best_cost(const Options *options, const float *points, uint32_t point_count,
                    const float *samples, uint32_t sample_count)
{
	double *column = calloc(point_count, sizeof(double));
	double best = INFINITY;

	for (uint32_t i = 0; i < point_count; i++)
		column[i] = INFINITY;
	for (uint32_t j = 0; j < sample_count; j++)
	{
		double diagonal = 0;

		for (uint32_t i = 0; i < point_count; i++)
		{
			double difference =
				isfinite(samples[j]) ? fabs((double) points[i] - samples[j]) : INFINITY;
			double from =
				i == 0 ? 0 : fmin(diagonal, fmin(column[i - 1], column[i]) + options->penalty);

			diagonal = column[i];
			column[i] =
				from + (options->metric == METRIC_EUCLIDEAN ? difference * difference : difference);
		}
		best = fmin(best, column[point_count - 1]);
	}
	free(column);
	return best;
}
