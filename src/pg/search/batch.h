/* Rows gathered for one job, in the backend's memory or in a staging buffer. */
#ifndef GPUSDTW_BATCH_H
#define GPUSDTW_BATCH_H

#include "pg/base/keys.h"
#include "pg/search/sections.h"

/* Small enough to stay in a core's cache between normalizing and scoring. */
#define PRIVATE_BATCH_SAMPLES (UINT32_C(1) << 18)

/* A job returns at most about this many matches, unless it has only one row. */
#define MAX_BATCH_MATCHES (UINT32_C(1) << 22)

typedef struct Batch
{
	MemoryContext lasting; /* for the arrays, which the next batch uses again */
	MemoryContext scratch; /* for keys; reset with the batch */
	MemoryContext results; /* reset after each job */
	KeyType key_type;
	uint32 channels;

	Row *rows;
	RowKey *keys;
	ValueId *ids; /* NULL until a row has one */
	uint32 row_count;
	uint32 row_capacity;
	bool has_ids;
	bool is_ranked;

	/* If there are any, every row is spliced, and `ids` is not used. */
	Part *parts;
	ValueId *part_ids;
	uint32 part_count;
	size_t part_capacity;
	size_t part_id_capacity;

	Section *section; /* or NULL; its only row is this, which gets the matches */

	float *samples;
	uint32 sample_count;   /* like the other sizes here, of all channels */
	uint32 cached_samples; /* of the rows that are not in `samples` */
	float *private_samples;
	size_t private_capacity;

	bool is_staged;    /* `samples` is in a staging buffer */
	uint32 room;       /* the samples that it should hold; only a staged batch can hold no more */
	uint32 cache_room; /* the samples that it should take from the cache; 0 if there is none */

	/* A job has been too small for all the matches that tie for the last place, at this cost. */
	bool seeks_ties;
	float tie_cost;

	/* From batch_seal on. */
	uint32 wanted_k; /* options.k is less if the job has a k of its own */
	Options options;
	JobQuery *queries;   /* with their bounds */
	uint32 waiting_rows; /* these follow the first row_count, and are left for later jobs */
} Batch;

extern Batch batch_create(MemoryContext context, KeyType key_type, uint32 channels);
extern void batch_reset(Batch *batch);

/* Copies the samples to a staging buffer, where the batch then goes on. */
extern void batch_move(Batch *batch, float *staging, uint32 room, uint32 cache_room);

/* Returns where to write the next row's samples. A staged batch must have that room already. */
extern float *batch_reserve(Batch *batch, uint32 size);

/* Adds the row that has been written there. The id is NULL to keep it out of the cache. */
extern void batch_add(Batch *batch, RowKey key, uint32 length, const ValueId *id);
extern void batch_add_cached(Batch *batch, RowKey key, uint32 length, const ValueId *id);

/* Adds a row of the parts that follow. One that is not cached has been written as a row would. */
extern void batch_begin_spliced(Batch *batch, RowKey key, uint32 length);
extern void batch_add_part(Batch *batch, Part part, const ValueId *id);

/* A cached row is not read again, so it must be the same for every search, and need no warning. */
extern bool may_be_cached(const Series *series, const float *values);

/* Adds a row of another batch to the backend's memory, fetching it if that one has no copy. */
extern void batch_copy_row(Batch *batch, const Batch *from, uint32 row);

/*
 * Ends the adding of rows, and makes a job of as many as memory allows. It fixes the queries'
 * bounds, and ranks the rows if that may pay.
 */
extern void batch_seal(Batch *batch, const Request *request, BestMatches *best);

/* For a job that needs ranks. The search's later batches get theirs when they are sealed. */
extern void batch_break_ties(Batch *batch, BestMatches *best);

/*
 * Adds the job's matches and counts to `best`, or raises its error. If rows are left, the batch
 * must be sealed and run again; otherwise it is reset.
 */
extern void batch_report(Batch *batch, const Request *request, const JobMatches *found,
                         BestMatches *best);

#endif
