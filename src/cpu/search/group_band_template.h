/* The second and third bounds of engine/search/group_bound.h, with a group in each lane. */

#define BAND_COLUMNS 4

SPECIALIZED void
load_values(const WindowLanes *lanes, uint32_t channel, uint32_t count, Floats *values)
{
	const float *rows[LANES];

	for (int lane = 0; lane < LANES; lane++)
		rows[lane] =
			lanes->excerpts[lane].samples + (size_t) channel * lanes->excerpts[lane].stride;
	transpose_rows(rows, count, values);
}

/* Takes the first value of the core from all the values, as their pivot. */
SPECIALIZED GroupLens
focus_channel(const WindowScan *scan, Floats *values)
{
	Floats pivot = values[scan->groups.size];
	PowerSums halves[2] = {{splat(0), splat(0)}, {splat(0), splat(0)}};
	GroupFocus focus;
	uint32_t at = 0;

	for (; at + 1 < scan->points; at += 2)
	{
		halves[0] = add_value(halves[0], values[at] -= pivot);
		halves[1] = add_value(halves[1], values[at + 1] -= pivot);
	}
	if (at < scan->points)
		halves[0] = add_value(halves[0], values[at] -= pivot);
	focus = focus_first_window(scan, (PowerSums){halves[0].values + halves[1].values,
	                                             halves[0].squares + halves[1].squares});
	for (at = 0; at + 1 < scan->groups.size; at++)
		focus = focus_next_window(scan, focus, values[at], values[scan->points + at] - pivot);
	return lens_of_focus(scan, focus, pivot);
}

/* It stops once no lane has room. */
SPECIALIZED Floats
bound_core(const WindowScan *scan, Metric metric, uint32_t channel, GroupLens lens,
           const Floats *core, Floats room)
{
	const float *middles = query_table(scan, TABLE_GROUP_MIDDLES, channel);
	const float *reaches = query_table(scan, TABLE_GROUP_REACHES, channel);
	Floats cost = splat(0);

	for (size_t first = 0;
	     first < (size_t) scan->groups.strips * STRIP_COLUMNS && any_within(cost, room);
	     first += STRIP_COLUMNS)
	{
		Floats part = splat(0);

		UNROLL
		for (size_t at = first; at < first + STRIP_COLUMNS; at++)
			part =
				add_range_cost(metric, score_range(lens, core[at]), middles[at], reaches[at], part);
		cost += part;
	}
	return cost;
}

TARGET static void
focus_groups(const WindowScan *scan, WindowLanes *groups, float *scratch)
{
	Floats *values = (Floats *) scratch;
	Floats room = load_lanes(groups->room);

	for (uint32_t channel = scan->options.channels; channel-- > 0 && any_set(room >= 0);)
	{
		const Floats *core = values + scan->groups.size;
		float weight = relative_weights(scan)[channel];
		Floats own_room = room * (1 / weight);
		GroupLens lens;
		Floats cost;

		load_values(groups, channel, scan->points + scan->groups.size - 1, values);
		lens = focus_channel(scan, values);
		cost = scan->options.metric == METRIC_EUCLIDEAN
		           ? bound_core(scan, METRIC_EUCLIDEAN, channel, lens, core, own_room)
		           : bound_core(scan, METRIC_MANHATTAN, channel, lens, core, own_room);
		if (channel > 0)
			room -= cost * weight;
		else
			room -= choose(cost <= room, splat(0), splat(INFINITY));
		store_lanes(groups->lens[0], lens.mean);
		store_lanes(groups->lens[1], lens.mean_reach);
		store_lanes(groups->lens[2], lens.gain);
		store_lanes(groups->lens[3], lens.gain_reach);
	}
	store_lanes(groups->room, room);
}

/* A few columns of the band, each with its range of z-scores and its cell in the latest row. */
typedef struct BandStep
{
	Floats lows[BAND_COLUMNS];
	Floats highs[BAND_COLUMNS];
	Floats cells[BAND_COLUMNS];
	Floats penalty;
} BandStep;

/* Computes the next row in columns [first, end), given the cells before them in both rows. */
SPECIALIZED void
advance_band_row(Variant variant, BandStep *step, float point, int first, int end, Floats corner,
                 Floats left)
{
	UNROLL
	for (int column = first; column < end; column++)
	{
		Floats above = step->cells[column];
		Floats difference = point - clamp(splat(point), step->lows[column], step->highs[column]);

		left = next_cell(variant, step->penalty, difference, cells_of(corner), cells_of(left),
		                 cells_of(above))
		           .best.cost;
		step->cells[column] = left;
		corner = above;
	}
}

/* Each column starts and ends a row after the one before. Returns the least cell of the last. */
SPECIALIZED Floats
advance_band(Variant variant, BandStep step, const float *points, size_t width, Floats *band)
{
	Floats minimum = splat(INFINITY);

	UNROLL
	for (int row = 0; row < BAND_COLUMNS - 1; row++)
		advance_band_row(variant, &step, points[row], 0, row + 1, band[row], band[row + 1]);
	for (size_t row = BAND_COLUMNS - 1; row < width; row++)
	{
		advance_band_row(variant, &step, points[row], 0, BAND_COLUMNS, band[row], band[row + 1]);
		minimum = least(minimum, band[row - (BAND_COLUMNS - 1)] = step.cells[BAND_COLUMNS - 1]);
	}
	UNROLL
	for (int done = 0; done < BAND_COLUMNS - 1; done++)
	{
		advance_band_row(variant, &step, points[width + done], done + 1, BAND_COLUMNS,
		                 step.cells[done], splat(INFINITY));
		minimum =
			least(minimum, band[width + done - (BAND_COLUMNS - 1)] = step.cells[BAND_COLUMNS - 1]);
	}
	return minimum;
}

/* Returns the room that is left. */
SPECIALIZED Floats
align_cores(const WindowScan *scan, Variant variant, Host *host, GroupLens lens, Floats room,
            float *scratch)
{
	const float *middles = query_table(scan, TABLE_GROUP_MIDDLES, 0);
	const float *reaches = query_table(scan, TABLE_GROUP_REACHES, 0);
	const float *points = query_table(scan, TABLE_PADDED, 0) + 1;
	size_t count = (size_t) scan->groups.strips * STRIP_COLUMNS;
	size_t width = max_u32(scan->groups.band_width, BAND_COLUMNS - 1);
	uint32_t size = scan->groups.size;
	Floats *values = (Floats *) scratch + size;
	Floats *ceilings = values + scan->points;
	Floats *ahead = ceilings + count; /* what the columns after each step add */
	Floats *band = ahead + count / BAND_COLUMNS;
	Floats pivot = values[0];
	Floats cost = splat(0);

	for (size_t at = count; at-- > 0;)
	{
		ScoreRange range = score_range(lens, values[at] - pivot);

		if (at % BAND_COLUMNS == BAND_COLUMNS - 1)
			ahead[at / BAND_COLUMNS] = cost;
		ceilings[at] = range.middle + range.reach;
		values[at] = range.middle - range.reach;
		cost = add_range_cost(variant.metric, range, middles[at], reaches[at], cost);
	}
	open_band(scan, variant.metric, score_edge(lens, pivot, scratch, LANES, 0, size),
	          (float *) band, LANES, width);
	for (size_t first = 0, unpolled = 0; first < count && any_within(cost, room);
	     first += BAND_COLUMNS)
	{
		BandStep step = {.penalty = splat(scan->groups.penalty)};

		UNROLL
		for (int column = 0; column < BAND_COLUMNS; column++)
		{
			step.lows[column] = values[first + column];
			step.highs[column] = ceilings[first + column];
			step.cells[column] = splat(INFINITY);
		}
		cost =
			advance_band(variant, step, points + first, width, band) + ahead[first / BAND_COLUMNS];
		if ((unpolled += width) < POLL_CELLS / (LANES * BAND_COLUMNS))
			continue;
		unpolled = 0;
		if (!host->keep_going(host))
			break;
	}
	if (!any_within(cost, room))
		return room - cost;
	return room - close_band(scan, variant.metric,
	                         score_edge(lens, pivot, scratch, LANES, size + count,
	                                    scan->points + size - 1),
	                         (float *) band, LANES, width);
}

/* No lens may be NaN. */
TARGET static void
align_groups(const WindowScan *scan, Host *host, WindowLanes *groups, float *scratch)
{
	const Options options = {scan->options.metric, .penalty = scan->groups.penalty};
	GroupLens lens = {load_lanes(groups->lens[0]), load_lanes(groups->lens[1]),
	                  load_lanes(groups->lens[2]), load_lanes(groups->lens[3])};

	load_values(groups, 0, scan->points + scan->groups.size - 1, (Floats *) scratch);
#define ALIGN_CORES(variant)                                                                       \
	store_lanes(groups->room,                                                                      \
	            align_cores(scan, variant, host, lens, load_lanes(groups->room), scratch))
	WITH_METRIC(WITH_PENALTY, &options, false, false, ALIGN_CORES);
}
