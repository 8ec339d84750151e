#include "engine/profile/comparison.h"

#include "engine/base/parts.h"
#include "engine/profile/table_builder.h"

/* The first swath has a quarter of a window's length in rows, within these. */
#define LEAST_FIRST_ROWS 64
#define MOST_FIRST_ROWS 2048

/*
 * Beside a reference, a swath's rows start with no neighbour, so every pair that a device takes at
 * once would be a find. Its first batches are narrow for that reason.
 */
#define SEED_DIAGONALS 512
#define SEED_GROWTH 8

#define BATCH_PAIRS (UINT32_C(1) << 18)
#define PART_SAMPLES (UINT32_C(1) << 19)
#define LEAST_PROGRESS 1e-5

void
check_device(const Comparison *comparison, bool succeeded)
{
	if (!succeeded)
		comparison->host->fail(comparison->host, FAILURE_DEVICE, comparison->profiler->error);
	host_check(comparison->host);
}

/* The engine indexes by what a device returns, and a faulty one could return anything. */
static void
check_neighbour(const Comparison *comparison, Nearest nearest)
{
	if (nearest_window(nearest) >= comparison->table->count && nearest_window(nearest) != NO_WINDOW)
		comparison->host->fail(comparison->host, FAILURE_DEVICE, "a neighbour is out of range");
}

static uint32_t
greatest_swath_rows(const Comparison *comparison)
{
	return min_u32(
		max_u32(SWATH_LENGTHS * comparison->table->length, comparison->profiler->swath_rows),
		MAX_SWATH_ROWS);
}

Comparison
comparison_begin(const ProfileJob *job, Profiler *profiler, Host *host, ShareReporter report)
{
	WindowTable *table = window_table_build(job, host);
	Comparison comparison = {job,
	                         table,
	                         profiler,
	                         host,
	                         .scans = host_allocate(host, MAX_BATCH_SCANS, sizeof(NeighbourScan)),
	                         .report = report};

	check_device(&comparison, profiler->load(profiler, table));
	comparison.sweep_pace =
		pace_create(profiler, (uint64_t) PAIR_CELLS * table->channels *
	                              (greatest_swath_rows(&comparison) + table->length));
	comparison.align_pace = comparison.scan_pace = comparison.tile_pace =
		pace_create(profiler, table->channels * band_cells(table->length, table->radius));
	comparison.sieve_pace = pace_create(
		profiler, table->channels * band_cells(group_band(table).length, group_band(table).radius));
	return comparison;
}

void
refresh_device(Comparison *comparison)
{
	check_device(comparison, comparison->profiler->refresh(comparison->profiler));
}

void
collect_nearest(Comparison *comparison)
{
	check_device(comparison, comparison->profiler->collect(comparison->profiler));
	for (uint32_t window = 0; window < comparison->table->count; window++)
		check_neighbour(comparison, comparison->table->nearest[window]);
}

void
begin_stage(Comparison *comparison, double end_share)
{
	comparison->stage_start = comparison->share;
	comparison->stage_end = end_share;
}

void
note_progress(Comparison *comparison, double share)
{
	share = comparison->stage_start + share * (comparison->stage_end - comparison->stage_start);
	if (share < comparison->share + LEAST_PROGRESS)
		return;
	comparison->share = share;
	if (comparison->report != NULL)
		comparison->report(comparison->host, share);
}

double
share_of_rows(const WindowTable *table, uint32_t end)
{
	double share = (double) end / end_of_subjects(table);

	return table->reference_start > 0 ? share : share * (2 - share);
}

/*
 * It ends where starting again would be cheaper than running on through absent windows. The first
 * swaths are low, because a column that has met few rows finds a better neighbour in many of the
 * next. It also meets a swath's rows from the last up, so in a periodic signal each would win a
 * tie.
 */
static Swath
swath_from(const Comparison *comparison, uint32_t first, uint32_t to)
{
	const WindowTable *table = comparison->table;
	uint32_t least = min_u32(max_u32(table->length / 4, LEAST_FIRST_ROWS), MOST_FIRST_ROWS);
	uint32_t rows = min_u32(greatest_swath_rows(comparison), max_u32(first, least));
	Swath swath = {first, first, UINT32_MAX, table->count - first};

	to = min_u32(to, first + rows);
	for (uint32_t row = first; row < to && row <= swath.end_row + table->length / 2 + 16; row++)
		if (table->kinds[row] == WINDOW_COMPARED)
		{
			swath.end_row = row + 1;
			swath.first_diagonal = min_u32(swath.first_diagonal, table->first_later[row] - row);
		}
	return swath;
}

/* A device may stop early, and is then given the rows that are left. */
static void
sweep_batch(const Comparison *comparison, Swath batch)
{
	while (batch.first_row < batch.end_row && batch.first_diagonal < batch.end_diagonal)
	{
		uint32_t end_row;

		check_device(comparison,
		             comparison->profiler->sweep(comparison->profiler, batch, &end_row));
		if (end_row <= batch.first_row || end_row > batch.end_row)
			comparison->host->fail(comparison->host, FAILURE_DEVICE, "a row is out of range");
		batch.first_row = end_row;
		batch.end_diagonal = min_u32(batch.end_diagonal, comparison->table->count - end_row);
	}
}

static void
sweep_in_batches(Comparison *comparison, Swath swath)
{
	Pace *pace = &comparison->sweep_pace;

	for (Swath batch = swath; batch.first_diagonal < swath.end_diagonal;
	     batch.first_diagonal = batch.end_diagonal)
	{
		uint64_t end = batch.first_diagonal + batch_size(pace);
		uint64_t modest_end =
			batch.first_diagonal + (swath.end_row - swath.first_row) + SEED_DIAGONALS +
			(uint64_t) SEED_GROWTH * (batch.first_diagonal - swath.first_diagonal);

		if (comparison->table->reference_start > 0 && modest_end < end)
			end = modest_end;
		batch.end_diagonal = end < swath.end_diagonal ? (uint32_t) end : swath.end_diagonal;
		pace_begin(pace);
		sweep_batch(comparison, batch);
		pace_adjust(pace, batch.end_diagonal - batch.first_diagonal);
	}
}

static void
sweep_rows(Comparison *comparison, uint32_t from, uint32_t to, bool is_stage)
{
	const WindowTable *table = comparison->table;

	refresh_device(comparison);
	for (uint32_t row = from; row < to; row++)
		if (table->kinds[row] == WINDOW_COMPARED)
		{
			Swath swath = swath_from(comparison, row, to);

			sweep_in_batches(comparison, swath);
			row = swath.end_row - 1;
			if (is_stage)
				note_progress(comparison, share_of_rows(table, swath.end_row));
		}
	collect_nearest(comparison);
}

void
sweep_windows(Comparison *comparison, uint32_t from, uint32_t to)
{
	sweep_rows(comparison, from, to, false);
}

static uint32_t
next_of_kind(const WindowTable *table, uint32_t window, WindowKind kind)
{
	while (window < table->count && table->kinds[window] != kind)
		window++;
	return window;
}

/* Offers each window of one kind its first neighbour of another. */
static void
offer_first_of_kind(WindowTable *table, uint32_t from, uint32_t to, WindowKind own,
                    WindowKind other)
{
	float cost = own == other ? 0 : (float) table->length;
	uint32_t first = next_of_kind(table, table->reference_start, other);
	uint32_t later = first;

	for (uint32_t window = from; window < to && first < table->count; window++)
	{
		uint32_t neighbour = first;

		if (table->kinds[window] != own)
			continue;
		if (first >= window || table->first_later[first] > window)
			neighbour = later =
				next_of_kind(table, max_u32(later, table->first_later[window]), other);
		if (neighbour < table->count)
			nearest_offer(&table->nearest[window], nearest_of(cost, neighbour));
	}
}

/* The squares of z-scores add up to the length, and no warping can leave one out. */
void
offer_flat_pairs(Comparison *comparison, uint32_t from, uint32_t to)
{
	offer_first_of_kind(comparison->table, from, to, WINDOW_FLAT, WINDOW_FLAT);
	offer_first_of_kind(comparison->table, from, to, WINDOW_FLAT, WINDOW_COMPARED);
	offer_first_of_kind(comparison->table, from, to, WINDOW_COMPARED, WINDOW_FLAT);
	host_check(comparison->host);
}

void
offer_warped_pairs(Comparison *comparison, WindowPair *pairs, uint32_t count)
{
	Pace *pace = &comparison->align_pace;

	for (uint32_t first = 0, size; first < count; first += size)
	{
		size = (uint32_t) fmin(count - first, (double) batch_size(pace));
		pace_begin(pace);
		check_device(comparison,
		             comparison->profiler->align(comparison->profiler, pairs + first, size));
		pace_adjust(pace, size);
	}
	for (const WindowPair *pair = pairs; pair < pairs + count; pair++)
		nearest_offer(&comparison->table->nearest[pair->window],
		              nearest_of(pair->cost, pair->neighbour));
}

static void
warp_nearest(Comparison *comparison)
{
	WindowTable *table = comparison->table;
	uint32_t end = end_of_subjects(table);
	WindowPair *pairs =
		host_allocate(comparison->host, min_u32(end, BATCH_PAIRS), sizeof(WindowPair));

	for (uint32_t window = 0; window < end;)
	{
		uint32_t count = 0;

		for (; window < end && count < BATCH_PAIRS; window++)
			if (has_neighbour(table, window))
			{
				pairs[count++] = pair_with_nearest(table, window);
				table->nearest[window] = NO_NEAREST;
			}
		offer_warped_pairs(comparison, pairs, count);
	}
	host_release(comparison->host, pairs);
}

/* In a signal that drifts, a window would otherwise find a better neighbour at every step of a
 * sweep. */
static void
offer_next_neighbours(void *argument, size_t from, size_t to)
{
	const WindowTable *table = argument;

	for (uint32_t window = from; window < to; window++)
	{
		uint32_t next = table->first_later[window];
		float cost;

		if (table->kinds[window] != WINDOW_COMPARED || table->kinds[next] != WINDOW_COMPARED)
			continue;
		cost = rounded_cost(table, direct_total(table, window, next));
		nearest_offer(&table->nearest[window], nearest_of(cost, next));
		nearest_offer(&table->nearest[next], nearest_of(cost, window));
	}
}

void
find_first_neighbours(Comparison *comparison, double end_share)
{
	WindowTable *table = comparison->table;

	begin_stage(comparison, end_share);
	for (uint32_t window = 0; window < table->count; window++)
		table->nearest[window] = NO_NEAREST;
	if (table->reference_start == 0)
		spread_parts(comparison->host, offer_next_neighbours, table, table->count,
		             PART_SAMPLES / (table->length * table->channels + 64));
	sweep_rows(comparison, 0, end_of_subjects(table), true);
	if (table->radius > 0)
		warp_nearest(comparison);
	offer_flat_pairs(comparison, 0, end_of_subjects(table));
}

void
finish_scans(Comparison *comparison)
{
	NeighbourScan *scans = comparison->scans;

	if (comparison->scan_count == 0)
		return;
	pace_begin(&comparison->scan_pace);
	check_device(comparison,
	             comparison->profiler->scan(comparison->profiler, scans, comparison->scan_count));
	pace_adjust(&comparison->scan_pace, comparison->scan_pairs);
	for (const NeighbourScan *scan = scans; scan < scans + comparison->scan_count; scan++)
	{
		check_neighbour(comparison, scan->nearest);
		nearest_offer(&comparison->table->nearest[scan->window], scan->nearest);
	}
	comparison->scan_count = 0;
	comparison->scan_pairs = 0;
}

static void
add_range(Comparison *comparison, uint32_t window, uint32_t from, uint32_t to)
{
	const WindowTable *table = comparison->table;

	while (from < to)
	{
		Nearest nearest = table->nearest[window];
		uint64_t room = batch_size(&comparison->scan_pace) - comparison->scan_pairs;
		uint32_t size;

		from = table->next_candidate[from];
		if (nearest_bits(nearest) == 0)
			to = min_u32(to, nearest_window(nearest));
		if (from >= to)
			return;
		size = room < to - from ? (uint32_t) room : to - from;
		comparison->scans[comparison->scan_count++] =
			(NeighbourScan){nearest, window, from, from + size};
		comparison->scan_pairs += round_up(size, SCAN_GRAIN);
		from += size;
		if (round_up(size, SCAN_GRAIN) == room || comparison->scan_count == MAX_BATCH_SCANS)
			finish_scans(comparison);
	}
}

void
add_scan(Comparison *comparison, uint32_t window, uint32_t from, uint32_t to)
{
	const WindowTable *table = comparison->table;

	if (table->kinds[window] != WINDOW_COMPARED)
		return;
	if (from < window)
		add_range(comparison, window, from, min_u32(to, end_of_earlier(table, window)));
	add_range(comparison, window, max_u32(from, table->first_later[window]), to);
}
