/* What the files behind search.h share. */
#ifndef GPUSDTW_SEARCH_STATE_H
#define GPUSDTW_SEARCH_STATE_H

#include "pg/client/dispatcher.h"
#include "engine/search/engine.h"
#include "pg/search/batch.h"
#include "pg/search/search.h"

/* Small enough to stay in a core's cache between normalizing and scoring. */
#define PRIVATE_BATCH_SAMPLES (UINT32_C(1) << 18)

/* TOASTed rows that will be fetched only if the cache does not have them. */
typedef struct Deferred
{
	MemoryContext context;
	RowKey keys[MAX_LOOKUPS];
	ValueId ids[MAX_LOOKUPS];
	int count;
	size_t bytes;
} Deferred;

struct Search
{
	MemoryContext context;
	const Request *request;
	BestMatches *best;

	/* On a GPU, one fills while the other runs. */
	Batch batches[2];
	Batch *filling;
	Deferred *deferred;
	uint32 sample_limit; /* of a batch, cached ones included */
	uint32 row_limit;
	bool has_ties;

	Routing routing;
	bool has_sent_job;
	MemoryContextCallback disowner;

	BackendHost cpu_memory;
	SearchDevice *cpu;

	double began;
	double busy_seconds; /* in kernels, or waiting for them */
};

/* backend_jobs.c */

/* Seals the batch, and ranks it if that is cheap or likely to be needed. */
extern void prepare_job(Search *search, Batch *batch);

/* Runs a batch that is in the backend's memory, reports it and resets it. */
extern void run_in_backend(Search *search, Batch *batch);

/* Likewise, but for a batch that the service did not finish. */
extern void rerun_in_backend(Search *search, Batch *batch);

/* Raises an error unless the CPU finds the same matches in those rows. */
extern void verify_in_backend(Search *search, Batch *batch, JobMatches *found);

extern void count_batch(Search *search, const Batch *batch, bool on_gpu, const char *device);

/* service_jobs.c */

/*
 * Moves the filling batch to a staging buffer with room for `size` more samples, if the service
 * is the better place for it. A staged batch must be empty, unless it has that room already.
 */
extern bool stage_batch(Search *search, uint32 size);

/* Starts the filling batch, here or in the service, and leaves an empty one in its place. */
extern void run_filling_batch(Search *search);

/* Waits for the running batch, if there is one, and hangs up. */
extern void leave_service(Search *search);

#endif
