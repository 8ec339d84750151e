/* Series that are held in memory to be aligned end to end: normalized, and without gaps. */
#ifndef GPUSDTW_PREPARED_H
#define GPUSDTW_PREPARED_H

#include "cpu/search/pair.h"
#include "pg/base/series.h"
#include "pg/base/statistics.h"

/*
 * Makes such a copy of an open series, as a real[]. Returns false if it is empty or has a gap. A
 * value that a float cannot hold is an error about `subject`. The magnitude is that of the
 * greatest value, or 0 if they are normalized.
 */
extern bool prepare_series(Series *series, const Options *options, const char *subject,
                           float *magnitude, Series *prepared);
extern Series copy_prepared(const Series *prepared);

extern Side prepared_side(const Series *prepared);

/* For pair_cost and pair_trace, in this process. It allocates in the current memory context. */
extern Pair pair_in_backend(Options options, Side query, Side series);

typedef void (*CostVisitor)(void *argument, uint32 query, int64 row, float cost);

/* Visits the cost of each query with each row, in no order, from the device that a search picks. */
extern void visit_costs(Options options, const Series *queries, uint32 query_count,
                        const Series *rows, size_t row_count, CostVisitor visit, void *argument,
                        Statistics *statistics);

#endif
