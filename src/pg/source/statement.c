#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "utils/memutils.h"

#include "pg/source/foreign_errors.h"
#include "pg/source/statement.h"

#define MAX_VISITED_COLUMNS 3

static ExecutorStart_hook_type next_start_hook;

typedef struct Visit
{
	DestReceiver receiver;
	MemoryContext row_context;
	RowVisitor visit;
	void *argument;
} Visit;

static bool
receive_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	const Visit *visit = (const Visit *) receiver;
	NullableDatum columns[MAX_VISITED_COLUMNS];
	MemoryContext caller;

	slot_getallattrs(slot);
	for (int at = 0; at < slot->tts_nvalid && at < MAX_VISITED_COLUMNS; at++)
		columns[at] = (NullableDatum){slot->tts_values[at], slot->tts_isnull[at]};
	caller = MemoryContextSwitchTo(visit->row_context);
	visit->visit(visit->argument, columns);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(visit->row_context);
	return true;
}

static void
start_executor(QueryDesc *query, int flags)
{
	(next_start_hook != NULL ? next_start_hook : standard_ExecutorStart)(query, flags);
	if (query->dest != NULL && query->dest->receiveSlot == receive_row)
		name_foreign_errors(query->planstate);
}

void
install_executor_hook(void)
{
	next_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}

void
visit_statement(SPIPlanPtr statement, const void *bytes, RowVisitor visitor, void *argument)
{
	Visit visit = {*None_Receiver, NULL, visitor, argument};
	SPIExecuteOptions options = {.read_only = true, .dest = &visit.receiver};

	if (bytes != NULL)
	{
		options.params = makeParamList(1);
		options.params->params[0] =
			(ParamExternData){PointerGetDatum(bytes), false, PARAM_FLAG_CONST, BYTEAOID};
	}
	visit.receiver.receiveSlot = receive_row;
	visit.row_context =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw row", ALLOCSET_DEFAULT_SIZES);
	if (SPI_execute_plan_extended(statement, &options) < 0)
		elog(ERROR, "could not read the rows");
}

void
visit_rows(const char *select, RowVisitor visitor, void *argument)
{
	SPI_connect();
	visit_statement(SPI_prepare(select, 0, NULL), NULL, visitor, argument);
	SPI_finish();
}
