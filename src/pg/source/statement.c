#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/instrument.h"
#include "foreign/foreign.h"
#include "jit/jit.h"
#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/snapmgr.h"

#include "engine/base/job.h"
#include "pg/base/backend_host.h"
#include "pg/base/compat.h"
#include "pg/base/problem.h"
#include "pg/source/statement.h"

/* A key, a time and the channels. */
#define MAX_VISITED_COLUMNS (2 + MAX_CHANNELS)

typedef struct Visit
{
	DestReceiver receiver;
	MemoryContext row_context;
	RowVisitor visit;
	void *argument;
	const bool *has_enough;
} Visit;

ParamListInfo
bytea_parameter(const void *bytes)
{
	ParamListInfo parameters = makeParamList(1);

	parameters->params[0] = (ParamExternData){PointerGetDatum(bytes), bytes == NULL, 0, BYTEAOID};
	return parameters;
}

/* The parser is told the parameters' types, so it has no use for these two members. */
void
offer_rows(ParamListInfo parameters, QueryEnvironment *rows)
{
	parameters->parserSetup = NULL;
	parameters->parserSetupArg = rows;
}

static QueryEnvironment *
offered_rows(ParamListInfo parameters)
{
	return parameters != NULL && parameters->parserSetup == NULL ? parameters->parserSetupArg
	                                                             : NULL;
}

Statement *
statement_parse(const char *select, const char *relation, ParamListInfo parameters)
{
	Statement *statement = palloc(sizeof(Statement));
	const char *context = psprintf("reading %s", relation);
	int count = parameters != NULL ? parameters->numParams : 0;
	Oid *types = palloc(count * sizeof(Oid));
	ErrorContextCallback naming;
	List *queries;

	for (int at = 0; at < count; at++)
		types[at] = parameters->params[at].ptype;
	push_context(&naming, context);
	queries = pg_analyze_and_rewrite_fixedparams(linitial_node(RawStmt, pg_parse_query(select)),
	                                             select, types, count, offered_rows(parameters));
	error_context_stack = naming.previous;
	*statement = (Statement){select, context, linitial_node(Query, queries), NULL, parameters};
	return statement;
}

void
statement_plan(Statement *statement, bool may_be_parallel)
{
	ErrorContextCallback naming;

	push_context(&naming, statement->context);
	statement->plan =
		plan_query(statement->query, statement->select,
	               may_be_parallel ? CURSOR_OPT_PARALLEL_OK : 0, statement->parameters);
	statement->query = NULL;

	/* Compiling takes longer than it saves in a statement that only hands on columns. */
	statement->plan->jitFlags = PGJIT_NONE;
	if (!CommandIsReadOnly(statement->plan))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("%s is not allowed in a non-volatile function",
		               CreateCommandName((Node *) statement->plan)),
		        errhint("Search a view that locks no rows."));
	error_context_stack = naming.previous;
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	const Visit *visit = (const Visit *) receiver;
	NullableDatum columns[MAX_VISITED_COLUMNS];
	MemoryContext caller;

	slot_getallattrs(slot);
	Assert(slot->tts_nvalid <= MAX_VISITED_COLUMNS);
	for (int at = 0; at < slot->tts_nvalid && at < MAX_VISITED_COLUMNS; at++)
		columns[at] = (NullableDatum){slot->tts_values[at], slot->tts_isnull[at]};
	caller = MemoryContextSwitchTo(visit->row_context);
	visit->visit(visit->argument, columns);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(visit->row_context);
	return visit->has_enough == NULL || !*visit->has_enough;
}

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
			plan->instrument = InstrAllocNode(INSTRUMENT_TIMER, plan->async_capable);
		timer_of(plan)->need_timer = true;
		*scan = (TimedScan){timer_of(plan),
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

/*
 * postgres_fdw names a server only if it cannot connect. Any later error shows just the remote SQL,
 * which may be the same for every shard. The executor keeps no note of the node that is running,
 * but a node's timer is set exactly while it runs. So each foreign scan gets a timer, as in
 * EXPLAIN.
 */
static void
run_to_end(QueryDesc *running)
{
	ErrorContextCallback naming = {error_context_stack, name_running_server};
	List *scans = NIL;

	time_foreign_scans(running->planstate, &scans);
	naming.arg = scans;
	error_context_stack = &naming;
	run_executor(running);
	error_context_stack = naming.previous;
}

void
statement_visit(const Statement *statement, RowVisitor visitor, void *argument)
{
	Visit visit = {*None_Receiver, new_context("gpusdtw row"), visitor, argument,
	               statement->has_enough};
	ErrorContextCallback naming;
	QueryDesc *running;

	visit.receiver.receiveSlot = receive_row;
	running = CreateQueryDesc(statement->plan, statement->select, GetActiveSnapshot(),
	                          InvalidSnapshot, &visit.receiver, statement->parameters,
	                          offered_rows(statement->parameters), 0);

	push_context(&naming, statement->context);
	ExecutorStart(running, 0);
	run_to_end(running);
	ExecutorFinish(running);
	ExecutorEnd(running);
	error_context_stack = naming.previous;
	FreeQueryDesc(running);
	MemoryContextDelete(visit.row_context);
}

void
visit_rows(const char *select, ParamListInfo constants, const char *relation, RowVisitor visitor,
           void *argument)
{
	MemoryContext caller = enter_scratch("gpusdtw statement");
	Statement *statement = statement_parse(select, relation, constants);

	statement_plan(statement, false);
	statement_visit(statement, visitor, argument);
	leave_scratch(caller);
}
