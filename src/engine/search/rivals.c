#include "engine/search/rivals.h"

#include <stdlib.h>

#include "engine/search/window_plan.h"

/* A product that rounds to the cost was below the next float. */
float
limit_of_rival(const Rival *rival, float cost)
{
	double multiplier = rival->query->multiplier;

	if (multiplier != 1 && cost > 0)
		cost = (float) fmin(nextafterf(cost, INFINITY) / multiplier, FLT_MAX);
	return limit_for_cost(&rival->scan, cost);
}

static double
count_windows(const Job *job, uint32_t length)
{
	double count = 0;

	for (const Row *row = job->rows; row < job->rows + job->row_count; row++)
		count += row->length + 1 - min_u32(row->length + 1, length);
	return count;
}

Rivals
rivals_create(const Run *run, const WindowMethods *methods)
{
	const Job *job = run->job;
	const JobQuery *first = &job->queries[run->first_query];
	Rivals rivals = {run, methods, .shortest = first->length};

	rivals.count = contest_size(first, job->query_count - run->first_query);
	rivals.list = host_allocate(run->host, rivals.count, sizeof(Rival));
	for (uint32_t at = 0; at < rivals.count; at++)
	{
		Rival *rival = &rivals.list[at];

		*rival = (Rival){first + at, count_windows(job, first[at].length)};
		host_check(run->host);
		if (rival->windows == 0)
			continue;
		rival->scan = window_scan_create(run, rival->query);
		rivals.shortest = min_u32(rivals.shortest, first[at].length);
		rivals.longest = max_u32(rivals.longest, first[at].length);
	}
	return rivals;
}

void
rivals_release(const Rivals *rivals)
{
	for (const Rival *rival = rivals->list; rival < rivals->list + rivals->count; rival++)
	{
		window_scan_release(&rival->scan, rivals->run->host);
		scores_release(&rival->scores, rivals->run->host);
	}
	host_release(rivals->run->host, rivals->list);
}

/* How far a length is from that of the query as it was given. */
static double
stretch_of(const Rival *rival)
{
	double ratio = (double) rival->query->length / rival->query->given_length;

	return fmax(ratio, 1 / ratio);
}

/* Whether the query as it was given has the same factor. */
static bool
has_given_factor(const Rival *rival)
{
	return rival->scan.factor == query_factor(&rival->scan.options, rival->query->given_length);
}

/*
 * The least stretched lengths are the likeliest to lower the limit for the others. But those of one
 * factor stay together, so that the device lays out their combs once.
 */
static int
compare_turns(const void *first, const void *second)
{
	const Rival *a = *(Rival *const *) first;
	const Rival *b = *(Rival *const *) second;

	if (has_given_factor(a) != has_given_factor(b))
		return has_given_factor(a) ? -1 : 1;
	if (a->scan.factor != b->scan.factor)
		return a->scan.factor < b->scan.factor ? -1 : 1;
	if (stretch_of(a) != stretch_of(b))
		return stretch_of(a) < stretch_of(b) ? -1 : 1;
	return (a > b) - (a < b);
}

Rival **
rivals_in_turn(const Rivals *rivals)
{
	Rival **turns = host_allocate(rivals->run->host, rivals->count + 1, sizeof(Rival *));
	size_t count = 0;

	for (Rival *rival = rivals->list; rival < rivals->list + rivals->count; rival++)
		if (rival->windows > 0)
			turns[count++] = rival;
	qsort(turns, count, sizeof(Rival *), compare_turns);
	turns[count] = NULL;
	return turns;
}

/* A trace uses no bound on groups, so this plan has none, and the device lays out no combs. */
static void
plan_traces(const Rivals *rivals, const Limits *limits, const Trace *traces, size_t count)
{
	const Rival *rival = &rivals->list[traces->query];
	WindowScan scan = rival->scan;
	float limit = 0;

	for (const Trace *trace = traces; trace < traces + count; trace++)
		limit = fmaxf(limit, limit_between(limits, trace->keep, trace->to));
	scan.limit = limit_of_rival(rival, limit);
	scan.groups.core_blocks = 0;
	run_check(rivals->run, rivals->methods->plan(rivals->run->device, &scan));
}

/* A query with no rival is still planned from its sweep. */
const Cell *
rivals_trace(const Rivals *rivals, const Limits *limits, const Trace *traces, size_t count)
{
	const Cell *cells;

	if (rivals->count > 1)
		plan_traces(rivals, limits, traces, count);
	run_check(rivals->run, rivals->methods->trace(rivals->run->device, traces, count, &cells));
	return cells;
}
