/* Runs batches on the SIMD kernels, in this process. */
#include "postgres.h"

#include "utils/memutils.h"

#include "cpu/cpu_device.h"
#include "engine/base/clock.h"
#include "engine/search/engine.h"
#include "pg/base/settings.h"
#include "pg/search/search_state.h"

/* Beside searching a row this long, printing its key costs nothing. */
#define LONG_ROW_SAMPLES 4096

void
prepare_job(Search *search, Batch *batch)
{
	uint32 samples = batch->sample_count + batch->cached_samples;

	batch_seal(batch, search->request, search->best);
	if (batch->row_count == 1)
		batch->is_ranked = true;
	else if (search->has_ties || gpusdtw_verify || samples / batch->row_count >= LONG_ROW_SAMPLES)
		batch_rank(batch);
}

void
count_batch(Search *search, const Batch *batch, bool on_gpu, const char *device)
{
	Statistics *statistics = &search->best->statistics;
	uint32 samples = batch->sample_count + batch->cached_samples;

	statistics_note_device(statistics, on_gpu, device);
	statistics->rows += batch->row_count;
	statistics->samples += samples;
	statistics->cells += (double) samples * search->request->point_count / batch->channels;
	for (uint32 row = 0; batch->cached_samples > 0 && row < batch->row_count; row++)
		statistics->cache_hits += batch->rows[row].offset == ROW_IN_CACHE;
}

/* The matches last until the batch is reset. */
static JobMatches
compute(Search *search, Batch *batch)
{
	const Request *request = search->request;
	BackendHost memory = backend_host(batch->scratch);
	Job job = {request->options, batch->is_ranked,    request->query_count,
	           batch->row_count, batch->sample_count, batch->queries,
	           batch->rows,      request->points,     batch->samples};
	double began = clock_seconds();
	double seconds;
	JobMatches found;

	if (search->cpu == NULL)
		search->cpu = cpu_device_create(best_kernels(), &search->cpu_memory.host);
	found = engine_run(&job, search->cpu, &memory.host);
	seconds = clock_seconds() - began;
	search->busy_seconds += seconds;
	search->best->statistics.kernel_seconds += seconds;
	return found;
}

void
run_in_backend(Search *search, Batch *batch)
{
	JobMatches found;

	prepare_job(search, batch);
	found = compute(search, batch);
	if (found.needs_ranks)
	{
		search->has_ties = true;
		batch_rank(batch);
		found = compute(search, batch);
	}
	batch_report(batch, &found, search->best);
	count_batch(search, batch, false, best_kernels()->name);
	batch_reset(batch);
}

static Batch
create_spare(const Batch *batch)
{
	return batch_create(
		AllocSetContextCreate(batch->scratch, "gpusdtw spare batch", ALLOCSET_DEFAULT_SIZES),
		batch->key_type, batch->channels);
}

void
rerun_in_backend(Search *search, Batch *batch)
{
	Batch spare = create_spare(batch);

	for (uint32 row = 0; row < batch->row_count; row++)
	{
		batch_copy_row(&spare, batch, row);
		if (spare.sample_count >= PRIVATE_BATCH_SAMPLES || row == batch->row_count - 1)
			run_in_backend(search, &spare);
	}
	batch_reset(batch);
}

static int
compare_matches(const void *a, const void *b, void *unused)
{
	return memcmp(a, b, sizeof(Match));
}

void
verify_in_backend(Search *search, Batch *batch, JobMatches *found)
{
	Batch spare = create_spare(batch);
	uint32 *originals = MemoryContextAlloc(spare.lasting, batch->row_count * sizeof(uint32));
	bool *has_match = MemoryContextAllocZero(spare.lasting, batch->row_count * sizeof(bool));
	JobMatches expected;

	for (uint32 at = 0; at < found->match_count; at++)
		has_match[found->matches[at].row] = true;
	for (uint32 row = 0; row < batch->row_count; row++)
		if (has_match[row])
		{
			originals[spare.row_count] = row;
			batch_copy_row(&spare, batch, row);
			spare.rows[spare.row_count - 1].rank = batch->rows[row].rank;
		}
	spare.queries = batch->queries;
	spare.is_ranked = true;
	expected = compute(search, &spare);

	for (uint32 at = 0; at < expected.match_count; at++)
		expected.matches[at].row = originals[expected.matches[at].row];
	qsort_interruptible(expected.matches, expected.match_count, sizeof(Match), compare_matches,
	                    NULL);
	qsort_interruptible(found->matches, found->match_count, sizeof(Match), compare_matches, NULL);
	if (expected.match_count != found->match_count ||
	    memcmp(expected.matches, found->matches, found->match_count * sizeof(Match)) != 0)
		report_wrong_gpu(batch->link->began.device);
}
