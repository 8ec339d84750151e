#include "engine/search/run.h"

#include <string.h>

void
run_check_room(const Run *run, uint64_t more_matches)
{
	if (run->found.match_count + more_matches > MAX_JOB_MATCHES)
		run->host->fail(run->host, FAILURE_TOO_MANY_MATCHES,
		                "too many matches in one batch of rows");
}

Match *
run_add_match(Run *run)
{
	JobMatches *found = &run->found;

	run_check_room(run, 1);
	found->matches = host_reserve(run->host, found->matches, &run->match_capacity,
	                              (size_t) found->match_count + 1, sizeof(Match));
	return &found->matches[found->match_count++];
}

uint32_t *
create_row_counts(const Run *run)
{
	return memset(host_allocate(run->host, run->job->row_count, sizeof(uint32_t)), 0,
	              run->job->row_count * sizeof(uint32_t));
}
