/*
 * The other columns of the rows that a Batched Search has read.
 *
 * While rows are searched they lie end to end in one buffer, which is used again as the oldest are
 * let go. So holding one costs little more than copying it. Those that have matches then wait to be
 * returned. Each is stored once for all its matches, and they spill past work_mem.
 */
#ifndef GPUSDTW_HELD_ROWS_H
#define GPUSDTW_HELD_ROWS_H

#include "executor/tuptable.h"

#include "pg/base/backend_host.h"

typedef struct HeldRow
{
	Size size;
	bool has_match;
	char columns[FLEXIBLE_ARRAY_MEMBER]; /* one after another, for datumRestore */
} HeldRow;

/* A row's tag is the size of all the rows before it. */
typedef struct HeldRows
{
	BackendHost memory;
	const List *columns; /* their numbers in the child's rows */
	int64 first_tag;     /* of the oldest row that it still has */
	int64 next_tag;
	char *bytes;
	size_t capacity;
} HeldRows;

/* Returns the row's tag. A TOAST pointer is copied as it is. */
extern int64 held_rows_add(HeldRows *held, TupleTableSlot *row);

/* The row stays where it is only until one is added or let go. */
extern HeldRow *held_rows_get(const HeldRows *held, int64 tag);

/* Lets go of the rows before this tag, which may be next_tag. */
extern void held_rows_release(HeldRows *held, int64 tag);

typedef struct FoundRows FoundRows;

typedef struct FoundMatch
{
	double distance; /* NaN stands for NULL */
	int32 start_pos;
	int32 end_pos;
} FoundMatch;

/*
 * A scan tuple has that many held columns, the distance, and the positions if there is room for
 * them. It lives in the current memory context.
 */
extern FoundRows *found_rows_create(TupleDesc scan_tuple, int held_count);

extern void found_rows_add(FoundRows *found, const HeldRow *row, const FoundMatch *matches,
                           size_t count);

/* Fills the slot's arrays with the next match that is no further than this, or returns false. */
extern bool found_rows_next(FoundRows *found, double max_distance, TupleTableSlot *slot);

/* Removes any temporary file. */
extern void found_rows_end(FoundRows *found);

#endif
