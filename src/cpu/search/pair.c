/*
 * The cells of an antidiagonal do not depend on each other, so they fill the lanes even for one
 * pair. With the query reversed, both series are read forwards along it.
 *
 * A path is traced back from the last cell. Where the diagonals do not all fit in memory, a few
 * are kept as checkpoints, and each stretch is computed again when the path gets there: only the
 * triangle that leads to the path's cell, which is a small part of it.
 *
 * Under limited warping each diagonal is followed by the costs of its paired paths, which
 * subsequence_template.h defines. Both come from the free recurrence, given other neighbours.
 */
#include "cpu/search/pair.h"

#include <float.h>
#include <string.h>

#include "engine/search/cutoff.h"

#define CHECKPOINTS 32
#define KEPT_FLOATS (UINT32_C(1) << 20)
#define LIMIT_INTERVAL 64
#define ORIGIN_FLOATS (4 * MAX_LANES)

/* The cells whose point and sample add up to one number. The ones on either side are infinite. */
typedef struct Diagonal
{
	float *cells;
	int32_t first_sample;
	int32_t length;
} Diagonal;

/* All that the diagonal with this number depends on. */
typedef struct Front
{
	int32_t number;
	Diagonal older;
	Diagonal newer;
} Front;

/* The part of the matrix that can lead to a cell. */
typedef struct Region
{
	const Pair *pair;
	Band band;
	Place goal;
	bool is_paired; /* the path must reach the goal by a step in both series */
	size_t unpolled_cells;
} Region;

Side
reverse_query(const float *points, uint32_t length, uint32_t channels, float *room)
{
	for (size_t first = 0; first < (size_t) length * channels; first += length)
		for (size_t at = 0; at < length; at++)
			room[first + at] = points[first + length - 1 - at];
	memset(room + (size_t) length * channels, 0, MAX_LANES * sizeof(float));
	return (Side){room, length, length};
}

/* A diagonal's cells start a vector into its room. */
static size_t
room_for(uint32_t length)
{
	return MAX_LANES + round_up(length + 1, MAX_LANES);
}

size_t
pair_scratch_size(uint32_t shorter_length)
{
	return 3 * room_for(shorter_length) + MAX_LANES;
}

static Region
whole_region(const Pair *pair)
{
	return (Region){pair,
	                band_between(pair->reversed.length, pair->series.length, pair->options.radius),
	                {(int32_t) pair->reversed.length - 1, (int32_t) pair->series.length - 1}};
}

/* Before the first cell is one that costs nothing. `room` needs ORIGIN_FLOATS. */
static Front
first_front(float *room)
{
	for (int at = 0; at < ORIGIN_FLOATS; at++)
		room[at] = at == 1 ? 0 : INFINITY;
	return (Front){0, {room + 1, -1, 1}, {room + 3, 0, 0}};
}

static int32_t
goal_number(const Region *region)
{
	return region->goal.point + region->goal.sample;
}

static int32_t
greatest_of(int32_t a, int32_t b, int32_t c)
{
	int32_t greater = a > b ? a : b;

	return greater > c ? greater : c;
}

/* The most cells that a diagonal has from this one on. */
static uint32_t
widest_from(const Region *region, int32_t number)
{
	return 1 + min_u32(min_u32(region->goal.point, region->goal.sample),
	                   min_u32(goal_number(region) - number,
	                           (region->band.high - region->band.low) / 2));
}

static float *
cell_at(Diagonal diagonal, int32_t sample)
{
	return diagonal.cells + (sample - diagonal.first_sample);
}

/* The paths that may leave a diagonal by a step in one series alone. */
static Diagonal
warping_from(const Pair *pair, Diagonal diagonal)
{
	if (pair->options.warping == WARPING_LIMITED)
		diagonal.cells += room_for(diagonal.length);
	return diagonal;
}

/* A paired path is the best one where the neighbours above and to the left are infinite. */
static void
compute_paired(const Pair *pair, Side points, Side samples, const float *older, Diagonal paired)
{
	for (int32_t at = -1; at <= paired.length; at++)
		paired.cells[at] = INFINITY;
	pair->kernels->diagonal(&pair->options, points, samples, older, paired.cells, paired.cells);
	paired.cells[paired.length] = INFINITY;
}

/* Computes the front's diagonal in `room`, and moves past it. */
static inline void
advance(Region *region, Front *front, float *room)
{
	const Pair *pair = region->pair;
	int32_t number = front->number++;
	int32_t first =
		greatest_of(0, number - region->goal.point, (number + region->band.low + 1) / 2);
	int32_t last = -greatest_of(-number, -region->goal.sample, -((number + region->band.high) / 2));
	Diagonal next = {room + MAX_LANES, first, last + 1 - first};
	Side points = pair->reversed;
	Side samples = {pair->series.values + first, next.length, pair->series.stride};
	const float *older = cell_at(front->older, first - 1);

	points.values += (int32_t) points.length - 1 - (number - first);
	pair->kernels->diagonal(&pair->options, points, samples, older,
	                        cell_at(warping_from(pair, front->newer), first - 1), next.cells);
	room[MAX_LANES - 1] = room[MAX_LANES + next.length] = INFINITY;
	if (pair->options.warping == WARPING_LIMITED)
		compute_paired(pair, points, samples, older, warping_from(pair, next));
	front->older = front->newer;
	front->newer = next;
	region->unpolled_cells += (size_t) (next.length + 4 * MAX_LANES) * pair->options.channels;
}

static bool
keeps_going(Region *region)
{
	if (region->unpolled_cells < POLL_CELLS)
		return true;
	region->unpolled_cells = 0;
	return region->pair->host->keep_going(region->pair->host);
}

static bool
is_beyond(const Front *front, float limit)
{
	return least_cost(front->older.cells, front->older.length + 1) > limit &&
	       least_cost(front->newer.cells, front->newer.length + 1) > limit;
}

float
pair_cost(const Pair *pair, float limit, float *scratch)
{
	Region region = whole_region(pair);
	size_t room = room_for(widest_from(&region, 0));
	float origin[ORIGIN_FLOATS];
	Front front = first_front(origin);

	for (size_t turn = 0; front.number <= goal_number(&region); turn = turn == 2 ? 0 : turn + 1)
	{
		advance(&region, &front, scratch + turn * room);
		if (!keeps_going(&region) ||
		    (limit < FLT_MAX && front.number % LIMIT_INTERVAL == 0 && is_beyond(&front, limit)))
			return INFINITY;
	}
	return front.newer.cells[0];
}

static void
advance_or_fail(Region *region, Front *front, float *room)
{
	advance(region, front, room);
	if (!keeps_going(region))
		host_check(region->pair->host);
}

/* Among equals: the diagonal step, then the one from the point before. */
static Place
step_back(Place place, Diagonal older, Diagonal newer, float penalty, bool is_paired)
{
	float diagonal = *cell_at(older, place.sample - 1);
	float above = *cell_at(newer, place.sample) + penalty;
	float left = *cell_at(newer, place.sample - 1) + penalty;
	bool is_diagonal = is_paired | ((diagonal <= above) & (diagonal <= left));

	place.point -= is_diagonal | (above <= left);
	place.sample -= is_diagonal | (above > left);
	return place;
}

/* These move the goal back along the path, until it is before the front. */

static void
trace_kept(Region *region, Front front, size_t room, WarpingPath *path)
{
	Host *host = region->pair->host;
	int32_t first = front.number;
	size_t count = goal_number(region) + 1 - first;
	Diagonal *kept = buffer_reserve(host, &path->diagonal_buffer, count + 2, sizeof(Diagonal));
	float *cells =
		buffer_reserve(host, &path->cell_buffer, count * room + MAX_LANES, sizeof(float));
	Place *place = (Place *) path->places;
	Place goal = region->goal;
	const Pair pair = *region->pair;
	bool is_paired = region->is_paired;

	kept[0] = front.older;
	kept[1] = front.newer;
	for (size_t at = 0; at < count; at++)
	{
		advance_or_fail(region, &front, cells + at * room);
		kept[at + 2] = front.newer;
	}
	if (path->length == 0)
		path->cost = front.newer.cells[0];
	for (int32_t at; (at = goal.point + goal.sample - first) >= 0;)
	{
		*--place = goal;
		goal = step_back(goal, kept[at], warping_from(&pair, kept[at + 1]), pair.options.penalty,
		                 is_paired);
		is_paired = pair.options.warping == WARPING_LIMITED &&
		            (goal.point == place->point || goal.sample == place->sample);
	}
	path->length += path->places - place;
	path->places = place;
	region->goal = goal;
	region->is_paired = is_paired;
}

/* NOLINTBEGIN(misc-no-recursion): each level has a small part of the diagonals */
static void
trace_from(Region *region, Front front, WarpingPath *path)
{
	Host *host = region->pair->host;
	size_t room =
		paths_per_cell(&region->pair->options) * room_for(widest_from(region, front.number));
	uint32_t count = goal_number(region) + 1 - front.number;
	uint32_t stretch = divide_up(count, CHECKPOINTS);
	uint32_t stretches = divide_up(count, stretch);
	Front fronts[CHECKPOINTS];
	size_t kept = 1;
	AlignedBuffer buffer = {0};
	float *cells;

	if (count * room <= KEPT_FLOATS)
	{
		trace_kept(region, front, room, path);
		return;
	}

	/* Diagonals take turns in the first three rooms, but a stretch's last two have their own. */
	cells = buffer_reserve(host, &buffer, (2 * stretches + 1) * room + MAX_LANES, sizeof(float));
	fronts[0] = front;
	for (; kept < stretches; kept++)
	{
		for (size_t left = stretch; left-- > 0;)
			advance_or_fail(region, &front,
			                cells + (left < 2 ? 2 * kept + 1 + left : left % 3) * room);
		fronts[kept] = front;
	}
	while (kept-- > 0)
		trace_from(region, fronts[kept], path);
	host_release(host, buffer.memory);
}
/* NOLINTEND(misc-no-recursion) */

void
pair_trace(const Pair *pair, WarpingPath *path)
{
	Region region = whole_region(pair);
	size_t most = goal_number(&region) + 1;
	float origin[ORIGIN_FLOATS];

	path->places =
		(Place *) buffer_reserve(pair->host, &path->place_buffer, most, sizeof(Place)) + most;
	path->length = 0;
	trace_from(&region, first_front(origin), path);
}
