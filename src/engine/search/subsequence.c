/*
 * Scores the stream in tiles that run side by side, and then mends the seams.
 *
 * A tile starts fresh, so it misses the paths that enter from its left. No fixed overlap would
 * catch them all, since a match can be of any length. Instead each seam is swept again from the
 * checkpoint before it, until a checkpoint comes out unchanged: from there on, the first sweep
 * was right. Rounding is monotone, so the costs equal those of a single sweep to the bit.
 */
#include "engine/search/subsequence.h"

#include "engine/search/select.h"

static uint32_t
segment_count(const Run *run, uint32_t query)
{
	return divide_up(run->stream.length, run->tilings[query].segment_columns);
}

static void
assert_tiling(Host *host, Tiling tiling)
{
	/* A block's minimum must come from one segment, so that a repair replaces it whole. */
	HOST_ASSERT(host, tiling.segment_columns > 0 && tiling.segment_columns % BLOCK_COLUMNS == 0);
	HOST_ASSERT(host, tiling.tiles >= 1 && tiling.sweep_segments >= 1);
}

/* Returns the tiles of all the queries, in order. */
static Sweep *
cut_tiles(const Run *run, size_t *count)
{
	Sweep *tiles = NULL;
	size_t capacity = 0;

	*count = 0;
	for (uint32_t query = 0; query < run->query_count; query++)
	{
		uint32_t segments = segment_count(run, query);
		uint32_t tile_segments = divide_up(segments, run->tilings[query].tiles);

		for (uint32_t first = 0; first < segments; first += tile_segments)
		{
			tiles = host_reserve(run->host, tiles, &capacity, *count + 1, sizeof(Sweep));
			tiles[(*count)++] =
				(Sweep){query, first, min_u32(first + tile_segments, segments), false};
		}
	}
	return tiles;
}

/* Sweeps the tiles a slice at a time, so that no call keeps the device for long. */
static void
sweep_tiles(const Run *run, const SubsequenceMethods *methods, const Sweep *tiles,
            size_t tile_count, Sweep *sweeps)
{
	for (uint32_t slice = 0;; slice++)
	{
		size_t count = 0;

		for (size_t tile = 0; tile < tile_count; tile++)
		{
			Sweep sweep = tiles[tile];
			uint32_t length = run->tilings[sweep.query].sweep_segments;

			if ((uint64_t) slice * length >= sweep.end_segment - sweep.first_segment)
				continue;
			sweep.first_segment += slice * length;
			sweep.end_segment = min_u32(sweep.end_segment, sweep.first_segment + length);
			sweeps[count++] = sweep;
		}
		if (count == 0)
			return;
		run_check(run, methods->sweep(run->device, slice == 0 ? SWEEP_FRESH : SWEEP_CONTINUE,
		                              sweeps, count));
	}
}

/* Replaces each unsettled sweep with the repair that follows it, and drops the others. */
static size_t
next_repairs(const Run *run, Sweep *sweeps, size_t count)
{
	size_t kept = 0;

	for (size_t at = 0; at < count; at++)
	{
		uint32_t query = sweeps[at].query;
		uint32_t first = sweeps[at].end_segment;
		uint32_t segments = segment_count(run, query);
		Sweep *previous = kept > 0 ? &sweeps[kept - 1] : NULL;

		if (!sweeps[at].unsettled || first == segments)
			continue;

		/* A repair starts from a checkpoint, and no two repairs write the same segment. */
		HOST_ASSERT(run->host, first > 0 && first < segments);
		if (previous != NULL && previous->query == query)
		{
			HOST_ASSERT(run->host, previous->first_segment < first);
			previous->end_segment = min_u32(previous->end_segment, first);
		}
		sweeps[kept++] = (Sweep){
			query, first, min_u32(segments, first + run->tilings[query].sweep_segments), false};
	}
	return kept;
}

/* Leaves the device with exact minima and checkpoints for the planned queries. */
static void
score_queries(const Run *run, const SubsequenceMethods *methods)
{
	size_t count;
	Sweep *tiles = cut_tiles(run, &count);
	Sweep *slices = host_allocate(run->host, count, sizeof(Sweep));

	sweep_tiles(run, methods, tiles, count, slices);
	host_release(run->host, slices);

	for (size_t tile = 0; tile < count; tile++)
		tiles[tile].unsettled = true;
	while ((count = next_repairs(run, tiles, count)) > 0)
		run_check(run, methods->sweep(run->device, SWEEP_REPAIR, tiles, count));
	host_release(run->host, tiles);
}

void
search_subsequences(Run *run, const SubsequenceMethods *methods)
{
	const float *minima;

	run_check(run, methods->plan(run->device, &run->job->queries[run->first_query],
	                             &run->query_count, run->tilings));
	for (uint32_t query = 0; query < run->query_count; query++)
		assert_tiling(run->host, run->tilings[query]);
	score_queries(run, methods);
	run_check(run, methods->minima(run->device, (size_t) run->stream.length / BLOCK_COLUMNS * run->query_count, &minima));
	select_matches(run, minima, methods->trace);
}
