/*
 * Rounds, normalizes and scores the final samples of a tail, on one core of this backend.
 *
 * The alerts must not depend on which rows one call happens to read. So keep_shape is asked about
 * each stretch that is normalized together, and never about the tail as a whole.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "cpu/end_costs.h"
#include "cpu/norm/normalize.h"
#include "pg/base/backend_host.h"
#include "pg/watch/tail.h"

/* Of the row in which levelled windows are scored together. It holds the longest query. */
#define LEVELLED_ROW_SAMPLES (2 * MAX_QUERY_LENGTH)

/* Some elements of a tail. */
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

static Stretch
stretch_of_tail(const Tail *tail, uint32 from, uint32 to)
{
	Stretch stretch = {tail->laid.values + from, allocate_array(to - from, sizeof(float)),
	                   to - from};

	round_stretch(&stretch);
	return stretch;
}

/* If rounding loses the shape of this part, it writes the part without its level. */
static bool
level_part(const Stretch *stretch, uint32 from, uint32 length, float *levelled, Rounding *rounding)
{
	Stretch part = {stretch->exact + from, stretch->values + from, length};
	Rounding own = keep_shape(part.exact, part.values, length, NORMALIZATION_WINDOW);

	CHECK_FOR_INTERRUPTS();
	if (!own.is_levelled)
		return false;
	*rounding = (Rounding){true, rounding->is_lossy || own.is_lossy};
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
	           .sample_count = count,
	           .queries = request_queries(request),
	           .rows = &(Row){0, count},
	           .points = request->points,
	           .samples = samples};
	bool is_in_range;

	job.options.width = query_width(&job.options, request->point_count);
	if (job.options.normalization == NORMALIZATION_SLIDING)
		job.options.normalization = NORMALIZATION_NONE;
	is_in_range = compute_end_costs(best_kernels(), &host.host, &job, costs);
	MemoryContextDelete(host.context);
	return is_in_range;
}

/* Lays the windows that need it side by side, with a gap after each, and scores them again. */
static void
cost_levelled_windows(const Request *request, const Stretch *stretch, float *costs,
                      Rounding *rounding)
{
	uint32 length = request->point_count;
	uint32 stride = length + 1;
	uint32 room = Min(LEVELLED_ROW_SAMPLES / stride, stretch->length);
	float *row = palloc((size_t) room * stride * sizeof(float));
	float *row_costs = palloc((size_t) room * stride * sizeof(float));
	uint32 *ends = palloc(room * sizeof(uint32));
	uint32 count = 0;
	uint32 since_gap = 0;

	for (uint32 end = 0; end < stretch->length; end++)
	{
		float *window = row + (size_t) count * stride;

		since_gap = is_sample(stretch->values[end]) ? since_gap + 1 : 0;
		if (since_gap >= length && level_part(stretch, end + 1 - length, length, window, rounding))
		{
			window[length] = INFINITY;
			ends[count++] = end;
		}
		if (count == 0 || (count < room && end + 1 < stretch->length))
			continue;
		cost_ends(request, row, count * stride, row_costs);
		for (; count > 0; count--)
			costs[ends[count - 1]] = row_costs[count * stride - 2];
	}
}

/* Returns the z-scores of the tail's elements from its first, of which `count` are valid. */
static float *
slide_tail(const Request *request, const Tail *tail, uint32 count, Rounding *rounding)
{
	Options options = request->options;
	uint32 width = query_width(&options, request->point_count);
	uint32 before = Min(tail->first, width);
	Stretch stretch = stretch_of_tail(tail, tail->first - before, tail->laid.length);
	Pyramid extent = {.length = stretch.length};
	Framing framing = sliding_framing(&extent, width);
	float *scores = allocate_array(stretch.length, sizeof(float));
	float *window = allocate_array(framing.width, sizeof(float));

	options.width = width;
	memcpy(scores, stretch.values, stretch.length * sizeof(float));
	normalize_query(best_kernels(), &current_host, &options, scores, stretch.length);
	for (uint32 at = before; stretch.is_rounded && at < before + count; at++)
	{
		uint32 start = window_start(&extent, framing, at);
		Tally tally = {0};

		if (!is_sample(scores[at]) || !level_part(&stretch, start, framing.width, window, rounding))
			continue;
		tally_add(&tally, window, 0, framing.width);
		scores[at] = scaled(window[at - start], tally_scale(tally));
	}
	return scores + before;
}

/* From the tail's first on. Under 'sliding', a gap is final before the samples around it are. */
static uint32
count_final_samples(const Request *request, const Tail *tail)
{
	uint32 width = query_width(&request->options, request->point_count);
	uint32 end = tail->final;

	if (request->options.normalization == NORMALIZATION_SLIDING && !tail->is_complete)
		end = end >= width ? end - width + width / 2 + 1 : 0;
	end = Max(end, tail->first);
	while (end < tail->final && !isfinite(tail->laid.values[end]))
		end++;
	return end - tail->first;
}

AlertScan
score_tail(const Request *request, const Tail *tail, Rounding *rounding)
{
	Normalization normalization = request->options.normalization;
	AlertScan scan = {request->options, request->points, request->point_count,
	                  .count = count_final_samples(request, tail),
	                  .is_complete = tail->is_complete};
	Stretch stretch = {0};
	float *costs;

	*rounding = (Rounding){0};
	if (scan.count == 0)
		return scan;
	if (normalization == NORMALIZATION_SLIDING)
		scan.samples = slide_tail(request, tail, scan.count, rounding);
	else
	{
		stretch = stretch_of_tail(tail, tail->first, tail->first + scan.count);
		scan.samples = stretch.values;
	}

	scan.costs = costs = allocate_array(scan.count, sizeof(float));
	if (!cost_ends(request, scan.samples, scan.count, costs))
		report_problem(ERROR, key_describe("series", tail->group.key_type, tail->group.key),
		               problem_of_magnitude(problem_of_overflow.hint));
	if (stretch.is_rounded && has_windows(&request->options))
		cost_levelled_windows(request, &stretch, costs, rounding);
	else if (stretch.is_rounded)
		*rounding = keep_shape(stretch.exact, stretch.values, stretch.length, normalization);
	return scan;
}
