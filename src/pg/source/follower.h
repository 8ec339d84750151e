/* What passes between a layout and a standing query, which wants only the rows that are new. */
#ifndef GPUSDTW_FOLLOWER_H
#define GPUSDTW_FOLLOWER_H

#include "pg/time/timeline.h"

/* A time that may be stored, or none. */
typedef struct Moment
{
	bool is_set;
	Time time;
	const char *text; /* as timeline_print gives it; NULL until that is needed */
} Moment;

static inline const Time *
time_or_null(const Moment *moment)
{
	return moment->is_set ? &moment->time : NULL;
}

/* The times strictly between two, from a third on. One that is not set is no bound. */
typedef struct Period
{
	Moment after;
	Moment before;
	Moment since;
} Period;

/* Returns a negative number for a time before the period, and a positive one for a later time. */
static inline int
period_compare(const Timeline *timeline, Time time, const Period *period)
{
	if (period->before.is_set && !is_after(timeline, period->before.time, &time))
		return 1;
	if (!is_after(timeline, time, time_or_null(&period->after)) ||
	    (period->since.is_set && is_after(timeline, period->since.time, &time)))
		return -1;
	return 0;
}

/* The rows of the series that a layout has reached. The moments passed here have their text. */
typedef struct SeriesRows SeriesRows;
struct SeriesRows
{
	/* Of the rows in the period, up to `most`. A chunk counts if it has a sample there. */
	int64 (*count)(SeriesRows *rows, const Period *period, int64 most);

	/*
	 * Visits the period's rows, as if its start were the bookmark, and about `beyond` rows after
	 * its end, or more. The group says whether any later ones were left out.
	 */
	void (*visit_period)(SeriesRows *rows, const Period *period, uint32 lookback, int64 beyond);

	/* Visits the rows after the time that find_done gave. It is the last call. */
	void (*visit_new)(SeriesRows *rows);
};

typedef struct Follower
{
	/* Called first for each series. Returns the time up to which it has been searched, or NULL. */
	const Time *(*find_done)(void *argument, NullableDatum key);

	/* The group may have older rows too, and rows that are no readings. It may be empty. */
	void (*visit)(void *argument, SampleGroup *group);
	void *argument;
	uint32 lookback;   /* the samples before the first new one that it needs */
	bool takes_slices; /* it may be given a long series in several groups: see is_continued */

	/* Called next, to choose the rows to visit. If it is NULL, they are the new ones. */
	void (*choose_rows)(void *argument, SeriesRows *rows);
	bool is_first; /* find_done knows no series, so every row will be read */
} Follower;

static inline void
follow_series(const Follower *follower, SeriesRows *rows)
{
	if (follower->choose_rows != NULL)
		follower->choose_rows(follower->argument, rows);
	else
		rows->visit_new(rows);
}

#endif
