/*
 * Scores the stream in tiles that run side by side, and then mends the seams.
 *
 * A tile starts fresh, so it misses the paths that enter from its left. No fixed overlap would
 * catch them all, since a match can be of any length. Instead each seam is swept again from the
 * checkpoint before it, until a checkpoint comes out unchanged: from there on, the first sweep
 * was right. Rounding is monotone, so the costs equal those of a single sweep to the bit.
 *
 * A repair overlooks the cells above the query's bound. On a signal that drifts, paths far above
 * the best ones can outlast many tiles. So if seams stay open, the minima so far give a lower
 * limit. That is a guess (limits.h), and if it leaves too few matches the scoring is repeated.
 */
#include "engine/search/subsequence.h"

#include "engine/search/policy.h"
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
			tiles[(*count)++] = (Sweep){query, first, min_u32(first + tile_segments, segments)};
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
next_repairs(const Run *run, const Limits *limits, uint32_t most_segments, Sweep *sweeps,
             size_t count)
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
			query, first,
			min_u32(segments, first + min_u32(most_segments, run->tilings[query].sweep_segments)),
			limits[query].highest};
	}
	return kept;
}

static const float *
fetch_minima(const Run *run, const SubsequenceMethods *methods)
{
	size_t count = (size_t) run->stream.length / BLOCK_COLUMNS * run->query_count;
	const float *minima;

	run_check(run, methods->minima(run->device, count, &minima));
	return minima;
}

/* Repairs can only lower the minima, so each is the cost of a match, or more. */
static void
guess_limits(const Run *run, const float *minima, Limits *limits)
{
	uint32_t blocks = run->stream.length / BLOCK_COLUMNS;

	for (Limits *own = limits; own < limits + run->query_count; own++, minima += blocks)
	{
		for (uint32_t first = 0; first < blocks; first += SIGHTED_BLOCKS)
			limits_note_blocks(own, first, min_u32(SIGHTED_BLOCKS, blocks - first), minima + first);
		limits_tighten(own, 1);
	}
}

/* Leaves the device with minima and checkpoints that are exact within the limits. */
static void
score_queries(const Run *run, const SubsequenceMethods *methods, Limits *limits, bool may_guess)
{
	size_t count;
	Sweep *tiles = cut_tiles(run, &count);
	Sweep *slices = host_allocate(run->host, count, sizeof(Sweep));

	sweep_tiles(run, methods, tiles, count, slices);
	host_release(run->host, slices);

	for (size_t tile = 0; tile < count; tile++)
		tiles[tile].unsettled = true;
	for (uint32_t round = 0;
	     (count = next_repairs(run, limits, round == 0 ? FIRST_REPAIR_SEGMENTS : UINT32_MAX, tiles,
	                           count)) > 0;
	     round++)
	{
		if (round == 1 && may_guess)
			guess_limits(run, fetch_minima(run, methods), limits);
		run_check(run, methods->sweep(run->device, SWEEP_REPAIR, tiles, count));
	}
	host_release(run->host, tiles);
}

static bool
search_once(Run *run, const SubsequenceMethods *methods, bool may_guess)
{
	Limits *limits = host_allocate(run->host, run->query_count, sizeof(Limits));
	uint32_t earlier_matches = run->found.match_count;
	bool held;

	for (uint32_t query = 0; query < run->query_count; query++)
		limits[query] = limits_create(run, query);
	score_queries(run, methods, limits, may_guess);
	select_matches(run, (Scores){fetch_minima(run, methods), run->stream.length / BLOCK_COLUMNS},
	               limits, methods->trace);
	held = limits_confirm(run, limits, earlier_matches);
	for (uint32_t query = 0; query < run->query_count; query++)
		limits_release(&limits[query]);
	host_release(run->host, limits);
	return held;
}

void
search_subsequences(Run *run, const SubsequenceMethods *methods)
{
	run_check(run, methods->plan(run->device, &run->job->queries[run->first_query],
	                             &run->query_count, run->tilings));
	for (uint32_t query = 0; query < run->query_count; query++)
		assert_tiling(run->host, run->tilings[query]);
	if (!search_once(run, methods, true))
		search_once(run, methods, false);
}
