/*
 * What the layouts with times share: the columns that a call's arguments choose, the rows (keys,
 * since and until), and the timeline.
 */
#ifndef GPUSDTW_TIMED_TABLE_H
#define GPUSDTW_TIMED_TABLE_H

#include "utils/queryenvironment.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "pg/base/statistics.h"
#include "pg/source/faults.h"
#include "pg/time/timeline.h"

/* The columns that `select` returns. */
enum
{
	SAMPLE_KEY,
	SAMPLE_TIME,
	SAMPLE_VALUE
};

/* One of the parts into which the keys are hashed. */
typedef struct Share
{
	uint32 number;
	uint32 count;
} Share;

typedef struct TimedTable
{
	Relation relation;
	Arguments arguments;
	QueryEnvironment *held_rows; /* if they are NamedRows, and not in a relation */
	FormData_pg_attribute value; /* copies, since an open relation may be rebuilt */
	FormData_pg_attribute time;
	List *key;    /* the numbers of its columns */
	List *values; /* the same for the channels, the first of which is `value` */

	bool has_chunks; /* `value` is an array, and one of the next two gives its rate */
	int rate_column; /* or 0 */
	Datum rate;      /* a numeric that is finite and positive, or 0 */

	char *name;    /* as SQL, like the next two */
	char *key_sql; /* of the relation as `source` */
	char *select;  /* the layout's, up to the end of the FROM clause */

	bool has_narrow_values; /* of readings: a float holds each exactly */
	KeyOrder *order;
	int32 key_modifier; /* of its row type, if it has several columns */
	Oid key_hash;       /* the function for such a row, if its columns all have one */
	Timeline *timeline;
	Faults *faults; /* NULL if a bad row is an error; it is set before the layout is opened */

	NullableDatum since;
	NullableDatum until;
	NullableDatum *chosen; /* the keys, in order and each once; NULL if the call chooses none */
	int chosen_count;
	Share share; /* of readings: if there are several, it reads only these keys, and by itself */

	int readers;     /* the processes that last read it, or 0 if it had no workers */
	int64 read_rows; /* the readings of its last pass, and how many of them an index gave */
	int64 index_rows;
	bool has_rows; /* these two are of the readings that have been yielded */
	bool has_full_row;
} TimedTable;

/* Opens the relation that `source` names. The table lives in the current memory context. */
extern TimedTable *timed_table_open(const Arguments *arguments);
extern void timed_table_close(const TimedTable *table);

/* The same for rows that are in no relation. The arguments must name all its columns. */
extern TimedTable *timed_table_of_rows(TupleDesc columns, Tuplestorestate *rows,
                                       const Arguments *arguments);

/* Adds how it was last read to the statistics. */
extern void count_reading(const TimedTable *table, Statistics *statistics);

/* Its first step. Sets the table's columns and rate, from the arguments or by default. */
extern void choose_columns(TimedTable *table, const Arguments *arguments);

/* The text is as key_print gives it, and came from that argument. */
extern NullableDatum timed_table_parse_key(const TimedTable *table, Argument argument,
                                           const char *text);

/* The key's columns are counted from 0. */
extern Form_pg_attribute key_column(const TimedTable *table, int at);

/* A key of several columns is part of a primary key, so it has no NULL. */
static inline bool
may_have_null_key(const TimedTable *table)
{
	return list_length(table->key) == 1;
}

#endif
