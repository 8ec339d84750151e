/*
 * A bound on the warped costs of a whole tile of pairs, from one alignment.
 *
 * A group is GROUP_WINDOWS consecutive windows, and a tile is all the pairs between two groups. The
 * lenses of a group's windows are nearly the same. So the group has one lens, and a margin around
 * what that shows, which holds whatever the windows' own lenses show.
 *
 * Two groups are aligned as two windows are, but over all their samples and in a band that holds
 * the bands of all their pairs. A cell's difference is the gap between two ranges. A row that not
 * every window has costs nothing, so the path of any pair can be extended to both corners for free.
 * Rounding is monotone, so the result is at most the sum of any pair in the tile. LB_Keogh comes
 * first, in both directions, with the samples that every window has against the other's envelope.
 */
#ifndef GPUSDTW_GROUPS_H
#define GPUSDTW_GROUPS_H

#include "engine/profile/warped.h"

#define TILE_PAIRS (GROUP_WINDOWS * GROUP_WINDOWS)

/* The first group holds the earlier window of each pair. */
typedef struct Tile
{
	uint32_t row;
	uint32_t column;
} Tile;

typedef struct Range
{
	float low;
	float high;
} Range;

/* Fills in the table's groups, once its windows have their lenses. */
extern void describe_groups(WindowTable *table, Host *host);

ON_ANY_DEVICE BandShape
group_band(const WindowTable *table)
{
	BandShape shape = {table->length + GROUP_WINDOWS - 1, table->radius + GROUP_WINDOWS - 1};

	return shape;
}

ON_ANY_DEVICE bool
is_in_every_window(const WindowTable *table, uint32_t position)
{
	return position >= GROUP_WINDOWS - 1 && position < table->length;
}

/* The values of consecutive groups at one position lie side by side. */
ON_ANY_DEVICE uint32_t
dealt_place(const GroupTable *groups, uint32_t group, uint32_t position)
{
	return position % GROUP_WINDOWS * groups->size + position / GROUP_WINDOWS + group;
}

/* For a group's lens, slope and margin. */
ON_ANY_DEVICE Range
range_through(Lens lens, float slope, float margin, float value)
{
	float centre = through_lens(lens, value);
	float reach = fmaf(fabsf(centre), slope, margin);
	Range range = {centre - reach, centre + reach};

	return range;
}

ON_ANY_DEVICE Nearest
worst_nearest(const WindowTable *table, uint32_t group)
{
	Nearest worst = 0;

	for (uint32_t at = 0; at < GROUP_WINDOWS; at++)
	{
		Nearest nearest = nearest_to_beat(table, group * GROUP_WINDOWS + at);

		worst = nearest > worst ? nearest : worst;
	}
	return worst;
}

/* A tile whose bound is above this gives no window a nearer neighbour. It may be negative. */
ON_ANY_DEVICE float
tile_limit(const WindowTable *table, Tile tile)
{
	const GroupTable *groups = &table->groups;
	uint32_t row = tile.row * GROUP_WINDOWS;
	uint32_t column = tile.column * GROUP_WINDOWS;

	if (tile.column >= groups->count || groups->lenses.offsets[tile.row] == INFINITY ||
	    groups->lenses.offsets[tile.column] == INFINITY ||
	    table->first_later[row] >= column + GROUP_WINDOWS)
		return NO_LIMIT;
	return fmaxf(limit_against(table, worst_nearest(table, tile.row), column),
	             limit_against(table, worst_nearest(table, tile.column), row));
}

/* If not, its pairs are compared one by one. A later channel without a bound costs nothing. */
ON_ANY_DEVICE bool
tile_has_bound(const WindowTable *table, Tile tile)
{
	return table->groups.margins[tile.row] < INFINITY &&
	       table->groups.margins[tile.column] < INFINITY;
}

#endif
