/*
 * The rates of the dense kernels alone, on rows that are already on the device.
 *
 * usage: kernel_bench [LIBRARY.so]      without a GPU library, one CPU core
 *
 * A scoring rate counts query points times samples, over the whole time that scoring takes:
 * repairs, padding and launches are overhead. Each search must find its planted query.
 */
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu_device.h"
#include "cpu/norm/normalize.h"
#include "engine/base/clock.h"
#include "engine/base/heap_host.h"
#include "engine/search/engine.h"
#include "service/library_loader.h"
#include "signals.h"

#define ROW_LENGTH 100000
#define REPEATS 5

/* The engine drives this stand-in, which times the real device's calls. */
typedef struct Stopwatch
{
	SearchDevice device;
	SearchDevice *real;
	double normalizing;
	double planned_at;
	double scoring;
} Stopwatch;

static HeapHost heap;
static const GpuLibrary *library;
static SearchDevice *gpu;
static float *samples;
static float *resident_samples;
static uint32_t sample_count;

static bool
timed_load(Device *device, const Job *job, const Stream *stream, uint32_t *row_out_of_range)
{
	Stopwatch *watch = (Stopwatch *) device;
	double began = clock_seconds();
	bool succeeded = watch->real->base.load(&watch->real->base, job, stream, row_out_of_range);

	watch->normalizing = clock_seconds() - began - watch->real->base.copy_seconds;
	return succeeded;
}

static bool
timed_plan(Device *device, const JobQuery *queries, uint32_t *count, Tiling *tilings)
{
	Stopwatch *watch = (Stopwatch *) device;
	bool succeeded = watch->real->subsequence.plan(&watch->real->base, queries, count, tilings);

	watch->planned_at = clock_seconds();
	return succeeded;
}

static bool
timed_sweep(Device *device, SweepKind kind, Sweep *sweeps, size_t count)
{
	SearchDevice *real = ((Stopwatch *) device)->real;

	return real->subsequence.sweep(&real->base, kind, sweeps, count);
}

static bool
timed_minima(Device *device, size_t count, const float **minima)
{
	Stopwatch *watch = (Stopwatch *) device;

	watch->scoring = clock_seconds() - watch->planned_at;
	return watch->real->subsequence.minima(&watch->real->base, count, minima);
}

static bool
timed_trace(Device *device, const Trace *traces, size_t count, const Cell **cells)
{
	SearchDevice *real = ((Stopwatch *) device)->real;

	return real->subsequence.trace(&real->base, traces, count, cells);
}

static void
give_up(Host *host, Failure failure, const char *message)
{
	fprintf(stderr, "the device failed: %s\n", message != NULL ? message : "");
	exit(1);
}

/* Searches for a stretch of the last row. The first search on a GPU brings the rows there. */
static Stopwatch
search(uint32_t row_length, uint32_t query_length, Normalization normalization)
{
	static bool uploaded;
	uint32_t row_count = sample_count / row_length;
	uint32_t start = (row_length - query_length) / 2;
	Row *rows = host_allocate(&heap.host, row_count, sizeof(Row));
	Residence *residences = host_allocate(&heap.host, row_count, sizeof(Residence));
	float *points = host_allocate(&heap.host, query_length, sizeof(float));
	JobQuery query = plain_query(0, query_length, FLT_MAX);
	Job job = {{METRIC_EUCLIDEAN, normalization, 0, 1, UNBOUNDED, 1, BY_QUERY, BY_QUERY},
	           true,
	           1,
	           row_count,
	           uploaded ? 0 : sample_count,
	           &query,
	           rows,
	           points,
	           samples,
	           gpu != NULL ? residences : NULL};
	Stopwatch watch = {{.base = {timed_load},
	                    .subsequence = {.plan = timed_plan,
	                                    .sweep = timed_sweep,
	                                    .minima = timed_minima,
	                                    .trace = timed_trace},
	                    .parallel_traces = 1,
	                    .pruning = {.least_columns = UINT32_MAX}}};
	const float *last_row = samples + (size_t) (row_count - 1) * row_length;
	JobMatches found;

	for (uint32_t row = 0; row < row_count; row++)
	{
		rows[row] = (Row){row * row_length, row_length, row};
		if (gpu != NULL)
			residences[row] = (Residence){resident_samples + rows[row].offset, uploaded};
	}
	if (normalization == NORMALIZATION_ZSCORE)
	{
		float *scored = host_allocate(&heap.host, row_length, sizeof(float));

		zscore_series(best_kernels(), &heap.host, last_row, row_length, scored);
		last_row = scored;
	}
	memcpy(points, last_row + start, query_length * sizeof(float));

	watch.real = gpu != NULL ? gpu : cpu_device_create(best_kernels(), &heap.host);
	found = engine_run(&job, &watch.device, &heap.host);
	if (found.match_count != 1 || found.matches[0].cost != 0 ||
	    found.matches[0].row != row_count - 1 || found.matches[0].start != start)
		give_up(&heap.host, FAILURE_DEVICE, "it missed the planted match");
	heap_host_reset(&heap);
	uploaded = gpu != NULL;
	return watch;
}

static int
compare_seconds(const void *a, const void *b)
{
	return (*(const double *) a > *(const double *) b) -
	       (*(const double *) a < *(const double *) b);
}

/* The medians of each time. */
static Stopwatch
measure(uint32_t row_length, uint32_t query_length, Normalization normalization)
{
	double normalizing[REPEATS];
	double scoring[REPEATS];

	for (int repeat = 0; repeat < REPEATS; repeat++)
	{
		Stopwatch watch = search(row_length, query_length, normalization);

		normalizing[repeat] = watch.normalizing;
		scoring[repeat] = watch.scoring;
	}
	qsort(normalizing, REPEATS, sizeof(double), compare_seconds);
	qsort(scoring, REPEATS, sizeof(double), compare_seconds);
	return (Stopwatch){.normalizing = normalizing[REPEATS / 2], .scoring = scoring[REPEATS / 2]};
}

/* The time to align a query with one row of many. With k unbounded, nothing can be pruned. */
static double
whole_seconds(uint32_t length, uint32_t radius)
{
	uint32_t row_count = min_u32(sample_count / 2 / length, MAX_JOB_ROWS);
	Row *rows = host_allocate(&heap.host, row_count, sizeof(Row));
	JobQuery query = plain_query(0, length, FLT_MAX);
	Job job = {{METRIC_EUCLIDEAN, NORMALIZATION_NONE, 0, UNBOUNDED, UNBOUNDED, 1, 1, radius,
	            .is_whole = true},
	           true,
	           1,
	           row_count,
	           row_count * length,
	           &query,
	           rows,
	           samples + (size_t) (row_count - 1) * length,
	           samples};
	SearchDevice *searcher = gpu != NULL ? gpu : cpu_device_create(best_kernels(), &heap.host);
	Device *device = &searcher->base;
	double seconds[REPEATS];
	uint32_t out_of_range;
	Stream stream;

	for (uint32_t row = 0; row < row_count; row++)
		rows[row] = (Row){row * length, length, row};
	stream = stream_lay_out(&job, &heap.host);
	if (!device->load(device, &job, &stream, &out_of_range))
		give_up(&heap.host, FAILURE_DEVICE, device->error);
	for (int repeat = 0; repeat < REPEATS; repeat++)
	{
		double began = clock_seconds() - device->copy_seconds;
		const float *costs;

		if (!searcher->whole.align(device, &heap.host, &query, &job.query_count, &costs))
			give_up(&heap.host, FAILURE_DEVICE, device->error);
		seconds[repeat] = (clock_seconds() - device->copy_seconds - began) / row_count;
		if (costs[row_count - 1] != 0 || !(costs[0] > 0 && costs[0] < FLT_MAX))
			give_up(&heap.host, FAILURE_DEVICE, "it missed the planted row");
	}
	heap_host_reset(&heap);
	qsort(seconds, REPEATS, sizeof(double), compare_seconds);
	return seconds[REPEATS / 2];
}

static void
report_whole(uint32_t length)
{
	double seconds = whole_seconds(length, UNBOUNDED);

	printf(
		"  whole-series kernel, length %4u: %7.1f GCUPS; a radius of 10%% takes %.2f of the time\n",
		length, 1e-9 * length * length / seconds, whole_seconds(length, length / 10) / seconds);
}

int
main(int argc, char **argv)
{
	static const uint32_t query_lengths[] = {128, 256, 512, 1024, 2048, 100, 250, 421, 1500, 5000};
	static const uint32_t whole_lengths[] = {127, 255, 511, 1023, 2047, 150, 700, 3000};
	static const uint32_t row_lengths[] = {2000, ROW_LENGTH};
	LoadedLibrary loaded = {0};
	Random random = 1;

	heap_host_init(&heap);
	heap.host.fail = give_up;
	sample_count = 10 * ROW_LENGTH;
	if (argc > 1)
	{
		loaded = library_load(argv[1], ANY_CARD);
		if (loaded.library == NULL)
		{
			printf("%s cannot run here: %s\n", argv[1], loaded.problem);
			return 0;
		}
		library = loaded.library;
		gpu = library->create_device();
		sample_count = 5000 * ROW_LENGTH;
		resident_samples = library->allocate(sample_count * sizeof(float));
	}
	samples = malloc(sample_count * sizeof(float));
	signal_fill(&random, SIGNAL_BEATS, samples, sample_count);
	printf("%s, %u samples\n", gpu != NULL ? loaded.name : best_kernels()->name, sample_count);

	for (size_t at = 0; at < sizeof(query_lengths) / sizeof(uint32_t); at++)
		printf("  sDTW kernel, %4u-point query: %7.1f GCUPS\n", query_lengths[at],
		       1e-9 * sample_count * query_lengths[at] /
		           measure(ROW_LENGTH, query_lengths[at], NORMALIZATION_NONE).scoring);
	for (size_t at = 0; at < sizeof(row_lengths) / sizeof(uint32_t); at++)
		printf("  z-score normalizer, rows of %6u: %6.1f G samples/s\n", row_lengths[at],
		       1e-9 * sample_count /
		           measure(row_lengths[at], 64, NORMALIZATION_ZSCORE).normalizing);
	for (size_t at = 0; at < sizeof(whole_lengths) / sizeof(uint32_t); at++)
		report_whole(whole_lengths[at]);
	return 0;
}
