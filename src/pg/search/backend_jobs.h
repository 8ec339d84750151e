/* Runs batches on the SIMD kernels, in this process. */
#ifndef GPUSDTW_BACKEND_JOBS_H
#define GPUSDTW_BACKEND_JOBS_H

#include "engine/search/engine.h"
#include "pg/search/batch.h"

/* It must not move once it has run a batch. */
typedef struct BackendJobs
{
	const Request *request;
	BestMatches *best;
	BackendHost memory;
	SearchDevice *cpu;
	double seconds; /* in the kernels */
} BackendJobs;

extern BackendJobs backend_jobs_create(const Request *request, BestMatches *best);

/* Runs a batch that is in the backend's memory, and reports it. */
extern void backend_jobs_run(BackendJobs *backend, Batch *batch);

/* Likewise, but for a staged batch that the service did not finish. */
extern void backend_jobs_rerun(BackendJobs *backend, Batch *batch);

/* Whether the CPU finds the same matches in the rows that have any. It reorders them. */
extern bool backend_jobs_agree(BackendJobs *backend, Batch *batch, JobMatches *found);

#endif
