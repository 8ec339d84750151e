/* series_profile, dtw_motifs and dtw_discords. */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "engine/base/clock.h"
#include "pg/base/options.h"
#include "pg/profile/profile_work.h"
#include "pg/profile/stretches.h"
#include "pg/source/source.h"

#define DEFAULT_PAIRS 3

/* One of a call's relations, as arrays or as a table of samples. */
typedef struct ProfileSource
{
	Stretches *stretches;
	bool is_reference;
	Source arrays;
	SampleTable *table; /* or NULL */
} ProfileSource;

static uint32
length_argument(const Arguments *arguments)
{
	int32 length = has_argument(arguments, ARGUMENT_LENGTH)
	                   ? DatumGetInt32(argument_value(arguments, ARGUMENT_LENGTH))
	                   : 0;

	if (length < 1 || length > MAX_WINDOW_LENGTH)
		ereport(
			ERROR,
			errcode(length < 1 ? ERRCODE_INVALID_PARAMETER_VALUE : ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("length must be from 1 to %d", MAX_WINDOW_LENGTH),
			errhint("It is the number of samples in a window, such as those of one day or beat."));
	return length;
}

static Stretches
stretches_for(const Arguments *arguments, ProfileKind kind, Argument reference)
{
	static const char *const words[] = {"none", "window", NULL};
	uint32 length = length_argument(arguments);
	ProfileShape shape = {
		kind,
		word_argument(arguments, ARGUMENT_NORMALIZATION, words, 1) == 1 ? NORMALIZATION_WINDOW
																		: NORMALIZATION_NONE,
		length,
		min_u32((uint32) number_argument(arguments, ARGUMENT_RADIUS, 0), length - 1),
		(uint32) number_argument(arguments, ARGUMENT_EXCLUSION, divide_up(length, 4)),
		(uint32) number_argument(arguments, ARGUMENT_K, DEFAULT_PAIRS),
	};

	if (band_cells(length, shape.radius) > MAX_BAND_CELLS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("with a length of %u, radius can be at most %u", length,
		               (MAX_BAND_CELLS / length - 1) / 2),
		        errhint("Resample the series, so that its windows are shorter."));
	if (has_argument(arguments, reference) && has_argument(arguments, ARGUMENT_EXCLUSION))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("exclusion does not apply with %s", argument_name(reference)),
		        errdetail("Windows of different series are always neighbours."),
		        errhint("Leave it out."));
	return stretches_create(shape, number_argument(arguments, ARGUMENT_MIN_DEVIATION, 0));
}

static WindowPairs
compare_windows(Stretches *stretches, bool has_reference, double began)
{
	WindowPairs found = {0};
	bool has_windows = stretches_finish(stretches, has_reference);

	stretches->statistics.read_seconds = clock_seconds() - began;
	if (has_windows)
		found = run_profile_job(&stretches->job, &stretches->statistics);
	statistics_publish(&stretches->statistics);
	return found;
}

PG_FUNCTION_INFO_V1(series_profile);
Datum
series_profile(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *caller = (ReturnSetInfo *) fcinfo->resultinfo;
	Arguments arguments = arguments_of_call(fcinfo);
	Stretches stretches = stretches_for(&arguments, PROFILE_NEIGHBOURS, ARGUMENT_OTHER);
	bool has_other = has_argument(&arguments, ARGUMENT_OTHER);
	double began = clock_seconds();
	WindowPairs found;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	if (has_argument(&arguments, ARGUMENT_SERIES))
		stretches_add(&stretches, (SeriesOrigin){0}, argument_value(&arguments, ARGUMENT_SERIES),
		              (Rounding){0}, "the series");
	if (has_other)
		stretches_add(&stretches, (SeriesOrigin){.is_reference = true},
		              argument_value(&arguments, ARGUMENT_OTHER), (Rounding){0},
		              "the other series");
	found = compare_windows(&stretches, has_other, began);
	for (uint32 at = 0; at < found.count; at++)
	{
		const char *key;
		Datum values[] = {
			Int32GetDatum(stretches_locate(&stretches, found.pairs[at].window, &key).position),
			Float8GetDatum(distance_of_cost(METRIC_EUCLIDEAN, found.pairs[at].cost)),
			Int32GetDatum(stretches_locate(&stretches, found.pairs[at].neighbour, &key).position),
		};
		bool nulls[lengthof(values)] = {false};

		CHECK_FOR_INTERRUPTS();
		tuplestore_putvalues(caller->setResult, caller->setDesc, values, nulls);
	}
	return (Datum) 0;
}

static void
check_columns(const Arguments *arguments)
{
	static const Argument for_samples[] = {ARGUMENT_VALUE_COLUMN, ARGUMENT_MAX_GAP, ARGUMENT_STEP,
	                                       ARGUMENT_ORIGIN,       ARGUMENT_KEYS,    ARGUMENT_SINCE,
	                                       ARGUMENT_UNTIL};
	bool has_times = has_argument(arguments, ARGUMENT_TIME_COLUMN);

	if (has_times && has_argument(arguments, ARGUMENT_SERIES_COLUMN))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("series_column does not apply with time_column"),
		        errhint("For a table of one sample a row, pass value_column."));
	for (size_t at = 0; !has_times && at < lengthof(for_samples); at++)
		if (has_argument(arguments, for_samples[at]))
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s applies only with time_column", argument_name(for_samples[at])),
				errhint(
					"For a table of one sample a row, pass time_column. To choose among arrays, use a view."));
}

/* keys, since and until choose the rows to examine, and do not narrow the reference. */
static ProfileSource
open_source(Arguments arguments, Argument relation, Stretches *stretches)
{
	ProfileSource source = {stretches, relation == ARGUMENT_REFERENCE};

	arguments.given[ARGUMENT_SOURCE] = arguments.given[relation];
	if (source.is_reference)
		arguments.given[ARGUMENT_KEYS] = arguments.given[ARGUMENT_SINCE] =
			arguments.given[ARGUMENT_UNTIL] = ABSENT;
	if (has_argument(&arguments, ARGUMENT_TIME_COLUMN))
		source.table =
			sample_table_open(DatumGetObjectId(argument_value(&arguments, relation)), &arguments);
	else
		source.arrays = source_argument(&arguments);
	return source;
}

static void
add_series(const ProfileSource *source, KeyType type, RowKey key, Datum array, Rounding rounding)
{
	SeriesOrigin origin = {key_to_text(type, key.value), source->table, key.tag,
	                       source->is_reference};

	stretches_add(
		source->stretches, origin, array, rounding,
		key_describe(source->is_reference ? "reference series" : "series", type, key.value));
}

static void
add_array(void *argument, const NullableDatum *columns)
{
	const ProfileSource *source = argument;

	if (!columns[1].isnull)
		add_series(source, source->arrays.key_type, (RowKey){columns[0]}, columns[1].value,
		           (Rounding){0});
}

static void
read_source(ProfileSource *source)
{
	SampleSeries series;

	if (source->table == NULL)
	{
		source_visit_rows(&source->arrays, add_array, source);
		return;
	}
	sample_table_read(source->table, source->stretches->job.shape.normalization, 1);
	while (sample_table_next(source->table, &series))
	{
		MemoryContext caller = MemoryContextSwitchTo(series.context);

		add_series(source, sample_table_key_type(source->table), series.key, series.array,
		           series.rounding);
		MemoryContextSwitchTo(caller);
	}
}

static void
advise_on_length(const Stretches *stretches)
{
	long long count = stretches->windowless_series;

	if (count > 0)
		ereport(
			NOTICE,
			errmsg_plural("%lld series takes no part, because it lacks %u samples without a gap",
		                  "%lld series take no part, because they lack %u samples without a gap",
		                  count, count, stretches->job.shape.length),
			errhint("Use a shorter length, or fill the gaps with series_fill or step."));
}

/* An empty result could otherwise be taken to mean that nothing is unusual. */
static void
advise_on_reference(const Stretches *stretches)
{
	if (stretches->series_count > 0 && !stretches->has_reference_window)
		ereport(NOTICE,
		        errmsg("there are no discords, because the reference has no window of %u samples",
		               stretches->job.shape.length),
		        errhint("Check that the reference has rows, and that you may see them."));
}

/* Fills the three columns of a window. */
static void
describe_window(const Stretches *stretches, uint32 window, Datum *values, bool *nulls)
{
	const char *key;
	Place place = stretches_locate(stretches, window, &key);

	nulls[0] = key == NULL;
	nulls[1] = place.position > PG_INT32_MAX;
	nulls[2] = place.time == NULL;
	values[0] = nulls[0] ? 0 : CStringGetTextDatum(key);
	values[1] = Int32GetDatum(place.position);
	values[2] = nulls[2] ? 0 : CStringGetTextDatum(place.time);
}

static void
return_pairs(const ReturnSetInfo *caller, const Stretches *stretches, WindowPairs found)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw result row", ALLOCSET_SMALL_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(row_context);

	for (uint32 at = 0; at < found.count; at++)
	{
		Datum values[7];
		bool nulls[lengthof(values)] = {false};

		CHECK_FOR_INTERRUPTS();
		describe_window(stretches, found.pairs[at].window, values, nulls);
		describe_window(stretches, found.pairs[at].neighbour, values + 3, nulls + 3);
		values[6] = Float8GetDatum(distance_of_cost(METRIC_EUCLIDEAN, found.pairs[at].cost));
		tuplestore_putvalues(caller->setResult, caller->setDesc, values, nulls);
		MemoryContextReset(row_context);
	}
	MemoryContextSwitchTo(outer);
}

static Datum
find_pairs(FunctionCallInfo fcinfo, ProfileKind kind)
{
	Arguments arguments = arguments_of_call(fcinfo);
	Stretches stretches = stretches_for(&arguments, kind, ARGUMENT_REFERENCE);
	bool has_reference = has_argument(&arguments, ARGUMENT_REFERENCE);
	double began = clock_seconds();
	ProfileSource sources[2];
	int count = 0;

	check_columns(&arguments);
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	if (has_argument(&arguments, ARGUMENT_SOURCE))
		sources[count++] = open_source(arguments, ARGUMENT_SOURCE, &stretches);
	if (count > 0 && has_reference)
		sources[count++] = open_source(arguments, ARGUMENT_REFERENCE, &stretches);
	for (int at = 0; at < count && stretches.job.shape.k > 0; at++)
		read_source(&sources[at]);
	advise_on_length(&stretches);
	if (has_reference)
		advise_on_reference(&stretches);
	return_pairs((ReturnSetInfo *) fcinfo->resultinfo, &stretches,
	             compare_windows(&stretches, has_reference, began));
	for (int at = 0; at < count; at++)
		if (sources[at].table != NULL)
			sample_table_close(sources[at].table);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(dtw_motifs);
Datum
dtw_motifs(PG_FUNCTION_ARGS)
{
	return find_pairs(fcinfo, PROFILE_MOTIFS);
}

PG_FUNCTION_INFO_V1(dtw_discords);
Datum
dtw_discords(PG_FUNCTION_ARGS)
{
	return find_pairs(fcinfo, PROFILE_DISCORDS);
}
