#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "pg/scan/result_rows.h"

static const Oid column_types[] = {TEXTOID, TEXTOID, FLOAT8OID, INT4OID,
                                   INT4OID, TEXTOID, TEXTOID,   INT8OID};

struct Results
{
	ReturnSetInfo *caller;
	Options options;
	ResultOrder order;
	MemoryContext request_context;
	List *query_keys; /* of the current request, as text */
	int64 earlier_queries;
	TupleDesc columns;
	TupleTableSlot *slot;
	Tuplesortstate *sort;
	Locator locate;
	void *locator_argument;
	MemoryContext row_context;
	BestRow best_row;
	Statistics statistics;
};

static Tuplesortstate *
begin_sort(TupleDesc columns, ResultOrder order)
{
	AttrNumber numbers[] = {QUERY_KEY_COLUMN + 1, QUERY_COLUMN + 1, DISTANCE_COLUMN + 1,
	                        KEY_COLUMN + 1,       END_COLUMN + 1,   START_COLUMN + 1};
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

Results *
results_begin(FunctionCallInfo fcinfo, const Options *options, ResultOrder order)
{
	Results *results = palloc0(sizeof(Results));

	InitMaterializedSRF(fcinfo, 0);
	results->caller = (ReturnSetInfo *) fcinfo->resultinfo;
	results->options = *options;
	results->order = order;
	results->request_context =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw query keys", ALLOCSET_DEFAULT_SIZES);
	results->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw result row", ALLOCSET_SMALL_SIZES);
	results->columns = CreateTemplateTupleDesc(COLUMN_COUNT);
	for (int at = 0; at < COLUMN_COUNT; at++)
		TupleDescInitEntry(results->columns, (AttrNumber) (at + 1), NULL, column_types[at], -1, 0);
	results->slot = MakeSingleTupleTableSlot(results->columns, &TTSOpsVirtual);
	results->sort = begin_sort(results->columns, order);
	return results;
}

void
results_add_query(Results *results, const char *key)
{
	MemoryContext caller = MemoryContextSwitchTo(results->request_context);

	results->query_keys = lappend(results->query_keys, key != NULL ? cstring_to_text(key) : NULL);
	MemoryContextSwitchTo(caller);
}

void
results_locate_with(Results *results, Locator locate, void *argument)
{
	results->locate = locate;
	results->locator_argument = argument;
}

static Datum
text_or_nothing(const char *string)
{
	return string != NULL ? CStringGetTextDatum(string) : 0;
}

static void
add_row(Results *results, const Found *found, char *times[2])
{
	TupleTableSlot *slot = ExecClearTuple(results->slot);
	Datum values[] = {
		PointerGetDatum(list_nth(results->query_keys, (int) found->query)),
		text_or_nothing(found->key),
		Float8GetDatum(distance_of_cost(results->options.metric, found->cost)),
		Int32GetDatum(found->start + 1),
		Int32GetDatum(found->end + 1),
		text_or_nothing(times[0]),
		text_or_nothing(times[1]),
		Int64GetDatum(results->earlier_queries + found->query),
	};

	for (int at = 0; at < COLUMN_COUNT; at++)
	{
		slot->tts_values[at] = values[at];
		slot->tts_isnull[at] = column_types[at] == TEXTOID && values[at] == 0;
	}
	tuplesort_puttupleslot(results->sort, ExecStoreVirtualTuple(slot));
}

static void
take_matches(void *argument, Findings *findings)
{
	Results *results = argument;
	MemoryContext caller = MemoryContextSwitchTo(results->row_context);

	for (size_t at = 0; at < findings->count; at++)
	{
		char *times[2] = {NULL, NULL};

		CHECK_FOR_INTERRUPTS();
		if (results->locate != NULL)
			results->locate(results->locator_argument, &findings->list[at], times);
		add_row(results, &findings->list[at], times);
		MemoryContextReset(results->row_context);
	}
	MemoryContextSwitchTo(caller);
	findings_clear(findings);
}

Findings *
results_create_findings(Results *results, const Request *request)
{
	Findings *findings = findings_create(request);

	findings->byte_limit = (size_t) work_mem * 1024;
	findings->spill = take_matches;
	findings->spill_argument = results;
	return findings;
}

void
results_end_request(Results *results, Findings *findings)
{
	const Statistics *statistics = &findings->statistics;
	int32 readers = Max(results->statistics.readers, statistics->readers);

	take_matches(results, findings);
	results->best_row = findings->best_row;
	statistics_add(&results->statistics, statistics);
	results->statistics.readers = readers;
	results->earlier_queries += list_length(results->query_keys);
	results->query_keys = NIL;
	MemoryContextReset(results->request_context);
}

/* A match that was among a query's k best when it was taken may have been beaten since. */
void
results_visit(Results *results, ResultVisitor visit, void *argument)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(results->columns, &TTSOpsMinimalTuple);
	uint32 *counts = palloc_extended(results->earlier_queries * sizeof(uint32),
	                                 MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	tuplesort_performsort(results->sort);
	while (tuplesort_gettupleslot(results->sort, true, false, slot, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		if (results->options.k == UNBOUNDED ||
		    counts[DatumGetInt64(slot->tts_values[QUERY_COLUMN])]++ < results->options.k)
			visit(argument, slot->tts_values, slot->tts_isnull);
	}
	tuplesort_end(results->sort);
	statistics_publish(&results->statistics);
}

static void
return_row(void *argument, Datum *values, bool *nulls)
{
	const Results *results = argument;
	int first = results->order == ORDER_BY_DISTANCE ? KEY_COLUMN : QUERY_KEY_COLUMN;

	tuplestore_putvalues(results->caller->setResult, results->caller->setDesc, values + first,
	                     nulls + first);
}

BestRow
results_end(Results *results)
{
	results_visit(results, return_row, results);
	return results->best_row;
}
