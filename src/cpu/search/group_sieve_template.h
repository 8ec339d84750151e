/*
 * The sieve of the group bound (engine/search/group_bound.h), with a block or a group in each lane.
 * It takes each pack of terms through all the vectors that are still live, so that no branch
 * depends on when a vector drops out.
 */

/* Shorter blocks are quicker to sum one by one. */
#define LEAST_SLID_FACTOR 12

/* A double has 29 more bits than a float, and the sum of a block takes up to 9 of them. */
#define EXACT_EXPONENT_RANGE 20

/* Whether a block's sum needs no rounding, in whatever order it is taken. Not if there is a gap. */
SPECIALIZED bool
sums_are_exact(const float *samples, size_t count)
{
	uint32_t highest = 0;
	uint32_t lowest = UINT32_MAX; /* less one, which passes over zeros */

	for (size_t at = 0; at < count; at++)
	{
		uint32_t bits;

		__builtin_memcpy(&bits, samples + at, sizeof(bits));
		highest = max_u32(highest, bits << 1);
		lowest = min_u32(lowest, (bits << 1) - 1);
	}
	return highest >> 24 < 0xFF && highest >> 24 <= (lowest >> 24) + EXACT_EXPONENT_RANGE;
}

SPECIALIZED void
slide_blocks(const float *samples, size_t count, uint32_t factor, float *means)
{
	const float *next = samples + factor;
	const double per_sample = 1.0 / factor;
	double sum = block_sum(samples, factor);
	uint32_t changes = 0;

	for (size_t at = 1; at < factor; at++)
		changes += samples[at - 1] != samples[at];
	for (size_t at = 0; at < count; at++, next++)
	{
		changes += next[-1] != *next;
		means[at] = rough_mean(sum, per_sample, changes == 0);
		changes -= samples[at] != samples[at + 1];
		sum += (double) *next - samples[at];
	}
}

/* The sums must be block_sum's, since one that cancels may depend wholly on its order. */
TARGET static void
average_blocks(const float *samples, uint32_t count, uint32_t factor, float *means)
{
	enum
	{
		RUN = 4 * LANES
	};

	if (factor >= LEAST_SLID_FACTOR && sums_are_exact(samples, (size_t) count + factor))
	{
		slide_blocks(samples, count, factor, means);
		return;
	}
	for (uint32_t first = 0; first < count; first += RUN, samples += RUN)
	{
		size_t length = min_u32(RUN, count - first);
		double sums[RUN] = {0};
		int32_t changes[RUN] = {0};

		for (size_t later = 0; later < factor; later++)
			for (size_t at = 0; at < length; at++)
			{
				sums[at] += samples[at + later];
				changes[at] |= samples[at + later] != samples[at + later + 1];
			}
		for (size_t at = 0; at < length; at++)
			means[first + at] = rough_mean(sums[at], 1.0 / factor, !changes[at]);
	}
}

/* Without `has_gaps` it returns false, and stores nothing, if a block has a gap or overflows. */
SPECIALIZED bool
summarize_blocks(const float *values, uint32_t size, float pivot, bool has_gaps, float *summary)
{
	const float *blocks[LANES];
	PowerSums sums = {splat(0), splat(0)};
	Floats low = splat(INFINITY);
	Floats high = splat(-INFINITY);
	Ints is_whole = ~(Ints){0};

	UNROLL_RUN
	for (size_t lane = 0; lane < LANES; lane++)
		blocks[lane] = values + lane * size;
	for (uint32_t first = 0; first < size; first += 4)
	{
		Floats columns[4];

		load_columns(blocks, first, columns);
		UNROLL
		for (uint32_t at = 0; at < min_u32(size, 4); at++)
		{
			Floats value = columns[at];

			if (has_gaps)
			{
				is_whole &= magnitude(value) < INFINITY;
				value = choose(magnitude(value) < INFINITY, value, splat(NAN));
			}
			sums = add_value(sums, value - pivot);
			low = lesser(value, low);
			high = greater(value, high);
		}
	}
	if (has_gaps)
		sums.values =
			choose(is_whole, choose(sums.squares < INFINITY, sums.values, splat(0)), splat(NAN));
	else if (any_set(~(sums.squares < INFINITY)))
		return false;
	store_lanes(summary + SUMMARY_MEANS, sums.values * (1 / (float) size));
	store_lanes(summary + SUMMARY_POWERS, sums.squares * (1 / (float) size));
	store_lanes(summary + SUMMARY_LOWS, low);
	store_lanes(summary + SUMMARY_HIGHS, high);
	return true;
}

TARGET static void
summarize_awkward_blocks(const float *values, uint32_t size, float pivot, float *summary)
{
	summarize_blocks(values, size, pivot, true, summary);
}

SPECIALIZED void
summarize_tile(const float *values, uint32_t size, uint32_t count, GroupTile *tile)
{
	const float pivot = tile->pivot;

	for (size_t block = 0; block < count; block += LANES, values += (size_t) LANES * size)
	{
		for (size_t at = 0; at < (size_t) LANES * size; at += 16)
			__builtin_prefetch((const void *) ((uintptr_t) (values + at) + 2048));
		if (!summarize_blocks(values, size, pivot, false, tile->summary + block))
			summarize_awkward_blocks(values, size, pivot, tile->summary + block);
	}
}

TARGET static void
summarize(const WindowScan *scan, const float *values, GroupTile *tile)
{
	const GroupPlan plan = scan->groups;
	uint32_t count = tile_blocks(scan, tile->group_count);

	tile->pivot = is_sample(*values) ? *values : 0;
	if (plan.size == 2)
		summarize_tile(values, 2, count, tile);
	else if (plan.size == 4)
		summarize_tile(values, 4, count, tile);
	else if (plan.size == 8)
		summarize_tile(values, 8, count, tile);
	else
		summarize_tile(values, plan.size / 16 * 16, count, tile);
	for (size_t block = 0; block < count; block += LANES)
		combine_blocks(&plan, tile->summary + block, tile->pivot);
}

/* Returns the excess with which these groups start on the channel's terms. */
SPECIALIZED Floats
open_groups(const WindowScan *scan, uint32_t channel, uint32_t first, GroupTile *tile)
{
	const float *summary = tile->summary + first;
	PowerSums core = measure_core(&scan->groups, summary);
	EdgeRange edges = measure_edges(&scan->groups, summary);
	Floats excess =
		choose(core.values < INFINITY, load_lanes(tile->excess + first), splat(INFINITY));
	GroupMoments moments = moments_of_blocks(scan, core, edges, tile->pivot);
	Ints is_flat = excess <= 0;
	Ints *was_flat = (Ints *) (tile->is_flat + first);

	((GroupLens *) tile->lenses)[first / LANES] = focus_lens(scan, moments);
	if (channel > 0)
		is_flat &= *was_flat;
	is_flat = keep_flat_groups(scan, summary, edges, moments, is_flat);
	if (channel + 1 == scan->options.channels && any_set(is_flat))
	{
		if (scan->groups.flat_cost < INFINITY)
			tile->flat[first / LANES / 64] |= UINT64_C(1) << first / LANES % 64;
		excess = choose(is_flat, splat(INFINITY), excess);
	}
	*was_flat = is_flat;
	return excess;
}

/* Stores the excess, and returns the vector's bit if it is still live. */
SPECIALIZED uint64_t
keep_groups(GroupTile *tile, size_t first, Floats excess)
{
	store_lanes(tile->excess + first, excess);
	return (uint64_t) any_set(excess <= 0) << first / LANES % 64;
}

SPECIALIZED uint64_t
apply_pack(Metric metric, const TermPack *shared_pack, size_t word, uint64_t live, GroupTile *tile)
{
	const TermPack pack = *shared_pack;
	uint64_t kept = 0;

	for (; live != 0; live &= live - 1)
	{
		size_t vector = word * 64 + lowest_bit(live);
		size_t first = vector * LANES;

		kept |= keep_groups(tile, first,
		                    add_terms(metric, &pack, tile->summary + first,
		                              ((const GroupLens *) tile->lenses)[vector],
		                              load_lanes(tile->excess + first)));
	}
	return kept;
}

TARGET static void
sieve_groups(const WindowScan *shared_scan, uint32_t channel, GroupTile *tile)
{
	const WindowScan scan = *shared_scan; /* so that no store can be taken to change it */

	for (size_t word = 0; word < TILE_BLOCKS / LANES / 64; word++)
	{
		uint64_t live = 0;

		for (uint64_t left = tile->live[word]; left != 0; left &= left - 1)
		{
			size_t first = (word * 64 + lowest_bit(left)) * LANES;

			live |= keep_groups(tile, first, open_groups(&scan, channel, first, tile));
		}
		for (size_t at = 0; at < scan.groups.pack_count && live != 0; at++)
		{
			const TermPack *pack = &scan.groups.packs[at * scan.options.channels + channel];

			live = scan.options.metric == METRIC_EUCLIDEAN
			           ? apply_pack(METRIC_EUCLIDEAN, pack, word, live, tile)
			           : apply_pack(METRIC_MANHATTAN, pack, word, live, tile);
		}
		tile->live[word] = live;
	}
}

TARGET static void
scout_groups(const WindowScan *scan, uint32_t channel, GroupTile *tile)
{
	for (size_t first = 0; first < tile->group_count; first += LANES)
		store_lanes(tile->excess + first,
		            add_sketch_cost(scan, channel, tile->summary + first,
		                            channel > 0 ? load_lanes(tile->excess + first) : splat(0)));
}
