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

// A copy of TABLE_PADDED, transposed so that threads in different strips read neighbouring words.
struct PaddedPoints
{
	const float *first;
	uint32_t strips;

	INLINE float at(uint32_t strip, uint32_t offset) const
	{
		return (first + strip)[offset % STRIP_COLUMNS * strips + offset / STRIP_COLUMNS];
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
	const auto advance_row =
		[&](uint32_t row, uint32_t first, uint32_t end, float corner, float left)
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
	const auto advance_from_band = [&](uint32_t row, uint32_t end)
	{
		const float corner = before;

		before = band[size_t{row} + 1];
		advance_row(row, 0, end, corner, before);
	};

	UNROLL
	for (float &cell : cells)
		cell = INFINITY;
	UNROLL
	for (uint32_t end = 1; end < COLUMNS; end++)
		advance_from_band(end - 1, end);
	UNROLL_SOME_ON_GPU
	for (uint32_t row = COLUMNS - 1; row < width; row++)
		advance_from_band(row, COLUMNS);
	UNROLL
	for (uint32_t first = 1; first < COLUMNS; first++)
		advance_row(width + first - 1, first, COLUMNS, cells[first - 1], INFINITY);
	return minimum;
}

#endif
