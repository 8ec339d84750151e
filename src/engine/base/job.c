#include "engine/base/job.h"

#include <float.h>

#include "engine/base/any_device.h"

/* The default band, as a fraction of the query's length. */
#define RADIUS_DIVISOR 20

uint32_t
query_factor(const Options *options, uint32_t query_length)
{
	return options->normalization == NORMALIZATION_SHAPE ? divide_up(query_length, SHAPE_POINTS)
	                                                     : 1;
}

uint32_t
query_width(const Options *options, uint32_t query_length)
{
	return options->width == BY_QUERY ? query_length : options->width;
}

uint32_t
query_radius(const Options *options, uint32_t query_length)
{
	if (options->radius == BY_QUERY)
		return query_length / RADIUS_DIVISOR;
	return options->radius < query_length ? options->radius : query_length - 1;
}

uint32_t
contest_size(const JobQuery *queries, uint32_t count)
{
	uint32_t size = 1;

	while (size < count && queries[size].rival > 0)
		size++;
	return size;
}

uint32_t
most_matches_in_rows(const Job *job)
{
	uint64_t count = (uint64_t) job->options.per_row * job->row_count;

	return count < UNBOUNDED ? count : UNBOUNDED;
}

bool
options_are_valid(const Options *options)
{
	return options->metric <= METRIC_MANHATTAN && options->normalization <= NORMALIZATION_SHAPE &&
	       options->penalty >= 0 && options->penalty <= FLT_MAX && options->k >= 1 &&
	       options->per_row >= 1 && options->channels >= 1 && options->channels <= MAX_CHANNELS &&
	       options->width >= 1 && -MOST_SCALE_STEPS <= options->first_scale &&
	       options->first_scale <= options->last_scale && options->last_scale <= MOST_SCALE_STEPS &&
	       options->min_deviation >= 0 &&
	       (!options->is_whole ||
	        (options->normalization <= NORMALIZATION_ZSCORE && options->gains_offset == 0)) &&
	       (options->warping == WARPING_FREE ||
	        (options->warping == WARPING_LIMITED && !options->is_whole && !has_windows(options)));
}

static bool
query_is_valid(const JobQuery *query, const Options *options, uint32_t point_count)
{
	return query->length >= 1 &&
	       query->length <= (options->is_whole ? MAX_WHOLE_LENGTH : MAX_QUERY_LENGTH) &&
	       (uint64_t) query->offset + (uint64_t) query->length * options->channels <= point_count &&
	       query->bound >= 0 && query->bound <= FLT_MAX &&
	       (!has_windows(options) ||
	        (query->given_length >= 1 && query->multiplier > 0 && query->multiplier <= FLT_MAX));
}

bool
queries_are_valid(const JobQuery *queries, uint32_t count, const Options *options,
                  uint32_t point_count)
{
	for (const JobQuery *query = queries; query < queries + count; query++)
		if (!query_is_valid(query, options, point_count) ||
		    (query->rival > 0 &&
		     !(has_windows(options) && query > queries && query->rival == query[-1].rival + 1)))
			return false;
	return options->gains_offset == 0 ||
	       (uint64_t) options->gains_offset + options->channels == point_count;
}
