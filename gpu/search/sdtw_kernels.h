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
#include "search/wavefront.h"

// Like SCORE_ROWS, this is for cells of one path. A lane holds half as many rows with two.
constexpr uint32_t TRACE_ROWS = SCORE_ROWS / 2;

struct PlannedQuery
{
	const float *points;
	float *checkpoints; // the last column of each segment; NULL under a sparse plan
	float *minima;
	uint32_t length;
	uint32_t segment_columns;
	uint32_t group_lanes; // when scoring; a power of two

	template <class Rule>
	INLINE Score<Rule> *checkpoint_after(uint32_t segment) const
	{
		return checkpoints == nullptr
		           ? nullptr
		           : reinterpret_cast<Score<Rule> *>(checkpoints) + size_t{segment} * length;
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

template <class Rule>
using ScoreLane = Lane<Score<Rule>, SCORE_ROWS / Rule::PATHS>;

template <class Rule>
using TraceLane = Lane<Traced<Rule>, TRACE_ROWS / Rule::PATHS>;

INLINE bool
differs_within(float bound, float a, float b)
{
	return (a != b) & (fminf(a, b) <= bound);
}

INLINE bool
differs_within(float bound, TwoPaths<float> a, TwoPaths<float> b)
{
	return static_cast<int>(differs_within(bound, a.best, b.best)) |
	       static_cast<int>(differs_within(bound, a.paired, b.paired));
}

template <class Rule>
struct ScoreEdges
{
	static constexpr bool HAS_BAND = false;

	const Columns<float> *stream;
	uint32_t plane_steps;
	Columns<Score<Rule>> *pass_row;
	bool first_pass;
	bool last_pass;

	float *minima; // NULL unless this lane has the query's last row
	float minimum;

	// The lane's part of the next checkpoint, which follows that many steps.
	Score<Rule> *checkpoint;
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

	INLINE Columns<Score<Rule>> top(uint32_t step) const
	{
		return {};
	}

	template <class Rows>
	INLINE void after_step(uint32_t step, const Columns<Score<Rule>> &cells,
	                       const ScoreLane<Rule> &lane, const Rows &strip)
	{
		constexpr uint32_t BLOCK_STEPS = BLOCK_COLUMNS / STEP_COLUMNS;

		minimum = cheapest_of(minimum, cells.at);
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
	INLINE void compare_checkpoint(const ScoreLane<Rule> &lane, const Rows &strip)
	{
		const Score<Rule> *old = checkpoint;

		strip.each_slot([&](uint32_t slot)
		                { has_changed |= differs_within(watched_bound, lane.left[slot], *old++); });
	}

	template <class Rows>
	INLINE void store_checkpoint(const ScoreLane<Rule> &lane, const Rows &strip) const
	{
		Score<Rule> *place = checkpoint;

		strip.each_slot([&](uint32_t slot) { *place++ = lane.left[slot]; });
	}
};

// Gives the lane its points, and the column to its left: a checkpoint, or if that is NULL one of
// `fill`. The lane holds path_of(cost) for each of those costs.
template <class Rule, class Value, uint32_t MAX_ROWS, class PathOf>
INLINE void
enter_strip(Lane<Value, MAX_ROWS> &lane, const Strip<MAX_ROWS> &strip, const PlannedQuery &query,
            const Score<Rule> *checkpoint, float fill, PathOf path_of)
{
	const float *points = query.points;
	uint32_t row = strip.first_row;
	auto entering = [&](uint32_t at)
	{ return map_paths(checkpoint != nullptr ? checkpoint[at] : Rule::value_of(fill), path_of); };

	lane.strip_points = points + row;
	lane.query_length = query.length;
	lane.corner = row == 0 ? Rule::value_of(path_of(0.0F)) : entering(row - 1);
	strip.each_slot(
		[&](uint32_t slot)
		{
			lane.points[slot] = points[row];
			lane.left[slot] = entering(row);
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
	constexpr uint32_t ROWS = SCORE_ROWS / Rule::PATHS;
	constexpr uint32_t NEARLY_FULL = NEARLY_FULL_ROWS / Rule::PATHS;
	__shared__ uint32_t last_change[MAX_THREADS]; // of each group: the end of that segment
	const BlockSweeps block = blocks[blockIdx.x];
	const PlannedQuery shape = work.queries[sweeps[block.first].query];
	const uint32_t passes = divide_up(shape.length, shape.group_lanes * ROWS);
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
	ScoreLane<Rule> lane;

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
			Strip<ROWS> strip(shape.length, passes * shape.group_lanes,
			                  pass * shape.group_lanes + lane.index);
			Score<Rule> *checkpoint = query.checkpoint_after<Rule>(segment);
			bool has_last_row = pass == passes - 1 && lane.index == shape.group_lanes - 1;
			ScoreEdges<Rule> edges = {
				reinterpret_cast<const Columns<float> *>(work.stream + from),
				plane_size(work.stream_length) / STEP_COLUMNS,
				static_cast<Columns<Score<Rule>> *>(work.pass_rows) +
					size_t{blockIdx.x} * work.pass_stride,
				pass == 0,
				pass == passes - 1,
				has_last_row && active
					? query.minima + (from / BLOCK_COLUMNS - sweep.skipped_blocks)
					: nullptr,
				INFINITY,
				checkpoint != nullptr ? checkpoint + strip.first_row : nullptr,
				checkpoint != nullptr ? min_u32(steps, shape.segment_columns / STEP_COLUMNS) : 0,
				steps,
				shape.segment_columns / STEP_COLUMNS,
				shape.length,
				kind == SWEEP_REPAIR ? sweep.bound : -1,
				false,
			};

			if (active && (first || passes > 1))
				enter_strip<Rule>(
					lane, strip, query,
					first && kind == SWEEP_FRESH ? nullptr
												 : query.checkpoint_after<Rule>(segment - 1),
					kind == SWEEP_OPEN ? 0 : INFINITY, [](float cost) { return cost; });
			if (Rule::HAS_CHANNELS || shape.group_lanes > WAVE_LANES || passes > 1)
				lane.template pass<false>(rule, strip, steps, block_steps, edges);
			else if (shape.length == shape.group_lanes * ROWS)
				lane.template pass<true>(rule, LongStrip<ROWS, ROWS>{strip}, steps, block_steps,
				                         edges);
			else if (strip.rows >= NEARLY_FULL)
				lane.template pass<true>(rule, LongStrip<ROWS, NEARLY_FULL>{strip}, steps,
				                         block_steps, edges);
			else
				lane.template pass<true>(rule, strip, steps, block_steps, edges);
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

template <class Rule>
struct TraceEdges
{
	static constexpr bool HAS_BAND = false;

	const float *stream;
	uint32_t plane;
	Trace trace;
	Columns<Traced<Rule>> *pass_row;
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
	INLINE Columns<Traced<Rule>> top(uint32_t step) const
	{
		Columns<Traced<Rule>> row;

		UNROLL
		for (uint32_t column = 0; column < STEP_COLUMNS; column++)
			row.at[column] = Rule::value_of(Cell{0, trace.from + step * STEP_COLUMNS + column + 1});
		return row;
	}

	template <class Rows>
	INLINE void after_step(uint32_t step, const Columns<Traced<Rule>> &row,
	                       const TraceLane<Rule> &lane, const Rows &strip) const
	{
		uint32_t first = trace.from + step * STEP_COLUMNS;

		if (first + STEP_COLUMNS > trace.keep && last_pass && lane.index == lane.group_lanes - 1)
		{
			UNROLL
			for (uint32_t column = 0; column < STEP_COLUMNS; column++)
				if (first + column >= trace.keep && first + column < trace.to)
					cells[trace.cell + (first + column - trace.keep)] = best_of(row.at[column]);
		}
	}
};

// One block for each trace.
template <class Rule>
__global__ void
__launch_bounds__(MAX_THREADS)
	trace_kernel(Rule rule, Workspace work, const Trace *traces, Cell *cells)
{
	constexpr uint32_t ROWS = TRACE_ROWS / Rule::PATHS;
	const Trace trace = traces[blockIdx.x];
	const PlannedQuery query = work.queries[trace.query];
	const uint32_t passes = divide_up(query.length, blockDim.x * ROWS);
	const uint32_t steps = divide_up(trace.to - trace.from, STEP_COLUMNS);
	const Score<Rule> *checkpoint =
		trace.fresh ? nullptr
					: query.checkpoint_after<Rule>(trace.from / query.segment_columns - 1);
	TraceLane<Rule> lane;

	lane.index = threadIdx.x;
	lane.group_lanes = min_u32(blockDim.x, query.length);
	for (uint32_t pass = 0; pass < passes; pass++)
	{
		Strip<ROWS> strip(query.length, passes * blockDim.x, pass * blockDim.x + lane.index);
		TraceEdges<Rule> edges = {
			work.stream,
			plane_size(work.stream_length),
			trace,
			static_cast<Columns<Traced<Rule>> *>(work.pass_rows) +
				size_t{blockIdx.x} * work.pass_stride,
			cells,
			pass == 0,
			pass == passes - 1,
		};

		enter_strip<Rule>(lane, strip, query, checkpoint, trace.fresh ? INFINITY : 0,
		                  [&](float cost) {
							  return Cell{cost, START_BEFORE | trace.from};
						  });
		if (strip.first_row == 0)
			lane.corner = Rule::value_of(Cell{0, trace.from});
		lane.template pass<false>(rule, strip, steps, steps, edges);
		__syncthreads();
	}
}

#endif
