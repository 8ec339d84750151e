/*
 * A relation of one sample a row, read as series. The call's arguments choose its columns
 * (value_column, time_column and key_column), its rows (keys, since and until) and how they are
 * laid out (max_gap, step and origin).
 */
#ifndef GPUSDTW_SAMPLE_TABLE_H
#define GPUSDTW_SAMPLE_TABLE_H

#include "pg/base/rounding.h"
#include "pg/time/timeline.h"

typedef struct SampleTable SampleTable;

typedef struct SampleSeries
{
	RowKey key;  /* its tag is for sample_table_locate */
	Datum array; /* a real[]; only sample_table_locate knows the positions of its elements */
	Rounding rounding;
	MemoryContext context; /* holds the array, and is reset for the next series */
} SampleSeries;

/* Checks the arguments, but reads no row. The table lives in the current memory context. */
extern SampleTable *sample_table_open(Oid id, const Arguments *arguments);
extern KeyType sample_table_key_type(const SampleTable *table);

/*
 * Reads the rows, for a caller that will normalize them so. `width` is that of 'sliding', whose
 * windows are the only thing that can tell a long gap from a short one.
 */
extern void sample_table_read(SampleTable *table, Normalization normalization, uint32 width);

/* Gives each series in turn, valid until the next call, and then returns false. */
extern bool sample_table_next(SampleTable *table, SampleSeries *series);

/* For a 0-based element, which is no gap, of any series that has been given. */
extern Place sample_table_locate(const SampleTable *table, int64 tag, uint32 element);

extern void sample_table_close(SampleTable *table);

#endif
