#include "postgres.h"

#include "utils/memutils.h"

#include "pg/scan/queries.h"
#include "pg/scan/scan.h"

typedef struct BatchSearch
{
	Options options;
	Source queries;
	Source source;
	Oid schema;
	ResultRows *rows;
	MemoryContext request_context;
	RequestBuilder builder;
} BatchSearch;

/* Searches for the queries gathered so far, and begins another request. */
static void
run_request(BatchSearch *batch)
{
	const Request *request = request_end(&batch->builder);
	MemoryContext caller = MemoryContextSwitchTo(batch->request_context);

	if (request != NULL)
		scan_source(&batch->source, request, batch->schema, batch->rows);
	MemoryContextReset(batch->request_context);
	batch->builder = request_begin(batch->options, true);
	MemoryContextSwitchTo(caller);
}

static void
add_query(void *argument, const NullableDatum *columns)
{
	BatchSearch *batch = argument;
	Problem problem = {ERRCODE_NULL_VALUE_NOT_ALLOWED, "is NULL"};
	Series query;
	bool is_open = !columns[1].isnull && series_open(columns[1].value, &query, &problem);

	if (is_open && !request_can_take(&batch->builder, &query))
		run_request(batch);
	if (!is_open || !request_add(&batch->builder, &query, &problem))
	{
		report_problem(WARNING, key_describe("query", batch->queries.key_type, columns[0]),
		               &problem);
		return;
	}
	result_rows_add_query(batch->rows, key_to_text(batch->queries.key_type, columns[0]));
	if (query.rounding.is_lossy)
		warn_if_lossy(query.rounding, key_describe("query", batch->queries.key_type, columns[0]));
}

void
scan_for_queries(Source source, Source queries, Options options, Oid schema, ResultRows *rows)
{
	BatchSearch batch = {options, queries, source, schema, rows};

	batch.request_context =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw request", ALLOCSET_DEFAULT_SIZES);
	batch.builder = request_begin(options, true);
	source_visit_rows(&queries, add_query, &batch);
	run_request(&batch);
}
