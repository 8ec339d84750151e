/* What the processes of a parallel Batched Search share. */
#ifndef GPUSDTW_SHARING_H
#define GPUSDTW_SHARING_H

#include "pg/base/statistics.h"

/* What some processes have done in one run. */
typedef struct Report
{
	Statistics statistics;
	int64 matches;
	bool took_default_k;
} Report;

typedef struct Sharing Sharing;

extern Size sharing_size(bool has_claims);

/* Readies shared memory of that size for a run. */
extern Sharing *sharing_start(void *memory, bool has_claims);

/*
 * Whether this process is the one to search a row, where each reads them all. It is true for
 * exactly one of them, however many there are.
 */
extern bool sharing_claim(Sharing *sharing, NullableDatum series);

extern void sharing_add_report(Sharing *sharing, const Report *report);

/* Returns the sum of the reports, and forgets them. */
extern Report sharing_take_report(Sharing *sharing);

#endif
