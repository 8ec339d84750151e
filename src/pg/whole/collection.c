#include "postgres.h"

#include "utils/memutils.h"

#include "pg/whole/collection.h"

typedef struct Gathering
{
	Collection collection;
	KeyType key_type;
	const char *noun;
} Gathering;

typedef struct Trials
{
	const float *before;
	float *costs; /* for each candidate, of each member */
	size_t member_count;
} Trials;

/* The usual kind of context would round each series up to a power of two. */
Collection
collection_create(Options options)
{
	options.channels = 0;
	return (Collection){backend_host(GenerationContextCreate(CurrentMemoryContext, "gpusdtw series",
	                                                         ALLOCSET_DEFAULT_SIZES)),
	                    options};
}

static bool
add_usable(Collection *collection, const char *key, Piece *piece, const char *subject)
{
	Options *options = &collection->options;
	MemoryContext caller;
	Member member = {{0}};
	Series *given = &piece->series;
	float magnitude;
	Problem problem;
	bool is_usable;

	if (!piece_open(piece, &problem) ||
	    (options->channels > 0 &&
	     !check_channels(given, options->channels, "an earlier one", &problem)))
		report_problem(ERROR, subject, &problem);
	if (given->length > 0)
		options->channels = given->channels;

	caller = MemoryContextSwitchTo(collection->memory.context);
	is_usable = prepare_series(given, options, subject, &magnitude, &member.series);
	member.key = is_usable && key != NULL ? pstrdup(key) : NULL;
	if (is_usable && given->rounding.is_coarse && options->normalization == NORMALIZATION_NONE)
		member.exact = exact_values(given, false);
	MemoryContextSwitchTo(caller);
	if (!is_usable)
		return false;
	if (magnitude > MAX_MAGNITUDE)
		report_problem(ERROR, subject, problem_of_magnitude(NULL));
	collection->statistics.losses.lossy += given->rounding.is_lossy;
	collection->magnitude = Max(collection->magnitude, magnitude);
	collection->has_underflow |=
		given->has_underflow && options->normalization == NORMALIZATION_NONE;
	collection->members =
		host_reserve(&collection->memory.host, collection->members, &collection->capacity,
	                 collection->count + 1, sizeof(Member));
	collection->members[collection->count++] = member;
	return true;
}

void
collection_add(Collection *collection, const char *key, Piece *piece, const char *subject)
{
	if (piece_is_null(piece) || !add_usable(collection, key, piece, subject))
		ereport(WARNING, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("%s is left out: it is NULL or empty, or has a gap", subject),
		        piece_is_null(piece) ? 0 : errhint(GAP_HINT));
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
	return memcmp(a->series.values, b->series.values, a->series.size * sizeof(float));
}

void
collection_finish(Collection *collection, const char *subject)
{
	Problem problem;

	if (!check_magnitude(collection->magnitude, collection->has_underflow, &problem))
		report_problem(ERROR, subject, &problem);
	qsort_interruptible(collection->members, collection->count, sizeof(Member), compare_members,
	                    NULL);
	collection->series = allocate_array(collection->count, sizeof(Series));
	for (size_t at = 0; at < collection->count; at++)
		collection->series[at] = collection->members[at].series;
}

static void
add_visited(void *argument, Piece *piece)
{
	Gathering *gathering = argument;

	collection_add(&gathering->collection, key_to_text(gathering->key_type, piece->key.value),
	               piece, key_describe(gathering->noun, gathering->key_type, piece->key.value));
}

Collection
collection_read(Source source, Options options, const char *noun)
{
	Gathering gathering = {collection_create(options), source.key_type, noun};

	source_read(&source, (Purpose){options.normalization, 1}, add_visited, &gathering);
	source_close(&source);
	collection_finish(&gathering.collection, psprintf("each %s", noun));
	return gathering.collection;
}

float *
unreached_costs(const Collection *collection)
{
	float *costs = allocate_array(collection->count, sizeof(float));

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
	Trials trials = {costs, allocate_array(candidate_count * count, sizeof(float)), count};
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
