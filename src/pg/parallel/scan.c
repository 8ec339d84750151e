/*
 * Reads a source through the executor, so that privileges, row-level security and the snapshot
 * apply as in any SELECT.
 *
 * An aggregate lets parallel workers read, but keeps its matches in memory. Where those outgrow
 * work_mem, one process reads the rows instead and hands the matches on as they come. So it does
 * for the shards that cannot be searched where they lie.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "pg/client/launcher.h"
#include "pg/parallel/scan.h"
#include "pg/parallel/shards.h"
#include "pg/parallel/workers.h"

#define AGGREGATE_NAME "gpusdtw_scan"

/* With a short key, and as many again that have been beaten. */
#define BYTES_PER_MATCH 96

/* In a larger table, searching for a query takes over ten times as long as reading the query. */
#define BRIEF_SCAN_BYTES (2.0 * 1024 * 1024)

static bool
may_outgrow_memory(const Request *request)
{
	return (double) request->options.k * request->query_count * BYTES_PER_MATCH > work_mem * 1024.0;
}

static Statement *
prepare_aggregate(const Source *source, char *schema, int shares)
{
	const Oid types[] = {ANYOID, ANYOID, BYTEAOID, INT4OID, INT4OID};
	StringInfoData select;
	Statement *statement;

	initStringInfo(&select);
	appendStringInfo(&select, "SELECT %s(key, series, $1, share, %d) FROM (",
	                 quote_qualified_identifier(schema, AGGREGATE_NAME), shares);
	for (int share = 0; share < shares; share++)
		appendStringInfo(&select, "%sSELECT %s, %s, %d FROM %s%s", share > 0 ? " UNION ALL " : "",
		                 source->key, source->series, share, source->relation, source->filter);
	appendStringInfoString(&select, ") AS source (key, series, share)");

	statement = statement_parse(select.data, source->relation);
	check_aggregate(statement, schema, AGGREGATE_NAME, types, lengthof(types));
	return statement;
}

static void
merge_matches(void *best, const NullableDatum *columns)
{
	if (!columns[0].isnull)
		best_matches_merge(best, best_matches_deserialize(DatumGetByteaPP(columns[0].value)));
}

/* Searches without workers. Returns false, with nothing added to `rows`, if it needs them. */
static bool
scan_from_cache(const Source *source, const Request *request, ResultRows *rows)
{
	BestMatches *best = best_matches_create(request);
	Search *search = search_begin(request, source->key_type, best);

	best->byte_limit = (size_t) work_mem * 1024;
	if (search_rely_on_cache(search))
		search_read(search, source);
	if (!search_end(search))
		return false;
	result_rows_end_request(rows, best);
	return true;
}

/* Returns false, with nothing added to `rows`, if the matches do not fit in memory. */
static bool
scan_by_aggregate(const Source *source, const Request *request, char *schema, ResultRows *rows)
{
	Statement *statement = prepare_aggregate(source, schema, 1);
	Readers readers = choose_readers(statement);
	BestMatches *best;

	if (readers.workers == 0 && may_outgrow_memory(request))
		return false;
	if (readers.are_for_toast && source->is_table && scan_from_cache(source, request, rows))
		return true;
	if (readers.shares > 1 && source->is_table)
		statement = prepare_aggregate(source, schema, readers.shares);
	if (readers.workers > 0)
		service_start();
	plan_with_workers(statement, readers.workers);

	best = best_matches_create(request);
	statement_visit(statement, request, merge_matches, best);
	if (best->overflowed)
		return false;
	result_rows_end_request(rows, best);
	return true;
}

static void
scan_as_stream(const Source *source, const Request *request, BestMatches *best)
{
	Search *search = search_begin(request, source->key_type, best);

	search_read(search, source);
	search_end(search);
}

void
scan_source(Source *source, const Request *request, Oid schema_id, ResultRows *rows)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "gpusdtw scan", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	char *schema = get_namespace_name(schema_id);
	bool is_divisible = source->layout->has_series_in_rows;
	List *shards = is_divisible ? list_shards(source) : NIL;

	if (!is_divisible || shards != NIL || !scan_by_aggregate(source, request, schema, rows))
	{
		BestMatches *best = result_rows_create_matches(rows, request);
		List *unsearched = shards != NIL ? search_shards(source, shards, request, schema, best)
		                                 : list_make1(source);
		ListCell *cell;

		foreach (cell, unsearched)
			scan_as_stream(lfirst(cell), request, best);
		result_rows_end_request(rows, best);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	source->was_scanned = true;
}

bool
scan_is_brief(const Source *source)
{
	Bulk bulk = {0};

	if (!source->is_table || has_subclass(source->id))
		return false;
	measure_relation(source->id, 1, &bulk);
	return bulk.bytes <= BRIEF_SCAN_BYTES;
}

OpenScan
scan_open(const Source *source, const Request *request)
{
	OpenScan scan = {request};

	if (may_outgrow_memory(request))
		return scan;
	scan.best = best_matches_create(request);
	scan.best->byte_limit = (size_t) work_mem * 1024;
	scan.search = search_begin(request, source->key_type, scan.best);
	search_read(scan.search, source);
	scan.is_running = search_set_aside(scan.search);
	return scan;
}

void
scan_close(OpenScan scan, Source *source, Oid schema, ResultRows *rows)
{
	if (scan.search != NULL && search_end(scan.search))
		result_rows_end_request(rows, scan.best);
	else
		scan_source(source, scan.request, schema, rows);
}
