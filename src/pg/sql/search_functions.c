/* sdtw_search and dtw_search, their batch forms, and sdtw_match. */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "pg/parallel/queries.h"
#include "pg/parallel/scan.h"
#include "pg/search/search.h"

static void
search_for_one(FunctionCallInfo fcinfo, const Arguments *arguments, Options options)
{
	ResultRows *rows = result_rows_begin(fcinfo, &options, ORDER_BY_DISTANCE);
	const Request *request = request_for_query(options, arguments->given[ARGUMENT_QUERY]);

	if (has_argument(arguments, ARGUMENT_SOURCE))
	{
		Source source = source_argument(arguments);

		result_rows_add_query(rows, NULL);
		if (request != NULL)
			scan_source(&source, request, get_func_namespace(fcinfo->flinfo->fn_oid), rows);
	}
	result_rows_end(rows);
}

static void
search_for_each(FunctionCallInfo fcinfo, const Arguments *arguments, Options options)
{
	ResultRows *rows = result_rows_begin(fcinfo, &options, ORDER_BY_QUERY_KEY);

	if (has_argument(arguments, ARGUMENT_QUERIES) && has_argument(arguments, ARGUMENT_SOURCE))
	{
		Source queries = queries_argument(arguments);

		scan_for_queries(source_argument(arguments), queries, options,
		                 get_func_namespace(fcinfo->flinfo->fn_oid), rows);
	}
	result_rows_end(rows);
}

PG_FUNCTION_INFO_V1(sdtw_search);
Datum
sdtw_search(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);

	search_for_one(fcinfo, &arguments, subsequence_options(&arguments, DEFAULT_K));
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(sdtw_search_batch);
Datum
sdtw_search_batch(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);

	search_for_each(fcinfo, &arguments, subsequence_options(&arguments, DEFAULT_SINGLE_K));
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(dtw_search);
Datum
dtw_search(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);

	search_for_one(fcinfo, &arguments, whole_options(&arguments, DEFAULT_K));
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(dtw_search_batch);
Datum
dtw_search_batch(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);

	search_for_each(fcinfo, &arguments, whole_options(&arguments, DEFAULT_SINGLE_K));
	return (Datum) 0;
}

static BestMatches *
match_one_series(FunctionCallInfo fcinfo)
{
	Arguments arguments = arguments_of_call(fcinfo);
	const Request *request = request_for_query(subsequence_options(&arguments, DEFAULT_SINGLE_K),
	                                           arguments.given[ARGUMENT_QUERY]);
	BestMatches *best;
	Search *search;

	if (request == NULL || !has_argument(&arguments, ARGUMENT_SERIES))
		return NULL;
	best = best_matches_create(request);
	search = search_begin(request, NO_KEY_TYPE, best);
	search_add_row(search, (RowKey){ABSENT}, argument_value(&arguments, ARGUMENT_SERIES));
	search_end(search);
	best_matches_sort(best);
	return best;
}

PG_FUNCTION_INFO_V1(sdtw_match);
Datum
sdtw_match(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *caller = (ReturnSetInfo *) fcinfo->resultinfo;
	const BestMatches *best = match_one_series(fcinfo);

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	statistics_publish(best != NULL ? &best->statistics : &(Statistics){0});
	for (size_t at = 0; best != NULL && at < best->count; at++)
	{
		const KeyedMatch *match = &best->list[at];
		Datum values[] = {Float8GetDatum(distance_of_cost(best->options.metric, match->cost)),
		                  Int32GetDatum(match->start + 1), Int32GetDatum(match->end + 1)};
		bool nulls[lengthof(values)] = {false};

		CHECK_FOR_INTERRUPTS();
		tuplestore_putvalues(caller->setResult, caller->setDesc, values, nulls);
	}
	return (Datum) 0;
}
