/*
 * series_slice. PostgreSQL's own slices read and decompress the whole array each time. This fetches
 * only the slice where the array's layout allows, and otherwise keeps the array for later calls.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/tupmacs.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/typcache.h"

#include "pg/base/series.h"
#include "pg/base/value_id.h"

#define ELEMENTS_PER_MARK 256
#define MIN_KILOBYTES (64 * 1024)

/* Each entry counts as this much besides its array, so a scan of many rows leaves few entries. */
#define ENTRY_BYTES 8192

/* One fetch from a TOAST table costs about as much as reading this many more bytes. */
#define FETCH_BYTES 16384

/* Finds an array's elements by their numbers, even if it has NULLs or their widths vary. */
typedef struct SeekableArray
{
	ArrayType *array;
	int16 width; /* of an element, or -1 if that varies */
	char alignment;
	uint32 *marks; /* the offsets of evenly spaced elements, or NULL */
} SeekableArray;

/* An element, counted from 0 over all dimensions, and its offset in the array's data. */
typedef struct ArrayPlace
{
	uint32 element;
	uint32 offset;
} ArrayPlace;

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

static SeekableArray
seekable_array(ArrayType *array)
{
	const TypeCacheEntry *type = lookup_type_cache(ARR_ELEMTYPE(array), 0);

	return (SeekableArray){array, type->typlen, type->typalign, NULL};
}

/* Whether its header alone says where every element is. */
static bool
is_evenly_spaced(const SeekableArray *seekable)
{
	return seekable->width > 0 && !ARR_HASNULL(seekable->array);
}

/* A NULL takes no room in the data. */
static ArrayPlace
walk(const SeekableArray *seekable, ArrayPlace place, uint32 element)
{
	const uint8 *bitmap = ARR_NULLBITMAP(seekable->array);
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

/* Moves forward to an element, or to the end of the last one. */
static ArrayPlace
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

/*
 * A call site keeps the TOASTed arrays that it has read lately in fn_extra, so that it need not
 * decompress them again: up to work_mem, or 64 MB if that is more, or else the latest one alone.
 * This returns one, which stays valid until the next call. It returns NULL if the array is not in a
 * TOAST table, and also the first time that it is asked for: most arrays are asked for only once.
 */
static const SeekableArray *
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

/* The same positions of every channel, counted from 0. */
typedef struct Slice
{
	uint32 channels;
	uint32 stride; /* the length of a channel */
	uint32 first;
	uint32 length;
} Slice;

/* The bytes of one channel's part. */
typedef struct Span
{
	const char *data;
	uint32 size;
} Span;

/* `array` need hold only the header. As in SQL's slices, a position may lie outside it. */
static Slice
slice_of(ArrayType *array, int32 start_pos, int32 end_pos)
{
	Series series;
	Problem problem;
	int64 first = Max(start_pos, 1) - 1;

	if (!series_open(PointerGetDatum(array), &series, &problem))
		report_problem(ERROR, "the series", &problem);
	return (Slice){series.channels, series.length, first,
	               Max(Min((int64) end_pos, series.length) - first, 0)};
}

/* `source` need hold only the header and the bitmap of NULLs. */
static ArrayType *
assemble(const ArrayType *source, const Slice *slice, const Span *spans)
{
	int dimensions = ARR_NDIM(source);
	Size header = ARR_HASNULL(source)
	                  ? ARR_OVERHEAD_WITHNULLS(dimensions, slice->channels * slice->length)
	                  : ARR_OVERHEAD_NONULLS(dimensions);
	Size size = header;
	ArrayType *result;
	char *place;

	for (uint32 channel = 0; channel < slice->channels; channel++)
		size += spans[channel].size;
	result = palloc0(size);
	SET_VARSIZE(result, size);
	result->ndim = dimensions;
	result->dataoffset = ARR_HASNULL(source) ? (int32) header : 0;
	result->elemtype = ARR_ELEMTYPE(source);
	ARR_DIMS(result)[0] = (int) slice->channels;
	ARR_DIMS(result)[dimensions - 1] = (int) slice->length;
	ARR_LBOUND(result)[0] = ARR_LBOUND(result)[dimensions - 1] = 1;

	place = ARR_DATA_PTR(result);
	for (uint32 channel = 0; channel < slice->channels; channel++)
	{
		memcpy(place, spans[channel].data, spans[channel].size);
		place += spans[channel].size;
		if (ARR_HASNULL(source))
			array_bitmap_copy(ARR_NULLBITMAP(result), (int) (channel * slice->length),
			                  ARR_NULLBITMAP(source),
			                  (int) (channel * slice->stride + slice->first), (int) slice->length);
	}
	return result;
}

static ArrayType *
slice_in_memory(const SeekableArray *seekable, int32 start_pos, int32 end_pos)
{
	Slice slice = slice_of(seekable->array, start_pos, end_pos);
	Span spans[MAX_CHANNELS];
	ArrayPlace end = {0};

	if (slice.length == 0)
		return construct_empty_array(ARR_ELEMTYPE(seekable->array));
	for (uint32 channel = 0; channel < slice.channels; channel++)
	{
		ArrayPlace start = seek_element(seekable, end, channel * slice.stride + slice.first);

		end = seek_element(seekable, start, start.element + slice.length);
		spans[channel] =
			(Span){ARR_DATA_PTR(seekable->array) + start.offset, end.offset - start.offset};
	}
	return assemble(seekable->array, &slice, spans);
}

static uint32
even_offset(const SeekableArray *header, uint32 element)
{
	return seek_element(header, (ArrayPlace){0}, element).offset;
}

/* Fetches elements of an evenly spaced array. A compressed one is read as far as their end. */
static const char *
fetch_elements(Datum value, const SeekableArray *header, uint32 first, uint32 count)
{
	Size offset = ARR_DATA_OFFSET(header->array) - VARHDRSZ + even_offset(header, first);

	return VARDATA(PG_DETOAST_DATUM_SLICE(value, offset, even_offset(header, count)));
}

static bool
is_compressed(Datum value)
{
	return toast_datum_size(value) < toast_raw_datum_size(value) - VARHDRSZ;
}

static ArrayType *
slice_in_table(Datum value, const SeekableArray *header, int32 start_pos, int32 end_pos)
{
	Slice slice = slice_of(header->array, start_pos, end_pos);
	Span spans[MAX_CHANNELS];
	const char *whole = NULL;

	if (slice.length == 0)
		return construct_empty_array(ARR_ELEMTYPE(header->array));
	if (is_compressed(value) || even_offset(header, slice.stride - slice.length) < FETCH_BYTES)
		whole = fetch_elements(value, header, slice.first,
		                       (slice.channels - 1) * slice.stride + slice.length);
	for (uint32 channel = 0; channel < slice.channels; channel++)
	{
		uint32 skipped = channel * slice.stride;

		spans[channel].size = even_offset(header, slice.length);
		spans[channel].data =
			whole != NULL ? whole + even_offset(header, skipped)
						  : fetch_elements(value, header, skipped + slice.first, slice.length);
	}
	return assemble(header->array, &slice, spans);
}

/* A PL/pgSQL variable is an expanded array, which keeps its flat form until it is changed. */
static ArrayType *
flat_array(Datum value)
{
	if (VARATT_IS_EXTERNAL_EXPANDED(DatumGetPointer(value)))
	{
		const ExpandedArrayHeader *expanded = (ExpandedArrayHeader *) DatumGetEOHP(value);

		if (expanded->fvalue != NULL)
			return expanded->fvalue;
	}
	return DatumGetArrayTypeP(value);
}

PG_FUNCTION_INFO_V1(series_slice);
Datum
series_slice(PG_FUNCTION_ARGS)
{
	Datum value = PG_GETARG_DATUM(0);
	int32 start_pos = PG_GETARG_INT32(1);
	int32 end_pos = PG_GETARG_INT32(2);
	SeekableArray seekable;

	if (VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value)))
	{
		const SeekableArray *kept = is_compressed(value) ? kept_array(fcinfo->flinfo, value) : NULL;

		if (kept == NULL)
		{
			seekable = seekable_array(
				(ArrayType *) PG_DETOAST_DATUM_SLICE(value, 0, ARR_OVERHEAD_NONULLS(MAXDIM)));
			if (is_evenly_spaced(&seekable))
				PG_RETURN_ARRAYTYPE_P(slice_in_table(value, &seekable, start_pos, end_pos));
			if (!is_compressed(value))
				kept = kept_array(fcinfo->flinfo, value);
		}
		if (kept != NULL)
			PG_RETURN_ARRAYTYPE_P(slice_in_memory(kept, start_pos, end_pos));
	}
	seekable = seekable_array(flat_array(value));
	PG_RETURN_ARRAYTYPE_P(slice_in_memory(&seekable, start_pos, end_pos));
}
