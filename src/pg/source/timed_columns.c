/* Chooses a timed table's columns. One that is not named is the only one that could serve. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_relation.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "pg/base/series.h"
#include "pg/source/columns.h"
#include "pg/source/timed_table.h"

#define ORDER_HINT "value_column comes before time_column. A view can cast either."

static bool
is_value_type(Oid type)
{
	return is_number_type(type) || is_numeric_array_type(type);
}

static bool
is_calendar_type(Oid type)
{
	return is_time_type(type) && !is_number_type(type);
}

static void
require_type(Relation relation, int number, bool (*is_kind)(Oid type), const char *wanted,
             const char *hint)
{
	Form_pg_attribute column = column_at(relation, number);

	if (!is_kind(getBaseType(column->atttypid)))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
		        errmsg("column \"%s\" is of type %s, not %s", NameStr(column->attname),
		               format_type_be(column->atttypid), wanted),
		        errhint("%s", hint));
}

/* Returns 0 if the call names none. */
static int
column_argument(Relation relation, const Arguments *arguments, Argument argument)
{
	return has_argument(arguments, argument)
	           ? named_column(relation, argument_value(arguments, argument))
	           : 0;
}

static int
only_column(Relation relation, const List *candidates, Argument argument)
{
	if (candidates == NIL)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("relation \"%s\" has no column that could be its %s",
		           RelationGetRelationName(relation), argument_name(argument)),
			errdetail("Its columns are: %s.", column_names(relation, all_columns(relation))),
			errhint("Pass %s, or search a view that has such a column.", argument_name(argument)));
	if (list_length(candidates) > 1)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
		        errmsg("relation \"%s\" has several columns that could be its %s",
		               RelationGetRelationName(relation), argument_name(argument)),
		        errhint("Pass one of them as %s%s: %s.", argument_name(argument),
		                argument == ARGUMENT_VALUE_COLUMN ? ", or several as value_columns" : "",
		                column_names(relation, candidates)));
	return linitial_int(candidates);
}

static List *
named_values(Relation relation, const Arguments *arguments)
{
	int single = column_argument(relation, arguments, ARGUMENT_VALUE_COLUMN);
	List *numbers = NIL;
	ArrayIterator iterator;
	NullableDatum name;

	if (!has_argument(arguments, ARGUMENT_VALUE_COLUMNS))
		return single != 0 ? list_make1_int(single) : NIL;
	if (single != 0)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("value_column does not apply with value_columns"),
			errhint(
				"Name every channel in value_columns, and pass the arguments after it by name."));
	iterator = array_create_iterator(
		DatumGetArrayTypeP(argument_value(arguments, ARGUMENT_VALUE_COLUMNS)), 0, NULL);
	while (array_iterate(iterator, &name.value, &name.isnull) && !name.isnull)
	{
		numbers = lappend_int(numbers, named_column(relation, name.value));
		require_type(
			relation, llast_int(numbers), is_number_type, "a number",
			"A view can cast it. Name a column of chunks as value_column, even if it has channels.");
		if (list_length(numbers) > MAX_CHANNELS)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			        errmsg("value_columns can name at most %d columns", MAX_CHANNELS));
	}
	if (numbers == NIL || name.isnull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
		        errmsg("value_columns must name a column for each channel"),
		        errhint("The columns are: %s.", column_names(relation, all_columns(relation))));
	return numbers;
}

static int
column_called(Relation relation, const char *name)
{
	return strlen(name) < NAMEDATALEN ? attnameAttNum(relation, name, false) : 0;
}

static void
set_rate(TimedTable *table, const char *text)
{
	bool is_number = text != NULL && text[strspn(text, "0123456789.eE+- ")] == '\0';
	NameData name;
	double rough;

	if (text == NULL && table->rate_column == 0)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the chunks in column \"%s\" need a rate", NameStr(table->value.attname)),
			errhint(
				"Pass the samples a second as rate, or the name of a column that has them. If each row is a whole series, search it as an array."));
	if (table->rate_column == 0 && !is_number)
	{
		namestrcpy(&name, text);
		table->rate_column = named_column(table->relation, NameGetDatum(&name));
	}
	if (table->rate_column != 0)
	{
		require_type(table->relation, table->rate_column, is_number_type, "a number",
		             "Pass the samples a second as rate, or the name of a column that has them.");
		return;
	}
	table->rate = parse_argument(ARGUMENT_RATE, NUMERICOID, text);
	rough = DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, table->rate));
	if (!(rough > 0) || isinf(rough))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("rate must be finite and more than zero"));
}

/* `others` are the columns that have no other use. */
static List *
default_key(Relation relation, List *others, int time)
{
	List *primary = primary_key_columns(relation);

	if (list_member_int(primary, time))
		return list_delete_int(primary, time);
	if (list_length(others) > 1)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
		        errmsg("relation \"%s\" has several columns that could tell its series apart",
		               RelationGetRelationName(relation)),
		        errhint("Pass one of them as key_column: %s.", column_names(relation, others)));
	if (others != NIL && equal(others, primary))
		ereport(NOTICE,
		        errmsg("column %s is unique, so each row is a series of its own",
		               column_names(relation, others)),
		        errhint("To search the rows as one series, use a view without that column."));
	return others;
}

/* A number is the time only where there is no timestamp or date. */
static List *
time_candidates(Relation relation, const List *others)
{
	List *calendar = columns_of_kind(relation, others, is_calendar_type);

	return calendar != NIL ? calendar : columns_of_kind(relation, others, is_number_type);
}

/* No samples are in a column of the primary key, or in one that the rate or the time needs. */
static int
default_value(const TimedTable *table, const List *others, bool has_rate, bool has_time)
{
	Relation relation = table->relation;
	List *candidates = list_difference_int(others, primary_key_columns(relation));

	if (columns_of_kind(relation, candidates, is_numeric_array_type) != NIL)
	{
		List *times =
			time_candidates(relation, list_delete_int(list_copy(others), table->rate_column));

		candidates = list_delete_int(candidates, table->rate_column);
		if (!has_time && list_length(times) == 1)
			candidates = list_difference_int(candidates, times);
	}
	return only_column(
		relation,
		columns_of_kind(relation, candidates, has_rate ? is_numeric_array_type : is_value_type),
		ARGUMENT_VALUE_COLUMN);
}

void
choose_columns(TimedTable *table, const Arguments *arguments)
{
	Relation relation = table->relation;
	const char *rate = text_argument(arguments, ARGUMENT_RATE);
	List *values = named_values(relation, arguments);
	int time = column_argument(relation, arguments, ARGUMENT_TIME_COLUMN);
	int key = column_argument(relation, arguments, ARGUMENT_KEY_COLUMN);
	List *others = list_difference_int(all_columns(relation), list_make2_int(time, key));

	/* A column of rates that the call overrides is still no key or time. */
	if (rate != NULL)
		others = list_delete_int(others, column_called(relation, "rate"));
	table->rate_column = column_called(relation, rate != NULL ? rate : "rate");
	table->values = values != NIL
	                    ? values
	                    : list_make1_int(default_value(table, others, rate != NULL, time != 0));
	table->value = *column_at(relation, linitial_int(table->values));
	require_type(relation, table->value.attnum, is_value_type, "a number or an array of numbers",
	             ORDER_HINT);
	table->has_chunks = is_numeric_array_type(table->value.atttypid);
	if (table->has_chunks)
		set_rate(table, rate);
	else if (rate != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("rate applies only to chunks, and column \"%s\" is not an array",
		               NameStr(table->value.attname)),
		        errhint("Leave it out. To make readings evenly spaced, pass step."));
	else
		table->rate_column = 0;

	others = list_delete_int(list_difference_int(others, table->values), table->rate_column);
	if (time == 0)
		time = only_column(relation, time_candidates(relation, others), ARGUMENT_TIME_COLUMN);
	require_type(relation, time, is_time_type, "a timestamp, a date or a number", ORDER_HINT);
	table->time = *column_at(relation, time);
	table->key =
		key != 0 ? list_make1_int(key) : default_key(relation, list_delete_int(others, time), time);
}
