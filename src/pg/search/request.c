#include "postgres.h"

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
request_begin(Options options, uint32 expected_points)
{
	RequestBuilder builder = {options};
	Request header = {.stamp = own_stamp(), .options = options};

	initStringInfo(&builder.bytes);
	initStringInfo(&builder.queries);
	enlargeStringInfo(&builder.bytes, (int) (expected_points * sizeof(float)));
	appendBinaryStringInfo(&builder.bytes, (const char *) &header, offsetof(Request, points));
	return builder;
}

static bool
check_length(const Series *query, const Options *options, Problem *problem)
{
	if (query->length == 0)
		return complain(problem, ERRCODE_INVALID_PARAMETER_VALUE, "is empty",
		                "A query needs at least one point.");
	if (query->length > MAX_QUERY_LENGTH && !options->is_whole)
		return complain(
			problem, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
			psprintf("has %u points, and the limit is %d", query->length, MAX_QUERY_LENGTH),
			"Search for a part of it, or resample both it and the series.");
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

bool
request_can_take(const RequestBuilder *builder, const Series *query, uint32 most_points)
{
	const Request *request = (const Request *) builder->bytes.data;

	return request->query_count == 0 ||
	       (request->point_count + query->size <= most_points &&
	        request->query_count < MAX_JOB_QUERIES && query->channels == request->options.channels);
}

static float *
reserve_points(RequestBuilder *builder, const Series *query)
{
	enlargeStringInfo(&builder->bytes, (int) (query->size * sizeof(float)));
	return (float *) (builder->bytes.data + builder->bytes.len);
}

static void
list_query(RequestBuilder *builder, const Series *query)
{
	Request *request = (Request *) builder->bytes.data;
	JobQuery listed = {request->point_count, query->length, builder->options.max_cost, UNBOUNDED};

	appendBinaryStringInfo(&builder->queries, (const char *) &listed, sizeof(listed));
	builder->bytes.len += (int) (query->size * sizeof(float));
	request->options.channels = query->channels;
	request->point_count += query->size;
	request->query_count++;
}

bool
request_add(RequestBuilder *builder, Series *query, Problem *problem)
{
	Options options = builder->options;
	float *points;

	if (!check_length(query, &options, problem))
		return false;
	points = reserve_points(builder, query);
	if (!series_read(query, &options, points, problem) ||
	    !check_points(query, points, options.normalization, problem))
		return false;
	options.channels = query->channels;
	normalize_query(best_kernels(), &current_host, &options, points, query->length);
	list_query(builder, query);
	return true;
}

void
request_add_prepared(RequestBuilder *builder, const Series *query)
{
	memcpy(reserve_points(builder, query), query->values, query->size * sizeof(float));
	list_query(builder, query);
}

const Request *
request_end(RequestBuilder *builder)
{
	if (builder->queries.len == 0 || builder->options.k == 0 || builder->options.per_row == 0)
		return NULL;
	appendBinaryStringInfo(&builder->bytes, builder->queries.data, builder->queries.len);
	SET_VARSIZE(builder->bytes.data, builder->bytes.len);
	return (const Request *) builder->bytes.data;
}

const Request *
request_for_query(Options options, NullableDatum query)
{
	RequestBuilder builder = request_begin(options, 0);
	Series series;
	Problem problem;

	if (query.isnull)
		return NULL;
	if (!series_open(query.value, &series, &problem) || !request_add(&builder, &series, &problem))
		report_problem(ERROR, "the query", &problem);
	warn_if_lossy(series.rounding, "the query");
	return request_end(&builder);
}

Purpose
request_purpose(const Request *request)
{
	Purpose purpose = {request->options.normalization, 1};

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
	                            request->query_count * sizeof(JobQuery))
		return false;
	for (uint32 at = 0; at < request->query_count; at++)
	{
		if (!query_is_valid(&request_queries(request)[at], &request->options, request->point_count))
			return false;
		listed_points += (uint64) request_queries(request)[at].length * request->options.channels;
	}
	return listed_points == request->point_count &&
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
