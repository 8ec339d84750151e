/* The best matches so far for each query of a request, and what finding them took. */
#ifndef GPUSDTW_BEST_MATCHES_H
#define GPUSDTW_BEST_MATCHES_H

#include "storage/spin.h"

#include "engine/search/cutoff.h"
#include "pg/base/backend_host.h"
#include "pg/base/statistics.h"
#include "pg/search/request.h"

/* Past this a shard sends all its rows instead, so work_mem would be far too little. */
#define MAX_SHARD_BYTES ((size_t) 128 << 20)

typedef struct KeyedMatch
{
	uint16 query; /* that leads its contest, and has the cutoff */
	uint16 rival; /* counted from that one, the query that it matches */
	float cost;
	uint64 start; /* 0-based and inclusive, like end */
	uint64 end;
	int64 tag; /* its row's */
	char *key; /* or NULL */
} KeyedMatch;

StaticAssertDecl(MAX_JOB_QUERIES <= PG_UINT16_MAX, "a KeyedMatch can name any query");

/* A query whose k costs do not fit has only each reader's own cutoff. */
#define SHARED_COSTS 4096

/* The k least costs that any of a search's readers has found, in their shared memory. */
typedef struct SharedCutoffs
{
	slock_t lock;
	float costs[SHARED_COSTS]; /* a max-heap for each query, filled up with FLT_MAX */
} SharedCutoffs;

extern void shared_cutoffs_init(SharedCutoffs *shared);

/* The error for a bad row. */
typedef struct Refusal
{
	int64 tag;
	const ArrayType *series; /* or NULL if it has been let go */
	const char *subject;
	Problem problem;
} Refusal;

typedef struct BestMatches
{
	BackendHost memory;
	Options options;
	uint32 query_count;
	uint32 request_hash; /* where workers might have been given different ones; else 0 */
	Cutoff *cutoffs;     /* for each query: no match that costs more can be among its best */

	/* Set if the best of several readers will be merged, so that their matches compete. */
	SharedCutoffs *shared;

	/* In no order, and with some that have been beaten, until best_matches_sort. */
	KeyedMatch *list;
	size_t count;
	size_t capacity;
	size_t sort_at;

	/* Past the limit, spill must empty the list. Without that, it overflows and is void. */
	size_t bytes;
	size_t byte_limit; /* 0 for none */
	void (*spill)(void *argument, struct BestMatches *best);
	void *spill_argument;
	bool overflowed;

	/* For one query only: every match that costs as much as the k-th best is kept too. */
	bool keeps_ties;

	/*
	 * Set if the search stands in for calls of dtw_distance, whose errors it must raise. The series
	 * is NULL if it has been let go.
	 */
	void (*refuse_row)(void *argument, const ArrayType *series, const Problem *problem);
	void *refusal_argument;

	/* If this is set, a bad row is skipped, and the caller raises the error of the least tag. */
	bool defers_refusal;
	const Refusal *refusal; /* or NULL */

	bool has_ties;   /* rows have tied for a last place */
	bool is_crowded; /* max_distance has let many matches through */
	Statistics statistics;
} BestMatches;

/* These allocate in the current memory context, then and later. */
extern BestMatches *best_matches_create(const Request *request);
extern BestMatches *best_matches_create_like(const BestMatches *other);
extern BestMatches *best_matches_deserialize(const bytea *serialized);

/* The query's cutoff, or a lower one that other readers have helped to find. */
extern float best_matches_bound(const BestMatches *best, uint32 query);

/* Copies the key. */
extern void best_matches_add(BestMatches *best, KeyedMatch match);
extern void best_matches_merge(BestMatches *best, const BestMatches *other);

/* Leaves each query's k best, in the order in which they are returned. */
extern void best_matches_sort(BestMatches *best);

/* Empties the list, but keeps the cutoffs. */
extern void best_matches_clear(BestMatches *best);

/* Raises the error for a bad row, unless it defers that. */
extern void best_matches_refuse_row(BestMatches *best, Refusal refusal);

extern bytea *best_matches_serialize(BestMatches *best);

/* For bytes that may have come from another server. */
extern void require_sound(bool is_sound);

#endif
