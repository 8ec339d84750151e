/*
 * Reads a source through the executor, so that privileges, row-level security and the snapshot
 * apply as in any SELECT.
 *
 * Workers and shards keep their matches in memory. Where those outgrow it, this process reads the
 * rows instead and hands the matches on as they come.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "pg/parallel/scan.h"
#include "pg/parallel/workers.h"

/* In a larger table, searching for a query takes over ten times as long as reading the query. */
#define BRIEF_SCAN_BYTES (2.0 * 1024 * 1024)

/* With a short key, and as many again that have been beaten. */
#define BYTES_PER_MATCH 96

/* In a brief scan, the first request is only this large, so that a GPU can start on it early. */
#define EARLY_REQUEST_POINTS (FULL_REQUEST_POINTS / 4)

/* A brief scan has two steps, between which a GPU works on the request. */
typedef struct OpenScan
{
	const Request *request;
	BestMatches *best;
	Search *search;  /* NULL if it is all left to the second step */
	bool is_running; /* on a GPU */
} OpenScan;

/* Each request has a memory context of its own, which is NULL where there is no request. */
typedef struct BatchSearch
{
	Options options;
	const Arguments *arguments;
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

Search *
scan_alone(const Source *source, const Request *request, BestMatches *best)
{
	Search *search = search_begin(request, source->key_type, best);

	search_read(search, source);
	if (source->table != NULL)
		count_reading(source->table, &best->statistics);
	return search;
}

void
scan_source(Source *source, const Request *request, Oid schema_id, ResultRows *rows)
{
	MemoryContext caller = enter_scratch("gpusdtw scan");
	char *schema = get_namespace_name(schema_id);
	bool is_divisible = source->layout->has_series_in_rows;
	List *shards = list_shards(source, schema);
	BestMatches *best = is_divisible && shards == NIL ? scan_with_workers(source, request) : NULL;

	if (shards == NIL && source->table != NULL)
		best = scan_shares_with_workers(source, request, rows);
	if (best == NULL)
	{
		List *unsearched = list_make1(source);
		ListCell *cell;

		best = result_rows_create_matches(rows, request);
		if (shards != NIL)
			unsearched = search_shards(source, shards, request, schema, best, rows);
		foreach (cell, unsearched)
			search_end(scan_alone(lfirst(cell), request, best));
	}
	result_rows_end_request(rows, best);
	leave_scratch(caller);
	source->was_scanned = true;
}

/* Whether it is a table that is quickly read again, and has no use for parallel workers. */
static bool
scan_is_brief(const Source *source)
{
	Bulk bulk = {0};

	if (!source->is_table || has_subclass(source->id))
		return false;
	measure_relation(source->id, 1, &bulk);
	return bulk.bytes <= BRIEF_SCAN_BYTES;
}

static OpenScan
open_scan(const Source *source, const Request *request)
{
	OpenScan scan = {request};

	if ((double) request->options.k * request->query_count * BYTES_PER_MATCH > work_mem * 1024.0)
		return scan;
	scan.best = best_matches_create(request);
	scan.best->byte_limit = (size_t) work_mem * 1024;
	scan.search = scan_alone(source, request, scan.best);
	scan.is_running = search_set_aside(scan.search);
	return scan;
}

static void
begin_request(BatchSearch *batch, uint32 most_points)
{
	MemoryContext caller;

	batch->builder_context =
		AllocSetContextCreate(batch->context, "gpusdtw request", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(batch->builder_context);
	batch->builder = request_begin(batch->options, batch->arguments, most_points);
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
	if (batch->scan.search != NULL && search_end(batch->scan.search))
		result_rows_end_request(batch->rows, batch->scan.best);
	else if (batch->scan.request != NULL)
		scan_source(&batch->source, batch->scan.request, batch->schema, batch->rows);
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
		scan = open_scan(&batch->source, scan.request);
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
	uint32 first;

	if (is_open && !request_can_take(&batch->builder, query, batch->most_points))
	{
		run_request(batch);
		begin_request(batch, FULL_REQUEST_POINTS);
	}
	first = request_query_count(&batch->builder);
	if (!is_open || !request_add(&batch->builder, query, &problem))
	{
		report_problem(WARNING, key_describe("query", batch->queries.key_type, piece->key.value),
		               &problem);
		return;
	}
	result_rows_add_scales(batch->rows, key_to_text(batch->queries.key_type, piece->key.value),
	                       &batch->builder, first);
	if (query->rounding.is_lossy)
		warn_if_lossy(query->rounding,
		              key_describe("query", batch->queries.key_type, piece->key.value));
}

void
scan_for_queries(Source source, Source queries, Options options, const Arguments *arguments,
                 Oid schema, ResultRows *rows)
{
	BatchSearch batch = {options,
	                     arguments,
	                     queries,
	                     source,
	                     schema,
	                     rows,
	                     CurrentMemoryContext,
	                     scan_is_brief(&source)};

	begin_request(&batch, batch.is_brief ? EARLY_REQUEST_POINTS : FULL_REQUEST_POINTS);
	source_read(&queries, (Purpose){options.normalization, 1}, add_query, &batch);
	run_request(&batch);
	close_scan(&batch);
}
