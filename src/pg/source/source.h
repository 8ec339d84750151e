/* A relation of series: which columns to read, and reading them as a SELECT would. */
#ifndef GPUSDTW_SOURCE_H
#define GPUSDTW_SOURCE_H

#include "pg/base/arguments.h"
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

extern Source source_resolve(Oid id, ColumnChoice choice);

/* The relation that `source` or `queries` names, which must not be NULL, and its chosen columns. */
extern Source source_argument(const Arguments *arguments);
extern Source queries_argument(const Arguments *arguments);

/* The columns are the key and the series. */
extern void source_visit_rows(const Source *source, RowVisitor visit, void *argument);

#endif
