/*
 * Goes through a source's series by an index on key and time, and reads each from its newest row
 * back. One descent of the index finds the next key and that series' rows together, so the work
 * does not depend on how many older rows there are.
 */
#ifndef GPUSDTW_SERIES_WALK_H
#define GPUSDTW_SERIES_WALK_H

#include "pg/source/follower.h"
#include "pg/source/timed_table.h"

typedef struct SeriesWalk SeriesWalk;

/* Returns whether it wants the next older row. Its memory context is reset after each. */
typedef bool (*RowTaker)(void *argument, const NullableDatum *row);

/* Returns NULL if no index can serve it. The walk lives in the current memory context. */
extern SeriesWalk *series_walk_plan(const TimedTable *table, RowTaker take, void *argument);

/* Hands the next series' rows to the taker. Returns false if there is no series left. */
extern bool series_walk_next(SeriesWalk *walk);

/*
 * Hands over the current series' rows from the end of the period back, as far as its start if the
 * layout has no chunks. On a grid, some of them may belong to the points at its ends.
 */
extern void series_walk_period(SeriesWalk *walk, const Period *period, RowTaker take,
                               void *argument);

/*
 * The same from so many rows after the period, until the taker has enough. It first sets *is_cut to
 * whether any later rows are left out.
 */
extern void series_walk_from_beyond(SeriesWalk *walk, const Period *period, int64 beyond,
                                    bool *is_cut, RowTaker take, void *argument);

#endif
