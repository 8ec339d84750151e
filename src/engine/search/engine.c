#include "engine/search/engine.h"

#include "engine/search/run.h"

Stream
stream_lay_out(const Job *job, Host *host)
{
	uint32_t *starts = host_allocate(host, (size_t) job->row_count + 1, sizeof(uint32_t));
	uint32_t length = 0;

	for (uint32_t row = 0; row < job->row_count; row++)
	{
		starts[row] = length;
		length += round_up(job->rows[row].length + 1, ROW_ALIGNMENT);
	}
	starts[job->row_count] = round_up(length, BLOCK_COLUMNS);
	return (Stream){starts, starts[job->row_count]};
}

Match *
run_add_match(Run *run)
{
	JobMatches *found = &run->found;

	if (found->match_count == MAX_JOB_MATCHES)
		run->host->fail(run->host, FAILURE_TOO_MANY_MATCHES,
		                "too many matches in one batch of rows");
	found->matches = host_reserve(run->host, found->matches, &run->match_capacity,
	                              (size_t) found->match_count + 1, sizeof(Match));
	return &found->matches[found->match_count++];
}

/* How many of the next queries can use one stream: under sliding, each width needs its own. */
static uint32_t
count_alike(const Job *job, uint32_t first)
{
	uint32_t end = first + 1;

	if (job->options.normalization != NORMALIZATION_SLIDING || job->options.width != BY_QUERY)
		return job->query_count - first;
	while (end < job->query_count && job->queries[end].length == job->queries[first].length)
		end++;
	return end - first;
}

static void
search_subsequences(Run *run)
{
	Device *device = run->device;
	const float *minima;

	run_check(run, device->plan(device, &run->job->queries[run->first_query], &run->query_count,
	                            run->tilings));
	score_queries(run);
	run_check(run, device->minima(device, &minima));
	select_matches(run, minima);
}

JobMatches
engine_run(const Job *job, Device *device, Host *host)
{
	Job loaded = *job;
	Run run = {.job = job, .device = device, .host = host, .stream = stream_lay_out(job, host)};
	JobMatches *found = &run.found;

	run.tilings = host_allocate(host, job->query_count, sizeof(Tiling));
	for (uint32_t end = 0; run.first_query < job->query_count && !found->needs_ranks;
	     run.first_query += run.query_count)
	{
		if (run.first_query == end)
		{
			end += count_alike(job, end);
			loaded.options.width = query_width(&job->options, job->queries[run.first_query].length);
			run_check(&run, device->load(device, &loaded, &run.stream, &found->row_out_of_range));
			if (found->row_out_of_range != NO_ROW)
				break;
		}
		run.query_count = run_has_windows(&run) ? 1 : end - run.first_query;
		if (job->options.is_whole)
			search_whole_rows(&run);
		else if (run_has_windows(&run))
			search_windows(&run);
		else
			search_subsequences(&run);
	}
	if (job->options.wants_scale && found->match_count > 0)
		run_check(&run, device->row_scale(device, found->matches[0].row, &found->scale));
	return *found;
}
