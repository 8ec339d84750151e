/*
 * Discords are taken in falling order of the cost of their nearest neighbour.
 *
 * With warping, a window's cost starts as that of its Euclidean neighbour, which is an upper bound.
 * Only the window with the highest bound is searched, and only until another's is higher. One that
 * stays highest until it has met every neighbour is the next discord. Most windows are never
 * searched, because a good neighbour of one window, moved along, is also a good one of the windows
 * around it.
 */
#include "engine/profile/discords.h"

#include <string.h>

#include "engine/profile/window_queue.h"

/* Of a search with warping, in the progress view. */
#define EUCLIDEAN_SHARE 0.5

/* A window meets the others in order, from near its first neighbour and round the end. */
typedef struct Tour
{
	uint32_t start;
	uint32_t met;
} Tour;

typedef struct DiscordSearch
{
	Comparison *comparison;
	WindowTable *table;
	Tour *tours;
	WindowPair *pairs; /* room for a window's overlaps */
} DiscordSearch;

static bool
are_compared_neighbours(const WindowTable *table, uint32_t window, int64_t other)
{
	return other >= table->reference_start && other < table->count &&
	       table->kinds[window] == WINDOW_COMPARED && table->kinds[other] == WINDOW_COMPARED &&
	       (other > window ? other >= table->first_later[window]
	                       : window >= table->first_later[other]);
}

static void
share_neighbour(const DiscordSearch *search, uint32_t window)
{
	const WindowTable *table = search->table;
	WindowPair found = pair_with_nearest(table, window);
	uint32_t end = end_of_overlaps(search->comparison->job, window);
	uint32_t count = 0;

	for (uint32_t at = first_overlap(search->comparison->job, window); at < end; at++)
	{
		int64_t other = (int64_t) found.neighbour + at - window;

		if (has_neighbour(table, at) && nearest_cost(table->nearest[at]) > found.cost &&
		    other != nearest_window(table->nearest[at]) &&
		    are_compared_neighbours(table, at, other))
			search->pairs[count++] = (WindowPair){at, (uint32_t) other};
	}
	offer_warped_pairs(search->comparison, search->pairs, count);
}

/* Each leg is as long as all before it, so little is wasted wherever the tour stops. */
static void
continue_tour(const DiscordSearch *search, uint32_t window)
{
	Comparison *comparison = search->comparison;
	const WindowTable *table = search->table;
	Nearest before = table->nearest[window];
	Tour *tour = &search->tours[window];
	uint32_t leg =
		min_u32(max_u32(tour->met, comparison->profiler->breadth), table->count - tour->met);
	uint32_t from;

	if (tour->met == 0)
		tour->start = nearest_window(before) - min_u32(nearest_window(before), leg / 2);
	from = (tour->start + tour->met) % table->count;
	add_scan(comparison, window, from, min_u32(from + leg, table->count));
	if (from + leg > table->count)
		add_scan(comparison, window, 0, from + leg - table->count);
	finish_scans(comparison);
	tour->met += leg;
	if (table->nearest[window] != before)
		share_neighbour(search, window);
}

uint32_t
find_discords(Comparison *comparison, uint32_t k, WindowPair *discords)
{
	WindowTable *table = comparison->table;
	DiscordSearch search = {comparison, table};
	uint32_t count = 0;
	WindowQueue queue;

	find_first_neighbours(comparison, table->radius > 0 ? EUCLIDEAN_SHARE : 1);
	begin_stage(comparison, 1);
	if (table->radius > 0)
	{
		search.tours = host_allocate(comparison->host, end_of_subjects(table), sizeof(Tour));
		search.pairs = host_allocate(comparison->host, table->length, 2 * sizeof(WindowPair));
		memset(search.tours, 0, end_of_subjects(table) * sizeof(Tour));
	}

	queue = window_queue_create(comparison, true);
	for (uint32_t window; count < k && (window = window_queue_first(&queue)) != NO_WINDOW;)
		if (search.tours != NULL && search.tours[window].met < table->count)
			continue_tour(&search, window);
		else
		{
			uint32_t end = end_of_overlaps(comparison->job, window);

			discords[count++] = pair_with_nearest(table, window);
			note_progress(comparison, (double) count / k);

			/* They leave the queue, but remain the neighbours of others. */
			for (uint32_t at = first_overlap(comparison->job, window); at < end; at++)
				table->nearest[at] = NO_NEAREST;
		}
	return count;
}
