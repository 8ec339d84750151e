/* A job in progress: the state that the search algorithms share. */
#ifndef GPUSDTW_RUN_H
#define GPUSDTW_RUN_H

#include "engine/search/trace.h"

typedef struct Run
{
	const Job *job;
	Device *device;
	Host *host;
	Stream stream;
	uint32_t parallel_traces; /* as in SearchDevice */

	/* The queries that the device has planned. */
	uint32_t first_query;
	uint32_t query_count;
	Tiling *tilings;

	/* The traces that the next round will compute. */
	Trace *traces;
	size_t trace_count;
	size_t trace_capacity;

	JobMatches found;
	size_t match_capacity;
} Run;

static inline bool
run_has_windows(const Run *run)
{
	return has_windows(&run->job->options);
}

/* Follows each call of the device. */
static inline void
run_check(const Run *run, bool succeeded)
{
	if (!succeeded)
		run->host->fail(run->host, FAILURE_DEVICE, run->device->error);
	host_check(run->host);
}

/* Fails the job if that many more would pass MAX_JOB_MATCHES. */
extern void run_check_room(const Run *run, uint64_t more_matches);

/* Returns the place for another match in run->found. */
extern Match *run_add_match(Run *run);

/* A zero for each row, in the host's memory. */
extern uint32_t *create_row_counts(const Run *run);

/* The last row that starts at or before the column. */
static inline uint32_t
row_at(const Run *run, uint32_t column)
{
	return find_row(run->stream.row_starts, run->job->row_count, column);
}

#endif
