/* Searches the rows that have arrived in one series: in its gaps, and then after its bookmark. */
#ifndef GPUSDTW_PASSES_H
#define GPUSDTW_PASSES_H

#include "pg/search/result_rows.h"
#include "pg/watch/ledger.h"
#include "pg/watch/writers.h"

/* What stays the same for all the series of a call. */
typedef struct Watch
{
	const Request *request;
	const Source *source;
	bool flush;
	Writers *writers;
	ResultRows *alerts;
	Statistics *statistics;
	uint64 alert_count;
	int64 held_count; /* of the series that wait for a writer */

	struct Pass *pass; /* the one for which the layout is reading */
} Watch;

/* The samples that the layout must give before the bookmark. */
extern uint32 watch_lookback(const Watch *watch);

/* Adds the series' alerts under that key, which may be NULL, and brings its ledger up to date. */
extern void watch_series(Watch *watch, Ledger *ledger, const char *key, SeriesRows *rows);

/* For each group that the layout gives during that. */
extern void watch_group(Watch *watch, SampleGroup *group);

#endif
