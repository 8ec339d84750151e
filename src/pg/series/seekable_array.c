#include "postgres.h"

#include "access/detoast.h"
#include "access/tupmacs.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/typcache.h"

#include "pg/base/value_id.h"
#include "pg/series/seekable_array.h"

#define ELEMENTS_PER_MARK 256
#define MIN_KILOBYTES (64 * 1024)

/* Each entry counts as this much besides its array, so a scan of many rows leaves few entries. */
#define ENTRY_BYTES 8192

typedef struct Entry
{
	ValueId id;
	dlist_node link;
	SeekableArray seekable; /* has no array until it is asked for again */
} Entry;

typedef struct KeptArrays
{
	MemoryContext context;
	HTAB *entries;
	dlist_head latest_first;
	Size bytes;
} KeptArrays;

SeekableArray
seekable_array(ArrayType *array)
{
	const TypeCacheEntry *type = lookup_type_cache(ARR_ELEMTYPE(array), 0);

	return (SeekableArray){array, type->typlen, type->typalign, NULL};
}

bool
is_evenly_spaced(const SeekableArray *seekable)
{
	return seekable->width > 0 && !ARR_HASNULL(seekable->array);
}

/* A NULL takes no room in the data. */
static ArrayPlace
walk(const SeekableArray *seekable, ArrayPlace place, uint32 element)
{
	const bits8 *bitmap = ARR_NULLBITMAP(seekable->array);
	const char *data = ARR_DATA_PTR(seekable->array);

	CHECK_FOR_INTERRUPTS();
	for (; place.element < element; place.element++)
		if (bitmap == NULL || !att_isnull(place.element, bitmap))
		{
			size_t end = att_addlength_pointer(place.offset, seekable->width, data + place.offset);

			place.offset = att_align_nominal(end, seekable->alignment);
		}
	return place;
}

/* Reads an uneven array once, so that every later seek is short. */
static void
mark_elements(SeekableArray *seekable)
{
	uint32 last =
		ArrayGetNItems(ARR_NDIM(seekable->array), ARR_DIMS(seekable->array)) / ELEMENTS_PER_MARK;
	ArrayPlace place = {0};

	if (is_evenly_spaced(seekable))
		return;
	seekable->marks = palloc((last + 1) * sizeof(uint32));
	for (uint32 mark = 0; mark <= last; mark++)
	{
		place = walk(seekable, place, mark * ELEMENTS_PER_MARK);
		seekable->marks[mark] = place.offset;
	}
}

ArrayPlace
seek_element(const SeekableArray *seekable, ArrayPlace from, uint32 element)
{
	uint32 mark = element / ELEMENTS_PER_MARK;

	if (is_evenly_spaced(seekable))
		return (ArrayPlace){element,
		                    element * att_align_nominal(seekable->width, seekable->alignment)};
	if (seekable->marks != NULL)
		from = (ArrayPlace){mark * ELEMENTS_PER_MARK, seekable->marks[mark]};
	return walk(seekable, from, element);
}

static KeptArrays *
kept_arrays_create(MemoryContext context)
{
	HASHCTL table = {.keysize = sizeof(ValueId), .entrysize = sizeof(Entry), .hcxt = context};
	KeptArrays *kept = MemoryContextAllocZero(context, sizeof(KeptArrays));

	kept->context = context;
	kept->entries =
		hash_create("gpusdtw arrays", 16, &table, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	dlist_init(&kept->latest_first);
	return kept;
}

static void
forget(KeptArrays *kept, Entry *entry)
{
	kept->bytes -= ENTRY_BYTES;
	if (entry->seekable.array != NULL)
	{
		kept->bytes -= VARSIZE(entry->seekable.array);
		pfree(entry->seekable.array);
	}
	if (entry->seekable.marks != NULL)
		pfree(entry->seekable.marks);
	dlist_delete(&entry->link);
	hash_search(kept->entries, &entry->id, HASH_REMOVE, NULL);
}

/* It spares the latest entry. */
static void
make_room(KeptArrays *kept, Size bytes)
{
	Size limit = (Size) Max(work_mem, MIN_KILOBYTES) * 1024;

	while (kept->bytes + bytes > limit && hash_get_num_entries(kept->entries) > 1)
		forget(kept, dlist_tail_element(Entry, link, &kept->latest_first));
}

static void
load(KeptArrays *kept, Entry *entry, Datum value)
{
	MemoryContext caller;
	SeekableArray seekable;

	make_room(kept, toast_raw_datum_size(value));
	caller = MemoryContextSwitchTo(kept->context);
	seekable = seekable_array(DatumGetArrayTypeP(value));
	mark_elements(&seekable);
	MemoryContextSwitchTo(caller);

	/* A call site may outlive an error, so it gets only a finished entry. */
	entry->seekable = seekable;
	kept->bytes += VARSIZE(seekable.array);
}

const SeekableArray *
kept_array(FmgrInfo *site, Datum value)
{
	KeptArrays *kept = site->fn_extra;
	ValueId id;
	Entry *entry;
	bool is_known;

	if (!value_id_from_pointer(value, &id))
		return NULL;
	value_ids_complete(&id, 1);
	if (id.database == InvalidOid)
		return NULL;

	if (kept == NULL)
		kept = site->fn_extra = kept_arrays_create(site->fn_mcxt);
	entry = hash_search(kept->entries, &id, HASH_ENTER, &is_known);
	if (!is_known)
	{
		entry->seekable = (SeekableArray){0};
		dlist_push_head(&kept->latest_first, &entry->link);
		kept->bytes += ENTRY_BYTES;
		make_room(kept, 0);
		return NULL;
	}
	dlist_move_head(&kept->latest_first, &entry->link);
	if (entry->seekable.array == NULL)
		load(kept, entry, value);
	return &entry->seekable;
}
