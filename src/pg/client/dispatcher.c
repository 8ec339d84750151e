#include "postgres.h"

#include "pg/base/backend_host.h"
#include "pg/base/settings.h"
#include "pg/client/dispatcher.h"

/* A core does about this much while a GPU is opened. */
#define GPU_OPENING_CELLS 1e10

Routing
first_routing(double cells)
{
	return (Routing){gpusdtw_device == DEVICE_CPU ? ROUTE_SERVICE_CPU : ROUTE_GPU, cells};
}

bool
is_worth_sending(const Routing *routing)
{
	if (routing->route == ROUTE_BACKEND ||
	    (routing->route == ROUTE_SERVICE_CPU && gpusdtw_max_cores == 1))
		return false;
	return gpusdtw_device == DEVICE_GPU || routing->cells >= SERVICE_CELLS;
}

Link *
routing_open_link(MemoryContext context)
{
	return link_open(context, gpusdtw_device == DEVICE_GPU ? WAIT_FOR_RESTART : START_IF_ABSENT);
}

static GpuWish
gpu_wish(const Routing *routing)
{
	if (routing->route != ROUTE_GPU)
		return GPU_UNWANTED;
	if (gpusdtw_device == DEVICE_GPU || routing->cells >= GPU_OPENING_CELLS * gpusdtw_max_cores)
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

bool
routing_begin(Routing *routing, Link *link, uint32 floats)
{
	if (!link_begin(link, gpu_wish(routing), floats) || !link_prepare(link, floats))
	{
		give_up_on(routing, link, false);
		return false;
	}
	if (gpusdtw_device == DEVICE_GPU && !link->began.on_gpu)
		report_no_gpu(link->began.gpu_problem);
	return true;
}

void
give_up_on(Routing *routing, const Link *link, bool was_on_gpu)
{
	if (link->failure == FAILURE_TOO_MANY_MATCHES || (gpusdtw_device == DEVICE_GPU && was_on_gpu))
		report_failure(link->failure, link->problem);
	if (gpusdtw_device == DEVICE_GPU)
		report_no_gpu(link->problem);
	elog(DEBUG1, "gpusdtw falls back to the CPU: %s", link->problem);
	routing->route = Max(routing->route, was_on_gpu ? ROUTE_SERVICE_CPU : ROUTE_BACKEND);
}

void
report_wrong_gpu(const char *device)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
	        errmsg("the GPU's matches differ from the CPU's"),
	        errdetail("The GPU is \"%s\".", device),
	        errhint("Set gpusdtw.device to cpu, and check the GPU and its driver."));
}
