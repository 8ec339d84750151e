#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "pg/base/settings.h"
#include "pg/index/access_method.h"
#include "pg/index/indexed_read.h"
#include "pg/index/ranges.h"
#include "pg/source/columns.h"

/* In the planner's units, in which a B-tree pays about 4 to fetch a row. */
#define TABLE_PAGE_COST 15
#define RANGE_COST 15

/* Workers read fewer pages than this no sooner than one process does. */
#define FEWEST_SHARED_PAGES 4096

/* Each reader of a share reads every page that is not packed, so those must be few. */
#define MOST_UNPACKED_FOR_SHARES 0.3

typedef struct IndexedRead
{
	const TimedTable *table;
	RowSink sink;
	RangeRoom *room;
	Statement *statement;
	List *readers; /* one for each scan that was taken out */
	double rows;   /* that the planner expects of those */
	double packed_pages;
	double other_pages;
} IndexedRead;

/* A partition may number its columns in its own way. */
static List *
columns_in(Relation heap, const TimedTable *table, const List *columns)
{
	List *numbers = NIL;
	ListCell *cell;

	foreach (cell, columns)
		numbers = lappend_int(
			numbers, get_attnum(RelationGetRelid(heap),
		                        NameStr(column_at(table->relation, lfirst_int(cell))->attname)));
	return numbers;
}

static bool
has_columns(Relation index, int first, int end, const List *columns)
{
	List *own = NIL;

	for (int at = first; at < end; at++)
		own = lappend_int(own, index->rd_index->indkey.values[at]);
	return list_difference_int(columns, own) == NIL;
}

/* Opens the narrowest index that has the columns, if there is one. Its lock is kept. */
static RangeReader *
open_reader(const IndexedRead *read, Relation heap)
{
	const TimedTable *table = read->table;
	List *key = columns_in(heap, table, table->key);
	List *time = columns_in(heap, table, list_make1_int(table->time.attnum));
	List *values = columns_in(heap, table, table->values);
	Oid chosen = InvalidOid;
	int fewest = INDEX_MAX_KEYS + 1;
	ListCell *cell;

	foreach (cell, RelationGetIndexList(heap))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		int keys = index->rd_index->indnkeyatts;
		int count = index->rd_index->indnatts;

		if (is_readings_index(index) && index->rd_index->indisvalid && count < fewest &&
		    has_columns(index, 0, keys - 1, key) && has_columns(index, keys - 1, keys, time) &&
		    has_columns(index, keys, count, values))
		{
			chosen = lfirst_oid(cell);
			fewest = count;
		}
		index_close(index, NoLock);
	}
	if (!OidIsValid(chosen))
		return NULL;
	return ranges_open(index_open(chosen, NoLock),
	                   (Selection){row_shape(heap, key, linitial_int(time), values), table,
	                               read->sink, read->room});
}

static void
close_reader(const RangeReader *reader)
{
	index_close(reader->index, NoLock);
	table_close(reader->stored.heap, NoLock);
}

/* A node with the same columns, and no rows. */
static Plan *
empty_plan(const Plan *scan)
{
	Result *result = makeNode(Result);
	ListCell *cell;

	result->plan.plan_node_id = scan->plan_node_id;
	result->resconstantqual = (Node *) list_make1(makeBoolConst(false, false));
	foreach (cell, scan->targetlist)
	{
		TargetEntry *target = flatCopyTargetEntry(lfirst(cell));
		const Node *value = (Node *) target->expr;

		target->expr =
			(Expr *) makeNullConst(exprType(value), exprTypmod(value), exprCollation(value));
		result->plan.targetlist = lappend(result->plan.targetlist, target);
	}
	return &result->plan;
}

/* A scan through another index stays if that reads less. */
static Plan *
take_scan(IndexedRead *read, Plan *scan)
{
	Oid id = rt_fetch(((Scan *) scan)->scanrelid, read->statement->plan->rtable)->relid;
	Relation heap = table_open(id, NoLock);
	RangeReader *reader = open_reader(read, heap);

	if (reader != NULL && reader->table_pages < reader->length &&
	    (IsA(scan, SeqScan) ||
	     (double) reader->table_pages * TABLE_PAGE_COST + reader->wanted_ranges * RANGE_COST <
	         scan->total_cost))
	{
		read->readers = lappend(read->readers, reader);
		read->rows += scan->plan_rows;
		read->packed_pages += reader->wanted_pages;
		read->other_pages += reader->table_pages;
		return empty_plan(scan);
	}
	read->other_pages += Min(RelationGetNumberOfBlocks(heap), scan->total_cost);
	if (reader != NULL)
		index_close(reader->index, NoLock);
	table_close(heap, NoLock);
	return scan;
}

/*
 * The statement reads no relation but the table and its children, and any join only applies `keys`.
 * Another extension's node, such as that of a compressed hypertable, is left as it is.
 */
/* NOLINTBEGIN(misc-no-recursion): as deep as the plan */
static Plan *
take_scans(IndexedRead *read, Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL || IsA(plan, CustomScan) || IsA(plan, ForeignScan))
		return plan;
	if (IsA(plan, SeqScan) || IsA(plan, IndexScan) || IsA(plan, IndexOnlyScan) ||
	    IsA(plan, BitmapHeapScan))
		return take_scan(read, plan);
	foreach (cell, IsA(plan, Append) ? ((Append *) plan)->appendplans : NIL)
		lfirst(cell) = take_scans(read, lfirst(cell));
	outerPlan(plan) = take_scans(read, outerPlan(plan));
	innerPlan(plan) = take_scans(read, innerPlan(plan));
	return plan;
}
/* NOLINTEND(misc-no-recursion) */

/* A standing query's SELECT has its own rule for numerics that are out of range. */
static bool
may_use_indexes(const TimedTable *table)
{
	Form_pg_class relation = table->relation->rd_rel;
	ListCell *cell;

	if (!gpusdtw_enable_index || table->held_rows != NULL || table->has_chunks ||
	    list_length(table->values) > INDEX_MAX_KEYS ||
	    !(relation->relhasindex || relation->relhassubclass) ||
	    check_enable_rls(RelationGetRelid(table->relation), InvalidOid, true) == RLS_ENABLED)
		return false;
	foreach (cell, table->faults != NULL ? table->values : NIL)
		if (getBaseType(column_at(table->relation, lfirst_int(cell))->atttypid) == NUMERICOID)
			return false;
	return true;
}

static void
plan_read(IndexedRead *read)
{
	RowFilter filter = filter_by_time_and_key(read->table);

	read->room = range_room_create(read->table->order->type);
	read->statement = statement_parse(filter.sql.data, read->table->name, filter.values);
	statement_plan(read->statement, false);
	if (may_use_indexes(read->table))
		read->statement->plan->planTree = take_scans(read, read->statement->plan->planTree);
}

static void
end_read(const IndexedRead *read)
{
	ListCell *cell;

	foreach (cell, read->readers)
		close_reader(lfirst(cell));
}

/* Workers that share out the table's pages are quicker than one process, if few are packed. */
static bool
is_better_with_workers(const IndexedRead *read)
{
	int readers = Min(gpusdtw_max_cores, max_parallel_workers + 1);

	return max_parallel_workers_per_gather > 0 && read->other_pages > FEWEST_SHARED_PAGES &&
	       read->other_pages * readers > read->other_pages + read->packed_pages;
}

static void
take_row_of_share(void *argument, const NullableDatum *row)
{
	Selection *selection = argument;

	if (is_in_share(selection, row[SAMPLE_KEY]))
		selection->sink.take_row(selection->sink.argument, row);
}

bool
read_with_indexes(TimedTable *table, RowSink sink)
{
	IndexedRead read = {table, sink};
	MemoryContext caller;
	ListCell *cell;
	bool is_read;

	if (table->share.count == 0 && !may_use_indexes(table))
		return false;
	caller = enter_scratch("gpusdtw index");
	plan_read(&read);
	is_read = table->share.count > 0 || (read.readers != NIL && !is_better_with_workers(&read));
	if (is_read)
	{
		Selection rest = {row_shape(table->relation, table->key, table->time.attnum, table->values),
		                  table, sink};

		/* This checks the role's privileges, even if no scan is left. */
		statement_visit(read.statement, take_row_of_share, &rest);
		foreach (cell, read.readers)
		{
			ranges_read(lfirst(cell));
			table->index_rows += ((const RangeReader *) lfirst(cell))->index_rows;
		}
	}
	end_read(&read);
	leave_scratch(caller);
	return is_read;
}

double
count_shareable_rows(const TimedTable *table)
{
	IndexedRead read = {table};
	MemoryContext caller;

	if (max_parallel_workers_per_gather == 0 || gpusdtw_max_cores == 1 || !may_use_indexes(table))
		return 0;
	caller = enter_scratch("gpusdtw index");
	plan_read(&read);
	end_read(&read);
	leave_scratch(caller);
	return read.other_pages <= MOST_UNPACKED_FOR_SHARES * (read.other_pages + read.packed_pages)
	           ? read.rows
	           : 0;
}
