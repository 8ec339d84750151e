#include "postgres.h"

#include "utils/memutils.h"

#include "cpu/cpu_device.h"
#include "engine/base/clock.h"
#include "pg/search/backend_jobs.h"

BackendJobs
backend_jobs_create(const Request *request, BestMatches *best)
{
	return (BackendJobs){request, best, backend_host(CurrentMemoryContext)};
}

/* The matches last until they are reported. */
static JobMatches
compute(BackendJobs *backend, Batch *batch)
{
	const Request *request = backend->request;
	BackendHost memory = backend_host(batch->results);
	Job job = {batch->options,   batch->is_ranked,    request->query_count,
	           batch->row_count, batch->sample_count, batch->queries,
	           batch->rows,      request->points,     batch->samples};
	double began = clock_seconds();
	double seconds;
	JobMatches found;

	if (backend->cpu == NULL)
		backend->cpu = cpu_device_create(best_kernels(), &backend->memory.host);
	found = engine_run(&job, backend->cpu, &memory.host);
	seconds = clock_seconds() - began;
	backend->seconds += seconds;
	backend->best->statistics.kernel_seconds += seconds;
	return found;
}

static void
run_job(BackendJobs *backend, Batch *batch)
{
	JobMatches found;

	batch_seal(batch, backend->request, backend->best);
	found = compute(backend, batch);
	if (found.needs_ranks)
	{
		batch_break_ties(batch, backend->best);
		found = compute(backend, batch);
	}
	statistics_note_device(&backend->best->statistics, false, best_kernels()->name);
	batch_report(batch, backend->request, &found, backend->best);
}

void
backend_jobs_run(BackendJobs *backend, Batch *batch)
{
	while (batch->row_count > 0)
		run_job(backend, batch);
}

static Batch
create_spare(const Batch *batch)
{
	return batch_create(
		AllocSetContextCreate(batch->results, "gpusdtw spare batch", ALLOCSET_DEFAULT_SIZES),
		batch->key_type, batch->channels);
}

void
backend_jobs_rerun(BackendJobs *backend, Batch *batch)
{
	Batch spare = create_spare(batch);
	uint32 row_count = batch->row_count + batch->waiting_rows;

	for (uint32 row = 0; row < row_count; row++)
	{
		batch_copy_row(&spare, batch, row);
		if (spare.sample_count >= PRIVATE_BATCH_SAMPLES || row == row_count - 1)
			backend_jobs_run(backend, &spare);
	}
	batch_reset(batch);
}

static int
compare_matches(const void *a, const void *b, void *unused)
{
	return memcmp(a, b, sizeof(Match));
}

bool
backend_jobs_agree(BackendJobs *backend, Batch *batch, JobMatches *found)
{
	Batch spare = create_spare(batch);
	uint32 *originals = MemoryContextAlloc(spare.lasting, batch->row_count * sizeof(uint32));
	bool *has_match = MemoryContextAllocZero(spare.lasting, batch->row_count * sizeof(bool));
	JobMatches expected;

	if (found->match_count == 0)
		return true;
	for (uint32 at = 0; at < found->match_count; at++)
		has_match[found->matches[at].row] = true;
	for (uint32 row = 0; row < batch->row_count; row++)
		if (has_match[row])
		{
			originals[spare.row_count] = row;
			batch_copy_row(&spare, batch, row);
			spare.rows[spare.row_count - 1].rank = batch->rows[row].rank;
		}
	spare.options = batch->options;
	spare.queries = batch->queries;
	spare.is_ranked = true;
	expected = compute(backend, &spare);

	for (uint32 at = 0; at < expected.match_count; at++)
		expected.matches[at].row = originals[expected.matches[at].row];
	qsort_interruptible(expected.matches, expected.match_count, sizeof(Match), compare_matches,
	                    NULL);
	qsort_interruptible(found->matches, found->match_count, sizeof(Match), compare_matches, NULL);
	return expected.match_count == found->match_count &&
	       memcmp(expected.matches, found->matches, found->match_count * sizeof(Match)) == 0;
}
