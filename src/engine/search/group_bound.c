#include "engine/search/group_bound.h"

#include <math.h>

/* Shorter windows are cheap to align, and their cores have no whole strip. */
#define LEAST_GROUPED_POINTS 16

/* With fewer blocks, the edges blur the lens. With more, a tile has too few groups. */
#define LEAST_BLOCKS 24
#define MOST_BLOCKS 128

/* A larger group costs less for each window, but its band is wider and its lens is less sharp. */
static uint32_t
group_size(uint32_t points, uint32_t radius)
{
	double wanted = fmin(fmin(radius / 1.5, sqrt(6.0 * radius)), (double) points / LEAST_BLOCKS);
	uint32_t size = 2;

	while (2 * size <= wanted || points >= MOST_BLOCKS * size)
		size *= 2;
	return size;
}

double
score_error(const GroupPlan *plan, uint32_t points)
{
	return 4 * (plan->size + 9) * 0x1p-24 * sqrt(points);
}

GroupPlan
group_plan_create(uint32_t points, uint32_t radius, Metric metric, bool has_bounds)
{
	GroupPlan plan = {group_size(points, radius), TILE_BLOCKS};

	plan.shrink = exp2f(-ceilf(log2f(2 * sqrtf((float) points))));
	plan.cost_unit = metric == METRIC_EUCLIDEAN ? plan.shrink * plan.shrink : plan.shrink;
	if (!has_bounds || points < LEAST_GROUPED_POINTS)
		return plan;
	plan.core_blocks = points / plan.size - 1;
	plan.last_block = divide_up(points, plan.size);
	plan.in_tile = (TILE_BLOCKS - plan.last_block) / SEED_GROUPS * SEED_GROUPS;
	plan.bunch = (uint32_t) lround(sqrt(plan.core_blocks));
	plan.core_bunches = plan.core_blocks / plan.bunch;
	plan.per_value = 1 / (float) plan.size;
	plan.per_core_block = 1 / (float) plan.core_blocks;
	plan.per_point = 1 / (float) points;
	plan.edge_share = (float) (points - plan.core_blocks * plan.size) / (float) points;
	plan.strips = (points - plan.size) / STRIP_COLUMNS;
	plan.band_width = 2 * radius + plan.size;
	for (uint32_t run = 0; run + run_length(&plan) <= points; run += run_length(&plan))
	{
		uint32_t last = min_u32(run + run_length(&plan) + radius, points) - 1 + plan.size - 1;

		plan.reach =
			max_u32(plan.reach, last / plan.size + 1 - first_reached_block(&plan, radius, run));
	}
	return plan;
}
