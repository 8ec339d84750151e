#include "engine/search/window_plan.h"

#include <float.h>
#include <string.h>

#include "engine/base/weights.h"
#include "engine/search/band.h"
#include "engine/search/group_terms.h"

static double
weight_of(const WindowScan *scan, uint32_t channel)
{
	double gain = channel_gains(scan)[channel];

	return scan->options.metric == METRIC_EUCLIDEAN ? gain * gain : gain;
}

static double
total_weight(const WindowScan *scan)
{
	double sum = 0;

	for (uint32_t channel = 0; channel < scan->options.channels; channel++)
		sum += weight_of(scan, channel);
	return sum;
}

/*
 * Each difference that a bound pays for may be too large by `error` (group_template.h). The weights
 * of a bound's terms, like the cells of a path, add up to at most twice the points in each channel,
 * times its weight. So a bound is too large by at most that many errors: in its sum, or under
 * Euclidean costs in its root, by the triangle inequality.
 * The bound's own sum rounds, and so does the window's.
 */
float
limit_for_cost(const WindowScan *scan, float cost)
{
	double error = score_error(&scan->groups, scan->points);
	double terms = 2.0 * scan->points * total_weight(scan);
	double growth = rounding_growth(2.0 * scan->points * scan->options.channels);
	double exact = cost * growth / scan->factor;
	double limit = scan->options.metric == METRIC_EUCLIDEAN
	                   ? pow(sqrt(exact) + error * sqrt(terms), 2)
	                   : exact + error * terms;

	return (float) fmin(limit * growth, FLT_MAX);
}

static float *
own_table(const WindowScan *scan, QueryTable table, uint32_t channel)
{
	return (float *) query_table(scan, table, channel);
}

static void
fill_envelopes(const WindowScan *scan, uint32_t channel, uint32_t *queue)
{
	const float *points = query_table(scan, TABLE_POINTS, channel);
	uint32_t count = scan->points;
	uint32_t size = scan->groups.size;
	Envelope own = {own_table(scan, TABLE_LOWS, channel), own_table(scan, TABLE_HIGHS, channel),
	                count};
	float *lows = own_table(scan, TABLE_GROUP_MIDDLES, channel);
	float *highs = own_table(scan, TABLE_GROUP_REACHES, channel);

	envelope_fill(own, points, count, band_between(count, count, scan->radius), queue);
	own.lows[count - 1] = own.highs[count - 1] = points[count - 1];
	if (scan->groups.core_blocks == 0)
		return;
	envelope_fill((Envelope){lows, highs, count}, points, count,
	              (Band){-(int32_t) scan->radius, (int32_t) (scan->radius + size - 1)}, queue);
	for (uint32_t at = size; at < count; at++)
	{
		lows[at - size] = (highs[at] + lows[at]) / 2 * scan->groups.shrink;
		highs[at - size] = (highs[at] - lows[at]) / 2 * scan->groups.shrink;
	}
}

/* For the window in the middle of a group. */
static void
fill_sketch(const WindowScan *scan, uint32_t channel)
{
	const GroupPlan *plan = &scan->groups;
	const float *core = query_table(scan, TABLE_POINTS, channel) + plan->size / 2;
	float *sketch = own_table(scan, TABLE_SKETCH, channel);

	zscore_window(core, plan->core_blocks * plan->size, 1, sketch, 1);
	for (size_t block = 0; block < plan->core_blocks; block++)
		sketch[block] = (float) (block_sum(sketch + block * plan->size, plan->size) / plan->size);
}

static void
fill_tables(WindowScan *scan, Host *host, const float *points)
{
	size_t size = tables_size(scan);
	float *tables = host_allocate(host, size, sizeof(float));
	uint32_t *queue = host_allocate(host, scan->points, sizeof(uint32_t));

	for (size_t at = 0; at < size; at++)
		tables[at] = INFINITY;
	scan->tables = tables;
	for (uint32_t at = 0; at < scan->points; at++)
		own_table(scan, TABLE_PADDED, 0)[scan->radius + at] = points[at] * scan->groups.shrink;
	for (uint32_t channel = 0; channel < scan->options.channels; channel++, points += scan->length)
	{
		memcpy(own_table(scan, TABLE_POINTS, channel), points, scan->points * sizeof(float));
		fill_envelopes(scan, channel, queue);
		if (scan->groups.core_blocks > 0)
			fill_sketch(scan, channel);
		host_check(host);
	}
	host_release(host, queue);
}

static void
fill_weights(WindowScan *scan, const Job *job)
{
	for (uint32_t channel = 0; channel < scan->options.channels; channel++)
	{
		((float *) channel_gains(scan))[channel] = kept_channel(job, channel).gain;
		((float *) relative_weights(scan))[channel] =
			(float) (weight_of(scan, channel) / weight_of(scan, 0));
	}
	scan->groups.cost_unit = (float) (scan->groups.cost_unit / weight_of(scan, 0));
}

/* Once the bounds of groups are made. Rounding is monotone, so the envelope is still the points'.
 */
static void
apply_gains(const WindowScan *scan)
{
	for (uint32_t channel = 0; channel < scan->options.channels; channel++)
		for (QueryTable table = TABLE_POINTS; table <= TABLE_HIGHS; table++)
			apply_gain(query_table(scan, table, channel), scan->points,
			           channel_gains(scan)[channel], own_table(scan, table, channel));
}

uint32_t
window_radius(Options options, const JobQuery *query)
{
	uint64_t scaled = (uint64_t) options.radius * query->length / query->given_length;
	uint32_t factor = query_factor(&options, query->length);

	if (options.radius != BY_QUERY)
		options.radius = scaled < query->length ? (uint32_t) scaled : query->length;
	return min_u32(query_radius(&options, query->length) / factor, query->length / factor - 1);
}

WindowScan
window_scan_create(const Run *run, const JobQuery *query)
{
	const Options *options = &run->job->options;
	WindowScan scan = {*options, query->length, query_factor(options, query->length)};

	scan.points = scan.length / scan.factor;
	scan.radius = window_radius(*options, query);
	scan.groups =
		group_plan_create(scan.points, scan.radius, options->metric, !options->is_exhaustive);

	/* The stream ends in a gap, and so every comb does. */
	scan.comb_length = scan.factor == 1
	                       ? run->stream.length
	                       : round_up(run->stream.length / scan.factor + 1, BLOCK_COLUMNS);
	fill_tables(&scan, run->host, run->job->points + query->offset);
	fill_weights(&scan, run->job);
	if (scan.groups.core_blocks > 0)
		group_plan_terms(&scan, run->host);
	if (run->job->kept_channels != NULL)
		apply_gains(&scan);
	scan.limit = limit_for_cost(&scan, query->bound);
	return scan;
}

void
window_scan_release(const WindowScan *scan, Host *host)
{
	host_release(host, (void *) scan->tables);
	host_release(host, (void *) scan->groups.packs);
}
