/*
 * Times a self-join on the GPU, from points in host memory to all its pairs in host memory.
 *
 * usage: join_bench LIBRARY.so FILE DIMENSIONS EPSILON METHOD
 *
 * The file has float64 coordinates, and the method is a JoinMethod's number. It prints the median
 * seconds, the part of those before the first launch, and the number of pairs. Building the index,
 * allocating GPU memory and all copies are counted; pinning the array for the pairs is not.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cpu/base/cores.h"
#include "engine/base/clock.h"
#include "engine/base/heap_host.h"
#include "service/library_loader.h"
#include "service/thread_pool.h"

#define REPEATS 5
#define MAX_PAIRS (UINT32_C(3) << 25)

typedef struct Timing
{
	double seconds;
	double loading_seconds;
	uint32_t pairs;
} Timing;

static HelperBudget helpers;

static void
spread(Host *host, Task task, void *argument, size_t count)
{
	thread_pool_spread(&helpers, task, argument, count);
}

static _Noreturn void
give_up(Host *host, Failure failure, const char *message)
{
	fprintf(stderr, "%s\n", message);
	exit(1);
}

static Timing
time_join(const GpuLibrary *library, const JoinJob *job, PointPair *pairs)
{
	double began = clock_seconds();
	Joiner *joiner = library->create_joiner();
	Timing timing = {0};
	HeapHost heap;

	heap_host_init(&heap);
	heap.host.fail = give_up;
	heap.host.spread = spread;
	heap.host.threads = usable_cores();
	join_begin(job, joiner, &heap.host);
	timing.loading_seconds = clock_seconds() - began;
	while (!joiner->is_done && MAX_PAIRS - timing.pairs >= JOIN_PIECE_PAIRS)
		timing.pairs +=
			join_next(joiner, &heap.host, pairs + timing.pairs, MAX_PAIRS - timing.pairs);
	timing.seconds = clock_seconds() - began;
	if (!joiner->is_done)
		give_up(NULL, FAILURE_MEMORY, "too many pairs");
	library->destroy_joiner(joiner);
	heap_host_reset(&heap);
	return timing;
}

static int
compare_timings(const void *a, const void *b)
{
	return (((const Timing *) a)->seconds > ((const Timing *) b)->seconds) -
	       (((const Timing *) a)->seconds < ((const Timing *) b)->seconds);
}

static JoinJob
read_job(char **argv)
{
	FILE *file = fopen(argv[2], "rb");
	JoinShape shape = {join_limit(strtod(argv[4], NULL)), strtoul(argv[3], NULL, 10),
	                   .method = strtoul(argv[5], NULL, 10)};
	struct stat status;
	double *points;

	if (file == NULL || fstat(fileno(file), &status) != 0)
		give_up(NULL, FAILURE_MEMORY, "could not open the points");
	points = malloc(status.st_size);
	shape.left_count = fread(points, 1, status.st_size, file) / sizeof(double) / shape.dimensions;
	fclose(file);
	return join_job_at(shape, points);
}

int
main(int argc, char **argv)
{
	static PointPair pairs[MAX_PAIRS];
	Timing timings[REPEATS];
	LoadedLibrary loaded;
	JoinJob job;

	if (argc != 6)
		give_up(NULL, FAILURE_PROTOCOL,
		        "usage: join_bench LIBRARY.so FILE DIMENSIONS EPSILON METHOD");
	loaded = library_load(argv[1], ANY_CARD);
	if (loaded.library == NULL || !loaded.library->pin(pairs, sizeof(pairs)))
		give_up(NULL, FAILURE_DEVICE, loaded.problem);
	job = read_job(argv);
	helpers.limit = usable_cores() - 1;
	for (int repeat = 0; repeat < REPEATS; repeat++)
		timings[repeat] = time_join(loaded.library, &job, pairs);
	qsort(timings, REPEATS, sizeof(Timing), compare_timings);
	printf("%f %f %u\n", timings[REPEATS / 2].seconds, timings[REPEATS / 2].loading_seconds,
	       timings[REPEATS / 2].pairs);
	free((void *) job.left);
	return 0;
}
