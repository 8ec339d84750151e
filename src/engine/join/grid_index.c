#include "engine/join/grid_index.h"

#include <math.h>

#include "engine/base/parts.h"
#include "engine/base/radix_sort.h"
#include "engine/join/grid_axis.h"

#define PART_POINTS 8192

/* A point's entry is its cell's number, above its place in the job. */
typedef struct Sorting
{
	const Axis *axes;
	uint32_t axis_count;
	uint32_t dimensions;
	int place_bits;
	int cell_bits;
	const double *points;
	uint64_t *entries;
	uint32_t *order;
	CellSpan *spans;
} Sorting;

static int
bits_for(uint64_t count)
{
	return 64 - __builtin_clzll(count);
}

static void
make_entries(void *argument, size_t from, size_t to)
{
	const Sorting sorting = *(const Sorting *) argument;

	for (size_t at = from; at < to; at++)
	{
		uint64_t cell = 0;

		for (const Axis *axis = sorting.axes; axis < sorting.axes + sorting.axis_count; axis++)
			cell =
				cell * cell_count(axis) + cell_of(axis, sorting.points + at * sorting.dimensions);
		sorting.entries[at] = cell << sorting.place_bits | at;
	}
}

static void
split_entries(void *argument, size_t from, size_t to)
{
	const Sorting sorting = *(const Sorting *) argument;

	for (size_t at = from; at < to; at++)
	{
		int64_t cell = (int64_t) (sorting.entries[at] >> sorting.place_bits);

		sorting.order[at] = sorting.entries[at] % (UINT64_C(1) << sorting.place_bits);
		if (at % PACK_POINTS == 0)
			sorting.spans[at / PACK_POINTS].first = cell;
		sorting.spans[at / PACK_POINTS].last = cell;
	}
}

static SortedPoints
sort_points(Sorting sorting, Host *host, const double *points, uint32_t count)
{
	uint32_t packs = divide_up(count, PACK_POINTS);

	sorting.points = points;
	sorting.entries = host_allocate(host, count, sizeof(uint64_t));
	spread_parts(host, make_entries, &sorting, count, PART_POINTS);
	sorting.entries = radix_sort(host, sorting.entries, count, sorting.place_bits,
	                             sorting.place_bits + sorting.cell_bits);
	sorting.order = host_allocate(host, count, sizeof(uint32_t));
	sorting.spans = host_allocate(host, packs, sizeof(CellSpan));
	spread_parts(host, split_entries, &sorting, count, PART_POINTS);
	host_release(host, sorting.entries);
	return (SortedPoints){sorting.order, sorting.spans, count, packs};
}

/* Every axis but the last moves by -1, 0 or 1. */
static void
list_shifts(GridIndex *index, Host *host, const Axis *axes, uint32_t axis_count)
{
	int64_t *shifts = host_allocate(host, (size_t) pow(3, axis_count), sizeof(int64_t));
	size_t count = 1;

	shifts[0] = 0;
	for (uint32_t axis = 1; axis < axis_count; axis++, count *= 3)
		for (size_t at = 3 * count; at-- > 0;)
			shifts[at] = (shifts[at / 3] + (int64_t) (at % 3) - 1) * cell_count(&axes[axis]);
	index->shifts = shifts;
	index->shift_count = count;
}

const GridIndex *
grid_index_build(const JoinJob *job, Host *host)
{
	const JoinShape *shape = &job->shape;
	GridPlan plan = grid_plan(job, host);
	GridIndex *index = host_allocate(host, 1, sizeof(GridIndex));
	Axis axes[MAX_GRID_AXES];
	Sorting sorting = {axes, plan.axis_count, shape->dimensions,
	                   bits_for(max_u32(shape->left_count, shape->right_count))};
	uint64_t cells = 1;

	/* The axes share the bits that an entry has left. What one does not use goes to the better. */
	for (uint32_t at = plan.axis_count; at-- > 0;)
	{
		double room = ldexp(1, 62 - sorting.place_bits) / (double) cells;

		axes[at] = cut_axis(job, host, plan.axes[at], floor(pow(room, 1.0 / (at + 1))) - 2);
		cells *= cell_count(&axes[at]);
	}
	sorting.cell_bits = bits_for(cells);
	HOST_ASSERT(host, sorting.place_bits + sorting.cell_bits <= 64);
	list_shifts(index, host, axes, plan.axis_count);
	index->left = sort_points(sorting, host, job->left, shape->left_count);
	index->right = shape->right_count > 0
	                   ? sort_points(sorting, host, job->right, shape->right_count)
	                   : index->left;
	return index;
}
