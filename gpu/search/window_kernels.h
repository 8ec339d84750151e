// The kernels for 'window' search. A window w is as long as the query q, and its cost is
//
//     DTW(q, z) within the band,  where z[j] = (w[j] - mean(w)) / deviation(w)
//
// The filter drops each window whose LB_Keogh (Keogh and Ratanamahatana 2005) is above the limit:
//
//     sum over j of d(0, max(|z[j] - middle[j]| - reach[j], 0))
//
// Here middle[j] and reach[j] give the range of the points that sample j can be aligned with. Each
// other window gets a thread, which aligns it and gives up once it is sure to pass the limit, as in
// the UCR Suite (Rakthanmanon et al. 2012).
#ifndef GPUSDTW_WINDOW_KERNELS_H
#define GPUSDTW_WINDOW_KERNELS_H

#include "engine/search/window_scan.h"
#include "search/recurrence.h"

constexpr uint32_t WINDOW_THREADS = 128;
constexpr uint32_t FILTER_WINDOWS = WINDOW_THREADS * RUN_LENGTH; // for each block

// The rows of the band that a thread computes in one pass over it.
constexpr uint32_t BAND_ROWS = CHECK_INTERVAL;

struct Survivors
{
	uint32_t *columns;
	uint32_t *count;
};

__global__ void
__launch_bounds__(WINDOW_THREADS) tally_stream_kernel(Pyramid pyramid, uint32_t shift)
{
	uint32_t index = blockIdx.x * WINDOW_THREADS + threadIdx.x;

	if (index < pyramid.length >> shift)
		pyramid_build(&pyramid, shift, index);
}

__global__ void
__launch_bounds__(WINDOW_THREADS)
	begin_slice_kernel(float *minima, uint32_t blocks, Survivors survivors)
{
	uint32_t block = blockIdx.x * WINDOW_THREADS + threadIdx.x;

	if (block < blocks)
		minima[block] = INFINITY;
	if (block == 0)
		*survivors.count = 0;
}

INLINE float
beyond(Fence fence, float score)
{
	return fmaxf(fabsf(score - fence.middle) - fence.reach, 0);
}

// Its odd size puts the lenses of neighbouring runs in different banks.
struct SharedLenses
{
	Lenses lenses;
	uint32_t new_windows;
};

template <class Rule>
INLINE float
bound_channel(const WindowScan &scan, uint32_t channel, uint32_t column, const Lenses &lenses,
              float bound)
{
	const float *samples = scan.stream.values + channel * scan.plane + column - (scan.length - 1);
	const Fence *fences = scan.telling_fences + channel * scan.length;
	float center = lenses.center[column % RUN_LENGTH];
	float factor = lenses.factor[column % RUN_LENGTH];
	float offset = lenses.offset[column % RUN_LENGTH];

	bound += lenses.floor[column % RUN_LENGTH];
	for (uint32_t at = 0; at + CHECK_INTERVAL <= scan.length && bound <= scan.limit;
	     at += CHECK_INTERVAL)
	{
		UNROLL
		for (uint32_t part = 0; part < CHECK_INTERVAL; part++)
		{
			Fence fence = fences[at + part];

			bound = Rule::add_cost(
				beyond(fence, fmaf(samples[fence.position] - center, factor, offset)), bound);
		}
	}
	return bound;
}

// Lists the windows of [from, to) that might be within the limit. Each thread focuses one run, and
// then takes every WINDOW_THREADS-th window, so that a wave reads neighbouring samples.
template <class Rule>
__global__ void
__launch_bounds__(WINDOW_THREADS) filter_kernel(Rule rule, WindowScan scan, uint32_t from,
                                                uint32_t to, float *minima, Survivors survivors)
{
	__shared__ SharedLenses runs[WINDOW_THREADS];
	__shared__ float bounds[FILTER_WINDOWS];
	const uint32_t first = from + blockIdx.x * FILTER_WINDOWS;
	const uint32_t count = min_u32(FILTER_WINDOWS, to - first);

	for (uint32_t at = threadIdx.x; at < count; at += WINDOW_THREADS)
		bounds[at] = first + at + 1 >= scan.length ? 0 : INFINITY;
	if (uint32_t column = first + threadIdx.x * RUN_LENGTH; column < first + count)
		runs[threadIdx.x].new_windows =
			count_new_windows(&scan, column, &minima[(column - from) / BLOCK_COLUMNS]);
	for (uint32_t channel = 0; channel < rule.channels && scan.length >= RUN_LENGTH; channel++)
	{
		if (threadIdx.x * RUN_LENGTH < count)
			focus_lenses(&scan, channel, first + threadIdx.x * RUN_LENGTH,
			             &runs[threadIdx.x].lenses);
		__syncthreads();
		for (uint32_t at = threadIdx.x; at < count; at += WINDOW_THREADS)
		{
			const SharedLenses &run = runs[at / RUN_LENGTH];

			bounds[at] =
				at % RUN_LENGTH < run.new_windows
					? bound_channel<Rule>(scan, channel, first + at, run.lenses, bounds[at])
					: INFINITY;
		}
		__syncthreads();
	}
	for (uint32_t at = threadIdx.x; at < count; at += WINDOW_THREADS)
		if (bounds[at] <= scan.limit)
			survivors.columns[atomicAdd(survivors.count, 1)] = first + at;
}

// In floats, for each window that is being aligned: its z-scores, and one row of the band.
ON_ANY_DEVICE size_t
alignment_size(const WindowScan *scan)
{
	return size_t{scan->options.channels} * scan->length + 2 * size_t{scan->radius} + 2;
}

// One thread's array, interleaved with those of the others in its block.
struct Interleaved
{
	float *first;

	INLINE float &operator[](uint32_t at) const
	{
		return first[size_t{at} * WINDOW_THREADS];
	}
};

template <class Rule>
struct Alignment
{
	const Rule rule;
	const WindowScan &scan;
	const Interleaved scores;
	const Interleaved band;

	// Returns a lower bound of the cost, which is infinite if the window has a gap.
	INLINE float zscore(uint32_t column) const
	{
		float bound = 0;

		for (uint32_t channel = 0; channel < rule.channels; channel++)
		{
			const float *samples =
				scan.stream.values + channel * scan.plane + column - (scan.length - 1);
			Tally tally = {};

			tally_add(&tally, samples, 0, scan.length);
			if (tally.count < scan.length)
				return INFINITY;

			Scale scale = tally_scale(tally);

			for (uint32_t at = 0; at < scan.length; at++)
			{
				float score = scaled(samples[at], scale);

				scores[channel * scan.length + at] = score;
				bound =
					Rule::add_cost(beyond(scan.fences[channel * scan.length + at], score), bound);
			}
		}
		return bound;
	}

	INLINE float other_channels(uint32_t i, uint32_t j) const
	{
		float cost = 0;

		for (uint32_t at = scan.length; at < rule.channels * scan.length; at += scan.length)
			cost = Rule::add_cost(scores[at + i] - scan.points[at + j], cost);
		return cost;
	}

	// Computes ROWS rows from the i-th, a column at a time. band[radius + j - i] turns from the
	// cell above the first of them and left of column j, into the like for the next rows. Returns
	// the least cell of the last row.
	template <uint32_t ROWS>
	INLINE float advance(uint32_t i, float &ahead) const
	{
		const uint32_t first = i - min_u32(i, scan.radius);
		const uint32_t last = min_u32(i + ROWS - 1 + scan.radius, scan.length - 1);
		const uint32_t diameter = 2 * scan.radius;
		float own_scores[ROWS];
		float left[ROWS];
		float corner = band[scan.radius + first - i];
		float minimum = INFINITY;

		UNROLL
		for (uint32_t row = 0; row < ROWS; row++)
		{
			own_scores[row] = scores[i + row];
			left[row] = INFINITY;
			for (uint32_t at = i + row; at < rule.channels * scan.length; at += scan.length)
				ahead -= Rule::add_cost(beyond(scan.fences[at], scores[at]), 0);
		}
		for (uint32_t j = first; j <= last; j++)
		{
			const uint32_t place = scan.radius + j - i;
			const float point = scan.points[j];
			float diagonal = corner;
			float above = corner = place < diameter ? band[place + 1] : INFINITY;

			UNROLL
			for (uint32_t row = 0; row < ROWS; row++)
			{
				float cell = rule.next(own_scores[row] - point, diagonal, above, left[row]);

				if constexpr (Rule::HAS_CHANNELS)
					cell += other_channels(i + row, j);
				diagonal = left[row];
				above = left[row] = place - row <= diameter ? cell : INFINITY;
			}
			if (place + 1 >= ROWS)
				band[place - (ROWS - 1)] = above;
			minimum = fminf(minimum, above);
		}
		return minimum;
	}

	INLINE float cost(uint32_t column) const
	{
		float ahead = zscore(column);
		float minimum = 0;
		uint32_t i = 0;

		for (uint32_t at = 0; at <= 2 * scan.radius; at++)
			band[at] = at == scan.radius ? 0 : INFINITY;
		for (; i + BAND_ROWS <= scan.length && minimum + ahead <= scan.limit; i += BAND_ROWS)
			minimum = advance<BAND_ROWS>(i, ahead);
		for (; i < scan.length && minimum + ahead <= scan.limit; i++)
			minimum = advance<1>(i, ahead);
		return i == scan.length ? band[scan.radius] : INFINITY;
	}
};

// Lowers the minimum of each survivor's block; or, if there are cells, writes its cost to its own.
// `minima` starts at the block of column `from`.
template <class Rule>
__global__ void
__launch_bounds__(WINDOW_THREADS)
	align_kernel(Rule rule, WindowScan scan, Survivors survivors, float *scratch, uint32_t from,
                 float *minima, Cell *cells)
{
	float *own = scratch + blockIdx.x * alignment_size(&scan) * WINDOW_THREADS + threadIdx.x;
	const Alignment<Rule> alignment = {
		rule, scan, {own}, {own + size_t{rule.channels} * scan.length * WINDOW_THREADS}};

	for (uint32_t at = blockIdx.x * WINDOW_THREADS + threadIdx.x, count = *survivors.count;
	     at < count; at += gridDim.x * WINDOW_THREADS)
	{
		uint32_t column = survivors.columns[at];
		float cost = column + 1 >= scan.length ? alignment.cost(column) : INFINITY;

		if (cells != nullptr)
			cells[at] = {cost, 0};
		else if (cost <= scan.limit)
			atomicMin(reinterpret_cast<uint32_t *>(&minima[(column - from) / BLOCK_COLUMNS]),
			          __float_as_int(cost));
	}
}

#endif
