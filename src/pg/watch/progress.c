#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "parser/parse_relation.h"
#include "utils/array.h"

#include "pg/base/returning.h"
#include "pg/source/columns.h"
#include "pg/source/row_filter.h"
#include "pg/watch/progress.h"

/* It stands for a NULL key, and also for a key that prints so. */
#define EMPTY_KEY ""

typedef struct StoredRow
{
	NullableDatum value; /* of the key; NULL for EMPTY_KEY */
	const char *key;
	const char *done_at; /* or NULL */
} StoredRow;

struct Progress
{
	MemoryContext context;
	char *relation;
	const TimedTable *table;

	StoredRow *rows; /* in the keys' order */
	size_t count;
	bool has_met_empty_key;

	/* The rows to write. */
	ArrayBuildState *keys;
	ArrayBuildState *times;
};

/* Returns NULL if nothing is wrong. */
static const char *
describe_wrong_shape(Relation relation)
{
	static const char *const names[] = {"key", "done_at"};
	char kind = relation->rd_rel->relkind;

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		return "It is not a table.";
	for (size_t at = 0; at < lengthof(names); at++)
	{
		int number = attnameAttNum(relation, names[at], false);

		if (number == InvalidAttrNumber)
			return psprintf("It has no column \"%s\".", names[at]);
		if (column_at(relation, number)->atttypid != TEXTOID)
			return psprintf("Its column \"%s\" is of type %s, not text.", names[at],
			                format_type_be(column_at(relation, number)->atttypid));
		if (column_at(relation, number)->attnotnull && strcmp(names[at], "key") != 0)
			return psprintf("Its column \"%s\" does not allow NULL.", names[at]);
	}
	if (!equal(primary_key_columns(relation),
	           list_make1_int(attnameAttNum(relation, "key", false))))
		return "Its primary key is not the column \"key\" alone.";
	return NULL;
}

static void
check_shape(Oid id)
{
	Relation relation = open_relation(id);
	const char *wrong = describe_wrong_shape(relation);

	if (wrong != NULL)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("relation \"%s\" cannot hold the progress of a standing query",
		           RelationGetRelationName(relation)),
			errdetail("%s", wrong),
			errhint(
				"Give each standing query a table of its own: CREATE TABLE progress (key text PRIMARY KEY, done_at text);"));
	relation_close(relation, NoLock);
}

static void
execute(const char *sql, int count, Oid *types, Datum *values)
{
	int result = SPI_execute_with_args(sql, count, types, values, NULL, false, 0);

	if (result < 0)
		elog(ERROR, "could not run \"%s\": %s", sql, SPI_result_code_string(result));
}

/*
 * The lock keeps out other calls and writers, but not readers. Under READ COMMITTED, the SELECT
 * then takes a new snapshot, and sees what the last call left. Under an older snapshot, writing a
 * row that has moved on since is a serialization failure.
 */
static void
lock_and_read(Progress *progress)
{
	MemoryContext connected;

	SPI_connect();
	execute(psprintf("LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE", progress->relation), 0, NULL,
	        NULL);
	execute(psprintf("SELECT key, done_at FROM %s", progress->relation), 0, NULL, NULL);
	connected = MemoryContextSwitchTo(progress->context);
	progress->rows = allocate_array(SPI_processed, sizeof(StoredRow));
	for (uint64 at = 0; at < SPI_processed; at++)
	{
		HeapTuple tuple = SPI_tuptable->vals[at];
		StoredRow row = {ABSENT, SPI_getvalue(tuple, SPI_tuptable->tupdesc, 1),
		                 SPI_getvalue(tuple, SPI_tuptable->tupdesc, 2)};

		CHECK_FOR_INTERRUPTS();
		if (row.key != NULL && (progress->table->key != NIL || strcmp(row.key, EMPTY_KEY) == 0))
			progress->rows[progress->count++] = row;
	}
	MemoryContextSwitchTo(connected);
	SPI_finish();
}

static char *
describe_row(const Progress *progress, const StoredRow *row)
{
	return psprintf("the row of %s with key \"%s\"", progress->relation, row->key);
}

static void
sort_rows(Progress *progress)
{
	ErrorContextCallback naming;
	StoredRow *rows = progress->rows;

	for (StoredRow *row = rows; row < rows + progress->count; row++)
	{
		push_context(&naming, describe_row(progress, row));
		CHECK_FOR_INTERRUPTS();
		if (strcmp(row->key, EMPTY_KEY) != 0)
			row->value = timed_table_parse_key(progress->table, ARGUMENT_PROGRESS, row->key);
		error_context_stack = naming.previous;
	}
	qsort_arg(rows, progress->count, sizeof(StoredRow), key_order_compare_elements,
	          progress->table->order);
	for (size_t at = 1; at < progress->count; at++)
		if (key_order_compare(progress->table->order, rows[at - 1].value, rows[at].value) == 0)
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			        errmsg("the keys \"%s\" and \"%s\" in %s are of the same series",
			               rows[at - 1].key, rows[at].key, progress->relation),
			        errhint("Delete one of the two rows."));
}

Progress *
progress_open(Oid id, const TimedTable *table)
{
	Progress *progress = palloc(sizeof(Progress));

	check_shape(id);
	*progress = (Progress){CurrentMemoryContext, relation_sql(id), table,
	                       .keys = initArrayResult(TEXTOID, CurrentMemoryContext, true),
	                       .times = initArrayResult(TEXTOID, CurrentMemoryContext, true)};
	lock_and_read(progress);
	sort_rows(progress);
	return progress;
}

static Time *
parse_done(Progress *progress, const StoredRow *row)
{
	ErrorContextCallback naming;
	Time *done = palloc(sizeof(Time));
	Problem problem;

	push_context(&naming, describe_row(progress, row));
	if (!timeline_parse(progress->table->timeline, ARGUMENT_PROGRESS, row->done_at, done, &problem))
		ereport(ERROR, errcode(problem.sqlstate),
		        errmsg("done_at \"%s\" has no point on the grid", row->done_at),
		        errhint("Set it to a finite time, or to NULL to search the whole series."));
	error_context_stack = naming.previous;
	return done;
}

Bookmark
progress_find(Progress *progress, NullableDatum key)
{
	const char *printed = key.isnull ? EMPTY_KEY : key_to_text(progress->table->order->type, key);
	bool is_empty = strcmp(printed, EMPTY_KEY) == 0;
	const StoredRow *row =
		bsearch_arg(is_empty ? &ABSENT : &key, progress->rows, progress->count, sizeof(StoredRow),
	                key_order_compare_elements, progress->table->order);

	if (is_empty &&
	    (progress->has_met_empty_key || (!key.isnull && hides_null_key(progress->table))))
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("the series with no key and the series with key \"\" would share a row of %s",
		           progress->relation),
			errhint("Watch a view that gives one of them another key."));
	progress->has_met_empty_key |= is_empty;
	if (row == NULL)
		return (Bookmark){printed};
	return (Bookmark){row->key, true, row->done_at != NULL ? parse_done(progress, row) : NULL};
}

void
progress_advance(Progress *progress, Bookmark *bookmark, const char *done_at, bool is_continued)
{
	if (is_continued && done_at != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(progress->context);

		bookmark->done_at = pstrdup(done_at);
		bookmark->done = parse_done(progress, &(StoredRow){ABSENT, bookmark->key, done_at});
		MemoryContextSwitchTo(caller);
	}
	if (is_continued)
		return;
	done_at = done_at != NULL ? done_at : bookmark->done_at;
	if (bookmark->is_stored && done_at == NULL)
		return;
	accumArrayResult(progress->keys, CStringGetTextDatum(bookmark->key), false, TEXTOID, NULL);
	accumArrayResult(progress->times, text_or_nothing(done_at), done_at == NULL, TEXTOID, NULL);
}

void
progress_save(Progress *progress)
{
	Oid types[] = {TEXTARRAYOID, TEXTARRAYOID};
	uint64 count = progress->keys->nelems;
	Datum values[] = {makeArrayResult(progress->keys, CurrentMemoryContext),
	                  makeArrayResult(progress->times, CurrentMemoryContext)};

	SPI_connect();
	execute(psprintf("INSERT INTO %s (key, done_at) "
	                 "SELECT pg_catalog.unnest($1), pg_catalog.unnest($2) "
	                 "ON CONFLICT (key) DO UPDATE SET done_at = excluded.done_at",
	                 progress->relation),
	        lengthof(values), types, values);
	if (SPI_processed != count)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
		        errmsg("%s did not take the progress of every series", progress->relation),
		        errdetail("Their alerts would be repeated."),
		        errhint("A trigger on that table must not skip rows."));
	SPI_finish();
}
