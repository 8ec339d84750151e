// Warped costs between windows, with one pair in each thread, and their bounds for groups, with one
// tile in each. engine/profile/warped.h and groups.h have the bounds.
//
// An alignment keeps one row of its band. It takes a few rows at once, each one cell behind the row
// above, so that only the last of them goes through memory. It holds only the first channel
// of their points, and fetches the others at each step.
#ifndef GPUSDTW_WARPED_KERNELS_H
#define GPUSDTW_WARPED_KERNELS_H

#include "engine/profile/profiler.h"
#include "search/recurrence.h"

constexpr uint32_t PAIR_THREADS = 64;
constexpr uint32_t ROWS_AT_ONCE = 8;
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
		return cells[static_cast<size_t>(cell * PAIR_THREADS)];
	}
};

// `wide_bands` has room for a band of each thread, if that is too wide for shared memory.
INLINE BandRow
own_band(BandShape shape, float *wide_bands)
{
	__shared__ float bands[SHARED_BAND * PAIR_THREADS];
	const size_t width = 2 * shape.radius + 1;

	return {(width <= SHARED_BAND ? bands : wide_bands + blockIdx.x * width * PAIR_THREADS) +
	        threadIdx.x};
}

// A window, as an alignment sees it.
struct LensedWindow
{
	uint32_t start;
	Lens lens;

	INLINE float at(const float *values, uint32_t position) const
	{
		return through_lens(lens, values[start + position]);
	}

	INLINE float sample(const WindowTable &table, uint32_t position) const
	{
		return at(table.values, position);
	}

	INLINE Range envelope(const WindowTable &table, uint32_t position) const
	{
		return {at(table.lows, position), at(table.highs, position)};
	}

	INLINE float point(const WindowTable &table, uint32_t position) const
	{
		return sample(table, position);
	}

	INLINE LensedWindow in_channel(const WindowTable &table, uint32_t channel) const
	{
		const uint32_t window = window_in_channel(&table, start, channel);

		return {window, lens_of(&table.lenses, window)};
	}
};

INLINE LensedWindow
lensed(const WindowTable &table, uint32_t window)
{
	return {window, lens_of(&table.lenses, window)};
}

// The same for a group.
struct LensedGroup
{
	uint32_t number;
	Lens lens;
	float slope;
	float margin;

	INLINE Range at(const GroupTable &groups, const float *values, uint32_t position) const
	{
		return range_through(lens, slope, margin, values[dealt_place(&groups, number, position)]);
	}

	INLINE Range sample(const WindowTable &table, uint32_t position) const
	{
		return at(table.groups, table.groups.values, position);
	}

	INLINE Range envelope(const WindowTable &table, uint32_t position) const
	{
		return {at(table.groups, table.groups.lows, position).low,
		        at(table.groups, table.groups.highs, position).high};
	}

	INLINE Range point(const WindowTable &table, uint32_t position) const
	{
		return is_in_every_window(&table, position) ? sample(table, position)
		                                            : Range{-INFINITY, INFINITY};
	}

	INLINE LensedGroup in_channel(const WindowTable &table, uint32_t channel) const;
};

INLINE LensedGroup
lensed_group(const GroupTable &groups, uint32_t group)
{
	return {group, lens_of(&groups.lenses, group), groups.slopes[group], groups.margins[group]};
}

INLINE LensedGroup
LensedGroup::in_channel(const WindowTable &table, uint32_t channel) const
{
	return lensed_group(table.groups, group_in_channel(&table.groups, number, channel));
}

INLINE float
difference(float point, float sample)
{
	return point - sample;
}

// A negative float is also a negative integer, and Hopper takes this maximum in one instruction.
INLINE float
difference(Range point, Range sample)
{
	return __int_as_float(max(
		max(__float_as_int(point.low - sample.high), __float_as_int(sample.low - point.high)), 0));
}

INLINE float
difference(float point, Range sample)
{
	return difference(Range{point, point}, sample);
}

// Adds the squares of the channels after the first, for some rows of one column.
template <uint32_t ROWS, class Lensed>
INLINE void
add_later_channels(const WindowTable &table, const Lensed &own, const Lensed &other,
                   uint32_t first_row, uint32_t column, float *sums)
{
	NO_UNROLL
	for (uint32_t channel = 1; channel < table.channels; channel++)
	{
		const Lensed points = own.in_channel(table, channel);
		const auto sample = other.in_channel(table, channel).sample(table, column);

		UNROLL
		for (uint32_t row = 0; row < ROWS; row++)
		{
			const float gap = difference(points.point(table, first_row + row), sample);

			sums[row] = fmaf(gap, gap, sums[row]);
		}
	}
}

// Cell k of row i is in column i + k - radius. Returns the least cell of the last of the rows.
template <bool HAS_CHANNELS, uint32_t ROWS, class Lensed>
INLINE float
advance_band(const WindowTable &table, BandShape shape, const Lensed &own, const Lensed &other,
             uint32_t first_row, BandRow band)
{
	const uint32_t width = 2 * shape.radius + 1;
	const uint32_t end_step = min_u32(width + ROWS - 1, shape.length + shape.radius - first_row);
	uint32_t step = shape.radius - min_u32(first_row, shape.radius);
	decltype(own.point(table, 0)) points[ROWS];
	float lefts[ROWS];
	float lowest = INFINITY;

	// Left of the first column there is nothing, except before the first cell of all.
	float corner = first_row > 0 && first_row <= shape.radius ? INFINITY : band[step];

	// At the edges of the band, only some of the rows have a cell in a step.
	const auto take_step = [&](bool is_edge)
	{
		const auto sample = other.sample(table, first_row + step - shape.radius);
		float above = !is_edge || step + 1 < width ? band[step + 1] : INFINITY;
		float diagonal = corner;
		float later[ROWS] = {};

		if (HAS_CHANNELS)
			add_later_channels<ROWS>(table, own, other, first_row, first_row + step - shape.radius,
			                         later);
		corner = above;
		UNROLL
		for (uint32_t row = 0; row < ROWS; row++)
		{
			const float gap = difference(points[row], sample);
			const float before = cheapest(diagonal, lefts[row], above);
			const float cost = fmaf(gap, gap, HAS_CHANNELS ? before + later[row] : before);

			diagonal = lefts[row];
			lefts[row] = above = !is_edge || step - row < width ? cost : INFINITY;
		}
		if (!is_edge || step + 1 >= ROWS)
			band[step - (ROWS - 1)] = above;
		lowest = fminf(lowest, above);
	};

	UNROLL
	for (uint32_t row = 0; row < ROWS; row++)
	{
		points[row] = own.point(table, first_row + row);
		lefts[row] = INFINITY;
	}
	for (; step < min_u32(ROWS - 1, end_step); step++)
		take_step(true);
	for (; step < min_u32(width - 1, end_step); step++)
		take_step(false);
	for (; step < end_step; step++)
		take_step(true);
	return lowest;
}

// A sum above the limit may be given as infinite.
template <bool HAS_CHANNELS, class Lensed>
INLINE float
warped_sum(const WindowTable &table, BandShape shape, const Lensed &own, const Lensed &other,
           float limit, BandRow band)
{
	uint32_t row = 0;

	for (uint32_t cell = 0; cell <= 2 * shape.radius; cell++)
		band[cell] = cell == shape.radius ? 0 : INFINITY;
	for (; row + ROWS_AT_ONCE <= shape.length; row += ROWS_AT_ONCE)
		if (advance_band<HAS_CHANNELS, ROWS_AT_ONCE>(table, shape, own, other, row, band) > limit)
			return INFINITY;
	for (; row < shape.length; row++)
		advance_band<HAS_CHANNELS, 1>(table, shape, own, other, row, band);
	return band[shape.radius];
}

// Adds one channel's LB_Keogh, of the points of one against the envelope of the other.
template <class Lensed>
INLINE float
add_bound(const WindowTable &table, const Lensed &own, const Lensed &other, float limit, float sum)
{
	uint32_t position = 0;

	for (uint32_t end = BOUND_TERMS; end <= table.length && sum <= limit; end += BOUND_TERMS)
	{
		UNROLL
		for (uint32_t term = 0; term < BOUND_TERMS; term++)
		{
			const float gap =
				difference(own.point(table, position), other.envelope(table, position));

			sum = fmaf(gap, gap, sum);
			position = next_position(&table, position);
		}
	}
	return sum;
}

template <bool HAS_CHANNELS, class Lensed>
INLINE bool
is_bound_within(const WindowTable &table, const Lensed &own, const Lensed &other, float limit)
{
	float sum = add_bound(table, own, other, limit, 0);

	for (uint32_t channel = 1; HAS_CHANNELS && channel < table.channels && sum <= limit; channel++)
		sum = add_bound(table, own.in_channel(table, channel), other.in_channel(table, channel),
		                limit, sum);
	return sum <= limit;
}

// As warped_sum, after LB_Keogh in both directions.
template <bool HAS_CHANNELS, class Lensed>
INLINE float
bounded_sum(const WindowTable &table, BandShape shape, const Lensed &own, const Lensed &other,
            float limit, BandRow band)
{
	return is_bound_within<HAS_CHANNELS>(table, other, own, limit) &&
	               is_bound_within<HAS_CHANNELS>(table, own, other, limit)
	           ? warped_sum<HAS_CHANNELS>(table, shape, own, other, limit, band)
	           : INFINITY;
}

template <bool HAS_CHANNELS>
__global__ void
__launch_bounds__(PAIR_THREADS)
	pairs_kernel(WindowTable table, WindowPair *pairs, uint32_t count, float *wide_bands)
{
	const BandShape shape = window_band(&table);
	const BandRow band = own_band(shape, wide_bands);

	for (uint32_t at = blockIdx.x * PAIR_THREADS + threadIdx.x; at < count;
	     at += gridDim.x * PAIR_THREADS)
		pairs[at].cost = rounded_cost(
			&table, warped_sum<HAS_CHANNELS>(table, shape, lensed(table, pairs[at].window),
		                                     lensed(table, pairs[at].neighbour), INFINITY, band));
}

// A block takes a diagonal at a time, because the alignments along one last about equally long.
template <bool HAS_CHANNELS>
__global__ void
__launch_bounds__(PAIR_THREADS)
	sieve_kernel(WindowTable table, Swath swath, Tile *kept, uint32_t *count, float *wide_bands)
{
	const BandShape shape = group_band(&table);
	const BandRow band = own_band(shape, wide_bands);
	const uint32_t row = swath.first_row + threadIdx.x;

	for (uint32_t diagonal = swath.first_diagonal + blockIdx.x; diagonal < swath.end_diagonal;
	     diagonal += gridDim.x)
	{
		const Tile tile = {row, row + diagonal};
		const float limit = tile_limit(&table, tile);

		if (limit != NO_LIMIT &&
		    (!tile_has_bound(&table, tile) ||
		     bounded_sum<HAS_CHANNELS>(table, shape, lensed_group(table.groups, tile.row),
		                               lensed_group(table.groups, tile.column), limit,
		                               band) <= limit))
			kept[atomicAdd(count, 1)] = tile;
	}
}

template <bool HAS_CHANNELS>
__global__ void
__launch_bounds__(PAIR_THREADS)
	tiles_kernel(WindowTable table, const Tile *tiles, uint32_t pair_count, float *wide_bands)
{
	const BandRow band = own_band(window_band(&table), wide_bands);

	for (uint32_t at = blockIdx.x * PAIR_THREADS + threadIdx.x; at < pair_count;
	     at += gridDim.x * PAIR_THREADS)
	{
		const Tile tile = tiles[at / TILE_PAIRS];
		const uint32_t row = tile.row * GROUP_WINDOWS + at / GROUP_WINDOWS % GROUP_WINDOWS;
		const uint32_t column = tile.column * GROUP_WINDOWS + at % GROUP_WINDOWS;
		const float limit = pair_limit(&table, row, column);
		const float sum = bounded_sum<HAS_CHANNELS>(table, window_band(&table), lensed(table, row),
		                                            lensed(table, column), limit, band);

		if (sum <= limit)
			offer_pair(&table, row, column, rounded_cost(&table, sum));
	}
}

// Each scan is cut into `parts` of `part_windows`, of which the last ones may be empty.
template <bool HAS_CHANNELS>
__global__ void
__launch_bounds__(PAIR_THREADS)
	neighbours_kernel(WindowTable table, NeighbourScan *scans, uint32_t count, uint32_t parts,
                      uint32_t part_windows, float *wide_bands)
{
	const BandRow band = own_band(window_band(&table), wide_bands);

	// The first parts of all scans come first, so that the later ones start with better limits.
	for (uint32_t piece = blockIdx.x; piece < count * parts; piece += gridDim.x)
	{
		NeighbourScan &scan = scans[piece % count];
		const LensedWindow own = lensed(table, scan.window);
		const uint32_t first = scan.from + piece / count * part_windows;
		const uint32_t end = min_u32(first + part_windows, scan.to);

		for (uint32_t window = first + threadIdx.x; window < end; window += PAIR_THREADS)
		{
			const LensedWindow other = lensed(table, window);
			const float limit = other.lens.offset == INFINITY
			                        ? NO_LIMIT
			                        : limit_against(&table, nearest_read(&scan.nearest), window);
			const float sum =
				bounded_sum<HAS_CHANNELS>(table, window_band(&table), own, other, limit, band);

			if (sum <= limit)
				nearest_offer(&scan.nearest, nearest_of(rounded_cost(&table, sum), window));
		}
	}
}

#endif
