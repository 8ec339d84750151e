#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "parser/parse_oper.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "pg/source/columns.h"
#include "pg/source/row_filter.h"

typedef struct Conditions
{
	StringInfoData sql;
	ParamListInfo values;
} Conditions;

/* A column of the key, and its value in each of the wanted keys. */
typedef struct KeyPart
{
	Oid type;
	char *equals; /* the SQL of the column and its equality operator */
	ArrayBuildState *wanted;
} KeyPart;

/* Returns the parameter's number. */
static int
add_value(Conditions *conditions, Oid type, Datum value)
{
	ParamListInfo values = conditions->values;

	values->params[values->numParams++] = (ParamExternData){value, false, PARAM_FLAG_CONST, type};
	return values->numParams;
}

/* A domain's constraints are for stored values, and its operators are those of its base type. */
char *
column_sql(Form_pg_attribute column)
{
	const char *name = quote_identifier(NameStr(column->attname));
	Oid type = getBaseType(column->atttypid);

	if (type == column->atttypid)
		return psprintf("source.%s", name);
	return psprintf(
		"source.%s::%s", name,
		format_type_extended(type, -1, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
}

static void
add_bound(Conditions *conditions, Form_pg_attribute time, const char *operator_name,
          const Arguments *arguments, Argument bound)
{
	Oid type = getBaseType(time->atttypid);
	Datum value;

	if (!has_argument(arguments, bound))
		return;
	value = parse_argument(bound, type, TextDatumGetCString(argument_value(arguments, bound)));
	appendStringInfo(&conditions->sql, " AND %s OPERATOR(pg_catalog.%s) $%d", column_sql(time),
	                 operator_name, add_value(conditions, type, value));
}

char *
operator_sql(Oid id)
{
	HeapTuple tuple = SearchSysCache1(OPEROID, ObjectIdGetDatum(id));
	Form_pg_operator form;
	char *sql;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for operator %u", id);
	form = (Form_pg_operator) GETSTRUCT(tuple);
	sql = psprintf("OPERATOR(%s.%s)", quote_identifier(get_namespace_name(form->oprnamespace)),
	               NameStr(form->oprname));
	ReleaseSysCache(tuple);
	return sql;
}

/* The equality of GROUP BY. */
static char *
equality_sql(Oid type)
{
	Oid equal;

	get_sort_group_operators(type, false, true, false, NULL, &equal, NULL, NULL);
	return operator_sql(equal);
}

static KeyPart
begin_key_part(Form_pg_attribute column)
{
	Oid type = getBaseType(column->atttypid);

	if (!OidIsValid(get_array_type(type)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("keys cannot choose by column \"%s\", which is of type %s",
		               NameStr(column->attname), format_type_be(column->atttypid)),
		        errhint("Search a view that chooses the rows, or that casts the column to text."));
	return (KeyPart){type, psprintf("%s %s", column_sql(column), equality_sql(type)),
	                 initArrayResult(type, CurrentMemoryContext, false)};
}

static void
want(KeyPart *part, Datum value, bool is_null)
{
	accumArrayResult(part->wanted, value, is_null, part->type, CurrentMemoryContext);
}

/* A key of several columns is written as it is returned, as a row. */
static void
want_row(KeyPart *parts, TupleDesc row_type, const char *text)
{
	HeapTupleHeader row = DatumGetHeapTupleHeader(
		parse_modified_argument(ARGUMENT_KEYS, RECORDOID, row_type->tdtypmod, text));

	for (int at = 0; at < row_type->natts; at++)
	{
		bool is_null;
		Datum value = GetAttributeByNum(row, (AttrNumber) (at + 1), &is_null);

		want(&parts[at], value, is_null);
	}
}

/* Returns whether one of the keys is NULL. */
static bool
parse_keys(KeyPart *parts, int part_count, Datum keys)
{
	ArrayIterator iterator = array_create_iterator(DatumGetArrayTypeP(keys), 0, NULL);
	TupleDesc row_type = CreateTemplateTupleDesc(part_count);
	bool has_null = false;
	NullableDatum key;

	for (int at = 0; at < part_count; at++)
		TupleDescInitEntry(row_type, (AttrNumber) (at + 1), NULL, parts[at].type, -1, 0);
	BlessTupleDesc(row_type);
	while (array_iterate(iterator, &key.value, &key.isnull))
	{
		CHECK_FOR_INTERRUPTS();
		if (key.isnull)
			has_null = true;
		else if (part_count > 1)
			want_row(parts, row_type, TextDatumGetCString(key.value));
		else
			want(parts, parse_argument(ARGUMENT_KEYS, parts->type, TextDatumGetCString(key.value)),
			     false);
	}
	return has_null;
}

/* The conditions on single columns let through every combination of their values. */
static void
add_whole_keys(Conditions *conditions, const KeyPart *parts, int part_count)
{
	int first_value = conditions->values->numParams - part_count + 1;

	appendStringInfoString(&conditions->sql, " AND EXISTS (SELECT FROM (SELECT ");
	for (int at = 0; at < part_count; at++)
		appendStringInfo(&conditions->sql, "%spg_catalog.unnest($%d) AS part_%d",
		                 at > 0 ? ", " : "", first_value + at, at);
	appendStringInfoString(&conditions->sql, ") AS wanted WHERE true");
	for (int at = 0; at < part_count; at++)
		appendStringInfo(&conditions->sql, " AND %s wanted.part_%d", parts[at].equals, at);
	appendStringInfoChar(&conditions->sql, ')');
}

static void
add_keys(Conditions *conditions, Relation relation, const List *key, Datum keys)
{
	int part_count = list_length(key);
	KeyPart *parts = palloc(part_count * sizeof(KeyPart));
	bool has_null;

	if (key == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("keys does not apply to \"%s\", which has no key",
		               RelationGetRelationName(relation)),
		        errhint("Leave it out, or pass key_column."));
	for (int at = 0; at < part_count; at++)
		parts[at] = begin_key_part(column_at(relation, list_nth_int(key, at)));
	has_null = parse_keys(parts, part_count, keys);

	for (int at = 0; at < part_count; at++)
	{
		Datum wanted =
			makeMdArrayResult(parts[at].wanted, parts[at].wanted->nelems > 0,
		                      &parts[at].wanted->nelems, &(int){1}, CurrentMemoryContext, false);

		appendStringInfo(&conditions->sql, " AND (%s ANY ($%d)", parts[at].equals,
		                 add_value(conditions, get_array_type(parts[at].type), wanted));
		if (has_null && part_count == 1)
			appendStringInfo(&conditions->sql, " OR source.%s IS NOT DISTINCT FROM NULL",
			                 column_names(relation, key));
		appendStringInfoChar(&conditions->sql, ')');
	}
	if (part_count > 1)
		add_whole_keys(conditions, parts, part_count);
}

RowFilter
row_filter(Relation relation, const List *key, int time, const Arguments *arguments)
{
	Conditions conditions = {.values = makeParamList(list_length(key) + 2)};

	conditions.values->numParams = 0;
	initStringInfo(&conditions.sql);
	appendStringInfoString(&conditions.sql, " AS source WHERE true");
	if (has_argument(arguments, ARGUMENT_KEYS))
		add_keys(&conditions, relation, key, argument_value(arguments, ARGUMENT_KEYS));
	add_bound(&conditions, column_at(relation, time), ">=", arguments, ARGUMENT_SINCE);
	add_bound(&conditions, column_at(relation, time), "<", arguments, ARGUMENT_UNTIL);
	return (RowFilter){conditions.sql.data, conditions.values};
}
