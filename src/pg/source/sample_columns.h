/* The columns of a relation of one sample a row, as the call's arguments choose and read them. */
#ifndef GPUSDTW_SAMPLE_COLUMNS_H
#define GPUSDTW_SAMPLE_COLUMNS_H

#include "pg/source/row_filter.h"
#include "pg/source/statement.h"
#include "pg/time/grid.h"
#include "pg/time/grouping.h"

/* The columns that `select` returns. */
enum
{
	SAMPLE_KEY,
	SAMPLE_TIME,
	SAMPLE_VALUE
};

typedef struct SampleColumns
{
	Oid id;
	List *key; /* the numbers of its columns */
	int time;

	/* SQL. A RowFilter's may follow `select`, which ends with the relation's name. */
	char *relation;
	char *select;
	RowFilter filter;

	KeyType key_type;
	Oid collation;
	Clock clock;
	Grid *grid;     /* or NULL */
	bool may_round; /* a float cannot hold every value of a series */
} SampleColumns;

/* Checks the arguments, but reads no row. The result lives in the current memory context. */
extern SampleColumns *sample_columns_open(Oid id, const Arguments *arguments);
extern void sample_columns_close(const SampleColumns *columns);

/* Reads every row that the filter lets through, in no order. */
extern void sample_columns_visit(const SampleColumns *columns, RowVisitor visit, void *argument);

/* Returns false for a row that a grid does not count as a reading. A bad row is an error. */
extern bool sample_of_row(SampleColumns *columns, const NullableDatum *row, Sample *sample);

/* On a grid, the times of one point are equal. */
extern int compare_sample_times(const SampleColumns *columns, Time a, Time b);

#endif
