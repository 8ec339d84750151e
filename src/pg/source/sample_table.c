#include "postgres.h"

#include <math.h>

#include "access/relation.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "pg/base/series.h"
#include "pg/source/columns.h"
#include "pg/source/row_filter.h"
#include "pg/source/sample_table.h"
#include "pg/source/statement.h"

struct SampleTable
{
	char *select;
	ParamListInfo values;
	char *relation;
	KeyType key_type;
	Oid collation;
	Clock clock;
	Grid *grid;     /* or NULL */
	bool may_round; /* a float cannot hold every value of a series */

	/* From sample_table_read on. */
	Normalization normalization;
	Grouping *grouping;
	Timeline timeline;
	MemoryContext series_context;
};

static int
required_column(Relation relation, const Arguments *arguments, Argument argument)
{
	if (!has_argument(arguments, argument))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
		        errmsg("%s must name a column", argument_name(argument)),
		        errhint("The columns are: %s.", column_names(relation, all_columns(relation))));
	return named_column(relation, argument_value(arguments, argument));
}

static void
require_type(bool is_right, Form_pg_attribute column, const char *wanted)
{
	if (!is_right)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
		        errmsg("column \"%s\" is of type %s, not %s", NameStr(column->attname),
		               format_type_be(column->atttypid), wanted),
		        errhint("value_column comes before time_column. A view can cast either."));
}

static List *
key_columns(Relation relation, NullableDatum name, int value, int time)
{
	List *columns = primary_key_columns(relation);

	if (!name.isnull)
		return list_make1_int(named_column(relation, name.value));
	if (list_member_int(columns, time))
		return list_delete_int(columns, time);

	columns = list_delete_int(list_delete_int(all_columns(relation), value), time);
	if (list_length(columns) > 1)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
		        errmsg("relation \"%s\" has several columns that could tell its series apart",
		               RelationGetRelationName(relation)),
		        errhint("Pass one of them as key_column: %s.", column_names(relation, columns)));
	if (columns != NIL && equal(columns, primary_key_columns(relation)))
		ereport(NOTICE,
		        errmsg("column %s is unique, so each row is a series of its own",
		               column_names(relation, columns)),
		        errhint("To search the rows as one series, use a view without that column."));
	return columns;
}

SampleTable *
sample_table_open(Oid id, const Arguments *arguments)
{
	SampleTable *table = palloc0(sizeof(SampleTable));
	Relation relation = open_relation(id);
	Form_pg_attribute value =
		column_at(relation, required_column(relation, arguments, ARGUMENT_VALUE_COLUMN));
	Form_pg_attribute time =
		column_at(relation, required_column(relation, arguments, ARGUMENT_TIME_COLUMN));
	Oid value_type = getBaseType(value->atttypid);
	List *key;
	RowFilter filter;

	require_type(is_number_type(value_type), value, "a number");
	require_type(is_time_type(time->atttypid), time, "a timestamp, a date or a number");
	key = key_columns(relation, arguments->given[ARGUMENT_KEY_COLUMN], value->attnum, time->attnum);
	filter = row_filter(relation, key, time->attnum, arguments);
	table->relation = relation_sql(relation);
	table->select =
		psprintf("SELECT %s, %s, %s::pg_catalog.float8 FROM %s%s",
	             key_sql(relation, key, &table->key_type), quote_identifier(NameStr(time->attname)),
	             quote_identifier(NameStr(value->attname)), table->relation, filter.sql);
	table->values = filter.values;
	table->collation = list_length(key) == 1 ? column_at(relation, linitial_int(key))->attcollation
	                                         : C_COLLATION_OID;
	table->clock = clock_create(time->atttypid, arguments->given[ARGUMENT_MAX_GAP]);
	table->grid = grid_create(&table->clock, arguments);
	table->may_round = table->grid != NULL || (value_type != FLOAT4OID && value_type != INT2OID);
	relation_close(relation, NoLock);
	return table;
}

KeyType
sample_table_key_type(const SampleTable *table)
{
	return table->key_type;
}

static void
add_sample(void *argument, const NullableDatum *columns)
{
	SampleTable *table = argument;
	Sample sample = {.value = columns[2].isnull ? NAN : DatumGetFloat8(columns[2].value)};
	Problem problem = {0};

	if (table->grid != NULL && !isfinite(sample.value))
		return;
	if (columns[1].isnull)
		problem = (Problem){ERRCODE_NULL_VALUE_NOT_ALLOWED, "has a sample with no time",
		                    "Search a view that leaves out such rows."};
	else if (isinf((float) sample.value) && !isinf(sample.value))
		problem = problem_of_overflow();
	else if (table->grid != NULL)
		grid_place(table->grid, columns[1].value, &sample.time, &problem);
	else
		sample.time = clock_read(&table->clock, columns[1].value);
	if (problem.sqlstate != 0)
		report_problem(ERROR, key_describe("series", table->key_type, columns[0]), &problem);
	grouping_add(table->grouping, columns[0], sample);
}

void
sample_table_read(SampleTable *table, Normalization normalization, uint32 width)
{
	table->normalization = normalization;
	table->grouping = grouping_begin(table->key_type, table->collation);
	visit_rows(table->select, table->values, table->relation, add_sample, table);
	table->timeline =
		(Timeline){&table->clock, table->grid, normalization == NORMALIZATION_SLIDING ? width : 1,
	               .marks = BufFileCreateTemp(false)};
	table->series_context =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw series", ALLOCSET_DEFAULT_SIZES);
}

static SampleSeries
build_series(SampleTable *table, SampleGroup *group)
{
	SampleSeries series;
	LaidSeries exact;
	Problem problem;
	ArrayType *array;
	float *values;

	if (!timeline_lay_out(&table->timeline, group, &exact, &problem))
		report_problem(ERROR, key_describe("series", table->key_type, group->key), &problem);
	array = series_allocate(NULL, exact.length);
	values = (float *) ARR_DATA_PTR(array);
	for (uint32 at = 0; at < exact.length; at++)
		values[at] = (float) exact.values[at];
	series = (SampleSeries){
		{group->key, exact.tag}, PointerGetDatum(array), .context = CurrentMemoryContext};
	if (table->may_round)
		series.rounding = keep_shape(exact.values, values, exact.length, table->normalization);
	pfree(exact.values);
	return series;
}

bool
sample_table_next(SampleTable *table, SampleSeries *series)
{
	SampleGroup *group = grouping_next(table->grouping);
	MemoryContext caller;

	MemoryContextReset(table->series_context);
	if (group == NULL)
	{
		advise_on_max_gap(&table->timeline.survey, &table->clock, table->grid != NULL);
		return false;
	}
	caller = MemoryContextSwitchTo(table->series_context);
	*series = build_series(table, group);
	MemoryContextSwitchTo(caller);
	return true;
}

Place
sample_table_locate(const SampleTable *table, int64 tag, uint32 element)
{
	return timeline_locate(&table->timeline, tag, element);
}

void
sample_table_close(SampleTable *table)
{
	if (table->timeline.marks != NULL)
		BufFileClose(table->timeline.marks);
	if (table->grid != NULL)
		grid_close(table->grid);
	clock_close(&table->clock);
}
