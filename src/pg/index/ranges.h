/* Reads one table under the active snapshot: from its index where that is sure to agree with it. */
#ifndef GPUSDTW_RANGES_H
#define GPUSDTW_RANGES_H

#include "pg/index/pages.h"
#include "pg/index/rows.h"
#include "pg/source/source.h"
#include "pg/time/key_table.h"

/* The rows that are wanted, and where they go. */
typedef struct Selection
{
	RowShape shape;          /* the index has all its columns */
	const TimedTable *table; /* for its keys, share, since and until; or NULL for every row */
	RowSink sink;
} Selection;

typedef struct RangePlan
{
	RangeEntry entry;
	uint32 covered_pages; /* the range's others must be read from the table */
	bool is_wanted;       /* the covered ones may have wanted times */
} RangePlan;

typedef struct RangeReader
{
	Selection selection;
	Relation index;
	RowShape stored;

	BlockNumber length;
	RangePlan *plans;
	uint32 wanted_ranges;
	BlockNumber wanted_pages; /* that those cover */
	BlockNumber table_pages;  /* that no range covers */
	int64 index_rows;         /* that it has handed on */

	int64 since; /* these two are rough */
	int64 until;
	SortSupport time_order; /* NULL if the call has neither */
	KeyTable keys;
	BufferAccessStrategy strategy;
	BackendHost memory;
	uint8 *extent;
	size_t capacity;
} RangeReader;

/* Decides where each page's rows will come from. It lives in the current memory context. */
extern RangeReader *ranges_open(Relation index, Selection selection);

extern void ranges_read(RangeReader *reader);

/* The two halves of that. The first hands on nothing, and returns false, if the extent has gone. */
extern bool read_packed_range(RangeReader *reader, uint32 range);
extern void read_table_pages(RangeReader *reader, BlockNumber first, uint32 count);

/* The selection must have a table. */
extern bool is_in_share(Selection *selection, NullableDatum key);

#endif
