// The exact cost of a window, in one thread. For the query q and the window's points w, that is
//
//     DTW(q, z) within the band,  where z[j] = (w[j] - mean(w)) / deviation(w)
//
// The thread gives up once its cells, with the LB_Keogh (Keogh and Ratanamahatana 2005) of the
// later columns, are above the limit, as in the UCR Suite (Rakthanmanon et al. 2012).
#ifndef GPUSDTW_WINDOW_KERNELS_H
#define GPUSDTW_WINDOW_KERNELS_H

#include "search/band_strips.h"
#include "search/group_lanes.h"

// In floats, for each window that is being aligned: its z-scores, and its band.
ON_ANY_DEVICE size_t
alignment_size(const WindowScan *scan)
{
	return size_t{scan->options.channels} * scan->points + 2 * size_t{scan->radius} + 2;
}

template <class Rule>
struct Alignment
{
	const Rule rule;
	const WindowScan &scan;
	const PaddedPoints points;
	const Interleaved scores;
	const Interleaved band;

	// False if the window has a gap, or too little deviation.
	INLINE bool zscore(Excerpt window) const
	{
		bool is_whole = true;
		bool deviates = false;

		for (size_t channel = 0; channel < rule.channels && is_whole; channel++)
		{
			const float *samples = window.samples + channel * window.stride;
			const Interleaved own = {&scores[channel * scan.points]};
			const float gain = channel_gains(&scan)[channel];
			const Scale scale =
				scan.factor == 1
					? zscore_window(samples, scan.points, 1, own.first, BAND_THREADS)
					: zscore_window(samples, scan.points, scan.factor, own.first, BAND_THREADS);

			is_whole = fabs(scale.mean) < INFINITY;
			deviates |= has_deviation(scale.factor, scan.factor, scan.options.min_deviation);
			for (uint32_t at = 0; gain != 1 && at < scan.points; at++)
				own[at] *= gain;
		}
		return is_whole && deviates;
	}

	// The LB_Keogh of some columns.
	INLINE float bound(uint32_t first, uint32_t count) const
	{
		const float *lows = query_table(&scan, TABLE_LOWS, 0);
		const float *highs = query_table(&scan, TABLE_HIGHS, 0);
		float sum = 0;

		for (uint32_t channel = 0; channel < rule.channels; channel++, first += scan.points)
		{
			UNROLL_SOME_ON_GPU
			for (size_t at = first; at < size_t{first} + count; at++)
				sum = Rule::add_cost(fmaxf(fmaxf(lows[at] - scores[at], scores[at] - highs[at]), 0),
				                     sum);
		}
		return sum;
	}

	// A cell above or below the matrix is infinite already.
	INLINE float other_channels(uint32_t column, uint32_t row) const
	{
		const float *query = query_table(&scan, TABLE_POINTS, 0) + min_u32(row, scan.points - 1);
		float cost = 0;

		for (uint32_t at = scan.points; at < rule.channels * scan.points; at += scan.points)
			cost = Rule::add_cost(scores[at + column] - query[at], cost);
		return cost;
	}

	// From column strip * STRIP_COLUMNS + offset. Returns the least cell of the last column.
	template <uint32_t COLUMNS>
	INLINE float advance(uint32_t strip, uint32_t offset, float &ahead) const
	{
		const uint32_t first = strip * STRIP_COLUMNS + offset;
		float own_scores[COLUMNS];

		UNROLL
		for (size_t column = 0; column < COLUMNS; column++)
			own_scores[column] = scores[first + column];
		ahead -= bound(first, COLUMNS);
		return advance_band<COLUMNS>(
			band, 2 * scan.radius + 1, [&](size_t row) { return points.at(strip, offset + row); },
			[&](uint32_t column, size_t row, float point, float diagonal, float above, float left)
			{
				float cell = rule.next(own_scores[column] - point, diagonal, above, left);

				if constexpr (Rule::HAS_CHANNELS)
					cell += other_channels(first + column, first + row - scan.radius);
				return cell;
			});
	}

	// With the factor. It is infinite if the window is above its limit, or if there is none.
	INLINE float cost(uint32_t start) const
	{
		const uint32_t strips =
			2 * scan.radius + 2 >= STRIP_COLUMNS ? scan.points / STRIP_COLUMNS : 0;
		float limit;
		const Excerpt window = window_excerpt(&scan, start, &limit);

		if (window.samples == nullptr || !zscore(window))
			return INFINITY;

		float ahead = bound(0, scan.points);
		float minimum = 0;
		uint32_t column = 0;

		for (uint32_t at = 0; at < 2 * scan.radius + 2; at++)
			band[at] = at == scan.radius ? 0 : INFINITY;
		for (; column < strips * STRIP_COLUMNS && minimum + ahead <= limit; column += STRIP_COLUMNS)
			minimum = advance<STRIP_COLUMNS>(column / STRIP_COLUMNS, 0, ahead);
		for (; column < scan.points && minimum + ahead <= limit; column++)
			minimum = advance<1>(0, column, ahead);
		return column == scan.points && band[scan.radius] <= limit
		           ? band[scan.radius] * static_cast<float>(scan.factor)
		           : INFINITY;
	}
};

// Aligns `count` windows. If there are cells, the list has their starts, and each gets its cost.
// Otherwise it has the places of their groups, and they lower their blocks' minima.
template <class Rule>
__global__ void
__launch_bounds__(BAND_THREADS)
	align_kernel(Rule rule, WindowScan scan, PaddedPoints points, const uint32_t *list,
                 uint32_t count, float *scratch, BlockMinima minima, Cell *cells)
{
	__shared__ float shared_band[SHARED_BAND_CELLS * BAND_THREADS];
	const Interleaved scores = own_scratch(scratch, alignment_size(&scan));
	const Alignment<Rule> alignment = {rule,
	                                   scan,
	                                   points,
	                                   scores,
	                                   {2 * scan.radius + 1 < SHARED_BAND_CELLS
	                                        ? shared_band + threadIdx.x
	                                        : &scores[size_t{rule.channels} * scan.points]}};
	const uint32_t size = scan.groups.size;

	for (uint32_t at = blockIdx.x * BAND_THREADS + threadIdx.x; at < count;
	     at += gridDim.x * BAND_THREADS)
	{
		const uint32_t start =
			cells != nullptr ? list[at] : column_of_place(&scan, list[at / size] + at % size);
		const float cost = alignment.cost(start);

		if (cells != nullptr)
			cells[at] = {cost, 0};
		else if (cost < INFINITY)
			minima.lower(end_block(&scan, start), cost);
	}
}

__global__ void
__launch_bounds__(BAND_THREADS) clear_minima_kernel(float *costs, uint32_t count)
{
	if (uint32_t block = blockIdx.x * BAND_THREADS + threadIdx.x; block < count)
		costs[block] = INFINITY;
}

// Gives the blocks that a sweep has scored, and clears them for the next.
__global__ void
__launch_bounds__(BAND_THREADS)
	collect_minima_kernel(BlockMinima minima, uint32_t count, ScoredBlock *blocks)
{
	if (uint32_t at = blockIdx.x * BAND_THREADS + threadIdx.x; at < count)
	{
		const uint32_t block = minima.scored[at];

		blocks[at] = {block, minima.costs[block]};
		minima.costs[block] = INFINITY;
	}
}

#endif
