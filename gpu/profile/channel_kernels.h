// Euclidean costs between windows of several channels. engine/profile/diagonal.h has the totals.
//
// The terms of many channels would not fit in shared memory, nor their running sums in registers.
// So a thread follows one diagonal, takes each channel through a leap in turn, and keeps only the
// leap's totals in registers. A block shares the goals of a chunk of rows, and of their columns.
#ifndef GPUSDTW_CHANNEL_KERNELS_H
#define GPUSDTW_CHANNEL_KERNELS_H

#include "profile/diagonal_kernels.h"

constexpr uint32_t TOTAL_ROWS = 16;

static_assert(TOTAL_ROWS <= MAX_LEAP_ROWS && CHUNK_WINDOWS % TOTAL_ROWS == 0);
static_assert(CHUNK_WINDOWS == SWEEP_THREADS);

// Of the pairs of one leap.
struct Totals
{
	double likenesses[TOTAL_ROWS];
	double error;

	// It uses no index that is unknown to the compiler, so that they can stay in registers.
	INLINE RunningSum at(uint32_t wanted) const
	{
		RunningSum total = {0, error};

		UNROLL
		for (uint32_t step = 0; step < TOTAL_ROWS; step++)
			total.likeness = step == wanted ? likenesses[step] : total.likeness;
		return total;
	}
};

template <bool IS_NORMALIZED>
INLINE RunningSum
start_diagonal(const WindowTable &table, uint32_t row, uint32_t column)
{
	const double mean = table.means[row];
	const double other_mean = table.means[column];
	double sum = 0;

	for (uint32_t at = 0; at < table.length; at++)
	{
		const double value = table.values[row + at] - mean;
		const double other = table.values[column + at] - (IS_NORMALIZED ? other_mean : value);

		sum = fma(IS_NORMALIZED ? value : other, other, sum);
	}
	return start_running(&table, row, column, sum);
}

// Adds one channel of the leap that starts with this pair. Returns its sum for the next leap.
template <bool IS_NORMALIZED>
INLINE RunningSum
add_channel(const WindowTable &table, size_t row, size_t column, RunningSum running, Totals &totals)
{
	UNROLL
	for (uint32_t step = 0; step < TOTAL_ROWS; step++)
	{
		totals.likenesses[step] = fma(running.likeness * table.weights[row + step],
		                              table.weights[column + step], totals.likenesses[step]);
		running = take_step<IS_NORMALIZED>(
			running, Change{table.rises[row + step + 1], table.swings[row + step + 1]},
			Change{table.rises[column + step + 1], table.swings[column + step + 1]});
	}
	running.error = fma(TOTAL_ROWS * table.noises[row], table.noises[column], running.error);
	totals.error =
		fma(running.error * table.peak_weights[row], table.peak_weights[column], totals.error);
	return running;
}

// A thread's running sums. Those of a block's threads are interleaved.
struct ChannelSums
{
	RunningSum *sums;
	bool are_started;
};

template <bool IS_NORMALIZED>
INLINE Totals
total_leap(const WindowTable &table, uint32_t row, uint32_t column, ChannelSums &own)
{
	Totals totals = {};

	UNROLL
	for (uint32_t step = 0; step < TOTAL_ROWS; step++)
		totals.likenesses[step] = table.biases[row + step] + table.biases[column + step];

	NO_UNROLL
	for (uint32_t channel = 0; channel < table.channels; channel++)
	{
		const uint32_t first = window_in_channel(&table, 0, channel);
		RunningSum &running = own.sums[size_t{channel} * SWEEP_THREADS];

		if (!own.are_started)
			running = start_diagonal<IS_NORMALIZED>(table, first + row, first + column);
		running = add_channel<IS_NORMALIZED>(table, first + row, first + column, running, totals);
	}
	own.are_started = true;
	return totals;
}

// The rows from `first` on, within one chunk. Returns the direct terms that it added up.
template <bool IS_NORMALIZED>
INLINE uint32_t
sweep_channel_chunk(const WindowTable &table, const Swath &swath, uint32_t first, ChannelSums &own)
{
	__shared__ double row_goals[CHUNK_WINDOWS];
	__shared__ double column_goals[CHUNK_WINDOWS + SWEEP_THREADS];
	const uint32_t first_column = first + swath.first_diagonal;
	const uint32_t column = first_column + threadIdx.x;
	const uint32_t rows = min_u32(min_u32(CHUNK_WINDOWS, swath.end_row - first),
	                              table.count - min_u32(column, table.count));
	uint32_t direct_terms = 0;

	row_goals[threadIdx.x] = goal_for(&table, min_u32(first + threadIdx.x, table.count), column);
	for (uint32_t at = threadIdx.x; at < CHUNK_WINDOWS + SWEEP_THREADS; at += SWEEP_THREADS)
		column_goals[at] = goal_for(&table, min_u32(first_column + at, table.count), first);
	__syncthreads();

	NO_UNROLL
	for (uint32_t leap = 0; leap < rows; leap += TOTAL_ROWS)
	{
		const Totals totals = total_leap<IS_NORMALIZED>(table, first + leap, column + leap, own);
		uint32_t reaching = 0;

		UNROLL
		for (uint32_t step = 0; step < TOTAL_ROWS; step++)
			if (leap + step < rows &&
			    totals.likenesses[step] + totals.error >=
			        fmin(row_goals[leap + step], column_goals[leap + step + threadIdx.x]))
				reaching |= 1 << step;
		for (; reaching != 0; reaching &= reaching - 1)
		{
			const uint32_t step = lowest_bit(reaching);
			RunningSum total = totals.at(step);

			if (meet_windows(&table, true, first + leap + step, column + leap + step, &total))
			{
				direct_terms += table.length * table.channels;
				own.are_started = false;
			}
		}
	}
	return direct_terms;
}

// As sweep_kernel, but a block takes several pieces, so that `sums` need have room for only a few.
template <bool IS_NORMALIZED>
__global__ void
__launch_bounds__(SWEEP_THREADS)
	channel_sweep_kernel(WindowTable table, Swath whole, uint32_t pieces, uint32_t block_rows,
                         RunningSum *sums, uint32_t *end_row)
{
	sums += size_t{blockIdx.x} * table.channels * SWEEP_THREADS + threadIdx.x;
	for (uint32_t piece = blockIdx.x; piece < pieces; piece += gridDim.x)
	{
		const Swath swath = block_swath(&table, whole, piece, block_rows, SWEEP_THREADS);
		ChannelSums own = {sums, false};
		uint32_t direct_terms = 0;

		if (!has_rows_to_sweep(swath, end_row))
			continue;
		for (uint32_t first = swath.first_row;
		     first < swath.end_row && !stops_early(direct_terms, first, end_row);
		     first += CHUNK_WINDOWS)
			direct_terms += sweep_channel_chunk<IS_NORMALIZED>(table, swath, first, own);
	}
}

#endif
