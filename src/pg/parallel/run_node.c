/*
 * The reader of a table of readings: a node at the top of a SELECT of keys, times and values. A
 * series may have rows on any page, so it only packs its rows into runs, for the leader to group.
 *
 * It returns each run as a bytea that begins with the key. If there were any, an empty one follows.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/datum.h"

#include "pg/parallel/scan.h"

#define NODE_NAME "gpusdtw Readings"

/* Gather empties the workers' queues only between the leader's rows, so that also returns NULLs. */
#define ROWS_PER_LEADER_TURN 512

typedef struct RunReader
{
	CustomScanState scan;
	RunFormat format;
	Packer *packer;
	NullableDatum *row;
	bool has_read; /* and has not yet said so */
	bool is_at_end;
} RunReader;

static void
begin(CustomScanState *scan, EState *estate, int flags)
{
	RunReader *reader = (RunReader *) scan;
	TupleDesc columns;

	outerPlanState(scan) = ExecInitNode(outerPlan(scan->ss.ps.plan), estate, flags);
	columns = ExecGetResultType(outerPlanState(scan));
	reader->format =
		(RunFormat){key_type_of(TupleDescAttr(columns, SAMPLE_KEY)->atttypid),
	                TupleDescAttr(columns, SAMPLE_TIME)->attlen, columns->natts - SAMPLE_VALUE,
	                llast_int(((const CustomScan *) scan->ss.ps.plan)->custom_private)};
	reader->packer = packer_create(reader->format);
	reader->row = palloc(columns->natts * sizeof(NullableDatum));
}

/* Returns false if the leader's turn is over before a run is ready. */
static bool
pack_rows(RunReader *reader)
{
	MemoryContext row_context = reader->scan.ss.ps.ps_ExprContext->ecxt_per_tuple_memory;
	int count = (int) reader->format.channels + SAMPLE_VALUE;

	for (int turn = 0; turn < ROWS_PER_LEADER_TURN; turn += !IsParallelWorker())
	{
		TupleTableSlot *slot = ExecProcNode(outerPlanState(reader));
		MemoryContext caller;
		bool has_runs;

		if (TupIsNull(slot))
		{
			packer_flush(reader->packer);
			reader->is_at_end = true;
			return true;
		}
		slot_getallattrs(slot);
		for (int at = 0; at < count; at++)
			reader->row[at] = (NullableDatum){slot->tts_values[at], slot->tts_isnull[at]};
		reader->has_read = true;
		caller = MemoryContextSwitchTo(row_context);
		has_runs = packer_add(reader->packer, reader->row);
		MemoryContextSwitchTo(caller);
		if (!row_context->isReset)
			MemoryContextReset(row_context);
		if (has_runs)
			return true;
	}
	return false;
}

static bytea *
allocate_result(const RunReader *reader, size_t size)
{
	bytea *result = MemoryContextAlloc(reader->scan.ss.ps.ps_ExprContext->ecxt_per_tuple_memory,
	                                   VARHDRSZ + size);

	SET_VARSIZE(result, VARHDRSZ + size);
	return result;
}

static bytea *
serialize_run(const RunReader *reader, PackedRun run)
{
	KeyType type = reader->format.key_type;
	bytea *result = allocate_result(
		reader,
		datumEstimateSpace(run.key.value, run.key.isnull, type.by_value, type.length) + run.size);
	char *at = VARDATA(result);

	datumSerialize(run.key.value, run.key.isnull, type.by_value, type.length, &at);
	memcpy(at, run.bytes, run.size);
	return result;
}

static TupleTableSlot *
store_result(RunReader *reader, const bytea *result)
{
	TupleTableSlot *slot = ExecClearTuple(reader->scan.ss.ps.ps_ResultTupleSlot);

	slot->tts_values[0] = PointerGetDatum(result);
	slot->tts_isnull[0] = result == NULL;
	return ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *
execute(CustomScanState *scan)
{
	RunReader *reader = (RunReader *) scan;
	PackedRun run;

	ResetExprContext(scan->ss.ps.ps_ExprContext);
	while (!packer_take(reader->packer, &run))
	{
		if (reader->is_at_end && !reader->has_read)
			return NULL;
		if (reader->is_at_end)
		{
			reader->has_read = false;
			return store_result(reader, allocate_result(reader, 0));
		}
		if (!pack_rows(reader))
			return store_result(reader, NULL);
	}
	return store_result(reader, serialize_run(reader, run));
}

static void
end(CustomScanState *scan)
{
	ExecEndNode(outerPlanState(scan));
}

const NodeKind run_node = {
	{NODE_NAME, reader_create}, sizeof(RunReader), {NODE_NAME, begin, execute, end}};

typedef struct Receiver
{
	Grouping *grouping;
	int readers;
} Receiver;

static void
receive_run(void *argument, const NullableDatum *columns)
{
	Receiver *receiver = argument;
	bytea *result;
	char *at;
	PackedRun run;

	if (columns->isnull)
		return;
	result = DatumGetByteaPP(columns->value);
	at = VARDATA_ANY(result);
	if (VARSIZE_ANY_EXHDR(result) == 0)
	{
		receiver->readers++;
		return;
	}
	run.key.value = datumRestore(&at, &run.key.isnull);
	run.bytes = (const uint8 *) at;
	run.size = (char *) result + VARSIZE_ANY(result) - at;
	grouping_add(receiver->grouping, run);
}

int
group_with_workers(const TimedTable *table, const RowFilter *filter, bool is_narrow,
                   Grouping *grouping)
{
	Statement *statement = statement_parse(filter->sql.data, table->name, filter->values);
	Receiver receiver = {grouping};

	if (!plan_with_readers(statement, &run_node, is_narrow) ||
	    !IsA(statement->plan->planTree, Gather))
		return 0;
	statement_visit(statement, receive_run, &receiver);
	return Max(receiver.readers, 1);
}
