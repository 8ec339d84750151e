// Warped costs between windows, with one pair in each thread. engine/profile/warped.h has the
// bounds.
//
// An alignment keeps one row of its band. It takes a few rows at once, each one cell behind the row
// above, so that only the last of them goes through memory.
#ifndef GPUSDTW_WARPED_KERNELS_H
#define GPUSDTW_WARPED_KERNELS_H

#include "engine/profile/warped.h"
#include "vendor.h"

constexpr uint32_t PAIR_THREADS = 64;
constexpr uint32_t ROWS_AT_ONCE = 4;
constexpr uint32_t BOUND_TERMS = 8;

// A band of up to this many cells a row is kept in shared memory.
constexpr uint32_t SHARED_BAND = 64;

// The windows of a scan that a block takes at a time, so that it finds the scan once for many.
constexpr uint32_t PART_WINDOWS = 16 * PAIR_THREADS;

// A thread's row of the band. The cells of a block's threads are interleaved.
struct BandRow
{
	float *cells;

	INLINE float &operator[](uint32_t cell) const
	{
		return cells[cell * PAIR_THREADS];
	}
};

// `wide_bands` has room for a band of each thread, if that is too wide for shared memory.
INLINE BandRow
own_band(const WindowTable &table, float *wide_bands)
{
	__shared__ float bands[SHARED_BAND * PAIR_THREADS];
	const size_t width = 2 * table.radius + 1;

	return {(width <= SHARED_BAND ? bands : wide_bands + blockIdx.x * width * PAIR_THREADS) +
	        threadIdx.x};
}

// A window, as the alignment sees it.
struct LensedWindow
{
	uint32_t start;
	Lens lens;

	INLINE float at(const float *values, uint32_t position) const
	{
		return through_lens(lens, values[start + position]);
	}
};

INLINE LensedWindow
lensed(const WindowTable &table, uint32_t window)
{
	return {window, lens_of(&table, window)};
}

// Cell k of row i is in column i + k - radius. Returns the least cell of the last of the rows.
template <uint32_t ROWS>
INLINE float
advance_band(const WindowTable &table, LensedWindow own, LensedWindow other, uint32_t first_row,
             BandRow band)
{
	const uint32_t width = 2 * table.radius + 1;
	const uint32_t first_step = table.radius - min_u32(first_row, table.radius);
	const uint32_t end_step = min_u32(width + ROWS - 1, table.length + table.radius - first_row);
	float points[ROWS];
	float lefts[ROWS];
	float corner = band[first_step];
	float lowest = INFINITY;

	UNROLL
	for (uint32_t row = 0; row < ROWS; row++)
	{
		points[row] = own.at(table.values, first_row + row);
		lefts[row] = INFINITY;
	}

	// Left of the first column there is nothing, except before the first cell of all.
	if (first_row > 0 && first_row <= table.radius)
		corner = INFINITY;
	for (uint32_t step = first_step; step < end_step; step++)
	{
		const float sample = other.at(table.values, first_row + step - table.radius);
		float above = step + 1 < width ? band[step + 1] : INFINITY;
		float diagonal = corner;

		corner = above;
		UNROLL
		for (uint32_t row = 0; row < ROWS; row++)
		{
			const float difference = points[row] - sample;
			const float cost =
				fmaf(difference, difference, fminf(fminf(diagonal, lefts[row]), above));

			diagonal = lefts[row];
			lefts[row] = above = step - row < width ? cost : INFINITY;
		}
		if (step + 1 >= ROWS)
			band[step - (ROWS - 1)] = above;
		lowest = fminf(lowest, above);
	}
	return lowest;
}

// A cost above the limit may be given as infinite.
INLINE float
warped_cost(const WindowTable &table, LensedWindow own, LensedWindow other, float limit,
            BandRow band)
{
	uint32_t row = 0;

	for (uint32_t cell = 0; cell <= 2 * table.radius; cell++)
		band[cell] = cell == table.radius ? 0 : INFINITY;
	for (; row + ROWS_AT_ONCE <= table.length; row += ROWS_AT_ONCE)
		if (advance_band<ROWS_AT_ONCE>(table, own, other, row, band) > limit)
			return INFINITY;
	for (; row < table.length; row++)
		advance_band<1>(table, own, other, row, band);
	return rounded_cost(&table, band[table.radius]);
}

// LB_Keogh of one window's samples against the other's envelope.
INLINE bool
is_bound_within(const WindowTable &table, LensedWindow sampled, LensedWindow enveloped, float limit)
{
	uint32_t position = 0;
	float sum = 0;

	for (uint32_t first = 0; first < table.length && sum <= limit; first += BOUND_TERMS)
	{
		UNROLL
		for (uint32_t term = 0; term < BOUND_TERMS; term++)
		{
			const float sample = sampled.at(table.values, position);
			const float beyond = sample - fminf(fmaxf(sample, enveloped.at(table.lows, position)),
			                                    enveloped.at(table.highs, position));

			sum = first + term < table.length ? fmaf(beyond, beyond, sum) : sum;
			position = next_position(&table, position);
		}
	}
	return sum <= limit;
}

__global__ void
__launch_bounds__(PAIR_THREADS)
	pairs_kernel(WindowTable table, WindowPair *pairs, uint32_t count, float *wide_bands)
{
	const BandRow band = own_band(table, wide_bands);

	for (uint32_t at = blockIdx.x * PAIR_THREADS + threadIdx.x; at < count;
	     at += gridDim.x * PAIR_THREADS)
		pairs[at].cost = warped_cost(table, lensed(table, pairs[at].window),
		                             lensed(table, pairs[at].neighbour), INFINITY, band);
}

// Each scan is cut into `parts` of `part_windows`, of which the last ones may be empty.
__global__ void
__launch_bounds__(PAIR_THREADS)
	neighbours_kernel(WindowTable table, NeighbourScan *scans, uint32_t count, uint32_t parts,
                      uint32_t part_windows, float *wide_bands)
{
	const BandRow band = own_band(table, wide_bands);

	// The first parts of all scans come first, so that the later ones start with better limits.
	for (uint32_t piece = blockIdx.x; piece < count * parts; piece += gridDim.x)
	{
		NeighbourScan &scan = scans[piece % count];
		const LensedWindow own = lensed(table, scan.window);
		const uint32_t first = scan.from + piece / count * part_windows;
		const uint32_t end = min_u32(first + part_windows, scan.to);

		for (uint32_t window = first + threadIdx.x; window < end; window += PAIR_THREADS)
		{
			const Nearest nearest = nearest_read(&scan.nearest);
			const float limit = limit_to_beat(&table, nearest);
			const LensedWindow other = lensed(table, window);

			if (other.lens.offset == INFINITY || is_unbeatable(nearest, window) ||
			    !is_bound_within(table, other, own, limit) ||
			    !is_bound_within(table, own, other, limit))
				continue;

			const float cost = warped_cost(table, own, other, limit, band);

			if (cost <= limit)
				nearest_offer(&scan.nearest, nearest_of(cost, window));
		}
	}
}

#endif
