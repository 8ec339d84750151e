// Banded DTW in one thread, a strip of columns at a time. The band has a cell for each of its
// diagonals, and then one that stays infinite. Each column starts a row below the one before.
#ifndef GPUSDTW_BAND_STRIPS_H
#define GPUSDTW_BAND_STRIPS_H

#include "engine/search/window_scan.h"
#include "search/recurrence.h"

constexpr uint32_t BAND_THREADS = 128;

// A narrower band is kept in shared memory.
constexpr uint32_t SHARED_BAND_CELLS = 36;

// One thread's array, interleaved with those of the others in its block.
struct Interleaved
{
	float *first;

	INLINE float &operator[](size_t at) const
	{
		return first[at * BAND_THREADS];
	}
};

// The calling thread's part of a kernel's scratch, which has `size` floats for each.
INLINE Interleaved
own_scratch(float *scratch, size_t size)
{
	return {scratch + blockIdx.x * size * BAND_THREADS + threadIdx.x};
}

// Points laid out as TABLE_PADDED is, but with a word left out after each strip, so that threads in
// different strips read different banks.
struct PaddedPoints
{
	const float *first;

	ON_ANY_DEVICE size_t place(size_t index)
	{
		return index + index / STRIP_COLUMNS;
	}

	INLINE float at(uint32_t strip, size_t offset) const
	{
		return (first + size_t{strip} * (STRIP_COLUMNS + 1))[place(offset)];
	}
};

// point(row) gives the query's point, and next(column, row, point, diagonal, above, left) a cell;
// rows count from the first column's first. Returns the least cell of the last column. The band
// must be at least COLUMNS - 1 wide.
template <uint32_t COLUMNS, class Point, class Next>
INLINE float
advance_band(Interleaved band, uint32_t width, Point point, Next next)
{
	float cells[COLUMNS];
	float before = band[0];
	float minimum = INFINITY;
	const auto advance_row = [&](size_t row, uint32_t first, uint32_t end, float corner, float left)
	{
		const float own_point = point(row);

		UNROLL
		for (uint32_t column = 0; column < COLUMNS; column++)
			if (column >= first && column < end)
			{
				const float above = cells[column];

				left = cells[column] = next(column, row, own_point, corner, above, left);
				corner = above;
			}
		if (end == COLUMNS)
			minimum = fminf(minimum, band[row - (COLUMNS - 1)] = left);
	};
	const auto advance_from_band = [&](size_t row, uint32_t end)
	{
		const float corner = before;

		before = band[row + 1];
		advance_row(row, 0, end, corner, before);
	};

	UNROLL
	for (float &cell : cells)
		cell = INFINITY;
	UNROLL
	for (uint32_t end = 1; end < COLUMNS; end++)
		advance_from_band(end - 1, end);
	for (size_t whole = 0, steps = width - (COLUMNS - 1); whole < steps; whole += STRIP_COLUMNS)
	{
		const size_t row = whole / STRIP_COLUMNS * STRIP_COLUMNS + COLUMNS - 1;

		if (whole + STRIP_COLUMNS <= steps)
		{
			UNROLL
			for (uint32_t at = 0; at < STRIP_COLUMNS; at++)
				advance_from_band(row + at, COLUMNS);
			continue;
		}
		NO_UNROLL
		for (size_t at = row; at < width; at++)
			advance_from_band(at, COLUMNS);
	}
	UNROLL
	for (uint32_t first = 1; first < COLUMNS; first++)
		advance_row(width + first - 1, first, COLUMNS, cells[first - 1], INFINITY);
	return minimum;
}

#endif
