/*
 * Goes through a source's series by an index on key and time, and reads each from its newest row
 * back. One descent of the index finds the next key and that series' rows together, so the work
 * does not depend on how many older rows there are.
 */
#ifndef GPUSDTW_SERIES_WALK_H
#define GPUSDTW_SERIES_WALK_H

#include "pg/source/timed_table.h"

typedef struct SeriesWalk SeriesWalk;

/* Returns whether it wants the next older row. Its memory context is reset after each. */
typedef bool (*RowTaker)(void *argument, const NullableDatum *row);

/* Returns NULL if no index can serve it. The walk lives in the current memory context. */
extern SeriesWalk *series_walk_plan(const TimedTable *table, RowTaker take, void *argument);

/* Hands the next series' rows to the taker. Returns false if there is no series left. */
extern bool series_walk_next(SeriesWalk *walk);

#endif
