/* What a request's rows will cost to search, and so how many of them make a batch. */
#ifndef GPUSDTW_WORKLOAD_H
#define GPUSDTW_WORKLOAD_H

#include "pg/search/request.h"

typedef struct Workload
{
	const Request *request;
	double points;       /* that are compared, of an average query */
	uint32 sample_limit; /* of a batch, cached ones included */
	uint32 row_limit;
	bool is_light;            /* its kernels are about as quick as its reading */
	double uncounted_matches; /* of each query, whose tracing is not in any estimate yet */
} Workload;

extern Workload workload_of(const Request *request);

/* The work of searching so many further samples, in cells of the recurrence. */
extern double workload_cells(Workload *workload, double samples);

#endif
