#include "pruning_cases.h"

#include <math.h>

#include "cases.h"
#include "cpu/cpu_device.h"

/* Writes the query at about half, the same or twice its length, and returns the samples used. */
static uint32_t
plant(const float *query, uint32_t length, float *values, uint32_t room)
{
	uint32_t planted = min_u32((length + 1) / 2 << pick(3), room);
	float error = (float) pick(3) / 4; /* few values, so that copies tie */

	for (uint32_t at = 0; at < planted; at++)
		values[at] = query[(uint64_t) at * length / planted] + error;
	return planted;
}

/* Some copies of the query follow each other at once, and some have a gap. */
static void
add_row_with_copies(Signal kind, const float *query, uint32_t query_length, uint32_t length)
{
	float *values = add_row(kind, length);

	for (uint32_t at = pick(1500); at < length; at += pick(2) * pick(3000))
		at += plant(query, query_length, values + at, length - at);
	for (uint32_t gaps = pick(2) * pick(6); gaps > 0; gaps--)
		values[pick(length * job.options.channels)] = NAN;
}

/* Makes the bound the very cost of a match, so that others may tie with it. */
static void
check_at_own_bound(uint32_t number)
{
	if (job.options.normalization != NORMALIZATION_NONE || expected[0].cost > queries[0].bound)
		return;
	queries[0].bound = expected[0].cost;
	check_case(number, NO_ROW);
}

static void
test_random_copies(uint32_t cases)
{
	for (uint32_t number = 0; number < cases; number++)
	{
		Signal kind = number % 2 == 0 ? SIGNAL_BEATS : number / 2 % SIGNAL_KINDS;
		uint32_t length;
		uint32_t row_count;
		const float *query;

		begin_case(number + 9000000, 1);
		job.options.normalization = pick(2) * pick(3);
		job.options.warping = pick(2);
		job.options.channels = pick(6) == 0 ? 2 : 1;
		job.options.per_row = pick(3) == 0 ? 1 + pick(2) : UNBOUNDED;
		job.options.k = job.options.per_row != UNBOUNDED && pick(2) == 0 ? UNBOUNDED : 1 + pick(6);
		length = 16 + pick(pick(4) == 0 ? 150 : 50);
		query = add_query(kind == SIGNAL_BEATS || pick(2) == 0 ? SIGNAL_WALK : kind, length);
		if (pick(4) == 0)
			add_query(kind, 16 + pick(20));
		if (pick(3) == 0)
			queries[0].bound = (float) pick(4 * length);
		row_count = 1 + pick(pick(4) == 0 ? 40 : 3);
		for (uint32_t row = 0; row < row_count; row++)
			add_row_with_copies(kind, query, length, 1 + pick(20000 / row_count));
		if (check_case(number, NO_ROW))
			check_at_own_bound(number);
	}
}

/* The query rises and falls once. Its match has a top that outlasts a stretch, or a whole walk. */
static void
test_long_tops(void)
{
	static const uint32_t tops[] = {100, 1100, 3000, 7100, 9000, 20000};

	for (uint32_t number = 0; number < sizeof(tops) / sizeof(*tops); number++)
	{
		uint32_t length = 33 + 15 * number;
		uint32_t top = tops[number];
		float *query;
		float *series;

		begin_case(number, 2);
		job.options.normalization = NORMALIZATION_NONE;
		job.options.penalty = 0;
		query = add_query(SIGNAL_NOISE, length);
		series = add_row(SIGNAL_NOISE, top + 3000);
		add_row(SIGNAL_NOISE, 2000);
		queries[0].bound = 40;
		for (uint32_t at = 0; at < length; at++)
			query[at] = at < 2 || at == length - 1 ? -9 : 5;
		for (uint32_t at = 0; at < top; at++)
			series[1000 + at] = at == 0 || at == top - 1 ? -9 : 5;
		if (check_case(number, NO_ROW))
			record_check(&accuracy, expected[0].end - expected[0].start + 1 == top);
	}
}

/*
 * Both ends of the series nearly match, but the exact match between them displaces both. A limit
 * that was taken from the ends would lose the second answer.
 */
static void
test_displaced_matches(void)
{
	static const float shape[] = {0, 4, 0, 5, 0, 4, 0};

	for (uint32_t repeats = 1; repeats <= 1024; repeats *= 2)
	{
		float *query;
		float *series;

		begin_case(repeats, 2);
		job.options = (Options){.k = 2, .per_row = UNBOUNDED, .channels = 1, .width = 1};
		query = add_query(SIGNAL_NOISE, 18);
		series = add_row(SIGNAL_NOISE, 7 * repeats);
		for (uint32_t at = 0; at < 18; at++)
			query[at] = at / 6 == 1 ? 5 : 0;
		for (uint32_t at = 0; at < 7 * repeats; at++)
			series[at] = shape[at / repeats];
		check_case(repeats, NO_ROW);
	}
}

/* More strips than a walk has room for, and a query of several waves. */
static void
test_long_queries(void)
{
	static const uint32_t lengths[] = {1023, 1024, 1041, 2100, 4095, 4096};

	for (uint32_t number = 0; number < sizeof(lengths) / sizeof(*lengths); number++)
	{
		const float *query;

		begin_case(number, 1);
		job.options.normalization = NORMALIZATION_NONE;
		job.options.warping = number % 2;
		query = add_query(SIGNAL_BEATS, lengths[number]);
		plant(query, lengths[number], add_row(SIGNAL_BEATS, 4700) + 400, 4300);
		queries[0].bound = (float) lengths[number] * 100;
		check_case(number, NO_ROW);
	}
}

static void
end_pruned_group(const char *group)
{
	/* Otherwise every search fell back to the dense kernel, and the group showed nothing. */
	if (subjects->outcome.checks > 0)
		record_check(&accuracy, skipped_cells > 0);
	skipped_cells = 0;
	end_group(group);
}

/*
 * A flat stretch keeps paths alive for longer than a walker follows them, in every phase. The rest
 * of the row must then be scored, but only once.
 */
static void
test_flat_stretch(void)
{
	const uint32_t length = 200;
	const uint32_t flat_from = 32 * 1024;
	const uint32_t flat_to = 47 * 1024;
	float *query;
	float *series;

	begin_case(0, 2);
	job.options = (Options){.k = 2, .per_row = UNBOUNDED, .channels = 1, .width = 1};
	query = add_query(SIGNAL_NOISE, length);
	series = add_row(SIGNAL_NOISE, 48 * 1024);
	queries[0].bound = 40;
	for (uint32_t at = 0; at < length; at++)
		query[at] = at == length - 1 ? -90 : 50;
	for (uint32_t at = flat_from; at < flat_to; at++)
		series[at] = at == flat_to - 1 ? -90 : 50;
	if (check_case(0, NO_ROW))
		end_pruned_group("a pruned search of a flat stretch");
}

static TraceMethod uncounted_trace;
static size_t trace_count;

static bool
counted_trace(Device *device, const Trace *traces, size_t count, const Cell **cells)
{
	trace_count += count;
	return uncounted_trace(device, traces, count, cells);
}

static SearchDevice *
create_counting_device(PruningCosts costs)
{
	SearchDevice *device;

	heap.host.threads = 1;
	device = cpu_device_create(best_kernels(), &heap.host);
	device->pruning = costs;
	uncounted_trace = device->subsequence.trace;
	device->subsequence.trace = counted_trace;
	trace_count = 0;
	return device;
}

/*
 * No sample comes near the query's first point, which the walk leaves out. A path from a span's
 * zeros avoids that point, and costs about 1 for each column of the lead. So the first block of
 * each span seems to beat the true matches, unless the lead is two, four or still more blocks long.
 */
static void
test_poor_matches(void)
{
	static const float first_points[] = {-12, -18, -40};
	const uint32_t length = 110000;

	for (uint32_t number = 0; number < sizeof(first_points) / sizeof(*first_points); number++)
	{
		float *query;
		float *series;

		begin_case(number, 3);
		job.options = (Options){.k = 3, .per_row = UNBOUNDED, .channels = 1, .width = 1};
		query = add_query(SIGNAL_NOISE, 17);
		series = add_row(SIGNAL_NOISE, length);
		for (uint32_t at = 0; at < 17; at++)
			query[at] = at == 0 ? first_points[number] : 0;
		for (uint32_t at = 0; at < length; at++)
			series[at] = 1 + series[at] / 50;
		if (!check_case(number, NO_ROW) || number == 2)
			continue;
		engine_run(&job, create_counting_device((PruningCosts){0, 0, 1, INFINITY, INFINITY}),
		           &heap.host);
		record_check(&accuracy, trace_count < 100);
		heap_host_reset(&heap);
	}
}

/* Under a bound that rules out nothing a try fails, and under one of 0 it succeeds. */
static void
test_pause_after_failure(void)
{
	SearchDevice *device = create_counting_device((PruningCosts){0, 0, 1, 0.8F, 0.02F});
	uint32_t dense_jobs = 0;

	begin_case(0, 1);
	job.options = (Options){.k = UNBOUNDED, .per_row = UNBOUNDED, .channels = 1, .width = 1};
	add_query(SIGNAL_NOISE, 128);
	add_row(SIGNAL_NOISE, 20000);
	queries[0].bound = 0;
	record_check(&accuracy, engine_run(&job, device, &heap.host).skipped_cells > 0);

	device->pruning.credit = 0;
	queries[0].bound = 1e6F;
	record_check(&accuracy, engine_run(&job, device, &heap.host).skipped_cells == 0);
	queries[0].bound = 0;
	while (dense_jobs < 10 && engine_run(&job, device, &heap.host).skipped_cells == 0)
		dense_jobs++;
	record_check(&accuracy, dense_jobs >= 1 && dense_jobs <= 4);
	heap_host_reset(&heap);
}

void
test_pruned_searches(uint32_t cases)
{
	prunes_always = true;
	skipped_cells = 0;
	test_random_copies(cases);
	test_displaced_matches();
	end_pruned_group("random pruned searches");
	test_long_tops();
	test_long_queries();
	end_pruned_group("pruned searches with long matches");
	test_flat_stretch();
	test_poor_matches();
	end_group("pruned searches whose best matches are poor");
	test_pause_after_failure();
	end_group("pruning pauses after a failure, and resumes");
	prunes_always = false;
}
