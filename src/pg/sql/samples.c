/* sdtw_search_samples: searches the series of a table of (key, time, value). */
#include "postgres.h"

#include "pg/search/result_rows.h"
#include "pg/search/search.h"
#include "pg/source/sample_table.h"

static Place
locate(void *table, int64 tag, uint32 element)
{
	return sample_table_locate(table, tag, element);
}

static void
search_table(SampleTable *table, const Request *request, ResultRows *rows)
{
	const Options *options = &request->options;
	BestMatches *best = result_rows_create_matches(rows, request);
	Search *search = search_begin(request, sample_table_key_type(table), best);
	SampleSeries series;

	sample_table_read(table, options->normalization,
	                  query_width(options, request_queries(request)->length));
	result_rows_add_query(rows, NULL);
	result_rows_locate_with(rows, locate, table);
	while (sample_table_next(table, &series))
	{
		MemoryContext caller = MemoryContextSwitchTo(series.context);

		losses_count_rounding(&best->statistics.losses, series.rounding);
		search_add_row(search, series.key, series.array);
		MemoryContextSwitchTo(caller);
	}
	search_end(search);
	best_matches_sort(best);
	result_rows_end_request(rows, best);
}

PG_FUNCTION_INFO_V1(sdtw_search_samples);
Datum
sdtw_search_samples(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);
	Options options = subsequence_options(&arguments, DEFAULT_K);
	ResultRows *rows = result_rows_begin(fcinfo, &options, ORDER_BY_DISTANCE);
	const Request *request = request_for_query(options, arguments.given[ARGUMENT_QUERY]);

	if (has_argument(&arguments, ARGUMENT_SOURCE))
	{
		SampleTable *table = sample_table_open(
			DatumGetObjectId(argument_value(&arguments, ARGUMENT_SOURCE)), &arguments);

		if (request != NULL)
			search_table(table, request, rows);
		sample_table_close(table);
	}
	result_rows_end(rows);
	return (Datum) 0;
}
