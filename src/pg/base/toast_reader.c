/*
 * PostgreSQL fetches a TOASTed value one chunk after another, and waits for memory at each. This
 * reader prefetches the next few chunks while it copies one. That saves a third of the time to read
 * an uncompressed series from shared buffers.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/toast_internals.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "pg/base/compat.h"
#include "pg/base/series.h"

/* They fill a page. Reading further ahead gains nothing. */
#define CHUNKS_AHEAD 4

#define CACHE_LINE_BYTES 64

enum
{
	CHUNK_ID,
	CHUNK_SEQ,
	CHUNK_DATA,
	CHUNK_COLUMNS
};

typedef struct Chunk
{
	ItemPointerData place;
	Buffer buffer; /* consecutive chunks of one page share a pin */
} Chunk;

typedef struct Reader
{
	Relation toast;
	SnapshotData snapshot;
	Oid value;
	int size;
	int chunk_count;
	Chunk *chunks;
} Reader;

/* Returns false unless the index has exactly as many entries as the value has chunks. */
static bool
find_chunks(Reader *reader)
{
	Relation *indexes;
	int index_count;
	int valid = toast_open_indexes(reader->toast, AccessShareLock, &indexes, &index_count);
	int count = 0;
	IndexScanDesc scan;
	ScanKeyData key;

	copy_toast_snapshot(&reader->snapshot);
	scan = begin_index_scan(reader->toast, indexes[valid], &reader->snapshot);
	ScanKeyInit(&key, CHUNK_ID + 1, BTEqualStrategyNumber, F_OIDEQ,
	            ObjectIdGetDatum(reader->value));
	index_rescan(scan, &key, 1, NULL, 0);
	for (ItemPointer place; (place = index_getnext_tid(scan, ForwardScanDirection)); count++)
		if (count < reader->chunk_count)
			reader->chunks[count].place = *place;
	index_endscan(scan);
	toast_close_indexes(indexes, index_count, AccessShareLock);
	return count == reader->chunk_count;
}

static bool
starts_page(const Reader *reader, int number)
{
	Chunk *chunk = &reader->chunks[number];

	return number == 0 || number == reader->chunk_count ||
	       ItemPointerGetBlockNumber(&chunk->place) != ItemPointerGetBlockNumber(&chunk[-1].place);
}

/*
 * A hint needs no lock on the page. Reading the line pointer also maps the page into a process that
 * has not used it yet, such as a parallel worker. A prefetch would not.
 */
static void
pin_and_prefetch(const Reader *reader, int number)
{
	Chunk *chunk = &reader->chunks[number];
	OffsetNumber offset = ItemPointerGetOffsetNumber(&chunk->place);
	ItemIdData item;
	Page page;

	chunk->buffer = starts_page(reader, number)
	                    ? ReadBuffer(reader->toast, ItemPointerGetBlockNumber(&chunk->place))
	                    : chunk[-1].buffer;
	page = BufferGetPage(chunk->buffer);
	if (offset > PageGetMaxOffsetNumber(page))
		return;
	item = *PageGetItemId(page, offset);
	for (int at = 0; at < item.lp_len; at += CACHE_LINE_BYTES)
		__builtin_prefetch((const char *) page + item.lp_off + at, 0, 2);
}

/* Returns false if the chunk is not visible, or is not the one that belongs there. */
static bool
copy_chunk(Reader *reader, int number, char *bytes)
{
	Buffer buffer = reader->chunks[number].buffer;
	ItemPointerData place = reader->chunks[number].place;
	size_t first = number * TOAST_MAX_CHUNK_SIZE;
	size_t size = Min(reader->size - first, TOAST_MAX_CHUNK_SIZE);
	Datum columns[CHUNK_COLUMNS];
	bool nulls[CHUNK_COLUMNS];
	HeapTupleData tuple;
	Pointer data;
	bool is_there;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	is_there = heap_hot_search_buffer(&place, reader->toast, buffer, &reader->snapshot, &tuple,
	                                  NULL, true);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	if (!is_there || HeapTupleHasNulls(&tuple) ||
	    HeapTupleHeaderGetNatts(tuple.t_data) != CHUNK_COLUMNS)
		return false;

	heap_deform_tuple(&tuple, RelationGetDescr(reader->toast), columns, nulls);
	data = DatumGetPointer(columns[CHUNK_DATA]);
	if (DatumGetObjectId(columns[CHUNK_ID]) != reader->value ||
	    DatumGetInt32(columns[CHUNK_SEQ]) != number || VARATT_IS_EXTENDED(data) ||
	    VARSIZE(data) != size + VARHDRSZ)
		return false;
	memcpy(bytes + first, VARDATA(data), size);
	return true;
}

static bool
copy_chunks(Reader *reader, char *bytes)
{
	bool is_whole = true;

	for (int number = -CHUNKS_AHEAD; number < reader->chunk_count; number++)
	{
		CHECK_FOR_INTERRUPTS();
		if (number + CHUNKS_AHEAD < reader->chunk_count)
			pin_and_prefetch(reader, number + CHUNKS_AHEAD);
		if (number < 0)
			continue;
		is_whole = is_whole && copy_chunk(reader, number, bytes);
		if (starts_page(reader, number + 1))
			ReleaseBuffer(reader->chunks[number].buffer);
	}
	return is_whole;
}

/* The value as it is stored. Returns NULL to leave anything unusual to PostgreSQL. */
static struct varlena *
fetch_long_value(Pointer value)
{
	struct varatt_external pointer;
	struct varlena *stored;
	Reader reader;

	if (!VARATT_IS_EXTERNAL_ONDISK(value))
		return NULL;
	VARATT_EXTERNAL_GET_POINTER(pointer, value);
	reader.value = pointer.va_valueid;
	reader.size = VARATT_EXTERNAL_GET_EXTSIZE(pointer);
	reader.chunk_count = (reader.size + TOAST_MAX_CHUNK_SIZE - 1) / TOAST_MAX_CHUNK_SIZE;
	if (reader.chunk_count <= CHUNKS_AHEAD)
		return NULL;

	stored = palloc(VARHDRSZ + reader.size);
	if (VARATT_EXTERNAL_IS_COMPRESSED(pointer))
		SET_VARSIZE_COMPRESSED(stored, VARHDRSZ + reader.size);
	else
		SET_VARSIZE(stored, VARHDRSZ + reader.size);
	reader.chunks = palloc(reader.chunk_count * sizeof(Chunk));
	reader.toast = table_open(pointer.va_toastrelid, AccessShareLock);
	if (reader.toast->rd_rel->relam != HEAP_TABLE_AM_OID || !find_chunks(&reader) ||
	    !copy_chunks(&reader, VARDATA(stored)))
	{
		pfree(stored);
		stored = NULL;
	}
	table_close(reader.toast, AccessShareLock);
	pfree(reader.chunks);
	return stored;
}

ArrayType *
detoast_array(Datum array)
{
	struct varlena *stored = fetch_long_value(DatumGetPointer(array));
	ArrayType *whole = DatumGetArrayTypeP(stored != NULL ? PointerGetDatum(stored) : array);

	if (stored != NULL && (Pointer) whole != (Pointer) stored)
		pfree(stored);
	return whole;
}
