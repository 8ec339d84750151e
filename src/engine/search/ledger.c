#include "engine/search/ledger.h"

#include <math.h>
#include <string.h>

#include "engine/search/cutoff.h"

#define WORD_COLUMNS 64
#define UNKNOWN UINT32_MAX

typedef struct Sequel
{
	struct Sequel *next;
	uint32_t from;
	uint32_t to;
	Cell cells[];
} Sequel;

/* Most questions need only what comes before the arrays, which saves waiting for memory. */
typedef struct Page
{
	uint32_t cheapest; /* the place of its first cheapest cell, or UNKNOWN */
	Cell best;         /* that cell */
	uint64_t taken[BLOCK_COLUMNS / WORD_COLUMNS];
	Sequel *sequels; /* of the matches that may end in this block, with the newest first */
	float costs[BLOCK_COLUMNS];
	uint32_t starts[BLOCK_COLUMNS];
} Page;

struct PageSlot
{
	uint32_t block;
	Page *page; /* NULL in an empty slot */
};

static PageSlot *
slot_of(PageSlot *slots, size_t slot_count, uint32_t block)
{
	size_t slot = (size_t) ((block * UINT64_C(0x9E3779B97F4A7C15)) >> 32) & (slot_count - 1);

	while (slots[slot].page != NULL && slots[slot].block != block)
		slot = (slot + 1) & (slot_count - 1);
	return &slots[slot];
}

static Page *
find_page(const Ledger *ledger, uint32_t column)
{
	if (ledger->page_count == 0)
		return NULL;
	return slot_of(ledger->slots, ledger->slot_count, column / BLOCK_COLUMNS)->page;
}

static void
grow_table(Ledger *ledger)
{
	size_t slot_count = ledger->slot_count == 0 ? 8 : 2 * ledger->slot_count;
	PageSlot *slots = host_allocate(ledger->host, slot_count, sizeof(PageSlot));

	memset(slots, 0, slot_count * sizeof(PageSlot));
	for (size_t at = 0; at < ledger->slot_count; at++)
		if (ledger->slots[at].page != NULL)
			*slot_of(slots, slot_count, ledger->slots[at].block) = ledger->slots[at];
	host_release(ledger->host, ledger->slots);
	ledger->slots = slots;
	ledger->slot_count = slot_count;
}

static Page *
open_page(Ledger *ledger, uint32_t column)
{
	Page *page = find_page(ledger, column);
	uint32_t block = column / BLOCK_COLUMNS;
	float score;

	if (page != NULL)
		return page;
	if (2 * ledger->page_count >= ledger->slot_count)
		grow_table(ledger);

	page = host_allocate(ledger->host, 1, sizeof(Page));
	page->cheapest = UNKNOWN;
	memset(page->taken, 0, sizeof(page->taken));
	page->sequels = NULL;
	score = score_of_block(&ledger->scores, block);
	for (int at = 0; at < BLOCK_COLUMNS; at++)
	{
		page->costs[at] = score;
		page->starts[at] = START_UNTRACED;
	}
	*slot_of(ledger->slots, ledger->slot_count, block) = (PageSlot){block, page};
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
	uint32_t place;
	Cell best;

	HOST_ASSERT(ledger->host, from < to && block_part_end(from, to) == to);
	*column = from;
	if (page == NULL)
		return (Cell){score_of_block(&ledger->scores, from / BLOCK_COLUMNS), START_UNTRACED};

	if (to - from == BLOCK_COLUMNS && page->cheapest != UNKNOWN)
	{
		*column += page->cheapest;
		return page->best;
	}
	place = first_cheapest(page, first, first + to - from);
	best = (Cell){page->costs[place], page->starts[place]};
	if (to - from == BLOCK_COLUMNS)
	{
		page->cheapest = place;
		page->best = best;
	}
	*column += place - first;
	return best;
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

/* The link to the sequel from this column, or the null link at the end of the list. */
static Sequel **
find_sequel(Page *page, uint32_t from)
{
	Sequel **link = &page->sequels;

	while (*link != NULL && (*link)->from != from)
		link = &(*link)->next;
	return link;
}

static void
drop_sequel(const Ledger *ledger, Sequel **link)
{
	Sequel *sequel = *link;

	*link = sequel->next;
	host_release(ledger->host, sequel);
}

bool
ledger_has_sequel(const Ledger *ledger, uint32_t from)
{
	Page *page = find_page(ledger, from - 1);

	return page != NULL && *find_sequel(page, from) != NULL;
}

void
ledger_hold_sequel(Ledger *ledger, uint32_t from, uint32_t to, const Cell *cells)
{
	Page *page = open_page(ledger, from - 1);
	size_t size = (to - from) * sizeof(Cell);
	Sequel *sequel = host_allocate(ledger->host, 1, sizeof(Sequel) + size);

	*sequel = (Sequel){page->sequels, from, to};
	memcpy(sequel->cells, cells, size);
	page->sequels = sequel;
}

void
ledger_take(Ledger *ledger, uint32_t from, uint32_t to)
{
	Page *page = NULL;
	Sequel **link;

	while (from < to)
	{
		uint32_t end = min_u32(to, round_up(from + 1, WORD_COLUMNS));

		page = open_page(ledger, from);
		page->cheapest = UNKNOWN;
		page->taken[from % BLOCK_COLUMNS / WORD_COLUMNS] |= word_mask(from, end);
		for (; from < end; from++)
			page->costs[from % BLOCK_COLUMNS] = INFINITY;
	}
	if (page != NULL && *(link = find_sequel(page, to)) != NULL)
	{
		ledger_record(ledger, to, (*link)->to, (*link)->cells);
		drop_sequel(ledger, link);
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
	for (size_t at = 0; at < ledger->slot_count; at++)
	{
		Page *page = ledger->slots[at].page;

		while (page != NULL && page->sequels != NULL)
			drop_sequel(ledger, &page->sequels);
		host_release(ledger->host, page);
	}
	host_release(ledger->host, ledger->slots);
}
