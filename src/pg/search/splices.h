/* A stretch of a recording as a row that the GPU puts together, from chunks that it may cache. */
#ifndef GPUSDTW_SPLICES_H
#define GPUSDTW_SPLICES_H

#include "pg/search/jobs.h"

/* A job's list of parts stays far within the size of a request. */
#define MAX_BATCH_PARTS (UINT32_C(1) << 17)

typedef struct Splice
{
	Recording *recording;
	uint64 from;
	uint32 length;
	uint32 part_count;
	uint32 staged_size; /* of the parts that are not cached */
} Splice;

/* Returns false if the backend had better put the row together. */
extern bool splice_plan(Splice *splice);

/* Whether the cache will keep the parts that it had, until the batch that is filling has run. */
extern bool splice_hold(const Splice *splice, Jobs *jobs);

/* The batch must be staged, with the room for it. */
extern void splice_add(const Splice *splice, RowKey key, Batch *batch);

#endif
