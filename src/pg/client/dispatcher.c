#include "postgres.h"

#include "cpu/base/kernels.h"
#include "engine/base/clock.h"
#include "pg/base/backend_host.h"
#include "pg/base/settings.h"
#include "pg/client/dispatcher.h"

/* A core does about this much while the service takes a job and hands it back. */
#define SERVICE_CELLS 2e7

/* A core does about this much while a GPU is opened. */
#define GPU_OPENING_CELLS 1e10

Dispatcher
dispatcher_create(const WorkMethods *methods, double cells)
{
	return (Dispatcher){methods, CurrentMemoryContext,
	                    gpusdtw_device == DEVICE_CPU ? ROUTE_SERVICE_CPU : ROUTE_GPU, cells};
}

bool
is_work_for_gpu(double cells)
{
	return gpusdtw_device == DEVICE_GPU ||
	       (gpusdtw_device == DEVICE_AUTO && cells >= SERVICE_CELLS);
}

bool
dispatcher_is_guest(const Dispatcher *dispatcher)
{
	return link_is_held_by_another(dispatcher, dispatcher->methods->request);
}

static bool
is_worth_sending(const Dispatcher *dispatcher)
{
	if (dispatcher->route == ROUTE_BACKEND ||
	    (dispatcher->route == ROUTE_SERVICE_CPU && gpusdtw_max_cores == 1))
		return false;
	return gpusdtw_device == DEVICE_GPU || dispatcher->cells >= SERVICE_CELLS;
}

static GpuWish
gpu_wish(const Dispatcher *dispatcher)
{
	if (dispatcher->route != ROUTE_GPU)
		return GPU_UNWANTED;
	if (gpusdtw_device == DEVICE_GPU || dispatcher->cells >= GPU_OPENING_CELLS * gpusdtw_max_cores)
		return GPU_AWAITED;
	return GPU_IF_READY;
}

static void
report_no_gpu(const char *problem)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg("no GPU can be used"),
	        errdetail("%s", problem),
	        errhint("Set gpusdtw.device to auto or cpu, to search without one."));
}

void
report_wrong_gpu(const char *device)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
	        errmsg("the GPU's matches differ from the CPU's"),
	        errdetail("The GPU is \"%s\".", device),
	        errhint("Set gpusdtw.device to cpu, and check the GPU and its driver."));
}

/* For a link that has failed. It raises an error unless the work can go on elsewhere. */
static void
fall_back(Work *work, bool was_on_gpu)
{
	Dispatcher *dispatcher = work->dispatcher;
	const Link *link = work->link;

	if (link->failure == FAILURE_TOO_MANY_MATCHES || gpusdtw_device == DEVICE_GPU)
	{
		link_close_all(dispatcher);
		if (link->failure == FAILURE_TOO_MANY_MATCHES || was_on_gpu)
			report_failure(link->failure, link->problem);
		report_no_gpu(link->problem);
	}
	elog(DEBUG1, "gpusdtw falls back to the CPU: %s", link->problem);
	dispatcher->route = Max(dispatcher->route, was_on_gpu ? ROUTE_SERVICE_CPU : ROUTE_BACKEND);
}

bool
work_stage(Work *work, uint32 floats)
{
	Dispatcher *dispatcher = work->dispatcher;

	Assert(!work->is_sent);
	if (!is_worth_sending(dispatcher))
		return false;
	if (work->link != NULL && work->link->failure != FAILURE_NONE)
		work_hang_up(work);
	if (work->link == NULL)
		work->link = link_open(dispatcher->context,
		                       gpusdtw_device == DEVICE_GPU ? WAIT_FOR_RESTART : START_IF_ABSENT,
		                       dispatcher, dispatcher->methods->request);
	if (!link_begin(work->link, gpu_wish(dispatcher), floats) || !link_prepare(work->link, floats))
	{
		fall_back(work, false);
		work_hang_up(work);
		return false;
	}
	if (gpusdtw_device == DEVICE_GPU && !work_is_on_gpu(work))
		report_no_gpu(work->link->began.gpu_problem);
	return true;
}

bool
work_extend(Work *work, uint32 floats)
{
	Assert(floats <= work->link->began.staging_floats);
	if (link_prepare(work->link, floats))
		return true;
	fall_back(work, false);
	return false;
}

void
work_send(Work *work, const struct iovec *parts, int part_count)
{
	link_send(work->link, work->dispatcher->methods->request, parts, part_count);
	work->is_sent = true;
}

/* A cursor that has failed keeps its memory until it is closed, but its work should stop now. */
static void *
receive_reply(Work *work, size_t *size)
{
	MemoryContext caller = MemoryContextSwitchTo(work->replies);
	double began = clock_seconds();
	void *volatile reply = NULL;

	PG_TRY();
	{
		reply = link_receive(work->link, size);
	}
	PG_CATCH();
	{
		link_close_all(work->dispatcher);
		PG_RE_THROW();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	work->dispatcher->wait_seconds += clock_seconds() - began;
	return reply;
}

bool
work_advance(Work *work)
{
	const WorkMethods *methods = work->dispatcher->methods;

	while (work->is_sent)
	{
		size_t size = 0;
		void *reply = receive_reply(work, &size);

		if (reply != NULL)
		{
			work->is_sent = methods->take_reply(work, reply, size);
			if (!work->is_sent && gpusdtw_verify && work_is_on_gpu(work) &&
			    !methods->agrees_with_cpu(work))
				report_wrong_gpu(work->link->began.device);
			return work->is_sent;
		}
		work->is_sent = false;
		fall_back(work, work_is_on_gpu(work));
		if (methods->start_over != NULL)
			methods->start_over(work);
	}
	return methods->advance_in_backend(work);
}

void
work_hang_up(Work *work)
{
	if (work->link != NULL)
		link_close(work->link);
	work->link = NULL;
	work->is_sent = false;
}

bool
work_is_on_gpu(const Work *work)
{
	return work->link != NULL && work->link->began.on_gpu;
}

void
work_note_device(const Work *work, Statistics *statistics)
{
	statistics_note_device(statistics, work_is_on_gpu(work),
	                       work->link != NULL ? work->link->began.device : best_kernels()->name);
}
