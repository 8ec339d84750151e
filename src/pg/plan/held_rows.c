#include "postgres.h"

#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/memutils.h"

#include "pg/plan/held_rows.h"

#define CHUNK_BYTES ((Size) 64 << 10)

/* A tag is a chunk's number and then a place in it. A larger row has a chunk to itself. */
#define PLACE_BITS 16
StaticAssertDecl(CHUNK_BYTES <= (Size) 1 << PLACE_BITS, "a tag can name any place in a chunk");

typedef struct Chunk
{
	Size capacity;
	Size used;
	char bytes[FLEXIBLE_ARRAY_MEMBER];
} Chunk;

typedef struct HeldColumn
{
	int place; /* in the row, from 0 */
	int16 length;
	bool by_value;
} HeldColumn;

struct HeldRows
{
	MemoryContext context;
	List *chunks;
	List *spare_chunks;
	int64 first_chunk; /* its number */
	Size bytes;
	Size total_bytes;
	int last_column;
	int column_count;
	HeldColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

HeldRows *
held_rows_create(TupleDesc rows, const List *columns)
{
	HeldRows *held = palloc0(sizeof(HeldRows) + list_length(columns) * sizeof(HeldColumn));
	const ListCell *cell;

	held->context = CurrentMemoryContext;
	foreach (cell, columns)
	{
		int place = lfirst_int(cell) - 1;
		Form_pg_attribute column = TupleDescAttr(rows, place);

		held->columns[held->column_count++] = (HeldColumn){place, column->attlen, column->attbyval};
		held->last_column = Max(held->last_column, place + 1);
	}
	return held;
}

static bool
is_expanded(const HeldColumn *column, Datum value)
{
	return column->length == -1 && VARATT_IS_EXTERNAL_EXPANDED(DatumGetPointer(value));
}

/* Of what the column points to. */
static Size
value_size(const HeldColumn *column, const TupleTableSlot *row)
{
	Datum value = row->tts_values[column->place];

	if (column->by_value || row->tts_isnull[column->place])
		return 0;
	return is_expanded(column, value) ? EOH_get_flat_size(DatumGetEOHP(value))
	                                  : datumGetSize(value, false, column->length);
}

static Chunk *
chunk_with_room(HeldRows *held, Size size)
{
	Chunk *chunk = held->chunks != NIL ? llast(held->chunks) : NULL;
	MemoryContext caller;

	if (chunk != NULL && chunk->used + size <= chunk->capacity)
		return chunk;
	caller = MemoryContextSwitchTo(held->context);
	if (size <= CHUNK_BYTES && held->spare_chunks != NIL)
	{
		chunk = llast(held->spare_chunks);
		held->spare_chunks = list_delete_last(held->spare_chunks);
	}
	else
		chunk = palloc_extended(sizeof(Chunk) + Max(size, CHUNK_BYTES), MCXT_ALLOC_HUGE);
	*chunk = (Chunk){Max(size, CHUNK_BYTES), 0};
	held->chunks = lappend(held->chunks, chunk);
	held->bytes += chunk->capacity;
	held->total_bytes += chunk->capacity;
	MemoryContextSwitchTo(caller);
	return chunk;
}

static void
copy_columns(const HeldRows *held, const TupleTableSlot *row, HeldRow *copy)
{
	char *values = (char *) &copy->columns[held->column_count];

	for (int at = 0; at < held->column_count; at++)
	{
		const HeldColumn *column = &held->columns[at];
		Datum value = row->tts_values[column->place];
		Size size = value_size(column, row);

		copy->columns[at] = (NullableDatum){size > 0 ? PointerGetDatum(values) : value,
		                                    row->tts_isnull[column->place]};
		if (size == 0)
			continue;
		if (is_expanded(column, value))
			EOH_flatten_into(DatumGetEOHP(value), values, size);
		else
			memcpy(values, DatumGetPointer(value), size);
		values += MAXALIGN(size);
	}
}

int64
held_rows_add(HeldRows *held, TupleTableSlot *row)
{
	Size size = sizeof(HeldRow) + held->column_count * sizeof(NullableDatum);
	Chunk *chunk;
	HeldRow *copy;
	int64 tag;

	slot_getsomeattrs(row, held->last_column);
	for (int at = 0; at < held->column_count; at++)
		size += MAXALIGN(value_size(&held->columns[at], row));
	chunk = chunk_with_room(held, size);
	tag = ((held->first_chunk + list_length(held->chunks) - 1) << PLACE_BITS) + (int64) chunk->used;
	copy = (HeldRow *) (chunk->bytes + chunk->used);
	chunk->used += size;
	*copy = (HeldRow){size, false};
	copy_columns(held, row, copy);
	return tag;
}

HeldRow *
held_rows_get(const HeldRows *held, int64 tag)
{
	int64 index = (tag >> PLACE_BITS) - held->first_chunk;
	Chunk *chunk;

	if (index < 0 || index >= list_length(held->chunks))
		elog(ERROR, "a match came after its row was let go");
	chunk = list_nth(held->chunks, (int) index);
	return (HeldRow *) (chunk->bytes + (tag & ((1 << PLACE_BITS) - 1)));
}

void
held_rows_release(HeldRows *held, int64 tag, HeldRowVisitor visit, void *argument)
{
	int count = (int) Min((tag >> PLACE_BITS) - held->first_chunk, list_length(held->chunks));

	for (int at = 0; at < count; at++)
	{
		Chunk *chunk = list_nth(held->chunks, at);

		for (Size place = 0; visit != NULL && place < chunk->used;)
		{
			const HeldRow *row = (const HeldRow *) (chunk->bytes + place);

			visit(argument, row);
			place += row->size;
		}
		held->bytes -= chunk->capacity;
		if (chunk->capacity > CHUNK_BYTES)
			pfree(chunk);
		else
		{
			MemoryContext caller = MemoryContextSwitchTo(held->context);

			held->spare_chunks = lappend(held->spare_chunks, chunk);
			MemoryContextSwitchTo(caller);
		}
	}
	held->chunks = list_delete_first_n(held->chunks, count);
	held->first_chunk += count;
}

Size
held_rows_bytes(const HeldRows *held)
{
	return held->bytes;
}

Size
held_rows_total_bytes(const HeldRows *held)
{
	return held->total_bytes;
}
