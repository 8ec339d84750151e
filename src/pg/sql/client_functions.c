/* For the Python package, so that it need not know how a table with times is read. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"

#include "pg/base/returning.h"
#include "pg/source/columns.h"
#include "pg/source/source.h"

typedef struct Excerpt
{
	FunctionCallInfo call;
	const Source *source;
	double first; /* positions */
	double last;
} Excerpt;

static Datum
names_of(Relation relation, const List *numbers)
{
	Datum *names = palloc(list_length(numbers) * sizeof(Datum));

	for (int at = 0; at < list_length(numbers); at++)
		names[at] = NameGetDatum(&column_at(relation, list_nth_int(numbers, at))->attname);
	return PointerGetDatum(
		construct_array(names, list_length(numbers), NAMEOID, NAMEDATALEN, false, TYPALIGN_CHAR));
}

PG_FUNCTION_INFO_V1(gpusdtw_columns);
Datum
gpusdtw_columns(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);
	TimedTable *table;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	if (!has_argument(&arguments, ARGUMENT_SOURCE))
		return (Datum) 0;
	table = timed_table_open(&arguments);
	return_row(fcinfo,
	           (Datum[]){names_of(table->relation, table->key), NameGetDatum(&table->time.attname),
	                     names_of(table->relation, table->values)},
	           NULL);
	timed_table_close(table);
	return (Datum) 0;
}

static const Time *
nothing_is_done(void *argument, NullableDatum key)
{
	return NULL;
}

static void
return_samples(void *argument, SampleGroup *group)
{
	const Excerpt *excerpt = argument;
	LaidSeries series;

	if (group->count == 0)
		return;
	series = group->laid != NULL ? *group->laid
	                             : timeline_lay_out(excerpt->source->table->timeline, group);
	for (size_t at = 0; at < group->count && (double) at < excerpt->last; at++)
	{
		MemoryContext caller;
		Datum values[MAX_CHANNELS];
		uint32 element = series.elements[at];

		CHECK_FOR_INTERRUPTS();
		if ((double) at + 1 < excerpt->first)
			continue;
		caller = enter_scratch("gpusdtw sample");
		for (uint32 channel = 0; channel < series.channels; channel++)
			values[channel] =
				Float8GetDatum(series.values[(size_t) channel * series.length + element]);
		return_row(
			excerpt->call,
			(Datum[]){text_or_nothing(source_locate(excerpt->source, series.tag, element).time),
		              PointerGetDatum(construct_array(values, (int) series.channels, FLOAT8OID,
		                                              sizeof(double), true, TYPALIGN_DOUBLE))},
			NULL);
		leave_scratch(caller);
	}
}

/* It follows the source as a standing query does, which gives the values with no rounding. */
PG_FUNCTION_INFO_V1(gpusdtw_samples);
Datum
gpusdtw_samples(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);
	Source source;
	Excerpt excerpt = {fcinfo, &source, number_argument(&arguments, ARGUMENT_START_POS, 1),
	                   number_argument(&arguments, ARGUMENT_END_POS, INFINITY)};

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	if (!has_argument(&arguments, ARGUMENT_SOURCE))
		return (Datum) 0;
	source = timed_source_argument(&arguments);
	source.was_scanned = true;
	source.layout->follow(&source, &(Follower){nothing_is_done, return_samples, &excerpt});
	source_close(&source);
	return (Datum) 0;
}
