#include "engine/profile/warped_sweep.h"

static void
compare_kept_tiles(Comparison *comparison, uint32_t kept)
{
	Profiler *profiler = comparison->profiler;
	Pace *pace = &comparison->tile_pace;

	for (uint32_t first = 0, count; first < kept; first += count)
	{
		count = (uint32_t) fmin(kept - first, ceil((double) batch_size(pace) / TILE_PAIRS));
		pace_begin(pace);
		check_device(comparison, profiler->compare_tiles(profiler, first, count));
		pace_adjust(pace, (uint64_t) count * GROUP_WINDOWS * GROUP_WINDOWS);
	}
}

static void
sieve_in_batches(Comparison *comparison, Swath swath)
{
	Profiler *profiler = comparison->profiler;
	Pace *pace = &comparison->sieve_pace;

	for (Swath batch = swath; batch.first_diagonal < swath.end_diagonal;
	     batch.first_diagonal = batch.end_diagonal)
	{
		uint32_t diagonals =
			(uint32_t) fmin((double) batch_size(pace), MAX_SIEVE_TILES) / SIEVE_ROWS;
		uint32_t tiles;
		uint32_t kept;

		batch.end_diagonal = min_u32(batch.first_diagonal + diagonals, swath.end_diagonal);
		tiles = (batch.end_diagonal - batch.first_diagonal) * SIEVE_ROWS;
		pace_begin(pace);
		check_device(comparison, profiler->sieve(profiler, batch, &kept));
		pace_adjust(pace, tiles);
		if (kept > tiles)
			comparison->host->fail(comparison->host, FAILURE_DEVICE, "a count is out of range");
		compare_kept_tiles(comparison, kept);
	}
}

void
sweep_warped(Comparison *comparison, uint32_t from, uint32_t to)
{
	const WindowTable *table = comparison->table;

	HOST_ASSERT(comparison->host, from % WARPED_SWATH_WINDOWS == 0);
	refresh_device(comparison);
	for (uint32_t window = from; window < to; window += WARPED_SWATH_WINDOWS)
	{
		uint32_t row = window / GROUP_WINDOWS;
		uint32_t end_row = row + SIEVE_ROWS;
		uint32_t column = table->first_later[window] / GROUP_WINDOWS;

		note_progress(comparison, share_of_rows(table, window));
		sieve_in_batches(comparison, (Swath){row, end_row, column - min_u32(column, end_row - 1),
		                                     table->groups.count - row});
	}
	collect_nearest(comparison);
}
