/* A relation of series: which columns to read, and reading them as a SELECT would. */
#ifndef GPUSDTW_SOURCE_H
#define GPUSDTW_SOURCE_H

#include "pg/base/keys.h"
#include "pg/source/statement.h"

/* The strings are SQL, already quoted. */
typedef struct Source
{
	Oid id;
	char *relation;
	char *series;
	char *key;
	char *filter; /* a WHERE clause, or empty */
	KeyType key_type;
	bool is_table; /* plain, partitioned or materialized, so reading it twice gives the same rows */
	bool was_scanned; /* so its notices have been given */
} Source;

/* The columns' arguments, and their names for messages. */
typedef struct ColumnChoice
{
	NullableDatum series;
	NullableDatum key;
	const char *series_argument;
	const char *key_argument; /* NULL if there is none: then only a primary key is a key */
} ColumnChoice;

/* From the two arguments at `columns`. */
#define SERIES_COLUMNS(columns)                                                                    \
	((ColumnChoice){(columns)[0], (columns)[1], "series_column", "key_column"})
#define QUERY_COLUMNS(columns)                                                                     \
	((ColumnChoice){(columns)[0], (columns)[1], "query_column", "query_key_column"})

extern Source source_resolve(Oid id, ColumnChoice choice);

/* The columns are the key and the series. */
extern void source_visit_rows(const Source *source, RowVisitor visit, void *argument);

#endif
