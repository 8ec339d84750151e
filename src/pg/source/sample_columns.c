#include "postgres.h"

#include <math.h>

#include "access/relation.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "pg/base/series.h"
#include "pg/source/columns.h"
#include "pg/source/sample_columns.h"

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

SampleColumns *
sample_columns_open(Oid id, const Arguments *arguments)
{
	SampleColumns *columns = palloc0(sizeof(SampleColumns));
	Relation relation = open_relation(id);
	Form_pg_attribute value =
		column_at(relation, required_column(relation, arguments, ARGUMENT_VALUE_COLUMN));
	Form_pg_attribute time =
		column_at(relation, required_column(relation, arguments, ARGUMENT_TIME_COLUMN));
	Oid value_type = getBaseType(value->atttypid);
	List *key;

	require_type(is_number_type(value_type), value, "a number");
	require_type(is_time_type(time->atttypid), time, "a timestamp, a date or a number");
	key = key_columns(relation, arguments->given[ARGUMENT_KEY_COLUMN], value->attnum, time->attnum);
	columns->id = id;
	columns->key = key;
	columns->time = time->attnum;
	columns->filter = row_filter(relation, key, time->attnum, arguments);
	columns->relation = relation_sql(relation);
	columns->select = psprintf("SELECT %s, %s, %s::pg_catalog.float8 FROM %s",
	                           key_sql(relation, key, &columns->key_type),
	                           quote_identifier(NameStr(time->attname)),
	                           quote_identifier(NameStr(value->attname)), columns->relation);
	columns->collation = list_length(key) == 1
	                         ? column_at(relation, linitial_int(key))->attcollation
	                         : C_COLLATION_OID;
	columns->clock = clock_create(time->atttypid, arguments->given[ARGUMENT_MAX_GAP]);
	columns->grid = grid_create(&columns->clock, arguments);
	columns->may_round =
		columns->grid != NULL || (value_type != FLOAT4OID && value_type != INT2OID);
	relation_close(relation, NoLock);
	return columns;
}

void
sample_columns_close(const SampleColumns *columns)
{
	if (columns->grid != NULL)
		grid_close(columns->grid);
	clock_close(&columns->clock);
}

void
sample_columns_visit(const SampleColumns *columns, RowVisitor visit, void *argument)
{
	visit_rows(psprintf("%s%s", columns->select, columns->filter.sql), columns->filter.values,
	           columns->relation, visit, argument);
}

bool
sample_of_row(SampleColumns *columns, const NullableDatum *row, Sample *sample)
{
	Problem problem = {0};

	*sample =
		(Sample){.value = row[SAMPLE_VALUE].isnull ? NAN : DatumGetFloat8(row[SAMPLE_VALUE].value)};
	if (columns->grid != NULL && !isfinite(sample->value))
		return false;
	if (row[SAMPLE_TIME].isnull)
		problem = (Problem){ERRCODE_NULL_VALUE_NOT_ALLOWED, "has a sample with no time",
		                    "Search a view that leaves out such rows."};
	else if (isinf((float) sample->value) && !isinf(sample->value))
		problem = problem_of_overflow();
	else if (columns->grid != NULL)
		grid_place(columns->grid, row[SAMPLE_TIME].value, &sample->time, &problem);
	else
		sample->time = clock_read(&columns->clock, row[SAMPLE_TIME].value);
	if (problem.sqlstate != 0)
		report_problem(ERROR, key_describe("series", columns->key_type, row[SAMPLE_KEY]), &problem);
	return true;
}

int
compare_sample_times(const SampleColumns *columns, Time a, Time b)
{
	if (a.order != b.order)
		return a.order < b.order ? -1 : 1;
	if (columns->grid == NULL)
		return clock_break_tie(&columns->clock, a, b);
	return grid_is_far(columns->grid, a) ? grid_break_tie(columns->grid, a, b) : 0;
}
