/* What the last search did, and the functions behind gpusdtw_devices and gpusdtw_progress. */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "utils/acl.h"
#include "utils/timestamp.h"

#include "cpu/base/kernels.h"
#include "pg/base/returning.h"
#include "pg/base/statistics.h"
#include "pg/client/link.h"

/* Returns the reply's body, or NULL and why not. */
static void *
ask_service(RequestKind kind, Patience patience, size_t *size, const char **problem)
{
	Link *link = link_open(CurrentMemoryContext, patience, NULL, kind);
	void *body;

	*size = 0;
	link_send(link, kind, NULL, 0);
	body = link_receive(link, size);
	link_close(link);
	*problem = link->problem;
	return body;
}

static bool
sees_all_statistics(void)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
}

/* Only the GPU in use has the sizes that searches change, and those are not shown to all. */
static void
put_device(FunctionCallInfo fcinfo, const char *device, const GpuStatus *status)
{
	bool is_usable = status->problem[0] == '\0';
	bool no_memory = status->memory_bytes == 0;
	Datum values[] = {
		CStringGetTextDatum(device),
		CStringGetTextDatum(status->library),
		CStringGetTextDatum(status->name),
		BoolGetDatum(is_usable),
		CStringGetTextDatum(status->problem),
		Int64GetDatum((int64) status->memory_bytes),
		Int64GetDatum((int64) status->workspace_bytes),
		Int64GetDatum((int64) status->staging_bytes),
		Int64GetDatum((int64) status->cache_bytes),
		Int64GetDatum((int64) status->cache_rows),
	};
	bool no_use = no_memory || !is_usable || !sees_all_statistics();
	bool nulls[] = {false,
	                status->library[0] == '\0',
	                status->name[0] == '\0',
	                false,
	                is_usable,
	                no_memory,
	                no_use,
	                no_use,
	                no_use,
	                no_use};

	return_row(fcinfo, values, nulls);
}

PG_FUNCTION_INFO_V1(gpusdtw_list_devices);
Datum
gpusdtw_list_devices(PG_FUNCTION_ARGS)
{
	GpuStatus cpu = {"simd"};
	GpuStatus unknown = {""};
	const char *problem;
	size_t size;
	const GpuStatus *gpus = ask_service(REQUEST_GPUS, WAIT_FOR_RESTART, &size, &problem);

	InitMaterializedSRF(fcinfo, 0);
	strlcpy(cpu.name, best_kernels()->name, sizeof(cpu.name));
	put_device(fcinfo, "cpu", &cpu);
	strlcpy(unknown.problem, problem, sizeof(unknown.problem));
	if (gpus == NULL)
		put_device(fcinfo, "gpu", &unknown);
	for (size_t at = 0; gpus != NULL && at < size / sizeof(GpuStatus); at++)
		put_device(fcinfo, "gpu", &gpus[at]);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(gpusdtw_list_progress);
Datum
gpusdtw_list_progress(PG_FUNCTION_ARGS)
{
	bool sees_all = sees_all_statistics();
	const char *problem;
	size_t size;
	const Progress *searches = ask_service(REQUEST_PROGRESS, ONLY_IF_RUNNING, &size, &problem);

	InitMaterializedSRF(fcinfo, 0);
	for (size_t at = 0; searches != NULL && at < size / sizeof(Progress); at++)
	{
		const Progress *progress = &searches[at];
		Datum values[] = {
			Int32GetDatum(progress->search.pid),
			ObjectIdGetDatum(progress->search.role),
			TimestampTzGetDatum(progress->search.started),
			CStringGetTextDatum(progress->on_gpu ? "gpu" : "cpu"),
			Int64GetDatum((int64) progress->rows_done),
			Float8GetDatum(progress->cells_done),
			Float8GetDatum(progress->cells_running),
		};

		if (sees_all || has_privs_of_role(GetUserId(), progress->search.role))
			return_row(fcinfo, values, NULL);
	}
	return (Datum) 0;
}

static void
put_search(FunctionCallInfo fcinfo, const Statistics *last)
{
	bool had_rows = last->device[0] != '\0';
	Datum values[] = {
		CStringGetTextDatum(last->on_gpu ? "gpu" : "cpu"),
		CStringGetTextDatum(last->device),
		Int32GetDatum(last->readers),
		Int64GetDatum(last->rows),
		Int64GetDatum(last->samples),
		Float8GetDatum(last->cells),
		Int64GetDatum(last->cache_hits),
		Float8GetDatum(1000 * last->read_seconds),
		Float8GetDatum(1000 * last->copy_seconds),
		Float8GetDatum(1000 * last->kernel_seconds),
	};
	bool nulls[lengthof(values)] = {!had_rows, !had_rows};

	return_row(fcinfo, values, nulls);
}

PG_FUNCTION_INFO_V1(gpusdtw_last_search);
Datum
gpusdtw_last_search(PG_FUNCTION_ARGS)
{
	const Statistics *last = statistics_of_last_search();

	InitMaterializedSRF(fcinfo, 0);
	if (last != NULL)
		put_search(fcinfo, last);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(gpusdtw_last_computed_share);
Datum
gpusdtw_last_computed_share(PG_FUNCTION_ARGS)
{
	const Statistics *last = statistics_of_last_search();

	if (last == NULL || last->prunable_cells == 0)
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(statistics_computed_share(last));
}
