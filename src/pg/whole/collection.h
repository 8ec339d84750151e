/* The series that are averaged or clustered, all in memory. */
#ifndef GPUSDTW_COLLECTION_H
#define GPUSDTW_COLLECTION_H

#include "pg/source/source.h"
#include "pg/whole/prepared.h"

typedef struct Member
{
	Series series;       /* prepared */
	char *key;           /* or NULL */
	const double *exact; /* only if it is coarse, and not normalized */
} Member;

typedef struct Collection
{
	BackendHost memory;
	Options options; /* its channels are the first member's */
	float magnitude; /* these two are of the members that are not normalized */
	bool has_underflow;
	Member *members;
	size_t count;
	size_t capacity;
	Series *series; /* the members', from collection_finish on */
	Statistics statistics;
} Collection;

/* It allocates in the current memory context, then and later. */
extern Collection collection_create(Options options);

/* Copies the piece and its key's text. One that has no distance is left out, with a warning. */
extern void collection_add(Collection *collection, const char *key, Piece *piece,
                           const char *subject);

/* A finished one of the source's series, which `noun` names in messages. It closes the source. */
extern Collection collection_read(Source source, Options options, const char *noun);

/*
 * Checks the members' range, and lists their series. It sorts them by key and then by content,
 * so that no result depends on the order in which they came.
 */
extern void collection_finish(Collection *collection, const char *subject);

/* An infinite cost for each member. */
extern float *unreached_costs(const Collection *collection);

/*
 * `costs` has each member's cost with its nearest centre so far. This returns the candidate that
 * would lower their sum the most, and updates them for it.
 */
extern const Series *choose_centre(Collection *collection, const Series *candidates,
                                   uint32 candidate_count, float *costs);

extern double total_cost(const float *costs, size_t count);

#endif
