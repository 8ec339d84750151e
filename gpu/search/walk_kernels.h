// The walk of engine/search/walk.h, with a walker in each thread. All threads compute a patch in
// each turn, by the recurrence of recurrence.h, so a wave stays together wherever its walkers are.
#ifndef GPUSDTW_WALK_KERNELS_H
#define GPUSDTW_WALK_KERNELS_H

#include "engine/search/walk.h"
#include "search/wavefront.h"

constexpr uint32_t WALK_THREADS = 64;
constexpr uint32_t PATCH_STEPS = PATCH_COLUMNS / STEP_COLUMNS;

// As much as one instruction loads.
template <class Value>
struct alignas(16) Pack
{
	static constexpr uint32_t SIZE = 16 / sizeof(Value);

	Value at[SIZE];
};

struct WalkCounts
{
	uint32_t taken; // the stretches that threads have taken after their first
	uint32_t trails;
	uint32_t patches;
};

struct WalkWork
{
	Walk walk;
	const float *stream;
	Trail *trails;
	WalkCounts *counts;

	// Each thread's last column of each strip. The threads' packs lie side by side.
	void *columns;
};

struct WalkEdges
{
	static constexpr bool HAS_BAND = false;
};

template <class Rule>
__global__ void
__launch_bounds__(WALK_THREADS) walk_kernel(Rule rule, WalkWork work)
{
	using Value = Score<Rule>;
	constexpr uint32_t PACKED = Pack<Value>::SIZE;
	const uint32_t threads = gridDim.x * WALK_THREADS;
	const uint32_t thread = blockIdx.x * WALK_THREADS + threadIdx.x;
	const LongStrip<STRIP_POINTS, STRIP_POINTS> rows = {{STRIP_POINTS, 1, 0}};

	if (thread >= work.walk.count)
		return;

	Walker walker = walker_begin(&work.walk, thread);
	uint32_t patches = 0;
	Columns<Value> cells[PATCH_STEPS] = {};
	Value corner = {};

	for (;;)
	{
		const auto *samples = reinterpret_cast<const Columns<float> *>(work.stream + walker.column);
		const auto *points = reinterpret_cast<const Pack<float> *>(
			work.walk.points + static_cast<size_t>(walker.strip * STRIP_POINTS));
		Pack<Value> *column =
			static_cast<Pack<Value> *>(work.columns) +
			static_cast<size_t>(walker.strip * (STRIP_POINTS / PACKED)) * threads + thread;
		const Value top = Rule::value_of(walker_has_starts(&walker) ? 0.0F : INFINITY);
		Lane<Value, STRIP_POINTS> lane;
		PatchEdges edges = {INFINITY, INFINITY, INFINITY};

		UNROLL
		for (uint32_t row = 0; row < STRIP_POINTS; row += Pack<float>::SIZE)
		{
			Pack<float> pack = points[row / Pack<float>::SIZE];

			UNROLL
			for (uint32_t at = 0; at < Pack<float>::SIZE; at++)
				lane.points[row + at] = pack.at[at];
		}
		UNROLL
		for (uint32_t row = 0; row < STRIP_POINTS; row += PACKED)
		{
			Pack<Value> pack;

			UNROLL
			for (Value &value : pack.at)
				value = Rule::value_of(INFINITY);
			if (walker_has_left(&walker))
				pack = column[size_t{row / PACKED} * threads];
			UNROLL
			for (uint32_t at = 0; at < PACKED; at++)
				lane.left[row + at] = pack.at[at];
		}
		lane.corner = walker.is_below_last ? corner : top;
		corner = lane.left[STRIP_POINTS - 1];
		edges.corner = best_of(corner);

		// The stream's margin has room for this.
		prefetch(samples + PATCH_STEPS);
		UNROLL
		for (uint32_t step = 0; step < PATCH_STEPS; step++)
		{
			UNROLL
			for (Value &cell : cells[step].at)
				cell = walker.is_below_last ? cell : top;
			lane.step(rule, rows, WalkEdges{}, step, samples[step], cells[step]);
			edges.bottom = cheapest_of(edges.bottom, cells[step].at);
		}
		edges.right = cheapest_of(edges.right, lane.left);

		UNROLL
		for (uint32_t row = 0; row < STRIP_POINTS; row += PACKED)
		{
			Pack<Value> pack;

			UNROLL
			for (uint32_t at = 0; at < PACKED; at++)
				pack.at[at] = lane.left[row + at];
			if (edges.right <= walker.limit)
				column[size_t{row / PACKED} * threads] = pack;
		}

		if (walker_advance(&walker, &work.walk, edges))
			continue;
		if (trail_has_news(walker.trail))
			work.trails[atomicAdd(&work.counts->trails, 1)] = walker.trail;
		patches += walker.patches;

		uint32_t number = threads + atomicAdd(&work.counts->taken, 1);

		if (number >= work.walk.count)
			break;
		walker = walker_begin(&work.walk, number);
	}
	atomicAdd(&work.counts->patches, patches);
}

#endif
