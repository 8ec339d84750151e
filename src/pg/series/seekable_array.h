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

/* Reads an uneven array once, so that every later seek is short. */
extern void mark_elements(SeekableArray *seekable);

/* Moves forward to an element, or to the end of the last one. */
extern ArrayPlace seek_element(const SeekableArray *seekable, ArrayPlace from, uint32 element);

#endif
