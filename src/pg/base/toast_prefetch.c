#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "catalog/pg_am.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "pg/base/toast_prefetch.h"

/* A shorter value would not repay a second look at the index. */
#define LEAST_BYTES (4 * BLCKSZ)

/* Any more would push the first ones out of the cache again. */
#define MOST_PAGES 512

#define CACHE_LINE_BYTES 64

/*
 * Returns false if the page is not in a buffer. The buffer is not pinned, so it may hold another
 * page by now, which does no harm to a hint.
 */
static bool
prefetch_page(Relation toast, BlockNumber block)
{
	Buffer buffer = PrefetchBuffer(toast, MAIN_FORKNUM, block).recent_buffer;

	for (int at = 0; buffer != InvalidBuffer && at < BLCKSZ; at += CACHE_LINE_BYTES)
		__builtin_prefetch((const char *) BufferGetBlock(buffer) + at, 0, 2);
	return buffer != InvalidBuffer;
}

/* It leaves the pages on disk to the kernel's own reading ahead. */
static void
prefetch_chunks(Relation toast, Relation index, Oid value)
{
#if PG_VERSION_NUM >= 180000
	IndexScanDesc scan = index_beginscan(toast, index, SnapshotAny, NULL, 1, 0);
#else
	IndexScanDesc scan = index_beginscan(toast, index, SnapshotAny, 1, 0);
#endif
	BlockNumber block = InvalidBlockNumber;
	ScanKeyData key;
	ItemPointer chunk;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
	index_rescan(scan, &key, 1, NULL, 0);
	for (int pages = 0;
	     pages < MOST_PAGES && (chunk = index_getnext_tid(scan, ForwardScanDirection)) != NULL;)
		if (ItemPointerGetBlockNumber(chunk) != block)
		{
			block = ItemPointerGetBlockNumber(chunk);
			if (!prefetch_page(toast, block))
				break;
			pages++;
		}
	index_endscan(scan);
}

void
toast_prefetch(Datum value)
{
	struct varatt_external pointer;
	Relation toast;
	Relation *indexes;
	int index_count;
	int valid;

	if (!VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value)))
		return;
	VARATT_EXTERNAL_GET_POINTER(pointer, DatumGetPointer(value));
	if (VARATT_EXTERNAL_GET_EXTSIZE(pointer) < LEAST_BYTES)
		return;
	toast = table_open(pointer.va_toastrelid, AccessShareLock);
	valid = toast_open_indexes(toast, AccessShareLock, &indexes, &index_count);
	if (toast->rd_rel->relam == HEAP_TABLE_AM_OID)
		prefetch_chunks(toast, indexes[valid], pointer.va_valueid);
	toast_close_indexes(indexes, index_count, AccessShareLock);
	table_close(toast, AccessShareLock);
}
