#include "postgres.h"

#include "utils/memutils.h"

#include "pg/parallel/queries.h"
#include "pg/parallel/scan.h"

/* In a brief scan, the first request is only this large, so that a GPU can start on it early. */
#define EARLY_REQUEST_POINTS (FULL_REQUEST_POINTS / 4)

/* Each request has a memory context of its own, which is NULL where there is no request. */
typedef struct BatchSearch
{
	Options options;
	Source queries;
	Source source;
	Oid schema;
	ResultRows *rows;
	MemoryContext context;
	bool is_brief;

	/* The request that is being gathered. */
	MemoryContext builder_context;
	RequestBuilder builder;
	uint32 most_points;

	/* The one before it, which may be running. */
	MemoryContext scan_context;
	OpenScan scan;
} BatchSearch;

static void
begin_request(BatchSearch *batch, uint32 most_points)
{
	MemoryContext caller;

	batch->builder_context =
		AllocSetContextCreate(batch->context, "gpusdtw request", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(batch->builder_context);
	batch->builder = request_begin(batch->options, most_points);
	batch->most_points = most_points;
	MemoryContextSwitchTo(caller);
}

static void
close_scan(BatchSearch *batch)
{
	MemoryContext caller;

	if (batch->scan_context == NULL)
		return;
	caller = MemoryContextSwitchTo(batch->scan_context);
	if (batch->scan.request != NULL)
		scan_close(batch->scan, &batch->source, batch->schema, batch->rows);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(batch->scan_context);
	batch->scan_context = NULL;
}

/* Searches for the queries gathered so far. A brief scan is left to run until the next one. */
static void
run_request(BatchSearch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->builder_context);
	OpenScan scan = {request_end(&batch->builder)};

	/* An idle link to the service would keep one of its cores from the next scan. */
	if (!batch->scan.is_running)
		close_scan(batch);
	if (scan.request != NULL && batch->is_brief)
		scan = scan_open(&batch->source, scan.request);
	MemoryContextSwitchTo(caller);
	close_scan(batch);
	batch->scan = scan;
	batch->scan_context = batch->builder_context;
	if (!batch->is_brief)
		close_scan(batch);
}

static void
add_query(void *argument, Piece *piece)
{
	BatchSearch *batch = argument;
	Problem problem = {ERRCODE_NULL_VALUE_NOT_ALLOWED, "is NULL"};
	Series *query = &piece->series;
	bool is_open = !piece_is_null(piece) && piece_open(piece, &problem);

	if (is_open && !request_can_take(&batch->builder, query, batch->most_points))
	{
		run_request(batch);
		begin_request(batch, FULL_REQUEST_POINTS);
	}
	if (!is_open || !request_add(&batch->builder, query, &problem))
	{
		report_problem(WARNING, key_describe("query", batch->queries.key_type, piece->key.value),
		               &problem);
		return;
	}
	result_rows_add_query(batch->rows, key_to_text(batch->queries.key_type, piece->key.value));
	if (query->rounding.is_lossy)
		warn_if_lossy(query->rounding,
		              key_describe("query", batch->queries.key_type, piece->key.value));
}

void
scan_for_queries(Source source, Source queries, Options options, Oid schema, ResultRows *rows)
{
	BatchSearch batch = {
		options, queries, source, schema, rows, CurrentMemoryContext, scan_is_brief(&source)};

	begin_request(&batch, batch.is_brief ? EARLY_REQUEST_POINTS : FULL_REQUEST_POINTS);
	source_read(&queries, (Purpose){options.normalization, 1}, add_query, &batch);
	run_request(&batch);
	close_scan(&batch);
}
