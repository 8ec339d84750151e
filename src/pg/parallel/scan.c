/*
 * Reads a source through the executor, so that privileges, row-level security and the snapshot
 * apply as in any SELECT.
 *
 * Workers and shards keep their matches in memory. Where those outgrow it, this process reads the
 * rows instead and hands the matches on as they come.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "pg/parallel/scan.h"
#include "pg/parallel/scan_node.h"
#include "pg/parallel/shards.h"

Search *
scan_alone(const Source *source, const Request *request, BestMatches *best)
{
	Search *search = search_begin(request, source->key_type, best);

	search_read(search, source);
	return search;
}

void
scan_source(Source *source, const Request *request, Oid schema_id, ResultRows *rows)
{
	MemoryContext caller = enter_scratch("gpusdtw scan");
	char *schema = get_namespace_name(schema_id);
	bool is_divisible = source->layout->has_series_in_rows;
	List *shards = is_divisible ? list_shards(source, schema) : NIL;
	BestMatches *best = is_divisible && shards == NIL ? scan_with_workers(source, request) : NULL;

	if (best == NULL)
	{
		List *unsearched = list_make1(source);
		ListCell *cell;

		best = result_rows_create_matches(rows, request);
		if (shards != NIL)
			unsearched = search_shards(source, shards, request, schema, best);
		foreach (cell, unsearched)
			search_end(scan_alone(lfirst(cell), request, best));
	}
	result_rows_end_request(rows, best);
	leave_scratch(caller);
	source->was_scanned = true;
}
