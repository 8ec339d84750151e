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

#include "engine/base/radix_sort.h"
#include "engine/search/policy.h"
#include "engine/search/select.h"
#include "engine/search/spans.h"

static const uint32_t phase_ends[] = {PHASE_ENDS};

typedef struct Pruning
{
	Run *run;
	const SubsequenceMethods *methods;
	PruningCosts costs;
	const JobQuery *query;
	Walk walk;
	uint32_t stretch_count; /* of the stream */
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
	while (strip_variance(end - (size_t) strips * STRIP_POINTS) < best * TELLING_SHARE)
		strips--;
	return (Walk){end - (size_t) strips * STRIP_POINTS, strips, run->stream.length};
}

/* Its walkers give up after that share of a dense search of so many strips. */
static void
set_course(Pruning *pruning, Course course, double most_share, uint32_t most_strips)
{
	Walk *walk = &pruning->walk;
	uint32_t strips = min_u32(divide_up(pruning->query->length, STRIP_POINTS), most_strips);

	/* They need at least the first strip, and the paths that run on from there. */
	walk->most_patches =
		(uint32_t) (fmax(most_share * strips, 2) * STRETCH_COLUMNS / PATCH_COLUMNS);
	walk->course = course;
	walk->first = walk->count = 0;
	walk->limit = pruning->limits.highest;
	walk->limits = limits_of_stretches(&pruning->limits);
}

/* Walks as much more of the course as the device takes at once. Returns false if none is left. */
static bool
walk_on(Pruning *pruning, Trails *trails)
{
	Walk *walk = &pruning->walk;
	uint32_t length = course_length(walk->course, pruning->stretch_count);

	walk->first += walk->count;
	walk->count = min_u32(length - walk->first, MAX_WALK_STRETCHES);
	if (walk->count == 0)
		return false;
	run_check(pruning->run, pruning->methods->walk(pruning->run->device, walk, trails));
	pruning->patches += trails->patches;
	return true;
}

/* The share of a stretch that scoring these blocks would sweep. */
static double
swept_share(const Pruning *pruning, uint64_t blocks)
{
	for (uint32_t lead = 0; lead < pruning->spans.lead_blocks; lead++)
		blocks |= blocks << 1;
	return (double) __builtin_popcountll(blocks) * BLOCK_COLUMNS / STRETCH_COLUMNS;
}

/* The outlook is the share of the work that should remain once the limit has fallen. */
static bool
trial_pays(Pruning *pruning, double outlook)
{
	const PruningCosts *costs = &pruning->costs;
	uint32_t period =
		max_u32(min_u32(pruning->stretch_count / LEAST_TRIAL_STRETCHES, TRIAL_PERIOD), 1);
	Trails trails;
	double work; /* in stretches of a dense search */

	set_course(pruning, (Course){period, period / 3, 1}, TRIAL_PATCHES, MOST_TRIAL_STRIPS);
	if (!walk_on(pruning, &trails))
		return false;
	work = outlook * costs->walked_cell * trails.patches * STRIP_POINTS * PATCH_COLUMNS /
	       STRETCH_COLUMNS / pruning->query->length;
	for (const Trail *trail = trails.list; trail < trails.list + trails.count; trail++)
		work += trail->is_unfinished ? 1 : outlook * swept_share(pruning, trail->end_blocks);
	return work <= (double) costs->most_work * pruning->walk.count;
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
		share =
			fmax(share, 2.0 * pruning->spans.lead_blocks * BLOCK_COLUMNS * ROW_SAMPLE_SPANS *
		                    run->job->options.per_row * run->job->row_count / run->stream.length);
	if (!can_guess(limits) || (share > MOST_SAMPLE_SHARE && isfinite(pruning->costs.most_work)))
		return false;
	limits_tighten(limits, spans_sample(&pruning->spans, share));

	/* The walks will come upon the same places again. */
	limits->count = 0;
	return limits->of_rows != NULL || limits->highest < limits->bound * TELLING_FALL;
}

/* Returns the number of blocks that unfinished trails called for. */
static uint32_t
choose_ends(Pruning *pruning, Trails trails)
{
	const Run *run = pruning->run;
	uint32_t unfinished = 0;
	uint32_t chosen_until = 0;
	uint32_t blocks = 0;

	for (uint32_t at = 0; at < trails.count; at++)
		if (trails.list[at].is_unfinished)
			trails.list[unfinished++] = trails.list[at];
		else
			spans_choose(&pruning->spans, trails.list[at].from / BLOCK_COLUMNS,
			             trails.list[at].end_blocks);

	/* An unfinished trail's paths end with its last row. In order, no block is chosen twice. */
	radix_sort_records(run->host, trails.list, unfinished, sizeof(Trail), offsetof(Trail, from));
	for (const Trail *trail = trails.list; trail < trails.list + unfinished; trail++)
	{
		uint32_t last_row = row_at(run, trail->from + STRETCH_COLUMNS);
		uint32_t end = divide_up(run->stream.row_starts[last_row + 1], BLOCK_COLUMNS);
		uint32_t first = max_u32(trail->from / BLOCK_COLUMNS, chosen_until);

		spans_choose_all(&pruning->spans, first, end);
		blocks += end - first;
		chosen_until = end;
	}
	return blocks;
}

/* A phase before the last. Returns the number of its trails that are unfinished. */
static uint32_t
lower_limit(Pruning *pruning, Course course, double share)
{
	uint32_t unfinished = 0;
	Trails trails;

	set_course(pruning, course, MOST_PATCHES, MAX_WALK_STRIPS);
	while (walk_on(pruning, &trails))
		for (const Trail *trail = trails.list; trail < trails.list + trails.count; trail++)
		{
			spans_choose(&pruning->spans, trail->from / BLOCK_COLUMNS, trail->end_blocks);
			unfinished += trail->is_unfinished;
		}
	spans_score(&pruning->spans);
	spans_sight(&pruning->spans);
	limits_tighten(&pruning->limits, share);
	return unfinished;
}

/* Whether a whole stream with so many unfinished trails would be quicker to search densely. */
static bool
are_too_many(const Pruning *pruning, double unfinished)
{
	return unfinished > MOST_UNFINISHED * pruning->costs.most_work * pruning->stretch_count;
}

/*
 * An unfinished trail costs the rest of its row. So the last phase walks again, with its lower
 * limit, from the first phase that had one. Returns false if a dense search would be quicker.
 */
static bool
score_in_phases(Pruning *pruning)
{
	uint32_t walked = 0;
	uint32_t complete = 0;
	double blocks = 0;
	Trails trails;

	for (const uint32_t *end = phase_ends; *end < PHASE_PERIOD; end++)
	{
		double share = (double) *end / PHASE_PERIOD;
		float earlier_limit = pruning->limits.highest;
		uint32_t unfinished;

		if (!can_guess(&pruning->limits) ||
		    share * pruning->run->stream.length < pruning->costs.phase_columns)
			continue;
		unfinished = lower_limit(pruning, (Course){PHASE_PERIOD, walked, *end - walked}, share);
		if (unfinished == 0 && complete == walked)
			complete = *end;

		/* The first phase may have had a high limit, and so many trails are finished under the
		 * next. */
		if (are_too_many(pruning, unfinished / share) &&
		    (walked > 0 || pruning->limits.highest > earlier_limit * TELLING_FALL ||
		     !trial_pays(pruning, 1)))
			return false;
		walked = *end;
	}

	set_course(pruning, (Course){PHASE_PERIOD, complete, PHASE_PERIOD - complete}, MOST_PATCHES,
	           MAX_WALK_STRIPS);
	while (walk_on(pruning, &trails))
		blocks += choose_ends(pruning, trails);
	if (blocks * BLOCK_COLUMNS > (double) pruning->costs.most_work * pruning->run->stream.length)
		return false;
	spans_score(&pruning->spans);
	return true;
}

static double
computed_cells(const Pruning *pruning, double walked_cell)
{
	return pruning->spans.swept_blocks * BLOCK_COLUMNS * pruning->query->length +
	       walked_cell * pruning->patches * STRIP_POINTS * PATCH_COLUMNS;
}

static double
skipped_cells(const Pruning *pruning)
{
	const Job *job = pruning->run->job;
	double columns = 0;

	for (uint32_t row = 0; row < job->row_count; row++)
		columns += job->rows[row].length;
	return fmax(columns * pruning->query->length - computed_cells(pruning, 1), 0);
}

static bool
find_matches(Pruning *pruning)
{
	Run *run = pruning->run;
	Limits *limits = &pruning->limits;
	uint32_t earlier_matches = run->found.match_count;
	Scores scores;

	if (!(limits->bound < FLT_MAX && trial_pays(pruning, 1)) &&
	    !(guess_limit(pruning) && trial_pays(pruning, GUESS_OUTLOOK)))
		return false;
	if (!score_in_phases(pruning))
		return false;
	scores = spans_scores(&pruning->spans);
	return select_sparse_matches(run, &scores, limits->highest, pruning->methods->trace) &&
	       limits_confirm(run, limits, earlier_matches);
}

bool
search_pruned(Run *run, const SubsequenceMethods *methods, PruningCosts *costs)
{
	const JobQuery *query = &run->job->queries[run->first_query];
	uint32_t query_count = run->query_count;
	double allowance = (double) costs->allowed_waste * run->stream.length * query->length;
	Pruning pruning = {run, methods, *costs, query};
	bool succeeded;

	if (run->job->options.is_exhaustive || run->stream.length < costs->least_columns ||
	    query->length < STRIP_POINTS || query->length > MAX_PRUNED_POINTS ||
	    2 * STRIP_POINTS * costs->walked_cell > costs->most_work * (float) query->length)
		return false;
	costs->credit += allowance;
	if (costs->credit < 0)
		return false;
	run->query_count = 1;
	run_check(run, methods->plan_sparse(run->device, query, run->tilings));
	HOST_ASSERT(run->host, run->tilings->segment_columns == BLOCK_COLUMNS);

	pruning.walk = plan_walk(run, query);
	pruning.stretch_count = divide_up(run->stream.length, STRETCH_COLUMNS);
	pruning.limits = limits_create(run, 0);
	limits_divide_by_row(&pruning.limits);
	pruning.spans = spans_create(run, methods, &pruning.limits, query->length);
	succeeded = find_matches(&pruning);

	if (succeeded)
	{
		run->found.skipped_cells += skipped_cells(&pruning);
		costs->credit += skipped_cells(&pruning);
	}
	else
		run->query_count = query_count;

	/* A failure with no bound says little about the searches that will have one. */
	if (!succeeded && query->bound < FLT_MAX)
		costs->credit -= fmin(computed_cells(&pruning, costs->walked_cell), MOST_DEBT * allowance);
	spans_release(&pruning.spans);
	limits_release(&pruning.limits);
	return succeeded;
}
