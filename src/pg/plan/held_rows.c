#include "postgres.h"

#include "utils/datum.h"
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

struct HeldRows
{
	MemoryContext context;
	List *chunks;
	List *spare_chunks;
	int64 first_chunk; /* its number */
	Size bytes;
	Size total_bytes;
	const List *columns;
};

HeldRows *
held_rows_create(const List *columns)
{
	HeldRows *held = palloc(sizeof(HeldRows));

	*held = (HeldRows){CurrentMemoryContext, .columns = columns};
	return held;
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

int64
held_rows_add(HeldRows *held, TupleTableSlot *row)
{
	Size size = offsetof(HeldRow, columns);
	const ListCell *cell;
	Chunk *chunk;
	HeldRow *copy;
	char *next;
	int64 tag;

	foreach (cell, held->columns)
	{
		Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, lfirst_int(cell) - 1);
		bool is_null;
		Datum value = slot_getattr(row, lfirst_int(cell), &is_null);

		size += datumEstimateSpace(value, is_null, column->attbyval, column->attlen);
	}
	size = MAXALIGN(size);
	chunk = chunk_with_room(held, size);
	tag = ((held->first_chunk + list_length(held->chunks) - 1) << PLACE_BITS) + (int64) chunk->used;
	copy = (HeldRow *) (chunk->bytes + chunk->used);
	chunk->used += size;
	*copy = (HeldRow){size, false};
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
