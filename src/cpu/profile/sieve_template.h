/*
 * The bound of groups.h, with one tile in each lane. Those are consecutive tiles of a diagonal,
 * because their alignments last about equally long. It needs warped_template.h.
 */

typedef struct LaneGroups
{
	const GroupTable *table;
	uint32_t first;
	LaneLenses lenses;
	Floats slope;
	Floats margin;
} LaneGroups;

SPECIALIZED LaneGroups
groups_at(const GroupTable *groups, uint32_t first, uint32_t channel)
{
	first = group_in_channel(groups, first, channel);
	return (LaneGroups){groups, first, lenses_at(&groups->lenses, first),
	                    floats_at(groups->slopes + first), floats_at(groups->margins + first)};
}

/* As range_through. */
SPECIALIZED Ranges
ranges_through(const LaneGroups *groups, const float *values, uint32_t position)
{
	Floats centre = through_lenses(groups->lenses,
	                               values + dealt_place(groups->table, groups->first, position));
	Floats reach = fused((Floats) ((Ints) centre & INT32_MAX), groups->slope, groups->margin);

	return (Ranges){centre - reach, centre + reach};
}

/* LB_Keogh. Returns the limits, less those that it has passed. */
SPECIALIZED Floats
bound_rows(const WindowTable *table, uint32_t first_row, uint32_t first_column, Floats limits)
{
	const GroupTable *groups = &table->groups;
	Floats sum = splat(0);

	for (uint32_t channel = 0; channel < table->channels; channel++)
	{
		LaneGroups rows = groups_at(groups, first_row, channel);
		LaneGroups columns = groups_at(groups, first_column, channel);
		uint32_t position = 0;

		for (uint32_t at = 0; at < table->length && any_set(sum <= limits);
		     at++, position = next_position(table, position))
			if (is_in_every_window(table, position))
				sum = add_cell(ranges_through(&rows, groups->values, position),
				               (Ranges){ranges_through(&columns, groups->lows, position).low,
				                        ranges_through(&columns, groups->highs, position).high},
				               sum, true);
	}
	return choose(sum <= limits, limits, splat(NO_LIMIT));
}

/* The points of a row that costs nothing range over everything. */
SPECIALIZED void
fill_ranges(const WindowTable *table, Workspace work, const LaneGroups *rows,
            const LaneGroups *columns)
{
	for (uint32_t at = 0; at < group_band(table).length; at++)
	{
		Ranges point = is_in_every_window(table, at)
		                   ? ranges_through(rows, table->groups.values, at)
		                   : (Ranges){splat(-INFINITY), splat(INFINITY)};
		Ranges sample = ranges_through(columns, table->groups.values, at);

		work.points[at] = point.low;
		work.high_points[at] = point.high;
		work.samples[at] = sample.low;
		work.high_samples[at] = sample.high;
	}
}

/* Returns the lanes whose bounds are within their limits. */
SPECIALIZED Ints
bound_tiles(const WindowTable *table, Tile first, Floats limits, ProfileThread *thread)
{
	Workspace work = workspace_in(thread->scratch, table);
	BandShape shape = group_band(table);
	uint64_t channels = table->channels;

	limits = bound_rows(table, first.row, first.column, limits);
	limits = bound_rows(table, first.column, first.row, limits);
	if (!may_go_on(thread, channels * table->length) || !any_set(limits != NO_LIMIT) ||
	    !may_go_on(thread, channels * band_cells(shape.length, shape.radius)))
		return (Ints){0};
	for (uint32_t channel = 0; channel < channels; channel++)
	{
		LaneGroups rows = groups_at(&table->groups, first.row, channel);
		LaneGroups columns = groups_at(&table->groups, first.column, channel);

		fill_ranges(table, work_in_channel(work, channel), &rows, &columns);
	}
	return align_lanes(shape, work, limits, true) <= limits;
}

TARGET static uint32_t
sieve_tiles(const WindowTable *table, Tile first, Tile *kept, ProfileThread *thread)
{
	uint32_t count = 0;

	for (uint32_t end = first.row + SIEVE_ROWS;
	     first.row < end && first.column < table->groups.count && !thread->is_cancelled;
	     first = (Tile){first.row + LANES, first.column + LANES})
	{
		Floats limits = splat(NO_LIMIT);
		Ints within;

		for (uint32_t lane = 0; lane < LANES; lane++)
		{
			Tile tile = {first.row + lane, first.column + lane};
			float limit = tile_limit(table, tile);

			if (limit != NO_LIMIT && tile_has_bound(table, tile))
				limits[lane] = limit;
			else if (limit != NO_LIMIT)
				kept[count++] = tile;
		}
		within = bound_tiles(table, first, limits, thread);
		for (uint32_t lane = 0; lane < LANES; lane++)
			if (within[lane] != 0)
				kept[count++] = (Tile){first.row + lane, first.column + lane};
	}
	return count;
}
