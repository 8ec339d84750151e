/*
 * Warped costs between windows, with one pair in each lane. warped.h has the bounds. Where
 * |i - j| is within the radius, the cost is
 *
 *     D(i, j) = (point[i] - sample[j])^2 + min(D(i-1, j-1), D(i-1, j), D(i, j-1))
 *
 * A scan puts consecutive windows in the lanes. Those that pass the bounds mostly come in runs, so
 * they are aligned where they are.
 */

/* How often a bound is checked against the limit. */
#define BOUND_TERMS 8

/* The range of the points that one sample of a window can be aligned with. */
typedef struct SampleRange
{
	uint32_t position;
	float low;
	float high;
} SampleRange;

typedef struct Workspace
{
	Floats *points;
	Floats *samples;
	Floats *costs; /* of the last row that is done */
	Floats *ahead; /* a bound on the cost of the rows from each on */
	SampleRange *ranges;
} Workspace;

typedef struct LaneLenses
{
	Floats scale;
	Floats shift;
	Floats factor;
	Floats offset;
} LaneLenses;

SPECIALIZED Workspace
workspace_in(void *scratch, const WindowTable *table)
{
	Floats *vectors = scratch;
	size_t size = table->length + 1;

	return (Workspace){vectors, vectors + size, vectors + 2 * size, vectors + 3 * size,
	                   (SampleRange *) (vectors + 4 * size)};
}

SPECIALIZED Floats
floats_at(const float *values)
{
	return *(const LooseFloats *) values;
}

SPECIALIZED Floats
through_lenses(LaneLenses lenses, const float *values)
{
	return fused(fused(floats_at(values), lenses.scale, lenses.shift), lenses.factor,
	             lenses.offset);
}

SPECIALIZED Floats
add_square(Floats difference, Floats sum)
{
	return fused(difference, difference, sum);
}

/* Two rows at once, so that their chains of dependent cells overlap. Returns the lower's least. */
SPECIALIZED Floats
advance_two_rows(const WindowTable *table, Workspace work, uint32_t row)
{
	size_t first = row - min_u32(row, table->radius);
	size_t last = min_u32(row + table->radius, table->length - 1);
	Floats upper_point = work.points[row];
	Floats lower_point = work.points[row + 1];
	Floats corner = first > 0 ? work.costs[first - 1] : splat(row == 0 ? 0 : INFINITY);
	Floats upper = add_square(upper_point - work.samples[first], least(corner, work.costs[first]));
	Floats lower = row < table->radius ? add_square(lower_point - work.samples[first], upper)
	                                   : splat(INFINITY);
	Floats lowest = lower;

	corner = work.costs[first];
	work.costs[first] = lower;
	for (size_t column = first + 1; column <= last; column++)
	{
		Floats sample = work.samples[column];
		Floats above = work.costs[column];
		Floats behind = least(upper, lower);

		upper = add_square(upper_point - sample, least(least(corner, above), upper));
		lower = add_square(lower_point - sample, least(behind, upper));
		lowest = least(lowest, lower);
		corner = above;
		work.costs[column] = lower;
	}
	if (last + 1 < table->length)
	{
		work.costs[last + 1] =
			add_square(lower_point - work.samples[last + 1], least(upper, lower));
		lowest = least(lowest, work.costs[last + 1]);
	}
	return lowest;
}

/* If every lane is sure to end above the limit, they may all be given as infinite. */
TARGET static Floats
align_lanes(const WindowTable *table, Workspace work, float limit)
{
	uint32_t row = table->length % 2;
	Floats sum = splat(0);

	/* With an odd length, the first row is done alone. */
	for (uint32_t column = 0; column < table->length; column++)
		if (row == 1 && column <= table->radius)
			work.costs[column] = sum = add_square(work.points[0] - work.samples[column], sum);
		else
			work.costs[column] = splat(INFINITY);
	for (; row < table->length; row += 2)
		if (!any_set(advance_two_rows(table, work, row) + work.ahead[row + 2] <= limit))
			return splat(INFINITY);
	return work.costs[table->length - 1];
}

SPECIALIZED void
fill_lane(const WindowTable *table, uint32_t window, Floats *vectors, uint32_t lane)
{
	Lens lens = lens_of(table, window);
	const float *values = table->values + window;

	for (size_t at = 0, length = table->length; at < length; at++)
		((float *) &vectors[at])[lane] = through_lens(lens, values[at]);
}

TARGET static void
align_pairs(const WindowTable *table, WindowPair *pairs, uint32_t count, ProfileThread *thread)
{
	Workspace work = workspace_in(thread->scratch, table);
	uint64_t cells = band_cells(table->length, table->radius);

	memset(thread->scratch, 0, (char *) work.ranges - (char *) thread->scratch);
	for (uint32_t first = 0; first < count && may_go_on(thread, cells); first += LANES)
	{
		uint32_t lanes = min_u32(LANES, count - first);
		Floats costs;

		for (uint32_t lane = 0; lane < lanes; lane++)
		{
			fill_lane(table, pairs[first + lane].window, work.points, lane);
			fill_lane(table, pairs[first + lane].neighbour, work.samples, lane);
		}
		costs = align_lanes(table, work, INFINITY);
		for (uint32_t lane = 0; lane < lanes; lane++)
			pairs[first + lane].cost = rounded_cost(table, costs[lane]);
	}
}

/* The windows' samples against the envelope of the points. Returns the lanes within the limit. */
SPECIALIZED Ints
bound_samples(const WindowTable *table, Workspace work, LaneLenses lenses, uint32_t first,
              float limit)
{
	const float *values = table->values + first;
	Floats sums[2] = {{0}};
	Ints within;
	uint32_t at = 0;

	do
	{
		UNROLL
		for (int term = 0; term < BOUND_TERMS; term++, at++)
		{
			SampleRange range = work.ranges[at];
			Floats sample = through_lenses(lenses, values + range.position);

			sums[term % 2] = add_square(sample - clamp(sample, splat(range.low), splat(range.high)),
			                            sums[term % 2]);
		}
		within = sums[0] + sums[1] <= limit;
	} while (any_set(within) && at < table->length);
	return within;
}

/* The points against the windows' envelopes, from the end. It fills in `ahead` and the samples. */
SPECIALIZED bool
bound_points(const WindowTable *table, Workspace work, LaneLenses lenses, uint32_t first,
             float limit, Ints within)
{
	const float *values = table->values + first;
	const float *lows = table->lows + first;
	const float *highs = table->highs + first;
	Floats sum = choose(within, splat(0), splat(INFINITY));

	work.ahead[table->length] = sum;
	for (size_t at = table->length; at-- > 0;)
	{
		Floats point = work.points[at];

		sum = add_square(point - clamp(point, through_lenses(lenses, lows + at),
		                               through_lenses(lenses, highs + at)),
		                 sum);
		work.ahead[at] = sum;
		work.samples[at] = through_lenses(lenses, values + at);
		if (at % BOUND_TERMS == 0 && !any_set(sum <= limit))
			return false;
	}
	return true;
}

/* The last ranges hold everything, so that they add nothing to a bound. */
SPECIALIZED void
prepare_points(const WindowTable *table, Workspace work, uint32_t window)
{
	Lens lens = lens_of(table, window);
	uint32_t position = 0;

	for (uint32_t at = 0; at < table->length; at++, position = next_position(table, position))
	{
		work.points[at] = splat(through_lens(lens, table->values[window + at]));
		work.ranges[at] =
			(SampleRange){position, through_lens(lens, table->lows[window + position]),
		                  through_lens(lens, table->highs[window + position])};
	}
	for (uint32_t at = table->length; at % BOUND_TERMS != 0; at++)
		work.ranges[at] = (SampleRange){0, -FLT_MAX, FLT_MAX};
}

TARGET static void
scan_part(const WindowTable *table, NeighbourScan *scan, uint32_t from, uint32_t to,
          ProfileThread *thread)
{
	Workspace work = workspace_in(thread->scratch, table);
	uint64_t cells = band_cells(table->length, table->radius);

	prepare_points(table, work, scan->window);
	for (uint32_t first = table->next_candidate[from]; first < to;
	     first = table->next_candidate[first + LANES])
	{
		Nearest nearest = nearest_read(&scan->nearest);
		float limit = limit_to_beat(table, nearest);
		LaneLenses lenses = {floats_at(table->scales + first), floats_at(table->shifts + first),
		                     floats_at(table->factors + first), floats_at(table->offsets + first)};
		Ints within;
		Floats costs;

		if (is_unbeatable(nearest, first) || !may_go_on(thread, table->length))
			return;
		for (uint32_t lane = to - first; lane < LANES; lane++)
			lenses.offset[lane] = INFINITY;
		within = bound_samples(table, work, lenses, first, limit);
		if (!any_set(within) || !bound_points(table, work, lenses, first, limit, within))
			continue;
		costs = align_lanes(table, work, limit);
		for (uint32_t lane = 0; lane < LANES; lane++)
			if (costs[lane] <= limit)
				nearest_offer(&scan->nearest,
				              nearest_of(rounded_cost(table, costs[lane]), first + lane));
		if (!may_go_on(thread, cells))
			return;
	}
}
