#include "postgres.h"

#include "utils/memutils.h"

#include "cpu/cpu_device.h"
#include "engine/base/clock.h"
#include "engine/search/engine.h"
#include "pg/base/value_id.h"
#include "pg/client/dispatcher.h"
#include "pg/search/jobs.h"

typedef struct Slot
{
	Work work;
	Jobs *jobs;
	Batch batch;
	JobMatches found; /* from the service */
	uint64 number;    /* of its job, among those that were sent */
} Slot;

struct Jobs
{
	const Request *request;
	BestMatches *best;
	Dispatcher dispatcher;

	/* For the batches that run on the SIMD kernels, in this process. */
	BackendHost memory;
	SearchDevice *cpu;
	double backend_seconds;

	/* One may fill while the others run. Each is set up when it is first needed. */
	Slot slots[3];
	Slot *filling;
	uint64 sent_count;

	uint64 staging_count;
	bool is_light;
	bool keeps_batch; /* the service has no core to add to the one that is filling */
};

static void
send_job(Slot *slot)
{
	const Request *request = slot->jobs->request;
	const Batch *batch = &slot->batch;
	RunRequest run = {batch->options,
	                  batch->is_ranked,
	                  request->query_count,
	                  batch->row_count,
	                  batch->has_ids ? batch->row_count : batch->part_count,
	                  request->point_count,
	                  batch->sample_count,
	                  batch->part_count};
	struct iovec parts[] = {
		{&run, sizeof(run)},
		{batch->queries, run.query_count * sizeof(JobQuery)},
		{batch->rows, run.row_count * sizeof(Row)},
		{batch->has_ids ? batch->ids : batch->part_ids, run.id_count * sizeof(ValueId)},
		{batch->parts, run.part_count * sizeof(Part)}};

	work_send(&slot->work, parts, lengthof(parts));
}

static bool
take_matches(Work *work, void *body, size_t size)
{
	Slot *slot = (Slot *) work;
	BestMatches *best = slot->jobs->best;
	RunReply *reply = body;

	best->statistics.copy_seconds += reply->copy_seconds;
	best->statistics.kernel_seconds += reply->kernel_seconds;
	slot->found = (JobMatches){.matches = (Match *) (reply + 1),
	                           .match_count = (size - sizeof(RunReply)) / sizeof(Match),
	                           .skipped_cells = reply->skipped_cells,
	                           .windows = reply->windows,
	                           .aligned_windows = reply->aligned_windows,
	                           .row_out_of_range = reply->row_out_of_range,
	                           .needs_ranks = reply->needs_ranks};
	if (!reply->needs_ranks)
		return false;
	batch_break_ties(&slot->batch, best);
	send_job(slot);
	return true;
}

/* The matches last until they are reported. */
static JobMatches
compute(Jobs *jobs, Batch *batch)
{
	const Request *request = jobs->request;
	BackendHost memory = backend_host(batch->results);
	Job job = {batch->options,   batch->is_ranked,    request->query_count,
	           batch->row_count, batch->sample_count, batch->queries,
	           batch->rows,      request->points,     batch->samples};
	double began = clock_seconds();
	double seconds;
	JobMatches found;

	if (jobs->cpu == NULL)
		jobs->cpu = cpu_device_create(best_kernels(), &jobs->memory.host);
	found = engine_run(&job, jobs->cpu, &memory.host);
	seconds = clock_seconds() - began;
	jobs->backend_seconds += seconds;
	jobs->best->statistics.kernel_seconds += seconds;
	return found;
}

/* Runs a batch that is in the backend's memory, and reports it. */
static void
run_private(Jobs *jobs, Batch *batch)
{
	while (batch->row_count > 0)
	{
		JobMatches found;

		batch_seal(batch, jobs->request, jobs->best);
		found = compute(jobs, batch);
		if (found.needs_ranks)
		{
			batch_break_ties(batch, jobs->best);
			found = compute(jobs, batch);
		}
		statistics_note_device(&jobs->best->statistics, false, best_kernels()->name);
		batch_report(batch, jobs->request, &found, jobs->best);
	}
}

static Batch
create_spare(const Batch *batch)
{
	return batch_create(
		AllocSetContextCreate(batch->results, "gpusdtw spare batch", ALLOCSET_DEFAULT_SIZES),
		batch->key_type, batch->channels);
}

/* Likewise, for a staged batch that the service did not finish. */
static void
rerun_staged(Jobs *jobs, Batch *batch)
{
	Batch spare = create_spare(batch);
	uint32 row_count = batch->row_count + batch->waiting_rows;

	for (uint32 row = 0; row < row_count; row++)
	{
		batch_copy_row(&spare, batch, row);
		if (spare.sample_count >= PRIVATE_BATCH_SAMPLES || row == row_count - 1)
			run_private(jobs, &spare);
	}
	batch_reset(batch);
}

/* This reports the batch's matches, and empties it. */
static bool
run_slot_in_backend(Work *work)
{
	Slot *slot = (Slot *) work;

	if (slot->batch.is_staged)
	{
		rerun_staged(slot->jobs, &slot->batch);
		work_hang_up(work);
	}
	else
		run_private(slot->jobs, &slot->batch);
	return false;
}

static int
compare_matches(const void *a, const void *b, void *unused)
{
	return memcmp(a, b, sizeof(Match));
}

/* Whether the CPU finds the same matches in the rows that have any. It reorders them. */
static bool
agrees_with_cpu(Work *work)
{
	Slot *slot = (Slot *) work;
	const Batch *batch = &slot->batch;
	JobMatches *found = &slot->found;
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
	expected = compute(slot->jobs, &spare);

	for (uint32 at = 0; at < expected.match_count; at++)
		expected.matches[at].row = originals[expected.matches[at].row];
	qsort_interruptible(expected.matches, expected.match_count, sizeof(Match), compare_matches,
	                    NULL);
	qsort_interruptible(found->matches, found->match_count, sizeof(Match), compare_matches, NULL);
	return expected.match_count == found->match_count &&
	       memcmp(expected.matches, found->matches, found->match_count * sizeof(Match)) == 0;
}

static const WorkMethods search_methods = {REQUEST_RUN, take_matches, NULL, run_slot_in_backend,
                                           agrees_with_cpu};

static void
set_up_slot(Jobs *jobs, Slot *slot, KeyType key_type)
{
	slot->jobs = jobs;
	slot->batch = batch_create(jobs->dispatcher.context, key_type, jobs->request->options.channels);
	slot->work = (Work){&jobs->dispatcher, slot->batch.results};
}

Jobs *
jobs_begin(const Request *request, KeyType key_type, BestMatches *best, bool is_light)
{
	Jobs *jobs = palloc(sizeof(Jobs));

	*jobs = (Jobs){request,
	               best,
	               dispatcher_create(&search_methods, 0),
	               backend_host(CurrentMemoryContext),
	               .filling = jobs->slots,
	               .is_light = is_light};
	set_up_slot(jobs, jobs->filling, key_type);
	return jobs;
}

Batch *
jobs_batch(Jobs *jobs)
{
	return &jobs->filling->batch;
}

void
jobs_expect(Jobs *jobs, double cells)
{
	jobs->dispatcher.cells += cells;
}

/*
 * The staging buffer holds the queries' points, and then the samples. If every core has a reader,
 * a light batch stays where it is, unless it is so long that others may finish first and help.
 */
static bool
begin_staging(Jobs *jobs, uint32 size)
{
	const Request *request = jobs->request;
	Work *work = &jobs->filling->work;
	Batch *batch = &jobs->filling->batch;
	uint32 floats = request->point_count + batch->sample_count + size;
	const Link *link = work->link;
	bool has_points = link != NULL && link->failure == FAILURE_NONE && link->usable_bytes > 0 &&
	                  floats <= link->began.staging_floats;

	if (batch->is_staged)
	{
		Assert(batch->row_count == 0);
		batch_reset(batch);
	}
	if (jobs->keeps_batch && floats <= STAGING_FLOATS)
		return false;
	jobs->keeps_batch = false;
	if (!work_stage(work, floats))
		return false;
	link = work->link;
	if (!has_points)
		memcpy(link->staging, request->points, request->point_count * sizeof(float));
	jobs->keeps_batch = jobs->is_light && !link->began.on_gpu &&
	                    link->began.readers >= link->began.cores && floats <= STAGING_FLOATS;
	if (jobs->keeps_batch)
		return false;
	jobs->staging_count++;
	batch_move(batch, link->staging + request->point_count,
	           link->began.staging_floats - request->point_count, link->began.cached_samples);
	return true;
}

/*
 * One search in a process may keep links between rows, or GROUP BY could take buffers for each
 * group. Any other is a guest: it gathers a batch first, and has a link only while that runs.
 */
bool
jobs_stage(Jobs *jobs, uint32 size)
{
	Slot *slot = jobs->filling;
	const Batch *batch = &slot->batch;

	if (!batch->is_staged)
		return !dispatcher_is_guest(&jobs->dispatcher) && begin_staging(jobs, size);
	if (batch->sample_count + size > batch->room)
		return begin_staging(jobs, size);
	if (work_extend(&slot->work, jobs->request->point_count + batch->sample_count + size))
		return true;
	run_slot_in_backend(&slot->work);
	return false;
}

bool
jobs_have_cache(Jobs *jobs)
{
	return jobs->dispatcher.route == ROUTE_GPU && jobs_stage(jobs, 0) &&
	       jobs_batch(jobs)->cache_room > 0;
}

const Shape *
jobs_look_up(Jobs *jobs, ValueId *ids, int count)
{
	Link *link;
	size_t size;

	if (!jobs_have_cache(jobs))
		return NULL;
	link = jobs->filling->work.link;
	value_ids_complete(ids, count);
	link_send(link, REQUEST_LOOKUP, &(struct iovec){ids, count * sizeof(ValueId)}, 1);
	return link_receive(link, &size);
}

uint64
jobs_staging_number(const Jobs *jobs)
{
	return jobs->staging_count;
}

static void
start(Slot *slot)
{
	batch_seal(&slot->batch, slot->jobs->request, slot->jobs->best);
	send_job(slot);
}

static void
finish(Slot *slot)
{
	Jobs *jobs = slot->jobs;

	while (slot->batch.row_count > 0)
	{
		/* The backend has reported the matches already, if it ran the batch. */
		if (work_advance(&slot->work) || slot->batch.row_count == 0)
			continue;
		work_note_device(&slot->work, &jobs->best->statistics);
		batch_report(&slot->batch, jobs->request, &slot->found, jobs->best);
		if (slot->batch.row_count > 0)
			start(slot);
	}
}

/* Finishes the jobs that were sent first, until no more than so many are running. */
static void
finish_all_but(Jobs *jobs, uint64 running)
{
	for (uint64 back = lengthof(jobs->slots); back > running; back--)
		for (Slot *slot = jobs->slots; slot < jobs->slots + lengthof(jobs->slots); slot++)
			if (slot->work.is_sent && slot->number + back == jobs->sent_count)
				finish(slot);
}

static void
hang_up(Slot *slot)
{
	Assert(slot->batch.row_count == 0);
	if (slot->batch.is_staged)
		batch_reset(&slot->batch);
	work_hang_up(&slot->work);
}

static void
hang_up_others(Jobs *jobs)
{
	for (Slot *slot = jobs->slots; slot < jobs->slots + lengthof(jobs->slots); slot++)
		if (slot != jobs->filling)
			hang_up(slot);
}

/* On the CPU the reader waits and lends its core to the job, unless reading needs it as much. */
static bool
reads_meanwhile(const Slot *slot)
{
	const Began *began = &slot->work.link->began;

	return began->on_gpu || (slot->jobs->is_light && began->cores >= 2 * began->readers);
}

/*
 * A job of cached rows spends much of its time between short launches, so several run at once. But
 * the third waits for the first, which gives it a bound.
 */
static void
run_in_service(Jobs *jobs)
{
	Slot *slot = jobs->filling;
	bool is_cached = slot->batch.sample_count == 0;

	finish_all_but(jobs, is_cached && jobs->sent_count > 2 ? 2 : 1);
	slot->number = jobs->sent_count++;
	start(slot);
	finish_all_but(jobs, is_cached ? 2 : 1);
	if (!reads_meanwhile(slot))
	{
		finish_all_but(jobs, 1);
		hang_up_others(jobs);
		finish(slot);
		return;
	}
	for (jobs->filling = jobs->slots; jobs->filling->work.is_sent;)
		jobs->filling++;
	if (jobs->filling->jobs == NULL)
		set_up_slot(jobs, jobs->filling, slot->batch.key_type);
}

bool
jobs_have_started(const Jobs *jobs)
{
	return jobs->sent_count > 0;
}

bool
jobs_are_running(Jobs *jobs)
{
	bool are_running = false;

	for (Slot *slot = jobs->slots; slot < jobs->slots + lengthof(jobs->slots); slot++)
		are_running |= slot->work.is_sent;
	return are_running;
}

void
jobs_wait(Jobs *jobs)
{
	finish_all_but(jobs, 0);
}

/* The idle link goes first, which gives its core to the last job. */
static void
leave_service(Jobs *jobs)
{
	hang_up(jobs->filling);
	finish_all_but(jobs, 0);
	hang_up_others(jobs);
}

static void
run_kept(Jobs *jobs)
{
	Link *link = jobs->filling->work.link;
	const Statistics *statistics = &jobs->best->statistics;
	double earlier_cells;

	finish_all_but(jobs, 0);
	hang_up_others(jobs);
	earlier_cells = statistics->cells;
	link->done.rows = jobs_batch(jobs)->row_count;
	finish(jobs->filling);
	link->done.cells = (statistics->cells - earlier_cells) * jobs->request->options.channels;
	jobs->keeps_batch = false;
}

void
jobs_run(Jobs *jobs)
{
	bool is_guest = dispatcher_is_guest(&jobs->dispatcher);

	Assert(jobs_batch(jobs)->row_count > 0);
	if (jobs_batch(jobs)->is_staged || begin_staging(jobs, 0))
		run_in_service(jobs);
	else if (jobs->keeps_batch)
		run_kept(jobs);
	else
		finish(jobs->filling);
	if (is_guest)
		leave_service(jobs);
}

int64
jobs_least_tag(const Jobs *jobs)
{
	int64 least = PG_INT64_MAX;

	for (const Slot *slot = jobs->slots; slot < jobs->slots + lengthof(jobs->slots); slot++)
		for (uint32 row = 0; row < slot->batch.row_count + slot->batch.waiting_rows; row++)
			least = Min(least, slot->batch.keys[row].tag);
	return least;
}

double
jobs_end(Jobs *jobs)
{
	Assert(jobs_batch(jobs)->row_count == 0);
	leave_service(jobs);
	return jobs->backend_seconds + jobs->dispatcher.wait_seconds;
}
