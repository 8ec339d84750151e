// Euclidean costs between windows. engine/profile/diagonal.h has the recurrence.
//
// A thread follows a few adjacent diagonals down the rows of a swath. Each of them takes over the
// column that the next one had in the row before, so a step loads one row and one column for all of
// them. A block keeps the terms of a chunk of rows, and of the columns that they meet, in shared
// memory.
#ifndef GPUSDTW_DIAGONAL_KERNELS_H
#define GPUSDTW_DIAGONAL_KERNELS_H

#include "engine/profile/diagonal.h"
#include "vendor.h"

constexpr uint32_t SWEEP_THREADS = 128;
constexpr uint32_t THREAD_DIAGONALS = 4;
constexpr uint32_t BLOCK_DIAGONALS = SWEEP_THREADS * THREAD_DIAGONALS;
constexpr uint32_t CHUNK_ROWS = 128;
constexpr uint32_t CHUNK_COLUMNS = CHUNK_ROWS + BLOCK_DIAGONALS;

// A block stops after the chunk in which one of its threads has added up this many direct terms.
constexpr uint32_t THREAD_DIRECT_TERMS = 1 << 21;

// What a step needs of one window.
struct StepTerms
{
	double rise;
	double swing;
	double noise;
	double weight;
	double bar;
};

// Columns are dealt out by their remainder, so that the threads of a wave read adjacent ones.
struct SweepChunk
{
	StepTerms rows[CHUNK_ROWS];
	StepTerms columns[THREAD_DIAGONALS][CHUNK_COLUMNS / THREAD_DIAGONALS];
};

INLINE StepTerms
step_terms(const WindowTable &table, uint32_t window, uint32_t first_rival)
{
	window = min_u32(window, table.count);
	return {table.rises[window], table.swings[window], table.noises[window], table.weights[window],
	        bar_for(&table, window, first_rival)};
}

// A barrier must come between the last use of the chunk and this.
INLINE void
load_chunk(const WindowTable &table, SweepChunk &chunk, uint32_t first_row, uint32_t diagonal)
{
	for (uint32_t at = threadIdx.x; at < CHUNK_ROWS; at += SWEEP_THREADS)
		chunk.rows[at] = step_terms(table, first_row + at, first_row + at + diagonal);
	for (uint32_t at = threadIdx.x; at < CHUNK_COLUMNS; at += SWEEP_THREADS)
		chunk.columns[at % THREAD_DIAGONALS][at / THREAD_DIAGONALS] =
			step_terms(table, first_row + diagonal + at, first_row);
	__syncthreads();
}

template <bool IS_NORMALIZED>
INLINE void
start_diagonals(const WindowTable &table, uint32_t row, uint32_t column, RunningSum *running)
{
	const double mean = table.means[row];
	double means[THREAD_DIAGONALS];
	double sums[THREAD_DIAGONALS] = {};

	// The diagonals that begin past the last window meet none.
	column = min_u32(column, table.count);
	UNROLL
	for (uint32_t at = 0; at < THREAD_DIAGONALS; at++)
		means[at] = table.means[column + at];
	for (uint32_t position = 0; position < table.length; position++)
	{
		const double value = table.values[row + position] - mean;

		UNROLL
		for (uint32_t at = 0; at < THREAD_DIAGONALS; at++)
		{
			const double other =
				table.values[column + position + at] - (IS_NORMALIZED ? means[at] : value);

			sums[at] = fma(IS_NORMALIZED ? value : other, other, sums[at]);
		}
	}
	UNROLL
	for (uint32_t at = 0; at < THREAD_DIAGONALS; at++)
		running[at] = start_running(&table, row, column + at, sums[at]);
}

template <bool IS_NORMALIZED>
INLINE RunningSum
take_step(RunningSum running, const StepTerms &row, const StepTerms &column)
{
	if (IS_NORMALIZED)
		return {fma(column.rise, row.swing, fma(column.swing, row.rise, running.likeness)),
		        fma(column.noise, row.noise, running.error)};

	const double entering = column.rise - row.rise;
	const double leaving = column.swing - row.swing;
	const double longer = fma(-entering, entering, running.likeness);

	return {fma(leaving, leaving, longer), fma(longer, -RAW_STEP_ERROR, running.error)};
}

INLINE bool
reaches_bar(RunningSum running, const StepTerms &row, const StepTerms &column)
{
	const double most = running.likeness + running.error;

	return (most * column.weight >= row.bar) | (most * row.weight >= column.bar);
}

struct Meeting
{
	RunningSum running;
	uint32_t direct_terms;
};

// Few pairs come here, so it stays out of the loop's code. The table is the GPU's copy.
__device__ __attribute__((noinline)) inline Meeting
meet_rarely(const WindowTable *table, uint32_t row, uint32_t column, RunningSum running)
{
	const bool took_direct_sum = meet_windows(table, row, column, &running);

	return {running, took_direct_sum ? table->length : 0};
}

// A block that stops early lowers `end_row` to the first row that it has left.
template <bool IS_NORMALIZED>
__global__ void
__launch_bounds__(SWEEP_THREADS)
	sweep_kernel(const WindowTable *table, Swath whole, uint32_t *end_row)
{
	__shared__ SweepChunk chunk;
	const Swath swath = trimmed_swath(
		table, whole, whole.first_diagonal + blockIdx.x * BLOCK_DIAGONALS, BLOCK_DIAGONALS);
	const uint32_t diagonal = swath.first_diagonal + threadIdx.x * THREAD_DIAGONALS;
	RunningSum running[THREAD_DIAGONALS];
	uint32_t direct_terms = 0;

	if (swath.first_row >= swath.end_row)
		return;
	start_diagonals<IS_NORMALIZED>(*table, swath.first_row, swath.first_row + diagonal, running);
	for (uint32_t first = swath.first_row; first < swath.end_row; first += CHUNK_ROWS)
	{
		StepTerms columns[THREAD_DIAGONALS];

		if (__syncthreads_or(direct_terms >= THREAD_DIRECT_TERMS))
		{
			if (threadIdx.x == 0)
				atomicMin(end_row, first);
			return;
		}
		load_chunk(*table, chunk, first, swath.first_diagonal);
		UNROLL
		for (uint32_t at = 0; at < THREAD_DIAGONALS; at++)
			columns[at] = chunk.columns[at][threadIdx.x];

		// A group of rows brings the columns round to the registers in which they began.
		NO_UNROLL
		for (uint32_t group = 0; group < CHUNK_ROWS / THREAD_DIAGONALS; group++)
		{
			UNROLL
			for (uint32_t step = 0; step < THREAD_DIAGONALS; step++)
			{
				const uint32_t row = first + group * THREAD_DIAGONALS + step;
				const StepTerms terms = chunk.rows[group * THREAD_DIAGONALS + step];

				if (row >= swath.end_row)
					return;
				UNROLL
				for (uint32_t at = 0; at < THREAD_DIAGONALS; at++)
				{
					const StepTerms &column = columns[(step + at) % THREAD_DIAGONALS];

					if (step > 0 || row > swath.first_row)
						running[at] = take_step<IS_NORMALIZED>(running[at], terms, column);
					if (reaches_bar(running[at], terms, column))
					{
						const Meeting met =
							meet_rarely(table, row, row + diagonal + at, running[at]);

						running[at] = met.running;
						direct_terms += met.direct_terms;
					}
				}
				columns[step] = chunk.columns[step][threadIdx.x + group + 1];
			}
		}
	}
}

#endif
