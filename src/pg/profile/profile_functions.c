/* series_profile, dtw_motifs and dtw_discords. */
#include "postgres.h"

#include "cpu/profile/cpu_profiler.h"
#include "engine/base/clock.h"
#include "engine/profile/profile.h"
#include "pg/base/options.h"
#include "pg/base/returning.h"
#include "pg/client/dispatcher.h"
#include "pg/profile/stretches.h"
#include "pg/time/series_time.h"

#define DEFAULT_PAIRS 3

/* The bounds usually leave about one cell in this many to a scan of all pairs. */
#define PRUNING_GAIN 32

typedef struct ProfileWork
{
	Work work;
	const ProfileJob *job;
	Statistics *statistics;
	WindowPairs found;
} ProfileWork;

static uint32
length_argument(const Arguments *arguments)
{
	int32 length = DatumGetInt32(argument_or(arguments, ARGUMENT_LENGTH, 0));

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

	/* Z-scores would make discords of noise, and an overlap would make motifs of smooth slopes. */
	bool is_zscored =
		word_argument(arguments, ARGUMENT_NORMALIZATION, words, kind != PROFILE_DISCORDS) == 1;
	uint32 exclusion = kind == PROFILE_MOTIFS ? length - 1 : divide_up(length, 4);
	ProfileShape shape = {
		kind,
		is_zscored ? NORMALIZATION_WINDOW : NORMALIZATION_NONE,
		length,
		min_u32((uint32) number_argument(arguments, ARGUMENT_RADIUS, 0), length - 1),
		(uint32) number_argument(arguments, ARGUMENT_EXCLUSION, exclusion),
		(uint32) number_argument(arguments, ARGUMENT_K, DEFAULT_PAIRS),
	};

	check_window_size(&shape);
	if (has_argument(arguments, reference) && has_argument(arguments, ARGUMENT_EXCLUSION))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("exclusion does not apply with %s", argument_name(reference)),
		        errdetail("Windows of different series are always neighbours."),
		        errhint("Leave it out."));
	return (Stretches){
		backend_host(CurrentMemoryContext),
		shape,
		number_argument(arguments, ARGUMENT_MIN_DEVIATION, 0),
		weights_argument(arguments),
		has_argument(arguments, reference),
		DatumGetBool(argument_or(arguments, ARGUMENT_EACH_SERIES, BoolGetDatum(false))),
		{.readers = 1}};
}

static void
start(Work *work)
{
	const ProfileWork *profile = (ProfileWork *) work;
	const ProfileJob *job = profile->job;

	work_hang_up(work);
	if (work_stage(work, profile_floats(&job->shape)))
	{
		double began = clock_seconds();

		memcpy(work->link->staging, job->samples, profile_floats(&job->shape) * sizeof(float));
		work_send(work,
		          (struct iovec[]){
					  {(void *) &job->shape, sizeof(ProfileShape)},
					  {(void *) job->stretches, job->shape.stretch_count * sizeof(ProfileStretch)}},
		          2);
		profile->statistics->copy_seconds += clock_seconds() - began;
	}
	else
		work_hang_up(work);
}

static bool
take_pairs(Work *work, void *reply, size_t size)
{
	((ProfileWork *) work)->found = (WindowPairs){reply, size / sizeof(WindowPair)};
	return false;
}

/* Of the engine's memory, only the pairs are kept. */
static WindowPairs
run_here(const ProfileJob *job)
{
	BackendHost memory = backend_host(new_context("gpusdtw profile"));
	WindowPairs found =
		profile_run(job, cpu_profiler_create(best_kernels(), &memory.host), &memory.host, NULL);

	found.pairs = memcpy(allocate_array(found.count, sizeof(WindowPair)), found.pairs,
	                     found.count * sizeof(WindowPair));
	MemoryContextDelete(memory.context);
	return found;
}

static bool
advance_in_backend(Work *work)
{
	ProfileWork *profile = (ProfileWork *) work;

	profile->found = run_here(profile->job);
	return false;
}

static bool
agrees_with_cpu(Work *work)
{
	const ProfileWork *profile = (ProfileWork *) work;
	WindowPairs expected = run_here(profile->job);

	return expected.count == profile->found.count &&
	       memcmp(expected.pairs, profile->found.pairs, expected.count * sizeof(WindowPair)) == 0;
}

static const WorkMethods profile_methods = {REQUEST_PROFILE, take_pairs, start, advance_in_backend,
                                            agrees_with_cpu};

/* Every window is aligned at least once, and only discords avoid a scan of all pairs. */
static double
expected_cells(const ProfileJob *job)
{
	const ProfileShape *shape = &job->shape;
	double band = (double) band_cells(shape->length, shape->radius);
	double windows = shape->sample_count - (shape->length - 1.0) * shape->stretch_count;
	bool scans_all = shape->radius > 0 && shape->kind != PROFILE_DISCORDS;

	return shape->channels *
	       (windows * band +
	        profile_pair_count(job) * (PAIR_CELLS + (scans_all ? band / PRUNING_GAIN : 0)));
}

/* In the service or here. If a device fails, the next starts afresh. */
static WindowPairs
run_profile_job(const ProfileJob *job, Dispatcher *dispatcher, Statistics *statistics)
{
	ProfileWork *profile = palloc(sizeof(ProfileWork));
	double pairs = profile_pair_count(job);
	double began;

	dispatcher->cells = expected_cells(job);
	*profile = (ProfileWork){{dispatcher, CurrentMemoryContext}, job, statistics};
	start(&profile->work);
	began = clock_seconds();
	while (work_advance(&profile->work))
		continue;
	statistics->kernel_seconds += clock_seconds() - began;
	statistics->cells += pairs;
	work_note_device(&profile->work, statistics);
	work_hang_up(&profile->work);
	return profile->found;
}

typedef void (*PairReturner)(FunctionCallInfo fcinfo, const LaidJob *laid, WindowPairs found);

/*
 * Each job goes where its own size suggests, so a short series never leaves the backend. They share
 * a dispatcher, so that a device that has failed is not tried again.
 */
static void
compare_windows(FunctionCallInfo fcinfo, Stretches *stretches, double began, PairReturner returner)
{
	Dispatcher *dispatcher = palloc(sizeof(Dispatcher));
	MemoryContext memory = new_context("gpusdtw profile job");
	MemoryContext caller;
	LaidJob laid;
	long long empty_jobs = 0;

	*dispatcher = dispatcher_create(&profile_methods, 0);
	stretches_finish(stretches);
	stretches->statistics.read_seconds = clock_seconds() - began;
	caller = MemoryContextSwitchTo(memory);
	while (stretches_next_job(stretches, &laid))
	{
		WindowPairs found = run_profile_job(&laid.job, dispatcher, &stretches->statistics);

		empty_jobs += found.count == 0;
		returner(fcinfo, &laid, found);
		MemoryContextReset(memory);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	statistics_publish(&stretches->statistics);

	/* Among the rows of the others, nobody would miss them. */
	if (stretches->each_series && empty_jobs > 0)
		ereport(
			NOTICE,
			errmsg_plural("%lld series has no row, because none of its windows has a neighbour",
		                  "%lld series have no rows, because none of their windows has a neighbour",
		                  empty_jobs, empty_jobs),
			errhint("Use a shorter length, or a smaller exclusion or min_deviation."));
}

static void
add_argument(Stretches *stretches, NullableDatum array, bool is_reference)
{
	Piece piece = piece_of_array((RowKey){ABSENT}, array);

	stretches->is_reference = is_reference;
	if (!piece_is_null(&piece))
		stretches_add(stretches, &piece, is_reference ? "the other series" : "the series");
}

static Datum
distance_of_pair(const LaidJob *laid, WindowPair pair)
{
	return Float8GetDatum(laid->distance_factor * distance_of_cost(METRIC_EUCLIDEAN, pair.cost));
}

static void
return_neighbours(FunctionCallInfo fcinfo, const LaidJob *laid, WindowPairs found)
{
	for (uint32 at = 0; at < found.count; at++)
	{
		const char *key;
		Datum values[] = {
			Int32GetDatum(locate_window(laid, found.pairs[at].window, &key).position),
			distance_of_pair(laid, found.pairs[at]),
			Int32GetDatum(locate_window(laid, found.pairs[at].neighbour, &key).position),
		};

		return_row(fcinfo, values, NULL);
	}
}

PG_FUNCTION_INFO_V1(series_profile);
Datum
series_profile(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);
	Stretches stretches = stretches_for(&arguments, PROFILE_NEIGHBOURS, ARGUMENT_OTHER);
	double began = clock_seconds();

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	add_argument(&stretches, arguments.given[ARGUMENT_SERIES], false);
	add_argument(&stretches, arguments.given[ARGUMENT_OTHER], true);
	compare_windows(fcinfo, &stretches, began, return_neighbours);
	return (Datum) 0;
}

/* keys, since and until choose the rows to examine, and do not narrow the reference. */
static Source
reference_argument(Arguments arguments)
{
	arguments.given[ARGUMENT_SOURCE] = arguments.given[ARGUMENT_REFERENCE];
	arguments.given[ARGUMENT_KEYS] = arguments.given[ARGUMENT_SINCE] =
		arguments.given[ARGUMENT_UNTIL] = ABSENT;
	return any_source_argument(&arguments);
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
		                  count, count, stretches->options.length),
			errhint("Use a shorter length, or fill the gaps with series_fill or step.%s",
		            stretches->options.channels > 1
		                ? " To leave out a channel with its gaps, give it a weight of 0."
		                : ""));
}

/* An empty result could otherwise be taken to mean that nothing is unusual. */
static void
advise_on_reference(const Stretches *stretches)
{
	long long count = stretches->unreferenced_series;

	if (stretches->series_count > 0 && !stretches->has_reference_window)
		ereport(NOTICE,
		        errmsg("there are no discords, because the reference has no window of %u samples",
		               stretches->options.length),
		        errhint("Check that the reference has rows, and that you may see them."));
	if (count > 0)
		ereport(
			NOTICE,
			errmsg_plural(
				"%lld series takes no part, because the reference has no window with its key",
				"%lld series take no part, because the reference has no window with their keys",
				count, count),
			errhint(
				"Add them to the reference, or leave out each_series to compare them with all of it."));
}

/* Fills the three columns of a window. */
static void
describe_window(FunctionCallInfo fcinfo, const LaidJob *laid, uint32 window, Datum *values,
                bool *nulls)
{
	const char *key;
	Location place = locate_window(laid, window, &key);

	nulls[0] = key == NULL;
	nulls[1] = place.position > PG_INT32_MAX;
	nulls[2] = place.time == NULL;
	values[0] = text_or_nothing(key);
	values[1] = Int32GetDatum(place.position);
	values[2] = returned_time(fcinfo, 2, place.time);
}

static void
return_pairs(FunctionCallInfo fcinfo, const LaidJob *laid, WindowPairs found)
{
	for (uint32 at = 0; at < found.count; at++)
	{
		MemoryContext caller = enter_scratch("gpusdtw result row");
		Datum values[7];
		bool nulls[lengthof(values)] = {false};

		describe_window(fcinfo, laid, found.pairs[at].window, values, nulls);
		describe_window(fcinfo, laid, found.pairs[at].neighbour, values + 3, nulls + 3);
		values[6] = distance_of_pair(laid, found.pairs[at]);
		return_row(fcinfo, values, nulls);
		leave_scratch(caller);
	}
}

static Datum
find_pairs(FunctionCallInfo fcinfo, ProfileKind kind)
{
	Arguments arguments = arguments_of_call(fcinfo);
	Stretches stretches = stretches_for(&arguments, kind, ARGUMENT_REFERENCE);
	double began = clock_seconds();
	Source sources[2];
	int count = 0;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	if (has_argument(&arguments, ARGUMENT_SOURCE))
		sources[count++] = any_source_argument(&arguments);
	if (count > 0 && stretches.has_reference)
		sources[count++] = reference_argument(arguments);
	for (int at = 0; at < count && stretches.options.k > 0; at++)
		stretches_read(&stretches, &sources[at], at > 0);
	advise_on_length(&stretches);
	compare_windows(fcinfo, &stretches, began, return_pairs);
	if (stretches.has_reference)
		advise_on_reference(&stretches);
	for (int at = 0; at < count; at++)
		source_close(&sources[at]);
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
