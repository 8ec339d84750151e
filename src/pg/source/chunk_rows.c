/* Chunks at one time go by their values, so that no answer depends on the order of the rows. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/tuplesort.h"

#include "pg/base/compat.h"
#include "pg/source/chunk_rows.h"
#include "pg/source/row_filter.h"

struct ChunkRows
{
	const TimedTable *table;
	Tuplesortstate *sort;
	TupleTableSlot *input;
	TupleTableSlot *output;
	MemoryContext key_context;

	bool is_sorted;
	bool has_row;
	bool is_given; /* so the next call moves on */
	bool has_key;
	NullableDatum key;
	NullableDatum row[CHUNK_COLUMNS];
};

ChunkRows *
chunk_rows_begin(const TimedTable *table, bool is_backward)
{
	ChunkRows *rows = palloc0(sizeof(ChunkRows));
	TupleDesc columns = CreateTemplateTupleDesc(CHUNK_COLUMNS);
	Oid types[] = {table->order->type.type, table->time.atttypid, table->value.atttypid, FLOAT8OID};
	Oid collations[CHUNK_COLUMNS] = {table->order->support.ssup_collation};
	bool nulls_first[CHUNK_COLUMNS] = {false};
	AttrNumber numbers[CHUNK_COLUMNS];
	Oid operators[CHUNK_COLUMNS];

	for (int at = 0; at < CHUNK_COLUMNS; at++)
	{
		numbers[at] = (AttrNumber) (at + 1);
		operators[at] = key_order_create(key_type_of(types[at]), collations[at])->less;
		TupleDescInitEntry(columns, numbers[at], NULL, types[at], -1, 0);
	}
	TupleDescFinalize(columns);
	if (is_backward)
		operators[SAMPLE_TIME] = get_commutator(operators[SAMPLE_TIME]);
	rows->table = table;
	rows->sort =
		tuplesort_begin_heap(columns, CHUNK_COLUMNS, numbers, operators, collations, nulls_first,
	                         work_mem, NULL, is_backward ? TUPLESORT_RANDOMACCESS : TUPLESORT_NONE);
	rows->input = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual);
	rows->output = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	rows->key_context = new_context("gpusdtw chunk key");
	return rows;
}

void
chunk_rows_end(ChunkRows *rows)
{
	tuplesort_end(rows->sort);
}

void
chunk_rows_reset(ChunkRows *rows)
{
	ExecClearTuple(rows->output);
	tuplesort_reset(rows->sort);
	rows->is_sorted = rows->has_key = false;
}

void
chunk_rows_rewind(ChunkRows *rows)
{
	if (rows->is_sorted)
		tuplesort_rescan(rows->sort);
	rows->is_given = true;
	rows->has_key = false;
}

static _Noreturn void
refuse_row(const TimedTable *table, const NullableDatum *row, const Problem *problem)
{
	report_problem(ERROR, key_describe("series", table->order->type, row[SAMPLE_KEY]), problem);
	pg_unreachable();
}

/* A standing query leaves such a row out. */
static void
report_fault(const TimedTable *table, const NullableDatum *row, const Problem *problem)
{
	if (table->faults == NULL)
		refuse_row(table, row, problem);
	faults_note(table->faults, table->order->type, row[SAMPLE_KEY],
	            psprintf("%s, at %s", problem->complaint,
	                     row[SAMPLE_TIME].isnull
	                         ? "NULL"
	                         : key_to_text(table->timeline->clock.type, row[SAMPLE_TIME])));
}

Chunk
chunk_of_row(const TimedTable *table, const NullableDatum *row)
{
	return (Chunk){
		{&table->timeline->clock, row[SAMPLE_TIME].value, DatumGetFloat8(row[SAMPLE_RATE].value)},
		row[SAMPLE_VALUE].value};
}

/* Returns NULL if the row's time and rate are sound. */
static const char *
describe_fault(const TimedTable *table, const NullableDatum *row)
{
	double rate = row[SAMPLE_RATE].isnull ? 0 : DatumGetFloat8(row[SAMPLE_RATE].value);

	if (row[SAMPLE_TIME].isnull || !is_finite_time(&table->timeline->clock, row[SAMPLE_TIME].value))
		return "has a chunk with no finite time";
	return rate > 0 && isfinite(rate) ? NULL : "has a chunk whose rate is not a positive number";
}

bool
is_sound_row(const TimedTable *table, const NullableDatum *row)
{
	const char *fault = describe_fault(table, row);
	Series series;
	Problem problem;

	if (fault == NULL)
		return true;
	if (!open_header(row[SAMPLE_VALUE].value, &series, &problem) || series.length > 0)
		report_fault(table, row,
		             &(Problem){row[SAMPLE_TIME].isnull ? ERRCODE_NULL_VALUE_NOT_ALLOWED
		                                                : ERRCODE_DATA_EXCEPTION,
		                        fault, "Correct that row, or search a view that leaves it out."});
	return false;
}

void
chunk_rows_add(void *argument, const NullableDatum *row)
{
	ChunkRows *rows = argument;
	TupleTableSlot *slot = ExecClearTuple(rows->input);
	NullableDatum since = rows->table->since;
	Chunk chunk = chunk_of_row(rows->table, row);

	if (row[SAMPLE_VALUE].isnull || !is_sound_row(rows->table, row) ||
	    (!since.isnull && chunk_ends_before(&chunk, since.value)))
		return;
	for (int at = 0; at < CHUNK_COLUMNS; at++)
	{
		slot->tts_values[at] = row[at].value;
		slot->tts_isnull[at] = row[at].isnull;
	}
	tuplesort_puttupleslot(rows->sort, ExecStoreVirtualTuple(slot));
}

void
chunk_rows_read(ChunkRows *rows)
{
	RowFilter filter = filter_by_time_and_key(rows->table);

	visit_rows(filter.sql.data, filter.values, rows->table->name, chunk_rows_add, rows);
}

static void
move_on(ChunkRows *rows)
{
	if (rows->is_sorted && !rows->is_given)
		return;
	if (!rows->is_sorted)
		tuplesort_performsort(rows->sort);
	CHECK_FOR_INTERRUPTS();
	rows->is_sorted = true;
	rows->is_given = false;
	rows->has_row = tuplesort_gettupleslot(rows->sort, true, false, rows->output, NULL);
	for (int at = 0; rows->has_row && at < CHUNK_COLUMNS; at++)
		rows->row[at].value = slot_getattr(rows->output, at + 1, &rows->row[at].isnull);
}

const NullableDatum *
chunk_rows_next(ChunkRows *rows)
{
	move_on(rows);
	rows->is_given = rows->has_row && rows->has_key &&
	                 key_order_compare(rows->table->order, rows->key, rows->row[SAMPLE_KEY]) == 0;
	return rows->is_given ? rows->row : NULL;
}

bool
chunk_rows_next_series(ChunkRows *rows, NullableDatum *key)
{
	while (chunk_rows_next(rows) != NULL)
		continue;
	if (!rows->has_row)
		return false;
	MemoryContextReset(rows->key_context);
	*key = rows->key =
		key_copy(rows->table->order->type, (RowKey){rows->row[SAMPLE_KEY]}, rows->key_context)
			.value;
	rows->has_key = true;
	return true;
}

/* Returns false for a sample that is not wanted. */
static bool
place_sample(const TimedTable *table, const NullableDatum *row, uint32 index, bool is_blank,
             Time *time)
{
	Problem problem;

	if (timeline_place(table->timeline, sample_time(chunk_of_row(table, row).cadence, index), time,
	                   &problem))
		return true;
	if (!is_blank)
		report_fault(table, row, &problem);
	return false;
}

static void
add_readings(const TimedTable *table, const NullableDatum *row, bool keeps_blanks,
             SampleGroup *group)
{
	Chunk chunk = chunk_of_row(table, row);
	const double *exact;
	Series series;
	Problem problem;
	Samples wanted;

	if (!series_open(chunk.array, &series, &problem) ||
	    (group->count > 0 &&
	     !check_channels(&series, group->channels, "an earlier chunk", &problem)))
		refuse_row(table, row, &problem);
	wanted = samples_between(chunk.cadence, series.length, table->since, table->until);
	if (wanted.from >= wanted.to)
		return;
	exact = exact_values(&series, table->faults != NULL);
	if (exact == NULL)
		refuse_row(table, row, &problem_of_overflow);
	group->channels = series.channels;
	for (uint32 at = wanted.from; at < wanted.to; at++)
	{
		bool is_blank = true;
		double *values;
		Time time;

		CHECK_FOR_INTERRUPTS();
		for (size_t channel = 0; channel < series.channels; channel++)
			is_blank &= !isfinite(exact[channel * series.length + at]);
		if ((is_blank && !keeps_blanks) || !place_sample(table, row, at, is_blank, &time))
			continue;
		values = sample_group_add(group, time);
		for (size_t channel = 0; channel < series.channels; channel++)
			values[channel] = exact[channel * series.length + at];
	}
}

SampleGroup
chunk_rows_as_readings(ChunkRows *rows, NullableDatum key, bool keeps_blanks)
{
	SampleGroup group = {.key_type = rows->table->order->type,
	                     .memory = backend_host(CurrentMemoryContext),
	                     .key = key,
	                     .channels = 1};
	MemoryContext caller = enter_scratch("gpusdtw chunk");

	for (const NullableDatum *row; (row = chunk_rows_next(rows)) != NULL;)
	{
		add_readings(rows->table, row, keeps_blanks, &group);
		MemoryContextReset(CurrentMemoryContext);
	}
	leave_scratch(caller);
	return group;
}
