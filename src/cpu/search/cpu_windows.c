#include "cpu/search/cpu_windows.h"

#include <stdatomic.h>

#include "cpu/norm/normalize.h"

/* The blocks that a thread takes at a time. */
#define STINT_BLOCKS 8

/* One call. Each task is a thread's worth of it, with a scratch space of its own. */
typedef struct Work
{
	const CpuWindows *windows;
	WindowScan scan;
	float *scratch;
	atomic_size_t next;
	size_t count;

	uint32_t first_block;
	uint32_t end_block;
	float *minima;

	const Trace *traces;
	Cell *cells;
} Work;

/* The windows that a task has yet to align. */
typedef struct Survivors
{
	uint32_t columns[MAX_LANES + RUN_LENGTH];
	uint32_t count;
	size_t unpolled_cells;
} Survivors;

static size_t
scratch_size(const WindowScan *scan)
{
	return bundle_size(scan->options.channels, scan->length, scan->length);
}

void
cpu_windows_plan(CpuWindows *windows, const WindowScan *scan)
{
	windows->scan = *scan;
	windows->scan.stream.tallies = buffer_reserve(windows->host, &windows->tallies,
	                                              pyramid_size(scan->stream.total), sizeof(Tally));
	if (scan->length > windows->tallied_length)
		build_pyramid(windows->kernels, windows->host, &windows->scan.stream, scan->length);
	windows->tallied_length = max_u32(windows->tallied_length, scan->length);
}

/* Aligns the last `count` survivors, and returns false if the job is cancelled. */
static bool
align(Work *work, size_t task, Survivors *survivors, uint32_t count, float *costs)
{
	const Kernels *kernels = work->windows->kernels;
	Host *host = work->windows->host;
	size_t size = scratch_size(&work->scan);
	uint32_t columns[MAX_LANES];

	survivors->count -= count;
	for (uint32_t lane = 0; lane < kernels->lanes; lane++)
		columns[lane] = survivors->columns[survivors->count + min_u32(lane, count - 1)];
	kernels->align_windows(&work->scan, host, columns, work->scratch + task * size * kernels->lanes,
	                       costs);

	survivors->unpolled_cells += size * (2 * work->scan.radius + 1) * kernels->lanes;
	if (survivors->unpolled_cells < POLL_CELLS)
		return true;
	survivors->unpolled_cells = 0;
	return host->keep_going(host);
}

/* Aligns survivors until fewer than `least` are left. */
static bool
lower_minima(Work *work, size_t task, Survivors *survivors, uint32_t least)
{
	while (survivors->count >= least)
	{
		uint32_t count = min_u32(survivors->count, work->windows->kernels->lanes);
		float costs[MAX_LANES];

		if (!align(work, task, survivors, count, costs))
			return false;
		for (uint32_t lane = 0; lane < count; lane++)
		{
			uint32_t block = survivors->columns[survivors->count + lane] / BLOCK_COLUMNS;
			float *minimum = &work->minima[block - work->first_block];

			*minimum = costs[lane] < *minimum ? costs[lane] : *minimum;
		}
	}
	return true;
}

/* Lists the run's windows that might be within the limit. */
static void
filter(const Work *work, uint32_t column, Survivors *survivors)
{
	const WindowScan *scan = &work->scan;

	if (column + RUN_LENGTH < scan->length)
		return;
	if (scan->length >= RUN_LENGTH)
		survivors->count += work->windows->kernels->filter_windows(
			scan, column, survivors->columns + survivors->count);
	else
		for (uint32_t at = max_u32(column, scan->length - 1); at < column + RUN_LENGTH; at++)
			survivors->columns[survivors->count++] = at;
}

/* The same, for a sweep, which needs only one of a block's equal windows. */
static void
filter_new(const Work *work, uint32_t column, Survivors *survivors)
{
	float *minimum = &work->minima[column / BLOCK_COLUMNS - work->first_block];
	uint32_t count = count_new_windows(&work->scan, column, minimum);
	uint32_t before = survivors->count;

	if (count > 0)
		filter(work, column, survivors);
	survivors->count = min_u32(survivors->count, before + count);
}

static void
sweep_stints(void *argument, size_t task)
{
	Work *work = argument;
	Host *host = work->windows->host;
	Survivors survivors = {.count = 0};

	for (size_t stint = work->next++; stint < work->count; stint = work->next++)
	{
		uint32_t first = work->first_block + (uint32_t) stint * STINT_BLOCKS;
		uint32_t end = min_u32(first + STINT_BLOCKS, work->end_block) * BLOCK_COLUMNS;

		for (uint32_t column = first * BLOCK_COLUMNS; column < end; column += RUN_LENGTH)
		{
			filter_new(work, column, &survivors);
			if (!lower_minima(work, task, &survivors, work->windows->kernels->lanes))
				return;
			survivors.unpolled_cells += RUN_LENGTH * scratch_size(&work->scan);
			if (survivors.unpolled_cells < POLL_CELLS)
				continue;
			survivors.unpolled_cells = 0;
			if (!host->keep_going(host))
				return;
		}
	}
	lower_minima(work, task, &survivors, 1);
}

static void
spread_work(CpuWindows *windows, Work *work, Task task)
{
	size_t tasks = min_u32(windows->host->threads, work->count);

	work->windows = windows;
	work->scan = windows->scan;
	work->scratch =
		buffer_reserve(windows->host, &windows->scratch,
	                   tasks * scratch_size(&work->scan) * windows->kernels->lanes, sizeof(float));
	host_spread(windows->host, task, work, tasks);
}

void
cpu_windows_sweep(CpuWindows *windows, float limit, uint32_t from, uint32_t to, float *minima)
{
	Work work = {.count = divide_up(to - from, STINT_BLOCKS),
	             .first_block = from,
	             .end_block = to,
	             .minima = minima};

	for (uint32_t block = 0; block < to - from; block++)
		minima[block] = INFINITY;
	windows->scan.limit = limit;
	spread_work(windows, &work, sweep_stints);
}

static void
trace_in_turn(void *argument, size_t task)
{
	Work *work = argument;
	uint32_t lanes = work->windows->kernels->lanes;
	Survivors survivors = {.count = 0};

	for (size_t index = work->next++; index < work->count; index = work->next++)
	{
		const Trace *trace = &work->traces[index];
		Cell *cells = work->cells + trace->cell;

		for (uint32_t column = trace->keep; column < trace->to; column++)
			cells[column - trace->keep] = (Cell){INFINITY, 0};
		for (uint32_t run = trace->keep / RUN_LENGTH * RUN_LENGTH; run < trace->to;
		     run += RUN_LENGTH)
		{
			filter(work, run, &survivors);
			while (survivors.count >= (run + RUN_LENGTH < trace->to ? lanes : 1))
			{
				uint32_t count = min_u32(survivors.count, lanes);
				const uint32_t *columns = survivors.columns + survivors.count - count;
				float costs[MAX_LANES];

				if (!align(work, task, &survivors, count, costs))
					return;
				for (uint32_t lane = 0; lane < count; lane++)
					if (columns[lane] >= trace->keep && columns[lane] < trace->to)
						cells[columns[lane] - trace->keep].cost = costs[lane];
			}
		}
	}
}

void
cpu_windows_trace(CpuWindows *windows, const Trace *traces, size_t count, Cell *cells)
{
	Work work = {.count = count, .traces = traces, .cells = cells};

	spread_work(windows, &work, trace_in_turn);
}
