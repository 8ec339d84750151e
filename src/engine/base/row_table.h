/* Rows that are read where they lie, by the columns that they would have in the stream. */
#ifndef GPUSDTW_ROW_TABLE_H
#define GPUSDTW_ROW_TABLE_H

#include <math.h>

#include "engine/base/stream.h"

/* Each channel is `stride` after the one before. Anything that is not finite is a gap. */
typedef struct Excerpt
{
	const float *samples;
	uint32_t stride;
} Excerpt;

typedef struct RowTable
{
	const Excerpt *rows;    /* a whole row's stride is its length */
	const uint32_t *starts; /* as in Stream */
	uint32_t count;
} RowTable;

/* The `length` samples from a column, or NULL unless they all lie in that row. */
ON_ANY_DEVICE Excerpt
excerpt_of_row(const RowTable *table, uint32_t row, uint32_t column, uint32_t length)
{
	Excerpt excerpt = table->rows[row];
	uint32_t offset = column - table->starts[row];

	excerpt.samples = offset < excerpt.stride && length <= excerpt.stride - offset
	                      ? excerpt.samples + offset
	                      : NULL;
	return excerpt;
}

ON_ANY_DEVICE uint32_t
row_of_column(const RowTable *table, uint32_t column)
{
	return find_row(table->starts, table->count, column);
}

/* The same, for a column that is in this row or a little after it. */
ON_ANY_DEVICE uint32_t
next_row_of_column(const RowTable *table, uint32_t row, uint32_t column)
{
	while (row + 1 < table->count && table->starts[row + 1] <= column)
		row++;
	return row;
}

#endif
