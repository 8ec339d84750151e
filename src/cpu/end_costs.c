#include "cpu/end_costs.h"

#include "cpu/cpu_device.h"
#include "engine/base/weights.h"
#include "engine/search/window_plan.h"

/* Computes the columns [from, to), as if a gap came before them unless they are windows' ends. */
static void
trace_costs(const Run *run, TraceMethod trace, uint32_t from, uint32_t to, float *costs)
{
	const Cell *cells;

	run_check(run, trace(run->device, &(Trace){0, from, from, to, true}, 1, &cells));
	for (uint32_t at = from; at < to; at++)
		costs[at] = cells[at - from].cost;
}

/* Only the blocks in which a window is within the bound need a trace. */
static void
cost_windows(const Run *run, const WindowMethods *methods, float *costs)
{
	uint32_t count = run->job->rows->length;
	WindowScan scan = window_scan_create(run, run->job->queries);
	WindowPass pass = {0, scan.comb_length, {1, 0, 1}, scan.groups.core_blocks > 0};
	WindowFinds finds;
	Scores scores;

	run_check(run, methods->plan(run->device, &scan));
	run_check(run, methods->sweep(run->device, run->host, &pass, &finds));
	scores = scores_gather(run->host, (ScoredBlock *) finds.blocks, finds.count,
	                       run->stream.length / BLOCK_COLUMNS);
	for (uint32_t at = 0; at < count; at++)
		costs[at] = INFINITY;
	for (uint32_t at = 0; at < scores.count; at++)
	{
		uint32_t from = scored_block(&scores, at) * BLOCK_COLUMNS;

		if (scores.minima[at] < INFINITY)
			trace_costs(run, methods->trace, from, min_u32(from + BLOCK_COLUMNS, count), costs);
	}
}

bool
compute_end_costs(const Kernels *kernels, Host *host, const Job *given, float *costs)
{
	const Job weighed = weigh_job(given, host);
	const Job *job = &weighed;
	SearchDevice *device = cpu_device_create(kernels, host);
	Run run = {job, &device->base, host, stream_lay_out(job, host)};
	uint32_t row_out_of_range;
	Tiling tiling;

	HOST_ASSERT(host, job->row_count == 1 && job->query_count == 1);
	run_check(&run, device->base.load(run.device, job, &run.stream, &row_out_of_range));
	if (row_out_of_range != NO_ROW)
		return false;
	if (run_has_windows(&run))
		cost_windows(&run, &device->windows, costs);
	else
	{
		run_check(&run, device->subsequence.plan_sparse(run.device, job->queries, &tiling));
		trace_costs(&run, device->subsequence.trace, 0, job->rows->length, costs);
	}
	return true;
}
