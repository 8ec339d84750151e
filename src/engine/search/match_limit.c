/*
 * Each sample within the bound of a one-point query is a match of its own. A longer query's matches
 * may have any length, so only selecting them tells their number.
 */
#include "engine/search/match_limit.h"

#define TRACE_COLUMNS (UINT32_C(1) << 16)

static uint32_t
most_matches(const Run *run, uint32_t query, Scores scores)
{
	const JobQuery *listed = &run->job->queries[run->first_query + query];
	const float *minima = scores.minima + (size_t) query * scores.count;
	uint32_t columns = 0;

	for (uint32_t block = 0; listed->length == 1 && block < scores.count; block++)
		columns += minima[block] <= listed->bound ? BLOCK_COLUMNS : 0;
	return min_u32(min_u32(columns, run->job->options.k), most_matches_in_rows(run->job));
}

static uint32_t
count_in_row(const Run *run, uint32_t query, uint32_t row, TraceMethod trace_cells)
{
	float bound = run->job->queries[run->first_query + query].bound;
	uint32_t end = run->stream.row_starts[row] + run->job->rows[row].length;
	uint32_t count = 0;

	for (uint32_t from = run->stream.row_starts[row]; from < end; from += TRACE_COLUMNS)
	{
		Trace trace = {query, from, from, min_u32(from + TRACE_COLUMNS, end), true};
		const Cell *cells;

		run_check(run, trace_cells(run->device, &trace, 1, &cells));
		for (uint32_t at = 0; at < trace.to - from; at++)
			count += cells[at].cost <= bound;
	}
	return min_u32(count, run->job->options.per_row);
}

void
check_match_limit(const Run *run, Scores scores, TraceMethod trace_cells)
{
	const Job *job = run->job;
	uint64_t possible = run->found.match_count;
	uint64_t certain = 0;

	for (uint32_t query = 0; query < run->query_count; query++)
		possible += most_matches(run, query, scores);
	for (uint32_t query = 0; query < run->query_count && possible > MAX_JOB_MATCHES; query++)
	{
		uint32_t most = most_matches(run, query, scores);
		uint32_t count = 0;

		for (uint32_t row = 0; row < job->row_count && count < most; row++)
			count += count_in_row(run, query, row, trace_cells);
		certain += min_u32(count, most);
		run_check_room(run, certain);
	}
}
