// The scoring and tracing kernels of subsequence DTW. They compute D of recurrence.h, with
//
//     D(-1, j) = 0                                    so that a match may start anywhere
//     minima[b] = min over j in block b of D(m-1, j)  for a query of m points
//
// Scoring keeps only those minima, and a checkpoint after each segment. A checkpoint here is one
// column of the cost matrix. Tracing gives each D(m-1, j) with the start of its path, as in SPRING
// (Sakurai, Faloutsos and Yamamuro 2007).
#ifndef GPUSDTW_SDTW_KERNELS_H
#define GPUSDTW_SDTW_KERNELS_H

#include <math.h>

#include "engine/search/subsequence.h"
#include "wavefront.h"

constexpr uint32_t TRACE_ROWS = 32;

struct PlannedQuery
{
	const float *points;
	float *checkpoints; // the last column of each segment
	float *minima;
	uint32_t length;
	uint32_t segment_columns;
	uint32_t group_lanes; // when scoring; a power of two
	float bound;

	INLINE float *checkpoint_after(uint32_t segment) const
	{
		return checkpoints + size_t{segment} * length;
	}
};

struct Workspace
{
	const float *stream;
	uint32_t stream_length;
	const PlannedQuery *queries;
	void *pass_rows;      // where one pass leaves its bottom row for the next
	uint32_t pass_stride; // the steps that each block has room for there
};

// The sweeps of one block, one for each group. Their queries are of one length.
struct BlockSweeps
{
	uint32_t first;
	uint32_t count;
	uint32_t most_segments;
};

using ScoreLane = Lane<float, SCORE_ROWS>;
using TraceLane = Lane<Cell, TRACE_ROWS>;

struct ScoreEdges
{
	static constexpr bool HAS_BAND = false;

	const Columns<float> *stream;
	uint32_t plane_steps;
	Columns<float> *pass_row;
	bool first_pass;
	bool last_pass;

	float *minima; // NULL unless this lane has the query's last row
	float minimum;

	// The lane's part of the next checkpoint, which follows that many steps.
	float *checkpoint;
	uint32_t checkpoint_steps;
	uint32_t steps;
	uint32_t segment_steps;
	uint32_t query_length;

	float watched_bound; // in a repair; otherwise negative
	bool has_changed;

	INLINE Columns<float> samples(uint32_t step, uint32_t channel) const
	{
		return stream[channel * plane_steps + step];
	}

	INLINE Columns<float> top(uint32_t step) const
	{
		return {};
	}

	template <class Rows>
	INLINE void after_step(uint32_t step, const Columns<float> &cells, const ScoreLane &lane,
	                       const Rows &strip)
	{
		constexpr uint32_t BLOCK_STEPS = BLOCK_COLUMNS / STEP_COLUMNS;

		UNROLL
		for (uint32_t column = 0; column < STEP_COLUMNS; column += 2)
			minimum = cheapest(minimum, cells.at[column], cells.at[column + 1]);
		if (step % BLOCK_STEPS != BLOCK_STEPS - 1)
			return;
		if (minima != nullptr)
			minima[step / BLOCK_STEPS] = minimum;
		minimum = INFINITY;
		if (step + 1 != checkpoint_steps)
			return;

		if (watched_bound >= 0)
			compare_checkpoint(lane, strip);
		store_checkpoint(lane, strip);
		checkpoint += query_length;
		checkpoint_steps = min_u32(steps, checkpoint_steps + segment_steps);
	}

	template <class Rows>
	INLINE void compare_checkpoint(const ScoreLane &lane, const Rows &strip)
	{
		const float *old = checkpoint;

		strip.each_slot(
			[&](uint32_t slot)
			{
				has_changed |=
					(lane.left[slot] != *old) & (fminf(lane.left[slot], *old) <= watched_bound);
				old++;
			});
	}

	template <class Rows>
	INLINE void store_checkpoint(const ScoreLane &lane, const Rows &strip) const
	{
		float *place = checkpoint;

		strip.each_slot([&](uint32_t slot) { *place++ = lane.left[slot]; });
	}
};

// Gives the lane its points, and the column to its left: a checkpoint, or if that is NULL a gap.
template <class Value, uint32_t MAX_ROWS>
INLINE void
enter_strip(Lane<Value, MAX_ROWS> &lane, const Strip<MAX_ROWS> &strip, const PlannedQuery &query,
            const float *checkpoint)
{
	const float *points = query.points;
	uint32_t row = strip.first_row;

	lane.strip_points = points + row;
	lane.query_length = query.length;
	cost_of(lane.corner) = row == 0 ? 0 : checkpoint != nullptr ? checkpoint[row - 1] : INFINITY;
	strip.each_slot(
		[&](uint32_t slot)
		{
			lane.points[slot] = points[row];
			cost_of(lane.left[slot]) = checkpoint != nullptr ? checkpoint[row] : INFINITY;
			row++;
		});
}

// A repair may read a checkpoint while the repair before it rewrites it. That is harmless: the
// writer then reports it unsettled, and the engine sweeps from there again.
template <class Rule>
__global__ void
__launch_bounds__(MAX_THREADS) score_kernel(Rule rule, Workspace work, SweepKind kind,
                                            Sweep *sweeps, const BlockSweeps *blocks)
{
	__shared__ uint32_t last_change[MAX_THREADS]; // of each group: the end of that segment
	const BlockSweeps block = blocks[blockIdx.x];
	const PlannedQuery shape = work.queries[sweeps[block.first].query];
	const uint32_t passes = divide_up(shape.length, shape.group_lanes * SCORE_ROWS);
	const uint32_t group = threadIdx.x / shape.group_lanes;
	Sweep *const own_sweep = &sweeps[block.first + min_u32(group, block.count - 1)];
	const Sweep sweep = *own_sweep;
	const PlannedQuery &query = work.queries[sweep.query];

	// The wavefront drains after each stretch. Only repairs and passes need that at every segment.
	const uint32_t stretch = kind == SWEEP_REPAIR || passes > 1 ? 1 : block.most_segments;
	const uint32_t block_steps =
		min_u32(stretch * shape.segment_columns, work.stream_length) / STEP_COLUMNS;
	uint32_t segment = sweep.first_segment;
	bool active = group < block.count;
	ScoreLane lane;

	lane.index = threadIdx.x % shape.group_lanes;
	lane.group_lanes = shape.group_lanes;
	last_change[threadIdx.x] = 0;

	for (bool first = true; __syncthreads_or(active); first = false)
	{
		uint32_t end_segment = min_u32(segment + stretch, sweep.end_segment);
		uint32_t from = active ? segment * shape.segment_columns : 0;
		uint32_t to = active ? min_u32(end_segment * shape.segment_columns, work.stream_length) : 0;
		uint32_t steps = (to - from) / STEP_COLUMNS;

		for (uint32_t pass = 0; pass < passes; pass++)
		{
			Strip<SCORE_ROWS> strip(shape.length, passes * shape.group_lanes,
			                        pass * shape.group_lanes + lane.index);
			bool has_last_row = pass == passes - 1 && lane.index == shape.group_lanes - 1;
			ScoreEdges edges = {
				reinterpret_cast<const Columns<float> *>(work.stream + from),
				plane_size(work.stream_length) / STEP_COLUMNS,
				static_cast<Columns<float> *>(work.pass_rows) +
					size_t{blockIdx.x} * work.pass_stride,
				pass == 0,
				pass == passes - 1,
				has_last_row ? query.minima + from / BLOCK_COLUMNS : nullptr,
				INFINITY,
				query.checkpoint_after(segment) + strip.first_row,
				min_u32(steps, shape.segment_columns / STEP_COLUMNS),
				steps,
				shape.segment_columns / STEP_COLUMNS,
				shape.length,
				kind == SWEEP_REPAIR ? query.bound : -1,
				false,
			};

			if (active && (first || passes > 1))
				enter_strip(lane, strip, query,
				            first && kind == SWEEP_FRESH ? nullptr
				                                         : query.checkpoint_after(segment - 1));
			if (Rule::HAS_CHANNELS || shape.group_lanes > WAVE_LANES || passes > 1)
				lane.pass<false>(rule, strip, steps, block_steps, edges);
			else if (shape.length == shape.group_lanes * SCORE_ROWS)
				lane.pass<true>(rule, LongStrip<SCORE_ROWS, SCORE_ROWS>{strip}, steps, block_steps,
				                edges);
			else if (strip.rows >= NEARLY_FULL_ROWS)
				lane.pass<true>(rule, LongStrip<SCORE_ROWS, NEARLY_FULL_ROWS>{strip}, steps,
				                block_steps, edges);
			else
				lane.pass<true>(rule, strip, steps, block_steps, edges);
			if (edges.has_changed)
				last_change[group] = end_segment;
			__syncthreads();
		}
		segment = end_segment;
		active = active && segment < sweep.end_segment &&
		         (kind != SWEEP_REPAIR || last_change[group] == segment);
	}
	if (group < block.count && lane.index == 0 && last_change[group] == sweep.end_segment)
		own_sweep->unsettled = true;
}

struct TraceEdges
{
	static constexpr bool HAS_BAND = false;

	const float *stream;
	uint32_t plane;
	Trace trace;
	Columns<Cell> *pass_row;
	Cell *cells;
	bool first_pass;
	bool last_pass;

	INLINE Columns<float> samples(uint32_t step, uint32_t channel) const
	{
		Columns<float> samples;

		UNROLL
		for (uint32_t column = 0; column < STEP_COLUMNS; column++)
			samples.at[column] =
				stream[channel * plane + trace.from + step * STEP_COLUMNS + column];
		return samples;
	}

	// Above the query is a row of zeros, from which a path starts at the next column.
	INLINE Columns<Cell> top(uint32_t step) const
	{
		Columns<Cell> row;

		UNROLL
		for (uint32_t column = 0; column < STEP_COLUMNS; column++)
			row.at[column] = {0, trace.from + step * STEP_COLUMNS + column + 1};
		return row;
	}

	INLINE void after_step(uint32_t step, const Columns<Cell> &row, const TraceLane &lane,
	                       const Strip<TRACE_ROWS> &strip) const
	{
		uint32_t first = trace.from + step * STEP_COLUMNS;

		if (first + STEP_COLUMNS > trace.keep && last_pass && lane.index == lane.group_lanes - 1)
		{
			UNROLL
			for (uint32_t column = 0; column < STEP_COLUMNS; column++)
				if (first + column >= trace.keep && first + column < trace.to)
					cells[trace.cell + (first + column - trace.keep)] = row.at[column];
		}
	}
};

// One block for each trace.
template <class Rule>
__global__ void
__launch_bounds__(MAX_THREADS)
	trace_kernel(Rule rule, Workspace work, const Trace *traces, Cell *cells)
{
	const Trace trace = traces[blockIdx.x];
	const PlannedQuery query = work.queries[trace.query];
	const uint32_t passes = divide_up(query.length, blockDim.x * TRACE_ROWS);
	const uint32_t steps = divide_up(trace.to - trace.from, STEP_COLUMNS);
	const float *checkpoint =
		trace.fresh ? nullptr : query.checkpoint_after(trace.from / query.segment_columns - 1);
	TraceLane lane;

	lane.index = threadIdx.x;
	lane.group_lanes = min_u32(blockDim.x, query.length);
	for (uint32_t pass = 0; pass < passes; pass++)
	{
		Strip<TRACE_ROWS> strip(query.length, passes * blockDim.x, pass * blockDim.x + lane.index);
		TraceEdges edges = {
			work.stream,
			plane_size(work.stream_length),
			trace,
			static_cast<Columns<Cell> *>(work.pass_rows) + size_t{blockIdx.x} * work.pass_stride,
			cells,
			pass == 0,
			pass == passes - 1,
		};

		enter_strip(lane, strip, query, checkpoint);
		lane.corner.start = strip.first_row == 0 ? trace.from : START_BEFORE | trace.from;
		UNROLL
		for (Cell &cell : lane.left)
			cell.start = START_BEFORE | trace.from;
		lane.pass<false>(rule, strip, steps, steps, edges);
		__syncthreads();
	}
}

#endif
