#include "engine/search/bids.h"

#include <stdlib.h>

#include "engine/base/parts.h"
#include "engine/search/cutoff.h"

/* A bit for each place in a block. */
typedef unsigned __int128 Places;

_Static_assert(BLOCK_COLUMNS == 8 * sizeof(Places), "a block's places fill the type");

/* The host aligns memory to only eight bytes. */
typedef struct __attribute__((packed, aligned(8))) Bid
{
	Places untraced; /* and not ruled out */
	float *costs;    /* infinite where it is untraced or ruled out; NULL if it all is */
	float score;     /* no cost is lower */
	uint32_t rival;
} Bid;

/* The bids for one block, in the order of their rivals. */
struct Auction
{
	uint32_t count;
	Bid bids[];
};

/* A window, or a lower bound for some. */
typedef struct Offer
{
	float cost;
	uint32_t place;
	uint32_t length;
	uint32_t rival;
	bool is_traced;
} Offer;

static Scores
least_scores(const Rivals *rivals, float limit)
{
	const Run *run = rivals->run;
	ScoredBlocks all = {0};

	for (const Rival *rival = rivals->list; rival < rivals->list + rivals->count; rival++)
	{
		for (uint32_t at = 0; at < rival->scores.count; at++)
			if (rival->scores.minima[at] <= limit)
				scored_blocks_add(
					&all, run->host,
					(ScoredBlock){scored_block(&rival->scores, at), rival->scores.minima[at]});
		host_check(run->host);
	}
	return scores_of_blocks(&all, run->host, run->stream.length / BLOCK_COLUMNS);
}

Bids
bids_create(const Rivals *rivals, const Limits *limits)
{
	Scores scores =
		rivals->count > 1 ? least_scores(rivals, limits->highest) : rivals->list->scores;

	return (Bids){rivals, limits, scores,
	              allocate_zeros(rivals->run->host, scores.count + 1, sizeof(Auction *))};
}

void
bids_release(const Bids *bids)
{
	Host *host = bids->rivals->run->host;

	for (Auction **auction = bids->auctions; auction < bids->auctions + bids->scores.count;
	     auction++)
	{
		for (uint32_t at = 0; *auction != NULL && at < (*auction)->count; at++)
			host_release(host, (*auction)->bids[at].costs);
		host_release(host, *auction);
	}
	host_release(host, bids->auctions);
	if (bids->rivals->count > 1)
		scores_release(&bids->scores, host);
}

static Auction *
open_auction(const Bids *bids, uint32_t block)
{
	const Rivals *rivals = bids->rivals;
	Host *host = rivals->run->host;
	Auction *auction = host_allocate(host, 1, sizeof(Auction) + rivals->count * sizeof(Bid));

	auction->count = 0;
	for (uint32_t rival = 0; rival < rivals->count; rival++)
	{
		float score = score_of_block(&rivals->list[rival].scores, block);

		if (score <= bids->limits->highest)
			auction->bids[auction->count++] = (Bid){~(Places) 0, NULL, score, rival};
	}
	if (auction->count == rivals->count)
		return auction;
	return host->resize(host, auction, sizeof(Auction) + auction->count * sizeof(Bid));
}

/* Returns NULL if no wanted window ends in the column's block. */
static Auction *
auction_at(Bids *bids, uint32_t column)
{
	uint32_t at = find_score(&bids->scores, column / BLOCK_COLUMNS);

	if (at == bids->scores.count || bids->scores.minima[at] > bids->limits->highest)
		return NULL;
	if (bids->auctions[at] == NULL)
		bids->auctions[at] = open_auction(bids, column / BLOCK_COLUMNS);
	return bids->auctions[at];
}

static int
compare_bids(const void *rival, const void *bid)
{
	return (int) *(const uint32_t *) rival - (int) ((const Bid *) bid)->rival;
}

static Bid *
bid_at(Bids *bids, uint32_t rival, uint32_t column)
{
	Auction *auction = auction_at(bids, column);

	return bsearch(&rival, auction->bids, auction->count, sizeof(Bid), compare_bids);
}

/* There must be at least one. */
static Places
places_between(uint32_t first, uint32_t end)
{
	return ~(Places) 0 >> (BLOCK_COLUMNS - (end - first)) << first;
}

static uint32_t
first_place(Places places)
{
	return (uint64_t) places != 0 ? lowest_bit((uint64_t) places)
	                              : 64 + lowest_bit((uint64_t) (places >> 64));
}

static void
keep_better(Offer *best, Offer offer)
{
	if (offer.cost != best->cost     ? offer.cost < best->cost
	    : offer.place != best->place ? offer.place < best->place
	                                 : offer.length > best->length)
		*best = offer;
}

static void
hear_bid(const Bids *bids, const Bid *bid, uint32_t first, uint32_t end, Offer *best)
{
	uint32_t length = bids->rivals->list[bid->rival].query->length;
	Places untraced = bid->untraced & places_between(first, end);

	if (untraced != 0)
		keep_better(best, (Offer){bid->score, first_place(untraced), length, bid->rival, false});
	else if (bid->costs != NULL)
	{
		float least = least_cost(bid->costs + first, end - first);

		while (bid->costs[first] != least)
			first++;
		keep_better(best, (Offer){least, first, length, bid->rival, true});
	}
}

Cell
bids_best(Bids *bids, uint32_t from, uint32_t to, uint32_t *column, uint32_t *rival)
{
	const Auction *auction = auction_at(bids, from);
	uint32_t first = from % BLOCK_COLUMNS;
	Offer best = {INFINITY, first};

	HOST_ASSERT(bids->rivals->run->host,
	            auction != NULL && from < to && first + (to - from) <= BLOCK_COLUMNS);
	for (const Bid *bid = auction->bids; bid < auction->bids + auction->count; bid++)
		if (bid->score <= best.cost)
			hear_bid(bids, bid, first, first + (to - from), &best);
	*column = from - first + best.place;
	*rival = best.rival;
	return (Cell){best.cost, best.is_traced && best.cost < INFINITY ? *column + 1 - best.length
	                                                                : START_UNTRACED};
}

Trace
bids_trace_for(Bids *bids, uint32_t rival, uint32_t from, uint32_t to)
{
	Places untraced = bid_at(bids, rival, from)->untraced;

	while ((untraced >> (to - 1) % BLOCK_COLUMNS & 1) == 0)
		to--;
	return (Trace){rival, from, from, to};
}

/* A window below its block's score was above its limit, or was never swept. It is not wanted. */
static void
record_trace(Bids *bids, const Trace *trace, const Cell *cells)
{
	const Rival *rival = &bids->rivals->list[trace->query];
	Bid *bid = bid_at(bids, trace->query, trace->keep);
	uint32_t first = trace->keep % BLOCK_COLUMNS;
	uint32_t end = first + (trace->to - trace->keep);

	if (bid->costs == NULL)
	{
		bid->costs = host_allocate(bids->rivals->run->host, BLOCK_COLUMNS, sizeof(float));
		for (uint32_t place = 0; place < BLOCK_COLUMNS; place++)
			bid->costs[place] = INFINITY;
	}
	for (uint32_t place = first; place < end; place++)
	{
		float cost = multiplied_cost(rival, cells[place - first].cost);

		if (bid->untraced >> place & 1)
			bid->costs[place] = cost > bid->score ? cost : bid->score;
	}
	bid->untraced &= ~places_between(first, end);
}

static int
compare_traces(const void *a, const void *b)
{
	return (int) ((const Trace *) a)->query - (int) ((const Trace *) b)->query;
}

void
bids_trace(Bids *bids, Trace *traces, size_t count)
{
	if (bids->rivals->count > 1 && count > 1)
		qsort(traces, count, sizeof(Trace), compare_traces);
	for (Trace *first = traces, *end; first < traces + count; first = end)
	{
		const Cell *cells;

		for (end = first; end < traces + count && end->query == first->query; end++)
			end->cell = end > first ? trace_cell_count(first, end - first) : 0;
		cells = rivals_trace(bids->rivals, bids->limits, first, end - first);
		for (const Trace *trace = first; trace < end; trace++)
			record_trace(bids, trace, cells + trace->cell);
	}
}

static void
rule_out(Bid *bid, uint32_t first, uint32_t end)
{
	bid->untraced &= ~places_between(first, end);
	for (uint32_t place = first; bid->costs != NULL && place < end; place++)
		bid->costs[place] = INFINITY;
}

void
bids_take(Bids *bids, uint32_t from, uint32_t to, uint32_t row_end)
{
	const Rivals *rivals = bids->rivals;

	for (; from < min_u32(to + rivals->longest - 1, row_end);
	     from = round_up(from + 1, BLOCK_COLUMNS))
	{
		Auction *auction = auction_at(bids, from);
		uint32_t block_start = from - from % BLOCK_COLUMNS;
		uint32_t block_end = min_u32(block_start + BLOCK_COLUMNS, row_end);

		for (uint32_t at = 0; auction != NULL && at < auction->count; at++)
		{
			Bid *bid = &auction->bids[at];
			uint32_t end = min_u32(to + rivals->list[bid->rival].query->length - 1, block_end);

			if (from < end)
				rule_out(bid, from - block_start, end - block_start);
		}
	}
}
