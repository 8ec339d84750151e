/* Whole-series DTW: a query is aligned with each row from end to end. */
#ifndef GPUSDTW_WHOLE_H
#define GPUSDTW_WHOLE_H

#include "engine/search/run.h"

typedef struct WholeMethods
{
	/*
	 * Takes as many of the queries as it has room for, at least one, and lowers *count to that.
	 * Gives each one's cost with each row; the costs stay valid until the next call. A cost above
	 * the query's bound or its k-th least cost may be replaced by any other value above that. It
	 * stops early if the host cancels the job.
	 */
	bool (*align)(Device *device, Host *host, const JobQuery *queries, uint32_t *count,
	              const float **costs);
} WholeMethods;

/* Finds the nearest rows for as many of the run's next queries as the device takes. */
extern void search_whole_rows(Run *run, const WholeMethods *methods);

#endif
