/* dtw_kmeans: Lloyd's rounds, with a search for the nearest centroids and DBA for the means. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/pg_prng.h"

#include "cpu/search/barycenter.h"
#include "pg/base/levels.h"
#include "pg/base/options.h"
#include "pg/base/returning.h"
#include "pg/whole/collection.h"

#define DEFAULT_ITERATIONS 50

typedef struct Clustering
{
	Collection all;
	Series *centroids;
	uint32 centroid_count;
	double levels[MAX_CHANNELS]; /* that have been taken off the members and the centroids */
	bool is_levelled;

	/* For each member: its nearest centroid, the first among equals, and the cost of that. */
	uint32 *clusters;
	float *costs;

	/* The members, cluster after cluster; where each cluster starts there, and the last ends. */
	size_t *order;
	size_t *starts;
} Clustering;

/* Each member's chance is in proportion to its cost. */
static size_t
draw_member(const Clustering *clustering, double total, pg_prng_state *random)
{
	double target = pg_prng_double(random) * total;
	double sum = 0;
	size_t at = 0;

	while (at + 1 < clustering->all.count && (sum += clustering->costs[at]) <= target)
		at++;
	return at;
}

/* Greedy k-means++. It stops early if every member is at distance 0 from a centroid. */
static void
seed_centroids(Clustering *clustering, uint32 k, uint64 seed)
{
	Collection *all = &clustering->all;
	uint32 trials = 2 + (uint32) log(k);
	Series *candidates = allocate_array(trials, sizeof(Series));
	double total = INFINITY;
	pg_prng_state random;

	pg_prng_seed(&random, seed);
	k = Min(k, all->count);
	clustering->centroids = allocate_array(k, sizeof(Series));
	while (clustering->centroid_count < k && total > 0)
	{
		bool is_first = clustering->centroid_count == 0;

		for (uint32 at = 0; at < trials; at++)
			candidates[at] = all->series[is_first ? pg_prng_uint64_range(&random, 0, all->count - 1)
			                                      : draw_member(clustering, total, &random)];
		clustering->centroids[clustering->centroid_count++] =
			copy_prepared(choose_centre(all, candidates, is_first ? 1 : trials, clustering->costs));
		total = total_cost(clustering->costs, all->count);
	}
}

static void
take_levels_off(Clustering *clustering)
{
	Collection *all = &clustering->all;
	RoundedSeries *members = allocate_array(all->count, sizeof(RoundedSeries));

	for (size_t at = 0; at < all->count; at++)
		members[at] =
			(RoundedSeries){all->series[at].values, all->members[at].exact, all->series[at].length};
	clustering->is_levelled =
		share_levels(members, all->count, all->options.channels, clustering->levels);
	if (clustering->is_levelled)
		all->statistics.losses.lossy = 0;
	pfree(members);
}

/* Gives the centroid its levels back. Returns whether that loses its shape. */
static bool
restore_levels(const Clustering *clustering, Series *centroid)
{
	double *exact = allocate_array(centroid->length, sizeof(double));
	bool is_lossy = false;

	for (size_t channel = 0; channel < centroid->channels; channel++)
	{
		float *values = centroid->values + channel * centroid->length;

		for (uint32 at = 0; at < centroid->length; at++)
			exact[at] = values[at] + clustering->levels[channel];
		is_lossy |= round_channel(exact, centroid->length, NORMALIZATION_NONE, "a centroid", values)
		                .is_lossy;
	}
	pfree(exact);
	return is_lossy;
}

static void
read_centroids(Clustering *clustering, uint32 k, Oid relation)
{
	const NullableDatum column = {DirectFunctionCall1(namein, CStringGetDatum("centroid"))};
	Options as_given = clustering->all.options;
	Collection initial;
	Problem problem;

	as_given.normalization = NORMALIZATION_NONE;
	initial = collection_read(arrays_open(relation, (ColumnChoice){column, ABSENT}), as_given,
	                          "centroid");
	if (initial.count != k)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("k is %u, but the number of initial centroids is %zu", k, initial.count));
	if (!check_channels(initial.series, clustering->all.options.channels, "each series", &problem))
		report_problem(ERROR, "each initial centroid", &problem);
	for (uint32 at = 0; clustering->is_levelled && at < k; at++)
	{
		Series *centroid = &initial.series[at];

		centroid->exact = initial.members[at].exact;
		round_stretch_from(
			&(ExactSeries){centroid->channels, centroid->length, exact_values(centroid, false)}, 0,
			centroid->length, clustering->levels, centroid->values);
		centroid->exact = NULL;
		initial.statistics.losses.lossy = 0;
	}
	statistics_add(&clustering->all.statistics, &initial.statistics);
	clustering->centroids = initial.series;
	clustering->centroid_count = k;
}

static void
note_cost(void *argument, uint32 centroid, int64 member, float cost)
{
	const Clustering *clustering = argument;

	if (cost < clustering->costs[member] ||
	    (cost == clustering->costs[member] && centroid < clustering->clusters[member]))
	{
		clustering->costs[member] = cost;
		clustering->clusters[member] = centroid;
	}
}

/* Returns the inertia. */
static double
assign_members(Clustering *clustering)
{
	Collection *all = &clustering->all;
	size_t *starts = clustering->starts;

	for (size_t at = 0; at < all->count; at++)
		clustering->costs[at] = INFINITY;
	visit_costs(all->options, clustering->centroids, clustering->centroid_count, all->series,
	            all->count, note_cost, clustering, &all->statistics);

	memset(starts, 0, (clustering->centroid_count + 1) * sizeof(size_t));
	for (size_t at = 0; at < all->count; at++)
		starts[clustering->clusters[at]]++;
	for (uint32 cluster = 0; cluster < clustering->centroid_count; cluster++)
		starts[cluster + 1] += starts[cluster];
	for (size_t at = all->count; at-- > 0;)
		clustering->order[--starts[clustering->clusters[at]]] = at;
	return total_cost(clustering->costs, all->count);
}

static void
restart_at_farthest(Clustering *clustering, Series *centroid)
{
	size_t farthest = 0;

	CHECK_FOR_INTERRUPTS();
	for (size_t at = 0; at < clustering->all.count; at++)
		if (clustering->costs[at] > clustering->costs[farthest])
			farthest = at;
	clustering->costs[farthest] = 0;
	pfree(centroid->array);
	*centroid = copy_prepared(&clustering->all.series[farthest]);
}

static void
move_centroids(Clustering *clustering, Averager *averager, Side *sides)
{
	const size_t *starts = clustering->starts;

	for (size_t at = 0; at < clustering->all.count; at++)
		sides[at] = prepared_side(&clustering->all.series[clustering->order[at]]);
	for (uint32 cluster = 0; cluster < clustering->centroid_count; cluster++)
	{
		Series *centroid = &clustering->centroids[cluster];

		if (starts[cluster] == starts[cluster + 1])
			restart_at_farthest(clustering, centroid);
		else
			refine_average(averager, sides + starts[cluster], starts[cluster + 1] - starts[cluster],
			               centroid->values, centroid->length);
	}
}

static void
iterate(Clustering *clustering, int iterations)
{
	Collection *all = &clustering->all;
	Averager averager = {best_kernels(), &all->memory.host, all->options};
	Side *sides = allocate_array(all->count, sizeof(Side));
	double before = INFINITY;
	double inertia;

	clustering->clusters = allocate_array(all->count, sizeof(uint32));
	clustering->order = allocate_array(all->count, sizeof(size_t));
	clustering->starts = allocate_array(clustering->centroid_count + 1, sizeof(size_t));
	inertia = assign_members(clustering);
	while (iterations-- > 0 && inertia > 0 && has_improved(before, inertia))
	{
		move_centroids(clustering, &averager, sides);
		before = inertia;
		inertia = assign_members(clustering);
	}
}

static void
return_cluster(FunctionCallInfo fcinfo, const Clustering *clustering, uint32 cluster, int number)
{
	MemoryContext caller = enter_scratch("gpusdtw cluster");
	ArrayBuildState *keys = initArrayResult(TEXTOID, CurrentMemoryContext, true);
	ArrayBuildState *distances = initArrayResult(FLOAT8OID, CurrentMemoryContext, true);
	int64 size = (int64) (clustering->starts[cluster + 1] - clustering->starts[cluster]);
	double inertia = 0;

	for (size_t at = clustering->starts[cluster]; at < clustering->starts[cluster + 1]; at++)
	{
		const char *key = clustering->all.members[clustering->order[at]].key;
		float cost = clustering->costs[clustering->order[at]];

		CHECK_FOR_INTERRUPTS();
		inertia += cost;
		accumArrayResult(keys, text_or_nothing(key), key == NULL, TEXTOID, NULL);
		accumArrayResult(distances, Float8GetDatum(distance_of_cost(METRIC_EUCLIDEAN, cost)), false,
		                 FLOAT8OID, NULL);
	}
	return_row(fcinfo,
	           (Datum[]){Int32GetDatum(number), Int64GetDatum(size), Float8GetDatum(inertia),
	                     PointerGetDatum(clustering->centroids[cluster].array),
	                     makeArrayResult(keys, CurrentMemoryContext),
	                     makeArrayResult(distances, CurrentMemoryContext)},
	           NULL);
	leave_scratch(caller);
}

static int
count_argument(const Arguments *arguments, Argument argument, int least, int otherwise)
{
	int count = DatumGetInt32(argument_or(arguments, argument, Int32GetDatum(otherwise)));

	if (count < least)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("%s must be %d or more", argument_name(argument), least));
	return count;
}

/* Here k counts clusters, and does not limit the matches of a search. */
static Options
options_without_k(Arguments arguments)
{
	arguments.given[ARGUMENT_K] = ABSENT;
	return whole_options(&arguments, UNBOUNDED);
}

PG_FUNCTION_INFO_V1(dtw_kmeans);
Datum
dtw_kmeans(PG_FUNCTION_ARGS)
{
	Arguments arguments = arguments_of_call(fcinfo);
	Options options = options_without_k(arguments);
	int k = count_argument(&arguments, ARGUMENT_K, 1, 0);
	int iterations = count_argument(&arguments, ARGUMENT_MAX_ITERATIONS, 0, DEFAULT_ITERATIONS);
	Clustering clustering = {.centroids = NULL};
	Rounding rounding = {0};
	int found = 0;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	if (!has_argument(&arguments, ARGUMENT_SOURCE))
		return (Datum) 0;
	clustering.all = collection_read(source_argument(&arguments), options, "series");
	if (clustering.all.count == 0)
		return (Datum) 0;
	take_levels_off(&clustering);
	clustering.costs = unreached_costs(&clustering.all);
	if (!has_argument(&arguments, ARGUMENT_INITIAL))
		seed_centroids(&clustering, k, DatumGetInt64(argument_or(&arguments, ARGUMENT_SEED, 0)));
	else
		read_centroids(&clustering, k,
		               DatumGetObjectId(argument_value(&arguments, ARGUMENT_INITIAL)));
	iterate(&clustering, iterations);
	for (uint32 at = 0; clustering.is_levelled && at < clustering.centroid_count; at++)
		rounding.is_lossy |= restore_levels(&clustering, &clustering.centroids[at]);
	warn_if_lossy(rounding, "a centroid, though not of the series that are clustered");

	for (uint32 cluster = 0; cluster < clustering.centroid_count; cluster++)
		if (clustering.starts[cluster] < clustering.starts[cluster + 1])
			return_cluster(fcinfo, &clustering, cluster, ++found);
	if (found < k)
		ereport(
			NOTICE,
			errmsg_plural("found %d cluster, not %d", "found %d clusters, not %d", found, found, k),
			errdetail("No series is nearest to any further centroid."));
	statistics_publish(&clustering.all.statistics);
	return (Datum) 0;
}
