#include "cases.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu_device.h"
#include "cpu/norm/normalize.h"
#include "cpu/search/pair.h"
#include "engine/base/heap_host.h"
#include "engine/search/engine.h"
#include "reference.h"
#include "service/library_loader.h"

#define MAX_SUBJECTS 8
#define MAX_QUERIES 10
#define MAX_ROWS 512
#define MAX_VALUES (1 << 19)

Subject subjects[MAX_SUBJECTS];
int subject_count;
static int passed;
static int failed;
static int left_out;
Outcome accuracy;
bool prunes_always;
double skipped_cells;
double windows;
double aligned_windows;
HeapHost heap;

static Random random_state;
Job job;
JobQuery queries[MAX_QUERIES];
static Row rows[MAX_ROWS];
static float points[MAX_VALUES];
static float samples[MAX_VALUES];
static float normalized[MAX_VALUES];
Match expected[MAX_VALUES];
static uint32_t expected_counts[MAX_QUERIES];
static JobMatches found;

uint32_t
pick(uint32_t limit)
{
	return random_below(&random_state, limit);
}

bool
record_check(Outcome *outcome, bool holds)
{
	outcome->checks++;
	outcome->failures += !holds;
	return holds;
}

void
begin_case(uint64_t seed, uint32_t k)
{
	random_state = seed * UINT64_C(0x9E3779B97F4A7C15);
	job = (Job){.queries = queries, .rows = rows, .points = points, .samples = samples};
	job.options.metric = pick(2);
	job.options.normalization = pick(2);
	job.options.penalty = pick(3) == 0 ? 0.25F * (float) (1 + pick(4)) : 0;
	job.options.k = k;
	job.options.per_row = UNBOUNDED;
	job.options.channels = 1;
	job.options.width = job.options.radius = BY_QUERY;
}

float *
add_query(Signal kind, uint32_t length)
{
	const JobQuery *last = job.query_count > 0 ? &queries[job.query_count - 1] : NULL;
	uint32_t offset = last != NULL ? last->offset + last->length * job.options.channels : 0;

	queries[job.query_count++] = plain_query(offset, length, FLT_MAX);
	signal_fill(&random_state, kind, points + offset, length * job.options.channels);
	return points + offset;
}

float *
add_rival(Signal kind, uint32_t length, float multiplier)
{
	float *values = add_query(kind, length);
	JobQuery *added = &queries[job.query_count - 1];

	added->rival = added[-1].rival + 1;
	added->multiplier = multiplier;
	return values;
}

float *
add_gains(void)
{
	const JobQuery *last = &queries[job.query_count - 1];

	job.options.gains_offset = last->offset + last->length * job.options.channels;
	return points + job.options.gains_offset;
}

/* Ranks repeat, and are not in the rows' order. */
float *
add_row(Signal kind, uint32_t length)
{
	float *values = samples + job.sample_count;

	rows[job.row_count++] = (Row){job.sample_count, length, pick(8)};
	job.sample_count += length * job.options.channels;
	signal_fill(&random_state, kind, values, length * job.options.channels);
	return values;
}

void
add_gaps(float *values, uint32_t length)
{
	static const float gaps[] = {NAN, INFINITY, -INFINITY};

	for (uint32_t runs = pick(5); runs > 0; runs--)
		for (uint32_t at = pick(length), end = min_u32(length, at + 1 + pick(2) * pick(200));
		     at < end; at++)
			values[at] = gaps[pick(3)];
}

void
repeat_values(float *values, uint32_t count, uint32_t period, uint32_t breaks)
{
	for (uint32_t at = 0; at < count; at++)
		values[at] = (float) (at % period);
	while (breaks-- > 0)
		values[pick(count)] = pick(3) == 0 ? NAN : 7;
}

static void
spread_backwards(Host *host, Task task, void *argument, size_t count)
{
	while (count > 0)
		task(argument, --count);
}

static uint32_t
leader_of(const Match *match)
{
	return match->query - queries[match->query].rival;
}

static int
compare_matches(const void *a, const void *b)
{
	const Match *first = a;
	const Match *second = b;

	if (leader_of(first) != leader_of(second))
		return first->query < second->query ? -1 : 1;
	return reference_compare(&job, first, second);
}

static void
run_subject(void *argument)
{
	const Subject *subject = argument;
	SearchDevice *device =
		subject->gpu != NULL ? subject->gpu : cpu_device_create(subject->kernels, &heap.host);

	PruningCosts usual = device->pruning;

	if (prunes_always)
		device->pruning = (PruningCosts){0, 0, 1, INFINITY, INFINITY};
	job.ranked = false;
	found = engine_run(&job, device, &heap.host);
	job.ranked = true;
	if (found.needs_ranks)
		found = engine_run(&job, device, &heap.host);
	device->pruning = usual;
	skipped_cells += found.skipped_cells;
	windows += job.options.is_exhaustive ? 0 : found.windows;
	aligned_windows += job.options.is_exhaustive ? 0 : found.aligned_windows;
	if (found.match_count > 0)
		qsort(found.matches, found.match_count, sizeof(Match), compare_matches);
}

/* Matches past the k-th are ties, which the engine leaves to its caller. */
static bool
matches_are_expected(void)
{
	const Match *wanted = expected;
	uint32_t at = 0;

	for (uint32_t query = 0; query < job.query_count; query++)
	{
		uint32_t count = 0;

		for (; at < found.match_count && leader_of(&found.matches[at]) == query; at++)
			if (count < job.options.k && (++count > expected_counts[query] ||
			                              compare_matches(&found.matches[at], wanted++) != 0))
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
static void
normalize(float *values, uint32_t length, uint32_t width)
{
	static float plain[MAX_VALUES];
	Options options = job.options;

	options.channels = 1;
	options.width = width;
	if (options.normalization == NORMALIZATION_NONE)
		return;
	for (uint32_t channel = 0; channel < job.options.channels; channel++, values += length)
	{
		uint32_t factor = reference_factor(&options, length);

		if (options.normalization == NORMALIZATION_SLIDING)
			reference_slide(values, length, width, plain);
		else if (factor > 1)
			reference_zscore_window(values, length / factor, factor, plain);
		else
			reference_zscore(values, length, values, length, plain);
		normalize_query(&kernels_portable, &heap.host, &options, values, length);
		for (uint32_t at = 0; at < length / factor; at++)
			record_check(&accuracy, isfinite(plain[at]) ? fabsf(plain[at] - values[at]) <=
			                                                  FLT_EPSILON * fabsf(plain[at]) + 1e-8F
			                                            : !isfinite(values[at]));
	}
}

/* Windows are z-scored by the reference's search itself. */
static void
normalize_for(const JobQuery *query)
{
	uint32_t width = job.options.width == BY_QUERY ? query->length : job.options.width;

	normalize(points + query->offset, query->length, width);
	memcpy(normalized, samples, job.sample_count * sizeof(float));
	for (uint32_t row = 0; row < job.row_count && !has_windows(&job.options); row++)
		normalize(normalized + rows[row].offset, rows[row].length, width);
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

bool
admit_case(double cells)
{
	const char *limit = getenv("ENGINE_TEST_CELLS");
	bool is_admitted = limit == NULL || cells <= strtod(limit, NULL);

	left_out += !is_admitted;
	return is_admitted;
}

/* The cells of the case in hand, leaving aside any band around a whole series. */
static double
case_cells(void)
{
	double per_sample = 0;

	for (const JobQuery *query = queries; query < queries + job.query_count; query++)
	{
		uint32_t radius = job.options.radius == BY_QUERY ? query->length / 20 : job.options.radius;

		per_sample += query->length;
		if (has_windows(&job.options))
			per_sample += 2.0 * radius * query->length /
			              pow(reference_factor(&job.options, query->length), 2);
		if (job.options.normalization == NORMALIZATION_SLIDING)
			per_sample += job.options.width == BY_QUERY ? query->length : job.options.width;
	}
	return per_sample * job.sample_count;
}

static void
check_subjects(uint32_t number, uint32_t row_out_of_range)
{
	for (Subject *subject = subjects; subject < subjects + subject_count; subject++)
	{
		bool agrees;

		heap.host.threads = subject->threads;
		agrees = heap_host_try(&heap, run_subject, subject) == FAILURE_NONE &&
		         found.row_out_of_range == row_out_of_range &&
		         (row_out_of_range != NO_ROW || matches_are_expected());
		if (!record_check(&subject->outcome, agrees))
			printf("# case %u differs on %s %s\n", number, subject->name,
			       heap.failure != FAILURE_NONE ? heap.message : "");
		heap_host_reset(&heap);
	}
}

bool
check_case(uint32_t number, uint32_t row_out_of_range)
{
	static float scratch[MAX_VALUES];
	Match *next = expected;
	bool has_float64 = job.options.channels == 1 && job.options.gains_offset == 0 &&
	                   !has_windows(&job.options) && !job.options.is_whole;

	if (!admit_case(case_cells()))
		return false;

	/* A leader's search needs its rivals normalized. */
	for (uint32_t query = 0; query < job.query_count; query++)
		if (queries[query].rival > 0)
			normalize_for(&queries[query]);
	for (uint32_t query = 0; query < job.query_count && row_out_of_range == NO_ROW; query++)
	{
		expected_counts[query] = 0;
		if (queries[query].rival > 0)
			continue;
		normalize_for(&queries[query]);
		memcpy(scratch, normalized, job.sample_count * sizeof(float));
		expected_counts[query] = reference_search(&job, query, scratch, next);
		if (has_float64 && expected_counts[query] > 0)
			record_check(&accuracy, is_accurate(next));
		next += expected_counts[query];
	}
	check_subjects(number, row_out_of_range);
	return true;
}

void
check_without_bounds(uint32_t number, bool is_bounded)
{
	for (const JobQuery *query = queries; query < queries + job.query_count; query++)
		normalize_query(&kernels_portable, &heap.host, &job.options, points + query->offset,
		                query->length);
	heap.host.threads = 1;
	job.options.is_exhaustive = true;
	record_check(&accuracy, heap_host_try(&heap, run_subject, subjects) == FAILURE_NONE &&
	                            found.aligned_windows == found.windows);
	job.options.is_exhaustive = false;
	memset(expected_counts, 0, sizeof(expected_counts));
	expected_counts[0] = min_u32(found.match_count, job.options.k);
	for (uint32_t at = 0; at < expected_counts[0]; at++)
		expected[at] = found.matches[at];
	if (is_bounded && expected_counts[0] > 0)
		queries->bound = expected[expected_counts[0] - 1].cost;
	heap_host_reset(&heap);
	check_subjects(number, NO_ROW);
}

void
check_path(uint32_t number)
{
	static uint32_t wanted[MAX_VALUES][2];
	float cost;
	uint32_t length;

	if (!admit_case(case_cells()))
		return;
	length = reference_path(&job, wanted, &cost);
	for (Subject *subject = subjects; subject < subjects + subject_count; subject++)
	{
		Pair pair = {subject->kernels,
		             &heap.host,
		             job.options,
		             reverse_query(points, queries->length, job.options.channels, normalized),
		             {samples, rows->length, rows->length}};
		WarpingPath path = {0};
		bool differs;

		if (subject->kernels == NULL)
			continue;
		heap.host.threads = subject->threads;
		pair_trace(&pair, &path);
		differs = path.length != length || path.cost != cost;
		for (uint32_t at = 0; at < length && !differs; at++)
			differs = memcmp(&path.places[length - 1 - at], wanted[at], sizeof(Place)) != 0;
		if (!record_check(&subject->outcome, !differs))
			printf("# path %u differs on %s\n", number, pair.kernels->name);
		heap_host_reset(&heap);
	}
}

static void
report(const char *group, const char *subject, Outcome *outcome)
{
	if (outcome->checks == 0)
		return;
	printf("%s - %s: %s\n", outcome->failures == 0 ? "ok" : "not ok", group, subject);
	fflush(stdout);
	passed += outcome->failures == 0;
	failed += outcome->failures != 0;
	*outcome = (Outcome){0};
}

void
end_group(const char *group)
{
	report(group, "accuracy against float64", &accuracy);
	for (int at = 0; at < subject_count; at++)
		report(group, subjects[at].name, &subjects[at].outcome);
}

void
choose_devices(char **libraries, int library_count)
{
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
	if (getenv("ENGINE_TEST_FASTEST") != NULL)
		subject_count = 1;
	for (int at = 0; at < library_count; at++)
	{
		LoadedLibrary loaded = library_load(libraries[at], ANY_CARD);
		SearchDevice *gpu = loaded.library != NULL ? loaded.library->create_device() : NULL;

		if (gpu == NULL)
		{
			printf("not ok - %s cannot run: %s\n", libraries[at],
			       loaded.library == NULL ? loaded.problem : "it could not create a device");
			exit(1);
		}
		subjects[subject_count++] =
			(Subject){.name = libraries[at], .threads = 1, .library = loaded.library, .gpu = gpu};
	}
}

int
end_tests(void)
{
	if (left_out > 0)
		printf("# %d large cases are left to the long tests\n", left_out);
	printf("engine: %d passed, %d failed\n", passed, failed);
	return failed > 0;
}
