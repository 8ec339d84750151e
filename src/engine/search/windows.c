/*
 * Finds the blocks in which a wanted window ends, and then selects the matches from those.
 *
 * The device drops every group of windows that is sure to cost more than the limit. The limit
 * falls as witnesses turn up, so the search takes a thin and even share of the stream first. The
 * rivals of a contest are swept in turn, and each starts with the limit that the others have left.
 */
#include "engine/search/windows.h"

#include <float.h>

#include "engine/search/match_limit.h"
#include "engine/search/policy.h"
#include "engine/search/seeds.h"
#include "engine/search/select.h"

/* For one rival. */
typedef struct WindowSearch
{
	Run *run;
	const WindowMethods *methods;
	const Rival *rival;
	const WindowScan *scan;
	Witnesses *witnesses;
	float *row_limits; /* NULL unless the limits are divided by row */
	double aligned_windows;
	ScoredBlocks blocks;
} WindowSearch;

static void
send_limits(WindowSearch *search)
{
	const Run *run = search->run;
	const Limits *limits = &search->witnesses->limits;
	float limit = limit_of_rival(search->rival, limits->highest);

	/* A lower limit would drop a window that is wanted, and an infinite one would keep gaps. */
	HOST_ASSERT(run->host,
	            limit <= FLT_MAX &&
	                (limit == FLT_MAX ||
	                 multiplied_cost(search->rival, limit * (float) search->scan->factor) >=
	                     limits->highest));
	for (uint32_t row = 0; search->row_limits != NULL && row < run->job->row_count; row++)
		search->row_limits[row] = limit_of_rival(search->rival, limits->of_rows[row]);
	run_check(run, search->methods->set_limits(run->device, limit, search->row_limits));
}

static void
sow(WindowSearch *search)
{
	if (search->scan->groups.core_blocks == 0 || !witnesses_can_tell(search->witnesses))
		return;
	sow_witnesses(search->witnesses, search->rival);
	send_limits(search);
}

static WindowFinds
sweep(WindowSearch *search, WindowPass pass)
{
	const Run *run = search->run;
	bool can_tell = witnesses_can_tell(search->witnesses);
	WindowFinds finds = {0};

	if (pass_tiles(search->scan, &pass) == 0)
		return finds;
	run_check(run, search->methods->sweep(run->device, run->host, &pass, &finds));
	search->aligned_windows += (double) finds.aligned_groups * search->scan->groups.size;
	if (finds.count == 0)
		return finds;
	for (const ScoredBlock *found = finds.blocks; found < finds.blocks + finds.count; found++)
	{
		ScoredBlock block = {found->block, multiplied_cost(search->rival, found->cost)};

		scored_blocks_add(&search->blocks, run->host, block);
		if (can_tell)
			witnesses_add_block(search->witnesses, block, search->scan->length);
	}
	witnesses_hear(search->witnesses);
	send_limits(search);
	return finds;
}

static bool
aligning_groups_pays(WindowFinds finds)
{
	return finds.aligned_groups < MOST_ALIGNED_SHARE * finds.sieved_groups + TELLING_GROUPS;
}

/* The course must start where the phase with these finds has ended. */
static bool
another_phase_pays(const Run *run, Course course, WindowFinds finds, bool is_falling)
{
	double groups_left =
		(double) finds.sieved_groups * (PHASE_PERIOD - course.first_place) / course.places;

	return groups_left > (double) run->parallel_traces *
	                         (is_falling ? FALLING_PHASE_GROUPS : STEADY_PHASE_GROUPS);
}

/* Returns false, and stops, once the limit is 0. */
static bool
sweep_in_phases(WindowSearch *search)
{
	static const uint32_t phase_ends[] = {WINDOW_PHASE_ENDS};
	const Limits *limits = &search->witnesses->limits;
	WindowPass pass = {
		0, search->scan->comb_length, {PHASE_PERIOD}, search->scan->groups.core_blocks > 0};
	bool is_sown = limits->highest >= FLT_MAX;
	bool is_last = false;

	if (is_sown)
		sow(search);
	for (const uint32_t *end = phase_ends; pass.course.first_place < PHASE_PERIOD; end++)
	{
		float earlier_limit = limits->highest;
		WindowFinds finds;
		bool is_falling;

		if (earlier_limit == 0 && !search->scan->options.is_exhaustive)
			return false;
		pass.course.places = (is_last ? PHASE_PERIOD : *end) - pass.course.first_place;
		finds = sweep(search, pass);
		if (!is_sown && end == phase_ends &&
		    search->aligned_windows * PHASE_PERIOD > LOOSE_BOUND_SHARE * search->run->stream.length)
			sow(search);
		pass.course.first_place += pass.course.places;
		is_falling = limits->highest < earlier_limit * LEAST_PHASE_FALL;
		is_last = !another_phase_pays(search->run, pass.course, finds, is_falling);
		pass.aligns_groups &= is_falling || aligning_groups_pays(finds);
	}
	return true;
}

/* Of matches that cost nothing the first win, so most of the stream may then need no sweep. */
static void
sweep_in_order(WindowSearch *search)
{
	const Run *run = search->run;
	const WindowScan *scan = search->scan;
	uint32_t step = max_u32(scan->groups.size, ROW_ALIGNMENT);
	uint32_t slice = max_u32(LEAST_SLICE_BLOCKS, run->parallel_traces) * BLOCK_COLUMNS;
	uint32_t swept = 0;
	WindowPass pass = {0, 0, {1, 0, 1}, scan->groups.core_blocks > 0};

	for (uint32_t column = 0;
	     (column = skip_settled_columns(search->witnesses, column)) < run->stream.length;
	     column = pass.to * scan->factor)
	{
		WindowFinds finds;

		pass.from = column / scan->factor / step * step;
		pass.to =
			min_u32(pass.from + round_up(divide_up(max_u32(slice, swept), scan->factor), step),
		            scan->comb_length);
		finds = sweep(search, pass);
		swept += (pass.to - pass.from) * scan->factor;
		pass.aligns_groups &= aligning_groups_pays(finds);
	}
}

static void
score_rival(Run *run, Witnesses *witnesses, Rival *rival, float *row_limits)
{
	WindowSearch search = {run,       witnesses->rivals->methods, rival, &rival->scan, witnesses,
	                       row_limits};

	rival->scan.limit = limit_of_rival(rival, witnesses->limits.highest);
	run_check(run, search.methods->plan(run->device, &rival->scan));
	if (witnesses->heard > 0)
		send_limits(&search);
	if (!sweep_in_phases(&search))
		sweep_in_order(&search);
	run->found.windows += rival->windows;
	run->found.aligned_windows += fmin(search.aligned_windows, rival->windows);
	rival->scores = scores_of_blocks(&search.blocks, run->host, run->stream.length / BLOCK_COLUMNS);
}

static void
hold_contest(Run *run, const Rivals *rivals)
{
	Witnesses witnesses = witnesses_create(rivals);
	Rival **turns = rivals_in_turn(rivals);
	float *row_limits = witnesses.limits.of_rows != NULL
	                        ? host_allocate(run->host, run->job->row_count, sizeof(float))
	                        : NULL;
	Bids bids;

	for (Rival **turn = turns; *turn != NULL; turn++)
		score_rival(run, &witnesses, *turn, row_limits);
	bids = bids_create(rivals, &witnesses.limits);
	if (bids.scores.count > 0)
	{
		if (rivals->count == 1)
			check_match_limit(run, bids.scores, rivals->methods->trace);
		select_windows(run, &bids);
	}
	bids_release(&bids);
	host_release(run->host, row_limits);
	host_release(run->host, turns);
	witnesses_release(&witnesses);
}

uint32_t
search_windows(Run *run, const WindowMethods *methods)
{
	Rivals rivals = rivals_create(run, methods);

	if (rivals.longest > 0)
		hold_contest(run, &rivals);
	rivals_release(&rivals);
	return rivals.count;
}
