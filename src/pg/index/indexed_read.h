/*
 * Reads a table of readings through its indexes. The layout's SELECT is planned as usual, which
 * prunes the partitions, and then each scan that an index can do better is taken out of the plan.
 */
#ifndef GPUSDTW_INDEXED_READ_H
#define GPUSDTW_INDEXED_READ_H

#include "pg/source/source.h"

/* What read_by_index points to. */
extern bool read_with_indexes(TimedTable *table, RowSink sink);

/* About how many rows it would read, or 0 unless its keys are worth sharing among workers. */
extern double count_shareable_rows(const TimedTable *table);

#endif
