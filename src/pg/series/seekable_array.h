/* Finds an array's elements by their numbers, even if it has NULLs or their widths vary. */
#ifndef GPUSDTW_SEEKABLE_ARRAY_H
#define GPUSDTW_SEEKABLE_ARRAY_H

#include "utils/array.h"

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

extern SeekableArray seekable_array(ArrayType *array);

/* Whether its header alone says where every element is. */
extern bool is_evenly_spaced(const SeekableArray *seekable);

/* Moves forward to an element, or to the end of the last one. */
extern ArrayPlace seek_element(const SeekableArray *seekable, ArrayPlace from, uint32 element);

/*
 * A call site keeps the TOASTed arrays that it has read lately in fn_extra, so that it need not
 * decompress them again: up to work_mem, or 64 MB if that is more, or else the latest one alone.
 * This returns one, which stays valid until the next call. It returns NULL if the array is not in a
 * TOAST table, and also the first time that it is asked for: most arrays are asked for only once.
 */
extern const SeekableArray *kept_array(FmgrInfo *site, Datum value);

#endif
