/*
 * A walk finds the blocks where a match within a limit may end, and computes few cells to do so.
 *
 * Costs only grow along a path. So a cell above the limit is dead, and so is every cell that only
 * dead ones lead to. The cost matrix is cut into strips of the query and those into patches, and a
 * patch is computed only if a live cell borders it above or on its left.
 *
 * The first strip is computed everywhere, so it should be one that few places resemble. A walk
 * therefore leaves out the points before the query's most telling strip. That lowers costs, and so
 * does leaving out all channels but the first. Rounding is monotone, so no match is lost.
 *
 * A walker follows the paths that start in one stretch of the stream, until all are dead. So no
 * walker depends on another, and each SIMD lane or GPU thread can have its own.
 */
#ifndef GPUSDTW_WALK_H
#define GPUSDTW_WALK_H

#include "engine/base/stream.h"
#include "engine/search/course.h"

#define STRIP_POINTS 16
#define PATCH_COLUMNS 32
#define STRETCH_COLUMNS 1024

/* Each has a bit in a word. */
#define MAX_WALK_STRIPS 64
#define MAX_WALK_BLOCKS 64

/* So many that their patches can be counted in 32 bits. */
#define MAX_WALK_STRETCHES (UINT32_C(1) << 20)

typedef struct Walk
{
	const float *points; /* the query's last ones, in its first channel */
	uint32_t strips;
	uint32_t stream_length;
	uint32_t most_patches; /* for a stretch; a walker gives up after about that many */

	/* The stretches to walk, counted along the course. */
	Course course;
	uint32_t first;
	uint32_t count;

	float limit;
	const float *limits; /* unless NULL, one for each stretch of the stream instead */
} Walk;

/* What a walker found for the paths that start in its stretch. */
typedef struct Trail
{
	uint64_t end_blocks;    /* those where a live path ends, counted from the stretch's first */
	uint32_t from;          /* the stretch's first column */
	uint32_t is_unfinished; /* if so, a match may end anywhere from there on */
} Trail;

typedef struct Trails
{
	Trail *list; /* those that have an end or are unfinished, in any order */
	uint32_t count;
	uint32_t patches; /* that all the walkers computed */
} Trails;

typedef struct Walker
{
	Trail trail;
	float limit;
	uint32_t patches;
	uint64_t live_strips; /* those whose last computed column has a live cell */

	/* The patch to compute next. */
	uint32_t column;
	uint32_t strip;
	bool is_below_last; /* if not, the row above it is that of walker_has_starts */
} Walker;

/* The least costs on the edges of a patch that has just been computed. */
typedef struct PatchEdges
{
	float right;
	float bottom;
	float corner; /* the cell to the left of its bottom row */
} PatchEdges;

/* For the walk's stretch with this number, from 0. */
ON_ANY_DEVICE Walker
walker_begin(const Walk *walk, uint32_t number)
{
	uint32_t stretch = course_part(walk->course, walk->first + number);
	uint32_t from = stretch * STRETCH_COLUMNS;
	Walker walker = {{0, from, false},
	                 walk->limits != NULL ? walk->limits[stretch] : walk->limit,
	                 0,
	                 0,
	                 from,
	                 0,
	                 false};

	return walker;
}

ON_ANY_DEVICE bool
trail_has_news(Trail trail)
{
	return trail.end_blocks != 0 || trail.is_unfinished;
}

/* If so the row above the patch is zero, and if not it is dead. */
ON_ANY_DEVICE bool
walker_has_starts(const Walker *walker)
{
	return walker->strip == 0 && walker->column - walker->trail.from < STRETCH_COLUMNS;
}

/* If not, the column to the left of the patch is dead, whatever was last stored for its strip. */
ON_ANY_DEVICE bool
walker_has_left(const Walker *walker)
{
	return (walker->live_strips >> walker->strip & 1) != 0;
}

/* Moves on to the next patch, or returns false if the trail is complete. */
ON_ANY_DEVICE bool
walker_advance(Walker *walker, const Walk *walk, PatchEdges edges)
{
	const float limit = walker->limit;
	const uint64_t own_strip = UINT64_C(1) << walker->strip;
	const bool is_last_strip = walker->strip + 1 == walk->strips;
	uint32_t walked = walker->column - walker->trail.from;
	uint64_t lower_strips = walker->live_strips >> walker->strip >> 1;

	walker->patches++;
	walker->live_strips =
		(walker->live_strips & ~own_strip) | (edges.right <= limit ? own_strip : 0);
	if (is_last_strip && edges.bottom <= limit)
		walker->trail.end_blocks |= UINT64_C(1) << (walked / BLOCK_COLUMNS);

	walker->is_below_last = !is_last_strip && (edges.bottom <= limit || edges.corner <= limit);
	if (walker->is_below_last || lower_strips != 0)
	{
		walker->strip += walker->is_below_last ? 1 : 1 + lowest_bit(lower_strips);
		return true;
	}

	walker->column += PATCH_COLUMNS;
	walked += PATCH_COLUMNS;
	if (walker->column == walk->stream_length ||
	    (walked >= STRETCH_COLUMNS && walker->live_strips == 0))
		return false;
	walker->strip = walked < STRETCH_COLUMNS ? 0 : lowest_bit(walker->live_strips);
	walker->trail.is_unfinished =
		walked == MAX_WALK_BLOCKS * BLOCK_COLUMNS || walker->patches >= walk->most_patches;
	return !walker->trail.is_unfinished;
}

#endif
