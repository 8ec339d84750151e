/* What is searched for: options and normalized queries, as one bytea for workers and shards. */
#ifndef GPUSDTW_REQUEST_H
#define GPUSDTW_REQUEST_H

#include "lib/stringinfo.h"

#include "engine/base/weights.h"
#include "pg/base/levels.h"
#include "pg/base/options.h"
#include "pg/source/source.h"
#include "service/protocol.h"

/* Each request reads the source again, which costs nothing beside searching for this many. */
#define FULL_REQUEST_POINTS (STAGING_FLOATS / 2)

/*
 * Requests and best matches travel to and from shards as the structs stand, so both servers must
 * run one version on one kind of processor. Each message opens with a stamp that says which. Its
 * layout never changes, so that any two versions can name each other.
 */
typedef struct Stamp
{
	uint32 format; /* it differs between byte orders and word sizes */
	char version[20];
} Stamp;

extern Stamp own_stamp(void);

/* Raises an error unless a shard's reply opens with our own stamp. */
extern void check_shard_stamp(const void *bytes, size_t size);

typedef struct Request
{
	int32 vl_len_;
	Stamp stamp;
	Options options;
	uint32 query_count;
	uint32 point_count;  /* with any gains, which come last */
	uint32 needs_levels; /* some query needs its level taken off it, and off the series */
	uint32 exact_count;  /* 0 or point_count: the doubles that follow the queries, unaligned */
	float points[FLEXIBLE_ARRAY_MEMBER]; /* and then a JobQuery for each query */
} Request;

static inline const JobQuery *
request_queries(const Request *request)
{
	return (const JobQuery *) (request->points + request->point_count);
}

/* Of all the queries' channels. */
static inline uint32
request_query_points(const Request *request)
{
	return request->options.gains_offset > 0 ? request->options.gains_offset : request->point_count;
}

/* One for each channel, or NULL if they are all 1. */
static inline const float *
request_gains(const Request *request)
{
	return gains_among(request->points, &request->options);
}

static inline bool
takes_part(const Request *request, size_t channel)
{
	return request_gains(request) == NULL || request_gains(request)[channel] != 0;
}

static inline size_t
first_kept_channel(const Request *request)
{
	size_t channel = 0;

	while (!takes_part(request, channel))
		channel++;
	return channel;
}

static inline bool
is_one_contest(const Request *request)
{
	return contest_size(request_queries(request), request->query_count) == request->query_count;
}

/* The length of its longest query. */
extern uint32 request_reach(const Request *request);

typedef struct RequestBuilder
{
	Options options;
	Weights weights;
	double min_similarity;
	StringInfoData bytes;
	StringInfoData queries;
	List *exact_queries; /* under 'none', those that have a level */

	/* The caller sets this if all the queries are to be one contest, with costs for each point. */
	bool are_rivals;
} RequestBuilder;

/*
 * The arguments, unless they are NULL, give the weights and min_similarity. It takes the room for
 * so many points at once, and grows if it needs more.
 */
extern RequestBuilder request_begin(Options options, const Arguments *arguments,
                                    uint32 expected_points);

/* False if the query should go into another request. */
extern bool request_can_take(const RequestBuilder *builder, const Series *query,
                             uint32 most_points);

/* Adds the query at each of its scales, as one contest. A bad one leaves the request as it was. */
extern bool request_add(RequestBuilder *builder, Series *query, Problem *problem);

/* For a query from prepare_series. */
extern void request_add_prepared(RequestBuilder *builder, const Series *query);

/* Returns NULL if there is nothing to search for. */
extern const Request *request_end(RequestBuilder *builder);

/* So far, with one for each scale. */
extern uint32 request_query_count(const RequestBuilder *builder);

/* The above for the argument `query`, with an error if it is bad. */
extern const Request *request_for_query(Options options, const Arguments *arguments);

/* Under 'none', a copy of the query. It is exact if it has a level. */
extern ExactSeries request_exact_query(const Request *request, uint32 number);

/* Under 'none', a copy without its first query's levels. The caller takes them off the series. */
extern const Request *request_without_levels(const Request *request, double *levels);

/* How to read a source for all its queries. */
extern Purpose request_purpose(const Request *request);

/* Any caller can pass any bytea, so this raises an error unless it is a sound request. */
extern void request_check(const Request *request);

#endif
