/* sdtw_search and dtw_search, their batch forms, and sdtw_match. */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "pg/scan/queries.h"
#include "pg/scan/scan.h"
#include "pg/search/search.h"
#include "pg/sql/advice.h"

/* Those of all the searches, up to where they differ. */
enum
{
	QUERY_ARGUMENT,
	SOURCE_ARGUMENT,
	K_ARGUMENT,
	COLUMN_ARGUMENTS,
	AFTER_COLUMNS = COLUMN_ARGUMENTS + 2,
	AFTER_QUERY_COLUMNS = AFTER_COLUMNS + 2
};

static Source
source_argument(FunctionCallInfo fcinfo)
{
	return source_resolve(PG_GETARG_OID(SOURCE_ARGUMENT),
	                      SERIES_COLUMNS(&fcinfo->args[COLUMN_ARGUMENTS]));
}

static Criteria
whole_criteria(FunctionCallInfo fcinfo, int rest, uint32 default_k)
{
	return criteria_of_whole(&fcinfo->args[rest], fcinfo->args[K_ARGUMENT],
	                         fcinfo->args[PG_NARGS() - 1], default_k);
}

static BestRow
search_for_one(FunctionCallInfo fcinfo, Criteria criteria)
{
	ResultRows *rows = result_rows_begin(fcinfo, &criteria.options, ORDER_BY_DISTANCE);
	const Request *request = request_for_query(criteria, fcinfo->args[QUERY_ARGUMENT]);

	if (!PG_ARGISNULL(SOURCE_ARGUMENT))
	{
		Source source = source_argument(fcinfo);

		result_rows_add_query(rows, NULL);
		if (request != NULL)
			scan_source(&source, request, get_func_namespace(fcinfo->flinfo->fn_oid), rows);
	}
	return result_rows_end(rows);
}

static void
search_for_each(FunctionCallInfo fcinfo, Criteria criteria)
{
	ResultRows *rows = result_rows_begin(fcinfo, &criteria.options, ORDER_BY_QUERY_KEY);

	if (!PG_ARGISNULL(QUERY_ARGUMENT) && !PG_ARGISNULL(SOURCE_ARGUMENT))
	{
		Source queries = source_resolve(PG_GETARG_OID(QUERY_ARGUMENT),
		                                QUERY_COLUMNS(&fcinfo->args[AFTER_COLUMNS]));

		scan_for_queries(source_argument(fcinfo), queries, criteria,
		                 get_func_namespace(fcinfo->flinfo->fn_oid), rows);
	}
	result_rows_end(rows);
}

PG_FUNCTION_INFO_V1(sdtw_search);
Datum
sdtw_search(PG_FUNCTION_ARGS)
{
	Criteria criteria = criteria_from_call(fcinfo, K_ARGUMENT, AFTER_COLUMNS, DEFAULT_K);

	criteria.options.wants_scale = !criteria.chose_normalization;
	advise_on_normalization(fcinfo->args[QUERY_ARGUMENT], search_for_one(fcinfo, criteria));
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(sdtw_search_batch);
Datum
sdtw_search_batch(PG_FUNCTION_ARGS)
{
	search_for_each(fcinfo,
	                criteria_from_call(fcinfo, K_ARGUMENT, AFTER_QUERY_COLUMNS, DEFAULT_SINGLE_K));
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(dtw_search);
Datum
dtw_search(PG_FUNCTION_ARGS)
{
	search_for_one(fcinfo, whole_criteria(fcinfo, AFTER_COLUMNS, DEFAULT_K));
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(dtw_search_batch);
Datum
dtw_search_batch(PG_FUNCTION_ARGS)
{
	search_for_each(fcinfo, whole_criteria(fcinfo, AFTER_QUERY_COLUMNS, DEFAULT_SINGLE_K));
	return (Datum) 0;
}

static BestMatches *
match_one_series(FunctionCallInfo fcinfo)
{
	Criteria criteria = criteria_from_call(fcinfo, K_ARGUMENT, K_ARGUMENT + 1, DEFAULT_SINGLE_K);
	const Request *request = request_for_query(criteria, fcinfo->args[QUERY_ARGUMENT]);
	BestMatches *best;
	Search *search;

	if (request == NULL || PG_ARGISNULL(SOURCE_ARGUMENT))
		return NULL;
	best = best_matches_create(request);
	search = search_begin(request, NO_KEY_TYPE, best);
	search_add_row(search, (RowKey){ABSENT}, PG_GETARG_DATUM(SOURCE_ARGUMENT));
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
