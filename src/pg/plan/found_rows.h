/*
 * The rows that have matches, until a Batched Search returns them. Each is stored once for all its
 * matches, and they spill past work_mem.
 */
#ifndef GPUSDTW_FOUND_ROWS_H
#define GPUSDTW_FOUND_ROWS_H

#include "pg/plan/held_rows.h"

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
