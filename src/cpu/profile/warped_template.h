/*
 * Warped costs between windows, with one pair in each lane. warped.h has the bounds. Where
 * |i - j| is within the radius, the cost is
 *
 *     D(i, j) = (point[i] - sample[j])^2 + min(D(i-1, j-1), D(i-1, j), D(i, j-1))
 *
 * A scan or a tile puts consecutive windows in the lanes. Those that pass the bounds mostly come in
 * runs, so they are aligned where they are. sieve_template.h aligns groups with the same code.
 */

/* How often a bound is checked against the limit. */
#define BOUND_TERMS 8

/*
 * For groups, the points and the samples are the low ends of their ranges. All but the costs and
 * the bounds have a plane for each channel.
 */
typedef struct Workspace
{
	Floats *points;
	Floats *samples;
	Floats *high_points;
	Floats *high_samples;
	Floats *costs; /* of the last row that is done */
	Floats *ahead; /* a bound on the cost of the rows from each on */

	/* The one window that all lanes are compared with, and its envelope. */
	float *own;
	float *own_lows;
	float *own_highs;

	size_t plane;
	uint32_t channels;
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
	size_t plane = warped_scratch_points(table);
	size_t size = plane * table->channels;
	Floats *vectors = scratch;
	float *floats = (float *) (vectors + 6 * size);

	return (Workspace){vectors,
	                   vectors + size,
	                   vectors + 2 * size,
	                   vectors + 3 * size,
	                   vectors + 4 * size,
	                   vectors + 5 * size,
	                   floats,
	                   floats + size,
	                   floats + 2 * size,
	                   plane,
	                   table->channels};
}

/* The same, from that channel's plane on. */
SPECIALIZED Workspace
work_in_channel(Workspace work, uint32_t channel)
{
	size_t first = channel * work.plane;

	work.points += first;
	work.samples += first;
	work.high_points += first;
	work.high_samples += first;
	work.own += first;
	work.own_lows += first;
	work.own_highs += first;
	return work;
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

SPECIALIZED LaneLenses
lenses_at(const LensTable *lenses, uint32_t first)
{
	return (LaneLenses){floats_at(lenses->scales + first), floats_at(lenses->shifts + first),
	                    floats_at(lenses->factors + first), floats_at(lenses->offsets + first)};
}

/* A point or a sample. For a window, its two ends are the same. */
typedef struct Ranges
{
	Floats low;
	Floats high;
} Ranges;

SPECIALIZED Ranges
ranges_at(const Floats *lows, const Floats *highs, size_t at, bool are_groups)
{
	return (Ranges){lows[at], are_groups ? highs[at] : lows[at]};
}

SPECIALIZED Floats
add_cell(Ranges point, Ranges sample, Floats before, bool are_groups)
{
	Floats least_difference = point.low - sample.high;

	return add_square(are_groups ? clamp(splat(0), least_difference, point.high - sample.low)
	                             : least_difference,
	                  before);
}

/* Adds the cell's squares in the channels after the first. */
SPECIALIZED Floats
with_later_channels(Workspace work, size_t row, size_t column, Floats before, bool are_groups)
{
	Floats sum = splat(0);

	if (work.channels == 1)
		return before;
	for (size_t first = work.plane; first < work.channels * work.plane; first += work.plane)
		sum = add_cell(ranges_at(work.points, work.high_points, first + row, are_groups),
		               ranges_at(work.samples, work.high_samples, first + column, are_groups), sum,
		               are_groups);
	return before + sum;
}

/* The caller holds the first channel of the point and of the sample. */
SPECIALIZED Floats
cell_cost(Workspace work, size_t row, size_t column, Ranges point, Ranges sample, Floats before,
          bool are_groups)
{
	return add_cell(point, sample, with_later_channels(work, row, column, before, are_groups),
	                are_groups);
}

/* Two rows at once, so that their chains of dependent cells overlap. Returns the lower's least. */
SPECIALIZED Floats
advance_two_rows(BandShape shape, Workspace work, uint32_t row, bool are_groups)
{
	size_t first = row - min_u32(row, shape.radius);
	size_t last = min_u32(row + shape.radius, shape.length - 1);
	Ranges upper_point = ranges_at(work.points, work.high_points, row, are_groups);
	Ranges lower_point = ranges_at(work.points, work.high_points, row + 1, are_groups);
	Ranges sample = ranges_at(work.samples, work.high_samples, first, are_groups);
	Floats corner = first > 0 ? work.costs[first - 1] : splat(row == 0 ? 0 : INFINITY);
	Floats upper = cell_cost(work, row, first, upper_point, sample,
	                         least(corner, work.costs[first]), are_groups);
	Floats lower = row < shape.radius
	                   ? cell_cost(work, row + 1, first, lower_point, sample, upper, are_groups)
	                   : splat(INFINITY);
	Floats lowest = lower;

	corner = work.costs[first];
	work.costs[first] = lower;
	for (size_t column = first + 1; column <= last; column++)
	{
		Floats above = work.costs[column];
		Floats behind = least(upper, lower);

		sample = ranges_at(work.samples, work.high_samples, column, are_groups);
		upper = cell_cost(work, row, column, upper_point, sample,
		                  least(least(corner, above), upper), are_groups);
		lower =
			cell_cost(work, row + 1, column, lower_point, sample, least(behind, upper), are_groups);
		lowest = least(lowest, lower);
		corner = above;
		work.costs[column] = lower;
	}
	if (last + 1 < shape.length)
	{
		sample = ranges_at(work.samples, work.high_samples, last + 1, are_groups);
		work.costs[last + 1] = cell_cost(work, row + 1, last + 1, lower_point, sample,
		                                 least(upper, lower), are_groups);
		lowest = least(lowest, work.costs[last + 1]);
	}
	return lowest;
}

SPECIALIZED Floats
align_rows_of_lanes(BandShape shape, Workspace work, Floats limits, bool are_groups)
{
	Ranges point = ranges_at(work.points, work.high_points, 0, are_groups);
	uint32_t row = shape.length % 2;
	Floats sum = splat(0);

	/* With an odd length, the first row is done alone. */
	for (uint32_t column = 0; column < shape.length; column++)
		if (row == 1 && column <= shape.radius)
			work.costs[column] = sum = cell_cost(
				work, 0, column, point,
				ranges_at(work.samples, work.high_samples, column, are_groups), sum, are_groups);
		else
			work.costs[column] = splat(INFINITY);
	for (; row < shape.length; row += 2)
	{
		Floats lowest = advance_two_rows(shape, work, row, are_groups);

		if (!are_groups)
			lowest += work.ahead[row + 2];
		if (!any_set(lowest <= limits))
			return splat(INFINITY);
	}
	return work.costs[shape.length - 1];
}

/*
 * If every lane is sure to end above its limit, they may all be given as infinite. The compiler
 * makes a loop for one channel from the first call.
 */
SPECIALIZED Floats
align_lanes(BandShape shape, Workspace work, Floats limits, bool are_groups)
{
	Workspace single = work;

	single.channels = 1;
	return work.channels == 1 ? align_rows_of_lanes(shape, single, limits, are_groups)
	                          : align_rows_of_lanes(shape, work, limits, are_groups);
}

TARGET static Floats
align_window_pairs(const WindowTable *table, Workspace work, Floats limits)
{
	return align_lanes(window_band(table), work, limits, false);
}

SPECIALIZED void
fill_lane(const WindowTable *table, uint32_t window, Floats *vectors, uint32_t lane)
{
	Lens lens = lens_of(&table->lenses, window);
	const float *values = table->values + window;

	for (size_t at = 0, length = table->length; at < length; at++)
		((float *) &vectors[at])[lane] = through_lens(lens, values[at]);
}

TARGET static void
align_pairs(const WindowTable *table, WindowPair *pairs, uint32_t count, ProfileThread *thread)
{
	Workspace work = workspace_in(thread->scratch, table);
	uint64_t cells = table->channels * band_cells(table->length, table->radius);

	memset(thread->scratch, 0, (char *) work.own - (char *) thread->scratch);
	for (uint32_t first = 0; first < count && may_go_on(thread, cells); first += LANES)
	{
		uint32_t lanes = min_u32(LANES, count - first);
		Floats costs;

		for (uint32_t channel = 0; channel < table->channels; channel++)
			for (uint32_t lane = 0; lane < lanes; lane++)
			{
				const WindowPair *pair = &pairs[first + lane];
				Workspace plane = work_in_channel(work, channel);

				fill_lane(table, window_in_channel(table, pair->window, channel), plane.points,
				          lane);
				fill_lane(table, window_in_channel(table, pair->neighbour, channel), plane.samples,
				          lane);
			}
		costs = align_window_pairs(table, work, splat(INFINITY));
		for (uint32_t lane = 0; lane < lanes; lane++)
			pairs[first + lane].cost = rounded_cost(table, costs[lane]);
	}
}

/* The lanes' samples against the own window's envelope. It adds one channel to the sum. */
SPECIALIZED Floats
bound_samples(const WindowTable *table, Workspace work, uint32_t first, Floats limits, Floats sum)
{
	LaneLenses lenses = lenses_at(&table->lenses, first);
	const float *values = table->values + first;
	Floats sums[2] = {sum};
	uint32_t position = 0;

	for (uint32_t at = BOUND_TERMS; at <= table->length && any_set(sum <= limits);
	     at += BOUND_TERMS)
	{
		UNROLL
		for (int term = 0; term < BOUND_TERMS; term++, position = next_position(table, position))
		{
			Floats sample = through_lenses(lenses, values + position);

			sums[term % 2] = add_square(sample - clamp(sample, splat(work.own_lows[position]),
			                                           splat(work.own_highs[position])),
			                            sums[term % 2]);
		}
		sum = sums[0] + sums[1];
	}
	return sum;
}

/*
 * The own window against the lanes' envelopes, from the end, in one channel. It prepares their
 * alignment. A later channel adds to the bounds of those before it.
 */
SPECIALIZED bool
bound_points(const WindowTable *table, Workspace work, bool is_later, uint32_t first, Floats limits,
             Ints within)
{
	LaneLenses lenses = lenses_at(&table->lenses, first);
	const float *values = table->values + first;
	const float *lows = table->lows + first;
	const float *highs = table->highs + first;
	Floats sum = choose(within, splat(0), splat(INFINITY));
	Floats earlier = sum;

	if (is_later)
		earlier = work.ahead[0];
	work.ahead[table->length] = sum;
	for (size_t at = table->length; at-- > 0;)
	{
		Floats point = splat(work.own[at]);

		sum = add_square(point - clamp(point, through_lenses(lenses, lows + at),
		                               through_lenses(lenses, highs + at)),
		                 sum);
		if (is_later)
			work.ahead[at] += sum;
		else
			work.ahead[at] = sum;
		work.points[at] = point;
		work.samples[at] = through_lenses(lenses, values + at);
		if (at % BOUND_TERMS == 0 && !any_set(earlier + sum <= limits))
			return false;
	}
	return true;
}

SPECIALIZED void
take_own_channel(const WindowTable *table, Workspace work, uint32_t window)
{
	Lens lens = lens_of(&table->lenses, window);
	LaneLenses same = {splat(lens.scale), splat(lens.shift), splat(lens.factor),
	                   splat(lens.offset)};

	for (uint32_t at = 0; at < table->length; at += LANES)
	{
		*(LooseFloats *) (work.own + at) = through_lenses(same, table->values + window + at);
		*(LooseFloats *) (work.own_lows + at) = through_lenses(same, table->lows + window + at);
		*(LooseFloats *) (work.own_highs + at) = through_lenses(same, table->highs + window + at);
	}
}

SPECIALIZED void
take_own_window(const WindowTable *table, Workspace work, uint32_t window)
{
	for (uint32_t channel = 0; channel < table->channels; channel++)
		take_own_channel(table, work_in_channel(work, channel),
		                 window_in_channel(table, window, channel));
}

/* Of the own window with those from `first` on. A sum above its limit may be given as infinite. */
TARGET static Floats
bounded_sums(const WindowTable *table, Workspace work, uint32_t first, Floats limits,
             ProfileThread *thread)
{
	uint64_t channels = table->channels;
	Floats sum = bound_samples(table, work, first, limits, splat(0));
	Ints within;

	for (uint32_t channel = 1; channel < channels && any_set(sum <= limits); channel++)
		sum = bound_samples(table, work_in_channel(work, channel),
		                    window_in_channel(table, first, channel), limits, sum);
	within = sum <= limits;
	if (!may_go_on(thread, channels * table->length) || !any_set(within) ||
	    !bound_points(table, work, false, first, limits, within))
		return splat(INFINITY);
	for (uint32_t channel = 1; channel < channels; channel++)
		if (!bound_points(table, work_in_channel(work, channel), true,
		                  window_in_channel(table, first, channel), limits, within))
			return splat(INFINITY);
	if (!may_go_on(thread, channels * band_cells(table->length, table->radius)))
		return splat(INFINITY);
	return align_window_pairs(table, work, limits);
}

TARGET static void
scan_part(const WindowTable *table, NeighbourScan *scan, uint32_t from, uint32_t to,
          ProfileThread *thread)
{
	Workspace work = workspace_in(thread->scratch, table);

	take_own_window(table, work, scan->window);
	for (uint32_t first = table->next_candidate[from]; first < to && !thread->is_cancelled;
	     first = table->next_candidate[first + LANES])
	{
		Floats limits = splat(limit_against(table, nearest_read(&scan->nearest), first));
		Floats sums;

		if (limits[0] == NO_LIMIT)
			return;
		for (uint32_t lane = to - first; lane < LANES; lane++)
			limits[lane] = NO_LIMIT;
		sums = bounded_sums(table, work, first, limits, thread);
		for (uint32_t lane = 0; any_set(sums <= limits) && lane < LANES; lane++)
			if (sums[lane] <= limits[lane])
				nearest_offer(&scan->nearest,
				              nearest_of(rounded_cost(table, sums[lane]), first + lane));
	}
}

/* What the windows from `first` on ask of their neighbours in the group that starts at `row`. */
SPECIALIZED Floats
column_limits(const WindowTable *table, uint32_t row, uint32_t first)
{
	Floats limits = {0};

	for (uint32_t lane = 0; lane < LANES; lane++)
		limits[lane] = limit_against(table, nearest_to_beat(table, first + lane), row);
	return limits;
}

/* A group's rows against one vector of columns. */
SPECIALIZED void
compare_rows(const WindowTable *table, Workspace work, uint32_t first_row, uint32_t first,
             ProfileThread *thread)
{
	Floats of_columns = column_limits(table, first_row, first);

	for (uint32_t row = first_row; row < first_row + GROUP_WINDOWS && !thread->is_cancelled; row++)
	{
		Floats of_row = splat(limit_against(table, nearest_to_beat(table, row), first));
		Floats limits = choose(of_row > of_columns, of_row, of_columns);
		Floats sums;

		if (table->kinds[row] != WINDOW_COMPARED)
			continue;
		for (uint32_t lane = 0; lane < LANES && first + lane < table->first_later[row]; lane++)
			limits[lane] = NO_LIMIT;
		take_own_window(table, work, row);
		sums = bounded_sums(table, work, first, limits, thread);
		for (uint32_t lane = 0; any_set(sums <= limits) && lane < LANES; lane++)
			if (sums[lane] <= limits[lane])
				offer_pair(table, row, first + lane, rounded_cost(table, sums[lane]));
	}
}

TARGET static void
compare_tile(const WindowTable *table, Tile tile, ProfileThread *thread)
{
	for (uint32_t at = 0; at < GROUP_WINDOWS; at += LANES)
		compare_rows(table, workspace_in(thread->scratch, table), tile.row * GROUP_WINDOWS,
		             tile.column * GROUP_WINDOWS + at, thread);
}
