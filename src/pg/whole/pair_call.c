/* dtw_distance, its operator, and dtw_path. */
#include "postgres.h"

#include <float.h>

#include "pg/base/levels.h"
#include "pg/base/options.h"
#include "pg/base/returning.h"
#include "pg/client/dispatcher.h"
#include "pg/whole/prepared.h"

typedef struct PairCall
{
	Options options;
	Series sides[2];
	bool is_in_range; /* neither is normalized, nor all zeros */
} PairCall;

/* Returns false if the two have no alignment. They go by position, as the operator names none. */
static bool
read_pair(FunctionCallInfo fcinfo, PairCall *call)
{
	static const char *const subjects[] = {"the first series", "the second series"};
	Arguments arguments = arguments_of_call(fcinfo);
	float magnitudes[2];
	Series given[2];
	Problem problem;

	call->options = whole_options(&arguments, UNBOUNDED);
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		return false;
	for (int at = 0; at < 2; at++)
		if (!series_open(PG_GETARG_DATUM(at), &given[at], &problem))
			report_problem(ERROR, subjects[at], &problem);
	if (given[0].length > 0 && !check_channels(&given[1], given[0].channels, "the first", &problem))
		report_problem(ERROR, subjects[1], &problem);
	for (int at = 0; at < 2; at++)
		if (!prepare_series(&given[at], &call->options, subjects[at], &magnitudes[at],
		                    &call->sides[at]))
			return false;
	for (int at = 0; at < 2; at++)
		if (magnitudes[at] > MAX_MAGNITUDE)
			report_problem(ERROR, subjects[at], problem_of_magnitude(NULL));

	/* A search for zeros takes any row, however small. */
	call->is_in_range = magnitudes[0] > 0 && magnitudes[1] > 0;
	if (call->is_in_range && !check_magnitude(Max(magnitudes[0], magnitudes[1]), false, &problem))
		report_problem(ERROR, "the pair of series", &problem);
	if (!call->is_in_range && call->options.normalization == NORMALIZATION_NONE &&
	    Max(magnitudes[0], magnitudes[1]) < MIN_DISTANCE &&
	    (is_too_small(call->options.metric, &given[0], call->sides[0].values) ||
	     is_too_small(call->options.metric, &given[1], call->sides[1].values)))
		warn_of_small_distances();
	if ((given[0].rounding.needs_level || given[1].rounding.needs_level) &&
	    round_pair((ExactSeries[]){exact_series(&given[0]), exact_series(&given[1])},
	               (float *[]){call->sides[0].values, call->sides[1].values}))
		warn_if_lossy((Rounding){.is_lossy = true}, "the pair of series");
	call->options.channels = given[0].channels;
	return true;
}

static Pair
pair_of(const PairCall *call)
{
	return pair_in_backend(call->options, prepared_side(&call->sides[0]),
	                       prepared_side(&call->sides[1]));
}

static void
keep_cost(void *kept, uint32 query, int64 row, float cost)
{
	*(float *) kept = cost;
}

/* Setting up a search would take longer than aligning most pairs. */
static float
cost_of(const PairCall *call)
{
	uint32 shorter = Min(call->sides[0].length, call->sides[1].length);
	uint32 longer = Max(call->sides[0].length, call->sides[1].length);
	double band = 2.0 * call->options.radius + 1 + (longer - shorter);
	double cells = Min(longer, band) * shorter * call->options.channels;
	Statistics statistics = {0};
	float cost = 0;

	if (!is_work_for_gpu(cells))
	{
		Pair pair = pair_of(call);

		return pair_cost(&pair, FLT_MAX,
		                 host_allocate(pair.host, pair_scratch_size(shorter), sizeof(float)));
	}
	visit_costs(call->options, &call->sides[0], 1, &call->sides[1], 1, keep_cost, &cost,
	            &statistics);
	statistics_publish(&statistics);
	return cost;
}

/* Series of an ordinary size may differ only where they are tiny. Absolute differences show it. */
static bool
has_underflowed(PairCall call, double distance)
{
	if (!call.is_in_range || call.options.metric != METRIC_EUCLIDEAN || distance >= MIN_DISTANCE)
		return false;
	if (call.sides[0].size == call.sides[1].size &&
	    memcmp(call.sides[0].values, call.sides[1].values, call.sides[0].size * sizeof(float)) == 0)
		return false;
	call.options.metric = METRIC_MANHATTAN;
	return cost_of(&call) > 0;
}

PG_FUNCTION_INFO_V1(dtw_distance);
Datum
dtw_distance(PG_FUNCTION_ARGS)
{
	PairCall call;
	double distance;

	if (!read_pair(fcinfo, &call))
		PG_RETURN_NULL();
	distance = distance_of_cost(call.options.metric, cost_of(&call));
	if (has_underflowed(call, distance))
		warn_of_small_distances();
	PG_RETURN_FLOAT8(distance);
}

PG_FUNCTION_INFO_V1(dtw_path);
Datum
dtw_path(PG_FUNCTION_ARGS)
{
	WarpingPath path = {0};
	PairCall call;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	if (read_pair(fcinfo, &call))
	{
		Pair pair = pair_of(&call);

		pair_trace(&pair, &path);
	}
	for (uint32 at = 0; at < path.length; at++)
		return_row(fcinfo,
		           (Datum[]){Int32GetDatum(path.places[at].point + 1),
		                     Int32GetDatum(path.places[at].sample + 1)},
		           NULL);
	return (Datum) 0;
}
