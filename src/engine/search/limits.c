#include "engine/search/limits.h"

#include <math.h>
#include <string.h>

#include "engine/base/radix_sort.h"
#include "engine/search/cutoff.h"
#include "engine/search/walk.h"

Limits
limits_create(const Run *run, uint32_t query)
{
	float bound = run->job->queries[run->first_query + query].bound;

	return (Limits){run, bound, bound};
}

void
limits_divide_by_row(Limits *limits)
{
	const Job *job = limits->run->job;

	if (job->options.per_row == UNBOUNDED || most_matches_in_rows(job) > job->options.k)
		return;
	limits->of_rows = host_allocate(limits->run->host, job->row_count, sizeof(float));
	for (uint32_t row = 0; row < job->row_count; row++)
		limits->of_rows[row] = limits->bound;
}

void
limits_release(Limits *limits)
{
	host_release(limits->run->host, limits->of_rows);
	host_release(limits->run->host, limits->of_stretches);
	host_release(limits->run->host, limits->sightings);
}

float
limit_between(const Limits *limits, uint32_t from, uint32_t to)
{
	const Run *run = limits->run;
	float limit = 0;

	if (limits->of_rows == NULL)
		return limits->highest;
	for (uint32_t row = row_at(run, from);
	     row < run->job->row_count && run->stream.row_starts[row] < to; row++)
		limit = fmaxf(limit, limits->of_rows[row]);
	return limit;
}

static bool
are_all_highest(const Limits *limits)
{
	for (uint32_t row = 0; limits->of_rows != NULL && row < limits->run->job->row_count; row++)
		if (limits->of_rows[row] != limits->highest)
			return false;
	return true;
}

const float *
limits_of_stretches(Limits *limits)
{
	const Run *run = limits->run;
	const uint32_t *starts = run->stream.row_starts;
	uint32_t filled = 0;

	if (are_all_highest(limits))
		return NULL;
	if (limits->of_stretches == NULL)
		limits->of_stretches =
			host_allocate(run->host, divide_up(run->stream.length, STRETCH_COLUMNS), sizeof(float));
	for (uint32_t row = 0; row < run->job->row_count; row++)
	{
		float *first = &limits->of_stretches[starts[row] / STRETCH_COLUMNS];

		/* A row may start in the stretch where the one before it ends. */
		if (starts[row] / STRETCH_COLUMNS < filled)
			*first = fmaxf(*first, limits->of_rows[row]);
		for (; filled < divide_up(starts[row + 1], STRETCH_COLUMNS); filled++)
			limits->of_stretches[filled] = limits->of_rows[row];
	}
	return limits->of_stretches;
}

void
limits_note(Limits *limits, Sighting sighting)
{
	if (!(sighting.cost <= limits->highest))
		return;
	limits->sightings = host_reserve(limits->run->host, limits->sightings, &limits->capacity,
	                                 limits->count + 1, sizeof(Sighting));
	limits->sightings[limits->count++] = sighting;
}

void
limits_note_blocks(Limits *limits, uint32_t first_block, uint32_t count, const float *minima)
{
	limits_note(limits,
	            (Sighting){least_cost(minima, count), (first_block + count / 2) * BLOCK_COLUMNS});
}

/*
 * The place of the sighting that is very likely no better than the last of the wanted matches. The
 * number of those that lie in a share of the stream is about Poisson.
 */
static double
safe_place(const Limits *limits, uint32_t wanted, double share)
{
	double expected = wanted * fmin(share, 1);

	if (limits->are_certain)
		return wanted;
	return fmin(floor(expected + 3 * sqrt(expected) + 2), ceil(wanted + (wanted - 1) / 8.0));
}

static void
tighten_each_row(Limits *limits, double share)
{
	const Run *run = limits->run;
	double place = safe_place(limits, run->job->options.per_row, share);
	uint32_t *tallies = create_row_counts(run);

	for (const Sighting *next = limits->sightings; next < limits->sightings + limits->count; next++)
	{
		uint32_t row = row_at(run, next->column);

		if (++tallies[row] == place)
			limits->of_rows[row] = fminf(limits->of_rows[row], next->cost);
	}
	host_release(run->host, tallies);
	limits->highest = limit_between(limits, 0, run->stream.length);
}

static void
tighten_all_rows(Limits *limits, double share)
{
	const Run *run = limits->run;
	const Options *options = &run->job->options;
	uint32_t *tallies = options->per_row != UNBOUNDED ? create_row_counts(run) : NULL;
	double row_stretches = (double) run->stream.length / run->job->row_count / STRETCH_COLUMNS;

	/* With per_row, what counts is the share of the rows that were looked into. */
	double place =
		safe_place(limits, options->k, share * (tallies != NULL ? fmax(row_stretches, 1) : 1));

	for (size_t at = 0, counted = 0; at < limits->count; at++)
	{
		const Sighting *next = &limits->sightings[at];

		if (tallies != NULL && ++tallies[row_at(run, next->column)] > options->per_row)
			continue;
		if ((double) ++counted == place)
			limits->highest = fminf(limits->highest, next->cost);
	}
	host_release(run->host, tallies);
}

void
limits_tighten(Limits *limits, double share)
{
	if (limits->count == 0)
		return;
	radix_sort_records(limits->run->host, limits->sightings, limits->count, sizeof(Sighting),
	                   offsetof(Sighting, cost));
	if (limits->of_rows != NULL)
		tighten_each_row(limits, share);
	else if (limits->run->job->options.k != UNBOUNDED)
		tighten_all_rows(limits, share);
}

static bool
rows_have_matches(const Limits *limits, uint32_t first_match)
{
	const Run *run = limits->run;
	uint32_t *tallies = create_row_counts(run);
	bool held = true;

	for (uint32_t at = first_match; at < run->found.match_count; at++)
	{
		const Match *match = &run->found.matches[at];

		tallies[match->row] += match->cost <= limits->of_rows[match->row];
	}
	for (uint32_t row = 0; row < run->job->row_count; row++)
		held &= limits->of_rows[row] == limits->bound || tallies[row] == run->job->options.per_row;
	host_release(run->host, tallies);
	return held;
}

static bool
queries_have_matches(const Run *run, const Limits *limits, uint32_t first_match)
{
	uint32_t *tallies = host_allocate(run->host, run->query_count, sizeof(uint32_t));
	bool held = true;

	memset(tallies, 0, run->query_count * sizeof(uint32_t));
	for (uint32_t at = first_match; at < run->found.match_count; at++)
		tallies[run->found.matches[at].query - run->first_query]++;
	for (uint32_t query = 0; query < run->query_count; query++)
		held &=
			limits[query].highest == limits[query].bound || tallies[query] >= run->job->options.k;
	host_release(run->host, tallies);
	return held;
}

bool
limits_confirm(Run *run, const Limits *limits, uint32_t first_match)
{
	if (run->found.needs_ranks ||
	    (limits->of_rows != NULL ? rows_have_matches(limits, first_match)
	                             : queries_have_matches(run, limits, first_match)))
		return true;
	run->found.match_count = first_match;
	return false;
}
