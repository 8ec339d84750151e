#include "postgres.h"

#include "pg/collection.h"
#include "pg/keys.h"

typedef struct Trials
{
	const float *before;
	float *costs; /* for each candidate, of each member */
	size_t member_count;
} Trials;

Collection
collection_create(Options options)
{
	return (Collection){backend_host(CurrentMemoryContext), options};
}

bool
collection_add(Collection *collection, const char *key, Datum array, const char *subject)
{
	MemoryContext caller;
	Member member = {{0}};
	Series given;
	Problem problem;
	bool is_usable;

	if (!series_open(array, &given, &problem) ||
	    (collection->count > 0 &&
	     !check_channels(&given, collection->options.channels, "an earlier one", &problem)))
		report_problem(ERROR, subject, &problem);

	caller = MemoryContextSwitchTo(collection->memory.context);
	is_usable =
		prepare_series(&given, &collection->options, subject, &collection->extent, &member.series);
	if (is_usable)
	{
		member.key = key != NULL ? pstrdup(key) : NULL;
		collection->options.channels = given.channels;
		collection->members =
			host_reserve(&collection->memory.host, collection->members, &collection->capacity,
		                 collection->count + 1, sizeof(Member));
		collection->members[collection->count++] = member;
	}
	MemoryContextSwitchTo(caller);
	return is_usable;
}

static int
compare_members(const void *first, const void *second, void *unused)
{
	const Member *a = first;
	const Member *b = second;
	int key_order = key_compare(a->key, b->key);

	if (key_order != 0)
		return key_order;
	if (a->series.length != b->series.length)
		return a->series.length < b->series.length ? -1 : 1;
	return memcmp(prepared_values(&a->series), prepared_values(&b->series),
	              a->series.size * sizeof(float));
}

void
collection_finish(Collection *collection)
{
	check_extent(collection->extent, "the set of series");
	qsort_interruptible(collection->members, collection->count, sizeof(Member), compare_members,
	                    NULL);
	collection->series = palloc_extended(collection->count * sizeof(Series), MCXT_ALLOC_HUGE);
	for (size_t at = 0; at < collection->count; at++)
		collection->series[at] = collection->members[at].series;
}

float *
unreached_costs(const Collection *collection)
{
	float *costs = palloc_extended(collection->count * sizeof(float), MCXT_ALLOC_HUGE);

	for (size_t at = 0; at < collection->count; at++)
		costs[at] = INFINITY;
	return costs;
}

static void
note_trial(void *argument, uint32 candidate, int64 member, float cost)
{
	const Trials *trials = argument;

	trials->costs[candidate * trials->member_count + member] = Min(cost, trials->before[member]);
}

const Series *
choose_centre(Collection *collection, const Series *candidates, uint32 candidate_count,
              float *costs)
{
	size_t count = collection->count;
	Trials trials = {
		costs, palloc_extended(candidate_count * count * sizeof(float), MCXT_ALLOC_HUGE), count};
	double least_total = INFINITY;
	size_t best = 0;

	visit_costs(collection->options, candidates, candidate_count, collection->series, count,
	            note_trial, &trials, &collection->statistics);
	for (size_t candidate = 0; candidate < candidate_count; candidate++)
	{
		double total = total_cost(trials.costs + candidate * count, count);

		if (total < least_total)
		{
			least_total = total;
			best = candidate;
		}
	}
	memcpy(costs, trials.costs + best * count, count * sizeof(float));
	pfree(trials.costs);
	return &candidates[best];
}

double
total_cost(const float *costs, size_t count)
{
	double total = 0;

	for (size_t at = 0; at < count; at++)
		total += costs[at];
	return total;
}

Series
copy_prepared(const Series *prepared)
{
	Series copy = prepared_allocate(prepared, prepared->length);

	memcpy(prepared_values(&copy), prepared_values(prepared), prepared->size * sizeof(float));
	return copy;
}
