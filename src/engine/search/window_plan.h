/* Prepares a query for window search. */
#ifndef GPUSDTW_WINDOW_PLAN_H
#define GPUSDTW_WINDOW_PLAN_H

#include "engine/search/run.h"
#include "engine/search/window_scan.h"

/* In aligned points. A radius that was given grows and shrinks with the query. */
extern uint32_t window_radius(Options options, const JobQuery *query);

/* With the limit for the query's bound, were its multiplier 1. Its arrays are in the host's memory.
 */
extern WindowScan window_scan_create(const Run *run, const JobQuery *query);
extern void window_scan_release(const WindowScan *scan, Host *host);

/* The scan's limit, if no window that costs more than this is wanted. */
extern float limit_for_cost(const WindowScan *scan, float cost);

#endif
