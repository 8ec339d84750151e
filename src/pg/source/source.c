/* Chooses a source's layout. */
#include "postgres.h"

#include "access/relation.h"

#include "pg/source/columns.h"
#include "pg/source/passed_rows.h"
#include "pg/source/source.h"

static Source
arrays_argument(const Arguments *arguments, Argument relation, Argument series, Argument key)
{
	return arrays_open(DatumGetObjectId(argument_value(arguments, relation)),
	                   (ColumnChoice){arguments->given[series], arguments->given[key],
	                                  argument_name(series), argument_name(key),
	                                  relation == ARGUMENT_SOURCE
	                                      ? &arguments->given[ARGUMENT_WANTED_KEYS]
	                                      : NULL});
}

Source
source_argument(const Arguments *arguments)
{
	if (has_argument(arguments, ARGUMENT_TIME_COLUMN))
		return timed_source_argument(arguments);
	return arrays_argument(arguments, ARGUMENT_SOURCE, ARGUMENT_SERIES_COLUMN, ARGUMENT_KEY_COLUMN);
}

Source
timed_source(TimedTable *table)
{
	if (table->has_chunks)
		return chunks_open(table);
	return readings_open(table);
}

Source
timed_source_argument(const Arguments *arguments)
{
	return timed_source(timed_table_open(arguments));
}

static bool
has_array_column(Oid id)
{
	Relation relation = open_relation(id);
	bool is_found = columns_of_kind(relation, all_columns(relation), is_numeric_array_type) != NIL;

	relation_close(relation, NoLock);
	return is_found;
}

Source
any_source_argument(const Arguments *arguments)
{
	static const Argument naming[] = {ARGUMENT_VALUE_COLUMN, ARGUMENT_VALUE_COLUMNS,
	                                  ARGUMENT_TIME_COLUMN, ARGUMENT_RATE};
	static const Argument for_times[] = {ARGUMENT_MAX_GAP, ARGUMENT_STEP,  ARGUMENT_ORIGIN,
	                                     ARGUMENT_KEYS,    ARGUMENT_SINCE, ARGUMENT_UNTIL};
	bool names_series = has_argument(arguments, ARGUMENT_SERIES_COLUMN);
	Oid id = DatumGetObjectId(argument_value(arguments, ARGUMENT_SOURCE));
	const NamedRows *passed = passed_rows(id);

	if (passed != NULL)
		return are_readings(passed) ? timed_source_argument(arguments)
		                            : arrays_open(id, (ColumnChoice){ABSENT, ABSENT});
	for (size_t at = 0; at < lengthof(naming); at++)
	{
		if (!has_argument(arguments, naming[at]))
			continue;
		if (names_series)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			        errmsg("series_column does not apply with %s", argument_name(naming[at])),
			        errhint("For a table with times, name the samples with value_column."));
		return timed_source_argument(arguments);
	}
	if (!names_series && !has_array_column(id))
		return timed_source_argument(arguments);
	for (size_t at = 0; at < lengthof(for_times); at++)
		if (has_argument(arguments, for_times[at]))
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s applies only with time_column", argument_name(for_times[at])),
				errhint(
					"For a table with times, pass time_column. To choose among arrays, use a view."));
	return source_argument(arguments);
}

Source
queries_argument(const Arguments *arguments)
{
	return arrays_argument(arguments, ARGUMENT_QUERIES, ARGUMENT_QUERY_COLUMN,
	                       ARGUMENT_QUERY_KEY_COLUMN);
}

void
source_read(const Source *source, Purpose purpose, PieceVisitor visit, void *argument)
{
	source->layout->read(source, purpose, visit, argument);
}

Location
source_locate(const Source *source, int64 tag, uint64 element)
{
	if (source == NULL || source->layout->locate == NULL)
		return (Location){(int64) element + 1};
	return source->layout->locate(source, tag, element);
}

void
source_close(const Source *source)
{
	if (source->table != NULL)
		timed_table_close(source->table);
}
