#include "cpu/search/window_task.h"

#include <string.h>

#include "cpu/base/buffer.h"

static size_t
aligned_size(size_t size)
{
	return (size + VECTOR_ALIGNMENT - 1) / VECTOR_ALIGNMENT * VECTOR_ALIGNMENT;
}

/* A task's memory has a tile, then room for a copy of its values, and then the kernels' scratch. */
static size_t
scratch_offset(const WindowScan *scan)
{
	return aligned_size(sizeof(GroupTile)) +
	       aligned_size(tile_values(scan, scan->groups.in_tile) * sizeof(float));
}

size_t
window_task_size(const WindowScan *scan, uint32_t lanes)
{
	size_t for_windows =
		scan->length + bundle_size(scan->options.channels, scan->points, scan->points);
	size_t for_groups = 3 * (size_t) scan->points + scan->groups.band_width + STRIP_COLUMNS;

	return scratch_offset(scan) +
	       aligned_size((for_windows > for_groups ? for_windows : for_groups) * lanes *
	                    sizeof(float));
}

static float *
scratch_of(const WindowTask *task)
{
	return (float *) (task->memory + scratch_offset(task->scan));
}

static void
count_work(WindowTask *task, size_t cells)
{
	task->unpolled_cells += cells;
	if (task->unpolled_cells < POLL_CELLS)
		return;
	task->unpolled_cells = 0;
	task->is_cancelled |= !task->host->keep_going(task->host);
}

static void
count_alignment(WindowTask *task)
{
	const WindowScan *scan = task->scan;

	count_work(task, (scan->length + (size_t) scan->points * (2 * scan->radius + 1)) *
	                     scan->options.channels * task->kernels->lanes);
}

/* Costs order as their bits do. */
static void
lower_minimum(WindowTask *task, uint32_t start, float cost)
{
	_Atomic uint32_t *minimum = &task->minima[end_block(task->scan, start)];
	uint32_t known = atomic_load_explicit(minimum, memory_order_relaxed);
	uint32_t bits;

	memcpy(&bits, &cost, sizeof(bits));
	while (bits < known && !atomic_compare_exchange_weak(minimum, &known, bits))
		continue;
}

/* Returns whether the lanes are now full. */
static bool
add_lane(const WindowTask *task, WindowLanes *lanes, uint32_t start, Excerpt excerpt, float room)
{
	lanes->starts[lanes->count] = start;
	lanes->excerpts[lanes->count] = excerpt;
	lanes->room[lanes->count] = room;
	return ++lanes->count == task->kernels->lanes;
}

/* Gives the idle lanes the first one's data, but no room. Returns the number of the others. */
static uint32_t
take_lanes(const WindowTask *task, WindowLanes *lanes)
{
	uint32_t count = task->is_cancelled ? 0 : lanes->count;

	for (uint32_t lane = count; count > 0 && lane < task->kernels->lanes; lane++)
	{
		lanes->excerpts[lane] = lanes->excerpts[0];
		lanes->room[lane] = -1;
		for (int part = 0; part < 4; part++)
			lanes->lens[part][lane] = lanes->lens[part][0];
	}
	lanes->count = 0;
	return count;
}

static void
align_waiting_windows(WindowTask *task)
{
	const WindowLanes *windows = &task->windows;
	uint32_t count = take_lanes(task, &task->windows);
	float costs[MAX_LANES];

	if (count == 0)
		return;
	task->kernels->windows->align_windows(task->scan, task->host, windows, scratch_of(task), costs);
	for (uint32_t lane = 0; lane < count; lane++)
	{
		float cost = costs[lane] * (float) task->scan->factor;

		if (!(costs[lane] <= windows->room[lane]))
			continue;
		if (task->minima != NULL)
			lower_minimum(task, windows->starts[lane], cost);
		else
			task->cells[lane]->cost = cost;
	}
	count_alignment(task);
}

static void
add_window(WindowTask *task, uint32_t start)
{
	float limit;
	Excerpt window = window_excerpt(task->scan, start, &limit);

	if (window.samples != NULL && add_lane(task, &task->windows, start, window, limit))
		align_waiting_windows(task);
}

static void
add_windows_of_group(WindowTask *task, uint32_t place)
{
	uint32_t start = column_of_place(task->scan, place);

	task->aligned_groups++;
	for (uint32_t at = 0; at < task->scan->groups.size; at++)
		add_window(task, start + at * task->scan->factor);
}

static void
align_focused_groups(WindowTask *task)
{
	WindowLanes *groups = &task->focused;
	uint32_t count = take_lanes(task, groups);

	if (count == 0)
		return;
	task->kernels->windows->align_groups(task->scan, task->host, groups, scratch_of(task));
	count_alignment(task);
	for (uint32_t lane = 0; lane < count; lane++)
		if (groups->room[lane] >= 0)
			add_windows_of_group(task, groups->starts[lane]);
}

static void
focus_sieved_groups(WindowTask *task)
{
	WindowLanes *groups = &task->sieved;
	uint32_t count = take_lanes(task, groups);

	if (count == 0)
		return;
	task->kernels->windows->focus_groups(task->scan, groups, scratch_of(task));
	count_work(task,
	           (size_t) task->scan->points * task->scan->options.channels * task->kernels->lanes);
	for (uint32_t lane = 0; lane < count; lane++)
	{
		if (groups->room[lane] < 0)
			continue;
		if (isnan(groups->lens[1][lane]))
		{
			add_windows_of_group(task, groups->starts[lane]);
			continue;
		}
		for (int part = 0; part < 4; part++)
			task->focused.lens[part][task->focused.count] = groups->lens[part][lane];
		if (add_lane(task, &task->focused, groups->starts[lane], groups->excerpts[lane],
		             groups->room[lane]))
			align_focused_groups(task);
	}
}

static void
add_sieved_group(WindowTask *task, uint32_t place)
{
	Excerpt group = task->aligns_groups ? group_excerpt(task->scan, place) : (Excerpt){0};

	task->sieved_groups++;
	if (group.samples == NULL)
		add_windows_of_group(task, place);
	else if (add_lane(task, &task->sieved, place, group, limit_of_group(task->scan, place)))
		focus_sieved_groups(task);
}

static void
add_flat_group(WindowTask *task, uint32_t place)
{
	const WindowScan *scan = task->scan;
	uint32_t start = column_of_place(scan, place);

	if (is_flat_cost_wanted(scan, place))
		for (uint32_t at = 0; at < scan->groups.size; at = next_flat_window(scan, at))
			lower_minimum(task, start + at * scan->factor, scan->groups.flat_cost);
}

/* Gives `count` values of the combs: where they are if one row has them all, or else a copy. */
static const float *
read_values(const WindowTask *task, uint32_t channel, uint32_t place, uint32_t count)
{
	const RowTable *combs = &task->scan->combs;
	uint32_t row = row_of_column(combs, place);
	Excerpt whole = excerpt_of_row(combs, row, place, count);
	float *copy = (float *) (task->memory + aligned_size(sizeof(GroupTile)));

	if (whole.samples != NULL)
		return whole.samples + (size_t) channel * whole.stride;
	for (uint32_t at = 0; at < count; row++)
	{
		Excerpt part = excerpt_of_row(combs, row, place + at, 1);
		uint32_t end =
			row + 1 < combs->count ? min_u32(combs->starts[row + 1] - place, count) : count;

		if (part.samples != NULL)
		{
			uint32_t length = min_u32(combs->starts[row] + part.stride - place, count) - at;

			memcpy(copy + at, part.samples + (size_t) channel * part.stride,
			       length * sizeof(float));
			at += length;
		}
		while (at < end)
			copy[at++] = INFINITY;
	}
	return copy;
}

static void
summarize_channel(WindowTask *task, uint32_t channel, GroupRange range, GroupTile *tile)
{
	uint32_t count = tile_values(task->scan, range.count);

	tile->group_count = range.count;
	task->kernels->windows->summarize(task->scan, read_values(task, channel, range.place, count),
	                                  tile);
	count_work(task, 16 * (size_t) count);
}

static void
open_tile(const WindowTask *task, GroupRange range, GroupTile *tile)
{
	const WindowScan *scan = task->scan;
	uint32_t size = scan->groups.size;
	uint32_t last = range.place + (range.count - 1) * size;
	float limit = limit_of_group(scan, range.place);
	uint32_t vectors = divide_up(range.count, task->kernels->lanes);

	for (uint32_t group = 0; group < range.count; group++)
		tile->excess[group] = -limit;
	if (scan->row_limits != NULL && row_of_group(scan, range.place) != row_of_group(scan, last))
		for (uint32_t group = 0; group < range.count; group++)
			tile->excess[group] = -limit_of_group(scan, range.place + group * size);
	for (uint32_t group = range.count; group % MAX_LANES != 0; group++)
		tile->excess[group] = INFINITY;
	for (int word = 0; word < TILE_WORDS; word++, vectors -= min_u32(vectors, 64))
	{
		tile->live[word] = vectors < 64 ? (UINT64_C(1) << vectors) - 1 : UINT64_MAX;
		tile->flat[word] = 0;
	}
}

static bool
has_live_groups(const GroupTile *tile)
{
	uint64_t live = 0;

	for (int word = 0; word < TILE_WORDS; word++)
		live |= tile->live[word];
	return live != 0;
}

/* Passes on the groups of one word of a sieved tile. */
static void
add_groups(WindowTask *task, uint32_t place, const GroupTile *tile, uint32_t word)
{
	uint32_t lanes = task->kernels->lanes;
	uint32_t size = task->scan->groups.size;

	for (uint64_t flat = tile->flat[word]; flat != 0; flat &= flat - 1)
		for (uint32_t lane = 0, group = (word * 64 + lowest_bit(flat)) * lanes; lane < lanes;
		     lane++, group++)
			if (tile->is_flat[group] != 0)
				add_flat_group(task, place + group * size);
	for (uint64_t live = tile->live[word]; live != 0; live &= live - 1)
	{
		uint32_t first = (word * 64 + lowest_bit(live)) * lanes;
		uint32_t kept = 0;

		for (uint32_t lane = 0; lane < lanes; lane++)
			kept |= (uint32_t) (tile->excess[first + lane] <= 0) << lane;
		for (; kept != 0; kept &= kept - 1)
			add_sieved_group(task, place + (first + lowest_bit(kept)) * size);
	}
}

void
window_task_sweep(WindowTask *task, GroupRange range)
{
	const WindowScan *scan = task->scan;
	GroupTile *tile = (GroupTile *) task->memory;

	open_tile(task, range, tile);
	for (uint32_t channel = 0;
	     channel < scan->options.channels && has_live_groups(tile) && scan->groups.core_blocks > 0;
	     channel++)
	{
		summarize_channel(task, channel, range, tile);
		task->kernels->windows->sieve(scan, channel, tile);
	}
	for (uint32_t word = 0; word < TILE_WORDS && !task->is_cancelled; word++)
		add_groups(task, range.place, tile, word);
}

void
window_task_scout(WindowTask *task, GroupRange range, Sighting *seeds)
{
	const WindowScan *scan = task->scan;
	GroupTile *tile = (GroupTile *) task->memory;

	for (uint32_t channel = 0; channel < scan->options.channels; channel++)
	{
		summarize_channel(task, channel, range, tile);
		task->kernels->windows->scout(scan, channel, tile);
	}
	for (uint32_t first = 0; first < scan->groups.in_tile; first += SEED_GROUPS)
	{
		Sighting best = {INFINITY, 0};

		for (uint32_t group = first; group < min_u32(first + SEED_GROUPS, range.count); group++)
			if (tile->excess[group] < best.cost)
				best = (Sighting){tile->excess[group], range.place + group * scan->groups.size};
		*seeds++ = best;
	}
}

void
window_task_trace(WindowTask *task, uint32_t column, Cell *cell)
{
	*cell = (Cell){INFINITY, 0};
	task->cells[task->windows.count] = cell;
	add_window(task, column + 1 - task->scan->length);
}

void
window_task_finish(WindowTask *task)
{
	focus_sieved_groups(task);
	align_focused_groups(task);
	align_waiting_windows(task);
}
