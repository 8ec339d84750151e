/*
 * Finds the blocks in which a wanted window ends, and then selects the matches from those.
 *
 * The device drops every group of windows that is sure to cost more than the limit. The limit
 * falls as witnesses turn up, so the search takes a thin and even share of the stream first.
 */
#include "engine/search/windows.h"

#include <float.h>

#include "engine/search/policy.h"
#include "engine/search/seeds.h"
#include "engine/search/select.h"
#include "engine/search/window_plan.h"

typedef struct WindowSearch
{
	Run *run;
	const WindowMethods *methods;
	WindowScan scan;
	Witnesses witnesses;
	float *row_limits;
	double aligned_windows;

	ScoredBlock *blocks;
	size_t block_count;
	size_t block_capacity;
} WindowSearch;

static void
send_limits(WindowSearch *search)
{
	const Run *run = search->run;
	const Limits *limits = &search->witnesses.limits;
	float limit = limit_for_cost(&search->scan, limits->highest);

	/* A lower limit would drop a window that is wanted, and an infinite one would keep gaps. */
	HOST_ASSERT(run->host,
	            (double) limit * search->scan.factor >= limits->highest && limit <= FLT_MAX);
	if (limits->of_rows != NULL && search->row_limits == NULL)
		search->row_limits = host_allocate(run->host, run->job->row_count, sizeof(float));
	for (uint32_t row = 0; limits->of_rows != NULL && row < run->job->row_count; row++)
		search->row_limits[row] = limit_for_cost(&search->scan, limits->of_rows[row]);
	run_check(run, search->methods->set_limits(run->device, limit, search->row_limits));
}

static void
sow(WindowSearch *search)
{
	if (search->scan.groups.core_blocks == 0 || !witnesses_can_tell(&search->witnesses))
		return;
	sow_witnesses(&search->witnesses, search->methods, &search->scan);
	send_limits(search);
}

static WindowFinds
sweep(WindowSearch *search, WindowPass pass)
{
	const Run *run = search->run;
	bool can_tell = witnesses_can_tell(&search->witnesses);
	WindowFinds finds = {0};

	if (pass_tiles(&search->scan, &pass) == 0)
		return finds;
	run_check(run, search->methods->sweep(run->device, run->host, &pass, &finds));
	search->aligned_windows += (double) finds.aligned_groups * search->scan.groups.size;
	if (finds.count == 0)
		return finds;
	search->blocks = host_reserve(run->host, search->blocks, &search->block_capacity,
	                              search->block_count + finds.count, sizeof(ScoredBlock));
	for (const ScoredBlock *block = finds.blocks; block < finds.blocks + finds.count; block++)
	{
		search->blocks[search->block_count++] = *block;
		if (can_tell)
			witnesses_add_block(&search->witnesses, *block);
	}
	witnesses_hear(&search->witnesses);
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
	const Limits *limits = &search->witnesses.limits;
	WindowPass pass = {
		0, search->scan.comb_length, {PHASE_PERIOD}, search->scan.groups.core_blocks > 0};
	bool is_sown = limits->bound >= FLT_MAX;
	bool is_last = false;

	if (is_sown)
		sow(search);
	for (const uint32_t *end = phase_ends; pass.course.first_place < PHASE_PERIOD; end++)
	{
		float earlier_limit = limits->highest;
		WindowFinds finds;
		bool is_falling;

		if (earlier_limit == 0 && !search->scan.options.is_exhaustive)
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
	const WindowScan *scan = &search->scan;
	uint32_t step = max_u32(scan->groups.size, ROW_ALIGNMENT);
	uint32_t slice = max_u32(LEAST_SLICE_BLOCKS, run->parallel_traces) * BLOCK_COLUMNS;
	uint32_t swept = 0;
	WindowPass pass = {0, 0, {1, 0, 1}, scan->groups.core_blocks > 0};

	for (uint32_t column = 0;
	     (column = skip_settled_columns(&search->witnesses, column)) < run->stream.length;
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

static double
count_windows(const Job *job, uint32_t length)
{
	double count = 0;

	for (const Row *row = job->rows; row < job->rows + job->row_count; row++)
		count += row->length + 1 - min_u32(row->length + 1, length);
	return count;
}

void
search_windows(Run *run, const WindowMethods *methods)
{
	double windows = count_windows(run->job, run->job->queries[run->first_query].length);
	WindowSearch search = {run, methods};
	Scores scores;

	if (windows == 0)
		return;
	search.scan = window_scan_create(run);
	search.witnesses = witnesses_create(run);
	run_check(run, methods->plan(run->device, &search.scan));
	if (!sweep_in_phases(&search))
		sweep_in_order(&search);
	run->found.windows += windows;
	run->found.aligned_windows += fmin(search.aligned_windows, windows);

	if (search.block_count > 0)
	{
		scores = scores_gather(run->host, search.blocks, search.block_count,
		                       run->stream.length / BLOCK_COLUMNS);
		select_matches(run, scores, &search.witnesses.limits, methods->trace);
		scores_release(&scores, run->host);
	}
	host_release(run->host, search.blocks);
	host_release(run->host, search.row_limits);
	witnesses_release(&search.witnesses);
	window_scan_release(&search.scan, run->host);
}
