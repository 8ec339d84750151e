/* sdtw_path, and the tracing that it shares with the pictures. */
#include "postgres.h"

#include "cpu/norm/normalize.h"
#include "engine/norm/window_norm.h"
#include "engine/search/window_plan.h"
#include "pg/base/backend_host.h"
#include "pg/base/returning.h"
#include "pg/series/alignment.h"
#include "pg/whole/prepared.h"

static void
slide_exactly(const ExactSeries *exact, const Options *options, float *values)
{
	LevelPlan plan = plan_levels(exact, options->width);

	if (plan.is_needed)
		slide_by_plan(exact, &plan, 0, (uint32) exact->length, values);
	else
		normalize_query(best_kernels(), &current_host, options, values, (uint32) exact->length);
}

/* It takes off the levels that search_levelled would. */
Aligner
aligner_create(const Request *request, const Series *series, float *values)
{
	Aligner aligner = {request, series, values};
	Options options = request->options;
	ExactSeries exact = {0};
	Problem problem;

	if (!check_channels(series, options.channels, "the query", &problem))
		report_problem(ERROR, "the series", &problem);
	if (series->length == 0)
		return aligner;
	if (options.normalization != NORMALIZATION_ZSCORE && !series_has_reals(series) &&
	    (series->rounding.is_coarse || request->needs_levels))
		exact = exact_series(series);
	options.width = query_width(&options, request_queries(request)->length);

	if (has_windows(&options))
		aligner.exact = exact;
	else if (exact.values == NULL)
		normalize_query(best_kernels(), &current_host, &options, values, series->length);
	else if (options.normalization == NORMALIZATION_SLIDING)
		slide_exactly(&exact, &options, values);
	else
	{
		ExactSeries query = request_exact_query(request, 0);
		double levels[MAX_CHANNELS];

		if (request->needs_levels || has_narrow_channel(&query))
		{
			aligner.request = request_without_levels(request, levels);
			round_stretch_from(&exact, 0, series->length, levels, values);
		}
	}
	return aligner;
}

/* With room for a kernel to read a vector past them. */
static float *
copy_samples(const Aligner *aligner, int64 start, uint32 length)
{
	const Series *series = aligner->series;
	size_t size = (size_t) length * series->channels;
	float *samples = allocate_array(size + MAX_LANES, sizeof(float));

	memset(samples + size, 0, MAX_LANES * sizeof(float));
	for (size_t channel = 0; channel < series->channels; channel++)
	{
		size_t first = channel * series->length + start;
		float *own =
			memcpy(samples + channel * length, aligner->values + first, length * sizeof(float));
		ExactSeries window = {1, length};
		double level;

		if (aligner->exact.values == NULL || series->rounding.exponent != 0)
			continue;
		window.values = aligner->exact.values + first;
		if (has_narrow_channel(&window) && find_levels(&window, &level))
			round_stretch_from(&window, 0, length, &level, own);
	}
	return samples;
}

/* Finds the query at the scale that a match of so many samples has. */
static const char *
choose_query(const Request *request, int64 samples, const JobQuery **chosen)
{
	const JobQuery *queries = request_queries(request);
	int64 points = queries->length;
	StringInfoData lengths;

	*chosen = queries;
	if (!has_windows(&request->options))
	{
		bool is_limited = request->options.warping == WARPING_LIMITED;

		if (points == 1 && samples > 1)
			return "A match of a query of one point has one sample.";
		if (is_limited && (2 * samples < points || samples >= 2 * points))
			return psprintf("Under limited warping, its length would be from %d to %d, not %d.",
			                (int) (points + 1) / 2, (int) (2 * points - 1), (int) samples);
		return NULL;
	}
	for (; *chosen < queries + request->query_count; ++*chosen)
		if ((*chosen)->length == samples)
			return NULL;
	initStringInfo(&lengths);
	for (uint32 at = 0; at < request->query_count; at++)
		appendStringInfo(&lengths, at == 0 ? "%u" : " or %u", queries[at].length);
	return psprintf("Under normalization \"%s\" and these scales, its length would be %s, not %d.",
	                normalization_words[request->options.normalization], lengths.data,
	                (int) samples);
}

static const char *
check_samples(const Request *request, const Series *series, const float *values, int64 start,
              int64 end)
{
	for (size_t channel = 0; channel < series->channels; channel++, values += series->length)
	{
		float gain = request_gains(request) != NULL ? request_gains(request)[channel] : 1;

		CHECK_FOR_INTERRUPTS();
		for (int64 at = start; gain != 0 && at < end; at++)
		{
			if (!is_sample(values[at]))
				return psprintf("The series has a gap at position %d.", (int) at + 1);
			if (request->options.normalization == NORMALIZATION_NONE &&
			    fabsf(values[at]) * Max(gain, 1) > MAX_MAGNITUDE)
				report_problem(ERROR, "the series", problem_of_magnitude(NULL));
		}
	}
	return NULL;
}

/* Z-scores each channel's blocks, in place. Returns false if the window is too quiet to match. */
static bool
score_window(const Request *request, const Alignment *alignment, float *samples)
{
	uint32 length = alignment->query->length;
	uint32 factor = alignment->factor;
	bool is_loud = false;

	for (size_t channel = 0; channel < request->options.channels; channel++, samples += length)
		if (takes_part(request, channel))
		{
			Scale scale = zscore_window(samples, length / factor, factor, samples, 1);

			is_loud |= has_deviation(scale.factor, factor, request->options.min_deviation);
		}
	return is_loud;
}

/*
 * The best path between a match's two ends is the search's own, also where several tie: each of
 * its cells costs what it did in the search, and no other cell costs less.
 */
static void
trace(const Request *request, Alignment *alignment, float *samples)
{
	const JobQuery *query = alignment->query;
	const float *points = request->points + query->offset;
	uint32 length = alignment->end - alignment->start;
	Options options = request->options;
	Pair pair;

	options.radius = has_windows(&options) ? window_radius(options, query) : UNBOUNDED;
	if (request_gains(request) != NULL)
	{
		float *weighed = allocate_array((size_t) query->length * options.channels, sizeof(float));

		options.normalization = NORMALIZATION_NONE;
		weigh_channels(&options, request_gains(request), points, query->length, weighed);
		options.channels =
			weigh_channels(&options, request_gains(request), samples, length, samples);
		points = weighed;
	}
	pair =
		pair_in_backend(options, (Side){points, query->length / alignment->factor, query->length},
	                    (Side){samples, length / alignment->factor, length});
	pair_trace(&pair, &alignment->path);
	alignment->distance = distance_of_cost(
		options.metric, alignment->path.cost * (float) alignment->factor * query->multiplier);
}

const char *
align_match(const Aligner *aligner, int64 start, int64 end, Alignment *alignment)
{
	const Request *request = aligner->request;
	const Series *series = aligner->series;
	const char *reason;
	float *samples;

	if (start < 0 || start >= end || end > series->length)
		return psprintf("They must be in order, and from 1 to the series' length, which is %u.",
		                series->length);
	*alignment = (Alignment){.start = start, .end = end};
	if ((reason = choose_query(request, end - start, &alignment->query)) != NULL ||
	    (reason = check_samples(request, series, aligner->values, start, end)) != NULL)
		return reason;
	alignment->factor = query_factor(&request->options, alignment->query->length);
	samples = copy_samples(aligner, start, end - start);
	if (has_windows(&request->options) && !score_window(request, alignment, samples))
		return "The deviation of those samples is below min_deviation.";
	trace(request, alignment, samples);
	return NULL;
}

Alignment
align_arguments(const Request *request, const Arguments *arguments, const Series *series,
                float *values)
{
	int64 start = (int64) DatumGetInt32(argument_value(arguments, ARGUMENT_START_POS)) - 1;
	int64 end = DatumGetInt32(argument_value(arguments, ARGUMENT_END_POS));
	Aligner aligner = aligner_create(request, series, values);
	Alignment alignment;
	const char *reason = align_match(&aligner, start, end, &alignment);

	if (reason != NULL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("start_pos and end_pos are not those of a match in this series"),
			errdetail("%s", reason),
			errhint("Pass the query, the series, the positions and the options of one search."));
	return alignment;
}

const Request *
request_for_alignment(const Arguments *arguments)
{
	const Request *request =
		request_for_query(subsequence_options(arguments, DEFAULT_SINGLE_K), arguments);
	bool has_match = has_argument(arguments, ARGUMENT_SERIES) &&
	                 has_argument(arguments, ARGUMENT_START_POS) &&
	                 has_argument(arguments, ARGUMENT_END_POS);

	return has_match ? request : NULL;
}

PG_FUNCTION_INFO_V1(sdtw_path);
Datum
sdtw_path(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);
	const Request *request = request_for_alignment(&arguments);
	Alignment alignment;
	Series series;
	float *values;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	if (request == NULL)
		return (Datum) 0;
	values = series_read_under(request->options.normalization,
	                           argument_value(&arguments, ARGUMENT_SERIES), "the series", &series);
	alignment = align_arguments(request, &arguments, &series, values);
	for (uint32 at = 0; at < alignment.path.length; at++)
	{
		Place cell = alignment.path.places[at];

		return_row(fcinfo,
		           (Datum[]){Int32GetDatum(nearest_in_query(&alignment, cell) + 1),
		                     Int32GetDatum((int32) place_in_series(&alignment, cell) + 1)},
		           NULL);
	}
	return (Datum) 0;
}
