/* sdtw_search, sdtw_search_batch and sdtw_match. */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "pg/advice.h"
#include "pg/scan.h"
#include "pg/search.h"

/* Those of sdtw_search and sdtw_search_batch, up to where they differ. */
enum
{
	QUERY_ARGUMENT,
	SOURCE_ARGUMENT,
	K_ARGUMENT,
	COLUMN_ARGUMENTS,
	AFTER_COLUMNS = COLUMN_ARGUMENTS + 2,
	AFTER_QUERY_COLUMNS = AFTER_COLUMNS + 2
};

typedef struct BatchSearch
{
	Criteria criteria;
	Source queries;
	Source source;
	Oid schema;
	Results *results;
	MemoryContext request_context;
	RequestBuilder builder;
} BatchSearch;

static Source
source_argument(FunctionCallInfo fcinfo)
{
	return source_resolve(PG_GETARG_OID(SOURCE_ARGUMENT),
	                      (ColumnChoice){fcinfo->args[COLUMN_ARGUMENTS],
	                                     fcinfo->args[COLUMN_ARGUMENTS + 1], "series_column",
	                                     "key_column"});
}

PG_FUNCTION_INFO_V1(sdtw_search);
Datum
sdtw_search(PG_FUNCTION_ARGS)
{
	Criteria criteria = criteria_from_call(fcinfo, K_ARGUMENT, AFTER_COLUMNS, DEFAULT_K);
	Results *results = results_begin(fcinfo, &criteria.options, false);
	const Request *request;

	criteria.options.wants_scale = !criteria.chose_normalization;
	request = request_for_query(criteria, fcinfo->args[QUERY_ARGUMENT]);
	if (!PG_ARGISNULL(SOURCE_ARGUMENT))
	{
		Source source = source_argument(fcinfo);

		results_add_query(results, NULL);
		if (request != NULL)
			scan_source(&source, request, get_func_namespace(fcinfo->flinfo->fn_oid), results);
	}
	advise_on_normalization(fcinfo->args[QUERY_ARGUMENT], results_end(results));
	return (Datum) 0;
}

/* Searches for the queries gathered so far, and begins another request. */
static void
run_request(BatchSearch *batch)
{
	const Request *request = request_end(&batch->builder);
	MemoryContext caller = MemoryContextSwitchTo(batch->request_context);

	if (request != NULL)
		scan_source(&batch->source, request, batch->schema, batch->results);
	MemoryContextReset(batch->request_context);
	batch->builder = request_begin(batch->criteria, true);
	MemoryContextSwitchTo(caller);
}

static void
add_query(void *argument, const NullableDatum *columns)
{
	BatchSearch *batch = argument;
	Problem problem = {ERRCODE_NULL_VALUE_NOT_ALLOWED, "is NULL"};
	Series query;
	bool is_open = !columns[1].isnull && series_open(columns[1].value, &query, &problem);

	if (is_open && !request_can_take(&batch->builder, &query))
		run_request(batch);
	if (is_open && request_add(&batch->builder, &query, &problem))
		results_add_query(batch->results, key_to_text(batch->queries.key_type, columns[0]));
	else
		report_problem(WARNING, key_describe("query", batch->queries.key_type, columns[0]),
		               &problem);
}

PG_FUNCTION_INFO_V1(sdtw_search_batch);
Datum
sdtw_search_batch(PG_FUNCTION_ARGS)
{
	BatchSearch batch = {
		criteria_from_call(fcinfo, K_ARGUMENT, AFTER_QUERY_COLUMNS, DEFAULT_SINGLE_K)};

	batch.results = results_begin(fcinfo, &batch.criteria.options, true);
	if (!PG_ARGISNULL(QUERY_ARGUMENT) && !PG_ARGISNULL(SOURCE_ARGUMENT))
	{
		batch.queries = source_resolve(PG_GETARG_OID(QUERY_ARGUMENT),
		                               (ColumnChoice){fcinfo->args[AFTER_COLUMNS],
		                                              fcinfo->args[AFTER_COLUMNS + 1],
		                                              "query_column", "query_key_column"});
		batch.source = source_argument(fcinfo);
		batch.schema = get_func_namespace(fcinfo->flinfo->fn_oid);
		batch.request_context =
			AllocSetContextCreate(CurrentMemoryContext, "gpusdtw request", ALLOCSET_DEFAULT_SIZES);
		batch.builder = request_begin(batch.criteria, true);
		source_visit_rows(&batch.queries, add_query, &batch);
		run_request(&batch);
	}
	results_end(batch.results);
	return (Datum) 0;
}

static Findings *
match_one_series(FunctionCallInfo fcinfo)
{
	Criteria criteria = criteria_from_call(fcinfo, K_ARGUMENT, K_ARGUMENT + 1, DEFAULT_SINGLE_K);
	const Request *request = request_for_query(criteria, fcinfo->args[QUERY_ARGUMENT]);
	Findings *findings;
	Search *search;

	if (request == NULL || PG_ARGISNULL(SOURCE_ARGUMENT))
		return NULL;
	findings = findings_create(request);
	search = search_begin(request, NO_KEY_TYPE, findings);
	search_add_row(search, (RowKey){{0, true}}, PG_GETARG_DATUM(SOURCE_ARGUMENT));
	search_end(search);
	findings_sort(findings);
	return findings;
}

PG_FUNCTION_INFO_V1(sdtw_match);
Datum
sdtw_match(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *caller = (ReturnSetInfo *) fcinfo->resultinfo;
	const Findings *findings = match_one_series(fcinfo);

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	statistics_publish(findings != NULL ? &findings->statistics : &(Statistics){0});
	for (size_t at = 0; findings != NULL && at < findings->count; at++)
	{
		const Found *found = &findings->list[at];
		Datum values[] = {Float8GetDatum(distance_of_cost(findings->options.metric, found->cost)),
		                  Int32GetDatum(found->start + 1), Int32GetDatum(found->end + 1)};
		bool nulls[lengthof(values)] = {false};

		CHECK_FOR_INTERRUPTS();
		tuplestore_putvalues(caller->setResult, caller->setDesc, values, nulls);
	}
	return (Datum) 0;
}
