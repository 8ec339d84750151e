/*
 * series_slice. PostgreSQL's own slices read and decompress the whole array each time. This fetches
 * only the slice where the array's layout allows, and otherwise keeps the array for later calls.
 */
#include "postgres.h"

#include "access/detoast.h"

#include "pg/base/series.h"
#include "pg/series/seekable_array.h"

/* One fetch from a TOAST table costs about as much as reading this many more bytes. */
#define FETCH_BYTES 16384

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
