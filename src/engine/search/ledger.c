#include "engine/search/ledger.h"

#include <math.h>
#include <string.h>

typedef struct Sequel
{
	uint32_t from;
	uint32_t to;
	Cell cells[];
} Sequel;

struct Page
{
	uint32_t block;
	bool any_taken;
	Sequel *sequel; /* of a match that ends in this block, or NULL */
	Cell cells[BLOCK_COLUMNS];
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
	Cell untraced;

	if (page != NULL)
		return page;
	if (2 * ledger->page_count >= ledger->slot_count)
		grow_table(ledger);

	page = host_allocate(ledger->host, 1, sizeof(Page));
	page->block = column / BLOCK_COLUMNS;
	page->any_taken = false;
	page->sequel = NULL;
	untraced = (Cell){score_of_block(&ledger->scores, page->block), START_UNTRACED};
	for (int at = 0; at < BLOCK_COLUMNS; at++)
		page->cells[at] = untraced;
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

Cell
ledger_best(const Ledger *ledger, uint32_t from, uint32_t to, uint32_t *column)
{
	const Page *page = find_page(ledger, from);
	Cell best;

	HOST_ASSERT(ledger->host, from < to && block_part_end(from, to) == to);
	*column = from;
	if (page == NULL)
		return (Cell){score_of_block(&ledger->scores, from / BLOCK_COLUMNS), START_UNTRACED};

	best = page->cells[from % BLOCK_COLUMNS];
	for (uint32_t at = from + 1; at < to; at++)
		if (page->cells[at % BLOCK_COLUMNS].cost < best.cost)
		{
			best = page->cells[at % BLOCK_COLUMNS];
			*column = at;
		}
	return best;
}

/*
 * Of two lower bounds the higher is kept; of two equal ones, the one that was traced further. An
 * open trace may give a lower one than is known, and then only its reach is news.
 */
static Cell
merge_cells(Cell cell, Cell known)
{
	if (cell.cost > known.cost || (cell.cost == known.cost && cell.start < START_BEFORE))
		return cell;
	if (cell.start >= START_BEFORE && cell.start < known.start && known.start != START_TAKEN)
		known.start = cell.start;
	return known;
}

void
ledger_record(Ledger *ledger, uint32_t from, uint32_t to, const Cell *cells)
{
	while (from < to)
	{
		Page *page = open_page(ledger, from);

		for (uint32_t end = block_part_end(from, to); from < end; from++, cells++)
			page->cells[from % BLOCK_COLUMNS] = merge_cells(*cells, page->cells[from % BLOCK_COLUMNS]);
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
		page = open_page(ledger, from);
		page->any_taken = true;
		for (uint32_t end = block_part_end(from, to); from < end; from++)
			page->cells[from % BLOCK_COLUMNS] = (Cell){INFINITY, START_TAKEN};
	}
	if (page != NULL && page->sequel != NULL && page->sequel->from == to)
	{
		ledger_record(ledger, to, ledger_free_until(ledger, to, page->sequel->to), page->sequel->cells);
		host_release(ledger->host, page->sequel);
		page->sequel = NULL;
	}
}

uint32_t
ledger_free_since(const Ledger *ledger, uint32_t from, uint32_t to)
{
	while (to > from)
	{
		const Page *page = find_page(ledger, to - 1);
		uint32_t start = max_u32(from, (to - 1) / BLOCK_COLUMNS * BLOCK_COLUMNS);

		if (page != NULL && page->any_taken)
			for (; to > start; to--)
				if (page->cells[(to - 1) % BLOCK_COLUMNS].start == START_TAKEN)
					return to;
		to = start;
	}
	return from;
}

uint32_t
ledger_free_until(const Ledger *ledger, uint32_t from, uint32_t to)
{
	while (from < to)
	{
		const Page *page = find_page(ledger, from);
		uint32_t end = block_part_end(from, to);

		if (page != NULL && page->any_taken)
			for (; from < end; from++)
				if (page->cells[from % BLOCK_COLUMNS].start == START_TAKEN)
					return from;
		from = end;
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
