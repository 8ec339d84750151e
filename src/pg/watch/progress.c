#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/array.h"
#include "utils/datum.h"

#include "pg/base/returning.h"
#include "pg/source/columns.h"
#include "pg/source/row_filter.h"
#include "pg/watch/progress.h"
#include "pg/watch/progress_table.h"
#include "pg/watch/standing_query.h"

/* It stands for a NULL key, and also for a key that prints so. */
#define EMPTY_KEY ""

typedef struct StoredRow
{
	NullableDatum value; /* of the key; NULL for EMPTY_KEY */
	const char *key;
	const char *done_at; /* or NULL */
	NullableDatum state; /* it may be in a TOAST table */
} StoredRow;

struct ProgressRows
{
	MemoryContext context;
	char *relation;
	const TimedTable *table;
	Jsonb *standing_query;
	bool has_other_record; /* in some row: none, or one that spells this query differently */

	StoredRow *rows; /* in the keys' order */
	size_t count;
	bool has_met_empty_key;

	/* The rows to write. */
	ArrayBuildState *keys;
	ArrayBuildState *times;
	ArrayBuildState *states; /* NULL for one that stays */
};

static void
check_record(ProgressRows *progress, NullableDatum stored)
{
	Jsonb *record = stored.isnull ? NULL : DatumGetJsonbP(stored.value);
	const char *difference;

	if (record != NULL &&
	    datumIsEqual(PointerGetDatum(record), PointerGetDatum(progress->standing_query), false, -1))
		return;
	progress->has_other_record = true;
	difference =
		record != NULL ? standing_query_difference(record, progress->standing_query) : NULL;
	if (difference != NULL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s holds the progress of another standing query", progress->relation),
			errdetail("This call differs from it in: %s.", difference),
			errhint(
				"Give each standing query a table of its own. To start this one afresh, empty the table. To go on with it from where the other has got, run: UPDATE %s SET gpusdtw_query = NULL;",
				progress->relation));
}

static NullableDatum
selected_value(uint64 row, int column)
{
	NullableDatum value;

	value.value =
		SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, column, &value.isnull);
	return value;
}

/*
 * Under READ COMMITTED, the SELECT takes a new snapshot, and sees what the last call left. Under an
 * older snapshot, locking a row that has moved on since is a serialization failure.
 */
static void
lock_and_read(ProgressRows *progress)
{
	MemoryContext connected;

	SPI_connect();
	execute_sql(
		psprintf("SELECT key, done_at, gpusdtw_query, gpusdtw_state FROM %s FOR NO KEY UPDATE",
	             progress->relation),
		0, NULL, NULL);
	connected = CurrentMemoryContext;
	progress->rows = MemoryContextAllocHuge(progress->context, SPI_processed * sizeof(StoredRow));
	for (uint64 at = 0; at < SPI_processed; at++)
	{
		HeapTuple tuple = SPI_tuptable->vals[at];
		StoredRow row;

		CHECK_FOR_INTERRUPTS();
		check_record(progress, selected_value(at, 3));
		MemoryContextSwitchTo(progress->context);
		row = (StoredRow){ABSENT, SPI_getvalue(tuple, SPI_tuptable->tupdesc, 1),
		                  SPI_getvalue(tuple, SPI_tuptable->tupdesc, 2), selected_value(at, 4)};
		if (!row.state.isnull)
			row.state.value = datumCopy(row.state.value, false, -1);
		if (row.key != NULL && (progress->table->key != NIL || strcmp(row.key, EMPTY_KEY) == 0))
			progress->rows[progress->count++] = row;
		MemoryContextSwitchTo(connected);
	}
	SPI_finish();
}

static char *
describe_row(const ProgressRows *progress, const StoredRow *row)
{
	return psprintf("the row of %s with key \"%s\"", progress->relation, row->key);
}

static void
sort_rows(ProgressRows *progress)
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

ProgressRows *
progress_open(Oid id, const TimedTable *table, Jsonb *standing_query)
{
	ProgressRows *progress = palloc(sizeof(ProgressRows));

	take_progress_table(id);
	*progress = (ProgressRows){CurrentMemoryContext,
	                           relation_sql(id),
	                           table,
	                           standing_query,
	                           .keys = initArrayResult(TEXTOID, CurrentMemoryContext, true),
	                           .times = initArrayResult(TEXTOID, CurrentMemoryContext, true),
	                           .states = initArrayResult(TEXTOID, CurrentMemoryContext, true)};
	lock_and_read(progress);
	sort_rows(progress);
	return progress;
}

bool
progress_is_empty(const ProgressRows *progress)
{
	return progress->count == 0;
}

static Ledger *
parse_ledger(const ProgressRows *progress, const StoredRow *row)
{
	ErrorContextCallback naming;
	Ledger *ledger;

	push_context(&naming, describe_row(progress, row));
	ledger = ledger_parse(progress->table->timeline, row->done_at,
	                      row->state.isnull ? NULL : DatumGetJsonbP(row->state.value));
	error_context_stack = naming.previous;
	return ledger;
}

Bookmark
progress_find(ProgressRows *progress, NullableDatum key)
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
		return (Bookmark){printed, NULL, ledger_parse(progress->table->timeline, NULL, NULL)};
	return (Bookmark){row->key, row->done_at, parse_ledger(progress, row)};
}

static void
append_text(ArrayBuildState *texts, const char *text)
{
	accumArrayResult(texts, text_or_nothing(text), text == NULL, TEXTOID, NULL);
}

void
progress_advance(ProgressRows *progress, const Bookmark *bookmark)
{
	Ledger *ledger = bookmark->ledger;
	const char *done_at = ledger_print_moment(ledger, &ledger->tail.after);

	if (!ledger->is_changed && key_compare(done_at, bookmark->done_at) == 0)
		return;
	append_text(progress->keys, bookmark->key);
	append_text(progress->times, done_at);
	append_text(progress->states, ledger->is_changed ? ledger_print_state(ledger) : NULL);
}

void
progress_save(ProgressRows *progress)
{
	Oid types[] = {JSONBOID, TEXTARRAYOID, TEXTARRAYOID, TEXTARRAYOID};
	uint64 count = progress->keys->nelems;
	Datum values[] = {JsonbPGetDatum(progress->standing_query),
	                  makeArrayResult(progress->keys, CurrentMemoryContext),
	                  makeArrayResult(progress->times, CurrentMemoryContext),
	                  makeArrayResult(progress->states, CurrentMemoryContext)};

	SPI_connect();
	if (progress->has_other_record)
		execute_sql(psprintf("UPDATE %s SET gpusdtw_query = $1", progress->relation), 1, types,
		            values);
	execute_sql(psprintf("INSERT INTO %s AS stored (gpusdtw_query, key, done_at, gpusdtw_state) "
	                     "SELECT $1, pg_catalog.unnest($2), pg_catalog.unnest($3), "
	                     "pg_catalog.unnest($4)::pg_catalog.jsonb "
	                     "ON CONFLICT (key) DO UPDATE SET done_at = excluded.done_at, "
	                     "gpusdtw_state = COALESCE(excluded.gpusdtw_state, stored.gpusdtw_state)",
	                     progress->relation),
	            lengthof(values), types, values);
	if (SPI_processed != count)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
		        errmsg("%s did not take the progress of every series", progress->relation),
		        errdetail("Their alerts would be repeated."),
		        errhint("A trigger on that table must not skip rows."));
	SPI_finish();
}
