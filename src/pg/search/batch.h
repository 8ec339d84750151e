/* Rows gathered for one job, in the backend's memory or in a link's staging buffer. */
#ifndef GPUSDTW_BATCH_H
#define GPUSDTW_BATCH_H

#include "pg/base/keys.h"
#include "pg/client/link.h"
#include "pg/search/best_matches.h"

typedef struct Batch
{
	MemoryContext lasting; /* for the arrays, which the next batch uses again */
	MemoryContext scratch; /* for keys and results; reset with the batch */
	KeyType key_type;
	uint32 channels;

	Row *rows;
	RowKey *keys;
	ValueId *ids; /* NULL until a row has one */
	uint32 row_count;
	uint32 row_capacity;
	bool has_ids;
	bool is_ranked;

	float *samples;
	uint32 sample_count;   /* like the other sizes here, of all channels */
	uint32 cached_samples; /* of the rows that are not in `samples` */
	float *private_samples;
	size_t private_capacity;

	Link *link;     /* kept from batch to batch */
	bool is_staged; /* `samples` is in the link's buffer */
	bool is_running;

	JobQuery *queries; /* with their bounds, from batch_seal on */
} Batch;

extern Batch batch_create(MemoryContext context, KeyType key_type, uint32 channels);
extern void batch_reset(Batch *batch);

/* Makes room for a row in the backend's memory. */
extern void batch_reserve_private(Batch *batch, uint32 size);

/* Adds a row, and returns where to write its samples; there must be room. The id may be NULL. */
extern float *batch_add(Batch *batch, RowKey key, uint32 length, const ValueId *id);
extern void batch_add_cached(Batch *batch, RowKey key, uint32 length, const ValueId *id);

/* Adds a row of another batch to the backend's memory, fetching it if that one has no copy. */
extern void batch_copy_row(Batch *batch, const Batch *from, uint32 row);

/* Ends the adding of rows, and fixes the queries' bounds. */
extern void batch_seal(Batch *batch, const Request *request, const BestMatches *best);

/* Numbers the rows in the order of their keys. */
extern void batch_rank(Batch *batch);

/* Adds the job's matches to `best`, or raises the job's error. */
extern void batch_report(Batch *batch, const JobMatches *found, BestMatches *best);

#endif
