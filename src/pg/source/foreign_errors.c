/*
 * postgres_fdw names a server only if it cannot connect. Any later error shows just the remote SQL,
 * which may be the same for every shard. So each scan gets a copy of its wrapper's routines that
 * adds the name.
 */
#include "postgres.h"

#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "nodes/nodeFuncs.h"

#include "pg/source/foreign_errors.h"

typedef struct NamingRoutine
{
	FdwRoutine routine; /* first, so that a scan's routine is this */
	const FdwRoutine *real;
	const char *server;
} NamingRoutine;

static const NamingRoutine *
naming_of(const PlanState *scan)
{
	return (const NamingRoutine *) ((const ForeignScanState *) scan)->fdwroutine;
}

static void
rethrow_with_name(const PlanState *scan)
{
	ErrorData *error;

	MemoryContextSwitchTo(scan->state->es_query_cxt);
	error = CopyErrorData();
	FlushErrorState();
	error->message = psprintf("foreign server \"%s\": %s", naming_of(scan)->server, error->message);
	ReThrowError(error);
}

static TupleTableSlot *
iterate(ForeignScanState *scan)
{
	TupleTableSlot *volatile slot = NULL;

	PG_TRY();
	{
		slot = naming_of(&scan->ss.ps)->real->IterateForeignScan(scan);
	}
	PG_CATCH();
	{
		rethrow_with_name(&scan->ss.ps);
	}
	PG_END_TRY();
	return slot;
}

static void
call_async(void (*callback)(AsyncRequest *), AsyncRequest *request)
{
	PG_TRY();
	{
		callback(request);
	}
	PG_CATCH();
	{
		rethrow_with_name(request->requestee);
	}
	PG_END_TRY();
}

static void
request_row(AsyncRequest *request)
{
	call_async(naming_of(request->requestee)->real->ForeignAsyncRequest, request);
}

static void
configure_wait(AsyncRequest *request)
{
	call_async(naming_of(request->requestee)->real->ForeignAsyncConfigureWait, request);
}

static void
notify(AsyncRequest *request)
{
	call_async(naming_of(request->requestee)->real->ForeignAsyncNotify, request);
}

static bool
name_errors_under(PlanState *plan, void *unused)
{
	if (IsA(plan, ForeignScanState))
	{
		ForeignScanState *scan = (ForeignScanState *) plan;
		NamingRoutine *naming =
			MemoryContextAlloc(plan->state->es_query_cxt, sizeof(NamingRoutine));

		*naming =
			(NamingRoutine){*scan->fdwroutine, scan->fdwroutine,
		                    GetForeignServer(((ForeignScan *) plan->plan)->fs_server)->servername};
		naming->routine.IterateForeignScan = iterate;
		naming->routine.ForeignAsyncRequest = request_row;
		naming->routine.ForeignAsyncConfigureWait = configure_wait;
		naming->routine.ForeignAsyncNotify = notify;
		scan->fdwroutine = &naming->routine;
	}
	return planstate_tree_walker(plan, name_errors_under, NULL);
}

void
name_foreign_errors(PlanState *plan)
{
	name_errors_under(plan, NULL);
}
