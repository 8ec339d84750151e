/*
 * The transactions that may be writing rows of the source that this call cannot see.
 *
 * A set of them is stored as text: a transaction ID, which stands for every writer that has it or
 * an older one, and then "process/number" for each writer that has no ID yet. An empty set is NULL.
 */
#ifndef GPUSDTW_WRITERS_H
#define GPUSDTW_WRITERS_H

#include "pg/source/timed_table.h"

typedef struct Writers Writers;

/*
 * Looks at the server's locks, and takes none. A transaction that has committed since the active
 * snapshot counts as a writer, since its locks are gone. So call this as early as possible.
 */
extern Writers *writers_find(void);

/* Those of this table. The text lasts as long as `writers`. */
extern const char *writers_now(Writers *writers, const TimedTable *table);

/* Those of an earlier set whose rows this call may still lack. */
extern const char *writers_left(Writers *writers, const TimedTable *table, const char *earlier);

#endif
