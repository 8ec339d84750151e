#include "postgres.h"

#include <float.h>
#include <math.h>

#include "access/parallel.h"

#include "cpu/norm/normalize.h"
#include "pg/base/backend_host.h"
#include "pg/base/version.h"
#include "pg/search/request.h"

#define STAMPED_FORMAT (UINT32_C(0x44540200) + (uint32) sizeof(size_t))

Stamp
own_stamp(void)
{
	return (Stamp){STAMPED_FORMAT, GPUSDTW_VERSION};
}

RequestBuilder
request_begin(Options options, const Arguments *arguments, uint32 expected_points)
{
	RequestBuilder builder = {options, .min_similarity = -INFINITY};
	Request header = {.stamp = own_stamp(), .options = options};

	header.options.max_cost = 0; /* it rises to each query's bound */
	if (arguments != NULL)
	{
		builder.weights = weights_argument(arguments);
		builder.min_similarity = similarity_argument(arguments);
	}
	initStringInfo(&builder.bytes);
	initStringInfo(&builder.queries);
	enlargeStringInfo(&builder.bytes, (int) (expected_points * sizeof(float)));
	appendBinaryStringInfo(&builder.bytes, (const char *) &header, offsetof(Request, points));
	return builder;
}

/* The lengths at which a query is searched for, in ascending order. */
typedef struct Lengths
{
	uint32 list[2 * MOST_SCALE_STEPS + 1];
	uint32 count;
	uint64 sum;
} Lengths;

static Lengths
lengths_of(const Options *options, uint32 given)
{
	Lengths lengths = {0};
	uint32 last = options->first_scale == 0 && options->last_scale == 0 ? 0 : 1;

	for (int step = options->first_scale; step <= options->last_scale; step++)
	{
		uint32 length = (uint32) Min(round(given * scale_of_step(step)), PG_UINT32_MAX);

		if (length <= last)
			continue;
		lengths.list[lengths.count++] = last = length;
		lengths.sum += length;
	}
	return lengths;
}

static bool
check_length(const Series *query, const Lengths *lengths, const Options *options, Problem *problem)
{
	if (query->length == 0)
		return complain(problem, ERRCODE_INVALID_PARAMETER_VALUE, "is empty",
		                "A query needs at least one point.");
	if (query->length > MAX_QUERY_LENGTH && !options->is_whole)
		return complain(
			problem, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
			psprintf("has %u points, and the limit is %d", query->length, MAX_QUERY_LENGTH),
			"Search for a part of it, or resample both it and the series.");
	if (lengths->count == 0)
		return complain(problem, ERRCODE_INVALID_PARAMETER_VALUE,
		                "has fewer than 2 points at every scale",
		                "Raise max_scale, or pass a longer query.");
	if (lengths->list[lengths->count - 1] > MAX_QUERY_LENGTH && !options->is_whole)
		return complain(problem, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
		                psprintf("has %u points at its greatest scale, and the limit is %d",
		                         lengths->list[lengths->count - 1], MAX_QUERY_LENGTH),
		                "Lower max_scale, or resample both the query and the series.");
	return true;
}

static bool
check_points(const Series *query, const float *points, Normalization normalization,
             Problem *problem)
{
	float magnitude = greatest_magnitude(points, query->size);
	uint32 gap = 0;

	if (!is_sample(magnitude))
	{
		while (is_sample(points[gap]))
			gap++;
		return complain(
			problem, ERRCODE_INVALID_PARAMETER_VALUE,
			psprintf("has a NULL, NaN or infinite value at position %u%s", gap % query->length + 1,
		             query->channels > 1 ? psprintf(" of channel %u", gap / query->length + 1)
		                                 : ""),
			"A query cannot have gaps: fill those inside it with series_fill, remove those at its ends with series_trim, or search for a part beside this one.");
	}
	return normalization != NORMALIZATION_NONE ||
	       check_magnitude(magnitude, query->has_underflow, problem);
}

static float
gain_of(const RequestBuilder *builder, size_t channel)
{
	double weight = builder->weights.list[channel];

	return (float) (builder->options.metric == METRIC_EUCLIDEAN ? sqrt(weight) : weight);
}

/* A channel that takes no part becomes zeros, whatever it held. */
static bool
fit_weights(const RequestBuilder *builder, const Series *query, float *points, Problem *problem)
{
	uint32 count = builder->weights.count;

	if (!check_weight_count(&builder->weights, query->channels, problem))
		return false;
	for (size_t channel = 0; channel < count; channel++, points += query->length)
	{
		float gain = gain_of(builder, channel);
		float magnitude = greatest_magnitude(points, query->length);

		if (gain == 0)
			memset(points, 0, query->length * sizeof(float));
		else if (builder->options.normalization == NORMALIZATION_NONE && is_sample(magnitude) &&
		         magnitude * gain > MAX_MAGNITUDE)
		{
			*problem = *problem_of_magnitude(WEIGHTED_MAGNITUDE_HINT);
			return false;
		}
	}
	return true;
}

bool
request_can_take(const RequestBuilder *builder, const Series *query, uint32 most_points)
{
	const Request *request = (const Request *) builder->bytes.data;
	Lengths lengths = lengths_of(&builder->options, query->length);

	return request->query_count == 0 ||
	       (request->point_count + lengths.sum * query->channels <= most_points &&
	        request->query_count + lengths.count <= MAX_JOB_QUERIES &&
	        query->channels == request->options.channels);
}

uint32
request_query_count(const RequestBuilder *builder)
{
	return ((const Request *) builder->bytes.data)->query_count;
}

static float *
reserve_points(RequestBuilder *builder, uint32 size)
{
	enlargeStringInfo(&builder->bytes, (int) (size * sizeof(float)));
	return (float *) (builder->bytes.data + builder->bytes.len);
}

/*
 * Costs are put on the scale of the given length, or of one point where queries compete. Any
 * stretch resembles a query at some length, so the distance also grows with the change of length.
 */
static float
multiplier_of(const RequestBuilder *builder, uint32 given, uint32 length)
{
	double handicap = 1 + fabs(log2((double) length / given)) / 2;

	if (builder->options.metric == METRIC_EUCLIDEAN)
		handicap *= handicap;
	return (float) (handicap * (builder->are_rivals ? 1 : given) / length);
}

/*
 * Where queries compete, their costs are those of one point. The slack covers the rounding in a
 * similarity that was worked out from a match's distance, so that passing it keeps that match.
 */
static float
bound_of(const RequestBuilder *builder, const Series *query)
{
	double weight = builder->weights.count > 0 ? builder->weights.sum : query->channels;
	double points = builder->are_rivals ? 1 : query->length;
	double shortfall = (1 - builder->min_similarity + DBL_EPSILON / 4) * (1 + 1e-12);
	double distance = sqrt(2 * points * weight * shortfall);

	return Min(builder->options.max_cost, greatest_cost_within(METRIC_EUCLIDEAN, distance));
}

/* For the points that have been reserved, which are the query at that length. */
static void
list_query(RequestBuilder *builder, const Series *query, uint32 length, uint32 scale_number)
{
	Request *request = (Request *) builder->bytes.data;
	JobQuery listed = plain_query(request->point_count, length, bound_of(builder, query));

	listed.given_length = query->length;
	listed.multiplier = multiplier_of(builder, query->length, length);
	listed.rival = builder->are_rivals ? request->query_count : scale_number;
	appendBinaryStringInfo(&builder->queries, (const char *) &listed, sizeof(listed));
	builder->bytes.len += (int) (sizeof(float) * length * query->channels);
	request->options.channels = query->channels;
	request->options.max_cost = Max(request->options.max_cost, listed.bound);
	request->point_count += length * query->channels;
	request->query_count++;
}

/* Floats at a high level are too far apart for the values between a query's points. */
static float *
copy_without_levels(const Series *query, const float *points)
{
	float *copy = palloc(query->size * sizeof(float));

	for (size_t first = 0; first < query->size; first += query->length)
	{
		ValueSpan span = EMPTY_SPAN;
		float level;

		for (size_t at = first; at < first + query->length; at++)
			span = span_with(span, points[at]);
		level = (float) span_level(span);
		for (size_t at = first; at < first + query->length; at++)
			copy[at] = points[at] - level;
	}
	return copy;
}

/* The query's points as they were given are in the reserved place. */
static void
add_lengths(RequestBuilder *builder, const Series *query, const Lengths *lengths, float *points)
{
	Options options = builder->options;
	float *given = NULL;
	float *lowered = NULL;

	options.channels = query->channels;
	if (lengths->sum != query->length || lengths->count > 1)
	{
		given = memcpy(palloc(query->size * sizeof(float)), points, query->size * sizeof(float));
		lowered = copy_without_levels(query, points);
	}
	for (uint32 at = 0; at < lengths->count; at++)
	{
		uint32 length = lengths->list[at];

		if (given != NULL)
		{
			points = reserve_points(builder, length * query->channels);
			resample_channels(query, length == query->length ? given : lowered, length, points);
		}
		normalize_query(best_kernels(), &current_host, &options, points, length);
		list_query(builder, query, length, at);
	}
	if (given != NULL)
	{
		pfree(given);
		pfree(lowered);
	}
}

typedef struct ExactQuery
{
	uint32 offset;
	uint32 size;
	double values[FLEXIBLE_ARRAY_MEMBER];
} ExactQuery;

/* A copy of the query that was added last, with zeros in a channel that takes no part. */
static ExactQuery *
copy_exact_query(const RequestBuilder *builder, const Series *query)
{
	const double *values = exact_values(query, false);
	ExactQuery *copy =
		MemoryContextAllocHuge(GetMemoryChunkContext(builder->bytes.data),
	                           offsetof(ExactQuery, values) + query->size * sizeof(double));

	copy->offset = ((const Request *) builder->bytes.data)->point_count - query->size;
	copy->size = query->size;
	memcpy(copy->values, values, query->size * sizeof(double));
	for (size_t channel = 0; channel < builder->weights.count; channel++)
		if (gain_of(builder, channel) == 0)
			memset(copy->values + channel * query->length, 0, query->length * sizeof(double));
	if (values != query->exact)
		pfree(unconstify(double *, values));
	return copy;
}

/* The series decide whether the query's level is taken off, so its exact values go with it. */
static void
keep_exact_query(RequestBuilder *builder, Series *query)
{
	ExactQuery *copy = copy_exact_query(builder, query);
	ExactSeries exact = {query->channels, query->length, copy->values};
	double levels[MAX_CHANNELS];
	MemoryContext caller;

	query->rounding = rounding_from(&exact, NULL);
	if (!find_levels(&exact, levels))
	{
		pfree(copy);
		return;
	}
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(copy));
	builder->exact_queries = lappend(builder->exact_queries, copy);
	MemoryContextSwitchTo(caller);
	((Request *) builder->bytes.data)->needs_levels |= query->rounding.needs_level;
	query->rounding.is_lossy = query->rounding.is_lossy && rounding_from(&exact, levels).is_lossy;
}

/* Like a series, a query may need several levels under 'sliding'. */
static void
slide_exact_query(RequestBuilder *builder, const Series *query)
{
	ExactQuery *copy = copy_exact_query(builder, query);
	ExactSeries exact = {query->channels, query->length, copy->values};
	LevelPlan plan = plan_levels(&exact, query_width(&builder->options, query->length));

	if (plan.is_needed)
		slide_by_plan(&exact, &plan, 0, query->length,
		              ((Request *) builder->bytes.data)->points + copy->offset);
	pfree(copy);
}

static void
append_exact_points(RequestBuilder *builder)
{
	uint32 count = ((const Request *) builder->bytes.data)->point_count;
	double *points = allocate_array(count, sizeof(double));
	ListCell *cell;

	for (uint32 at = 0; at < count; at++)
		points[at] = ((const Request *) builder->bytes.data)->points[at];
	foreach (cell, builder->exact_queries)
	{
		const ExactQuery *query = lfirst(cell);

		memcpy(points + query->offset, query->values, query->size * sizeof(double));
	}
	((Request *) builder->bytes.data)->exact_count = count;
	appendBinaryStringInfo(&builder->bytes, (const char *) points, (int) (count * sizeof(double)));
	list_free_deep(builder->exact_queries);
	pfree(points);
}

ExactSeries
request_exact_query(const Request *request, uint32 number)
{
	const JobQuery *query = &request_queries(request)[number];
	const char *exact = (const char *) (request_queries(request) + request->query_count);
	size_t size = (size_t) query->length * request->options.channels;
	double *values = allocate_array(size, sizeof(double));

	for (size_t at = 0; at < size; at++)
		values[at] = request->points[query->offset + at];
	if (request->exact_count > 0)
		memcpy(values, exact + query->offset * sizeof(double), size * sizeof(double));
	return (ExactSeries){request->options.channels, query->length, values};
}

const Request *
request_without_levels(const Request *request, double *levels)
{
	Request *copy = memcpy(palloc(VARSIZE(request)), request, VARSIZE(request));
	ExactSeries query = request_exact_query(request, 0);

	find_levels(&query, levels);
	round_stretch_from(&query, 0, (uint32) query.length, levels, copy->points);
	return copy;
}

bool
request_add(RequestBuilder *builder, Series *query, Problem *problem)
{
	const Options *options = &builder->options;
	Lengths lengths = lengths_of(options, query->length);
	float *points;

	if (!check_length(query, &lengths, options, problem))
		return false;
	points = reserve_points(builder, query->size);
	if (!series_read(query, options, points, problem) ||
	    !fit_weights(builder, query, points, problem) ||
	    !check_points(query, points, options->normalization, problem))
		return false;
	add_lengths(builder, query, &lengths, points);
	if (options->normalization == NORMALIZATION_NONE && !series_has_reals(query))
		keep_exact_query(builder, query);
	else if (options->normalization == NORMALIZATION_SLIDING && query->rounding.is_coarse)
		slide_exact_query(builder, query);
	return true;
}

void
request_add_prepared(RequestBuilder *builder, const Series *query)
{
	memcpy(reserve_points(builder, query->size), query->values, query->size * sizeof(float));
	list_query(builder, query, query->length, 0);
}

static void
add_gains(RequestBuilder *builder)
{
	uint32 count = builder->weights.count;
	float *gains = reserve_points(builder, count);
	Request *request = (Request *) builder->bytes.data;
	bool is_needed = false;

	for (uint32 channel = 0; channel < count; channel++)
	{
		gains[channel] = gain_of(builder, channel);
		is_needed |= gains[channel] != 1;
	}
	if (!is_needed)
		return;
	builder->bytes.len += (int) (count * sizeof(float));
	request->options.gains_offset = request->point_count;
	request->point_count += count;
}

const Request *
request_end(RequestBuilder *builder)
{
	if (builder->queries.len == 0 || builder->options.k == 0 || builder->options.per_row == 0)
		return NULL;
	add_gains(builder);
	appendBinaryStringInfo(&builder->bytes, builder->queries.data, builder->queries.len);
	if (builder->exact_queries != NIL)
		append_exact_points(builder);
	SET_VARSIZE(builder->bytes.data, builder->bytes.len);
	return (const Request *) builder->bytes.data;
}

const Request *
request_for_query(Options options, const Arguments *arguments)
{
	RequestBuilder builder = request_begin(options, arguments, 0);
	NullableDatum query = arguments->given[ARGUMENT_QUERY];
	Series series;
	Problem problem;

	if (query.isnull)
		return NULL;
	if (!series_open(query.value, &series, &problem) || !request_add(&builder, &series, &problem))
		report_problem(ERROR, "the query", &problem);
	warn_if_lossy(series.rounding, "the query");
	return request_end(&builder);
}

uint32
request_reach(const Request *request)
{
	uint32 reach = 0;

	for (uint32 at = 0; at < request->query_count; at++)
		reach = Max(reach, request_queries(request)[at].length);
	return reach;
}

Purpose
request_purpose(const Request *request)
{
	Purpose purpose = {request->options.normalization, 1};

	for (uint32 channel = 0; channel < request->options.channels; channel++)
		purpose.is_left_out[channel] = !takes_part(request, channel);
	for (uint32 at = 0; purpose.normalization == NORMALIZATION_SLIDING && at < request->query_count;
	     at++)
		purpose.width =
			Max(purpose.width, query_width(&request->options, request_queries(request)[at].length));
	return purpose;
}

/* The bytes may come from any caller. */
static const char *
version_of(const void *bytes, size_t size)
{
	Stamp stamp = {0};
	size_t length;

	memcpy(&stamp, bytes, Min(size, sizeof(stamp)));
	stamp.version[sizeof(stamp.version) - 1] = '\0';
	length = strspn(stamp.version, "0123456789.-abcdefghijklmnopqrstuvwxyz");
	if (stamp.format != STAMPED_FORMAT || length == 0 || stamp.version[length] != '\0')
		return "of an unknown version or processor";
	return pstrdup(stamp.version);
}

static void
check_versions(const char *shard, const char *coordinator)
{
	if (strcmp(shard, coordinator) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("the shard runs gpusdtw %s, but the coordinator runs gpusdtw %s", shard,
		               coordinator),
		        errhint("Install the same version on the coordinator and on every shard."));
}

static void
check_coordinator_stamp(const Stamp *stamp)
{
	const char *sender = version_of(stamp, sizeof(Stamp));

	/* A session keeps its library through an upgrade, but its workers load the installed one. */
	if (IsParallelWorker() && strcmp(sender, GPUSDTW_VERSION) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("this session runs gpusdtw %s, but gpusdtw %s is now installed", sender,
		               GPUSDTW_VERSION),
		        errhint("Reconnect to use the installed version."));
	check_versions(GPUSDTW_VERSION, sender);
}

void
check_shard_stamp(const void *bytes, size_t size)
{
	check_versions(version_of(bytes, size), GPUSDTW_VERSION);
}

static bool
is_sound(const Request *request)
{
	uint64 listed_points = 0;

	if (VARSIZE(request) < offsetof(Request, points) || request->query_count < 1 ||
	    request->query_count > MAX_JOB_QUERIES || !options_are_valid(&request->options) ||
	    VARSIZE(request) != offsetof(Request, points) + request->point_count * sizeof(float) +
	                            request->query_count * sizeof(JobQuery) +
	                            request->exact_count * sizeof(double) ||
	    (request->exact_count != 0 && request->exact_count != request->point_count) ||
	    (request->needs_levels && request->options.normalization != NORMALIZATION_NONE) ||
	    !queries_are_valid(request_queries(request), request->query_count, &request->options,
	                       request->point_count))
		return false;
	for (uint32 at = 0; at < request->query_count; at++)
		listed_points += (uint64) request_queries(request)[at].length * request->options.channels;
	return listed_points == request_query_points(request) &&
	       gains_are_valid(request_gains(request), request->options.channels) &&
	       greatest_magnitude(request->points, request->point_count) <= MAX_MAGNITUDE;
}

void
request_check(const Request *request)
{
	if (VARSIZE(request) >= offsetof(Request, options))
		check_coordinator_stamp(&request->stamp);
	if (!is_sound(request))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("malformed search request"),
		        errhint("This aggregate is internal. Use sdtw_agg."));
}
