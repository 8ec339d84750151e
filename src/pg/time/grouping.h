/*
 * Brings together the runs of each key, in bounded memory.
 *
 * Sorting every run by key could be most of the work. So runs are gathered in a hash table, and
 * only its keys are sorted. Whenever the table is full, each key takes its runs along to the sort.
 * Long runs pass by a table that is nearly full, so that what it holds can stay in memory.
 */
#ifndef GPUSDTW_GROUPING_H
#define GPUSDTW_GROUPING_H

#include "pg/time/runs.h"

typedef struct Grouping Grouping;

/*
 * It lives in the current memory context. Keys that are slow to compare are sorted by their hashes
 * first, if `hash` is a function that gives equal keys equal ones.
 */
extern Grouping *grouping_begin(KeyOrder *order, Oid hash);

/* Copies the run. */
extern void grouping_add(Grouping *grouping, PackedRun run);

/*
 * Ends the adding, and moves on to the next key, which lasts until the next call. If its rows spell
 * it in several ways, it is the one that prints first. Returns false after the last key.
 */
extern bool grouping_next(Grouping *grouping, NullableDatum *key);

/*
 * Returns the run of that key whose next row is earliest, or NULL once all have been read. The
 * caller reads that row, and any of those up to the rough time `until`. So if each run is in order
 * of time, so are the rows, and nothing is left to sort.
 */
extern RunCursor *grouping_earliest_run(Grouping *grouping, int64 *until);

#endif
