// The kernels of the epsilon join. Points a and b are a pair if
//
//     (a[0] - b[0])^2 + (a[1] - b[1])^2 + ... <= limit
//
// Matrix cores can first compute the same distance as |a|^2 + |b|^2 - 2 a.b, as in TED-Join (Gallet
// and Gowanlock 2022). That form rounds differently, so here it is only a filter: the norms are
// lowered by the largest possible error, and the direct sum decides every pair that passes.
//
// A tile has a point for each lane of a wave. Each wave takes tiles in turn, and keeps its place
// between launches.
#ifndef GPUSDTW_JOIN_KERNELS_H
#define GPUSDTW_JOIN_KERNELS_H

#include <math.h>

#include "engine/join/grid_index.h"
#include "vendors/matrix_cores.h"

// The right points of a step with the matrix filter. A direct step has one pack.
constexpr uint32_t FILTERED_POINTS = 2 * PACK_POINTS;

// With this many dimensions the filter is the faster.
constexpr uint32_t MATRIX_DIMENSIONS = 6;

// Some milliseconds of work for a wave, in packs times dimensions.
constexpr uint32_t LAUNCH_WORK = 1 << 14;

// Sorted points. Those after the last are NaN, as far as any tile or step reaches.
struct PackedPoints
{
	double *coordinates;
	double *norms; // squared, and lowered by all that rounding can take from the filter's sum

	INLINE double *of(uint32_t point, uint32_t dimensions) const
	{
		return coordinates + size_t{point - point % PACK_POINTS} * dimensions + point % PACK_POINTS;
	}
};

struct JoinStatus
{
	uint32_t next_tile;
	uint32_t pair_count;
	uint32_t busy_waves;
};

struct JoinWork
{
	JoinShape shape;
	GridIndex index;
	PackedPoints left;
	PackedPoints right;
	TileCursor *cursors; // for each wave
	uint32_t *counts;    // for each thread
	JoinStatus *status;
	PointPair *pairs;
	uint32_t enough_pairs; // past this many, each wave has room for one more step
};

// Twice what the roundings of a sum of products can come to, as a share of its terms.
INLINE double
rounding_share(uint32_t dimensions)
{
	return (dimensions + 8) * 0x1p-51;
}

// A norm that could overflow becomes NaN, which the filter lets through.
__global__ void
pack_kernel(const double *points, SortedPoints sorted, uint32_t dimensions, PackedPoints packed)
{
	uint32_t at = blockIdx.x * blockDim.x + threadIdx.x;
	const double *point = points + size_t{at < sorted.count ? sorted.order[at] : 0} * dimensions;
	double *lane = packed.of(at, dimensions);
	double norm = 0;

	for (size_t dimension = 0; dimension < dimensions; dimension++)
	{
		double coordinate = at < sorted.count ? point[dimension] : NAN;

		lane[dimension * PACK_POINTS] = coordinate;
		norm += coordinate * coordinate;
	}
	packed.norms[at] = norm < 1e300 ? norm * (1 - rounding_share(dimensions)) : NAN;
}

// A bit for each of the COUNT right points from `first` on that is within the limit of this lane's.
template <uint32_t COUNT>
INLINE uint32_t
direct_hits(const JoinWork &work, uint32_t left, uint32_t first)
{
	struct alignas(COUNT == 1 ? 8 : 16) Coordinates
	{
		double at[COUNT];
	};
	constexpr uint32_t DIMENSIONS_PER_CHECK = 8;
	const uint32_t dimensions = work.shape.dimensions;
	const double *own = work.left.of(left, dimensions);
	const double *others = work.right.of(first, dimensions);
	double sums[COUNT] = {};
	uint32_t hits = 1;

	for (size_t dimension = 0; dimension < dimensions && hits != 0;)
	{
		for (size_t end = min_u32(dimension + DIMENSIONS_PER_CHECK, dimensions); dimension < end;
		     dimension++)
		{
			const double coordinate = own[dimension * PACK_POINTS];
			const auto other =
				*reinterpret_cast<const Coordinates *>(others + dimension * PACK_POINTS);

			UNROLL
			for (uint32_t at = 0; at < COUNT; at++)
				sums[at] += (coordinate - other.at[at]) * (coordinate - other.at[at]);
		}
		hits = 0;
		UNROLL
		for (uint32_t at = 0; at < COUNT; at++)
			hits |= static_cast<uint32_t>(sums[at] <= work.shape.limit) << at;
	}
	return hits;
}

// A bit for each of FILTERED_POINTS right points that might be within the limit of any in the tile.
// The squared distance is the sum of the norms less twice the dot product.
INLINE uint32_t
matrix_survivors(const JoinWork &work, uint32_t first_left, uint32_t first_right)
{
	constexpr uint32_t ROWS = WAVE_LANES / FRAGMENT_POINTS;
	constexpr uint32_t COLUMNS = FILTERED_POINTS / FRAGMENT_POINTS;
	const FragmentLane lane = {threadIdx.x};
	const uint32_t dimensions = work.shape.dimensions;
	const double limit = work.shape.limit * (1 + rounding_share(dimensions)) + 1e-300;
	Products sums[ROWS][COLUMNS] = {};
	uint32_t survivors = 0;

	for (uint32_t first = 0; first < dimensions; first += FRAGMENT_DIMENSIONS)
	{
		auto fragment = [&](PackedPoints side, uint32_t point)
		{
			size_t dimension = first + lane.dimension();

			return dimension < dimensions
			           ? side.of(point, dimensions)[dimension * PACK_POINTS + lane.point()]
			           : 0;
		};
		double rows[ROWS];

		UNROLL
		for (uint32_t row = 0; row < ROWS; row++)
			rows[row] = fragment(work.left, first_left + row * FRAGMENT_POINTS);
		UNROLL
		for (uint32_t column = 0; column < COLUMNS; column++)
		{
			double columns = fragment(work.right, first_right + column * FRAGMENT_POINTS);

			UNROLL
			for (uint32_t row = 0; row < ROWS; row += 2)
				add_products(rows[row], rows[row + 1], columns, sums[row][column],
				             sums[row + 1][column]);
		}
	}

	UNROLL
	for (uint32_t at = 0; at < ROWS * COLUMNS * Products::COUNT; at++)
	{
		uint32_t product = at % Products::COUNT;
		uint32_t column = at / Products::COUNT % COLUMNS;
		uint32_t row = at / Products::COUNT / COLUMNS;
		uint32_t right = column * FRAGMENT_POINTS + lane.column(product);
		double norms = work.left.norms[first_left + row * FRAGMENT_POINTS + lane.row(product)] +
		               work.right.norms[first_right + right];

		survivors |=
			static_cast<uint32_t>(!(fma(-2.0, sums[row][column].at[product], norms) > limit))
			<< right;
	}
	for (uint32_t distance = 1; distance < WAVE_LANES; distance *= 2)
		survivors |= __shfl_xor(survivors, distance, WAVE_LANES);
	return survivors;
}

INLINE uint32_t
filtered_hits(const JoinWork &work, uint32_t left, uint32_t first)
{
	constexpr uint32_t FEW_SURVIVORS = 3;
	const uint32_t survivors = matrix_survivors(work, left - threadIdx.x, first);
	uint32_t hits = 0;

	NO_UNROLL
	for (uint32_t start = 0; start < FILTERED_POINTS; start += PACK_POINTS)
	{
		uint32_t in_pack = (survivors >> start) % (1 << PACK_POINTS);

		if (static_cast<uint32_t>(__popc(in_pack)) > FEW_SURVIVORS)
			hits |= direct_hits<PACK_POINTS>(work, left, first + start) << start;
		else
			for (; in_pack != 0; in_pack &= in_pack - 1)
			{
				uint32_t at = start + __ffs(in_pack) - 1;

				hits |= direct_hits<1>(work, left, first + at) << at;
			}
	}
	return hits;
}

// Returns the place for this lane's pairs, and notes whether the launch has found enough.
INLINE PointPair *
reserve_pairs(const JoinWork &work, uint32_t count, bool *has_enough)
{
	uint32_t before = 0;
	uint32_t total = count;
	uint32_t first = 0;

	for (uint32_t distance = 1; distance < WAVE_LANES; distance *= 2)
	{
		uint32_t other = __shfl_xor(total, distance, WAVE_LANES);

		before += threadIdx.x & distance ? other : 0;
		total += other;
	}
	if (threadIdx.x == 0)
		first = atomicAdd(&work.status->pair_count, total);
	first = __shfl(first, 0);
	*has_enough = first + total >= work.enough_pairs;
	return work.pairs + first + before;
}

// Returns whether the launch has found enough.
INLINE bool
emit_pairs(const JoinWork &work, uint32_t hits, uint32_t left, uint32_t first_right)
{
	bool has_enough = false;

	if (__any(hits != 0))
		for (PointPair *next = reserve_pairs(work, __popc(hits), &has_enough); hits != 0;
		     hits &= hits - 1)
			*next++ = {work.index.left.order[left],
			           work.index.right.order[first_right + __ffs(hits) - 1]};
	return has_enough;
}

INLINE bool
emit_count(const JoinWork &work, uint32_t count, uint32_t left)
{
	bool has_enough = false;
	PointPair *next = reserve_pairs(work, left < work.index.left.count, &has_enough);

	if (left < work.index.left.count)
		*next = {work.index.left.order[left], count};
	return has_enough;
}

INLINE TileCursor
next_tile(const JoinWork &work)
{
	constexpr uint32_t PACKS = WAVE_LANES / PACK_POINTS;
	uint32_t tile = threadIdx.x == 0 ? atomicAdd(&work.status->next_tile, 1) : 0;

	return cursor_at(&work.index, &work.shape, __shfl(tile, 0) * PACKS, PACKS);
}

// A block is one wave.
template <bool WANTS_FILTER>
__global__ void
__launch_bounds__(WAVE_LANES) join_kernel(JoinWork work)
{
	constexpr bool FILTERED = WANTS_FILTER && HAS_MATRIX_CORES;
	uint32_t &kept_count = work.counts[blockIdx.x * WAVE_LANES + threadIdx.x];
	uint32_t count = kept_count;
	TileCursor cursor = work.cursors[blockIdx.x];
	bool has_enough = false;

	for (uint32_t done = 0; done < LAUNCH_WORK && !has_enough;
	     done += work.shape.dimensions + WORK_PER_SEEK)
	{
		if (!cursor.is_active)
			cursor = next_tile(work);
		if (!cursor.is_active)
			break;

		const uint32_t left = cursor.first_pack * PACK_POINTS + threadIdx.x;

		cursor.is_active = cursor_seek(&work.index, &cursor);
		if (!cursor.is_active)
		{
			has_enough = work.shape.wants_counts && emit_count(work, count, left);
			count = 0;
			continue;
		}

		const uint32_t first = cursor.pack * PACK_POINTS;
		const uint32_t hits = FILTERED ? filtered_hits(work, left, first)
		                               : direct_hits<PACK_POINTS>(work, left, first);

		cursor.pack += FILTERED ? FILTERED_POINTS / PACK_POINTS : 1;
		if (work.shape.wants_counts)
			count += __popc(hits);
		else
			has_enough = emit_pairs(work, wanted_hits(&work.shape, hits, left, first), left, first);
	}
	kept_count = count;
	__syncthreads();
	if (threadIdx.x == 0)
	{
		work.cursors[blockIdx.x] = cursor;
		atomicAdd(&work.status->busy_waves, cursor.is_active);
	}
}

#endif
