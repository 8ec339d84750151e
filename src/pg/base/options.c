#include "postgres.h"

#include <float.h>
#include <math.h>

#include "utils/array.h"

#include "engine/base/weights.h"
#include "pg/base/options.h"
#include "pg/base/rounding.h"

const char *const metric_words[] = {"euclidean", "manhattan", NULL};
const char *const normalization_words[] = {"none", "zscore", "sliding", "window", "shape", NULL};
static const char *const whole_normalization_words[] = {"none", "zscore", NULL};
static const char *const warping_words[] = {"free", "limited", NULL};

StaticAssertDecl(BY_QUERY == UNBOUNDED, "both kinds of search have one default radius");

double
distance_of_cost(Metric metric, float cost)
{
	return metric == METRIC_EUCLIDEAN ? sqrt((double) cost) : cost;
}

float
greatest_cost_within(Metric metric, double distance)
{
	float cost = (float) Min(metric == METRIC_EUCLIDEAN ? distance * distance : distance, FLT_MAX);

	/* Rounding to the nearest leaves it at most one step too high, and never too low. */
	cost = distance_of_cost(metric, cost) > distance ? nextafterf(cost, 0) : fabsf(cost);
	Assert(distance_of_cost(metric, cost) <= distance);
	return cost;
}

bool
has_threshold(const Arguments *arguments)
{
	return has_argument(arguments, ARGUMENT_MAX_DISTANCE) ||
	       has_argument(arguments, ARGUMENT_MIN_SIMILARITY);
}

static Options
common_options(const Arguments *arguments, uint32 default_k)
{
	bool is_bounded = has_argument(arguments, ARGUMENT_PER_ROW) || has_threshold(arguments);
	double penalty = number_argument(arguments, ARGUMENT_PENALTY, 0);
	Options options = {.channels = 1};

	if (penalty > 1e14)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
		        errmsg("penalty is out of range"), errhint("It can be at most %g.", MAX_MAGNITUDE));
	options.metric = word_argument(arguments, ARGUMENT_METRIC, metric_words, METRIC_EUCLIDEAN);
	options.penalty = (float) (options.metric == METRIC_EUCLIDEAN ? penalty * penalty : penalty);
	options.radius = (uint32) number_argument(arguments, ARGUMENT_RADIUS, BY_QUERY);
	options.width = (uint32) number_argument(arguments, ARGUMENT_WIDTH, BY_QUERY);
	options.k = (uint32) number_argument(arguments, ARGUMENT_K, is_bounded ? UNBOUNDED : default_k);
	options.per_row = (uint32) number_argument(arguments, ARGUMENT_PER_ROW, UNBOUNDED);
	options.max_cost = greatest_cost_within(
		options.metric, number_argument(arguments, ARGUMENT_MAX_DISTANCE, INFINITY));
	return options;
}

static void
check_unused_arguments(const Arguments *arguments, const Options *options)
{
	static const Argument of_windows[] = {ARGUMENT_RADIUS, ARGUMENT_MIN_DEVIATION,
	                                      ARGUMENT_MIN_SIMILARITY};

	for (size_t at = 0; at < lengthof(of_windows) && !has_windows(options); at++)
		if (has_argument(arguments, of_windows[at]))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			        errmsg("%s applies only to normalization \"shape\" or \"window\"",
			               argument_name(of_windows[at])),
			        errhint("Leave it out, or use normalization => 'shape' or 'window'."));
	if (has_argument(arguments, ARGUMENT_MIN_SIMILARITY) && options->metric != METRIC_EUCLIDEAN)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("min_similarity applies only to metric \"euclidean\""),
		        errhint("Leave the metric out, or pass max_distance instead."));
	if (has_argument(arguments, ARGUMENT_WIDTH) && options->normalization != NORMALIZATION_SLIDING)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("width applies only to normalization \"sliding\""),
		        errhint("Leave it out, or add normalization => 'sliding'."));
	if (options->warping == WARPING_LIMITED && has_windows(options))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("limited warping does not apply to normalization \"%s\"",
		           normalization_words[options->normalization]),
			errhint(
				"Leave warping out, and limit it with radius, or use normalization => 'none', 'sliding' or 'zscore'."));
}

void
check_min_deviation(double deviation)
{
	if (deviation > 0 && deviation < LEAST_MIN_DEVIATION)
		ereport(
			ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
			errmsg("min_deviation is out of range"),
			errhint("It must be 0 or at least %g. Scale smaller values up.", LEAST_MIN_DEVIATION));
}

static float
deviation_argument(const Arguments *arguments)
{
	double deviation = number_argument(arguments, ARGUMENT_MIN_DEVIATION, 0);

	check_min_deviation(deviation);
	return deviation > FLT_MAX ? INFINITY : (float) deviation;
}

double
similarity_argument(const Arguments *arguments)
{
	double similarity;

	if (!has_argument(arguments, ARGUMENT_MIN_SIMILARITY))
		return -INFINITY;
	similarity = DatumGetFloat8(argument_value(arguments, ARGUMENT_MIN_SIMILARITY));
	if (!(fabs(similarity) <= 1))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("min_similarity must be between -1 and 1"),
		        errhint("It is on the scale of a correlation, so 0.9 asks for close matches."));
	return similarity;
}

Weights
weights_argument(const Arguments *arguments)
{
	Weights weights = {0};
	ArrayType *array;

	if (!has_argument(arguments, ARGUMENT_WEIGHTS))
		return weights;
	array = DatumGetArrayTypeP(argument_value(arguments, ARGUMENT_WEIGHTS));
	if (ARR_NDIM(array) != 1 || array_contains_nulls(array))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("weights must be a list of numbers, with one for each channel"),
			errhint(
				"For example, '{1,0,2}' leaves out the second channel, and counts the third twice."));
	weights.count = ARR_DIMS(array)[0];
	weights.list = (const double *) ARR_DATA_PTR(array);
	for (uint32 at = 0; at < weights.count; at++)
	{
		double weight = weights.list[at];

		if (weight != 0 && !(weight >= MIN_WEIGHT && weight <= MAX_WEIGHT))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			        errmsg("weight %u is out of range", at + 1),
			        errhint("Each must be 0, or between %g and %g.", MIN_WEIGHT, MAX_WEIGHT));
		weights.sum += weight;
	}
	if (weights.sum == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("weights must not all be 0"),
		        errhint("A channel of weight 0 takes no part, and at least one must."));
	return weights;
}

bool
check_weight_count(const Weights *weights, uint32 channels, Problem *problem)
{
	return weights->count == 0 || weights->count == channels ||
	       complain(problem, ERRCODE_ARRAY_SUBSCRIPT_ERROR,
	                psprintf("has %u channel%s, but weights has %u", channels,
	                         channels == 1 ? "" : "s", weights->count),
	                "Pass a weight for each channel. The dimensions are [channel][time].");
}

double
scale_of_step(int step)
{
	return exp2((double) step / SCALES_PER_DOUBLING);
}

static double
scale_argument(const Arguments *arguments, Argument argument, const Options *options)
{
	double scale = DatumGetFloat8(argument_or(arguments, argument, Float8GetDatum(1)));

	if (!(scale >= scale_of_step(-MOST_SCALE_STEPS) && scale <= scale_of_step(MOST_SCALE_STEPS)))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s must be between 1/32 and 32", argument_name(argument)),
			errhint(
				"It is a multiple of the query's length, such as 0.5 or 2. To go further, resample the query with series_resample."));
	if (scale != 1 && !has_windows(options))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s applies only to normalization \"shape\" or \"window\"",
		           argument_name(argument)),
			errhint(
				"Leave it out: under this normalization, a match may have any length that its warping allows."));
	return scale;
}

static void
read_scales(const Arguments *arguments, Options *options)
{
	double least = scale_argument(arguments, ARGUMENT_MIN_SCALE, options);
	double greatest = scale_argument(arguments, ARGUMENT_MAX_SCALE, options);

	if (least > greatest)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("min_scale (%g) is above max_scale (%g)", least, greatest),
			errhint(
				"Both are 1 by default, so pass both for a range that leaves out the query's own length."));
	while (scale_of_step(options->first_scale - 1) >= least)
		options->first_scale--;
	while (scale_of_step(options->first_scale) < least)
		options->first_scale++;
	for (options->last_scale = options->first_scale - 1;
	     scale_of_step(options->last_scale + 1) <= greatest;)
		options->last_scale++;
	if (options->first_scale > options->last_scale)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("no scale lies between min_scale and max_scale"),
			errdetail(
				"The scales are powers of the fourth root of 2, and the nearest are about %.4g and %.4g.",
				scale_of_step(options->last_scale), scale_of_step(options->first_scale)),
			errhint("Widen the range, or resample the query to one length with series_resample."));
}

Options
subsequence_options(const Arguments *arguments, uint32 default_k)
{
	Options mode = {0};
	Options options;

	mode.normalization =
		word_argument(arguments, ARGUMENT_NORMALIZATION, normalization_words, NORMALIZATION_SHAPE);
	mode.metric = word_argument(arguments, ARGUMENT_METRIC, metric_words, METRIC_EUCLIDEAN);
	mode.warping = word_argument(arguments, ARGUMENT_WARPING, warping_words, WARPING_FREE);
	check_unused_arguments(arguments, &mode);
	if (has_argument(arguments, ARGUMENT_WIDTH) &&
	    DatumGetInt32(argument_value(arguments, ARGUMENT_WIDTH)) < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("width must be one or more"),
		        errhint("Leave it out, for the query's length."));
	options = common_options(arguments, default_k);
	options.normalization = mode.normalization;
	options.warping = mode.warping;
	options.min_deviation = deviation_argument(arguments);
	read_scales(arguments, &options);
	return options;
}

Options
label_options(const Arguments *arguments)
{
	Options mode = {.normalization = word_argument(arguments, ARGUMENT_NORMALIZATION,
	                                               normalization_words, NORMALIZATION_SHAPE)};

	if (!has_windows(&mode))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("sdtw_label takes only normalization \"shape\" or \"window\""),
		        errhint("Leave it out, or use sdtw_search_batch, whose queries do not compete."));
	return subsequence_options(arguments, DEFAULT_K);
}

Options
whole_options(const Arguments *arguments, uint32 default_k)
{
	Options options = common_options(arguments, default_k);

	options.is_whole = true;
	options.normalization = word_argument(arguments, ARGUMENT_NORMALIZATION,
	                                      whole_normalization_words, NORMALIZATION_NONE);
	return options;
}
