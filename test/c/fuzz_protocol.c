/* Whatever the decoder accepts, the engine must run without a memory error. */
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu_device.h"
#include "cpu/join/cpu_joiner.h"
#include "cpu/profile/cpu_profiler.h"
#include "engine/base/heap_host.h"
#include "engine/profile/profile.h"
#include "engine/search/engine.h"
#include "service/decode.h"

#define FUZZ_STAGING_FLOATS 300

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static HeapHost heap;

static void
run_job(void *job)
{
	engine_run(job, cpu_device_create(best_kernels(), &heap.host), &heap.host);
}

static void
run_join(void *job)
{
	static PointPair pairs[JOIN_PIECE_PAIRS];
	Joiner *joiner = cpu_joiner_create(best_kernels(), &heap.host);

	join_begin(job, joiner, &heap.host);
	while (join_next(joiner, &heap.host, pairs, JOIN_PIECE_PAIRS) > 0)
		continue;
}

static void
try_join(const void *body, size_t size, const float *staging)
{
	JoinJob job;

	if (!decode_join(body, size, staging, FUZZ_STAGING_FLOATS, &job))
		return;
	heap_host_init(&heap);
	heap_host_try(&heap, run_join, &job);
	heap_host_reset(&heap);
}

static void
run_profile(void *job)
{
	profile_run(job, cpu_profiler_create(best_kernels(), &heap.host), &heap.host, NULL);
}

static void
try_profile(const uint8_t *changes, size_t size, const float *samples)
{
	struct
	{
		ProfileShape shape;
		ProfileStretch stretches[2];
	} sound = {
		{size % 3, NORMALIZATION_WINDOW, 9, 2 * (size % 2), 3, 4, 2, 120, 0, 1 + size / 6 % 2},
		{{0, 0, 0, 70}, {75, 0, 70, 50}}};
	float staging[FUZZ_STAGING_FLOATS];
	ProfileJob job;

	/* Random bytes would seldom make the gains of two channels. */
	memcpy(staging, samples, sizeof(staging));
	staging[240] = 1;
	staging[241] = 0.3F;
	for (size_t at = 0; at + 1 < size && at < 4; at += 2)
		((uint8_t *) &sound)[changes[at] % sizeof(sound)] = changes[at + 1];
	if (!decode_profile(&sound, sizeof(sound), staging, FUZZ_STAGING_FLOATS, &job))
		return;
	heap_host_init(&heap);
	heap_host_try(&heap, run_profile, &job);
	heap_host_reset(&heap);
}

/* Joins the parts as a GPU does. A cached one is as long as it says, since the service checks. */
static void
splice_rows(const Job *job)
{
	for (const Row *row = job->rows; row < job->rows + job->row_count; row++)
	{
		uint32_t done = 0;

		for (const Part *part = job->parts + row->offset; done < row->length;
		     done += part++->length)
		{
			size_t last = (size_t) (job->options.channels - 1) * part->stored.length + part->skip +
			              part->length - 1;

			if (part >= job->parts + job->part_count || done + part->length > row->length ||
			    (part->stored.offset != ROW_IN_CACHE &&
			     part->stored.offset + last >= job->sample_count))
				abort();
		}
	}
}

static void
try_parts(const uint8_t *changes, size_t size, const float *staging)
{
	struct
	{
		RunRequest run;
		JobQuery query;
		Row rows[2];
		ValueId ids[3];
		Part parts[3];
	} sound = {{{.k = 3, .per_row = 2, .channels = 2, .width = 20}, true, 1, 2, 3, 60, 240, 3},
	           plain_query(0, 20, 9),
	           {{2, 30}, {0, 75}},
	           .parts = {{{0, 50}, 5, 45}, {{ROW_IN_CACHE, 40}, 0, 30}, {{100, 70}, 40, 30}}};
	DecodedRun run;

	for (size_t at = 0; at + 1 < size && at < 6; at += 2)
		((uint8_t *) &sound)[(changes[at] + size / 8 * UINT8_MAX) % sizeof(sound)] =
			changes[at + 1];
	if (decode_run(&sound, sizeof(sound), staging, FUZZ_STAGING_FLOATS, &run) &&
	    run.job.part_count > 0)
		splice_rows(&run.job);
}

static void
try_request(const void *body, size_t size, const float *staging)
{
	DecodedRun run;
	Begin begin;

	decode_begin(body, size, &begin);

	/* Rows in the cache are for a GPU, and the service refuses them without one. */
	if (!decode_run(body, size, staging, FUZZ_STAGING_FLOATS, &run) || run.ids != NULL)
		return;
	heap_host_init(&heap);
	heap_host_try(&heap, run_job, &run.job);
	heap_host_reset(&heap);
}

/* Random bytes seldom make a sound request, so they are also tried as changes to one. */
int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct
	{
		RunRequest run;
		JobQuery queries[2];
		Row rows[2];
	} sound = {
		{{.k = 3, .per_row = 2, .channels = 1, .width = 20, .radius = 2}, true, 2, 2, 0, 60, 240},
		{plain_query(0, 20, 1e30F), plain_query(20, 3, 9)},
		{{0, 80, 0}, {80, 33, 1}}};
	JoinShape join = {1e20, 2, 50};
	float *staging = calloc(FUZZ_STAGING_FLOATS, sizeof(float));

	for (size_t at = 0; at < size && at < FUZZ_STAGING_FLOATS; at++)
		staging[at] = data[at] == UINT8_MAX && at >= sound.run.point_count ? NAN : (float) data[at];
	try_request(data, size, staging);
	try_profile(data, size, staging);
	try_parts(data, size, staging);

	for (size_t at = 0; at + 1 < size && at < 12; at += 2)
		((uint8_t *) &sound)[data[at] % sizeof(sound)] = data[at + 1];
	try_request(&sound, sizeof(sound), staging);
	sound.run.options.is_whole ^= 1;
	try_request(&sound, sizeof(sound), staging);
	sound.run.options.is_whole ^= 1;
	sound.run.options.normalization ^= NORMALIZATION_SHAPE;
	sound.queries[1].rival ^= 1;
	try_request(&sound, sizeof(sound), staging);

	for (size_t at = 0; at + 1 < size && at < 4; at += 2)
		((uint8_t *) &join)[data[at] % sizeof(join)] = data[at + 1];
	memcpy(staging, data, size < FUZZ_STAGING_FLOATS ? size : FUZZ_STAGING_FLOATS);
	try_join(&join, sizeof(join), staging);
	free(staging);
	return 0;
}
