#include "cpu/search/cpu_windows.h"

#include <string.h>

#include "cpu/search/window_task.h"

/* The bits of +Infinity. */
#define NO_MINIMUM UINT32_C(0x7F800000)

/* The columns whose means one task lays out. */
#define COMBED_COLUMNS 4096

/* Where there are few tiles, each is cut so that every thread gets about this many parts. */
#define PARTS_PER_THREAD 4

/* Waking a thread takes about as long as tracing windows of so many samples in all. */
#define LEAST_TRACED_SAMPLES 65536

/* One call, whose items the threads take in turn. */
typedef struct Work
{
	const CpuWindows *windows;
	void (*do_item)(struct Work *work, WindowTask *task, uint32_t item);
	uint32_t count;
	_Atomic uint32_t next;
	char *memory;

	const WindowPass *pass;
	uint32_t parts; /* of each tile */
	_Atomic uint32_t *minima;
	_Atomic uint32_t sieved_groups;
	_Atomic uint32_t aligned_groups;
	Sighting *seeds;

	const Trace *traces;
	Cell *cells;
} Work;

/* A row's channels must follow one another, so they are copied if any between them are dropped. */
static void
gather_channels(CpuWindows *windows, const Job *job, Excerpt *rows)
{
	size_t size = 0;
	float *place;

	for (uint32_t row = 0; row < job->row_count; row++)
		size += (size_t) rows[row].stride * job->options.channels;
	place = buffer_reserve(windows->host, &windows->sample_buffer, size, sizeof(float));
	for (uint32_t row = 0; row < job->row_count; row++)
	{
		const float *stored = job->samples + job->rows[row].offset;
		size_t length = rows[row].stride;

		rows[row].samples = place;
		for (uint32_t channel = 0; channel < job->options.channels; channel++, place += length)
			memcpy(place, stored + kept_channel(job, channel).number * length,
			       length * sizeof(float));
		host_check(windows->host);
	}
}

void
cpu_windows_load(CpuWindows *windows, const Job *job, const Stream *stream)
{
	Excerpt *rows =
		buffer_reserve(windows->host, &windows->row_buffer, job->row_count, sizeof(Excerpt));
	size_t first = kept_channel(job, 0).number;
	uint32_t last = job->options.channels - 1;

	for (uint32_t row = 0; row < job->row_count; row++)
		rows[row] = (Excerpt){job->samples + job->rows[row].offset + first * job->rows[row].length,
		                      job->rows[row].length};
	if (kept_channel(job, last).number != first + last)
		gather_channels(windows, job, rows);
	windows->rows = (RowTable){rows, stream->row_starts, job->row_count};
	windows->blocks = stream->length / BLOCK_COLUMNS;
	windows->comb_factor = 0;
}

/* A row's last block counts as changing, since no sample follows it. */
static void
average_columns(const CpuWindows *windows, uint32_t channel, uint32_t from, uint32_t count,
                float *means)
{
	const RowTable *rows = &windows->rows;
	uint32_t factor = windows->scan.factor;

	for (uint32_t at = 0; at < COMBED_COLUMNS; at++)
		means[at] = INFINITY;
	for (uint32_t row = row_of_column(rows, from);
	     row < rows->count && rows->starts[row] < from + count; row++)
	{
		uint32_t first = max_u32(from, rows->starts[row]);
		Excerpt part = excerpt_of_row(rows, row, first, factor);
		uint32_t last = rows->starts[row] + part.stride - factor;
		const float *samples;

		if (part.samples == NULL)
			continue;
		samples = part.samples + (size_t) channel * part.stride;
		windows->kernels->windows->average_blocks(samples, min_u32(last, from + count) - first,
		                                          factor, means + (first - from));
		if (last < from + count)
			means[last - from] =
				rough_mean(block_sum(samples + (last - first), factor), 1.0 / factor, false);
	}
}

static uint32_t
combed_places(const WindowScan *scan)
{
	return COMBED_COLUMNS / scan->factor;
}

static void
comb_columns(void *argument, size_t index)
{
	const CpuWindows *windows = argument;
	const WindowScan *scan = &windows->scan;
	size_t factor = scan->factor;
	uint32_t first = (uint32_t) (index / scan->options.channels) * combed_places(scan);
	uint32_t channel = index % scan->options.channels;
	uint32_t count = min_u32(combed_places(scan), scan->comb_length - first);
	float *comb =
		(float *) windows->combs.samples + (size_t) channel * windows->combs.stride + first;
	float means[COMBED_COLUMNS];

	if (index % 64 == 0)
		windows->host->keep_going(windows->host);
	average_columns(windows, channel, first * factor, count * factor, means);
	for (size_t tooth = 0; tooth < factor; tooth++, comb += scan->comb_length)
		for (size_t at = 0; at < count; at++)
			comb[at] = means[at * factor + tooth];
}

static void
lay_out_combs(CpuWindows *windows)
{
	const WindowScan *scan = &windows->scan;
	uint32_t size = scan->factor * scan->comb_length;

	windows->combs =
		(Excerpt){buffer_reserve(windows->host, &windows->comb_buffer,
	                             (size_t) size * scan->options.channels, sizeof(float)),
	              size};
	windows->comb_starts[1] = size;
	host_spread(windows->host, comb_columns, windows,
	            (size_t) divide_up(scan->comb_length, combed_places(scan)) *
	                scan->options.channels);
	windows->comb_factor = scan->factor;
}

void
cpu_windows_plan(CpuWindows *windows, const WindowScan *scan)
{
	windows->scan = *scan;
	windows->scan.rows = windows->scan.combs = windows->rows;
	if (scan->factor == 1 || scan->groups.core_blocks == 0)
		return;
	if (windows->comb_factor != scan->factor)
		lay_out_combs(windows);
	windows->scan.combs = (RowTable){&windows->combs, windows->comb_starts, 1};
}

static void
take_items(void *argument, size_t index)
{
	Work *work = argument;
	const CpuWindows *windows = work->windows;
	WindowTask task = {windows->kernels,
	                   windows->host,
	                   &windows->scan,
	                   work->memory +
	                       index * window_task_size(&windows->scan, windows->kernels->lanes),
	                   work->pass != NULL && work->pass->aligns_groups,
	                   work->minima};

	for (uint32_t item; !task.is_cancelled && (item = work->next++) < work->count;)
		work->do_item(work, &task, item);
	window_task_finish(&task);
	work->sieved_groups += task.sieved_groups;
	work->aligned_groups += task.aligned_groups;
}

static void
spread_work(CpuWindows *windows, Work *work, uint32_t most_tasks)
{
	size_t tasks = min_u32(min_u32(windows->host->threads, most_tasks), work->count);
	size_t earlier_size = windows->task_buffer.size;

	work->windows = windows;
	work->memory = buffer_reserve(windows->host, &windows->task_buffer, tasks,
	                              window_task_size(&windows->scan, windows->kernels->lanes));

	/* Idle lanes read parts of a summary that nothing has written. */
	if (windows->task_buffer.size != earlier_size)
		for (size_t task = 0; task < tasks; task++)
			memset(work->memory + task * window_task_size(&windows->scan, windows->kernels->lanes),
			       0, sizeof(GroupTile));
	host_spread(windows->host, take_items, work, tasks);
}

static void
scout_tile(Work *work, WindowTask *task, uint32_t item)
{
	window_task_scout(task, pass_tile(task->scan, work->pass, item),
	                  work->seeds + (size_t) item * (task->scan->groups.in_tile / SEED_GROUPS));
}

const Sighting *
cpu_windows_scout(CpuWindows *windows, const WindowPass *pass)
{
	Work work = {.do_item = scout_tile, .count = pass_tiles(&windows->scan, pass), .pass = pass};

	work.seeds =
		buffer_reserve(windows->host, &windows->result_buffer,
	                   (size_t) work.count * (TILE_BLOCKS / SEED_GROUPS), sizeof(Sighting));
	spread_work(windows, &work, UINT32_MAX);
	return work.seeds;
}

static void
sweep_part(Work *work, WindowTask *task, uint32_t item)
{
	GroupRange tile = pass_tile(task->scan, work->pass, item / work->parts);
	uint32_t length = round_up(divide_up(tile.count, work->parts), MAX_LANES);
	uint32_t first = item % work->parts * length;

	if (first < tile.count)
		window_task_sweep(task, (GroupRange){tile.place + first * task->scan->groups.size,
		                                     min_u32(length, tile.count - first)});
}

/* For the blocks [from, to), in which all the pass' windows end. */
static WindowFinds
collect_finds(CpuWindows *windows, const Work *work, uint32_t from, uint32_t to)
{
	const uint32_t *minima = (const uint32_t *) work->minima;
	WindowFinds finds = {NULL, 0, work->sieved_groups, work->aligned_groups};
	ScoredBlock *blocks;

	for (uint32_t block = from; block < to; block++)
		finds.count += minima[block] != NO_MINIMUM;
	finds.blocks = blocks =
		buffer_reserve(windows->host, &windows->result_buffer, finds.count, sizeof(ScoredBlock));
	for (uint32_t block = from; blocks < finds.blocks + finds.count; block++)
		if (minima[block] != NO_MINIMUM)
		{
			blocks->block = block;
			memcpy(&blocks++->cost, &minima[block], sizeof(float));
		}
	return finds;
}

WindowFinds
cpu_windows_sweep(CpuWindows *windows, const WindowPass *pass)
{
	const WindowScan *scan = &windows->scan;
	uint32_t threads = windows->host->threads;
	uint32_t tiles = pass_tiles(scan, pass);
	uint32_t parts = threads > 1 ? min_u32(1 + PARTS_PER_THREAD * threads / (tiles + 1),
	                                       TILE_BLOCKS / SEED_GROUPS)
	                             : 1;
	uint32_t *minima =
		buffer_reserve(windows->host, &windows->minimum_buffer, windows->blocks, sizeof(uint32_t));
	uint32_t from = end_block(scan, pass->from * scan->factor);
	uint32_t to = min_u32(end_block(scan, (pass->to + scan->groups.size) * scan->factor) + 1,
	                      windows->blocks);
	Work work = {.do_item = sweep_part,
	             .count = tiles * parts,
	             .pass = pass,
	             .parts = parts,
	             .minima = (_Atomic uint32_t *) minima};

	for (uint32_t block = from; block < to; block++)
		minima[block] = NO_MINIMUM;
	spread_work(windows, &work, UINT32_MAX);
	return collect_finds(windows, &work, from, to);
}

static void
trace_windows(Work *work, WindowTask *task, uint32_t item)
{
	const Trace *trace = &work->traces[item];

	for (uint32_t column = trace->keep; column < trace->to; column++)
		window_task_trace(task, column, &work->cells[trace->cell + (column - trace->keep)]);
}

const Cell *
cpu_windows_trace(CpuWindows *windows, const Trace *traces, size_t count)
{
	size_t cells = trace_cell_count(traces, count);
	Work work = {.do_item = trace_windows, .count = count, .traces = traces};

	work.cells = buffer_reserve(windows->host, &windows->result_buffer, cells, sizeof(Cell));
	spread_work(windows, &work,
	            1 + (uint32_t) fmin((double) cells * windows->scan.length / LEAST_TRACED_SAMPLES,
	                                (double) count));
	return work.cells;
}
