/* The index's pages, which README.md describes. Any damage that a read finds is an error. */
#ifndef GPUSDTW_PAGES_H
#define GPUSDTW_PAGES_H

#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "pg/index/page_set.h"

/* Of a page, after PostgreSQL's header and our own. */
#define PAYLOAD_BYTES (BLCKSZ - 40)

typedef struct RangeEntry
{
	PageSet pages;     /* of the table, whose rows are packed; none once one of them has changed */
	uint32 generation; /* how often it has been packed */
	BlockNumber first; /* of its extent */
	uint32 size;       /* in bytes, or 0 if the pages are only announced */
	uint32 spare;      /* 0 */
	int64 earliest;    /* as rough_time gives them */
	int64 latest;
} RangeEntry;

#define ENTRIES_PER_PAGE (PAYLOAD_BYTES / sizeof(RangeEntry))
#define MAX_DIRECTORY_PAGES (PAYLOAD_BYTES / sizeof(BlockNumber) - 1)
#define MAX_RANGES (ENTRIES_PER_PAGE * MAX_DIRECTORY_PAGES)

static inline uint32
pages_for(uint32 bytes)
{
	return (bytes + PAYLOAD_BYTES - 1) / PAYLOAD_BYTES;
}

extern _Noreturn void report_damage(Relation index, const char *detail);

/* Those of the pages that the visibility map has as visible to all. */
extern PageSet visible_pages(Relation heap, uint32 range, PageSet pages);

static inline bool
are_all_visible(Relation heap, uint32 range, PageSet pages)
{
	return are_same_pages(visible_pages(heap, range, pages), pages);
}

extern void create_metapage(Relation index, ForkNumber fork);

/* The entries of so many ranges. One that was never packed, or is being packed, has no pages. */
extern RangeEntry *read_entries(Relation index, uint32 first, uint32 count);

/* The range must have been packed at some time. */
extern void withdraw_range(Relation index, uint32 range);

/* Withdraws the range that holds this page of the table, if the page is packed or announced. */
extern void mark_changed(Relation index, BlockNumber heap_page);

/*
 * Copies one page of the entry's extent to its place among `bytes`. Returns false if the range has
 * been withdrawn since, and the page put to another use.
 */
extern bool read_extent_page(Relation index, uint32 range, const RangeEntry *entry, uint32 number,
                             BufferAccessStrategy strategy, uint8 *bytes);

/* The one process that may pack an index, which holds a lock on the table that excludes VACUUM. */
typedef struct IndexWriter IndexWriter;

extern IndexWriter *writer_open(Relation index);

/* It must come before the pages are read. The range serves no search until writer_store. */
extern void writer_announce(IndexWriter *writer, uint32 range, PageSet pages);

/*
 * Stores the bytes of some of the announced pages, and makes the entry the range's, unless an
 * insert has withdrawn the announcement. It sets the entry's generation and extent.
 */
extern void writer_store(IndexWriter *writer, uint32 range, RangeEntry entry, const uint8 *bytes);

#endif
