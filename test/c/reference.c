#include "reference.h"

#include <math.h>
#include <stdlib.h>

typedef struct Path
{
	float cost;
	uint32_t start;
} Path;

void
reference_zscore(const float *window, uint32_t width, const float *values, uint32_t count,
                 float *result)
{
	double samples = 0;
	double mean = 0;
	double squares = 0;
	float least = INFINITY;
	float greatest = -INFINITY;

	for (uint32_t at = 0; at < width; at++)
		if (isfinite(window[at]))
		{
			samples++;
			mean += window[at];
			least = fminf(least, window[at]);
			greatest = fmaxf(greatest, window[at]);
		}
	mean /= samples;
	for (uint32_t at = 0; at < width; at++)
		if (isfinite(window[at]))
			squares += (window[at] - mean) * (window[at] - mean);
	for (uint32_t at = 0; at < count; at++)
		result[at] = !isfinite(values[at]) ? NAN
		             : least == greatest   ? 0
		                                 : (float) ((values[at] - mean) / sqrt(squares / samples));
}

void
reference_slide(const float *values, uint32_t count, uint32_t width, float *result)
{
	for (uint32_t at = 0; at < count; at++)
	{
		uint32_t start = at > width / 2 ? at - width / 2 : 0;

		if (width >= count)
			reference_zscore(values, count, &values[at], 1, &result[at]);
		else
			reference_zscore(values + (start + width > count ? count - width : start), width,
			                 &values[at], 1, &result[at]);
	}
}

/* A point of a query or a sample of a series, whose channels lie `length` apart. */
typedef struct Point
{
	const float *values;
	uint32_t length;
} Point;

static float
gain_of(const Job *job, size_t channel)
{
	return job->options.gains_offset > 0 ? job->points[job->options.gains_offset + channel] : 1;
}

static float
add_costs(const Job *job, Point a, Point b, float best)
{
	const Options *options = &job->options;
	float sums[2] = {best, 0}; /* of the first channel that takes part, and of the others */
	float *sum = sums;

	for (size_t channel = 0; channel < options->channels; channel++)
	{
		float gain = gain_of(job, channel);
		float difference =
			a.values[channel * a.length] * gain - b.values[channel * b.length] * gain;

		if (gain == 0)
			continue;
		if (!isfinite(difference))
			return INFINITY;
		*sum = options->metric == METRIC_EUCLIDEAN ? fmaf(difference, difference, *sum)
		                                           : *sum + fabsf(difference);
		sum = &sums[1];
	}
	return sums[0] + sums[1];
}

static Match
best_in_row(const Job *job, uint32_t query, uint32_t row, const float *samples)
{
	const float *points = job->points + job->queries[query].offset;
	uint32_t length = job->queries[query].length;
	float penalty = job->options.penalty;
	Path *column = calloc(length, sizeof(Path));
	Path *paired = calloc(length, sizeof(Path));
	const Path *before_warp = job->options.warping == WARPING_LIMITED ? paired : column;
	Match best = {query, row, INFINITY, 0, 0};

	for (uint32_t i = 0; i < length; i++)
		column[i].cost = paired[i].cost = INFINITY;
	for (uint32_t j = 0; j < job->rows[row].length; j++)
	{
		Point sample = {samples + job->rows[row].offset + j, job->rows[row].length};
		Path diagonal = {0, j};

		for (uint32_t i = 0; i < length; i++)
		{
			Point point = {points + i, length};
			Path from = diagonal;

			if (i > 0 && before_warp[i - 1].cost + penalty < from.cost)
				from = (Path){before_warp[i - 1].cost + penalty, before_warp[i - 1].start};
			if (i > 0 && before_warp[i].cost + penalty < from.cost)
				from = (Path){before_warp[i].cost + penalty, before_warp[i].start};
			from.cost = add_costs(job, point, sample, from.cost);
			if (before_warp == paired)
				paired[i] = (Path){add_costs(job, point, sample, diagonal.cost), diagonal.start};
			diagonal = column[i];
			column[i] = from;
		}
		if (column[length - 1].cost < best.cost)
			best = (Match){query, row, column[length - 1].cost, column[length - 1].start, j};
	}
	free(column);
	free(paired);
	return best;
}

static double
sum_block(const float *values, size_t block, uint32_t factor)
{
	double sum = 0;

	for (uint32_t at = 0; at < factor; at++)
		sum += values[block * factor + at];
	return sum;
}

uint32_t
reference_factor(const Options *options, uint32_t length)
{
	return options->normalization == NORMALIZATION_SHAPE ? (uint32_t) ceil(length / 256.0) : 1;
}

void
reference_zscore_window(const float *values, uint32_t count, uint32_t factor, float *result)
{
	double first = sum_block(values, 0, factor);
	double sum = 0;
	double squares = 0;
	double spread;

	for (uint32_t at = 0; at < count; at++)
	{
		double deviation = sum_block(values, at, factor) - first;

		sum += deviation;
		squares += deviation * deviation;
	}
	spread = count * squares - sum * sum;
	for (uint32_t at = 0; at < count; at++)
		result[at] = spread == 0
		                 ? 0
		                 : (float) ((sum_block(values, at, factor) - (first + sum / count)) *
		                            (count / sqrt(spread)));
}

static bool
is_in_band(uint32_t i, uint32_t j, Point a, Point b, uint64_t radius)
{
	return i <= j + radius + (a.length > b.length ? a.length - b.length : 0) &&
	       j <= i + radius + (b.length > a.length ? b.length - a.length : 0);
}

/* Row i of the matrix, which has a border, is rows[i % kept]. */
static float
fill_matrix(const Job *job, Point a, Point b, uint32_t radius, float *rows, size_t kept)
{
	size_t width = (size_t) b.length + 1;
	uint32_t first = 1;

	for (size_t at = 0; at < kept * width; at++)
		rows[at] = at == 0 ? 0 : INFINITY;
	for (uint32_t i = 1; i <= a.length; i++)
	{
		const float *above = rows + (i - 1) % kept * width;
		float *row = rows + i % kept * width;

		first += !is_in_band(i, first, a, b, radius);
		row[first - 1] = INFINITY;
		for (uint32_t j = first; j <= b.length && is_in_band(i, j, a, b, radius); j++)
			row[j] = add_costs(
				job, (Point){a.values + i - 1, a.length}, (Point){b.values + j - 1, b.length},
				fminf(above[j - 1], fminf(above[j], row[j - 1]) + job->options.penalty));
	}
	return rows[a.length % kept * width + b.length];
}

static float
whole_cost(const Job *job, Point a, Point b, uint32_t radius)
{
	float *rows = calloc(2 * ((size_t) b.length + 1), sizeof(float));
	float cost = fill_matrix(job, a, b, radius, rows, 2);

	free(rows);
	return cost;
}

uint32_t
reference_path(const Job *job, uint32_t (*path)[2], float *cost)
{
	Point a = {job->points, job->queries->length};
	Point b = {job->samples, job->rows->length};
	size_t width = (size_t) b.length + 1;
	float *matrix = calloc((a.length + 1) * width, sizeof(float));
	uint32_t count = 0;

	*cost = fill_matrix(job, a, b, job->options.radius, matrix, a.length + 1);
	for (uint32_t i = a.length, j = b.length; i > 0 && j > 0; count++)
	{
		float diagonal = matrix[(i - 1) * width + j - 1];
		float above = matrix[(i - 1) * width + j] + job->options.penalty;
		float left = matrix[i * width + j - 1] + job->options.penalty;

		path[count][0] = i - 1;
		path[count][1] = j - 1;
		if (diagonal <= fminf(above, left))
			i--, j--;
		else if (above <= left)
			i--;
		else
			j--;
	}
	free(matrix);
	return count;
}

/* Of the means of `count` blocks, in two passes. */
static double
window_deviation(const float *values, uint32_t count, uint32_t factor)
{
	double first = sum_block(values, 0, factor);
	double mean = 0;
	double squares = 0;

	for (uint32_t at = 0; at < count; at++)
		mean += sum_block(values, at, factor) - first;
	mean /= count;
	for (uint32_t at = 0; at < count; at++)
		squares += pow(sum_block(values, at, factor) - first - mean, 2);
	return sqrt(squares / count) / factor;
}

/* Writes the cost of the window that ends at each sample, with nothing pruned. */
static void
cost_windows(const Job *job, uint32_t query, const float *samples, float *costs)
{
	uint32_t length = job->queries[query].length;
	uint32_t radius = job->options.radius == BY_QUERY ? length * 5 / 100
	                                                  : (uint64_t) job->options.radius * length /
	                                                        job->queries[query].given_length;
	uint32_t factor = reference_factor(&job->options, length);
	uint32_t count = length / factor;
	float *scores = calloc((size_t) length * job->options.channels, sizeof(float));
	float *points = calloc((size_t) length * job->options.channels, sizeof(float));

	for (size_t at = 0; at < (size_t) count * job->options.channels; at++)
		points[at] = job->points[job->queries[query].offset + at / count * length + at % count];
	for (const Row *row = job->rows; row < job->rows + job->row_count; row++)
		for (uint32_t end = length - 1; end < row->length; end++)
		{
			bool has_gap = false;
			bool is_quiet = job->options.min_deviation > 0;

			for (size_t channel = 0; channel < job->options.channels; channel++)
			{
				const float *window =
					samples + row->offset + channel * row->length + end + 1 - length;

				if (gain_of(job, channel) == 0)
					continue;
				reference_zscore_window(window, count, factor, scores + channel * count);
				is_quiet = is_quiet &&
				           window_deviation(window, count, factor) < job->options.min_deviation;
				for (uint32_t at = 0; at < length; at++)
					has_gap |= !isfinite(window[at]);
			}
			costs[row->offset + end] =
				has_gap || is_quiet
					? INFINITY
					: (float) factor * whole_cost(job, (Point){points, count},
			                                      (Point){scores, count}, radius / factor);
		}
	free(scores);
	free(points);
}

static Match
best_window(const Job *job, uint32_t query, uint32_t row, const float *samples, const float *costs)
{
	uint32_t length = job->queries[query].length;
	uint32_t offset = job->rows[row].offset;
	float multiplier = job->queries[query].multiplier;
	uint32_t since_gap = 0;
	Match best = {query, row, INFINITY, 0, 0};
	const float *marked = samples + offset; /* the first channel that takes part */

	for (size_t channel = 0; gain_of(job, channel) == 0; channel++)
		marked += job->rows[row].length;
	for (uint32_t end = 0; end < job->rows[row].length; end++)
	{
		since_gap = isfinite(marked[end]) ? since_gap + 1 : 0;
		if (since_gap >= length && costs[offset + end] * multiplier < best.cost)
			best = (Match){query, row, costs[offset + end] * multiplier, end + 1 - length, end};
	}
	return best;
}

static bool
is_rival(const Job *job, uint32_t query)
{
	return query < job->query_count && job->queries[query].rival > 0;
}

/* Each query of the contest has a cost for every sample, after those of the one before. */
static Match
best_of_contest(const Job *job, uint32_t query, uint32_t row, const float *samples,
                const float *costs)
{
	Match best = best_window(job, query, row, samples, costs);

	while (is_rival(job, ++query))
	{
		Match next = best_window(job, query, row, samples, costs += job->sample_count);

		if (reference_compare(job, &next, &best) < 0)
			best = next;
	}
	return best;
}

static Match
best_match(const Job *job, uint32_t query, uint32_t row, const float *samples, const float *costs)
{
	const JobQuery *own = &job->queries[query];

	if (job->options.is_whole)
		return (Match){query, row,
		               whole_cost(job, (Point){job->points + own->offset, own->length},
		                          (Point){samples + job->rows[row].offset, job->rows[row].length},
		                          job->options.radius)};
	return costs != NULL ? best_of_contest(job, query, row, samples, costs)
	                     : best_in_row(job, query, row, samples);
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
	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->query > b->query) - (a->query < b->query);
}

uint32_t
reference_search(const Job *job, uint32_t query, float *samples, Match *matches)
{
	Match *best = calloc(job->row_count, sizeof(Match));
	uint32_t *taken = calloc(job->row_count, sizeof(uint32_t));
	float *costs = NULL;
	uint32_t count = 0;

	if (has_windows(&job->options))
		costs = calloc((size_t) job->sample_count * job->query_count, sizeof(float));
	for (size_t at = 0; costs != NULL && (at == 0 || is_rival(job, query + at)); at++)
		cost_windows(job, query + at, samples, costs + at * job->sample_count);
	for (uint32_t row = 0; row < job->row_count; row++)
		best[row] = best_match(job, query, row, samples, costs);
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
			for (size_t channel = 0; channel < job->options.channels; channel++)
				samples[job->rows[next.row].offset + channel * job->rows[next.row].length + j] =
					NAN;
		if (++taken[next.row] == job->options.per_row || job->options.is_whole)
			best[next.row].cost = INFINITY;
		else if (count < job->options.k)
			best[next.row] = best_match(job, query, next.row, samples, costs);
	}
	free(best);
	free(taken);
	free(costs);
	return count;
}

double
reference_best_cost(const Options *options, const float *points, uint32_t point_count,
                    const float *samples, uint32_t sample_count)
{
	double *column = calloc(point_count, sizeof(double));
	double *paired = calloc(point_count, sizeof(double));
	const double *before_warp = options->warping == WARPING_LIMITED ? paired : column;
	double best = INFINITY;

	for (uint32_t i = 0; i < point_count; i++)
		column[i] = paired[i] = INFINITY;
	for (uint32_t j = 0; j < sample_count; j++)
	{
		double diagonal = 0;

		for (uint32_t i = 0; i < point_count; i++)
		{
			double difference =
				isfinite(samples[j]) ? fabs((double) points[i] - samples[j]) : INFINITY;
			double cost =
				options->metric == METRIC_EUCLIDEAN ? difference * difference : difference;
			double from =
				i == 0
					? 0
					: fmin(diagonal, fmin(before_warp[i - 1], before_warp[i]) + options->penalty);

			paired[i] = diagonal + cost;
			diagonal = column[i];
			column[i] = from + cost;
		}
		best = fmin(best, column[point_count - 1]);
	}
	free(column);
	free(paired);
	return best;
}
