/* sdtw_watch: reports each new occurrence of a shape in a table of samples, once. */
#include "postgres.h"

#include "miscadmin.h"

#include "cpu/base/kernels.h"
#include "engine/base/clock.h"
#include "pg/search/result_rows.h"
#include "pg/watch/progress.h"
#include "pg/watch/tail.h"

typedef struct Watch
{
	const Request *request;
	bool is_sliding;
	bool flush;
	Timeline *timeline;
	Progress *progress;
	Bookmark bookmark; /* of the current series */
	ResultRows *alerts;
	Statistics *statistics;
} Watch;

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
	require_argument(arguments, ARGUMENT_MAX_DISTANCE,
	                 "Pass the greatest distance that should give an alert.");
	if (has_argument(arguments, ARGUMENT_NORMALIZATION))
		check_normalization(text_argument(arguments, ARGUMENT_NORMALIZATION));
	options = subsequence_options(arguments, UNBOUNDED);
	if (!has_windows(&options))
		options.warping = WARPING_LIMITED;
	return options;
}

static void
count_scan(Statistics *statistics, const AlertScan *scan, Rounding rounding, double seconds)
{
	statistics->rows += scan->count > 0;
	statistics->samples += (int64) scan->count * scan->options.channels;
	statistics->cells += (double) scan->count * scan->options.channels * scan->point_count;
	statistics->kernel_seconds += seconds;
	statistics->losses.lossy += rounding.is_lossy;
}

static const Time *
find_done(void *argument, NullableDatum key)
{
	Watch *watch = argument;

	watch->bookmark = progress_find(watch->progress, key);
	return watch->bookmark.done;
}

static Tail
lay_out_group(const Watch *watch, SampleGroup *group)
{
	Series shape = {.channels = group->channels, .length = group->count > 0};
	Problem problem;

	if (!check_channels(&shape, watch->request->options.channels, "the query", &problem))
		report_problem(ERROR, key_describe("series", group->key_type, group->key), &problem);
	return tail_lay_out(watch->timeline, group, watch->bookmark.done, watch->is_sliding,
	                    watch->flush && !group->is_continued);
}

static void
watch_series(void *argument, SampleGroup *group)
{
	Watch *watch = argument;
	char *key = group->key.isnull ? NULL : unconstify(char *, watch->bookmark.key);
	Tail tail = lay_out_group(watch, group);
	double began = clock_seconds();
	Rounding rounding;
	AlertScan scan = score_tail(watch->request, &tail, &rounding);
	uint64 offset = tail.laid.offset + tail.first;
	uint32 from = 0;
	Match alert;

	while (next_alert(&scan, &current_host, &from, &alert))
	{
		result_rows_add(
			watch->alerts,
			&(KeyedMatch){
				.cost = alert.cost, offset + alert.start, offset + alert.end, tail.laid.tag, key});
		from = tail_after(&tail, tail.first + alert.end) - tail.first;
	}
	count_scan(watch->statistics, &scan, rounding, clock_seconds() - began);
	watch->statistics->losses.overlapping += group->left_out;
	progress_advance(watch->progress, &watch->bookmark, tail_done_at(&tail, tail.first + from),
	                 group->is_continued);
	group->done = watch->bookmark.done;
}

static void
watch_source(Watch *watch, const Source *source)
{
	BestMatches *best = best_matches_create(watch->request);
	uint32 width = request_purpose(watch->request).width;

	/* At the end of a series, a sample's stretch is shifted back to stay inside. */
	uint32 lookback = !watch->is_sliding ? 0 : watch->flush ? width : width / 2;
	double began = clock_seconds();

	watch->statistics = &best->statistics;
	watch->timeline = source->table->timeline;
	watch->timeline->longest_gap = width;
	result_rows_add_query(watch->alerts, NULL);
	result_rows_locate_in(watch->alerts, source);
	source->layout->follow(source, &(Follower){find_done, watch_series, watch, lookback, true});

	best->statistics.readers = Max(source->table->readers, 1);
	best->statistics.read_seconds = clock_seconds() - began - best->statistics.kernel_seconds;
	statistics_note_device(&best->statistics, false, best_kernels()->name);
	result_rows_end_request(watch->alerts, best);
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
	Options options = watch_options(&arguments);
	Watch watch = {
		request_for_query(options, arguments.given[ARGUMENT_QUERY]),
		options.normalization == NORMALIZATION_SLIDING,
		DatumGetBool(argument_or(&arguments, ARGUMENT_FLUSH, BoolGetDatum(false))),
	};
	Source source;

	PreventCommandIfReadOnly("sdtw_watch()");
	watch.alerts = result_rows_begin(fcinfo, &options, ORDER_BY_TIME);
	if (!has_argument(&arguments, ARGUMENT_SOURCE))
		return (Datum) 0;

	source = timed_source_argument(&arguments);
	if (watch.request != NULL && !source.table->has_chunks)
		check_columns(watch.request, source.table);
	watch.progress = progress_open(DatumGetObjectId(argument_value(&arguments, ARGUMENT_PROGRESS)),
	                               source.table);
	if (watch.request != NULL)
	{
		watch_source(&watch, &source);
		progress_save(watch.progress);
		result_rows_end(watch.alerts);
	}
	source_close(&source);
	return (Datum) 0;
}
