/*
 * Seeded property tests of the engine: every device must give the plain reference's matches, to
 * the bit.
 *
 * usage: engine_test CASES [BACKEND.so ...]
 *
 * The devices are each instruction set that this processor has, the best of them cut into
 * tiles, and the back ends that are named. CASES is the number of random ones.
 */
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu_device.h"
#include "cpu/normalize.h"
#include "engine/engine.h"
#include "engine/heap_host.h"
#include "reference.h"
#include "service/backend_loader.h"
#include "signals.h"

#define MAX_SUBJECTS 8
#define MAX_QUERIES 8
#define MAX_ROWS 512
#define MAX_VALUES (1 << 19)
#define lengthof(array) (sizeof(array) / sizeof((array)[0]))

typedef struct Subject
{
	const char *name;
	const Kernels *kernels;
	unsigned threads;
	Device *gpu;
	int failures; /* in the current group of cases */
} Subject;

static Subject subjects[MAX_SUBJECTS];
static int subject_count;
static int passed;
static int failed;
static int reference_failures;
static HeapHost heap;

/* The case in hand. */
static Random random_state;
static Job job;
static JobQuery queries[MAX_QUERIES];
static Row rows[MAX_ROWS];
static float points[MAX_VALUES];
static float samples[MAX_VALUES];
static float normalized[MAX_VALUES];
static Match expected[MAX_VALUES];
static uint32_t expected_counts[MAX_QUERIES];
static Outcome outcome;

static uint32_t
pick(uint32_t limit)
{
	return random_below(&random_state, limit);
}

static void
begin_case(uint64_t seed, uint32_t k)
{
	random_state = seed * UINT64_C(0x9E3779B97F4A7C15);
	job = (Job){.queries = queries, .rows = rows, .points = points, .samples = samples};
	job.options.metric = pick(2);
	job.options.normalization = pick(2);
	job.options.penalty = pick(3) == 0 ? 0.25F * (float) (1 + pick(4)) : 0;
	job.options.k = k;
	job.options.per_row = UNBOUNDED;
}

static float *
add_query(Signal kind, uint32_t length)
{
	const JobQuery *last = job.query_count > 0 ? &queries[job.query_count - 1] : NULL;
	uint32_t offset = last != NULL ? last->offset + last->length : 0;

	queries[job.query_count++] = (JobQuery){offset, length, FLT_MAX};
	signal_fill(&random_state, kind, points + offset, length);
	if (job.options.normalization == NORMALIZATION_ZSCORE)
		reference_zscore(points + offset, length);
	return points + offset;
}

/* Ranks repeat, and are not in the rows' order. */
static float *
add_row(Signal kind, uint32_t length)
{
	float *values = samples + job.sample_count;

	rows[job.row_count++] = (Row){job.sample_count, length, pick(8)};
	job.sample_count += length;
	signal_fill(&random_state, kind, values, length);
	return values;
}

static void
spread_backwards(Host *host, Task task, void *argument, size_t count)
{
	while (count > 0)
		task(argument, --count);
}

static int
compare_matches(const void *a, const void *b)
{
	const Match *first = a;
	const Match *second = b;

	if (first->query != second->query)
		return first->query < second->query ? -1 : 1;
	return reference_compare(&job, first, second);
}

static void
run_subject(void *argument)
{
	const Subject *subject = argument;
	Device *device =
		subject->gpu != NULL ? subject->gpu : cpu_device_create(subject->kernels, &heap.host);

	job.ranked = false;
	outcome = engine_run(&job, device, &heap.host);
	job.ranked = true;
	if (outcome.needs_ranks)
		outcome = engine_run(&job, device, &heap.host);
	if (outcome.match_count > 0)
		qsort(outcome.matches, outcome.match_count, sizeof(Match), compare_matches);
}

/* Matches past the k-th are ties, which the engine leaves to its caller. */
static bool
outcome_is_expected(void)
{
	const Match *wanted = expected;
	uint32_t at = 0;

	for (uint32_t query = 0; query < job.query_count; query++)
	{
		uint32_t count = 0;

		for (; at < outcome.match_count && outcome.matches[at].query == query; at++)
			if (count < job.options.k && (++count > expected_counts[query] ||
			                              compare_matches(&outcome.matches[at], wanted++) != 0))
				return false;
		if (count != expected_counts[query])
			return false;
	}
	return true;
}

/*
 * The reference's z-scores come from other sums, so they may differ in the last place. Once
 * they agree that far, the portable kernel's are the ones that every device must reproduce.
 */
static bool
normalize_case(void)
{
	static float plain[MAX_VALUES];

	memcpy(normalized, samples, job.sample_count * sizeof(float));
	if (job.options.normalization == NORMALIZATION_NONE)
		return true;

	memcpy(plain, samples, job.sample_count * sizeof(float));
	for (const Row *row = rows; row < rows + job.row_count; row++)
	{
		reference_zscore(plain + row->offset, row->length);
		zscore_series(&kernels_portable, &heap.host, samples + row->offset, row->length,
		              normalized + row->offset);
	}
	for (uint32_t at = 0; at < job.sample_count; at++)
		if (isfinite(plain[at])
		        ? !(fabsf(plain[at] - normalized[at]) <= FLT_EPSILON * fabsf(plain[at]) + 1e-9F)
		        : isfinite(normalized[at]))
			return false;
	return true;
}

static bool
is_accurate(const Match *match)
{
	const JobQuery *query = &queries[match->query];
	const Row *row = &rows[match->row];
	double exact = reference_best_cost(&job.options, points + query->offset, query->length,
	                                   normalized + row->offset, row->length);
	double tolerance = fmax(1e-4, 1.2e-7 * (query->length + match->end - match->start));

	return fabs(match->cost - exact) <= tolerance * exact;
}

static void
check_case(uint32_t number, uint32_t row_out_of_range)
{
	static float scratch[MAX_VALUES];
	Match *next = expected;

	reference_failures += !normalize_case();
	for (uint32_t query = 0; query < job.query_count && row_out_of_range == NO_ROW; query++)
	{
		memcpy(scratch, normalized, job.sample_count * sizeof(float));
		expected_counts[query] = reference_search(&job, query, scratch, next);
		reference_failures += expected_counts[query] > 0 && !is_accurate(next);
		next += expected_counts[query];
	}

	for (Subject *subject = subjects; subject < subjects + subject_count; subject++)
	{
		heap.host.threads = subject->threads;
		if (heap_host_try(&heap, run_subject, subject) != FAILURE_NONE ||
		    outcome.row_out_of_range != row_out_of_range ||
		    (row_out_of_range == NO_ROW && !outcome_is_expected()))
		{
			printf("# case %u differs on %s %s\n", number, subject->name,
			       heap.failure != FAILURE_NONE ? heap.message : "");
			subject->failures++;
		}
		heap_host_reset(&heap);
	}
}

static void
report(const char *group, const char *subject, int *failures)
{
	printf("%s - %s: %s\n", *failures == 0 ? "ok" : "not ok", group, subject);
	fflush(stdout);
	passed += *failures == 0;
	failed += *failures != 0;
	*failures = 0;
}

static void
end_group(const char *group)
{
	report(group, "accuracy against float64", &reference_failures);
	for (int at = 0; at < subject_count; at++)
		report(group, subjects[at].name, &subjects[at].failures);
}

/* Both sides of each number of lanes, of rows to a lane, and of passes. */
static void
test_query_lengths(void)
{
	static const uint32_t edges[] = {2,   5,   8,    16,   32,   64,   96,    128,
	                                 256, 512, 1024, 2048, 4096, 8192, 16384, MAX_QUERY_LENGTH};

	for (size_t edge = 0; edge < lengthof(edges); edge++)
		for (uint32_t length = edges[edge] - 1;
		     length <= min_u32(edges[edge] + 1, MAX_QUERY_LENGTH); length++)
		{
			begin_case(length, length < 1000 ? 3 : 1);
			add_query(SIGNAL_WALK, length);
			add_row(SIGNAL_WALK, length < 3000 ? 2500 : 140);
			check_case(length, NO_ROW);
		}
	end_group("query lengths");
}

/* Both sides of a step, a block, a segment, a chunk and a span; the best match ends the row. */
static void
test_row_lengths(void)
{
	static const uint32_t edges[] = {2, 8, 32, 120, 128, 256, 512, 1024, 4096, 8192, 32768, 65536};

	for (size_t edge = 0; edge < lengthof(edges); edge++)
		for (uint32_t length = edges[edge] - 1; length <= edges[edge] + 1; length++)
			for (uint32_t normalization = 0; normalization < 2; normalization++)
			{
				uint32_t planted = min_u32(length, 12);
				const float *query;

				begin_case(length, 2);
				job.options.normalization = normalization;
				query = add_query(SIGNAL_NOISE, 12);
				memcpy(add_row(SIGNAL_NOISE, length) + length - planted, query + 12 - planted,
				       planted * sizeof(float));
				add_row(SIGNAL_OFFSET, length);
				check_case(length, NO_ROW);
			}
	end_group("row lengths");
}

/* The query rises and falls once, and so does the series, but with a very long top. */
static void
test_long_matches(void)
{
	static const uint32_t shapes[][2] = {{3, 60000}, {70, 30000}, {600, 12000}, {2100, 14000}};

	for (uint32_t number = 0; number < lengthof(shapes); number++)
	{
		uint32_t length = shapes[number][0];
		uint32_t top = shapes[number][1];
		float *query;
		float *series;

		begin_case(number, 3);
		job.options.normalization = NORMALIZATION_NONE;
		job.options.penalty = 0;
		query = add_query(SIGNAL_NOISE, length);
		series = add_row(SIGNAL_NOISE, top + 2000);
		for (uint32_t at = 0; at < length; at++)
			query[at] = at == 0 || at == length - 1 ? -9 : 5;
		for (uint32_t at = 0; at < top; at++)
			series[777 + at] = at == 0 || at == top - 1 ? -9 : 5;
		check_case(number, NO_ROW);
		reference_failures += expected[0].end - expected[0].start + 1 != top;
	}
	end_group("a match across many tiles");
}

/* Streams long enough that a GPU keeps its fewest lanes to a query, with the most rows each. */
static void
test_full_lanes(void)
{
	static const uint32_t shapes[][2] = {{37, 500000}, {64, 500000}, {128, 500000}, {250, 400000}};

	for (uint32_t number = 0; number < lengthof(shapes); number++)
	{
		begin_case(number, 1 + number % 2);
		for (uint32_t query = 0; query < (number < 2 ? 2 : 1); query++)
			add_query(SIGNAL_BEATS, shapes[number][0]);
		add_row(SIGNAL_BEATS, shapes[number][1]);
		check_case(number, NO_ROW);
	}
	end_group("long streams");
}

static void
test_range(void)
{
	for (uint32_t number = 0; number < 3; number++)
	{
		begin_case(number, 2);
		job.options.normalization = number == 0 ? NORMALIZATION_ZSCORE : NORMALIZATION_NONE;
		add_query(SIGNAL_NOISE, 5);
		add_row(SIGNAL_NOISE, 100)[3] = MAX_MAGNITUDE;
		add_row(SIGNAL_NOISE, 9000)[8999] = number < 2 ? -FLT_MAX : -INFINITY;
		add_row(SIGNAL_NOISE, 100)[0] = number < 2 ? 2 * MAX_MAGNITUDE : 1e-42F;
		check_case(number, number == 1 ? 1 : NO_ROW);
	}
	end_group("extreme values");
}

static void
add_gaps(float *values, uint32_t length)
{
	static const float gaps[] = {NAN, INFINITY, -INFINITY};

	for (uint32_t runs = pick(5); runs > 0; runs--)
		for (uint32_t at = pick(length), end = min_u32(length, at + 1 + pick(2) * pick(200));
		     at < end; at++)
			values[at] = gaps[pick(3)];
}

static void
test_random(uint32_t cases)
{
	for (uint32_t number = 0; number < cases; number++)
	{
		Signal kind = number % SIGNAL_KINDS;
		bool unbounded = number % 7 == 0;
		uint32_t total = unbounded ? 700 : 6000;
		uint32_t row_count;

		begin_case(number + 1000000, 1);
		job.options.k = unbounded ? UNBOUNDED : 1 + pick(2) * pick(16);
		job.options.per_row = pick(3) == 0 ? 1 + pick(3) : UNBOUNDED;
		for (uint32_t count = 1 + pick(2) * pick(3); count > 0; count--)
			add_query(pick(3) == 0 ? pick(SIGNAL_KINDS) : kind,
			          1 + pick(unbounded || pick(3) > 0 ? 20 : 200));
		if (pick(3) == 0)
			queries[0].bound = (float) pick(20);

		row_count = 1 + pick(2) * pick(pick(4) == 0 ? 300 : 6);
		for (uint32_t row = 0; row < row_count; row++)
		{
			uint32_t length = 1 + pick(2 * total / row_count);
			float *values = add_row(kind, length);

			if (pick(3) == 0)
				add_gaps(values, length);
		}
		check_case(number, NO_ROW);
	}
	end_group("random cases");
}

int
main(int argc, char **argv)
{
	if (argc < 2 || argc > MAX_SUBJECTS - 2)
	{
		fprintf(stderr, "usage: engine_test CASES [BACKEND.so ...]\n");
		return 2;
	}
	heap_host_init(&heap);
	heap.host.spread = spread_backwards;

	for (const Kernels *const *kernels = all_kernels; *kernels != NULL; kernels++)
		if ((*kernels)->supported())
			subjects[subject_count++] =
				(Subject){.name = (*kernels)->name, .kernels = *kernels, .threads = 1};
		else
			printf("# this processor has no %s\n", (*kernels)->name);
	subjects[subject_count++] =
		(Subject){.name = "CPU in tiles", .kernels = best_kernels(), .threads = 5};
	for (int at = 2; at < argc; at++)
	{
		LoadedBackend loaded = backend_load(argv[at]);

		if (loaded.backend == NULL)
			printf("# %s cannot run here: %s\n", argv[at], loaded.problem);
		else
			subjects[subject_count++] =
				(Subject){.name = argv[at], .threads = 1, .gpu = loaded.backend->create_device()};
	}

	test_query_lengths();
	test_row_lengths();
	test_long_matches();
	test_full_lanes();
	test_range();
	test_random((uint32_t) strtoul(argv[1], NULL, 10));
	printf("engine: %d passed, %d failed\n", passed, failed);
	return failed > 0;
}
