#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "pg/search/result_rows.h"

static const Oid column_types[] = {TEXTOID, TEXTOID, FLOAT8OID, INT4OID, INT4OID,
                                   TEXTOID, TEXTOID, INT4OID,   INT8OID};

struct ResultRows
{
	ReturnSetInfo *caller;
	Options options;
	ResultOrder order;
	MemoryContext request_context;
	List *query_keys; /* of the requests that have not ended, as text */
	int64 earlier_queries;
	TupleDesc columns;
	TupleTableSlot *slot;
	Tuplesortstate *sort;
	Locator locate;
	void *locator_argument;
	MemoryContext row_context;
	Statistics statistics;
};

static Tuplesortstate *
begin_sort(TupleDesc columns, ResultOrder order)
{
	AttrNumber numbers[] = {QUERY_KEY_COLUMN + 1, QUERY_COLUMN + 1, DISTANCE_COLUMN + 1,
	                        KEY_COLUMN + 1,       END_COLUMN + 1,   START_COLUMN + 1,
	                        ELEMENT_COLUMN + 1};
	Oid operators[lengthof(numbers)];
	Oid collations[lengthof(numbers)];
	bool nulls_first[lengthof(numbers)] = {false};
	int first = order;

	if (order == ORDER_BY_QUERY_KEY)
		numbers[first] = numbers[0];
	for (size_t at = 0; at < lengthof(numbers); at++)
	{
		Oid type = column_types[numbers[at] - 1];

		operators[at] = lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr;
		collations[at] = type == TEXTOID ? C_COLLATION_OID : InvalidOid;
	}
	return tuplesort_begin_heap(columns, (int) lengthof(numbers) - first, numbers + first,
	                            operators + first, collations + first, nulls_first, work_mem, NULL,
	                            TUPLESORT_NONE);
}

ResultRows *
result_rows_begin(FunctionCallInfo fcinfo, const Options *options, ResultOrder order)
{
	ResultRows *rows = palloc0(sizeof(ResultRows));

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	rows->caller = (ReturnSetInfo *) fcinfo->resultinfo;
	rows->options = *options;
	rows->order = order;
	rows->request_context =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw query keys", ALLOCSET_DEFAULT_SIZES);
	rows->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw result row", ALLOCSET_SMALL_SIZES);
	rows->columns = CreateTemplateTupleDesc(COLUMN_COUNT);
	for (int at = 0; at < COLUMN_COUNT; at++)
		TupleDescInitEntry(rows->columns, (AttrNumber) (at + 1), NULL, column_types[at], -1, 0);
	rows->slot = MakeSingleTupleTableSlot(rows->columns, &TTSOpsVirtual);
	rows->sort = begin_sort(rows->columns, order);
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
result_rows_locate_with(ResultRows *rows, Locator locate, void *argument)
{
	rows->locate = locate;
	rows->locator_argument = argument;
}

static Datum
text_or_nothing(const char *string)
{
	return string != NULL ? CStringGetTextDatum(string) : 0;
}

static Place
place_of(const ResultRows *rows, const KeyedMatch *match, uint32 element)
{
	if (rows->locate == NULL)
		return (Place){element + 1};
	return rows->locate(rows->locator_argument, match->tag, element);
}

static void
add_row(ResultRows *rows, const KeyedMatch *match)
{
	Place start = place_of(rows, match, match->start);
	Place end = place_of(rows, match, match->end);
	TupleTableSlot *slot = ExecClearTuple(rows->slot);
	Datum values[] = {
		PointerGetDatum(list_nth(rows->query_keys, (int) match->query)),
		text_or_nothing(match->key),
		Float8GetDatum(distance_of_cost(rows->options.metric, match->cost)),
		Int32GetDatum(start.position),
		Int32GetDatum(end.position),
		text_or_nothing(start.time),
		text_or_nothing(end.time),
		Int32GetDatum(match->end),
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
}

static void
take_matches(void *argument, BestMatches *best)
{
	ResultRows *rows = argument;
	MemoryContext caller = MemoryContextSwitchTo(rows->row_context);

	for (size_t at = 0; at < best->count; at++)
	{
		CHECK_FOR_INTERRUPTS();
		add_row(rows, &best->list[at]);
		MemoryContextReset(rows->row_context);
	}
	MemoryContextSwitchTo(caller);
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
	const Statistics *statistics = &best->statistics;
	int32 readers = Max(rows->statistics.readers, statistics->readers);
	Losses losses = losses_of_either(rows->statistics.losses, statistics->losses);

	take_matches(rows, best);
	statistics_add(&rows->statistics, statistics);
	rows->statistics.readers = readers;
	rows->statistics.losses = losses;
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
return_row(void *argument, Datum *values, bool *nulls)
{
	const ResultRows *rows = argument;
	int first = rows->order == ORDER_BY_DISTANCE ? KEY_COLUMN : QUERY_KEY_COLUMN;

	tuplestore_putvalues(rows->caller->setResult, rows->caller->setDesc, values + first,
	                     nulls + first);
}

void
result_rows_end(ResultRows *rows)
{
	result_rows_visit(rows, return_row, rows);
}
