#include "postgres.h"

#include "miscadmin.h"
#include "parser/parse_oper.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "pg/source/columns.h"
#include "pg/source/row_filter.h"
#include "pg/source/statement.h"

/* Returns the parameter's number. */
static int
add_value(RowFilter *filter, Oid type, Datum value)
{
	ParamListInfo values = filter->values;

	values->params[values->numParams++] = (ParamExternData){value, false, PARAM_FLAG_CONST, type};
	return values->numParams;
}

static void
add_bound(RowFilter *filter, const TimedTable *table, const char *operator_name,
          NullableDatum bound)
{
	if (!bound.isnull)
		appendStringInfo(&filter->sql, " AND %s OPERATOR(pg_catalog.%s) $%d",
		                 column_sql(&table->time), operator_name,
		                 add_value(filter, table->timeline->clock.base_type, bound.value));
}

RowFilter
filter_by_time(const TimedTable *table)
{
	RowFilter filter = {.values = makeParamList(list_length(table->key) + 4)};

	filter.values->numParams = 0;
	if (table->held_rows != NULL)
		offer_rows(filter.values, table->held_rows);
	initStringInfo(&filter.sql);
	appendStringInfo(&filter.sql, "%s AS source WHERE true", table->select);

	/* A chunk that starts before since may have samples after it. */
	if (!table->has_chunks)
		add_bound(&filter, table, ">=", table->since);
	add_bound(&filter, table, "<", table->until);
	return filter;
}

char *
equals_sql(const TimedTable *table, int at)
{
	Form_pg_attribute column = key_column(table, at);
	Oid equal;

	get_sort_group_operators(getBaseType(column->atttypid), false, true, false, NULL, &equal, NULL,
	                         NULL);
	return psprintf("%s %s", column_sql(column), operator_sql(equal));
}

char *
null_key_sql(const TimedTable *table)
{
	return psprintf("source.%s IS NOT DISTINCT FROM NULL",
	                column_names(table->relation, table->key));
}

static void
add_key_part(RowFilter *filter, const TimedTable *table, int at)
{
	Oid type = getBaseType(key_column(table, at)->atttypid);
	ArrayBuildState *wanted = initArrayResult(type, CurrentMemoryContext, true);
	bool has_null = false;

	for (const NullableDatum *key = table->chosen; key < table->chosen + table->chosen_count; key++)
	{
		NullableDatum part = part_of_key(table->key, *key, at);

		CHECK_FOR_INTERRUPTS();
		has_null |= key->isnull;
		if (!key->isnull)
			accumArrayResult(wanted, part.value, part.isnull, type, NULL);
	}
	appendStringInfo(
		&filter->sql, " AND (%s ANY ($%d) OR %s)", equals_sql(table, at),
		add_value(filter, get_array_type(type), makeArrayResult(wanted, CurrentMemoryContext)),
		has_null ? null_key_sql(table) : "false");
}

/* The conditions on single columns let through every combination of their values. */
static void
add_whole_keys(RowFilter *filter, const TimedTable *table)
{
	int part_count = list_length(table->key);
	int first_value = filter->values->numParams - part_count + 1;

	appendStringInfoString(&filter->sql, " AND EXISTS (SELECT FROM (SELECT ");
	for (int at = 0; at < part_count; at++)
		appendStringInfo(&filter->sql, "%spg_catalog.unnest($%d) AS part_%d", at > 0 ? ", " : "",
		                 first_value + at, at);
	appendStringInfoString(&filter->sql, ") AS wanted WHERE true");
	for (int at = 0; at < part_count; at++)
		appendStringInfo(&filter->sql, " AND %s wanted.part_%d", equals_sql(table, at), at);
	appendStringInfoChar(&filter->sql, ')');
}

RowFilter
filter_by_time_and_key(const TimedTable *table)
{
	RowFilter filter = filter_by_time(table);

	for (int at = 0; table->chosen != NULL && at < list_length(table->key); at++)
		add_key_part(&filter, table, at);
	if (table->chosen != NULL && list_length(table->key) > 1)
		add_whole_keys(&filter, table);
	return filter;
}

static void
note_row(void *is_found, const NullableDatum *row)
{
	*(bool *) is_found = true;
}

bool
hides_null_key(const TimedTable *table)
{
	RowFilter filter = filter_by_time(table);
	bool is_found = false;

	if (table->chosen != NULL)
		visit_rows(psprintf("%s AND %s LIMIT 1", filter.sql.data, null_key_sql(table)),
		           filter.values, table->name, note_row, &is_found);
	return is_found;
}
