#include "postgres.h"

#include "access/tupmacs.h"
#include "miscadmin.h"
#include "utils/typcache.h"

#include "pg/series/seekable_array.h"

#define ELEMENTS_PER_MARK 256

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

void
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
