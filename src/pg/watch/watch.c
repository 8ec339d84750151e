/* sdtw_watch: reports each new occurrence of a shape in a table of samples, once. */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "cpu/base/kernels.h"
#include "engine/base/clock.h"
#include "pg/base/backend_host.h"
#include "pg/base/statistics.h"
#include "pg/watch/scoring.h"

/* The function returns all but the last. */
enum
{
	ALERT_KEY,
	ALERT_DISTANCE,
	ALERT_START_AT,
	ALERT_END_AT,
	ALERT_ELEMENT,
	ALERT_COLUMNS
};

typedef struct Watch
{
	const Request *request;
	bool is_sliding;
	bool flush;
	SampleColumns *columns;
	Progress *progress;
	Timeline timeline;

	TupleDesc alert_columns;
	TupleTableSlot *slot;
	Tuplesortstate *alerts;
	MemoryContext alert_context;
	Statistics statistics;
} Watch;

static void
require_argument(const Arguments *arguments, Argument argument, const char *hint)
{
	if (!has_argument(arguments, argument))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
		        errmsg("%s must not be NULL", argument_name(argument)), errhint("%s", hint));
}

static Options
watch_options(const Arguments *arguments)
{
	static const char *const words[] = {"none", "sliding", "window", NULL};
	static const char choices[] = "Use one of: none, sliding, window.";
	const char *word;
	Options options;

	require_argument(arguments, ARGUMENT_PROGRESS, "Name the table that holds the progress.");
	require_argument(arguments, ARGUMENT_MAX_DISTANCE,
	                 "Pass the greatest distance that should give an alert.");
	require_argument(arguments, ARGUMENT_NORMALIZATION, choices);
	word = TextDatumGetCString(argument_value(arguments, ARGUMENT_NORMALIZATION));
	if (pg_strcasecmp(word, "zscore") == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("normalization \"zscore\" does not apply to a standing query"),
		        errdetail("It needs the whole series, so each new row would change every sample."),
		        errhint("%s", choices));
	choose_word(argument_name(ARGUMENT_NORMALIZATION), word, words);
	options = options_of_match(arguments, UNBOUNDED);
	if (options.normalization != NORMALIZATION_WINDOW)
		options.warping = WARPING_LIMITED;
	return options;
}

/* Alerts are returned by key, as bytes, and then by time. */
static void
begin_alerts(Watch *watch)
{
	static const Oid types[ALERT_COLUMNS] = {TEXTOID, FLOAT8OID, TEXTOID, TEXTOID, INT4OID};
	AttrNumber numbers[] = {ALERT_KEY + 1, ALERT_ELEMENT + 1};
	Oid operators[] = {TextLessOperator, Int4LessOperator};
	Oid collations[] = {C_COLLATION_OID, InvalidOid};
	bool nulls_first[] = {false, false};

	watch->alert_columns = CreateTemplateTupleDesc(ALERT_COLUMNS);
	for (int at = 0; at < ALERT_COLUMNS; at++)
		TupleDescInitEntry(watch->alert_columns, (AttrNumber) (at + 1), NULL, types[at], -1, 0);
	watch->slot = MakeSingleTupleTableSlot(watch->alert_columns, &TTSOpsVirtual);
	watch->alerts =
		tuplesort_begin_heap(watch->alert_columns, lengthof(numbers), numbers, operators,
	                         collations, nulls_first, work_mem, NULL, TUPLESORT_NONE);
	watch->alert_context =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw alert", ALLOCSET_SMALL_SIZES);
}

static void
add_alert(Watch *watch, const Tail *tail, const char *key, Match alert)
{
	MemoryContext caller = MemoryContextSwitchTo(watch->alert_context);
	TupleTableSlot *slot = ExecClearTuple(watch->slot);
	Datum values[ALERT_COLUMNS] = {
		key != NULL ? CStringGetTextDatum(key) : 0,
		Float8GetDatum(distance_of_cost(watch->request->options.metric, alert.cost)),
		CStringGetTextDatum(tail_time(tail, tail->first + alert.start)),
		CStringGetTextDatum(tail_time(tail, tail->first + alert.end)),
		Int32GetDatum(alert.end),
	};

	for (int at = 0; at < ALERT_COLUMNS; at++)
	{
		slot->tts_values[at] = values[at];
		slot->tts_isnull[at] = at == ALERT_KEY && key == NULL;
	}
	tuplesort_puttupleslot(watch->alerts, ExecStoreVirtualTuple(slot));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(watch->alert_context);
}

static void
return_alerts(Watch *watch, const ReturnSetInfo *caller)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(watch->alert_columns, &TTSOpsMinimalTuple);

	tuplesort_performsort(watch->alerts);
	while (tuplesort_gettupleslot(watch->alerts, true, false, slot, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		tuplestore_putvalues(caller->setResult, caller->setDesc, slot->tts_values,
		                     slot->tts_isnull);
	}
	tuplesort_end(watch->alerts);
}

static void
count_scan(Statistics *statistics, const AlertScan *scan, Rounding rounding, double seconds)
{
	statistics->rows += scan->count > 0;
	statistics->samples += scan->count;
	statistics->cells += (double) scan->count * scan->point_count;
	statistics->kernel_seconds += seconds;
	losses_count_rounding(&statistics->losses, rounding);
}

static void
watch_series(Watch *watch, RecentSeries *series)
{
	BackendHost host = backend_host(CurrentMemoryContext);
	const char *key = series->group.key.isnull ? NULL : series->bookmark.key;
	Tail tail =
		tail_lay_out(watch->columns, &watch->timeline, series, watch->is_sliding, watch->flush);
	double began = clock_seconds();
	Rounding rounding;
	AlertScan scan = score_tail(watch->request, &tail, &rounding);
	uint32 from = 0;
	Match alert;

	while (next_alert(&scan, &host.host, &from, &alert))
	{
		CHECK_FOR_INTERRUPTS();
		add_alert(watch, &tail, key, alert);
		from = tail_after(&tail, tail.first + alert.end) - tail.first;
	}
	count_scan(&watch->statistics, &scan, rounding, clock_seconds() - began);
	progress_advance(watch->progress, &series->bookmark, tail_done_at(&tail, tail.first + from));
}

static void
watch_source(Watch *watch, KeyOrder *order, const Arguments *arguments)
{
	SampleColumns *columns = watch->columns;
	uint32 width = query_width(&watch->request->options, watch->request->point_count);

	/* At the end of a series, a sample's stretch is shifted back to stay inside. */
	uint32 lookback = !watch->is_sliding ? 0 : watch->flush ? width : width / 2;
	double began = clock_seconds();
	RecentRows *rows = recent_rows_begin(columns, order, watch->progress, arguments, lookback);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw series", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	RecentSeries series;

	watch->timeline = (Timeline){&columns->clock, columns->grid, watch->is_sliding ? width : 1,
	                             .marks = BufFileCreateTemp(false)};
	caller = MemoryContextSwitchTo(context);
	while (recent_rows_next(rows, &series))
	{
		watch_series(watch, &series);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	BufFileClose(watch->timeline.marks);
	advise_on_max_gap(&watch->timeline.survey, &columns->clock, columns->grid != NULL);

	watch->statistics.readers = 1;
	watch->statistics.read_seconds = clock_seconds() - began - watch->statistics.kernel_seconds;
	statistics_note_device(&watch->statistics, false, best_kernels()->name);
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
		has_argument(&arguments, ARGUMENT_FLUSH) &&
			DatumGetBool(argument_value(&arguments, ARGUMENT_FLUSH)),
	};
	KeyOrder *order;

	PreventCommandIfReadOnly("sdtw_watch()");
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	if (!has_argument(&arguments, ARGUMENT_SOURCE))
		return (Datum) 0;
	if (watch.request != NULL && watch.request->options.channels > 1)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
		        errmsg("the query has %u channels, but a table of samples has one",
		               watch.request->options.channels),
		        errhint("Pass a one-dimensional array."));

	watch.columns = sample_columns_open(
		DatumGetObjectId(argument_value(&arguments, ARGUMENT_SOURCE)), &arguments);
	order = key_order_create(watch.columns);
	watch.progress = progress_open(DatumGetObjectId(argument_value(&arguments, ARGUMENT_PROGRESS)),
	                               watch.columns, order, &arguments);
	if (watch.request != NULL)
	{
		begin_alerts(&watch);
		watch_source(&watch, order, &arguments);
		progress_save(watch.progress);
		return_alerts(&watch, (ReturnSetInfo *) fcinfo->resultinfo);
		statistics_publish(&watch.statistics);
	}
	sample_columns_close(watch.columns);
	return (Datum) 0;
}
