/* Runs a search's batches, wherever the dispatcher sends them, and collects their matches. */
#ifndef GPUSDTW_JOBS_H
#define GPUSDTW_JOBS_H

#include "pg/search/batch.h"

typedef struct Jobs Jobs;

/*
 * It lives in the current memory context. The request and `best` must outlive it. In a light
 * search, the kernels take about as long as the reading.
 */
extern Jobs *jobs_begin(const Request *request, KeyType key_type, BestMatches *best, bool is_light);

/* The batch that takes the next row. jobs_run may put another in its place. */
extern Batch *jobs_batch(Jobs *jobs);

/* Adds to the size of the search, which decides where its batches run. */
extern void jobs_expect(Jobs *jobs, double cells);

/*
 * Moves the batch to a staging buffer with room for `size` more samples, if the service is the
 * better place for it. A staged batch must be empty, unless it has that room already.
 */
extern bool jobs_stage(Jobs *jobs, uint32 size);

/* Whether the batch can take rows from the GPU's cache. This may stage it. */
extern bool jobs_have_cache(Jobs *jobs);

/* Returns a shape for each value, or NULL if none is cached. The hits hold for this batch only. */
extern const Shape *jobs_look_up(Jobs *jobs, ValueId *ids, int count);

/* Tells apart the batches that have been staged. The one that is filling was the last, if it is. */
extern uint64 jobs_staging_number(const Jobs *jobs);

/* Starts the batch, which must have rows, and leaves an empty one in its place. */
extern void jobs_run(Jobs *jobs);

/* Whether the service still has a batch whose matches have not been reported. */
extern bool jobs_are_running(Jobs *jobs);

/* Waits until it has none. */
extern void jobs_wait(Jobs *jobs);

/* Whether any job has been sent to the service. */
extern bool jobs_have_started(const Jobs *jobs);

/* Of the rows that have not been reported, or PG_INT64_MAX. */
extern int64 jobs_least_tag(const Jobs *jobs);

/*
 * Waits for the last batch, which must have been run. Returns the seconds spent in kernels, or
 * waiting for them.
 */
extern double jobs_end(Jobs *jobs);

#endif
