#include "postgres.h"

#include "utils/memutils.h"

#include "pg/base/series.h"
#include "pg/source/sample_columns.h"
#include "pg/source/sample_table.h"

struct SampleTable
{
	SampleColumns *columns;

	/* From sample_table_read on. */
	Normalization normalization;
	Grouping *grouping;
	Timeline timeline;
	MemoryContext series_context;
};

SampleTable *
sample_table_open(Oid id, const Arguments *arguments)
{
	SampleTable *table = palloc0(sizeof(SampleTable));

	table->columns = sample_columns_open(id, arguments);
	return table;
}

KeyType
sample_table_key_type(const SampleTable *table)
{
	return table->columns->key_type;
}

static void
add_sample(void *argument, const NullableDatum *row)
{
	SampleTable *table = argument;
	Sample sample;

	if (sample_of_row(table->columns, row, &sample))
		grouping_add(table->grouping, row[SAMPLE_KEY], sample);
}

void
sample_table_read(SampleTable *table, Normalization normalization, uint32 width)
{
	const SampleColumns *columns = table->columns;

	table->normalization = normalization;
	table->grouping = grouping_begin(columns->key_type, columns->collation);
	sample_columns_visit(columns, add_sample, table);
	table->timeline = (Timeline){&columns->clock, columns->grid,
	                             normalization == NORMALIZATION_SLIDING ? width : 1,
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
		report_problem(ERROR, key_describe("series", table->columns->key_type, group->key),
		               &problem);
	array = series_allocate(NULL, exact.length);
	values = (float *) ARR_DATA_PTR(array);
	for (uint32 at = 0; at < exact.length; at++)
		values[at] = (float) exact.values[at];
	series = (SampleSeries){
		{group->key, exact.tag}, PointerGetDatum(array), .context = CurrentMemoryContext};
	if (table->columns->may_round)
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
		advise_on_max_gap(&table->timeline.survey, &table->columns->clock,
		                  table->columns->grid != NULL);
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
	sample_columns_close(table->columns);
}
