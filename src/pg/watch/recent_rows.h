/*
 * Reads, for each series, the rows after its bookmark and the earlier ones that their samples
 * depend on. Without an index on key and time it reads all rows instead, in one pass.
 */
#ifndef GPUSDTW_RECENT_ROWS_H
#define GPUSDTW_RECENT_ROWS_H

#include "pg/watch/progress.h"

typedef struct RecentRows RecentRows;

typedef struct RecentSeries
{
	SampleGroup group; /* on a grid, a row that is no reading has the value NaN */
	Bookmark bookmark;
} RecentSeries;

/*
 * `lookback` is the number of samples before the first new one that normalizing needs. The result
 * lives in the current memory context.
 */
extern RecentRows *recent_rows_begin(SampleColumns *columns, KeyOrder *order, Progress *progress,
                                     const Arguments *arguments, uint32 lookback);

/* Gives each series in turn, in the current memory context, and then returns false. */
extern bool recent_rows_next(RecentRows *rows, RecentSeries *series);

extern bool is_reading(const SampleColumns *columns, Sample sample);
extern bool is_after_bookmark(const SampleColumns *columns, const Bookmark *bookmark, Time time);

#endif
