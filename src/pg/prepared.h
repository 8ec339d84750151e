/* Series that are held in memory to be aligned end to end: normalized, and without gaps. */
#ifndef GPUSDTW_PREPARED_H
#define GPUSDTW_PREPARED_H

#include "cpu/pair.h"
#include "pg/series.h"
#include "pg/statistics.h"

/* The greatest magnitude among some series that are not normalized. */
typedef struct Extent
{
	float magnitude;
	bool has_underflow;
} Extent;

/* A real[] of this length and the other's channels, with the room after it that a Side needs. */
extern Series prepared_allocate(const Series *like, uint32 length);

/*
 * Makes such a copy of an open series. Returns false if it is empty or has a gap. A value that is
 * too large is an error about `subject`.
 */
extern bool prepare_series(Series *series, const Options *options, const char *subject,
                           Extent *extent, Series *prepared);

/* Raises an error if the series are all so small that every alignment would tie. */
extern void check_extent(Extent extent, const char *subject);

extern float *prepared_values(const Series *prepared);
extern Side prepared_side(const Series *prepared);

/* For pair_cost and pair_trace, in this process. It allocates in the current memory context. */
extern Pair pair_in_backend(Options options, Side query, Side series);

typedef void (*CostVisitor)(void *argument, uint32 query, int64 row, float cost);

/* Visits the cost of each query with each row, in no order, from the device that a search picks. */
extern void visit_costs(Options options, const Series *queries, uint32 query_count,
                        const Series *rows, size_t row_count, CostVisitor visit, void *argument,
                        Statistics *statistics);

#endif
