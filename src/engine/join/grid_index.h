/*
 * A grid over a few dimensions, whose cells are wider than epsilon.
 *
 * Cells are numbered as in a C array, and the points are sorted by that number and cut into packs.
 * A neighbouring cell's number differs by one of a few shifts, plus -1, 0 or 1. So the neighbours
 * of any run of points lie in that run's span of cells, moved by each shift: a few runs of packs,
 * however full or empty the cells are. A kernel compares a tile, one run, with all of those.
 */
#ifndef GPUSDTW_GRID_INDEX_H
#define GPUSDTW_GRID_INDEX_H

#include "engine/join/grid_plan.h"

/* Finding a pack takes about as long as comparing this many dimensions of it. */
#define WORK_PER_SEEK 4

typedef struct CellSpan
{
	int64_t first;
	int64_t last;
} CellSpan;

typedef struct SortedPoints
{
	const uint32_t *order; /* each one's place in the job */
	const CellSpan *spans; /* of each pack */
	uint32_t count;
	uint32_t packs;
} SortedPoints;

typedef struct GridIndex
{
	SortedPoints left;
	SortedPoints right;
	const int64_t *shifts; /* ascending */
	uint32_t shift_count;
} GridIndex;

extern const GridIndex *grid_index_build(const JoinJob *job, Host *host);

/* How far a tile has got through the right side. */
typedef struct TileCursor
{
	uint32_t is_active;
	uint32_t first_pack; /* the tile's, on the left */
	uint32_t shift;
	uint32_t pack;
	CellSpan span;
} TileCursor;

ON_ANY_DEVICE TileCursor
cursor_at(const GridIndex *index, const JoinShape *shape, uint32_t first_pack, uint32_t packs)
{
	uint32_t last_pack = min_u32(first_pack + packs, index->left.packs) - 1;
	TileCursor cursor = {first_pack < index->left.packs,
	                     first_pack,
	                     is_triangular(shape) ? index->shift_count / 2 : 0,
	                     is_triangular(shape) ? first_pack : 0,
	                     {index->left.spans[min_u32(first_pack, last_pack)].first,
	                      index->left.spans[last_pack].last}};

	return cursor;
}

/* Moves on to the first pack that may hold a neighbour of the tile. Returns false if none is left.
 */
ON_ANY_DEVICE bool
cursor_seek(const GridIndex *index, TileCursor *cursor)
{
	const CellSpan *spans = index->right.spans;

	for (; cursor->shift < index->shift_count && cursor->pack < index->right.packs; cursor->shift++)
	{
		int64_t low = cursor->span.first + index->shifts[cursor->shift] - 1;
		int64_t high = cursor->span.last + index->shifts[cursor->shift] + 1;

		if (spans[cursor->pack].last < low)
			for (uint32_t rest = index->right.packs - cursor->pack; rest > 0; rest /= 2)
				cursor->pack += spans[cursor->pack + rest / 2].last < low ? rest - rest / 2 : 0;
		if (cursor->pack < index->right.packs && spans[cursor->pack].first <= high)
			return true;
	}
	return false;
}

/* Takes a bit for each of the right points from `first` on, and keeps those that make a pair. */
ON_ANY_DEVICE uint32_t
wanted_hits(const JoinShape *shape, uint32_t hits, uint32_t left, uint32_t first)
{
	if (!is_triangular(shape) || left < first)
		return hits;
	return left - first < 31 ? hits & ~UINT32_C(0) << (left - first + 1) : 0;
}

#endif
