#include "engine/search/engine.h"

#include "engine/base/weights.h"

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

JobMatches
engine_run(const Job *given, SearchDevice *device, Host *host)
{
	const Job weighed = weigh_job(given, host);
	const Job *job = &weighed;
	Job loaded = *job;
	Device *base = &device->base;
	Run run = {.job = job,
	           .device = base,
	           .host = host,
	           .stream = stream_lay_out(job, host),
	           .parallel_traces = device->parallel_traces};
	JobMatches *found = &run.found;

	/* A column must leave the top bit of a Cell's start free. */
	HOST_ASSERT(host, run.stream.length < START_BEFORE - STREAM_MARGIN);

	run.tilings = host_allocate(host, job->query_count, sizeof(Tiling));
	for (uint32_t end = 0; run.first_query < job->query_count && !found->needs_ranks;
	     run.first_query += run.query_count)
	{
		if (run.first_query == end)
		{
			end += count_alike(job, end);
			loaded.options.width = query_width(&job->options, job->queries[run.first_query].length);
			run_check(&run, base->load(base, &loaded, &run.stream, &found->row_out_of_range));
			if (found->row_out_of_range != NO_ROW)
				break;
		}
		run.query_count = run_has_windows(&run) ? 1 : end - run.first_query;
		if (job->options.is_whole)
			search_whole_rows(&run, &device->whole);
		else if (run_has_windows(&run))
			run.query_count = search_windows(&run, &device->windows);
		else if (!search_pruned(&run, &device->subsequence, &device->pruning))
			search_subsequences(&run, &device->subsequence);
		HOST_ASSERT(host, run.query_count >= 1 && run.query_count <= end - run.first_query);
	}
	return *found;
}
