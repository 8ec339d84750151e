/* One process's run of a Batched Search: it finds which of the child's rows have matches. */
#ifndef GPUSDTW_ROW_SEARCH_H
#define GPUSDTW_ROW_SEARCH_H

#include "pg/plan/found_rows.h"
#include "pg/plan/node.h"

typedef struct RowSearch RowSearch;

/*
 * It evaluates the call's arguments, so begin it only once there is a row, as a call would be. It
 * lives in the current memory context, and returns NULL if no row can have a match.
 */
extern RowSearch *row_search_begin(NodeState *node, FoundRows *found);

/* As search_rely_on_cache. */
extern bool row_search_rely_on_cache(RowSearch *rows);

extern void row_search_add(RowSearch *rows, TupleTableSlot *row, NullableDatum series);

/* Returns false if it gave up. No match that is further than *cutoff is needed. */
extern bool row_search_end(RowSearch *rows, Report *report, double *cutoff);

#endif
