#include "postgres.h"

#include "access/relation.h"
#include "catalog/dependency.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "parser/parse_relation.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "pg/base/compat.h"
#include "pg/source/columns.h"

Form_pg_attribute
column_at(Relation relation, int number)
{
	return TupleDescAttr(RelationGetDescr(relation), number - 1);
}

char *
column_names(Relation relation, const List *numbers)
{
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach (cell, numbers)
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
		                 quote_identifier(NameStr(column_at(relation, lfirst_int(cell))->attname)));
	return names.data;
}

List *
all_columns(Relation relation)
{
	List *numbers = NIL;

	for (int number = 1; number <= RelationGetNumberOfAttributes(relation); number++)
		if (!column_at(relation, number)->attisdropped)
			numbers = lappend_int(numbers, number);
	return numbers;
}

List *
columns_of_kind(Relation relation, const List *numbers, bool (*is_kind)(Oid type))
{
	List *chosen = NIL;
	ListCell *cell;

	foreach (cell, numbers)
		if (is_kind(getBaseType(column_at(relation, lfirst_int(cell))->atttypid)))
			chosen = lappend_int(chosen, lfirst_int(cell));
	return chosen;
}

int
named_column(Relation relation, Datum name)
{
	int number = attnameAttNum(relation, NameStr(*DatumGetName(name)), false);

	if (number == InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
		        errmsg("column \"%s\" of relation \"%s\" does not exist",
		               NameStr(*DatumGetName(name)), RelationGetRelationName(relation)),
		        errhint("Its columns are: %s.", column_names(relation, all_columns(relation))));
	return number;
}

List *
primary_key_columns(Relation relation)
{
	List *numbers = NIL;
	Oid constraint;
	Relation index;

	if (get_primary_key_attnos(RelationGetRelid(relation), true, &constraint) == NULL)
		return NIL;
	index = relation_open(get_constraint_index(constraint), AccessShareLock);
	for (int at = 0; at < index->rd_index->indnkeyatts; at++)
		numbers = lappend_int(numbers, index->rd_index->indkey.values[at]);
	relation_close(index, AccessShareLock);
	return numbers;
}

Relation
open_relation(Oid id)
{
	Relation relation = try_relation_open(id, AccessShareLock);

	if (relation == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
		        errmsg("relation with OID %u does not exist", id));
	if (relation->rd_rel->relkind == RELKIND_INDEX ||
	    relation->rd_rel->relkind == RELKIND_PARTITIONED_INDEX ||
	    relation->rd_rel->relkind == RELKIND_COMPOSITE_TYPE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
		        errmsg("\"%s\" is not a table or a view", RelationGetRelationName(relation)));
	return relation;
}

char *
relation_sql(Oid id)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(id)), get_rel_name(id));
}

char *
key_sql(Relation relation, const List *columns, KeyType *type)
{
	if (columns == NIL)
	{
		/* A constant with a collation would keep postgres_fdw from shipping the search. */
		*type = key_type_of(INT4OID);
		return "NULL::pg_catalog.int4";
	}
	if (list_length(columns) == 1)
	{
		*type = key_type_of(column_at(relation, linitial_int(columns))->atttypid);
		return column_names(relation, columns);
	}
	*type = key_type_of(RECORDOID);
	return psprintf("ROW(%s)", column_names(relation, columns));
}

/*
 * Keys that are parsed can be compared with those that are selected only if their columns have the
 * same types and collations.
 */
int32
row_key_modifier(Relation relation, const List *columns)
{
	TupleDesc row_type = CreateTemplateTupleDesc(list_length(columns));

	for (int at = 0; at < row_type->natts; at++)
	{
		Form_pg_attribute column = column_at(relation, list_nth_int(columns, at));

		TupleDescInitEntry(row_type, (AttrNumber) (at + 1), NULL, getBaseType(column->atttypid), -1,
		                   0);
		TupleDescInitEntryCollation(row_type, (AttrNumber) (at + 1), column->attcollation);
	}
	TupleDescFinalize(row_type);
	return BlessTupleDesc(row_type)->tdtypmod;
}

NullableDatum
part_of_key(const List *columns, NullableDatum key, int at)
{
	if (list_length(columns) > 1)
		key.value = GetAttributeByNum(DatumGetHeapTupleHeader(key.value), (AttrNumber) (at + 1),
		                              &key.isnull);
	return key;
}

/* A domain's constraints are for stored values, and its operators are those of its base type. */
char *
column_sql(const FormData_pg_attribute *column)
{
	const char *name = quote_identifier(NameStr(column->attname));
	Oid type = getBaseType(column->atttypid);

	if (type == column->atttypid)
		return psprintf("source.%s", name);
	return psprintf(
		"source.%s::%s", name,
		format_type_extended(type, -1, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
}

char *
columns_sql(Relation relation, const List *numbers)
{
	char *sql = column_sql(column_at(relation, linitial_int(numbers)));

	for (int at = 1; at < list_length(numbers); at++)
		sql = psprintf("%s, %s", sql, column_sql(column_at(relation, list_nth_int(numbers, at))));
	return sql;
}

char *
operator_sql(Oid id)
{
	List *name;
	List *operands;

	format_operator_parts(id, &name, &operands, false);
	return psprintf("OPERATOR(%s.%s)", quote_identifier(linitial(name)), (char *) lsecond(name));
}
