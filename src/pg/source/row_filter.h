/* The arguments keys, since and until, as conditions that indexes and partitions can serve. */
#ifndef GPUSDTW_ROW_FILTER_H
#define GPUSDTW_ROW_FILTER_H

#include "nodes/params.h"
#include "utils/rel.h"

#include "pg/base/arguments.h"

/* The SQL names only columns, types and operators. Every value is a parameter. */
typedef struct RowFilter
{
	char *sql; /* an alias and a WHERE clause, to follow the relation's name */
	ParamListInfo values;
} RowFilter;

/* The columns are given by their numbers. */
extern RowFilter row_filter(Relation relation, const List *key, int time,
                            const Arguments *arguments);

/* For a caller that adds conditions. Neither depends on the search path. */
extern char *column_sql(Form_pg_attribute column);
extern char *operator_sql(Oid id);

#endif
