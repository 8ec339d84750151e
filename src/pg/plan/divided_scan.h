/*
 * The planner offers no parallel scan of a table whose heap is small, however much TOAST data that
 * points to. Each worker of a Batched Search would then have to read and join all the rows.
 */
#ifndef GPUSDTW_DIVIDED_SCAN_H
#define GPUSDTW_DIVIDED_SCAN_H

#include "nodes/pathnodes.h"

/* Adds such a scan, before the joins are planned, if a search of the table would have workers. */
extern void offer_divided_scan(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *item);

#endif
