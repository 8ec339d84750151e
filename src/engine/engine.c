#include "engine/engine.h"

#include "engine/run.h"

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

Outcome
engine_run(const Job *job, Device *device, Host *host)
{
	Run run = {.job = job, .device = device, .host = host, .stream = stream_lay_out(job, host)};

	run_check(&run, device->load(device, job, &run.stream, &run.outcome.row_out_of_range));
	if (run.outcome.row_out_of_range != NO_ROW)
		return run.outcome;

	run.tilings = host_allocate(host, job->query_count, sizeof(Tiling));
	while (run.first_query < job->query_count && !run.outcome.needs_ranks)
	{
		run.query_count = job->query_count - run.first_query;
		run_check(&run, device->plan(device, &job->queries[run.first_query], &run.query_count,
		                             run.tilings));
		score_queries(&run);
		select_matches(&run);
		run.first_query += run.query_count;
	}
	return run.outcome;
}
