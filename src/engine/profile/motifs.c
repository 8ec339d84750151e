/*
 * Motifs are taken in order of cost, and each withdraws the windows that it overlaps.
 *
 * A round gives each window a cost that no pair of it and a later window is below. Withdrawing
 * windows keeps that true. So the first in the queue is the next motif if its neighbour is still
 * there, and otherwise it is searched again.
 *
 * With warping, a round looks only for pairs within a limit, which it takes from the pairs that it
 * knows. That is a guess, because one better pair can displace several. If the queue runs out, the
 * next round starts from the windows that are left.
 */
#include "engine/profile/motifs.h"

#include <string.h>

#include "engine/profile/warped_sweep.h"
#include "engine/profile/window_queue.h"

/* The limit is lowered this many times in a round. */
#define ROUND_PARTS 16

/* Of a round with warping, in the progress view. */
#define EUCLIDEAN_SHARE 0.1

typedef struct MotifSearch
{
	Comparison *comparison;
	WindowTable *table;
	WindowPair *motifs;
	uint32_t count;
	uint32_t k;
	Nearest limit;
} MotifSearch;

static void
mark_overlaps(const ProfileJob *job, bool *is_taken, uint32_t window)
{
	uint32_t first = first_overlap(job, window);

	memset(is_taken + first, true, end_of_overlaps(job, window) - first);
}

/* Takes motifs from the known pairs alone. If they are too few, an earlier limit stays. */
static void
lower_limit(MotifSearch *search)
{
	const WindowTable *table = search->table;
	WindowQueue queue = window_queue_create(search->comparison, false);
	bool *is_taken = memset(host_allocate(queue.host, table->count, sizeof(bool)), 0, table->count);
	Nearest limit = search->limit;
	uint32_t count = search->count;

	for (uint32_t window; count < search->k && (window = window_queue_first(&queue)) != NO_WINDOW;
	     window_queue_drop_first(&queue))
	{
		WindowPair pair = pair_with_nearest(table, window);

		if (is_taken[window] || is_taken[pair.neighbour])
			continue;
		mark_overlaps(search->comparison->job, is_taken, window);
		mark_overlaps(search->comparison->job, is_taken, pair.neighbour);
		limit = nearest_of(pair.cost, NO_WINDOW);
		count++;
	}
	if (count == search->k || search->limit == NO_NEAREST)
		search->limit = limit;
	for (uint32_t window = 0; window < table->count; window++)
		nearest_offer(&table->nearest[window], search->limit);
	host_release(queue.host, is_taken);
	window_queue_destroy(&queue);
}

static void
find_pairs_within_limit(MotifSearch *search)
{
	const WindowTable *table = search->table;
	uint32_t part = round_up(divide_up(table->count, ROUND_PARTS), WARPED_SWATH_WINDOWS);

	for (uint32_t first = 0; first < table->count; first += part)
	{
		lower_limit(search);
		sweep_warped(search->comparison, first, min_u32(first + part, table->count));
	}
}

static bool
has_lost_neighbour(const WindowTable *table, uint32_t window)
{
	return has_neighbour(table, window) &&
	       table->kinds[nearest_window(table->nearest[window])] == WINDOW_ABSENT;
}

/* Returns the work that it took, in rows of a round. A sweep serves the windows nearby for little.
 */
static uint32_t
search_again(MotifSearch *search, uint32_t window)
{
	WindowTable *table = search->table;
	uint32_t reach = table->radius > 0 ? 0 : table->length / 2;
	uint32_t from = window;
	uint32_t to = window + 1;

	while (from > 0 && window - from < reach && has_lost_neighbour(table, from - 1))
		from--;
	while (to - window < reach && has_lost_neighbour(table, to))
		to++;
	for (uint32_t at = from; at < to; at++)
		table->nearest[at] = search->limit;
	if (table->radius > 0)
	{
		refresh_device(search->comparison);
		add_scan(search->comparison, window, window, table->count);
		finish_scans(search->comparison);
	}
	else
		sweep_windows(search->comparison, from, to);
	offer_flat_pairs(search->comparison, from, to);
	return to - from + reach;
}

static void
withdraw_overlaps(const Comparison *comparison, uint32_t window)
{
	uint32_t end = end_of_overlaps(comparison->job, window);

	for (uint32_t at = first_overlap(comparison->job, window); at < end; at++)
		window_table_withdraw(comparison->table, at);
}

/* It stops early if searching windows again has cost as much as another round would. */
static void
take_motifs(MotifSearch *search)
{
	WindowTable *table = search->table;
	WindowQueue queue = window_queue_create(search->comparison, false);
	uint32_t work = 0;

	for (uint32_t window; search->count < search->k && work <= table->count / 2 &&
	                      (window = window_queue_first(&queue)) != NO_WINDOW;)
		if (has_lost_neighbour(table, window))
			work += search_again(search, window);
		else
		{
			WindowPair motif = pair_with_nearest(table, window);

			search->motifs[search->count++] = motif;
			withdraw_overlaps(search->comparison, motif.window);
			withdraw_overlaps(search->comparison, motif.neighbour);
		}
	window_queue_destroy(&queue);
}

uint32_t
find_motifs(Comparison *comparison, uint32_t k, WindowPair *motifs)
{
	MotifSearch search = {comparison, comparison->table, motifs, 0, k};
	bool is_warped = search.table->radius > 0;
	uint32_t known;

	do
	{
		/* Another round is rare, so it gets little of the progress view. */
		double end_share = comparison->share + 0.99 * (1 - comparison->share);

		known = search.count;
		search.limit = NO_NEAREST;
		find_first_neighbours(comparison, is_warped ? EUCLIDEAN_SHARE * end_share : end_share);
		begin_stage(comparison, end_share);
		if (is_warped)
			find_pairs_within_limit(&search);
		take_motifs(&search);
	} while (search.count > known && search.count < k);
	return search.count;
}
