/*
 * Rounds, normalizes and scores the final samples of a tail, on one core of this backend.
 *
 * The alerts must not depend on which rows one call happens to read. So keep_shape is asked about
 * each stretch that is normalized together, and never about the tail as a whole.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "miscadmin.h"

#include "cpu/end_costs.h"
#include "cpu/norm/normalize.h"
#include "pg/base/backend_host.h"
#include "pg/watch/tail.h"

/* Of the row in which levelled windows are scored together. It holds the longest query. */
#define LEVELLED_ROW_SAMPLES (2 * MAX_QUERY_LENGTH)

/* Some elements of one channel of a tail. */
typedef struct Stretch
{
	const double *exact;
	float *values; /* rounded, with +Infinity in a gap */
	uint32 length;
	bool is_rounded; /* some value has changed */
} Stretch;

static void
round_stretch(Stretch *stretch)
{
	for (uint32 at = 0; at < stretch->length; at++)
	{
		double exact = stretch->exact[at];

		stretch->values[at] = isfinite(exact) ? (float) exact : INFINITY;
		stretch->is_rounded |= isfinite(exact) && stretch->values[at] != exact;
	}
}

/* One for each channel. Their values follow one another. */
static Stretch *
stretches_of_tail(const Tail *tail, uint32 from, uint32 to)
{
	const LaidSeries *laid = &tail->laid;
	uint32 length = to - from;
	Stretch *stretches = palloc(laid->channels * sizeof(Stretch));
	float *values = allocate_array((size_t) laid->channels * length, sizeof(float));

	for (size_t channel = 0; channel < laid->channels; channel++)
	{
		stretches[channel] = (Stretch){laid->values + channel * laid->length + from,
		                               values + channel * length, length};
		round_stretch(&stretches[channel]);
	}
	return stretches;
}

static uint32
query_length(const Request *request)
{
	return request_queries(request)->length;
}

/* If rounding loses the shape of this part, it writes the part without its level. */
static bool
level_part(const Stretch *stretch, uint32 from, uint32 length, float *levelled)
{
	Stretch part = {stretch->exact + from, stretch->values + from, length};
	Rounding own = keep_shape(part.exact, part.values, length, NORMALIZATION_WINDOW);

	CHECK_FOR_INTERRUPTS();
	if (!own.is_levelled)
		return false;
	memcpy(levelled, part.values, length * sizeof(float));
	round_stretch(&part);
	return true;
}

/* The samples are normalized already, unless for windows. Returns false if one is out of range. */
static bool
cost_ends(const Request *request, const float *samples, uint32 count, float *costs)
{
	BackendHost host = backend_host(new_context("gpusdtw costs"));
	Job job = {.options = request->options,
	           .query_count = 1,
	           .row_count = 1,
	           .sample_count = count * request->options.channels,
	           .queries = request_queries(request),
	           .rows = &(Row){0, count},
	           .points = request->points,
	           .samples = samples};
	bool is_in_range;

	job.options.width = query_width(&job.options, query_length(request));
	if (job.options.normalization == NORMALIZATION_SLIDING)
		job.options.normalization = NORMALIZATION_NONE;
	is_in_range = compute_end_costs(best_kernels(), &host.host, &job, costs);
	MemoryContextDelete(host.context);
	return is_in_range;
}

/* If some channel of the window needs levelling, it writes them all, `plane` floats apart. */
static bool
level_window(const Request *request, const Stretch *stretches, uint32 from, float *window,
             size_t plane)
{
	uint32 length = query_length(request);
	bool is_levelled[MAX_CHANNELS];
	bool is_needed = false;

	for (size_t channel = 0; channel < request->options.channels; channel++)
	{
		is_levelled[channel] =
			stretches[channel].is_rounded &&
			level_part(&stretches[channel], from, length, window + channel * plane);
		is_needed |= is_levelled[channel];
	}
	for (size_t channel = 0; is_needed && channel < request->options.channels; channel++)
	{
		if (!is_levelled[channel])
			memcpy(window + channel * plane, stretches[channel].values + from,
			       length * sizeof(float));
		window[channel * plane + length] = INFINITY;
	}
	return is_needed;
}

/* Lays the windows that need it side by side, with a gap after each, and scores them again. */
static void
cost_levelled_windows(const Request *request, const Tail *tail, const Stretch *stretches,
                      float *costs)
{
	uint32 length = query_length(request);
	uint32 stride = length + 1;
	uint32 room = Min(LEVELLED_ROW_SAMPLES / stride, stretches->length);
	size_t plane = (size_t) room * stride;
	float *row = palloc(request->options.channels * plane * sizeof(float));
	float *row_costs = palloc(plane * sizeof(float));
	uint32 *ends = palloc(room * sizeof(uint32));
	uint32 count = 0;
	uint32 since_gap = 0;

	for (uint32 end = 0; end < stretches->length; end++)
	{
		size_t used;

		since_gap = tail_is_gap(tail, tail->first + end) ? 0 : since_gap + 1;
		if (since_gap >= length && level_window(request, stretches, end + 1 - length,
		                                        row + (size_t) count * stride, plane))
			ends[count++] = end;
		if (count == 0 || (count < room && end + 1 < stretches->length))
			continue;
		used = (size_t) count * stride;
		for (size_t channel = 1; channel < request->options.channels; channel++)
			memmove(row + channel * used, row + channel * plane, used * sizeof(float));
		cost_ends(request, row, used, row_costs);
		for (; count > 0; count--)
			costs[ends[count - 1]] = row_costs[count * stride - 2];
	}
}

/* Writes the z-scores of `count` elements, which come after `before` others. */
static void
slide_stretch(Options options, const Stretch *stretch, uint32 before, uint32 count, float *result)
{
	Pyramid extent = {.length = stretch->length};
	Framing framing = sliding_framing(&extent, options.width);
	float *scores = allocate_array(stretch->length, sizeof(float));
	float *window = allocate_array(framing.width, sizeof(float));

	options.channels = 1;
	memcpy(scores, stretch->values, stretch->length * sizeof(float));
	normalize_query(best_kernels(), &current_host, &options, scores, stretch->length);
	for (uint32 at = before; stretch->is_rounded && at < before + count; at++)
	{
		uint32 start = window_start(&extent, framing, at);
		Tally tally = {0};

		if (!is_sample(scores[at]) || !level_part(stretch, start, framing.width, window))
			continue;
		tally_add(&tally, window, 0, framing.width);
		scores[at] = scaled(window[at - start], tally_scale(tally));
	}
	memcpy(result, scores + before, count * sizeof(float));
	pfree(scores);
	pfree(window);
}

/* Returns the z-scores of `count` elements from the tail's first. */
static float *
slide_tail(const Request *request, const Tail *tail, uint32 count)
{
	Options options = request->options;
	uint32 width = query_width(&options, query_length(request));
	uint32 before = Min(tail->first, width);
	Stretch *stretches = stretches_of_tail(
		tail, tail->first - before, Min((uint64) tail->first + count + width, tail->laid.length));
	float *scores = allocate_array((size_t) options.channels * count, sizeof(float));

	options.width = width;
	for (size_t channel = 0; channel < options.channels; channel++)
		slide_stretch(options, &stretches[channel], before, count, scores + channel * count);
	pfree(stretches->values);
	return scores;
}

/* From the tail's first on. Under 'sliding', a gap is final before the samples around it are. */
static uint32
count_final_samples(const Request *request, const Tail *tail)
{
	uint32 width = query_width(&request->options, query_length(request));
	uint32 end = tail->final;

	if (request->options.normalization == NORMALIZATION_SLIDING && !tail->is_complete)
		end = end >= width ? end - width + width / 2 + 1 : 0;
	end = Max(end, tail->first);
	while (end < tail->final && tail_is_gap(tail, end))
		end++;
	return end - tail->first;
}

/* The rule for limited warping computes some cells again, from the values that the kernels had. */
static void
weigh_scan(const Request *request, AlertScan *scan)
{
	const float *gains = request_gains(request);
	float *points = palloc(request_query_points(request) * sizeof(float));
	float *samples = unconstify(float *, scan->samples);

	weigh_channels(&request->options, gains, scan->points, scan->point_count, points);
	scan->points = points;
	scan->options.channels =
		weigh_channels(&request->options, gains, samples, scan->count, samples);
}

/* The rows must not decide this, so it is enough if floats skip whole numbers at its level. */
static bool
needs_levels(const Request *request)
{
	ExactSeries query = request_exact_query(request, 0);

	return request->needs_levels ||
	       (has_narrow_channel(&query) &&
	        greatest_magnitude(request->points, request->point_count) >= 2 / FLT_EPSILON);
}

/* Returns the request that then goes with the stretches. */
static const Request *
take_levels_off(const Request *request, const Stretch *stretches)
{
	double levels[MAX_CHANNELS];

	request = request_without_levels(request, levels);
	for (size_t channel = 0; channel < request->options.channels; channel++)
		for (uint32 at = 0; at < stretches->length; at++)
			if (isfinite(stretches[channel].exact[at]))
				stretches[channel].values[at] =
					(float) (stretches[channel].exact[at] - levels[channel]);
	return request;
}

AlertScan
score_tail(const Request *request, const Tail *tail, uint32 end)
{
	uint32 final = count_final_samples(request, tail);
	uint32 count = Min(final, end - Min(end, tail->first));
	Normalization normalization = request->options.normalization;
	AlertScan scan = {request->options, request->points, query_length(request), .count = count,
	                  .is_complete = tail->is_complete && count == final};
	Stretch *stretches = NULL;
	bool is_rounded = false;
	float *costs;

	if (scan.count == 0)
		return scan;
	if (normalization == NORMALIZATION_SLIDING)
		scan.samples = slide_tail(request, tail, scan.count);
	else
	{
		stretches = stretches_of_tail(tail, tail->first, tail->first + scan.count);
		scan.samples = stretches->values;
	}
	if (normalization == NORMALIZATION_NONE && needs_levels(request))
	{
		request = take_levels_off(request, stretches);
		scan.points = request->points;
	}

	scan.costs = costs = allocate_array(scan.count, sizeof(float));
	if (!cost_ends(request, scan.samples, scan.count, costs))
		report_problem(ERROR, key_describe("series", tail->group.key_type, tail->group.key),
		               problem_of_magnitude(problem_of_overflow.hint));
	for (size_t channel = 0; stretches != NULL && channel < tail->laid.channels; channel++)
		is_rounded |= stretches[channel].is_rounded;
	if (is_rounded && has_windows(&request->options))
		cost_levelled_windows(request, tail, stretches, costs);
	if (request_gains(request) != NULL)
		weigh_scan(request, &scan);
	return scan;
}
