// The kernel for whole series. It computes D of recurrence.h for a query of m points and a row of
// n samples, with
//
//     D(-1, -1) = 0, and infinity elsewhere on the edges and outside the band
//     cost = D(m-1, n-1)
//
// The band is that of Sakoe and Chiba (1978). The wavefront is the one of subsequence search.
//
// Without a band, a group keeps its query in registers and runs through a stretch of rows without
// draining; a path can start only where a row does. With a band, a group takes one row in many low
// passes, each over just the columns that its part of the band crosses.
#ifndef GPUSDTW_WHOLE_KERNELS_H
#define GPUSDTW_WHOLE_KERNELS_H

#include "engine/search/band.h"
#include "search/wavefront.h"

// A pass also computes the triangles at both ends of its part of the band, so it should be low.
constexpr uint32_t BANDED_ROWS = 16;

// A row's columns in the stream.
struct Extent
{
	uint32_t start;
	uint32_t end;
};

// The work of one block.
struct BlockRows
{
	const float *points;
	float *costs; // for each row of the job
	uint32_t query_length;
	uint32_t first_row;
	uint32_t end_row;
	uint32_t span; // a group takes the rows that start in this many columns; if 0, one row
};

// The part of that work that one launch does. Steps count from the start of their pass.
struct Slice
{
	uint32_t first_pass;
	uint32_t end_pass;
	uint32_t first_step;
	uint32_t end_step;
};

struct WholeWork
{
	const float *stream;
	uint32_t plane_steps;
	const Extent *rows;
	const BlockRows *blocks;
	uint32_t radius;
	uint32_t group_lanes;
	Columns<float> *rings; // for each group, where a pass leaves its bottom row for the next
	uint32_t ring_steps;   // a power of two
	float *checkpoints;    // for each thread, its last column and corner; or NULL
};

// The rings of a block's groups are interleaved, so that their accesses coalesce.
struct Ring
{
	Columns<float> *slots;
	uint32_t stride;
	uint32_t mask;
	uint32_t first_step;

	INLINE Columns<float> &operator[](uint32_t step) const
	{
		return slots[static_cast<size_t>(((first_step + step) & mask) * stride)];
	}
};

INLINE Columns<float>
unreachable_row()
{
	Columns<float> row;

	UNROLL
	for (float &cell : row.at)
		cell = INFINITY;
	return row;
}

template <bool BANDED>
struct WholeEdges
{
	static constexpr bool HAS_BAND = BANDED;

	const Columns<float> *stream;
	uint32_t plane_steps;
	Ring pass_row;
	bool first_pass;
	bool last_pass;

	// Columns count from the first step's. Only the first and the last lane follow the rows.
	uint32_t origin;
	const Extent *row;
	uint32_t row_end;
	float *cost; // NULL unless this lane has the query's last row

	uint32_t band_offset; // of the strip's first cell, from the band's low side
	uint32_t band_width;

	INLINE Columns<float> samples(uint32_t step, uint32_t channel) const
	{
		return stream[channel * plane_steps + step];
	}

	// The cell above the gap that follows a row is the corner of the next.
	INLINE Columns<float> top(uint32_t step) const
	{
		Columns<float> cells = unreachable_row();

		cells.at[STEP_COLUMNS - 1] = step == row_end / STEP_COLUMNS ? 0 : INFINITY;
		return cells;
	}

	INLINE bool is_in_band(uint32_t step, uint32_t strip_row, uint32_t column) const
	{
		return band_offset + step * STEP_COLUMNS + (column - strip_row) <= band_width;
	}

	template <class AnyLane, class Rows>
	INLINE void after_step(uint32_t step, const Columns<float> &cells, const AnyLane &lane,
	                       const Rows &strip)
	{
		if ((step + 1) * STEP_COLUMNS < row_end)
			return;

		uint32_t last = row_end - 1 - step * STEP_COLUMNS;
		float value = cells.at[0];

		UNROLL
		for (uint32_t column = 1; column < STEP_COLUMNS; column++)
			value = last == column ? cells.at[column] : value;
		if (cost != nullptr && last < STEP_COLUMNS)
			*cost = value;
		if (step == row_end / STEP_COLUMNS)
			next_row();
	}

	INLINE void next_row()
	{
		row_end = (++row)->end - origin;
		cost += cost != nullptr;
	}
};

// The first of the block's rows that is not before this group's.
INLINE uint32_t
first_row_of(const BlockRows &block, const Extent *rows, uint32_t group)
{
	uint64_t column = rows[block.first_row].start + uint64_t{group} * block.span;
	uint32_t low = block.first_row;
	uint32_t high = block.end_row;

	if (block.span == 0)
		return min_u32(low + group, high);
	while (low < high)
	{
		uint32_t middle = (low + high) / 2;

		if (rows[middle].start < column)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

// Calls use(rows) with the strip as the longest straight run that it has, in steps of four rows.
template <uint32_t SURE_ROWS = NEARLY_FULL_ROWS - 2, class Use>
INLINE void
with_long_strip(const Strip<SCORE_ROWS> &strip, Use use)
{
	if (strip.rows >= SURE_ROWS)
		use(LongStrip<SCORE_ROWS, SURE_ROWS, 4>{strip});
	else if constexpr (SURE_ROWS > SCORE_ROWS / 2)
		with_long_strip<SURE_ROWS - 4>(strip, use);
}

// One group's rows, and a lane of it.
template <class Rule, bool BANDED>
struct Alignments
{
	static constexpr uint32_t ROWS = BANDED ? BANDED_ROWS : SCORE_ROWS;

	const Rule rule;
	const WholeWork &work;
	const BlockRows &block;
	const Slice slice;
	const uint32_t passes;
	const uint32_t first_row;
	const uint32_t start;   // in the stream
	const uint32_t columns; // 0 if it has no rows
	const Band band;

	INLINE Strip<ROWS> strip_of(uint32_t pass, uint32_t index) const
	{
		return {block.query_length, passes * work.group_lanes, pass * work.group_lanes + index};
	}

	// The first step that a point's row needs, and the one after the last of the rows before it.
	INLINE uint32_t first_step_at(uint32_t point) const
	{
		return BANDED ? (point - min_u32(point, -band.low)) / STEP_COLUMNS : 0;
	}

	INLINE uint32_t end_step_before(uint32_t point) const
	{
		return divide_up(BANDED ? min_u32(columns, point + band.high) : columns, STEP_COLUMNS);
	}

	// No pass takes more.
	INLINE uint32_t most_steps() const
	{
		uint32_t height = divide_up(block.query_length, passes) + work.group_lanes;
		uint32_t width = band.high - band.low + height + STEP_COLUMNS;

		return divide_up(BANDED ? min_u32(columns, width) : columns, STEP_COLUMNS);
	}

	// Extends the last pass's bottom row as far as this pass reads it, and returns the corner.
	INLINE float enter_pass(Ring ring, uint32_t top, uint32_t end_step) const
	{
		if (top == 0)
			return 0;
		for (uint32_t step = end_step_before(top); BANDED && step < end_step; step++)
			ring[step] = unreachable_row();
		return BANDED && first_step_at(top) > first_step_at(top - 1)
		           ? ring[first_step_at(top) - 1].at[STEP_COLUMNS - 1]
		           : INFINITY;
	}

	INLINE WholeEdges<BANDED> edges_of(uint32_t pass, Ring ring, uint32_t step) const
	{
		uint32_t index = threadIdx.x % work.group_lanes;
		bool has_last_row = pass == passes - 1 && index == work.group_lanes - 1;
		uint32_t origin = start + step * STEP_COLUMNS;
		WholeEdges<BANDED> edges = {
			reinterpret_cast<const Columns<float> *>(work.stream + origin),
			work.plane_steps,
			{ring.slots, ring.stride, ring.mask, step},
			pass == 0,
			pass == passes - 1,
			origin,
			work.rows + first_row,
			UINT32_MAX,
			has_last_row ? block.costs + first_row : nullptr,
			step * STEP_COLUMNS - strip_of(pass, index).first_row - band.low,
			static_cast<uint32_t>(band.high - band.low),
		};

		if (index > 0 && !has_last_row)
			return edges;
		while (edges.row->end < origin)
			edges.next_row();
		edges.row_end = edges.row->end - origin;
		return edges;
	}

	template <bool NARROW, class Rows>
	INLINE void run_pass(uint32_t pass, const Rows &strip, uint32_t block_steps) const
	{
		const uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
		const uint32_t top = strip_of(pass, 0).first_row;
		const uint32_t end_step = end_step_before(strip_of(pass + 1, 0).first_row);
		const uint32_t first_step = min_u32(first_step_at(top) + slice.first_step, end_step);
		const uint32_t steps = min_u32(end_step - first_step, slice.end_step - slice.first_step);
		const uint32_t groups = blockDim.x / work.group_lanes;
		const Ring ring = {work.rings + size_t{blockIdx.x} * groups * work.ring_steps +
		                       threadIdx.x / work.group_lanes,
		                   groups, work.ring_steps - 1, 0};
		WholeEdges<BANDED> edges = edges_of(pass, ring, first_step);
		const float *points = block.points + strip.first_row;
		const float *kept = work.checkpoints + size_t{thread} * (ROWS + 1);
		Lane<float, ROWS> lane;

		lane.index = threadIdx.x % work.group_lanes;
		lane.group_lanes = work.group_lanes;
		lane.strip_points = points;
		lane.query_length = block.query_length;
		lane.corner = slice.first_step > 0           ? kept[ROWS]
		              : lane.index == 0 && steps > 0 ? enter_pass(ring, top, end_step)
		                                             : INFINITY;
		strip.each_slot(
			[&](uint32_t slot)
			{
				lane.points[slot] = *points++;
				lane.left[slot] = slice.first_step > 0 ? kept[slot] : INFINITY;
			});
		lane.template pass<NARROW>(rule, strip, steps, block_steps, edges);
		if (first_step + steps == end_step)
			return;

		float *checkpoint = work.checkpoints + size_t{thread} * (ROWS + 1);

		checkpoint[ROWS] = lane.corner;
		strip.each_slot([&](uint32_t slot) { checkpoint[slot] = lane.left[slot]; });
	}

	// Straight runs make much code, so only the most common recurrences have them.
	template <bool NARROW>
	INLINE bool run_straight(const Strip<SCORE_ROWS> &strip, uint32_t block_steps) const
	{
		auto run = [&](auto rows) __attribute__((always_inline))
		{
			run_pass<NARROW>(0, rows, block_steps);
		};

		if (passes > 1 || strip.rows < SCORE_ROWS / 2)
			return false;
		if (block.query_length == work.group_lanes * SCORE_ROWS)
			run(LongStrip<SCORE_ROWS, SCORE_ROWS>{strip});
		else if (strip.rows == SCORE_ROWS - 1)
			run(LongStrip<SCORE_ROWS, SCORE_ROWS - 1>{strip});
		else
			with_long_strip(strip, run);
		return true;
	}

	INLINE void run(uint32_t block_steps) const
	{
		for (uint32_t pass = slice.first_pass; pass < min_u32(passes, slice.end_pass); pass++)
		{
			Strip<ROWS> strip = strip_of(pass, threadIdx.x % work.group_lanes);

			if constexpr (!BANDED && !Rule::HAS_PENALTY)
				if (work.group_lanes <= WAVE_LANES ? run_straight<true>(strip, block_steps)
				                                   : run_straight<false>(strip, block_steps))
					return;
			run_pass<false>(pass, strip, block_steps);
			__syncthreads();
		}
	}
};

template <class Rule, bool BANDED>
__global__ void
__launch_bounds__(MAX_THREADS) whole_kernel(Rule rule, WholeWork work, Slice slice)
{
	__shared__ uint32_t most_steps;
	const BlockRows block = work.blocks[blockIdx.x];
	const uint32_t group = threadIdx.x / work.group_lanes;
	const uint32_t first_row = first_row_of(block, work.rows, group);
	const uint32_t end_row = first_row_of(block, work.rows, group + 1);
	const uint32_t start = work.rows[first_row].start;
	const uint32_t columns = first_row < end_row ? work.rows[end_row - 1].end - start : 0;
	const Alignments<Rule, BANDED> alignments = {
		rule,
		work,
		block,
		slice,
		divide_up(block.query_length, work.group_lanes * Alignments<Rule, BANDED>::ROWS),
		first_row,
		start,
		columns,
		band_between(block.query_length, columns, work.radius),
	};

	if (threadIdx.x == 0)
		most_steps = 0;
	__syncthreads();
	atomicMax(&most_steps, alignments.most_steps());
	__syncthreads();

	const uint32_t end_step = min_u32(most_steps, slice.end_step);

	if (end_step > slice.first_step)
		alignments.run(end_step - slice.first_step);
}

#endif
