/* Series that are held in memory to be aligned end to end: normalized, and without gaps. */
#ifndef GPUSDTW_PREPARED_H
#define GPUSDTW_PREPARED_H

#include "cpu/search/pair.h"
#include "pg/base/series.h"
#include "pg/base/statistics.h"

/* How large the values of some series are. It is zero for those that are normalized. */
typedef struct Extent
{
	float magnitude;
	bool has_underflow;
} Extent;

/*
 * Makes such a copy of an open series, as a real[]. Returns false if it is empty or has a gap. A
 * value that a float cannot hold is an error about `subject`.
 */
extern bool prepare_series(Series *series, const Options *options, const char *subject,
                           Extent *extent, Series *prepared);
extern Series copy_prepared(const Series *prepared);

extern Extent wider_extent(Extent a, Extent b);

/* Raises an error if float32 cannot hold the squares of such values. */
extern void check_extent(Extent extent, const char *subject);

extern Side prepared_side(const Series *prepared);

/* For pair_cost and pair_trace, in this process. It allocates in the current memory context. */
extern Pair pair_in_backend(Options options, Side query, Side series);

typedef void (*CostVisitor)(void *argument, uint32 query, int64 row, float cost);

/* Visits the cost of each query with each row, in no order, from the device that a search picks. */
extern void visit_costs(Options options, const Series *queries, uint32 query_count,
                        const Series *rows, size_t row_count, CostVisitor visit, void *argument,
                        Statistics *statistics);

#endif
