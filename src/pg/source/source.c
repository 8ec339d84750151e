/* Chooses a source's layout. */
#include "postgres.h"

#include "pg/source/source.h"

static void
check_columns(const Arguments *arguments)
{
	static const Argument for_samples[] = {ARGUMENT_VALUE_COLUMN, ARGUMENT_MAX_GAP, ARGUMENT_STEP,
	                                       ARGUMENT_ORIGIN,       ARGUMENT_KEYS,    ARGUMENT_SINCE,
	                                       ARGUMENT_UNTIL};
	bool has_times = has_argument(arguments, ARGUMENT_TIME_COLUMN);

	if (has_times && has_argument(arguments, ARGUMENT_SERIES_COLUMN))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("series_column does not apply with time_column"),
		        errhint("For a table of one sample a row, pass value_column."));
	for (size_t at = 0; !has_times && at < lengthof(for_samples); at++)
		if (has_argument(arguments, for_samples[at]))
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s applies only with time_column", argument_name(for_samples[at])),
				errhint(
					"For a table of one sample a row, pass time_column. To choose among arrays, use a view."));
}

static Source
arrays_argument(const Arguments *arguments, Argument relation, Argument series, Argument key)
{
	return arrays_open(DatumGetObjectId(argument_value(arguments, relation)),
	                   (ColumnChoice){arguments->given[series], arguments->given[key],
	                                  argument_name(series), argument_name(key)});
}

Source
timed_source_argument(const Arguments *arguments)
{
	return readings_open(timed_table_open(arguments));
}

Source
source_argument(const Arguments *arguments)
{
	check_columns(arguments);
	if (has_argument(arguments, ARGUMENT_TIME_COLUMN))
		return timed_source_argument(arguments);
	return arrays_argument(arguments, ARGUMENT_SOURCE, ARGUMENT_SERIES_COLUMN, ARGUMENT_KEY_COLUMN);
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
source_locate(const Source *source, int64 tag, uint32 element)
{
	if (source == NULL || source->layout->locate == NULL)
		return (Location){element + 1};
	return source->layout->locate(source, tag, element);
}

void
source_close(const Source *source)
{
	if (source->table != NULL)
		timed_table_close(source->table);
}
