/* The arguments keys, since and until, as conditions that indexes and partitions can serve. */
#ifndef GPUSDTW_ROW_FILTER_H
#define GPUSDTW_ROW_FILTER_H

#include "nodes/params.h"

#include "pg/source/timed_table.h"

/* The SQL names only columns, types and operators. Every value is a parameter. */
typedef struct RowFilter
{
	StringInfoData sql; /* the table's SELECT, with a WHERE clause that can be extended */
	ParamListInfo values;
} RowFilter;

/* The rows from since to until. It has room for one more key, and two times. */
extern RowFilter filter_by_time(const TimedTable *table);

/* Those of them that have the chosen keys. */
extern RowFilter filter_by_time_and_key(const TimedTable *table);

/* A column of the key, and the equality of GROUP BY. */
extern char *equals_sql(const TimedTable *table, int at);

/* A condition for a key of one column, which an index can serve. */
extern char *null_key_sql(const TimedTable *table);

/* Whether `keys` hides a series with no key from the call. */
extern bool hides_null_key(const TimedTable *table);

#endif
