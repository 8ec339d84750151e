/* A table's rows as readings: the same key, time and values that the layout's SELECT would give. */
#ifndef GPUSDTW_ROWS_H
#define GPUSDTW_ROWS_H

#include "executor/tuptable.h"
#include "lib/stringinfo.h"

#include "pg/source/timed_table.h"
#include "pg/time/runs.h"

/* An index has fewer columns than this. */
#define MAX_ROW_COLUMNS (SAMPLE_VALUE + INDEX_MAX_KEYS)

typedef struct RowShape
{
	Relation heap;
	List *key; /* these three are numbers of its columns */
	int time;
	List *values;
	int last_column;

	RunFormat format;
	TupleDesc key_row; /* if the key has several columns */
	Oid time_type;     /* like the next, under any domain */
	Oid value_types[INDEX_MAX_KEYS];
	bool has_decimal_values;
	FmgrInfo hash; /* of the key, or zeros */
	Oid collation;
} RowShape;

extern RowShape row_shape(Relation heap, List *key, int time, List *values);

/* The columns must be plain ones. */
extern RowShape shape_of_index(Relation heap, Relation index);

/* Sets the row's key and time. A key of several columns is allocated. */
extern void read_key_and_time(const RowShape *shape, TupleTableSlot *slot, NullableDatum *row);

/* Then its values. A numeric that no float8 can hold is an error. */
extern void read_values(const RowShape *shape, const TupleTableSlot *slot, NullableDatum *row);

/* Whether those two would neither fail nor fetch from a TOAST table, as VACUUM must not. */
extern bool is_packable(const RowShape *shape, HeapTuple tuple, TupleTableSlot *slot);

/* Equal keys have equal hashes. It is 0 for a type that has no hash function. */
extern uint32 hash_of_key(RowShape *shape, NullableDatum key);

/* It never falls as the time rises, but different times may share it. */
extern int64 rough_time(const RowShape *shape, Datum time);

/* A stored key has each column's size plus one, or 0 for NULL, and then its bytes. */
extern void append_key(const RowShape *shape, NullableDatum key, StringInfo bytes);

/* Gives the key that `wanted` has, whose columns are among the stored ones. It may be allocated. */
extern const uint8 *unpack_key(const RowShape *stored, const RowShape *wanted, const uint8 *at,
                               NullableDatum *key);

/* The place of a column in such a list, which must have it. */
extern int place_of(const List *columns, int number);

/* Counts are packed as the first time of a sequence is. */
extern void append_count(StringInfo bytes, uint32 count);

static inline uint32
unpack_count(const uint8 **at)
{
	Stepper stepper = {0};

	*at = unpack_time(&stepper, *at);
	return (uint32) stepper.time;
}

#endif
