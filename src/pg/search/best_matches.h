/* The best matches so far for each query of a request, and what finding them took. */
#ifndef GPUSDTW_FINDINGS_H
#define GPUSDTW_FINDINGS_H

#include "engine/search/cutoff.h"
#include "pg/base/backend_host.h"
#include "pg/base/statistics.h"
#include "pg/search/request.h"

typedef struct Found
{
	uint32 query;
	float cost;
	uint32 start; /* 0-based and inclusive, like end */
	uint32 end;
	int64 tag; /* its row's */
	char *key; /* or NULL */
} Found;

/* Noted if the options want a scale. */
typedef struct BestRow
{
	bool is_known;
	float cost;
	Scale scale;
} BestRow;

typedef struct Findings
{
	BackendHost memory;
	Options options;
	uint32 query_count;
	uint32 request_hash; /* where workers might have been given different ones; else 0 */
	Cutoff *cutoffs;     /* for each query: no match that costs more can be among its best */

	/* In no order, and with some that have been beaten, until findings_sort. */
	Found *list;
	size_t count;
	size_t capacity;
	size_t sort_at;

	/* Past the limit, spill must empty the list. Without that, it overflows and is void. */
	size_t bytes;
	size_t byte_limit; /* 0 for none */
	void (*spill)(void *argument, struct Findings *findings);
	void *spill_argument;
	bool overflowed;

	BestRow best_row;
	Statistics statistics;
} Findings;

/* These allocate in the current memory context, then and later. */
extern Findings *findings_create(const Request *request);
extern Findings *findings_create_like(const Findings *other);
extern Findings *findings_deserialize(const bytea *serialized);

/* Copies the key. */
extern void findings_add(Findings *findings, Found found);
extern void findings_note_row(Findings *findings, BestRow row);
extern void findings_merge(Findings *findings, const Findings *other);

/* Leaves each query's k best, in the order in which they are returned. */
extern void findings_sort(Findings *findings);

/* Empties the list, but keeps the cutoffs. */
extern void findings_clear(Findings *findings);

extern bytea *findings_serialize(Findings *findings);

#endif
