/*
 * A task takes one query through a part of the rows, in order of length. A row that its lower bound
 * does not rule out waits for a lane in a bundle. Long rows, and the last few, go one by one.
 */
#include "cpu/search/cpu_whole.h"

#include <float.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "cpu/search/pair.h"
#include "engine/search/cutoff.h"

/* Of all channels: a bundle's scratch space has a vector for each. */
#define MAX_BUNDLED_SAMPLES 65536

/* The costs that one call gives, for each thread. */
#define COSTS_PER_THREAD (UINT32_C(1) << 18)

/* Each part has to find its own k-th cost, so small ones prune badly. */
#define PARTS_PER_THREAD 4
#define MIN_PART_COLUMNS 8192

/* More than underflow can take from a cost. */
#define UNDERFLOW_ERROR 1e-35

typedef struct Work
{
	const CpuWhole *whole;
	const JobQuery *queries;
	uint32_t query_count;
	uint32_t parts;
	atomic_size_t next;
	float *costs;
	float *scratch;
	size_t scratch_size; /* for each thread */
} Work;

/* One query's way through one part. */
typedef struct Round
{
	const CpuWhole *whole;
	float *costs;
	Cutoff cutoff;
	double growth;
	Envelope envelope;
	uint32_t *queue;
	Bundle bundle;
	uint32_t waiting[MAX_LANES];
	uint32_t waiting_count;
	float *reversed;
	float *pair_scratch;
	Pair pair;
} Round;

static int
compare_order(const void *a, const void *b)
{
	return (*(const uint64_t *) a > *(const uint64_t *) b) -
	       (*(const uint64_t *) a < *(const uint64_t *) b);
}

static uint32_t
length_at(const CpuWhole *whole, uint32_t place)
{
	return (uint32_t) (whole->order[place] >> 32);
}

void
cpu_whole_load(CpuWhole *whole, const Job *job, const Stream *layout, const float *stream)
{
	uint64_t *order =
		buffer_reserve(whole->host, &whole->order_buffer, job->row_count, sizeof(uint64_t));
	bool is_sorted = true;

	whole->bundled_rows = 0;
	for (uint32_t row = 0; row < job->row_count; row++)
	{
		order[row] = (uint64_t) job->rows[row].length << 32 | row;
		is_sorted &= row == 0 || order[row - 1] < order[row];
		whole->bundled_rows += job->rows[row].length * job->options.channels <= MAX_BUNDLED_SAMPLES;
	}
	if (!is_sorted)
		qsort(order, job->row_count, sizeof(uint64_t), compare_order);
	whole->job = job;
	whole->row_starts = layout->row_starts;
	whole->stream = (Side){stream, layout->length, plane_size(layout->length)};
	whole->order = order;
}

/* Returns the next `count` floats of a scratch space; or, if that is NULL, only counts them. */
static float *
carve(float *scratch, size_t *used, size_t count)
{
	size_t first = *used;

	*used += (count + MAX_LANES - 1) / MAX_LANES * MAX_LANES;
	return scratch != NULL ? scratch + first : NULL;
}

static uint32_t
rows_to_bundle(const CpuWhole *whole, uint32_t point_count)
{
	return point_count <= MAX_BUNDLED_SAMPLES ? whole->bundled_rows : 0;
}

/* Gives the round its memory, and returns how many floats that is. */
static size_t
lay_out(Round *round, uint32_t point_count, float *scratch)
{
	const CpuWhole *whole = round->whole;
	const Job *job = whole->job;
	size_t channels = job->options.channels;
	uint32_t bundled = rows_to_bundle(whole, point_count);
	uint32_t longest = bundled > 0 ? length_at(whole, bundled - 1) : 0;
	size_t used = 0;

	round->cutoff.capacity = job->options.k < job->row_count ? job->options.k : 0;
	round->cutoff.costs = carve(scratch, &used, round->cutoff.capacity);
	round->reversed = carve(scratch, &used, point_count * channels + MAX_LANES);
	round->pair_scratch =
		carve(scratch, &used,
	          pair_scratch_size(min_u32(point_count, length_at(whole, job->row_count - 1))));
	if (bundled == 0)
		return used;
	round->envelope.count = round_up(longest, STEP_COLUMNS);
	round->envelope.lows = carve(scratch, &used, round->envelope.count * channels);
	round->envelope.highs = carve(scratch, &used, round->envelope.count * channels);
	round->queue = (uint32_t *) carve(scratch, &used, point_count);
	round->bundle.scratch =
		carve(scratch, &used, bundle_size(channels, point_count, longest) * whole->kernels->lanes);
	return used;
}

static void
fill_envelope(const Round *round, uint32_t shortest, uint32_t longest)
{
	const Bundle *bundle = &round->bundle;
	Band band = band_of_any(bundle->point_count, shortest, longest, bundle->options.radius);

	for (size_t channel = 0; channel < bundle->options.channels; channel++)
	{
		size_t first = channel * round->envelope.count;

		envelope_fill((Envelope){round->envelope.lows + first, round->envelope.highs + first,
		                         round_up(longest, STEP_COLUMNS)},
		              bundle->points + channel * bundle->point_count, bundle->point_count, band,
		              round->queue);
	}
}

/* A lower bound is summed in another order than the cost, so the limit has room for rounding. */
static void
set_limit(Round *round)
{
	double limit = (round->cutoff.value + UNDERFLOW_ERROR) * round->growth;

	round->bundle.limit = limit < FLT_MAX ? (float) limit : FLT_MAX;
}

static void
note_cost(Round *round, uint32_t row, float cost)
{
	if (!(cost <= round->cutoff.value))
		return;
	round->costs[row] = cost;
	if (round->cutoff.capacity > 0)
	{
		cutoff_add(&round->cutoff, round->whole->host, cost);
		set_limit(round);
	}
}

static Side
side_of(const CpuWhole *whole, uint32_t row)
{
	return (Side){whole->stream.values + whole->row_starts[row], whole->job->rows[row].length,
	              whole->stream.stride};
}

static void
align_alone(Round *round, uint32_t row)
{
	const Bundle *bundle = &round->bundle;

	if (round->pair.reversed.values == NULL)
		round->pair.reversed = reverse_query(bundle->points, bundle->point_count,
		                                     bundle->options.channels, round->reversed);
	round->pair.series = side_of(round->whole, row);
	note_cost(round, row, pair_cost(&round->pair, round->cutoff.value, round->pair_scratch));
}

static void
align_waiting(Round *round)
{
	const CpuWhole *whole = round->whole;
	Bundle *bundle = &round->bundle;
	uint32_t lanes = whole->kernels->lanes;
	uint32_t count = round->waiting_count;
	uint32_t starts[MAX_LANES];
	float costs[MAX_LANES];

	round->waiting_count = 0;
	if (4 * count <= lanes)
	{
		for (uint32_t lane = 0; lane < count; lane++)
			align_alone(round, round->waiting[lane]);
		return;
	}
	for (uint32_t lane = 0; lane < lanes; lane++)
	{
		uint32_t row = round->waiting[min_u32(lane, count - 1)];

		starts[lane] = whole->row_starts[row];
		bundle->lengths[lane] = whole->job->rows[row].length;
	}
	bundle->shortest = bundle->lengths[0];
	bundle->longest = bundle->lengths[lanes - 1];
	whole->kernels->align_rows(bundle, whole->host, round->envelope, whole->stream, starts, costs);
	for (uint32_t lane = 0; lane < count; lane++)
		note_cost(round, round->waiting[lane], costs[lane]);
}

/* Takes places [from, to) of the order. Returns false if the job is cancelled. */
static bool
run_round(Round *round, uint32_t from, uint32_t to, double *unpolled_cells)
{
	const CpuWhole *whole = round->whole;
	const Bundle *bundle = &round->bundle;
	uint32_t bundled_end = min_u32(to, rows_to_bundle(whole, bundle->point_count));
	double terms = (double) bundle->point_count + length_at(whole, to - 1);

	round->growth = rounding_growth(2 * terms * bundle->options.channels);
	set_limit(round);
	if (from < bundled_end)
		fill_envelope(round, length_at(whole, from), length_at(whole, bundled_end - 1));
	for (uint32_t place = from; place < to; place++)
	{
		uint32_t row = (uint32_t) whole->order[place];

		round->costs[row] = INFINITY;
		if (place >= bundled_end)
			align_alone(round, row);
		else if (bundle->limit == FLT_MAX ||
		         whole->kernels->bound_row(bundle, round->envelope, side_of(whole, row)) <=
		             bundle->limit)
			round->waiting[round->waiting_count++] = row;
		if (round->waiting_count == whole->kernels->lanes || place + 1 == bundled_end)
			align_waiting(round);

		*unpolled_cells += (double) (bundle->point_count + STEP_COLUMNS) *
		                   (length_at(whole, place) + STEP_COLUMNS) * bundle->options.channels;
		if (*unpolled_cells < 4.0 * POLL_CELLS)
			continue;
		*unpolled_cells = 0;
		if (!whole->host->keep_going(whole->host))
			return false;
	}
	return true;
}

static void
run_rounds(void *argument, size_t thread)
{
	Work *work = argument;
	const CpuWhole *whole = work->whole;
	const Job *job = whole->job;
	double unpolled_cells = 0;

	for (size_t at = work->next++; at < (size_t) work->query_count * work->parts; at = work->next++)
	{
		const JobQuery *query = &work->queries[at / work->parts];
		size_t part = at % work->parts;
		Round round = {.whole = whole,
		               .costs = work->costs + at / work->parts * job->row_count,
		               .cutoff = {query->bound, job->options.k},
		               .bundle = {job->options, job->points + query->offset, query->length},
		               .pair = {whole->kernels, whole->host, job->options}};

		lay_out(&round, query->length, work->scratch + thread * work->scratch_size);
		if (!run_round(&round, job->row_count * part / work->parts,
		               job->row_count * (part + 1) / work->parts, &unpolled_cells))
			return;
	}
}

const float *
cpu_whole_align(CpuWhole *whole, const JobQuery *queries, uint32_t *count)
{
	Host *host = whole->host;
	uint32_t rows = whole->job->row_count;
	Work work = {whole, queries, min_u32(*count, divide_up(COSTS_PER_THREAD * host->threads, rows)),
	             1};
	size_t threads;

	*count = work.query_count;
	if (host->threads > 1)
		work.parts = min_u32(divide_up(PARTS_PER_THREAD * host->threads, *count),
		                     min_u32(rows, divide_up(whole->stream.length, MIN_PART_COLUMNS)));
	for (uint32_t at = 0; at < *count; at++)
	{
		size_t size = lay_out(&(Round){whole}, queries[at].length, NULL);

		work.scratch_size = size > work.scratch_size ? size : work.scratch_size;
	}
	threads = min_u32(host->threads, *count * work.parts);
	work.costs = buffer_reserve(host, &whole->cost_buffer, (size_t) *count * rows, sizeof(float));
	work.scratch =
		buffer_reserve(host, &whole->scratch_buffer, threads * work.scratch_size, sizeof(float));
	host_spread(host, run_rounds, &work, threads);
	return work.costs;
}
