// The recurrence, as a wavefront through registers. A cell needs only the cells above it and to its
// left, so lanes that are staggered along the stream can work at once. cuDTW++ (Schmidt and Hundt
// 2020) also passes cells from lane to lane.
//
// A group of lanes shares a query, and each lane keeps a strip of its rows. A step takes every
// lane STEP_COLUMNS further along the stream, one step behind the lane above it, which hands
// down its bottom row. A query too long for one group's registers takes several passes.
#ifndef GPUSDTW_WAVEFRONT_H
#define GPUSDTW_WAVEFRONT_H

#include "search/recurrence.h"

constexpr uint32_t STEP_COLUMNS = 8;
constexpr uint32_t MAX_THREADS = 256;

// Rows for each lane: what its registers hold, with room for a few waves on each scheduler.
constexpr uint32_t SCORE_ROWS = HAS_AMD_SHAPES ? 32 : 64;

// What queries of 250, 500, 1,000 and 2,000 points leave in each lane.
constexpr uint32_t NEARLY_FULL_ROWS = SCORE_ROWS - 2;

// The cells that one thread computes in a launch: about ten milliseconds. Urgent work gets its
// turn only between launches, so they are shorter when there are other jobs.
constexpr uint32_t LAUNCH_CELLS = 1 << 21;
constexpr uint32_t SHARED_LAUNCH_CELLS = 1 << 18;

// The kernels of a job with more cells yield to all other work, so a short search does not wait.
constexpr double SHORT_JOB_CELLS = 4e9;

template <class Value>
struct alignas(16) Columns
{
	Value at[STEP_COLUMNS];
};

// The rows that one lane has in one pass. All lanes agree on `rows`, so branching on it is free.
template <uint32_t MAX_ROWS>
struct Strip
{
	uint32_t first_row;
	uint32_t rows;
	bool has_extra_row;

	INLINE Strip(uint32_t query_length, uint32_t strip_count, uint32_t index)
		: rows(min_u32(query_length / strip_count, MAX_ROWS - 1))
	{
		uint32_t extra_rows = query_length - rows * strip_count;

		first_row = index * rows + min_u32(index, extra_rows);
		has_extra_row = index < extra_rows;
	}

	// Calls visit(slot) for each row, in order. Registers can only be indexed by constants, so
	// the slots come in runs of 32, 16, 8 and so on, and the bits of `rows` choose the runs. That
	// lets one kernel take any length with no padding.
	template <uint32_t FIRST = 0, uint32_t RUN = MAX_ROWS / 2, class Visit>
	INLINE void each_slot(Visit visit) const
	{
		if (rows & RUN)
		{
			UNROLL
			for (uint32_t slot = FIRST; slot < FIRST + RUN; slot++)
				visit(slot);
		}
		if constexpr (RUN > 1)
			each_slot<FIRST + RUN, RUN / 2>(visit);
		else if (has_extra_row)
			visit(MAX_ROWS - 1);
	}
};

// A strip with SURE_ROWS, which make one straight run, and up to SPARE_ROWS more. One run is
// faster than several.
template <uint32_t MAX_ROWS, uint32_t SURE_ROWS, uint32_t SPARE_ROWS = MAX_ROWS - SURE_ROWS>
struct LongStrip : Strip<MAX_ROWS>
{
	template <class Visit>
	INLINE void each_slot(Visit visit) const
	{
		UNROLL
		for (uint32_t slot = 0; slot < SURE_ROWS; slot++)
			visit(slot);
		if constexpr (SPARE_ROWS > 0)
			Strip<MAX_ROWS>::template each_slot<SURE_ROWS, SPARE_ROWS / 2>(visit);
	}
};

// Gives each thread the previous thread's value. Every thread of the block must call it.
template <bool ACROSS_WAVES, class Value>
INLINE Value
hand_down(Value value, uint32_t turn)
{
	int words[sizeof(Value) / sizeof(int)];
	Value result;

	// HIP's own memcpy works on bytes, and each would then get a register.
	__builtin_memcpy(words, &value, sizeof(Value));
	UNROLL
	for (int &word : words)
		word = __shfl_up(word, 1);
	__builtin_memcpy(&result, words, sizeof(Value));

	if (ACROSS_WAVES && blockDim.x > WAVE_LANES)
	{
		__shared__ Value last_lanes[2][MAX_THREADS / WAVE_LANES];
		uint32_t wave = threadIdx.x / WAVE_LANES;
		uint32_t lane = threadIdx.x % WAVE_LANES;

		if (lane == WAVE_LANES - 1)
			last_lanes[turn % 2][wave] = value;
		__syncthreads();
		if (lane == 0 && wave > 0)
			result = last_lanes[turn % 2][wave - 1];
	}
	return result;
}

template <class Value, uint32_t MAX_ROWS>
struct Lane
{
	uint32_t index; // within its group
	uint32_t group_lanes;
	float points[MAX_ROWS];
	Value left[MAX_ROWS]; // the last column that it computed
	Value corner;         // the cell above that column

	// The channels after the first stay in memory: this is the strip's first point in the first.
	const float *strip_points;
	uint32_t query_length;

	template <class Rule, class Edges>
	INLINE Columns<float> other_channels(Rule rule, const Edges &edges, uint32_t step,
	                                     uint32_t row) const
	{
		Columns<float> costs = {};

		NO_UNROLL
		for (uint32_t channel = 1; channel < rule.channels; channel++)
		{
			float point = strip_points[channel * query_length + row];
			Columns<float> samples = edges.samples(step, channel);

			UNROLL
			for (uint32_t column = 0; column < STEP_COLUMNS; column++)
				costs.at[column] = Rule::add_cost(point - samples.at[column], costs.at[column]);
		}
		return costs;
	}

	// Turns `cells` from the row above the strip into the strip's bottom row.
	template <class Rule, class Rows, class Edges>
	INLINE void step(Rule rule, const Rows &strip, const Edges &edges, uint32_t step,
	                 Columns<float> samples, Columns<Value> &cells)
	{
		Value row_corner = corner;
		uint32_t row = 0;

		corner = cells.at[STEP_COLUMNS - 1];
		strip.each_slot(
			[&](uint32_t slot)
			{
				Value diagonal = row_corner;
				Columns<float> others = {};

				if constexpr (Rule::HAS_CHANNELS)
					others = other_channels(rule, edges, step, row);
				row_corner = left[slot];
				UNROLL
				for (uint32_t column = 0; column < STEP_COLUMNS; column++)
				{
					left[slot] = rule.next(points[slot] - samples.at[column], diagonal,
				                           cells.at[column], left[slot]);
					if constexpr (Rule::HAS_CHANNELS)
						left[slot] = with_added_cost(left[slot], others.at[column]);
					if constexpr (Edges::HAS_BAND)
						left[slot] = edges.is_in_band(step, row, column) ? left[slot] : INFINITY;
					diagonal = cells.at[column];
					cells.at[column] = left[slot];
				}
				finish(left[slot]);
				row++;
			});
	}

	// Runs the group for `steps`, while the whole block keeps time for `block_steps`. `edges`
	// gives the samples and the row above the first lane, and sees the result of each step.
	//
	// A narrow group fits in a wave, and takes one pass. Knowing that makes its loop leaner.
	template <bool NARROW, class Rule, class Rows, class Edges>
	INLINE void pass(Rule rule, const Rows &strip, uint32_t steps, uint32_t block_steps,
	                 Edges &edges)
	{
		Columns<Value> cells = {};
		Columns<float> upcoming = edges.samples(0, 0);

		for (uint32_t turn = 0; turn < block_steps + group_lanes - 1; turn++)
		{
			uint32_t own_step = turn - index;

			cells = hand_down<!NARROW>(cells, turn);
			if (own_step >= steps)
				continue;

			Columns<float> samples = upcoming;

			upcoming = edges.samples(own_step + 1, 0);
			if (index == 0)
				cells = NARROW || edges.first_pass ? edges.top(own_step) : edges.pass_row[own_step];
			step(rule, strip, edges, own_step, samples, cells);
			if (!NARROW && !edges.last_pass && index == group_lanes - 1)
				edges.pass_row[own_step] = cells;
			edges.after_step(own_step, cells, *this, strip);
		}
	}
};

#endif
