/* Chooses the axes of a join's grid, and estimates the join's work. */
#ifndef GPUSDTW_GRID_PLAN_H
#define GPUSDTW_GRID_PLAN_H

#include "engine/base/host.h"
#include "engine/join/join_job.h"

/* The sorted points are compared in packs of this many. */
#define PACK_POINTS 16

#define MAX_GRID_AXES 8

typedef struct GridPlan
{
	uint32_t axes[MAX_GRID_AXES]; /* as in Axis.dimension; the most selective first */
	uint32_t axis_count;
	double work; /* an estimate for the whole join, in coordinates compared */
} GridPlan;

/* The plan comes from a fixed sample of pairs, so it is the same for every device. */
extern GridPlan grid_plan(const JoinJob *job, Host *host);

#endif
