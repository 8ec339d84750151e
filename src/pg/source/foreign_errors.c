/*
 * postgres_fdw names a server only if it cannot connect. Any later error shows just the remote SQL,
 * which may be the same for every shard. The executor keeps no note of the node that is running,
 * but a node's timer is set exactly while it runs. So each foreign scan gets a timer, as in
 * EXPLAIN.
 */
#include "postgres.h"

#include "executor/instrument.h"
#include "foreign/foreign.h"
#include "nodes/nodeFuncs.h"

#include "pg/source/foreign_errors.h"

typedef struct TimedScan
{
	const Instrumentation *timer;
	const char *server;
} TimedScan;

static bool
time_foreign_scans(PlanState *plan, void *scans)
{
	if (IsA(plan, ForeignScanState))
	{
		TimedScan *scan = palloc(sizeof(TimedScan));

		if (plan->instrument == NULL)
			plan->instrument = InstrAlloc(1, INSTRUMENT_TIMER, plan->async_capable);
		plan->instrument->need_timer = true;
		*scan = (TimedScan){plan->instrument,
		                    GetForeignServer(((ForeignScan *) plan->plan)->fs_server)->servername};
		*(List **) scans = lappend(*(List **) scans, scan);
	}
	return planstate_tree_walker(plan, time_foreign_scans, scans);
}

static void
name_running_server(void *scans)
{
	ListCell *cell;

	foreach (cell, (List *) scans)
	{
		const TimedScan *scan = lfirst(cell);

		if (!INSTR_TIME_IS_ZERO(scan->timer->starttime))
			errcontext("foreign server \"%s\"", scan->server);
	}
}

ErrorContextCallback
foreign_error_context(PlanState *plan)
{
	List *scans = NIL;

	time_foreign_scans(plan, &scans);
	return (ErrorContextCallback){error_context_stack, name_running_server, scans};
}
