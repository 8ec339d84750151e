#include "postgres.h"

#include "commands/progress.h"
#include "commands/vacuum.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/autovacuum.h"

#include "pg/base/compat.h"
#include "pg/index/packing.h"
#include "pg/index/pages.h"
#include "pg/index/rows.h"

/* Before its extent is put together, a range may take this share of the memory, and this much. */
#define MEMORY_SHARES 3
#define MOST_RANGE_BYTES ((size_t) 256 << 20)

typedef struct KeptRun
{
	NullableDatum key;
	uint32 hash;
	uint32 number;
	uint32 size;
	uint8 bytes[FLEXIBLE_ARRAY_MEMBER];
} KeptRun;

typedef struct Packing
{
	RowShape shape;
	BufferAccessStrategy strategy;
	TupleTableSlot *slot;
	MemoryContext row_context;

	/* The current range. */
	MemoryContext context;
	Packer *packer;
	List *runs;
	RangeEntry entry;
	int64 rows;
} Packing;

static void
keep_runs(Packing *packing)
{
	MemoryContext caller = MemoryContextSwitchTo(packing->context);
	PackedRun run;

	while (packer_take(packing->packer, &run))
	{
		KeptRun *kept = palloc(offsetof(KeptRun, bytes) + run.size);

		kept->key =
			key_copy(packing->shape.format.key_type, (RowKey){run.key}, packing->context).value;
		kept->hash = hash_of_key(&packing->shape, run.key);
		kept->number = list_length(packing->runs);
		kept->size = run.size;
		memcpy(kept->bytes, run.bytes, run.size);
		packing->runs = lappend(packing->runs, kept);
	}
	MemoryContextSwitchTo(caller);
}

static void
pack_row(Packing *packing, TupleTableSlot *slot)
{
	NullableDatum row[MAX_ROW_COLUMNS];

	read_key_and_time(&packing->shape, slot, row);
	read_values(&packing->shape, slot, row);
	if (!row[SAMPLE_TIME].isnull)
	{
		int64 time = rough_time(&packing->shape, row[SAMPLE_TIME].value);

		packing->entry.earliest = Min(packing->entry.earliest, time);
		packing->entry.latest = Max(packing->entry.latest, time);
	}
	packing->rows++;
	if (packer_add(packing->packer, row))
		keep_runs(packing);
}

static bool
get_row(Page page, OffsetNumber number, HeapTuple tuple)
{
	ItemId item = PageGetItemId(page, number);

	if (!ItemIdIsNormal(item))
		return false;
	tuple->t_data = (HeapTupleHeader) PageGetItem(page, item);
	tuple->t_len = ItemIdGetLength(item);
	return true;
}

/* On a page that is visible to all, every row is. It packs them all, or returns false. */
static bool
pack_page(Packing *packing, BlockNumber block)
{
	Buffer buffer =
		ReadBufferExtended(packing->shape.heap, MAIN_FORKNUM, block, RBM_NORMAL, packing->strategy);
	MemoryContext caller = MemoryContextSwitchTo(packing->row_context);
	PGAlignedBlock copy;
	Page page = copy.data;
	HeapTupleData tuple = {0};
	OffsetNumber last;
	bool is_packed;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	memcpy(page, BufferGetPage(buffer), BLCKSZ);
	UnlockReleaseBuffer(buffer);
	is_packed = PageIsAllVisible(page);
	last = PageGetMaxOffsetNumber(page);
	for (OffsetNumber at = FirstOffsetNumber; is_packed && at <= last; at++)
		is_packed =
			!get_row(page, at, &tuple) || is_packable(&packing->shape, &tuple, packing->slot);
	for (OffsetNumber at = FirstOffsetNumber; is_packed && at <= last; at++)
		if (get_row(page, at, &tuple))
			pack_row(packing, ExecStoreHeapTuple(&tuple, packing->slot, false));
	ExecClearTuple(packing->slot);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(packing->row_context);
	return is_packed;
}

static bool
is_out_of_memory(const Packing *packing)
{
	int kilobytes = MyBackendType == B_AUTOVAC_WORKER && autovacuum_work_mem != -1
	                    ? autovacuum_work_mem
	                    : maintenance_work_mem;

	return MemoryContextMemAllocated(packing->context, true) >
	       Min((size_t) kilobytes * 1024 / MEMORY_SHARES, MOST_RANGE_BYTES);
}

/* The entry gets those of the pages that could be packed. Returns whether the memory sufficed. */
static bool
pack_pages(Packing *packing, uint32 range, PageSet pages)
{
	uint32 page;

	MemoryContextReset(packing->context);
	packing->packer = packer_create(packing->shape.format);
	packing->runs = NIL;
	packing->entry = (RangeEntry){.earliest = PG_INT64_MAX, .latest = PG_INT64_MIN};
	packing->rows = 0;
	for (page = 0; page < RANGE_PAGES && !is_out_of_memory(packing); page++)
	{
		pace_vacuum();
		if (has_page(&pages, page) && pack_page(packing, range * RANGE_PAGES + page))
			add_page(&packing->entry.pages, page);
	}
	packer_flush(packing->packer);
	keep_runs(packing);
	return page == RANGE_PAGES;
}

static int
compare_runs(const ListCell *first, const ListCell *second)
{
	const KeptRun *a = lfirst(first);
	const KeptRun *b = lfirst(second);

	return a->hash != b->hash ? (a->hash < b->hash ? -1 : 1) : (int) a->number - (int) b->number;
}

static uint32
count_rows(RunFormat format, const KeptRun *run)
{
	RunCursor cursor = run_open(run->bytes, run->size);
	double values[INDEX_MAX_KEYS];
	uint32 count = 0;

	for (; cursor.at != NULL; count++)
		run_read(&cursor, format.channels, format.is_narrow, values);
	return count;
}

/* In order of their keys' hashes, the runs of one reader's share are on few pages. */
static StringInfoData
assemble_extent(Packing *packing)
{
	StringInfoData extent;
	uint32 list_end = 0;
	ListCell *cell;

	list_sort(packing->runs, compare_runs);
	initStringInfo(&extent);
	appendBinaryStringInfo(&extent, (const char *) &list_end, sizeof(list_end));
	foreach (cell, packing->runs)
	{
		const KeptRun *run = lfirst(cell);
		MemoryContext caller = MemoryContextSwitchTo(packing->row_context);

		append_key(&packing->shape, run->key, &extent);
		append_count(&extent, count_rows(packing->shape.format, run));
		append_count(&extent, run->size);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(packing->row_context);
	}
	list_end = extent.len;
	memcpy(extent.data, &list_end, sizeof(list_end));
	foreach (cell, packing->runs)
	{
		const KeptRun *run = lfirst(cell);

		appendBinaryStringInfo(&extent, (const char *) run->bytes, (int) run->size);
	}
	return extent;
}

Packed
pack_ranges(Relation heap, Relation index, BufferAccessStrategy strategy, bool is_build)
{
	MemoryContext caller = enter_scratch("gpusdtw packing");
	MemoryContext scratch = CurrentMemoryContext;
	BlockNumber length = RelationGetNumberOfBlocks(heap);
	uint32 count = Min(ranges_in(length), MAX_RANGES);
	const RangeEntry *entries = read_entries(index, 0, count);
	IndexWriter *writer = writer_open(index);
	Packing packing = {shape_of_index(heap, index), strategy,
	                   MakeSingleTupleTableSlot(RelationGetDescr(heap), &TTSOpsHeapTuple),
	                   new_context("gpusdtw row"), new_context("gpusdtw range")};
	Packed packed = {0};

	for (uint32 range = 0; range < count; range++)
	{
		PageSet pages = visible_pages(heap, range, pages_of_range(length, range));
		StringInfoData extent;

		CHECK_FOR_INTERRUPTS();
		if (is_build)
			pgstat_progress_update_multi_param(
				3,
				(const int[]){PROGRESS_SCAN_BLOCKS_TOTAL, PROGRESS_SCAN_BLOCKS_DONE,
			                  PROGRESS_CREATEIDX_TUPLES_DONE},
				(const int64[]){length, (int64) range * RANGE_PAGES, packed.rows});
		if (count_pages(pages) == 0 || are_same_pages(pages, entries[range].pages))
			continue;
		writer_announce(writer, range, pages);
		MemoryContextSwitchTo(packing.context);
		packed.lacked_memory |= !pack_pages(&packing, range, pages);
		extent = assemble_extent(&packing);
		MemoryContextSwitchTo(scratch);
		packing.entry.size = extent.len;
		writer_store(writer, range, packing.entry, (const uint8 *) extent.data);
		packed.rows += packing.rows;
		packed.heap_pages += count_pages(packing.entry.pages);
	}
	ExecDropSingleTupleTableSlot(packing.slot);
	leave_scratch(caller);
	return packed;
}
