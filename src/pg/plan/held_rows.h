/*
 * The other columns of the rows that are being searched. Rows are let go in the order in which they
 * came, and their memory is used again, so holding one costs little more than copying it.
 */
#ifndef GPUSDTW_HELD_ROWS_H
#define GPUSDTW_HELD_ROWS_H

#include "executor/tuptable.h"

typedef struct HeldRows HeldRows;

typedef struct HeldRow
{
	Size size;
	bool has_match;
	char columns[FLEXIBLE_ARRAY_MEMBER]; /* one after another, for datumRestore */
} HeldRow;

/* For these columns of each row. It lives in the current memory context. */
extern HeldRows *held_rows_create(const List *columns);

/* Returns the row's tag, which is greater than any before. A TOAST pointer is copied as it is. */
extern int64 held_rows_add(HeldRows *held, TupleTableSlot *row);
extern HeldRow *held_rows_get(const HeldRows *held, int64 tag);

/* Lets go of most rows before this tag, or of all for PG_INT64_MAX. The visitor may be NULL. */
typedef void (*HeldRowVisitor)(void *argument, const HeldRow *row);
extern void held_rows_release(HeldRows *held, int64 tag, HeldRowVisitor visit, void *argument);

/* What it holds now, and all that it has ever held. */
extern Size held_rows_bytes(const HeldRows *held);
extern Size held_rows_total_bytes(const HeldRows *held);

#endif
