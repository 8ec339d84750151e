#include "engine/job.h"

#include <float.h>

bool
options_are_valid(const Options *options)
{
	return options->metric <= METRIC_MANHATTAN && options->normalization <= NORMALIZATION_ZSCORE &&
	       options->penalty >= 0 && options->penalty <= FLT_MAX && options->k >= 1 &&
	       options->per_row >= 1;
}

bool
query_is_valid(const JobQuery *query, const Options *options, uint32_t point_count)
{
	return query->length >= 1 && query->length <= MAX_QUERY_LENGTH &&
	       (uint64_t) query->offset + query->length <= point_count && query->bound >= 0 &&
	       query->bound <= FLT_MAX;
}
