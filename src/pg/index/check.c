/* gpusdtw_check_index compares each range that would serve a search with the table's rows. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "pg/index/access_method.h"
#include "pg/index/ranges.h"
#include "pg/source/columns.h"

/* Of some rows, in any order. */
typedef struct Digest
{
	uint64 sum;
	int64 rows;
	int64 earliest;
	int64 latest;
} Digest;

#define EMPTY_DIGEST ((Digest){0, 0, PG_INT64_MAX, PG_INT64_MIN})

typedef struct Check
{
	RowShape shape;
	Packer *packer;
	Digest digest;
	int64 index_rows;
	int64 index_pages;
	int64 table_pages;
} Check;

static void
digest_run(void *argument, PackedRun run)
{
	Check *check = argument;
	RunFormat format = check->shape.format;
	Digest *digest = &check->digest;
	StringInfoData bytes;
	int key_size;

	initStringInfo(&bytes);
	append_key(&check->shape, run.key, &bytes);
	key_size = bytes.len;
	for (RunCursor cursor = run_open(run.bytes, run.size); cursor.at != NULL; digest->rows++)
	{
		double values[INDEX_MAX_KEYS];
		NullableDatum time = run_read(&cursor, format.channels, format.is_narrow, values);

		bytes.len = key_size;
		appendBinaryStringInfo(&bytes, (const char *) values, format.channels * sizeof(double));
		if (cursor.times == TIMES_NUMERIC)
			appendBinaryStringInfo(&bytes, DatumGetPointer(time.value),
			                       (int) VARSIZE(DatumGetPointer(time.value)));
		else if (!time.isnull)
			appendBinaryStringInfo(&bytes, (const char *) &time.value, sizeof(Datum));
		digest->sum += hash_bytes_extended((const uint8 *) bytes.data, bytes.len, 0);
		if (time.isnull)
			continue;
		digest->earliest = Min(digest->earliest, rough_time(&check->shape, time.value));
		digest->latest = Max(digest->latest, rough_time(&check->shape, time.value));
	}
}

static void
digest_ready_runs(Check *check)
{
	PackedRun run;

	while (packer_take(check->packer, &run))
		digest_run(check, run);
}

static void
digest_row(void *argument, const NullableDatum *row)
{
	Check *check = argument;

	if (packer_add(check->packer, row))
		digest_ready_runs(check);
}

static void
check_range(Check *check, RangeReader *reader, uint32 range)
{
	const RangePlan *plan = &reader->plans[range];
	BlockNumber first = range * RANGE_PAGES;
	Digest stored;

	check->digest = EMPTY_DIGEST;
	if (!read_packed_range(reader, range))
		return;
	stored = check->digest;
	check->digest = EMPTY_DIGEST;
	check->packer = packer_create(check->shape.format);
	read_table_pages(reader, range, plan->entry.pages);
	packer_flush(check->packer);
	digest_ready_runs(check);
	if (memcmp(&stored, &check->digest, sizeof(Digest)) != 0 ||
	    stored.earliest != plan->entry.earliest || stored.latest != plan->entry.latest)
		report_damage(reader->index,
		              psprintf("Its rows differ from those on pages %u to %u of the table.", first,
		                       Min(first + RANGE_PAGES, reader->length) - 1));
	check->index_rows += stored.rows;
	check->index_pages += count_pages(plan->entry.pages);
}

static void
check_index(Check *check, Oid id)
{
	MemoryContext outer = enter_scratch("gpusdtw index");
	Relation heap = table_open(IndexGetRelation(id, false), AccessShareLock);
	Relation index = relation_open(id, AccessShareLock);
	RangeReader *reader;

	if (!is_readings_index(index) || !index->rd_index->indisvalid)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
		        errmsg("\"%s\" is not a valid gpusdtw index", RelationGetRelationName(index)));
	if (RELATION_IS_OTHER_TEMP(heap) || (RecoveryInProgress() && !RelationIsPermanent(heap)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("this session cannot read table \"%s\"", RelationGetRelationName(heap)));
	check->shape = shape_of_index(heap, index);
	reader = ranges_open(index, (Selection){check->shape,
	                                        NULL,
	                                        {digest_run, digest_row, check},
	                                        range_room_create(check->shape.format.key_type)});
	for (uint32 range = 0; range < ranges_in(reader->length); range++)
	{
		MemoryContext caller = enter_scratch("gpusdtw check");

		CHECK_FOR_INTERRUPTS();
		if (reader->plans[range].is_wanted)
			check_range(check, reader, range);
		leave_scratch(caller);
	}
	check->table_pages += reader->length;
	relation_close(index, NoLock);
	table_close(heap, NoLock);
	leave_scratch(outer);
}

static char *
describe_columns(Relation heap, Relation index)
{
	RowShape shape = shape_of_index(heap, index);

	return psprintf("(%s) %s", column_names(heap, lappend_int(shape.key, shape.time)),
	                column_names(heap, shape.values));
}

/* No catalog of PostgreSQL's ties the index of a child table, or of a chunk, to its parent's. */
static void
check_child(Check *check, Oid id, const char *columns)
{
	Relation heap = table_open(id, NoLock);
	Oid found = InvalidOid;
	ListCell *cell;

	foreach (cell, RelationGetIndexList(heap))
	{
		Relation index = relation_open(lfirst_oid(cell), AccessShareLock);

		if (is_readings_index(index) && index->rd_index->indisvalid &&
		    strcmp(describe_columns(heap, index), columns) == 0)
			found = lfirst_oid(cell);
		relation_close(index, NoLock);
	}
	if (OidIsValid(found))
		check_index(check, found);
	else if (RELKIND_HAS_STORAGE(heap->rd_rel->relkind))
		check->table_pages += RelationGetNumberOfBlocks(heap);
	table_close(heap, NoLock);
}

/* The counts tell of rows, so they are for a role that may see them all. */
static Oid
readable_table_of(Oid index)
{
	Oid table = IndexGetRelation(index, true);

	if (!OidIsValid(table))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
		        errmsg("\"%s\" is not an index", RelationGetRelationName(open_relation(index))));
	if (pg_class_aclcheck(table, GetUserId(), ACL_SELECT) != ACLCHECK_OK ||
	    check_enable_rls(table, InvalidOid, true) == RLS_ENABLED)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(table));
	return table;
}

PG_FUNCTION_INFO_V1(gpusdtw_check_index);
Datum
gpusdtw_check_index(PG_FUNCTION_ARGS)
{
	Oid id = PG_GETARG_OID(0);
	Oid table = readable_table_of(id);
	Check check = {0};
	TupleDesc columns;
	Relation heap;
	List *tables;
	ListCell *cell;

	/* Tables are locked before their indexes. */
	heap = table_open(table, AccessShareLock);
	tables = find_all_inheritors(table, AccessShareLock, NULL);
	foreach (cell, find_all_inheritors(id, AccessShareLock, NULL))
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_INDEX)
			check_index(&check, lfirst_oid(cell));
	if (heap->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
	{
		Relation index = relation_open(id, NoLock);
		const char *names = describe_columns(heap, index);

		foreach (cell, list_delete_first(tables))
			check_child(&check, lfirst_oid(cell), names);
		relation_close(index, NoLock);
	}
	table_close(heap, NoLock);
	get_call_result_type(fcinfo, NULL, &columns);
	return HeapTupleGetDatum(
		heap_form_tuple(columns,
	                    (Datum[]){Int64GetDatum(check.index_rows), Int64GetDatum(check.index_pages),
	                              Int64GetDatum(check.table_pages)},
	                    (bool[]){false, false, false}));
}
