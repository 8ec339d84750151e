/* The queries of one contest (job.h), for which a device is planned in turn. */
#ifndef GPUSDTW_RIVALS_H
#define GPUSDTW_RIVALS_H

#include <float.h>

#include "engine/search/window_methods.h"

typedef struct Rival
{
	const JobQuery *query;
	double windows;  /* in the job's rows */
	WindowScan scan; /* if there are any */
	Scores scores;   /* with its multiplier, once it has been swept */
} Rival;

/* The cost with which a window competes. It is 0 or infinite only if the window's own cost is. */
static inline float
multiplied_cost(const Rival *rival, float cost)
{
	float product = cost * rival->query->multiplier;

	if (product == 0)
		return cost == 0 ? 0 : FLT_TRUE_MIN;
	return product == INFINITY && cost < INFINITY ? FLT_MAX : product;
}

/* The scan's limit, if no window is wanted whose multiplied cost is above this. */
extern float limit_of_rival(const Rival *rival, float cost);

typedef struct Rivals
{
	const Run *run;
	const WindowMethods *methods;
	Rival *list; /* in the order of their queries */
	uint32_t count;
	uint32_t shortest;
	uint32_t longest;
} Rivals;

/* For the contest that the run's next query leads. */
extern Rivals rivals_create(const Run *run, const WindowMethods *methods);
extern void rivals_release(const Rivals *rivals);

/* Lists those that have windows, in a good order for sweeping. The list ends with NULL. */
extern Rival **rivals_in_turn(const Rivals *rivals);

/* Computes traces that are all of one rival. The cells' costs are not multiplied. */
extern const Cell *rivals_trace(const Rivals *rivals, const Limits *limits, const Trace *traces,
                                size_t count);

#endif
