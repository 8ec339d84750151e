/*
 * The reader of a table of chunks: a node at the top of a SELECT of keys, times, arrays and rates.
 *
 * A series must be searched by one process, so the keys are hashed into shares. A reader claims a
 * share, reads all the rows to keep that share's, and searches those as a shard would. Reading a
 * row fetches no array. It returns one bytea for each share that has rows.
 *
 * Readings that have an index are shared in the same way, but a reader opens the table itself, and
 * leaves its child alone. The node's detail is then the megabytes that they are worth, and else 0.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "pg/index/indexed_read.h"
#include "pg/parallel/scan.h"
#include "pg/parallel/timed_shard.h"
#include "pg/source/row_filter.h"

#define NODE_NAME "gpusdtw Chunks"

/* To read and search a packed row takes about as long as to read this much of a table. */
#define BYTES_PER_PACKED_ROW 16

typedef struct ChunkReader
{
	Reader reader;
	ShardRows rows;
	FmgrInfo hash;
	bool is_indexed;
	bool has_claimed;
} ChunkReader;

/* Returns InvalidOid if equal keys might hash differently. A row is hashed by its columns. */
static Oid
hash_function(Oid type)
{
	return type == RECORDOID
	           ? F_HASH_RECORD
	           : lookup_type_cache(type, TYPECACHE_EQ_OPR | TYPECACHE_HASH_PROC)->hash_proc;
}

static void
begin(CustomScanState *scan, EState *estate, int flags)
{
	ChunkReader *reader = (ChunkReader *) scan;
	const ParamExternData *last =
		estate->es_param_list_info->params + estate->es_param_list_info->numParams - 1;
	Plan *child = outerPlan(scan->ss.ps.plan);
	TupleDesc columns = ExecTypeFromTL(child->targetlist);

	outerPlanState(scan) = ExecInitNode(child, estate, flags);
	reader->reader.division = linitial_int(((const CustomScan *) scan->ss.ps.plan)->custom_private);
	reader->is_indexed = llast_int(((const CustomScan *) scan->ss.ps.plan)->custom_private) > 0;
	for (int at = 0; at < columns->natts; at++)
		namestrcpy(&TupleDescAttr(columns, at)->attname, psprintf("column_%d", at + 1));
	reader->rows = (ShardRows){(const Request *) DatumGetPointer(last->value),
	                           (const bytea *) DatumGetPointer(last[-1].value), columns,
	                           .byte_limit = (size_t) work_mem * 1024};
	request_check(reader->rows.request);
	fmgr_info(hash_function(TupleDescAttr(columns, SAMPLE_KEY)->atttypid), &reader->hash);
}

static void
keep_share(ChunkReader *reader, Share share)
{
	Oid collation = TupleDescAttr(reader->rows.columns, SAMPLE_KEY)->attcollation;
	ExprContext *context = reader->reader.scan.ss.ps.ps_ExprContext;
	TupleTableSlot *row;

	while (row = ExecProcNode(outerPlanState(reader)), !TupIsNull(row))
	{
		MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		NullableDatum key;
		uint32 hash = 0;

		key.value = slot_getattr(row, SAMPLE_KEY + 1, &key.isnull);
		if (!key.isnull)
			hash = DatumGetUInt32(FunctionCall1Coll(&reader->hash, collation, key.value));
		MemoryContextSwitchTo(caller);
		ResetExprContext(context);
		if (hash % share.count == share.number)
			tuplestore_puttupleslot(reader->rows.rows, row);
	}
}

/* Returns NULL if the share has no rows. */
static bytea *
search_share(ChunkReader *reader, Share share)
{
	ExprContext *context = reader->reader.scan.ss.ps.ps_ExprContext;
	bytea *answer = NULL;

	if (reader->has_claimed)
		ExecReScan(outerPlanState(reader));
	reader->has_claimed = true;
	reader->rows.rows = tuplestore_begin_heap(false, false, work_mem);
	reader->rows.shared = reader_cutoffs(&reader->reader);
	if (!reader->is_indexed)
		keep_share(reader, share);
	if (reader->is_indexed || tuplestore_tuple_count(reader->rows.rows) > 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

		answer = reader->is_indexed ? timed_share_search(&reader->rows, share)
		                            : timed_shard_search(&reader->rows);
		MemoryContextSwitchTo(caller);
		reader->rows.is_counted = true;
	}
	tuplestore_end(reader->rows.rows);
	return answer;
}

/* Without workers, the leader takes all the rows as one share. */
static TupleTableSlot *
execute(CustomScanState *scan)
{
	ChunkReader *reader = (ChunkReader *) scan;
	TupleTableSlot *slot = ExecClearTuple(scan->ss.ps.ps_ResultTupleSlot);
	Share share = {0, 1};
	bytea *answer = NULL;

	while (answer == NULL)
	{
		if (reader->reader.sharing != NULL ? !reader_claim_share(&reader->reader, &share)
		                                   : reader->has_claimed)
			return NULL;
		ResetExprContext(scan->ss.ps.ps_ExprContext);
		answer = search_share(reader, share);
	}
	slot->tts_values[0] = PointerGetDatum(answer);
	slot->tts_isnull[0] = false;
	return ExecStoreVirtualTuple(slot);
}

static void
end(CustomScanState *scan)
{
	ExecEndNode(outerPlanState(scan));
}

const NodeKind chunk_node = {{NODE_NAME, reader_create},
                             sizeof(ChunkReader),
                             {NODE_NAME, begin, execute, end, READER_METHODS}};

/* For chunks under a grid, the notice about max_gap needs the steps of every series. */
static bool
can_be_shared(const TimedTable *table)
{
	for (int at = 0; at < list_length(table->key); at++)
		if (!OidIsValid(hash_function(key_column(table, at)->atttypid)))
			return false;
	return table->key != NIL && (table->timeline->grid == NULL || !table->has_chunks) &&
	       (table->chosen == NULL || table->chosen_count > 1);
}

static void
keep_answer(void *answers, const NullableDatum *columns)
{
	timed_answers_keep(answers, DatumGetByteaPP(columns[0].value));
}

BestMatches *
scan_shares_with_workers(const Source *source, const Request *request, ResultRows *rows)
{
	TimedAnswers answers = {CurrentMemoryContext, source->table};
	RowFilter filter;
	Statement *statement;
	BestMatches *best;
	int megabytes = 0;

	if (!can_be_shared(source->table))
		return NULL;
	if (!source->table->has_chunks)
		megabytes = (int) (count_shareable_rows(source->table) * BYTES_PER_PACKED_ROW / (1 << 20));
	if (!source->table->has_chunks && megabytes == 0)
		return NULL;
	filter = filter_by_time_and_key(source->table);
	statement = statement_parse(
		filter.sql.data, source->relation,
		timed_shard_parameters(source->table, filter.values, request, megabytes > 0));
	if (!plan_with_readers(statement, &chunk_node, megabytes) ||
	    !IsA(statement->plan->planTree, Gather))
		return NULL;
	statement_visit(statement, keep_answer, &answers);
	if (answers.overflowed)
		return NULL;
	best = best_matches_create(request);
	timed_answers_take(&answers, best, rows);
	return best;
}
