// Euclidean costs between windows of several channels. engine/profile/diagonal.h has the totals.
//
// The terms of many channels would not fit in shared memory, nor their running sums in registers.
// So a block takes each channel through a leap in turn, and shares only that channel's terms. A
// thread keeps the leap's totals in registers. Loads limit its speed, so it follows a few adjacent
// diagonals, which have their rows and most of their columns in common.
#ifndef GPUSDTW_CHANNEL_KERNELS_H
#define GPUSDTW_CHANNEL_KERNELS_H

#include "profile/diagonal_kernels.h"

// A thread's leap. With an odd number of diagonals, adjacent threads read from different banks.
constexpr uint32_t TOTAL_DIAGONALS = 3;
constexpr uint32_t TOTAL_ROWS = 16;
constexpr uint32_t TOTAL_PAIRS = TOTAL_ROWS * TOTAL_DIAGONALS;

// A block's chunk. It is low, because a block can stop only between chunks.
constexpr uint32_t CHANNEL_DIAGONALS = SWEEP_THREADS * TOTAL_DIAGONALS;
constexpr uint32_t CHANNEL_ROWS = 64;

// The noise and the peak weight of a leap's first column serve for all its diagonals.
static_assert(TOTAL_ROWS + TOTAL_DIAGONALS - 1 <= MAX_LEAP_ROWS);
static_assert(TOTAL_PAIRS <= 64 && CHANNEL_ROWS % TOTAL_ROWS == 0);

// A block shares what it needs of a leap or a chunk in these places: first of the rows, and then of
// the columns. Each thread fills as many, so that no branch holds up a load.
constexpr uint32_t THREAD_PLACES = TOTAL_DIAGONALS + 1;
constexpr uint32_t BLOCK_PLACES = THREAD_PLACES * SWEEP_THREADS;

static_assert(2 * CHANNEL_ROWS + CHANNEL_DIAGONALS <= BLOCK_PLACES);

// The block's first pair in a leap or a chunk, and the rows of that.
struct Corner
{
	uint32_t row;
	uint32_t column;
	uint32_t rows;

	// Past the last window the weight is NaN, so no total there reaches a goal.
	INLINE uint32_t window_at(const WindowTable &table, uint32_t place) const
	{
		return min_u32(place < rows ? row + place : column + place - rows, table.count);
	}

	// Of the thread's first column.
	INLINE uint32_t own_place() const
	{
		return rows + threadIdx.x * TOTAL_DIAGONALS;
	}
};

// Calls visit(step, diagonal) for a thread's leap. It is unrolled, so each term is loaded once.
template <class Visit>
INLINE void
for_each_pair(Visit visit)
{
	UNROLL
	for (uint32_t pair = 0; pair < TOTAL_PAIRS; pair++)
		visit(pair / TOTAL_DIAGONALS, pair % TOTAL_DIAGONALS);
}

// Of the pairs of one leap.
struct Totals
{
	double likenesses[TOTAL_ROWS][TOTAL_DIAGONALS];
	double errors[TOTAL_DIAGONALS];
};

// Copied whole, it takes one load.
struct alignas(16) StoredSum : RunningSum
{
};

// A thread's running sums. Those of a block's threads are interleaved.
struct ChannelSums
{
	StoredSum *sums;
	bool are_started;

	INLINE StoredSum &of(uint32_t channel, uint32_t diagonal) const
	{
		return sums[size_t{channel} * CHANNEL_DIAGONALS + size_t{diagonal} * SWEEP_THREADS];
	}
};

template <bool IS_NORMALIZED>
INLINE void
start_channels(const WindowTable &table, uint32_t row, uint32_t column, ChannelSums &own)
{
	for (uint32_t channel = 0; channel < table.channels; channel++)
	{
		RunningSum running[TOTAL_DIAGONALS];

		start_diagonals<IS_NORMALIZED>(table, window_in_channel(&table, row, channel),
		                               window_in_channel(&table, column, channel), running);
		UNROLL
		for (uint32_t at = 0; at < TOTAL_DIAGONALS; at++)
			own.of(channel, at) = {running[at]};
	}
	own.are_started = true;
}

// Of one channel. A change is that of the step to the next window.
struct LeapTerms
{
	Change changes[BLOCK_PLACES];
	double weights[BLOCK_PLACES];

	// For all the threads of a block. The loads come first, so that it waits for memory only once.
	INLINE void load(const WindowTable &table, uint32_t channel, Corner leap)
	{
		Change new_changes[THREAD_PLACES];
		double new_weights[THREAD_PLACES];

		UNROLL
		for (uint32_t turn = 0; turn < THREAD_PLACES; turn++)
		{
			const size_t window = window_in_channel(
				&table, leap.window_at(table, turn * SWEEP_THREADS + threadIdx.x), channel);

			new_changes[turn] = {table.rises[window + 1], table.swings[window + 1]};
			new_weights[turn] = table.weights[window];
		}
		__syncthreads();
		UNROLL
		for (uint32_t turn = 0; turn < THREAD_PLACES; turn++)
		{
			changes[turn * SWEEP_THREADS + threadIdx.x] = new_changes[turn];
			weights[turn * SWEEP_THREADS + threadIdx.x] = new_weights[turn];
		}
		__syncthreads();
	}
};

// Adds one channel of a leap, and leaves its sums at the next. All the block's threads take part.
template <bool IS_NORMALIZED>
INLINE void
add_channel(const WindowTable &table, uint32_t channel, Corner leap, const ChannelSums &own,
            Totals &totals)
{
	__shared__ LeapTerms terms;
	const uint32_t row = window_in_channel(&table, leap.row, channel);
	const uint32_t column =
		window_in_channel(&table, leap.window_at(table, leap.own_place()), channel);
	const double leap_error = TOTAL_ROWS * table.noises[row] * table.noises[column];
	const double peak_weight = table.peak_weights[row] * table.peak_weights[column];
	RunningSum running[TOTAL_DIAGONALS];

	UNROLL
	for (uint32_t at = 0; at < TOTAL_DIAGONALS; at++)
		running[at] = StoredSum{own.of(channel, at)};
	terms.load(table, channel, leap);
	for_each_pair(
		[&](uint32_t step, uint32_t at)
		{
			const uint32_t place = leap.own_place() + step + at;
			double &total = totals.likenesses[step][at];

			total = fma(running[at].likeness * terms.weights[step], terms.weights[place], total);
			running[at] =
				take_step<IS_NORMALIZED>(running[at], terms.changes[step], terms.changes[place]);
		});

	UNROLL
	for (uint32_t at = 0; at < TOTAL_DIAGONALS; at++)
	{
		running[at].error += leap_error;
		totals.errors[at] = fma(running[at].error, peak_weight, totals.errors[at]);
		own.of(channel, at) = {running[at]};
	}
}

// `reaching` has a bit for each pair of the leap. Returns the direct terms that it added up.
INLINE uint32_t
meet_reaching(const WindowTable &table, uint32_t row, uint32_t column, uint32_t end_row,
              const Totals &totals, uint64_t reaching)
{
	// An index that the compiler does not know puts an array in memory, so this is a copy.
	RunningSum kept[TOTAL_PAIRS];
	uint32_t direct_terms = 0;

	for_each_pair(
		[&](uint32_t step, uint32_t at) {
			kept[step * TOTAL_DIAGONALS + at] = {totals.likenesses[step][at], totals.errors[at]};
		});
	for (; reaching != 0; reaching &= reaching - 1)
	{
		const uint32_t pair = lowest_bit(reaching);
		const uint32_t step = pair / TOTAL_DIAGONALS;

		if (row + step < end_row &&
		    meet_windows(&table, true, row + step, column + step + pair % TOTAL_DIAGONALS,
		                 &kept[pair]))
			direct_terms += table.length * table.channels;
	}
	return direct_terms;
}

// The rows from `first` on, within one chunk. Returns the direct terms that it added up.
template <bool IS_NORMALIZED>
INLINE uint32_t
sweep_channel_chunk(const WindowTable &table, const Swath &swath, uint32_t first, ChannelSums &own)
{
	__shared__ double biases[BLOCK_PLACES];
	__shared__ double goals[BLOCK_PLACES];
	const Corner chunk = {first, first + swath.first_diagonal, CHANNEL_ROWS};
	uint32_t direct_terms = 0;

	for (uint32_t place = threadIdx.x; place < BLOCK_PLACES; place += SWEEP_THREADS)
	{
		const uint32_t window = chunk.window_at(table, place);

		biases[place] = table.biases[window];
		goals[place] =
			goal_for(&table, window, place < CHANNEL_ROWS ? chunk.column + place : first);
	}
	__syncthreads();

	NO_UNROLL
	for (uint32_t leap = 0; leap < min_u32(CHANNEL_ROWS, swath.end_row - first); leap += TOTAL_ROWS)
	{
		const uint32_t row = first + leap;
		const uint32_t place = chunk.own_place() + leap;
		const uint32_t column = chunk.window_at(table, place);
		Totals totals = {};
		uint64_t reaching = 0;

		if (!own.are_started)
			start_channels<IS_NORMALIZED>(table, row, column, own);
		for_each_pair(
			[&](uint32_t step, uint32_t at)
			{ totals.likenesses[step][at] = biases[leap + step] + biases[place + step + at]; });

		NO_UNROLL
		for (uint32_t channel = 0; channel < table.channels; channel++)
			add_channel<IS_NORMALIZED>(table, channel, {row, chunk.column + leap, TOTAL_ROWS}, own,
			                           totals);

		for_each_pair(
			[&](uint32_t step, uint32_t at)
			{
				const double most = totals.likenesses[step][at] + totals.errors[at];
				const double column_goal = goals[place + step + at];

				if (most >= goals[leap + step] || most >= column_goal)
					reaching |= uint64_t{1} << (step * TOTAL_DIAGONALS + at);
			});
		if (reaching != 0)
		{
			const uint32_t terms =
				meet_reaching(table, row, column, swath.end_row, totals, reaching);

			direct_terms += terms;
			own.are_started = terms == 0;
		}
	}
	return direct_terms;
}

// As sweep_kernel, but a block takes several pieces, so that `sums` need have room for only a few.
template <bool IS_NORMALIZED>
__global__ void
__launch_bounds__(SWEEP_THREADS)
	channel_sweep_kernel(WindowTable table, Swath whole, uint32_t pieces, uint32_t block_rows,
                         StoredSum *sums, uint32_t *end_row)
{
	sums += size_t{blockIdx.x} * table.channels * CHANNEL_DIAGONALS + threadIdx.x;
	for (uint32_t piece = blockIdx.x; piece < pieces; piece += gridDim.x)
	{
		const Swath swath = block_swath(&table, whole, piece, block_rows, CHANNEL_DIAGONALS);
		ChannelSums own = {sums, false};
		uint32_t direct_terms = 0;

		if (!has_rows_to_sweep(swath, end_row))
			continue;
		for (uint32_t first = swath.first_row;
		     first < swath.end_row && !stops_early(direct_terms, first, end_row);
		     first += CHANNEL_ROWS)
			direct_terms += sweep_channel_chunk<IS_NORMALIZED>(table, swath, first, own);
	}
}

#endif
