/*
 * A device lays a job's rows end to end as one stream, with gaps between them, so one long row and
 * many short ones are the same work. A gap is +Infinity. It makes its whole column of the cost
 * matrix infinite, so no path crosses it and the kernels need no test for it.
 */
#ifndef GPUSDTW_STREAM_H
#define GPUSDTW_STREAM_H

#include "engine/base/any_device.h"
#include "engine/base/host.h"
#include "engine/base/job.h"

/* A stream is divided into blocks of this many columns. */
#define BLOCK_COLUMNS 128

/* Rows start at multiples of this, and kernels may read this far past the stream's end. */
#define ROW_ALIGNMENT 8
#define STREAM_MARGIN 256

typedef struct Stream
{
	const uint32_t *row_starts; /* one more than there are rows: the last is the length */
	uint32_t length;            /* a whole number of blocks */
} Stream;

/* Each channel has a stream of its own, with its margin. This is how far apart they are. */
ON_ANY_DEVICE uint32_t
plane_size(uint32_t stream_length)
{
	return stream_length + STREAM_MARGIN;
}

/* The last of so many rows that starts at or before the column. */
ON_ANY_DEVICE uint32_t
find_row(const uint32_t *row_starts, uint32_t count, uint32_t column)
{
	uint32_t low = 0;

	for (uint32_t high = count; high - low > 1;)
	{
		uint32_t middle = low + (high - low) / 2;

		if (row_starts[middle] <= column)
			low = middle;
		else
			high = middle;
	}
	return low;
}

/* Gives each row its place, with at least one gap after it. The result is in the host's memory. */
extern Stream stream_lay_out(const Job *job, Host *host);

#endif
