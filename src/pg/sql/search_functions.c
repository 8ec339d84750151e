/* sdtw_search and dtw_search, their batch forms, sdtw_search_samples, sdtw_label and sdtw_match. */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "pg/base/returning.h"
#include "pg/parallel/scan.h"
#include "pg/search/labels.h"

typedef Options (*OptionsReader)(const Arguments *arguments, uint32 default_k);

static Datum
search_for_one(FunctionCallInfo fcinfo, OptionsReader read_options,
               Source (*open)(const Arguments *))
{
	Arguments arguments = arguments_of_call(fcinfo);
	Options options = read_options(&arguments, DEFAULT_K);
	ResultRows *rows = result_rows_begin(fcinfo, &options, ORDER_BY_DISTANCE);
	const Request *request = request_for_query(options, &arguments);

	if (has_argument(&arguments, ARGUMENT_SOURCE))
	{
		Source source = open(&arguments);

		result_rows_locate_in(rows, &source);
		for (uint32 at = 0; request != NULL && at < request->query_count; at++)
			result_rows_add_query(rows, NULL);
		if (request != NULL)
			scan_source(&source, request, get_func_namespace(fcinfo->flinfo->fn_oid), rows);
		source_close(&source);
	}
	result_rows_end(rows);
	return (Datum) 0;
}

static Datum
search_for_each(FunctionCallInfo fcinfo, OptionsReader read_options)
{
	Arguments arguments = arguments_of_call(fcinfo);
	Options options = read_options(&arguments, DEFAULT_SINGLE_K);
	ResultRows *rows = result_rows_begin(fcinfo, &options, ORDER_BY_QUERY_KEY);

	if (has_argument(&arguments, ARGUMENT_QUERIES) && has_argument(&arguments, ARGUMENT_SOURCE))
	{
		Source queries = queries_argument(&arguments);
		Source source = source_argument(&arguments);

		result_rows_locate_in(rows, &source);
		scan_for_queries(source, queries, options, &arguments,
		                 get_func_namespace(fcinfo->flinfo->fn_oid), rows);
		source_close(&source);
	}
	result_rows_end(rows);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(sdtw_search);
Datum
sdtw_search(PG_FUNCTION_ARGS)
{
	return search_for_one(fcinfo, subsequence_options, source_argument);
}

PG_FUNCTION_INFO_V1(sdtw_search_samples);
Datum
sdtw_search_samples(PG_FUNCTION_ARGS)
{
	return search_for_one(fcinfo, subsequence_options, timed_source_argument);
}

PG_FUNCTION_INFO_V1(sdtw_search_batch);
Datum
sdtw_search_batch(PG_FUNCTION_ARGS)
{
	return search_for_each(fcinfo, subsequence_options);
}

PG_FUNCTION_INFO_V1(dtw_search);
Datum
dtw_search(PG_FUNCTION_ARGS)
{
	return search_for_one(fcinfo, whole_options, source_argument);
}

PG_FUNCTION_INFO_V1(dtw_search_batch);
Datum
dtw_search_batch(PG_FUNCTION_ARGS)
{
	return search_for_each(fcinfo, whole_options);
}

PG_FUNCTION_INFO_V1(sdtw_label);
Datum
sdtw_label(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);
	Options options = label_options(&arguments);
	ResultRows *rows = result_rows_begin(fcinfo, &options, ORDER_BY_DISTANCE_AND_QUERY_KEY);

	if (has_argument(&arguments, ARGUMENT_QUERIES) && has_argument(&arguments, ARGUMENT_SOURCE))
	{
		Source queries = queries_argument(&arguments);
		Source source = any_source_argument(&arguments);
		const Request *request = request_for_labels(options, &arguments, &queries, rows);

		result_rows_locate_in(rows, &source);
		if (request != NULL)
			scan_source(&source, request, get_func_namespace(fcinfo->flinfo->fn_oid), rows);
		source_close(&source);
	}
	result_rows_end(rows);
	return (Datum) 0;
}

static BestMatches *
match_one_series(FunctionCallInfo fcinfo)
{
	Arguments arguments = arguments_of_call(fcinfo);
	const Request *request =
		request_for_query(subsequence_options(&arguments, DEFAULT_SINGLE_K), &arguments);
	Piece piece = piece_of_array((RowKey){ABSENT}, arguments.given[ARGUMENT_SERIES]);
	BestMatches *best;
	Search *search;

	if (request == NULL || piece_is_null(&piece))
		return NULL;
	best = best_matches_create(request);
	search = search_begin(request, NO_KEY_TYPE, best);
	search_add(search, &piece);
	search_end(search);
	best_matches_sort(best);
	return best;
}

PG_FUNCTION_INFO_V1(sdtw_match);
Datum
sdtw_match(PG_FUNCTION_ARGS)
{
	const BestMatches *best = match_one_series(fcinfo);

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	statistics_publish(best != NULL ? &best->statistics : &(Statistics){0});
	for (size_t at = 0; best != NULL && at < best->count; at++)
	{
		const KeyedMatch *match = &best->list[at];
		Datum values[] = {Float8GetDatum(distance_of_cost(best->options.metric, match->cost)),
		                  Int32GetDatum(match->start + 1), Int32GetDatum(match->end + 1)};

		return_row(fcinfo, values, NULL);
	}
	return (Datum) 0;
}
