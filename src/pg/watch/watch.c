/* sdtw_watch: reports each new occurrence of a shape in a table of samples, once. */
#include "postgres.h"

#include <float.h>

#include "miscadmin.h"

#include "cpu/base/kernels.h"
#include "engine/base/clock.h"
#include "pg/watch/passes.h"
#include "pg/watch/progress.h"
#include "pg/watch/standing_query.h"

typedef struct WatchCall
{
	Watch watch;
	ProgressRows *progress;
	Bookmark bookmark; /* of the current series */
	bool has_null_key;
} WatchCall;

static void
require_argument(const Arguments *arguments, Argument argument, const char *hint)
{
	if (!has_argument(arguments, argument))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
		        errmsg("%s must not be NULL", argument_name(argument)), errhint("%s", hint));
}

static void
check_normalization(const char *word)
{
	static const char *const words[] = {"none", "sliding", "window", "shape", NULL};
	static const char choices[] = "Use one of: none, sliding, window, shape.";

	if (pg_strcasecmp(word, "zscore") == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("normalization \"zscore\" does not apply to a standing query"),
		        errdetail("It needs the whole series, so each new row would change every sample."),
		        errhint("%s", choices));
	choose_word(argument_name(ARGUMENT_NORMALIZATION), word, words);
}

static Options
watch_options(const Arguments *arguments)
{
	Options options;

	require_argument(arguments, ARGUMENT_PROGRESS, "Name the table that holds the progress.");
	if (!has_threshold(arguments))
		require_argument(
			arguments, ARGUMENT_MAX_DISTANCE,
			"Pass the greatest distance that should give an alert, or else min_similarity.");
	if (has_argument(arguments, ARGUMENT_NORMALIZATION))
		check_normalization(text_argument(arguments, ARGUMENT_NORMALIZATION));
	options = subsequence_options(arguments, UNBOUNDED);
	if (!has_windows(&options))
		options.warping = WARPING_LIMITED;
	return options;
}

static const Time *
find_done(void *argument, NullableDatum key)
{
	WatchCall *call = argument;

	call->bookmark = progress_find(call->progress, key);
	call->has_null_key = key.isnull;
	return time_or_null(&call->bookmark.ledger->tail.after);
}

static void
choose_rows(void *argument, SeriesRows *rows)
{
	WatchCall *call = argument;

	watch_series(&call->watch, call->bookmark.ledger,
	             call->has_null_key ? NULL : call->bookmark.key, rows);
	progress_advance(call->progress, &call->bookmark);
}

static void
visit_group(void *call, SampleGroup *group)
{
	watch_group(&((WatchCall *) call)->watch, group);
}

static void
watch_source(WatchCall *call, const Source *source)
{
	Watch *watch = &call->watch;
	BestMatches *best = best_matches_create(watch->request);
	double began = clock_seconds();

	watch->source = source;
	watch->statistics = &best->statistics;
	source->table->timeline->longest_gap = request_purpose(watch->request).width;
	result_rows_add_query(watch->alerts, NULL);
	source->layout->follow(source,
	                       &(Follower){find_done, visit_group, call, watch_lookback(watch), true,
	                                   choose_rows, progress_is_empty(call->progress)});

	count_reading(source->table, &best->statistics);
	best->statistics.read_seconds = clock_seconds() - began - best->statistics.kernel_seconds;
	statistics_note_device(&best->statistics, false, best_kernels()->name);
	result_rows_end_request(watch->alerts, best);
	faults_warn(source->table->faults);
	if (watch->flush && watch->held_count > 0)
		ereport(
			NOTICE,
			errmsg("%lld series could not be flushed to the end", (long long) watch->held_count),
			errdetail("Another transaction may be writing the rows that are missing there."),
			errhint("Call again once it has ended."));
}

/* A standing query may be set up before its table has rows. */
static void
check_columns(const Request *request, const TimedTable *table)
{
	uint32 channels = request->options.channels;
	int columns = list_length(table->values);

	if (channels != (uint32) columns)
		ereport(
			ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
			errmsg("the query has %u channel%s, but the call reads %d column%s", channels,
		           channels == 1 ? "" : "s", columns, columns == 1 ? "" : "s"),
			errhint(
				"Name a column for each channel in value_columns. The query's dimensions are [channel][time]."));
}

PG_FUNCTION_INFO_V1(sdtw_watch);
Datum
sdtw_watch(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);
	Writers *writers = writers_find();
	Options options = watch_options(&arguments);
	const Request *request = request_for_query(options, &arguments);
	WatchCall call = {
		{.request = request,
	     .flush = DatumGetBool(argument_or(&arguments, ARGUMENT_FLUSH, BoolGetDatum(false))),
	     .writers = writers}};
	Faults faults = {CurrentMemoryContext,
	                 .greatest_value =
	                     options.normalization == NORMALIZATION_NONE ? MAX_MAGNITUDE : FLT_MAX};
	Oid progress = DatumGetObjectId(argument_value(&arguments, ARGUMENT_PROGRESS));
	TimedTable *table;
	Source source;

	PreventCommandIfReadOnly("sdtw_watch()");
	call.watch.alerts = result_rows_begin(fcinfo, &options, ORDER_BY_TIME);
	if (!has_argument(&arguments, ARGUMENT_SOURCE))
		return (Datum) 0;

	table = timed_table_open(&arguments);
	table->faults = &faults;
	source = timed_source(table);
	if (request != NULL)
	{
		if (!table->has_chunks)
			check_columns(request, table);
		if (options.normalization == NORMALIZATION_NONE)
			faults.gains = request_gains(request);
		call.progress = progress_open(progress, table, standing_query_record(request, table));
		watch_source(&call, &source);
		progress_save(call.progress);
		result_rows_end(call.watch.alerts);
	}
	source_close(&source);
	return (Datum) 0;
}
