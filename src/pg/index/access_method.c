/* What PostgreSQL calls to build the index and keep it right. It offers the planner no scan. */
#include "postgres.h"

#include "access/amapi.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/objectaccess.h"
#include "commands/defrem.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "optimizer/cost.h"
#include "storage/predicate.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "pg/base/compat.h"
#include "pg/base/series.h"
#include "pg/index/access_method.h"
#include "pg/index/packing.h"
#include "pg/index/pages.h"
#include "pg/source/columns.h"
#include "pg/time/times.h"

#define FORM_HINT                                                                                  \
	"Write the columns as (key, time) INCLUDE (value). The key may have no column, or several."

static object_access_hook_type previous_access_hook;

static _Noreturn void
refuse(const char *complaint, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("a gpusdtw index %s", complaint),
	        errhint("%s", hint));
}

static void
check_definition(Relation heap, const IndexInfo *info)
{
	if (heap->rd_tableam != NULL && heap->rd_tableam != GetHeapamTableAmRoutine())
		refuse("needs a table whose access method is heap", "Search the table without an index.");
	if (info->ii_Predicate != NIL)
		refuse("cannot be partial",
		       "It must hold every row that a search may read. Leave out WHERE.");
	if (info->ii_Expressions != NIL)
		refuse(
			"cannot hold an expression",
			"A search reads columns. Store the expression in a generated column, and index that.");
	if (info->ii_NumIndexAttrs == info->ii_NumIndexKeyAttrs)
		refuse("needs the columns of values in INCLUDE", FORM_HINT);
	for (int at = info->ii_NumIndexKeyAttrs - 1; at < info->ii_NumIndexAttrs; at++)
	{
		Form_pg_attribute column = column_at(heap, info->ii_IndexAttrNumbers[at]);
		bool is_time = at < info->ii_NumIndexKeyAttrs;

		if (!(is_time ? is_time_type : is_number_type)(getBaseType(column->atttypid)))
			refuse(psprintf("needs %s, but column \"%s\" is of type %s",
			                is_time ? "a timestamp, a date or a number as its time"
			                        : "numbers as its values",
			                NameStr(column->attname), format_type_be(column->atttypid)),
			       is_time ? FORM_HINT
			               : "It is for one reading in each row. Arrays need no such index.");
	}
}

/* A partitioned index is never built, so only its first partition would be refused otherwise. */
static void
check_new_relation(ObjectAccessType access, Oid catalog, Oid id, int column, void *argument)
{
	Relation index;

	if (previous_access_hook != NULL)
		previous_access_hook(access, catalog, id, column, argument);
	if (access != OAT_POST_CREATE || catalog != RelationRelationId || column != 0)
		return;
	index = RelationIdGetRelation(id);
	if (!RelationIsValid(index))
		return;
	if (index->rd_rel->relkind == RELKIND_PARTITIONED_INDEX &&
	    index->rd_rel->relam == get_index_am_oid("gpusdtw", true))
	{
		Relation table;

		/* PostgreSQL does this next, and it fills in the index's entry in the cache. */
		CommandCounterIncrement();
		table = table_open(index->rd_index->indrelid, NoLock);
		check_definition(table, BuildIndexInfo(index));
		table_close(table, NoLock);
	}
	RelationClose(index);
}

void
install_index_hook(void)
{
	previous_access_hook = object_access_hook;
	object_access_hook = check_new_relation;
}

static Packed
pack_new_index(Relation heap, Relation index)
{
	BlockNumber length = RelationGetNumberOfBlocks(heap);
	Packed packed = pack_ranges(heap, index, GetAccessStrategy(BAS_BULKREAD), true);

	if (length > RANGE_PAGES && packed.heap_pages < (packed.lacked_memory ? length : length / 2))
		ereport(
			NOTICE,
			errmsg("index \"%s\" holds only %u of the table's %u pages so far",
		           RelationGetRelationName(index), packed.heap_pages, length),
			packed.lacked_memory
				? errhint("Raise maintenance_work_mem, and VACUUM the table.")
				: errhint("VACUUM the table, which adds the pages that are new or have changed."));
	return packed;
}

/* No insert reaches a concurrent build yet, so that one packs when it is validated. */
static IndexBuildResult *
build(Relation heap, Relation index, IndexInfo *info)
{
	IndexBuildResult *result = palloc(sizeof(IndexBuildResult));
	BlockNumber length = RelationGetNumberOfBlocks(heap);
	Packed packed = {0};

	check_definition(heap, info);
	create_metapage(index, MAIN_FORKNUM);
	if (!info->ii_Concurrent)
		packed = pack_new_index(heap, index);

	/* -1 leaves the table's estimate of its rows alone. */
	result->heap_tuples = packed.heap_pages == length ? (double) packed.rows : -1;
	result->index_tuples = (double) packed.rows;
	return result;
}

static void
build_empty(Relation index)
{
	create_metapage(index, INIT_FORKNUM);
}

/* ON CONFLICT may take such a row back, and VACUUM may then remove it before the statement ends. */
static bool
is_speculative(Relation heap, ItemPointer row)
{
	Buffer buffer = ReadBuffer(heap, ItemPointerGetBlockNumber(row));
	Page page = BufferGetPage(buffer);
	bool is_found;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	is_found = HeapTupleHeaderIsSpeculative(
		(HeapTupleHeader) PageGetItem(page, PageGetItemId(page, ItemPointerGetOffsetNumber(row))));
	UnlockReleaseBuffer(buffer);
	return is_found;
}

/*
 * A statement marks each page once, since its first row there keeps the page from being packed. The
 * rows that CREATE INDEX CONCURRENTLY offers need no mark, because packing has seen them.
 */
static bool
insert(Relation index, Datum *values, bool *nulls, ItemPointer row, Relation heap,
       IndexUniqueCheck check, bool is_unchanged, IndexInfo *info)
{
	BlockNumber page = ItemPointerGetBlockNumber(row);
	BlockNumber *marked = info->ii_AmCache;

	if (info->ii_Concurrent || (marked != NULL && *marked == page))
		return false;
	mark_changed(index, page);

	/* A search may have locked the table after the heap's own check, and still seen the bit set. */
	CheckForSerializableConflictIn(heap, NULL, InvalidBlockNumber);
	if (marked == NULL)
		marked = info->ii_AmCache = MemoryContextAlloc(info->ii_Context, sizeof(BlockNumber));
	*marked = is_speculative(heap, row) ? InvalidBlockNumber : page;
	return false;
}

/* A page with a row to remove is not visible to all, and cannot become so until this returns. */
static IndexBulkDeleteResult *
remove_rows(IndexVacuumInfo *info, IndexBulkDeleteResult *result, IndexBulkDeleteCallback is_dead,
            void *argument)
{
	Relation heap = table_open(info->index->rd_index->indrelid, AccessShareLock);
	BlockNumber length = RelationGetNumberOfBlocks(heap);
	RangeEntry *entries = read_entries(info->index, 0, ranges_in(length));

	for (uint32 range = 0; range < ranges_in(length); range++)
	{
		PageSet pages = common_pages(entries[range].pages, pages_of_range(length, range));

		CHECK_FOR_INTERRUPTS();
		if (!are_all_visible(heap, range, pages))
			withdraw_range(info->index, range);
	}
	pfree(entries);

	/* The validation of a concurrent build calls this too, and only it asks for progress. */
	if (!info->index->rd_index->indisvalid && info->report_progress)
		pack_new_index(heap, info->index);
	table_close(heap, AccessShareLock);
	return result != NULL ? result : palloc0(sizeof(IndexBulkDeleteResult));
}

static IndexBulkDeleteResult *
finish_vacuum(IndexVacuumInfo *info, IndexBulkDeleteResult *result)
{
	Relation heap;

	if (info->analyze_only)
		return result;
	heap = table_open(info->index->rd_index->indrelid, AccessShareLock);
	pack_ranges(heap, info->index, info->strategy, false);
	table_close(heap, AccessShareLock);
	if (result == NULL)
		result = palloc0(sizeof(IndexBulkDeleteResult));
	result->num_pages = RelationGetNumberOfBlocks(info->index);
	result->num_index_tuples = info->num_heap_tuples;
	result->estimated_count = info->estimated_count;
	return result;
}

static void
estimate_cost(PlannerInfo *root, IndexPath *path, double loops, Cost *startup, Cost *total,
              Selectivity *selectivity, double *correlation, double *pages)
{
	*startup = *total = disable_cost;
	*selectivity = 1;
	*correlation = *pages = 0;
}

static bytea *
parse_options(Datum options, bool must_be_valid)
{
	if (must_be_valid)
		refuse("has no storage parameters", "Leave them out.");
	return NULL;
}

/* Its one operator class has no member to check. */
static bool
validate_class(Oid id)
{
	return true;
}

bool
is_readings_index(Relation index)
{
	return index->rd_rel->relkind == RELKIND_INDEX && index->rd_indam->ambuild == build;
}

/* It does not claim to summarize, so an update of any of its columns is never a HOT one. */
PG_FUNCTION_INFO_V1(gpusdtw_index_handler);
Datum
gpusdtw_index_handler(PG_FUNCTION_ARGS)
{
	static const IndexAmRoutine methods = {T_IndexAmRoutine,
	                                       .amcanmulticol = true,
	                                       .amcaninclude = true,
	                                       .amusemaintenanceworkmem = true,
	                                       .amparallelvacuumoptions = VACUUM_OPTION_NO_PARALLEL,
	                                       .ambuild = build,
	                                       .ambuildempty = build_empty,
	                                       .aminsert = insert,
	                                       .ambulkdelete = remove_rows,
	                                       .amvacuumcleanup = finish_vacuum,
	                                       .amcostestimate = estimate_cost,
	                                       .amoptions = parse_options,
	                                       .amvalidate = validate_class};

	return index_methods_result(&methods);
}
