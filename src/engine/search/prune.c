/*
 * A pruned search has four steps.
 *
 * 1. A trial walks a few stretches, to see whether pruning pays. If the bound is too high for that,
 *    a dense sample gives a lower limit (limits.h), and the trial is repeated.
 * 2. Walks (walk.h) cover the stream in phases, and find the blocks where a match may end.
 * 3. After each phase the dense kernel scores those blocks (spans.h), which lowers the limit.
 * 4. Matches are selected from the scores as in a dense search, with exact traces.
 *
 * Walks and spans only give lower bounds. So every cost and position comes from a trace, and has
 * the bits that a dense search would give it.
 */
#include "engine/search/prune.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/search/select.h"
#include "engine/search/spans.h"

/* A longer query would need checkpoints between the passes of a GPU. */
#define MAX_PRUNED_POINTS 4096

#define SAMPLE_SHARE (1.0 / 128)

/* Where each row has its own limit, the spans that the sample takes from it for each match. */
#define ROW_SAMPLE_SPANS 4
#define MOST_SAMPLE_SHARE (1.0 / 16)

/* A sample's limit is high. The final one leaves about this share of the work that it would. */
#define GUESS_OUTLOOK 0.6

#define TRIAL_PERIOD 128
#define LEAST_TRIAL_STRETCHES 8

/* The shares of a stretch's patches after which a walker gives up: in a trial, and afterwards. */
#define TRIAL_PATCHES 0.4
#define MOST_PATCHES 1.5

/* Each phase takes the stretches of every period up to this place. */
#define PHASE_PERIOD 32
static const uint32_t phase_ends[] = {1, 6, PHASE_PERIOD};

#define STRETCH_PATCHES (STRETCH_COLUMNS / PATCH_COLUMNS)
#define STRETCH_BLOCKS (STRETCH_COLUMNS / BLOCK_COLUMNS)

typedef struct Pruning
{
	Run *run;
	const SubsequenceMethods *methods;
	PruningCosts costs;
	const JobQuery *query;
	Walk walk;
	uint32_t stretch_count; /* of the stream */
	Stretch *stretches;
	Limits limits;
	Spans spans;
	double patches;
} Pruning;

static double
strip_variance(const float *points)
{
	double sum = 0;
	double squares = 0;

	for (int at = 0; at < STRIP_POINTS; at++)
		sum += points[at];
	for (int at = 0; at < STRIP_POINTS; at++)
		squares += (points[at] - sum / STRIP_POINTS) * (points[at] - sum / STRIP_POINTS);
	return squares / STRIP_POINTS;
}

/*
 * Few places resemble a strip that moves a lot. But the points before it are lost to the walk, so
 * it starts at the first strip that is nearly as good as the best.
 */
static Walk
plan_walk(const Run *run, const JobQuery *query)
{
	const float *end = run->job->points + query->offset + query->length;
	uint32_t most = min_u32(query->length / STRIP_POINTS, MAX_WALK_STRIPS);
	uint32_t strips = most;
	double best = 0;

	for (size_t back = 1; back <= most; back++)
		best = fmax(best, strip_variance(end - back * STRIP_POINTS));
	while (strip_variance(end - (size_t) strips * STRIP_POINTS) < best * atof(getenv("TELL") ? getenv("TELL") : "0.25"))
		strips--;
	if (getenv("STRIPS")) strips = atoi(getenv("STRIPS"));
	return (Walk){end - (size_t) strips * STRIP_POINTS, strips, run->stream.length};
}

static Stretch
stretch_at(const Pruning *pruning, uint32_t number)
{
	uint32_t from = number * STRETCH_COLUMNS;

	return (Stretch){from, limit_between(&pruning->limits, from, from + STRETCH_COLUMNS)};
}

/* Walks as many of the stretches as the device takes at once, and lowers *count to that. */
static const Trail *
walk_some(Pruning *pruning, double most_share, const Stretch *stretches, uint32_t *count)
{
	Run *run = pruning->run;
	uint32_t strips = divide_up(pruning->query->length, STRIP_POINTS);
	const Trail *trails;

	/* It must cover the first strip, and the paths that run on from there. */
	pruning->walk.most_patches = (uint32_t) (fmax(most_share * strips, 2) * STRETCH_PATCHES);
	run_check(run, pruning->methods->walk(run->device, &pruning->walk, stretches, count, &trails));
	for (uint32_t at = 0; at < *count; at++)
		pruning->patches += trails[at].patches;
	return trails;
}

/* About the work that a trail took and leads to, as a share of its stretch's dense cells. */
static double
work_of(const Pruning *pruning, Trail trail)
{
	double walked = (double) trail.patches * STRIP_POINTS / STRETCH_PATCHES / pruning->query->length;
	uint64_t swept = trail.end_blocks;

	for (uint32_t lead = 0; lead < pruning->spans.lead_blocks; lead++)
		swept |= swept << 1;
	return walked * pruning->costs.walked_cell + (double) __builtin_popcountll(swept) / STRETCH_BLOCKS;
}

/* The outlook is the share of the work that should remain once the limit has fallen. */
static bool
trial_pays(Pruning *pruning, double outlook)
{
	uint32_t period =
		max_u32(min_u32(pruning->stretch_count / LEAST_TRIAL_STRETCHES, TRIAL_PERIOD), 1);
	uint32_t count = 0;
	const Trail *trails;
	double work = 0;

	for (uint32_t number = period / 3; number < pruning->stretch_count; number += period)
		pruning->stretches[count++] = stretch_at(pruning, number);
	trails = walk_some(pruning, TRIAL_PATCHES, pruning->stretches, &count);
	for (uint32_t at = 0; at < count; at++)
		work += trails[at].is_unfinished ? pruning->costs.walked_cell : outlook * work_of(pruning, trails[at]);
	if (getenv("SHOW")) printf("  trial %.3f limit %g\n", work / count, pruning->limits.highest);
	return work <= pruning->costs.most_work * count;
}

static bool
can_guess(const Limits *limits)
{
	return limits->of_rows != NULL || limits->run->job->options.k != UNBOUNDED;
}

/* Returns whether the limit fell by enough to be worth a trial. */
static bool
guess_limit(Pruning *pruning)
{
	const Run *run = pruning->run;
	Limits *limits = &pruning->limits;
	double share = SAMPLE_SHARE;

	if (limits->of_rows != NULL)
		share = fmax(share, 2.0 * pruning->spans.lead_blocks * BLOCK_COLUMNS * ROW_SAMPLE_SPANS *
		                        run->job->options.per_row * run->job->row_count / run->stream.length);
	if (!can_guess(limits) || (share > MOST_SAMPLE_SHARE && isfinite(pruning->costs.most_work)))
		return false;
	limits_tighten(limits, spans_sample(&pruning->spans, share));

	/* The walks will come upon the same places again. */
	limits->count = 0;
	return limits->of_rows != NULL || limits->highest < limits->bound * 0.7;
}

static void
choose_ends(Pruning *pruning, Stretch stretch, Trail trail, uint32_t *chosen_until)
{
	const Run *run = pruning->run;
	uint32_t block = stretch.from / BLOCK_COLUMNS;

	if (trail.is_unfinished)
	{
		uint32_t last_row = row_at(run, stretch.from + STRETCH_COLUMNS);
		uint32_t end = divide_up(run->stream.row_starts[last_row + 1], BLOCK_COLUMNS);

		spans_choose_all(&pruning->spans, max_u32(block, *chosen_until), end);
		*chosen_until = end;
	}
	else if (trail.end_blocks != 0)
		spans_choose(&pruning->spans, block, trail.end_blocks);
}

static void
walk_phase(Pruning *pruning, uint32_t first_place, uint32_t end_place)
{
	Stretch *next = pruning->stretches;
	Stretch *end = next;
	uint32_t chosen_until = 0;

	for (uint32_t period = 0; period < pruning->stretch_count; period += PHASE_PERIOD)
		for (uint32_t number = period + first_place;
		     number < min_u32(period + end_place, pruning->stretch_count); number++)
			*end++ = stretch_at(pruning, number);
	while (next < end)
	{
		uint32_t count = end - next;
		const Trail *trails = walk_some(pruning, MOST_PATCHES, next, &count);

		for (uint32_t at = 0; at < count; at++)
			choose_ends(pruning, *next++, trails[at], &chosen_until);
	}
}

static double
computed_cells(const Pruning *pruning, double walked_cell)
{
	return pruning->patches * STRIP_POINTS * PATCH_COLUMNS * walked_cell +
	       pruning->spans.swept_blocks * BLOCK_COLUMNS * pruning->query->length;
}

static bool
find_matches(Pruning *pruning)
{
	Run *run = pruning->run;
	Limits *limits = &pruning->limits;
	const Match *matches;
	uint32_t earlier_matches = run->found.match_count;
	Scores scores;

	if (!(limits->bound < FLT_MAX && trial_pays(pruning, 1)) &&
	    !(guess_limit(pruning) && trial_pays(pruning, GUESS_OUTLOOK)))
		return false;
	for (size_t phase = 0; phase < sizeof(phase_ends) / sizeof(*phase_ends); phase++)
	{
		walk_phase(pruning, phase > 0 ? phase_ends[phase - 1] : 0, phase_ends[phase]);
		spans_score(&pruning->spans);
		if (phase_ends[phase] < PHASE_PERIOD && can_guess(limits))
		{
			spans_sight(&pruning->spans);
			limits_tighten(limits, (double) phase_ends[phase] / PHASE_PERIOD);
		}
		if (getenv("SHOW")) printf("  phase walked %.3f swept %.3f limit %g\n", pruning->patches * 512 / run->stream.length / pruning->query->length, pruning->spans.swept_blocks * 128 / run->stream.length, limits->highest);
	}

	scores = spans_scores(&pruning->spans);
	if (select_sparse_matches(run, &scores, limits->highest, pruning->methods->trace))
	{
		matches = run->found.match_count > 0 ? run->found.matches + earlier_matches : NULL;
		if (run->found.needs_ranks ||
		    limits_held(limits, matches, run->found.match_count - earlier_matches))
			return true;
	}
	if (getenv("SHOW")) printf("  FAILED\n");
	run->found.match_count = earlier_matches;
	return false;
}

bool
search_pruned(Run *run, const SubsequenceMethods *methods, PruningCosts costs)
{
	const JobQuery *query = &run->job->queries[run->first_query];
	uint32_t query_count = run->query_count;
	Pruning pruning = {run, methods, costs, query};
	bool succeeded;

	if (run->stream.length < costs.least_columns || query->length < STRIP_POINTS ||
	    query->length > MAX_PRUNED_POINTS ||
	    2 * STRIP_POINTS * costs.walked_cell > costs.most_work * (float) query->length)
		return false;
	run->query_count = 1;
	run_check(run, methods->plan_sparse(run->device, query, run->tilings));
	HOST_ASSERT(run->host, run->tilings->segment_columns == BLOCK_COLUMNS);

	pruning.walk = plan_walk(run, query);
	pruning.stretch_count = divide_up(run->stream.length, STRETCH_COLUMNS);
	pruning.stretches = host_allocate(run->host, pruning.stretch_count, sizeof(Stretch));
	pruning.limits = limits_create(run, query->bound);
	pruning.spans = spans_create(run, methods, &pruning.limits, query->length);
	succeeded = find_matches(&pruning);

	if (succeeded)
		run->found.skipped_cells +=
			fmax((double) run->stream.length * query->length - computed_cells(&pruning, 1), 0);
	else
		run->query_count = query_count;
	spans_release(&pruning.spans);
	limits_release(&pruning.limits);
	host_release(run->host, pruning.stretches);
	return succeeded;
}
