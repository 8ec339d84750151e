#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "pg/time/grouping.h"

/* A tuple must stay well within the limit of an allocation, whatever work_mem is. */
#define MAX_TABLE_BYTES ((size_t) 64 << 20)

typedef struct Entry
{
	NullableDatum key;
	StringInfoData bytes; /* a bytea of samples */
	uint32 hash;
	char status;
} Entry;

/* The table tells keys apart by their bytes, which is quick. The sort then joins equal ones. */
static uint32
hash_key(const KeyType *type, NullableDatum key)
{
	return key.isnull ? 0 : datum_image_hash(key.value, type->by_value, type->length);
}

static bool
keys_are_identical(const KeyType *type, NullableDatum a, NullableDatum b)
{
	if (a.isnull || b.isnull)
		return a.isnull == b.isnull;
	return datum_image_eq(a.value, b.value, type->by_value, type->length);
}

#define SH_PREFIX entries
#define SH_ELEMENT_TYPE Entry
#define SH_KEY_TYPE NullableDatum
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_key((table)->private_data, key)
#define SH_EQUAL(table, a, b) keys_are_identical((table)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) (entry)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct Grouping
{
	KeyOrder *order;
	MemoryContext table_context;
	entries_hash *table;
	size_t table_bytes;

	Tuplesortstate *sort;
	TupleTableSlot *input;
	TupleTableSlot *output;
	bool is_sorted;
	bool has_output; /* the first tuple of the next group */
	NullableDatum output_key;

	MemoryContext key_context;
	SampleGroup group;
};

Grouping *
grouping_begin(KeyOrder *order)
{
	Grouping *grouping = palloc0(sizeof(Grouping));
	TupleDesc columns = CreateTemplateTupleDesc(2);

	TupleDescInitEntry(columns, 1, NULL, order->type.type, -1, 0);
	TupleDescInitEntry(columns, 2, NULL, BYTEAOID, -1, 0);
	grouping->sort = tuplesort_begin_heap(columns, 1, &(AttrNumber){1}, &order->less,
	                                      &order->support.ssup_collation, &(bool){false}, work_mem,
	                                      NULL, TUPLESORT_NONE);
	grouping->input = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual);
	grouping->output = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);

	grouping->order = order;
	grouping->group = (SampleGroup){order->type, backend_host(CurrentMemoryContext)};
	grouping->key_context =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw group key", ALLOCSET_SMALL_SIZES);
	grouping->table_context = new_context("gpusdtw groups");
	grouping->table = entries_create(grouping->table_context, 16, &grouping->order->type);
	return grouping;
}

static void
empty_table(Grouping *grouping)
{
	entries_iterator iterator;
	Entry *entry;

	entries_start_iterate(grouping->table, &iterator);
	while ((entry = entries_iterate(grouping->table, &iterator)) != NULL)
	{
		TupleTableSlot *slot = ExecClearTuple(grouping->input);

		SET_VARSIZE(entry->bytes.data, entry->bytes.len);
		slot->tts_values[0] = entry->key.value;
		slot->tts_isnull[0] = entry->key.isnull;
		slot->tts_values[1] = PointerGetDatum(entry->bytes.data);
		slot->tts_isnull[1] = false;
		tuplesort_puttupleslot(grouping->sort, ExecStoreVirtualTuple(slot));
	}
	MemoryContextReset(grouping->table_context);
	grouping->table = entries_create(grouping->table_context, 16, &grouping->order->type);
	grouping->table_bytes = 0;
}

void
grouping_add(Grouping *grouping, NullableDatum key, Sample sample)
{
	bool is_known;
	Entry *entry = entries_insert(grouping->table, key, &is_known);

	if (!is_known)
	{
		KeyType type = grouping->order->type;
		int size = VARHDRSZ + 2 * sizeof(Sample);

		entry->key = key_copy(type, (RowKey){key}, grouping->table_context).value;
		entry->bytes =
			(StringInfoData){MemoryContextAlloc(grouping->table_context, size), VARHDRSZ, size};
		grouping->table_bytes += 2 * sizeof(Entry);
		if (!key.isnull)
			grouping->table_bytes += datumGetSize(entry->key.value, type.by_value, type.length);
	}
	appendBinaryStringInfoNT(&entry->bytes, (const char *) &sample, sizeof(sample));
	grouping->table_bytes += 2 * sizeof(sample);
	if (grouping->table_bytes > Min((size_t) work_mem * 1024, MAX_TABLE_BYTES))
		empty_table(grouping);
}

static void
fetch_tuple(Grouping *grouping)
{
	CHECK_FOR_INTERRUPTS();
	grouping->has_output =
		tuplesort_gettupleslot(grouping->sort, true, false, grouping->output, NULL);
	if (!grouping->has_output)
		return;
	slot_getallattrs(grouping->output);
	grouping->output_key =
		(NullableDatum){grouping->output->tts_values[0], grouping->output->tts_isnull[0]};
}

Sample *
sample_group_extend(SampleGroup *group, size_t count)
{
	if (group->count + count > MaxArraySize)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("%s has more than %d samples",
		               key_describe("series", group->key_type, group->key), (int) MaxArraySize),
		        errhint("Search a view that splits it by time."));
	group->samples = host_reserve(&group->memory.host, group->samples, &group->capacity,
	                              group->count + count, sizeof(Sample));
	group->count += count;
	return group->samples + group->count - count;
}

static void
take_samples(Grouping *grouping)
{
	const bytea *bytes = DatumGetByteaPP(grouping->output->tts_values[1]);
	size_t count = VARSIZE_ANY_EXHDR(bytes) / sizeof(Sample);

	memcpy(sample_group_extend(&grouping->group, count), VARDATA_ANY(bytes),
	       count * sizeof(Sample));
}

SampleGroup *
grouping_next(Grouping *grouping)
{
	SampleGroup *group = &grouping->group;

	if (!grouping->is_sorted)
	{
		empty_table(grouping);
		tuplesort_performsort(grouping->sort);
		grouping->is_sorted = true;
		fetch_tuple(grouping);
	}
	if (!grouping->has_output)
	{
		tuplesort_end(grouping->sort);
		return NULL;
	}

	MemoryContextReset(grouping->key_context);
	group->key =
		key_copy(group->key_type, (RowKey){grouping->output_key}, grouping->key_context).value;
	group->count = 0;
	do
	{
		take_samples(grouping);
		fetch_tuple(grouping);
	} while (grouping->has_output &&
	         key_order_compare(grouping->order, group->key, grouping->output_key) == 0);
	return group;
}
