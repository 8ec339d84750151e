#include "engine/search/ledger.h"

#include <math.h>
#include <string.h>

#include "engine/search/cutoff.h"

#define WORD_COLUMNS 64
#define UNKNOWN UINT32_MAX

typedef struct Sequel
{
	uint32_t from;
	uint32_t to;
	Cell cells[];
} Sequel;

struct Page
{
	uint32_t block;
	uint32_t cheapest; /* the place of its first cheapest cell, or UNKNOWN */
	uint64_t taken[BLOCK_COLUMNS / WORD_COLUMNS];
	Sequel *sequel; /* of a match that ends in this block, or NULL */
	float costs[BLOCK_COLUMNS];
	uint32_t starts[BLOCK_COLUMNS];
};

static Page **
slot_of(Page **pages, size_t slot_count, uint32_t block)
{
	size_t slot = (size_t) ((block * UINT64_C(0x9E3779B97F4A7C15)) >> 32) & (slot_count - 1);

	while (pages[slot] != NULL && pages[slot]->block != block)
		slot = (slot + 1) & (slot_count - 1);
	return &pages[slot];
}

static Page *
find_page(const Ledger *ledger, uint32_t column)
{
	if (ledger->page_count == 0)
		return NULL;
	return *slot_of(ledger->pages, ledger->slot_count, column / BLOCK_COLUMNS);
}

static void
grow_table(Ledger *ledger)
{
	size_t slot_count = ledger->slot_count == 0 ? 8 : 2 * ledger->slot_count;
	Page **pages = host_allocate(ledger->host, slot_count, sizeof(Page *));

	memset(pages, 0, slot_count * sizeof(Page *));
	for (size_t slot = 0; slot < ledger->slot_count; slot++)
		if (ledger->pages[slot] != NULL)
			*slot_of(pages, slot_count, ledger->pages[slot]->block) = ledger->pages[slot];
	host_release(ledger->host, ledger->pages);
	ledger->pages = pages;
	ledger->slot_count = slot_count;
}

static Page *
open_page(Ledger *ledger, uint32_t column)
{
	Page *page = find_page(ledger, column);
	float score;

	if (page != NULL)
		return page;
	if (2 * ledger->page_count >= ledger->slot_count)
		grow_table(ledger);

	page = host_allocate(ledger->host, 1, sizeof(Page));
	page->block = column / BLOCK_COLUMNS;
	page->cheapest = UNKNOWN;
	memset(page->taken, 0, sizeof(page->taken));
	page->sequel = NULL;
	score = score_of_block(&ledger->scores, page->block);
	for (int at = 0; at < BLOCK_COLUMNS; at++)
	{
		page->costs[at] = score;
		page->starts[at] = START_UNTRACED;
	}
	*slot_of(ledger->pages, ledger->slot_count, page->block) = page;
	ledger->page_count++;
	return page;
}

/* The end of the part of [from, to) that is in from's block. */
static uint32_t
block_part_end(uint32_t from, uint32_t to)
{
	return min_u32(to, round_up(from + 1, BLOCK_COLUMNS));
}

/* The bits of the columns [from, to), which must lie in one word. */
static uint64_t
word_mask(uint32_t from, uint32_t to)
{
	return UINT64_MAX >> (WORD_COLUMNS - (to - from)) << (from % WORD_COLUMNS);
}

static uint32_t
first_cheapest(const Page *page, uint32_t from, uint32_t to)
{
	float least = least_cost(page->costs + from, to - from);

	while (page->costs[from] != least)
		from++;
	return from;
}

Cell
ledger_best(const Ledger *ledger, uint32_t from, uint32_t to, uint32_t *column)
{
	Page *page = find_page(ledger, from);
	uint32_t first = from % BLOCK_COLUMNS;
	uint32_t best;

	HOST_ASSERT(ledger->host, from < to && block_part_end(from, to) == to);
	*column = from;
	if (page == NULL)
		return (Cell){score_of_block(&ledger->scores, from / BLOCK_COLUMNS), START_UNTRACED};

	if (to - from == BLOCK_COLUMNS && page->cheapest == UNKNOWN)
		page->cheapest = first_cheapest(page, 0, BLOCK_COLUMNS);
	best = to - from == BLOCK_COLUMNS ? page->cheapest
	                                  : first_cheapest(page, first, first + to - from);
	*column += best - first;
	return (Cell){page->costs[best], page->starts[best]};
}

/*
 * Of two lower bounds the higher is kept; of two equal ones, the one that was traced further. An
 * open trace may give a lower one than is known, and then only its reach is news.
 */
static void
merge_cells(Page *page, uint32_t from, uint32_t to, const Cell *restrict cells)
{
	float *restrict costs = page->costs + from;
	uint32_t *restrict starts = page->starts + from;

	for (size_t at = 0; at < to - from; at++)
	{
		float cost = cells[at].cost;
		uint32_t start = cells[at].start;
		uint32_t if_plain = cost >= costs[at] ? start : starts[at];
		uint32_t if_before = cost > costs[at] ? start : min_u32(start, starts[at]);

		starts[at] = start < START_BEFORE ? if_plain : if_before;
		costs[at] = cost > costs[at] ? cost : costs[at];
	}
	page->cheapest = UNKNOWN;
}

void
ledger_record(Ledger *ledger, uint32_t from, uint32_t to, const Cell *cells)
{
	for (uint32_t end; from < to; cells += end - from, from = end)
	{
		end = block_part_end(from, to);
		merge_cells(open_page(ledger, from), from % BLOCK_COLUMNS, (end - 1) % BLOCK_COLUMNS + 1,
		            cells);
	}
}

bool
ledger_has_sequel(const Ledger *ledger, uint32_t from)
{
	const Page *page = find_page(ledger, from - 1);

	return page != NULL && page->sequel != NULL && page->sequel->from == from;
}

void
ledger_hold_sequel(Ledger *ledger, uint32_t from, uint32_t to, const Cell *cells)
{
	Page *page = open_page(ledger, from - 1);
	size_t size = (to - from) * sizeof(Cell);

	page->sequel = ledger->host->resize(ledger->host, page->sequel, sizeof(Sequel) + size);
	*page->sequel = (Sequel){from, to};
	memcpy(page->sequel->cells, cells, size);
}

void
ledger_take(Ledger *ledger, uint32_t from, uint32_t to)
{
	Page *page = NULL;

	while (from < to)
	{
		uint32_t end = min_u32(to, round_up(from + 1, WORD_COLUMNS));

		page = open_page(ledger, from);
		page->cheapest = UNKNOWN;
		page->taken[from % BLOCK_COLUMNS / WORD_COLUMNS] |= word_mask(from, end);
		for (; from < end; from++)
			page->costs[from % BLOCK_COLUMNS] = INFINITY;
	}
	if (page != NULL && page->sequel != NULL && page->sequel->from == to)
	{
		ledger_record(ledger, to, page->sequel->to, page->sequel->cells);
		host_release(ledger->host, page->sequel);
		page->sequel = NULL;
	}
}

/* A bit for each taken column of [from, to), which must lie in one word. */
static uint64_t
taken_between(const Ledger *ledger, uint32_t from, uint32_t to)
{
	const Page *page = find_page(ledger, from);

	return page != NULL ? page->taken[from % BLOCK_COLUMNS / WORD_COLUMNS] & word_mask(from, to)
	                    : 0;
}

uint32_t
ledger_free_since(const Ledger *ledger, uint32_t from, uint32_t to)
{
	while (to > from)
	{
		uint32_t word_start = (to - 1) / WORD_COLUMNS * WORD_COLUMNS;
		uint64_t taken = taken_between(ledger, max_u32(from, word_start), to);

		if (taken != 0)
			return word_start + WORD_COLUMNS - __builtin_clzll(taken);
		to = word_start;
	}
	return from;
}

uint32_t
ledger_free_until(const Ledger *ledger, uint32_t from, uint32_t to)
{
	while (from < to)
	{
		uint32_t word_end = round_up(from + 1, WORD_COLUMNS);
		uint64_t taken = taken_between(ledger, from, min_u32(to, word_end));

		if (taken != 0)
			return word_end - WORD_COLUMNS + lowest_bit(taken);
		from = word_end;
	}
	return to;
}

void
ledger_release(Ledger *ledger)
{
	for (size_t slot = 0; slot < ledger->slot_count; slot++)
		if (ledger->pages[slot] != NULL)
		{
			host_release(ledger->host, ledger->pages[slot]->sequel);
			host_release(ledger->host, ledger->pages[slot]);
		}
	host_release(ledger->host, ledger->pages);
}
