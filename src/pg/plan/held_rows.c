#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/tuplestore.h"

#include "pg/base/compat.h"
#include "pg/plan/held_rows.h"

int64
held_rows_add(HeldRows *held, TupleTableSlot *row)
{
	Size size = offsetof(HeldRow, columns);
	int64 tag = held->next_tag;
	const ListCell *cell;
	HeldRow *copy;
	char *next;

	foreach (cell, held->columns)
	{
		Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, lfirst_int(cell) - 1);
		bool is_null;
		Datum value = slot_getattr(row, lfirst_int(cell), &is_null);

		size += datumEstimateSpace(value, is_null, column->attbyval, column->attlen);
	}
	held->next_tag += (int64) MAXALIGN(size);
	held->bytes = host_reserve(&held->memory.host, held->bytes, &held->capacity,
	                           held->next_tag - held->first_tag, 1);
	copy = held_rows_get(held, tag);
	*copy = (HeldRow){MAXALIGN(size), false};
	next = copy->columns;
	foreach (cell, held->columns)
	{
		int place = lfirst_int(cell) - 1;
		Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, place);

		datumSerialize(row->tts_values[place], row->tts_isnull[place], column->attbyval,
		               column->attlen, &next);
	}
	return tag;
}

HeldRow *
held_rows_get(const HeldRows *held, int64 tag)
{
	if (tag < held->first_tag || tag >= held->next_tag)
		elog(ERROR, "a match came after its row was let go");
	return (HeldRow *) (held->bytes + (tag - held->first_tag));
}

void
held_rows_release(HeldRows *held, int64 tag)
{
	if (tag > held->first_tag && tag < held->next_tag)
		memmove(held->bytes, held_rows_get(held, tag), held->next_tag - tag);
	held->first_tag = tag;
}

/* A stored tuple has the held columns, and then the row's matches as a bytea. */
struct FoundRows
{
	int held_count;
	Tuplestorestate *store;
	TupleTableSlot *written;
	TupleTableSlot *read;
	const char *next_match; /* in the tuple that was read last, and so not aligned */
	const char *matches_end;
};

FoundRows *
found_rows_create(TupleDesc scan_tuple, int held_count)
{
	FoundRows *found = palloc0(sizeof(FoundRows));
	TupleDesc columns = CreateTemplateTupleDesc(held_count + 1);

	for (int at = 1; at <= held_count; at++)
		TupleDescCopyEntry(columns, (AttrNumber) at, scan_tuple, (AttrNumber) at);
	TupleDescInitEntry(columns, (AttrNumber) (held_count + 1), NULL, BYTEAOID, -1, 0);
	TupleDescFinalize(columns);
	found->held_count = held_count;
	found->store = tuplestore_begin_heap(false, false, work_mem);
	found->written = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual);
	found->read = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	return found;
}

void
found_rows_add(FoundRows *found, const HeldRow *row, const FoundMatch *matches, size_t count)
{
	TupleTableSlot *slot = ExecClearTuple(found->written);
	char *next = unconstify(char *, &row->columns[0]);

	for (int at = 0; at < found->held_count; at++)
		slot->tts_values[at] = datumRestore(&next, &slot->tts_isnull[at]);
	slot->tts_values[found->held_count] = PointerGetDatum(
		cstring_to_text_with_len((const char *) matches, (int) (count * sizeof(FoundMatch))));
	slot->tts_isnull[found->held_count] = false;
	tuplestore_puttupleslot(found->store, ExecStoreVirtualTuple(slot));
	for (int at = 0; at <= found->held_count; at++)
		if (!slot->tts_isnull[at] && !TupleDescAttr(slot->tts_tupleDescriptor, at)->attbyval)
			pfree(DatumGetPointer(slot->tts_values[at]));
}

static bool
read_match(FoundRows *found, FoundMatch *match)
{
	while (found->next_match == found->matches_end)
	{
		Pointer bytes;

		if (!tuplestore_gettupleslot(found->store, true, false, found->read))
			return false;
		slot_getallattrs(found->read);
		bytes = DatumGetPointer(found->read->tts_values[found->held_count]);
		found->next_match = VARDATA_ANY(bytes);
		found->matches_end = found->next_match + VARSIZE_ANY_EXHDR(bytes);
	}
	memcpy(match, found->next_match, sizeof(FoundMatch));
	found->next_match += sizeof(FoundMatch);
	return true;
}

bool
found_rows_next(FoundRows *found, double max_distance, TupleTableSlot *slot)
{
	int count = found->held_count;
	FoundMatch match;

	do
	{
		CHECK_FOR_INTERRUPTS();
		if (!read_match(found, &match))
			return false;
	} while (match.distance > max_distance);

	memcpy(slot->tts_values, found->read->tts_values, count * sizeof(Datum));
	memcpy(slot->tts_isnull, found->read->tts_isnull, count * sizeof(bool));
	slot->tts_values[count] = Float8GetDatum(match.distance);
	slot->tts_isnull[count] = isnan(match.distance);
	if (slot->tts_tupleDescriptor->natts > count + 1)
	{
		slot->tts_values[count + 1] = Int32GetDatum(match.start_pos);
		slot->tts_values[count + 2] = Int32GetDatum(match.end_pos);
		slot->tts_isnull[count + 1] = slot->tts_isnull[count + 2] = false;
	}
	return true;
}

void
found_rows_end(FoundRows *found)
{
	ExecClearTuple(found->read);
	tuplestore_end(found->store);
}
