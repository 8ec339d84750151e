// The sieve of the group bound (engine/search/group_bound.h). A block of threads summarizes a tile
// in shared memory. Every group gets the first terms, and those that are left get more in rounds.
#ifndef GPUSDTW_GROUP_SIEVE_KERNELS_H
#define GPUSDTW_GROUP_SIEVE_KERNELS_H

#include "search/group_lanes.h"

constexpr uint32_t THREAD_GROUPS = TILE_BLOCKS / SIEVE_THREADS;
constexpr uint32_t FIRST_PACKS = 2;
constexpr uint32_t ROUND_GROWTH = 3;
constexpr uint32_t MOST_ROUNDS = 8;
constexpr uint32_t COMBED_COLUMNS = 8 * SIEVE_THREADS; // for each block of threads

using OwnGroups = Groupwise<THREAD_GROUPS>;

// Lays out the rough means. A row's last block counts as changing, since no sample follows it.
__global__ void
__launch_bounds__(SIEVE_THREADS) comb_kernel(WindowScan scan, float *combs)
{
	const uint32_t size = scan.factor * scan.comb_length;
	const uint32_t first = blockIdx.x * COMBED_COLUMNS;
	const double per_sample = 1.0 / scan.factor;
	uint32_t row = row_of_column(&scan.rows, first);

	for (uint32_t column = first + threadIdx.x; column < min_u32(first + COMBED_COLUMNS, size);
	     column += SIEVE_THREADS)
	{
		row = next_row_of_column(&scan.rows, row, column);

		const Excerpt block = excerpt_of_row(&scan.rows, row, column, scan.factor);
		const bool is_last =
			excerpt_of_row(&scan.rows, row, column, scan.factor + 1).samples == nullptr;
		float *mean =
			combs + size_t{column % scan.factor} * scan.comb_length + column / scan.factor;

		for (size_t channel = 0; channel < scan.options.channels; channel++)
		{
			float value = INFINITY;

			if (block.samples != nullptr)
			{
				const float *samples = block.samples + channel * block.stride;
				const float next = is_last ? NAN : samples[scan.factor];
				bool is_flat = true;
				double sum = 0;

				UNROLL_SOME_ON_GPU
				for (uint32_t at = 0; at < scan.factor; at++)
				{
					sum += samples[at];
					is_flat &= samples[at] == next;
				}
				value = rough_mean(sum, per_sample, is_flat);
			}
			mean[channel * size] = value;
		}
	}
}

struct alignas(16) TileSite
{
	GroupRange range;
	Excerpt first;  // its first value, unless that is in no row
	bool is_in_row; // if so, all its blocks follow that
	bool has_one_limit;
	float limit;
};

// What every thread of a tile would otherwise work out for itself.
__global__ void
__launch_bounds__(SIEVE_THREADS)
	locate_tiles_kernel(WindowScan scan, WindowPass pass, uint32_t count, TileSite *sites)
{
	const uint32_t tile = blockIdx.x * SIEVE_THREADS + threadIdx.x;

	if (tile >= count)
		return;

	const GroupRange range = pass_tile(&scan, &pass, tile);
	const uint32_t row = row_of_column(&scan.combs, range.place);
	const uint32_t last = range.place + (range.count - 1) * scan.groups.size;

	sites[tile] = {
		range, excerpt_of_row(&scan.combs, row, range.place, 1),
		excerpt_of_row(&scan.combs, row, range.place, TILE_BLOCKS * scan.groups.size).samples !=
			nullptr,
		scan.row_limits == nullptr || row_of_group(&scan, range.place) == row_of_group(&scan, last),
		limit_of_group(&scan, range.place)};
}

struct BlockSums
{
	float values = 0;
	float squares = 0;
	float low = INFINITY;
	float high = -INFINITY;

	INLINE void add(float value, float pivot)
	{
		values += value - pivot;
		squares = fmaf(value - pivot, value - pivot, squares);
		low = fminf(low, value);
		high = fmaxf(high, value);
	}
};

// For a block that has a gap, overflows or is not in one row.
OUT_OF_LINE BlockSums
sum_awkward_block(RowTable combs, uint32_t channel, uint32_t place, uint32_t size, float pivot)
{
	uint32_t row = row_of_column(&combs, place);
	bool is_whole = true;
	BlockSums sums;

	for (uint32_t at = place; at < place + size; at++)
	{
		row = next_row_of_column(&combs, row, at);

		const Excerpt one = excerpt_of_row(&combs, row, at, 1);
		const float value =
			one.samples != nullptr ? one.samples[size_t{channel} * one.stride] : NAN;

		is_whole &= is_sample(value);
		if (is_sample(value))
			sums.add(value, pivot);
	}
	sums.values = !is_whole ? NAN : sums.squares < INFINITY ? sums.values : 0;
	return sums;
}

// The loads of all the thread's blocks are in flight together.
template <uint32_t COUNT>
INLINE void
sum_blocks(const float *const (&blocks)[THREAD_GROUPS], uint32_t size, float pivot,
           BlockSums (&sums)[THREAD_GROUPS])
{
	for (uint32_t first = 0; first < size; first += COUNT)
	{
		Piece<COUNT> pieces[THREAD_GROUPS] = {};

		UNROLL
		for (uint32_t own = 0; own < THREAD_GROUPS; own++)
			if (blocks[own] != nullptr)
				pieces[own] = *reinterpret_cast<const Piece<COUNT> *>(blocks[own] + first);
		UNROLL
		for (uint32_t own = 0; own < THREAD_GROUPS; own++)
		{
			UNROLL
			for (float value : pieces[own].at)
				sums[own].add(value, pivot);
		}
	}
}

// All the block's threads call this, and then see the whole summary. Returns its pivot.
INLINE float
summarize_tile(const WindowScan &scan, uint32_t channel, const TileSite &site, float *summary)
{
	const uint32_t size = scan.groups.size;
	const uint32_t place = site.range.place;
	const auto in_channel = [&](Excerpt excerpt)
	{
		return excerpt.samples != nullptr ? excerpt.samples + size_t{channel} * excerpt.stride
		                                  : nullptr;
	};
	const float *first = in_channel(site.first);
	const float first_value = first != nullptr ? *first : 0;
	const float pivot = is_sample(first_value) ? first_value : 0;
	const float *blocks[THREAD_GROUPS];
	BlockSums sums[THREAD_GROUPS];
	uintptr_t addresses = 0;

	UNROLL
	for (uint32_t own = 0; own < THREAD_GROUPS; own++)
		blocks[own] =
			site.is_in_row ? first + size_t{own * SIEVE_THREADS + threadIdx.x} * size : nullptr;
	if (!site.is_in_row)
	{
		uint32_t row = row_of_column(&scan.combs, place + threadIdx.x * size);

		UNROLL
		for (uint32_t own = 0; own < THREAD_GROUPS; own++)
		{
			const uint32_t from = place + (own * SIEVE_THREADS + threadIdx.x) * size;

			row = next_row_of_column(&scan.combs, row, from);
			blocks[own] = in_channel(excerpt_of_row(&scan.combs, row, from, size));
		}
	}
	UNROLL
	for (const float *block : blocks)
		addresses |= reinterpret_cast<uintptr_t>(block);
	if (size >= 8 && Piece<8>::is_aligned(addresses))
		sum_blocks<8>(blocks, size, pivot, sums);
	else if (size >= 4 && Piece<4>::is_aligned(addresses))
		sum_blocks<4>(blocks, size, pivot, sums);
	else if (Piece<2>::is_aligned(addresses))
		sum_blocks<2>(blocks, size, pivot, sums);
	else
		sum_blocks<1>(blocks, size, pivot, sums);

	UNROLL
	for (uint32_t own = 0; own < THREAD_GROUPS; own++)
	{
		const uint32_t block = own * SIEVE_THREADS + threadIdx.x;

		if (blocks[own] == nullptr || !(sums[own].squares < INFINITY))
			sums[own] = sum_awkward_block(scan.combs, channel, place + block * size, size, pivot);
		summary[SUMMARY_MEANS + block] = sums[own].values * scan.groups.per_value;
		summary[SUMMARY_POWERS + block] = sums[own].squares * scan.groups.per_value;
		summary[SUMMARY_LOWS + block] = sums[own].low;
		summary[SUMMARY_HIGHS + block] = sums[own].high;
	}
	__syncthreads();
	OwnGroups::combine_blocks(&scan.groups, summary + threadIdx.x, pivot);
	__syncthreads();
	return pivot;
}

struct SievedTile
{
	alignas(16) float summary[SUMMARY_SIZE];
	float excess[TILE_BLOCKS]; // of each group's bound over its limit

	// The groups that are left for a round, in alternate lists.
	uint16_t lists[2][TILE_BLOCKS];
	uint32_t counts[MOST_ROUNDS];
	uint32_t first_sieved;

	// These take the place of the arrays that the terms do not read.
	INLINE Piece<4> &lens(uint32_t group)
	{
		return reinterpret_cast<Piece<4> *>(summary + SUMMARY_POWERS)[group];
	}

	INLINE void keep(uint32_t round, uint32_t group)
	{
		lists[round % 2][atomicAdd(&counts[round], 1)] = group;
	}
};

// The first packs go in the kernel's arguments, which a GPU reads without using its cache.
struct EarlyPacks
{
	static constexpr uint32_t COUNT = 40;

	TermPack at[COUNT];
};

template <Metric METRIC, class Groups>
INLINE typename Groups::Floats
add_pack(const WindowScan &scan, const EarlyPacks &early, uint32_t channel, uint32_t number,
         const float *summary, const typename Groups::GroupLens &lens,
         typename Groups::Floats excess)
{
	const uint32_t index = number * scan.options.channels + channel;
	TermPack pack;

	if (index < EarlyPacks::COUNT)
		pack = early.at[index];
	else
		pack = scan.groups.packs[index];
	return Groups::add_terms(METRIC, &pack, summary, lens, excess);
}

// Takes the groups that are left through the other packs. Returns the round after the last.
template <Metric METRIC>
INLINE uint32_t
sieve_in_rounds(const WindowScan &scan, const EarlyPacks &early, uint32_t channel, SievedTile &tile)
{
	uint32_t round = 0;

	for (uint32_t first = FIRST_PACKS; first < scan.groups.pack_count && tile.counts[round] > 0;
	     first *= ROUND_GROWTH, round++)
	{
		const uint32_t end = min_u32(first * ROUND_GROWTH, scan.groups.pack_count);

		for (uint32_t at = threadIdx.x; at < tile.counts[round]; at += SIEVE_THREADS)
		{
			const uint32_t group = tile.lists[round % 2][at];
			const Piece<4> parts = tile.lens(group);
			const OneGroup::GroupLens lens = {
				{{{parts.at[0]}}}, {{{parts.at[1]}}}, {{{parts.at[2]}}}, {{{parts.at[3]}}}};
			OneGroup::Floats excess = OneGroup::splat(tile.excess[group]);

			for (uint32_t pack = first; pack < end; pack++)
				excess = add_pack<METRIC, OneGroup>(scan, early, channel, pack,
				                                    tile.summary + group, lens, excess);
			if ((tile.excess[group] = excess.at[0]) <= 0)
				tile.keep(round + 1, group);
		}
		__syncthreads();
	}
	return round;
}

INLINE void
score_flat_group(const WindowScan &scan, uint32_t place, BlockMinima minima)
{
	const uint32_t start = column_of_place(&scan, place);

	if (!is_flat_cost_wanted(&scan, place))
		return;
	for (uint32_t at = 0; at < scan.groups.size; at = next_flat_window(&scan, at))
		if (uint32_t block = end_block(&scan, start + at * scan.factor);
		    minima.costs[block] > scan.groups.flat_cost)
			minima.lower(block, scan.groups.flat_cost);
}

// Lists the places of the groups that may be within their limits. Flat groups are scored instead.
template <Metric METRIC>
__global__ void
LAUNCH_BOUNDS(SIEVE_THREADS, 4)
	sieve_groups_kernel(WindowScan scan, const EarlyPacks early, const TileSite *sites,
                        BlockMinima minima, uint32_t *sieved)
{
	__shared__ SievedTile tile;
	const TileSite site = sites[blockIdx.x];
	const GroupRange range = site.range;
	const float *summary = tile.summary + threadIdx.x;
	const auto place_of = [&](uint32_t group) { return range.place + group * scan.groups.size; };
	OwnGroups::Ints is_flat;
	uint32_t round = 0;

	UNROLL
	for (uint32_t own = 0; own < THREAD_GROUPS; own++)
	{
		const uint32_t group = own * SIEVE_THREADS + threadIdx.x;

		is_flat.at[own] = group < range.count;
		tile.excess[group] = group < range.count ? -site.limit : INFINITY;
	}
	if (!site.has_one_limit)
	{
		NO_UNROLL
		for (uint32_t group = threadIdx.x; group < range.count; group += SIEVE_THREADS)
			tile.excess[group] = -limit_of_group(&scan, place_of(group));
	}
	for (uint32_t channel = 0; channel < scan.options.channels; channel++)
	{
		const float pivot = summarize_tile(scan, channel, site, tile.summary);
		const OwnGroups::PowerSums core = OwnGroups::measure_core(&scan.groups, summary);
		const OwnGroups::EdgeRange edges = OwnGroups::measure_edges(&scan.groups, summary);
		const OwnGroups::GroupMoments moments =
			OwnGroups::moments_of_blocks(&scan, core, edges, pivot);
		const OwnGroups::Floats none = OwnGroups::splat(INFINITY);
		OwnGroups::Floats excess = OwnGroups::choose(
			core.values < none, OwnGroups::load_lanes(tile.excess + threadIdx.x), none);

		is_flat = OwnGroups::keep_flat_groups(&scan, summary, edges, moments, is_flat);
		if (channel + 1 == scan.options.channels)
			excess = OwnGroups::choose(is_flat, none, excess);

		const OwnGroups::GroupLens lens = OwnGroups::focus_lens(&scan, moments);

		UNROLL
		for (uint32_t pack = 0; pack < FIRST_PACKS; pack++)
			excess = add_pack<METRIC, OwnGroups>(scan, early, channel, pack, summary, lens, excess);
		if (threadIdx.x < MOST_ROUNDS)
			tile.counts[threadIdx.x] = 0;
		__syncthreads();

		OwnGroups::store_lanes(tile.excess + threadIdx.x, excess);
		UNROLL
		for (uint32_t own = 0; own < THREAD_GROUPS; own++)
			if (excess.at[own] <= 0)
			{
				tile.lens(own * SIEVE_THREADS +
				          threadIdx.x) = {{lens.mean.at[own], lens.mean_reach.at[own],
				                           lens.gain.at[own], lens.gain_reach.at[own]}};
				tile.keep(0, own * SIEVE_THREADS + threadIdx.x);
			}
		__syncthreads();
		round = sieve_in_rounds<METRIC>(scan, early, channel, tile);
	}

	UNROLL
	for (uint32_t own = 0; own < THREAD_GROUPS; own++)
		if (is_flat.at[own])
			score_flat_group(scan, place_of(own * SIEVE_THREADS + threadIdx.x), minima);
	if (tile.counts[round] == 0)
		return;
	if (threadIdx.x == 0)
		tile.first_sieved = atomicAdd(&minima.counts->sieved, tile.counts[round]);
	__syncthreads();
	for (uint32_t at = threadIdx.x; at < tile.counts[round]; at += SIEVE_THREADS)
		sieved[tile.first_sieved + at] = place_of(tile.lists[round % 2][at]);
}

// For groups with no core.
__global__ void
__launch_bounds__(SIEVE_THREADS)
	list_groups_kernel(WindowScan scan, const TileSite *sites, BlockMinima minima, uint32_t *sieved)
{
	const GroupRange range = sites[blockIdx.x].range;

	for (uint32_t group = threadIdx.x; group < range.count; group += SIEVE_THREADS)
		sieved[atomicAdd(&minima.counts->sieved, 1)] = range.place + group * scan.groups.size;
}

// A cost's last bits give way to its group's place among the seed's.
__global__ void
__launch_bounds__(SIEVE_THREADS)
	scout_groups_kernel(WindowScan scan, const TileSite *sites, Sighting *seeds)
{
	__shared__ float summary[SUMMARY_SIZE];
	__shared__ uint32_t best[TILE_BLOCKS / SEED_GROUPS];
	const TileSite site = sites[blockIdx.x];
	const GroupRange range = site.range;
	const uint32_t seed_count = scan.groups.in_tile / SEED_GROUPS;
	OwnGroups::Floats costs = OwnGroups::splat(0);

	if (threadIdx.x < seed_count)
		best[threadIdx.x] = __float_as_int(INFINITY);
	for (uint32_t channel = 0; channel < scan.options.channels; channel++)
	{
		summarize_tile(scan, channel, site, summary);
		costs = OwnGroups::add_sketch_cost(&scan, channel, summary + threadIdx.x, costs);
		__syncthreads();
	}
	UNROLL
	for (uint32_t own = 0; own < THREAD_GROUPS; own++)
		if (uint32_t group = own * SIEVE_THREADS + threadIdx.x;
		    group < range.count && costs.at[own] < INFINITY)
			atomicMin(&best[group / SEED_GROUPS],
			          __float_as_int(costs.at[own]) / SEED_GROUPS * SEED_GROUPS +
			              group % SEED_GROUPS);
	__syncthreads();
	if (threadIdx.x < seed_count)
		seeds[blockIdx.x * seed_count + threadIdx.x] = {
			__int_as_float(best[threadIdx.x]),
			range.place +
				(threadIdx.x * SEED_GROUPS + best[threadIdx.x] % SEED_GROUPS) * scan.groups.size};
}

#endif
