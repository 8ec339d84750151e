#ifndef GPUSDTW_FUNCTION_PATH_H
#define GPUSDTW_FUNCTION_PATH_H

#include "nodes/pathnodes.h"

/* If the relation is a call of a search function, this makes a Search Function its only path. */
extern void plan_function(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *item);

#endif
