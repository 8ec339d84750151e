/* A table is divided into ranges of pages, and a PageSet has some of one range's. */
#ifndef GPUSDTW_PAGE_SET_H
#define GPUSDTW_PAGE_SET_H

#include "port/pg_bitutils.h"
#include "storage/block.h"

#define RANGE_PAGES 512
#define PAGES_PER_WORD 64

typedef struct PageSet
{
	uint64 words[RANGE_PAGES / PAGES_PER_WORD];
} PageSet;

#define NO_PAGES ((PageSet){{0}})

static inline bool
has_page(const PageSet *set, uint32 page)
{
	return (set->words[page / PAGES_PER_WORD] >> page % PAGES_PER_WORD) & 1;
}

static inline void
add_page(PageSet *set, uint32 page)
{
	set->words[page / PAGES_PER_WORD] |= UINT64CONST(1) << page % PAGES_PER_WORD;
}

static inline uint32
count_pages(PageSet set)
{
	return (uint32) pg_popcount((const char *) set.words, sizeof(set.words));
}

static inline bool
are_same_pages(PageSet a, PageSet b)
{
	return memcmp(&a, &b, sizeof(PageSet)) == 0;
}

static inline PageSet
common_pages(PageSet a, PageSet b)
{
	for (size_t at = 0; at < lengthof(a.words); at++)
		a.words[at] &= b.words[at];
	return a;
}

static inline PageSet
pages_except(PageSet a, PageSet b)
{
	for (size_t at = 0; at < lengthof(a.words); at++)
		a.words[at] &= ~b.words[at];
	return a;
}

static inline uint32
ranges_in(BlockNumber length)
{
	return length / RANGE_PAGES + (length % RANGE_PAGES > 0);
}

/* Those that a table of this length has. It must have some. */
static inline PageSet
pages_of_range(BlockNumber length, uint32 range)
{
	uint32 count = Min(length - range * RANGE_PAGES, RANGE_PAGES);
	PageSet set = NO_PAGES;

	memset(set.words, 0xFF, count / PAGES_PER_WORD * sizeof(uint64));
	for (uint32 page = count - count % PAGES_PER_WORD; page < count; page++)
		add_page(&set, page);
	return set;
}

#endif
