/*
 * Brings together the samples of each key, in bounded memory.
 *
 * Sorting every row by key would be most of the work. So rows are first gathered by key in a hash
 * table, and when that is full, each key's samples go to the sort as one tuple.
 */
#ifndef GPUSDTW_GROUPING_H
#define GPUSDTW_GROUPING_H

#include "pg/base/backend_host.h"
#include "pg/time/times.h"

typedef struct Sample
{
	Time time;
	double value;
} Sample;

typedef struct SampleGroup
{
	KeyType key_type;
	BackendHost memory;
	NullableDatum key;
	Sample *samples; /* in no order */
	size_t count;
	size_t capacity;
} SampleGroup;

/* Returns the place for that many more samples. It is an error if no array could hold them all. */
extern Sample *sample_group_extend(SampleGroup *group, size_t count);

typedef struct Grouping Grouping;

extern Grouping *grouping_begin(KeyOrder *order);
extern void grouping_add(Grouping *grouping, NullableDatum key, Sample sample);

/* Ends the adding. Returns each group in turn, valid until the next call, and then NULL. */
extern SampleGroup *grouping_next(Grouping *grouping);

#endif
