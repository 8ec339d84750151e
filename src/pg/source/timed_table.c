#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "pg/base/series.h"
#include "pg/source/columns.h"
#include "pg/source/passed_rows.h"
#include "pg/source/timed_table.h"
#include "pg/source/wanted_keys.h"

Form_pg_attribute
key_column(const TimedTable *table, int at)
{
	return column_at(table->relation, list_nth_int(table->key, at));
}

/* A key of several columns is a row. */
static void
describe_row_key(TimedTable *table)
{
	table->key_hash = F_HASH_RECORD;
	for (int at = 0; at < list_length(table->key); at++)
		if (!OidIsValid(
				lookup_type_cache(key_column(table, at)->atttypid, TYPECACHE_HASH_PROC)->hash_proc))
			table->key_hash = InvalidOid;
	table->key_modifier = row_key_modifier(table->relation, table->key);
	table->key_sql = psprintf("ROW(%s)", columns_sql(table->relation, table->key));
}

NullableDatum
timed_table_parse_key(const TimedTable *table, Argument argument, const char *text)
{
	Oid type = getBaseType(table->order->type.type);

	return (NullableDatum){parse_modified_argument(argument, type, table->key_modifier, text),
	                       false};
}

static void
check_choosable(const TimedTable *table)
{
	if (table->key == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("keys does not apply to \"%s\", which has no key",
		               RelationGetRelationName(table->relation)),
		        errhint("Leave it out, or pass key_column."));
	for (int at = 0; at < list_length(table->key); at++)
	{
		Form_pg_attribute column = key_column(table, at);

		if (!OidIsValid(get_array_type(getBaseType(column->atttypid))))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("keys cannot choose by column \"%s\", which is of type %s",
			           NameStr(column->attname), format_type_be(column->atttypid)),
				errhint("Search a view that chooses the rows, or that casts the column to text."));
	}
}

static void
set_chosen(TimedTable *table, NullableDatum *keys, int count)
{
	qsort_arg(keys, count, sizeof(NullableDatum), key_order_compare_elements, table->order);
	table->chosen = keys;
	table->chosen_count = (int) qunique_arg(keys, count, sizeof(NullableDatum),
	                                        key_order_compare_elements, table->order);
}

static void
choose_keys(TimedTable *table, ArrayType *keys)
{
	ArrayIterator iterator = array_create_iterator(keys, 0, NULL);
	NullableDatum *chosen =
		allocate_array(ArrayGetNItems(ARR_NDIM(keys), ARR_DIMS(keys)), sizeof(NullableDatum));
	NullableDatum given;
	int count = 0;

	check_choosable(table);
	while (array_iterate(iterator, &given.value, &given.isnull))
	{
		CHECK_FOR_INTERRUPTS();
		if (!given.isnull)
			chosen[count++] =
				timed_table_parse_key(table, ARGUMENT_KEYS, TextDatumGetCString(given.value));
		else if (may_have_null_key(table))
			chosen[count++] = ABSENT;
	}
	set_chosen(table, chosen, count);
}

static void
keep_wanted_keys(TimedTable *table, NullableDatum argument)
{
	int count;
	int kept = 0;
	NullableDatum *wanted = parse_wanted_keys(argument, table->relation, table->key, &count);

	if (wanted == NULL)
		return;
	for (int at = 0; at < count; at++)
		if (table->chosen == NULL ||
		    bsearch_arg(&wanted[at], table->chosen, table->chosen_count, sizeof(NullableDatum),
		                key_order_compare_elements, table->order) != NULL)
			wanted[kept++] = wanted[at];
	set_chosen(table, wanted, kept);
}

static NullableDatum
parse_bound(const TimedTable *table, const Arguments *arguments, Argument argument)
{
	const char *text = text_argument(arguments, argument);
	Oid type = getBaseType(table->time.atttypid);

	if (text == NULL)
		return ABSENT;

	/* Both `>=` and `<` choose the same integers by the next whole number. */
	if ((type == INT2OID || type == INT4OID || type == INT8OID) && strpbrk(text, ".e") != NULL &&
	    text[strspn(text, "0123456789.e+-")] == '\0')
		text = DatumGetCString(DirectFunctionCall1(
			numeric_out,
			DirectFunctionCall1(numeric_ceil, parse_argument(argument, NUMERICOID, text))));
	return (NullableDatum){parse_argument(argument, type, text), false};
}

static TimedTable *
begin_table(Relation relation, char *name, const Arguments *arguments)
{
	TimedTable *table = palloc(sizeof(TimedTable));
	KeyType key_type;

	*table = (TimedTable){relation, .arguments = *arguments, .name = name, .key_modifier = -1};
	choose_columns(table, arguments);
	table->key_sql = key_sql(relation, table->key, &key_type);
	if (list_length(table->key) > 1)
		describe_row_key(table);
	table->order =
		key_order_create(key_type, list_length(table->key) == 1 ? key_column(table, 0)->attcollation
	                                                            : C_COLLATION_OID);
	if (has_argument(arguments, ARGUMENT_KEYS))
		choose_keys(table, DatumGetArrayTypeP(argument_value(arguments, ARGUMENT_KEYS)));
	keep_wanted_keys(table, arguments->given[ARGUMENT_WANTED_KEYS]);
	table->since = parse_bound(table, arguments, ARGUMENT_SINCE);
	table->until = parse_bound(table, arguments, ARGUMENT_UNTIL);
	table->timeline = timeline_create(table->time.atttypid, arguments);
	return table;
}

static TimedTable *
begin_named_rows(NamedRows rows, const Arguments *arguments)
{
	TimedTable *table =
		begin_table(rows.relation, RelationGetRelationName(rows.relation), arguments);

	table->held_rows = rows.environment;
	return table;
}

static TimedTable *
begin_passed(NamedRows rows, Arguments arguments)
{
	Relation relation = rows.relation;
	ArrayBuildState *values = initArrayResult(NAMEOID, CurrentMemoryContext, false);

	if (has_argument(&arguments, ARGUMENT_PROGRESS))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
		        errmsg("a standing query needs a table or a view"));
	for (int number = PASSED_TIME + 1; number <= RelationGetNumberOfAttributes(relation); number++)
		accumArrayResult(values, NameGetDatum(&column_at(relation, number)->attname), false,
		                 NAMEOID, CurrentMemoryContext);
	arguments.given[ARGUMENT_KEY_COLUMN] =
		(NullableDatum){NameGetDatum(&column_at(relation, PASSED_KEY)->attname)};
	arguments.given[ARGUMENT_TIME_COLUMN] =
		(NullableDatum){NameGetDatum(&column_at(relation, PASSED_TIME)->attname)};
	arguments.given[ARGUMENT_VALUE_COLUMNS] =
		(NullableDatum){makeArrayResult(values, CurrentMemoryContext)};
	arguments.given[ARGUMENT_VALUE_COLUMN] = arguments.given[ARGUMENT_RATE] = ABSENT;
	return begin_named_rows(rows, &arguments);
}

TimedTable *
timed_table_open(const Arguments *arguments)
{
	Oid id = DatumGetObjectId(argument_value(arguments, ARGUMENT_SOURCE));
	const NamedRows *passed = passed_rows(id);
	Relation relation;

	if (passed != NULL)
		return begin_passed(*passed, *arguments);
	relation = open_relation(id);
	return begin_table(relation, relation_sql(id), arguments);
}

TimedTable *
timed_table_of_rows(TupleDesc columns, Tuplestorestate *rows, const Arguments *arguments)
{
	return begin_named_rows(name_rows("shard", columns, rows), arguments);
}

void
count_reading(const TimedTable *table, Statistics *statistics)
{
	statistics->readers = Max(table->readers, 1);
	statistics->index_rows += table->index_rows;
	statistics->table_rows += table->read_rows - table->index_rows;
}

void
timed_table_close(const TimedTable *table)
{
	timeline_close(table->timeline);
	if (table->held_rows == NULL)
		relation_close(table->relation, NoLock);
}
