#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "access/transam.h"
#include "access/xlog.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "storage/lwlock.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "pg/base/compat.h"
#include "pg/base/value_id.h"

/* Each is 268 million OIDs before the next, and no server uses that many in a second. */
#define WARY_OID 0xE0000000U
#define EXPIRY_OID 0xF0000000U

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

static Oid
next_oid(void)
{
	Oid next;

	LWLockAcquire(OidGenLock, LW_SHARED);
	next = TransamVariables->nextOid;
	LWLockRelease(OidGenLock);
	return next;
}

bool
value_ids_are_expiring(void)
{
	return next_oid() >= EXPIRY_OID;
}

/*
 * Numbers below this are not given out again until the OID counter has wrapped around, and the
 * cache is emptied before it does. A standby knows the counter only roughly.
 */
static Oid
first_reusable_number(void)
{
	Oid next = next_oid();

	return next < WARY_OID && !RecoveryInProgress() ? next : InvalidOid;
}

/*
 * Tells apart two values that have had one number. PostgreSQL picks numbers that even dead chunks
 * do not have, so any snapshot finds the right chunk.
 */
static TransactionId
first_chunk_xmin(Oid value, Relation toast, Relation index)
{
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple chunk;
	TransactionId xmin;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
	scan = systable_beginscan_ordered(toast, index, SnapshotAny, 1, &key);
	chunk = systable_getnext_ordered(scan, ForwardScanDirection);
	if (!HeapTupleIsValid(chunk))
		elog(ERROR, "no chunk for toast value %u in %s", value, RelationGetRelationName(toast));
	xmin = HeapTupleHeaderGetRawXmin(chunk->t_data);
	systable_endscan_ordered(scan);
	return xmin;
}

static void
complete(ValueId *id, Relation toast, Relation index, Oid first_reusable)
{
	id->database = MyDatabaseId;
	id->tablespace = toast->rd_rel->reltablespace;
	id->file_node = toast->rd_rel->relfilenode;
	if (id->value >= first_reusable)
		id->xmin = first_chunk_xmin(id->value, toast, index);
}

void
value_ids_complete(ValueId *ids, int count)
{
	Oid first_reusable = first_reusable_number();

	for (int at = 0; at < count;)
	{
		Oid relation = ids[at].relation;
		Relation toast = table_open(relation, AccessShareLock);
		Relation *indexes;
		int index_count;
		int valid = toast_open_indexes(toast, AccessShareLock, &indexes, &index_count);

		for (; at < count && ids[at].relation == relation; at++)
			if (toast->rd_rel->relam == HEAP_TABLE_AM_OID)
				complete(&ids[at], toast, indexes[valid], first_reusable);
		toast_close_indexes(indexes, index_count, AccessShareLock);
		table_close(toast, AccessShareLock);
	}
}
