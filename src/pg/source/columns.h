/* A relation's columns, as lists of their numbers, and the SQL that names them. */
#ifndef GPUSDTW_COLUMNS_H
#define GPUSDTW_COLUMNS_H

#include "utils/rel.h"

#include "pg/base/keys.h"

/* With an error unless it can be selected from. */
extern Relation open_relation(Oid id);

extern Form_pg_attribute column_at(Relation relation, int number);
extern List *all_columns(Relation relation);
extern List *primary_key_columns(Relation relation);

/* Those of the columns whose base type passes the test. */
extern List *columns_of_kind(Relation relation, const List *numbers, bool (*is_kind)(Oid type));

/* With an error if there is none. */
extern int named_column(Relation relation, Datum name);

/* All of these are quoted. */
extern char *relation_sql(Oid id);
extern char *column_names(Relation relation, const List *numbers);

/* NULL for no column, and a row for several. */
extern char *key_sql(Relation relation, const List *columns, KeyType *type);

/* For a key of several columns: the modifier of its row type, and its values, counted from 0. */
extern int32 row_key_modifier(Relation relation, const List *columns);
extern NullableDatum part_of_key(const List *columns, NullableDatum key, int at);

/* For conditions on a relation whose alias is `source`. None depends on the search path. */
extern char *column_sql(const FormData_pg_attribute *column);
extern char *columns_sql(Relation relation, const List *numbers);
extern char *operator_sql(Oid id);

#endif
