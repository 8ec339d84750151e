/*
 * A checkpoint here is the kernel's whole front, taken when the last lane reaches the end of a
 * segment. The first lane is then already some steps into the next.
 */
#include "cpu/search/cpu_subsequences.h"

#include <string.h>

#define MIN_SEGMENT_COLUMNS 512

/* On a long stream, segments grow up to this many times, to keep checkpoints within PLAN_FLOATS. */
#define MAX_SEGMENT_STRETCH 8

/* The memory for a plan, for each thread. A single query may need more. */
#define PLAN_FLOATS (UINT32_C(1) << 20)

/* More tiles than threads even out the load; each costs a segment or two to repair. */
#define TILES_PER_THREAD 4
#define MIN_TILE_SEGMENTS 8

#define SWEEP_CELLS 1e9

/* Under a sparse plan, sweeps are too short to check for a cancel themselves. */
#define SPARSE_SWEEP_CELLS 1e7

/* With fewer in a task, its lanes would wait long for the last walker. */
#define MIN_TASK_STRETCHES 64

struct PlannedQuery
{
	Wave wave; /* without a front */
	uint32_t front_floats;
	uint32_t segment_blocks;
	uint32_t poll_blocks;
	float *checkpoints; /* the front after each segment; NULL under a sparse plan */
};

/* How far the first lane is ahead of the last. */
static uint32_t
lag_columns(const CpuSubsequences *cpu)
{
	return (cpu->kernels->lanes - 1) * STEP_COLUMNS;
}

static PlannedQuery
shape_query(const CpuSubsequences *cpu, const JobQuery *query)
{
	const Options *options = &cpu->job->options;
	uint32_t lanes = cpu->kernels->lanes;
	uint32_t least_blocks = divide_up(max_u32(query->length, MIN_SEGMENT_COLUMNS), BLOCK_COLUMNS);
	uint32_t vectors =
		FRONT_COLUMN + divide_up(query->length, lanes) + (options->channels - 1) * STEP_COLUMNS;
	PlannedQuery planned = {
		.wave = {.rows = query->length / lanes,
	             .long_lanes = query->length % lanes,
	             .plane = plane_size(cpu->blocks * BLOCK_COLUMNS),
	             .paired = vectors,
	             .options = *options},
		.front_floats = vectors * lanes * paths_per_cell(options),
		.poll_blocks = divide_up(POLL_CELLS / BLOCK_COLUMNS, query->length * options->channels),
	};
	uint32_t fitting_blocks = cpu->blocks / (PLAN_FLOATS / planned.front_floats);

	planned.segment_blocks =
		min_u32(max_u32(fitting_blocks, least_blocks), MAX_SEGMENT_STRETCH * least_blocks);
	return planned;
}

static size_t
dealt_floats(const CpuSubsequences *cpu, const PlannedQuery *query)
{
	return (size_t) (query->wave.rows + 1) * cpu->kernels->lanes * query->wave.options.channels;
}

static size_t
query_floats(const CpuSubsequences *cpu, const PlannedQuery *query)
{
	return dealt_floats(cpu, query) +
	       (size_t) divide_up(cpu->blocks, query->segment_blocks) * query->front_floats;
}

static void
deal_query(const Wave *wave, uint32_t lanes, const float *points, float *dealt)
{
	for (uint32_t channel = 0; channel < wave->options.channels;
	     channel++, dealt += (size_t) (wave->rows + 1) * lanes)
		for (uint32_t lane = 0; lane < lanes; lane++)
		{
			for (uint32_t row = 0; row < wave->rows; row++)
				dealt[row * lanes + lane] = *points++;
			dealt[wave->rows * lanes + lane] = lane < wave->long_lanes ? *points++ : 0;
		}
}

static Tiling
tile_query(const CpuSubsequences *cpu, const PlannedQuery *query, uint32_t length, double share)
{
	Tiling tiling = {query->segment_blocks * BLOCK_COLUMNS, 1, 1};
	uint32_t most_tiles = divide_up(cpu->blocks, query->segment_blocks * MIN_TILE_SEGMENTS);

	if (cpu->host->threads > 1)
		tiling.tiles =
			min_u32(most_tiles, (uint32_t) ceil(share * cpu->host->threads * TILES_PER_THREAD));
	tiling.sweep_segments +=
		(uint32_t) (SWEEP_CELLS / tiling.segment_columns / length / query->wave.options.channels);
	return tiling;
}

void
cpu_subsequences_plan(CpuSubsequences *cpu, const JobQuery *queries, uint32_t *count,
                      Tiling *tilings)
{
	size_t floats = 0;
	double points = 0;
	uint32_t taken = 0;
	float *memory;

	*count = min_u32(*count, 64 * cpu->host->threads);
	cpu->queries = buffer_reserve(cpu->host, &cpu->query_buffer, *count, sizeof(PlannedQuery));
	for (; taken < *count && floats < (size_t) PLAN_FLOATS * cpu->host->threads; taken++)
	{
		cpu->queries[taken] = shape_query(cpu, &queries[taken]);
		floats += query_floats(cpu, &cpu->queries[taken]) + cpu->blocks;
		points += queries[taken].length;
	}
	*count = taken;

	memory = buffer_reserve(cpu->host, &cpu->plan_buffer, floats, sizeof(float));
	cpu->front_stride = 0;
	for (uint32_t at = 0; at < taken; at++)
	{
		PlannedQuery *query = &cpu->queries[at];

		deal_query(&query->wave, cpu->kernels->lanes, cpu->job->points + queries[at].offset,
		           memory);
		query->wave.query = memory;
		query->checkpoints = memory + dealt_floats(cpu, query);
		memory += query_floats(cpu, query);
		tilings[at] = tile_query(cpu, query, queries[at].length, queries[at].length / points);
		cpu->front_stride =
			max_u32(cpu->front_stride, round_up(query->front_floats, VECTOR_ALIGNMENT));
	}
	cpu->minima = memory;
}

void
cpu_subsequences_plan_sparse(CpuSubsequences *cpu, const JobQuery *given, Tiling *tiling)
{
	PlannedQuery *query = buffer_reserve(cpu->host, &cpu->query_buffer, 1, sizeof(PlannedQuery));
	double block_cells = (double) BLOCK_COLUMNS * given->length * cpu->job->options.channels;
	float *memory;

	*query = shape_query(cpu, given);
	query->segment_blocks = 1;
	memory = buffer_reserve(cpu->host, &cpu->plan_buffer, dealt_floats(cpu, query) + cpu->blocks,
	                        sizeof(float));
	deal_query(&query->wave, cpu->kernels->lanes, cpu->job->points + given->offset, memory);
	query->wave.query = memory;
	cpu->queries = query;
	cpu->minima = memory + dealt_floats(cpu, query);
	cpu->front_stride = round_up(query->front_floats, VECTOR_ALIGNMENT);
	*tiling = (Tiling){BLOCK_COLUMNS, cpu->host->threads,
	                   (uint32_t) ceil(SPARSE_SWEEP_CELLS / block_cells)};
}

static void
run_walk(void *argument, size_t index)
{
	const CpuSubsequences *cpu = argument;

	cpu->kernels->walk(&cpu->walks[index], cpu->host);
}

void
cpu_subsequences_walk(CpuSubsequences *cpu, Walk *walk, Trails *trails)
{
	Host *host = cpu->host;
	size_t scratch_size = walk_scratch_size(walk, cpu->kernels->lanes);
	size_t count = host->threads == 1 ? 1
	                                  : min_u32(divide_up(walk->count, MIN_TASK_STRETCHES),
	                                            host->threads * TILES_PER_THREAD);
	float *scratch = buffer_reserve(host, &cpu->front_buffer, count * scratch_size, sizeof(float));

	*trails = (Trails){buffer_reserve(host, &cpu->trail_buffer, walk->count, sizeof(Trail))};
	cpu->walks = buffer_reserve(host, &cpu->walk_buffer, count, sizeof(WalkTask));
	for (size_t at = 0; at < count; at++)
	{
		WalkTask *task = &cpu->walks[at];
		uint32_t first = walk->count * at / count;

		*task = (WalkTask){*walk,
		                   cpu->job->options,
		                   cpu->stream,
		                   {trails->list + first},
		                   scratch + at * scratch_size};
		task->walk.first += first;
		task->walk.count = walk->count * (at + 1) / count - first;
	}
	host_spread(host, run_walk, cpu, count);
	for (const WalkTask *task = cpu->walks; task < cpu->walks + count; task++)
	{
		memmove(trails->list + trails->count, task->trails.list,
		        task->trails.count * sizeof(Trail));
		trails->count += task->trails.count;
		trails->patches += task->trails.patches;
	}
}

static float *
checkpoint_after(const PlannedQuery *query, uint32_t segment)
{
	return query->checkpoints + (size_t) segment * query->front_floats;
}

static void
start_fresh(const CpuSubsequences *cpu, const PlannedQuery *query, float *front)
{
	for (uint32_t at = 0; at < query->front_floats; at++)
		front[at] = INFINITY;
	front[(size_t) FRONT_CORNER * cpu->kernels->lanes] = 0;
}

/* Gives each lane the samples that it has when the last one reaches the column, and zero costs. */
static void
start_open(const CpuSubsequences *cpu, const PlannedQuery *query, uint32_t column, float *front)
{
	const Wave *wave = &query->wave;
	size_t lanes = cpu->kernels->lanes;

	memset(front, 0, query->front_floats * sizeof(float));
	for (size_t channel = 0; channel < wave->options.channels; channel++)
	{
		const float *samples = cpu->stream + channel * wave->plane + column + lag_columns(cpu);
		float *vectors = front + front_samples(wave, channel) * lanes;

		for (size_t lane = 0; lane + 1 < lanes; lane++)
			for (size_t at = 0; at < STEP_COLUMNS; at++)
				vectors[at * lanes + lane] = *(samples - (lane + 1) * STEP_COLUMNS + at);
	}
}

static bool
differs_within_bound(const PlannedQuery *query, float bound, const float *front,
                     const float *checkpoint)
{
	int differs = 0;

	for (uint32_t at = 0; at < query->front_floats; at++)
		differs |=
			(front[at] != checkpoint[at]) & ((front[at] <= bound) | (checkpoint[at] <= bound));
	return differs;
}

static void
run_sweep(void *argument, size_t index)
{
	const CpuSubsequences *cpu = argument;
	Sweep *sweep = &cpu->sweeps[index];
	const PlannedQuery *query = &cpu->queries[sweep->query];
	float *minima = cpu->minima + (size_t) sweep->query * cpu->blocks;
	uint32_t block = sweep->first_segment * query->segment_blocks;
	uint32_t until_poll = query->poll_blocks;
	Wave wave = query->wave;

	wave.front = cpu->fronts + index * cpu->front_stride;
	if (cpu->kind == SWEEP_FRESH)
		cpu->kernels->score(&wave, cpu->stream, block * BLOCK_COLUMNS, cpu->kernels->lanes - 1);

	for (uint32_t segment = sweep->first_segment; segment < sweep->end_segment; segment++)
	{
		for (uint32_t end = min_u32(block + query->segment_blocks, cpu->blocks); block < end;
		     block++)
		{
			minima[(uint32_t) (block - sweep->skipped_blocks)] = cpu->kernels->score(
				&wave, cpu->stream, block * BLOCK_COLUMNS + lag_columns(cpu), BLOCK_STEPS);
			if (--until_poll > 0)
				continue;
			if (!cpu->host->keep_going(cpu->host))
				return;
			until_poll = query->poll_blocks;
		}
		if (cpu->kind == SWEEP_REPAIR && !differs_within_bound(query, sweep->bound, wave.front,
		                                                       checkpoint_after(query, segment)))
			return;
		if (query->checkpoints != NULL)
			memcpy(checkpoint_after(query, segment), wave.front,
			       query->front_floats * sizeof(float));
	}
	sweep->unsettled = cpu->kind == SWEEP_REPAIR;
}

void
cpu_subsequences_sweep(CpuSubsequences *cpu, SweepKind kind, Sweep *sweeps, size_t count)
{
	cpu->kind = kind;
	cpu->sweeps = sweeps;
	cpu->fronts =
		buffer_reserve(cpu->host, &cpu->front_buffer, count * cpu->front_stride, sizeof(float));

	/* Before any sweep runs, because a repair may write the checkpoint where the next starts. */
	for (size_t at = 0; at < count; at++)
	{
		const PlannedQuery *query = &cpu->queries[sweeps[at].query];
		float *front = cpu->fronts + at * cpu->front_stride;

		if (kind == SWEEP_FRESH)
			start_fresh(cpu, query, front);
		else if (kind == SWEEP_OPEN)
			start_open(cpu, query, sweeps[at].first_segment * BLOCK_COLUMNS, front);
		else
			memcpy(front, checkpoint_after(query, sweeps[at].first_segment - 1),
			       query->front_floats * sizeof(float));
	}
	host_spread(cpu->host, run_sweep, cpu, count);
}

/* Sets the wave's front, and returns the first lane's column. */
static uint32_t
begin_trace(const CpuSubsequences *cpu, const PlannedQuery *query, const Trace *trace,
            const Wave *wave)
{
	uint32_t lead = trace->fresh ? trace->from : trace->from + lag_columns(cpu);

	if (trace->fresh)
		start_fresh(cpu, query, wave->front);
	else if (query->checkpoints == NULL)
		start_open(cpu, query, trace->from, wave->front);
	else
		memcpy(wave->front,
		       checkpoint_after(query, trace->from / (query->segment_blocks * BLOCK_COLUMNS) - 1),
		       query->front_floats * sizeof(float));
	for (uint32_t at = 0; at < query->front_floats; at++)
		wave->starts[at] = START_BEFORE | trace->from;
	wave->starts[(size_t) FRONT_CORNER * cpu->kernels->lanes] = lead;
	return lead;
}

static void
run_trace(void *argument, size_t index)
{
	const CpuSubsequences *cpu = argument;
	const Trace *trace = &cpu->traces[index];
	const PlannedQuery *query = &cpu->queries[trace->query];
	uint32_t lag = lag_columns(cpu);
	Wave wave = query->wave;
	uint32_t lead;

	wave.front = cpu->fronts + 2 * index * cpu->front_stride;
	wave.starts = (uint32_t *) (wave.front + cpu->front_stride);
	lead = begin_trace(cpu, query, trace, &wave);

	for (uint32_t block = 1; lead < trace->to + lag; block++, lead += BLOCK_COLUMNS)
	{
		Cell cells[BLOCK_COLUMNS];
		uint32_t end = min_u32(lead + BLOCK_COLUMNS, trace->to + lag);

		cpu->kernels->trace(&wave, cpu->stream, lead, divide_up(end - lead, STEP_COLUMNS), cells);
		for (uint32_t at = max_u32(lead, trace->keep + lag); at < end; at++)
			cpu->cells[trace->cell + (at - lag - trace->keep)] = cells[at - lead];
		if (block % query->poll_blocks == 0 && !cpu->host->keep_going(cpu->host))
			return;
	}
}

void
cpu_subsequences_trace(CpuSubsequences *cpu, const Trace *traces, size_t count, const Cell **cells)
{
	cpu->traces = traces;
	cpu->cells =
		buffer_reserve(cpu->host, &cpu->cell_buffer, trace_cell_count(traces, count), sizeof(Cell));
	cpu->fronts =
		buffer_reserve(cpu->host, &cpu->front_buffer, 2 * count * cpu->front_stride, sizeof(float));
	host_spread(cpu->host, run_trace, cpu, count);
	*cells = cpu->cells;
}
