#include "engine/base/stream.h"

_Static_assert(BLOCK_COLUMNS % ROW_ALIGNMENT == 0, "a block must start where a row can");

Stream
stream_lay_out(const Job *job, Host *host)
{
	uint32_t *starts = host_allocate(host, (size_t) job->row_count + 1, sizeof(uint32_t));
	uint32_t length = 0;

	for (uint32_t row = 0; row < job->row_count; row++)
	{
		starts[row] = length;
		length += round_up(job->rows[row].length + 1, ROW_ALIGNMENT);
	}
	starts[job->row_count] = round_up(length, BLOCK_COLUMNS);
	return (Stream){starts, starts[job->row_count]};
}
