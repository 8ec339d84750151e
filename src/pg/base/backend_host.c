#include "postgres.h"

#include "miscadmin.h"

#include "engine/base/job.h"
#include "pg/base/backend_host.h"

void
report_failure(Failure failure, const char *message)
{
	if (failure == FAILURE_INVARIANT)
		elog(ERROR, "an assertion failed in gpusdtw: %s", message);
	if (failure == FAILURE_TOO_MANY_MATCHES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("more than %u matches in one batch of rows", MAX_JOB_MATCHES),
		        errhint("Give k or per_row, or a lower max_distance."));
	ereport(ERROR, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
	        errmsg("the search failed on the GPU: %s", message),
	        errhint("With gpusdtw.device set to auto, the CPU takes over."));
}

static void *
resize(Host *host, void *memory, size_t size)
{
	MemoryContext context =
		host == &current_host ? CurrentMemoryContext : ((BackendHost *) host)->context;

	return memory != NULL ? repalloc_huge(memory, size) : MemoryContextAllocHuge(context, size);
}

static void
release(Host *host, void *memory)
{
	pfree(memory);
}

static bool
keep_going(Host *host)
{
	CHECK_FOR_INTERRUPTS();
	return true;
}

static void
fail(Host *host, Failure failure, const char *message)
{
	report_failure(failure, message);
}

Host current_host = {resize, release, keep_going, fail, NULL, 1};
