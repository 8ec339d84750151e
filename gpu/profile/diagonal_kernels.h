// Euclidean costs between windows. engine/profile/diagonal.h has the recurrence.
//
// A thread follows a few adjacent diagonals down some rows of a swath. Each of them takes over the
// column that the next one had in the row before, so a step loads one row and one column for all of
// them. A block keeps the terms of a chunk of rows in shared memory, and a ring of the chunks of
// columns that they meet.
//
// A thread first skims a leap of rows without a branch, and with one bound on the errors of all its
// steps. In the few leaps where a pair comes near a goal, it takes the steps again with care.
#ifndef GPUSDTW_DIAGONAL_KERNELS_H
#define GPUSDTW_DIAGONAL_KERNELS_H

#include "engine/profile/diagonal.h"
#include "vendors/vendor.h"

constexpr uint32_t SWEEP_THREADS = 128;
constexpr uint32_t THREAD_DIAGONALS = 8;
constexpr uint32_t BLOCK_DIAGONALS = SWEEP_THREADS * THREAD_DIAGONALS;
constexpr uint32_t CHUNK_WINDOWS = 128;
constexpr uint32_t RING_CHUNKS = BLOCK_DIAGONALS / CHUNK_WINDOWS + 1;

// A leap brings the columns round to the registers in which they began.
constexpr uint32_t LEAP_ROWS = THREAD_DIAGONALS;
constexpr uint32_t CHUNK_LEAPS = CHUNK_WINDOWS / LEAP_ROWS;

// A block stops after the chunk in which one of its threads has added up this many direct terms.
constexpr uint32_t THREAD_DIRECT_TERMS = 1 << 21;

// Below any likeness, but not so low that its leading bits would be a float's NaN.
constexpr double LOWEST_GOAL = -1e300;

// What a step needs of one window, in two parts that each take one load.
struct alignas(16) Change
{
	double rise;
	double swing;
};

struct alignas(16) Aim
{
	double weight;
	double goal; // less the likeness of equal windows, so that its leading bits tell more
};

// The greatest noise and weight of some windows, as the leading halves of their bits.
struct Peaks
{
	uint32_t noise;
	uint32_t weight;
};

// Windows are counted from the block's first row or column, in leaps and steps. They are dealt out
// by their step, so that the threads of a wave read adjacent ones.
template <uint32_t CHUNKS>
struct TermRing
{
	Change changes[CHUNKS * CHUNK_WINDOWS];
	Aim aims[CHUNKS * CHUNK_WINDOWS];
	Peaks peaks[CHUNKS];

	static INLINE uint32_t place(uint32_t leap, uint32_t step)
	{
		return step * (CHUNKS * CHUNK_LEAPS) + leap % (CHUNKS * CHUNK_LEAPS);
	}

	INLINE Peaks highest() const
	{
		Peaks most = {};

		UNROLL
		for (Peaks next : peaks)
			most = {max_u32(most.noise, next.noise), max_u32(most.weight, next.weight)};
		return most;
	}
};

struct SweepTerms
{
	TermRing<1> rows;
	TermRing<RING_CHUNKS> columns;
};

INLINE uint32_t
leading_bits(double value)
{
	return static_cast<uint64_t>(__double_as_longlong(value)) >> 32;
}

// For the leading bits of a value that is not negative.
INLINE double
rounded_up(uint32_t bits)
{
	return __longlong_as_double(static_cast<long long>(bits + 1) << 32);
}

// It never falls as the value rises, and keeps a NaN. Comparing these spares the float64 units.
INLINE float
roughly(double value)
{
	return __int_as_float(static_cast<int>(leading_bits(value)));
}

// The likeness of two equal windows, times their weights.
template <bool IS_NORMALIZED>
constexpr double EQUAL_LIKENESS = IS_NORMALIZED ? 1 : 0;

// For the windows [first, end). rival(at) is the first window that the one at first + at will meet.
template <bool IS_NORMALIZED, uint32_t CHUNKS, class Rival>
INLINE void
load_chunk(const WindowTable &table, TermRing<CHUNKS> &ring, uint32_t chunk, uint32_t first,
           uint32_t end, Rival rival)
{
	Peaks peaks = {};

	UNROLL
	for (uint32_t turn = 0; turn < CHUNK_WINDOWS / SWEEP_THREADS; turn++)
	{
		const uint32_t at = chunk * CHUNK_WINDOWS + turn * SWEEP_THREADS + threadIdx.x;
		const uint32_t window = first + at < end ? first + at : table.count;
		const uint32_t place = ring.place(at / LEAP_ROWS, at % LEAP_ROWS);
		const Change change = {table.rises[window], table.swings[window]};
		const double weight = table.weights[window];
		const double noise = table.noises[window];
		const double goal = goal_for(&table, window, rival(at)) - EQUAL_LIKENESS<IS_NORMALIZED>;

		ring.changes[place] = change;
		ring.aims[place] = {weight, goal < LOWEST_GOAL ? LOWEST_GOAL : goal};
		peaks = {max_u32(peaks.noise, leading_bits(noise)),
		         max_u32(peaks.weight, weight > 0 ? leading_bits(weight) : 0)};
	}
	atomicMax(&ring.peaks[chunk % CHUNKS].noise, peaks.noise);
	atomicMax(&ring.peaks[chunk % CHUNKS].weight, peaks.weight);
}

// For a chunk of rows. A barrier must come between the last use of the terms and this.
template <bool IS_NORMALIZED>
INLINE void
load_terms(const WindowTable &table, SweepTerms &terms, const Swath &swath, uint32_t chunk)
{
	const uint32_t first_column = swath.first_row + swath.first_diagonal;
	const uint32_t first_new = chunk == 0 ? 0 : chunk + RING_CHUNKS - 1;

	if (first_new + threadIdx.x < chunk + RING_CHUNKS)
		terms.rows.peaks[0] = terms.columns.peaks[(first_new + threadIdx.x) % RING_CHUNKS] = {};
	__syncthreads();
	load_chunk<IS_NORMALIZED>(table, terms.rows, chunk, swath.first_row, swath.end_row,
	                          [&](uint32_t at) { return first_column + at; });
	for (uint32_t next = first_new; next < chunk + RING_CHUNKS; next++)
		load_chunk<IS_NORMALIZED>(table, terms.columns, next, first_column, table.count,
		                          [&](uint32_t)
		                          { return swath.first_row + chunk * CHUNK_WINDOWS; });
	__syncthreads();
}

template <bool IS_NORMALIZED, uint32_t DIAGONALS>
INLINE void
start_diagonals(const WindowTable &table, uint32_t row, uint32_t column,
                RunningSum (&running)[DIAGONALS])
{
	const double mean = table.means[row];
	double means[DIAGONALS];
	double others[DIAGONALS];
	double sums[DIAGONALS] = {};

	UNROLL
	for (uint32_t at = 0; at < DIAGONALS; at++)
	{
		means[at] = table.means[column + at];
		others[at] = table.values[column + at];
	}
	for (uint32_t position = 0; position < table.length; position++)
	{
		const double value = table.values[row + position] - mean;

		UNROLL
		for (uint32_t at = 0; at < DIAGONALS; at++)
		{
			const double other = others[at] - (IS_NORMALIZED ? means[at] : value);

			sums[at] = fma(IS_NORMALIZED ? value : other, other, sums[at]);
			others[at] =
				at + 1 < DIAGONALS ? others[at + 1] : table.values[column + position + DIAGONALS];
		}
	}
	UNROLL
	for (uint32_t at = 0; at < DIAGONALS; at++)
		running[at] = start_running(&table, row, column + at, sums[at]);
}

// For z-scores, the caller adds the step's error.
template <bool IS_NORMALIZED>
INLINE RunningSum
take_step(RunningSum running, Change row, Change column)
{
	if (IS_NORMALIZED)
		return {fma(column.rise, row.swing, fma(column.swing, row.rise, running.likeness)),
		        running.error};

	const double entering = column.rise - row.rise;
	const double leaving = column.swing - row.swing;
	const double longer = fma(-entering, entering, running.likeness);

	return {fma(leaving, leaving, longer), fma(longer, -RAW_STEP_ERROR, running.error)};
}

// What a thread has when it comes to a leap.
struct Leap
{
	RunningSum running[THREAD_DIAGONALS];
	uint32_t number;
	uint32_t direct_terms;
};

// Few leaps come here, so it stays out of the loop's code. The table is the GPU's copy.
template <bool IS_NORMALIZED>
OUT_OF_LINE void
leap_with_care(const WindowTable *table, const SweepTerms &terms, Swath swath, Leap &leap)
{
	const uint32_t first_row = swath.first_row + leap.number * LEAP_ROWS;
	const uint32_t diagonal = swath.first_diagonal + threadIdx.x * THREAD_DIAGONALS;

	NO_UNROLL
	for (uint32_t step = 0; step < LEAP_ROWS && first_row + step < swath.end_row; step++)
	{
		const uint32_t row = first_row + step;
		const Change change = terms.rows.changes[terms.rows.place(leap.number, step)];
		const Aim aim = terms.rows.aims[terms.rows.place(leap.number, step)];
		uint32_t reaching = 0;

		UNROLL
		for (uint32_t at = 0; at < THREAD_DIAGONALS; at++)
		{
			const uint32_t place = terms.columns.place(
				threadIdx.x + leap.number + (step + at) / LEAP_ROWS, (step + at) % LEAP_ROWS);
			const Aim other = terms.columns.aims[place];
			const double noise = table->noises[min_u32(row + diagonal + at, table->count)];
			RunningSum &running = leap.running[at];

			if (row > swath.first_row)
			{
				running = take_step<IS_NORMALIZED>(running, change, terms.columns.changes[place]);
				running.error = fma(noise, table->noises[row], running.error);
			}
			if (fma((running.likeness + running.error) * aim.weight, other.weight,
			        -EQUAL_LIKENESS<IS_NORMALIZED>) >= fmin(aim.goal, other.goal))
				reaching |= 1 << at;
		}
		for (; reaching != 0; reaching &= reaching - 1)
		{
			const uint32_t at = lowest_bit(reaching);

			if (meet_windows(table, false, row, row + diagonal + at, &leap.running[at]))
				leap.direct_terms += table->length;
		}
	}
}

// The columns that a thread's diagonals are at.
struct HeldColumns
{
	Change changes[THREAD_DIAGONALS];
	Aim aims[THREAD_DIAGONALS];

	INLINE void take(const SweepTerms &terms, uint32_t leap, uint32_t step)
	{
		changes[step] = terms.columns.changes[terms.columns.place(threadIdx.x + leap, step)];
		aims[step] = terms.columns.aims[terms.columns.place(threadIdx.x + leap, step)];
	}
};

// Returns whether a pair may have reached a goal. For z-scores, `allowance` is a bound on its
// weighted error, less EQUAL_LIKENESS.
template <bool IS_NORMALIZED>
INLINE bool
skim_leap(const SweepTerms &terms, uint32_t leap, double allowance, HeldColumns &columns,
          RunningSum *running)
{
	bool may_reach = false;

	UNROLL
	for (uint32_t step = 0; step < LEAP_ROWS; step++)
	{
		const Change change = terms.rows.changes[terms.rows.place(leap, step)];
		const Aim aim = terms.rows.aims[terms.rows.place(leap, step)];

		UNROLL
		for (uint32_t at = 0; at < THREAD_DIAGONALS; at++)
		{
			const uint32_t held = (step + at) % THREAD_DIAGONALS;

			running[at] = take_step<IS_NORMALIZED>(running[at], change, columns.changes[held]);

			const double most = fma(running[at].likeness * aim.weight, columns.aims[held].weight,
			                        IS_NORMALIZED ? allowance : running[at].error);

			may_reach |=
				roughly(most) >= fminf(roughly(aim.goal), roughly(columns.aims[held].goal));
		}
		columns.take(terms, leap + 1, step);
	}
	return may_reach;
}

// Returns the direct terms that it added up.
template <bool IS_NORMALIZED>
INLINE uint32_t
sweep_chunk(const WindowTable *table, const SweepTerms &terms, const Swath &swath, uint32_t chunk,
            RunningSum *running)
{
	const double leap_error = LEAP_ROWS * rounded_up(terms.rows.highest().noise) *
	                          rounded_up(terms.columns.highest().noise);
	const auto find_allowance = [&]
	{
		double error = 0;

		UNROLL
		for (uint32_t at = 0; at < THREAD_DIAGONALS; at++)
			error = fmax(error, running[at].error);
		return fma((error + CHUNK_LEAPS * leap_error) * rounded_up(terms.rows.highest().weight),
		           rounded_up(terms.columns.highest().weight), -EQUAL_LIKENESS<IS_NORMALIZED>);
	};
	double allowance = find_allowance();
	uint32_t direct_terms = 0;
	HeldColumns columns;

	UNROLL
	for (uint32_t step = 0; step < LEAP_ROWS; step++)
		columns.take(terms, chunk * CHUNK_LEAPS, step);

	NO_UNROLL
	for (uint32_t number = chunk * CHUNK_LEAPS; number < (chunk + 1) * CHUNK_LEAPS; number++)
	{
		RunningSum skimmed[THREAD_DIAGONALS];

		UNROLL
		for (uint32_t at = 0; at < THREAD_DIAGONALS; at++)
			skimmed[at] = running[at];

		// The sums start in the block's first row, so that has no step.
		if (skim_leap<IS_NORMALIZED>(terms, number, allowance, columns, skimmed) || number == 0)
		{
			Leap leap = {{}, number, 0};

			UNROLL
			for (uint32_t at = 0; at < THREAD_DIAGONALS; at++)
				leap.running[at] = running[at];
			leap_with_care<IS_NORMALIZED>(table, terms, swath, leap);

			// Taking the columns again saves keeping them through the call.
			UNROLL
			for (uint32_t at = 0; at < THREAD_DIAGONALS; at++)
			{
				running[at] = leap.running[at];
				columns.take(terms, number + 1, at);
			}
			direct_terms += leap.direct_terms;
			allowance = find_allowance();
			continue;
		}
		UNROLL
		for (uint32_t at = 0; at < THREAD_DIAGONALS; at++)
			running[at] = {skimmed[at].likeness,
			               skimmed[at].error + (IS_NORMALIZED ? leap_error : 0)};
	}
	return direct_terms;
}

// The nearest diagonals have the most finds, so their blocks come first.
INLINE Swath
block_swath(const WindowTable *table, Swath swath, uint32_t block, uint32_t block_rows,
            uint32_t diagonals)
{
	const uint32_t layers = divide_up(swath.end_row - swath.first_row, block_rows);
	const uint32_t diagonal = swath.first_diagonal + block / layers * diagonals;

	swath.first_row += block % layers * block_rows;
	swath.end_row = min_u32(swath.end_row, swath.first_row + block_rows);
	return swath.first_row + diagonal < table->count
	           ? trimmed_swath(table, swath, diagonal, diagonals)
	           : Swath{};
}

// For all the threads of a block. The rows after those where a block has stopped will be swept
// again.
INLINE bool
has_rows_to_sweep(const Swath &swath, const volatile uint32_t *end_row)
{
	return !__syncthreads_or(swath.first_row >= min_u32(swath.end_row, *end_row));
}

// Likewise, before the chunk that starts at `row`. It is also a barrier.
INLINE bool
stops_early(uint32_t direct_terms, uint32_t row, uint32_t *end_row)
{
	const bool stops = __syncthreads_or(direct_terms >= THREAD_DIRECT_TERMS);

	if (stops && threadIdx.x == 0)
		atomicMin(end_row, row);
	return stops;
}

// A block that stops early lowers `end_row` to the first row that it has left.
template <bool IS_NORMALIZED>
__global__ void
__launch_bounds__(SWEEP_THREADS)
	sweep_kernel(const WindowTable *table, Swath whole, uint32_t block_rows, uint32_t *end_row)
{
	__shared__ SweepTerms terms;
	const Swath swath = block_swath(table, whole, blockIdx.x, block_rows, BLOCK_DIAGONALS);
	const uint32_t diagonal = swath.first_diagonal + threadIdx.x * THREAD_DIAGONALS;
	RunningSum running[THREAD_DIAGONALS];
	uint32_t direct_terms = 0;

	if (!has_rows_to_sweep(swath, end_row))
		return;

	// The diagonals that begin past the last window meet none.
	start_diagonals<IS_NORMALIZED>(*table, swath.first_row,
	                               min_u32(swath.first_row + diagonal, table->count), running);
	for (uint32_t chunk = 0; swath.first_row + chunk * CHUNK_WINDOWS < swath.end_row; chunk++)
	{
		if (stops_early(direct_terms, swath.first_row + chunk * CHUNK_WINDOWS, end_row))
			return;
		load_terms<IS_NORMALIZED>(*table, terms, swath, chunk);
		direct_terms += sweep_chunk<IS_NORMALIZED>(table, terms, swath, chunk, running);
	}
}

#endif
