#include "postgres.h"

#include <float.h>
#include <math.h>

#include "access/parallel.h"

#include "pg/base/options.h"

/* In the order of their enums. */
static const char *const metric_words[] = {"euclidean", "manhattan", NULL};
static const char *const normalization_words[] = {"none", "zscore", "sliding", "window", NULL};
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

static Options
common_options(const Arguments *arguments, uint32 default_k)
{
	bool is_bounded =
		has_argument(arguments, ARGUMENT_PER_ROW) || has_argument(arguments, ARGUMENT_MAX_DISTANCE);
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
refuse_unless(bool is_used, const Arguments *arguments, Argument argument, const char *mode)
{
	if (!is_used && has_argument(arguments, argument))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("%s applies only to normalization \"%s\"", argument_name(argument), mode),
		        errhint("Leave it out, or add normalization => '%s'.", mode));
}

Options
options_of_match(const Arguments *arguments, uint32 default_k)
{
	Normalization normalization =
		word_argument(arguments, ARGUMENT_NORMALIZATION, normalization_words, NORMALIZATION_ZSCORE);
	Warping warping = word_argument(arguments, ARGUMENT_WARPING, warping_words, WARPING_FREE);
	Options options;

	refuse_unless(normalization == NORMALIZATION_WINDOW, arguments, ARGUMENT_RADIUS, "window");
	refuse_unless(normalization == NORMALIZATION_SLIDING, arguments, ARGUMENT_WIDTH, "sliding");
	if (has_argument(arguments, ARGUMENT_WIDTH) &&
	    DatumGetInt32(argument_value(arguments, ARGUMENT_WIDTH)) < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("width must be one or more"),
		        errhint("Leave it out, for the query's length."));
	if (warping == WARPING_LIMITED && normalization == NORMALIZATION_WINDOW)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("limited warping does not apply to normalization \"window\""),
		        errhint("Leave warping out, and limit it with radius."));
	options = common_options(arguments, default_k);
	options.normalization = normalization;
	options.warping = warping;
	return options;
}

/* A worker cannot know what its connection has been told, so it leaves this to the leader. */
static void
advise_on_normalization(void)
{
	static bool has_advised;

	if (has_advised || IsParallelWorker() || !message_level_is_interesting(NOTICE))
		return;
	has_advised = true;
	ereport(
		NOTICE, errmsg("no normalization was named, so this search uses \"zscore\""),
		errdetail(
			"It scales the query and each whole series separately, so even an exact excerpt may not match."),
		errhint(
			"Pass normalization => 'window', or 'sliding' with warping => 'limited', if the level or the amplitude varies, as in an ECG; 'none', also with limited warping, if the values themselves matter, as for a sensor; or 'zscore' if the query is distributed like the whole series, as for a nanopore read."));
}

Options
subsequence_options(const Arguments *arguments, uint32 default_k)
{
	Options options = options_of_match(arguments, default_k);

	if (!has_argument(arguments, ARGUMENT_NORMALIZATION))
		advise_on_normalization();
	return options;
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
