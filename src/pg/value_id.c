#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "pg/value_id.h"

bool
value_id_from_pointer(Datum value, ValueId *id)
{
	struct varatt_external pointer;

	if (!VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value)))
		return false;
	VARATT_EXTERNAL_GET_POINTER(pointer, DatumGetPointer(value));
	*id = (ValueId){.relation = pointer.va_toastrelid,
	                .value = pointer.va_valueid,
	                .raw_size = pointer.va_rawsize,
	                .stored_size = pointer.va_extinfo};
	return true;
}

Datum
value_id_to_pointer(const ValueId *id)
{
	struct varatt_external pointer = {(int32) id->raw_size, id->stored_size, id->value,
	                                  id->relation};
	struct varlena *value = palloc(TOAST_POINTER_SIZE);

	SET_VARTAG_EXTERNAL(value, VARTAG_ONDISK);
	memcpy(VARDATA_EXTERNAL(value), &pointer, sizeof(pointer));
	return PointerGetDatum(value);
}

/*
 * A value's number can be given out again after OID wraparound, but not by the same transaction.
 * PostgreSQL picks numbers that even dead chunks do not have, so any snapshot finds this one.
 */
static void
complete(ValueId *id, Relation toast, Relation index)
{
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple chunk;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(id->value));
	scan = systable_beginscan_ordered(toast, index, SnapshotAny, 1, &key);
	chunk = systable_getnext_ordered(scan, ForwardScanDirection);
	if (HeapTupleIsValid(chunk))
	{
		id->database = MyDatabaseId;
		id->tablespace = toast->rd_rel->reltablespace;
		id->file_node = toast->rd_rel->relfilenode;
		id->xmin = HeapTupleHeaderGetRawXmin(chunk->t_data);
	}
	systable_endscan_ordered(scan);
}

void
value_ids_complete(ValueId *ids, int count)
{
	for (int at = 0; at < count;)
	{
		Oid relation = ids[at].relation;
		Relation toast = table_open(relation, AccessShareLock);
		Relation *indexes;
		int index_count;
		int valid = toast_open_indexes(toast, AccessShareLock, &indexes, &index_count);

		for (; at < count && ids[at].relation == relation; at++)
			if (toast->rd_rel->relam == HEAP_TABLE_AM_OID)
				complete(&ids[at], toast, indexes[valid]);
		toast_close_indexes(indexes, index_count, AccessShareLock);
		table_close(toast, AccessShareLock);
	}
}
