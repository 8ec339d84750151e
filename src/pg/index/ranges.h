/* Reads one table under the active snapshot: from its index where that is sure to agree with it. */
#ifndef GPUSDTW_RANGES_H
#define GPUSDTW_RANGES_H

#include "pg/index/pages.h"
#include "pg/index/rows.h"
#include "pg/source/source.h"
#include "pg/time/key_table.h"

/* The readers of one table's partitions take turns with it, so its size does not grow with them. */
typedef struct RangeRoom
{
	KeyTable verdicts;
	BackendHost memory;
	uint8 *extent;
	size_t capacity;
} RangeRoom;

/* The rows that are wanted, and where they go. */
typedef struct Selection
{
	RowShape shape;          /* the index has all its columns */
	const TimedTable *table; /* for its keys, share, since and until; or NULL for every row */
	RowSink sink;
	RangeRoom *room;
} Selection;

typedef struct RangePlan
{
	RangeEntry entry; /* with only the pages that it can serve */
	bool is_wanted;   /* those may have wanted times */
} RangePlan;

typedef struct RangeReader
{
	Selection selection;
	Relation index;
	RowShape stored;

	BlockNumber length;
	RangePlan *plans;
	uint32 wanted_ranges;
	BlockNumber wanted_pages; /* that those serve */
	BlockNumber table_pages;  /* that no range serves */
	int64 index_rows;         /* that it has handed on */

	int64 since; /* these two are rough */
	int64 until;
	SortSupport time_order; /* NULL if the call has neither */
	BufferAccessStrategy strategy;
} RangeReader;

/* It lives in the current memory context. */
extern RangeRoom *range_room_create(KeyType key_type);

/* Decides where each page's rows will come from. It lives in the current memory context. */
extern RangeReader *ranges_open(Relation index, Selection selection);

extern void ranges_read(RangeReader *reader);

/* The two halves of that. The first hands on nothing, and returns false, if the extent has gone. */
extern bool read_packed_range(RangeReader *reader, uint32 range);
extern void read_table_pages(RangeReader *reader, uint32 range, PageSet pages);

/* The selection must have a table. */
extern bool is_in_share(Selection *selection, NullableDatum key);

#endif
