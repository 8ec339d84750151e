#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "pg/base/compat.h"
#include "pg/base/returning.h"
#include "pg/search/result_rows.h"
#include "pg/time/series_time.h"

static const Oid column_types[] = {TEXTOID, TEXTOID, FLOAT8OID, INT4OID, INT4OID,
                                   TEXTOID, TEXTOID, INT8OID,   INT8OID};

struct ResultRows
{
	FunctionCallInfo call;
	Options options;
	ResultOrder order;
	MemoryContext request_context;
	List *query_keys; /* of the requests that have not ended, as text */
	int64 earlier_queries;
	TupleDesc columns;
	TupleTableSlot *slot;
	Tuplesortstate *sort;
	const Source *source;
	Statistics statistics;
};

/* Each list ends with COLUMN_COUNT. */
static const int sort_keys[][COLUMN_COUNT] = {
	[ORDER_BY_QUERY] = {QUERY_KEY_COLUMN, QUERY_COLUMN, DISTANCE_COLUMN, KEY_COLUMN, END_COLUMN,
                        START_COLUMN, ELEMENT_COLUMN, COLUMN_COUNT},
	[ORDER_BY_QUERY_KEY] = {QUERY_KEY_COLUMN, DISTANCE_COLUMN, KEY_COLUMN, END_COLUMN, START_COLUMN,
                            ELEMENT_COLUMN, COLUMN_COUNT},
	[ORDER_BY_DISTANCE_AND_QUERY_KEY] = {DISTANCE_COLUMN, KEY_COLUMN, END_COLUMN, START_COLUMN,
                                         ELEMENT_COLUMN, QUERY_KEY_COLUMN, COLUMN_COUNT},
	[ORDER_BY_DISTANCE] = {DISTANCE_COLUMN, KEY_COLUMN, END_COLUMN, START_COLUMN, ELEMENT_COLUMN,
                           COLUMN_COUNT},
	[ORDER_BY_TIME] = {KEY_COLUMN, ELEMENT_COLUMN, COLUMN_COUNT},
};

static Tuplesortstate *
begin_sort(TupleDesc columns, const int *keys)
{
	AttrNumber numbers[COLUMN_COUNT];
	Oid operators[COLUMN_COUNT];
	Oid collations[COLUMN_COUNT];
	bool nulls_first[COLUMN_COUNT] = {false};
	int count = 0;

	for (; keys[count] != COLUMN_COUNT; count++)
	{
		Oid type = column_types[keys[count]];

		numbers[count] = (AttrNumber) (keys[count] + 1);
		operators[count] = lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr;
		collations[count] = type == TEXTOID ? C_COLLATION_OID : InvalidOid;
	}
	return tuplesort_begin_heap(columns, count, numbers, operators, collations, nulls_first,
	                            work_mem, NULL, TUPLESORT_NONE);
}

ResultRows *
result_rows_begin(FunctionCallInfo fcinfo, const Options *options, ResultOrder order)
{
	ResultRows *rows = palloc0(sizeof(ResultRows));

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	rows->call = fcinfo;
	rows->options = *options;
	rows->order = order;
	rows->request_context = new_context("gpusdtw query keys");
	rows->columns = CreateTemplateTupleDesc(COLUMN_COUNT);
	for (int at = 0; at < COLUMN_COUNT; at++)
		TupleDescInitEntry(rows->columns, (AttrNumber) (at + 1), NULL, column_types[at], -1, 0);
	TupleDescFinalize(rows->columns);
	rows->slot = MakeSingleTupleTableSlot(rows->columns, &TTSOpsVirtual);
	rows->sort = begin_sort(rows->columns, sort_keys[order]);
	return rows;
}

void
result_rows_add_query(ResultRows *rows, const char *key)
{
	MemoryContext caller = MemoryContextSwitchTo(rows->request_context);

	rows->query_keys = lappend(rows->query_keys, key != NULL ? cstring_to_text(key) : NULL);
	MemoryContextSwitchTo(caller);
}

void
result_rows_add_scales(ResultRows *rows, const char *key, const RequestBuilder *builder,
                       uint32 first)
{
	for (uint32 at = first; at < request_query_count(builder); at++)
		result_rows_add_query(rows, key);
}

void
result_rows_locate_in(ResultRows *rows, const Source *source)
{
	rows->source = source;
}

void
result_rows_add_located(ResultRows *rows, const KeyedMatch *match, Location start, Location end)
{
	MemoryContext caller = enter_scratch("gpusdtw result row");
	TupleTableSlot *slot = ExecClearTuple(rows->slot);
	Datum values[] = {
		PointerGetDatum(list_nth(rows->query_keys, match->query + match->rival)),
		text_or_nothing(match->key),
		Float8GetDatum(distance_of_cost(rows->options.metric, match->cost)),
		Int32GetDatum(start.position),
		Int32GetDatum(end.position),
		text_or_nothing(start.time),
		text_or_nothing(end.time),
		Int64GetDatum(match->end),
		Int64GetDatum(rows->earlier_queries + match->query),
	};

	for (int at = 0; at < COLUMN_COUNT; at++)
	{
		slot->tts_values[at] = values[at];
		slot->tts_isnull[at] = column_types[at] == TEXTOID && values[at] == 0;
	}
	slot->tts_isnull[START_COLUMN] = start.position > PG_INT32_MAX;
	slot->tts_isnull[END_COLUMN] = end.position > PG_INT32_MAX;
	tuplesort_puttupleslot(rows->sort, ExecStoreVirtualTuple(slot));
	leave_scratch(caller);
	CHECK_FOR_INTERRUPTS();
}

void
result_rows_add(ResultRows *rows, const KeyedMatch *match)
{
	MemoryContext caller = enter_scratch("gpusdtw times");
	Location start = source_locate(rows->source, match->tag, match->start);

	result_rows_add_located(rows, match, start,
	                        source_locate(rows->source, match->tag, match->end));
	leave_scratch(caller);
}

static void
take_matches(void *rows, BestMatches *best)
{
	for (size_t at = 0; at < best->count; at++)
		result_rows_add(rows, &best->list[at]);
	best_matches_clear(best);
}

BestMatches *
result_rows_create_matches(ResultRows *rows, const Request *request)
{
	BestMatches *best = best_matches_create(request);

	best->byte_limit = (size_t) work_mem * 1024;
	best->spill = take_matches;
	best->spill_argument = rows;
	return best;
}

void
result_rows_end_request(ResultRows *rows, BestMatches *best)
{
	/* Dropping the beaten matches costs less than locating them. */
	if (best->count > (uint64) best->options.k * best->query_count)
		best_matches_sort(best);
	take_matches(rows, best);
	statistics_add_run(&rows->statistics, &best->statistics);
	rows->earlier_queries += best->query_count;
	for (int at = 0; at < (int) best->query_count; at++)
		if (list_nth(rows->query_keys, at) != NULL)
			pfree(list_nth(rows->query_keys, at));
	rows->query_keys = list_delete_first_n(rows->query_keys, (int) best->query_count);
}

/* A match that was among a query's k best when it was taken may have been beaten since. */
void
result_rows_visit(ResultRows *rows, ResultVisitor visit, void *argument)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(rows->columns, &TTSOpsMinimalTuple);
	uint32 *counts =
		palloc_extended(rows->earlier_queries * sizeof(uint32), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	tuplesort_performsort(rows->sort);
	while (tuplesort_gettupleslot(rows->sort, true, false, slot, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		if (rows->options.k == UNBOUNDED ||
		    counts[DatumGetInt64(slot->tts_values[QUERY_COLUMN])]++ < rows->options.k)
			visit(argument, slot->tts_values, slot->tts_isnull);
	}
	tuplesort_end(rows->sort);
	statistics_publish(&rows->statistics);
}

static void
return_columns(void *argument, Datum *values, bool *nulls)
{
	const ResultRows *rows = argument;
	int first = rows->order >= ORDER_BY_DISTANCE ? KEY_COLUMN : QUERY_KEY_COLUMN;
	int count = ((const ReturnSetInfo *) rows->call->resultinfo)->setDesc->natts;
	MemoryContext caller = enter_scratch("gpusdtw result row");

	/* A function that returns the times has them last. */
	for (int at = START_AT_COLUMN; at <= END_AT_COLUMN; at++)
		if (!nulls[at])
			values[at] = returned_time(rows->call, count - 1, TextDatumGetCString(values[at]));
	if (rows->order == ORDER_BY_TIME)
		return_row(rows->call,
		           (Datum[]){values[KEY_COLUMN], values[DISTANCE_COLUMN], values[START_AT_COLUMN],
		                     values[END_AT_COLUMN]},
		           (bool[]){nulls[KEY_COLUMN], false, false, false});
	else
		return_row(rows->call, values + first, nulls + first);
	leave_scratch(caller);
}

void
result_rows_end(ResultRows *rows)
{
	result_rows_visit(rows, return_columns, rows);
}
