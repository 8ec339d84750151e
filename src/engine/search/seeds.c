#include "engine/search/seeds.h"

#include "engine/base/radix_sort.h"
#include "engine/search/policy.h"

static WindowPass
scouting_pass(const Limits *limits, const WindowScan *scan)
{
	WindowPass pass = {0, scan->comb_length, {1, 0, 1}};
	uint64_t wanted =
		(uint64_t) SCOUTED_TILES * scan->groups.size + (uint64_t) SEEDS_PER_MATCH * scan->options.k;

	if (limits->of_rows == NULL)
		pass.course.period =
			max_u32(1, min_u32(pass_tiles(scan, &pass) / wanted, MOST_SCOUTING_PERIOD));
	return pass;
}

/* Names the middle window of each scouted group by its end. The caller releases the list. */
static Sighting *
scout(const Witnesses *witnesses, const WindowMethods *methods, const WindowScan *scan,
      size_t *count)
{
	const Run *run = witnesses->limits.run;
	WindowPass pass = scouting_pass(&witnesses->limits, scan);
	size_t found_count = (size_t) pass_tiles(scan, &pass) * (scan->groups.in_tile / SEED_GROUPS);
	Sighting *seeds = host_allocate(run->host, found_count, sizeof(Sighting));
	const Sighting *found;

	run_check(run, methods->scout(run->device, &pass, &found));
	*count = 0;
	for (size_t at = 0; at < found_count; at++)
		if (found[at].cost < INFINITY)
		{
			uint32_t start = column_of_place(scan, found[at].column + scan->groups.size / 2);

			seeds[(*count)++] =
				(Sighting){found[at].cost, min_u32(start + scan->length, run->stream.length) - 1};
		}
	*count = thin_sightings(witnesses, seeds, *count);
	radix_sort_records(run->host, seeds, *count, sizeof(Sighting), offsetof(Sighting, cost));
	return seeds;
}

/* Lists a trace for each of the first seeds that may be of use, and returns their number. */
static size_t
choose_seeds(const Run *run, const Sighting *seeds, size_t count, Trace *traces)
{
	const Options *options = &run->job->options;
	uint64_t most =
		(uint64_t) SEEDS_PER_MATCH * options->k + max_u32(LEAST_SEEDS, run->parallel_traces / 4);
	uint32_t *tallies = options->per_row != UNBOUNDED ? create_row_counts(run) : NULL;
	size_t chosen = 0;

	for (size_t at = 0; at < count && chosen < most; at++)
	{
		uint32_t end = seeds[at].column;
		uint32_t row = row_at(run, end);

		if (tallies != NULL &&
		    tallies[row]++ >= (uint64_t) SEEDS_PER_MATCH * options->per_row +
		                          run->job->rows[row].length / ROW_SAMPLES_PER_SEED)
			continue;
		traces[chosen] = (Trace){0, end, end, end + 1, .cell = chosen};
		chosen++;
	}
	host_release(run->host, tallies);
	return chosen;
}

void
sow_witnesses(Witnesses *witnesses, const Rival *rival)
{
	const Run *run = witnesses->limits.run;
	const WindowMethods *methods = witnesses->rivals->methods;
	size_t count;
	Sighting *seeds = scout(witnesses, methods, &rival->scan, &count);
	Trace *traces = host_allocate(run->host, count + 1, sizeof(Trace));
	const Cell *cells;

	count = choose_seeds(run, seeds, count, traces);
	if (count > 0)
		run_check(run, methods->trace(run->device, traces, count, &cells));
	for (size_t at = 0; at < count; at++)
		witnesses_add(witnesses,
		              (Sighting){multiplied_cost(rival, cells[at].cost), traces[at].keep});
	witnesses_hear(witnesses);
	host_release(run->host, traces);
	host_release(run->host, seeds);
}
