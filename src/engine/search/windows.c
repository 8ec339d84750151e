/*
 * Scores the stream for 'window' search, a slice at a time.
 *
 * The device drops every window that a lower bound shows to cost more than the k-th match can.
 * What that is becomes clearer with each slice, so the slices start small and grow.
 */
#include "engine/search/windows.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "engine/search/band.h"
#include "engine/search/cutoff.h"
#include "engine/search/select.h"

#define MIN_SLICE_BLOCKS 16
#define MAX_SLICE_BLOCKS (UINT32_C(1) << 17)

/* Were no window dropped, a slice would take a GPU some tens of milliseconds. */
#define MAX_SLICE_CELLS 2e10

/* Far more than a rough z-score can be off by, in the mean. */
#define ZSCORE_ERROR 4e-6

/*
 * Windows that are two lengths apart cannot both overlap one match. So if there are k of them, the
 * k-th match costs no more than the dearest. The blocks are taken in groups of that size, and the
 * cheapest window of every other group is such a witness.
 */
typedef struct Witnesses
{
	Cutoff cutoff;

	/* Where per_row might leave out all but one of a row's, they count as one. */
	float pending_cost;
	uint32_t pending_row;
} Witnesses;

/*
 * Nothing costs less than 0, and a later tie cannot win. So once a row is known to hold all the
 * matches that it can give, at no cost, its later windows need no score.
 */
typedef struct PerfectMatches
{
	uint32_t row;
	uint32_t count;       /* of windows in that row that cost 0 and do not overlap */
	uint32_t next_block;  /* the first whose windows cannot overlap those */
	uint32_t losing_rank; /* k such matches come before any in a row of this rank or more */
} PerfectMatches;

static void
build_fences(const Run *run, const WindowScan *scan, const float *points, Fence *fences)
{
	uint32_t length = scan->length;
	float *extremes = host_allocate(run->host, length, 2 * sizeof(float));
	uint32_t *queue = host_allocate(run->host, length, sizeof(uint32_t));
	Envelope envelope = {extremes, extremes + length, length};

	envelope_fill(envelope, points, length, band_between(length, length, scan->radius), queue);
	envelope.lows[length - 1] = envelope.highs[length - 1] = points[length - 1];
	for (uint32_t at = 0; at < length; at++)
	{
		float middle = (envelope.lows[at] + envelope.highs[at]) / 2;
		float reach = fmaxf(envelope.highs[at] - middle, middle - envelope.lows[at]);

		fences[at] = (Fence){at, middle, nextafterf(reach, INFINITY)};
	}
	host_release(run->host, extremes);
	host_release(run->host, queue);
	host_check(run->host);
}

/* Most z-scores are near zero, so a fence that is far from it tells most. */
static int
compare_fences(const void *first, const void *second)
{
	const Fence *a = first;
	const Fence *b = second;
	float a_distance = fabsf(a->middle) - a->reach;
	float b_distance = fabsf(b->middle) - b->reach;

	return (a_distance < b_distance) - (a_distance > b_distance);
}

static void
order_fences(const Fence *fences, uint32_t count, Fence *ordered)
{
	memcpy(ordered, fences, count * sizeof(Fence));
	if (count <= 2)
		return;
	ordered[1] = fences[count - 1];
	ordered[count - 1] = fences[1];
	qsort(ordered + 2, count - 2, sizeof(Fence), compare_fences);
}

static float
limit_for(const WindowScan *scan, float bound)
{
	double terms = (double) scan->length * scan->options.channels;
	double growth = rounding_growth(terms);
	double limit = scan->options.metric == METRIC_EUCLIDEAN
	                   ? pow(sqrt(bound * growth) + ZSCORE_ERROR * sqrt(terms), 2)
	                   : bound * growth + ZSCORE_ERROR * terms;

	return (float) fmin(limit * growth, FLT_MAX);
}

static void
count_witness(const Run *run, Witnesses *witnesses, float cost)
{
	if (cost < witnesses->cutoff.value)
		cutoff_add(&witnesses->cutoff, run->host, cost);
}

static void
hear_group(const Run *run, Witnesses *witnesses, const float *minima, uint32_t from, uint32_t to)
{
	float cost = least_cost(minima + from, to - from);
	uint32_t first_row;
	uint32_t last_row;

	if (!(cost < witnesses->cutoff.value))
		return;
	if (run->job->options.per_row >= run->job->options.k)
	{
		count_witness(run, witnesses, cost);
		return;
	}
	first_row = row_at(run, from * BLOCK_COLUMNS);
	last_row = row_at(run, to * BLOCK_COLUMNS - 1);
	if (first_row != witnesses->pending_row)
	{
		count_witness(run, witnesses, witnesses->pending_cost);
		witnesses->pending_cost = cost;
		witnesses->pending_row = last_row;
	}
	else if (last_row == first_row)
		witnesses->pending_cost = fminf(witnesses->pending_cost, cost);
}

/* A block that two rows share is not counted, because its least cost may be of either. */
static void
count_perfect_matches(const Run *run, PerfectMatches *perfect, const float *minima, uint32_t from,
                      uint32_t to)
{
	const Job *job = run->job;
	uint32_t spacing = divide_up(job->queries[run->first_query].length, BLOCK_COLUMNS) + 1;

	for (uint32_t block = from; block < to; block++)
	{
		uint32_t row;

		if (minima[block] > 0 || block < perfect->next_block)
			continue;
		row = row_at(run, block * BLOCK_COLUMNS);
		if (row != row_at(run, (block + 1) * BLOCK_COLUMNS - 1))
			continue;
		perfect->count = row == perfect->row ? perfect->count + 1 : 1;
		perfect->row = row;
		perfect->next_block = block + spacing;
		if (perfect->count >= job->options.k && job->options.per_row >= job->options.k)
			perfect->losing_rank = min_u32(perfect->losing_rank, job->rows[row].rank + 1);
	}
}

static bool
row_is_settled(const Run *run, const PerfectMatches *perfect, uint32_t row)
{
	const Job *job = run->job;

	return (job->ranked && job->rows[row].rank >= perfect->losing_rank) ||
	       (row == perfect->row && perfect->count >= min_u32(job->options.k, job->options.per_row));
}

/* Returns the first block from this one on that needs a score, and rules out those before it. */
static uint32_t
skip_settled_rows(const Run *run, const PerfectMatches *perfect, float *minima, uint32_t block)
{
	uint32_t row = row_at(run, block * BLOCK_COLUMNS);
	uint32_t end;

	while (row < run->job->row_count && row_is_settled(run, perfect, row))
		row++;
	end = (row < run->job->row_count ? run->stream.row_starts[row] : run->stream.length) /
	      BLOCK_COLUMNS;
	for (; block < end; block++)
		minima[block] = INFINITY;
	return block;
}

static void
sweep_slices(const Run *run, const WindowMethods *methods, WindowScan *scan, const JobQuery *query,
             float *minima)
{
	float bound = query->bound;
	uint32_t blocks = run->stream.length / BLOCK_COLUMNS;
	uint32_t group = max_u32(divide_up(2 * scan->length, BLOCK_COLUMNS), 1);
	uint32_t least = max_u32(MIN_SLICE_BLOCKS, run->parallel_traces);
	double block_cells =
		(double) BLOCK_COLUMNS * scan->options.channels * scan->length * (2 * scan->radius + 1);
	uint32_t most =
		max_u32(MIN_SLICE_BLOCKS, (uint32_t) fmin(MAX_SLICE_CELLS / block_cells, MAX_SLICE_BLOCKS));
	Witnesses sides[2] = {{{bound, scan->options.k}, INFINITY, NO_ROW}};
	PerfectMatches perfect = {.row = NO_ROW,
	                          .losing_rank = bound == 0 ? query->losing_rank : UNBOUNDED};
	uint32_t heard = 0;

	sides[1] = sides[0];
	for (uint32_t from = skip_settled_rows(run, &perfect, minima, 0), to; from < blocks;
	     from = skip_settled_rows(run, &perfect, minima, to))
	{
		float cutoff = fminf(sides[0].cutoff.value, sides[1].cutoff.value);

		to = min_u32(blocks, from + min_u32(max_u32(from, least), most));
		scan->limit = limit_for(scan, cutoff);

		/* A lower limit would drop a window that is wanted, and an infinite one would keep gaps. */
		HOST_ASSERT(run->host, scan->limit >= cutoff && scan->limit <= FLT_MAX);
		run_check(run, methods->sweep(run->device, scan->limit, from, to, minima + from));
		for (uint32_t block = from; block < to; block++)
			if (minima[block] == AS_BLOCK_BEFORE)
				minima[block] = minima[block - 1];
		for (; scan->options.k != UNBOUNDED && heard + group <= to; heard += group)
			hear_group(run, &sides[heard / group % 2], minima, heard, heard + group);
		count_perfect_matches(run, &perfect, minima, from, to);
	}
	host_release(run->host, sides[0].cutoff.costs);
	host_release(run->host, sides[1].cutoff.costs);
}

WindowScan
window_scan_create(const Run *run)
{
	const Job *job = run->job;
	const JobQuery *query = &job->queries[run->first_query];
	size_t point_count = (size_t) query->length * job->options.channels;
	Fence *fences = host_allocate(run->host, 2 * point_count, sizeof(Fence));
	WindowScan scan = {job->options,
	                   query->length,
	                   query_radius(&job->options, query->length),
	                   job->points + query->offset,
	                   fences,
	                   fences + point_count};

	for (size_t first = 0; first < point_count; first += query->length)
	{
		build_fences(run, &scan, scan.points + first, fences + first);
		order_fences(fences + first, query->length, fences + point_count + first);
	}
	scan.limit = limit_for(&scan, query->bound);
	return scan;
}

void
search_windows(Run *run, const WindowMethods *methods)
{
	const JobQuery *query = &run->job->queries[run->first_query];
	WindowScan scan;
	float *minima;

	if (query->length > run->stream.length)
		return;
	scan = window_scan_create(run);
	minima = host_allocate(run->host, run->stream.length / BLOCK_COLUMNS, sizeof(float));
	run_check(run, methods->plan(run->device, &scan));
	sweep_slices(run, methods, &scan, query, minima);
	select_matches(run, minima, NULL, methods->trace);
	host_release(run->host, minima);
	host_release(run->host, (void *) scan.fences);
}
