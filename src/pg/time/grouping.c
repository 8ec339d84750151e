#include "postgres.h"

#include <sys/mman.h>

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "lib/binaryheap.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/tuplesort.h"

#include "pg/base/backend_host.h"
#include "pg/base/compat.h"
#include "pg/time/grouping.h"
#include "pg/time/key_table.h"

/* A tuple of the sort takes no more runs after this. */
#define FULL_TUPLE_BYTES (1 << 16)

/* A run of this size is worth a tuple of its own. */
#define LONG_RUN_BYTES 2000

#define HUGE_PAGE_BYTES ((size_t) 2 << 20)

/* The sort's columns. */
enum
{
	SORTED_HASH,
	SORTED_KEY,
	SORTED_COPIES, /* some of the key's runs, each after its size; or NULL */
	SORTED_LIST,   /* otherwise, the address of its runs in the table */
	SORTED_COLUMNS
};

typedef struct KeptRun
{
	struct KeptRun *next;
	uint32 size;
	uint8 bytes[FLEXIBLE_ARRAY_MEMBER];
} KeptRun;

typedef struct Entry
{
	KeyEntry entry;
	KeptRun *runs;
} Entry;

struct Grouping
{
	KeyOrder *order;
	KeyTable table;
	MemoryContext run_context; /* it does not round their sizes up */
	size_t limit;

	Tuplesortstate *sort;
	TupleTableSlot *input;
	TupleTableSlot *output;
	bool is_sorted;
	bool has_output; /* the first tuple of the next key */

	/* The current key's runs. */
	MemoryContext key_context;
	BackendHost memory;
	RunCursor *cursors;
	size_t count;
	size_t capacity;
	binaryheap *waiting;
	RunCursor *current; /* it is not among those */

	FmgrInfo hash; /* or zeros */
};

static Tuplesortstate *
begin_sort(const KeyOrder *order, TupleDesc columns, bool has_hash)
{
	AttrNumber numbers[] = {SORTED_HASH + 1, SORTED_KEY + 1};
	Oid operators[] = {Int4LessOperator, order->less};
	Oid collations[] = {InvalidOid, order->support.ssup_collation};
	int first = has_hash ? 0 : 1;

	return tuplesort_begin_heap(columns, 2 - first, numbers + first, operators + first,
	                            collations + first, (bool[]){false, false},
	                            (int) (memory_for_rows() / 4 / 1024), NULL, TUPLESORT_NONE);
}

Grouping *
grouping_begin(KeyOrder *order, Oid hash)
{
	Grouping *grouping = palloc(sizeof(Grouping));
	TupleDesc columns = CreateTemplateTupleDesc(SORTED_COLUMNS);
	Oid types[] = {INT4OID, order->type.type, BYTEAOID, INT8OID};
	size_t block_size = MAXALIGN(Min(memory_for_rows() / 32, ALLOCSET_DEFAULT_MAXSIZE));

	for (int at = 0; at < SORTED_COLUMNS; at++)
		TupleDescInitEntry(columns, (AttrNumber) (at + 1), NULL, types[at], -1, 0);
	TupleDescFinalize(columns);
	*grouping = (Grouping){order,
	                       key_table_create(order->type, sizeof(Entry)),
	                       GenerationContextCreate(CurrentMemoryContext, "gpusdtw runs", 0,
	                                               ALLOCSET_DEFAULT_INITSIZE, block_size),
	                       memory_for_rows(),
	                       begin_sort(order, columns, OidIsValid(hash)),
	                       MakeSingleTupleTableSlot(columns, &TTSOpsVirtual),
	                       MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple),
	                       .key_context = new_context("gpusdtw group"),
	                       .memory = backend_host(CurrentMemoryContext)};
	if (OidIsValid(hash))
		fmgr_info(hash, &grouping->hash);
	return grouping;
}

static void
sort_tuple(Grouping *grouping, NullableDatum key, const char *copies, const KeptRun *list)
{
	TupleTableSlot *slot = ExecClearTuple(grouping->input);

	CHECK_FOR_INTERRUPTS();
	slot->tts_isnull[SORTED_HASH] = key.isnull || !OidIsValid(grouping->hash.fn_oid);
	if (!slot->tts_isnull[SORTED_HASH])
		slot->tts_values[SORTED_HASH] =
			Int32GetDatum(DatumGetInt32(FunctionCall1(&grouping->hash, key.value)));
	slot->tts_values[SORTED_KEY] = key.value;
	slot->tts_isnull[SORTED_KEY] = key.isnull;
	slot->tts_values[SORTED_COPIES] = PointerGetDatum(copies);
	slot->tts_isnull[SORTED_COPIES] = copies == NULL;
	slot->tts_values[SORTED_LIST] = PointerGetDatum(list);
	slot->tts_isnull[SORTED_LIST] = false;
	tuplesort_puttupleslot(grouping->sort, ExecStoreVirtualTuple(slot));
}

static void
empty_table(Grouping *grouping)
{
	StringInfoData copies;

	initStringInfo(&copies);
	for (const KeyEntry *entry = grouping->table.first; entry != NULL; entry = entry->next)
		for (const KeptRun *run = ((const Entry *) entry)->runs; run != NULL;)
		{
			for (copies.len = VARHDRSZ; run != NULL && copies.len < FULL_TUPLE_BYTES;
			     run = run->next)
				appendBinaryStringInfo(&copies, (const char *) &run->size,
				                       (int) (sizeof(run->size) + run->size));
			SET_VARSIZE(copies.data, copies.len);
			sort_tuple(grouping, entry->key, copies.data, NULL);
		}
	pfree(copies.data);
	key_table_clear(&grouping->table);
	MemoryContextReset(grouping->run_context);
}

static size_t
table_size(const Grouping *grouping)
{
	return MemoryContextMemAllocated(grouping->table.context, false) +
	       MemoryContextMemAllocated(grouping->run_context, false);
}

static void
sort_run(Grouping *grouping, PackedRun run)
{
	size_t size = VARHDRSZ + sizeof(run.size) + run.size;
	char *copy = palloc(size);

	SET_VARSIZE(copy, size);
	memcpy(VARDATA(copy), &run.size, sizeof(run.size));
	memcpy(VARDATA(copy) + sizeof(run.size), run.bytes, run.size);
	sort_tuple(grouping, run.key, copy, NULL);
	pfree(copy);
}

/* Faults on small pages would take a third of a search through an index. */
static KeptRun *
allocate_run(const Grouping *grouping, uint32 size)
{
	size_t before = MemoryContextMemAllocated(grouping->run_context, false);
	char *run = MemoryContextAlloc(grouping->run_context, offsetof(KeptRun, bytes) + size);
	size_t block_size = MemoryContextMemAllocated(grouping->run_context, false) - before;
	size_t skipped = TYPEALIGN(HUGE_PAGE_BYTES, run) - (uintptr_t) run;

	/* The run is then the first in a new block. It is only advice, so it may fail. */
	if (block_size > skipped + HUGE_PAGE_BYTES)
		(void) madvise(run + skipped, TYPEALIGN_DOWN(HUGE_PAGE_BYTES, block_size - skipped),
		               MADV_HUGEPAGE);
	return (KeptRun *) run;
}

void
grouping_add(Grouping *grouping, PackedRun run)
{
	Entry *entry;
	KeptRun *kept;

	if (run.size >= LONG_RUN_BYTES && table_size(grouping) > grouping->limit / 8 * 7)
	{
		sort_run(grouping, run);
		return;
	}
	entry = key_table_enter(&grouping->table, run.key);
	kept = allocate_run(grouping, run.size);
	kept->next = entry->runs;
	kept->size = run.size;
	memcpy(kept->bytes, run.bytes, run.size);
	entry->runs = kept;
	if (table_size(grouping) > grouping->limit)
		empty_table(grouping);
}

static void
fetch_tuple(Grouping *grouping)
{
	CHECK_FOR_INTERRUPTS();
	grouping->has_output =
		tuplesort_gettupleslot(grouping->sort, true, false, grouping->output, NULL);
	if (grouping->has_output)
		slot_getallattrs(grouping->output);
}

static NullableDatum
output_key(const Grouping *grouping)
{
	return (NullableDatum){grouping->output->tts_values[SORTED_KEY],
	                       grouping->output->tts_isnull[SORTED_KEY]};
}

static void
open_run(Grouping *grouping, const uint8 *bytes, uint32 size)
{
	CHECK_FOR_INTERRUPTS();
	grouping->cursors = host_reserve(&grouping->memory.host, grouping->cursors, &grouping->capacity,
	                                 grouping->count + 1, sizeof(RunCursor));
	grouping->cursors[grouping->count++] = run_open(bytes, size);
}

static void
open_runs(Grouping *grouping)
{
	const Datum *columns = grouping->output->tts_values;
	const uint8 *copies;
	uint32 size;

	for (const KeptRun *run = (const KeptRun *) DatumGetPointer(columns[SORTED_LIST]); run != NULL;
	     run = run->next)
		open_run(grouping, run->bytes, run->size);
	if (grouping->output->tts_isnull[SORTED_COPIES])
		return;
	copies = (const uint8 *) DatumGetByteaPCopy(columns[SORTED_COPIES]);
	for (size_t at = VARHDRSZ; at < VARSIZE(copies); at += sizeof(size) + size)
	{
		memcpy(&size, copies + at, sizeof(size));
		open_run(grouping, copies + at + sizeof(size), size);
	}
}

/* If the output is of this key too, the key takes the spelling that prints first. */
static bool
continues_key(const Grouping *grouping, NullableDatum *key)
{
	KeyType type = grouping->order->type;
	NullableDatum other = output_key(grouping);

	if (keys_are_identical(&type, *key, other))
		return true;
	if (key_order_compare(grouping->order, *key, other) != 0)
		return false;
	if (key_compare(key_to_text(type, other), key_to_text(type, *key)) < 0)
		*key = key_copy(type, (RowKey){other}, CurrentMemoryContext).value;
	return true;
}

static int64
time_of_cursor(Datum cursor)
{
	return run_rough_time((const RunCursor *) DatumGetPointer(cursor));
}

static int
compare_cursors(Datum a, Datum b, void *unused)
{
	return (time_of_cursor(a) < time_of_cursor(b)) - (time_of_cursor(a) > time_of_cursor(b));
}

bool
grouping_next(Grouping *grouping, NullableDatum *key)
{
	MemoryContext caller;

	if (!grouping->is_sorted)
	{
		for (const KeyEntry *entry = grouping->table.first; entry != NULL; entry = entry->next)
			sort_tuple(grouping, entry->key, NULL, ((const Entry *) entry)->runs);
		tuplesort_performsort(grouping->sort);
		grouping->is_sorted = true;
		fetch_tuple(grouping);
	}
	if (!grouping->has_output)
	{
		tuplesort_end(grouping->sort);
		return false;
	}

	MemoryContextReset(grouping->key_context);
	caller = MemoryContextSwitchTo(grouping->key_context);
	*key =
		key_copy(grouping->order->type, (RowKey){output_key(grouping)}, CurrentMemoryContext).value;
	grouping->count = 0;
	do
	{
		open_runs(grouping);
		fetch_tuple(grouping);
	} while (grouping->has_output && continues_key(grouping, key));

	grouping->waiting = binaryheap_allocate((int) grouping->count, compare_cursors, NULL);
	for (size_t at = 0; at < grouping->count; at++)
		binaryheap_add_unordered(grouping->waiting, PointerGetDatum(&grouping->cursors[at]));
	binaryheap_build(grouping->waiting);
	grouping->current = NULL;
	MemoryContextSwitchTo(caller);
	return true;
}

RunCursor *
grouping_earliest_run(Grouping *grouping, int64 *until)
{
	binaryheap *waiting = grouping->waiting;
	RunCursor *current = grouping->current;
	bool is_unfinished = current != NULL && current->at != NULL;

	CHECK_FOR_INTERRUPTS();
	if (binaryheap_empty(waiting))
		return is_unfinished ? current : NULL;
	if (!is_unfinished || run_rough_time(current) > time_of_cursor(binaryheap_first(waiting)))
	{
		grouping->current = (RunCursor *) DatumGetPointer(binaryheap_first(waiting));
		if (is_unfinished)
			binaryheap_replace_first(waiting, PointerGetDatum(current));
		else
			binaryheap_remove_first(waiting);
	}
	*until = binaryheap_empty(waiting) ? PG_INT64_MAX : time_of_cursor(binaryheap_first(waiting));
	return grouping->current;
}
