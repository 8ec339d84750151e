#include "engine/search/group_terms.h"

#include <stdlib.h>

/* Above any difference of z-scores. */
#define NO_CAP 1e6F

/* A cap below this would give too little to be worth a term. */
#define LEAST_CAP 0.02F

typedef struct RankedTerm
{
	float promise;
	SieveTerm term;
} RankedTerm;

/* The terms of one side: `sign` is -1 for the mirrored ones, which see everything negated. */
typedef struct TermList
{
	const WindowScan *scan;
	float sign;
	const float *points;
	const float *floors; /* L, or U for the mirrored terms */
	float weight;
	RankedTerm *terms;
	uint32_t count;
	uint32_t packed;
} TermList;

static void
add_term(TermList *list, SieveTerm term, float usual_score)
{
	float shortfall = fminf(term.threshold - usual_score, term.cap);

	term.threshold *= list->scan->groups.shrink;
	term.cap *= list->scan->groups.shrink;
	term.weight *= list->weight;
	list->terms[list->count++] = (RankedTerm){shortfall * fabsf(shortfall) * term.weight, term};
}

static double
sum_of(const float *values, uint32_t count)
{
	double sum = 0;

	for (uint32_t at = 0; at < count; at++)
		sum += values[at];
	return sum;
}

static void
add_block_terms(TermList *list)
{
	const GroupPlan *plan = &list->scan->groups;

	for (uint32_t block = 1; block <= plan->core_blocks; block++)
	{
		const float *floors = list->floors + (size_t) block * plan->size;
		double sum = sum_of(floors, plan->size);
		double least = list->sign * sum;

		/* In each later window of the group, the block lies one point earlier. */
		for (uint32_t later = 1; later < plan->size; later++, floors--)
		{
			sum += (double) floors[-1] - floors[plan->size - 1];
			least = fmin(least, list->sign * sum);
		}
		add_term(list,
		         (SieveTerm){SUMMARY_MEANS + block, (float) (least / plan->size), NO_CAP,
		                     (float) plan->size},
		         -0.5F);
	}
}

static void
add_run_terms(TermList *list)
{
	const WindowScan *scan = list->scan;
	const GroupPlan *plan = &scan->groups;
	uint32_t length = run_length(plan);
	uint32_t array = list->sign > 0 ? SUMMARY_REACHED_HIGHS : SUMMARY_REACHED_LOWS;

	for (uint32_t run = 0; run + length <= scan->points; run += length)
	{
		uint32_t block = min_u32(first_reached_block(plan, scan->radius, run),
		                         plan->last_block + 1 - plan->reach);
		uint32_t end = min_u32(run + length + scan->radius, scan->points);
		float mean = (float) (list->sign * sum_of(list->points + run, length) / length);
		float paid = -NO_CAP;

		/* No block of the core has a window's first point. */
		for (uint32_t at = max_u32(run, scan->radius + 1) - scan->radius; at < end; at++)
			paid = list->sign * list->floors[at] > paid ? list->sign * list->floors[at] : paid;
		if (mean - paid > LEAST_CAP)
			add_term(list, (SieveTerm){array + block, mean, mean - paid, (float) length}, -0.2F);
	}
}

static int
compare_terms(const void *first, const void *second)
{
	float a = ((const RankedTerm *) first)->promise;
	float b = ((const RankedTerm *) second)->promise;

	return (a < b) - (a > b);
}

static void
list_terms(TermList *list)
{
	add_run_terms(list);
	add_block_terms(list);
	qsort(list->terms, list->count, sizeof(RankedTerm), compare_terms);
}

static float
next_promise(const TermList *list)
{
	return list->packed < list->count
	           ? list->terms[min_u32(list->packed + 1, list->count - 1)].promise
	           : -INFINITY;
}

/* A pack that has too few terms is filled up with ones of no weight. */
static TermPack
next_pack(TermList *sides)
{
	TermList *list = &sides[next_promise(&sides[1]) > next_promise(&sides[0])];
	TermPack pack = {.sign = list->sign};

	for (int at = 0; at < PACK_TERMS && list->packed < list->count; at++)
		pack.terms[at] = list->terms[list->packed++].term;
	return pack;
}

/* The alignment with zeros is the diagonal, since any path has a cell for each point. */
static float
flat_cost(const WindowScan *scan)
{
	float cost = 0;

	for (uint32_t at = 0; at < scan->points; at++)
	{
		float sums[2] = {cost, 0}; /* the channels after the first are summed apart */

		for (uint32_t channel = 0; channel < scan->options.channels; channel++)
		{
			float point =
				query_table(scan, TABLE_POINTS, channel)[at] * channel_gains(scan)[channel];
			float *sum = &sums[channel > 0];

			*sum = scan->options.metric == METRIC_EUCLIDEAN ? fmaf(point, point, *sum)
			                                                : *sum + fabsf(point);
		}
		cost = sums[0] + sums[1];
	}
	return cost * (float) scan->factor;
}

void
group_plan_terms(WindowScan *scan, Host *host)
{
	GroupPlan *plan = &scan->groups;
	uint32_t most_terms = plan->core_blocks + scan->points / run_length(plan);
	RankedTerm *terms = host_allocate(host, most_terms, 2 * sizeof(RankedTerm));
	size_t most_packs = 2 * (size_t) divide_up(most_terms, PACK_TERMS);
	TermPack *packs = host_allocate(host, most_packs * scan->options.channels, sizeof(TermPack));

	for (uint32_t channel = 0; channel < scan->options.channels; channel++)
	{
		const float *points = query_table(scan, TABLE_POINTS, channel);
		float weight = relative_weights(scan)[channel];
		TermList sides[2] = {
			{scan, 1, points, query_table(scan, TABLE_LOWS, channel), weight, terms},
			{scan, -1, points, query_table(scan, TABLE_HIGHS, channel), weight,
		     terms + most_terms}};

		list_terms(&sides[0]);
		list_terms(&sides[1]);
		plan->pack_count = max_u32(plan->pack_count, divide_up(sides[0].count, PACK_TERMS) +
		                                                 divide_up(sides[1].count, PACK_TERMS));
		for (size_t at = 0; at < most_packs; at++)
			packs[at * scan->options.channels + channel] = next_pack(sides);
		host_check(host);
	}
	host_release(host, terms);
	plan->packs = packs;
	plan->flat_cost = scan->options.min_deviation > 0 ? INFINITY : flat_cost(scan);
	plan->quiet = scan->options.min_deviation * (float) (1 - 2 * score_error(plan, scan->points));
	plan->flat_step = max_u32(BLOCK_COLUMNS / scan->factor, 1);

	/* With no radius, each window's path is a diagonal of the group's band. */
	plan->penalty = scan->radius == 0 ? NO_CAP : scan->options.penalty * plan->cost_unit;
}
