/* Picks each query's nearest rows, from the costs of aligning them end to end. */
#include "engine/search/whole.h"

#include <stdlib.h>

#include "engine/search/cutoff.h"

#define SCAN_ROWS 64

/* The caller can settle a few ties by their keys, for less than a second run of the job costs. */
#define SPARE_TIES 16

/* Until they are picked, matches keep their row's rank in `start`. */
static int
compare_matches(const void *first, const void *second)
{
	const Match *a = first;
	const Match *b = second;

	if (a->cost != b->cost)
		return a->cost < b->cost ? -1 : 1;
	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->row > b->row) - (a->row < b->row);
}

/* Adds every row that is among the k least when it is met, and returns the k-th cost. */
static float
gather_rows(Run *run, uint32_t query, const float *costs)
{
	const Job *job = run->job;
	Cutoff cutoff = {job->queries[query].bound, job->options.k};

	for (uint32_t first = 0; first < job->row_count; first += SCAN_ROWS)
	{
		uint32_t end = min_u32(first + SCAN_ROWS, job->row_count);

		if (least_cost(costs + first, end - first) > cutoff.value)
			continue;
		for (uint32_t row = first; row < end; row++)
			if (costs[row] <= cutoff.value)
			{
				*run_add_match(run) = (Match){query, row, costs[row], job->rows[row].rank};
				if (job->options.k < job->row_count)
					cutoff_add(&cutoff, run->host, costs[row]);
			}
	}
	host_release(run->host, cutoff.costs);
	return cutoff.value;
}

static void
pick_rows(Run *run, uint32_t query, const float *costs)
{
	JobMatches *found = &run->found;
	uint32_t k = run->job->options.k;
	uint32_t first = found->match_count;
	float last_cost = gather_rows(run, query, costs);
	uint32_t count = 0;

	for (uint32_t at = first; at < found->match_count; at++)
		if (found->matches[at].cost <= last_cost)
			found->matches[first + count++] = found->matches[at];
	if (count > k && run->job->ranked)
	{
		qsort(found->matches + first, count, sizeof(Match), compare_matches);
		count = k;
	}
	found->needs_ranks |= count > k && count - k > SPARE_TIES;
	found->match_count = first + count;
	for (uint32_t at = first; at < found->match_count; at++)
		found->matches[at].start = 0;
}

void
search_whole_rows(Run *run, const WholeMethods *methods)
{
	const float *costs;

	run_check(run, methods->align(run->device, run->host, &run->job->queries[run->first_query],
	                              &run->query_count, &costs));
	for (uint32_t at = 0; at < run->query_count && !run->found.needs_ranks; at++)
		pick_rows(run, run->first_query + at, costs + (size_t) at * run->job->row_count);
}
