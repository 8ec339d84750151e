/*
 * What a device needs to compare a query with every window of the rows, under 'window' or 'shape'.
 *
 * A window has `length` samples, and is compared as `points` blocks of `factor` samples each. Its
 * cost is that of aligning their z-scores (window_norm.h) with the query's, times the factor. Both
 * have each channel's gain (weights.h). A window that lacks the options' deviation in every channel
 * costs infinity, as one with a gap does, so every lower bound holds for it too.
 *
 * Windows are ruled out in groups (group_bound.h). A group's windows start one point apart, so
 * under 'shape' the device lays out the rough mean of the block at every column as `factor` combs,
 * each of the columns that are a block apart. A "place" is an index into those combs, end to end.
 * Where the factor is 1 the rows themselves are the only comb, and a place is a column.
 */
#ifndef GPUSDTW_WINDOW_SCAN_H
#define GPUSDTW_WINDOW_SCAN_H

#include <float.h>

#include "engine/base/row_table.h"
#include "engine/norm/window_norm.h"
#include "engine/search/course.h"
#include "engine/search/group_bound.h"

/* Each of these has `points` floats for each channel. Only the first three have its gain. */
typedef enum QueryTable
{
	TABLE_POINTS,
	TABLE_LOWS, /* of the points that each point of a window can be aligned with */
	TABLE_HIGHS,
	TABLE_GROUP_MIDDLES, /* the same range for any window of a group, from its core on, and shrunk
	                      */
	TABLE_GROUP_REACHES,
	TABLE_SKETCH, /* the z-scores of the means that a group's core would have if it matched */

	/* Only the first channel's points, shrunk, after `radius` infinities and before some more. */
	TABLE_PADDED
} QueryTable;

typedef struct WindowScan
{
	Options options;
	uint32_t length;
	uint32_t factor;
	uint32_t points;
	uint32_t radius; /* in points, and less than their number */
	uint32_t comb_length;
	GroupPlan groups;
	const float *tables;

	/* Finite, and before the factor. A window is not wanted if any bound on its cost is above it.
	 */
	float limit;
	const float *row_limits; /* unless NULL, one for each row instead */

	/* The device sets these. */
	RowTable rows;
	RowTable combs;
} WindowScan;

/* Some of the windows: those in a course of the tiles that cover places [from, to) of each comb. */
typedef struct WindowPass
{
	uint32_t from; /* a multiple of ROW_ALIGNMENT and of the group's size */
	uint32_t to;
	Course course;
	bool aligns_groups; /* if not, every group that the sieve keeps has its windows aligned */
} WindowPass;

typedef struct GroupRange
{
	uint32_t place; /* of the first window */
	uint32_t count;
} GroupRange;

ON_ANY_DEVICE size_t
table_offset(const WindowScan *scan, QueryTable table, uint32_t channel)
{
	return (size_t) table * round_up(scan->points * scan->options.channels, STRIP_COLUMNS) +
	       (size_t) channel * scan->points;
}

ON_ANY_DEVICE const float *
query_table(const WindowScan *scan, QueryTable table, uint32_t channel)
{
	return scan->tables + table_offset(scan, table, channel);
}

ON_ANY_DEVICE uint32_t
padded_length(const WindowScan *scan)
{
	return round_up(scan->points + 2 * scan->radius + scan->groups.size + STRIP_COLUMNS,
	                STRIP_COLUMNS);
}

/* After the tables come each channel's gain, and then its weight over that of the first. */
ON_ANY_DEVICE size_t
tables_size(const WindowScan *scan)
{
	return table_offset(scan, TABLE_PADDED, 0) + padded_length(scan) +
	       2 * (size_t) scan->options.channels;
}

ON_ANY_DEVICE const float *
channel_gains(const WindowScan *scan)
{
	return query_table(scan, TABLE_PADDED, 0) + padded_length(scan);
}

ON_ANY_DEVICE const float *
relative_weights(const WindowScan *scan)
{
	return channel_gains(scan) + scan->options.channels;
}

ON_ANY_DEVICE uint32_t
column_of_place(const WindowScan *scan, uint32_t place)
{
	return scan->factor == 1 ? place
	                         : place % scan->comb_length * scan->factor + place / scan->comb_length;
}

/* The block of the stream in which the window from this column ends. */
ON_ANY_DEVICE uint32_t
end_block(const WindowScan *scan, uint32_t start)
{
	return (start + scan->length - 1) / BLOCK_COLUMNS;
}

/* A group's windows that have no gap all lie in the row of its last window's start. */
ON_ANY_DEVICE uint32_t
row_of_group(const WindowScan *scan, uint32_t place)
{
	return row_of_column(&scan->rows, column_of_place(scan, place + scan->groups.size - 1));
}

/* In the units of the bounds, and finite. */
ON_ANY_DEVICE float
limit_of_group(const WindowScan *scan, uint32_t place)
{
	float limit =
		scan->groups.cost_unit *
		(scan->row_limits != NULL ? scan->row_limits[row_of_group(scan, place)] : scan->limit);

	return limit < FLT_MAX ? limit : FLT_MAX;
}

ON_ANY_DEVICE bool
is_flat_cost_wanted(const WindowScan *scan, uint32_t place)
{
	return scan->groups.flat_cost * scan->groups.cost_unit <=
	       limit_of_group(scan, place) * (float) scan->factor;
}

/* Steps from a flat group's first window to its last, and misses no block in which one ends. */
ON_ANY_DEVICE uint32_t
next_flat_window(const WindowScan *scan, uint32_t at)
{
	uint32_t last = scan->groups.size - 1;

	return at == last ? at + 1 : min_u32(at + scan->groups.flat_step, last);
}

/* The points of all a group's windows, or NULL if they are not in one row. */
ON_ANY_DEVICE Excerpt
group_excerpt(const WindowScan *scan, uint32_t place)
{
	return excerpt_of_row(&scan->combs, row_of_column(&scan->combs, place), place,
	                      scan->points + scan->groups.size - 1);
}

/* The samples of the window from any column, or NULL if it leaves its row or ends in a gap. */
ON_ANY_DEVICE Excerpt
window_excerpt(const WindowScan *scan, uint32_t start, float *limit)
{
	uint32_t row = row_of_column(&scan->rows, start);
	Excerpt window = excerpt_of_row(&scan->rows, row, start, scan->length);

	*limit = scan->row_limits != NULL ? scan->row_limits[row] : scan->limit;

	/* No point has these samples, so z-scoring would not come upon them. */
	for (uint32_t at = scan->points * scan->factor; at < scan->length; at++)
		for (size_t channel = 0; channel < scan->options.channels; channel++)
			if (window.samples != NULL && !is_sample(window.samples[channel * window.stride + at]))
				window.samples = NULL;
	return window;
}

ON_ANY_DEVICE uint32_t
pass_tiles(const WindowScan *scan, const WindowPass *pass)
{
	uint32_t groups = divide_up(pass->to - pass->from, scan->groups.size);

	return course_length(pass->course, divide_up(groups, scan->groups.in_tile) * scan->factor);
}

/* The combs take turns, so that a course with a long period still covers the whole stream. */
ON_ANY_DEVICE GroupRange
pass_tile(const WindowScan *scan, const WindowPass *pass, uint32_t along)
{
	uint32_t tile = course_part(pass->course, along);
	uint32_t first = pass->from + tile / scan->factor * scan->groups.in_tile * scan->groups.size;
	GroupRange range = {
		tile % scan->factor * scan->comb_length + first,
		min_u32(scan->groups.in_tile, divide_up(pass->to - first, scan->groups.size))};

	return range;
}

#endif
