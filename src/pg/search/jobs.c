/* Sends batches to the service, and falls back when it fails. */
#include "postgres.h"

#include "access/xact.h"

#include "engine/base/clock.h"
#include "pg/base/settings.h"
#include "pg/search/search_state.h"

/*
 * One search in a process may keep links between rows, or GROUP BY could take buffers for each
 * group. Any other is a guest: it gathers a batch first, and has a link only while that runs.
 */
static Search *link_owner;

/* It stays set if an error ends the wait for a job. */
static Search *waiting_search;

static void
hang_up(Batch *batch)
{
	if (batch->link != NULL)
		link_close(batch->link);
	batch->link = NULL;
}

static void
disown_links(void *search)
{
	if (link_owner == search)
		link_owner = NULL;
	if (waiting_search == search)
		waiting_search = NULL;
}

/* A cursor that has failed keeps its memory until it is closed, but its job should stop now. */
static void
cancel_abandoned_jobs(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
                      void *unused)
{
	if (event == SUBXACT_EVENT_ABORT_SUB && waiting_search != NULL)
	{
		hang_up(&waiting_search->batches[0]);
		hang_up(&waiting_search->batches[1]);
		disown_links(waiting_search);
	}
}

static void
enter_service(Search *search)
{
	static bool has_callback;

	if (!has_callback)
		RegisterSubXactCallback(cancel_abandoned_jobs, NULL);
	has_callback = true;
	if (link_owner == NULL)
		link_owner = search;
	if (search->disowner.func == NULL)
	{
		search->disowner = (MemoryContextCallback){disown_links, search};
		MemoryContextRegisterResetCallback(search->context, &search->disowner);
		search->batches[1] =
			batch_create(search->context, search->filling->key_type, search->filling->channels);
	}
}

static bool
is_guest(const Search *search)
{
	return link_owner != NULL && link_owner != search;
}

/* The staging buffer holds the queries' points, and then the samples. */
static bool
begin_staging(Search *search, Batch *batch, uint32 size)
{
	const Request *request = search->request;
	uint32 floats = request->point_count + batch->sample_count + size;
	bool has_points;

	enter_service(search);
	if (batch->link != NULL && batch->link->failure != FAILURE_NONE)
		hang_up(batch);
	if (batch->link == NULL)
		batch->link = routing_open_link(search->context);
	has_points = batch->link->usable_bytes > 0 && floats <= batch->link->began.staging_floats;

	batch->is_staged = false;
	if (!routing_begin(&search->routing, batch->link, floats))
		return false;

	if (!has_points)
		memcpy(batch->link->staging, request->points, request->point_count * sizeof(float));
	if (batch->sample_count > 0)
		memcpy(batch->link->staging + request->point_count, batch->samples,
		       batch->sample_count * sizeof(float));
	batch->samples = batch->link->staging + request->point_count;
	batch->is_staged = true;
	return true;
}

bool
stage_batch(Search *search, uint32 size)
{
	Batch *batch = search->filling;
	uint32 floats = search->request->point_count + batch->sample_count + size;

	if (!batch->is_staged)
		return !is_guest(search) && is_worth_sending(&search->routing) &&
		       begin_staging(search, batch, size);
	if (floats > batch->link->began.staging_floats)
		return begin_staging(search, batch, size);
	if (link_prepare(batch->link, floats))
		return true;
	give_up_on(&search->routing, batch->link, false);
	return false;
}

static void
send_job(const Search *search, Batch *batch)
{
	const Request *request = search->request;
	RunRequest run = {request->options,
	                  batch->is_ranked,
	                  request->query_count,
	                  batch->row_count,
	                  batch->has_ids ? batch->row_count : 0,
	                  request->point_count,
	                  batch->sample_count};
	struct iovec parts[] = {{&run, sizeof(run)},
	                        {batch->queries, run.query_count * sizeof(JobQuery)},
	                        {batch->rows, run.row_count * sizeof(Row)},
	                        {batch->ids, run.id_count * sizeof(ValueId)}};

	link_send(batch->link, REQUEST_RUN, parts, lengthof(parts));
	batch->is_running = true;
}

static bool
receive_matches(Search *search, Batch *batch, JobMatches *found)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->scratch);
	double began = clock_seconds();
	size_t size;
	RunReply *reply;

	waiting_search = search;
	reply = link_receive(batch->link, &size);
	waiting_search = NULL;
	MemoryContextSwitchTo(caller);
	search->busy_seconds += clock_seconds() - began;
	if (reply == NULL)
		return false;
	search->best->statistics.copy_seconds += reply->copy_seconds;
	search->best->statistics.kernel_seconds += reply->kernel_seconds;
	*found = (JobMatches){(Match *) (reply + 1), (size - sizeof(RunReply)) / sizeof(Match),
	                      reply->scale, reply->row_out_of_range, reply->needs_ranks};
	return true;
}

static void
collect(Search *search, Batch *batch)
{
	const Began *began = &batch->link->began;
	JobMatches found;
	bool succeeded = receive_matches(search, batch, &found);

	if (succeeded && found.needs_ranks)
	{
		search->has_ties = true;
		batch_rank(batch);
		send_job(search, batch);
		succeeded = receive_matches(search, batch, &found);
	}
	if (!succeeded)
	{
		give_up_on(&search->routing, batch->link, began->on_gpu);
		rerun_in_backend(search, batch);
		hang_up(batch);
		return;
	}
	if (gpusdtw_verify && began->on_gpu && found.match_count > 0)
		verify_in_backend(search, batch, &found);
	batch_report(batch, &found, search->best);
	count_batch(search, batch, began->on_gpu, began->device);
	batch_reset(batch);
}

static Batch *
other_batch(Search *search)
{
	return &search->batches[search->filling == &search->batches[0]];
}

/* On the CPU the reader waits, and lends its core to the job. */
static void
run_in_service(Search *search)
{
	Batch *batch = search->filling;
	Batch *other = other_batch(search);

	prepare_job(search, batch);
	send_job(search, batch);
	search->has_sent_job = true;
	if (other->is_running)
		collect(search, other);
	if (batch->link->began.on_gpu)
		search->filling = other;
	else
	{
		hang_up(other);
		collect(search, batch);
	}
}

void
run_filling_batch(Search *search)
{
	Batch *batch = search->filling;
	bool as_guest = is_guest(search);

	if (!batch->is_staged &&
	    !(is_worth_sending(&search->routing) && begin_staging(search, batch, 0)))
		run_in_backend(search, batch);
	else
		run_in_service(search);
	if (as_guest)
		leave_service(search);
}

void
leave_service(Search *search)
{
	if (other_batch(search)->is_running)
		collect(search, other_batch(search));
	for (size_t at = 0; at < lengthof(search->batches); at++)
	{
		if (search->batches[at].is_staged)
			batch_reset(&search->batches[at]);
		hang_up(&search->batches[at]);
	}
	disown_links(search);
}
