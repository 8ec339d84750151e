/* The terms of the sieve (group_bound.h) for one query, and their order. */
#ifndef GPUSDTW_GROUP_TERMS_H
#define GPUSDTW_GROUP_TERMS_H

#include "engine/search/window_scan.h"

/* Completes the scan's plan of groups. Its tables must have the query's points and envelope. */
extern void group_plan_terms(WindowScan *scan, Host *host);

#endif
